/* The other operators on more than 2^31 elements. On a line of whole periods, each must give what it gives
 * on a line of three, a size at which other suites check it against the oracle. */
#include "large/periodic.h"

enum { PERIODS = 16500 };
_Static_assert((int64_t)PERIODS *PERIOD *WIDE > INT64_C(1) << 31, "the tensors are too small");

/* The tensors are [rows, WIDE], in fp16. */
typedef struct operands {
    vxc_coords *line;
    vxc_tensor a, b, out;
} operands;

static vxc_kmap *window(const operands *o) {
    vxc_kernel_shape along_x = VXC_KERNEL_SHAPE_INIT(1, 1);
    along_x.size[0] = 3;
    vxc_kmap *map = NULL;
    MAKE(map, vxc_kmap_create(o->line, o->line, &along_x, &map));
    return map;
}

static vxc_rowmap *by_match(const operands *o) {
    vxc_rowmap *map = NULL;
    MAKE(map, vxc_rowmap_match(o->line, o->line, &map));
    return map;
}

static vxc_rowmap *by_batch(const operands *o) {
    vxc_rowmap *map = NULL;
    MAKE(map, vxc_rowmap_batch(o->line, &map));
    return map;
}

/* The first rows of `b`. */
static vxc_tensor parameters(const operands *o, int64_t rows) {
    return vxc_tensor_view(o->b.data, rows, WIDE, VXC_F16);
}

static void copy(const operands *o) { OK(vxc_tensor_copy(fx.ctx, &o->a, &o->out)); }

static void activation(const operands *o) {
    OK(vxc_activation_forward(fx.ctx, o->line, VXC_ACTIVATION_SILU, 0, &o->a, &o->out));
}

static void activation_backward(const operands *o) {
    OK(vxc_activation_backward(fx.ctx, o->line, VXC_ACTIVATION_RELU, 0, &o->a, &o->b, &o->out));
}

static void multiply(const operands *o) {
    OK(vxc_combine(fx.ctx, o->line, VXC_COMBINE_MULTIPLY, (vxc_operand){&o->a, NULL},
                   (vxc_operand){&o->b, by_match(o)}, &o->out));
}

static void multiply_backward(const operands *o) {
    OK(vxc_combine_backward(fx.ctx, o->line, VXC_COMBINE_MULTIPLY, (vxc_operand){&o->a, NULL},
                            (vxc_operand){&o->b, NULL}, &o->a, &o->out, NULL));
}

static void concatenate(const operands *o) {
    vxc_tensor left = vxc_tensor_columns(o->a, 0, 96), right = vxc_tensor_columns(o->b, 96, WIDE - 96);
    OK(vxc_combine(fx.ctx, o->line, VXC_COMBINE_CONCATENATE, (vxc_operand){&left, NULL},
                   (vxc_operand){&right, NULL}, &o->out));
}

static void linear(const operands *o) {
    vxc_tensor weights = parameters(o, WIDE);
    vxc_epilogue epilogue = {sizeof epilogue, NULL, NULL, &o->b, 1, 0};
    OK(vxc_linear_forward(fx.ctx, o->line, &o->a, &weights, NULL, &epilogue, &o->out));
}

static void channelwise(const operands *o) {
    vxc_tensor weights = parameters(o, 3);
    vxc_conv_options options = {sizeof options, VXC_PATH_AUTO, 0, WIDE};
    OK(vxc_conv_forward(fx.ctx, window(o), &o->a, &weights, &options, NULL, &o->out));
}

static void pool(const operands *o) {
    OK(vxc_pool_forward(fx.ctx, window(o), VXC_REDUCE_MEAN, &o->a, &o->out));
}

static void pool_backward(const operands *o) {
    OK(vxc_pool_backward(fx.ctx, window(o), VXC_REDUCE_MAX, &o->a, &o->b, &o->out));
}

static void gather(const operands *o) { OK(vxc_gather(fx.ctx, by_match(o), &o->a, &o->out)); }
static void reduce(const operands *o) { OK(vxc_reduce(fx.ctx, by_match(o), VXC_REDUCE_SUM, &o->a, &o->out)); }

static void reduce_backward(const operands *o) {
    OK(vxc_reduce_backward(fx.ctx, by_match(o), VXC_REDUCE_MEAN, NULL, &o->a, &o->out));
}

static void global_mean(const operands *o) {
    const vxc_tensor *mean = output(1, WIDE, VXC_F16);
    vxc_rowmap *map = by_batch(o);
    OK(vxc_reduce(fx.ctx, map, VXC_REDUCE_MEAN, &o->a, mean));
    OK(vxc_gather(fx.ctx, map, mean, &o->out));
}

static void global_max_backward(const operands *o) {
    vxc_tensor grad_out = parameters(o, 1);
    OK(vxc_reduce_backward(fx.ctx, by_batch(o), VXC_REDUCE_MAX, &o->a, &grad_out, &o->out));
}

static const vxc_norm training = {sizeof training, NULL, NULL, 1e-5, 1, 0.1, NULL, NULL};

static void batch_norm(const operands *o) {
    OK(vxc_batch_norm_forward(fx.ctx, o->line, &o->a, &training, &o->out));
}

static void batch_norm_backward(const operands *o) {
    vxc_norm_gradients gradients = {sizeof gradients, &o->out, NULL, NULL};
    OK(vxc_batch_norm_backward(fx.ctx, o->line, &o->a, &training, &o->b, &gradients));
}

static void instance_norm(const operands *o) {
    OK(vxc_instance_norm_forward(fx.ctx, by_batch(o), &o->a, &training, &o->out));
}

static void instance_norm_backward(const operands *o) {
    vxc_norm_gradients gradients = {sizeof gradients, &o->out, NULL, NULL};
    OK(vxc_instance_norm_backward(fx.ctx, by_batch(o), &o->a, &training, &o->b, &gradients));
}

static void layer_norm(const operands *o) {
    OK(vxc_layer_norm_forward(fx.ctx, o->line, &o->a, NULL, &o->out));
}

static void layer_norm_backward(const operands *o) {
    vxc_norm_gradients gradients = {sizeof gradients, &o->out, NULL, NULL};
    OK(vxc_layer_norm_backward(fx.ctx, o->line, &o->a, NULL, &o->b, &gradients));
}

/* No row is all zeros, so every cell is found again. */
static void dense_and_back(const operands *o) {
    vxc_dense_grid grid = {sizeof grid, 1, {(int32_t)o->a.rows, 1, 1}, {0}, VXC_EVERY_AXIS(1)};
    vxc_tensor dense = vxc_tensor_view(o->b.data, WIDE, o->a.rows, VXC_F16);
    vxc_coords *found = NULL;
    int64_t count = 0;
    OK(vxc_to_dense(fx.ctx, o->line, &grid, &o->a, &dense));
    MAKE(found, vxc_coords_from_dense(make_manager(3), &grid, &dense, 0, &found));
    OK(vxc_coords_count(found, &count));
    OK(vxc_from_dense(fx.ctx, found, &grid, &dense, &o->out));
}

#define CASE(function)                                                                                       \
    { #function, function }

static const struct {
    const char *name;
    void (*run)(const operands *o);
} cases[] = {CASE(copy),
             CASE(activation),
             CASE(activation_backward),
             CASE(multiply),
             CASE(multiply_backward),
             CASE(concatenate),
             CASE(linear),
             CASE(channelwise),
             CASE(pool),
             CASE(pool_backward),
             CASE(gather),
             CASE(reduce),
             CASE(reduce_backward),
             CASE(global_mean),
             CASE(global_max_backward),
             CASE(batch_norm),
             CASE(batch_norm_backward),
             CASE(instance_norm),
             CASE(instance_norm_backward),
             CASE(layer_norm),
             CASE(layer_norm_backward),
             CASE(dense_and_back)};

HAZARD_TABLE(repeat_their_small_results, ON_BOTH, cases) {
    need_gigabytes();
    matrix a = random_block(15), b = random_block(15), results[2];
    for (int large = 0; large < 2; large++) {
        int64_t rows = (large ? PERIODS : 3) * PERIOD;
        note(NOTE_CASE, "%" PRId64 " rows", rows);
        operands o = {make_long_line(rows), periodic_input(a, rows, VXC_F16),
                      periodic_input(b, rows, VXC_F16), large_output(rows, WIDE, VXC_F16)};
        cases[item].run(&o);
        results[large] = fetch_periodic(&o.out);
    }
    for (int64_t i = 0; i < results[0].rows * WIDE; i++)
        if (!isfinite(results[0].values[i]))
            ck_abort_msg("element %" PRId64 " of the small result is not finite", i);
    assert_close("output", results[1], results[0], tolerance_of(VXC_F16, false));
}
