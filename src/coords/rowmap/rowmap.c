#include "coords/rowmap/rowmap.h"

#include <stdlib.h>

#include "coords/read_loops.h"
#include "coords/rowmap/segment_loops.h"

vxc_status vxc_check_extent_rows(const char *name, const vxc_tensor *tensor, vxc_extent extent) {
    if (extent.set) return vxc_check_set_rows(name, tensor, extent.set);
    VXC_REQUIRE(tensor->rows == extent.rows, "%s has %" PRId64 " rows, but needs %" PRId64, name,
                tensor->rows, extent.rows);
    return VXC_OK;
}

vxc_status vxc_rowmap_new(vxc_context *ctx, vxc_extent from, int32_t corner_bits, vxc_rowmap **out) {
    int64_t entries = vxc_extent_rows(from).bound << corner_bits;
    VXC_ENSURE(entries <= VXC_MAX_ROWS, VXC_ERR_RANGE, "%" PRId64 " rows are more than VXC_MAX_ROWS",
               entries);
    vxc_rowmap *map = malloc(sizeof *map);
    VXC_REQUIRE_HOST_MEMORY(map);
    *map = (vxc_rowmap){
        .origin = vxc_origin_here(vxc_context_retain(ctx)), .from = from, .corner_bits = corner_bits};
    vxc_coords_retain(from.set);
    vxc_layout layout = {0};
    VXC_LAYOUT_ADD(&layout, map->targets, entries);
    VXC_LAYOUT_ADD(&layout, map->weights, corner_bits ? entries : 0);
    vxc_status status = vxc_allocate(ctx, &layout, &map->memory);
    if (status == VXC_OK)
        *out = map;
    else
        vxc_rowmap_release(map);
    return status;
}

void vxc_rowmap_release(vxc_rowmap *map) {
    if (!map) return;
    vxc_context *ctx = map->origin.ctx;
    vxc_enter_quietly(ctx);
    vxc_free_blocks(ctx, &map->memory);
    vxc_free_blocks(ctx, &map->segment_memory);
    vxc_coords_release(map->from.set);
    vxc_coords_release(map->to.set);
    free(map);
    vxc_context_release(ctx);
    vxc_leave(ctx, __func__, VXC_OK);
}

vxc_status vxc_check_rowmap(vxc_context *ctx, const vxc_rowmap *map) {
    VXC_REQUIRE_ARG(map);
    VXC_TRY(vxc_check_origin(ctx, "map", map->origin));
    if (map->from.set) VXC_TRY(vxc_check_set(ctx, "the set of the map's items", map->from.set));
    return map->to.set ? vxc_check_set(ctx, "the set of the map's rows", map->to.set) : VXC_OK;
}

static vxc_status build_segments(vxc_context *ctx, const vxc_rowmap *map, vxc_block **home,
                                 vxc_segments *out) {
    vxc_segment_args args = {
        .targets = map->targets,
        .segments = {.entries = vxc_rowmap_entries(map), .count = vxc_extent_rows(map->to).bound}};
    vxc_segments *segments = &args.segments;
    int64_t count = segments->entries.bound;
    int64_t rows = segments->count;
    vxc_layout kept = {0};
    VXC_LAYOUT_ADD(&kept, segments->order, count);
    VXC_LAYOUT_ADD(&kept, segments->starts, rows + 1);
    VXC_TRY(vxc_allocate(ctx, &kept, home));

    vxc_sort *sort = &args.sort;
    *sort = (vxc_sort){.count = count, .bits = 1, .sorted_values = segments->order};
    while (rows >> sort->bits) sort->bits++;
    VXC_TRY(vxc_sort_prepare(ctx, sort));
    vxc_layout scratch = {0};
    VXC_LAYOUT_ADD(&scratch, sort->keys, count);
    VXC_LAYOUT_ADD(&scratch, sort->sorted_keys, count);
    VXC_LAYOUT_ADD(&scratch, sort->values, count);
    VXC_LAYOUT_ADD(&scratch, sort->temp, (int64_t)sort->temp_bytes);
    const vxc_block *mark = ctx->scratch;
    VXC_TRY(vxc_scratch(ctx, &scratch));
    VXC_TRY(vxc_key_items(ctx, &args, count));
    VXC_TRY(vxc_sort_run(ctx, sort));
    VXC_TRY(vxc_find_starts(ctx, &args, rows + 1));
    vxc_scratch_rewind(ctx, mark);
    *out = *segments;
    return VXC_OK;
}

vxc_status vxc_rowmap_segments(vxc_context *ctx, vxc_rowmap *map, vxc_segments *segments) {
    if (!map->segments.starts && vxc_extent_rows(map->from).bound) {
        if (ctx->capture != map->origin.capture) return build_segments(ctx, map, &ctx->scratch, segments);
        vxc_status status = build_segments(ctx, map, &map->segment_memory, &map->segments);
        if (status != VXC_OK) {
            vxc_free_blocks(ctx, &map->segment_memory);
            return status;
        }
    }
    *segments = map->segments;
    return VXC_OK;
}

static vxc_status read_targets(const vxc_rowmap *map, const vxc_tensor *out) {
    vxc_context *ctx = map->origin.ctx;
    VXC_TRY(vxc_check_rowmap(ctx, map));
    VXC_TRY(vxc_check_index_table(ctx, "out", out, VXC_ANY, 1 << map->corner_bits));
    VXC_TRY(vxc_check_extent_rows("out", out, map->from));
    vxc_read_targets_args args = {map->targets, vxc_rowmap_entries(map), map->corner_bits, *out};
    return args.entries.bound ? vxc_read_targets(ctx, &args, args.entries.bound) : VXC_OK;
}

vxc_status vxc_rowmap_read(const vxc_rowmap *map, const vxc_tensor *out) {
    VXC_RETURN_CALL(map, map->origin.ctx, read_targets(map, out));
}

static vxc_status group(vxc_rowmap *map, const vxc_tensor *items, const vxc_tensor *starts) {
    vxc_context *ctx = map->origin.ctx;
    VXC_TRY(vxc_check_rowmap(ctx, map));
    VXC_REQUIRE(!map->corner_bits, "map is weighted");
    VXC_TRY(vxc_check_index_table(ctx, "items", items, VXC_ANY, 1));
    VXC_TRY(vxc_check_extent_rows("items", items, map->from));
    VXC_TRY(vxc_check_index_table(ctx, "starts", starts, VXC_ANY, 1));
    VXC_REQUIRE(starts->rows, "starts has no rows, but needs one more than the map");
    VXC_TRY(vxc_check_extent_rows("starts, less its last row,", &(vxc_tensor){.rows = starts->rows - 1},
                                  map->to));
    VXC_TRY(vxc_check_apart("starts", starts, "items", items, false));
    vxc_read_groups_args args = {.rows = vxc_extent_rows(map->to), .items = *items, .starts = *starts};
    VXC_TRY(vxc_rowmap_segments(ctx, map, &args.segments));
    return vxc_read_groups(ctx, &args, vxc_max(args.segments.entries.bound, args.rows.bound + 1));
}

vxc_status vxc_rowmap_group(vxc_rowmap *map, const vxc_tensor *items, const vxc_tensor *starts) {
    VXC_RETURN_CALL(map, map->origin.ctx, group(map, items, starts));
}
