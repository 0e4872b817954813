/* Managers, sets from the caller's rows or points, and reading sets. */
#include <string.h>

#include "sequences/steps.h"

void make_manager_step(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    live_manager *manager = scratch(sizeof *manager);
    int32_t dims = manager->dims = ONE_OF(int, 3, 3, 3, 3, 2, 2, 1, 4, random_int(5, VXC_MAX_DIMS));
    bool at_the_ends = one_in(3);
    for (int axis = 0; at_the_ends && axis < dims; axis++)
        manager->centre[axis] = ONE_OF(double, INT32_MAX, INT32_MIN, 1 << 24, -2000000001, 0);
    if (spoil("bad dims")) dims = ONE_OF(int32_t, 0, -1, VXC_MAX_DIMS + 1);
    say("dims=%d%s", dims, at_the_ends ? " (far out)" : "");
    vxc_manager *handle = NULL;
    if (CALL(vxc_manager_create, context_argument(false), dims, made(&handle)))
        add_live(manager, MANAGER, handle);
}

unsigned faults_of(oracle_set rows, int64_t capacity, int64_t *count) {
    int64_t valid = 0;
    for (int64_t r = 0; r < rows.rows.rows; r++) {
        const double *row = row_of(rows.rows, r);
        bool fits = row[0] >= 0 && row[0] < rows.batch_size;
        for (int a = 0; a < dims_of(rows); a++)
            fits = fits && row[1 + a] >= INT32_MIN && row[1 + a] <= INT32_MAX &&
                   (int32_t)row[1 + a] % rows.stride[a] == 0;
        valid += fits;
    }
    if (count) *count = valid;
    return (valid < rows.rows.rows ? STATUS(RANGE) : 0) |
           (capacity && valid > capacity ? STATUS(OVERFLOW) : 0);
}

live_set *foresee_set(const live_manager *manager, oracle_set rows, unsigned faults) {
    live_set *set = scratch(sizeof *set);
    int64_t count = rows.rows.rows;
    *set = (live_set){.manager = manager, .expected = rows};
    if (one_in(2)) set->capacity = count + ONE_OF(int, 0, 0, 1, 7, 130);
    if (count > 1 && one_in(25)) set->capacity = one_in(2) ? count - 1 : random_int(1, (int32_t)count - 1);
    set->faults = faults | faults_of(rows, set->capacity, &set->needed);
    if (!settings.gpu) refuse(set->faults);
    say("capacity=%" PRId64 " (%" PRId64 " rows%s)", set->capacity, count, set->faults ? ", at fault" : "");
    return set;
}

int64_t capacity_argument(const live_set *set) {
    if (spoil("a negative capacity")) return -1;
    return spoil_as(STATUS(RANGE), "too large a capacity") ? VXC_MAX_ROWS + 1 : set->capacity;
}

static void check_info(const live_set *set, const vxc_coords_info *info) {
    CHECK(info->id != 0 && info->dims == set->manager->dims);
    CHECK_EQUAL(info->capacity, set->capacity);
    CHECK_EQUAL(info->batch_size, set->expected.batch_size);
    for (int axis = 0; axis < info->dims; axis++)
        CHECK_EQUAL(info->tensor_stride[axis], set->expected.stride[axis]);
    if (settings.gpu && info->count < 0) return;
    CHECK_EQUAL(info->count, set->expected.rows.rows);
    CHECK_EQUAL(info->non_finite, set->non_finite);
    CHECK_EQUAL(info->cropped, set->cropped);
}

void adopt_set(live_set *set, vxc_coords *handle, const live_set *const *parents, int parent_count) {
    live_context *context = call_context();
    vxc_coords_info info = VXC_COORDS_INFO_INIT;
    add_live(set, SET, handle);
    QUIETLY(vxc_coords_get_info(handle, &info));
    if (!set->capacity) set->capacity = info.capacity;
    if (set->faults) set->fault_id = info.id;
    unsigned own_faults = set->faults;
    for (int i = 0; i < parent_count; i++) {
        if (i < COUNT(set->base.sources)) set->base.sources[i] = &parents[i]->base;
        if (!parents[i]->faults) continue;
        set->fault_id = set->faults ? 0 : parents[i]->fault_id;
        set->needed = parents[i]->needed;
        set->faults |= parents[i]->faults;
    }
    /* A set from the cache has posted its fault before, and one that inherits a fault need not post another.
     */
    if (info.id > context->latest_set_id) {
        context->latest_set_id = info.id;
        if (own_faults) post_fault(context, own_faults, info.id, set->fault_id != 0);
    }
    if (set->faults) set->expected.rows.rows = 0;
    CHECK(set->expected.rows.rows <= set->capacity);
    check_info(set, &info);
}

static void count_rows(const live_set *set) {
    unseen_faults *unseen = &set->base.context->unseen;
    int64_t count = -1;
    begin_call(set->base.context);
    refuse(set->faults);
    int64_t *to = required(&count);
    if (CALL(vxc_coords_count, set_argument(set), to)) CHECK_EQUAL(count, set->expected.rows.rows);
    if (call_status() == VXC_OK || call_status() == VXC_ERR_INVALID) return;
    if (call_status() != VXC_ERR_OVERFLOW) CHECK_EQUAL(count, 0);
    if (call_status() == VXC_ERR_OVERFLOW && set->fault_id) CHECK_EQUAL(count, set->needed);
    if (unseen->count == 1 && set->fault_id && unseen->set_id == set->fault_id) *unseen = (unseen_faults){0};
}

void read_set(const live_set *set) {
    if (one_in(3)) count_rows(set);
    begin_call(set->base.context);
    const vxc_tensor *out = wanted("out", rows_of(set), set->expected.rows.cols, VXC_I32, 0);
    if (CALL(vxc_coords_read, set_argument(set), out)) expect_exactly(out, set->expected.rows);
}

static vxc_coords_options *options_argument(const live_set *set) {
    vxc_coords_options *options = scratch(sizeof *options), usual = VXC_COORDS_OPTIONS_INIT;
    *options = usual;
    options->batch_size = set->expected.batch_size;
    options->capacity = capacity_argument(set);
    memcpy(options->tensor_stride, set->expected.stride, sizeof options->tensor_stride);
    say("batch_size=%d", options->batch_size);
    say_axes("tensor_stride", options->tensor_stride, set->manager->dims);
    if (spoil("a negative batch size")) options->batch_size = -1;
    if (spoil("a bad tensor stride")) options->tensor_stride[set->manager->dims - 1] = ONE_OF(int32_t, 0, -2);
    bool is_usual = options->batch_size == 1 && !options->capacity &&
                    memcmp(options->tensor_stride, usual.tensor_stride, sizeof usual.tensor_stride) == 0;
    return is_usual ? NULL : sized(options);
}

/* `map` may be NULL. */
static void adopt_with_map(live_set *set, vxc_coords *handle, vxc_rowmap *map, matrix targets,
                           matrix weights) {
    adopt_set(set, handle, NULL, 0);
    if (set->faults) targets = filled(targets.rows, targets.cols, -1);
    if (map) adopt_rowmap(map, plain_rows(targets.rows), rows_of(set), targets, weights);
    read_set(set);
    if (map) read_newest_rowmap();
}

static void from_rows(const live_manager *manager, oracle_set like, matrix rows) {
    bool merges = one_in(2);
    matrix targets;
    if (!merges && !one_in(20)) rows = oracle_unique(rows, NULL);
    like.rows = oracle_unique(rows, &targets);
    /* A row that is refused is no duplicate. */
    int64_t valid = 0, distinct = 0;
    oracle_set all = like;
    all.rows = rows;
    faults_of(all, 0, &valid);
    faults_of(like, 0, &distinct);
    live_set *set = foresee_set(manager, like, !merges && distinct < valid ? STATUS(DUPLICATE) : 0);
    const vxc_tensor *in = given("rows", plain_rows(rows.rows), rows, VXC_I32, ANY_ROWS);
    vxc_coords *handle = NULL;
    vxc_rowmap *map = NULL;
    const vxc_coords_options *options = options_argument(set);
    if (merges ? CALL(vxc_coords_unique, live_argument(manager), in, options, made(&handle), maybe_made(&map))
               : CALL(vxc_coords_create, live_argument(manager), in, options, made(&handle)))
        adopt_with_map(set, handle, map, targets, (matrix){0});
}

static void from_points(const live_manager *manager, oracle_set like, matrix rows, bool splats) {
    drawn_points cloud = draw_points(rows, like, draw_grid(manager));
    oracle_voxels voxels =
        oracle_voxelize(cloud.points, cloud.batch, manager->dims, &cloud.grid, like.stride);
    matrix targets = voxels.map, weights = {0};
    like.rows = voxels.rows;
    if (splats) {
        matrix corners = corners_of(&cloud, like, 1 << manager->dims, &weights);
        like.rows = distinct_corners(corners);
        targets = (matrix){weights.rows, weights.cols, oracle_find(like.rows, corners).values};
    }
    live_set *set = foresee_set(manager, like, 0);
    set->non_finite = voxels.non_finite;
    set->cropped = voxels.cropped;
    point_arguments in = give_points(&cloud, manager->dims, !splats);
    const vxc_coords_options *options = options_argument(set);
    vxc_manager *owner = live_argument(manager);
    vxc_coords *handle = NULL, **out = made(&handle);
    vxc_rowmap *map = NULL, **out_map = maybe_made(&map);
    if (splats ? CALL(vxc_coords_splat, owner, in.points, in.batch, in.grid, options, out, out_map)
               : CALL(vxc_voxelize, owner, in.points, in.batch, in.grid, options, out, out_map))
        adopt_with_map(set, handle, map, targets, weights);
}

void make_set_step(void) {
    const live_manager *manager = pick_live(MANAGER);
    if (!manager) {
        make_manager_step();
        return;
    }
    begin_call(manager->base.context);
    int source = random_int(0, 5);
    oracle_set like = draw_lattice(manager);
    matrix rows = draw_rows(manager, like, draw_count(source ? MOST_CANDIDATES : 1024 >> manager->dims));
    damage_rows(rows, like);
    if (source < 3)
        from_points(manager, like, rows, source == 0);
    else
        from_rows(manager, like, rows);
}

static void look_at_a_set(void) {
    const live_set *set = pick_live(SET);
    if (!set) return;
    if (one_in(2)) {
        (one_in(2) ? read_set : count_rows)(set);
        return;
    }
    begin_call(set->base.context);
    vxc_coords_info info = VXC_COORDS_INFO_INIT;
    if (CALL(vxc_coords_get_info, live_argument(set), required_sized(&info))) check_info(set, &info);
}

static void retain(void) {
    const live_set *set = pick_live(SET);
    if (!set) return;
    begin_call(set->base.context);
    live_set *copy = scratch(sizeof *copy);
    vxc_coords *handle = NULL;
    *copy = *set;
    copy->base.sources[1] = &set->base;
    CALL_FOR(handle, vxc_coords_retain, set->base.handle);
    CHECK(handle == set->base.handle);
    add_live(copy, SET, handle);
}

const step set_steps[] = {
    {make_manager_step, 3}, {make_set_step, 45}, {look_at_a_set, 14}, {retain, 2}, {NULL, 0}};
