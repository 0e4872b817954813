/* The parts of a layer's backward call that other calls use. */
#ifndef VXC_OPS_LAYER_BACKWARD_H
#define VXC_OPS_LAYER_BACKWARD_H

#include "voxconv/conv.h"

/* Checks the gradients of the weights and the bias, and that no gradient overlaps another tensor. */
vxc_status vxc_check_gradients(vxc_context *ctx, const vxc_conv_gradients *wanted, const vxc_tensor *in,
                               const vxc_tensor *weights, const vxc_tensor *grad_out);

/* vxc_conv_backward(), or with no map vxc_linear_backward() on all rows. `addend` is NULL or like `in`, and
 * is added to the input's gradient. */
vxc_status vxc_layer_backward(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in,
                              const vxc_tensor *weights, const vxc_conv_options *options,
                              const vxc_tensor *grad_out, const vxc_conv_gradients *gradients,
                              const vxc_tensor *addend);

#endif
