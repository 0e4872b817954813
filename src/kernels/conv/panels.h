/* The CPU's packed weights. Each offset's matrix is cut into panels of as many columns as the multiplier
 * takes, the last one padded with zeros: a row for each (offset, panel, input channel), in fp32 or fp64. */
#ifndef VXC_KERNELS_CONV_PANELS_H
#define VXC_KERNELS_CONV_PANELS_H

#include "kernels/common/row_product.h"
#include "kernels/common/vector.h"
#include "kernels/conv/conv.h"

static inline vxc_multiplier vxc_multiplier_of(const vxc_packed_weights *weights) {
    return vxc_multiplier_for(vxc_best_isa(), vxc_sum_type(weights->dtype));
}

static inline int64_t vxc_panel_count(const vxc_packed_weights *weights) {
    return vxc_ceil_div(weights->out_channels, vxc_multiplier_of(weights).panel_width);
}

void vxc_reserve_panels(vxc_packed_weights *weights, vxc_layout *layout);
vxc_status vxc_pack_panels(vxc_context *ctx, const vxc_plain_weights *plain,
                           const vxc_packed_weights *weights);

#endif
