/* Small cases with answers worked out on paper, for faults that other engines have had. */
#include "support/layers.h"

static matrix ones_over(twin_map map, matrix in) {
    return convolve(map, in, filled(vxc_kmap_volume(map.handle) * in.cols, 1, 1), NULL);
}

TEST(keeps_the_callers_row_order, ON_BOTH) {
    twin_map map = make_cube_map(set_of(MATRIX(4, 0, 2, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0)));
    assert_equal("sums", ones_over(map, MATRIX(1, 4, 1, 2)), MATRIX(1, 6, 3, 7));
}

TEST(does_not_mirror_the_kernel, ON_BOTH) {
    for (int axis = 0, step = 1; axis < 3; axis++, step *= 3) {
        matrix rows = zeros(3, 4), weights = zeros(27, 1);
        for (int i = 0; i < 3; i++) {
            row_of(rows, i)[1 + axis] = i;
            weights.values[13 + (i - 1) * step] = pow(10, i);
        }
        assert_equal(text("axis %d", axis),
                     convolve(make_cube_map(set_of(rows)), LINE_FEATURES, weights, NULL),
                     MATRIX(1, 210, 421, 42));
    }
}

TEST(rounds_negative_coordinates_down, ON_BOTH) {
    twin_set set = make_set(NULL, set_of(MATRIX(2, 0, -3, 0, -2, 0, -1, 0, 0, 0, 1)));
    twin_map map = make_map(set, CUBE(2, 2), TO_STRIDED, NULL);
    assert_equal("cells", read_set(map.out), MATRIX(2, 0, -4, 0, -2, 0, 0));
    assert_equal("sums", ones_over(map, MATRIX(1, 1, 2, 4, 8, 16)), MATRIX(1, 1, 6, 24));
}

TEST(reaches_every_voxel_with_an_even_kernel, ON_BOTH) {
    for (int corner = 0; corner >= -7; corner -= 7) {
        twin_set set = make_set(NULL, solid_cube(16, corner));
        twin_map down = make_map(set, CUBE(4, 4), TO_STRIDED, NULL);
        matrix counts = ones_over(down, filled(4096, 1, 1));
        matrix back = ones_over(make_map(down.out, CUBE(4, 4), TRANSPOSED_TO_GIVEN, &set), counts);
        /* Each voxel gets the number of voxels in its cell. Shifted by -7, the end cells have 3 and 1. */
        matrix expected = filled(4096, 1, 1);
        for (int64_t r = 0; r < expected.rows; r++) {
            for (int axis = 1; axis <= 3; axis++) {
                double x = row_of(set.expected.rows, r)[axis];
                expected.values[r] *= x < -4 ? 3 : (corner && x == 8 ? 1 : 4);
            }
        }
        assert_equal(text("corner %d", corner), back, expected);
    }
}

TEST(keeps_every_voxel_of_a_large_cube, ON_BOTH) {
    matrix sums = ones_over(make_cube_map(solid_cube(60, 0)), filled(216000, 1, 1));
    double total = 0;
    for (int64_t r = 0; r < sums.rows; r++) total += sums.values[r];
    ck_assert_double_eq(total, 5639752);
}

TEST(takes_any_channel_counts, ON_BOTH | EACH_VARIANT) {
    static const int64_t counts[] = {1, 3, 5, 17, 128, 129, 256};
    /* Along x only, which keeps the weights small. */
    twin_map map = make_cube_map(set_of(columns(LINE.rows, 0, 2)));
    for (int i = 0; i < COUNT(counts) * COUNT(counts); i++) {
        int64_t cin = counts[i / COUNT(counts)], cout = counts[i % COUNT(counts)];
        size_t mark = scope_mark();
        matrix in = zeros(3, cin), expected = zeros(3, cout);
        for (int64_t e = 0; e < 3 * cin; e++) in.values[e] = LINE_FEATURES.values[e / cin];
        for (int64_t e = 0; e < 3 * cout; e++) expected.values[e] = LINE_SUMS.values[e / cout] * (double)cin;
        assert_equal("sums", convolve(map, in, filled(3 * cin, cout, 1), NULL),
                     rounded(expected, fx.variant.dtype));
        unwind(mark);
    }
}

TEST(takes_125_offsets_of_3_channels, ON_BOTH | EACH_VARIANT) {
    twin_map map = make_map(make_set(NULL, solid_cube(5, 0)), CUBE(5, 1), TO_STRIDED, NULL);
    matrix sums = ones_over(map, filled(125, 3, 1));
    assert_equal("corner, centre, corner", every_nth_row(sums, 62),
                 rounded(MATRIX(1, 81, 375, 81), fx.variant.dtype));
}

/* 40960 is exact in every type, and twice that is past the range of fp16. */
TEST(sums_16_bit_types_in_fp32, ON_BOTH | EACH_VARIANT) {
    twin_map map = make_cube_map(LINE);
    for (int negative = 0; negative < 3; negative++) {
        matrix in = filled(3, 1, 40960);
        in.values[negative] = -40960;
        ck_assert_double_eq(ones_over(map, in).values[1], 40960);
    }
}
