/* What every loop of an encoding works on, and the arithmetic that gives their derivatives.
 *
 * A second derivative is a first one moved along a direction in the input. So with a `direction`, going
 * forward also gives the output's tangent, and going backward gives the tangents of the gradients in their
 * place. */
#ifndef VXC_FIELDS_ENCODING_PASS_H
#define VXC_FIELDS_ENCODING_PASS_H

#include "fields/common/view.h"

typedef enum vxc_encoding_kind {
    VXC_ENCODING_IDENTITY,
    VXC_ENCODING_FREQUENCY,
    VXC_ENCODING_TRIANGLE_WAVE,
    VXC_ENCODING_ONE_BLOB,
    VXC_ENCODING_HARMONICS,
    VXC_ENCODING_EMPTY,
    VXC_ENCODING_GRID,
    VXC_ENCODING_CONCATENATION,
    VXC_ENCODING_SUM,
    VXC_ENCODING_PRODUCT
} vxc_encoding_kind;

/* All but `in` may be absent. */
typedef struct vxc_encoding_pass {
    vxc_rows rows;
    vxc_dtype precision; /* picks `real` */
    vxc_view in, direction;
    vxc_view out, out_tangent;
    vxc_view grad, grad_tangent; /* of the output */
    uint32_t *grad_magnitude;    /* that of the finite elements of `grad`, if a kernel has found it already */
    vxc_view grad_in;
    vxc_tensor table, grad_table; /* one row each */
} vxc_encoding_pass;

/* A jet is a value with its derivatives: along one input, along the direction, and along both. */
enum { VXC_VALUE, VXC_BY_INPUT, VXC_BY_DIRECTION, VXC_BY_BOTH, VXC_JET };

/* The jet of a function of one input, from its value and two derivatives. */
VXC_GENERIC void vxc_make_jet(real *jet, real value, real slope, real bend, bool is_the_input,
                              real direction) {
    jet[VXC_VALUE] = value;
    jet[VXC_BY_INPUT] = is_the_input ? slope : 0;
    jet[VXC_BY_DIRECTION] = slope * direction;
    jet[VXC_BY_BOTH] = is_the_input ? bend * direction : 0;
}

/* `out` may be either factor. */
VXC_GENERIC void vxc_multiply_jets(real *out, const real *x, const real *y) {
    out[VXC_BY_BOTH] = x[VXC_VALUE] * y[VXC_BY_BOTH] + x[VXC_BY_INPUT] * y[VXC_BY_DIRECTION] +
                       x[VXC_BY_DIRECTION] * y[VXC_BY_INPUT] + x[VXC_BY_BOTH] * y[VXC_VALUE];
    out[VXC_BY_INPUT] = x[VXC_VALUE] * y[VXC_BY_INPUT] + x[VXC_BY_INPUT] * y[VXC_VALUE];
    out[VXC_BY_DIRECTION] = x[VXC_VALUE] * y[VXC_BY_DIRECTION] + x[VXC_BY_DIRECTION] * y[VXC_VALUE];
    out[VXC_VALUE] = x[VXC_VALUE] * y[VXC_VALUE];
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is a declarator
#define VXC_EACH_OF_JET(index) VXC_UNROLL for (int index = 0; (index) < VXC_JET; (index)++)

VXC_GENERIC void vxc_store_jet(const vxc_encoding_pass *p, int64_t row, int64_t column, const real *jet) {
    VXC_SET(&p->out, row, column, jet[VXC_VALUE]);
    VXC_SET(&p->out_tangent, row, column, jet[VXC_BY_DIRECTION]);
}

/* What an output with this jet gives to the gradient of the input. */
VXC_GENERIC real vxc_pull_back(const vxc_encoding_pass *p, int64_t row, int64_t column, const real *jet) {
    const real grad = VXC_GET(&p->grad, row, column);
    if (!p->direction.data) return grad * jet[VXC_BY_INPUT];
    return grad * jet[VXC_BY_BOTH] + VXC_GET(&p->grad_tangent, row, column) * jet[VXC_BY_INPUT];
}

VXC_GENERIC void vxc_add_to_grad_in(const vxc_encoding_pass *p, int64_t row, int64_t input, real sum) {
    VXC_SET(&p->grad_in, row, input, VXC_GET(&p->grad_in, row, input) + sum);
}

#endif
