/* No rows collide under every seed of the hash, and no result depends on the seed. */
#include "coords/kmap/kmap.h"
#include "coords/sets/manager.h"
#include "support/backprop.h"

enum { ROWS = 2000, SEEDS = 8 };

/* A random hash needs 2.5 probes in a table that is half full. */
static const double FEW_PROBES = 4, MANY_PROBES = ROWS / 8.0;

/* What an attacker might know. All factors 0 is the worst seed: every key has one home. */
static const vxc_hash_seed KNOWN = {{0xD1342543DE82EF95, 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F,
                                     0x2545F4914F6CDD1D, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB,
                                     0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53}};
static const vxc_hash_seed WORST = {{0}};

static vxc_manager *manager_with(int dims, const vxc_hash_seed *seed) {
    vxc_manager *manager = make_manager(dims);
    if (seed) manager->seed = *seed;
    return manager;
}

/* What a search for an absent brick reads, on average over the slots where it could start. */
static double mean_probes(const vxc_coords *set) {
    const vxc_table *table = &set->table;
    vxc_brick *bricks = scratch(table->slots * sizeof *bricks);
    device_copy(bricks, table->bricks, table->slots * sizeof *bricks);
    int64_t total = 0, run = 0;
    for (uint32_t slot = 0; slot < table->slots; slot++) {
        run = bricks[slot].owner ? run + 1 : 0;
        total += run + 1;
    }
    return (double)total / table->slots;
}

static void assert_spread_by_fresh_seeds(oracle_set rows) {
    for (int i = 0; i < SEEDS; i++) {
        size_t mark = scope_mark();
        ck_assert_double_lt(mean_probes(make_set(NULL, rows).handle), FEW_PROBES);
        unwind(mark);
    }
}

/* Rows along the last axis whose homes under `seed` all lie in the first 1/256 of a table. */
static oracle_set crowded_rows(int dims, vxc_hash_seed seed) {
    const vxc_table table = {.points.wide = dims > VXC_BRICK_AXES, .seed = seed};
    matrix rows = zeros(ROWS, 1 + dims);
    vxc_point key = {{0}};
    for (int r = 0; r < ROWS; key.v[dims] += 4)
        if (vxc_pick(vxc_hash_key(&table, key), 256) == 0) row_of(rows, r++)[dims] = key.v[dims];
    return set_of(rows);
}

TEST_EACH(of_rows_crafted_against_a_known_seed, ON_BOTH, VXC_MAX_DIMS, text("D=%d", item + 1)) {
    const int dims = item + 1;
    const vxc_hash_seed seeds[] = {KNOWN, make_manager(dims)->seed};
    for (int i = 0; i < COUNT(seeds); i++) {
        oracle_set rows = crowded_rows(dims, seeds[i]);
        ck_assert_double_gt(mean_probes(make_set(manager_with(dims, &seeds[i]), rows).handle), MANY_PROBES);
        assert_spread_by_fresh_seeds(rows);
    }
}

/* Neither step changes the sum under KNOWN, so no mixing after the sum could part these rows. */
TEST(of_rows_whose_axes_cancel_under_fixed_factors, ON_BOTH) {
    static const int32_t steps[2][3] = {{1163084, 1607044, -2304856}, {682968, 5558236, 2485940}};
    matrix rows = zeros(ROWS, 4);
    const int32_t first = 1 << 30; /* A sign change would add 2^32 times a factor. */
    for (int r = 0; r < ROWS; r++) {
        const int i = r % 50, j = r / 50;
        for (int a = 0; a < 3; a++) row_of(rows, r)[1 + a] = first + i * steps[0][a] + j * steps[1][a];
    }
    ck_assert_double_gt(mean_probes(make_set(manager_with(3, &KNOWN), set_of(rows)).handle), MANY_PROBES / 2);
    assert_spread_by_fresh_seeds(set_of(rows));
}

/* These collide if an axis is left out, or if two are added or share a factor. Axis 0 is the batch index. */
TEST(of_rows_along_each_axis_and_diagonal, ON_CPU) {
    for (int a = 0; a <= VXC_MAX_DIMS; a++)
        for (int b = a; b <= VXC_MAX_DIMS; b++) {
            note(NOTE_CASE, "axes %d and %d", a, b);
            matrix rows = zeros(ROWS, 1 + VXC_MAX_DIMS);
            for (int r = 0; r < ROWS; r++) {
                row_of(rows, r)[a] = 4 * r;
                row_of(rows, r)[b] = 4 * (ROWS - r);
            }
            assert_spread_by_fresh_seeds(set_of(rows));
        }
}

TEST_EACH(of_probes_on_any_lattice, ON_CPU, VXC_MAX_DIMS, text("D=%d", item + 1)) {
    enum { LATTICE_ROWS = 4096 };
    int dims = item + 1, side = (int)ceil(pow(LATTICE_ROWS, 1.0 / dims));
    vxc_manager *manager = make_manager(dims);
    vxc_tensor rows = vxc_tensor_view(scratch(LATTICE_ROWS * (1 + VXC_MAX_DIMS) * sizeof(int32_t)),
                                      LATTICE_ROWS, 1 + dims, VXC_I32);
    for (int64_t pitch = 1; pitch * (side - 1) <= INT32_MAX; pitch *= 2) {
        for (int r = 0; r < LATTICE_ROWS; r++)
            for (int axis = 1, rest = r; axis <= dims; axis++, rest /= side)
                vxc_int_row(&rows, r)[axis] = (int32_t)(rest % side * pitch);
        vxc_coords *set = NULL;
        MAKE(set, vxc_coords_create(manager, &rows, NULL, &set));
        double probes = mean_probes(set);
        ck_assert_msg(probes < 3.5, "a search takes %.1f probes at pitch %" PRId64, probes, pitch);
        drop(set);
    }
}

static void append_words(matrix *all, const void *device, int64_t count) {
    int32_t *words = scratch((size_t)count * sizeof *words);
    matrix part = zeros(count, 1);
    if (count) device_copy(words, device, (size_t)count * sizeof *words);
    for (int64_t i = 0; i < count; i++) part.values[i] = words[i];
    *all = stacked(*all, part);
}

/* All that is set in a map's schedule. */
static matrix schedule_words(twin_map map) {
    const vxc_schedule *s = &map.handle->schedule;
    matrix all = zeros(0, 1);
    append_words(&all, s->queue, 2 * s->tiles);
    append_words(&all, s->rows, s->tiles * VXC_TILE_ROWS);
    for (int64_t position = 0; position < s->tiles; position++) {
        int64_t tile = (int64_t)all.values[2 * position], used = (int64_t)all.values[2 * position + 1];
        append_words(&all, s->offsets + tile * s->volume, used);
        append_words(&all, vxc_tile_sources(s, tile, 0), used * VXC_TILE_ROWS);
    }
    return all;
}

/* The oracle fixes the rows, their order and the maps. It leaves the schedule and a sum's last bits open. */
TEST_EACH(gives_the_same_bits_with_any_seed, ON_BOTH, 4, text("D=%d", item + 1)) {
    const vxc_hash_seed *seeds[] = {&KNOWN, &WORST, NULL, NULL};
    const int dims = item + 1;
    for (output_rule rule = TO_STRIDED; rule <= TO_EXPANDED; rule++) {
        backprop first = {0};
        for (int i = 0; i < COUNT(seeds); i++) {
            seed_random(1);
            twin_voxels voxels = make_voxels(manager_with(dims, seeds[i]), random_matrix(600, dims), VXC_F32,
                                             NULL, GRID(2 / pow(2000, 1.0 / dims)), NULL);
            twin_map map = make_map(voxels.set, CUBE(3, rule == TO_STRIDED ? 1 : 2), rule, NULL);
            assert_voxels(voxels);
            assert_map(map);
            backprop net = make_backprop(map, (backprop_spec){.cin = 8, .cout = 8});
            OK(run_forward(&net));
            OK(run_backward(&net));
            if (i == 0) first = net;
            assert_equal("the schedule", schedule_words(map), schedule_words(first.map));
            for (int t = OUT; t < LAYER_TENSORS; t++)
                assert_same_bits(layer_tensor_names[t], net.tensors[t], first.tensors[t]);
        }
    }
}
