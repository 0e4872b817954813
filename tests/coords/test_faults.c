/* Faults that only the data can show. The CPU reports them at once, and a GPU when it is next waited for. */
#include "support/layers.h"

typedef enum maker { CREATE, UNIQUE, VOXELIZE, STRIDE_BY_3, EXPAND, GENERATE } maker;

/* Each is three rows of a set with D = 1 and batch size 2. */
static const struct fault {
    const char *name;
    maker call;
    vxc_status status;
    int32_t tensor_stride;
    int64_t capacity, needed;
    double rows[6];
} faults[] = {
    {"duplicate", CREATE, VXC_ERR_DUPLICATE, 1, 0, 0, {0, 5, 1, 5, 0, 5}},
    {"batch_too_large", CREATE, VXC_ERR_RANGE, 1, 0, 0, {0, 0, 2, 1, 0, 2}},
    {"batch_negative", UNIQUE, VXC_ERR_RANGE, 1, 0, 0, {0, 0, 0, 1, -1, 2}},
    {"batch_of_a_point", VOXELIZE, VXC_ERR_RANGE, 1, 0, 0, {0, 0, 2, 1, 0, 2}},
    {"off_lattice", CREATE, VXC_ERR_RANGE, 2, 0, 0, {0, 0, 0, 2, 0, 5}},
    {"off_lattice_negative", UNIQUE, VXC_ERR_RANGE, 3, 0, 0, {0, -6, 0, -7, 0, 3}},
    {"point_past_int32", VOXELIZE, VXC_ERR_RANGE, 1, 0, 0, {0, 0, 0, 0x1p31, 0, 2}},
    {"point_past_int64", VOXELIZE, VXC_ERR_RANGE, 1, 0, 0, {0, 0, 0, -1e300, 0, 2}},
    {"strided_past_int32", STRIDE_BY_3, VXC_ERR_RANGE, 1, 0, 0, {0, 0, 0, INT32_MIN, 0, 2}},
    {"expanded_past_int32", EXPAND, VXC_ERR_RANGE, 1, 0, 0, {0, 0, 0, INT32_MIN, 0, 2}},
    {"generated_past_int32", GENERATE, VXC_ERR_RANGE, 1, 0, 0, {0, 0, 0, INT32_MAX, 0, 2}},
    {"unique_overflow", UNIQUE, VXC_ERR_OVERFLOW, 1, 1, 2, {0, 7, 0, 1, 0, 7}},
    {"voxels_overflow", VOXELIZE, VXC_ERR_OVERFLOW, 1, 2, 3, {0, 0, 0, 1, 0, 2}},
    {"strided_overflow", STRIDE_BY_3, VXC_ERR_OVERFLOW, 1, 1, 2, {0, 0, 0, 2, 0, 3}},
    {"expanded_overflow", EXPAND, VXC_ERR_OVERFLOW, 1, 6, 7, {0, 0, 0, 1, 0, 9}},
    {"generated_overflow", GENERATE, VXC_ERR_OVERFLOW, 1, 2, 9, {0, 0, 1, 0, 0, 9}},
};

static vxc_status make_faulty(const struct fault *fault, vxc_coords **out) {
    oracle_set rows = {{3, 2, (double *)fault->rows}, 2, {fault->tensor_stride}};
    vxc_coords_options options = options_of(rows);
    options.capacity = fault->capacity;
    vxc_manager *manager = make_manager(1);
    if (fault->call == CREATE) return vxc_coords_create(manager, input(rows.rows, VXC_I32), &options, out);
    if (fault->call == UNIQUE)
        return vxc_coords_unique(manager, input(rows.rows, VXC_I32), &options, out, NULL);
    if (fault->call == VOXELIZE)
        return vxc_voxelize(manager, input(columns(rows.rows, 1, 1), VXC_F64),
                            input(columns(rows.rows, 0, 1), VXC_I32), GRID(1), &options, out, NULL);
    vxc_coords *parent = make_set(manager, rows).handle;
    if (fault->call == STRIDE_BY_3) return vxc_coords_stride(parent, STRIDE(3), fault->capacity, out);
    return (fault->call == EXPAND ? vxc_coords_expand : vxc_coords_generate)(parent, CUBE(3, 1),
                                                                             fault->capacity, out);
}

static const char *needed_rows(const struct fault *fault) {
    return fault->needed ? text("%" PRId64 " rows", fault->needed) : NULL;
}

TEST_TABLE(come_from_the_call, ON_CPU, faults) {
    vxc_coords *set = scratch(1);
    REFUSED(faults[item].status, needed_rows(&faults[item]), make_faulty(&faults[item], &set));
    ck_assert_ptr_null(set);
    assert_line_still_sums();
}

/* The fixture's synchronize shows that the fault is not reported again. */
TEST_TABLE(come_with_the_count, ON_GPU, faults) {
    vxc_coords *set = NULL;
    MAKE(set, make_faulty(&faults[item], &set));
    for (int repeat = 0; repeat < 2; repeat++) {
        int64_t count = -1;
        REFUSED(faults[item].status, needed_rows(&faults[item]), vxc_coords_count(set, &count));
        ck_assert_int_eq(count, faults[item].needed);
    }
    assert_line_still_sums();
}

TEST(come_once_from_the_next_wait, ON_GPU) {
    const vxc_tensor *tensor = input(LINE_FEATURES, VXC_F32);
    for (int i = 0; i < COUNT(faults); i++) {
        note(NOTE_CASE, "%s", faults[i].name);
        vxc_coords *set = NULL;
        MAKE(set, make_faulty(&faults[i], &set));
        if (i % 3 == 0) drop(set);
        REFUSED(faults[i].status, needed_rows(&faults[i]),
                i % 2 ? vxc_tensor_download(fx.ctx, tensor, scratch(12)) : vxc_context_synchronize(fx.ctx));
        OK(vxc_context_synchronize(fx.ctx));
    }
}

TEST(let_the_first_win, ON_GPU) {
    vxc_coords *first = NULL, *second = NULL;
    MAKE(first, make_faulty(&faults[0], &first));
    MAKE(second, make_faulty(&faults[1], &second));
    REFUSED(VXC_ERR_DUPLICATE, NULL, vxc_context_synchronize(fx.ctx));
    int64_t count = 0;
    REFUSED(VXC_ERR_RANGE, NULL, vxc_coords_count(second, &count));
}

TEST(empty_the_sets_derived_from_them, ON_GPU) {
    fx.at_capacity = true;
    for (int i = 0; i < COUNT(faults); i++) {
        note(NOTE_CASE, "%s", faults[i].name);
        twin_set set = {.expected = {zeros(0, 2), 2, {0}}};
        MAKE(set.handle, make_faulty(&faults[i], &set.handle));
        set.expected.stride[0] = info_of(set.handle).tensor_stride[0];
        twin_map down = make_map(set, CUBE(3, 2), TO_STRIDED, NULL);
        twin_map up = make_map(down.out, CUBE(2, 2), TO_GENERATED, NULL);
        assert_set(set);
        assert_map(up);
        check_layer(down, (layer_spec){.cin = 4, .cout = 8, .parts = WITH_BIAS});
        int64_t count = -1;
        REFUSED(faults[i].status, NULL, vxc_coords_count(up.out.handle, &count));
    }
}

TEST(spare_a_capacity_that_just_fits, ON_BOTH) {
    fx.at_capacity = true;
    twin_set set = make_set(NULL, random_set(3, 1000, 2, STRIDE(1))), coarse = set;
    coarse.expected = oracle_stride(set.expected, STRIDE(2));
    MAKE(coarse.handle, vxc_coords_stride(set.handle, STRIDE(2), coarse.expected.rows.rows, &coarse.handle));
    ck_assert_int_eq(info_of(coarse.handle).capacity, coarse.expected.rows.rows);
    assert_map(make_map(set, CUBE(2, 2), TO_GIVEN, &coarse));
}

/* Far more rows than the capacity, so that a hash table sized for the capacity would fill up. */
TEST(tell_the_rows_needed_by_a_large_set, ON_BOTH) {
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.capacity = 100;
    vxc_coords *set = NULL;
    vxc_status status =
        vxc_coords_unique(make_manager(3), input(solid_cube(60, 0).rows, VXC_I32), &options, &set, NULL);
    OWN(set);
    int64_t count = 0;
    REFUSED(VXC_ERR_OVERFLOW, "216000", status == VXC_OK ? vxc_coords_count(set, &count) : status);
}

TEST_TABLE(are_described_by_the_context, ON_BOTH, faults) {
    vxc_fault_info info = VXC_FAULT_INFO_INIT;
    OK(vxc_context_last_fault(fx.ctx, &info));
    ck_assert_uint_eq(info.set_id, 0);
    vxc_coords *set = NULL;
    vxc_status status = make_faulty(&faults[item], &set);
    OWN(set);
    REFUSED(faults[item].status, NULL, fx.gpu ? vxc_context_synchronize(fx.ctx) : status);
    OK(vxc_context_last_fault(fx.ctx, &info));
    ck_assert_uint_ne(info.set_id, 0);
    if (faults[item].needed) ck_assert_int_eq(info.detail, faults[item].needed);
}

/* More faults than the context has slots for. */
TEST(survive_the_report_of_many_others, ON_GPU) {
    vxc_coords *sets[65];
    for (int i = 0; i < COUNT(sets); i++) MAKE(sets[i], make_faulty(&faults[0], &sets[i]));
    int64_t count = 0;
    for (int i = 0; i + 1 < COUNT(sets); i++)
        REFUSED(VXC_ERR_DUPLICATE, NULL, vxc_coords_count(sets[i], &count));
    REFUSED(VXC_ERR_DUPLICATE, NULL, vxc_context_synchronize(fx.ctx));
}

TEST(spare_a_sum_past_int32_that_is_no_output, ON_BOTH) {
    vxc_coords *parent = make_set(make_manager(1), set_of(MATRIX(2, 0, INT32_MIN))).handle;
    vxc_coords *set = NULL;
    int64_t count = 0;
    MAKE(set, vxc_coords_expand(parent, CUBE(2, 2), 0, &set));
    OK(vxc_coords_count(set, &count));
    ck_assert_int_eq(count, 1);
}
