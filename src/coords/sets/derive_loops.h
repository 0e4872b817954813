/* The loop that proposes the candidate rows of a derived set. */
#ifndef VXC_COORDS_SETS_DERIVE_LOOPS_H
#define VXC_COORDS_SETS_DERIVE_LOOPS_H

#include "coords/kmap/window.h"
#include "coords/sets/candidates.h"
#include "core/loop.h"

/* Each parent row has `tries` candidates. Of a box's offsets on an axis, only one in each `period` can lead
 * to a multiple of the tensor stride, so only those are tried. */
typedef struct vxc_from_set_args {
    vxc_candidates to;
    vxc_points parent;
    vxc_rows rows;
    vxc_window window;
    vxc_point *list;
    vxc_lattice lattice;
    int32_t tries, period[VXC_MAX_DIMS];
    bool round; /* round down to the tensor stride, rather than keep only what is on the lattice */
} vxc_from_set_args;

/* The offset of a row's n-th try, ascending with n, or -1 if it has none. */
VXC_INLINE int32_t vxc_tried_offset(const vxc_from_set_args *a, vxc_point p, int32_t n) {
    const vxc_window *window = &a->window;
    if (a->tries == window->volume) return n;
    int32_t offset = 0, pitch = 1;
    bool exists = true;
    VXC_UNROLL
    for (int axis = 0; axis < VXC_MAX_DIMS; axis++) {
        const int32_t size = window->size[axis], period = a->period[axis];
        if (size <= 1) continue;
        int32_t j = 0, tries = (size - 1) / period + 1;
        int64_t x = (int64_t)p.v[1 + axis] + window->first[axis];
        for (; j + 1 < period && j + 1 < size && vxc_round_down(x, a->lattice.stride[axis]) != x; j++)
            x += window->step[axis];
        j += n % tries * period;
        exists = exists && j < size;
        offset += exists ? j * pitch : 0;
        n /= tries;
        pitch *= size;
    }
    return exists ? offset : -1;
}

VXC_INLINE void vxc_from_set_at(const vxc_from_set_args *a, int64_t i) {
    int64_t row = vxc_div(i, a->tries);
    if (row >= vxc_live(a->rows)) {
        vxc_drop_missing(&a->to, i, a->rows, row);
        return;
    }
    vxc_point p = vxc_get_point(a->parent, row);
    int32_t j = vxc_tried_offset(a, p, (int32_t)(i - row * a->tries));
    bool fits = j < 0 || vxc_add_offset(&a->window, a->list, j, a->round ? 0 : &a->lattice, &p);
    if (j < 0 || p.v[0] < 0)
        vxc_drop(&a->to, i);
    else if (fits)
        vxc_propose(&a->to, i, p, row);
    else
        vxc_reject(&a->to, i, VXC_FAULT_INT32, row);
}
VXC_LOOP(vxc_from_set, vxc_from_set_args)

#endif
