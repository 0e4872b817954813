#include <string.h>

#include "support/layers.h"

static const char *case_label(int item) { return text("D=%d,%s", item / 2 + 1, dtype_name(item % 2)); }

TEST_EACH(matches_the_oracle, ON_BOTH, 2 * VXC_MAX_DIMS, case_label(item)) {
    enum { POINTS = 3000 };
    int dims = item / 2 + 1;
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.batch_size = 3;
    for (int axis = 0; axis < dims; axis++) {
        grid.size[axis] = 0.03 * dims * dims / random_int(1, 3);
        grid.origin[axis] = 0.37 * random_int(-2, 2);
        options.tensor_stride[axis] = random_int(1, 3);
    }
    grid.lower[0] = -0.75;
    grid.upper[dims - 1] = 0.875;

    /* The last column is not a position, so a NaN there drops nothing. */
    static const double special[] = {NAN, INFINITY, -INFINITY, -0.75, 0.875, -0.0};
    matrix points = random_matrix(POINTS, dims + 1), batch = zeros(POINTS, 1);
    for (int64_t r = 0; r < POINTS; r++) {
        batch.values[r] = 2 * random_int(0, 1);
        if (r % 9 == 0) row_of(points, r)[random_int(0, dims)] = special[r / 9 % COUNT(special)];
    }
    twin_voxels voxels = make_voxels(make_manager(dims), points, item % 2, &batch, &grid, &options);
    ck_assert(voxels.expected.non_finite > 0 && voxels.expected.cropped > 0);
    assert_voxels(voxels);
}

/* Multiplying by 1 / size, or dividing in float, moves some of these points to the next voxel. */
TEST(divides_in_double_at_borders, ON_BOTH) {
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_F64; dtype++) {
        matrix points = zeros(4001, 1);
        for (int64_t r = 0; r < points.rows; r++) points.values[r] = (double)(r - 2000) / 20;
        assert_voxels(make_voxels(make_manager(1), points, dtype, NULL, GRID(0.05), NULL));
    }
}

static double cell_in_float(float p, double origin, double size, vxc_grid_scaling scaling) {
    float shifted = p - (float)origin;
    if (scaling == VXC_SCALING_DIVIDE) return floorf(shifted / (float)size);
    return floorf(shifted * (scaling == VXC_SCALING_MULTIPLY ? (float)(1 / size) : 1 / (float)size));
}

/* NaN for a point that is cropped. */
static double cell_of(double p, vxc_dtype dtype, const vxc_voxel_grid *grid) {
    double origin = grid->origin[0], size = grid->size[0], lower = grid->lower[0], upper = grid->upper[0];
    if (grid->precision == VXC_PRECISION_F32 ||
        (grid->precision >= VXC_PRECISION_OF_POINTS && dtype == VXC_F32))
        return (float)p < (float)lower || (float)p >= (float)upper
                   ? NAN
                   : cell_in_float((float)p, origin, size, grid->scaling);
    double q = grid->scaling == VXC_SCALING_DIVIDE ? (p - origin) / size : (p - origin) * (1 / size);
    if (p < lower || p >= upper) return NAN;
    bool narrowed =
        grid->precision == VXC_PRECISION_F64_THEN_F32 || grid->precision == VXC_PRECISION_OF_POINTS_THEN_F32;
    return floor(narrowed ? (float)q : q);
}

/* Every point is on a border. As floats, both bounds are just below their doubles. */
TEST_EACH(rounds_as_the_grid_says, ON_BOTH, 5 * 3, text("precision %d, scaling %d", item / 3, item % 3)) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(0.001);
    grid.precision = (vxc_grid_precision)(item / 3);
    grid.scaling = (vxc_grid_scaling)(item % 3);
    grid.origin[0] = 0.3;
    grid.lower[0] = -1.1;
    grid.upper[0] = 1.9;
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_F64; dtype++) {
        matrix points = zeros(4001, 1);
        for (int64_t r = 0; r < points.rows; r++) points.values[r] = (double)(r - 2000) / 500;
        points = rounded(points, dtype);
        matrix cells = zeros(points.rows, 1);
        for (int64_t r = 0; r < points.rows; r++) cells.values[r] = cell_of(points.values[r], dtype, &grid);
        oracle_voxels expected = oracle_voxelize(cells, zeros(points.rows, 1), 1, GRID(1), STRIDE(1));
        twin_set set = {make_manager(1), NULL, set_of(expected.rows)};
        MAKE(set.handle,
             vxc_voxelize(set.manager, input(points, dtype), NULL, &grid, NULL, &set.handle, NULL));
        assert_equal("voxels", read_set(set), expected.rows);
    }
}

TEST(reaches_both_ends_of_int32, ON_BOTH) {
    twin_voxels voxels =
        make_voxels(make_manager(1), MATRIX(1, 0x1p31 - 0.5, -0x1p31, -0.5), VXC_F64, NULL, GRID(1), NULL);
    assert_equal("voxels", read_set(voxels.set), MATRIX(2, 0, INT32_MAX, 0, INT32_MIN, 0, -1));
}

TEST(crops_before_it_checks_the_range, ON_BOTH) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    grid.upper[0] = 10;
    twin_voxels voxels =
        make_voxels(make_manager(1), MATRIX(1, 1e30, 3.5, NAN, 10), VXC_F32, NULL, &grid, NULL);
    assert_voxels(voxels);
    assert_equal("map", read_rowmap(voxels.map, 4), MATRIX(1, -1, 0, -1, -1));
}

TEST(reads_positions_from_a_wider_tensor, ON_BOTH) {
    matrix points = rounded(random_matrix(500, 3), VXC_F32);
    twin_set set = {make_manager(3), NULL,
                    set_of(oracle_voxelize(points, filled(500, 1, 1), 3, GRID(0.3), STRIDE(1)).rows)};
    vxc_coords_options options = options_of(set.expected);
    MAKE(set.handle, vxc_voxelize(set.manager, input_with(points, VXC_F32, 500, (layout){2, 1}),
                                  input_with(filled(500, 1, 1), VXC_I32, 500, (layout){3, 0}), GRID(0.3),
                                  &options, &set.handle, NULL));
    assert_set(set);
}

TEST(refuses_bad_arguments, ON_BOTH) {
    vxc_manager *manager = make_manager(3);
    const vxc_tensor *points = input(zeros(5, 3), VXC_F32);
    vxc_voxel_grid bad_origin = VXC_VOXEL_GRID_INIT(1), bad_bound = VXC_VOXEL_GRID_INIT(1);
    bad_origin.origin[2] = INFINITY;
    bad_bound.lower[1] = NAN;
    vxc_voxel_grid bad_precision = VXC_VOXEL_GRID_INIT(1), bad_scaling = VXC_VOXEL_GRID_INIT(1);
    vxc_voxel_grid tiny = VXC_VOXEL_GRID_INIT(1e-50);
    memset(&bad_precision.precision, 1, sizeof bad_precision.precision);
    memset(&bad_scaling.scaling, 1, sizeof bad_scaling.scaling);
    tiny.precision = VXC_PRECISION_F32;
    const struct {
        const char *words;
        const vxc_tensor *points, *batch;
        const vxc_voxel_grid *grid;
    } cases[] = {{"points", NULL, NULL, GRID(1)},
                 {"points", input(zeros(5, 2), VXC_F32), NULL, GRID(1)},
                 {"points", input(zeros(5, 3), VXC_F16), NULL, GRID(1)},
                 {"batch", points, input(zeros(4, 1), VXC_I32), GRID(1)},
                 {"batch", points, input(zeros(5, 1), VXC_F32), GRID(1)},
                 {"grid", points, NULL, NULL},
                 {"size", points, NULL, GRID(0)},
                 {"size", points, NULL, GRID(-1)},
                 {"size", points, NULL, GRID(NAN)},
                 {"fit a float", points, NULL, &tiny},
                 {"precision", points, NULL, &bad_precision},
                 {"scaling", points, NULL, &bad_scaling},
                 {"origin", points, NULL, &bad_origin},
                 {"lower", points, NULL, &bad_bound}};
    for (int i = 0; i < COUNT(cases); i++) {
        note(NOTE_CASE, "case %d", i);
        vxc_coords *set = scratch(1);
        vxc_rowmap *map = scratch(1);
        REFUSED(VXC_ERR_INVALID, cases[i].words,
                vxc_voxelize(manager, cases[i].points, cases[i].batch, cases[i].grid, NULL, &set, &map));
        ck_assert(!set && !map);
    }
}
