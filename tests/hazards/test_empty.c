/* No rows: from the start, in mid-network, through geometry, and in some batch items. */
#include "hazards/hazard.h"
#include "support/backprop.h"
#include "support/rowmaps.h"
#include "table/operators.h"

/* Gradients start as NaN, and tensors of no rows have no data. */
HAZARD(layers_of_no_rows, ON_BOTH | EACH_VARIANT) {
    twin_set none = make_set(NULL, (oracle_set){zeros(0, 4), 1, VXC_EVERY_AXIS(2)});
    for (output_rule rule = 0; rule <= OUTPUT_RULES; rule++) {
        twin_map map = rule < OUTPUT_RULES ? make_map(none, CUBE(3, 2), rule, &none) : no_map(none);
        backprop net = make_backprop(map, (backprop_spec){.cin = 4, .cout = 8});
        ck_assert(!net.tensors[IN]->data && !net.tensors[OUT]->data);
        OK(run_forward(&net));
        OK(run_backward(&net));
        assert_equal("output", fetch(net.tensors[OUT]), zeros(0, 8));
        assert_equal("weight gradient", fetch(net.tensors[GRAD_WEIGHTS]), zeros(map.handle ? 27 * 4 : 4, 8));
        assert_equal("bias gradient", fetch(net.tensors[GRAD_BIAS]), zeros(1, 8));
    }
}

/* table/edges checks what each one writes. */
HAZARD(every_operator_on_no_rows, ON_BOTH) {
    const scene *nothing = make_scene((scene_spec){.name = "no rows", .channels = 4});
    for (int i = 0; i < operator_count; i++) {
        run_trial(&operators[i], nothing, NULL);
        assert_line_still_sums();
    }
}

HAZARD_EACH(everything_pruned_in_mid_network, ON_BOTH | EACH_VARIANT, 2, item ? "at_capacity" : "counted") {
    fx.at_capacity = item;
    twin_set line = make_set(NULL, LINE), none = line;
    none.expected.rows.rows = 0;
    vxc_rowmap *kept = NULL;
    MAKE(none.handle, vxc_coords_prune(line.handle, input(zeros(3, 1), VXC_U8), 0, &none.handle, &kept));
    OWN(kept);
    twin_map down = make_map(none, CUBE(2, 2), TO_STRIDED, NULL);
    const twin_map maps[] = {make_map(none, CUBE(3, 1), TO_STRIDED, NULL), down,
                             make_map(down.out, CUBE(2, 2), TRANSPOSED_TO_GIVEN, &none)};
    const vxc_tensor *features = output(tensor_rows(none), 1, fx.variant.dtype);
    OK(vxc_gather(fx.ctx, kept, input(LINE_FEATURES, fx.variant.dtype), features));
    backprop layers[COUNT(maps)];
    for (int i = 0; i < COUNT(maps); i++) {
        layers[i] = make_backprop(maps[i], (backprop_spec){.cin = 1, .cout = 1});
        layers[i].tensors[IN] = i ? layers[i - 1].tensors[OUT] : features;
        OK(run_forward(&layers[i]));
    }
    for (int i = COUNT(maps) - 1; i >= 0; i--) {
        if (i + 1 < COUNT(maps)) layers[i].tensors[GRAD_OUT] = layers[i + 1].tensors[GRAD_IN];
        OK(run_backward(&layers[i]));
        assert_backprop(&layers[i]);
    }
    const vxc_tensor *on_line = output(3, 1, fx.variant.dtype);
    OK(vxc_reduce(fx.ctx, kept, VXC_REDUCE_SUM, layers[0].tensors[GRAD_IN], on_line));
    assert_equal("gradient", fetch(on_line), zeros(3, 1));
}

HAZARD(no_window_reaches_the_last_voxel, ON_BOTH) {
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(3, 2);
    shape.region = VXC_REGION_PADDED;
    for (int axis = 0; axis < 3; axis++) shape.extent[axis] = 8;
    twin_map map = make_map(make_set(NULL, set_of(MATRIX(4, 0, 0, 0, 7))), &shape, TO_EXPANDED, NULL);
    ck_assert_int_eq(tensor_rows(map.out), 0);
    assert_equal("output", ones_over(map, MATRIX(1, 1)), zeros(0, 1));
}

HAZARD(all_points_out_of_range, ON_BOTH) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(0.1);
    grid.lower[0] = 5;
    twin_voxels voxels = make_voxels(make_manager(3), random_matrix(200, 3), VXC_F32, NULL, &grid, NULL);
    ck_assert_int_eq(tensor_rows(voxels.set), 0);
    assert_equal("voxel of each point", read_rowmap(voxels.map, 200), filled(200, 1, -1));
}

HAZARD(gaps_in_the_batch, ON_BOTH) {
    oracle_set rows = {MATRIX(4, 0, 0, 0, 0, 0, 1, 0, 0, 2, 0, 0, 0, 2, 1, 0, 0), 4, VXC_EVERY_AXIS(1)};
    twin_rowmap map = rowmap_by_batch(make_set(NULL, rows));
    const vxc_tensor *starts = output(5, 1, VXC_I32);
    OK(vxc_rowmap_group(map.handle, output(4, 1, VXC_I32), starts));
    assert_equal("the starts of 2, 0, 2 and 0 rows", fetch(starts), MATRIX(1, 0, 2, 2, 4, 4));
    matrix in = MATRIX(1, 1, 2, 4, 8);
    assert_equal("sums", reduce_along(map, VXC_REDUCE_SUM, in, VXC_F32), MATRIX(1, 3, 0, 12, 0));
    assert_equal("means", reduce_along(map, VXC_REDUCE_MEAN, in, VXC_F32), MATRIX(1, 1.5, 0, 6, 0));
}
