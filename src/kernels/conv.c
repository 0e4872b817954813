#include "kernels/conv.h"

#include "kernels/conv_loops.h"
#include "kernels/copy_loops.h"

static int64_t piece_channels(vxc_dtype dtype) { return VXC_PIECE_BYTES / vxc_element_size(dtype); }

void vxc_reserve_weights(const vxc_context *ctx, vxc_packed_weights *w, vxc_layout *layout) {
    if (w->path == VXC_PATH_EXPLICIT)
        vxc_layout_tensor(layout, &w->packed, w->volume * w->in_channels, w->out_channels,
                          vxc_on_gpu(ctx) ? w->dtype : vxc_sum_type(w->dtype));
    else
        vxc_layout_tensor(layout, &w->packed,
                          w->volume * vxc_ceil_div(w->in_channels, piece_channels(w->dtype)) *
                              vxc_round_up(w->out_channels, VXC_COLUMN_GROUP),
                          piece_channels(w->dtype), w->dtype);
}

vxc_status vxc_pack_weights(vxc_context *ctx, const vxc_tensor *plain, const vxc_packed_weights *weights) {
    const vxc_tensor *packed = &weights->packed;
    if (weights->path == VXC_PATH_EXPLICIT)
        return vxc_copy_rows(ctx, plain, NULL, vxc_exactly(packed->rows), packed);
    vxc_pack_args args = {*plain, *weights};
    return vxc_pack_fused(ctx, &args, packed->rows);
}

vxc_status vxc_begin_product(vxc_context *ctx, vxc_product *product, vxc_layout *scratch) {
    if (product->plain_weights) vxc_reserve_weights(ctx, &product->weights, scratch);
    VXC_TRY(vxc_scratch(ctx, scratch));
    return product->plain_weights ? vxc_pack_weights(ctx, product->plain_weights, &product->weights) : VXC_OK;
}

vxc_status vxc_finish_rows(vxc_context *ctx, const vxc_tensor *sums, vxc_rows rows,
                           const vxc_finish *finish) {
    vxc_finish_args args = {*sums, rows, *finish};
    return vxc_finish_sums(ctx, &args, vxc_item_count(rows.bound, finish->out.channels), finish->out.dtype);
}

#if VXC_CUDA

static bool has_whole_pieces(const vxc_tensor *in) {
    uint64_t misfit = (uintptr_t)in->data | (uint64_t)(in->stride | in->channels) * vxc_dtype_size(in->dtype);
    return misfit % VXC_PIECE_BYTES == 0 && (uint64_t)in->stride <= UINT32_MAX / vxc_dtype_size(in->dtype);
}

static vxc_status run_fused(vxc_context *ctx, vxc_product *product) {
    vxc_tensor in = product->in;
    vxc_layout scratch = {0};
    bool stage = !has_whole_pieces(&in);
    if (stage)
        vxc_layout_tensor(&scratch, &product->in, product->in_rows.bound,
                          vxc_round_up(in.channels, piece_channels(in.dtype)), in.dtype);
    VXC_TRY(vxc_begin_product(ctx, product, &scratch));
    if (stage) VXC_TRY(vxc_copy_rows(ctx, &in, NULL, product->in_rows, &product->in));

    int32_t width = vxc_choose_tile_width(&ctx->gpu, &product->weights, product->schedule.tiles);
#if VXC_WGMMA
    if (product->weights.path == VXC_PATH_FUSED_WGMMA) return vxc_product_wgmma(ctx, product, width);
#endif
    if (product->weights.path == VXC_PATH_FUSED_MMA) return vxc_product_mma(ctx, product, width);
    return vxc_product_fma(ctx, product, width);
}

#endif

vxc_status vxc_run_product(vxc_context *ctx, vxc_product *product) {
    if (!vxc_on_gpu(ctx)) return vxc_product_cpu(ctx, product);
    if (product->weights.path == VXC_PATH_EXPLICIT) return vxc_product_explicit(ctx, product);
    return VXC_IF_CUDA(run_fused(ctx, product));
}
