/* Checks the arguments of any norm, and turns them into those of its loops. */
#ifndef VXC_OPS_NORM_CALL_H
#define VXC_OPS_NORM_CALL_H

#include "kernels/reduce/norm.h"
#include "voxconv/norm.h"

typedef struct vxc_norm_call {
    bool by_instance, by_row; /* batch norm is neither */
    vxc_rowmap *instances;
    const int64_t *groups; /* of channels; NULL except in group norm */
    const vxc_coords *set; /* of the rows, if they have one */
    const vxc_tensor *in;
    const vxc_norm *given_norm;
    const vxc_norm_fusion *given_fusion;

    /* The checks fill the rest. */
    vxc_norm norm;
    vxc_norm_fusion fusion;
    vxc_norm_gradients wanted;
    vxc_norm_args args;
} vxc_norm_call;

vxc_status vxc_check_norm_forward(vxc_context *ctx, vxc_norm_call *call, const vxc_tensor *out);

/* `out` and `grad_residual` are those of a fused call, or NULL. */
vxc_status vxc_check_norm_backward(vxc_context *ctx, vxc_norm_call *call, const vxc_tensor *out,
                                   const vxc_tensor *grad_out, const vxc_norm_gradients *gradients,
                                   const vxc_tensor *grad_residual);

#endif
