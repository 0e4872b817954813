/* Caps, dense grids and boxes in a plan. Python's tests compare the dense layers with PyTorch's. */
#include "net/graphs.h"
#include "support/box_oracle.h"
#include "support/model_files.h"

/* Its outputs are the features of the voxels, and of each point's voxel. */
static vxc_plan *capped_plan(int64_t max_points_per_voxel, int64_t max_voxels, int64_t points) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    grid.upper[0] = 100;
    vxc_model_input given = VXC_MODEL_INPUT_INIT;
    given.grid = &grid;
    given.feature_count = 4;
    given.features = (const char *const[]){"x", "y", "z", "intensity"};
    given.max_points_per_voxel = max_points_per_voxel, given.max_voxels = max_voxels;
    vxc_model *model = NULL;
    OK(vxc_model_create(&given, &model));
    defer(release_model, model);
    const char *intensity = add_channel(model, "input", 3);
    add_output(model, intensity, VXC_PER_VOXEL);
    OK(vxc_model_add_output(model,
                            &(vxc_model_output)VXC_MODEL_OUTPUT_INIT("points", intensity, VXC_PER_POINT)));
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(points);
    options.batch_size = 2, options.dtype = VXC_F64;
    return make_plan(load_model(save_model(model)), &options);
}

static matrix dropped_by(const vxc_plan *plan) {
    vxc_dropped d = VXC_DROPPED_INIT;
    OK(vxc_plan_get_dropped(plan, &d));
    return columns(MATRIX(5, (double)d.non_finite, (double)d.cropped, (double)d.voxels,
                          (double)d.points_of_voxels, (double)d.surplus_points),
                   0, 5);
}

TEST_EACH(caps_keep_the_first_points_and_voxels, ON_BOTH, 4, text("caps=%d", item)) {
    enum { POINTS = 3000, SIDE = 8, CELLS = 2 * SIDE * SIDE * SIDE };
    const int64_t most_points = item & 1 ? 3 : 0, most_voxels = item & 2 ? 200 : 0;
    const matrix points = random_points(POINTS, SIDE), batch = zeros(POINTS, 1),
                 cell_of = filled(POINTS, 1, -1);
    const matrix counts = zeros(CELLS, 1), sums = zeros(CELLS, 1), dropped = MATRIX(5, 1, 1, 0, 0, 0);
    bool is_kept[CELLS] = {false};
    int64_t voxels[2] = {0};
    row_of(points, 0)[1] = NAN, row_of(points, 1)[0] = 100;
    for (int64_t i = 2; i < POINTS; i++) {
        const double *p = row_of(points, i);
        const int own = random_int(0, 1);
        int cell = own;
        for (int a = 0; a < 3; a++) cell = cell * SIDE + (int)floor(p[a]) + SIDE / 2;
        batch.values[i] = own;
        if (!counts.values[cell]++)
            dropped.values[2] += !(is_kept[cell] = !most_voxels || voxels[own]++ < most_voxels);
        const bool is_surplus = most_points && counts.values[cell] > (double)most_points;
        if (!is_kept[cell] || is_surplus) dropped.values[3 + is_kept[cell]]++;
        if (!is_surplus) sums.values[cell] += p[3];
        if (is_kept[cell]) cell_of.values[i] = cell;
    }
    const matrix means = zeros(POINTS, 1);
    for (int64_t i = 0; i < POINTS; i++) {
        const int cell = (int)cell_of.values[i];
        if (cell >= 0)
            means.values[i] =
                sums.values[cell] / fmin(counts.values[cell], most_points ? (double)most_points : POINTS);
    }

    vxc_plan *plan = capped_plan(most_points, most_voxels, POINTS);
    vxc_frame frame = frame_of(input(points, VXC_F64), NULL);
    frame.batch = input(batch, VXC_I32);
    frame = with_every_output(plan, frame, POINTS);
    OK(vxc_plan_capture(plan, &frame));
    for (int64_t count = POINTS, turn = 0; turn < 3; turn++, count = POINTS - count) {
        OK(vxc_plan_replay(plan, count));
        OK(vxc_plan_wait(plan, NULL));
        assert_equal("what was dropped", dropped_by(plan), count ? dropped : zeros(1, 5));
        assert_near_largest("the means", fetch(frame.outputs[1].out), count ? means : zeros(POINTS, 1),
                            1e-14);
        if (most_voxels) ck_assert_int_eq(stage_info(plan, 1).rows, count ? 2 * most_voxels : 0);
    }
}

TEST_EACH(folding_orders_the_channels, ON_BOTH, 2, item ? "reversed" : "plain") {
    vxc_model *model = new_graph();
    OK(vxc_model_add_node(model, &(vxc_node){NODE_OF(NARROW, "two", "input"), .start = 2, .length = 2}));
    OK(vxc_model_add_node(model, &(vxc_node){NODE_OF(DENSE, "map", "two"), .extent = {2, 1, 2},
                                             .origin = {-1, 0, 1}, .fold = {0, 0, 1}, .reversed = item}));
    vxc_plan *plan = make_plan(load_model(save_model(model)), &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(3));
    const vxc_frame frame =
        frame_of(input(MATRIX(4, -1, 0, 1, 7, 0, 0, 2, 8, 1, 0, 1, 9), VXC_F32), output(4, 2, VXC_F32));
    OK(vxc_plan_capture(plan, &frame));
    OK(vxc_plan_replay(plan, 3));
    REFUSED(VXC_ERR_RANGE, "no cell", vxc_plan_wait(plan, NULL));
    OK(vxc_plan_replay(plan, 2));
    OK(vxc_plan_wait(plan, NULL));
    assert_equal("the map", fetch(frame.out),
                 item ? MATRIX(2, 1, 0, 7, 0, 0, 2, 0, 8) : MATRIX(2, 1, 0, 0, 2, 7, 0, 0, 8));
}

/* [B * C, cells] as [B * cells, C]. */
static matrix by_cell(matrix planes, int64_t channels) {
    matrix m = zeros(planes.rows / channels * planes.cols, channels);
    for (int64_t r = 0; r < m.rows; r++)
        for (int64_t c = 0; c < channels; c++)
            row_of(m, r)[c] = row_of(planes, r / planes.cols * channels + c)[r % planes.cols];
    return m;
}

TEST(boxes_follow_from_the_maps_and_an_empty_item_has_none, ON_BOTH) {
    enum { POINTS = 150 };
    const vxc_model *model = load_model(save_model(small_detector()));
    vxc_node last = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
    OK(vxc_model_get_node(model, vxc_model_node_count(model) - 1, &last));
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(POINTS);
    options.batch_size = 2, options.dtype = VXC_F64;
    vxc_plan *plan = make_plan(model, &options);
    const vxc_output_info info = output_info(plan, 0);
    ck_assert(info.rows == VXC_PER_BOX && info.capacity == 2 * last.decoder->max_kept &&
              info.channels == VXC_BOX_EXTRAS);
    const vxc_frame_output outputs[] = {
        {output(info.capacity, info.channels, VXC_F64), output(info.capacity, 1, VXC_I32), NULL},
        {.out = output(2 * 8, 36, VXC_F64)}};
    vxc_frame frame = frame_of(input(random_points(POINTS, 6), VXC_F32), NULL);
    frame.batch = input(filled(POINTS, 1, 1), VXC_I32);
    frame.output_count = COUNT(outputs), frame.outputs = outputs;
    OK(vxc_plan_capture(plan, &frame));
    for (int64_t count = POINTS, turn = 0; turn < 3; turn++, count = POINTS - count) {
        OK(vxc_plan_replay(plan, count));
        OK(vxc_plan_wait(plan, NULL));
        const matrix both = by_cell(fetch(outputs[1].out), 8), maps = {count ? 36 : 0, 8, row_of(both, 36)};
        matrix items, batch = fetch(outputs[0].voxels);
        const matrix expected = oracle_centers(last.decoder, (int32_t[]){6, 6}, maps, maps, &items);
        ck_assert_int_eq(stage_info(plan, info.stage).rows, expected.rows);
        ck_assert(!count || expected.rows > 3);
        matrix boxes = fetch(outputs[0].out);
        boxes.rows = expected.rows;
        assert_near_largest("the boxes", boxes, expected, 1e-14);
        batch.rows = expected.rows;
        assert_equal("their batch items", batch, filled(expected.rows, 1, 1));
    }
}

TEST(bad_nodes_are_refused, ON_CPU) {
    vxc_model *model = new_graph();
    const vxc_center_decoder decoder = VXC_CENTER_DECODER_INIT;
    OK(vxc_model_add_node(model, &(vxc_node){NODE_OF(DENSE, "volume", "input"), .extent = {2, 2, 2}}));
    OK(vxc_model_add_node(model,
                          &(vxc_node){NODE_OF(DENSE, "map", "input"), .extent = {2, 2, 2}, .fold = {1}}));
    const char *heat = add_channel(model, "map", 0);
    OK(vxc_model_add_node(
        model, &(vxc_node){NODE_OF(CENTER_BOXES, "boxes", heat), .other = "map", .decoder = &decoder}));
    const struct {
        const char *words;
        vxc_node node;
    } cases[] = {
        {"extent[1] is 0", {NODE_OF(DENSE, "n", "input"), .extent = {2, 0, 2}}},
        {"map", {NODE_OF(DENSE, "n", "map"), .extent = {2, 2, 2}}},
        {"decoder", {NODE_OF(CENTER_BOXES, "n", heat), .other = "map"}},
        {"a map has 2", {NODE_OF(CENTER_BOXES, "n", "volume"), .other = "volume", .decoder = &decoder}},
        {"no map", {NODE_OF(CENTER_BOXES, "n", heat), .other = "input", .decoder = &decoder}},
        {"logits", {NODE_OF(CENTER_BOXES, "n", "map"), .other = "map", .decoder = &decoder}},
        {"values", {NODE_OF(CENTER_BOXES, "n", heat), .other = heat, .decoder = &decoder}},
        {"boxes", {NODE_OF(ACTIVATION, "n", "boxes")}},
        {"map", {NODE_OF(COMBINE, "n", "input"), .other = "map"}},
        {"grid", {NODE_OF(POOL, "n", "map"), .shape = CUBE(1, 1)}},
        {"grid",
         {NODE_OF(POOL, "n", "input"), .shape = CUBE(1, 1), .output = VXC_OUTPUT_GRID, .extent = {2, 2, 2}}}};
    for (int i = 0; i < COUNT(cases); i++)
        REFUSED(VXC_ERR_INVALID, cases[i].words, vxc_model_add_node(model, &cases[i].node));
    REFUSED(
        VXC_ERR_INVALID, "boxes",
        vxc_model_add_output(model, &(vxc_model_output)VXC_MODEL_OUTPUT_INIT("o", "boxes", VXC_PER_POINT)));
    REFUSED(VXC_ERR_INVALID, "map",
            vxc_model_add_output(model, &(vxc_model_output)VXC_MODEL_OUTPUT_INIT("o", "map", VXC_PER_BOX)));
}
