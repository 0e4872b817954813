#include "kernels/conv.h"

#include "kernels/conv_loops.h"
#include "kernels/conv_panels.h"
#include "kernels/copy_loops.h"

static int64_t piece_channels(vxc_dtype dtype) { return VXC_PIECE_BYTES / vxc_element_size(dtype); }

void vxc_reserve_weights(const vxc_context *ctx, vxc_packed_weights *w, vxc_layout *layout) {
    int64_t matrices = w->groups * w->volume;
    int64_t piece = piece_channels(w->dtype);
    if (vxc_is_channelwise(w))
        vxc_layout_tensor(layout, &w->packed, w->volume, w->groups, w->dtype);
    else if (!vxc_on_gpu(ctx))
        vxc_reserve_panels(w, layout);
    else if (w->path == VXC_PATH_EXPLICIT)
        vxc_layout_tensor(layout, &w->packed, matrices * w->in_channels, w->out_channels, w->dtype);
    else
        vxc_layout_tensor(layout, &w->packed,
                          matrices * vxc_ceil_div(w->in_channels, piece) *
                              vxc_round_up(w->out_channels, VXC_COLUMN_GROUP),
                          piece, w->dtype);
}

vxc_status vxc_pack_weights(vxc_context *ctx, const vxc_plain_weights *plain,
                            const vxc_packed_weights *weights) {
    const vxc_tensor *packed = &weights->packed;
    if (vxc_is_channelwise(weights))
        return vxc_copy_rows(ctx, &plain->values, NULL, vxc_exactly(packed->rows), packed);
    if (!vxc_on_gpu(ctx)) return vxc_pack_panels(ctx, plain, weights);
    vxc_pack_args args = {*plain, *weights};
    if (weights->path != VXC_PATH_EXPLICIT) return vxc_pack_fused(ctx, &args, packed->rows);
    return vxc_pack_explicit(ctx, &args, vxc_item_count(packed->rows, packed->channels), weights->dtype);
}

vxc_status vxc_begin_product(vxc_context *ctx, vxc_product *product, vxc_layout *scratch) {
    bool pack = product->plain.values.data != NULL;
    if (pack) vxc_reserve_weights(ctx, &product->weights, scratch);
    VXC_TRY(vxc_scratch(ctx, scratch));
    return pack ? vxc_pack_weights(ctx, &product->plain, &product->weights) : VXC_OK;
}

vxc_status vxc_finish_rows(vxc_context *ctx, const vxc_tensor *sums, vxc_rows rows,
                           const vxc_finish *finish) {
    vxc_finish_args args = {*sums, rows, *finish};
    return vxc_finish_sums(ctx, &args, vxc_item_count(rows.bound, finish->out.channels), finish->out.dtype);
}

void vxc_reserve_pieces(vxc_tensor *in, vxc_rows rows, vxc_layout *scratch) {
    uint64_t size = (uint64_t)vxc_element_size(in->dtype);
    uint64_t misfit = (uintptr_t)in->data | (uint64_t)(in->stride | in->channels) * size;
    if (misfit % VXC_PIECE_BYTES || (uint64_t)in->stride > INT32_MAX / size)
        vxc_layout_tensor(scratch, in, rows.bound, vxc_round_up(in->channels, piece_channels(in->dtype)),
                          in->dtype);
}

vxc_status vxc_fill_pieces(vxc_context *ctx, const vxc_tensor *original, vxc_rows rows,
                           const vxc_tensor *in) {
    return in->data == original->data ? VXC_OK : vxc_copy_rows(ctx, original, NULL, rows, in);
}

#if VXC_CUDA

static vxc_status run_fused(vxc_context *ctx, vxc_product *product) {
    vxc_tensor in = product->in;
    vxc_tiling tiling = vxc_choose_tiling(&ctx->gpu, &product->weights, &product->schedule);
    vxc_handover *handover = &tiling.handover;
    vxc_layout scratch = {0};
    vxc_reserve_pieces(&product->in, product->in_rows, &scratch);
    /* A context's work runs in order, and can share the map's flags. The caller's graphs may not. */
    bool own_flags = handover->grain && ctx->capture && !ctx->in_frame;
    handover->flags = product->schedule.flags;
    if (own_flags) VXC_LAYOUT_ADD(&scratch, handover->flags, VXC_HANDOVER_FLAGS);
    if (handover->grain)
        vxc_layout_add(&scratch, &handover->sums, tiling.blocks * VXC_TILE_ROWS * tiling.width,
                       vxc_dtype_size(vxc_sum_type(in.dtype)));
    VXC_TRY(vxc_begin_product(ctx, product, &scratch));
    VXC_TRY(vxc_fill_pieces(ctx, &in, product->in_rows, &product->in));
    if (own_flags) VXC_TRY(vxc_zero(ctx, handover->flags, VXC_HANDOVER_FLAGS * sizeof *handover->flags));

#if VXC_WGMMA
    if (product->weights.path == VXC_PATH_FUSED_WGMMA) return vxc_product_wgmma(ctx, product, &tiling);
#endif
    if (product->weights.path == VXC_PATH_FUSED_MMA) return vxc_product_mma(ctx, product, &tiling);
    return vxc_product_fma(ctx, product, &tiling);
}

#endif

/* A group is a product of its own, on some columns of every tensor. */
static vxc_status run_group(vxc_context *ctx, vxc_product p, int64_t group) {
    vxc_packed_weights *w = &p.weights;
    int64_t plain_channels = p.plain.values.channels / w->groups;
    int64_t packed_rows = w->packed.rows / w->groups;
    p.plain.values = vxc_tensor_columns(p.plain.values, group * plain_channels, plain_channels);
    if (w->packed.data) w->packed = vxc_row_range(w->packed, group * packed_rows, packed_rows);
    w->groups = 1;
    p.in = vxc_tensor_columns(p.in, group * w->in_channels, w->in_channels);
    vxc_tensor *by_output[] = {&p.finish.scale, &p.finish.bias, &p.finish.residual, &p.finish.out};
    for (int i = 0; i < 4; i++)
        *by_output[i] = vxc_tensor_columns(*by_output[i], group * w->out_channels, w->out_channels);

    if (!vxc_on_gpu(ctx)) return vxc_product_cpu(ctx, &p);
    return w->path == VXC_PATH_EXPLICIT ? vxc_product_explicit(ctx, &p) : VXC_IF_CUDA(run_fused(ctx, &p));
}

static vxc_status run_groups(vxc_context *ctx, const vxc_product *product) {
    const vxc_block *mark = ctx->scratch;
    for (int64_t group = 0; group < product->weights.groups; group++) {
        VXC_TRY(run_group(ctx, *product, group));
        vxc_scratch_rewind(ctx, mark);
    }
    return VXC_OK;
}

/* For an output that is its own residual: were a later group to fail, a second try would add the earlier ones
 * twice. */
static vxc_status run_groups_aside(vxc_context *ctx, vxc_product p) {
    vxc_tensor out = p.finish.out;
    vxc_layout scratch = {0};
    vxc_layout_tensor(&scratch, &p.finish.out, p.schedule.out.bound, out.channels, out.dtype);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    VXC_TRY(run_groups(ctx, &p));
    return vxc_copy_rows(ctx, &p.finish.out, NULL, p.schedule.out, &out);
}

vxc_status vxc_run_product(vxc_context *ctx, const vxc_product *product) {
    if (vxc_is_channelwise(&product->weights))
        return vxc_channelwise(ctx, product,
                               vxc_item_count(product->schedule.tiles * VXC_TILE_ROWS, product->in.channels),
                               product->in.dtype);
    bool in_place = product->finish.residual.data == product->finish.out.data;
    return in_place && product->weights.groups > 1 ? run_groups_aside(ctx, *product)
                                                   : run_groups(ctx, product);
}
