/* The loops that begin and end a plan's frame, and record its stages. */
#ifndef VXC_OPS_FRAME_LOOPS_H
#define VXC_OPS_FRAME_LOOPS_H

#include "core/fault.h"
#include "kernels/common/vector.h"
#include "ops/plan_support.h"

typedef struct vxc_load_points_args {
    vxc_point_batch from, to;
    const int32_t *count;
    vxc_set_state *stage;
    vxc_fault_sink faults;
} vxc_load_points_args;

VXC_INLINE void vxc_load_points_at(const vxc_load_points_args *a, int64_t i) {
    int64_t count = a->count ? *a->count : vxc_min(a->from.positions.rows, INT32_MAX);
    bool fits = count <= vxc_min(a->from.positions.rows, a->to.positions.rows);
    if (i == 0) {
        vxc_set_state state = {0, (int32_t)count, 0, 0, 0};
        *a->stage = state;
        if (!fits) vxc_raise(a->faults, VXC_FAULT_OVERFLOW, count);
        if (count < 0) vxc_raise(a->faults, VXC_FAULT_COUNT, 0);
    }
    bool present = fits && i < count;
    double v[VXC_VECTOR_WIDTH];
    VXC_EACH_ELEMENT(l) v[l] = (double)NAN;
    if (present) vxc_load(&a->from.positions, i, 0, v);
    vxc_store(&a->to.positions, i, 0, v);
    *vxc_int_row(&a->to.batch, i) = present && a->from.batch.data ? *vxc_int_row(&a->from.batch, i) : 0;
    for (int64_t channel = 0; present && channel < a->to.features.channels; channel += VXC_VECTOR_WIDTH) {
        vxc_load(&a->from.features, i, channel, v);
        vxc_store(&a->to.features, i, channel, v);
    }
}
VXC_LOOP(vxc_load_points, vxc_load_points_args)

typedef struct vxc_store_rows_args {
    const int32_t *targets;
    int64_t items;
    vxc_tensor out;
} vxc_store_rows_args;

VXC_INLINE void vxc_store_rows_at(const vxc_store_rows_args *a, int64_t i) {
    *vxc_int_row(&a->out, i) = i < a->items ? a->targets[i] : -1;
}
VXC_LOOP(vxc_store_rows, vxc_store_rows_args)

typedef struct vxc_record_stage_args {
    const vxc_set_state *from;
    vxc_set_state *to;
} vxc_record_stage_args;

VXC_INLINE void vxc_record_stage_at(const vxc_record_stage_args *a, int64_t i) { a->to[i] = a->from[i]; }
VXC_LOOP(vxc_record_stage, vxc_record_stage_args)

#endif
