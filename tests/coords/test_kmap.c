#include "support/layers.h"

TEST_EACH(matches_the_oracle, ON_BOTH, VXC_MAX_DIMS, text("D=%d", item + 1)) {
    for (int i = 0; i < 8 * OUTPUT_RULES; i++) {
        int seed = 1000 * item + i;
        note(NOTE_CASE, "seed %d", seed);
        seed_random((uint64_t)seed);
        size_t mark = scope_mark();
        fx.at_capacity = i % 2;
        assert_map(random_map(item + 1, i % OUTPUT_RULES, 30000));
        unwind(mark);
    }
}

static const struct {
    const char *name;
    int dims, size, rows;
} volumes[] = {{"32", 5, 2, 200},  {"33", 1, 33, 200}, {"64", 3, 4, 200},  {"125", 3, 5, 200},
               {"343", 3, 7, 200}, {"2187", 7, 3, 60}, {"32768", 3, 32, 5}};

TEST_TABLE(takes_large_volumes, ON_BOTH, volumes) {
    twin_set set = make_set(NULL, random_set(volumes[item].dims, volumes[item].rows, 1, STRIDE(1)));
    assert_map(make_map(set, CUBE(volumes[item].size, 1), TO_STRIDED, NULL));
    assert_map(make_map(set, CUBE(volumes[item].size, 1), TRANSPOSED_TO_GIVEN, &set));
}

/* A key that dropped high bits would merge these, and a sum in 32 bits would make the ends neighbours. */
TEST(never_merges_or_wraps, ON_BOTH) {
    static const double pairs[][2] = {{0, 1 << 16},
                                      {0, 1 << 18},
                                      {-7, (1 << 21) - 7},
                                      {0, INT32_MIN},
                                      {INT32_MIN, INT32_MAX},
                                      {INT32_MAX - 1, INT32_MAX},
                                      {INT32_MIN, INT32_MIN + 1}};
    for (int i = 0; i < 3 * COUNT(pairs); i++) {
        note(NOTE_CASE, "pair %d on axis %d", i / 3, i % 3);
        matrix rows = zeros(2, 4);
        for (int r = 0; r < 2; r++) row_of(rows, r)[1 + i % 3] = pairs[i / 3][r];
        assert_map(make_cube_map(set_of(rows)));
    }
}

TEST(takes_offsets_up_to_int32, ON_BOTH) {
    oracle_set rows = {MATRIX(2, 0, INT32_MIN, 0, 0, 0, 1 << 30), 1, {1 << 30}};
    twin_set set = make_set(NULL, rows);
    assert_map(make_map(set, CUBE(3, 1), TO_GIVEN, &set));
    vxc_kmap *map = NULL;
    REFUSED(VXC_ERR_RANGE, "shape", vxc_kmap_create(set.handle, set.handle, CUBE(9, 1), &map));
}

TEST(copies_a_list_of_offsets, ON_BOTH) {
    int32_t offsets[] = {1, 0, 0, -2, 0, 0};
    vxc_kernel_shape shape = {
        sizeof shape, VXC_REGION_LIST, {0}, VXC_EVERY_AXIS(1), VXC_EVERY_AXIS(1), 2, offsets, {0}, {0}};
    twin_set set = make_set(NULL, LINE);
    twin_map first = make_map(set, &shape, TO_STRIDED, NULL);
    offsets[0] = 0;
    twin_map second = make_map(set, &shape, TO_STRIDED, NULL);
    assert_equal("first", read_map(first), MATRIX(2, 1, -1, 2, -1, -1, 0));
    assert_equal("second", read_map(second), MATRIX(2, 0, -1, 1, -1, 2, 0));
}

TEST(refuses_bad_arguments, ON_BOTH) {
    twin_map line = make_cube_map(LINE);
    vxc_coords *set = line.in.handle, *derived = NULL;
    vxc_kmap *map = NULL;
    const size_t size = sizeof(vxc_kernel_shape);
    const struct {
        const char *words;
        vxc_kernel_shape shape;
    } cases[] = {
        {"struct_size", {0}},
        {"region", {size, 9, {3, 3, 3}, {1, 1, 1}, {1, 1, 1}, 0, NULL, {0}, {0}}},
        {"size", {size, VXC_REGION_CUBE, {3, 0, 3}, {1, 1, 1}, {1, 1, 1}, 0, NULL, {0}, {0}}},
        {"size", {size, VXC_REGION_CROSS, {3, 3, 2}, {1, 1, 1}, {1, 1, 1}, 0, NULL, {0}, {0}}},
        {"stride", {size, VXC_REGION_CUBE, {3, 3, 3}, {1, 1, 0}, {1, 1, 1}, 0, NULL, {0}, {0}}},
        {"dilation", {size, VXC_REGION_CUBE, {3, 3, 3}, {1, 1, 1}, {-1, 1, 1}, 0, NULL, {0}, {0}}},
        {"offsets", {size, VXC_REGION_LIST, {3, 3, 3}, {1, 1, 1}, {1, 1, 1}, 2, NULL, {0}, {0}}},
        {"offset_count", {size, VXC_REGION_LIST, {3, 3, 3}, {1, 1, 1}, {1, 1, 1}, -1, STRIDE(0), {0}, {0}}}};
    for (int i = 0; i < COUNT(cases); i++) {
        note(NOTE_CASE, "shape %d", i);
        REFUSED(VXC_ERR_INVALID, cases[i].words, vxc_kmap_create(set, set, &cases[i].shape, &map));
        REFUSED(VXC_ERR_INVALID, cases[i].words, vxc_coords_expand(set, &cases[i].shape, 0, &derived));
    }
    note(NOTE_CASE, "other arguments");
    REFUSED(VXC_ERR_RANGE, "shape", vxc_kmap_create(set, set, CUBE(33, 1), &map));
    REFUSED(VXC_ERR_RANGE, "shape", vxc_kmap_create(set, set, CUBE(1 << 22, 1), &map));
    REFUSED(VXC_ERR_INVALID, "shape", vxc_kmap_create(set, set, NULL, &map));
    REFUSED(VXC_ERR_INVALID, "in_set", vxc_kmap_create(NULL, set, CUBE(3, 1), &map));
    REFUSED(VXC_ERR_INVALID, "out_set", vxc_kmap_create(set, NULL, CUBE(3, 1), &map));
    REFUSED(VXC_ERR_INVALID, "managers", vxc_kmap_create(set, make_set(NULL, LINE).handle, CUBE(3, 1), &map));
    REFUSED(VXC_ERR_INVALID, "stride", vxc_kmap_create_transposed(set, set, CUBE(2, 2), &map));
    REFUSED(VXC_ERR_INVALID, "stride", vxc_coords_generate(set, CUBE(2, 2), 0, &derived));
    REFUSED(VXC_ERR_INVALID, "pairs", vxc_kmap_count(line.handle, NULL));
    REFUSED(VXC_ERR_INVALID, "out", vxc_kmap_read(line.handle, output(3, 26, VXC_I32)));
    assert_line_still_sums();
}
