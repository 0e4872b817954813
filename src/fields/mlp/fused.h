/* The fused MLP, for fp16 and bf16 on a GPU. */
#ifndef VXC_FIELDS_MLP_FUSED_H
#define VXC_FIELDS_MLP_FUSED_H

#include "fields/encoding/cell.h"
#include "fields/mlp/shape.h"

/* Goes backward if the pass, which has rows, has `grad_out`. A pair of columns of `in` is one aligned word,
 * and one of `grad_in` is two. Going forward there may be a `grid`, whose features are then the input. They
 * are also written to `in`, if that is there. */
VXC_LINKAGE vxc_status vxc_mlp_run_fused(vxc_context *ctx, const vxc_mlp_pass *pass,
                                         const vxc_grid_args *grid);

#endif
