#include "kernels/conv/conv.h"

#include "kernels/common/copy_loops.h"
#include "kernels/conv/loops.h"
#include "kernels/conv/panels.h"

static int64_t vec16_channels(vxc_dtype dtype) { return VXC_VEC16_BYTES / vxc_element_size(dtype); }

void vxc_reserve_weights(const vxc_context *ctx, vxc_packed_weights *w, vxc_layout *layout) {
    int64_t matrices = w->groups * w->volume;
    int64_t vec16 = vec16_channels(w->dtype);
    if (vxc_is_channelwise(w))
        vxc_layout_tensor(layout, &w->packed, w->volume, w->groups, w->dtype);
    else if (!vxc_on_gpu(ctx))
        vxc_reserve_panels(w, layout);
    else if (w->path == VXC_PATH_EXPLICIT)
        vxc_layout_tensor(layout, &w->packed, matrices * w->in_channels, w->out_channels, w->dtype);
    else
        vxc_layout_tensor(layout, &w->packed,
                          matrices * vxc_ceil_div(w->in_channels, vec16) *
                              vxc_round_up(w->out_channels, VXC_COLUMN_GROUP) * vxc_weight_parts(w),
                          vec16, w->dtype);
}

vxc_status vxc_pack_weights(vxc_context *ctx, const vxc_plain_weights *plain,
                            const vxc_packed_weights *weights) {
    const vxc_tensor *packed = &weights->packed;
    if (vxc_is_channelwise(weights))
        return vxc_copy_rows(ctx, &plain->values, NULL, vxc_exactly(packed->rows), packed);
    if (!vxc_on_gpu(ctx)) return vxc_pack_panels(ctx, plain, weights);
    vxc_pack_args args = {*plain, *weights};
    if (weights->path != VXC_PATH_EXPLICIT)
        return vxc_pack_fused(ctx, &args, packed->rows / vxc_weight_parts(weights));
    return vxc_pack_explicit(ctx, &args, vxc_item_count(packed->rows, packed->channels), weights->dtype);
}

vxc_status vxc_begin_conv(vxc_context *ctx, vxc_conv_problem *problem, vxc_layout *scratch) {
    bool pack = problem->plain.values.data != NULL;
    if (pack) vxc_reserve_weights(ctx, &problem->weights, scratch);
    VXC_TRY(vxc_scratch(ctx, scratch));
    return pack ? vxc_pack_weights(ctx, &problem->plain, &problem->weights) : VXC_OK;
}

vxc_status vxc_run_epilogue(vxc_context *ctx, const vxc_tensor *sums, vxc_rows rows,
                            const vxc_epilogue_args *epilogue) {
    vxc_epilogue_loop_args args = {*sums, rows, *epilogue};
    return vxc_epilogue_loop(ctx, &args, vxc_item_count(rows.bound, epilogue->out.channels),
                             epilogue->out.dtype);
}

void vxc_reserve_vec16s(vxc_tensor *in, vxc_rows rows, vxc_layout *scratch) {
    uint64_t size = (uint64_t)vxc_element_size(in->dtype);
    uint64_t misfit = (uintptr_t)in->data | (uint64_t)(in->stride | in->channels) * size;
    if (misfit % VXC_VEC16_BYTES || (uint64_t)in->stride > INT32_MAX / size)
        vxc_layout_tensor(scratch, in, rows.bound, vxc_round_up(in->channels, vec16_channels(in->dtype)),
                          in->dtype);
}

vxc_status vxc_fill_vec16s(vxc_context *ctx, const vxc_tensor *original, vxc_rows rows,
                           const vxc_tensor *in) {
    return in->data == original->data ? VXC_OK : vxc_copy_rows(ctx, original, NULL, rows, in);
}

#if VXC_CUDA

static vxc_status run_fused(vxc_context *ctx, vxc_conv_problem *problem) {
    vxc_tensor in = problem->in;
    vxc_tiling tiling = vxc_choose_tiling(&ctx->gpu, &problem->weights, &problem->schedule);
    vxc_streamk *streamk = &tiling.streamk;
    vxc_layout scratch = {0};
    vxc_reserve_vec16s(&problem->in, problem->in_rows, &scratch);
    /* A context's work runs in order, and can share the map's flags. The caller's graphs may not. */
    bool own_flags = streamk->grain && ctx->capture && !ctx->in_frame;
    streamk->flags = problem->schedule.flags;
    if (own_flags) VXC_LAYOUT_ADD(&scratch, streamk->flags, VXC_STREAMK_FLAGS);
    if (streamk->grain)
        vxc_layout_add(&scratch, &streamk->sums, tiling.blocks * VXC_TILE_ROWS * tiling.width,
                       vxc_dtype_size(vxc_sum_type(in.dtype)));
    VXC_TRY(vxc_begin_conv(ctx, problem, &scratch));
    VXC_TRY(vxc_fill_vec16s(ctx, &in, problem->in_rows, &problem->in));
    if (own_flags) VXC_TRY(vxc_zero(ctx, streamk->flags, VXC_STREAMK_FLAGS * sizeof *streamk->flags));

#if VXC_WGMMA
    if (problem->weights.path == VXC_PATH_FUSED_WGMMA) return vxc_conv_wgmma(ctx, problem, &tiling);
#endif
    if (problem->weights.path == VXC_PATH_FUSED_MMA) return vxc_conv_mma(ctx, problem, &tiling);
    return vxc_conv_fma(ctx, problem, &tiling);
}

#endif

/* A group is a convolution of its own, on some columns of every tensor. */
static vxc_status run_group(vxc_context *ctx, vxc_conv_problem p, int64_t group) {
    vxc_packed_weights *w = &p.weights;
    int64_t plain_channels = p.plain.values.channels / w->groups;
    int64_t packed_rows = w->packed.rows / w->groups;
    p.plain.values = vxc_tensor_columns(p.plain.values, group * plain_channels, plain_channels);
    if (w->packed.data) w->packed = vxc_row_range(w->packed, group * packed_rows, packed_rows);
    w->groups = 1;
    p.in = vxc_tensor_columns(p.in, group * w->in_channels, w->in_channels);
    vxc_tensor *by_output[] = {&p.epilogue.scale, &p.epilogue.bias, &p.epilogue.residual, &p.epilogue.out};
    for (int i = 0; i < 4; i++)
        *by_output[i] = vxc_tensor_columns(*by_output[i], group * w->out_channels, w->out_channels);

    if (!vxc_on_gpu(ctx)) return vxc_conv_cpu(ctx, &p);
    return w->path == VXC_PATH_EXPLICIT ? vxc_conv_explicit(ctx, &p) : VXC_IF_CUDA(run_fused(ctx, &p));
}

static vxc_status run_groups(vxc_context *ctx, const vxc_conv_problem *problem) {
    const vxc_block *mark = ctx->scratch;
    for (int64_t group = 0; group < problem->weights.groups; group++) {
        VXC_TRY(run_group(ctx, *problem, group));
        vxc_scratch_rewind(ctx, mark);
    }
    return VXC_OK;
}

/* Computes into scratch whose rows are aligned, and copies that. */
static vxc_status run_groups_aside(vxc_context *ctx, vxc_conv_problem p) {
    vxc_tensor out = p.epilogue.out;
    vxc_layout scratch = {0};
    vxc_layout_tensor(&scratch, &p.epilogue.out, p.schedule.out.bound,
                      vxc_round_up(out.channels, VXC_VECTOR_WIDTH), out.dtype);
    p.epilogue.out.channels = out.channels;
    VXC_TRY(vxc_scratch(ctx, &scratch));
    VXC_TRY(run_groups(ctx, &p));
    return vxc_copy_rows(ctx, &p.epilogue.out, NULL, p.schedule.out, &out);
}

vxc_status vxc_run_conv(vxc_context *ctx, const vxc_conv_problem *problem) {
    if (vxc_is_channelwise(&problem->weights))
        return vxc_channelwise(ctx, problem, vxc_walk_count(&problem->schedule, problem->in.channels),
                               problem->in.dtype);
    /* Were a later group to fail, a second try would add the earlier ones to an output in place twice. */
    const vxc_epilogue_args *epilogue = &problem->epilogue;
    bool aside = epilogue->residual.data == epilogue->out.data && problem->weights.groups > 1;
    /* An unaligned output takes longer to store element by element than to copy. */
    aside |= vxc_on_gpu(ctx) && problem->schedule.tiles > ctx->gpu.multiprocessors &&
             !epilogue->residual.data && vxc_stores_slowly(&epilogue->out);
    return aside ? run_groups_aside(ctx, *problem) : run_groups(ctx, problem);
}
