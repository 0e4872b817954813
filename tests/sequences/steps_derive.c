/* Sets that come from other sets, and the arithmetic of shapes. */
#include <string.h>

#include "sequences/steps.h"

const live_set *pick_partner(const live_set *set) {
    for (int tries = 0; tries < 3; tries++) {
        const live_set *other = pick_live(SET);
        if (other && (other->manager == set->manager || one_in(30))) return other;
    }
    return set;
}

/* What is left to say of a call that is refused before it has rows. */
static oracle_set without_rows(oracle_set set) {
    set.rows.rows = 0;
    return set;
}

/* As a network would go on: a map onto the new set, or back from it. */
static void follow_up(const live_set *from, const live_set *to, const vxc_kernel_shape *shape,
                      bool transposed) {
    read_set(to);
    if (!one_in(3)) make_kmap(from, to, shape, transposed);
    if (one_in(4)) make_kmap(to, from, shape, !transposed);
}

static void stride_a_set(void) {
    const live_set *from = with_coordinates(pick_live(SET));
    if (!from) return;
    begin_call(from->base.context);
    int dims = from->manager->dims;
    vxc_kernel_shape shape = draw_shape(dims, NULL, MOST_ENTRIES / (from->capacity + 1), false);
    int32_t stride[VXC_MAX_DIMS] = VXC_EVERY_AXIS(1),
            all = one_in(2) ? ONE_OF(int32_t, 2, 2, 2, 4, 1 << 20) : 0;
    bool moves = false;
    for (int axis = 0; axis < dims; axis++) {
        stride[axis] = shape.stride[axis] = all ? all : shape.stride[axis];
        moves = moves || stride[axis] > 1;
        if ((int64_t)stride[axis] * from->expected.stride[axis] > INT32_MAX) refuse(STATUS(RANGE));
    }
    say_axes("stride", stride, dims);
    oracle_set rows =
        is_refused() || !moves ? without_rows(from->expected) : oracle_stride(from->expected, stride);
    live_set *set = foresee_set(from->manager, rows, 0);
    if (spoil("a bad stride")) stride[dims - 1] = ONE_OF(int32_t, 0, -1);
    vxc_coords *handle = NULL;
    if (!CALL(vxc_coords_stride, set_argument(from), required(stride), capacity_argument(set), made(&handle)))
        return;
    if (moves) {
        adopt_set(set, handle, &from, 1);
    } else {
        CHECK(handle == from->base.handle);
        *set = *from;
        set->base.sources[1] = &from->base;
        add_live(set, SET, handle);
    }
    follow_up(from, set, &shape, false);
}

/* Gives a padded shape bounds at times, and the cells of its output grid. */
static void draw_extent(vxc_kernel_shape *shape, int dims, int32_t *cells) {
    for (int axis = 0; axis < dims; axis++) {
        int64_t span = (int64_t)shape->dilation[axis] * (shape->size[axis] - 1) + 1;
        cells[axis] = 0;
        if (shape->region != VXC_REGION_PADDED || one_in(3)) continue;
        shape->extent[axis] = one_in(8) ? random_int(1, 3) : (int32_t)span + random_int(0, 9);
        int64_t room = shape->extent[axis] + 2 * shape->padding[axis] - span;
        if (room >= 0) cells[axis] = (int32_t)(room / shape->stride[axis] + 1);
        if (room < 0) cells[axis] = -1;
    }
}

static void refuse_if_no_cells(const int32_t *cells, int dims) {
    for (int axis = 0; axis < dims; axis++)
        if (cells[axis] < 0) refuse(STATUS(INVALID));
}

static void grow_a_set(void) {
    const live_set *from = with_coordinates(pick_live(SET));
    if (!from || from->capacity > MOST_CANDIDATES) return;
    begin_call(from->base.context);
    int dims = from->manager->dims;
    bool generates = one_in(2);
    vxc_kernel_shape shape =
        draw_shape(dims, from->expected.stride, MOST_CANDIDATES / 2 / (from->capacity + 1), generates);
    int32_t cells[VXC_MAX_DIMS];
    draw_extent(&shape, dims, cells);
    if (!generates) refuse_if_no_cells(cells, dims);
    judge_shape(&shape, dims, from->expected.stride, generates);
    oracle_set rows = is_refused() ? without_rows(from->expected)
                                   : (generates ? oracle_generate : oracle_expand)(from->expected, &shape);
    live_set *set = foresee_set(from->manager, rows, 0);
    const vxc_kernel_shape *passed = shape_argument(&shape, dims);
    vxc_coords *source = set_argument(from), *handle = NULL;
    if (generates ? !CALL(vxc_coords_generate, source, passed, capacity_argument(set), made(&handle))
                  : !CALL(vxc_coords_expand, source, passed, capacity_argument(set), made(&handle)))
        return;
    adopt_set(set, handle, &from, 1);
    follow_up(from, set, &shape, generates);
}

static void prune(void) {
    const live_set *from = pick_live(SET);
    if (!from) return;
    begin_call(from->base.context);
    oracle_set rows = from->expected;
    matrix mask = zeros(rows.rows.rows, 1), kept = zeros(mask.rows, 1);
    int32_t percent = ONE_OF(int32_t, 0, 5, 50, 90, 100);
    kept.rows = 0;
    for (int64_t r = 0; r < mask.rows; r++) {
        if (random_int(1, 100) > percent) continue;
        mask.values[r] = ONE_OF(double, 1, 2, 128, 255);
        kept.values[kept.rows++] = (double)r;
    }
    rows.rows = take_rows_of(estimate_of(rows.rows), kept).value;
    live_set *set = foresee_set(from->manager, rows, 0);
    const vxc_tensor *in = given("mask", rows_of(from), mask, VXC_U8, 0);
    vxc_coords *handle = NULL;
    vxc_rowmap *map = NULL;
    if (!CALL(vxc_coords_prune, set_argument(from), in, capacity_argument(set), made(&handle),
              maybe_made(&map)))
        return;
    adopt_set(set, handle, &from, 1);
    kept.rows = set->expected.rows.rows;
    if (map) adopt_rowmap(map, rows_of(set), rows_of(from), kept, (matrix){0});
    read_set(set);
    if (map) read_newest_rowmap();
}

static bool may_unite(const live_set *a, const live_set *b) {
    return a->manager == b->manager &&
           memcmp(a->expected.stride, b->expected.stride, (size_t)a->manager->dims * sizeof(int32_t)) == 0;
}

static void unite(void) {
    const live_set *parts[4] = {with_coordinates(pick_live(SET))};
    if (!parts[0]) return;
    begin_call(parts[0]->base.context);
    oracle_set all = parts[0]->expected;
    vxc_coords *handles[COUNT(parts)] = {set_argument(parts[0])}, *handle = NULL;
    int32_t count = 1;
    int64_t candidates = parts[0]->capacity;
    for (int tries = random_int(0, 8); tries > 0 && count < COUNT(parts); tries--) {
        const live_set *part = pick_partner(parts[0]);
        bool fits = may_unite(parts[0], part);
        if ((!fits && !one_in(20)) || (candidates += part->capacity) > MOST_CANDIDATES) continue;
        if (fits) all.rows = stacked(all.rows, part->expected.rows);
        if (!fits) refuse(STATUS(INVALID));
        if (part->expected.batch_size > all.batch_size) all.batch_size = part->expected.batch_size;
        handles[count] = set_argument(part);
        parts[count++] = part;
    }
    all.rows = oracle_unique(all.rows, NULL);
    live_set *set = foresee_set(parts[0]->manager, all, 0);
    if (spoil("no sets")) count = ONE_OF(int32_t, 0, -1);
    if (!CALL(vxc_coords_union, required(handles), count, capacity_argument(set), made(&handle))) return;
    adopt_set(set, handle, parts, count);
    read_set(set);
}

static void work_on_a_shape(void) {
    int dims = random_int(1, 3);
    vxc_kernel_shape shape = draw_shape(dims, NULL, 27, false), window = pooling_window(shape, dims);
    int32_t cells[VXC_MAX_DIMS], got[VXC_MAX_DIMS];
    begin_call(NULL);
    if (one_in(2)) {
        vxc_kernel_shape *passed = shape_argument(&shape, dims);
        if (!CALL(vxc_pool_window, passed, dims)) return;
        compare_with("offsets", oracle_offsets(passed, dims),
                     (estimate){.value = oracle_offsets(&window, dims)}, 0, 0);
        return;
    }
    draw_extent(&shape, dims, cells);
    refuse_if_no_cells(cells, dims);
    if (!CALL(vxc_kernel_output_extent, shape_argument(&shape, dims), dims, required(got))) return;
    for (int axis = 0; axis < dims; axis++) CHECK_EQUAL(got[axis], cells[axis]);
}

const step derive_steps[] = {{stride_a_set, 14}, {grow_a_set, 20},     {prune, 14},
                             {unite, 8},         {work_on_a_shape, 3}, {NULL, 0}};
