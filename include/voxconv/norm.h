/* Batch and instance normalisation: out = (in - mean) / sqrt(variance + epsilon) * weight + bias, for each
 * channel, with the biased variance. Statistics of 16-bit features are taken in fp32, in a fixed order. */
#ifndef VOXCONV_NORM_H
#define VOXCONV_NORM_H

#include "rowmap.h"

/* Each tensor is [1, C], of any floating type, and may be NULL. */
typedef struct vxc_norm {
    size_t struct_size;
    const vxc_tensor *weight;
    const vxc_tensor *bias;
    double epsilon; /* PyTorch's batch norm has 1e-5, and MinkowskiEngine's instance norm 1e-8 */

    /* Instance norm ignores the rest. In training the rows' own statistics are used, and the running ones, if
     * given, move toward them by `momentum`, with the unbiased variance; fewer than two rows leave them as
     * they are. Otherwise the running ones are used, and must be given. */
    int64_t training;
    double momentum; /* 0 to 1 */
    const vxc_tensor *running_mean;
    const vxc_tensor *running_variance;
} vxc_norm;

#define VXC_NORM_INIT                                                                                        \
    { sizeof(vxc_norm), NULL, NULL, 1e-5, 0, 0.1, NULL, NULL }

/* Each may be NULL, and is overwritten. */
typedef struct vxc_norm_gradients {
    size_t struct_size;
    const vxc_tensor *in;     /* like `in`; may be `grad_out` */
    const vxc_tensor *weight; /* [1, C], of any floating type; zeros if there are no rows */
    const vxc_tensor *bias;   /* likewise */
} vxc_norm_gradients;

#define VXC_NORM_GRADIENTS_INIT                                                                              \
    { sizeof(vxc_norm_gradients), NULL, NULL, NULL }

/* Statistics are over the rows of `set`, or with NULL over all rows. `out` is like `in`, and may be `in`. */
VXC_API vxc_status vxc_batch_norm_forward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                          const vxc_norm *norm, const vxc_tensor *out);

/* The backward calls take the statistics of `in` again, so nothing needs saving, and change no running value.
 */
VXC_API vxc_status vxc_batch_norm_backward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                           const vxc_norm *norm, const vxc_tensor *grad_out,
                                           const vxc_norm_gradients *gradients);

/* Statistics are over the items that go to one row of `instances`, which is usually vxc_rowmap_batch(), and
 * is not weighted. An item that goes nowhere gives 0. */
VXC_API vxc_status vxc_instance_norm_forward(vxc_context *ctx, vxc_rowmap *instances, const vxc_tensor *in,
                                             const vxc_norm *norm, const vxc_tensor *out);

VXC_API vxc_status vxc_instance_norm_backward(vxc_context *ctx, vxc_rowmap *instances, const vxc_tensor *in,
                                              const vxc_norm *norm, const vxc_tensor *grad_out,
                                              const vxc_norm_gradients *gradients);

#endif
