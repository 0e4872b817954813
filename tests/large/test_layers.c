/* Convolutions and their gradients on one row more than 2 GiB, and in 16 bits than 2^31 elements. */
#include "large/periodic.h"

static int64_t large_rows(void) {
    size_t size = vxc_dtype_size(fx.variant.dtype);
    return (INT64_C(1) << 31) / WIDE / (int64_t)(size == 2 ? 1 : size) + 1;
}

static vxc_kmap *line_map(int64_t rows, const vxc_kernel_shape *shape) {
    vxc_coords *line = make_long_line(rows);
    vxc_kmap *map = NULL;
    MAKE(map, vxc_kmap_create(line, line, shape, &map));
    return map;
}

/* Zeros, but for the identity at the centre of 27 offsets. */
static vxc_tensor identity_weights(void) {
    vxc_tensor weights = large_output(27 * WIDE, WIDE, fx.variant.dtype);
    size_t offset_bytes = WIDE * WIDE * vxc_dtype_size(weights.dtype);
    matrix identity = zeros(WIDE, WIDE);
    for (int c = 0; c < WIDE; c++) row_of(identity, c)[c] = 1;
    device_fill(weights.data, 0, 27 * offset_bytes);
    device_copy((char *)weights.data + 13 * offset_bytes, input(identity, weights.dtype)->data, offset_bytes);
    return weights;
}

static void assert_repeats(const char *what, const vxc_tensor *tensor, matrix block) {
    matrix got = fetch_periodic(tensor), expected = zeros(got.rows, WIDE);
    for (int64_t i = 0; i < got.rows * WIDE; i++) expected.values[i] = block.values[i % (PERIOD * WIDE)];
    assert_equal(what, got, expected);
}

HAZARD(identity_weights_give_the_input, ON_BOTH | EACH_VARIANT) {
    need_gigabytes();
    int64_t rows = large_rows();
    matrix block = random_block(255);
    vxc_kmap *map = line_map(rows, CUBE(3, 1));
    vxc_tensor in = periodic_input(block, rows, fx.variant.dtype), weights = identity_weights();
    vxc_tensor out = large_output(rows, WIDE, in.dtype);
    vxc_conv_options options = variant_options();
    OK(vxc_conv_forward(fx.ctx, map, &in, &weights, &options, NULL, &out));
    assert_repeats("output", &out, block);
}

/* How many of the rows from `first` to before `end` are the block's row `n`. */
static double occurrences(int64_t n, int64_t first, int64_t end) {
    int64_t count = (end + PERIOD - 1 - n) / PERIOD - (first + PERIOD - 1 - n) / PERIOD;
    return (double)count;
}

/* Only the offsets along x have pairs. */
static matrix expected_weight_gradient(matrix in, matrix grad_out, int64_t rows) {
    matrix gradient = zeros(27 * WIDE, WIDE);
    for (int dx = -1; dx <= 1; dx++) {
        for (int n = 0; n < PERIOD; n++) {
            double times = occurrences(n, dx < 0, rows - (dx > 0));
            const double *read = row_of(in, (n + dx + PERIOD) % PERIOD), *incoming = row_of(grad_out, n);
            for (int i = 0; i < WIDE; i++)
                for (int o = 0; o < WIDE && read[i] != 0; o++)
                    row_of(gradient, (13 + dx) * WIDE + i)[o] += times * incoming[o];
        }
    }
    return gradient;
}

/* Sums of zeros and ones are exact in fp32 at this length, so a single wrong row shows. */
HAZARD(gradients_count_every_row, ON_BOTH | EACH_VARIANT) {
    need_gigabytes();
    int64_t rows = large_rows();
    vxc_dtype dtype = fx.variant.dtype;
    matrix in_block = random_block(1), grad_block = random_block(1), bias = zeros(1, WIDE);
    vxc_kmap *map = line_map(rows, CUBE(3, 1));
    vxc_tensor in = periodic_input(in_block, rows, dtype), grad_out = periodic_input(grad_block, rows, dtype);
    vxc_tensor weights = identity_weights(), grad_in = large_output(rows, WIDE, dtype);
    vxc_conv_gradients gradients = {sizeof gradients, &grad_in, output(27 * WIDE, WIDE, VXC_F32),
                                    output(1, WIDE, VXC_F32)};
    vxc_conv_options options = variant_options();
    OK(vxc_conv_backward(fx.ctx, map, &in, &weights, &options, &grad_out, &gradients));
    assert_repeats("input gradient", &grad_in, grad_block);
    assert_equal("weight gradient", fetch(gradients.weights),
                 expected_weight_gradient(in_block, grad_block, rows));
    for (int i = 0; i < PERIOD * WIDE; i++)
        bias.values[i % WIDE] += occurrences(i / WIDE, 0, rows) * grad_block.values[i];
    assert_equal("bias gradient", fetch(gradients.bias), bias);
}

/* The forward pass has no limit on offsets times rows. What needs lists of pairs has. */
HAZARD(a_map_of_more_than_2_to_the_31_entries, ON_BOTH) {
    enum { SIZE = 32, ROWS = (1 << 16) + 1000 };
    need_gigabytes();
    vxc_kmap *map = line_map(ROWS, CUBE(SIZE, 1));
    const vxc_tensor *in = input(filled(ROWS, 1, 1), VXC_F32), *out = output(ROWS, 1, VXC_F32);
    const vxc_tensor *weights = input(filled(VXC_MAX_VOLUME, 1, 1), VXC_F32);
    OK(vxc_conv_forward(fx.ctx, map, in, weights, NULL, NULL, out));
    matrix expected = filled(ROWS, 1, SIZE);
    for (int r = 1; r < SIZE; r++) expected.values[ROWS - r] = r;
    assert_equal("sums", fetch(out), expected);

    int64_t pairs = 0;
    vxc_conv_gradients gradients = {sizeof gradients, NULL, output(VXC_MAX_VOLUME, 1, VXC_F32), NULL};
    REFUSED(VXC_ERR_RANGE, "list of pairs", vxc_kmap_count(map, &pairs));
    REFUSED(VXC_ERR_RANGE, "list of pairs",
            vxc_conv_backward(fx.ctx, map, in, weights, NULL, out, &gradients));
}
