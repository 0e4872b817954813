/* What lies between the linear layers of an MLP that is not fused. */
#ifndef VXC_FIELDS_MLP_LAYER_LOOPS_H
#define VXC_FIELDS_MLP_LAYER_LOOPS_H

#include "fields/common/magnitude.h"
#include "fields/mlp/shape.h"

/* Each view is followed by its tangent. */
typedef struct vxc_between_args {
    vxc_rows rows;
    int64_t columns;
    vxc_neuron neuron;
    vxc_view sums[2];   /* before the activation */
    vxc_view grad[2];   /* absent going forward */
    int64_t grad_width; /* its columns from here on are 0 */
    vxc_view addend[2], out[2];
    uint32_t *magnitude; /* may be NULL */
    int32_t
        scaling; /* 1 scales the result by the magnitude, -1 undoes that, and 0 raises the magnitude to it */
} vxc_between_args;

VXC_GENERIC void vxc_between_layers_at(const vxc_between_args *a, int64_t i) {
    const int64_t row = vxc_div(i, a->columns), column = i - row * a->columns;
    if (row >= vxc_live(a->rows)) return;
    real slope;
    const real x = VXC_GET(&a->sums[0], row, column), fired = vxc_fire(a->neuron, x, &slope);
    const bool backward = a->grad[0].data != NULL, is_padding = column >= a->grad_width;
    const real grad = is_padding ? 0 : VXC_GET(&a->grad[0], row, column);
    real y = (is_padding ? 0 : backward ? grad * slope : fired) + VXC_GET(&a->addend[0], row, column);
    if (a->magnitude && a->scaling) y = ldexp(y, a->scaling * vxc_shift_to(*a->magnitude, VXC_GRADIENT_TOP));
    if (a->magnitude && !a->scaling) vxc_raise_word(a->magnitude, vxc_magnitude_of(y));
    VXC_SET(&a->out[0], row, column, y);
    if (!a->out[1].data) return;
    const real dx = VXC_GET(&a->sums[1], row, column);
    real tangent = is_padding ? 0 : slope * dx;
    if (backward && !is_padding)
        tangent =
            VXC_GET(&a->grad[1], row, column) * slope + grad * vxc_bend(a->neuron, x, fired, slope) * dx;
    VXC_SET(&a->out[1], row, column, tangent + VXC_GET(&a->addend[1], row, column));
}
VXC_REAL_LOOP(vxc_between_layers, vxc_between_args)

#endif
