/* What the loops of the norms work on.
 *
 * Batch, instance and group norm normalise over the rows of each instance. In batch norm all rows are one
 * instance. Group norm takes each channel's statistics like instance norm, and then merges those of a group's
 * channels. Layer norm takes each row's over its channels.
 *
 * A mean is held as centre + offset. The centre is the mean as first summed, and the offset is the mean of
 * what is left. One fp32 number would be off by 1e-7 of the mean, which can be much of a small deviation. */
#ifndef VXC_KERNELS_REDUCE_NORM_H
#define VXC_KERNELS_REDUCE_NORM_H

#include "coords/rowmap/segments.h"
#include "kernels/common/vector.h"

/* The rows of saved statistics, and in layer norm their columns. */
enum { VXC_CENTRE, VXC_OFFSET, VXC_SCALE, VXC_STATISTICS };

/* A tensor with no data is absent. */
typedef struct vxc_norm_args {
    vxc_tensor in, grad_out, out; /* `out` is the input's gradient in the backward direction */
    vxc_tensor weight, bias;
    vxc_tensor running_mean, running_variance; /* updated by a forward call in training */
    bool training;                             /* the statistics are a function of `in` */
    double epsilon, momentum;
    int64_t group_width; /* the channels in a group; 0 except in group norm */

    /* Fused batch norm. In the backward direction `residual` is its gradient. */
    vxc_tensor residual;
    bool relu;
    vxc_tensor rectified;  /* the forward call's output, for the gradient of a ReLU; see voxconv/norm.h */
    vxc_tensor statistics; /* written forward and read backward. In layer norm they are scratch. */

    vxc_rows rows, instances;
    const int32_t *instance_of; /* each row's instance or -1; NULL for instance 0 */
    vxc_segments members;

    /* These have a row for each instance, and suit vxc_load_real(). */
    vxc_tensor centre, offset;
    vxc_tensor squares; /* the mean of (in - centre)^2 */
    vxc_tensor scale;   /* 1 / sqrt(variance + epsilon) */
    vxc_tensor grad_weight, grad_bias;

    /* Layer norm has no instances. Its grad_weight and grad_bias have a row for each VXC_LAYER_RUN rows. */
    int32_t team_bits; /* 2^team_bits items share a row */
} vxc_norm_args;

VXC_BEGIN_C

/* Either direction, for at least one row and one channel. It needs no tensor with a row for each instance,
 * and writes the gradients of the weight and the bias to `grad_weight` and `grad_bias`. */
vxc_status vxc_batch_norm_on_gpu(vxc_context *ctx, const vxc_norm_args *args);

VXC_END_C

#endif
