/* The loops of plan_caps.c. */
#ifndef VXC_OPS_CAP_LOOPS_H
#define VXC_OPS_CAP_LOOPS_H

#include "coords/hash/table.h"
#include "coords/rowmap/segments.h"
#include "kernels/common/vector.h"
#include "ops/plan_support.h"

typedef struct vxc_cap_voxels_args {
    vxc_points voxels;
    vxc_segments items; /* the voxels of each */
    const int32_t *targets;
    int64_t most;
    vxc_tensor positions; /* VXC_F64 */
    vxc_frame_record *record;
} vxc_cap_voxels_args;

/* `i` is both a point and a batch item. An item's voxels ascend, so it keeps those before its first surplus
 * one. */
VXC_INLINE void vxc_cap_voxels_at(const vxc_cap_voxels_args *a, int64_t i) {
    const vxc_segments *items = &a->items;
    if (i == 0) a->record->fault = items->entries.state->fault;
    if (i < items->count && vxc_segment_size(items, i) > a->most)
        vxc_atomic_add(&a->record->voxels, (int32_t)(vxc_segment_size(items, i) - a->most));
    const int32_t row = i < a->positions.rows ? a->targets[i] : -1;
    if (row < a->most) return;
    const int32_t item = vxc_get_point(a->voxels, row).v[0];
    if (items->order && (vxc_segment_size(items, item) <= a->most ||
                         row < items->order[vxc_segment_start(items, item) + a->most]))
        return;
    *(double *)vxc_address(&a->positions, i, 0) = (double)NAN;
    vxc_atomic_reserve(&a->record->points_of_voxels, 1);
}
VXC_LOOP(vxc_cap_voxels, vxc_cap_voxels_args)

typedef struct vxc_reduce_first_args {
    vxc_segments points; /* of each voxel */
    vxc_rows voxels;
    vxc_reduction reduction;
    int64_t most;
    vxc_tensor in, out;
    vxc_frame_record *record;
} vxc_reduce_first_args;

/* Every voxel has a point. */
VXC_GENERIC void vxc_reduce_first_at(const vxc_reduce_first_args *a, int64_t i) {
    const vxc_place at = vxc_place_of(i, a->out.channels);
    if (at.row >= vxc_live(a->voxels)) return;
    const int32_t *points = a->points.order + vxc_segment_start(&a->points, at.row);
    const int64_t size = vxc_segment_size(&a->points, at.row), count = vxc_min(size, a->most);
    if (size > count && !at.channel) vxc_atomic_add(&a->record->surplus_points, (int32_t)(size - count));
    real total[VXC_VECTOR_WIDTH], v[VXC_VECTOR_WIDTH];
    vxc_load(&a->in, points[0], at.channel, total);
    for (int64_t n = 1; n < count && a->reduction != VXC_REDUCE_FIRST; n++) {
        vxc_load(&a->in, points[n], at.channel, v);
        VXC_EACH_ELEMENT(l) {
            if (a->reduction != VXC_REDUCE_MAX)
                total[l] += v[l];
            else if (v[l] > total[l] || isnan(v[l]))
                total[l] = v[l];
        }
    }
    if (a->reduction == VXC_REDUCE_MEAN) vxc_divide(total, count);
    vxc_store(&a->out, at.row, at.channel, total);
}
VXC_REAL_LOOP(vxc_reduce_first, vxc_reduce_first_args)

#endif
