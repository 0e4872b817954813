#include "kernels/rowwise/rank_loops.h"

vxc_status vxc_sort_by_score(vxc_context *ctx, vxc_factor scores, vxc_rows rows, int64_t last_group,
                             vxc_layout *scratch, vxc_sort *sort) {
    enum { WORD = 32 };
    vxc_sort by_group = {.count = rows.bound * scores.values.channels, .bits = 1};
    while (last_group >> by_group.bits) by_group.bits++;
    *sort = (vxc_sort){.count = by_group.count, .bits = WORD};
    VXC_TRY(vxc_sort_prepare(ctx, sort));
    if (last_group) VXC_TRY(vxc_sort_prepare(ctx, &by_group));
    if (by_group.temp_bytes > sort->temp_bytes) sort->temp_bytes = by_group.temp_bytes;
    VXC_LAYOUT_ADD(scratch, sort->keys, sort->count);
    VXC_LAYOUT_ADD(scratch, sort->sorted_keys, sort->count);
    VXC_LAYOUT_ADD(scratch, sort->values, sort->count);
    VXC_LAYOUT_ADD(scratch, sort->sorted_values, sort->count);
    VXC_LAYOUT_ADD(scratch, sort->temp, (int64_t)sort->temp_bytes);
    VXC_TRY(vxc_scratch(ctx, scratch));
    vxc_rank_args args = {scores, rows, *sort, scores.values.dtype == VXC_F64 ? 0 : WORD, true};
    for (; args.shift <= WORD; args.shift += WORD, args.is_first_pass = false) {
        VXC_TRY(vxc_key_scores(ctx, &args, sort->count));
        VXC_TRY(vxc_sort_run(ctx, sort));
    }
    sort->bits = by_group.bits;
    return VXC_OK;
}
