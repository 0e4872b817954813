/* Activation functions. */
#ifndef VOXCONV_ACTIVATION_H
#define VOXCONV_ACTIVATION_H

#include "coords.h"

/* As in PyTorch, the gradient at 0 included. NaN stays NaN, and an infinite input gives the limit. */
typedef enum vxc_activation {
    VXC_ACTIVATION_RELU = 0,
    VXC_ACTIVATION_LEAKY_RELU = 1, /* alpha is the slope below 0 */
    VXC_ACTIVATION_ELU = 2,        /* alpha * (exp(x) - 1) below 0 */
    VXC_ACTIVATION_GELU = 3,       /* the exact one, with erf */
    VXC_ACTIVATION_SILU = 4,
    VXC_ACTIVATION_SIGMOID = 5
} vxc_activation;

/* `set` says which rows count; with NULL all do. The tensors have one floating type, and `out` may be `in`.
 */
VXC_API vxc_status vxc_activation_forward(vxc_context *ctx, const vxc_coords *set, vxc_activation activation,
                                          double alpha, const vxc_tensor *in, const vxc_tensor *out);

/* `in` is the forward call's input; for ReLU its output serves too. `grad_in` may be `grad_out`. */
VXC_API vxc_status vxc_activation_backward(vxc_context *ctx, const vxc_coords *set, vxc_activation activation,
                                           double alpha, const vxc_tensor *in, const vxc_tensor *grad_out,
                                           const vxc_tensor *grad_in);

#endif
