/* Duplicates, negative and huge coordinates, capacities, row order and cached maps. */
#include "hazards/hazard.h"

static matrix reduced(vxc_rowmap *map, vxc_reduction reduction, matrix in, int64_t rows, vxc_dtype dtype) {
    const vxc_tensor *out = output(rows, in.cols, dtype);
    OK(vxc_reduce(fx.ctx, map, reduction, input(in, dtype), out));
    return fetch(out);
}

/* The CPU reports a fault in the data from the call, and a GPU with the count. */
static vxc_status outcome_of(vxc_status call, vxc_coords *const *set, int64_t *count) {
    OWN(*set);
    return call == VXC_OK ? vxc_coords_count(*set, count) : call;
}

HAZARD(duplicate_rows, ON_BOTH) {
    const vxc_tensor *rows = input(MATRIX(4, 0, 5, 6, 7, 0, 1, 2, 3, 0, 5, 6, 7), VXC_I32);
    matrix in = MATRIX(1, 1, 10, 3);
    vxc_coords *set = NULL;
    vxc_rowmap *map = NULL;
    int64_t count = 0;
    OK(outcome_of(vxc_coords_unique(make_manager(3), rows, NULL, &set, &map), &set, &count));
    OWN(map);
    ck_assert_int_eq(count, 2);
    assert_equal("map", read_rowmap(map, 3), MATRIX(1, 0, 1, 0));
    assert_equal("first", reduced(map, VXC_REDUCE_FIRST, in, 2, VXC_F32), MATRIX(1, 1, 10));
    assert_equal("sum", reduced(map, VXC_REDUCE_SUM, in, 2, VXC_F32), MATRIX(1, 4, 10));
    assert_equal("mean", reduced(map, VXC_REDUCE_MEAN, in, 2, VXC_F32), MATRIX(1, 2, 10));
    REFUSED(VXC_ERR_DUPLICATE, "input row 2",
            outcome_of(vxc_coords_create(make_manager(3), rows, NULL, &set), &set, &count));
}

HAZARD(mean_of_100000_points_in_one_voxel, ON_BOTH) {
    twin_voxels voxels = make_voxels(make_manager(3), filled(100000, 3, 0.5), VXC_F32, NULL, GRID(1), NULL);
    ck_assert_int_eq(tensor_rows(voxels.set), 1);
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_BF16; dtype++)
        assert_equal(dtype_name(dtype), reduced(voxels.map, VXC_REDUCE_MEAN, filled(100000, 1, 1), 1, dtype),
                     MATRIX(1, 1));
}

HAZARD(negative_coordinates_round_down, ON_BOTH) {
    matrix rows = zeros(5, 4);
    for (int r = 0; r < 5; r++) row_of(rows, r)[1] = r - 3;
    twin_map map = make_map(make_set(NULL, set_of(rows)), CUBE(2, 2), TO_STRIDED, NULL);
    assert_equal("cells", read_set(map.out), MATRIX(4, 0, -4, 0, 0, 0, -2, 0, 0, 0, 0, 0, 0));
    assert_equal("sums", ones_over(map, MATRIX(1, 1, 2, 4, 8, 16)), MATRIX(1, 1, 6, 24));
}

HAZARD(an_even_kernel_reaches_every_voxel, ON_BOTH) {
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

/* Coordinates stay in fine units, so cell 32767 is at 65534. */
HAZARD(pooling_on_a_large_grid, ON_BOTH) {
    twin_set set = make_set(NULL, set_of(MATRIX(3, 0, 65535, 65535, 31, 65535, 65535)));
    twin_map map = make_map(set, CUBE(2, 2), TO_STRIDED, NULL);
    assert_equal("cells", read_set(map.out), MATRIX(3, 0, 65534, 65534, 31, 65534, 65534));
    const vxc_tensor *out = output(2, 1, VXC_F32);
    OK(vxc_pool_forward(fx.ctx, map.handle, VXC_REDUCE_MAX, input(MATRIX(1, 1, 2), VXC_F32), out));
    assert_equal("maxima", fetch(out), MATRIX(1, 1, 2));
}

HAZARD(distant_voxels_stay_apart, ON_BOTH) {
    static const double pairs[][2] = {{0, 1 << 16}, {0, 1 << 18}, {0, 1 << 21}, {INT32_MIN, INT32_MAX}};
    for (int i = 0; i < 3 * COUNT(pairs); i++) {
        note(NOTE_CASE, "pair %d on axis %d", i / 3, i % 3);
        matrix rows = zeros(2, 4);
        for (int r = 0; r < 2; r++) row_of(rows, r)[1 + i % 3] = pairs[i / 3][r];
        assert_equal("sums", ones_over(make_cube_map(set_of(rows)), MATRIX(1, 1, 2)), MATRIX(1, 1, 2));
    }
}

HAZARD(no_hidden_cap_on_voxels, ON_BOTH) {
    matrix sums = ones_over(make_cube_map(solid_cube(60, 0)), filled(216000, 1, 1));
    double total = 0;
    for (int64_t r = 0; r < sums.rows; r++) total += sums.values[r];
    ck_assert_double_eq(total, 5639752);
}

/* A GPU's host learns of the overflow last, so the whole layer runs on tensors of the capacity. */
HAZARD(a_capacity_that_is_too_small, ON_BOTH) {
    enum { CAPACITY = 100000 };
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.capacity = CAPACITY;
    const vxc_tensor *rows = input(solid_cube(60, 0).rows, VXC_I32);
    vxc_coords *set = NULL;
    vxc_status status = vxc_coords_create(make_manager(3), rows, &options, &set);
    if (fx.gpu) {
        vxc_kmap *map = NULL;
        const vxc_tensor *out = output(CAPACITY, 1, VXC_F32), *read = output(CAPACITY, 4, VXC_I32);
        OK(status);
        MAKE(map, vxc_kmap_create(set, set, CUBE(3, 1), &map));
        OK(vxc_conv_forward(fx.ctx, map, input(filled(CAPACITY, 1, 1), VXC_F32),
                            input(filled(27, 1, 1), VXC_F32), NULL, NULL, out));
        OK(vxc_coords_read(set, read));
        fetch_rows(out, 0, 1);
        fetch_rows(read, 0, 1);
    }
    int64_t needed = 0;
    REFUSED(VXC_ERR_OVERFLOW, "216000", outcome_of(status, &set, &needed));
    vxc_fault_info fault = VXC_FAULT_INFO_INIT;
    OK(vxc_context_last_fault(fx.ctx, &fault));
    ck_assert_int_eq(fault.detail, 216000);
}

HAZARD(rows_keep_their_order, ON_BOTH) {
    twin_map map = make_cube_map(set_of(MATRIX(4, 0, 2, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0)));
    assert_equal("sums", ones_over(map, MATRIX(1, 4, 1, 2)), MATRIX(1, 6, 3, 7));

    vxc_kernel_shape along_x = VXC_KERNEL_SHAPE_INIT(1, 1);
    along_x.size[0] = 3;
    assert_equal("strided", columns(read_set(make_strided(map.in, STRIDE(2))), 1, 1), MATRIX(1, 2, 0));
    assert_equal("expanded", columns(read_set(make_map(map.in, &along_x, TO_EXPANDED, NULL).out), 1, 1),
                 MATRIX(1, 3, 2, 1, 0, -1));
    assert_equal("generated", columns(read_set(make_map(map.in, &along_x, TO_GENERATED, NULL).out), 1, 1),
                 MATRIX(1, 1, 2, 3, -1, 0));
}

HAZARD(each_shape_has_its_own_map, ON_BOTH) {
    const size_t size = sizeof(vxc_kernel_shape);
    const vxc_kernel_shape shapes[] = {
        {size, VXC_REGION_CUBE, {3, 1, 1}, {1, 1, 1}, {1, 1, 1}, 0, NULL, {0}, {0}},
        {size, VXC_REGION_CUBE, {1, 3, 1}, {1, 1, 1}, {1, 1, 1}, 0, NULL, {0}, {0}},
        {size, VXC_REGION_CUBE, {3, 3, 3}, {1, 1, 1}, {2, 2, 2}, 0, NULL, {0}, {0}}};
    const matrix sums[] = {LINE_SUMS, LINE_FEATURES, MATRIX(1, 5, 2, 5)};
    twin_set line = make_set(NULL, LINE);
    for (int i = 0; i < COUNT(shapes); i++) {
        twin_map map = make_map(line, &shapes[i], TO_STRIDED, NULL);
        assert_equal(text("shape %d", i), ones_over(map, LINE_FEATURES), sums[i]);
        const vxc_tensor *misfit = input(filled(i < 2 ? 27 : 3, 1, 1), VXC_F32);
        REFUSED(VXC_ERR_INVALID, "weights",
                vxc_conv_forward(fx.ctx, map.handle, input(LINE_FEATURES, VXC_F32), misfit, NULL, NULL,
                                 output(3, 1, VXC_F32)));
    }
}
