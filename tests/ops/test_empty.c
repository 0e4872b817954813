/* Layers that are empty on one side only, and the sets and maps of nothing, against the oracle. tests/table/
 * has the cases that every operator shares. */
#include "support/layers.h"

static twin_set empty_set(vxc_manager *manager) {
    return make_set(manager, (oracle_set){zeros(0, 4), 1, VXC_EVERY_AXIS(2)});
}

static void run_both_ways(twin_map map, layer_spec spec) {
    layer conv = make_layer(map, spec);
    OK(run_layer(&conv));
    assert_layer(&conv);
    vxc_filter *filter = NULL;
    MAKE(filter,
         vxc_filter_create(fx.ctx, conv.weights, vxc_kmap_volume(map.handle), &conv.options, &filter));
    store(conv.out, zeros(0, spec.cout));
    OK(vxc_filter_apply(fx.ctx, map.handle, conv.in, filter, &conv.epilogue, conv.out));
    assert_layer(&conv);
}

TEST(sets_and_maps_of_no_rows, ON_BOTH) {
    uint64_t launches = diagnostics().launches;
    twin_set set = empty_set(NULL), unique = set;
    assert_set(set);
    vxc_coords_options options = options_of(set.expected);
    MAKE(unique.handle,
         vxc_coords_unique(set.manager, input(zeros(0, 4), VXC_I32), &options, &unique.handle, NULL));
    assert_set(unique);
    assert_voxels(make_voxels(set.manager, zeros(0, 3), VXC_F32, &(matrix){0, 1, NULL}, GRID(1), NULL));
    for (output_rule rule = 0; rule < OUTPUT_RULES; rule++)
        assert_map(make_map(set, CUBE(3, 2), rule, &unique));
    ck_assert_uint_eq(diagnostics().launches, launches);
}

TEST(no_output_launches_nothing, ON_BOTH | EACH_VARIANT) {
    twin_voxels voxels = make_voxels(make_manager(3), random_matrix(20, 3), VXC_F32, NULL, GRID(0.5), NULL);
    twin_set none = empty_set(voxels.set.manager);
    twin_map full = make_map(voxels.set, CUBE(3, 1), TO_STRIDED, NULL);
    layer conv = make_layer(full, (layer_spec){.cin = 4, .cout = 8});
    vxc_filter *filter = NULL;
    MAKE(filter, vxc_filter_create(fx.ctx, conv.weights, 27, &conv.options, &filter));

    uint64_t launches = diagnostics().launches;
    run_both_ways(full, (layer_spec){.cin = 4, .cout = 0, .parts = WITH_ALL});
    run_both_ways(full, (layer_spec){.cin = 0, .cout = 0});
    twin_map onto_none = make_map(voxels.set, CUBE(3, 2), TO_GIVEN, &none);
    assert_map(onto_none);
    check_layer(onto_none, (layer_spec){.cin = 4, .cout = 8, .parts = WITH_ALL});
    OK(vxc_filter_apply(fx.ctx, onto_none.handle, conv.in, filter, NULL, output(0, 8, fx.variant.dtype)));
    ck_assert_uint_eq(diagnostics().launches, launches);
}

TEST(no_input_still_gives_the_epilogue, ON_BOTH | EACH_VARIANT) {
    twin_map full = make_cube_map(random_set(3, 130, 1, STRIDE(1)));
    twin_set none = empty_set(full.in.manager);
    static const int parts[] = {0, WITH_BIAS, WITH_ALL};
    for (int i = 0; i < COUNT(parts); i++) {
        run_both_ways(full, (layer_spec){.cin = 0, .cout = 9, .parts = parts[i]});
        for (output_rule rule = TO_GIVEN; rule <= TRANSPOSED_TO_GIVEN; rule++) {
            twin_map from_none = make_map(none, CUBE(2, rule == TO_GIVEN ? 1 : 2), rule, &full.in);
            assert_map(from_none);
            run_both_ways(from_none, (layer_spec){.cin = 4, .cout = 8, .parts = parts[i]});
        }
    }
}

/* Only the device knows that these sets are empty, unless the count is fetched. */
TEST_EACH(all_points_cropped, ON_BOTH | EACH_VARIANT, 2, item ? "at_capacity" : "counted") {
    fx.at_capacity = item;
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(0.1);
    grid.lower[2] = 5;
    twin_voxels voxels = make_voxels(make_manager(3), random_matrix(200, 3), VXC_F32, NULL, &grid, NULL);
    assert_voxels(voxels);

    twin_set coarse = make_strided(voxels.set, STRIDE(2)), line = make_set(coarse.manager, LINE);
    for (output_rule rule = 0; rule < OUTPUT_RULES; rule++) {
        twin_map map = make_map(coarse, CUBE(2, 2), rule, &line);
        assert_map(map);
        check_layer(map, (layer_spec){.cin = 4, .cout = 8, .parts = WITH_BIAS});
    }
}

TEST(no_cell_of_the_coarse_lattice_is_reached, ON_BOTH) {
    twin_map map = make_map(make_set(NULL, set_of(MATRIX(2, 0, 7))), CUBE(1, 2), TO_EXPANDED, NULL);
    ck_assert_int_eq(tensor_rows(map.out), 0);
    check_layer(map, (layer_spec){.cin = 4, .cout = 8, .parts = WITH_BIAS});
}
