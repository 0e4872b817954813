/* Arithmetic on two tensors, each read directly or through an index. */
#ifndef VXC_KERNELS_ROWWISE_COMBINE_LOOPS_H
#define VXC_KERNELS_ROWWISE_COMBINE_LOOPS_H

#include "kernels/reduce/reduce.h"
#include "voxconv/combine.h"

typedef struct vxc_combine_rows_args {
    vxc_combination combination; /* not a concatenation */
    vxc_factor a, b;             /* an `a` with no data is 0 */
    vxc_rows rows;
    vxc_tensor out;
} vxc_combine_rows_args;

VXC_GENERIC void vxc_combine_rows_at(const vxc_combine_rows_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->out.channels);
    if (at.row >= vxc_live(a->rows)) return;
    real x[VXC_VECTOR_WIDTH] = {0};
    real y[VXC_VECTOR_WIDTH];
    if (a->a.values.data) vxc_load_factor(&a->a, at.row, at.channel, x);
    vxc_load_factor(&a->b, at.row, at.channel, y);
    if (a->combination == VXC_COMBINE_MULTIPLY) {
        VXC_EACH_ELEMENT(l) x[l] *= y[l];
    } else {
        VXC_EACH_ELEMENT(l) x[l] += a->combination == VXC_COMBINE_ADD ? y[l] : -y[l];
    }
    vxc_store(&a->out, at.row, at.channel, x);
}
VXC_REAL_LOOP(vxc_combine_rows, vxc_combine_rows_args)

#endif
