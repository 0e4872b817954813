#include "kernels/reduce.h"

#include "kernels/reduce_loops.h"

vxc_status vxc_reduce_segments(vxc_context *ctx, const vxc_segments *segments, vxc_reduction reduction,
                               const vxc_terms *terms, vxc_rows rows, const vxc_tensor *out) {
    vxc_reduce_args args = {
        .segments = *segments, .reduction = reduction, .terms = *terms, .out = *out, .rows = rows};
    vxc_dtype dtype = terms->a.values.dtype;
    vxc_layout scratch = {0};
    int32_t levels = 0;
    for (int64_t chunks = segments->entries.bound >> VXC_CHUNK_BITS;
         chunks && levels < VXC_REDUCE_LEVELS && reduction != VXC_REDUCE_FIRST; chunks >>= VXC_CHUNK_BITS)
        vxc_layout_tensor(&scratch, &args.partials[levels++], chunks, out->channels,
                          vxc_real_type(ctx, dtype));
    VXC_TRY(vxc_scratch(ctx, &scratch));
    for (; args.levels < levels; args.levels++)
        VXC_TRY(vxc_reduce_chunks(ctx, &args, vxc_item_count(args.partials[args.levels].rows, out->channels),
                                  dtype));
    return vxc_reduce_rows(ctx, &args, vxc_item_count(rows.bound, out->channels), dtype);
}
