#include "coords/sets/build.h"

#include <string.h>

#include "coords/sets/build_cpu.h"
#include "coords/sets/build_loops.h"
#include "coords/sets/manager.h"

static vxc_status allocate_set(vxc_context *ctx, vxc_coords *set, int64_t most_rows) {
    vxc_table *table = &set->table;
    vxc_layout layout = {0};
    table->slots = (uint32_t)(VXC_SLOTS_PER_ROW * most_rows);
    VXC_LAYOUT_ADD(&layout, set->state, 1);
    VXC_LAYOUT_ADD(&layout, table->bricks, table->slots);
    VXC_LAYOUT_ADD(&layout, table->cells, set->bound);
    VXC_LAYOUT_ADD(&layout, table->points.quads, set->bound << table->points.wide);
    return vxc_allocate(ctx, &layout, &set->memory);
}

static vxc_status propose(vxc_context *ctx, const vxc_coords *set, const vxc_build_args *args,
                          const vxc_source *source) {
    vxc_candidates to = {.points = args->draft.points,
                         .state = set->state,
                         .bricks = set->table.bricks,
                         .most_rows = source->most_rows,
                         .dims = set->info.dims,
                         .batch_size = set->info.batch_size};
    memcpy(to.tensor_stride, set->info.tensor_stride, sizeof to.tensor_stride);
    return source->propose(ctx, &to, source->args, source->count);
}

static vxc_status fill(vxc_context *ctx, vxc_coords *set, vxc_source *source) {
    int64_t count = source->count;
    set->bound = vxc_min(source->most_rows, set->info.capacity);
    set->info.count = set->info.non_finite = set->info.cropped = -1;
    VXC_TRY(allocate_set(ctx, set, source->most_rows));

    vxc_build_args args = {.draft = set->table,
                           .table = set->table,
                           .state = set->state,
                           .faults = vxc_fault_sink_for(ctx, set->info.id, &set->state->fault),
                           .candidates = count,
                           .capacity = set->info.capacity,
                           .distinct = source->distinct,
                           .targets = source->targets};
    /* Distinct candidates are the rows already, unless one is at fault. */
    bool renumber = !source->distinct || count > set->bound;
    vxc_layout *scratch = &source->scratch;
    vxc_scan scan = {.count = count};
    VXC_LAYOUT_ADD(scratch, args.slots, count);
    if (renumber) {
        VXC_TRY(vxc_scan_prepare(ctx, &scan));
        VXC_LAYOUT_ADD(scratch, args.draft.points.quads, count << set->table.points.wide);
        VXC_LAYOUT_ADD(scratch, args.draft.cells, count);
        VXC_LAYOUT_ADD(scratch, args.cells, count);
        VXC_LAYOUT_ADD(scratch, args.rows, count);
        VXC_LAYOUT_ADD(scratch, scan.temp, (int64_t)scan.temp_bytes);
    }
    VXC_TRY(vxc_scratch(ctx, scratch));

    VXC_TRY(propose(ctx, set, &args, source));
    if (vxc_on_gpu(ctx)) {
        VXC_TRY(vxc_insert(ctx, &args, count));
        VXC_TRY(vxc_reserve_cells(ctx, &args, vxc_ceil_div(count, VXC_RESERVE_RUN)));
        VXC_TRY(vxc_elect(ctx, &args, count));
    } else {
        VXC_TRY(vxc_make_bricks_on_cpu(ctx, &args, count));
    }
    if (renumber) {
        scan.values = args.rows;
        VXC_TRY(vxc_flag_first(ctx, &args, count));
        VXC_TRY(vxc_scan_run(ctx, &scan));
        VXC_TRY(vxc_on_gpu(ctx) ? vxc_emit(ctx, &args, count) : vxc_emit_on_cpu(ctx, &args, count));
    }
    return vxc_set_finish(set);
}

vxc_status vxc_set_build(vxc_manager *manager, const vxc_coords_options *options, vxc_source *source,
                         vxc_coords **out) {
    vxc_context *ctx = manager->ctx;
    VXC_ENSURE(source->count <= VXC_MAX_ROWS, VXC_ERR_RANGE,
               "the set would be built from %" PRId64 " rows, more than VXC_MAX_ROWS", source->count);
    vxc_coords *set = NULL;
    VXC_TRY(vxc_set_new(ctx, manager, options, &set));
    if (!source->most_rows || source->most_rows > source->count) source->most_rows = source->count;
    if (!set->info.capacity) set->info.capacity = source->most_rows;
    const vxc_block *mark = ctx->scratch;
    vxc_status status = source->count ? fill(ctx, set, source) : VXC_OK;
    vxc_scratch_rewind(ctx, mark);
    if (status == VXC_OK)
        *out = set;
    else
        vxc_coords_release(set);
    return status;
}
