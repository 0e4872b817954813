/* Making and reading kernel maps and row maps. */
#include "sequences/steps.h"

static _Thread_local const live_rowmap *newest_rowmap;

static void count_pairs(const live_kmap *map) {
    int64_t pairs = -1;
    begin_call(map->base.context);
    refuse(map->in->faults | map->out->faults);
    if (CALL(vxc_kmap_count, kmap_argument(map), required(&pairs)))
        CHECK_EQUAL(pairs, links_of(map->sources, (matrix){0}, 0).from.rows);
}

static void read_kmap(const live_kmap *map) {
    begin_call(map->base.context);
    const vxc_tensor *out = wanted("out", rows_of(map->out), map->sources.cols, VXC_I32, 0);
    if (CALL(vxc_kmap_read, kmap_argument(map), out)) expect_exactly(out, map->sources);
}

void make_kmap(const live_set *in, const live_set *out, const vxc_kernel_shape *shape, bool transposed) {
    int dims = in->manager->dims;
    if (oracle_offsets(shape, dims).rows * out->capacity > 2 * MOST_ENTRIES) return;
    begin_call(in->base.context);
    if (in->manager != out->manager) refuse(STATUS(INVALID));
    judge_shape(shape, dims, in->expected.stride, transposed);
    vxc_coords *from = set_argument(in), *to = set_argument(out);
    vxc_kmap *handle = NULL;
    if (transposed ? !CALL(vxc_kmap_create_transposed, from, to, shape_argument(shape, dims), made(&handle))
                   : !CALL(vxc_kmap_create, from, to, shape_argument(shape, dims), made(&handle)))
        return;
    live_kmap *map = scratch(sizeof *map);
    *map = (live_kmap){{.sources = {&in->base, &out->base}},
                       in,
                       out,
                       oracle_kmap(in->expected, out->expected.rows, shape, transposed)};
    add_live(map, KMAP, handle);
    read_kmap(map);
}

static void map_two_sets(void) {
    const live_set *in = with_coordinates(pick_live(SET));
    if (!in) return;
    const live_set *out = one_in(3) ? pick_partner(in) : in;
    int dims = in->manager->dims;
    bool transposed = one_in(4);
    vxc_kernel_shape shape =
        draw_shape(dims, in->expected.stride, MOST_ENTRIES / (out->capacity + 1), transposed);
    make_kmap(in, out, &shape, transposed);
}

static void look_at_a_kmap(void) {
    const live_kmap *map = pick_live(KMAP);
    if (!map) return;
    if (!one_in(4)) {
        (one_in(3) ? read_kmap : count_pairs)(map);
        return;
    }
    int64_t volume = 0;
    begin_call(map->base.context);
    CALL_FOR(volume, vxc_kmap_volume, map->base.handle);
    CHECK_EQUAL(volume, map->sources.cols);
}

void adopt_rowmap(vxc_rowmap *handle, extent items, extent rows, matrix targets, matrix weights) {
    live_rowmap *map = scratch(sizeof *map);
    *map = (live_rowmap){
        {.sources = {(const live *)items.set, (const live *)rows.set}}, items, rows, targets, weights};
    add_live(map, ROWMAP, handle);
    newest_rowmap = map;
}

static void read_rowmap(const live_rowmap *map) {
    begin_call(map->base.context);
    const vxc_tensor *out = wanted("out", map->items, map->targets.cols, VXC_I32, 0);
    if (CALL(vxc_rowmap_read, rowmap_argument(map), out)) expect_exactly(out, map->targets);
}

void read_newest_rowmap(void) { read_rowmap(newest_rowmap); }

static void map_by_index(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    int64_t rows = draw_count(700), passed = rows;
    matrix index = zeros(draw_count(700), 1), targets = zeros(index.rows, 1);
    int32_t last = one_in(4) ? 0 : (int32_t)rows;
    for (int64_t i = 0; i < index.rows; i++) {
        index.values[i] = one_in(10) ? ONE_OF(double, -1, INT32_MIN, INT32_MAX) : random_int(0, last);
        targets.values[i] = index.values[i] >= 0 && index.values[i] < (double)rows ? index.values[i] : -1;
    }
    if (spoil("negative rows")) passed = -1;
    say("rows=%" PRId64, passed);
    const vxc_tensor *in = given("index", plain_rows(index.rows), index, VXC_I32, ANY_ROWS);
    vxc_rowmap *handle = NULL;
    if (!CALL(vxc_rowmap_create, context_argument(false), in, passed, made(&handle))) return;
    adopt_rowmap(handle, plain_rows(index.rows), plain_rows(rows), targets, (matrix){0});
    read_newest_rowmap();
}

static void map_a_set(void) {
    const live_set *items = pick_live(SET);
    if (!items) return;
    begin_call(items->base.context);
    vxc_rowmap *handle = NULL;
    if (one_in(2)) {
        if (!CALL(vxc_rowmap_batch, set_argument(items), made(&handle))) return;
        adopt_rowmap(handle, rows_of(items), plain_rows(items->expected.batch_size),
                     columns(items->expected.rows, 0, 1), (matrix){0});
    } else {
        const live_set *set = pick_partner(items);
        if (set->manager != items->manager || is_ragged(set)) refuse(STATUS(INVALID));
        if (!CALL(vxc_rowmap_match, set_argument(items), set_argument(set), made(&handle))) return;
        adopt_rowmap(handle, rows_of(items), rows_of(set),
                     oracle_find(set->expected.rows, items->expected.rows), (matrix){0});
    }
    read_newest_rowmap();
}

/* Rows of the set, and others. */
static matrix draw_queries(const live_set *set, int64_t most) {
    matrix rows = draw_rows(set->manager, set->expected, draw_count(most)), members = set->expected.rows;
    for (int64_t r = 0; members.rows && r < rows.rows; r += random_int(1, 2)) {
        const double *member = row_of(members, random_int(0, (int32_t)members.rows - 1));
        for (int64_t c = 0; c < rows.cols; c++) row_of(rows, r)[c] = member[c];
    }
    for (int i = 0; i < 8; i++) damage_rows(rows, set->expected);
    return rows;
}

static void look_up(void) {
    const live_set *set = with_coordinates(pick_live(SET));
    if (!set) return;
    begin_call(set->base.context);
    int dims = set->manager->dims, call = random_int(0, 2), corners = call == 2 ? 1 << dims : 1;
    matrix rows = draw_queries(set, 1024 / corners), weights = {0};
    extent items = plain_rows(rows.rows);
    vxc_rowmap *handle = NULL;
    if (call == 0) {
        const vxc_tensor *in = given("rows", items, rows, VXC_I32, ANY_ROWS);
        if (!CALL(vxc_rowmap_find, in, set_argument(set), made(&handle))) return;
    } else {
        drawn_points cloud = draw_points(rows, set->expected, draw_grid(set->manager));
        point_arguments in = give_points(&cloud, dims, call == 1);
        if (call == 1
                ? !CALL(vxc_rowmap_locate, in.points, in.batch, in.grid, set_argument(set), made(&handle))
                : !CALL(vxc_rowmap_interpolate, in.points, in.batch, in.grid, set_argument(set),
                        made(&handle)))
            return;
        rows = corners_of(&cloud, set->expected, corners, &weights);
    }
    matrix targets = {items.rows, corners, oracle_find(set->expected.rows, rows).values};
    adopt_rowmap(handle, items, rows_of(set), targets, call == 2 ? weights : (matrix){0});
    read_newest_rowmap();
}

static void group_items(void) {
    const live_rowmap *map = pick_live(ROWMAP);
    if (!map) return;
    begin_call(map->base.context);
    if (map->weights.cols) refuse(STATUS(INVALID));
    const vxc_tensor *items = wanted("items", map->items, 1, VXC_I32, 0);
    const vxc_tensor *starts =
        wanted("starts", plain_rows(draw_tensor_rows(map->rows) + 1), 1, VXC_I32, ANY_ROWS);
    if (!CALL(vxc_rowmap_group, rowmap_argument(map), items, starts)) return;
    matrix order = zeros(map->items.rows, 1), firsts = zeros(map->rows.rows + 1, 1);
    int64_t listed = 0;
    for (int64_t r = 0; r < firsts.rows; r++) {
        double target = r < map->rows.rows ? (double)r : -1;
        firsts.values[r] = (double)listed;
        for (int64_t i = 0; i < order.rows; i++)
            if (map->targets.values[i] == target) order.values[listed++] = (double)i;
    }
    expect_exactly(items, order);
    expect_exactly(starts, firsts);
}

const step map_steps[] = {{map_two_sets, 26}, {look_at_a_kmap, 10}, {map_by_index, 5}, {map_a_set, 12},
                          {look_up, 14},      {group_items, 8},     {NULL, 0}};
