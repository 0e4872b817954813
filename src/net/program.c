#include "net/program.h"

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

vxc_status vxc_intern_resource(vxc_program *program, vxc_resource wanted, const char *name, int32_t *index) {
    for (*index = 0; *index < program->resource_count; ++*index) {
        const vxc_resource *known = &program->resources[*index];
        if (wanted.kind != VXC_BUFFER && known->kind == wanted.kind && known->from == wanted.from &&
            known->to == wanted.to && same_shape(&known->shape, &wanted.shape, program->dims))
            return VXC_OK;
    }
    size_t listed = offset_bytes(&wanted.shape, program->dims);
    int32_t *offsets = listed ? malloc(listed) : NULL;
    VXC_REQUIRE_HOST_MEMORY(offsets || !listed);
    if (listed) memcpy(offsets, wanted.shape.offsets, listed);
    wanted.shape.offsets = offsets;
    wanted.stage = program->stage_count;
    wanted.last_use = VXC_NONE;
    program->resources[program->resource_count++] = wanted;
    if (wanted.kind > VXC_SET_UNION) return VXC_OK;
    VXC_REQUIRE_HOST_MEMORY(program->stages[program->stage_count++].name = strdup(name));
    return VXC_OK;
}

/* Making a resource uses its sets. */
// NOLINTNEXTLINE(misc-no-recursion): a set is made by the step that first writes to it, so this stays shallow
static void use(vxc_program *program, int32_t index, int32_t step) {
    if (index == VXC_NONE) return;
    vxc_resource *resources = program->resources;
    bool is_new = resources[index].last_use == VXC_NONE;
    resources[index].last_use = step;
    if (!is_new) return;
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
    for (int32_t s = 0; s < program->step_count; s++) {
        const vxc_step *step = &program->steps[s];
        use_value(program, step->in, s);
        use_value(program, step->other, s);
        use_value(program, step->out, s);
        use(program, step->map, s);
        use(program, step->other_map, s);
    }
    use_value(program, program->output, program->step_count);
}

void vxc_program_free(vxc_context *ctx, vxc_program *program) {
    for (int32_t s = 0; s < program->step_count; s++) {
        vxc_step *step = &program->steps[s];
        vxc_tensor *tensors[] = {&step->scale, &step->bias, &step->mean, &step->variance};
        for (int t = 0; t < 4; t++) vxc_tensor_free(ctx, tensors[t]);
        vxc_filter_release(step->filter);
        free((char *)step->node.name);
    }
    for (int32_t r = 0; r < program->resource_count; r++)
        free((int32_t *)program->resources[r].shape.offsets);
    for (int32_t s = 0; s < program->stage_count; s++) free(program->stages[s].name);
    free(program->steps);
    free(program->resources);
    free(program->stages);
}
