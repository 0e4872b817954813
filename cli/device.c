#include "device.h"

vxc_status device_open(int32_t device, vxc_context **out) {
    vxc_context_options wanted = VXC_CONTEXT_OPTIONS_INIT;
    wanted.device = device;
    return vxc_context_create(&wanted, out);
}

vxc_status count_voxels(vxc_context *ctx, const vxc_tensor *points, const vxc_voxel_grid *grid, int32_t dims,
                        int64_t *count) {
    vxc_manager *manager = NULL;
    vxc_coords *voxels = NULL;
    TRY(vxc_manager_create(ctx, dims, &manager));
    vxc_status status = vxc_voxelize(manager, points, NULL, grid, NULL, &voxels, NULL);
    if (status == VXC_OK) status = vxc_coords_count(voxels, count);
    vxc_coords_release(voxels);
    vxc_manager_release(manager);
    return status;
}

vxc_status count_voxels_on_host(int32_t threads, const vxc_tensor *points, const vxc_voxel_grid *grid,
                                int32_t dims, int64_t *count) {
    vxc_context_options wanted = VXC_CONTEXT_OPTIONS_INIT;
    wanted.device = VXC_DEVICE_CPU;
    wanted.threads = threads;
    vxc_context *ctx = NULL;
    TRY(vxc_context_create(&wanted, &ctx));
    const vxc_status status = count_voxels(ctx, points, grid, dims, count);
    vxc_context_release(ctx);
    return status;
}
