#include "sequences/draw.h"

#include <string.h>

static int64_t at_most(int64_t value, int64_t most) { return value < most ? value : most; }

int64_t draw_count(int64_t most) {
    int32_t size = random_int(0, 19);
    if (size < 3) return at_most(size / 2, most);
    if (size < 14) return at_most(random_int(2, 40), most);
    if (size < 17) return at_most(random_int(41, 200), most);
    return at_most(size < 19 ? 128 * random_int(1, 2) + random_int(-1, 1) : random_int(258, 700), most);
}

int64_t draw_width(int64_t most) {
    if (one_in(10)) return 0;
    int64_t width = one_in(2) ? random_int(1, 9) : ONE_OF(int, 8, 16, 16, 24, 32, 32, 48, 64);
    if (one_in(8)) width = ONE_OF(int, 64, 96, 128, 192, 256);
    if (width > 9 && one_in(3)) width += random_int(-3, 3);
    return width <= most ? width : random_int(1, (int32_t)(most > 1 ? most : 1));
}

int64_t draw_channels(int64_t rows) { return draw_width(8000 / (rows + 1) + 3); }

vxc_dtype draw_float_type(void) { return (vxc_dtype)random_int(VXC_F32, VXC_BF16); }

matrix draw_values(int64_t rows, int64_t cols, vxc_dtype dtype) {
    matrix values = random_matrix(rows, cols);
    int style = random_int(0, 3);
    if (style > 1 && dtype <= VXC_BF16) return rounded(values, dtype);
    for (double *x = values.values; x < values.values + rows * cols; x++) {
        if (dtype > VXC_BF16)
            *x = dtype == VXC_U8 ? (uint8_t)(fabs(*x) * 255) : (int32_t)(*x * INT32_MAX);
        else
            *x = style ? (int)(*x * 2.5) / 2.0 : fabs(*x) < 0.125 ? (int)(*x * 1024) / 128.0 : 0;
    }
    return values;
}

const vxc_tensor *maybe_vector(const char *name, int64_t channels, matrix *values) {
    *values = (matrix){0};
    if (one_in(3)) return NULL;
    vxc_dtype dtype = draw_float_type();
    *values = draw_values(1, channels, dtype);
    return given(name, plain_rows(1), *values, dtype, OPTIONAL | ANY_FLOAT);
}

oracle_set draw_lattice(const live_manager *manager) {
    oracle_set like = {zeros(0, 1 + manager->dims), ONE_OF(int32_t, 1, 1, 1, 2, 3, 5, 40), VXC_EVERY_AXIS(1)};
    int32_t stride = one_in(2) ? 1 : ONE_OF(int32_t, 2, 2, 2, 4, 3, 6, 1 << 16, 1 << 30);
    for (int axis = 0; axis < manager->dims; axis++)
        like.stride[axis] = one_in(10) ? random_int(1, 3) : stride;
    if (one_in(60)) like.batch_size = 0;
    return like;
}

matrix draw_rows(const live_manager *manager, oracle_set like, int64_t count) {
    matrix rows = zeros(count, 1 + manager->dims);
    int32_t last_item = like.batch_size ? like.batch_size - 1 : 0;
    int32_t items[] = {random_int(0, last_item), random_int(0, last_item), one_in(2) ? last_item : 0};
    int32_t side = (int32_t)ceil(pow((double)count * ONE_OF(double, 0.2, 1, 1, 3), 1.0 / manager->dims));
    /* Far apart, the rows are on a lattice of a power of two, or at the very ends of int32. */
    double spacing = one_in(10) ? ONE_OF(double, 4, 1024, 0x1p24, 0x1p31) : 1;
    for (int64_t r = 0; r < count; r++) {
        double *row = row_of(rows, r);
        row[0] = items[random_int(0, COUNT(items) - 1)];
        for (int axis = 0; axis < manager->dims; axis++) {
            double t = like.stride[axis], centre = manager->centre[axis];
            double shift = fabs(centre) > INT32_MAX - 9 ? -copysign(side / 2.0, centre) : 0;
            double cell = trunc(centre / t) + floor(shift + random_int(0, side) - side / 2.0) * spacing;
            row[1 + axis] = fmin(fmax(cell, ceil(INT32_MIN / t)), floor(INT32_MAX / t)) * t;
        }
    }
    return rows;
}

void damage_rows(matrix rows, oracle_set like) {
    if (!rows.rows || !one_in(20)) return;
    double *row = row_of(rows, random_int(0, (int32_t)rows.rows - 1));
    if (one_in(2))
        row[0] = ONE_OF(double, -1, like.batch_size, INT32_MIN, INT32_MAX);
    else
        row[rows.cols - 1] += row[rows.cols - 1] > 0 ? -1 : 1;
}

vxc_voxel_grid draw_grid(const live_manager *manager) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    if (one_in(3)) return grid;
    for (int axis = 0; axis < manager->dims; axis++) {
        grid.size[axis] = ONE_OF(double, 1, 0.5, 0.05, 3);
        grid.origin[axis] = ONE_OF(double, 0, 0, 0.25, -7.3);
    }
    double middle = grid.origin[0] + manager->centre[0] * grid.size[0];
    if (one_in(4)) *(one_in(2) ? grid.lower : grid.upper) = one_in(4) ? 1e12 : middle;
    return grid;
}

drawn_points draw_points(matrix rows, oracle_set like, vxc_voxel_grid grid) {
    int dims = dims_of(like);
    drawn_points cloud = {random_matrix(rows.rows, dims + ONE_OF(int, 0, 0, 1, 3)), columns(rows, 0, 1),
                          one_in(2) ? VXC_F32 : VXC_F64, grid, !one_in(4)};
    int32_t stray_one_in = ONE_OF(int32_t, 1, 5, 5, 5, 20, 20, 20, 1000, 1000, 1000, 1000, 1000);
    bool on_edges = one_in(4), beyond_int32 = one_in(20);
    for (int64_t r = 0; r < rows.rows; r++) {
        double *point = row_of(cloud.points, r);
        for (int axis = 0; axis < dims; axis++) {
            double within = on_edges ? 0 : fabs(point[axis]) * like.stride[axis];
            point[axis] = grid.origin[axis] + (row_of(rows, r)[1 + axis] + within) * grid.size[axis];
        }
        if (one_in(stray_one_in))
            point[random_int(0, dims - 1)] =
                beyond_int32 ? ONE_OF(double, 3e38, -1e19, 1e10) : ONE_OF(double, NAN, INFINITY, -INFINITY);
        if (!cloud.has_batch) cloud.batch.values[r] = 0;
    }
    rounded(cloud.points, cloud.dtype);
    return cloud;
}

point_arguments give_points(const drawn_points *cloud, int dims, bool needs_grid) {
    extent rows = plain_rows(cloud->points.rows);
    vxc_voxel_grid *grid = scratch(sizeof *grid);
    point_arguments passed = {given("points", rows, cloud->points, cloud->dtype, ANY_ROWS | ANY_COLUMNS),
                              NULL, grid};
    if (cloud->has_batch) passed.batch = given("batch", rows, cloud->batch, VXC_I32, OPTIONAL);
    *grid = cloud->grid;
    bool is_unit = isinf(grid->lower[0]) && isinf(grid->upper[0]);
    for (int axis = 0; axis < dims; axis++)
        is_unit = is_unit && grid->size[axis] == 1 && grid->origin[axis] == 0;
    say("size[0]=%g origin[0]=%g", grid->size[0], grid->origin[0]);
    if (!needs_grid && is_unit) return (point_arguments){passed.points, passed.batch, NULL};
    if (spoil("a bad voxel size")) grid->size[dims - 1] = ONE_OF(double, 0, -1, NAN, INFINITY);
    if (spoil("a bad bound or origin")) *(one_in(2) ? grid->origin : grid->lower) = NAN;
    passed.grid = needs_grid ? required_sized(grid) : sized(grid);
    return passed;
}

matrix corners_of(const drawn_points *cloud, oracle_set like, int count, matrix *weights) {
    const vxc_voxel_grid *grid = &cloud->grid;
    matrix corners = zeros(cloud->points.rows * count, like.rows.cols);
    *weights = filled(cloud->points.rows, count, 1);
    for (int64_t e = 0; e < corners.rows; e++) {
        const double *p = row_of(cloud->points, e / count);
        double *corner = row_of(corners, e);
        bool kept = true;
        for (int a = 0; a < dims_of(like); a++)
            kept = kept && isfinite(p[a]) && p[a] >= grid->lower[a] && p[a] < grid->upper[a];
        corner[0] = kept ? cloud->batch.values[e / count] : NO_CORNER;
        for (int a = 0; kept && a < dims_of(like); a++) {
            double q = (p[a] - grid->origin[a]) / grid->size[a], t = like.stride[a];
            corner[1 + a] = (floor(floor(q) / t) + (double)(e % count >> a & 1)) * t;
            weights->values[e] *= 1 - fabs(q - corner[1 + a]) / t;
        }
    }
    return corners;
}

matrix distinct_corners(matrix corners) {
    matrix distinct = oracle_unique(corners, NULL), kept = distinct;
    kept.rows = 0;
    for (int64_t r = 0; r < distinct.rows; r++)
        if (row_of(distinct, r)[0] != NO_CORNER)
            memmove(row_of(distinct, kept.rows++), row_of(distinct, r),
                    (size_t)distinct.cols * sizeof(double));
    return kept;
}
