/* The searches of a window, on both sides of each choice that the CPU makes. */
#include "coords/hash/probe_queue.h"
#include "coords/kmap/kmap.h"
#include "coords/schedule/build.h"
#include "support/shapes.h"

/* side^3 rows that lie `pitch` apart. */
static oracle_set lattice(int side, int64_t pitch) {
    oracle_set set = solid_cube(side, -side / 2);
    for (int64_t i = 0; i < set.rows.rows * set.rows.cols; i++) set.rows.values[i] *= (double)pitch;
    return set;
}

/* The rows have 1 to 8 bricks each, so the queue fills within a row, and at the end of one. */
TEST(of_lattices_that_fill_the_queue, ON_BOTH) {
    static const int pitches[] = {1, 3, 4, 5, 1 << 16};
    for (int i = 0; i < COUNT(pitches); i++) {
        note(NOTE_CASE, "pitch %d", pitches[i]);
        twin_set set = make_set(NULL, lattice(7, pitches[i]));
        for (int size = 3; size <= 4; size++) assert_map(make_map(set, CUBE(size, 1), TO_STRIDED, NULL));
    }
}

TEST(of_a_window_with_more_bricks_than_the_queue_holds, ON_CPU) {
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    shape.size[1] = 4 * (VXC_QUEUED_PROBES + 8) + 1;
    oracle_set rows = set_of(MATRIX(4, 0, 0, -1030, 0, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 1040, 0, 0, 1, 0, 0));
    assert_map(make_map(make_set(NULL, rows), &shape, TO_STRIDED, NULL));
}

/* Few outputs do without the Bloom filter. */
TEST(of_many_inputs_for_any_number_of_outputs, ON_BOTH) {
    twin_set in = make_set(NULL, lattice(6, 3));
    for (int side = 1; side <= 5; side++) {
        note(NOTE_CASE, "%d outputs", side * side * side);
        twin_set out = make_set(in.manager, lattice(side, 4));
        assert_map(make_map(in, CUBE(3, 1), TO_GIVEN, &out));
    }
}

static uint32_t hash_near(const vxc_table *table, int64_t row, int corner) {
    vxc_point p = vxc_get_point(table->points, row);
    for (int axis = 0; axis < 3; axis++) p.v[1 + axis] -= corner >> axis & 1;
    return vxc_hash_key(table, vxc_brick_key(table, p));
}

/* Each row is in the corner of its brick, and the seven around that corner are absent. With a random hash,
 * 1.7% of them would pass. */
TEST(bloom_passes_every_brick_and_few_others, ON_CPU) {
    enum { SIDE = 16, ROWS = SIDE * SIDE * SIDE };
    for (int shift = 3; shift <= 27; shift++) {
        size_t mark = scope_mark();
        const vxc_table *table = &make_set(NULL, lattice(SIDE, INT64_C(1) << shift)).handle->table;
        vxc_bloom bloom = {.words = scratch(ROWS * sizeof *bloom.words)};
        OK(vxc_bloom_fill(fx.ctx, &bloom, table, ROWS));
        int passed[2] = {0, 0};
        for (int row = 0; row < ROWS; row++)
            for (int corner = 0; corner < 8; corner++)
                passed[corner > 0] += vxc_bloom_passes(bloom, hash_near(table, row, corner));
        ck_assert_int_eq(passed[0], ROWS);
        ck_assert_msg(passed[1] < 0.03 * 7 * ROWS, "%d absent bricks pass at pitch 2^%d", passed[1], shift);
        unwind(mark);
    }
}

static matrix search_in_parts(twin_map map, vxc_search search) {
    int32_t volume = search.window.volume;
    matrix found = zeros(map.out.expected.rows.rows, volume);
    int32_t *sources = scratch((size_t)volume * sizeof *sources);
    for (int64_t row = 0; row < found.rows; row++) {
        for (int32_t j = 0; j < volume; j++) sources[j] = -1;
        for (int32_t part = 0; part < 1 << search.split; part++)
            vxc_search_window(&search, vxc_get_point(map.out.handle->table.points, row), part,
                              &(vxc_finds){0, NULL, sources});
        for (int32_t j = 0; j < volume; j++) row_of(found, row)[j] = sources[j];
    }
    return found;
}

/* Only a GPU searches bricks this way, so the host runs it for machines that have none. */
TEST(in_parts_as_on_a_gpu, ON_CPU) {
    int by_brick = 0;
    for (int trial = 0; trial < 200; trial++) {
        size_t mark = scope_mark();
        twin_map map = random_map(1 + trial % 7, (output_rule)(trial % OUTPUT_RULES), 4000);
        vxc_search search = vxc_plan_search(map.handle);
        search.split = VXC_BRICK_AXES;
        if (search.by_brick && map.in.expected.rows.rows) {
            assert_equal("the search", search_in_parts(map, search),
                         oracle_kmap(map.in.expected, map.out.expected.rows, &map.shape, map.transposed));
            by_brick++;
        }
        unwind(mark);
    }
    ck_assert_int_ge(by_brick, 20);
}
