#include "model_plan.h"

#include <stdlib.h>
#include <string.h>

#include "target.h"

enum { POINTS = 6, CAPACITY = 128, MAX_STAGES = 256, MEMORY = 2 << 20, UNWRITTEN = 0x7B };

/* Near the origin, and unequal, so that they share some voxels and some windows. */
static void place_points(const vxc_model_input *input, double *points) {
    for (int i = 0; i < POINTS * input->dims; i++) {
        int axis = i % input->dims;
        points[i] = input->grid->origin[axis] + input->grid->size[axis] * (i * i % 7 * 0.6 - 1);
    }
}

static void run(vxc_plan *plan, const vxc_model_input *input, const vxc_plan_info *info, int64_t count) {
    double points[POINTS * VXC_MAX_DIMS];
    place_points(input, points);
    const int64_t rows = info->out_rows == VXC_PER_POINT ? count : info->out_capacity;
    const size_t out_bytes = (size_t)(rows * info->out_channels) * sizeof(double);
    float *features = malloc((size_t)(POINTS * input->feature_count) * sizeof *features);
    double *out = malloc(out_bytes + 1), unwritten;
    EXPECT(features && out);
    for (int64_t i = 0; i < POINTS * input->feature_count; i++) features[i] = (float)(i % 5) - 1.5F;
    memset(out, UNWRITTEN, out_bytes);
    memset(&unwritten, UNWRITTEN, sizeof unwritten);

    const vxc_tensor tensors[] = {vxc_tensor_view(points, count, input->dims, VXC_F64),
                                  vxc_tensor_view(features, count, input->feature_count, VXC_F32),
                                  vxc_tensor_view(out, rows, info->out_channels, VXC_F64)};
    const vxc_frame frame = {
        .struct_size = sizeof frame, .points = &tensors[0], .features = &tensors[1], .out = &tensors[2]};
    int64_t stage = -1;
    vxc_status status = vxc_plan_run(plan, &frame);
    if (status == VXC_OK) status = vxc_plan_wait(plan, &stage);
    /* Only points can fill a stage, or take a coordinate out of range. */
    EXPECT(status == VXC_OK || (count > 0 && (status == VXC_ERR_OVERFLOW || status == VXC_ERR_RANGE)));
    if (status == VXC_OK && info->out_rows != VXC_PER_VOXEL)
        for (int64_t i = 0; i < rows * info->out_channels; i++) EXPECT(out[i] != unwritten);
    free(out);
    free(features);
}

static void plan_in(vxc_context *ctx, const vxc_model *model, uint64_t choice) {
    int64_t capacities[MAX_STAGES];
    for (int i = 0; i < MAX_STAGES; i++) capacities[i] = CAPACITY;
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(POINTS);
    options.dtype = (vxc_dtype)choose(&choice, VXC_BF16 + 1);
    options.batch_size = 1 + (int32_t)choose(&choice, 2);
    options.per_voxel = (int32_t)choose(&choice, 2);
    options.capacity_count = MAX_STAGES;
    options.capacities = capacities;

    vxc_plan *plan = NULL;
    vxc_status status = vxc_plan_create(ctx, model, &options, &plan);
    if (status == VXC_OK) status = vxc_plan_bind(plan, NULL, 0);
    /* A weight, or a norm folded into one, may be too large for the plan's type. */
    EXPECT(status == VXC_OK || status == VXC_ERR_NO_MEMORY ||
           (status == VXC_ERR_RANGE && strstr(vxc_last_error(), "wider type")));
    if (status == VXC_OK) {
        vxc_model_input input = VXC_MODEL_INPUT_INIT;
        vxc_plan_info info = VXC_PLAN_INFO_INIT;
        vxc_node last = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
        EXPECT(vxc_model_get_input(model, &input) == VXC_OK && vxc_plan_get_info(plan, &info) == VXC_OK);
        EXPECT(vxc_model_get_node(model, vxc_model_node_count(model) - 1, &last) == VXC_OK);
        EXPECT(info.out_channels == last.channels);
        run(plan, &input, &info, choose(&choice, 8) ? POINTS : 0);
    }
    vxc_plan_release(plan);
}

/* A limit on memory decides what is small. */
void plan_and_run(const vxc_model *model, uint64_t choice) {
    vxc_allocator host = VXC_ALLOCATOR_INIT, limited = VXC_ALLOCATOR_INIT;
    EXPECT(vxc_allocator_host(&host) == VXC_OK && vxc_allocator_counting(&host, MEMORY, &limited) == VXC_OK);
    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    options.threads = 1;
    options.allocator = &limited;
    vxc_context *ctx = NULL;
    EXPECT(vxc_context_create(&options, &ctx) == VXC_OK);
    plan_in(ctx, model, choice);
    vxc_context_release(ctx);

    vxc_allocator_usage usage = VXC_ALLOCATOR_USAGE_INIT;
    EXPECT(vxc_allocator_get_usage(&limited, &usage) == VXC_OK && usage.live_bytes == 0);
    vxc_allocator_release(&limited);
    vxc_allocator_release(&host);
}
