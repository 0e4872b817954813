/* Every operator, and a training step, with each of their requests refused in turn. A trial repeats the call
 * that failed on the same objects, and must end with the bits of one in which nothing failed. */
#include "failures/sweep.h"
#include "table/operators.h"

static const scene_spec small_scene = {.name = "a small scene", .voxels = 40, .points = 70, .channels = 3};

static void repeat_trial(const void *first) { assert_repeats(first); }

static int64_t sweep_trial(request_kind kind, const operator_entry *entry, scene_spec spec) {
    return sweep(kind, repeat_trial, run_first_trial(entry, make_scene(spec)));
}

/* The explicit path launches thrice for each offset, so its launches are left to the small windows below. */
TEST_SWEEPS(table, ON_BOTH, operator_count, operators[item].name) {
    fx.variant.dtype = VXC_F16;
    sweep_trial(kind, &operators[item], small_scene);
    if (!fx.gpu || !has_paths(&operators[item]) || kind == LAUNCHES) return;
    fx.variant.path = VXC_PATH_EXPLICIT;
    sweep_trial(kind, &operators[item], small_scene);
}

/* A call that overwrites what it reads can be repeated only if it wrote nothing before it failed. */

static const vxc_tensor *overwritten(trial *t, int64_t channels) {
    constant(t, t->voxels, channels);
    const vxc_tensor *tensor = side_result(t, "the tensor in place", t->voxels, channels, fx.variant.dtype);
    store(tensor, t->given[t->given_count - 1].values);
    return tensor;
}

static void conv_in_place(trial *t) {
    int64_t channels = 6;
    vxc_conv_options options = variant_options();
    options.groups = t->mode;
    vxc_kmap *map = NULL;
    BUILD(map, vxc_kmap_create, t->set, t->set, CUBE(2, 1), &map);
    const vxc_tensor *in = constant(t, t->voxels, channels), *out = overwritten(t, channels);
    const vxc_tensor *weights = constant(t, all_of(8 * channels / options.groups), channels);
    vxc_epilogue epilogue = {sizeof epilogue, NULL, NULL, out, 0, 0};
    const vxc_tensor *apart = side_result(t, "the output apart", t->voxels, channels, fx.variant.dtype);
    OK(vxc_conv_forward(fx.ctx, map, in, weights, &options, &epilogue, apart));
    CALL(vxc_conv_forward, fx.ctx, map, in, weights, &options, &epilogue, out);
    assert_same_bits("the output in place", out, apart);
}

static void norm_in_place(trial *t) {
    const vxc_tensor *x = overwritten(t, t->channels), *grad = overwritten(t, t->channels);
    vxc_norm norm = VXC_NORM_INIT;
    norm.training = 1;
    vxc_norm_gradients gradients = {sizeof gradients, grad, operand(t, "weight", all_of(1), t->channels).grad,
                                    operand(t, "bias", all_of(1), t->channels).grad};
    CALL(vxc_batch_norm_backward, fx.ctx, t->set, x, &norm, grad, &gradients);
    CALL(vxc_batch_norm_forward, fx.ctx, t->set, x, &norm, x);
}

static void elementwise_in_place(trial *t) {
    const vxc_tensor *x = overwritten(t, t->channels), *other = constant(t, t->voxels, t->channels);
    CALL(vxc_combine, fx.ctx, t->set, VXC_COMBINE_ADD, (vxc_operand){x, NULL}, (vxc_operand){other, NULL}, x);
    CALL(vxc_activation_forward, fx.ctx, t->set, VXC_ACTIVATION_SIGMOID, 0, x, x);
    CALL(vxc_activation_backward, fx.ctx, t->set, VXC_ACTIVATION_SIGMOID, 0, other, x, x);
}

static const operator_entry in_place[] = {{"residual", conv_in_place, 1, 0},
                                          {"grouped_residual", conv_in_place, 3, 0},
                                          {"channelwise_residual", conv_in_place, 6, 0},
                                          {"norm", norm_in_place, 0, 0},
                                          {"elementwise", elementwise_in_place, 0, 0}};

TEST_SWEEPS(in_place, ON_BOTH, COUNT(in_place), in_place[item].name) {
    sweep_trial(kind, &in_place[item], small_scene);
}

/* One step of training, with every count left on the device. */

typedef struct stage {
    vxc_kmap *map;
    const vxc_tensor *in, *weights, *out;
    vxc_conv_gradients gradients;
} stage;

static const vxc_tensor *features(trial *t, const char *name, row_space rows, int64_t channels) {
    return side_result(t, name, rows, channels, fx.variant.dtype);
}

static void forward(trial *t, stage *s, row_space in_rows, row_space out_rows, int64_t channels) {
    vxc_conv_options options = variant_options();
    variable weights = operand(t, "weights", all_of(vxc_kmap_volume(s->map) * s->in->channels), channels);
    s->weights = weights.value;
    s->out = features(t, "a layer's output", out_rows, channels);
    s->gradients = (vxc_conv_gradients){
        sizeof s->gradients, features(t, "a layer's gradient", in_rows, s->in->channels), weights.grad, NULL};
    CALL(vxc_conv_forward, fx.ctx, s->map, s->in, s->weights, &options, NULL, s->out);
}

static const vxc_tensor *backward(trial *t, const stage *s, const vxc_tensor *grad_out) {
    vxc_conv_options options = variant_options();
    CALL(vxc_conv_backward, fx.ctx, s->map, s->in, s->weights, &options, grad_out, &s->gradients);
    return s->gradients.in;
}

/* On a GPU's fused paths the first layer is wide enough for blocks to share its tiles. */
static void training_step(trial *t) {
    bool fused = fx.gpu && fx.variant.path != VXC_PATH_EXPLICIT;
    int64_t wide = fused ? 136 : 5, narrow = 4;
    vxc_kernel_shape window = *CUBE(3, 1), cell = *CUBE(2, 2);
    if (!fused) window.size[0] = window.size[1] = cell.size[0] = cell.size[1] = 1;
    vxc_coords *coarse = NULL;
    stage stem = {.in = constant(t, t->voxels, wide)}, down = {0}, up = {0};
    BUILD(coarse, vxc_coords_stride, t->set, cell.stride, 0, &coarse);
    row_space coarse_rows = rows_of(t, coarse);
    BUILD(stem.map, vxc_kmap_create, t->set, t->set, &window, &stem.map);
    BUILD(down.map, vxc_kmap_create, t->set, coarse, &cell, &down.map);
    cell.size[2] = 3; /* so that neither map is the other's reverse, and the backward pass builds both */
    BUILD(up.map, vxc_kmap_create_transposed, coarse, t->set, &cell, &up.map);
    vxc_rowmap *batch = NULL;
    BUILD(batch, vxc_rowmap_batch, t->set, &batch);

    const vxc_tensor *mean = side_result(t, "the running mean", all_of(1), narrow, VXC_F32);
    store(mean, filled(1, narrow, 0.25));
    vxc_norm norm = {sizeof norm, NULL, NULL, 1e-5, 1, 0.1, mean, NULL};
    forward(t, &stem, t->voxels, t->voxels, narrow);
    down.in = features(t, "the norm's output", t->voxels, narrow);
    CALL(vxc_batch_norm_forward, fx.ctx, t->set, stem.out, &norm, down.in);
    forward(t, &down, t->voxels, coarse_rows, narrow);
    up.in = down.out;
    forward(t, &up, coarse_rows, t->voxels, narrow);
    variable scores = result(t, t->items, narrow);
    CALL(vxc_reduce, fx.ctx, batch, VXC_REDUCE_MAX, up.out, scores.value);

    const vxc_tensor *grad = features(t, "the pooling's gradient", t->voxels, narrow);
    CALL(vxc_reduce_backward, fx.ctx, batch, VXC_REDUCE_MAX, up.out, scores.grad, grad);
    grad = backward(t, &down, backward(t, &up, grad));
    vxc_norm_gradients gradients = {sizeof gradients, grad, NULL, NULL};
    CALL(vxc_batch_norm_backward, fx.ctx, t->set, stem.out, &norm, grad, &gradients);
    backward(t, &stem, grad);
}

/* Other types take the same steps on the host as one of these. */
static const conv_variant training_variants[] = {{"f32", false, false, VXC_PATH_AUTO, VXC_F32},
                                                 {"f16", false, false, VXC_PATH_AUTO, VXC_F16},
                                                 {"mma-tf32", true, true, VXC_PATH_FUSED_MMA, VXC_F32},
                                                 {"explicit-f16", true, false, VXC_PATH_EXPLICIT, VXC_F16}};

static void sweep_training(request_kind kind, const conv_variant *variant) {
    static const operator_entry entry = {"a training step", training_step, 0, 0};
    fx.variant = *variant;
    fx.variant.gpu = fx.gpu;
    scene_spec spec = {.name = "three tiles", .voxels = 270, .points = 300, .at_capacity = true};
    ck_assert_int_gt(sweep_trial(kind, &entry, spec), 20);
}

TEST_SWEEPS(training_step, ON_BOTH, 2, training_variants[item].name) {
    sweep_training(kind, &training_variants[item]);
}

TEST_SWEEPS(training_step_on_a_path, ON_GPU, 2, training_variants[2 + item].name) {
    sweep_training(kind, &training_variants[2 + item]);
}
