#include "kernels/wgrad/wgrad.h"

#include "kernels/reduce/reduce.h"
#include "kernels/wgrad/split_k.h"

void vxc_reserve_parts(vxc_wgrad_problem *p, int64_t wanted, int64_t columns, vxc_layout *scratch) {
    p->spans = vxc_min(wanted, vxc_ceil_div(p->pairs.offsets.entries.bound, VXC_SHORTEST_SPAN));
    vxc_layout_tensor(scratch, &p->parts, (p->spans + p->weights.volume) * p->weights.in_channels, columns,
                      vxc_sum_type(p->weights.dtype));
}

static void add_up_range(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    const vxc_wgrad_problem *p = shared;
    (void)thread;
    for (int64_t i = begin; i < end; i++) {
        vxc_place at = vxc_place_of(i, p->gradient.channels);
        real total[VXC_VECTOR_WIDTH];
        vxc_sum_parts(p, at, 0, 1, total);
        vxc_store(&p->gradient, at.row, at.channel, total);
    }
}

vxc_status vxc_add_up_parts(vxc_context *ctx, const vxc_wgrad_problem *p) {
    if (vxc_on_gpu(ctx)) return VXC_IF_CUDA(vxc_add_up_parts_on_gpu(ctx, p));
    return vxc_parallel(ctx, add_up_range, p, vxc_item_count(p->gradient.rows, p->gradient.channels),
                        VXC_LOOP_GRAIN);
}

static vxc_status fill_parts(vxc_context *ctx, const vxc_wgrad_problem *p, vxc_outer_tiling tiling) {
    (void)ctx, (void)p, (void)tiling;
#if VXC_WGMMA
    if (tiling.wgmma) return vxc_wgrad_wgmma(ctx, p, tiling);
#endif
    return VXC_IF_CUDA(vxc_wgrad_mma(ctx, p, tiling));
}

static vxc_status run_fused(vxc_context *ctx, vxc_wgrad_problem *p) {
    vxc_outer_tiling tiling = vxc_choose_outer_tiling(&p->weights);
    int64_t tiles =
        vxc_ceil_div(p->weights.in_channels, tiling.in) * vxc_ceil_div(p->weights.out_channels, tiling.out);
    vxc_tensor in = p->in;
    vxc_tensor grad_out = p->grad_out;
    vxc_layout scratch = {0};
    vxc_reserve_parts(p, vxc_max(ctx->gpu.multiprocessors * (int64_t)tiling.blocks_per_sm / tiles, 1),
                      p->weights.out_channels, &scratch);
    vxc_reserve_vec16s(&p->in, p->in_rows, &scratch);
    vxc_reserve_vec16s(&p->grad_out, p->out_rows, &scratch);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    VXC_TRY(vxc_fill_vec16s(ctx, &in, p->in_rows, &p->in));
    VXC_TRY(vxc_fill_vec16s(ctx, &grad_out, p->out_rows, &p->grad_out));
    VXC_TRY(fill_parts(ctx, p, tiling));
    return vxc_add_up_parts(ctx, p);
}

static vxc_status run_group(vxc_context *ctx, vxc_wgrad_problem p, int64_t group) {
    int64_t in_channels = p.weights.in_channels;
    int64_t out_channels = p.weights.out_channels;
    p.in = vxc_tensor_columns(p.in, group * in_channels, in_channels);
    p.grad_out = vxc_tensor_columns(p.grad_out, group * out_channels, out_channels);
    p.gradient = vxc_tensor_columns(p.gradient, group * out_channels, out_channels);
    if (!vxc_on_gpu(ctx)) return vxc_wgrad_cpu(ctx, &p);
    return p.weights.path == VXC_PATH_EXPLICIT ? vxc_wgrad_explicit(ctx, &p) : run_fused(ctx, &p);
}

vxc_status vxc_run_wgrad(vxc_context *ctx, const vxc_wgrad_problem *p) {
    if (vxc_is_channelwise(&p->weights)) {
        vxc_terms terms = {.a = {.values = p->in, .index = p->pairs.in_rows},
                           .b = {.values = p->grad_out, .index = p->pairs.out_rows}};
        return vxc_reduce_segments(ctx, &p->pairs.offsets, VXC_REDUCE_SUM, &terms,
                                   vxc_exactly(p->weights.volume), &p->gradient);
    }
    const vxc_block *mark = ctx->scratch;
    for (int64_t group = 0; group < p->weights.groups; group++) {
        VXC_TRY(run_group(ctx, *p, group));
        vxc_scratch_rewind(ctx, mark);
    }
    return VXC_OK;
}
