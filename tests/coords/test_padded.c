/* spconv's rule: padded windows on a bounded grid. */
#include "support/layers.h"

static vxc_kernel_shape padded(int32_t size, int32_t stride, int32_t padding, int32_t extent) {
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(size, stride);
    shape.region = VXC_REGION_PADDED;
    for (int axis = 0; axis < VXC_MAX_DIMS; axis++) {
        shape.padding[axis] = padding;
        shape.extent[axis] = extent;
    }
    return shape;
}

static twin_map expand(twin_set in, vxc_kernel_shape shape) {
    return make_map(in, &shape, TO_EXPANDED, NULL);
}

TEST_EACH(matches_the_oracle, ON_BOTH, 4, text("D=%d", item + 1)) {
    int dims = item + 1;
    for (int i = 0; i < 16; i++) {
        note(NOTE_CASE, "case %d", i);
        size_t mark = scope_mark();
        fx.at_capacity = i % 2;
        vxc_kernel_shape shape = padded(1, 1, 0, 0);
        int32_t stride[VXC_MAX_DIMS] = {0};
        for (int axis = 0; axis < dims; axis++) {
            stride[axis] = random_int(1, 3);
            shape.size[axis] = random_int(1, 6 - dims);
            shape.stride[axis] = random_int(1, 3);
            shape.dilation[axis] = random_int(1, 2);
            shape.padding[axis] = random_int(0, 2);
            int32_t least = shape.dilation[axis] * (shape.size[axis] - 1) + 1 - 2 * shape.padding[axis];
            if (random_int(0, 3)) shape.extent[axis] = (least > 1 ? least : 1) + random_int(0, 4);
        }
        twin_map down = expand(make_set(NULL, random_set(dims, 300, 2, stride)), shape);
        assert_map(down);
        assert_map(make_map(down.out, &shape, TRANSPOSED_TO_GIVEN, &down.in));
        unwind(mark);
    }
}

TEST(gives_the_output_extent, ON_CPU) {
    vxc_kernel_shape shape = {sizeof shape, VXC_REGION_PADDED, {3, 3, 2, 3}, {2, 2, 2, 1}, {1, 1, 1, 2}, 0,
                              NULL,         {1, 0, 0, 1},      {41, 0, 5, 3}};
    OK(vxc_kernel_output_extent(&shape, 4, shape.extent));
    const int32_t *got = shape.extent;
    assert_equal("extent", MATRIX(4, got[0], got[1], got[2], got[3]), MATRIX(4, 21, 0, 2, 1));
}

TEST(is_empty_through_geometry, ON_BOTH) {
    for (int at_capacity = 0; at_capacity < 2; at_capacity++) {
        fx.at_capacity = at_capacity;
        twin_map down = expand(make_set(NULL, set_of(MATRIX(2, 0, 7))), padded(3, 2, 0, 8));
        matrix none = convolve(down, MATRIX(1, 1), filled(3, 8, 1), NULL);
        assert_equal("down", none, zeros(0, 8));
        twin_map up = make_map(down.out, &down.shape, TRANSPOSED_TO_GIVEN, &down.in);
        assert_equal("up", convolve(up, none, filled(24, 1, 1), NULL), MATRIX(1, 0));
        assert_map(down);
    }
}

TEST(caches_sets_by_extent_and_maps_without_it, ON_BOTH) {
    twin_set set = make_set(NULL, set_of(MATRIX(2, 0, 0, 0, 3)));
    twin_map open = expand(set, padded(3, 1, 1, 0)), cut = expand(set, padded(3, 1, 1, 4));
    assert_equal("no bounds", read_set(open.out), MATRIX(2, 0, 1, 0, 0, 0, -1, 0, 4, 0, 3, 0, 2));
    assert_equal("extent 4", read_set(cut.out), MATRIX(2, 0, 1, 0, 0, 0, 3, 0, 2));
    assert_equal("extent 5", read_set(expand(set, padded(3, 1, 1, 5)).out),
                 MATRIX(2, 0, 1, 0, 0, 0, 4, 0, 3, 0, 2));
    ck_assert_ptr_eq(expand(set, padded(3, 1, 1, 4)).out.handle, cut.out.handle);
    ck_assert_ptr_eq(make_map(set, &open.shape, TO_GIVEN, &cut.out).handle, cut.handle);
    ck_assert_ptr_eq(make_map(set, CUBE(3, 1), TO_GIVEN, &cut.out).handle, cut.handle);
    ck_assert_ptr_eq(make_map(set, &cut.shape, TO_GENERATED, NULL).out.handle,
                     make_map(set, &open.shape, TO_GENERATED, NULL).out.handle);
}

TEST(cuts_outputs_past_int32_without_a_fault, ON_BOTH) {
    twin_set set = make_set(NULL, set_of(MATRIX(2, 0, INT32_MIN, 0, INT32_MAX)));
    assert_equal("cells", read_set(expand(set, padded(3, 1, 1, INT32_MAX)).out), MATRIX(2, 0, INT32_MAX - 1));
}

TEST(refuses_bad_arguments, ON_BOTH) {
    vxc_coords *set = make_set(NULL, LINE).handle, *out = NULL;
    vxc_kernel_shape padded_cube = padded(3, 1, 1, 0), bounded_cube = padded(3, 1, 0, 8);
    padded_cube.region = bounded_cube.region = VXC_REGION_CUBE;
    const struct {
        vxc_status status;
        const char *words;
        vxc_kernel_shape shape;
    } cases[] = {{VXC_ERR_INVALID, "padding", padded(3, 1, -1, 0)},
                 {VXC_ERR_INVALID, "extent", padded(3, 1, 0, -1)},
                 {VXC_ERR_INVALID, "extent", padded(4, 2, 1, 1)},
                 {VXC_ERR_RANGE, "extent", padded(1, 1, 1, INT32_MAX)},
                 {VXC_ERR_INVALID, "padding", padded_cube},
                 {VXC_ERR_INVALID, "extent", bounded_cube}};
    int32_t extent[VXC_MAX_DIMS];
    for (int i = 0; i < COUNT(cases); i++) {
        note(NOTE_CASE, "shape %d", i);
        REFUSED(cases[i].status, cases[i].words, vxc_coords_expand(set, &cases[i].shape, 0, &out));
        REFUSED(cases[i].status, cases[i].words, vxc_kernel_output_extent(&cases[i].shape, 3, extent));
    }
    note(NOTE_CASE, "other arguments");
    vxc_kernel_shape far = padded(1, 1, INT32_MAX, 0);
    vxc_coords *coarse = make_strided(make_set(NULL, LINE), STRIDE(2)).handle;
    REFUSED(VXC_ERR_RANGE, "shape", vxc_coords_expand(coarse, &far, 0, &out));
    REFUSED(VXC_ERR_INVALID, "shape", vxc_kernel_output_extent(NULL, 3, extent));
    REFUSED(VXC_ERR_INVALID, "dims", vxc_kernel_output_extent(&far, 0, extent));
    REFUSED(VXC_ERR_INVALID, "extent", vxc_kernel_output_extent(&far, 3, NULL));
    assert_line_still_sums();
}

TEST(bounds_the_capacity_by_stride_and_grid, ON_BOTH) {
    vxc_coords *line = make_set(NULL, LINE).handle, *set = NULL;
    MAKE(set, vxc_coords_expand(line, CUBE(3, 2), 0, &set));
    ck_assert_int_eq(info_of(set).capacity, 24);
    MAKE(set, vxc_coords_expand(line, CUBE(2, 2), 0, &set));
    ck_assert_int_eq(info_of(set).capacity, 3);
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(3, 1);
    shape.region = VXC_REGION_PADDED;
    for (int a = 0; a < 3; a++) shape.padding[a] = 1, shape.extent[a] = 3;
    MAKE(set, vxc_coords_expand(line, &shape, 0, &set));
    ck_assert_int_eq(info_of(set).capacity, 27);
}
