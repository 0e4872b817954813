/* Makes trainers, and gives and takes their parameters. */
#include "fields/training/trainer.h"

#include <stdlib.h>

#include "fields/common/arguments.h"
#include "fields/training/loss_loops.h"

void vxc_trainer_release(vxc_trainer *trainer) {
    if (!trainer) return;
    vxc_context *ctx = trainer->ctx;
    vxc_enter_quietly(ctx);
    vxc_trainer_forget_step(trainer);
    vxc_free_blocks(ctx, &trainer->optimizer.memory);
    vxc_free_blocks(ctx, &trainer->memory);
    (void)vxc_leave(ctx, NULL, VXC_OK);
    vxc_context_release(ctx);
    vxc_field_release(trainer->field);
    json_decref(trainer->config);
    free(trainer);
}

static vxc_status read_loss(const json_t *config, vxc_trainer *trainer) {
    static const char *const NAMES[] = {"L2",   "RelativeL2", "RelativeL2Luminance", "L1",       "RelativeL1",
                                        "MAPE", "SMAPE",      "CrossEntropy",        "Variance", NULL};
    trainer->loss = VXC_LOSS_RELATIVE_L2;
    VXC_TRY(vxc_config_choice(config, "otype", NAMES, &trainer->loss));
    VXC_REQUIRE(trainer->loss != VXC_LOSS_RELATIVE_L2_LUMINANCE || trainer->field->info.outputs >= 3,
                "RelativeL2Luminance needs 3 outputs or more");
    return VXC_OK;
}

vxc_status vxc_trainer_new(vxc_context *ctx, int64_t inputs, int64_t outputs, json_t *config, vxc_dtype dtype,
                           vxc_trainer **out) {
    vxc_trainer *trainer = *out = calloc(1, sizeof *trainer);
    if (!trainer) json_decref(config);
    VXC_REQUIRE_HOST_MEMORY(trainer);
    trainer->ctx = vxc_context_retain(ctx);
    trainer->config = config;
    trainer->smoothed_at = -1;
    VXC_REQUIRE(dtype == VXC_F16 || dtype == VXC_BF16 || dtype == VXC_F32,
                "dtype must be VXC_F16, VXC_BF16 or VXC_F32");
    const char *const keys[] = {"encoding", "network", "loss", "optimizer"};
    const json_t *parts[4] = {NULL};
    for (int i = 0; i < 4; i++) VXC_TRY(vxc_config_object(config, keys[i], &parts[i]));
    VXC_TRY(vxc_field_read(inputs, outputs, parts[0], true, parts[1], dtype, &trainer->field));
    VXC_TRY(vxc_blame("the loss", read_loss(parts[2], trainer)));
    const vxc_field *field = trainer->field;
    return vxc_blame("the optimizer", vxc_optimizer_read(parts[3], &field->mlp, field->info.parameters, dtype,
                                                         &trainer->optimizer));
}

vxc_status vxc_trainer_allocate(vxc_trainer *trainer) {
    VXC_TRY(vxc_trainer_check_may_change(trainer));
    VXC_TRY(vxc_optimizer_allocate(trainer->ctx, &trainer->optimizer));
    vxc_layout layout = {0};
    if (vxc_optimizer_smooths(&trainer->optimizer))
        vxc_layout_tensor(&layout, &trainer->smoothed, 1, trainer->field->info.parameters,
                          trainer->field->dtype);
    return vxc_allocate(trainer->ctx, &layout, &trainer->memory);
}

vxc_status vxc_trainer_check_whole(const vxc_trainer *trainer) {
    VXC_REQUIRE(!trainer->torn,
                "an update of this trainer failed midway; load a snapshot, or set its parameters");
    return VXC_OK;
}

vxc_status vxc_trainer_check_may_change(const vxc_trainer *trainer) {
    VXC_ENSURE(!trainer->ctx->capture, VXC_ERR_CAPTURE,
               "a trainer cannot be made or changed in a graph capture");
    return VXC_OK;
}

static vxc_status build(vxc_context *ctx, int64_t inputs, int64_t outputs, const char *config,
                        vxc_dtype dtype, uint64_t seed, vxc_trainer **trainer) {
    json_t *parsed = NULL;
    VXC_TRY(vxc_config_parse("config", config, &parsed));
    VXC_TRY(vxc_trainer_new(ctx, inputs, outputs, parsed, dtype, trainer));
    VXC_TRY(vxc_trainer_allocate(*trainer));
    VXC_TRY(vxc_field_initialize(ctx, (*trainer)->field, seed, &(*trainer)->optimizer.weights));
    return vxc_optimizer_reset(&(*trainer)->optimizer);
}

static vxc_status create(vxc_context *ctx, int64_t inputs, int64_t outputs, const char *config,
                         vxc_dtype dtype, uint64_t seed, vxc_trainer **out) {
    VXC_REQUIRE_ARG(out);
    vxc_trainer *trainer = NULL;
    vxc_status status = build(ctx, inputs, outputs, config, dtype, seed, &trainer);
    if (status == VXC_OK)
        *out = trainer;
    else
        vxc_trainer_release(trainer);
    return status;
}

vxc_status vxc_trainer_create(vxc_context *ctx, int64_t inputs, int64_t outputs, const char *config,
                              vxc_dtype dtype, uint64_t seed, vxc_trainer **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(ctx, ctx, create(ctx, inputs, outputs, config, dtype, seed, out));
}

const vxc_field *vxc_trainer_field(const vxc_trainer *trainer) { return trainer ? trainer->field : NULL; }

int64_t vxc_trainer_steps(const vxc_trainer *trainer) { return trainer ? trainer->steps : 0; }

/* A capture has the copy in it, since the graph may run after later steps. */
static vxc_status infer(vxc_trainer *trainer, const vxc_coords *set, const vxc_tensor *in,
                        const vxc_tensor *out) {
    vxc_context *ctx = trainer->ctx;
    VXC_TRY(vxc_trainer_check_whole(trainer));
    const bool smooths = trainer->smoothed.data && vxc_rows_of(in) > 0;
    if (smooths && (ctx->capture || trainer->smoothed_at != trainer->steps)) {
        VXC_TRY(vxc_optimizer_export(&trainer->optimizer, &trainer->smoothed));
        if (!ctx->capture) trainer->smoothed_at = trainer->steps;
    }
    return vxc_field_forward(ctx, trainer->field, set,
                             smooths ? &trainer->smoothed : vxc_trainer_weights(trainer), in, NULL, out);
}

vxc_status vxc_trainer_infer(vxc_trainer *trainer, const vxc_coords *set, const vxc_tensor *in,
                             const vxc_tensor *out) {
    VXC_RETURN_CALL(trainer, trainer->ctx, infer(trainer, set, in, out));
}

static vxc_status get_parameters(const vxc_trainer *trainer, const vxc_tensor *parameters) {
    VXC_TRY(vxc_trainer_check_whole(trainer));
    VXC_TRY(vxc_check_tensor(trainer->ctx, "parameters", parameters, VXC_FLOAT_TYPES, 1,
                             trainer->field->info.parameters));
    return vxc_optimizer_export(&trainer->optimizer, parameters);
}

vxc_status vxc_trainer_get_parameters(vxc_trainer *trainer, const vxc_tensor *parameters) {
    VXC_RETURN_CALL(trainer, trainer->ctx, get_parameters(trainer, parameters));
}

static vxc_status set_parameters(vxc_trainer *trainer, const vxc_tensor *parameters) {
    VXC_TRY(vxc_trainer_check_may_change(trainer));
    VXC_TRY(vxc_check_tensor(trainer->ctx, "parameters", parameters, VXC_FLOAT_TYPES, 1,
                             trainer->field->info.parameters));
    VXC_TRY(vxc_tensor_copy(trainer->ctx, parameters, &trainer->optimizer.weights));
    trainer->torn = true;
    VXC_TRY(vxc_optimizer_reset(&trainer->optimizer));
    trainer->torn = false;
    trainer->steps = 0;
    trainer->smoothed_at = -1;
    return VXC_OK;
}

vxc_status vxc_trainer_set_parameters(vxc_trainer *trainer, const vxc_tensor *parameters) {
    VXC_RETURN_CALL(trainer, trainer->ctx, set_parameters(trainer, parameters));
}
