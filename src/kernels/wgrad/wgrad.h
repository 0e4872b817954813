/* The weight gradient (wgrad): for each offset, the sum over its pairs of in[row]' * grad_out[row].
 *
 * It is a split-K GEMM. The list of all pairs is cut into equal spans, whatever the offsets' sizes. Each span
 * sums its part of each offset on its own, and the parts are then added in order, so the result repeats bit
 * for bit. */
#ifndef VXC_KERNELS_WGRAD_WGRAD_H
#define VXC_KERNELS_WGRAD_WGRAD_H

#include "kernels/conv/conv.h"

VXC_BEGIN_C

enum { VXC_SHORTEST_SPAN = 256, VXC_SPAN_UNIT = 64 };

/* With at least one row and one channel on either side. */
typedef struct vxc_wgrad_problem {
    vxc_pairs pairs;
    const int32_t *host_starts; /* for the explicit path on a GPU */
    vxc_tensor in, grad_out;
    vxc_rows in_rows, out_rows;
    vxc_packed_weights weights; /* for the path and the sizes */
    vxc_tensor gradient;        /* [K * Cin, Cout] */

    int64_t spans;
    vxc_tensor parts; /* [(spans + K) * Cin, Cout]; span s has its part of offset j at s + j */
} vxc_wgrad_problem;

VXC_INLINE int64_t vxc_span_length(const vxc_wgrad_problem *p) {
    int64_t total = vxc_segment_start(&p->pairs.offsets, p->pairs.offsets.count);
    return vxc_max(vxc_round_up(vxc_div(total + p->spans - 1, p->spans), VXC_SPAN_UNIT), VXC_SHORTEST_SPAN);
}

/* The pairs [begin, end) that a span has of one offset. */
typedef struct vxc_part {
    int64_t offset, begin, end;
} vxc_part;

/* The part of `span` that starts at pair `begin`, or with -1 its first. Past the last, begin >= end. */
VXC_INLINE vxc_part vxc_next_part(const vxc_wgrad_problem *p, int64_t span, int64_t begin) {
    const vxc_segments *offsets = &p->pairs.offsets;
    int64_t length = vxc_span_length(p);
    vxc_part part = {0, begin < 0 ? span * length : begin, 0};
    if (part.begin >= (span + 1) * length) return part;
    part.offset = vxc_segment_at(offsets, part.begin);
    if (part.offset < offsets->count)
        part.end = vxc_min(vxc_segment_start(offsets, part.offset + 1), (span + 1) * length);
    return part;
}

/* Serves every path, and groups. */
vxc_status vxc_run_wgrad(vxc_context *ctx, const vxc_wgrad_problem *problem);

/* Sets `spans` to at most `wanted`, and adds `parts` to the layout, with Cout or more `columns`. */
void vxc_reserve_parts(vxc_wgrad_problem *problem, int64_t wanted, int64_t columns, vxc_layout *scratch);
vxc_status vxc_add_up_parts(vxc_context *ctx, const vxc_wgrad_problem *problem);
vxc_status vxc_add_up_parts_on_gpu(vxc_context *ctx, const vxc_wgrad_problem *problem);

vxc_status vxc_wgrad_cpu(vxc_context *ctx, vxc_wgrad_problem *problem);
vxc_status vxc_wgrad_explicit(vxc_context *ctx, const vxc_wgrad_problem *problem);

/* The fused kernel's tile, in channels. */
typedef struct vxc_outer_tiling {
    int32_t in, out;
    int32_t blocks_per_sm;
    bool wgmma;
} vxc_outer_tiling;

#define VXC_MMA_OUTER_BLOCKS(in) ((in) <= 64 ? 4 : 2)
#define VXC_WGMMA_OUTER_BLOCKS(in) ((in) <= 64 ? 2 : 1)

vxc_outer_tiling vxc_choose_outer_tiling(const vxc_packed_weights *weights);

/* These fill `parts`. The rows of `in` and `grad_out` are whole, aligned vec16s. */
vxc_status vxc_wgrad_wgmma(vxc_context *ctx, const vxc_wgrad_problem *problem, vxc_outer_tiling tiling);
vxc_status vxc_wgrad_mma(vxc_context *ctx, const vxc_wgrad_problem *problem, vxc_outer_tiling tiling);

VXC_END_C

#endif
