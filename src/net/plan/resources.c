/* A frame's sets, maps and buffers, as calls of the engine. */
#include "net/plan/runner.h"

static vxc_coords_options options_for(const vxc_runner *r, int64_t limit) {
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.batch_size = r->plan->options.batch_size;
    options.capacity = limit;
    return options;
}

static vxc_status merge_into_voxels(const vxc_runner *r, int64_t limit, vxc_coords **set, vxc_rowmap **map) {
    vxc_coords_options options = options_for(r, limit);
    memcpy(options.tensor_stride, r->plan->tensor_stride, sizeof options.tensor_stride);
    return vxc_voxelize(r->plan->manager, &r->points.positions, &r->points.batch, &r->grid, &options, set,
                        map);
}

/* The points of surplus voxels are dropped first, so that no later map finds them either. */
static vxc_status cap_voxels(const vxc_runner *r) {
    vxc_coords *all = NULL;
    vxc_rowmap *map = NULL;
    VXC_TRY(merge_into_voxels(r, 0, &all, &map));
    vxc_status status =
        vxc_private_cap_voxels(r->ctx, map, r->plan->max_voxels, &r->points.positions, r->plan->record.data);
    vxc_rowmap_release(map);
    vxc_coords_release(all);
    return status;
}

static vxc_status voxelize(vxc_runner *r, int64_t limit, vxc_coords **set) {
    if (r->plan->max_voxels && r->plan->max_voxels < r->plan->options.max_points) VXC_TRY(cap_voxels(r));
    r->resources[VXC_POINT_MAP].is_live = true;
    return merge_into_voxels(r, limit, set, &r->resources[VXC_POINT_MAP].live.rowmap);
}

/* With its count known, every frame's kernels are shaped for exactly its rows. */
static vxc_status make_grid(const vxc_runner *r, const vxc_kernel_shape *shape, vxc_coords **set) {
    vxc_dense_grid grid = {.struct_size = sizeof grid, .batch_size = r->plan->options.batch_size};
    for (int a = 0; a < VXC_MAX_DIMS; a++) grid.extent[a] = (int32_t)vxc_max(shape->extent[a], 1);
    memcpy(grid.step, shape->stride, sizeof grid.step);
    VXC_TRY(vxc_coords_from_dense(r->plan->manager, &grid, NULL, 0, set));
    return vxc_coords_count(*set, &(int64_t){0});
}

static vxc_status splat(const vxc_runner *r, int64_t limit, vxc_coords **set) {
    const vxc_coords_options options = options_for(r, limit);
    return vxc_coords_splat(r->plan->manager, &r->points.positions, &r->points.batch, &r->grid, &options, set,
                            NULL);
}

/* Sends each point that was kept to one of `rows` rows, as that column of its map says. */
static vxc_status map_kept_points(const vxc_runner *r, int64_t column, int64_t rows, vxc_rowmap **map) {
    vxc_tensor table = {0};
    VXC_TRY(vxc_tensor_alloc(r->ctx, r->points.positions.rows, VXC_MAP_COLUMNS, VXC_I32, &table));
    const vxc_tensor index = vxc_tensor_columns(table, column, 1);
    vxc_status status =
        vxc_private_copy_rows(r->ctx, NULL, r->resources[VXC_POINT_MAP].live.rowmap, NULL, &table);
    if (status == VXC_OK) status = vxc_rowmap_create(r->ctx, &index, rows, map);
    vxc_tensor_free(r->ctx, &table);
    return status;
}

static vxc_status map_corners_of_voxels(const vxc_runner *r, int32_t from, vxc_coords *to, vxc_rowmap **map) {
    const vxc_program *program = &r->plan->program;
    const vxc_point_source source = {.set = vxc_handles_at(r, from)->set};
    const int64_t rows = vxc_capacity_of(program, from);
    vxc_point_batch voxels = {0};
    vxc_status status = vxc_tensor_alloc(r->ctx, rows, program->dims, VXC_F64, &voxels.positions);
    if (status == VXC_OK) status = vxc_tensor_alloc(r->ctx, rows, 1, VXC_I32, &voxels.batch);
    if (status == VXC_OK) status = vxc_private_load_points(r->ctx, &source, &voxels, r->plan->record.data);
    if (status == VXC_OK) status = vxc_rowmap_interpolate(&voxels.positions, &voxels.batch, NULL, to, map);
    vxc_tensor_free(r->ctx, &voxels.positions);
    vxc_tensor_free(r->ctx, &voxels.batch);
    return status;
}

static vxc_status make_buffer(const vxc_runner *r, vxc_resource *buffer) {
    enum { ROW_ALIGNMENT = 8 }; /* in channels: rows then start on 16 bytes in every type */
    const vxc_plan *plan = r->plan;
    const int64_t rows =
        buffer->from == VXC_NONE ? plan->options.batch_size : vxc_capacity_of(&plan->program, buffer->from);
    /* In 16 bits a box that is 50 m away could be placed only to 3 cm. */
    const bool of_boxes = buffer->from >= 0 && r->resources[buffer->from].kind == VXC_SET_OF_BOXES;
    const vxc_dtype dtype = of_boxes && plan->options.dtype != VXC_F64 ? VXC_F32 : plan->options.dtype;
    return vxc_tensor_alloc(r->ctx, rows, vxc_round_up(buffer->channels, ROW_ALIGNMENT), dtype,
                            &buffer->live.buffer);
}

static vxc_status make(vxc_runner *r, vxc_resource *resource) {
    vxc_coords *from = vxc_handles_at(r, resource->from)->set, *to = vxc_handles_at(r, resource->to)->set;
    const vxc_tensor *points = &r->points.positions, *batch = &r->points.batch;
    const vxc_kernel_shape *shape = &resource->shape;
    const int64_t limit = resource->stage == VXC_NONE ? 0 : r->plan->program.stages[resource->stage].limit;
    vxc_handles *live = &resource->live;
    switch (resource->kind) {
    case VXC_SET_VOXELIZED: return voxelize(r, limit, &live->set);
    case VXC_SET_SPLATTED: return splat(r, limit, &live->set);
    case VXC_SET_GRID: return make_grid(r, shape, &live->set);
    case VXC_SET_STRIDED: return vxc_coords_stride(from, shape->stride, limit, &live->set);
    case VXC_SET_EXPANDED: return vxc_coords_expand(from, shape, limit, &live->set);
    case VXC_SET_GENERATED: return vxc_coords_generate(from, shape, limit, &live->set);
    case VXC_SET_UNION: return vxc_coords_union((vxc_coords *[]){from, to}, 2, limit, &live->set);
    case VXC_MAP_FORWARD: return vxc_kmap_create(from, to, shape, &live->kmap);
    case VXC_MAP_TRANSPOSED: return vxc_kmap_create_transposed(from, to, shape, &live->kmap);
    case VXC_ROWS_BY_BATCH:
        return from
                   ? vxc_rowmap_batch(from, &live->rowmap)
                   : map_kept_points(r, VXC_COLUMN_OF_BATCH_ITEM, r->plan->options.batch_size, &live->rowmap);
    case VXC_ROWS_BY_MATCH: return vxc_rowmap_match(from, to, &live->rowmap);
    case VXC_ROWS_BY_LOCATION: return vxc_rowmap_locate(points, batch, &r->grid, to, &live->rowmap);
    case VXC_ROWS_BY_CORNERS:
        return from ? map_corners_of_voxels(r, resource->from, to, &live->rowmap)
                    : vxc_rowmap_interpolate(points, batch, &r->grid, to, &live->rowmap);
    case VXC_ROWS_OF_KEPT_POINTS: return map_kept_points(r, VXC_COLUMN_OF_ITEM, points->rows, &live->rowmap);
    case VXC_BUFFER: return make_buffer(r, resource);
    case VXC_SET_PRUNED:
    case VXC_SET_OF_BOXES: break;
    }
    return VXC_FAIL(VXC_ERR_INVALID, "a resource of kind %d is needed before its step", (int)resource->kind);
}

vxc_status vxc_record_set(const vxc_runner *r, const vxc_resource *set) {
    vxc_coords_info info = VXC_COORDS_INFO_INIT;
    VXC_TRY(vxc_coords_get_info(set->live.set, &info));
    r->plan->program.stages[set->stage].capacity = info.capacity;
    return vxc_private_record_stage(r->ctx, set->live.set,
                                    vxc_stage_record(r, (int32_t)(set - r->resources)));
}

vxc_status vxc_on_branch(vxc_runner *r, vxc_status (*work)(void *)) {
    r->plan->workspace.on_branch = true;
    vxc_status status = vxc_private_branch(r->ctx, work, r);
    r->plan->workspace.on_branch = false;
    return status;
}

vxc_status vxc_join(vxc_runner *r, vxc_status status) {
    vxc_workspace_join(&r->plan->workspace);
    vxc_status joined = vxc_private_branch(r->ctx, NULL, NULL);
    return status == VXC_OK ? joined : status;
}

static vxc_status make_wanted(void *argument) {
    vxc_runner *r = argument;
    return make(r, &r->resources[r->wanted]);
}

/* Sets are made in line, since later work starts from them. A map in a wave goes on a branch. */
// NOLINTNEXTLINE(misc-no-recursion): a set is made by the step that first writes to it, so this stays shallow
vxc_status vxc_need(vxc_runner *r, int32_t index) {
    if (index < 0 || r->resources[index].is_live) return VXC_OK;
    vxc_resource *resource = &r->resources[index];
    VXC_TRY(vxc_need(r, resource->from));
    VXC_TRY(vxc_need(r, resource->to));
    resource->is_live = true;
    r->wanted = index;
    if (resource->stage == VXC_NONE && resource->wave != VXC_NONE) return vxc_on_branch(r, make_wanted);
    VXC_TRY(make(r, resource));
    return resource->stage == VXC_NONE ? VXC_OK : vxc_record_set(r, resource);
}

vxc_status vxc_start_wave(vxc_runner *r, int32_t step) {
    for (int32_t i = 0; i < r->plan->program.resource_count; i++)
        if (r->resources[i].wave == step) VXC_TRY(vxc_need(r, i));
    return VXC_OK;
}

static void release(vxc_context *ctx, vxc_resource *resource) {
    resource->is_live = false;
    if (resource->live.buffer.data) vxc_tensor_free(ctx, &resource->live.buffer);
    vxc_rowmap_release(resource->live.rowmap);
    vxc_kmap_release(resource->live.kmap);
    vxc_coords_release(resource->live.set);
    resource->live = (vxc_handles){0};
}

void vxc_release_done(vxc_runner *r, int32_t step) {
    for (int32_t i = 0; i < r->plan->program.resource_count; i++) {
        vxc_resource *resource = &r->resources[i];
        if (resource->is_live && !resource->is_fixed && resource->last_use <= step) release(r->ctx, resource);
    }
}

vxc_status vxc_make_fixed(vxc_plan *plan) {
    vxc_runner r = {.plan = plan, .ctx = plan->ctx, .resources = plan->program.resources};
    for (int32_t i = 0; i < plan->program.resource_count; i++)
        if (r.resources[i].is_fixed) VXC_TRY(vxc_blame("a dense grid", vxc_need(&r, i)));
    return VXC_OK;
}

void vxc_release_fixed(vxc_plan *plan) {
    for (int32_t i = 0; i < plan->program.resource_count; i++)
        release(plan->ctx, &plan->program.resources[i]);
}

vxc_status vxc_view_of(vxc_runner *r, vxc_value value, vxc_tensor *view) {
    *view = (vxc_tensor){0};
    if (value.buffer == VXC_NONE) return VXC_OK;
    VXC_TRY(vxc_need(r, value.set));
    VXC_TRY(vxc_need(r, value.buffer));
    *view = vxc_tensor_columns(r->resources[value.buffer].live.buffer, value.column, value.channels);
    return VXC_OK;
}
