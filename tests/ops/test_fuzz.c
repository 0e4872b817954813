/* Random chains of calls, in which sets and channels keep turning out empty. A seed gives one chain. */
#include "support/layers.h"

enum { SEEDS_PER_TEST = 25, TESTS = 8, LAYERS = 5, MAX_VOLUME = 12, MAX_GROWTHS = 2 };

/* 0 one time in five. */
static int32_t size_up_to(int32_t most) { return random_int(0, 4) ? random_int(1, most) : 0; }

static twin_set random_source(vxc_manager *manager, int dims, const int32_t *stride) {
    oracle_set rows = random_set(dims, size_up_to(150), 3, stride);
    if (random_int(0, 1)) return make_set(manager, rows);
    vxc_coords_options options = options_of(rows);
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1.5);
    grid.lower[0] = random_int(0, 3) ? -HUGE_VAL : 1e6;
    matrix batch = columns(rows.rows, 0, 1);
    twin_voxels voxels = make_voxels(manager, columns(rows.rows, 1, dims), VXC_F32, &batch, &grid, &options);
    assert_voxels(voxels);
    return voxels.set;
}

/* `growths` counts the layers that multiply the rows. */
static twin_map random_step(twin_set in, int *growths) {
    int dims = dims_of(in.expected);
    output_rule rule = random_int(0, OUTPUT_RULES - 1);
    vxc_kernel_shape shape = random_shape(dims, MAX_VOLUME);
    bool transposed = rule == TRANSPOSED_TO_GIVEN || rule == TO_GENERATED;
    if ((rule == TO_EXPANDED || rule == TO_GENERATED) && ++*growths > MAX_GROWTHS)
        rule = transposed ? TRANSPOSED_TO_GIVEN : TO_STRIDED;
    int32_t stride[VXC_MAX_DIMS] = {0};
    for (int axis = 0; axis < dims; axis++) {
        int32_t from = in.expected.stride[axis];
        if (transposed && from % shape.stride[axis] != 0) shape.stride[axis] = 1;
        stride[axis] = transposed ? from / shape.stride[axis] : from * shape.stride[axis];
    }
    if (rule != TO_GIVEN && rule != TRANSPOSED_TO_GIVEN) return make_map(in, &shape, rule, NULL);
    twin_set target = random_source(in.manager, dims, stride);
    return make_map(in, &shape, rule, &target);
}

/* Draws the same on every device, so that a seed that fails on a GPU gives the same chain on the CPU. */
static void pick_variant(void) {
    int count = 0;
    while (conv_variants[count].name) count++;
    fx.variant = conv_variants[random_int(0, count - 1)];
    if (!has_path(fx.variant.path)) fx.variant.path = VXC_PATH_AUTO;
}

static void run_chain(int seed) {
    note(NOTE_CASE, "seed %d", seed);
    seed_random((uint64_t)seed);
    int dims = random_int(1, 4), growths = 0;
    twin_set set = random_source(make_manager(dims), dims, STRIDE(2));
    matrix features = random_matrix(set.expected.rows.rows, size_up_to(20));
    for (int step = 0; step < LAYERS; step++) {
        note(NOTE_CASE, "seed %d, layer %d", seed, step);
        pick_variant();
        fx.at_capacity = random_int(0, 2);
        twin_map map = random_step(set, &growths);
        if (random_int(0, 1)) assert_map(map);
        layer_spec spec = {.cin = features.cols, .cout = 3 * size_up_to(12), .features = &features};
        spec.parts = random_int(0, WITH_ALL);
        layer conv = make_layer(map, spec);
        uint64_t launches = diagnostics().launches;
        OK(run_layer(&conv));
        if (!conv.out->data) ck_assert_uint_eq(diagnostics().launches, launches);
        features = assert_layer(&conv);
        if (random_int(0, 1)) drop(set.handle);
        set = map.out;
    }
    OK(vxc_context_synchronize(fx.ctx));
    ck_assert_uint_eq(diagnostics().zero_launches, 0);
    fx.at_capacity = false;
}

TEST_EACH(chains, ON_BOTH, TESTS, text("seeds_from_%d", item *SEEDS_PER_TEST)) {
    for (int i = 0; i < SEEDS_PER_TEST; i++) {
        size_t mark = scope_mark();
        run_chain(item * SEEDS_PER_TEST + i);
        unwind(mark);
    }
}
