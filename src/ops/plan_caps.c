/* The caps of a model's input. A frame always has room for points, and never knows a count. */
#include "coords/rowmap/rowmap.h"
#include "ops/cap_loops.h"

static vxc_status cap_voxels(vxc_context *ctx, vxc_coords *voxels, vxc_cap_voxels_args *args) {
    vxc_rowmap *by_item = NULL;
    vxc_status status = voxels->info.batch_size > 1 ? vxc_rowmap_batch(voxels, &by_item) : VXC_OK;
    if (by_item) status = vxc_rowmap_segments(ctx, by_item, &args->items);
    if (status == VXC_OK)
        status = vxc_cap_voxels(ctx, args, vxc_max(args->positions.rows, args->items.count));
    vxc_rowmap_release(by_item);
    return status;
}

vxc_status vxc_private_cap_voxels(vxc_context *ctx, const vxc_rowmap *map, int64_t most,
                                  const vxc_tensor *positions, vxc_frame_record *record) {
    vxc_coords *voxels = map->to.set;
    vxc_cap_voxels_args args = {
        voxels->table.points, vxc_one_segment(vxc_set_rows(voxels)), map->targets, most, *positions, record};
    VXC_RETURN_IN_SCOPE(ctx, cap_voxels(ctx, voxels, &args));
}

static vxc_status reduce_first(vxc_context *ctx, vxc_rowmap *map, vxc_reduce_first_args *args) {
    VXC_TRY(vxc_rowmap_segments(ctx, map, &args->points));
    return vxc_reduce_first(ctx, args, vxc_item_count(args->voxels.bound, args->out.channels),
                            args->in.dtype);
}

vxc_status vxc_private_reduce_first(vxc_context *ctx, vxc_rowmap *map, vxc_reduction reduction, int64_t most,
                                    const vxc_tensor *in, const vxc_tensor *out, vxc_frame_record *record) {
    vxc_reduce_first_args args = {.voxels = vxc_extent_rows(map->to), reduction, most, *in, *out, record};
    VXC_RETURN_IN_SCOPE(ctx, reduce_first(ctx, map, &args));
}
