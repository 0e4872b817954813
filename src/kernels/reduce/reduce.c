#include "kernels/reduce/reduce.h"

#include "kernels/reduce/reduce_loops.h"

static vxc_status fill_level(vxc_context *ctx, vxc_reduce_args *args, bool moments) {
    enum { ITEMS_PER_SM = 8192 };
    const vxc_tensor *values = &args->terms.a.values;
    int64_t chunks = args->partials[args->levels].rows;
    args->item_step = vxc_item_count(chunks, args->out.channels);
    if (vxc_on_gpu(ctx))
        args->item_step = vxc_min(args->item_step, (int64_t)ctx->gpu.multiprocessors * ITEMS_PER_SM);
    if (!moments || args->levels) return vxc_reduce_chunks(ctx, args, args->item_step, values->dtype);
    return (args->terms.b.values.data ? vxc_four_chunk_moments : vxc_two_chunk_moments)(
        ctx, args, vxc_item_count(chunks, values->channels), values->dtype);
}

static vxc_status reduce(vxc_context *ctx, vxc_reduce_args args, bool moments) {
    vxc_dtype dtype = args.terms.a.values.dtype;
    vxc_layout scratch = {0};
    int32_t levels = 0;
    for (int64_t chunks = args.segments.entries.bound >> VXC_CHUNK_BITS;
         chunks && levels < VXC_REDUCE_LEVELS && args.reduction != VXC_REDUCE_FIRST;
         chunks >>= VXC_CHUNK_BITS)
        vxc_layout_tensor(&scratch, &args.partials[levels++], chunks, args.out.channels,
                          vxc_real_type(ctx, dtype));
    VXC_TRY(vxc_scratch(ctx, &scratch));
    for (; args.levels < levels; args.levels++) VXC_TRY(fill_level(ctx, &args, moments));
    int64_t items = vxc_item_count(args.rows.bound, args.out.channels);
    enum { LONG_SEGMENT = 256 };
    if (vxc_on_gpu(ctx) && args.segments.entries.bound >= LONG_SEGMENT * args.rows.bound)
        return (moments ? vxc_moment_long_rows : vxc_reduce_long_rows)(ctx, &args, items * VXC_RUN_TEAM,
                                                                       dtype);
    return (moments ? vxc_moment_rows : vxc_reduce_rows)(ctx, &args, items, dtype);
}

vxc_status vxc_reduce_segments(vxc_context *ctx, const vxc_segments *segments, vxc_reduction reduction,
                               const vxc_terms *terms, vxc_rows rows, const vxc_tensor *out) {
    vxc_reduce_args args = {
        .segments = *segments, .reduction = reduction, .terms = *terms, .out = *out, .rows = rows};
    return reduce(ctx, args, false);
}

vxc_status vxc_take_moments(vxc_context *ctx, const vxc_segments *segments, const vxc_terms *terms,
                            vxc_rows rows, const vxc_tensor *out) {
    vxc_reduce_args args = {
        .segments = *segments, .reduction = VXC_REDUCE_SUM, .terms = *terms, .out = *out, .rows = rows};
    return reduce(ctx, args, true);
}
