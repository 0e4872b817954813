/* The MLP. On a GPU the usual shapes run as one kernel, and all else runs through the engine's linear layers.
 */
#ifndef VXC_FIELDS_MLP_MLP_H
#define VXC_FIELDS_MLP_MLP_H

#include "fields/common/config.h"
#include "fields/mlp/fused.h"
#include "voxconv/coords.h"

/* `inputs` is a multiple of VXC_MLP_ALIGNMENT. */
vxc_status vxc_mlp_read(const json_t *config, int32_t inputs, int32_t outputs, vxc_mlp *mlp);

vxc_status vxc_mlp_initialize(vxc_context *ctx, const vxc_mlp *mlp, uint64_t *generator,
                              const vxc_tensor *weights);

bool vxc_mlp_is_fused(const vxc_context *ctx, const vxc_mlp *mlp, vxc_dtype dtype);

/* Goes backward if the pass, which has rows, has `grad_out`. `in` is the tensor behind pass->in, as packed
 * rows, and then its tangent, which has data only for second derivatives. */
vxc_status vxc_mlp_run_layers(vxc_context *ctx, const vxc_coords *set, const vxc_tensor in[2],
                              const vxc_mlp_pass *pass);

#endif
