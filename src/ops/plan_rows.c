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

static vxc_status sort_by(vxc_context *ctx, vxc_select_args *args, vxc_select_key key, int32_t bits) {
    args->key = key;
    args->sort.bits = bits;
    VXC_TRY(vxc_key_scores(ctx, args, args->sort.count));
    args->is_first_pass = false;
    return vxc_sort_run(ctx, &args->sort);
}

static vxc_status mark_best(vxc_context *ctx, vxc_select_args *args) {
    enum { WORD = 32 };
    vxc_sort *sort = &args->sort, by_item = {.count = args->rows.bound, .bits = 1};
    while (args->batch_size >> by_item.bits) by_item.bits++;
    *sort = (vxc_sort){.count = by_item.count, .bits = WORD};
    VXC_TRY(vxc_sort_prepare(ctx, sort));
    VXC_TRY(vxc_sort_prepare(ctx, &by_item));
    if (by_item.temp_bytes > sort->temp_bytes) sort->temp_bytes = by_item.temp_bytes;
    vxc_layout scratch = {0};
    VXC_LAYOUT_ADD(&scratch, sort->keys, sort->count);
    VXC_LAYOUT_ADD(&scratch, sort->sorted_keys, sort->count);
    VXC_LAYOUT_ADD(&scratch, sort->values, sort->count);
    VXC_LAYOUT_ADD(&scratch, sort->sorted_values, sort->count);
    VXC_LAYOUT_ADD(&scratch, sort->temp, (int64_t)sort->temp_bytes);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    args->is_first_pass = true;
    if (args->scores.values.dtype == VXC_F64) VXC_TRY(sort_by(ctx, args, VXC_KEY_LOW_WORD, WORD));
    VXC_TRY(sort_by(ctx, args, VXC_KEY_HIGH_WORD, WORD));
    VXC_TRY(sort_by(ctx, args, VXC_KEY_BATCH_ITEM, by_item.bits));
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
