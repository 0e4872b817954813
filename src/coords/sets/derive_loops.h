/* The loop that proposes the candidate rows of a derived set. */
#ifndef VXC_COORDS_SETS_DERIVE_LOOPS_H
#define VXC_COORDS_SETS_DERIVE_LOOPS_H

#include "coords/kmap/window.h"
#include "coords/sets/candidates.h"
#include "core/loop.h"

/* Candidate i is parent row i / K plus offset i % K. */
typedef struct vxc_from_set_args {
    vxc_candidates to;
    vxc_points parent;
    vxc_rows rows;
    vxc_window window;
    vxc_point *list;
    vxc_lattice lattice;
    bool round; /* round down to the tensor stride, rather than keep only what is on the lattice */
} vxc_from_set_args;

VXC_INLINE void vxc_from_set_at(const vxc_from_set_args *a, int64_t i) {
    int64_t row = vxc_div(i, a->window.volume);
    if (row >= vxc_live(a->rows)) {
        vxc_drop_missing(&a->to, i, a->rows, row);
        return;
    }
    vxc_point p = vxc_get_point(a->parent, row);
    int32_t j = (int32_t)(i - row * a->window.volume);
    bool fits = vxc_add_offset(&a->window, a->list, j, a->round ? 0 : &a->lattice, &p);
    if (p.v[0] < 0)
        vxc_drop(&a->to, i);
    else if (fits)
        vxc_propose(&a->to, i, p, row);
    else
        vxc_reject(&a->to, i, VXC_FAULT_INT32, row);
}
VXC_LOOP(vxc_from_set, vxc_from_set_args)

#endif
