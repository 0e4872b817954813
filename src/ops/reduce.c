/* Moving features along a row map, in both directions. */
#include "kernels/reduce/reduce.h"
#include "coords/rowmap/rowmap.h"
#include "kernels/common/copy_loops.h"
#include "kernels/rowwise/spread_loops.h"

static vxc_status check_reduction(vxc_context *ctx, const vxc_rowmap *map, vxc_reduction reduction) {
    VXC_TRY(vxc_check_rowmap(ctx, map));
    VXC_REQUIRE((uint32_t)reduction <= VXC_REDUCE_MAX, "reduction is %d, no vxc_reduction", (int)reduction);
    VXC_REQUIRE(!map->corner_bits || reduction == VXC_REDUCE_SUM,
                "reduction is %d, but a weighted map takes VXC_REDUCE_SUM only", (int)reduction);
    return VXC_OK;
}

static vxc_status check_move(vxc_context *ctx, const char *in_name, const vxc_tensor *in, vxc_extent from,
                             const char *out_name, const vxc_tensor *out, vxc_extent to) {
    VXC_TRY(vxc_check_tensor(ctx, in_name, in, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_TRY(vxc_check_like(ctx, out_name, out, in_name, in, VXC_ANY, in->channels));
    VXC_TRY(vxc_check_extent_rows(in_name, in, from));
    VXC_TRY(vxc_check_extent_rows(out_name, out, to));
    return vxc_check_apart(out_name, out, in_name, in, false);
}

static vxc_status to_items(vxc_context *ctx, const vxc_rowmap *map, const vxc_tensor *in,
                           const vxc_tensor *out) {
    vxc_rows items = vxc_extent_rows(map->from);
    if (!items.bound || !out->channels) return VXC_OK;
    if (!map->corner_bits) return vxc_copy_rows(ctx, in, map->targets, items, out);
    vxc_blend_args args = {*in, *out, map->targets, map->weights, map->corner_bits};
    return vxc_blend(ctx, &args, vxc_item_count(items.bound, out->channels), out->dtype);
}

static vxc_status gather(vxc_context *ctx, const vxc_rowmap *map, const vxc_tensor *in,
                         const vxc_tensor *out) {
    VXC_TRY(vxc_check_rowmap(ctx, map));
    VXC_TRY(check_move(ctx, "in", in, map->to, "out", out, map->from));
    return to_items(ctx, map, in, out);
}

vxc_status vxc_gather(vxc_context *ctx, const vxc_rowmap *map, const vxc_tensor *in, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, gather(ctx, map, in, out));
}

static vxc_status reduce(vxc_context *ctx, vxc_rowmap *map, vxc_reduction reduction, const vxc_tensor *in,
                         const vxc_tensor *out) {
    VXC_TRY(check_reduction(ctx, map, reduction));
    VXC_TRY(check_move(ctx, "in", in, map->from, "out", out, map->to));
    vxc_rows rows = vxc_extent_rows(map->to);
    if (!rows.bound || !out->channels) return VXC_OK;
    vxc_segments segments;
    VXC_TRY(vxc_rowmap_segments(ctx, map, &segments));
    vxc_terms terms = {.a.values = *in, .weights = map->weights, .item_shift = map->corner_bits};
    return vxc_reduce_segments(ctx, &segments, reduction, &terms, rows, out);
}

vxc_status vxc_reduce(vxc_context *ctx, vxc_rowmap *map, vxc_reduction reduction, const vxc_tensor *in,
                      const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, reduce(ctx, map, reduction, in, out));
}

static vxc_status find_winners(vxc_context *ctx, vxc_rows rows, int64_t work, vxc_spread_args *args) {
    const vxc_tensor *in = &args->in;
    int64_t elements = rows.bound * vxc_padded_width(in->channels);
    vxc_layout scratch = {0};
    VXC_LAYOUT_ADD(&scratch, args->winners, elements);
    vxc_layout_tensor(&scratch, &args->maxima, rows.bound, in->channels, in->dtype);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    VXC_TRY(vxc_zero(ctx, args->winners, (size_t)elements * sizeof *args->winners));
    VXC_TRY(vxc_reduce_segments(ctx, &args->segments, VXC_REDUCE_MAX, &(vxc_terms){.a.values = *in}, rows,
                                &args->maxima));
    return vxc_elect_maxima(ctx, args, work, in->dtype);
}

static vxc_status reduce_backward(vxc_context *ctx, vxc_rowmap *map, vxc_reduction reduction,
                                  const vxc_tensor *in, const vxc_tensor *grad_out,
                                  const vxc_tensor *grad_in) {
    VXC_TRY(check_reduction(ctx, map, reduction));
    VXC_TRY(check_move(ctx, "grad_out", grad_out, map->to, "grad_in", grad_in, map->from));
    vxc_spread_args args = {
        .reduction = reduction, .targets = map->targets, .grad_out = *grad_out, .grad_in = *grad_in};
    if (reduction == VXC_REDUCE_MAX) {
        VXC_TRY(check_move(ctx, "in", in, map->from, "grad_in", grad_in, map->from));
        args.in = *in;
    }
    vxc_rows rows = vxc_extent_rows(map->to);
    int64_t work = vxc_item_count(vxc_extent_rows(map->from).bound, grad_in->channels);
    if (reduction == VXC_REDUCE_SUM || !rows.bound || !work) return to_items(ctx, map, grad_out, grad_in);
    VXC_TRY(vxc_rowmap_segments(ctx, map, &args.segments));
    if (reduction == VXC_REDUCE_MAX) VXC_TRY(find_winners(ctx, rows, work, &args));
    return vxc_spread(ctx, &args, work, grad_in->dtype);
}

vxc_status vxc_reduce_backward(vxc_context *ctx, vxc_rowmap *map, vxc_reduction reduction,
                               const vxc_tensor *in, const vxc_tensor *grad_out, const vxc_tensor *grad_in) {
    VXC_RETURN_CALL(ctx, ctx, reduce_backward(ctx, map, reduction, in, grad_out, grad_in));
}
