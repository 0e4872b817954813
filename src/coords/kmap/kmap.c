#include "coords/kmap/kmap.h"

#include <stdlib.h>
#include <string.h>

#include "coords/read_loops.h"
#include "coords/sets/manager.h"

static void destroy(void *object) {
    vxc_kmap *map = object;
    vxc_free_blocks(map->origin.ctx, &map->memory);
    vxc_free_blocks(map->origin.ctx, &map->pair_memory);
    free(map->host_starts);
    free(map->recipe);
    free(map);
}

static vxc_status build(vxc_cache_key key, vxc_kmap *map) {
    VXC_TRY(vxc_recipe_copy(key.recipe, &map->recipe));
    if (!vxc_kmap_is_empty(map)) VXC_TRY(vxc_build_schedule(map->origin.ctx, map));
    map->cached = vxc_manager_may_cache(key);
    return map->cached ? vxc_manager_insert(key, map, destroy) : VXC_OK;
}

static vxc_status find_or_build(vxc_coords *in_set, vxc_coords *out_set, const vxc_recipe *recipe,
                                vxc_kmap **out) {
    vxc_cache_key key = {{in_set, out_set}, recipe};
    vxc_kmap *map = vxc_manager_find(key);
    if (!map) {
        map = calloc(1, sizeof *map);
        VXC_REQUIRE_HOST_MEMORY(map);
        *map = (vxc_kmap){.origin = vxc_origin_here(in_set->origin.ctx), .in = in_set, .out = out_set};
        vxc_status status = build(key, map);
        if (status != VXC_OK) {
            destroy(map);
            return status;
        }
    }
    if (!map->users++) {
        vxc_coords_retain(in_set);
        vxc_coords_retain(out_set);
    }
    *out = map;
    return VXC_OK;
}

static vxc_status create(vxc_coords *in_set, vxc_coords *out_set, const vxc_kernel_shape *shape,
                         bool transposed, vxc_kmap **out) {
    VXC_REQUIRE_ARG(out);
    VXC_TRY(vxc_check_coordinates(in_set->origin.ctx, "in_set", in_set));
    VXC_TRY(vxc_check_coordinates(in_set->origin.ctx, "out_set", out_set));
    VXC_REQUIRE(in_set->manager == out_set->manager, "in_set and out_set belong to different managers");
    vxc_recipe *recipe = NULL;
    vxc_status status = vxc_recipe_from_shape(in_set, shape, transposed, &recipe);
    if (status == VXC_OK) {
        recipe->kind = VXC_RECIPE_MAP;
        memset(recipe->tensor_stride, 0, sizeof recipe->tensor_stride);
        if (transposed) vxc_recipe_negate(recipe);
        status = find_or_build(in_set, out_set, recipe, out);
    }
    free(recipe);
    return status;
}

vxc_status vxc_kmap_create(vxc_coords *in_set, vxc_coords *out_set, const vxc_kernel_shape *shape,
                           vxc_kmap **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(in_set, in_set->origin.ctx, create(in_set, out_set, shape, false, out));
}

vxc_status vxc_kmap_create_transposed(vxc_coords *in_set, vxc_coords *out_set, const vxc_kernel_shape *shape,
                                      vxc_kmap **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(in_set, in_set->origin.ctx, create(in_set, out_set, shape, true, out));
}

static bool is_own_reverse(const vxc_kmap *map) {
    const vxc_window *window = &map->recipe->window;
    for (int a = 0; a < VXC_MAX_DIMS; a++)
        if (2 * (int64_t)window->first[a] + (int64_t)(window->size[a] - 1) * window->step[a]) return false;
    return map->in == map->out && !window->listed;
}

vxc_status vxc_kmap_reverse(vxc_kmap *map, vxc_kmap **reverse, bool *mirrored) {
    *mirrored = is_own_reverse(map);
    if (*mirrored) {
        map->users++;
        *reverse = map;
        return VXC_OK;
    }
    vxc_recipe *recipe = NULL;
    VXC_TRY(vxc_recipe_copy(map->recipe, &recipe));
    vxc_recipe_negate(recipe);
    vxc_status status = find_or_build(map->out, map->in, recipe, reverse);
    free(recipe);
    return status;
}

void vxc_kmap_release(vxc_kmap *map) {
    if (!map || --map->users) return;
    vxc_context *ctx = map->origin.ctx;
    vxc_coords *in_set = map->in;
    vxc_coords *out_set = map->out;
    vxc_enter_quietly(ctx);
    if (!map->cached) destroy(map);
    vxc_coords_release(in_set);
    vxc_coords_release(out_set);
    vxc_leave(ctx, __func__, VXC_OK);
}

vxc_status vxc_check_kmap(vxc_context *ctx, const vxc_kmap *map) {
    VXC_REQUIRE_ARG(map);
    VXC_TRY(vxc_check_origin(ctx, "map", map->origin));
    VXC_TRY(vxc_check_set(ctx, "the map's input set", map->in));
    return vxc_check_set(ctx, "the map's output set", map->out);
}

int64_t vxc_kmap_volume(const vxc_kmap *map) { return map ? map->recipe->window.volume : 0; }

static vxc_status count_pairs(vxc_kmap *map, int64_t *pairs) {
    VXC_REQUIRE_ARG(pairs);
    VXC_TRY(vxc_check_kmap(map->origin.ctx, map));
    VXC_TRY(vxc_set_resolve(map->in));
    VXC_TRY(vxc_set_resolve(map->out));
    if (vxc_kmap_is_empty(map)) return VXC_OK;
    VXC_TRY(vxc_kmap_fetch_starts(map->origin.ctx, map));
    *pairs = map->host_starts[map->schedule.volume];
    return VXC_OK;
}

vxc_status vxc_kmap_count(vxc_kmap *map, int64_t *pairs) {
    if (pairs) *pairs = 0;
    VXC_RETURN_CALL(map, map->origin.ctx, count_pairs(map, pairs));
}

static vxc_status read_map(const vxc_kmap *map, const vxc_tensor *out) {
    vxc_context *ctx = map->origin.ctx;
    VXC_TRY(vxc_check_kmap(ctx, map));
    VXC_TRY(vxc_check_index_table(ctx, "out", out, VXC_ANY, vxc_kmap_volume(map)));
    VXC_TRY(vxc_check_set_rows("out", out, map->out));
    if (!map->out->bound) return VXC_OK;
    vxc_read_map_args args = {map->schedule, *out, vxc_kmap_is_empty(map)};
    if (args.empty) args.schedule = vxc_identity_schedule(vxc_set_rows(map->out));
    return vxc_read_map(ctx, &args, args.schedule.tiles * VXC_TILE_ROWS);
}

vxc_status vxc_kmap_read(const vxc_kmap *map, const vxc_tensor *out) {
    VXC_RETURN_CALL(map, map->origin.ctx, read_map(map, out));
}
