/* Boxes against boxes, and points against boxes. */
#ifndef VXC_KERNELS_BOXES_OVERLAP_LOOPS_H
#define VXC_KERNELS_BOXES_OVERLAP_LOOPS_H

#include "kernels/boxes/box.h"

typedef struct vxc_overlap_args {
    vxc_box_kind kind;
    vxc_overlap overlap;
    vxc_tensor a, b;
    vxc_box *boxes; /* those of `b`, then those of `a` unless it has points */
    bool paired;
    vxc_tensor out;
} vxc_overlap_args;

VXC_INLINE void vxc_load_boxes_at(const vxc_overlap_args *a, int64_t i) {
    const bool second = i < a->b.rows;
    a->boxes[i] = vxc_load_box(a->kind, second ? &a->b : &a->a, second ? i : i - a->b.rows);
}
VXC_LOOP(vxc_load_boxes, vxc_overlap_args)

VXC_INLINE void vxc_overlap_pairs_at(const vxc_overlap_args *a, int64_t i) {
    const int64_t row = vxc_div(i, a->out.channels), column = i - row * a->out.channels;
    const vxc_box *first = &a->boxes[a->b.rows + row], *second = &a->boxes[a->paired ? row : column];
    vxc_store_number(&a->out, row, column, vxc_overlap_of(first, second, a->overlap));
}
VXC_LOOP(vxc_overlap_pairs, vxc_overlap_args)

/* An item is an element of `out`. */
VXC_INLINE void vxc_find_holders_at(const vxc_overlap_args *a, int64_t i) {
    const int64_t row = vxc_div(i, a->out.channels);
    int64_t box = i - row * a->out.channels;
    double p[VXC_VECTOR_WIDTH];
    vxc_load(&a->a, row, 0, p);
    if (a->out.dtype == VXC_U8) {
        *vxc_address(&a->out, row, box) = (char)vxc_box_holds(&a->boxes[box], p[0], p[1], p[2]);
        return;
    }
    while (box < a->b.rows && !vxc_box_holds(&a->boxes[box], p[0], p[1], p[2])) box++;
    *vxc_int_row(&a->out, row) = box < a->b.rows ? (int32_t)box : -1;
}
VXC_LOOP(vxc_find_holders, vxc_overlap_args)

#endif
