/* Every path and type against the oracle, over random geometry. */
#include <string.h>

#include "support/layers.h"

TEST(random_layers, ON_BOTH | EACH_VARIANT) {
    for (int seed = 0; seed < VXC_MAX_DIMS * OUTPUT_RULES; seed++) {
        note(NOTE_CASE, "seed %d", seed);
        seed_random((uint64_t)seed);
        size_t mark = scope_mark();
        fx.at_capacity = seed % 2;
        twin_map map = random_map(1 + seed % VXC_MAX_DIMS, seed % OUTPUT_RULES, 10000);
        layer_spec spec = {.cin = random_int(1, 40)};
        spec.cout = random_int(2, 70);
        spec.parts = random_int(0, WITH_ALL);
        check_layer(map, spec);
        unwind(mark);
    }
}

/* A row's neighbours are a bit mask, so these volumes lie around the sizes of words. */
TEST(large_volumes, ON_BOTH | EACH_VARIANT) {
    static const struct {
        int dims, size;
    } cubes[] = {{1, 31}, {5, 2}, {1, 33}, {3, 4}, {1, 65}, {3, 5}, {7, 2}, {1, 129}, {3, 7}};
    for (int i = 0; i < COUNT(cubes); i++) {
        twin_set set = make_set(NULL, random_set(cubes[i].dims, 150, 1, STRIDE(1)));
        check_layer(make_map(set, CUBE(cubes[i].size, 1), TO_STRIDED, NULL),
                    (layer_spec){.cin = 9, .cout = 17});
    }
}

/* Whole tiles of rows have no neighbour, or only their own voxel. */
TEST(isolated_rows, ON_BOTH | EACH_VARIANT) {
    twin_set set = make_set(NULL, random_set(3, 100, 1, STRIDE(1)));
    twin_set wider = make_set(set.manager, random_set(3, 700, 3, STRIDE(1)));
    check_layer(make_map(set, CUBE(3, 1), TO_GIVEN, &wider),
                (layer_spec){.cin = 16, .cout = 32, .parts = WITH_ALL});
    oracle_set scattered = set_of(random_set(3, 300, 1, STRIDE(5)).rows);
    check_layer(make_cube_map(scattered), (layer_spec){.cin = 16, .cout = 32});
}

/* The other tests round tf32's inputs first. Here the path does, and must stay within the same tolerance. */
TEST(unrounded_inputs, ON_BOTH | EACH_VARIANT) {
    check_layer(make_cube_map(random_set(3, 300, 1, STRIDE(1))),
                (layer_spec){.cin = 48, .cout = 48, .unrounded = true});
}

TEST(repeats_bit_for_bit, ON_BOTH | EACH_VARIANT) {
    oracle_set rows = random_set(3, 3000, 2, STRIDE(1));
    layer_spec spec = {.cin = 128, .cout = 128, .sample = 23};
    layer first = make_layer(make_map(make_set(NULL, rows), CUBE(2, 2), TO_STRIDED, NULL), spec);
    OK(run_layer(&first));
    assert_layer(&first);
    for (int run = 1; run <= 5; run++) {
        layer again = first;
        again.map = make_map(make_set(NULL, rows), CUBE(2, 2), TO_STRIDED, NULL);
        again.out = output(tensor_rows(again.map.out), spec.cout, fx.variant.dtype);
        OK(run_layer(&again));
        assert_same_bits(text("run %d", run), again.out, first.out);
    }
}
