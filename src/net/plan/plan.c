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
    for (int32_t s = 1; s < program->stage_count && s <= plan->options.capacity_count; s++)
        program->stages[s].limit = plan->options.capacities[s - 1];
    const size_t bytes = vxc_record_bytes(program->stage_count);
    VXC_REQUIRE_HOST_MEMORY(plan->known = calloc(1, bytes));
    plan->dropped = (vxc_dropped)VXC_DROPPED_INIT;
    VXC_TRY(vxc_tensor_alloc(plan->ctx, 1, 1, VXC_I32, &plan->replay_count));
    return vxc_tensor_alloc(plan->ctx, 1, (int64_t)bytes, VXC_U8, &plan->record);
}

/* Keeps what frames need of the model's input, and makes room to check them. */
static vxc_status prepare_frames(vxc_plan *plan, const vxc_model_input *input) {
    const int64_t count = input->dims + input->feature_count;
    plan->grid = *input->grid;
    plan->reduction = input->reduction;
    plan->max_points_per_voxel = input->max_points_per_voxel;
    plan->max_voxels = input->max_voxels;
    memcpy(plan->tensor_stride, input->tensor_stride, sizeof plan->tensor_stride);
    VXC_REQUIRE_HOST_MEMORY(plan->fields = calloc((size_t)count, sizeof *plan->fields));
    for (; plan->field_count < count; plan->field_count++) {
        const int64_t feature = plan->field_count - input->dims;
        vxc_wanted_field *field = &plan->fields[plan->field_count];
        field->scale = feature < 0 ? 1 : input->feature_scales[feature];
        field->name = strdup(feature < 0 ? input->axes[plan->field_count] : input->features[feature]);
        VXC_REQUIRE_HOST_MEMORY(field->name);
    }
    vxc_frame_views *const both[] = {&plan->latest, &plan->recorded};
    for (int i = 0; i < 2; i++) {
        both[i]->in.columns = calloc((size_t)count, sizeof *both[i]->in.columns);
        both[i]->outputs = calloc((size_t)plan->program.output_count, sizeof *both[i]->outputs);
        VXC_REQUIRE_HOST_MEMORY(both[i]->in.columns && both[i]->outputs);
    }
    return VXC_OK;
}

/* The two libraries share structs that are no part of the public API. */
static vxc_status check_engine_version(void) {
    char ours[40];
    (void)snprintf(ours, sizeof ours, "%d.%d.%d", VXC_VERSION_MAJOR, VXC_VERSION_MINOR, VXC_VERSION_PATCH);
    VXC_ENSURE(strcmp(ours, vxc_version()) == 0, VXC_ERR_UNSUPPORTED,
               "voxconv_runtime %s needs voxconv of the same version, not %s", ours, vxc_version());
    return VXC_OK;
}

vxc_status vxc_plan_compile(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                            vxc_plan **out) {
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    VXC_REQUIRE_ARG(ctx);
    VXC_REQUIRE_ARG(model);
    vxc_plan *plan = *out = calloc(1, sizeof *plan);
    VXC_REQUIRE_HOST_MEMORY(plan);
    plan->ctx = ctx;
    VXC_TRY(check_engine_version());
    VXC_TRY(read_options(options, &plan->options));
    VXC_TRY(vxc_model_get_input(model, &input));
    VXC_TRY(vxc_context_synchronize(ctx)); /* refuses a capture before anything is queued in it */
    VXC_TRY(vxc_manager_create(ctx, input.dims, &plan->manager));
    VXC_TRY(vxc_compile(model, &plan->program));
    plan->program.batch_size = plan->options.batch_size;
    VXC_TRY(vxc_make_fixed(plan));
    VXC_TRY(vxc_load_weights(ctx, model, &plan->options, &plan->program));
    VXC_TRY(prepare_frames(plan, &input));
    return prepare_stages(plan);
}

vxc_status vxc_plan_lay_out(vxc_plan *plan) {
    vxc_program *program = &plan->program;
    vxc_tensor_free(plan->ctx, &plan->own_memory);
    vxc_workspace_free(&plan->workspace);
    plan->workspace = (vxc_workspace){.lender = &plan->setting.displaced};
    program->stages[0].capacity = plan->options.max_points;
    const int64_t capped = plan->max_voxels * program->batch_size;
    int64_t *voxels = &program->stages[1].limit;
    if (capped && capped < (*voxels ? *voxels : plan->options.max_points)) *voxels = capped;
    VXC_TRY(vxc_check_growth(program));
    if (vxc_context_device(plan->ctx) != VXC_DEVICE_CPU) vxc_plan_waves(program, plan->options.dtype);
    /* The empty frame also makes CUDA load its kernels, which the first real frame would otherwise wait for.
     * Nothing has been recorded yet, so that frame is the empty one. */
    vxc_allocator recorder = vxc_workspace_recorder(&plan->workspace, vxc_context_device(plan->ctx));
    VXC_TRY(vxc_run_frame(plan, &plan->recorded, &recorder, NULL));
    VXC_TRY(vxc_context_synchronize(plan->ctx));
    return vxc_workspace_lay_out(&plan->workspace);
}

vxc_status vxc_plan_create(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                           vxc_plan **out) {
    VXC_REQUIRE(out, "%s: out is NULL", __func__);
    vxc_plan *plan = *out = NULL;
    vxc_status status = vxc_plan_compile(ctx, model, options, &plan);
    if (status == VXC_OK) status = vxc_plan_lay_out(plan);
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
    vxc_release_fixed(plan);
    vxc_tensor_free(plan->ctx, &plan->record);
    vxc_tensor_free(plan->ctx, &plan->replay_count);
    vxc_program_free(plan->ctx, &plan->program);
    vxc_workspace_free(&plan->workspace);
    vxc_manager_release(plan->manager);
    for (int64_t i = 0; i < plan->field_count; i++) free(plan->fields[i].name);
    void *const arrays[] = {plan->fields,
                            plan->known,
                            plan->latest.in.columns,
                            plan->latest.outputs,
                            plan->recorded.in.columns,
                            plan->recorded.outputs};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
    free(plan);
}

vxc_output_info vxc_describe_output(const vxc_plan *plan, int32_t index) {
    const vxc_program *program = &plan->program;
    const vxc_output *output = &program->outputs[index];
    const int32_t set = output->value.set;
    vxc_output_info info = {sizeof info,
                            output->described.name,
                            plan->options.batch_size,
                            output->value.channels,
                            output->described.rows,
                            set < 0 || program->resources[set].is_fixed ? 0 : program->resources[set].stage};
    if (info.rows == VXC_PER_POINT && set >= 0 && plan->options.per_voxel) info.rows = VXC_PER_VOXEL;
    if (info.rows == VXC_PER_POINT) info.capacity = vxc_capacity_of(program, VXC_POINTS);
    if (info.rows == VXC_PER_VOXEL || info.rows == VXC_PER_BOX) info.capacity = vxc_capacity_of(program, set);
    if (info.rows != VXC_DENSE) return info;
    info.capacity *= info.channels;
    info.channels = vxc_cell_count(output->described.extent);
    return info;
}

vxc_status vxc_plan_get_info(const vxc_plan *plan, vxc_plan_info *info) {
    VXC_REQUIRE(plan, "%s: plan is NULL", __func__);
    const vxc_program *program = &plan->program;
    const vxc_output_info first = vxc_describe_output(plan, 0);
    const vxc_plan_info ours = {sizeof ours,         plan->workspace.bytes, program->stage_count,
                                program->step_count, first.capacity,        first.channels,
                                first.rows,          first.stage,           program->output_count,
                                program->top_k_count};
    return vxc_blame(__func__, vxc_write_struct("info", &ours, info));
}

vxc_status vxc_plan_get_output(const vxc_plan *plan, int64_t index, vxc_output_info *info) {
    VXC_REQUIRE(plan, "%s: plan is NULL", __func__);
    VXC_REQUIRE(index >= 0 && index < plan->program.output_count, "%s: index is %" PRId64 ", not 0 to %d",
                __func__, index, plan->program.output_count - 1);
    const vxc_output_info ours = vxc_describe_output(plan, (int32_t)index);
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

vxc_status vxc_run_in_workspace(vxc_plan *plan, const vxc_frame_views *views, vxc_frame_graph *graph) {
    vxc_allocator server = vxc_workspace_server(&plan->workspace, vxc_context_device(plan->ctx));
    return vxc_run_frame(plan, views, &server, graph);
}

static vxc_status run(vxc_plan *plan, const vxc_frame *frame) {
    VXC_TRY(vxc_read_frame(plan, frame, true));
    return vxc_run_in_workspace(plan, &plan->latest, NULL);
}

vxc_status vxc_plan_run(vxc_plan *plan, const vxc_frame *frame) {
    RETURN_PLAN_CALL(plan, plan->queued = run(plan, frame));
}

static vxc_status capture(vxc_plan *plan, const vxc_frame *frame) {
    vxc_frame_graph graph = {0};
    VXC_TRY(vxc_read_frame(plan, frame, true));
    vxc_frame_views views = plan->latest;
    VXC_REQUIRE(!views.in.count, "frame->count is set, but a replay takes its count as an argument");
    views.in.count = plan->replay_count.data;
    if (vxc_context_device(plan->ctx) != VXC_DEVICE_CPU) VXC_TRY(vxc_run_in_workspace(plan, &views, &graph));
    release_graph(plan);
    plan->graph = graph;
    plan->latest = plan->recorded; /* which has the other arrays */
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
    return plan->graph.executable ? VXC_OK : vxc_run_in_workspace(plan, &plan->recorded, NULL);
}

vxc_status vxc_plan_replay(vxc_plan *plan, int64_t points) {
    RETURN_PLAN_CALL(plan, plan->queued = replay(plan, points));
}

/* The voxels count as not finite the rows that the frame did not fill, and the points that their cap took. */
static void count_dropped(vxc_plan *plan) {
    const vxc_frame_record *known = plan->known;
    const vxc_set_state *voxels = &vxc_recorded_stages(plan->known)[1];
    const int64_t unfilled = plan->options.max_points - vxc_stage_rows(plan, 0);
    plan->dropped =
        (vxc_dropped){sizeof plan->dropped,    voxels->non_finite - unfilled - known->points_of_voxels,
                      voxels->cropped,         known->voxels,
                      known->points_of_voxels, known->surplus_points};
}

static vxc_status wait_for_frame(vxc_plan *plan, int64_t *stage) {
    plan->dropped = (vxc_dropped)VXC_DROPPED_INIT;
    VXC_ENSURE(plan->queued == VXC_OK, plan->queued, "the latest frame was not queued; that call said why");
    vxc_status status =
        vxc_private_read_record(plan->ctx, plan->record.data, plan->program.stage_count, plan->known, stage);
    if (status == VXC_OK) count_dropped(plan);
    if (*stage < 0) return status;
    const vxc_stage *faulty = &plan->program.stages[*stage];
    VXC_ENSURE(status == VXC_ERR_OVERFLOW, status, "stage %" PRId64 " (%s): %s", *stage, faulty->name,
               vxc_last_error());
    VXC_ENSURE(vxc_stage_rows(plan, *stage) > faulty->capacity, status,
               "stage 0 (points): the count is %" PRId64 ", more than the rows of frame->points",
               vxc_stage_rows(plan, 0));
    return vxc_fail(status,
                    "stage %" PRId64 " (%s) needs at least %" PRId64 " rows, and has a capacity of %" PRId64,
                    *stage, faulty->name, vxc_stage_rows(plan, *stage), faulty->capacity);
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
                           plan->program.stages[stage].capacity, vxc_stage_rows(plan, stage)};
    return vxc_write_struct("info", &ours, info);
}

vxc_status vxc_plan_get_stage(const vxc_plan *plan, int64_t stage, vxc_stage_info *info) {
    RETURN_PLAN_CALL(plan, get_stage(plan, stage, info));
}

vxc_status vxc_plan_get_dropped(const vxc_plan *plan, vxc_dropped *dropped) {
    RETURN_PLAN_CALL(plan, vxc_write_struct("dropped", &plan->dropped, dropped));
}
