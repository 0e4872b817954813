#include "support/layers.h"

static const char *const reductions[] = {"first", "sum", "mean", "max"};

static matrix reduce(twin_voxels voxels, vxc_reduction reduction, matrix in, vxc_dtype dtype) {
    note(NOTE_LAYER, "%s in %s, %" PRId64 " x %" PRId64 " to %" PRId64 " rows", reductions[reduction],
         dtype_name(dtype), in.rows, in.cols, voxels.expected.rows.rows);
    const vxc_tensor *out = output_with(tensor_rows(voxels.set), in.cols, dtype, (layout){1, 1});
    OK(vxc_reduce(fx.ctx, voxels.map, reduction, input_with(in, dtype, in.rows, (layout){3, 1}), out));
    return fetch_rows(out, voxels.expected.rows.rows, 1);
}

static twin_voxels on_a_line(matrix positions) {
    return make_voxels(make_manager(1), positions, VXC_F32, NULL, GRID(1), NULL);
}

/* Voxels of one point to thousands, shuffled, with some points dropped. */
static twin_voxels uneven_voxels(int64_t points) {
    matrix positions = zeros(points, 1);
    for (int64_t r = 0; r < points; r++)
        positions.values[r] = r % 50 ? random_int(0, (1 << random_int(0, 9)) - 1) : NAN;
    return on_a_line(positions);
}

TEST_EACH(matches_the_oracle, ON_BOTH, VXC_BF16 + 1, dtype_name(item)) {
    static const int64_t channel_counts[] = {1, 4, 35};
    for (int i = 0; i < COUNT(channel_counts); i++) {
        fx.at_capacity = i % 2;
        twin_voxels voxels = uneven_voxels(12000 >> i);
        matrix in = rounded(random_matrix(voxels.expected.map.rows, channel_counts[i]), item);
        uint64_t waits = diagnostics().waits;
        for (vxc_reduction reduction = VXC_REDUCE_FIRST; reduction <= VXC_REDUCE_MAX; reduction++) {
            bool exact = reduction == VXC_REDUCE_FIRST || reduction == VXC_REDUCE_MAX;
            assert_close("output", reduce(voxels, reduction, in, item),
                         oracle_reduce(voxels.expected.map, voxels.expected.rows.rows, reduction, in),
                         exact ? 0 : tolerance_of(item, false));
        }
        if (fx.at_capacity) ck_assert_uint_eq(diagnostics().waits, waits);
    }
}

TEST(merges_duplicates, ON_BOTH) {
    static const double first_rows[] = {1, 4, 2, 3};
    twin_voxels voxels = on_a_line(MATRIX(1, 7, 2, 7));
    for (int i = 0; i < COUNT(first_rows); i++)
        assert_equal("output", reduce(voxels, i, MATRIX(1, 1, 10, 3), VXC_F32), MATRIX(1, first_rows[i], 10));
}

TEST(takes_negative_maxima_and_lets_nan_win, ON_BOTH) {
    twin_voxels voxels = on_a_line(zeros(3, 1));
    matrix in = MATRIX(5, -3, -INFINITY, NAN, 1, 1, -2, -INFINITY, 1, NAN, 2, -4, -INFINITY, 2, 2, NAN);
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_BF16; dtype++)
        assert_equal("output", reduce(voxels, VXC_REDUCE_MAX, in, dtype),
                     MATRIX(5, -2, -INFINITY, NAN, NAN, NAN));
}

TEST(averages_100000_points_in_one_voxel, ON_BOTH) {
    twin_voxels voxels = on_a_line(zeros(100000, 1));
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_BF16; dtype++)
        assert_equal("mean", reduce(voxels, VXC_REDUCE_MEAN, filled(100000, 2, 1), dtype), MATRIX(2, 1, 1));
    assert_equal("sum", reduce(voxels, VXC_REDUCE_SUM, filled(100000, 1, 1), VXC_F32), MATRIX(1, 100000));
}

TEST(sums_in_a_fixed_order, ON_BOTH) {
    matrix in = random_matrix(30000, 3), first = {0};
    for (int run = 0; run < 5; run++) {
        seed_random(2);
        matrix sums = reduce(uneven_voxels(in.rows), VXC_REDUCE_SUM, in, VXC_F32);
        if (run == 0)
            first = sums;
        else
            assert_equal(text("run %d", run), sums, first);
    }
}

TEST(refuses_bad_arguments, ON_BOTH) {
    twin_voxels voxels = on_a_line(MATRIX(1, 7, 2, 7));
    const vxc_tensor *in = input(LINE_FEATURES, VXC_F32), *out = output(tensor_rows(voxels.set), 1, VXC_F32);
    REFUSED(VXC_ERR_INVALID, "map", vxc_reduce(fx.ctx, NULL, VXC_REDUCE_SUM, in, out));
    REFUSED(VXC_ERR_INVALID, "reduction", vxc_reduce(fx.ctx, voxels.map, VXC_REDUCE_MAX + 1, in, out));
    REFUSED(VXC_ERR_INVALID, "in",
            vxc_reduce(fx.ctx, voxels.map, VXC_REDUCE_SUM, output(2, 1, VXC_F32), out));
    const vxc_tensor *bad_outputs[] = {output(1, 1, VXC_F32), output(2, 2, VXC_F32), output(2, 1, VXC_F16)};
    for (int i = 0; i < COUNT(bad_outputs); i++)
        REFUSED(VXC_ERR_INVALID, "out", vxc_reduce(fx.ctx, voxels.map, VXC_REDUCE_SUM, in, bad_outputs[i]));
    REFUSED(VXC_ERR_INVALID, "out", vxc_rowmap_read(voxels.map, output(2, 1, VXC_I32)));
}
