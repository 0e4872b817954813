/* Row maps onto rows that exist already. */
#include <string.h>

#include "coords/ragged/ragged.h"
#include "coords/rowmap/lookup_loops.h"
#include "coords/rowmap/rowmap.h"

static vxc_status look_up(vxc_context *ctx, vxc_extent from, vxc_extent to, vxc_lookup_args *args,
                          vxc_rowmap **out) {
    VXC_REQUIRE_ARG(out);
    vxc_rowmap *map = NULL;
    VXC_TRY(vxc_rowmap_new(ctx, from, args->cloud.corner_bits, &map));
    map->to = (vxc_extent){vxc_coords_retain(to.set), to.rows};
    if (from.set) args->members = from.set->table.points;
    if (to.set) {
        args->table = to.set->table;
        memcpy(args->tensor_stride, to.set->info.tensor_stride, sizeof args->tensor_stride);
    }
    args->entries = vxc_rowmap_entries(map);
    args->rows = vxc_extent_rows(to);
    args->targets = map->targets;
    args->weights = map->weights;
    vxc_status status = args->entries.bound ? vxc_look_up(ctx, args, args->entries.bound) : VXC_OK;
    if (status == VXC_OK)
        *out = map;
    else
        vxc_rowmap_release(map);
    return status;
}

static vxc_status from_index(vxc_context *ctx, const vxc_tensor *index, int64_t rows, vxc_rowmap **out) {
    VXC_TRY(vxc_check_index_table(ctx, "index", index, VXC_ANY, 1));
    VXC_TRY(vxc_check_capacity("the length of index", index->rows));
    VXC_TRY(vxc_check_capacity("rows", rows));
    vxc_lookup_args args = {.kind = VXC_LOOKUP_INDEX, .given = *index};
    return look_up(ctx, (vxc_extent){.rows = index->rows}, (vxc_extent){.rows = rows}, &args, out);
}

vxc_status vxc_rowmap_create(vxc_context *ctx, const vxc_tensor *index, int64_t rows, vxc_rowmap **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(ctx, ctx, from_index(ctx, index, rows, out));
}

static vxc_status by_batch(vxc_coords *set, vxc_rowmap **out) {
    vxc_context *ctx = set->origin.ctx;
    VXC_TRY(vxc_check_set(ctx, "set", set));
    VXC_REQUIRE_ARG(out);
    if (vxc_is_ragged(set)) return vxc_ragged_rowmap(set, out);
    vxc_lookup_args args = {.kind = VXC_LOOKUP_BATCH};
    return look_up(ctx, (vxc_extent){.set = set}, (vxc_extent){.rows = set->info.batch_size}, &args, out);
}

vxc_status vxc_rowmap_batch(vxc_coords *set, vxc_rowmap **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(set, set->origin.ctx, by_batch(set, out));
}

static vxc_status match(vxc_coords *items, vxc_coords *set, vxc_rowmap **out) {
    vxc_context *ctx = set->origin.ctx;
    VXC_TRY(vxc_check_coordinates(ctx, "items", items));
    VXC_TRY(vxc_check_coordinates(ctx, "set", set));
    VXC_REQUIRE(items->manager == set->manager, "items and set belong to different managers");
    vxc_lookup_args args = {.kind = VXC_LOOKUP_MEMBER};
    return look_up(ctx, (vxc_extent){.set = items}, (vxc_extent){.set = set}, &args, out);
}

vxc_status vxc_rowmap_match(vxc_coords *items, vxc_coords *set, vxc_rowmap **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(set, set->origin.ctx, match(items, set, out));
}

static vxc_status find(const vxc_tensor *rows, vxc_coords *set, vxc_rowmap **out) {
    vxc_context *ctx = set->origin.ctx;
    VXC_TRY(vxc_check_coordinates(ctx, "set", set));
    VXC_TRY(vxc_check_index_table(ctx, "rows", rows, VXC_ANY, 1 + set->info.dims));
    vxc_lookup_args args = {.kind = VXC_LOOKUP_ROW, .given = *rows};
    return look_up(ctx, (vxc_extent){.rows = rows->rows}, (vxc_extent){.set = set}, &args, out);
}

vxc_status vxc_rowmap_find(const vxc_tensor *rows, vxc_coords *set, vxc_rowmap **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(set, set->origin.ctx, find(rows, set, out));
}

static vxc_status locate(const vxc_tensor *points, const vxc_tensor *batch, const vxc_voxel_grid *grid,
                         bool corners, vxc_coords *set, vxc_rowmap **out) {
    vxc_context *ctx = set->origin.ctx;
    VXC_TRY(vxc_check_coordinates(ctx, "set", set));
    vxc_lookup_args args = {.kind = VXC_LOOKUP_CORNER};
    VXC_TRY(vxc_read_cloud(set->manager, points, batch, grid, corners, &args.cloud));
    return look_up(ctx, (vxc_extent){.rows = points->rows}, (vxc_extent){.set = set}, &args, out);
}

vxc_status vxc_rowmap_locate(const vxc_tensor *points, const vxc_tensor *batch, const vxc_voxel_grid *grid,
                             vxc_coords *set, vxc_rowmap **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(set, set->origin.ctx, locate(points, batch, grid, false, set, out));
}

vxc_status vxc_rowmap_interpolate(const vxc_tensor *points, const vxc_tensor *batch,
                                  const vxc_voxel_grid *grid, vxc_coords *set, vxc_rowmap **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(set, set->origin.ctx, locate(points, batch, grid, true, set, out));
}
