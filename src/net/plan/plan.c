/* The public calls of a plan. */
#include "net/plan/plan.h"

#include <stdio.h>
#include <stdlib.h>

#include "net/model/model.h"

enum { ANY = -1, WORKSPACE_ALIGNMENT = 256 };

#define RETURN_PLAN_CALL(plan, work)                                                                         \
    do {                                                                                                     \
        VXC_REQUIRE(plan, "%s: plan is NULL", __func__);                                                     \
        const vxc_profiler *call_range = vxc_open_range((plan)->ctx->profiler, __func__);                    \
        return vxc_close_range(call_range, vxc_blame(__func__, work));                                       \
    } while (0)

static vxc_status read_options(const vxc_plan_options *options, vxc_plan_options *ours) {
    *ours = (vxc_plan_options)VXC_PLAN_OPTIONS_INIT(0);
    VXC_REQUIRE_ARG(options);
    VXC_TRY(vxc_read_struct("options", options, ours));
    VXC_REQUIRE(ours->max_points > 0, "options->max_points is %" PRId64 ", not positive", ours->max_points);
    VXC_ENSURE(ours->max_points <= VXC_MAX_ROWS, VXC_ERR_RANGE,
               "options->max_points is %" PRId64 ", more than VXC_MAX_ROWS", ours->max_points);
    VXC_REQUIRE(ours->batch_size > 0, "options->batch_size is %d, not positive", ours->batch_size);
    VXC_REQUIRE(vxc_is_floating(ours->dtype), "options->dtype is %d, no floating type", (int)ours->dtype);
    VXC_REQUIRE(ours->capacity_count >= 0, "options->capacity_count is negative");
    VXC_REQUIRE(ours->capacities || !ours->capacity_count, "options->capacities is NULL");
    for (int64_t i = 0; i < ours->capacity_count; i++)
        VXC_REQUIRE(ours->capacities[i] >= 0 && ours->capacities[i] <= VXC_MAX_ROWS,
                    "options->capacities[%" PRId64 "] is %" PRId64 ", not 0 to VXC_MAX_ROWS", i,
                    ours->capacities[i]);
    return VXC_OK;
}

static vxc_status prepare_stages(vxc_plan *plan) {
    vxc_program *program = &plan->program;
    program->stages[0].capacity = plan->options.max_points;
    for (int32_t s = 1; s < program->stage_count && s <= plan->options.capacity_count; s++)
        program->stages[s].limit = plan->options.capacities[s - 1];
    VXC_TRY(vxc_check_growth(program, plan->options.batch_size));
    if (vxc_context_device(plan->ctx) != VXC_DEVICE_CPU) vxc_plan_waves(program, plan->options.dtype);
    plan->stage_rows = calloc((size_t)program->stage_count, sizeof *plan->stage_rows);
    VXC_REQUIRE_HOST_MEMORY(plan->stage_rows);
    VXC_TRY(vxc_tensor_alloc(plan->ctx, 1, 1, VXC_I32, &plan->replay_count));
    return vxc_tensor_alloc(plan->ctx, program->stage_count, VXC_STAGE_WORDS, VXC_I32, &plan->stages);
}

/* The two libraries share structs that are no part of the public API. */
static vxc_status check_engine_version(void) {
    char ours[40];
    (void)snprintf(ours, sizeof ours, "%d.%d.%d", VXC_VERSION_MAJOR, VXC_VERSION_MINOR, VXC_VERSION_PATCH);
    VXC_ENSURE(strcmp(ours, vxc_version()) == 0, VXC_ERR_UNSUPPORTED,
               "voxconv_runtime %s needs voxconv of the same version, not %s", ours, vxc_version());
    return VXC_OK;
}

static vxc_status create(vxc_plan *plan, const vxc_model *model, const vxc_plan_options *options) {
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    VXC_REQUIRE_ARG(model);
    VXC_TRY(check_engine_version());
    VXC_TRY(read_options(options, &plan->options));
    VXC_TRY(vxc_model_get_input(model, &input));
    plan->grid = *input.grid;
    plan->reduction = input.reduction;
    VXC_TRY(vxc_context_synchronize(plan->ctx)); /* refuses a capture before anything is queued in it */
    VXC_TRY(vxc_manager_create(plan->ctx, input.dims, &plan->manager));
    VXC_TRY(vxc_compile(model, &plan->program));
    VXC_TRY(vxc_load_weights(plan->ctx, model, &plan->options, &plan->program));
    VXC_TRY(prepare_stages(plan));
    /* The empty frame also makes CUDA load every kernel, which the first real frame would otherwise wait for.
     */
    plan->workspace.lender = &plan->setting.displaced;
    vxc_allocator recorder = vxc_workspace_recorder(&plan->workspace, vxc_context_device(plan->ctx));
    VXC_TRY(vxc_run_frame(plan, &(vxc_frame_views){0}, &recorder, NULL));
    VXC_TRY(vxc_context_synchronize(plan->ctx));
    return vxc_workspace_lay_out(&plan->workspace);
}

vxc_status vxc_plan_create(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                           vxc_plan **out) {
    VXC_REQUIRE(out, "%s: out is NULL", __func__);
    *out = NULL;
    VXC_REQUIRE(ctx, "%s: ctx is NULL", __func__);
    vxc_plan *plan = calloc(1, sizeof *plan);
    VXC_ENSURE(plan, VXC_ERR_NO_MEMORY, "%s: out of host memory", __func__);
    plan->ctx = ctx;
    vxc_status status = create(plan, model, options);
    if (status == VXC_OK)
        *out = plan;
    else
        vxc_plan_release(plan);
    return vxc_blame(__func__, status);
}

static void release_graph(vxc_plan *plan) {
    if (plan->graph.executable) plan->graph.release(plan->ctx, plan->graph.executable);
}

void vxc_plan_release(vxc_plan *plan) {
    if (!plan) return;
    release_graph(plan);
    vxc_tensor_free(plan->ctx, &plan->own_memory);
    vxc_tensor_free(plan->ctx, &plan->stages);
    vxc_tensor_free(plan->ctx, &plan->replay_count);
    vxc_program_free(plan->ctx, &plan->program);
    vxc_workspace_free(&plan->workspace);
    vxc_manager_release(plan->manager);
    free(plan->stage_rows);
    free(plan);
}

static vxc_plan_info info_of(const vxc_plan *plan) {
    const vxc_program *program = &plan->program;
    vxc_plan_info info = {sizeof info,
                          plan->workspace.bytes,
                          program->stage_count,
                          program->step_count,
                          plan->options.batch_size,
                          program->output.channels,
                          vxc_plan_output_rows(plan),
                          0};
    if (info.out_rows == VXC_PER_BATCH_ITEM) return info;
    info.out_stage = program->resources[program->output.set].stage;
    info.out_capacity = program->stages[info.out_rows == VXC_PER_VOXEL ? info.out_stage : 0].capacity;
    return info;
}

vxc_status vxc_plan_get_info(const vxc_plan *plan, vxc_plan_info *info) {
    VXC_REQUIRE(plan, "%s: plan is NULL", __func__);
    vxc_plan_info ours = info_of(plan);
    return vxc_blame(__func__, vxc_write_struct("info", &ours, info));
}

static vxc_status bind(vxc_plan *plan, void *workspace, size_t bytes) {
    VXC_REQUIRE(!plan->workspace.memory, "the plan has its workspace already");
    int64_t words = (int64_t)(plan->workspace.bytes / sizeof(int32_t));
    vxc_tensor memory = vxc_tensor_view(workspace, words, 1, VXC_I32);
    if (workspace) {
        VXC_REQUIRE(bytes >= plan->workspace.bytes, "bytes is %zu, but the plan needs %zu", bytes,
                    plan->workspace.bytes);
        VXC_REQUIRE((uintptr_t)workspace % WORKSPACE_ALIGNMENT == 0, "workspace is not aligned to %d bytes",
                    WORKSPACE_ALIGNMENT);
        VXC_TRY(vxc_private_check_tensor(plan->ctx, "workspace", &memory, VXC_FRAME_INDEX, ANY, ANY));
    } else {
        VXC_TRY(vxc_context_synchronize(
            plan->ctx)); /* memory taken in a capture would exist in that graph only */
        VXC_TRY(vxc_tensor_alloc(plan->ctx, words, 1, VXC_I32, &plan->own_memory));
        memory = plan->own_memory;
    }
    plan->workspace.memory = memory.data;
    return VXC_OK;
}

vxc_status vxc_plan_bind(vxc_plan *plan, void *workspace, size_t bytes) {
    RETURN_PLAN_CALL(plan, bind(plan, workspace, bytes));
}

/* A frame's tensors may not lie in the workspace, where the frame's own data would overwrite them. */
static vxc_status read_view(const vxc_plan *plan, const char *name, const vxc_tensor *given,
                            vxc_frame_types types, int64_t rows, int64_t channels, vxc_tensor *ours) {
    VXC_TRY(vxc_private_check_tensor(plan->ctx, name, given, types, rows, channels));
    VXC_REQUIRE(!given->rows ||
                    (uintptr_t)given->data - (uintptr_t)plan->workspace.memory >= plan->workspace.bytes,
                "%s lies in the plan's workspace", name);
    *ours = *given;
    return VXC_OK;
}

static vxc_status read_frame(const vxc_plan *plan, const vxc_frame *frame, vxc_frame_views *views) {
    vxc_frame given = VXC_FRAME_INIT;
    vxc_plan_info info = info_of(plan);
    int32_t dims = plan->program.dims;
    *views = (vxc_frame_views){0};
    VXC_REQUIRE(plan->workspace.memory, "the plan has no workspace; call vxc_plan_bind() first");
    VXC_REQUIRE_ARG(frame);
    VXC_TRY(vxc_read_struct("frame", frame, &given));
    VXC_TRY(read_view(plan, "frame->points", given.points, VXC_FRAME_POINTS, ANY, ANY, &views->in.positions));
    int64_t rows = views->in.positions.rows;
    VXC_REQUIRE(!rows || views->in.positions.channels >= dims,
                "frame->points has %" PRId64 " channels, fewer than the model's %d axes",
                views->in.positions.channels, dims);
    views->in.positions.channels = dims;
    VXC_TRY(read_view(plan, "frame->features", given.features, VXC_FRAME_FEATURES, rows,
                      plan->program.input.channels, &views->in.features));
    if (given.batch)
        VXC_TRY(read_view(plan, "frame->batch", given.batch, VXC_FRAME_INDEX, rows, 1, &views->in.batch));
    vxc_tensor count = {0};
    if (given.count) VXC_TRY(read_view(plan, "frame->count", given.count, VXC_FRAME_INDEX, 1, 1, &count));
    views->count = count.data;
    VXC_TRY(read_view(plan, "frame->out", given.out, VXC_FRAME_FEATURES,
                      info.out_rows == VXC_PER_POINT ? rows : info.out_capacity, info.out_channels,
                      &views->out));
    VXC_REQUIRE(!given.rows || info.out_rows != VXC_PER_BATCH_ITEM,
                "frame->rows is set, but the output has no voxels");
    if (given.rows)
        VXC_TRY(read_view(plan, "frame->rows", given.rows, VXC_FRAME_INDEX, rows, 1, &views->rows));
    if (!given.voxels) return VXC_OK;
    VXC_REQUIRE(info.out_rows == VXC_PER_VOXEL,
                "frame->voxels is set, but the output has no row for each voxel");
    return read_view(plan, "frame->voxels", given.voxels, VXC_FRAME_INDEX, info.out_capacity, 1 + dims,
                     &views->voxels);
}

static vxc_status run_views(vxc_plan *plan, const vxc_frame_views *views, vxc_frame_graph *graph) {
    vxc_allocator server = vxc_workspace_server(&plan->workspace, vxc_context_device(plan->ctx));
    return vxc_run_frame(plan, views, &server, graph);
}

static vxc_status run(vxc_plan *plan, const vxc_frame *frame) {
    vxc_frame_views views;
    VXC_TRY(read_frame(plan, frame, &views));
    return run_views(plan, &views, NULL);
}

vxc_status vxc_plan_run(vxc_plan *plan, const vxc_frame *frame) {
    RETURN_PLAN_CALL(plan, plan->queued = run(plan, frame));
}

static vxc_status capture(vxc_plan *plan, const vxc_frame *frame) {
    vxc_frame_views views;
    vxc_frame_graph graph = {0};
    VXC_TRY(read_frame(plan, frame, &views));
    VXC_REQUIRE(!views.count, "frame->count is set, but a replay takes its count as an argument");
    views.count = plan->replay_count.data;
    if (vxc_context_device(plan->ctx) != VXC_DEVICE_CPU) VXC_TRY(run_views(plan, &views, &graph));
    release_graph(plan);
    plan->graph = graph;
    plan->recorded = views;
    plan->has_recording = true;
    return VXC_OK;
}

vxc_status vxc_plan_capture(vxc_plan *plan, const vxc_frame *frame) {
    RETURN_PLAN_CALL(plan, capture(plan, frame));
}

static vxc_status replay(vxc_plan *plan, int64_t points) {
    VXC_REQUIRE(plan->has_recording, "the plan has no recorded frame; call vxc_plan_capture() first");
    VXC_REQUIRE(points >= 0, "points is negative: %" PRId64, points);
    VXC_TRY(vxc_private_replay(plan->ctx, &plan->graph, plan->replay_count.data,
                               (int32_t)vxc_min(points, INT32_MAX)));
    return plan->graph.executable ? VXC_OK : run_views(plan, &plan->recorded, NULL);
}

vxc_status vxc_plan_replay(vxc_plan *plan, int64_t points) {
    RETURN_PLAN_CALL(plan, plan->queued = replay(plan, points));
}

static vxc_status wait_for_frame(vxc_plan *plan, int64_t *stage) {
    VXC_ENSURE(plan->queued == VXC_OK, plan->queued, "the latest frame was not queued; that call said why");
    vxc_status status = vxc_private_read_stages(plan->ctx, &plan->stages, plan->stage_rows, stage);
    if (status == VXC_OK) return VXC_OK;
    if (*stage < 0) return status;
    const vxc_stage *faulty = &plan->program.stages[*stage];
    VXC_ENSURE(status == VXC_ERR_OVERFLOW, status, "stage %" PRId64 " (%s): %s", *stage, faulty->name,
               vxc_last_error());
    VXC_ENSURE(plan->stage_rows[*stage] > faulty->capacity, status,
               "stage 0 (points): the count is %" PRId64 ", more than the rows of frame->points",
               plan->stage_rows[0]);
    return vxc_fail(status,
                    "stage %" PRId64 " (%s) needs at least %" PRId64 " rows, and has a capacity of %" PRId64,
                    *stage, faulty->name, plan->stage_rows[*stage], faulty->capacity);
}

vxc_status vxc_plan_wait(vxc_plan *plan, int64_t *stage) {
    int64_t unwanted;
    if (!stage) stage = &unwanted;
    *stage = -1;
    RETURN_PLAN_CALL(plan, wait_for_frame(plan, stage));
}

static vxc_status get_stage(const vxc_plan *plan, int64_t stage, vxc_stage_info *info) {
    VXC_REQUIRE(stage >= 0 && stage < plan->program.stage_count, "stage is %" PRId64 ", not 0 to %d", stage,
                plan->program.stage_count - 1);
    vxc_stage_info ours = {sizeof ours, plan->program.stages[stage].name,
                           plan->program.stages[stage].capacity, plan->stage_rows[stage]};
    return vxc_write_struct("info", &ours, info);
}

vxc_status vxc_plan_get_stage(const vxc_plan *plan, int64_t stage, vxc_stage_info *info) {
    RETURN_PLAN_CALL(plan, get_stage(plan, stage, info));
}
