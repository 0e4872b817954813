/* Opening a device, and the one computation that the tool does outside a plan. */
#ifndef CLI_DEVICE_H
#define CLI_DEVICE_H

#include "report.h"

/* `device` is a CUDA ordinal or VXC_DEVICE_CPU. */
vxc_status device_open(int32_t device, vxc_context **out);

/* Counts the voxels that `points`, on the context's device, occupy. */
vxc_status count_voxels(vxc_context *ctx, const vxc_tensor *points, const vxc_voxel_grid *grid, int32_t dims,
                        int64_t *count);

/* The same in host memory, with so many threads, or with 0 all. */
vxc_status count_voxels_on_host(int32_t threads, const vxc_tensor *points, const vxc_voxel_grid *grid,
                                int32_t dims, int64_t *count);

#endif
