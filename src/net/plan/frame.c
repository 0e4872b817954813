/* Checking a caller's frame. */
#include <stdio.h>

#include "net/plan/plan.h"

enum { ANY = -1 };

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

static vxc_status read_optional(const vxc_plan *plan, const char *name, const vxc_tensor *given,
                                vxc_frame_types types, int64_t rows, int64_t channels, vxc_tensor *ours) {
    return given ? read_view(plan, name, given, types, rows, channels, ours) : VXC_OK;
}

static vxc_status read_points(const vxc_plan *plan, const vxc_tensor *given, vxc_tensor *points) {
    VXC_TRY(read_view(plan, "frame->points", given, VXC_FRAME_POINTS, ANY, ANY, points));
    VXC_REQUIRE(!points->rows || points->channels >= plan->program.dims,
                "frame->points has %" PRId64 " channels, fewer than the model's %d axes", points->channels,
                plan->program.dims);
    points->channels = plan->program.dims;
    return VXC_OK;
}

static vxc_status read_coordinates(const vxc_plan *plan, const vxc_tensor *given, vxc_point_source *in) {
    const int32_t dims = plan->program.dims;
    vxc_tensor rows;
    VXC_TRY(read_view(plan, "frame->coordinates", given, VXC_FRAME_INDEX, ANY, 1 + dims, &rows));
    in->tensors.positions = vxc_tensor_view(NULL, rows.rows, dims, VXC_F64);
    in->tensors.batch = vxc_tensor_columns(rows, 0, 1);
    in->big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    for (; rows.rows && in->column_count < dims; in->column_count++)
        in->columns[in->column_count] =
            (vxc_point_column){vxc_tensor_columns(rows, 1 + in->column_count, 1).data,
                               rows.stride * (int64_t)sizeof(int32_t), VXC_FIELD_INT32, 1};
    return VXC_OK;
}

static vxc_status read_input(const vxc_plan *plan, const vxc_frame *given, vxc_point_source *in) {
    vxc_tensor bytes, count = {0};
    VXC_REQUIRE(!given->buffer || !(given->points || given->coordinates || given->features),
                "frame->buffer is set, and so is frame->points, frame->coordinates or frame->features");
    VXC_REQUIRE(!given->coordinates || !(given->points || given->batch),
                "frame->coordinates is set, and so is frame->points or frame->batch");
    if (given->buffer) {
        VXC_TRY(vxc_blame("frame->buffer", vxc_read_buffer(plan, given->buffer, in, &bytes)));
        VXC_TRY(read_view(plan, "frame->buffer->data", &bytes, VXC_FRAME_BYTES, ANY, ANY, &bytes));
    } else {
        VXC_TRY(given->coordinates ? read_coordinates(plan, given->coordinates, in)
                                   : read_points(plan, given->points, &in->tensors.positions));
        VXC_TRY(read_view(plan, "frame->features", given->features, VXC_FRAME_FEATURES,
                          in->tensors.positions.rows, plan->program.input.channels, &in->tensors.features));
    }
    VXC_TRY(read_optional(plan, "frame->batch", given->batch, VXC_FRAME_INDEX, in->tensors.positions.rows, 1,
                          &in->tensors.batch));
    VXC_TRY(read_optional(plan, "frame->count", given->count, VXC_FRAME_INDEX, 1, 1, &count));
    in->count = count.data;
    return VXC_OK;
}

/* `prefix` starts the tensors' names. */
static vxc_status read_output(const vxc_plan *plan, int32_t index, const char *prefix, vxc_frame_output given,
                              int64_t points, vxc_output_views *views) {
    enum { OUT, VOXELS, ROWS, NAMES };
    static const char *const members[NAMES] = {"out", "voxels", "rows"};
    const vxc_output_info info = vxc_describe_output(plan, index);
    char names[NAMES][48];
    for (int i = 0; i < NAMES; i++) (void)snprintf(names[i], sizeof names[i], "%s%s", prefix, members[i]);
    VXC_TRY(read_optional(plan, names[OUT], given.out, VXC_FRAME_FEATURES,
                          info.rows == VXC_PER_POINT ? points : info.capacity, info.channels, &views->out));
    VXC_REQUIRE(!given.rows || plan->program.outputs[index].map != VXC_NONE,
                "%s is set, but the output has no voxels", names[ROWS]);
    VXC_TRY(read_optional(plan, names[ROWS], given.rows, VXC_FRAME_INDEX, points, 1, &views->rows));
    VXC_REQUIRE(!given.voxels || info.rows == VXC_PER_VOXEL || info.rows == VXC_PER_BOX,
                "%s is set, but the output has no row for each voxel", names[VOXELS]);
    return read_optional(plan, names[VOXELS], given.voxels, VXC_FRAME_INDEX, info.capacity,
                         info.rows == VXC_PER_BOX ? 1 : 1 + plan->program.dims, &views->voxels);
}

static vxc_status read_outputs(const vxc_plan *plan, const vxc_frame *given, vxc_frame_views *views) {
    const int64_t points = views->in.tensors.positions.rows;
    if (!given->outputs) {
        VXC_REQUIRE(!given->output_count, "frame->outputs is NULL");
        VXC_REQUIRE(given->out, "frame->out is NULL");
        const vxc_frame_output first = {given->out, given->voxels, given->rows};
        return read_output(plan, 0, "frame->", first, points, views->outputs);
    }
    VXC_REQUIRE(!given->out && !given->voxels && !given->rows,
                "frame->outputs is set, and so is frame->out, frame->voxels or frame->rows");
    VXC_REQUIRE(given->output_count > 0 && given->output_count <= plan->program.output_count,
                "frame->output_count is %" PRId64 ", not 1 to %d", given->output_count,
                plan->program.output_count);
    for (int32_t o = 0; o < given->output_count; o++) {
        char prefix[32];
        (void)snprintf(prefix, sizeof prefix, "frame->outputs[%d].", o);
        VXC_TRY(read_output(plan, o, prefix, given->outputs[o], points, &views->outputs[o]));
    }
    return VXC_OK;
}

vxc_status vxc_read_frame(vxc_plan *plan, const vxc_frame *frame, bool with_outputs) {
    vxc_frame given = VXC_FRAME_INIT;
    vxc_frame_views *views = &plan->latest;
    *views = (vxc_frame_views){.in.columns = views->in.columns, .outputs = views->outputs};
    memset(views->outputs, 0, (size_t)plan->program.output_count * sizeof *views->outputs);
    VXC_REQUIRE(plan->workspace.memory || !with_outputs,
                "the plan has no workspace; call vxc_plan_bind() first");
    VXC_REQUIRE_ARG(frame);
    VXC_TRY(vxc_read_struct("frame", frame, &given));
    VXC_TRY(read_input(plan, &given, &views->in));
    views->of_voxels = given.coordinates != NULL;
    VXC_REQUIRE(!given.top_k || plan->program.top_k_count,
                "frame->top_k is set, but no node prunes to a top k");
    VXC_TRY(read_optional(plan, "frame->top_k", given.top_k, VXC_FRAME_INDEX, plan->options.batch_size,
                          plan->program.top_k_count, &views->top_k));
    return with_outputs ? read_outputs(plan, &given, views) : VXC_OK;
}
