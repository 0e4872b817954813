#include <stdlib.h>

#include "coords/kmap/kmap.h"
#include "coords/schedule/build.h"
#include "core/gate/gate.h"

vxc_search vxc_plan_search(const vxc_kmap *map) {
    vxc_search search = {.in = map->in->table, .window = map->recipe->window};
    search.by_brick = !search.window.listed;
    for (int a = 0; a < VXC_BRICK_AXES; a++) {
        uint32_t step = (uint32_t)abs(search.window.step[a]);
        search.step_shift[a] = step ? vxc_lowest_bit(step) : 0;
        if (step & (step - 1) || search.step_shift[a] > search.in.shift[a]) search.by_brick = false;
    }
    while ((search.window.volume - 1) >> search.group_shift >= 32) search.group_shift++;
    return search;
}

static bool is_identity(const vxc_kmap *map) {
    vxc_point p = {{0}};
    vxc_add_offset(&map->recipe->window, map->recipe->list, 0, NULL, &p);
    for (int a = 1; a < VXC_POINT_WIDTH; a++)
        if (p.v[a]) return false;
    return map->in == map->out && map->recipe->window.volume == 1;
}

static vxc_status allocate_schedule(vxc_context *ctx, vxc_kmap *map) {
    vxc_schedule *s = &map->schedule;
    s->volume = map->recipe->window.volume;
    vxc_layout layout = {0};
    VXC_LAYOUT_ADD(&layout, s->queue, s->tiles);
    VXC_LAYOUT_ADD(&layout, s->rows, s->tiles * VXC_TILE_ROWS);
    VXC_LAYOUT_ADD(&layout, s->offsets, s->tiles * s->volume);
    VXC_LAYOUT_ADD(&layout, s->sources, s->tiles * s->volume * VXC_TILE_ROWS);
    if (vxc_on_gpu(ctx)) {
        VXC_LAYOUT_ADD(&layout, s->starts, s->tiles + 1);
        VXC_LAYOUT_ADD(&layout, s->flags, VXC_STREAMK_FLAGS);
    }
    return vxc_allocate(ctx, &layout, &map->memory);
}

/* One pass of the sort tells a small kernel's masks apart, and is fine enough for a few tiles. */
static int32_t sort_passes(const vxc_schedule *s) {
    enum { FEW_TILES = 64 };
    if (s->out.bound <= VXC_POOL_ROWS) return 0;
    return s->volume <= VXC_DIGIT_BITS || s->tiles <= FEW_TILES ? 1 : VXC_MAX_PASSES;
}

static bool is_near(const vxc_search *search) {
    const vxc_window *window = &search->window;
    for (int a = 0; a < VXC_BRICK_AXES; a++)
        if ((int64_t)(window->size[a] - 1) * abs(window->step[a]) >> search->in.shift[a] > 4) return false;
    if (search->in.points.wide && window->size[0] * window->size[1] * window->size[2] > 32) return false;
    return search->by_brick && window->volume <= VXC_NEAR_VOLUME;
}

static void plan_for_gpu(const vxc_gpu *gpu, vxc_schedule_job *job, vxc_layout *scratch) {
    enum { SORT_BLOCK_ROWS = 1024 };
    const vxc_schedule *s = &job->schedule;
    int64_t rows = s->out.bound;
    job->near = is_near(&job->search);
    job->search.split = job->near ? 0 : VXC_BRICK_AXES;
    job->passes = sort_passes(s);
    job->sort_blocks = (int32_t)vxc_min(vxc_ceil_div(rows, SORT_BLOCK_ROWS),
                                        vxc_min(gpu->multiprocessors, VXC_MAX_SORT_BLOCKS));
    VXC_LAYOUT_ADD(scratch, job->finds, rows);
    if (job->words > 1) VXC_LAYOUT_ADD(scratch, job->masks, rows * job->words);
    VXC_LAYOUT_ADD(scratch, job->found, rows * s->volume);
    for (int i = 0; i < 2 && job->passes; i++) VXC_LAYOUT_ADD(scratch, job->keyed[i], rows);
    VXC_LAYOUT_ADD(scratch, job->digit_counts, (int64_t)job->passes * job->sort_blocks << VXC_DIGIT_BITS);
    VXC_LAYOUT_ADD(scratch, job->used, s->tiles);
    VXC_LAYOUT_ADD(scratch, job->blocks_done, 1);
}

vxc_status vxc_build_schedule(vxc_context *ctx, vxc_kmap *map) {
    map->schedule = vxc_identity_schedule(vxc_set_rows(map->out));
    if (is_identity(map)) return VXC_OK;
    VXC_TRY(allocate_schedule(ctx, map));

    vxc_schedule_job job = {.search = vxc_plan_search(map),
                            .in = vxc_set_rows(map->in),
                            .out_points = map->out->table.points,
                            .schedule = map->schedule,
                            .words = (int32_t)vxc_ceil_div(map->schedule.volume, 32)};
    vxc_layout scratch = {0};
    if (vxc_on_gpu(ctx)) plan_for_gpu(&ctx->gpu, &job, &scratch);
    vxc_recipe_reserve(map->recipe, &scratch, &job.search.list);
    const vxc_block *mark = ctx->scratch;
    VXC_TRY(vxc_scratch(ctx, &scratch));
    VXC_TRY(vxc_recipe_upload(ctx, map->recipe, job.search.list));
    VXC_TRY(vxc_on_gpu(ctx) ? VXC_IF_CUDA(vxc_schedule_on_gpu(ctx, &job)) : vxc_schedule_on_cpu(ctx, &job));
    vxc_scratch_rewind(ctx, mark);
    return VXC_OK;
}
