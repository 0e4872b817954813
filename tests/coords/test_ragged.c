/* Ragged rows, against plain loops over their lengths. */
#include "core/context.h"
#include "support/rowmaps.h"

/* In a plan's frame the CPU leaves counts and faults unread, as a GPU always does. */
static void leave_counts_unread(void) {
    fx.at_capacity = true;
    if (!fx.gpu) fx.ctx->in_frame = true;
}

/* The segment of each row. */
static oracle_set rows_for(matrix lengths) {
    int64_t count = 0;
    for (int64_t s = 0; s < lengths.rows; s++) count += (int64_t)lengths.values[s];
    matrix rows = zeros(count, 1);
    for (int64_t s = 0, r = 0; s < lengths.rows; s++)
        for (int64_t n = 0; n < (int64_t)lengths.values[s]; n++) rows.values[r++] = (double)s;
    return (oracle_set){.rows = rows, .batch_size = (int32_t)lengths.rows};
}

static matrix starts_for(oracle_set set) {
    matrix starts = zeros(set.batch_size + 1, 1);
    for (int64_t r = 0; r < set.rows.rows; r++) starts.values[(int64_t)set.rows.values[r] + 1]++;
    for (int64_t s = 1; s < starts.rows; s++) starts.values[s] += starts.values[s - 1];
    return starts;
}

static matrix random_integers(int64_t rows, int64_t cols, int32_t low, int32_t high) {
    matrix m = zeros(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) m.values[i] = random_int(low, high);
    return m;
}

static twin_set make_ragged(matrix lengths, int64_t spare_rows) {
    twin_set set = {.expected = rows_for(lengths)};
    const vxc_tensor *given = input_with(lengths, VXC_I32, lengths.rows, (layout){2, 1});
    MAKE(set.handle, vxc_ragged_create(fx.ctx, given, set.expected.rows.rows + spare_rows, &set.handle));
    store(given, filled(lengths.rows, 1, -1));
    return set;
}

static matrix read_starts(const vxc_coords *set) {
    const vxc_tensor *starts = output_with(info_of(set).batch_size + 1, 1, VXC_I32, (layout){1, 1});
    OK(vxc_ragged_starts(set, starts));
    return fetch(starts);
}

static void assert_ragged(twin_set set) {
    const vxc_tensor *segments = output_with(tensor_rows(set), 1, VXC_I32, (layout){1, 1});
    OK(vxc_coords_read(set.handle, segments));
    assert_equal("segments", fetch_rows(segments, set.expected.rows.rows, 1), set.expected.rows);
    assert_equal("starts", read_starts(set.handle), starts_for(set.expected));
}

/* Small integers make ties, and sums that are exact. */
static void assert_moves(twin_rowmap map) {
    matrix items = random_integers(map.targets.rows, 3, -9, 9), rows = random_integers(map.rows, 3, -9, 9);
    assert_equal("gathered", gather_along(map, rows, VXC_F32), expected_gather(map, rows));
    twin_rowmap sorted = rowmap_by_index(map.targets, map.rows);
    for (vxc_reduction how = VXC_REDUCE_FIRST; how <= VXC_REDUCE_MAX; how++) {
        note(NOTE_LAYER, "reduction %d", how);
        assert_equal("reduced", reduce_along(map, how, items, VXC_F64),
                     oracle_reduce(map.targets, map.rows, how, items));
        assert_equal("the gradient", reduce_backward_along(map, how, items, rows, VXC_F32),
                     reduce_backward_along(sorted, how, items, rows, VXC_F32));
    }
}

static const struct {
    const char *name;
    int64_t segments;
    int32_t longest;
    int64_t spare_rows;
} shapes[] = {{"no_segments", 0, 0, 0},        {"no_segments_with_room", 0, 0, 9}, {"no_rows", 5, 0, 0},
              {"no_rows_with_room", 5, 0, 40}, {"mostly_empty", 9000, 1, 0},       {"short", 700, 12, 300},
              {"long", 4, 9000, 5000},         {"one_segment", 1, 500, 1}};

TEST_TABLE(match_their_lengths, ON_BOTH, shapes) {
    for (int at_capacity = 0; at_capacity < 2; at_capacity++) {
        if (at_capacity) leave_counts_unread();
        twin_set set = make_ragged(random_integers(shapes[item].segments, 1, 0, shapes[item].longest),
                                   shapes[item].spare_rows);
        for (int prunings = 0; prunings < 4; prunings++) {
            note(NOTE_CASE, "pruned %d times%s", prunings, at_capacity ? ", at capacity" : "");
            if (prunings) {
                twin_rowmap kept;
                matrix mask = random_integers(set.expected.rows.rows, 1, 0, 3 - prunings);
                set = make_pruned_set(set, mask, &kept);
                assert_moves(kept);
            }
            assert_ragged(set);
            assert_moves(rowmap_by_batch(set));
        }
    }
}

TEST(give_the_documented_values, ON_BOTH) {
    twin_set set = make_ragged(MATRIX(1, 2, 0, 3), 3);
    vxc_coords_info info = info_of(set.handle);
    ck_assert(info.dims == 0 && info.batch_size == 3 && info.capacity == 8);
    ck_assert_int_eq(info.count, fx.gpu ? -1 : 5);
    assert_equal("starts", read_starts(set.handle), MATRIX(1, 0, 2, 2, 5));
    twin_rowmap map;
    twin_set kept = make_pruned_set(set, MATRIX(1, 0, 1, 1, 0, 1), &map);
    ck_assert_uint_eq(info_of(kept.handle).parent, info.id);
    assert_equal("kept starts", read_starts(kept.handle), MATRIX(1, 0, 1, 1, 3));
    assert_equal("the map", read_rowmap(map.handle, 3), MATRIX(1, 1, 2, 4));
}

TEST(take_no_memory_for_their_capacity, ON_BOTH) {
    twin_set set = make_ragged(MATRIX(1, 2, 0, 3), VXC_MAX_ROWS - 5);
    assert_ragged(set);
    assert_moves(rowmap_by_batch(set));
    ck_assert_uint_lt(usage_of(&fx.counting).peak_bytes, 1 << 20);
}

TEST(need_no_sort, ON_BOTH) {
    twin_set set = make_ragged(MATRIX(1, 2, 0, 3), 0);
    twin_rowmap maps[] = {rowmap_by_batch(set), {0}};
    make_pruned_set(set, MATRIX(1, 0, 1, 1, 0, 1), &maps[1]);
    for (int i = 0; i < COUNT(maps); i++) {
        uint64_t before = diagnostics().launches;
        reduce_along(maps[i], VXC_REDUCE_SUM, zeros(maps[i].targets.rows, 1), VXC_F32);
        ck_assert_uint_eq(diagnostics().launches - before, 1);
    }
}

static const struct {
    const char *name;
    double lengths[4];
    int64_t capacity;
    vxc_status status;
    const char *words;
    int64_t needed;
} faults[] = {
    {"overflow", {2, 0, 3, 1}, 5, VXC_ERR_OVERFLOW, "needs 6 rows", 6},
    {"no_room", {0, 0, 1, 0}, 0, VXC_ERR_OVERFLOW, "needs 1 rows", 1},
    {"the_most_rows", {1, VXC_MAX_ROWS - 1, 0, 0}, 5, VXC_ERR_OVERFLOW, "ragged set", VXC_MAX_ROWS},
    {"negative", {2, 0, -1, 1}, 5, VXC_ERR_RANGE, "segment 2", 0},
    {"negative_and_overflow", {1, 0, 0, INT32_MIN}, 0, VXC_ERR_RANGE, "negative length", 0},
    {"too_many_rows", {1, VXC_MAX_ROWS, 0, 0}, 5, VXC_ERR_RANGE, "VXC_MAX_ROWS", 0},
    {"a_sum_that_wraps_to_one", {INT32_MAX, INT32_MAX, 2, 1}, 5, VXC_ERR_RANGE, "VXC_MAX_ROWS", 0},
};

static vxc_status make_faulty(int item, vxc_coords **out) {
    matrix lengths = {4, 1, (double *)faults[item].lengths};
    return vxc_ragged_create(fx.ctx, input(lengths, VXC_I32), faults[item].capacity, out);
}

TEST_TABLE(faults_come_from_the_call, ON_CPU, faults) {
    vxc_coords *set = scratch(1);
    REFUSED(faults[item].status, faults[item].words, make_faulty(item, &set));
    ck_assert_ptr_null(set);
    vxc_fault_info last = VXC_FAULT_INFO_INIT;
    OK(vxc_context_last_fault(fx.ctx, &last));
    if (faults[item].needed) ck_assert_int_eq(last.detail, faults[item].needed);
}

static void assert_empty_until_counted(twin_set set, vxc_status status, const char *words, int64_t needed) {
    assert_ragged(set);
    assert_moves(rowmap_by_batch(set));
    int64_t count = -1;
    REFUSED(status, words, vxc_coords_count(set.handle, &count));
    ck_assert_int_eq(count, needed);
    REFUSED(status, words, vxc_ragged_starts(set.handle, output(set.expected.batch_size + 1, 1, VXC_I32)));
}

TEST_TABLE(faults_empty_them_and_come_with_the_count, ON_BOTH, faults) {
    leave_counts_unread();
    twin_set set = {.expected = rows_for(zeros(4, 1))};
    MAKE(set.handle, make_faulty(item, &set.handle));
    twin_rowmap map;
    twin_set pruned = make_pruned_set(set, zeros(0, 1), &map);
    assert_moves(map);
    assert_empty_until_counted(pruned, faults[item].status, faults[item].words, faults[item].needed);
    assert_empty_until_counted(set, faults[item].status, faults[item].words, faults[item].needed);
}

TEST_TABLE(faults_come_with_a_wait, ON_BOTH, faults) {
    leave_counts_unread();
    vxc_coords *set = NULL;
    MAKE(set, make_faulty(item, &set));
    drop(set);
    REFUSED(faults[item].status, faults[item].words, vxc_context_synchronize(fx.ctx));
}

TEST(pruning_can_overflow, ON_BOTH) {
    twin_set set = make_ragged(MATRIX(1, 2, 0, 3), 0), pruned = {.expected = rows_for(zeros(3, 1))};
    twin_rowmap map = {.targets = zeros(0, 1), .rows = 5, .item_room = 2, .row_room = 5};
    const vxc_tensor *mask = input(MATRIX(1, 1, 0, 1, 1, 1), VXC_U8);
    if (!fx.gpu) {
        REFUSED(VXC_ERR_OVERFLOW, "needs 4 rows",
                vxc_coords_prune(set.handle, mask, 2, &pruned.handle, &map.handle));
        ck_assert(!pruned.handle && !map.handle);
    }
    leave_counts_unread();
    MAKE(pruned.handle, vxc_coords_prune(set.handle, mask, 2, &pruned.handle, &map.handle));
    OWN(map.handle);
    assert_moves(map);
    assert_empty_until_counted(pruned, VXC_ERR_OVERFLOW, "needs 4 rows", 4);
    assert_ragged(set);
}

TEST(are_refused_where_coordinates_are_needed, ON_BOTH) {
    vxc_coords *rows = make_ragged(MATRIX(1, 3), 0).handle, *line = make_set(NULL, LINE).handle, *set = NULL;
    vxc_kmap *kmap = NULL;
    vxc_rowmap *map = NULL;
    const vxc_tensor *in = input(zeros(3, 3), VXC_F32), *out = output(3, 3, VXC_F32);
    const vxc_dense_grid grid = VXC_DENSE_GRID_INIT;
#define NEEDS_COORDINATES(name, call) REFUSED(VXC_ERR_INVALID, name " is ragged rows", call)
    NEEDS_COORDINATES("set", vxc_coords_stride(rows, STRIDE(1), 0, &set));
    NEEDS_COORDINATES("set", vxc_coords_expand(rows, CUBE(3, 1), 0, &set));
    NEEDS_COORDINATES("set", vxc_coords_generate(rows, CUBE(3, 1), 0, &set));
    NEEDS_COORDINATES("sets[0]", vxc_coords_union(&rows, 1, 0, &set));
    NEEDS_COORDINATES("sets[1]", vxc_coords_union((vxc_coords *[]){line, rows}, 2, 0, &set));
    NEEDS_COORDINATES("in_set", vxc_kmap_create(rows, rows, CUBE(3, 1), &kmap));
    NEEDS_COORDINATES("out_set", vxc_kmap_create_transposed(line, rows, CUBE(3, 1), &kmap));
    NEEDS_COORDINATES("items", vxc_rowmap_match(rows, rows, &map));
    NEEDS_COORDINATES("set", vxc_rowmap_match(line, rows, &map));
    NEEDS_COORDINATES("set", vxc_rowmap_find(input(zeros(3, 1), VXC_I32), rows, &map));
    NEEDS_COORDINATES("set", vxc_rowmap_locate(in, NULL, GRID(1), rows, &map));
    NEEDS_COORDINATES("set", vxc_rowmap_interpolate(in, NULL, NULL, rows, &map));
    NEEDS_COORDINATES("set", vxc_to_dense(fx.ctx, rows, &grid, in, out));
    NEEDS_COORDINATES("set", vxc_from_dense(fx.ctx, rows, &grid, in, out));
    REFUSED(VXC_ERR_INVALID, "not ragged rows", vxc_ragged_starts(line, output(2, 1, VXC_I32)));
}

enum { RAYS = 50, ROOM = 2000 };

typedef struct ray_tensors {
    const vxc_tensor *lengths, *visible, *colours, *kept_colours, *starts, *means;
} ray_tensors;

/* The example of docs/operators.md. */
static void queue_means(const ray_tensors *t) {
    size_t mark = scope_mark();
    vxc_coords *samples = NULL, *kept = NULL;
    vxc_rowmap *sample_of = NULL, *ray_of = NULL;
    MAKE(samples, vxc_ragged_create(fx.ctx, t->lengths, ROOM, &samples));
    OK(vxc_ragged_starts(samples, t->starts));
    MAKE(kept, vxc_coords_prune(samples, t->visible, ROOM, &kept, &sample_of));
    OWN(sample_of);
    OK(vxc_gather(fx.ctx, sample_of, t->colours, t->kept_colours));
    MAKE(ray_of, vxc_rowmap_batch(kept, &ray_of));
    OK(vxc_reduce(fx.ctx, ray_of, VXC_REDUCE_MEAN, t->kept_colours, t->means));
    unwind(mark);
}

/* A GPU replays one graph, and the CPU repeats the calls. The third frame overflows. */
TEST_EACH(serve_frames_of_any_lengths, ON_BOTH, 2, item ? "arena" : "pool") {
    use_allocator(make_allocator(item ? ARENA_ALLOCATOR : POOL_ALLOCATOR));
    ray_tensors t = {output(RAYS, 1, VXC_I32), output(ROOM, 1, VXC_U8),      output(ROOM, 3, VXC_F64),
                     output(ROOM, 3, VXC_F64), output(RAYS + 1, 1, VXC_I32), output(RAYS, 3, VXC_F64)};
    void *graph = NULL;
    leave_counts_unread();
    if (fx.gpu) {
        CUDA(begin_capture(fx.stream));
        queue_means(&t);
        CUDA(end_capture(fx.stream, &graph));
        defer(cuda_api.destroy_graph, graph);
    }
    const int32_t ranges[][2] = {{0, 40}, {0, 0}, {41, 50}, {40, 40}, {0, 2}};
    for (int frame = 0; frame < COUNT(ranges); frame++) {
        note(NOTE_CASE, "frame %d", frame);
        matrix lengths = random_integers(RAYS, 1, ranges[frame][0], ranges[frame][1]);
        bool overflows = rows_for(lengths).rows.rows > ROOM;
        oracle_set samples = rows_for(overflows ? zeros(RAYS, 1) : lengths);
        matrix visible = random_integers(samples.rows.rows, 1, 0, 1), rays = columns(samples.rows, 0, 1);
        matrix colours = random_integers(rays.rows, 3, 0, 255);
        for (int64_t r = 0; r < rays.rows; r++)
            if (visible.values[r] == 0) rays.values[r] = -1;
        store(t.lengths, lengths);
        store(t.visible, visible);
        store(t.colours, colours);
        if (fx.gpu)
            CUDA(launch_graph(graph, fx.stream));
        else
            queue_means(&t);
        REFUSED(overflows ? VXC_ERR_OVERFLOW : VXC_OK, NULL, vxc_context_synchronize(fx.ctx));
        assert_equal("starts", fetch(t.starts), starts_for(samples));
        assert_equal("means", fetch(t.means), oracle_reduce(rays, RAYS, VXC_REDUCE_MEAN, colours));
    }
}
