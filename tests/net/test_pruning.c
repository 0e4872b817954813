/* Pruning inside a plan, whose sets then depend on features. */
#include "net/graphs.h"
#include "support/functions.h"

enum { POINTS = 200, BATCH = 3 };

/* Prunes by the fourth feature, and then derives a set and two maps from what is left. */
static vxc_model *pruning_model(int64_t k) {
    vxc_model *model = new_graph();
    const char *kept = add_with_other(model, VXC_OP_PRUNE, "input", add_channel(model, "input", 3), k);
    const char *coarse = add_conv(model, add_conv(model, kept, CUBE(3, 1), 8), CUBE(2, 2), 8);
    add_output(model, kept, VXC_PER_VOXEL);
    add_output(model, coarse, VXC_PER_VOXEL);
    add_output(model, coarse, VXC_PER_POINT);
    add_output(model, add_unary(model, VXC_OP_GLOBAL_POOL, coarse), VXC_PER_BATCH_ITEM);
    return model;
}

static vxc_plan *plan_of(const vxc_model *model, vxc_dtype dtype, int64_t kept) {
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(POINTS + 9);
    options.dtype = dtype;
    options.batch_size = BATCH;
    options.capacity_count = 2;
    options.capacities = (const int64_t[]){0, kept};
    return make_plan(model, &options);
}

/* Each is a voxel of its own, in items 0 and 2. */
static matrix scene(matrix *batch) {
    matrix points = rounded(random_matrix(POINTS, 4), VXC_BF16);
    *batch = zeros(POINTS, 1);
    for (int i = 0; i < POINTS; i++) {
        const int cell[] = {i % 6, i / 6 % 6, i / 36};
        for (int a = 0; a < 3; a++) row_of(points, i)[a] = cell[a];
        batch->values[i] = 2 * random_int(0, 1);
    }
    return points;
}

static matrix with_scores(matrix points, double factor) {
    matrix changed = columns(points, 0, 4);
    for (int i = 0; i < POINTS; i++) row_of(changed, i)[3] = i % 3 ? factor * row_of(points, i)[3] : 0;
    return changed;
}

static vxc_frame frame_for(const vxc_plan *plan, matrix points, matrix batch) {
    vxc_frame frame = with_every_output(plan, frame_of(input(points, VXC_F64), NULL), POINTS);
    frame.batch = input(batch, VXC_I32);
    return frame;
}

TEST(keeping_nothing_in_a_graph_gives_empty_outputs_and_the_next_frame_is_right, ON_BOTH) {
    const vxc_model *model = pruning_model(0);
    vxc_plan *plan = plan_of(model, VXC_F64, 0);
    matrix batch, points = scene(&batch);
    vxc_frame frame = frame_for(plan, points, batch);
    OK(vxc_plan_capture(plan, &frame));
    for (int factor = 0; factor < 2; factor++) {
        const matrix scored = with_scores(points, factor);
        store(frame.points, scored);
        OK(vxc_plan_replay(plan, POINTS));
        OK(vxc_plan_wait(plan, NULL));
        ck_assert_int_eq(stage_info(plan, 1).rows, POINTS);
        ck_assert_int_eq(stage_info(plan, 2).rows, factor ? POINTS * 2 / 3 : 0);
        const stepwise run = run_stepwise(model, scored, scored, batch, BATCH, VXC_F64);
        assert_every_output(plan, &frame, &run);
    }
}

TEST(a_pruned_set_can_overflow, ON_BOTH) {
    vxc_plan *plan = plan_of(pruning_model(0), VXC_F32, 100);
    matrix batch, points = scene(&batch);
    vxc_frame frame = frame_for(plan, with_scores(points, 1), batch);
    int64_t stage = -1;
    OK(vxc_plan_run(plan, &frame));
    REFUSED(VXC_ERR_OVERFLOW, "133 rows", vxc_plan_wait(plan, &stage));
    ck_assert_int_eq(stage, 2);
}

/* Asserts that the frame's first output has just the points that the mask keeps. */
static void assert_keeps(vxc_plan *plan, const vxc_frame *frame, matrix points, matrix batch, matrix mask) {
    OK(vxc_plan_run(plan, frame));
    OK(vxc_plan_wait(plan, NULL));
    matrix voxels = side_by_side(batch, columns(points, 0, 3)), kept = zeros(0, 4);
    for (int i = 0; i < POINTS; i++)
        if (mask.values[i] != 0) kept = stacked(kept, (matrix){1, 4, row_of(voxels, i)});
    ck_assert_int_eq(stage_info(plan, 2).rows, kept.rows);
    assert_equal("the voxels", fetch_rows(frame->outputs[0].voxels, kept.rows, 1), kept);
}

TEST_EACH(the_top_k_of_each_item_are_kept_and_ties_go_to_the_earlier_row, ON_BOTH, 4,
          dtype_name((vxc_dtype)item)) {
    static const int64_t ks[] = {1, 4, 60, 75, POINTS};
    matrix batch, points = with_scores(scene(&batch), 1);
    static const double odd[] = {NAN, INFINITY, -INFINITY, -0.0, -NAN, 0.5, 0.5};
    for (int i = 0; i < 2 * COUNT(odd); i++) row_of(points, 11 * (int64_t)i + 1)[3] = odd[i / 2];
    for (int i = 0; item == VXC_F64 && i < POINTS; i += 2) row_of(points, i)[3] = 1 + i * 0x1p-50;
    for (int i = 0; i < COUNT(ks); i++) {
        vxc_plan *plan = plan_of(pruning_model(ks[i]), (vxc_dtype)item, 0);
        vxc_frame frame = frame_for(plan, points, batch);
        assert_keeps(plan, &frame, points, batch,
                     expected_mask(ks[i], rounded(columns(points, 3, 1), item), batch));
    }
}

TEST(a_frame_can_give_each_items_k, ON_BOTH) {
    vxc_plan *plan = plan_of(pruning_model(5), VXC_F32, 0);
    matrix batch, points = scene(&batch);
    vxc_frame frame = frame_for(plan, points, batch);
    ck_assert_int_eq(plan_info(plan).top_k_stages, 1);
    frame.top_k = input(MATRIX(1, -1, 7, 31), VXC_I32);
    matrix mask = expected_mask(31, columns(points, 3, 1), batch);
    for (int i = 0; i < POINTS; i++) mask.values[i] *= batch.values[i];
    assert_keeps(plan, &frame, points, batch, mask);

    frame.top_k = input(MATRIX(1, 1, 2), VXC_I32);
    REFUSED(VXC_ERR_INVALID, "frame->top_k", vxc_plan_run(plan, &frame));
    REFUSED(VXC_ERR_INVALID, "top k", vxc_plan_run(plan_of(pruning_model(0), VXC_F32, 0), &frame));
}

TEST(two_values_pruned_alike_share_a_stage, ON_CPU) {
    vxc_model *model = new_graph();
    const char *score = add_channel(model, "input", 3), *other = add_conv(model, "input", CUBE(3, 1), 4);
    const char *first = add_with_other(model, VXC_OP_PRUNE, "input", score, 9);
    add_binary(model, VXC_COMBINE_ADD, first, add_with_other(model, VXC_OP_PRUNE, other, score, 9));
    ck_assert_int_eq(plan_info(plan_of(model, VXC_F32, 0)).stages, 3);
    add_with_other(model, VXC_OP_PRUNE, other, score, 10);
    ck_assert_int_eq(plan_info(plan_of(model, VXC_F32, 0)).stages, 4);
}

TEST(a_decoder_survives_each_stages_overflow, ON_BOTH) {
    const vxc_model *model = small_decoder();
    const matrix many = random_points(POINTS, 9), few = random_points(1, 9);
    const stepwise run = run_stepwise(model, few, few, (matrix){0}, 1, VXC_F64);
    for (int64_t tight = 1; tight < 7; tight++) {
        int64_t capacities[6] = {0}, stage = -1;
        capacities[tight - 1] = 8;
        const vxc_plan_options options = {sizeof options,    POINTS,    1, VXC_F64, 0, 0,
                                          COUNT(capacities), capacities};
        vxc_plan *plan = make_plan(model, &options);
        vxc_frame frame = with_every_output(plan, frame_of(input(many, VXC_F32), NULL), POINTS);
        OK(vxc_plan_run(plan, &frame));
        REFUSED(VXC_ERR_OVERFLOW, NULL, vxc_plan_wait(plan, &stage));
        ck_assert_int_eq(stage, tight);
        frame = with_every_output(plan, frame_of(input(few, VXC_F32), NULL), 1);
        OK(vxc_plan_run(plan, &frame));
        OK(vxc_plan_wait(plan, NULL));
        assert_every_output(plan, &frame, &run);
    }
}
