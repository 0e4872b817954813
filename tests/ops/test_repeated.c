/* Convolutions of rows that repeat coordinates. */
#include "support/backprop.h"
#include "support/rowmaps.h"

static vxc_rowmap *rows_in(twin_set set, matrix voxels) {
    matrix rows = zeros(voxels.rows, set.expected.rows.cols);
    for (int64_t r = 0; r < rows.rows; r++)
        for (int64_t c = 0; c < rows.cols; c++)
            row_of(rows, r)[c] = row_of(set.expected.rows, (int64_t)voxels.values[r])[c];
    return rowmap_by_rows(rows, set).handle;
}

TEST(reads_itself_and_the_first_of_each_neighbour, ON_BOTH) {
    twin_map map = make_cube_map(LINE);
    vxc_rowmap *rows = rows_in(map.in, MATRIX(1, 1, 0, 1, 2, 0));
    const vxc_tensor *out = output(5, 1, VXC_F32);
    OK(vxc_conv_forward_repeated(fx.ctx, map.handle, rows, rows, input(MATRIX(1, 1, 2, 4, 8, 16), VXC_F32),
                                 input(filled(27, 1, 1), VXC_F32), NULL, input(filled(1, 1, 100), VXC_F32),
                                 out));
    assert_equal("out", fetch(out), MATRIX(1, 111, 103, 114, 109, 117));
}

/* The second row's neighbours sum to `large` + 1, which the type lacks. Its own term makes the sum even. */
static void check_sum_of_neighbours_and_own(vxc_dtype dtype, double large) {
    twin_map map = make_cube_map(LINE);
    vxc_rowmap *rows = rows_in(map.in, MATRIX(1, 0, 1, 1, 2));
    vxc_conv_gradients to = {sizeof to, output(4, 1, dtype), NULL, NULL};
    OK(vxc_conv_backward_repeated(fx.ctx, map.handle, rows, rows, input(filled(4, 1, 1), dtype),
                                  input(filled(27, 1, 1), dtype), NULL,
                                  input(MATRIX(1, large, 1, 3, 1), dtype), &to));
    assert_equal("grad_in", fetch(to.in), MATRIX(1, large + 4, large + 2, 3, 5));
}

TEST(adds_a_rows_own_gradient_before_rounding, ON_BOTH) {
    check_sum_of_neighbours_and_own(VXC_F16, 2048);
    check_sum_of_neighbours_and_own(VXC_BF16, 256);
}

static matrix factors(int64_t rows, int64_t cols) {
    return rounded(rounded_to_tf32(random_matrix(rows, cols)), fx.variant.dtype);
}

/* Each side is a voxel for every row, or NULL. */
static void check_repeated(twin_map map, const matrix *in, const matrix *out, int64_t cin, int64_t cout) {
    vxc_dtype dtype = fx.variant.dtype;
    vxc_rowmap *in_rows = in ? rows_in(map.in, *in) : NULL;
    vxc_rowmap *out_rows = out == in ? in_rows : out ? rows_in(map.out, *out) : NULL;
    matrix sources = oracle_repeated(read_map(map), in, out);
    int64_t inputs = in ? in->rows : tensor_rows(map.in);
    const matrix host[] = {factors(inputs, cin), factors(sources.cols * cin, cout), zeros(1, cout),
                           factors(sources.rows, cout)};
    matrix sums[LAYER_TENSORS] = {[OUT] = zeros(sources.rows, cout),
                                  [GRAD_IN] = zeros(inputs, cin),
                                  [GRAD_WEIGHTS] = zeros(sources.cols * cin, cout)};
    sum_over_pairs(sources, host, sums);
    const vxc_tensor *t[LAYER_TENSORS] = {0};
    for (int i = 0; i < GRAD_BIAS; i++)
        t[i] = i < OUT ? input(host[i], dtype) : output(sums[i].rows, sums[i].cols, dtype);
    vxc_conv_options options = variant_options();
    vxc_conv_gradients to = {sizeof to, t[GRAD_IN], t[GRAD_WEIGHTS], NULL};
    OK(vxc_conv_forward_repeated(fx.ctx, map.handle, in_rows, out_rows, t[IN], t[WEIGHTS], &options, NULL,
                                 t[OUT]));
    OK(vxc_conv_backward_repeated(fx.ctx, map.handle, in_rows, out_rows, t[IN], t[WEIGHTS], &options,
                                  t[GRAD_OUT], &to));
    /* A term is rounded twice, and the terms may be larger than their sum. */
    double unit = dtype == VXC_BF16 ? 0x1p-8 : dtype == VXC_F16 || options.allow_tf32 ? 0x1p-11 : 1e-6;
    for (int i = OUT; i < GRAD_BIAS; i++)
        assert_near_largest(layer_tensor_names[i], fetch(t[i]), sums[i], 3 * unit);
}

TEST(matches_the_sum_over_its_pairs, ON_BOTH | EACH_VARIANT) {
    twin_map same = make_cube_map(random_set(3, 300, 2, STRIDE(1)));
    twin_map down = make_map(same.in, CUBE(3, 2), TO_EXPANDED, NULL);
    matrix voxels = zeros(700, 1);
    for (int64_t r = 0; r < voxels.rows; r++) voxels.values[r] = random_int(0, 299);
    matrix others = every_nth_row(voxels, 2);
    check_repeated(same, &voxels, &voxels, 24, 40);
    check_repeated(same, &voxels, &others, 5, 3);
    check_repeated(down, &voxels, NULL, 16, 7);
    check_repeated(make_map(down.out, CUBE(3, 2), TRANSPOSED_TO_GIVEN, &same.in), NULL, &voxels, 8, 16);
}

TEST(refuses_a_map_to_other_rows, ON_BOTH) {
    twin_map map = make_cube_map(LINE);
    vxc_rowmap *good = rows_in(map.in, MATRIX(1, 0, 1, 2));
    vxc_rowmap *foreign = rows_in(make_set(map.in.manager, LINE), MATRIX(1, 0, 1, 2));
    vxc_rowmap *of_a_set = rowmap_by_match(map.in, map.in).handle;
    const vxc_tensor *in = input(LINE_FEATURES, VXC_F32), *weights = input(filled(27, 1, 1), VXC_F32);
    const vxc_tensor *out = output(3, 1, VXC_F32);
    REFUSED(VXC_ERR_INVALID, "in_rows leads to another set",
            vxc_conv_forward_repeated(fx.ctx, map.handle, foreign, good, in, weights, NULL, NULL, out));
    REFUSED(VXC_ERR_INVALID, "out_rows must be a map of plain rows",
            vxc_conv_forward_repeated(fx.ctx, map.handle, good, of_a_set, in, weights, NULL, NULL, out));
    REFUSED(VXC_ERR_INVALID, "out has 4 rows",
            vxc_conv_forward_repeated(fx.ctx, map.handle, good, good, in, weights, NULL, NULL,
                                      output(4, 1, VXC_F32)));
    assert_line_still_sums();
}
