/* Plans and their frames. */
#include <string.h>

#include "sequences/network.h"

enum { MOST_STAGES = 2 + MOST_NODES };

/* What vxc_plan_wait() is to say. */
typedef struct frame_outcome {
    unsigned faults;
    int64_t stage, rows[MOST_STAGES]; /* rows are known up to the stage at fault */
} frame_outcome;

typedef struct live_plan {
    live base;
    const live_model *model;
    int node_count;
    vxc_plan_options options;
    int64_t limits[MOST_STAGES];
    vxc_plan_info info;
    int stage_nodes[MOST_STAGES];
    bool is_bound, has_recording;
    vxc_status queued;
    frame_outcome latest;
} live_plan;

typedef struct drawn_frame {
    drawn_points cloud;
    matrix features;
    vxc_frame passed;
} drawn_frame;

static void bind(live_plan *plan) {
    begin_call(plan->base.context);
    size_t size = plan->info.workspace_bytes, bytes = size;
    char *workspace = NULL;
    if (plan->is_bound) {
        refuse(STATUS(INVALID));
    } else if (one_in(2)) {
        reports_faults();
    } else {
        if (!plan->base.memory) plan->base.memory = take_device_memory(plan->base.memory_size = size);
        workspace = (char *)plan->base.memory + (spoil("misaligned") ? 16 : 0);
        if (spoil("too small")) bytes--;
    }
    if (CALL(vxc_plan_bind, live_argument(plan), workspace, bytes)) plan->is_bound = true;
}

static void learn_stages(live_plan *plan) {
    const known_node *last = &plan->model->nodes[plan->node_count];
    QUIETLY(vxc_plan_get_info(plan->base.handle, &plan->info));
    CHECK(plan->info.stages >= 2 && plan->info.stages <= 2 + plan->node_count);
    CHECK_EQUAL(plan->info.out_channels, last->node.channels);
    CHECK_EQUAL(plan->info.out_rows, last->set == PER_BATCH_ITEM                 ? VXC_PER_BATCH_ITEM
                                     : plan->options.per_voxel && last->set >= 0 ? VXC_PER_VOXEL
                                                                                 : VXC_PER_POINT);
    for (int stage = 1, node = 0; stage < plan->info.stages; stage++) {
        vxc_stage_info info = VXC_STAGE_INFO_INIT;
        QUIETLY(vxc_plan_get_stage(plan->base.handle, stage, &info));
        while (strcmp(plan->model->nodes[node].node.name, info.name) != 0) CHECK(++node <= plan->node_count);
        plan->stage_nodes[stage] = node;
        if (plan->limits[stage]) CHECK_EQUAL(info.capacity, plan->limits[stage]);
    }
}

static void make_plan(void) {
    if (!pick_live(MODEL)) make_model_step();
    const live_model *model = pick_live(MODEL);
    live_context *context = pick_context();
    if (!model || !context) return;
    begin_call(context);
    live_plan *plan = scratch(sizeof *plan);
    *plan = (live_plan){.base.sources = {&model->base},
                        .model = model,
                        .node_count = model->node_count,
                        .info = VXC_PLAN_INFO_INIT,
                        .latest.stage = -1};
    int64_t points = 1 + draw_count(300), limited = one_in(2) ? 0 : random_int(1, MOST_STAGES - 1);
    for (int stage = 1; stage <= limited; stage++)
        plan->limits[stage] = one_in(2) ? 0 : 1 + points * random_int(1, 8) / 4;
    vxc_plan_options options = {sizeof options,    points,          ONE_OF(int32_t, 1, 1, 2, 5),
                                draw_float_type(), one_in(2),       one_in(2),
                                limited,           plan->limits + 1};
    plan->options = options;
    if (spoil("no points or no batch")) options.max_points = options.batch_size = 0;
    if (spoil("no floating type")) options.dtype = VXC_I32;
    if (limited && spoil("no capacities")) options.capacities = NULL;
    if (!model->node_count) refuse(STATUS(INVALID));
    say("max_points=%" PRId64 " batch_size=%d %s allow_tf32=%d per_voxel=%d capacities=%" PRId64, points,
        options.batch_size, dtype_name(options.dtype), options.allow_tf32, options.per_voxel, limited);
    for (int i = 1; i <= model->node_count; i++) {
        const known_node *known = &model->nodes[i];
        say("n%d=%s(%d,%d)x%" PRId64, i, vxc_op_name(known->node.op), known->input, known->other,
            known->node.channels);
    }
    reports_faults();
    vxc_plan *handle = NULL;
    if (!CALL(vxc_plan_create, context_argument(false), live_argument(model), required_sized(&options),
              made(&handle)))
        return;
    add_live(plan, PLAN, handle);
    learn_stages(plan);
    if (!one_in(10)) bind(plan);
}

static drawn_frame draw_inputs(const live_model *model, int64_t most, int32_t batch_size) {
    oracle_set like = {zeros(0, 1 + model->space.dims), batch_size, VXC_EVERY_AXIS(1)};
    matrix cells = draw_rows(&model->space, like,
                             one_in(20)  ? most + 1
                             : one_in(2) ? most
                                         : draw_count(most));
    damage_rows(cells, like);
    extent rows = plain_rows(cells.rows);
    vxc_dtype dtype = draw_float_type();
    drawn_frame frame = {draw_points(cells, like, model->grid),
                         draw_values(rows.rows, model->nodes[0].node.channels, dtype), VXC_FRAME_INIT};
    vxc_frame *to = &frame.passed;
    to->points = given("frame->points", rows, frame.cloud.points, frame.cloud.dtype, ANY_ROWS | ANY_COLUMNS);
    to->features = given("frame->features", rows, frame.features, dtype, ANY_FLOAT);
    if (frame.cloud.has_batch) to->batch = given("frame->batch", rows, frame.cloud.batch, VXC_I32, OPTIONAL);
    return frame;
}

static drawn_frame draw_frame(const live_plan *plan) {
    int dims = plan->model->space.dims;
    drawn_frame frame = draw_inputs(plan->model, plan->options.max_points, plan->options.batch_size);
    vxc_frame *to = &frame.passed;
    extent rows = plain_rows(frame.features.rows);

    /* A frame copies its inputs before it writes, so nothing is refused for overlapping. */
    extent out_rows = plan->info.out_rows == VXC_PER_POINT ? rows : plain_rows(plan->info.out_capacity);
    to->out =
        wanted("frame->out", out_rows, plan->info.out_channels, draw_float_type(), ANY_FLOAT | MAY_OVERLAP);
    if (plan->info.out_rows == VXC_PER_VOXEL && !one_in(3))
        to->voxels = wanted("frame->voxels", out_rows, 1 + dims, VXC_I32, OPTIONAL | MAY_OVERLAP);
    if (plan->info.out_rows != VXC_PER_BATCH_ITEM && one_in(2))
        to->rows = wanted("frame->rows", rows, 1, VXC_I32, OPTIONAL | MAY_OVERLAP);
    if (!plan->is_bound) refuse(STATUS(INVALID));
    return frame;
}

static bool fits_fp16(const node_result *results, int node_count) {
    for (int i = 0; i <= node_count; i++) {
        estimate e = results[i].features;
        for (int64_t at = 0; at < e.value.rows * e.value.cols; at++)
            if (fabs(e.value.values[at]) + 0.01 * e.scale.values[at] > 60000) return false;
    }
    return true;
}

static void expect_frame(const live_plan *plan, const drawn_frame *frame, const drawn_points *cloud,
                         const node_result *results) {
    const vxc_frame *to = &frame->passed;
    node_result last = results[plan->node_count];
    matrix places = filled(frame->features.rows, 1, -1);
    matrix found = places_of_points(&plan->model->nodes[plan->node_count], cloud, last.set);
    memcpy(places.values, found.values, (size_t)found.rows * sizeof(double));
    expect_exactly(to->rows, places);
    expect_exactly(to->voxels, last.set.rows);
    bool tf32 = settings.gpu && plan->options.allow_tf32 && plan->options.dtype == VXC_F32;
    if (!fits_fp16(results, plan->node_count))
        excuse_outputs();
    else
        expect(to->out,
               plan->info.out_rows == VXC_PER_POINT ? take_rows_of(last.features, places) : last.features,
               tolerance_of(plan->options.dtype, tf32));
}

/* After a call that was to queue a frame on its first `count` points. */
static void check_frame(live_plan *plan, const vxc_plan *handle, const drawn_frame *frame, int64_t count) {
    if (handle) plan->queued = call_status();
    if (call_status() != VXC_OK) return;
    frame_outcome *outcome = &plan->latest;
    drawn_points cloud = frame->cloud;
    matrix features = frame->features;
    node_result results[1 + MOST_NODES];
    *outcome = (frame_outcome){.rows = {count}};
    if (count < 0 || count > features.rows || count > plan->options.max_points) {
        outcome->faults = count < 0 ? STATUS(RANGE) : STATUS(OVERFLOW);
    } else {
        cloud.points.rows = cloud.batch.rows = features.rows = count;
        run_network(plan->model, plan->node_count,
                    &(network_input){&cloud, features, plan->options.batch_size, plan->options.dtype},
                    results);
        while (!outcome->faults && ++outcome->stage < plan->info.stages)
            outcome->faults = faults_of(results[plan->stage_nodes[outcome->stage]].set,
                                        plan->limits[outcome->stage], &outcome->rows[outcome->stage]);
    }
    if (outcome->faults) {
        /* Later stages may have faults of their own. */
        post_fault(plan->base.context, outcome->faults | STATUS(RANGE) | STATUS(OVERFLOW), 0, true);
        excuse_outputs();
        return;
    }
    outcome->stage = -1;
    expect_frame(plan, frame, &cloud, results);
}

static void wait_for_frame(const live_plan *plan) {
    const frame_outcome *outcome = &plan->latest;
    int64_t stage = -2;
    begin_call(plan->base.context);
    refuse(plan->queued != VXC_OK ? 1U << plan->queued : outcome->faults);
    CALL(vxc_plan_wait, live_argument(plan), &stage);
    CHECK_EQUAL(stage, call_status() == VXC_ERR_INVALID ? -1 : outcome->stage);
    if (call_status() == VXC_ERR_INVALID || call_status() == VXC_ERR_RANGE || one_in(2)) return;

    vxc_stage_info info = VXC_STAGE_INFO_INIT;
    if (stage < 0) stage = random_int(0, (int32_t)plan->info.stages - 1);
    begin_call(plan->base.context);
    if (spoil("no such stage")) stage = ONE_OF(int64_t, -1, plan->info.stages);
    if (CALL(vxc_plan_get_stage, live_argument(plan), stage, required_sized(&info)))
        CHECK_EQUAL(info.rows, outcome->rows[stage]);
    vxc_dropped dropped = VXC_DROPPED_INIT;
    begin_call(plan->base.context);
    if (CALL(vxc_plan_get_dropped, live_argument(plan), required_sized(&dropped)))
        CHECK(!dropped.voxels && !dropped.points_of_voxels &&
              !dropped.surplus_points); /* No model has caps. */
}

static int64_t draw_point_count(const drawn_frame *frame) {
    int32_t rows = (int32_t)frame->features.rows;
    return one_in(15) ? ONE_OF(int64_t, -1, rows + 1, INT32_MAX) : one_in(2) ? rows : random_int(0, rows);
}

static void run_frame(void) {
    live_plan *plan = pick_live(PLAN);
    if (!plan) return;
    if (plan->is_bound ? one_in(40) : !one_in(4)) bind(plan);
    begin_call(plan->base.context);
    drawn_frame frame = draw_frame(plan);
    int64_t count = frame.features.rows;
    if (one_in(3)) {
        count = draw_point_count(&frame);
        frame.passed.count =
            given("frame->count", plain_rows(1), filled(1, 1, (double)count), VXC_I32, OPTIONAL);
        say("count=%" PRId64, count);
    }
    vxc_plan *handle = live_argument(plan);
    CALL(vxc_plan_run, handle, required_sized(&frame.passed));
    check_frame(plan, handle, &frame, count);
    if (!one_in(3)) wait_for_frame(plan);
}

/* Other calls reuse the recorded frame's buffers, so its replays come before all of them. */
static void capture_and_replay(void) {
    live_plan *plan = pick_live(PLAN);
    if (!plan) return;
    begin_call(plan->base.context);
    drawn_frame frame = draw_frame(plan);
    bool captured = CALL(vxc_plan_capture, live_argument(plan), required_sized(&frame.passed));
    if (!captured && plan->has_recording) return;
    plan->has_recording = captured;
    for (int replays = captured ? random_int(1, 4) : 1; replays > 0; replays--) {
        begin_call_again();
        int64_t count = draw_point_count(&frame);
        say("points=%" PRId64, count);
        if (!captured || count < 0) refuse(STATUS(INVALID));
        vxc_plan *handle = live_argument(plan);
        CALL(vxc_plan_replay, handle, count);
        check_frame(plan, handle, &frame, count);
    }
    wait_for_frame(plan);
}

static void fit_a_plan(void) {
    const live_model *model = pick_live(MODEL);
    live_context *context = pick_context();
    if (!model || !context || !model->node_count) return;
    begin_call(context);
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(0);
    options.batch_size = random_int(1, 3);
    drawn_frame frame = draw_inputs(model, 200, options.batch_size);
    node_result results[1 + MOST_NODES];
    run_network(model, model->node_count,
                &(network_input){&frame.cloud, frame.features, options.batch_size, options.dtype}, results);
    for (int i = 0; i <= model->node_count; i++)
        if (model->nodes[i].set >= 0) refuse(faults_of(results[i].set, 0, NULL));
    reports_faults();
    const vxc_frame *sample = required_sized(&frame.passed);
    vxc_plan *handle = NULL;
    if (!CALL(vxc_plan_fit, context_argument(false), live_argument(model), required_sized(&options), &sample,
              1, spoil("a negative margin") ? -1 : 1, made(&handle)))
        return;
    vxc_stage_info voxels = VXC_STAGE_INFO_INIT;
    QUIETLY(vxc_plan_get_stage(handle, 1, &voxels));
    vxc_plan_release(handle);
    CHECK_EQUAL(voxels.capacity, 2 * results[0].set.rows.rows + 128);
}

static void describe_plan(void) {
    const live_plan *plan = pick_live(PLAN);
    if (!plan) return;
    vxc_plan_info info = VXC_PLAN_INFO_INIT;
    begin_call(plan->base.context);
    if (CALL(vxc_plan_get_info, live_argument(plan), required_sized(&info)))
        CHECK(info.workspace_bytes == plan->info.workspace_bytes &&
              info.out_capacity == plan->info.out_capacity);
    vxc_output_info output = VXC_OUTPUT_INFO_INIT;
    begin_call(plan->base.context);
    int64_t index = spoil("no such output") ? ONE_OF(int64_t, -1, 1) : 0;
    if (CALL(vxc_plan_get_output, live_argument(plan), index, required_sized(&output)))
        CHECK(output.capacity == plan->info.out_capacity && output.rows == plan->info.out_rows);
}

const step plan_steps[] = {{make_plan, 6},  {run_frame, 24},    {capture_and_replay, 4},
                           {fit_a_plan, 2}, {describe_plan, 2}, {NULL, 0}};
