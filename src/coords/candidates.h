/* Every set is built from candidate rows: a source loop proposes or drops each, and the builder merges them.
 */
#ifndef VXC_COORDS_CANDIDATES_H
#define VXC_COORDS_CANDIDATES_H

#include "coords/rows.h"
#include "coords/table.h"
#include "core/fault.h"

typedef struct vxc_candidates {
    vxc_points points; /* a negative batch index marks a dropped one */
    vxc_set_state *state;
    vxc_fault_sink faults;
    int32_t dims;
    int32_t batch_size;
    int32_t tensor_stride[VXC_MAX_DIMS];
} vxc_candidates;

VXC_INLINE void vxc_drop(const vxc_candidates *to, int64_t i) {
    vxc_point none = {{-1, 0, 0, 0, 0, 0, 0, 0}};
    vxc_set_point(to->points, i, none);
}

/* Drops candidate i and faults the set on account of `input_row`. */
VXC_INLINE void vxc_reject(const vxc_candidates *to, int64_t i, vxc_fault_kind kind, int64_t input_row) {
    vxc_raise(to->faults, kind, input_row);
    vxc_drop(to, i);
}

/* A set that comes from one with a fault has the same fault. */
VXC_INLINE void vxc_inherit_fault(const vxc_candidates *to, vxc_rows source) {
    if (source.state && source.state->fault) vxc_atomic_max64(&to->state->fault, source.state->fault);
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
        vxc_set_point(to->points, i, p);
}

#endif
