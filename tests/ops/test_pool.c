#include <string.h>

#include "support/layers.h"
#include "support/recorded.h"

static const char *const reductions[] = {"first", "sum", "avg", "max"};

typedef struct pooled {
    matrix out, grad_in;
} pooled;

static pooled pool(twin_map map, vxc_reduction reduction, matrix in, matrix grad_out, vxc_dtype dtype) {
    note(NOTE_LAYER, "%s in %s, %" PRId64 " channels", reductions[reduction], dtype_name(dtype), in.cols);
    layout place = in.cols % 8 ? (layout){3, 1} : PACKED;
    int64_t in_rows = tensor_rows(map.in), out_rows = tensor_rows(map.out);
    const vxc_tensor *x = input_with(in, dtype, in_rows, place);
    const vxc_tensor *out = output_with(out_rows, in.cols, dtype, place);
    const vxc_tensor *grad_in = output_with(in_rows, in.cols, dtype, place);
    OK(vxc_pool_forward(fx.ctx, map.handle, reduction, x, out));
    OK(vxc_pool_backward(fx.ctx, map.handle, reduction, reduction == VXC_REDUCE_MAX ? x : NULL,
                         input_with(grad_out, dtype, out_rows, place), grad_in));
    return (pooled){fetch_rows(out, grad_out.rows, 1), fetch_rows(grad_in, in.rows, 1)};
}

static void assert_pooled(pooled got, matrix out, matrix grad_in) {
    assert_equal("output", got.out, out);
    assert_equal("gradient", got.grad_in, grad_in);
}

/* One element of the output, from the places in `in` of its window's `count` values. */
static double pool_element(vxc_reduction reduction, const int64_t *places, int64_t count, const double *in,
                           double gradient, double *grad_in) {
    if (count == 0) return 0;
    if (reduction == VXC_REDUCE_SUM || reduction == VXC_REDUCE_MEAN) {
        double divisor = reduction == VXC_REDUCE_MEAN ? (double)count : 1, sum = 0;
        for (int64_t n = 0; n < count; n++) {
            sum += in[places[n]];
            grad_in[places[n]] += gradient / divisor;
        }
        return sum / divisor;
    }
    int64_t best = places[count - 1];
    for (int64_t n = count - 1; n >= 0; n--)
        if (reduction == VXC_REDUCE_FIRST || isnan(in[places[n]]) || in[places[n]] >= in[best])
            best = places[n];
    grad_in[best] += gradient;
    return in[best];
}

static pooled oracle_pool(matrix kmap, vxc_reduction reduction, matrix in, matrix grad_out) {
    pooled result = {zeros(kmap.rows, in.cols), zeros(in.rows, in.cols)};
    int64_t *places = scratch((size_t)kmap.cols * sizeof *places);
    for (int64_t i = 0; i < kmap.rows * in.cols; i++) {
        const double *sources = row_of(kmap, i / in.cols);
        int64_t count = 0;
        for (int64_t j = 0; j < kmap.cols; j++)
            if (sources[j] >= 0) places[count++] = (int64_t)sources[j] * in.cols + i % in.cols;
        result.out.values[i] =
            pool_element(reduction, places, count, in.values, grad_out.values[i], result.grad_in.values);
    }
    return result;
}

/* Every other channel has few distinct values, so that maxima tie, and some NaN. */
static matrix features_with_ties(int64_t rows, int64_t channels, vxc_dtype dtype) {
    matrix in = random_matrix(rows, channels);
    for (int64_t i = 0; i < rows * channels; i++)
        if (i % channels % 2) in.values[i] = random_int(0, 15) ? (double)random_int(-2, 1) : NAN;
    return rounded(in, dtype);
}

static void check_map(twin_map map, int64_t channels, vxc_dtype dtype) {
    matrix kmap = oracle_kmap(map.in.expected, map.out.expected.rows, &map.shape, map.transposed);
    matrix in = features_with_ties(map.in.expected.rows.rows, channels, dtype);
    matrix grad_out = rounded(random_matrix(kmap.rows, channels), dtype);
    uint64_t waits = diagnostics().waits;
    for (vxc_reduction reduction = VXC_REDUCE_FIRST; reduction <= VXC_REDUCE_MAX; reduction++) {
        pooled got = pool(map, reduction, in, grad_out, dtype),
               expected = oracle_pool(kmap, reduction, in, grad_out);
        bool exact = reduction == VXC_REDUCE_FIRST || reduction == VXC_REDUCE_MAX;
        assert_close("output", got.out, expected.out, exact ? 0 : tolerance_of(dtype, false));
        assert_close("gradient", got.grad_in, expected.grad_in, tolerance_of(dtype, false));
    }
    if (fx.at_capacity) ck_assert_uint_eq(diagnostics().waits, waits);
}

TEST_EACH(matches_the_oracle, ON_BOTH, VXC_BF16 + 1, dtype_name(item)) {
    static const int64_t channel_counts[] = {1, 16, 19};
    for (int i = 0; i < 4 * OUTPUT_RULES; i++) {
        int seed = 1000 * item + i;
        note(NOTE_CASE, "seed %d", seed);
        seed_random((uint64_t)seed);
        size_t mark = scope_mark();
        fx.at_capacity = i % 2;
        check_map(random_map(random_int(1, 4), i % OUTPUT_RULES, 4000), channel_counts[i % 3], item);
        unwind(mark);
    }
}

/* A symmetric window is its own reverse, and a window of one cell has no arrays. */
TEST(pools_a_set_onto_itself, ON_BOTH) {
    fx.at_capacity = true;
    twin_set set = make_strided(make_set(NULL, random_set(3, 900, 2, STRIDE(1))), STRIDE(2));
    for (int size = 1; size <= 5; size++)
        check_map(make_map(set, CUBE(size, 1), TO_GIVEN, &set), 10, VXC_F32);
}

TEST(sends_the_gradient_to_the_lowest_offset, ON_BOTH) {
    twin_map map = make_cube_map(set_of(MATRIX(2, 0, 2, 0, 1, 0, 0)));
    matrix in = MATRIX(3, -5, NAN, -INFINITY, -5, NAN, -INFINITY, -5, 1, -INFINITY);
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_BF16; dtype++)
        assert_pooled(pool(map, VXC_REDUCE_MAX, in, MATRIX(3, 1, 1, 1, 2, 2, 2, 4, 4, 4), dtype),
                      MATRIX(3, -5, NAN, -INFINITY, -5, NAN, -INFINITY, -5, NAN, -INFINITY),
                      MATRIX(3, 0, 0, 0, 1, 7, 1, 6, 0, 6));
}

TEST(takes_a_maximum_once_from_a_repeated_offset, ON_BOTH) {
    vxc_kernel_shape twice = VXC_KERNEL_SHAPE_INIT(1, 1);
    twice.region = VXC_REGION_LIST;
    twice.offset_count = 2;
    twice.offsets = STRIDE(0);
    twin_map map = make_map(make_set(NULL, LINE), &twice, TO_STRIDED, NULL);
    assert_pooled(pool(map, VXC_REDUCE_MAX, LINE_FEATURES, LINE_SUMS, VXC_F32), LINE_FEATURES, LINE_SUMS);
}

TEST(gives_0_for_an_empty_window, ON_BOTH) {
    twin_set set = make_set(NULL, set_of(MATRIX(2, 0, 1, 0, 2)));
    twin_set none = make_set(set.manager, set_of(zeros(0, 2)));
    matrix values = MATRIX(1, -3, -5);
    for (vxc_reduction r = VXC_REDUCE_FIRST; r <= VXC_REDUCE_MAX; r++) {
        assert_pooled(
            pool(make_map(set, CUBE(1, 2), TO_STRIDED, NULL), r, values, MATRIX(1, NAN, 7), VXC_F32),
            MATRIX(1, 0, -5), MATRIX(1, 0, 7));
        assert_pooled(pool(make_map(none, CUBE(3, 1), TO_GIVEN, &set), r, zeros(0, 1), values, VXC_F32),
                      zeros(2, 1), zeros(0, 1));
        assert_pooled(pool(make_map(set, CUBE(3, 1), TO_GIVEN, &none), r, values, zeros(0, 1), VXC_F32),
                      zeros(0, 1), zeros(2, 1));
    }
}

TEST(sums_fp16_in_fp32, ON_BOTH) {
    matrix large = MATRIX(1, 40000, 40000, -40000);
    pooled got = pool(make_cube_map(LINE), VXC_REDUCE_SUM, large, large, VXC_F16);
    ck_assert_double_eq(got.out.values[1], 40000);
    ck_assert_double_eq(got.grad_in.values[1], 40000);
}

TEST(pools_whole_cells_when_the_size_is_the_stride, ON_BOTH) {
    twin_set set = make_set(NULL, set_of(MATRIX(2, 0, -1, 0, 0, 0, 2, 0, 3)));
    for (vxc_region region = VXC_REGION_CUBE; region <= VXC_REGION_CROSS; region++) {
        vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(3, 3);
        shape.region = region;
        shape.dilation[0] = 2;
        shape.stride[1] = 1;
        OK(vxc_pool_window(&shape, 2));
        ck_assert_int_eq(shape.region, region);
        ck_assert_int_eq(shape.dilation[0], 2);
        OK(vxc_pool_window(&shape, 1));
        assert_pooled(pool(make_map(set, &shape, TO_STRIDED, NULL), VXC_REDUCE_MEAN, MATRIX(1, 1, 2, 4, 8),
                           MATRIX(1, 1, 2, 4), VXC_F32),
                      MATRIX(1, 1, 3, 8), MATRIX(1, 1, 1, 1, 4));
    }
}

TEST(keeps_batch_items_apart_on_a_large_grid, ON_BOTH) {
    twin_set set = make_set(NULL, set_of(MATRIX(3, 0, 65535, 65535, 31, 65535, 65535)));
    twin_map map = make_map(set, CUBE(2, 2), TO_STRIDED, NULL);
    assert_equal("cells", read_set(map.out), MATRIX(3, 0, 65534, 65534, 31, 65534, 65534));
    assert_pooled(pool(map, VXC_REDUCE_MAX, MATRIX(1, 1, 2), MATRIX(1, 4, 8), VXC_F32), MATRIX(1, 1, 2),
                  MATRIX(1, 4, 8));
}

static void check_case(const char *op, int item, bool transposed) {
    vxc_safetensors *file = open_recorded(op, item);
    const char *mode = transposed ? "sum" : recorded_text(file, "mode");
    int reduction = VXC_REDUCE_FIRST;
    while (reduction < VXC_REDUCE_MAX && strcmp(reductions[reduction], mode) != 0) reduction++;
    ck_assert_str_eq(reductions[reduction], mode);

    /* The outputs are those of a convolution; only the window differs. */
    twin_map map = recorded_map(file, transposed);
    vxc_kernel_shape window = map.shape;
    OK(vxc_pool_window(&window, dims_of(map.in.expected)));
    map = make_map(map.in, &window, transposed ? TRANSPOSED_TO_GIVEN : TO_GIVEN, &map.out);
    pooled got = pool(map, reduction, recorded_matrix(file, "in_feats"),
                      recorded_output(file, map.out, "grad_out"), VXC_F32);
    assert_near_largest("output", got.out, recorded_output(file, map.out, "out_feats"), 1e-5);
    assert_near_largest("gradient", got.grad_in, recorded_matrix(file, "grad_in"), 1e-5);
}

TEST_EACH(recorded, ON_BOTH, recorded_count("pool"), recorded_name("pool", item)) {
    check_case("pool", item, false);
}

TEST_EACH(recorded_transposed, ON_BOTH, recorded_count("pool_transpose"),
          recorded_name("pool_transpose", item)) {
    check_case("pool_transpose", item, true);
}

TEST(refuses_bad_arguments, ON_BOTH) {
    const vxc_reduction max = VXC_REDUCE_MAX;
    twin_map line = make_cube_map(LINE);
    vxc_kmap *map = line.handle;
    const vxc_tensor *in = input(LINE_FEATURES, VXC_F32), *grad = input(LINE_SUMS, VXC_F32);
    const vxc_tensor *out = output(tensor_rows(line.out), 1, VXC_F32);
    REFUSED(VXC_ERR_INVALID, "ctx", vxc_pool_forward(NULL, map, max, in, out));
    REFUSED(VXC_ERR_INVALID, "map", vxc_pool_forward(fx.ctx, NULL, max, in, out));
    REFUSED(VXC_ERR_INVALID, "map", vxc_pool_backward(fx.ctx, NULL, max, in, grad, out));
    REFUSED(VXC_ERR_INVALID, "reduction", vxc_pool_forward(fx.ctx, map, max + 1, in, out));
    REFUSED(VXC_ERR_INVALID, "reduction", vxc_pool_backward(fx.ctx, map, max + 1, in, grad, out));
    const vxc_tensor *bad[] = {NULL, output(2, 1, VXC_F32), output(3, 2, VXC_F32), output(3, 1, VXC_F16),
                               output(3, 1, VXC_I32)};
    for (int i = 0; i < COUNT(bad); i++) {
        note(NOTE_CASE, "tensor %d", i);
        REFUSED(VXC_ERR_INVALID, "in", vxc_pool_forward(fx.ctx, map, max, bad[i], out));
        REFUSED(VXC_ERR_INVALID, "out", vxc_pool_forward(fx.ctx, map, max, in, bad[i]));
        REFUSED(VXC_ERR_INVALID, "in", vxc_pool_backward(fx.ctx, map, max, bad[i], grad, out));
        REFUSED(VXC_ERR_INVALID, "grad_out", vxc_pool_backward(fx.ctx, map, max, in, bad[i], out));
        REFUSED(VXC_ERR_INVALID, "grad_in", vxc_pool_backward(fx.ctx, map, max, in, grad, bad[i]));
    }
    note(NOTE_CASE, "other arguments");
    REFUSED(VXC_ERR_INVALID, "out", vxc_pool_forward(fx.ctx, map, max, in, in));
    REFUSED(VXC_ERR_INVALID, "grad_in", vxc_pool_backward(fx.ctx, map, max, in, grad, in));
    REFUSED(VXC_ERR_INVALID, "grad_in", vxc_pool_backward(fx.ctx, map, max, in, grad, grad));
    REFUSED(VXC_ERR_INVALID, "shape", vxc_pool_window(NULL, 3));
    REFUSED(VXC_ERR_INVALID, "size", vxc_pool_window(CUBE(0, 1), 3));
    REFUSED(VXC_ERR_INVALID, "dims", vxc_pool_window(CUBE(2, 2), VXC_MAX_DIMS + 1));
    assert_line_still_sums();
}

/* The number of a maximum's offset then takes two bytes. */
TEST(takes_more_than_256_offsets, ON_BOTH) {
    check_map(make_map(make_set(NULL, solid_cube(5, 0)), CUBE(7, 1), TO_STRIDED, NULL), 9, VXC_F32);
}
