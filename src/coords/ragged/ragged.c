/* Ragged rows. Both of their row maps ascend, so each is given its segments here, and is never sorted. */
#include "coords/ragged/ragged.h"

#include "coords/ragged/ragged_loops.h"
#include "voxconv/ragged.h"

vxc_status vxc_ragged_new(vxc_context *ctx, int64_t segments, int64_t capacity, vxc_coords **out) {
    vxc_coords_options options = {.batch_size = (int32_t)segments, .capacity = capacity};
    return vxc_set_new(ctx, NULL, &options, out);
}

vxc_status vxc_ragged_allocate(vxc_coords *set, int64_t bound) {
    vxc_layout layout = {0};
    VXC_LAYOUT_ADD(&layout, set->state, 1);
    VXC_LAYOUT_ADD(&layout, set->starts, set->info.batch_size + 1);
    VXC_TRY(vxc_allocate(set->origin.ctx, &layout, &set->memory));
    set->bound = bound;
    set->info.count = set->info.non_finite = set->info.cropped = -1;
    return VXC_OK;
}

/* Also points `args` at the set. */
static vxc_status allocate(vxc_coords *set, int64_t bound, vxc_ragged_args *args) {
    VXC_TRY(vxc_ragged_allocate(set, bound));
    args->state = set->state;
    args->faults = vxc_fault_sink_for(set->origin.ctx, set->info.id, &set->state->fault);
    args->starts = set->starts;
    args->segments = set->info.batch_size;
    args->capacity = set->info.capacity;
    return VXC_OK;
}

static vxc_status run_scan(vxc_context *ctx, vxc_scan scan) {
    vxc_layout scratch = {0};
    VXC_TRY(vxc_scan_prepare(ctx, &scan));
    VXC_LAYOUT_ADD(&scratch, scan.temp, (int64_t)scan.temp_bytes);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    return vxc_scan_run(ctx, &scan);
}

static vxc_status sum_lengths(vxc_context *ctx, vxc_coords *set, const vxc_tensor *lengths) {
    vxc_ragged_args args = {.given = *lengths};
    VXC_TRY(allocate(set, set->info.capacity, &args));
    VXC_TRY(vxc_load_lengths(ctx, &args, args.segments + 1));
    VXC_TRY(run_scan(ctx, (vxc_scan){.count = args.segments + 1, .values = args.starts}));
    VXC_TRY(vxc_check_lengths(ctx, &args, args.segments));
    VXC_TRY(vxc_settle_ragged(ctx, &args, args.segments + 1));
    return vxc_set_finish(set);
}

static vxc_status create(vxc_context *ctx, const vxc_tensor *lengths, int64_t capacity, vxc_coords **out) {
    VXC_REQUIRE_ARG(out);
    VXC_TRY(vxc_check_index_table(ctx, "lengths", lengths, VXC_ANY, 1));
    VXC_TRY(vxc_check_capacity("the number of lengths", lengths->rows));
    VXC_TRY(vxc_check_capacity("capacity", capacity));
    vxc_coords *set = NULL;
    VXC_TRY(vxc_ragged_new(ctx, lengths->rows, capacity, &set));
    vxc_status status = lengths->rows ? sum_lengths(ctx, set, lengths) : VXC_OK;
    if (status == VXC_OK)
        *out = set;
    else
        vxc_coords_release(set);
    return status;
}

vxc_status vxc_ragged_create(vxc_context *ctx, const vxc_tensor *lengths, int64_t capacity,
                             vxc_coords **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(ctx, ctx, create(ctx, lengths, capacity, out));
}

/* A parent row's rank is also where its items start in the map. So a map keeps the ranks as its segments. */
static vxc_status keep_rows(vxc_context *ctx, vxc_coords *set, vxc_ragged_args *args, vxc_rowmap *map) {
    int64_t rows = args->parent.entries.bound;
    vxc_layout layout = {0};
    VXC_LAYOUT_ADD(&layout, args->ranks, rows + 1);
    VXC_TRY(vxc_allocate(ctx, &layout, map ? &map->segment_memory : &ctx->scratch));
    if (map) args->targets = map->targets;
    int64_t items = vxc_max(rows, args->segments) + 1;
    VXC_TRY(vxc_flag_kept(ctx, args, rows + 1));
    VXC_TRY(run_scan(ctx, (vxc_scan){.count = rows + 1, .values = args->ranks}));
    VXC_TRY(vxc_place_kept(ctx, args, items));
    VXC_TRY(vxc_settle_ragged(ctx, args, items));
    VXC_TRY(vxc_set_finish(set));
    if (map)
        map->segments = (vxc_segments){.entries = vxc_set_rows(set), .starts = args->ranks, .count = rows};
    return VXC_OK;
}

static vxc_status prune_into(vxc_coords *set, vxc_coords *parent, const vxc_tensor *mask, vxc_rowmap **map) {
    vxc_context *ctx = set->origin.ctx;
    vxc_ragged_args args = {.given = *mask, .parent = vxc_ragged_segments(parent)};
    /* A parent of capacity 0 has no rows, but until its count is fetched it may have a fault to pass on. */
    bool has_work = parent->info.count != 0;
    set->info.parent = parent->info.id;
    if (has_work) VXC_TRY(allocate(set, vxc_min(parent->bound, set->info.capacity), &args));
    if (map) {
        VXC_TRY(vxc_rowmap_new(ctx, (vxc_extent){.set = set}, 0, map));
        (*map)->to.set = vxc_coords_retain(parent);
    }
    return has_work ? keep_rows(ctx, set, &args, map ? *map : NULL) : VXC_OK;
}

vxc_status vxc_ragged_prune(vxc_coords *parent, const vxc_tensor *mask, int64_t capacity, vxc_coords **out,
                            vxc_rowmap **out_map) {
    vxc_coords *set = NULL;
    vxc_rowmap *map = NULL;
    VXC_TRY(vxc_ragged_new(parent->origin.ctx, parent->info.batch_size, capacity ? capacity : parent->bound,
                           &set));
    vxc_status status = prune_into(set, parent, mask, out_map ? &map : NULL);
    if (status != VXC_OK) {
        vxc_rowmap_release(map);
        vxc_coords_release(set);
        return status;
    }
    *out = set;
    if (out_map) *out_map = map;
    return VXC_OK;
}

vxc_status vxc_ragged_read(const vxc_coords *set, const vxc_tensor *out) {
    enum { CPU_RUN = 64 };
    vxc_context *ctx = set->origin.ctx;
    vxc_read_ragged_args args = {vxc_ragged_segments(set), *out, vxc_on_gpu(ctx) ? 1 : CPU_RUN};
    return vxc_read_row_segments(ctx, &args, vxc_ceil_div(set->bound, args.run));
}

vxc_status vxc_ragged_rowmap(vxc_coords *set, vxc_rowmap **out) {
    vxc_rowmap *map = NULL;
    VXC_TRY(vxc_rowmap_new(set->origin.ctx, (vxc_extent){.set = set}, 0, &map));
    map->to.rows = set->info.batch_size;
    map->segments = vxc_ragged_segments(set);
    vxc_tensor targets = {
        .data = map->targets, .rows = set->bound, .channels = 1, .stride = 1, .dtype = VXC_I32};
    vxc_status status = set->bound ? vxc_ragged_read(set, &targets) : VXC_OK;
    if (status == VXC_OK)
        *out = map;
    else
        vxc_rowmap_release(map);
    return status;
}

static vxc_status read_starts(const vxc_coords *set, const vxc_tensor *starts) {
    vxc_context *ctx = set->origin.ctx;
    VXC_TRY(vxc_check_set(ctx, "set", set));
    VXC_REQUIRE(vxc_is_ragged(set),
                "set has coordinates, and is not ragged rows; vxc_rowmap_group() splits it by batch item");
    VXC_TRY(vxc_check_index_table(ctx, "starts", starts, set->info.batch_size + 1, 1));
    vxc_read_ragged_args args = {.segments = vxc_ragged_segments(set), .out = *starts};
    return vxc_read_starts(ctx, &args, starts->rows);
}

vxc_status vxc_ragged_starts(const vxc_coords *set, const vxc_tensor *starts) {
    VXC_RETURN_CALL(set, set->origin.ctx, read_starts(set, starts));
}
