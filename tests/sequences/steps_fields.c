/* Fields and trainers. Each lasts for one step. */
#include <stdlib.h>
#include <unistd.h>

#include "sequences/twin.h"
#include "support/fields.h"

typedef enum field_call { INITIALIZE, FORWARD, BACKWARD, DOUBLE_BACKWARD, TOTAL_VARIATION } field_call;
enum { PARAMETERS, IN, GRAD_OUT, DIRECTION, OUT, GRAD_PARAMETERS, GRAD_IN };

typedef struct field_detail {
    field_call call;
    const vxc_field *field;
} field_detail;

static vxc_status run_field(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *const *t,
                            const void *detail) {
    const field_detail *d = detail;
    switch (d->call) {
    case INITIALIZE: return vxc_field_initialize(ctx, d->field, 5, t[PARAMETERS]);
    case FORWARD: return vxc_field_forward(ctx, d->field, set, t[PARAMETERS], t[IN], NULL, t[OUT]);
    case BACKWARD:
        return vxc_field_backward(ctx, d->field, set, t[PARAMETERS], t[IN], NULL, t[GRAD_OUT],
                                  t[GRAD_PARAMETERS], t[GRAD_IN]);
    case DOUBLE_BACKWARD:
        return vxc_field_double_backward(ctx, d->field, set, t[PARAMETERS], t[IN], t[GRAD_OUT], t[DIRECTION],
                                         t[OUT], t[GRAD_PARAMETERS], t[GRAD_IN]);
    default: return vxc_field_total_variation(ctx, d->field, set, t[PARAMETERS], t[IN], t[GRAD_PARAMETERS]);
    }
}

static vxc_field *make_field(const sample_field *spec, vxc_dtype dtype, vxc_field_info *info) {
    vxc_field *field = NULL;
    begin_call(NULL);
    const char *encoding = spoil_as(STATUS(FORMAT), "broken JSON") ? "{\"otype\"" : spec->encoding;
    if (!CALL(vxc_field_create, spoil("no inputs") ? 0 : spec->inputs, spec->outputs, encoding, spec->network,
              enumerator("dtype", (int)dtype), made(&field)))
        return NULL;
    defer(release_field, field);
    begin_call(NULL);
    if (!CALL(vxc_field_get_info, required(field), required_sized(info))) return NULL;
    CHECK(info->inputs == spec->inputs);
    return field;
}

static twin_slot unless_unwanted(twin_slot slot) { return one_in(4) ? (twin_slot){0} : slot; }

static void choose_slots(twin_call *call, field_call kind, const vxc_field_info *info, extent rows,
                         vxc_dtype dtype) {
    twin_slot *s = call->slots;
    const extent one = plain_rows(1);
    s[PARAMETERS] = kind == INITIALIZE
                        ? (twin_slot){"parameters", one, info->parameters, 0, 0, dtype, ANY_FLOAT}
                        : (twin_slot){"parameters", one, info->parameters, -0.25, 0.25, dtype, 0};
    if (kind == INITIALIZE) return;
    s[IN] = (twin_slot){"in", rows, info->inputs, 0, 1, draw_float_type(), ANY_FLOAT};
    s[OUT] =
        (twin_slot){kind == FORWARD ? "out" : "grad_grad_out",   rows, info->outputs, 0, 0, draw_float_type(),
                    ANY_FLOAT | (kind == FORWARD ? 0 : OPTIONAL)};
    if (kind == FORWARD) return;
    s[OUT] = kind == DOUBLE_BACKWARD ? unless_unwanted(s[OUT]) : (twin_slot){0};
    s[GRAD_PARAMETERS] =
        (twin_slot){"grad_parameters", one, info->parameters, 0, 0, draw_float_type(), ANY_FLOAT};
    if (kind == TOTAL_VARIATION && !rows.set) s[IN].freedom |= ANY_ROWS;
    if (kind == TOTAL_VARIATION) return;
    s[GRAD_PARAMETERS].freedom |= OPTIONAL;
    s[GRAD_PARAMETERS] = unless_unwanted(s[GRAD_PARAMETERS]);
    s[GRAD_OUT] = (twin_slot){"grad_out", rows, info->outputs, -1, 1, draw_float_type(), ANY_FLOAT};
    s[GRAD_IN] = unless_unwanted(
        (twin_slot){"grad_in", rows, info->inputs, 0, 0, one_in(2) ? VXC_F32 : VXC_F64, OPTIONAL});
    if (kind == DOUBLE_BACKWARD)
        s[DIRECTION] = (twin_slot){"direction", rows, info->inputs, -1, 1, draw_float_type(), ANY_FLOAT};
}

static void use_field(void) {
    static const char *const functions[] = {"vxc_field_initialize", "vxc_field_forward", "vxc_field_backward",
                                            "vxc_field_double_backward", "vxc_field_total_variation"};
    const field_call kind = random_int(0, TOTAL_VARIATION);
    const sample_field *spec =
        &sample_fields[kind == TOTAL_VARIATION ? GRID_FIELD : random_int(0, SAMPLE_FIELDS - 1)];
    const vxc_dtype dtype = draw_float_type();
    vxc_field_info info = VXC_FIELD_INFO_INIT;
    vxc_field *field = make_field(spec, dtype, &info), *plain = NULL;
    extent rows;
    if (!field || !begin_call_by_rows(&rows) || room_of(rows) > 400) return;
    QUIETLY(vxc_field_create(spec->inputs, spec->outputs, spec->encoding, spec->network, VXC_F64, &plain));
    defer(release_field, plain);
    /* Values are rounded to the type between the layers, on the way there and back. */
    twin_call call = {functions[kind],
                      run_field,
                      kind == INITIALIZE ? NULL : rows.set,
                      false,
                      &(field_detail){kind, required(field)},
                      &(field_detail){kind, plain},
                      .tolerance = fmax(8 * tolerance_of(dtype, false), 1e-4)};
    choose_slots(&call, kind, &info, rows, dtype);
    run_twins(&call);
    begin_call(NULL);
    start_call("vxc_field_release");
    drop(field);
    finish_call(VXC_OK);
}

static void remove_file(void *path) { (void)unlink(path); }

static vxc_trainer *reload(live_context *context, vxc_trainer *trainer) {
    char *path = (char *)text("%s/voxconv-trainer-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    CHECK(close(mkstemp(path)) == 0);
    defer(remove_file, path);
    vxc_trainer *loaded = NULL;
    begin_call(context);
    reports_faults();
    if (!CALL(vxc_trainer_save, required(trainer), required(path))) return NULL;
    begin_call(context);
    may_refuse(DATA_FAULTS);
    if (!CALL(vxc_trainer_load, context_argument(false), required(path), made(&loaded))) return NULL;
    defer(release_trainer, loaded);
    return loaded;
}

static vxc_tensor plain_view(matrix m) { return vxc_tensor_view(m.values, m.rows, m.cols, VXC_F64); }

static bool step_both(live_context *context, vxc_trainer *trainer, vxc_trainer *plain) {
    const extent rows = plain_rows(draw_count(200));
    const matrix in = draw_values(rows.rows, 2, VXC_BF16), target = draw_values(rows.rows, 3, VXC_BF16),
                 loss = zeros(1, 1);
    const vxc_tensor views[] = {plain_view(in), plain_view(target), plain_view(loss)};
    begin_call(context);
    vxc_training_batch batch = VXC_TRAINING_BATCH_INIT;
    batch.in = given("in", rows, in, draw_float_type(), ANY_FLOAT);
    batch.target = given("target", rows, target, draw_float_type(), ANY_FLOAT | OPTIONAL);
    batch.loss = wanted("loss", plain_rows(1), 1, VXC_F32, ANY_FLOAT | OPTIONAL);
    if (!CALL(vxc_trainer_step, required(trainer), required_sized(&batch))) return false;
    QUIETLY(vxc_trainer_step(
        plain, &(vxc_training_batch){sizeof batch, &views[0], &views[1], NULL, &views[2], NULL}));
    expect(batch.loss, relative_to_largest(loss, 1), 1e-4);
    return true;
}

/* SGD keeps two trainers together, where Adam would magnify their roundings. */
static void train(void) {
    live_context *context = pick_context();
    if (!context) return;
    const char *config = trainer_config(
        "L2", "{\"otype\": \"Ema\", \"nested\": {\"otype\": \"SGD\", \"learning_rate\": 0.5}}");
    vxc_trainer *trainer = NULL, *plain = NULL;
    QUIETLY(vxc_trainer_create(plain_context(), 2, 3, config, VXC_F32, 0, &plain));
    defer(release_trainer, plain);
    begin_call(context);
    if (!CALL(vxc_trainer_create, context_argument(false), 2, 3, required((char *)config),
              enumerator("dtype", VXC_F32), 1, made(&trainer)))
        return;
    defer(release_trainer, trainer);
    const matrix parameters = draw_values(1, TRAINER_PARAMETERS, VXC_BF16),
                 in = draw_values(draw_count(50), 2, VXC_BF16), out = zeros(in.rows, 3);
    const vxc_tensor views[] = {plain_view(parameters), plain_view(in), plain_view(out)};
    begin_call(context);
    const vxc_tensor *start = given("parameters", plain_rows(1), parameters, draw_float_type(), ANY_FLOAT);
    if (!CALL(vxc_trainer_set_parameters, required(trainer), start)) return;
    QUIETLY(vxc_trainer_set_parameters(plain, &views[0]));
    for (int steps = random_int(0, 3); steps > 0; steps--) (void)step_both(context, trainer, plain);
    if (one_in(2) && !(trainer = reload(context, trainer))) return;

    int64_t steps = 0;
    const vxc_field *field = NULL;
    begin_call(context);
    CALL_FOR(steps, vxc_trainer_steps, trainer);
    begin_call(context);
    CALL_FOR(field, vxc_trainer_field, trainer);
    CHECK(steps == vxc_trainer_steps(plain) && field_info(field).parameters == TRAINER_PARAMETERS);
    QUIETLY(vxc_trainer_get_parameters(plain, &views[0]));
    QUIETLY(vxc_trainer_infer(plain, NULL, &views[1], &views[2]));
    begin_call(context);
    const vxc_tensor *trained = wanted("parameters", plain_rows(1), TRAINER_PARAMETERS, VXC_F32, ANY_FLOAT);
    if (CALL(vxc_trainer_get_parameters, required(trainer), trained))
        expect(trained, relative_to_largest(parameters, 1), 1e-4);
    begin_call(context);
    const vxc_tensor *points = given("in", plain_rows(in.rows), in, VXC_F32, ANY_FLOAT),
                     *values = wanted("out", plain_rows(in.rows), 3, VXC_F32, ANY_FLOAT);
    if (CALL(vxc_trainer_infer, required(trainer), NULL, points, values))
        expect(values, relative_to_largest(out, 1), 1e-4);
    begin_call(context);
    start_call("vxc_trainer_release");
    drop(trainer);
    finish_call(VXC_OK);
}

const step field_steps[] = {{use_field, 16}, {train, 3}, {NULL, 0}};
