#include "support/layers.h"

static const char *dims_label(int item) { return text("D=%d", item + 1); }

TEST_EACH(keeps_the_callers_rows, ON_BOTH, VXC_MAX_DIMS, dims_label(item)) {
    oracle_set rows = random_set(item + 1, 777, 3, (const int32_t[]){1, 2, 3, 1, 4, 1, 5});
    twin_set set = {make_manager(item + 1), NULL, rows};
    vxc_coords_options options = options_of(rows);
    const vxc_tensor *source = input_with(rows.rows, VXC_I32, 777, (layout){2, 1});
    MAKE(set.handle, vxc_coords_create(set.manager, source, &options, &set.handle));
    store(source, zeros(0, rows.rows.cols));
    assert_set(set);
    const vxc_tensor *strided = output_with(777, rows.rows.cols, VXC_I32, (layout){1, 3});
    OK(vxc_coords_read(set.handle, strided));
    assert_equal("strided read", fetch(strided), rows.rows);
}

TEST_EACH(keeps_first_occurrences, ON_BOTH, VXC_MAX_DIMS, dims_label(item)) {
    matrix rows = zeros(5000, item + 2), went;
    for (int64_t i = 0; i < rows.rows * rows.cols; i++)
        rows.values[i] = i % rows.cols ? random_int(-1, 12 / (item + 1)) : random_int(0, 2);
    twin_set set = {make_manager(item + 1), NULL, set_of(oracle_unique(rows, &went))};
    vxc_coords_options options = options_of(set.expected);
    vxc_rowmap *map = NULL;
    MAKE(set.handle, vxc_coords_unique(set.manager, input(rows, VXC_I32), &options, &set.handle, &map));
    OWN(map);
    assert_set(set);
    assert_equal("row map", read_rowmap(map, rows.rows), went);
    MAKE(set.handle, vxc_coords_unique(set.manager, input(rows, VXC_I32), &options, &set.handle, NULL));
    assert_set(set);
}

/* Counts on both sides of the sizes of warps, blocks and hash tables. */
TEST(strides_any_number_of_rows, ON_BOTH) {
    static const int64_t counts[] = {1, 2, 31, 32, 33, 255, 256, 257, 1023, 1024, 1025, 4097, 70001};
    for (int i = 0; i < COUNT(counts); i++) {
        note(NOTE_CASE, "%" PRId64 " rows", counts[i]);
        twin_set set = make_set(NULL, random_set(3, counts[i], 2, STRIDE(1)));
        twin_set coarse = make_strided(set, (const int32_t[]){2, 3, 1});
        assert_set(make_strided(coarse, STRIDE(2)));
        assert_set(coarse);
    }
}

TEST(strides_large_coordinates_exactly, ON_BOTH) {
    twin_set set = make_set(NULL, set_of(MATRIX(3, 0, 65535, 65535, 31, 65535, 65535, 0, 16777219, -16777219,
                                                0, INT32_MAX, INT32_MIN)));
    assert_equal(
        "rows", read_set(make_strided(set, STRIDE(2))),
        MATRIX(3, 0, 65534, 65534, 31, 65534, 65534, 0, 16777218, -16777220, 0, INT32_MAX - 1, INT32_MIN));
}

TEST(describes_itself, ON_BOTH) {
    twin_set set = make_set(NULL, LINE), coarse = make_strided(set, STRIDE(2));
    vxc_coords_info fine = info_of(set.handle), derived = info_of(coarse.handle);
    ck_assert(fine.id != 0 && fine.parent == 0 && fine.capacity == 3);
    ck_assert(derived.id != 0 && derived.id != fine.id && derived.parent == fine.id);
    ck_assert_int_eq(derived.count, fx.gpu ? -1 : 2);

    uint64_t waits = diagnostics().waits;
    ck_assert_int_eq(tensor_rows(coarse), 2);
    ck_assert_int_eq(tensor_rows(coarse), 2);
    ck_assert_uint_eq(diagnostics().waits, waits + fx.gpu);
    ck_assert_int_eq(info_of(coarse.handle).count, 2);
}

TEST(refuses_bad_arguments, ON_BOTH) {
    vxc_manager *manager = NULL;
    REFUSED(VXC_ERR_INVALID, "dims", vxc_manager_create(fx.ctx, 0, &manager));
    REFUSED(VXC_ERR_INVALID, "dims", vxc_manager_create(fx.ctx, VXC_MAX_DIMS + 1, &manager));
    REFUSED(VXC_ERR_INVALID, "ctx", vxc_manager_create(NULL, 3, &manager));

    twin_set line = make_set(NULL, LINE);
    const vxc_tensor *rows = input(LINE.rows, VXC_I32);
    vxc_coords *set = line.handle;
    REFUSED(VXC_ERR_INVALID, "manager", vxc_coords_create(NULL, rows, NULL, &set));
    ck_assert_ptr_null(set);
    REFUSED(VXC_ERR_INVALID, "out", vxc_coords_create(line.manager, rows, NULL, NULL));
    REFUSED(VXC_ERR_INVALID, "rows", vxc_coords_create(line.manager, NULL, NULL, &set));
    REFUSED(VXC_ERR_INVALID, "rows", vxc_coords_create(line.manager, input(LINE.rows, VXC_F32), NULL, &set));
    REFUSED(VXC_ERR_INVALID, "rows",
            vxc_coords_unique(line.manager, input(zeros(3, 3), VXC_I32), NULL, &set, NULL));
    const struct {
        const char *words;
        vxc_coords_options options;
    } cases[] = {{"struct_size", {0, 1, VXC_EVERY_AXIS(1), 0}},
                 {"batch_size", {sizeof(vxc_coords_options), -1, VXC_EVERY_AXIS(1), 0}},
                 {"tensor_stride", {sizeof(vxc_coords_options), 1, {1, 0, 1}, 0}},
                 {"capacity", {sizeof(vxc_coords_options), 1, VXC_EVERY_AXIS(1), -1}}};
    for (int i = 0; i < COUNT(cases); i++)
        REFUSED(VXC_ERR_INVALID, cases[i].words,
                vxc_coords_create(line.manager, rows, &cases[i].options, &set));
    REFUSED(VXC_ERR_INVALID, "stride", vxc_coords_stride(line.handle, NULL, 0, &set));
    REFUSED(VXC_ERR_INVALID, "stride", vxc_coords_stride(line.handle, (const int32_t[]){2, 2, 0}, 0, &set));
    REFUSED(VXC_ERR_INVALID, "capacity", vxc_coords_stride(line.handle, STRIDE(2), -1, &set));
    REFUSED(VXC_ERR_RANGE, "stride",
            vxc_coords_stride(make_strided(line, STRIDE(65536)).handle, STRIDE(65536), 0, &set));
    REFUSED(VXC_ERR_INVALID, "count", vxc_coords_count(line.handle, NULL));
    REFUSED(VXC_ERR_INVALID, "info", vxc_coords_get_info(line.handle, NULL));
    REFUSED(VXC_ERR_INVALID, "out", vxc_coords_read(line.handle, output(2, 4, VXC_I32)));
    REFUSED(VXC_ERR_INVALID, "out", vxc_coords_read(line.handle, output(3, 3, VXC_I32)));
    assert_line_still_sums();
}
