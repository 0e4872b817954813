/* Losses, replayed steps and snapshots. test_optimizer_formulas.c and reference/test_tinycudann.c have the
 * optimizers. */
#include <stdio.h>
#include <string.h>

#include "core/context.h"
#include "failures/sweep.h"
#include "support/fields.h"
#include "support/model_files.h"
#include "support/recorded.h"
#include "support/tensors.h"

static const char sgd[] = "{\"otype\": \"SGD\", \"learning_rate\": 1}";

static vxc_trainer *make_trainer(const char *config, vxc_dtype dtype) {
    vxc_trainer *trainer = NULL;
    OK(vxc_trainer_create(fx.ctx, 2, 3, config, dtype, 1, &trainer));
    defer(release_trainer, trainer);
    return trainer;
}

static vxc_trainer *load_trainer(const char *path) {
    vxc_trainer *trainer = NULL;
    OK(vxc_trainer_load(fx.ctx, path, &trainer));
    defer(release_trainer, trainer);
    return trainer;
}

static matrix parameters_of(vxc_trainer *trainer) {
    const vxc_tensor *out = output(1, field_info(vxc_trainer_field(trainer)).parameters, VXC_F32);
    OK(vxc_trainer_get_parameters(trainer, out));
    return fetch(out);
}

static matrix predictions_of(vxc_trainer *trainer, const vxc_tensor *in) {
    const vxc_tensor *out = output(in->rows, 3, VXC_F32);
    OK(vxc_trainer_infer(trainer, NULL, in, out));
    return fetch(out);
}

static matrix in_unit_range(int64_t rows, int64_t columns) {
    const matrix m = random_matrix(rows, columns);
    for (int64_t i = 0; i < rows * columns; i++) m.values[i] = 0.5 + 0.45 * m.values[i];
    return rounded(m, VXC_F32);
}

/* The same for the same seed. */
static vxc_training_batch batch_of(int64_t rows, uint64_t seed) {
    seed_random(seed);
    vxc_training_batch batch = VXC_TRAINING_BATCH_INIT;
    batch.in = input(in_unit_range(rows, 2), VXC_F32);
    batch.target = input(in_unit_range(rows, 3), VXC_F32);
    return batch;
}

static void take_steps(vxc_trainer *trainer, vxc_training_batch batch, int steps) {
    for (int i = 0; i < steps; i++) OK(vxc_trainer_step(trainer, &batch));
}

static const char *const losses[] = {"L2",   "RelativeL2", "RelativeL2Luminance", "L1",      "RelativeL1",
                                     "MAPE", "SMAPE",      "CrossEntropy",        "Variance"};

/* Denominators come from `fixed`, and so count as constants. */
static double loss_term(int loss, double p, const double *fixed, int column, double t, double pdf) {
    const double q = fixed[column], luminance = 0.299 * fixed[0] + 0.587 * fixed[1] + 0.114 * fixed[2],
                 d = p - t;
    const double terms[] = {d * d,
                            d * d / (q * q + 0.01),
                            d * d / (luminance * luminance + 0.01),
                            fabs(d),
                            fabs(d) / (q + 0.01),
                            fabs(d) / (t + 0.01),
                            fabs(d) / ((q + t) / 2 + 0.01),
                            -t * log(p),
                            t * t / p - t * t / pdf};
    return terms[loss] / pdf;
}

TEST_EACH(a_loss_has_its_value_and_its_gradient, ON_BOTH, COUNT(losses), losses[item]) {
    enum { ROWS = 6000 }; /* for all three stages of the sum */
    vxc_trainer *trainer = make_trainer(trainer_config(losses[item], sgd), VXC_F32);
    vxc_trainer *twin = make_trainer(trainer_config("L2", sgd), VXC_F32);
    vxc_training_batch batch = batch_of(ROWS, 3);
    const matrix p = predictions_of(trainer, batch.in), t = fetch(batch.target), pdf = in_unit_range(ROWS, 3),
                 grad = zeros(ROWS, 3);
    double loss = 0;
    for (int i = 0; i < 3 * ROWS; i++) {
        double at[3];
        for (int k = 0; k < 3; k++)
            at[k] = loss_term(item, p.values[i] + (k - 1) * 1e-8, row_of(p, i / 3), i % 3, t.values[i],
                              pdf.values[i]) /
                    (3 * ROWS);
        loss += at[1];
        grad.values[i] = (at[2] - at[0]) / 2e-8;
    }
    batch.pdf = input(pdf, VXC_F32);
    batch.loss = output(1, 1, VXC_F32);
    const matrix before = parameters_of(trainer);
    take_steps(trainer, batch, 1);
    take_steps(twin, (vxc_training_batch){sizeof batch, batch.in, .grad_out = input(grad, VXC_F64)}, 1);
    assert_close("the loss", fetch(batch.loss), MATRIX(1, loss), 2e-5);
    const matrix moves[] = {parameters_of(trainer), parameters_of(twin)};
    for (int i = 0; i < 2 * TRAINER_PARAMETERS; i++) moves[i % 2].values[i / 2] -= before.values[i / 2];
    assert_close("the step", moves[0], moves[1], 1e-4);
}

static const vxc_dtype types[] = {VXC_F16, VXC_BF16, VXC_F32};

TEST_EACH(replayed_steps_have_the_bits_of_the_others_and_take_no_memory, ON_BOTH, COUNT(types),
          dtype_name(types[item])) {
    const char *config = trainer_config("RelativeL2", every_optimizer);
    vxc_trainer *replayed = make_trainer(config, types[item]), *plain = make_trainer(config, types[item]);
    const vxc_training_batch refilled = batch_of(300, 0);
    for (int step = 1; step <= 12; step++) {
        const vxc_training_batch fresh = batch_of(300, (uint64_t)step);
        store(refilled.in, fetch(fresh.in));
        store(refilled.target, fetch(fresh.target));
        const uint64_t allocations = usage_of(&fx.counting).allocations, launches = diagnostics().launches;
        take_steps(replayed, refilled, 1);
        if (step > 2) ck_assert_uint_eq(usage_of(&fx.counting).allocations, allocations);
        if (step == 3 && fx.gpu)
            ck_assert_uint_eq(diagnostics().launches - launches, 2); /* the ticks and the graph */
        take_steps(plain, fresh, 1);
    }
    assert_equal("the parameters", parameters_of(replayed), parameters_of(plain));
}

TEST_EACH(training_goes_on_from_a_snapshot_bit_for_bit, ON_BOTH, COUNT(types), dtype_name(types[item])) {
    vxc_trainer *trainer = make_trainer(trainer_config("SMAPE", every_optimizer), types[item]);
    const vxc_training_batch batch = batch_of(100, 1);
    const char *path = model_path();
    take_steps(trainer, batch, 5);
    OK(vxc_trainer_save(trainer, path));
    vxc_trainer *resumed = load_trainer(path);
    ck_assert_int_eq(vxc_trainer_steps(resumed), 5);
    assert_equal("at once", predictions_of(resumed, batch.in), predictions_of(trainer, batch.in));
    take_steps(trainer, batch, 20);
    take_steps(resumed, batch, 20);
    assert_equal("the parameters", parameters_of(resumed), parameters_of(trainer));
    assert_equal("later", predictions_of(resumed, batch.in), predictions_of(trainer, batch.in));
}

/* The file was saved after these five steps, and must never be made again. */
TEST(a_snapshot_of_version_1_opens_whole, ON_BOTH) {
    vxc_trainer *trainer = make_trainer(trainer_config("L2", every_optimizer), VXC_F32);
    const vxc_training_batch batch = batch_of(100, 1);
    take_steps(trainer, batch, 5);
    vxc_trainer *stored = load_trainer(reference_file("snapshots/field_version1.safetensors"));
    ck_assert_int_eq(vxc_trainer_steps(stored), 5);
    take_steps(trainer, batch, 3);
    take_steps(stored, batch, 3);
    assert_close("the parameters", parameters_of(stored), parameters_of(trainer), 1e-4);
}

/* Both texts are equally long. */
static void replace_in_file(const char *path, const char *old, const char *with) {
    char *header = scratch(8192);
    FILE *file = fopen(path, "r+b");
    ck_assert(file && fread(header, 1, 8191, file) == 8191);
    const char *at = strstr(header + 8, old);
    ck_assert(at && fseek(file, at - header, SEEK_SET) == 0 && fputs(with, file) >= 0 && fclose(file) == 0);
}

static const struct {
    const char *name, *old, *with;
    vxc_status status;
    const char *words;
} damages[] = {{"newer", "version\\\":1", "version\\\":2", VXC_ERR_UNSUPPORTED, "upgrade voxconv"},
               {"foreign", "voxconv_field", "someone_elses", VXC_ERR_FORMAT, "no snapshot"},
               {"no_steps", "steps\\\":0", "stops\\\":0", VXC_ERR_FORMAT, "steps"},
               {"other_shape", "neurons\\\":32", "neurons\\\":64", VXC_ERR_FORMAT, "its config needs 2080"},
               {"bad_config", "Tanh", "Tang", VXC_ERR_FORMAT, "Tang"},
               {"no_moments", "first_moments", "first_moment5", VXC_ERR_FORMAT, "lacks the tensor"}};

TEST_TABLE(a_damaged_snapshot_is_refused, ON_CPU, damages) {
    vxc_trainer *trainer = make_trainer(trainer_config("L2", "{}"), VXC_F16);
    const char *path = model_path();
    OK(vxc_trainer_save(trainer, path));
    replace_in_file(path, damages[item].old, damages[item].with);
    REFUSED(damages[item].status, damages[item].words, vxc_trainer_load(fx.ctx, path, &trainer));
    ck_assert_ptr_null(trainer);
}

static const struct {
    const char *name, *optimizer, *words;
} bad_optimizers[] = {{"unknown", "{\"otype\": \"AdamW\"}", "AdamW"},
                      {"beta_of_1", "{\"beta2\": 1}", "beta2"},
                      {"negative_rate", "{\"learning_rate\": -1}", "learning_rate"},
                      {"nested_list", "{\"otype\": \"Ema\", \"nested\": []}", "must be an object"},
                      {"no_count", "{\"otype\": \"Composite\", \"nested\": [{}]}", "n_params_to_optimize"},
                      {"cut_matrix",
                       "{\"otype\": \"Composite\", \"nested\": [{\"n_params_to_optimize\": 600}]}",
                       "cuts matrix 1"}};

TEST_TABLE(a_bad_optimizer_is_refused, ON_CPU, bad_optimizers) {
    vxc_trainer *trainer = NULL;
    const char *config = trainer_config("L2", bad_optimizers[item].optimizer);
    REFUSED(VXC_ERR_INVALID, bad_optimizers[item].words,
            vxc_trainer_create(fx.ctx, 2, 3, config, VXC_F16, 1, &trainer));
}

TEST(a_config_may_have_comments_and_a_byte_order_mark, ON_CPU) {
    const char *plain = trainer_config("L2", "{}");
    const char *saved =
        text("\xEF\xBB\xBF// \"a\r\n{\"url\": \"a://b\\\"/*\", /* \"c\" */\r\n%s // end", plain + 1);
    assert_equal("the parameters", parameters_of(make_trainer(saved, VXC_F32)),
                 parameters_of(make_trainer(plain, VXC_F32)));
}

TEST(an_empty_batch_changes_nothing, ON_BOTH) {
    vxc_trainer *trainer = make_trainer(trainer_config("L2", sgd), VXC_F16);
    const matrix before = parameters_of(trainer);
    vxc_training_batch batch = batch_of(0, 1);
    batch.loss = output(1, 1, VXC_F32);
    take_steps(trainer, batch, 2);
    assert_equal("the loss", fetch(batch.loss), zeros(1, 1));
    assert_equal("the parameters", parameters_of(trainer), before);
    ck_assert_int_eq(vxc_trainer_steps(trainer), 0);
}

static uint64_t launches_left;
static vxc_status refuse_last(const char *name) {
    return --launches_left ? VXC_OK : vxc_fail(VXC_ERR_CUDA, "no %s", name);
}

TEST(a_trainer_whose_update_failed_refuses_all_use, ON_BOTH) {
    const char *config = trainer_config("L2", "{\"otype\": \"Ema\"}");
    vxc_trainer *counted = make_trainer(config, VXC_F16), *trainer = make_trainer(config, VXC_F16);
    const vxc_training_batch batch = batch_of(10, 1);
    const vxc_tensor *start = input(parameters_of(trainer), VXC_F32);
    launches_left = diagnostics().launches;
    take_steps(counted, batch, 1);
    launches_left = diagnostics().launches - launches_left;
    fx.ctx->veto = refuse_last;
    REFUSED(VXC_ERR_CUDA, NULL, vxc_trainer_step(trainer, &batch));
    fx.ctx->veto = NULL;
    REFUSED(VXC_ERR_INVALID, "failed midway", vxc_trainer_step(trainer, &batch));
    REFUSED(VXC_ERR_INVALID, "failed midway", vxc_trainer_save(trainer, model_path()));
    REFUSED(VXC_ERR_INVALID, "failed midway",
            vxc_trainer_infer(trainer, NULL, batch.in, output(10, 3, VXC_F32)));
    OK(vxc_trainer_set_parameters(trainer, start));
    take_steps(trainer, batch, 1);
    assert_equal("the parameters", parameters_of(trainer), parameters_of(counted));
}

static void step_through_failures(const void *expected) {
    vxc_trainer *trainer = make_trainer(trainer_config("L2", "{}"), VXC_F16);
    const vxc_training_batch batch = batch_of(20, 1);
    for (int step = 0; step < 3; step++) ATTEMPT(vxc_trainer_step, trainer, &batch);
    assert_equal("the parameters", parameters_of(trainer), *(const matrix *)expected);
}

TEST(a_step_without_memory_leaves_the_trainer_as_it_was, ON_BOTH) {
    vxc_trainer *trainer = make_trainer(trainer_config("L2", "{}"), VXC_F16);
    take_steps(trainer, batch_of(20, 1), 3);
    const matrix expected = parameters_of(trainer);
    ck_assert_int_gt(sweep(ALLOCATIONS, step_through_failures, &expected), 4);
    if (!fx.gpu) ck_assert_int_gt(sweep(HOST_ALLOCATIONS, step_through_failures, &expected), 4);
}
