/* One frame: its points in, the program's steps, and its outputs. */
#include "net/nodes/op.h"
#include "net/plan/runner.h"

static vxc_status make_own_set(vxc_runner *r, vxc_op_run *run, vxc_resource *set) {
    const vxc_stage *stage = &r->plan->program.stages[set->stage];
    vxc_op_make_set making = {run, set, vxc_handles_at(r, set->from)->set, stage->limit, {0}};
    if (stage->top_k_column != VXC_NONE)
        making.top_k = vxc_tensor_columns(r->frame->top_k, stage->top_k_column, 1);
    set->is_live = true;
    if (!run->step->def->run) VXC_TRY(vxc_view_of(r, run->step->out, &run->out));
    VXC_TRY(run->step->def->make_set(&making, &set->live.set));
    return vxc_record_set(r, set);
}

static vxc_status run_chain(vxc_runner *r, const vxc_op_run *run) {
    vxc_link links[VXC_MAX_LINKS];
    for (int32_t n = 0; n < run->step->link_count; n++) {
        const vxc_step_link *link = &run->step->links[n];
        links[n] = link->link;
        VXC_TRY(vxc_need(r, link->other_map));
        links[n].map = vxc_handles_at(r, link->other_map)->rowmap;
        if (!links[n].is_constant) VXC_TRY(vxc_view_of(r, link->other, &links[n].operand));
    }
    return vxc_private_compute_rows(r->ctx, run->set, links, run->step->link_count, &run->in, &run->out);
}

static vxc_status run_step(vxc_runner *r, int32_t index) {
    const vxc_step *step = &r->plan->program.steps[index];
    vxc_op_run run = {.ctx = r->ctx, .step = step, .points = r->points.features};
    VXC_TRY(vxc_join(r, vxc_start_wave(r, index)));
    VXC_TRY(vxc_view_of(r, step->in, &run.in));
    VXC_TRY(vxc_view_of(r, step->other, &run.other));
    /* Maps first: their scratch is gone before the output's buffer is taken. */
    VXC_TRY(vxc_need(r, step->other_map));
    run.other_rowmap = vxc_handles_at(r, step->other_map)->rowmap;
    if (step->def->make_set && !r->resources[step->out.set].is_live)
        VXC_TRY(make_own_set(r, &run, &r->resources[step->out.set]));
    if (step->def->make_set && !step->def->run) return VXC_OK;
    VXC_TRY(vxc_need(r, step->map));
    VXC_TRY(vxc_view_of(r, step->out, &run.out));
    run.set = vxc_handles_at(r, step->out.set)->set;
    run.in_set = vxc_handles_at(r, step->in.set)->set;
    run.in_stage = vxc_stage_record(r, step->in.set);
    run.kmap = vxc_handles_at(r, step->map)->kmap;
    run.rowmap = vxc_handles_at(r, step->map)->rowmap;
    if (step->is_copy) return vxc_private_copy_rows(r->ctx, run.set, NULL, &run.in, &run.out);
    return step->link_count ? run_chain(r, &run) : step->def->run(&run);
}

/* A voxel's features are reduced before they are narrowed to 16 bits. */
static vxc_status merge_points(void *argument) {
    vxc_runner *r = argument;
    const vxc_plan *plan = r->plan;
    vxc_rowmap *map = r->resources[VXC_POINT_MAP].live.rowmap;
    const vxc_tensor *features = &r->points.features;
    VXC_TRY(plan->max_points_per_voxel
                ? vxc_private_reduce_first(r->ctx, map, plan->reduction, plan->max_points_per_voxel, features,
                                           &r->reduced, plan->record.data)
                : vxc_reduce(r->ctx, map, plan->reduction, features, &r->reduced));
    return vxc_private_copy_rows(r->ctx, r->resources[VXC_VOXELS].live.set, NULL, &r->reduced, &r->input);
}

static vxc_status read_points(vxc_runner *r) {
    const vxc_plan *plan = r->plan;
    vxc_value input = plan->program.input;
    int64_t rows = plan->options.max_points;
    vxc_dtype dtype = plan->options.dtype == VXC_F64 ? VXC_F64 : VXC_F32;
    VXC_TRY(vxc_tensor_alloc(r->ctx, rows, plan->program.dims, VXC_F64, &r->points.positions));
    VXC_TRY(vxc_tensor_alloc(r->ctx, rows, input.channels, dtype, &r->points.features));
    VXC_TRY(vxc_tensor_alloc(r->ctx, rows, 1, VXC_I32, &r->points.batch));
    VXC_TRY(vxc_private_load_points(r->ctx, &r->frame->in, &r->points, plan->record.data));
    VXC_TRY(vxc_view_of(r, input, &r->input));
    VXC_TRY(vxc_tensor_alloc(r->ctx, r->input.rows, input.channels, dtype, &r->reduced));
    VXC_TRY(vxc_on_branch(r, merge_points));
    return vxc_start_wave(r, 0);
}

/* The rows are first converted to the array's type. Their room is that of the widest, whatever the frame. */
static vxc_status write_dense(const vxc_runner *r, const vxc_output *output, const vxc_tensor *result,
                              const vxc_tensor *dense) {
    const vxc_coords *set = r->resources[output->value.set].live.set;
    vxc_dense_grid grid;
    VXC_TRY(vxc_grid_around(set, output->described.extent, output->described.origin, &grid));
    vxc_tensor room = {0};
    VXC_TRY(vxc_tensor_alloc(r->ctx, result->rows, result->channels, VXC_F64, &room));
    const vxc_tensor rows = vxc_tensor_view(room.data, room.rows, room.channels, dense->dtype);
    vxc_status status = dense->data ? vxc_private_copy_rows(r->ctx, set, NULL, result, &rows) : VXC_OK;
    if (dense->data && status == VXC_OK)
        status = vxc_private_to_dense(r->ctx, set, &grid, NULL, &rows, dense,
                                      vxc_stage_record(r, output->value.set));
    vxc_tensor_free(r->ctx, &room);
    return status;
}

static vxc_status write_output(vxc_runner *r, int32_t index) {
    const vxc_output *output = &r->plan->program.outputs[index];
    const vxc_output_views *to = &r->frame->outputs[index];
    const vxc_output_rows rows = vxc_describe_output(r->plan, index).rows;
    vxc_tensor result;
    VXC_TRY(vxc_view_of(r, output->value, &result));
    if (rows == VXC_DENSE) return write_dense(r, output, &result, &to->out);
    VXC_TRY(vxc_need(r, output->map));
    const vxc_coords *set = vxc_handles_at(r, output->value.set)->set;
    const vxc_rowmap *map = vxc_handles_at(r, output->map)->rowmap;
    VXC_TRY(vxc_private_copy_rows(r->ctx, NULL, map, NULL, &to->rows));
    if (to->voxels.data) VXC_TRY(vxc_coords_read(set, &to->voxels));
    return vxc_private_copy_rows(r->ctx, set, rows == VXC_PER_POINT ? map : NULL, &result, &to->out);
}

static vxc_status run_program(vxc_runner *r) {
    const vxc_program *program = &r->plan->program;
    vxc_status status = vxc_join(r, read_points(r));
    if (!program->reads_points) vxc_tensor_free(r->ctx, &r->points.features);
    vxc_tensor_free(r->ctx, &r->reduced);
    VXC_TRY(status);
    for (int32_t s = 0; s < program->step_count; s++) {
        const vxc_step *step = &program->steps[s];
        const vxc_profiler *range = vxc_open_range(r->ctx->profiler, step->node.name);
        VXC_TRY(vxc_close_range(range, vxc_blame(step->node.name, run_step(r, s))));
        vxc_release_done(r, s);
    }
    for (int32_t o = 0; o < program->output_count; o++) VXC_TRY(write_output(r, o));
    return VXC_OK;
}

static vxc_status run_and_release(void *argument) {
    vxc_runner *r = argument;
    vxc_status status = run_program(r);
    vxc_release_done(r, r->plan->program.step_count);
    vxc_tensor_free(r->ctx, &r->points.features);
    vxc_tensor_free(r->ctx, &r->points.positions);
    vxc_tensor_free(r->ctx, &r->points.batch);
    return status;
}

vxc_status vxc_run_frame(vxc_plan *plan, const vxc_frame_views *frame, const vxc_allocator *allocator,
                         vxc_frame_graph *graph) {
    static const vxc_voxel_grid unit_cells = VXC_VOXEL_GRID_INIT(1);
    vxc_runner r = {.plan = plan,
                    .ctx = plan->ctx,
                    .frame = frame,
                    .resources = plan->program.resources,
                    .grid = frame->of_voxels ? unit_cells : plan->grid};
    /* The engine sees only the plan's copy of the points, which is double. */
    const bool of_points =
        r.grid.precision == VXC_PRECISION_OF_POINTS || r.grid.precision == VXC_PRECISION_OF_POINTS_THEN_F32;
    if (of_points && frame->in.tensors.positions.dtype == VXC_F32) r.grid.precision = VXC_PRECISION_F32;
    plan->setting.allocator = *allocator;
    return vxc_private_run_frame(r.ctx, &plan->setting, run_and_release, &r, graph);
}
