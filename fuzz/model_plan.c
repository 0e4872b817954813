#include "model_plan.h"

#include <stdlib.h>
#include <string.h>

#include "target.h"

enum { POINTS = 6, CAPACITY = 128, MAX_STAGES = 256, MAX_OUTPUTS = 16, MEMORY = 2 << 20, UNWRITTEN = 0x7B };

/* Near the origin, and unequal, so that they share some voxels and some windows. */
static void place_points(const vxc_model_input *input, double *points) {
    for (int i = 0; i < POINTS * input->dims; i++) {
        int axis = i % input->dims;
        points[i] = input->grid->origin[axis] + input->grid->size[axis] * (i * i % 7 * 0.6 - 1);
    }
}

/* Room for an output, unless that would be large. */
static vxc_tensor room_for(const vxc_output_info *info, int64_t count) {
    const int64_t rows = info->rows == VXC_PER_POINT ? count : info->capacity;
    if (rows > MEMORY / (int64_t)sizeof(double) / info->channels) return (vxc_tensor){0};
    const size_t bytes = (size_t)(rows * info->channels) * sizeof(double);
    void *data = malloc(bytes + 1);
    EXPECT(data);
    return vxc_tensor_view(memset(data, UNWRITTEN, bytes), rows, info->channels, VXC_F64);
}

static void run(vxc_plan *plan, const vxc_model_input *input, int64_t output_count, int64_t count) {
    double points[POINTS * VXC_MAX_DIMS], unwritten;
    place_points(input, points);
    float *features = malloc((size_t)(POINTS * input->feature_count) * sizeof *features);
    EXPECT(features);
    for (int64_t i = 0; i < POINTS * input->feature_count; i++) features[i] = (float)(i % 5) - 1.5F;
    memset(&unwritten, UNWRITTEN, sizeof unwritten);

    vxc_output_info infos[MAX_OUTPUTS];
    vxc_tensor rooms[MAX_OUTPUTS];
    vxc_frame_output outputs[MAX_OUTPUTS];
    for (int64_t o = 0; o < output_count; o++) {
        infos[o] = (vxc_output_info)VXC_OUTPUT_INFO_INIT;
        EXPECT(vxc_plan_get_output(plan, o, &infos[o]) == VXC_OK);
        rooms[o] = room_for(&infos[o], count);
        outputs[o] = (vxc_frame_output){.out = rooms[o].data ? &rooms[o] : NULL};
    }
    const vxc_tensor tensors[] = {vxc_tensor_view(points, count, input->dims, VXC_F64),
                                  vxc_tensor_view(features, count, input->feature_count, VXC_F32)};
    const vxc_frame frame = {.struct_size = sizeof frame,
                             .points = &tensors[0],
                             .features = &tensors[1],
                             .output_count = output_count,
                             .outputs = outputs};
    int64_t stage = -1;
    vxc_status status = vxc_plan_run(plan, &frame);
    if (status == VXC_OK) status = vxc_plan_wait(plan, &stage);
    /* Only points can fill a stage, or take a coordinate out of range. */
    EXPECT(status == VXC_OK || (count > 0 && (status == VXC_ERR_OVERFLOW || status == VXC_ERR_RANGE)));
    for (int64_t o = 0; o < output_count; o++) {
        const bool is_whole = status == VXC_OK && infos[o].rows != VXC_PER_VOXEL;
        for (int64_t i = 0; is_whole && i < rooms[o].rows * rooms[o].channels; i++)
            EXPECT(((double *)rooms[o].data)[i] != unwritten);
        free(rooms[o].data);
    }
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
        vxc_model_output first = {.struct_size = sizeof first};
        EXPECT(vxc_model_get_input(model, &input) == VXC_OK && vxc_plan_get_info(plan, &info) == VXC_OK);
        EXPECT(vxc_model_get_output(model, 0, &first) == VXC_OK &&
               info.outputs == vxc_model_output_count(model));
        EXPECT(info.out_channels == first.channels || first.rows == VXC_DENSE);
        run(plan, &input, info.outputs < MAX_OUTPUTS ? info.outputs : MAX_OUTPUTS,
            choose(&choice, 8) ? POINTS : 0);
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
