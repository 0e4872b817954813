#ifndef VXC_KERNELS_WEIGHT_GRADIENT_LOOPS_H
#define VXC_KERNELS_WEIGHT_GRADIENT_LOOPS_H

#include "kernels/lanes.h"
#include "kernels/weight_gradient.h"

/* An item is one weight. Its parts are read several at a time, since a large offset has hundreds. */
VXC_GENERIC void vxc_add_parts_at(const vxc_outer_product *p, int64_t i) {
    int64_t matrix = p->weights.in_channels * p->weights.out_channels;
    int64_t offset = vxc_div(i, matrix);
    int64_t length = vxc_span_length(p);
    int64_t begin = vxc_segment_start(&p->pairs.offsets, offset);
    int64_t end = vxc_segment_start(&p->pairs.offsets, offset + 1);
    int64_t past_last = end > begin ? vxc_div(end - 1, length) + 1 : 0;
    real total[VXC_LANES] = {0};
    for (int64_t span = vxc_div(begin, length); span < past_last; span += VXC_LANES) {
        VXC_EACH_LANE(l) {
            int64_t at = vxc_min(span + l, past_last - 1) * matrix + i;
            real part = p->parts.dtype == VXC_F64 ? (real)((const double *)p->parts.data)[at]
                                                  : ((const float *)p->parts.data)[at];
            total[l] += span + l < past_last ? part : 0;
        }
    }
    VXC_EACH_LANE(l) total[0] += l ? total[l] : 0;
    int64_t row = vxc_div(i, p->weights.out_channels);
    vxc_store_at(vxc_address(&p->gradient, row, i - row * p->weights.out_channels), p->gradient.dtype, 1,
                 total);
}
VXC_REAL_LOOP(vxc_add_parts, vxc_outer_product)

#endif
