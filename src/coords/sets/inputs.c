#include "coords/sets/inputs.h"

#include "coords/sets/manager.h"

static vxc_status read_grid(const vxc_voxel_grid *grid, int32_t dims, vxc_voxel_grid *ours) {
    *ours = (vxc_voxel_grid)VXC_VOXEL_GRID_INIT(1);
    VXC_TRY(vxc_read_struct("grid", grid, ours));
    VXC_REQUIRE((uint32_t)ours->precision <= VXC_PRECISION_OF_POINTS_THEN_F32,
                "grid->precision is %d, no vxc_grid_precision", (int)ours->precision);
    VXC_REQUIRE((uint32_t)ours->scaling <= VXC_SCALING_MULTIPLY_F32,
                "grid->scaling is %d, no vxc_grid_scaling", (int)ours->scaling);
    bool plain = ours->precision == VXC_PRECISION_F64 && ours->scaling == VXC_SCALING_DIVIDE;
    for (int a = 0; a < dims; a++) {
        VXC_REQUIRE(ours->size[a] > 0 && isfinite(ours->size[a]),
                    "grid->size[%d] is %g, not positive and finite", a, ours->size[a]);
        VXC_REQUIRE(plain || (ours->size[a] >= FLT_MIN && ours->size[a] <= 1 / FLT_MIN),
                    "grid->size[%d] is %g, but it and its reciprocal must fit a float", a, ours->size[a]);
        VXC_REQUIRE(isfinite(ours->origin[a]), "grid->origin[%d] is %g, not finite", a, ours->origin[a]);
        VXC_REQUIRE(ours->lower[a] <= ours->upper[a],
                    "grid->lower[%d] is %g, not at or below grid->upper[%d], %g", a, ours->lower[a], a,
                    ours->upper[a]);
    }
    return VXC_OK;
}

static void round_grid(vxc_cloud *cloud) {
    vxc_voxel_grid *grid = &cloud->grid;
    if (grid->precision == VXC_PRECISION_OF_POINTS)
        grid->precision = cloud->points.dtype == VXC_F32 ? VXC_PRECISION_F32 : VXC_PRECISION_F64;
    if (grid->precision == VXC_PRECISION_OF_POINTS_THEN_F32)
        grid->precision = cloud->points.dtype == VXC_F32 ? VXC_PRECISION_F32 : VXC_PRECISION_F64_THEN_F32;
    bool in_float = grid->precision == VXC_PRECISION_F32;
    for (int a = 0; a < cloud->dims; a++) {
        double size = vxc_float_if(in_float && grid->scaling != VXC_SCALING_MULTIPLY, grid->size[a]);
        grid->size[a] = grid->scaling == VXC_SCALING_DIVIDE ? size : vxc_float_if(in_float, 1 / size);
        grid->origin[a] = vxc_float_if(in_float, grid->origin[a]);
        grid->lower[a] = vxc_float_if(in_float, grid->lower[a]);
        grid->upper[a] = vxc_float_if(in_float, grid->upper[a]);
    }
}

vxc_status vxc_read_cloud(const vxc_manager *manager, const vxc_tensor *points, const vxc_tensor *batch,
                          const vxc_voxel_grid *grid, bool corners, vxc_cloud *cloud) {
    int32_t dims = manager->dims;
    VXC_TRY(vxc_check_tensor(manager->ctx, "points", points, VXC_POINT_TYPES, VXC_ANY, VXC_ANY));
    VXC_REQUIRE(!points->rows || points->channels >= dims,
                "points has %" PRId64 " channels, fewer than the manager's %d axes", points->channels, dims);
    *cloud = (vxc_cloud){.points = *points, .dims = dims, .corner_bits = corners ? dims : 0};
    VXC_ENSURE(points->rows <= VXC_MAX_ROWS >> cloud->corner_bits, VXC_ERR_RANGE,
               "points has %" PRId64 " rows%s, more than VXC_MAX_ROWS", points->rows,
               corners ? " of 2^D corners each" : "");
    if (batch) {
        VXC_TRY(vxc_check_index_table(manager->ctx, "batch", batch, points->rows, 1));
        cloud->batch = *batch;
    }
    VXC_REQUIRE(grid || corners, "grid is NULL");
    VXC_TRY(read_grid(grid, dims, &cloud->grid));
    round_grid(cloud);
    return VXC_OK;
}
