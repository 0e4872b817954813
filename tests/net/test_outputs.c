/* A model's named outputs, and dense ones. */
#include "net/graphs.h"
#include "support/model_files.h"

static vxc_model_output output_of(const vxc_model *model, int64_t index) {
    vxc_model_output output = {.struct_size = sizeof output};
    OK(vxc_model_get_output(model, index, &output));
    return output;
}

TEST(the_last_node_is_the_output_until_one_is_added, ON_CPU) {
    vxc_model *model = new_graph();
    ck_assert_int_eq(vxc_model_output_count(model), 0);
    const char *stem = add_conv(model, "input", CUBE(3, 1), 6);
    ck_assert(output_of(model, 0).rows == VXC_PER_POINT && output_of(model, 0).channels == 6);
    const char *pooled = add_unary(model, VXC_OP_GLOBAL_POOL, stem);
    ck_assert_int_eq(output_of(model, 0).rows, VXC_PER_BATCH_ITEM);
    ck_assert_str_eq(output_of(model, 0).name, "output");
    ck_assert_str_eq(output_of(model, 0).node, pooled);
    add_output(model, "input", VXC_PER_VOXEL);
    const vxc_model *loaded = load_model(save_model(model));
    ck_assert_int_eq(vxc_model_output_count(loaded), 1);
    ck_assert(output_of(loaded, 0).rows == VXC_PER_VOXEL && output_of(loaded, 0).channels == 4);
    REFUSED(VXC_ERR_INVALID, "index", vxc_model_get_output(loaded, 1, &(vxc_model_output){0}));
}

TEST(bad_ones_are_refused, ON_CPU) {
    vxc_model *model = new_graph();
    const char *points = add_unary(model, VXC_OP_POINTS, "input"),
               *pooled = add_unary(model, VXC_OP_GLOBAL_POOL, points);
    OK(vxc_model_add_output(model, &(vxc_model_output)VXC_MODEL_OUTPUT_INIT("taken", points, VXC_PER_POINT)));
    const struct {
        const char *words;
        vxc_model_output output;
    } cases[] = {{"already", VXC_MODEL_OUTPUT_INIT("taken", "input", VXC_PER_POINT)},
                 {"empty", VXC_MODEL_OUTPUT_INIT("", "input", VXC_PER_POINT)},
                 {"no earlier node", VXC_MODEL_OUTPUT_INIT("o", "absent", VXC_PER_POINT)},
                 {"vxc_output_rows", VXC_MODEL_OUTPUT_INIT("o", "input", (vxc_output_rows)5)},
                 {"each voxel", VXC_MODEL_OUTPUT_INIT("o", "input", VXC_PER_BATCH_ITEM)},
                 {"each point", VXC_MODEL_OUTPUT_INIT("o", points, VXC_PER_VOXEL)},
                 {"each batch item", VXC_MODEL_OUTPUT_INIT("o", pooled, VXC_DENSE)},
                 {"extent[0] is 0", VXC_MODEL_OUTPUT_INIT("o", "input", VXC_DENSE)}};
    for (int i = 0; i < COUNT(cases); i++)
        REFUSED(VXC_ERR_INVALID, cases[i].words, vxc_model_add_output(model, &cases[i].output));
    const vxc_model_output huge = {sizeof huge, "o", "input", VXC_DENSE, .extent = {2048, 1024, 1024}};
    REFUSED(VXC_ERR_RANGE, "cells", vxc_model_add_output(model, &huge));
    ck_assert_int_eq(vxc_model_output_count(model), 1);
}

TEST(a_frame_may_take_only_some, ON_BOTH) {
    vxc_model *model = new_graph();
    add_output(model, add_conv(model, "input", CUBE(2, 2), 3), VXC_PER_VOXEL);
    add_output(model, add_unary(model, VXC_OP_POINTS, "input"), VXC_PER_POINT);
    vxc_plan *plan = make_plan(model, &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(10));
    const matrix points = MATRIX(4, 0, 0, 0, 7, NAN, 0, 0, 8, 5, 0, 0, 9);
    vxc_frame_output outputs[] = {{.rows = output(3, 1, VXC_I32)},
                                  {output(3, 4, VXC_F32), NULL, output(3, 1, VXC_I32)}};
    vxc_frame frame = frame_of(input(points, VXC_F32), NULL);
    frame.outputs = outputs;
    REFUSED(VXC_ERR_INVALID, "frame->output_count", vxc_plan_run(plan, &frame));
    frame.output_count = 2;
    OK(vxc_plan_run(plan, &frame));
    OK(vxc_plan_wait(plan, NULL));
    assert_equal("the voxels' rows", fetch(outputs[0].rows), MATRIX(1, 0, -1, 1));
    assert_equal("the points' rows", fetch(outputs[1].rows), MATRIX(1, 0, -1, 2));
    assert_equal("the points", fetch(outputs[1].out), MATRIX(4, 0, 0, 0, 7, 0, 0, 0, 0, 5, 0, 0, 9));

    outputs[1].voxels = output(10, 4, VXC_I32);
    REFUSED(VXC_ERR_INVALID, "frame->outputs[1].voxels", vxc_plan_run(plan, &frame));
    frame.out = outputs[1].out;
    REFUSED(VXC_ERR_INVALID, "frame->out", vxc_plan_run(plan, &frame));
    REFUSED(VXC_ERR_INVALID, "index", vxc_plan_get_output(plan, 2, &(vxc_output_info)VXC_OUTPUT_INFO_INIT));
}

TEST_EACH(a_dense_array_has_each_voxel_in_its_cell, ON_BOTH, 4, dtype_name((vxc_dtype)item)) {
    vxc_model *model = new_graph();
    vxc_node pool = {NODE_OF(POOL, "coarse", "input"), .shape = CUBE(2, 2), .reduction = VXC_REDUCE_SUM};
    OK(vxc_model_add_node(model, &pool));
    const vxc_model_output grid = {sizeof grid, "grid",    add_channel(model, "coarse", 3),
                                   VXC_DENSE,   {2, 1, 3}, .origin = {-2, 0, 0}};
    OK(vxc_model_add_output(model, &grid));
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(10);
    options.batch_size = 2;
    vxc_plan *plan = make_plan(load_model(save_model(model)), &options);
    ck_assert(output_info(plan, 0).capacity == 2 && output_info(plan, 0).channels == 6);

    const matrix points = MATRIX(4, -1, 0, 5, 7, 1, 1, 2, 8, 0, 0, 3, 1, -2, 0, 0, 4, 2, 0, 0, 1);
    vxc_frame frame = frame_of(input(points, VXC_F32), output(2, 6, (vxc_dtype)item));
    frame.batch = input(MATRIX(1, 0, 0, 0, 1, 1), VXC_I32);
    OK(vxc_plan_capture(plan, &frame));
    int64_t stage = -1;
    OK(vxc_plan_replay(plan, 5));
    REFUSED(VXC_ERR_RANGE, "no cell", vxc_plan_wait(plan, &stage));
    ck_assert_int_eq(stage, 2);
    OK(vxc_plan_replay(plan, 4));
    OK(vxc_plan_wait(plan, NULL));
    assert_equal("the array", fetch(frame.out), MATRIX(6, 0, 0, 7, 0, 9, 0, 4, 0, 0, 0, 0, 0));
    OK(vxc_plan_replay(plan, 0));
    OK(vxc_plan_wait(plan, NULL));
    assert_equal("the empty frame's", fetch(frame.out), zeros(2, 6));
}
