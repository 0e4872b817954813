/* Normalisation: out = (in - mean) / sqrt(variance + epsilon) * weight + bias, with the biased variance, and
 * a weight and a bias for each channel. Statistics of 16-bit features are taken in fp32, in a fixed order. */
#ifndef VOXCONV_NORM_H
#define VOXCONV_NORM_H

#include "rowmap.h"

/* Each tensor is [1, C], of any floating type, and may be NULL. */
typedef struct vxc_norm {
    size_t struct_size;
    const vxc_tensor *weight;
    const vxc_tensor *bias;
    double epsilon; /* PyTorch's batch norm has 1e-5, and MinkowskiEngine's instance norm 1e-8 */

    /* Only batch norm reads the rest. In training the rows' own statistics are used, and the running ones, if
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

/* Each channel's statistics are over the rows of `set`, or with NULL over all rows. `out` is like `in`, and
 * may be `in`. */
VXC_API vxc_status vxc_batch_norm_forward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                          const vxc_norm *norm, const vxc_tensor *out);

/* The backward calls take the statistics of `in` again, so nothing needs saving, and change no running value.
 */
VXC_API vxc_status vxc_batch_norm_backward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                           const vxc_norm *norm, const vxc_tensor *grad_out,
                                           const vxc_norm_gradients *gradients);

/* What follows batch norm in a residual block: out = relu(batch_norm(in) + residual). Each part is optional.
 */
typedef struct vxc_norm_fusion {
    size_t struct_size;
    const vxc_tensor *residual; /* like `in`, and may be `out`. The backward call does not read it. */
    int64_t relu;               /* nonzero to apply it; NaN stays NaN */
    /* [3, C] VXC_F64. The forward call writes it: two rows whose sum is the mean, and then
     * 1 / sqrt(variance + epsilon). The backward call reads it, which saves a pass over `in`. */
    const vxc_tensor *statistics;
} vxc_norm_fusion;

#define VXC_NORM_FUSION_INIT                                                                                 \
    { sizeof(vxc_norm_fusion), NULL, 0, NULL }

/* vxc_batch_norm_forward() and `fusion`, in no more passes, and rounded once. */
VXC_API vxc_status vxc_fused_batch_norm_forward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                                const vxc_norm *norm, const vxc_norm_fusion *fusion,
                                                const vxc_tensor *out);

/* `out` is the forward call's. It is needed only if that had both a residual and a ReLU; with a ReLU alone,
 * NULL makes the call find the signs again, which is quicker on a GPU. `grad_residual` is like `in`, or NULL.
 * Either it or gradients->in may be `grad_out`. */
VXC_API vxc_status vxc_fused_batch_norm_backward(vxc_context *ctx, const vxc_coords *set,
                                                 const vxc_tensor *in, const vxc_norm *norm,
                                                 const vxc_norm_fusion *fusion, const vxc_tensor *out,
                                                 const vxc_tensor *grad_out,
                                                 const vxc_norm_gradients *gradients,
                                                 const vxc_tensor *grad_residual);

/* Each channel's statistics are over the items that go to one row of `instances`, which is usually
 * vxc_rowmap_batch(), and is not weighted. An item that goes nowhere gives 0. */
VXC_API vxc_status vxc_instance_norm_forward(vxc_context *ctx, vxc_rowmap *instances, const vxc_tensor *in,
                                             const vxc_norm *norm, const vxc_tensor *out);

VXC_API vxc_status vxc_instance_norm_backward(vxc_context *ctx, vxc_rowmap *instances, const vxc_tensor *in,
                                              const vxc_norm *norm, const vxc_tensor *grad_out,
                                              const vxc_norm_gradients *gradients);

/* As instance norm, but each of `groups` equal runs of channels shares its statistics. With
 * vxc_rowmap_batch() this is PyTorch's GroupNorm on the occupied voxels of each batch item. */
VXC_API vxc_status vxc_group_norm_forward(vxc_context *ctx, vxc_rowmap *instances, int64_t groups,
                                          const vxc_tensor *in, const vxc_norm *norm, const vxc_tensor *out);

VXC_API vxc_status vxc_group_norm_backward(vxc_context *ctx, vxc_rowmap *instances, int64_t groups,
                                           const vxc_tensor *in, const vxc_norm *norm,
                                           const vxc_tensor *grad_out, const vxc_norm_gradients *gradients);

/* Each row's statistics are over its own channels, as in PyTorch's LayerNorm. The rows are those of `set`, or
 * with NULL all. `out` is like `in`, and may be `in`. */
VXC_API vxc_status vxc_layer_norm_forward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                          const vxc_norm *norm, const vxc_tensor *out);

VXC_API vxc_status vxc_layer_norm_backward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                           const vxc_norm *norm, const vxc_tensor *grad_out,
                                           const vxc_norm_gradients *gradients);

#endif
