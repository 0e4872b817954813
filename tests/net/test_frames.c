/* Running a plan: workspace, graphs, overflow and bad arguments. */
#include <omp.h>
#include <unistd.h>

#include "net/graphs.h"
#include "support/child.h"

enum { POINTS = 3000, CLASSES = 5 };

static const struct {
    const char *name;
    vxc_dtype dtype;
} types[] = {{"f32", VXC_F32}, {"f16", VXC_F16}};

static vxc_plan *unet_plan(vxc_dtype dtype, int64_t voxels, int64_t coarse) {
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(POINTS);
    options.dtype = dtype;
    options.capacity_count = 2;
    options.capacities = (const int64_t[]){voxels, coarse};
    return make_plan(small_unet(), &options);
}

static matrix first_rows(matrix m, int64_t rows) { return (matrix){rows, m.cols, m.values}; }

static matrix run_alone(vxc_plan *plan, matrix points) {
    vxc_frame frame = frame_of(input(points, VXC_F32), output(points.rows, CLASSES, VXC_F32));
    OK(vxc_plan_run(plan, &frame));
    OK(vxc_plan_wait(plan, NULL));
    return fetch(frame.out);
}

static void assert_overflow(vxc_plan *plan, int64_t expected_stage, int64_t needed) {
    int64_t stage = -1;
    REFUSED(VXC_ERR_OVERFLOW, text("%" PRId64 " rows", needed), vxc_plan_wait(plan, &stage));
    ck_assert_int_eq(stage, expected_stage);
    ck_assert_int_eq(stage_info(plan, stage).rows, needed);
}

/* The output of a frame of POINTS rows, of which the first `count` were points. */
static void assert_frame_of(vxc_plan *plan, matrix points, int64_t count, const vxc_tensor *out) {
    OK(vxc_plan_wait(plan, NULL));
    ck_assert_int_eq(stage_info(plan, 0).rows, count);
    matrix got = fetch(out);
    assert_equal("the rest", (matrix){POINTS - count, CLASSES, row_of(got, count)},
                 zeros(POINTS - count, CLASSES));
    assert_equal("the points' rows", first_rows(got, count), run_alone(plan, first_rows(points, count)));
}

TEST(fuses_epilogues_and_concatenation, ON_BOTH) {
    vxc_plan *plan = unet_plan(VXC_F32, 0, 0);
    vxc_plan_info info = plan_info(plan);
    ck_assert_int_eq(info.steps, 7);
    ck_assert_int_eq(info.stages, 3);
    ck_assert_int_eq(info.out_channels, CLASSES);
    ck_assert_str_eq(stage_info(plan, 1).name, "input");
    ck_assert_str_eq(stage_info(plan, 2).name, "n3");
}

TEST(reuses_buffers, ON_BOTH) {
    size_t bytes[2];
    for (int deep = 0; deep < 2; deep++) {
        vxc_model *model = new_graph();
        const char *last = "input";
        for (int n = 0; n < (deep ? 20 : 3); n++) last = add_conv(model, last, CUBE(3, 1), 32);
        bytes[deep] =
            plan_info(make_plan(model, &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(POINTS))).workspace_bytes;
    }
    ck_assert_uint_eq(bytes[1], bytes[0]);
}

TEST_TABLE(takes_no_memory_and_never_waits, ON_BOTH, types) {
    vxc_plan *plan = unet_plan(types[item].dtype, 0, 0);
    vxc_frame frame = frame_of(input(random_points(POINTS, 20), VXC_F32), output(POINTS, CLASSES, VXC_F32));
    uint64_t allocations = usage_of(&fx.counting).allocations, waits = diagnostics().waits;
    for (int repeat = 0; repeat < 3; repeat++) OK(vxc_plan_run(plan, &frame));
    OK(vxc_plan_capture(plan, &frame));
    OK(vxc_plan_replay(plan, 7));
    ck_assert_uint_eq(usage_of(&fx.counting).allocations, allocations);
    ck_assert_uint_eq(diagnostics().waits, waits);
}

TEST_TABLE(replays_full_empty_single_oversized_and_full, ON_BOTH, types) {
    vxc_plan *plan = unet_plan(types[item].dtype, 0, 0);
    matrix points = random_points(POINTS, 20);
    vxc_frame frame = frame_of(input(points, VXC_F32), output(POINTS, CLASSES, VXC_F32));
    OK(vxc_plan_capture(plan, &frame));
    OK(vxc_plan_replay(plan, POINTS));
    assert_frame_of(plan, points, POINTS, frame.out);
    matrix first = fetch(frame.out);
    for (int64_t count = 0; count < 2; count++) {
        OK(vxc_plan_replay(plan, count));
        assert_frame_of(plan, points, count, frame.out);
    }
    OK(vxc_plan_replay(plan, POINTS + 1));
    assert_overflow(plan, 0, POINTS + 1);
    uint64_t launches = diagnostics().launches;
    OK(vxc_plan_replay(plan, POINTS));
    if (fx.gpu) ck_assert_uint_eq(diagnostics().launches - launches, 2); /* the count, and the graph */
    OK(vxc_plan_wait(plan, NULL));
    assert_equal("the last frame", fetch(frame.out), first);
}

TEST_TABLE(runs_in_the_callers_graph, ON_GPU, types) {
    vxc_plan *plan = unet_plan(types[item].dtype, 0, 0);
    matrix points = random_points(POINTS, 20);
    vxc_frame frame = frame_of(input(points, VXC_F32), output(POINTS, CLASSES, VXC_F32));
    frame.count = input(MATRIX(1, 0), VXC_I32);
    void *graph = NULL;
    CUDA(begin_capture(fx.stream));
    OK(vxc_plan_run(plan, &frame));
    REFUSED(VXC_ERR_CAPTURE, NULL, vxc_plan_wait(plan, NULL));
    CUDA(end_capture(fx.stream, &graph));
    defer(cuda_api.destroy_graph, graph);
    for (int64_t count = POINTS; count > 0; count /= 7) {
        store(frame.count, MATRIX(1, (double)count));
        CUDA(launch_graph(graph, fx.stream));
        assert_frame_of(plan, points, count, frame.out);
    }
}

TEST(a_forked_child_cannot_run_a_plan_but_can_release_it, ON_GPU) {
    vxc_plan *plan = unet_plan(VXC_F32, 0, 0);
    matrix points = random_points(POINTS, 20);
    vxc_frame frame = frame_of(input(points, VXC_F32), output(POINTS, CLASSES, VXC_F32));
    OK(vxc_plan_capture(plan, &frame));
    pid_t child = fork_child();
    if (child == 0) {
        exit_unless_refused_for_the_fork("wait", vxc_plan_wait(plan, NULL));
        exit_unless_refused_for_the_fork("run", vxc_plan_run(plan, &frame));
        exit_unless_refused_for_the_fork("replay", vxc_plan_replay(plan, POINTS));
        exit_unless_refused_for_the_fork("capture", vxc_plan_capture(plan, &frame));
        vxc_plan_release(plan);
        _exit(0);
    }
    assert_child_succeeds(child);
    OK(vxc_plan_replay(plan, POINTS));
    assert_frame_of(plan, points, POINTS, frame.out);
}

TEST(refuses_counts_that_do_not_fit_the_frame, ON_BOTH) {
    vxc_plan *plan = unet_plan(VXC_F32, 0, 0);
    vxc_frame frame =
        frame_of(input(random_points(POINTS + 9, 20), VXC_F32), output(POINTS + 9, CLASSES, VXC_F32));
    OK(vxc_plan_run(plan, &frame));
    assert_overflow(plan, 0, POINTS + 9);
    assert_equal("the output", fetch(frame.out), zeros(POINTS + 9, CLASSES));

    frame = frame_of(input(random_points(10, 20), VXC_F32), output(10, CLASSES, VXC_F32));
    frame.count = input(MATRIX(1, 11), VXC_I32);
    OK(vxc_plan_run(plan, &frame));
    REFUSED(VXC_ERR_OVERFLOW, "frame->points", vxc_plan_wait(plan, NULL));
    store(frame.count, MATRIX(1, -1));
    OK(vxc_plan_run(plan, &frame));
    REFUSED(VXC_ERR_RANGE, "frame->count", vxc_plan_wait(plan, NULL));
}

TEST(names_the_first_stage_that_overflows, ON_BOTH) {
    matrix few = random_points(40, 20), many = random_points(POINTS, 20);
    vxc_plan *roomy = unet_plan(VXC_F32, 0, 0);
    run_alone(roomy, many);
    int64_t voxels = stage_info(roomy, 1).rows, coarse = stage_info(roomy, 2).rows;
    for (int64_t stage = 1; stage <= 2; stage++) {
        vxc_plan *tight = unet_plan(VXC_F32, voxels - (stage == 1), coarse - 1);
        matrix before = run_alone(tight, few);
        vxc_frame frame = frame_of(input(many, VXC_F32), output(POINTS, CLASSES, VXC_F32));
        OK(vxc_plan_run(tight, &frame));
        assert_overflow(tight, stage, stage == 1 ? voxels : coarse);
        assert_equal("the next frame", run_alone(tight, few), before);
    }
    run_alone(unet_plan(VXC_F32, voxels, coarse), many);
}

TEST(leaves_earlier_faults_to_the_context, ON_BOTH) {
    vxc_plan *plan = unet_plan(VXC_F32, 10, 0);
    vxc_frame frame = frame_of(input(random_points(POINTS, 20), VXC_F32), output(POINTS, CLASSES, VXC_F32));
    OK(vxc_plan_capture(plan, &frame));
    OK(vxc_plan_replay(plan, POINTS));
    OK(vxc_plan_replay(plan, 5));
    OK(vxc_plan_wait(plan, NULL));
    REFUSED(VXC_ERR_OVERFLOW, NULL, vxc_context_synchronize(fx.ctx));
}

TEST(does_not_pass_a_frame_that_was_refused, ON_BOTH) {
    vxc_plan *plan = unet_plan(VXC_F32, 0, 0);
    REFUSED(VXC_ERR_INVALID, "frame", vxc_plan_run(plan, NULL));
    REFUSED(VXC_ERR_INVALID, "queued", vxc_plan_wait(plan, NULL));
    run_alone(plan, random_points(9, 4));
}

TEST(keeps_its_number_of_threads, ON_CPU) {
    int before = omp_get_max_threads();
    omp_set_num_threads(1);
    vxc_plan *plan = unet_plan(VXC_F32, 0, 0);
    matrix points = random_points(500, 9), expected = run_alone(plan, points);
    omp_set_num_threads(before + 1);
    matrix got = run_alone(plan, points);
    omp_set_num_threads(before);
    assert_equal("the output", got, expected);
}

TEST(gives_each_points_output_voxel, ON_BOTH) {
    vxc_model *model = new_graph();
    add_conv(model, "input", CUBE(2, 2), CLASSES);
    vxc_plan *plan = make_plan(model, &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(POINTS));
    matrix points = MATRIX(4, 0, 0, 0, 1, 5, 0, 0, 1, NAN, 0, 0, 1, 1, 1, 1, 1);
    vxc_frame frame = frame_of(input(points, VXC_F32), output(4, CLASSES, VXC_F32));
    frame.rows = output(4, 1, VXC_I32);
    OK(vxc_plan_run(plan, &frame));
    OK(vxc_plan_wait(plan, NULL));
    assert_equal("the rows", fetch(frame.rows), MATRIX(1, 0, 1, -1, 0));
}

TEST(gives_dropped_points_zeros, ON_BOTH) {
    vxc_plan *plan = unet_plan(VXC_F32, 0, 0);
    matrix points = random_points(50, 6);
    matrix clean = run_alone(plan, first_rows(points, 49));
    row_of(points, 49)[1] = NAN;
    matrix got = run_alone(plan, points);
    assert_equal("the others", first_rows(got, 49), clean);
    assert_equal("the dropped point", (matrix){1, CLASSES, row_of(got, 49)}, zeros(1, CLASSES));
}

TEST(works_in_the_callers_workspace, ON_BOTH) {
    vxc_model *model = small_unet();
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(POINTS);
    vxc_plan *plan = NULL;
    OK(vxc_plan_create(fx.ctx, model, &options, &plan));
    defer(release_plan, plan);
    size_t bytes = plan_info(plan).workspace_bytes;
    char *workspace = device_scratch(bytes);
    matrix points = random_points(POINTS, 20);
    vxc_frame frame = frame_of(input(points, VXC_F32), output(POINTS, CLASSES, VXC_F32));
    REFUSED(VXC_ERR_INVALID, "workspace", vxc_plan_run(plan, &frame));
    REFUSED(VXC_ERR_INVALID, "bytes", vxc_plan_bind(plan, workspace, bytes - 1));
    REFUSED(VXC_ERR_INVALID, "aligned", vxc_plan_bind(plan, workspace + 4, bytes));
    OK(vxc_plan_bind(plan, workspace, bytes));
    REFUSED(VXC_ERR_INVALID, "already", vxc_plan_bind(plan, workspace, bytes));
    matrix expected = run_alone(make_plan(model, &options), points);
    for (int byte = 0; byte < 256; byte += 85) {
        device_fill(workspace, byte, bytes);
        assert_equal("the output", run_alone(plan, points), expected);
    }
    vxc_tensor inside = vxc_tensor_view(workspace + 256, POINTS, CLASSES, VXC_F32);
    frame.out = &inside;
    REFUSED(VXC_ERR_INVALID, "workspace", vxc_plan_run(plan, &frame));
}

TEST(refuses_bad_arguments, ON_BOTH) {
    vxc_model *model = small_unet();
    vxc_plan *plan = NULL;
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(0);
    REFUSED(VXC_ERR_INVALID, "options->max_points", vxc_plan_create(fx.ctx, model, &options, &plan));
    options.max_points = 10;
    REFUSED(VXC_ERR_INVALID, "nodes", vxc_plan_create(fx.ctx, new_graph(), &options, &plan));
    options.dtype = VXC_I32;
    REFUSED(VXC_ERR_INVALID, "options->dtype", vxc_plan_create(fx.ctx, model, &options, &plan));

    plan = unet_plan(VXC_F32, 0, 0);
    vxc_frame frame = frame_of(input(random_points(10, 5), VXC_F32), output(9, CLASSES, VXC_F32));
    REFUSED(VXC_ERR_INVALID, "frame->out", vxc_plan_run(plan, &frame));
    frame.out = output(10, CLASSES, VXC_F32);
    frame.voxels = output(10, 4, VXC_I32);
    REFUSED(VXC_ERR_INVALID, "frame->voxels", vxc_plan_run(plan, &frame));
    frame.voxels = NULL;
    frame.batch = input(filled(10, 1, 1), VXC_I32);
    OK(vxc_plan_run(plan, &frame));
    REFUSED(VXC_ERR_RANGE, "batch", vxc_plan_wait(plan, NULL));
    frame.features = input(zeros(10, 3), VXC_F32);
    REFUSED(VXC_ERR_INVALID, "frame->features", vxc_plan_capture(plan, &frame));
    REFUSED(VXC_ERR_INVALID, "recorded", vxc_plan_replay(plan, 1));
}

TEST(refuses_weights_that_the_type_cannot_hold, ON_BOTH) {
    vxc_model *model = new_graph();
    vxc_tensor weights = vxc_tensor_view((float[]){1, 2, 7e4F, 4}, 4, 1, VXC_F32);
    vxc_node node = VXC_NODE_INIT(VXC_OP_LINEAR, "head", "input");
    node.weights = "large";
    OK(vxc_model_add_tensor(model, node.weights, &weights));
    OK(vxc_model_add_node(model, &node));
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(10);
    options.dtype = VXC_F16;
    vxc_plan *plan = NULL;
    REFUSED(VXC_ERR_RANGE, "large", vxc_plan_create(fx.ctx, model, &options, &plan));
}
