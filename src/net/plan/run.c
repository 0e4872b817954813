/* One frame: the program's steps as calls of the engine. */
#include "net/nodes/op.h"
#include "net/plan/plan.h"

typedef struct runner {
    vxc_plan *plan;
    vxc_context *ctx;
    const vxc_frame_views *frame;
    vxc_resource *resources;
    vxc_point_batch points; /* always max_points rows, so that no size depends on the frame */
    vxc_voxel_grid grid;
    vxc_tensor reduced, input;
    int32_t wanted; /* the resource that a branch makes */
    vxc_rowmap *point_map;
} runner;

/* All are NULL for VXC_NONE. */
static const vxc_handles *handles_at(const runner *r, int32_t index) {
    static const vxc_handles none;
    return index == VXC_NONE ? &none : &r->resources[index].live;
}

static vxc_coords *set_at(const runner *r, int32_t index) { return handles_at(r, index)->set; }

static int64_t capacity_of(const runner *r, int32_t set) {
    return set == VXC_NONE ? r->plan->options.batch_size
                           : r->plan->program.stages[r->resources[set].stage].capacity;
}

static vxc_status voxelize(runner *r, int64_t limit, vxc_coords **set) {
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.batch_size = r->plan->options.batch_size;
    options.capacity = limit;
    return vxc_voxelize(r->plan->manager, &r->points.positions, &r->points.batch, &r->grid, &options, set,
                        &r->point_map);
}

static vxc_status make(runner *r, vxc_resource *resource) {
    enum { ROW_ALIGNMENT = 8 }; /* in channels: rows then start on 16 bytes in every type */
    vxc_coords *from = set_at(r, resource->from), *to = set_at(r, resource->to);
    const vxc_kernel_shape *shape = &resource->shape;
    const int64_t limit = resource->stage == VXC_NONE ? 0 : r->plan->program.stages[resource->stage].limit;
    vxc_handles *live = &resource->live;
    switch (resource->kind) {
    case VXC_SET_OF_POINTS: return voxelize(r, limit, &live->set);
    case VXC_SET_STRIDED: return vxc_coords_stride(from, shape->stride, limit, &live->set);
    case VXC_SET_EXPANDED: return vxc_coords_expand(from, shape, limit, &live->set);
    case VXC_SET_GENERATED: return vxc_coords_generate(from, shape, limit, &live->set);
    case VXC_SET_UNION: return vxc_coords_union((vxc_coords *[]){from, to}, 2, limit, &live->set);
    case VXC_MAP_FORWARD: return vxc_kmap_create(from, to, shape, &live->kmap);
    case VXC_MAP_TRANSPOSED: return vxc_kmap_create_transposed(from, to, shape, &live->kmap);
    case VXC_ROWS_BY_BATCH: return vxc_rowmap_batch(from, &live->rowmap);
    case VXC_ROWS_BY_MATCH: return vxc_rowmap_match(from, to, &live->rowmap);
    case VXC_BUFFER:
        return vxc_tensor_alloc(r->ctx, capacity_of(r, resource->from),
                                vxc_round_up(resource->channels, ROW_ALIGNMENT), r->plan->options.dtype,
                                &live->buffer);
    }
    return VXC_FAIL(VXC_ERR_INVALID, "kind is %d, no vxc_resource_kind", (int)resource->kind);
}

static vxc_status record_stage(const runner *r, const vxc_resource *set) {
    vxc_coords_info info = VXC_COORDS_INFO_INIT;
    VXC_TRY(vxc_coords_get_info(set->live.set, &info));
    r->plan->program.stages[set->stage].capacity = info.capacity;
    return vxc_private_record_stage(r->ctx, set->live.set, &r->plan->stages, set->stage);
}

static vxc_status on_branch(runner *r, vxc_status (*work)(void *)) {
    r->plan->workspace.on_branch = true;
    vxc_status status = vxc_private_branch(r->ctx, work, r);
    r->plan->workspace.on_branch = false;
    return status;
}

/* Returns `status`, or the join's own failure. */
static vxc_status join(runner *r, vxc_status status) {
    vxc_workspace_join(&r->plan->workspace);
    vxc_status joined = vxc_private_branch(r->ctx, NULL, NULL);
    return status == VXC_OK ? joined : status;
}

static vxc_status make_wanted(void *argument) {
    runner *r = argument;
    return make(r, &r->resources[r->wanted]);
}

/* Sets are made in line, since later work starts from them. A map in a wave goes on a branch. */
// NOLINTNEXTLINE(misc-no-recursion): a set is made by the step that first writes to it, so this stays shallow
static vxc_status need(runner *r, int32_t index) {
    if (index == VXC_NONE || r->resources[index].is_live) return VXC_OK;
    vxc_resource *resource = &r->resources[index];
    VXC_TRY(need(r, resource->from));
    VXC_TRY(need(r, resource->to));
    resource->is_live = true;
    r->wanted = index;
    if (resource->stage == VXC_NONE && resource->wave != VXC_NONE) return on_branch(r, make_wanted);
    VXC_TRY(make(r, resource));
    return resource->stage == VXC_NONE ? VXC_OK : record_stage(r, resource);
}

/* The caller joins it. */
static vxc_status start_wave(runner *r, int32_t step) {
    for (int32_t i = 0; i < r->plan->program.resource_count; i++)
        if (r->resources[i].wave == step) VXC_TRY(need(r, i));
    return VXC_OK;
}

/* Releases what no step after `step` uses. */
static void release_done(runner *r, int32_t step) {
    for (int32_t i = 0; i < r->plan->program.resource_count; i++) {
        vxc_resource *resource = &r->resources[i];
        if (!resource->is_live || resource->last_use > step) continue;
        resource->is_live = false;
        if (resource->live.buffer.data) vxc_tensor_free(r->ctx, &resource->live.buffer);
        vxc_rowmap_release(resource->live.rowmap);
        vxc_kmap_release(resource->live.kmap);
        vxc_coords_release(resource->live.set);
        resource->live = (vxc_handles){0};
    }
}

static vxc_status view_of(runner *r, vxc_value value, vxc_tensor *view) {
    *view = (vxc_tensor){0};
    if (value.buffer == VXC_NONE) return VXC_OK;
    VXC_TRY(need(r, value.set));
    VXC_TRY(need(r, value.buffer));
    *view = vxc_tensor_columns(r->resources[value.buffer].live.buffer, value.column, value.channels);
    return VXC_OK;
}

static vxc_status run_step(runner *r, int32_t index) {
    const vxc_step *step = &r->plan->program.steps[index];
    vxc_op_run run = {.ctx = r->ctx, .step = step};
    /* Maps first: their scratch is gone before the output's buffer is taken. */
    VXC_TRY(join(r, start_wave(r, index)));
    VXC_TRY(need(r, step->map));
    VXC_TRY(need(r, step->other_map));
    VXC_TRY(view_of(r, step->in, &run.in));
    VXC_TRY(view_of(r, step->other, &run.other));
    VXC_TRY(view_of(r, step->out, &run.out));
    run.set = set_at(r, step->out.set);
    if (step->is_copy) return vxc_private_copy_rows(r->ctx, run.set, NULL, &run.in, &run.out);
    run.kmap = handles_at(r, step->map)->kmap;
    run.rowmap = handles_at(r, step->map)->rowmap;
    run.other_rowmap = handles_at(r, step->other_map)->rowmap;
    return step->def->run(&run);
}

/* A voxel's features are reduced before they are narrowed to 16 bits. */
static vxc_status merge_points(void *argument) {
    runner *r = argument;
    VXC_TRY(vxc_reduce(r->ctx, r->point_map, r->plan->reduction, &r->points.features, &r->reduced));
    return vxc_private_copy_rows(r->ctx, set_at(r, r->plan->program.input.set), NULL, &r->reduced, &r->input);
}

static vxc_status read_points(runner *r, const vxc_frame_views *frame) {
    const vxc_plan *plan = r->plan;
    vxc_value input = plan->program.input;
    int64_t rows = plan->options.max_points;
    vxc_dtype dtype = plan->options.dtype == VXC_F64 ? VXC_F64 : VXC_F32;
    VXC_TRY(vxc_tensor_alloc(r->ctx, rows, plan->program.dims, VXC_F64, &r->points.positions));
    VXC_TRY(vxc_tensor_alloc(r->ctx, rows, input.channels, dtype, &r->points.features));
    VXC_TRY(vxc_tensor_alloc(r->ctx, rows, 1, VXC_I32, &r->points.batch));
    VXC_TRY(vxc_private_load_points(r->ctx, &frame->in, frame->count, &r->points, &plan->stages));
    VXC_TRY(view_of(r, input, &r->input));
    VXC_TRY(vxc_tensor_alloc(r->ctx, r->input.rows, input.channels, dtype, &r->reduced));
    VXC_TRY(on_branch(r, merge_points));
    return start_wave(r, 0);
}

static vxc_status write_output(runner *r, const vxc_frame_views *frame) {
    const vxc_plan *plan = r->plan;
    vxc_coords *set = set_at(r, plan->program.output.set);
    vxc_tensor result;
    VXC_TRY(view_of(r, plan->program.output, &result));
    if (set && plan->program.output.set != plan->program.input.set) {
        vxc_rowmap_release(r->point_map);
        VXC_TRY(vxc_rowmap_locate(&r->points.positions, &r->points.batch, &r->grid, set, &r->point_map));
    }
    VXC_TRY(vxc_private_copy_rows(r->ctx, NULL, r->point_map, NULL, &frame->rows));
    if (frame->voxels.data) VXC_TRY(vxc_coords_read(set, &frame->voxels));
    if (vxc_plan_output_rows(plan) == VXC_PER_POINT)
        return vxc_private_copy_rows(r->ctx, NULL, r->point_map, &result, &frame->out);
    return vxc_private_copy_rows(r->ctx, set, NULL, &result, &frame->out);
}

static vxc_status run_program(runner *r, const vxc_frame_views *frame) {
    const vxc_program *program = &r->plan->program;
    vxc_status status = join(r, read_points(r, frame));
    vxc_tensor_free(r->ctx, &r->points.features);
    vxc_tensor_free(r->ctx, &r->reduced);
    VXC_TRY(status);
    for (int32_t s = 0; s < program->step_count; s++) {
        const vxc_step *step = &program->steps[s];
        const vxc_profiler *range = vxc_open_range(r->ctx->profiler, step->node.name);
        VXC_TRY(vxc_close_range(range, vxc_blame(step->node.name, run_step(r, s))));
        release_done(r, s);
    }
    return write_output(r, frame);
}

static vxc_status run_and_release(void *argument) {
    runner *r = argument;
    vxc_status status = run_program(r, r->frame);
    release_done(r, r->plan->program.step_count);
    vxc_rowmap_release(r->point_map);
    vxc_tensor_free(r->ctx, &r->points.positions);
    vxc_tensor_free(r->ctx, &r->points.batch);
    return status;
}

vxc_status vxc_run_frame(vxc_plan *plan, const vxc_frame_views *frame, const vxc_allocator *allocator,
                         vxc_frame_graph *graph) {
    runner r = {.plan = plan,
                .ctx = plan->ctx,
                .frame = frame,
                .resources = plan->program.resources,
                .grid = plan->grid};
    /* The engine sees only the plan's copy of the points, which is double. */
    const bool of_points =
        r.grid.precision == VXC_PRECISION_OF_POINTS || r.grid.precision == VXC_PRECISION_OF_POINTS_THEN_F32;
    if (of_points && frame->in.positions.dtype == VXC_F32) r.grid.precision = VXC_PRECISION_F32;
    plan->setting.allocator = *allocator;
    return vxc_private_run_frame(r.ctx, &plan->setting, run_and_release, &r, graph);
}
