/* Every set is built from candidate rows: a source loop proposes or drops each, and the builder merges them.
 *
 * That loop also clears the set's table and state, which saves a launch. So it cannot count or raise anything
 * in the state: a dropped candidate holds the reason, and the builder's first loop reports it. */
#ifndef VXC_COORDS_SETS_CANDIDATES_H
#define VXC_COORDS_SETS_CANDIDATES_H

#include "coords/hash/table.h"
#include "coords/rows.h"
#include "core/fault.h"

enum { VXC_SLOTS_PER_ROW = 2 };

typedef struct vxc_candidates {
    vxc_points points; /* a negative batch index marks a dropped one */
    vxc_set_state *state;
    vxc_brick *bricks; /* VXC_SLOTS_PER_ROW for each of `most_rows` */
    int64_t most_rows;
    int32_t dims;
    int32_t batch_size;
    int32_t tensor_stride[VXC_MAX_DIMS];
} vxc_candidates;

typedef enum vxc_drop_reason {
    VXC_DROP_UNWANTED,
    VXC_DROP_CROPPED,
    VXC_DROP_NON_FINITE,
    VXC_DROP_AT_FAULT, /* its details are the fault's kind and input row */
    VXC_DROP_INHERITED /* its details are the halves of the source's fault */
} vxc_drop_reason;

/* A source does this once for each candidate. */
VXC_INLINE void vxc_put_candidate(const vxc_candidates *to, int64_t i, vxc_point p) {
    vxc_set_state fresh = {0, 0, 0, 0, 0};
    vxc_brick vacant = {0, 0, 0};
    if (i == 0) *to->state = fresh;
    VXC_UNROLL
    for (int n = 0; n < VXC_SLOTS_PER_ROW; n++)
        if (i < to->most_rows) to->bricks[n * to->most_rows + i] = vacant;
    vxc_set_point(to->points, i, p);
}

VXC_INLINE void vxc_drop_for(const vxc_candidates *to, int64_t i, vxc_drop_reason reason, int32_t detail,
                             int32_t other_detail) {
    vxc_point none = {{-1, (int32_t)reason, detail, other_detail, 0, 0, 0, 0}};
    vxc_put_candidate(to, i, none);
}

VXC_INLINE void vxc_drop(const vxc_candidates *to, int64_t i) {
    vxc_drop_for(to, i, VXC_DROP_UNWANTED, 0, 0);
}

/* Drops candidate i and faults the set on account of `input_row`. */
VXC_INLINE void vxc_reject(const vxc_candidates *to, int64_t i, vxc_fault_kind kind, int64_t input_row) {
    vxc_drop_for(to, i, VXC_DROP_AT_FAULT, (int32_t)kind, (int32_t)input_row);
}

/* Drops a candidate whose `row` is past the end of `source`. A source with a fault has no rows, and passes
 * the fault on with its first. */
VXC_INLINE void vxc_drop_missing(const vxc_candidates *to, int64_t i, vxc_rows source, int64_t row) {
    uint64_t fault = row == 0 && source.state ? source.state->fault : 0;
    vxc_drop_for(to, i, fault ? VXC_DROP_INHERITED : VXC_DROP_UNWANTED, (int32_t)(fault >> 32),
                 (int32_t)fault);
}

VXC_INLINE void vxc_report_dropped(vxc_point p, vxc_set_state *state, vxc_fault_sink faults) {
    if (p.v[1] == VXC_DROP_CROPPED) vxc_atomic_reserve(&state->cropped, 1);
    if (p.v[1] == VXC_DROP_NON_FINITE) vxc_atomic_reserve(&state->non_finite, 1);
    if (p.v[1] == VXC_DROP_AT_FAULT) vxc_raise(faults, (vxc_fault_kind)p.v[2], p.v[3]);
    if (p.v[1] == VXC_DROP_INHERITED)
        vxc_atomic_max64(&state->fault, (uint64_t)(uint32_t)p.v[2] << 32 | (uint32_t)p.v[3]);
}

VXC_INLINE bool vxc_on_lattice(const vxc_candidates *to, vxc_point p) {
    bool on = true;
    VXC_UNROLL
    for (int a = 0; a < VXC_MAX_DIMS; a++)
        if (to->tensor_stride[a] > 1)
            on = on && vxc_round_down(p.v[1 + a], to->tensor_stride[a]) == p.v[1 + a];
    return on;
}

/* Proposes `p`, rounded down to the tensor stride, as candidate i. */
VXC_INLINE void vxc_propose(const vxc_candidates *to, int64_t i, vxc_point p, int64_t input_row) {
    bool fits = true;
    VXC_UNROLL
    for (int a = 0; a < VXC_MAX_DIMS; a++) {
        if (to->tensor_stride[a] == 1) continue;
        int64_t x = vxc_round_down(p.v[1 + a], to->tensor_stride[a]);
        fits = fits && vxc_fits_int32(x);
        p.v[1 + a] = (int32_t)x;
    }
    if (p.v[0] < 0 || p.v[0] >= to->batch_size)
        vxc_reject(to, i, VXC_FAULT_BATCH, input_row);
    else if (!fits)
        vxc_reject(to, i, VXC_FAULT_INT32, input_row);
    else
        vxc_put_candidate(to, i, p);
}

#endif
