/* The row-wise work of plans that no public call offers. The model has checked all shapes. */
#include "coords/rowmap/rowmap.h"
#include "kernels/rowwise/chain_loops.h"
#include "kernels/rowwise/channel_loops.h"
#include "kernels/rowwise/select_loops.h"
#include "ops/plan_support.h"

static vxc_status run_along_channels(vxc_context *ctx, vxc_rows rows, const vxc_link *link,
                                     const vxc_tensor *in, const vxc_tensor *out) {
    const int32_t bits = vxc_team_bits(vxc_on_gpu(ctx), in->channels);
    vxc_along_channels_args args = {link->function, link->alpha, link->epsilon, *in, *out, rows, bits};
    return vxc_along_channels(ctx, &args, rows.bound << bits, in->dtype);
}

static vxc_status compute(vxc_context *ctx, const vxc_coords *set, const vxc_link *links, int32_t count,
                          const vxc_tensor *in, const vxc_tensor *out) {
    vxc_run_chain_args args = {.in = *in, .out = *out, .count = count};
    args.rows = set ? vxc_set_rows(set) : vxc_exactly(out->rows);
    const vxc_function_kind kind =
        links->kind == VXC_LINK_FUNCTION ? vxc_kind_of(links->function) : VXC_UNARY;
    if (kind == VXC_TO_ONE_CHANNEL || kind == VXC_TO_EACH_CHANNEL)
        return run_along_channels(ctx, args.rows, links, in, out);
    for (int32_t n = 0; n < count; n++) {
        args.links[n] = links[n];
        args.indices[n] = links[n].map ? links[n].map->targets : NULL;
    }
    return vxc_run_chain(ctx, &args, vxc_item_count(args.rows.bound, out->channels), out->dtype);
}

vxc_status vxc_private_compute_rows(vxc_context *ctx, const vxc_coords *set, const vxc_link *links,
                                    int32_t count, const vxc_tensor *in, const vxc_tensor *out) {
    VXC_RETURN_IN_SCOPE(ctx, compute(ctx, set, links, count, in, out));
}

static vxc_status mark_best(vxc_context *ctx, vxc_select_args *args) {
    vxc_sort *sort = &args->sort;
    VXC_TRY(vxc_sort_by_score(ctx, args->scores, args->rows, args->batch_size, &(vxc_layout){0}, sort));
    VXC_TRY(vxc_key_batch_items(ctx, args, sort->count));
    VXC_TRY(vxc_sort_run(ctx, sort));
    return vxc_mark_best(ctx, args, sort->count);
}

vxc_status vxc_private_select(vxc_context *ctx, const vxc_coords *set, vxc_operand scores, int64_t k,
                              const vxc_tensor *ks, const vxc_tensor *mask) {
    vxc_select_args args = {.scores = {*scores.features, scores.map ? scores.map->targets : NULL},
                            .points = set->table.points,
                            .rows = vxc_set_rows(set),
                            .batch_size = set->info.batch_size,
                            .k = k,
                            .ks = *ks,
                            .mask = *mask};
    VXC_RETURN_IN_SCOPE(ctx, k ? mark_best(ctx, &args) : vxc_mark_nonzero(ctx, &args, args.rows.bound));
}
