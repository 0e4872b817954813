/* The fused MLP, for fp16 and bf16 on a GPU. */
#ifndef VXC_FIELDS_MLP_FUSED_H
#define VXC_FIELDS_MLP_FUSED_H

#include "fields/mlp/shape.h"

/* Goes backward if the pass, which has rows, has `grad_out`. A pair of columns of `in` is one aligned word,
 * and one of `grad_in` is two. */
VXC_LINKAGE vxc_status vxc_mlp_run_fused(vxc_context *ctx, const vxc_mlp_pass *pass);

#endif
