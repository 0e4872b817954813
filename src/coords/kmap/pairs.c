#include <stdlib.h>

#include "coords/kmap/kmap.h"
#include "coords/kmap/pair_loops.h"

static vxc_status build(vxc_context *ctx, const vxc_kmap *map, vxc_block **home, vxc_pairs *pairs) {
    vxc_pairs_args args = {.schedule = map->schedule};
    int64_t volume = map->schedule.volume;
    int64_t runs = volume * map->schedule.tiles * VXC_TILE_RUNS;
    /* At one offset no row occurs twice, on either side. */
    int64_t most = volume * vxc_min(map->in->bound, map->out->bound);
    VXC_ENSURE(most <= INT32_MAX && runs < INT32_MAX, VXC_ERR_RANGE,
               "the map's %" PRId64 " offsets times its %" PRId64 " rows are too many for a list of pairs",
               volume, map->out->bound);
    args.pairs.offsets = (vxc_segments){.entries = vxc_exactly(most), .count = volume};
    vxc_layout lists = {0};
    VXC_LAYOUT_ADD(&lists, args.pairs.offsets.starts, volume + 1);
    VXC_LAYOUT_ADD(&lists, args.pairs.in_rows, most);
    VXC_LAYOUT_ADD(&lists, args.pairs.out_rows, most);
    VXC_TRY(vxc_allocate(ctx, &lists, home));

    vxc_scan scan = {.count = runs + 1};
    VXC_TRY(vxc_scan_prepare(ctx, &scan));
    vxc_layout scratch = {0};
    VXC_LAYOUT_ADD(&scratch, scan.values, scan.count);
    VXC_LAYOUT_ADD(&scratch, scan.temp, (int64_t)scan.temp_bytes);
    const vxc_block *mark = ctx->scratch;
    VXC_TRY(vxc_scratch(ctx, &scratch));
    args.runs = scan.values;
    VXC_TRY(vxc_zero(ctx, args.runs, (size_t)scan.count * sizeof *args.runs));
    VXC_TRY(vxc_count_runs(ctx, &args, runs));
    VXC_TRY(vxc_scan_run(ctx, &scan));
    VXC_TRY(vxc_write_pairs(ctx, &args, runs));
    vxc_scratch_rewind(ctx, mark);
    *pairs = args.pairs;
    return VXC_OK;
}

vxc_status vxc_kmap_pairs(vxc_context *ctx, vxc_kmap *map, vxc_pairs *pairs) {
    if (!map->schedule.queue) map->pairs = vxc_identity_pairs(vxc_set_rows(map->out));
    if (map->schedule.queue && !map->pairs.offsets.starts) {
        if (ctx->capture != map->origin.capture) return build(ctx, map, &ctx->scratch, pairs);
        vxc_status status = build(ctx, map, &map->pair_memory, &map->pairs);
        if (status != VXC_OK) {
            vxc_free_blocks(ctx, &map->pair_memory);
            return status;
        }
    }
    *pairs = map->pairs;
    return VXC_OK;
}

vxc_status vxc_kmap_fetch_starts(vxc_context *ctx, vxc_kmap *map) {
    if (map->host_starts) return VXC_OK;
    VXC_ENSURE(!ctx->capture, VXC_ERR_CAPTURE,
               "the map's pair counts must be fetched by a wait, which a graph capture does not allow");
    vxc_pairs pairs;
    VXC_TRY(vxc_kmap_pairs(ctx, map, &pairs));
    if (!pairs.offsets.starts) VXC_TRY(vxc_set_resolve(map->out));
    size_t count = (size_t)map->schedule.volume + 1;
    int32_t *starts = calloc(count, sizeof *starts);
    VXC_REQUIRE_HOST_MEMORY(starts);
    starts[1] = (int32_t)map->out->bound;
    vxc_status status =
        pairs.offsets.starts ? vxc_fetch(ctx, starts, pairs.offsets.starts, count * sizeof *starts) : VXC_OK;
    if (status == VXC_OK)
        map->host_starts = starts;
    else
        free(starts);
    return status;
}
