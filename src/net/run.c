/* One frame: the program's steps as calls of the engine. */
#include "net/plan.h"

typedef struct runner {
    vxc_plan *plan;
    vxc_context *ctx;
    vxc_resource *resources;
    vxc_point_batch points; /* always max_points rows, so that no size depends on the frame */
    vxc_tensor reduced;
    vxc_rowmap *point_map;
} runner;

/* These give NULL for VXC_NONE. */
static vxc_coords *set_at(const runner *r, int32_t index) {
    return index == VXC_NONE ? NULL : r->resources[index].live.set;
}
static vxc_rowmap *rows_at(const runner *r, int32_t index) {
    return index == VXC_NONE ? NULL : r->resources[index].live.rows;
}

static const vxc_tensor *if_present(const vxc_tensor *tensor) { return tensor->data ? tensor : NULL; }

static int64_t capacity_of(const runner *r, int32_t set) {
    return set == VXC_NONE ? r->plan->options.batch_size
                           : r->plan->program.stages[r->resources[set].stage].capacity;
}

static vxc_status derive_set(const runner *r, vxc_resource *resource, int64_t limit) {
    vxc_coords *sources[] = {set_at(r, resource->from), set_at(r, resource->to)};
    vxc_coords **out = &resource->live.set;
    if (resource->kind == VXC_SET_STRIDED)
        return vxc_coords_stride(sources[0], resource->shape.stride, limit, out);
    if (resource->kind == VXC_SET_EXPANDED)
        return vxc_coords_expand(sources[0], &resource->shape, limit, out);
    if (resource->kind == VXC_SET_GENERATED)
        return vxc_coords_generate(sources[0], &resource->shape, limit, out);
    return vxc_coords_union(sources, 2, limit, out);
}

static vxc_status make_set(runner *r, vxc_resource *resource) {
    vxc_plan *plan = r->plan;
    vxc_stage *stage = &plan->program.stages[resource->stage];
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.batch_size = plan->options.batch_size;
    options.capacity = stage->limit;
    VXC_TRY(resource->kind == VXC_SET_OF_POINTS
                ? vxc_voxelize(plan->manager, &r->points.positions, &r->points.batch, &plan->grid, &options,
                               &resource->live.set, &r->point_map)
                : derive_set(r, resource, stage->limit));
    vxc_coords_info info = VXC_COORDS_INFO_INIT;
    VXC_TRY(vxc_coords_get_info(resource->live.set, &info));
    stage->capacity = info.capacity;
    return vxc_private_record_stage(r->ctx, resource->live.set, &plan->stages, resource->stage);
}

// NOLINTNEXTLINE(misc-no-recursion): a set is made by the step that first writes to it, so this stays shallow
static vxc_status need(runner *r, int32_t index) {
    enum { ROW_ALIGNMENT = 8 }; /* in channels: rows then start on 16 bytes in every type */
    if (index == VXC_NONE || r->resources[index].is_live) return VXC_OK;
    vxc_resource *resource = &r->resources[index];
    VXC_TRY(need(r, resource->from));
    VXC_TRY(need(r, resource->to));
    vxc_coords *from = set_at(r, resource->from);
    vxc_coords *to = set_at(r, resource->to);
    resource->is_live = true;
    resource->live.buffer = (vxc_tensor){0};
    switch (resource->kind) {
    case VXC_MAP_FORWARD: return vxc_kmap_create(from, to, &resource->shape, &resource->live.map);
    case VXC_MAP_TRANSPOSED:
        return vxc_kmap_create_transposed(from, to, &resource->shape, &resource->live.map);
    case VXC_ROWS_BY_BATCH: return vxc_rowmap_batch(from, &resource->live.rows);
    case VXC_ROWS_BY_MATCH: return vxc_rowmap_match(from, to, &resource->live.rows);
    case VXC_BUFFER:
        return vxc_tensor_alloc(r->ctx, capacity_of(r, resource->from),
                                vxc_round_up(resource->channels, ROW_ALIGNMENT), r->plan->options.dtype,
                                &resource->live.buffer);
    default: return make_set(r, resource);
    }
}

/* Releases what no step after `step` uses. */
static void release_done(runner *r, int32_t step) {
    for (int32_t i = 0; i < r->plan->program.resource_count; i++) {
        vxc_resource *resource = &r->resources[i];
        if (!resource->is_live || resource->last_use > step) continue;
        resource->is_live = false;
        if (resource->kind == VXC_BUFFER)
            vxc_tensor_free(r->ctx, &resource->live.buffer);
        else if (resource->kind >= VXC_ROWS_BY_BATCH)
            vxc_rowmap_release(resource->live.rows);
        else if (resource->kind >= VXC_MAP_FORWARD)
            vxc_kmap_release(resource->live.map);
        else
            vxc_coords_release(resource->live.set);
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

static vxc_status run_layer(const runner *r, const vxc_step *step, const vxc_tensor *in,
                            const vxc_tensor *residual, const vxc_tensor *out) {
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    epilogue.scale = if_present(&step->scale);
    epilogue.bias = if_present(&step->bias);
    epilogue.residual = if_present(residual);
    epilogue.relu = step->relu;
    epilogue.negative_slope = step->negative_slope;
    if (step->map == VXC_NONE)
        return vxc_private_apply_by_row(r->ctx, set_at(r, step->out.set), in, step->filter, &epilogue, out);
    return vxc_filter_apply(r->ctx, r->resources[step->map].live.map, in, step->filter, &epilogue, out);
}

static vxc_status run_norm(const runner *r, const vxc_step *step, const vxc_tensor *in,
                           const vxc_tensor *out) {
    vxc_norm norm = VXC_NORM_INIT;
    norm.weight = if_present(&step->scale);
    norm.bias = if_present(&step->bias);
    norm.running_mean = if_present(&step->mean);
    norm.running_variance = if_present(&step->variance);
    norm.epsilon = step->node.epsilon;
    if (step->map == VXC_NONE)
        return vxc_batch_norm_forward(r->ctx, set_at(r, step->out.set), in, &norm, out);
    return vxc_instance_norm_forward(r->ctx, rows_at(r, step->map), in, &norm, out);
}

static vxc_status run_step(runner *r, const vxc_step *step) {
    vxc_tensor in;
    vxc_tensor other;
    vxc_tensor out;
    /* Maps first: their scratch is gone before the output's buffer is taken. */
    VXC_TRY(need(r, step->map));
    VXC_TRY(need(r, step->other_map));
    VXC_TRY(view_of(r, step->in, &in));
    VXC_TRY(view_of(r, step->other, &other));
    VXC_TRY(view_of(r, step->out, &out));
    const vxc_node *node = &step->node;
    const vxc_coords *set = set_at(r, step->out.set);
    if (step->is_copy) return vxc_private_copy_rows(r->ctx, set, &in, &out);
    switch (node->op) {
    case VXC_OP_CONV:
    case VXC_OP_LINEAR: return run_layer(r, step, &in, &other, &out);
    case VXC_OP_BATCH_NORM:
    case VXC_OP_INSTANCE_NORM: return run_norm(r, step, &in, &out);
    case VXC_OP_ACTIVATION:
        return vxc_activation_forward(r->ctx, set, node->activation, node->alpha, &in, &out);
    case VXC_OP_POOL:
        return vxc_pool_forward(r->ctx, r->resources[step->map].live.map, node->reduction, &in, &out);
    case VXC_OP_GLOBAL_POOL: return vxc_reduce(r->ctx, rows_at(r, step->map), node->reduction, &in, &out);
    default:
        return vxc_combine(r->ctx, set, node->combination, (vxc_operand){&in, rows_at(r, step->map)},
                           (vxc_operand){&other, rows_at(r, step->other_map)}, &out);
    }
}

/* A voxel's features are reduced before they are narrowed to 16 bits. */
static vxc_status read_points(runner *r, const vxc_frame_views *frame) {
    const vxc_plan *plan = r->plan;
    vxc_value input = plan->program.input;
    int64_t rows = plan->options.max_points;
    vxc_dtype dtype = plan->options.dtype == VXC_F64 ? VXC_F64 : VXC_F32;
    VXC_TRY(vxc_tensor_alloc(r->ctx, rows, plan->program.dims, VXC_F64, &r->points.positions));
    VXC_TRY(vxc_tensor_alloc(r->ctx, rows, input.channels, dtype, &r->points.features));
    VXC_TRY(vxc_tensor_alloc(r->ctx, rows, 1, VXC_I32, &r->points.batch));
    VXC_TRY(vxc_private_load_points(r->ctx, &frame->in, frame->count, &r->points, &plan->stages));
    vxc_tensor features;
    VXC_TRY(view_of(r, input, &features));
    VXC_TRY(vxc_tensor_alloc(r->ctx, features.rows, input.channels, dtype, &r->reduced));
    VXC_TRY(vxc_reduce(r->ctx, r->point_map, plan->reduction, &r->points.features, &r->reduced));
    return vxc_private_copy_rows(r->ctx, set_at(r, input.set), &r->reduced, &features);
}

static vxc_status write_output(runner *r, const vxc_frame_views *frame) {
    const vxc_plan *plan = r->plan;
    vxc_coords *set = set_at(r, plan->program.output.set);
    vxc_tensor result;
    VXC_TRY(view_of(r, plan->program.output, &result));
    if (set && plan->program.output.set != plan->program.input.set) {
        vxc_rowmap_release(r->point_map);
        VXC_TRY(vxc_rowmap_locate(&r->points.positions, &r->points.batch, &plan->grid, set, &r->point_map));
    }
    VXC_TRY(vxc_private_store_rows(r->ctx, r->point_map, &frame->rows));
    if (frame->voxels.data) VXC_TRY(vxc_coords_read(set, &frame->voxels));
    if (vxc_plan_output_rows(plan) == VXC_PER_POINT)
        return vxc_private_store_points(r->ctx, r->point_map, &result, &frame->out);
    return vxc_private_copy_rows(r->ctx, set, &result, &frame->out);
}

static vxc_status run_program(runner *r, const vxc_frame_views *frame) {
    const vxc_program *program = &r->plan->program;
    vxc_status status = read_points(r, frame);
    vxc_tensor_free(r->ctx, &r->points.features);
    vxc_tensor_free(r->ctx, &r->reduced);
    VXC_TRY(status);
    for (int32_t s = 0; s < program->step_count; s++) {
        const vxc_step *step = &program->steps[s];
        const vxc_tracer *range = vxc_open_range(r->ctx->tracer, step->node.name);
        VXC_TRY(vxc_close_range(range, vxc_blame(step->node.name, run_step(r, step))));
        release_done(r, s);
    }
    return write_output(r, frame);
}

vxc_status vxc_run_frame(vxc_plan *plan, const vxc_frame_views *frame, const vxc_allocator *allocator) {
    runner r = {.plan = plan, .ctx = plan->ctx, .resources = plan->program.resources};
    plan->setting.allocator = *allocator;
    VXC_TRY(vxc_private_begin_frame(r.ctx, &plan->setting, &plan->callers));
    vxc_status status = run_program(&r, frame);
    release_done(&r, plan->program.step_count);
    vxc_rowmap_release(r.point_map);
    vxc_tensor_free(r.ctx, &r.points.positions);
    vxc_tensor_free(r.ctx, &r.points.batch);
    vxc_private_end_frame(r.ctx, &plan->callers);
    return status;
}
