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
