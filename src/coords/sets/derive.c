/* Sets derived from a set: strided, expanded and generated. */
#include <stdlib.h>
#include <string.h>

#include "coords/sets/build.h"
#include "coords/sets/derive_loops.h"
#include "coords/sets/manager.h"

typedef struct derivation {
    const vxc_recipe *recipe;
    vxc_from_set_args args;
} derivation;

static vxc_status propose(vxc_context *ctx, const vxc_candidates *to, void *shared, int64_t count) {
    derivation *job = shared;
    job->args.to = *to;
    VXC_TRY(vxc_recipe_upload(ctx, job->recipe, job->args.list));
    return vxc_from_set(ctx, &job->args, count);
}

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void plan_tries(int32_t dims, vxc_from_set_args *args) {
    const vxc_window *window = &args->window;
    args->tries = window->listed ? window->volume : 1;
    for (int a = 0; a < dims && !window->listed; a++) {
        int64_t stride = args->lattice.stride[a];
        args->period[a] = (int32_t)(stride / greatest_common_divisor(stride, abs(window->step[a])));
        args->tries *= (int32_t)vxc_ceil_div(window->size[a], args->period[a]);
    }
}

static int64_t most_rows(const vxc_coords *parent, const vxc_recipe *recipe, int64_t candidates) {
    double cells = parent->info.batch_size;
    for (int a = 0; a < parent->info.dims; a++) cells *= recipe->extent[a] ? recipe->extent[a] : HUGE_VAL;
    return cells < (double)candidates ? (int64_t)cells : candidates;
}

static vxc_status build(const vxc_coords *parent, const vxc_recipe *recipe, vxc_coords **out) {
    vxc_coords_options options = {.batch_size = parent->info.batch_size, .capacity = recipe->capacity};
    memcpy(options.tensor_stride, recipe->tensor_stride, sizeof options.tensor_stride);
    derivation job = {recipe,
                      {.parent = parent->table.points,
                       .rows = vxc_set_rows(parent),
                       .window = recipe->window,
                       .round = recipe->kind == VXC_RECIPE_STRIDE}};
    memcpy(job.args.lattice.stride, recipe->tensor_stride, sizeof job.args.lattice.stride);
    memcpy(job.args.lattice.extent, recipe->extent, sizeof job.args.lattice.extent);
    plan_tries(parent->info.dims, &job.args);
    int64_t candidates = parent->bound * job.args.tries;
    vxc_source source = {.count = candidates,
                         .most_rows = most_rows(parent, recipe, candidates),
                         .propose = propose,
                         .args = &job};
    vxc_recipe_reserve(recipe, &source.scratch, &job.args.list);
    VXC_TRY(vxc_set_build(parent->manager, &options, &source, out));
    (*out)->info.parent = parent->info.id;
    return VXC_OK;
}

static void drop_set(void *set) { vxc_coords_release(set); }

static vxc_status find_or_build(vxc_coords *parent, const vxc_recipe *recipe, vxc_coords **out) {
    vxc_cache_key key = {{parent, parent}, recipe};
    vxc_coords *set = vxc_coords_retain(vxc_manager_find(key));
    if (!set) {
        VXC_TRY(build(parent, recipe, &set));
        if (vxc_manager_may_cache(key)) {
            vxc_status status = vxc_manager_insert(key, set, drop_set);
            if (status != VXC_OK) {
                vxc_coords_release(set);
                return status;
            }
            vxc_coords_retain(set);
        }
    }
    *out = set;
    return VXC_OK;
}

typedef enum rule { STRIDE, EXPAND, GENERATE } rule;

static vxc_status derive(vxc_coords *set, const vxc_kernel_shape *shape, rule how, int64_t capacity,
                         vxc_coords **out) {
    VXC_REQUIRE_ARG(out);
    VXC_TRY(vxc_check_coordinates(set->origin.ctx, "set", set));
    VXC_TRY(vxc_check_capacity("capacity", capacity));
    vxc_recipe *recipe = NULL;
    vxc_status status = vxc_recipe_from_shape(set, shape, how == GENERATE, &recipe);
    if (status == VXC_OK && how == EXPAND) status = vxc_output_extent(shape, set->info.dims, recipe->extent);
    if (status == VXC_OK) {
        recipe->kind = how == STRIDE ? VXC_RECIPE_STRIDE : VXC_RECIPE_REACH;
        recipe->capacity = (int32_t)capacity;
        if (how == EXPAND) vxc_recipe_negate(recipe);
        if (how == STRIDE &&
            !memcmp(recipe->tensor_stride, set->info.tensor_stride, sizeof recipe->tensor_stride))
            *out = vxc_coords_retain(set);
        else
            status = find_or_build(set, recipe, out);
    }
    free(recipe);
    return status;
}

static vxc_status stride_set(vxc_coords *set, const int32_t *stride, int64_t capacity, vxc_coords **out) {
    VXC_REQUIRE_ARG(stride);
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    for (int a = 0; a < set->info.dims; a++) {
        VXC_REQUIRE(stride[a] > 0, "stride[%d] is %d, not positive", a, stride[a]);
        shape.stride[a] = stride[a];
    }
    return derive(set, &shape, STRIDE, capacity, out);
}

vxc_status vxc_coords_stride(vxc_coords *set, const int32_t *stride, int64_t capacity, vxc_coords **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(set, set->origin.ctx, stride_set(set, stride, capacity, out));
}

vxc_status vxc_coords_expand(vxc_coords *set, const vxc_kernel_shape *shape, int64_t capacity,
                             vxc_coords **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(set, set->origin.ctx, derive(set, shape, EXPAND, capacity, out));
}

vxc_status vxc_coords_generate(vxc_coords *set, const vxc_kernel_shape *shape, int64_t capacity,
                               vxc_coords **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(set, set->origin.ctx, derive(set, shape, GENERATE, capacity, out));
}
