/* Adding up the parts of a weight gradient. */
#ifndef VXC_KERNELS_WGRAD_SPLIT_K_H
#define VXC_KERNELS_WGRAD_SPLIT_K_H

#include "kernels/common/vector.h"
#include "kernels/wgrad/wgrad.h"

/* Sums every `step`-th part, from the `first`, of some channels of a row of the gradient. */
VXC_GENERIC void vxc_sum_parts(const vxc_wgrad_problem *p, vxc_place at, int32_t first, int32_t step,
                               real *total) {
    int64_t offset = vxc_div(at.row, p->weights.in_channels);
    int64_t length = vxc_span_length(p);
    int64_t begin = vxc_segment_start(&p->pairs.offsets, offset);
    int64_t end = vxc_segment_start(&p->pairs.offsets, offset + 1);
    int64_t past_last = end > begin ? vxc_div(end - 1, length) + 1 : 0;
    VXC_EACH_ELEMENT(l) total[l] = 0;
    for (int64_t span = vxc_div(begin, length) + first; span < past_last; span += step) {
        real part[VXC_VECTOR_WIDTH];
        vxc_load(&p->parts, span * p->weights.in_channels + at.row, at.channel, part);
        VXC_EACH_ELEMENT(l) total[l] += part[l];
    }
}

#endif
