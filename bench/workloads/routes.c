#include "bench/workloads/routes.h"

/* `points` holds the cloud's structs as they are, as rows of doubles. */
static vxc_status voxelize(vxc_manager *manager, const bench_cloud *cloud, const vxc_tensor *points,
                           scene_routes *out) {
    const vxc_tensor positions = vxc_tensor_columns(*points, 0, 3);
    const vxc_tensor batch = {(char *)points->data + offsetof(cloud_point, item), points->rows, 1,
                              sizeof(cloud_point) / sizeof(int32_t), VXC_I32};
    const vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(cloud->spec->voxel_size);
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.batch_size = cloud->spec->batch;
    TRY(vxc_tensor_upload(out->ctx, cloud->points, points));
    TRY(vxc_voxelize(manager, &positions, &batch, &grid, &options, &out->set, &out->by_voxel));
    TRY(vxc_coords_count(out->set, &out->voxels));
    return vxc_rowmap_batch(out->set, &out->by_item);
}

vxc_status routes_open(vxc_context *ctx, vxc_manager *manager, const bench_cloud *cloud, scene_routes *out) {
    *out =
        (scene_routes){.ctx = ctx, .spec = cloud->spec, .points = cloud->count, .items = cloud->spec->batch};
    vxc_tensor points;
    TRY(vxc_tensor_alloc(ctx, cloud->count, sizeof(cloud_point) / sizeof(double), VXC_F64, &points));
    vxc_status status = voxelize(manager, cloud, &points, out);
    vxc_tensor_free(ctx, &points);
    return status;
}

void routes_close(scene_routes *routes) {
    for (int i = 0; i < ROUTE_KINDS; i++) vxc_kmap_release(routes->windows[i]);
    vxc_rowmap_release(routes->by_item);
    vxc_rowmap_release(routes->by_voxel);
    vxc_coords_release(routes->set);
    *routes = (scene_routes){0};
}

static vxc_status get_window(scene_routes *routes, route_kind kind, int size, int stride, route *out) {
    const vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(size, stride);
    vxc_kmap **map = &routes->windows[kind];
    vxc_coords *to = NULL;
    TRY(vxc_coords_stride(routes->set, shape.stride, 0, &to));
    vxc_status status = vxc_coords_count(to, &out->out_rows);
    if (status == VXC_OK && !*map) status = vxc_kmap_create(routes->set, to, &shape, map);
    vxc_coords_release(to);
    out->window = *map;
    return status == VXC_OK ? vxc_kmap_count(*map, &out->indices) : status;
}

vxc_status routes_get(scene_routes *routes, route_kind kind, route *out) {
    int64_t points = routes->points, voxels = routes->voxels;
    *out = (route){.in_rows = voxels, .out_rows = voxels};
    switch (kind) {
    case ROUTE_CELL: return get_window(routes, kind, 2, 2, out);
    case ROUTE_CUBE_3: return get_window(routes, kind, 3, 1, out);
    case ROUTE_CUBE_7: return get_window(routes, kind, 7, 1, out);
    case ROUTE_TO_ITEMS: *out = (route){NULL, routes->by_item, voxels, routes->items, voxels}; break;
    case ROUTE_BY_ITEM: *out = (route){NULL, routes->by_item, voxels, voxels, voxels}; break;
    case ROUTE_TO_VOXELS: *out = (route){NULL, routes->by_voxel, points, voxels, points}; break;
    case ROUTE_TO_POINTS: *out = (route){NULL, routes->by_voxel, voxels, points, points}; break;
    default: break;
    }
    return VXC_OK;
}
