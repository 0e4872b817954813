#include "net/plan/program.h"

#include <stdlib.h>
#include <string.h>

static size_t offset_bytes(const vxc_kernel_shape *shape, int32_t dims) {
    return shape->region == VXC_REGION_LIST ? (size_t)(shape->offset_count * dims) * sizeof *shape->offsets
                                            : 0;
}

static bool same_shape(const vxc_kernel_shape *a, const vxc_kernel_shape *b, int32_t dims) {
    size_t listed = offset_bytes(a, dims);
    if (a->region != b->region || listed != offset_bytes(b, dims)) return false;
    for (int axis = 0; axis < dims; axis++)
        if (a->size[axis] != b->size[axis] || a->stride[axis] != b->stride[axis] ||
            a->dilation[axis] != b->dilation[axis] || a->padding[axis] != b->padding[axis] ||
            a->extent[axis] != b->extent[axis])
            return false;
    return !listed || !memcmp(a->offsets, b->offsets, listed);
}

static bool is_stage(vxc_resource_kind kind) {
    switch (kind) {
    case VXC_SET_VOXELIZED:
    case VXC_SET_SPLATTED:
    case VXC_SET_PRUNED:
    case VXC_SET_OF_BOXES:
    case VXC_SET_STRIDED:
    case VXC_SET_EXPANDED:
    case VXC_SET_GENERATED:
    case VXC_SET_UNION: return true;
    case VXC_SET_GRID:
    case VXC_MAP_FORWARD:
    case VXC_MAP_TRANSPOSED:
    case VXC_ROWS_BY_BATCH:
    case VXC_ROWS_BY_MATCH:
    case VXC_ROWS_BY_LOCATION:
    case VXC_ROWS_BY_CORNERS:
    case VXC_ROWS_OF_KEPT_POINTS:
    case VXC_BUFFER: break;
    }
    return false;
}

/* Gives an array of `count` items room for one more, or returns NULL. It is full at each power of two. */
static void *with_room(void *items, int32_t count, size_t size) {
    return count & (count - 1) ? items : realloc(items, (size_t)(count ? 2 * count : 1) * size);
}

vxc_status vxc_add_stage(vxc_program *program, const char *name) {
    vxc_stage *stages = with_room(program->stages, program->stage_count, sizeof *stages);
    VXC_REQUIRE_HOST_MEMORY(stages);
    program->stages = stages;
    stages[program->stage_count] = (vxc_stage){.name = strdup(name), .top_k_column = VXC_NONE};
    VXC_REQUIRE_HOST_MEMORY(stages[program->stage_count++].name);
    return VXC_OK;
}

vxc_status vxc_intern_resource(vxc_program *program, vxc_resource wanted, const char *name, int32_t *index) {
    const bool may_share = wanted.kind != VXC_BUFFER && wanted.kind != VXC_SET_OF_BOXES;
    for (*index = 0; *index < program->resource_count; ++*index) {
        const vxc_resource *known = &program->resources[*index];
        if (may_share && known->kind == wanted.kind && known->from == wanted.from && known->to == wanted.to &&
            known->selector == wanted.selector && known->k == wanted.k &&
            same_shape(&known->shape, &wanted.shape, program->dims))
            return VXC_OK;
    }
    vxc_resource *resources = with_room(program->resources, program->resource_count, sizeof *resources);
    VXC_REQUIRE_HOST_MEMORY(resources);
    program->resources = resources;
    size_t listed = offset_bytes(&wanted.shape, program->dims);
    int32_t *offsets = listed ? malloc(listed) : NULL;
    VXC_REQUIRE_HOST_MEMORY(offsets || !listed);
    if (listed) memcpy(offsets, wanted.shape.offsets, listed);
    wanted.shape.offsets = offsets;
    wanted.stage = is_stage(wanted.kind) ? program->stage_count : VXC_NONE;
    const bool is_window = wanted.kind == VXC_MAP_FORWARD || wanted.kind == VXC_MAP_TRANSPOSED;
    wanted.is_fixed = wanted.kind == VXC_SET_GRID || (is_window && resources[wanted.from].is_fixed);
    wanted.first_use = wanted.last_use = wanted.wave = VXC_NONE;
    program->resources[program->resource_count++] = wanted;
    if (is_stage(wanted.kind)) VXC_TRY(vxc_add_stage(program, name));
    if (wanted.k) program->stages[wanted.stage].top_k_column = program->top_k_count++;
    return VXC_OK;
}

/* Making a resource uses its sets. */
// NOLINTNEXTLINE(misc-no-recursion): a set is made by the step that first writes to it, so this stays shallow
static void use(vxc_program *program, int32_t index, int32_t step) {
    if (index < 0) return;
    vxc_resource *resources = program->resources;
    bool is_new = resources[index].last_use == VXC_NONE;
    resources[index].last_use = step;
    if (!is_new) return;
    resources[index].first_use = step;
    use(program, resources[index].from, step);
    use(program, resources[index].to, step);
}

static void use_value(vxc_program *program, vxc_value value, int32_t step) {
    if (value.buffer == VXC_NONE) return;
    use(program, value.set, step);
    use(program, value.buffer, step);
}

void vxc_find_lifetimes(vxc_program *program) {
    use_value(program, program->input, 0);
    use(program, VXC_POINT_MAP, 0);
    for (int32_t s = 0; s < program->step_count; s++) {
        const vxc_step *step = &program->steps[s];
        use_value(program, step->in, s);
        use_value(program, step->other, s);
        use_value(program, step->out, s);
        use(program, step->map, s);
        use(program, step->other_map, s);
        for (int32_t n = 0; n < step->link_count; n++) {
            use_value(program, step->links[n].other, s);
            use(program, step->links[n].other_map, s);
        }
    }
    for (int32_t o = 0; o < program->output_count; o++) {
        use_value(program, program->outputs[o].value, program->step_count);
        use(program, program->outputs[o].map, program->step_count);
    }
}

int64_t vxc_cell_count(const int32_t *extent) {
    int64_t cells = 1;
    for (int a = 0; a < VXC_MAX_DIMS; a++) cells = vxc_min(cells * vxc_max(extent[a], 1), INT64_C(1) << 32);
    return cells;
}

vxc_status vxc_grid_around(const vxc_coords *set, const int32_t *extent, const int32_t *origin,
                           vxc_dense_grid *grid) {
    vxc_coords_info info = VXC_COORDS_INFO_INIT;
    VXC_TRY(vxc_coords_get_info(set, &info));
    *grid = (vxc_dense_grid){.struct_size = sizeof *grid, .batch_size = info.batch_size};
    for (int a = 0; a < VXC_MAX_DIMS; a++) grid->extent[a] = (int32_t)vxc_max(extent[a], 1);
    memcpy(grid->origin, origin, sizeof grid->origin);
    memcpy(grid->step, info.tensor_stride, sizeof grid->step);
    return VXC_OK;
}

int64_t vxc_capacity_of(const vxc_program *program, int32_t set) {
    if (set >= 0 && program->resources[set].kind == VXC_SET_GRID)
        return program->batch_size * vxc_cell_count(program->resources[set].shape.extent);
    const int32_t stage = set == VXC_POINTS ? 0 : set == VXC_NONE ? VXC_NONE : program->resources[set].stage;
    return stage == VXC_NONE ? 0 : program->stages[stage].capacity;
}

int64_t vxc_shape_volume(const vxc_kernel_shape *shape, int32_t dims) {
    if (shape->region == VXC_REGION_LIST) return shape->offset_count;
    int64_t volume = 1;
    for (int a = 0; a < dims; a++)
        volume = shape->region == VXC_REGION_CROSS ? volume + shape->size[a] - 1 : volume * shape->size[a];
    return volume;
}

/* The engine gives the set that is expanded from `rows` rows at least this default capacity. */
static int64_t expanded_capacity(const vxc_kernel_shape *shape, int32_t dims, int32_t batch_size,
                                 int64_t rows) {
    if (shape->region == VXC_REGION_LIST || shape->region == VXC_REGION_CROSS)
        return rows * vxc_shape_volume(shape, dims);
    int32_t extent[VXC_MAX_DIMS] = {0};
    double cells = batch_size;
    (void)vxc_kernel_output_extent(shape, dims, extent); /* the model has checked the shape */
    for (int a = 0; a < dims; a++) {
        rows *= (shape->size[a] - 1) / shape->stride[a] + 1;
        cells *= extent[a] ? extent[a] : HUGE_VAL;
    }
    return cells < (double)rows ? (int64_t)cells : rows;
}

vxc_status vxc_check_growth(vxc_program *program) {
    const int32_t batch_size = program->batch_size;
    vxc_stage *stages = program->stages;
    for (int32_t r = 0; r < program->resource_count; r++) {
        const vxc_resource *set = &program->resources[r];
        if (!is_stage(set->kind)) continue;
        vxc_stage *stage = &stages[set->stage];
        int64_t rows = vxc_capacity_of(program, set->from);
        int64_t candidates = rows + vxc_capacity_of(program, set->to);
        if (set->kind == VXC_SET_OF_BOXES) candidates = stage->limit = batch_size * set->item_rows;
        if (set->kind == VXC_SET_SPLATTED) candidates <<= program->dims;
        if (set->kind == VXC_SET_EXPANDED || set->kind == VXC_SET_GENERATED)
            candidates *= vxc_shape_volume(&set->shape, program->dims);
        VXC_ENSURE(candidates <= VXC_MAX_ROWS, VXC_ERR_RANGE,
                   "stage %d (\"%s\") would be built from %" PRId64 " rows, more than VXC_MAX_ROWS; lower "
                   "options->max_points, or give earlier stages options->capacities",
                   set->stage, stage->name, candidates);
        stage->capacity = set->kind == VXC_SET_EXPANDED
                              ? expanded_capacity(&set->shape, program->dims, batch_size, rows)
                              : candidates;
        if (stage->limit && stage->limit < stage->capacity) stage->capacity = stage->limit;
    }
    return VXC_OK;
}

void vxc_program_free(vxc_context *ctx, vxc_program *program) {
    for (int32_t s = 0; s < program->step_count; s++) {
        vxc_step *step = &program->steps[s];
        vxc_tensor *tensors[] = {&step->scale, &step->bias, &step->mean, &step->variance};
        for (int t = 0; t < 4; t++) vxc_tensor_free(ctx, tensors[t]);
        for (int32_t n = 0; n < step->link_count; n++) {
            vxc_tensor_free(ctx, &step->links[n].link.operand);
            vxc_tensor_free(ctx, &step->links[n].link.shift);
        }
        free(step->links);
        vxc_filter_release(step->filter);
        free((char *)step->node.name);
    }
    for (int32_t r = 0; r < program->resource_count; r++)
        free((int32_t *)program->resources[r].shape.offsets);
    for (int32_t s = 0; s < program->stage_count; s++) free(program->stages[s].name);
    for (int32_t o = 0; o < program->output_count; o++) free((char *)program->outputs[o].described.name);
    free(program->outputs);
    free(program->steps);
    free(program->resources);
    free(program->stages);
}
