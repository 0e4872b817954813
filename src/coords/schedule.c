#include <stdlib.h>

#include "coords/kmap.h"
#include "coords/schedule_loops.h"

/* Three radix passes. The bits left out are those of the commonest offsets, which matter least. */
enum { MAX_KEY_BITS = 24 };

static vxc_search plan_search(const vxc_kmap *map) {
    vxc_search search = {
        .in = map->in->table, .window = map->recipe->window, .split = vxc_on_gpu(map->origin.ctx)};
    search.by_brick = !search.window.listed && !search.in.points.wide;
    for (int a = 0; a < VXC_BRICK_AXES; a++) {
        uint32_t step = (uint32_t)abs(search.window.step[a]);
        search.step_shift[a] = step ? vxc_lowest_bit(step) : 0;
        if (step & (step - 1) || search.step_shift[a] > search.in.shift[a]) search.by_brick = false;
    }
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
    return vxc_allocate(ctx, &layout, &map->memory);
}

vxc_status vxc_build_schedule(vxc_context *ctx, vxc_kmap *map) {
    map->schedule = vxc_identity_schedule(vxc_set_rows(map->out));
    if (is_identity(map)) return VXC_OK;
    VXC_TRY(allocate_schedule(ctx, map));

    int64_t rows = map->out->bound;
    int64_t tiles = map->schedule.tiles;
    int32_t last_offset = map->schedule.volume - 1;
    vxc_schedule_args args = {.search = plan_search(map),
                              .in = vxc_set_rows(map->in),
                              .out_points = map->out->table.points,
                              .schedule = map->schedule,
                              .words = last_offset / 64 + 1};
    while (last_offset >> args.group_shift >= VXC_KEY_GROUPS) args.group_shift++;
    args.groups = (last_offset >> args.group_shift) + 1;
    args.key_bits = (int32_t)vxc_min(args.groups, MAX_KEY_BITS);

    vxc_sort sort = {.count = rows, .bits = args.key_bits, .sorted_values = map->schedule.rows};
    VXC_TRY(vxc_sort_prepare(ctx, &sort));
    vxc_layout scratch = {0};
    VXC_LAYOUT_ADD(&scratch, args.tally, 1);
    VXC_LAYOUT_ADD(&scratch, args.tile_masks, tiles * args.words);
    VXC_LAYOUT_ADD(&scratch, args.masks, rows * args.words);
    size_t zeroed = scratch.size;
    VXC_LAYOUT_ADD(&scratch, args.found, rows * map->schedule.volume);
    VXC_LAYOUT_ADD(&scratch, args.places, tiles);
    VXC_LAYOUT_ADD(&scratch, sort.keys, rows);
    VXC_LAYOUT_ADD(&scratch, sort.sorted_keys, rows);
    VXC_LAYOUT_ADD(&scratch, sort.values, rows);
    VXC_LAYOUT_ADD(&scratch, sort.temp, (int64_t)sort.temp_bytes);
    vxc_recipe_reserve(map->recipe, &scratch, &args.search.list);
    const vxc_block *mark = ctx->scratch;
    VXC_TRY(vxc_scratch(ctx, &scratch));
    args.keys = sort.keys;
    args.unsorted_rows = tiles > 1 ? sort.values : sort.sorted_values;

    VXC_TRY(vxc_zero(ctx, args.tally, zeroed));
    VXC_TRY(vxc_recipe_upload(ctx, map->recipe, args.search.list));
    VXC_TRY(vxc_find_neighbours(ctx, &args, rows << vxc_part_bits(&args.search)));
    if (tiles > 1) {
        VXC_TRY(vxc_vote(ctx, &args, (int64_t)args.groups * VXC_RARITY_SAMPLE));
        VXC_TRY(vxc_rank_groups(ctx, &args, args.groups));
        VXC_TRY(vxc_make_keys(ctx, &args, rows));
        VXC_TRY(vxc_sort_run(ctx, &sort));
    }
    VXC_TRY(vxc_merge_masks(ctx, &args, tiles * VXC_TILE_ROWS));
    VXC_TRY(vxc_fill_sources(ctx, &args, tiles * VXC_TILE_ROWS << vxc_part_bits(&args.search)));
    VXC_TRY(vxc_enqueue_tiles(ctx, &args, tiles));
    vxc_scratch_rewind(ctx, mark);
    return VXC_OK;
}
