/* Making and running a plan, with each request refused in turn. */
#include "core/context.h"
#include "failures/sweep.h"
#include "net/graphs.h"
#include "support/model_files.h"

enum { POINTS = 60 };

/* Between them they have every op and every fusion. */
static const struct {
    const char *name;
    vxc_model *(*make)(void);
    int64_t features;
    double side;
    vxc_dtype dtype;
} models[] = {{"every_op", sample_model, 2, 0.3, VXC_F32},
              {"unet", small_unet, 4, 6, VXC_F16},
              {"decoder", small_decoder, 4, 6, VXC_F32},
              {"detector", small_detector, 4, 6, VXC_F16}};

typedef struct job {
    const vxc_model *model;
    vxc_plan_options options;
    vxc_plan *plan;
    vxc_frame frame;
    const vxc_tensor *expected;
} job;

static vxc_frame with_new_output(const job *j) {
    vxc_frame frame = j->frame;
    frame.out = output(j->expected->rows, j->expected->channels, VXC_F32);
    return frame;
}

static job make_job(int item) {
    job j = {models[item].make(), VXC_PLAN_OPTIONS_INIT(POINTS), NULL, VXC_FRAME_INIT, NULL};
    j.options.dtype = models[item].dtype;
    j.plan = make_plan(j.model, &j.options);
    vxc_model_input description = VXC_MODEL_INPUT_INIT;
    OK(vxc_model_get_input(j.model, &description));
    matrix points = random_points(POINTS, models[item].side);
    for (int i = 0; i < POINTS; i++)
        for (int a = 0; a < 3; a++) row_of(points, i)[a] += description.grid->origin[a];
    j.expected = output(plan_info(j.plan).out_capacity, plan_info(j.plan).out_channels, VXC_F32);
    j.frame = frame_of(input(points, VXC_F64), j.expected);
    j.frame.features = input(random_matrix(POINTS, models[item].features), VXC_F32);
    OK(vxc_plan_run(j.plan, &j.frame));
    OK(vxc_plan_wait(j.plan, NULL));
    ck_assert_int_gt(stage_info(j.plan, 1).rows, POINTS / 2);
    return j;
}

static void make_and_use(const void *argument) {
    const job *j = argument;
    vxc_plan *plan = NULL;
    ATTEMPT_MAKING(plan, vxc_plan_create, fx.ctx, j->model, &j->options, &plan);
    defer(release_plan, plan);
    ATTEMPT(vxc_plan_bind, plan, NULL, 0);
    vxc_frame frame = with_new_output(j);
    OK(vxc_plan_run(plan, &frame));
    assert_same_bits("the output", frame.out, j->expected);
}

TEST_SWEEPS(create, ON_BOTH, COUNT(models), models[item].name) {
    job j = make_job(item);
    ck_assert_int_gt(sweep(kind, make_and_use, &j), 30);
}

static void fit_and_use(const void *argument) {
    const job *j = argument;
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(0);
    vxc_plan *plan = NULL;
    ATTEMPT_MAKING(plan, vxc_plan_fit, fx.ctx, j->model, &options, &(const vxc_frame *){&j->frame}, 1, 0,
                   &plan);
    defer(release_plan, plan);
    OK(vxc_plan_bind(plan, NULL, 0));
    vxc_frame frame = with_new_output(j);
    OK(vxc_plan_run(plan, &frame));
    assert_near_largest("the output", fetch(frame.out), fetch(j->expected), 1e-5);
}

static vxc_model *generating(void) {
    vxc_model *model = new_graph();
    add_up(model, add_conv(model, "input", CUBE(2, 2), 4), NULL, 4);
    return model;
}

/* The generated set overflows the first layout. */
TEST_SWEEPS(fit, ON_BOTH, 1, NULL) {
    job j = {.model = generating(), .expected = output(POINTS, 4, VXC_F32)};
    j.frame = frame_of(input(random_points(POINTS, 9), VXC_F32), j.expected);
    OK(vxc_plan_run(make_plan(j.model, &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(POINTS)), &j.frame));
    ck_assert_int_gt(sweep(kind, fit_and_use, &j), 30);
}

static void assert_not_queued(vxc_plan *plan) {
    ck_assert_int_ne(vxc_plan_wait(plan, NULL), VXC_OK);
    ck_assert_ptr_nonnull(strstr(vxc_last_error(), "not queued"));
}

static void run(const void *argument) {
    const job *j = argument;
    vxc_frame frame = with_new_output(j);
    ATTEMPT_OR(assert_not_queued(j->plan), vxc_plan_run, j->plan, &frame);
    ATTEMPT(vxc_plan_wait, j->plan, NULL);
    assert_same_bits("the output", frame.out, j->expected);
}

/* It writes to j->frame.out. */
static void assert_recording_replays(const job *j) {
    store(j->frame.out, zeros(0, j->frame.out->channels));
    OK(vxc_plan_replay(j->plan, POINTS));
    OK(vxc_plan_wait(j->plan, NULL));
    assert_same_bits("the recording's output", j->frame.out, j->expected);
}

/* A capture that fails must leave the earlier recording. */
static void capture_and_replay(const void *argument) {
    const job *j = argument;
    ATTEMPT_OR(assert_recording_replays(j), vxc_plan_capture, j->plan, &j->frame);
    store(j->frame.out, zeros(0, j->frame.out->channels));
    ATTEMPT_OR(assert_not_queued(j->plan), vxc_plan_replay, j->plan, POINTS);
    OK(vxc_plan_wait(j->plan, NULL));
    assert_same_bits("the output", j->frame.out, j->expected);
}

/* One plan serves the whole sweep. A frame asks nothing of the allocator. */
static void sweep_frames(request_kind kind, int item) {
    job j = make_job(item);
    ck_assert_int_gt(sweep(kind, run, &j), 15);
    j.frame = with_new_output(&j);
    OK(vxc_plan_capture(j.plan, &j.frame));
    ck_assert_int_gt(sweep(kind, capture_and_replay, &j), 15);
}

TEST_TABLE(frame_launches, ON_BOTH, models) { sweep_frames(LAUNCHES, item); }
TEST_TABLE(frame_host_allocations, ON_CPU, models) { sweep_frames(HOST_ALLOCATIONS, item); }

static int launches_to_go;

/* A wait is not allowed during a capture, and ruins it. The CPU is put in the state that a GPU's context then
 * has. */
static vxc_status ruin_capture(const char *name) {
    if (--launches_to_go) return VXC_OK;
    if (!fx.gpu) {
        fx.ctx->capture = UINT64_MAX;
        return vxc_fail(VXC_ERR_CAPTURE, "%s failed", name);
    }
    (void)cuda_api.wait(fx.ctx->stream);
    (void)cuda_api.take_error();
    return VXC_OK;
}

/* The frame's blocks are then released as if during another capture. They are parts of the workspace, and
 * must not be kept for the context's allocator to free. */
TEST(survives_a_capture_that_cuda_gives_up, ON_BOTH) {
    job j = make_job(1);
    j.frame = with_new_output(&j);
    OK(vxc_plan_capture(j.plan, &j.frame));
    launches_to_go = 12;
    fx.ctx->veto = ruin_capture;
    vxc_status status = (fx.gpu ? vxc_plan_capture : vxc_plan_run)(j.plan, &j.frame);
    bool deferred = fx.ctx->deferred != NULL;
    fx.ctx->veto = NULL;
    fx.ctx->deferred = NULL;
    fx.ctx->capture = 0;
    REFUSED(VXC_ERR_CAPTURE, NULL, status);
    ck_assert_msg(!deferred, "blocks of the workspace wait for the context's allocator");
    ck_assert_int_eq(diagnostics().pending_error, 0);
    assert_recording_replays(&j);
    OK(vxc_plan_capture(j.plan, &j.frame));
    assert_recording_replays(&j);
}
