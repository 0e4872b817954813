/* Sets whose rows are rows of other sets: pruned ones and unions. */
#include <stdio.h>
#include <string.h>

#include "coords/ragged/ragged.h"
#include "coords/sets/build.h"
#include "coords/sets/source_loops.h"

typedef struct selection {
    vxc_coords *const *sets;
    int32_t count;
    vxc_tensor mask;
} selection;

static vxc_status propose(vxc_context *ctx, const vxc_candidates *to, void *shared, int64_t count) {
    const selection *job = shared;
    vxc_from_members_args args = {.to = *to, .mask = job->mask};
    for (vxc_coords *const *set = job->sets; args.first < count; set++) {
        args.members = (*set)->table.points;
        args.rows = vxc_set_rows(*set);
        if (args.rows.bound) VXC_TRY(vxc_from_members(ctx, &args, args.rows.bound));
        args.first += args.rows.bound;
    }
    return VXC_OK;
}

static vxc_status build(selection *job, int64_t capacity, vxc_coords **out) {
    vxc_coords_options options = {.capacity = capacity};
    memcpy(options.tensor_stride, job->sets[0]->info.tensor_stride, sizeof options.tensor_stride);
    vxc_source source = {.propose = propose, .args = job};
    for (int32_t i = 0; i < job->count; i++) {
        source.count += job->sets[i]->bound;
        options.batch_size = (int32_t)vxc_max(options.batch_size, job->sets[i]->info.batch_size);
    }
    return vxc_set_build(job->sets[0]->manager, &options, &source, out);
}

static vxc_status prune(vxc_coords *set, const vxc_tensor *mask, int64_t capacity, vxc_coords **out,
                        vxc_rowmap **map) {
    vxc_context *ctx = set->origin.ctx;
    VXC_TRY(vxc_check_set(ctx, "set", set));
    VXC_REQUIRE_ARG(mask);
    VXC_REQUIRE_ARG(out);
    VXC_TRY(vxc_check_tensor(ctx, "mask", mask, 1 << VXC_U8, VXC_ANY, mask->rows ? 1 : VXC_ANY));
    VXC_TRY(vxc_check_set_rows("mask", mask, set));
    VXC_TRY(vxc_check_capacity("capacity", capacity));
    if (vxc_is_ragged(set)) return vxc_ragged_prune(set, mask, capacity, out, map);
    VXC_TRY(build(&(selection){&set, 1, *mask}, capacity, out));
    (*out)->info.parent = set->info.id;
    vxc_status status = map ? vxc_rowmap_match(*out, set, map) : VXC_OK;
    if (status != VXC_OK) {
        vxc_coords_release(*out);
        *out = NULL;
    }
    return status;
}

vxc_status vxc_coords_prune(vxc_coords *set, const vxc_tensor *mask, int64_t capacity, vxc_coords **out,
                            vxc_rowmap **map) {
    if (out) *out = NULL;
    if (map) *map = NULL;
    VXC_RETURN_CALL(set, set->origin.ctx, prune(set, mask, capacity, out, map));
}

static vxc_status unite(vxc_coords *const *sets, int32_t count, int64_t capacity, vxc_coords **out) {
    VXC_REQUIRE_ARG(out);
    const vxc_coords *first = sets[0];
    for (int32_t i = 0; i < count; i++) {
        char name[24];
        (void)snprintf(name, sizeof name, "sets[%d]", i);
        VXC_TRY(vxc_check_coordinates(first->origin.ctx, name, sets[i]));
        VXC_REQUIRE(sets[i]->manager == first->manager, "%s and sets[0] belong to different managers", name);
        for (int a = 0; a < first->info.dims; a++)
            VXC_REQUIRE(sets[i]->info.tensor_stride[a] == first->info.tensor_stride[a],
                        "%s has tensor stride %d on axis %d, but sets[0] has %d", name,
                        sets[i]->info.tensor_stride[a], a, first->info.tensor_stride[a]);
    }
    VXC_TRY(vxc_check_capacity("capacity", capacity));
    return build(&(selection){.sets = sets, .count = count}, capacity, out);
}

vxc_status vxc_coords_union(vxc_coords *const *sets, int32_t count, int64_t capacity, vxc_coords **out) {
    if (out) *out = NULL;
    VXC_REQUIRE(sets, "%s: sets is NULL", __func__);
    VXC_REQUIRE(count > 0, "%s: count is %d, not positive", __func__, count);
    VXC_RETURN_CALL(sets[0], sets[0]->origin.ctx, unite(sets, count, capacity, out));
}
