#include "net/graphs.h"

#include <string.h>

void release_plan(void *plan) { vxc_plan_release(plan); }

vxc_model *new_graph(void) {
    static const char *const features[] = {"x", "y", "z", "intensity"};
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    input.grid = GRID(1);
    input.feature_count = COUNT(features);
    input.features = features;
    vxc_model *model = NULL;
    OK(vxc_model_create(&input, &model));
    defer(release_model, model);
    return model;
}

static int64_t channels_of(const vxc_model *model, const char *name) {
    for (int64_t i = 0; i < vxc_model_node_count(model); i++) {
        vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
        OK(vxc_model_get_node(model, i, &node));
        if (strcmp(node.name, name) == 0) return node.channels;
    }
    return 4;
}

static const char *add_values(vxc_model *model, const char *node, const char *part, matrix values,
                              double scale, double shift) {
    for (int64_t i = 0; i < values.rows * values.cols; i++)
        values.values[i] = values.values[i] * scale + shift;
    const char *name = text("%s.%s", node, part);
    vxc_tensor view = vxc_tensor_view(values.values, values.rows, values.cols, VXC_F64);
    OK(vxc_model_add_tensor(model, name, &view));
    return name;
}

const char *add_random(vxc_model *model, vxc_node node, int64_t channels) {
    const char *name = node.name = text("n%" PRId64, vxc_model_node_count(model));
    int64_t in = channels_of(model, node.input);
    bool is_layer = node.op == VXC_OP_CONV || node.op == VXC_OP_LINEAR;
    if (is_layer) {
        int64_t rows = in / node.groups;
        for (int a = 0; a < 3 && node.op == VXC_OP_CONV; a++) rows *= node.shape->size[a];
        node.weights =
            add_values(model, name, "weights", random_matrix(rows, channels), 2 / sqrt((double)rows), 0);
        if (random_int(0, 1)) node.bias = add_values(model, name, "bias", random_matrix(1, channels), 1, 0);
    } else if (node.op == VXC_OP_BATCH_NORM || node.op == VXC_OP_INSTANCE_NORM ||
               node.op == VXC_OP_LAYER_NORM) {
        if (random_int(0, 3)) node.weights = add_values(model, name, "weights", random_matrix(1, in), 0.5, 1);
        if (random_int(0, 3)) node.bias = add_values(model, name, "bias", random_matrix(1, in), 1, 0);
    }
    if (node.op == VXC_OP_BATCH_NORM) {
        node.mean = add_values(model, name, "mean", random_matrix(1, in), 1, 0);
        node.variance = add_values(model, name, "variance", random_matrix(1, in), 0.5, 1);
    }
    OK(vxc_model_add_node(model, &node));
    return name;
}

const char *add_conv(vxc_model *model, const char *input, const vxc_kernel_shape *shape, int64_t channels) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, input);
    node.shape = shape;
    return add_random(model, node, channels);
}

const char *add_up(vxc_model *model, const char *input, const char *target, int64_t channels) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, input);
    node.shape = CUBE(2, 2);
    node.transposed = 1;
    node.output = target ? VXC_OUTPUT_TARGET : VXC_OUTPUT_REACHED;
    node.other = target;
    return add_random(model, node, channels);
}

const char *add_unary(vxc_model *model, vxc_op op, const char *input) {
    return add_random(model, (vxc_node)VXC_NODE_INIT(op, NULL, input), 0);
}

const char *add_binary(vxc_model *model, vxc_combination combination, const char *a, const char *b) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_COMBINE, NULL, a);
    node.other = b;
    node.combination = combination;
    return add_random(model, node, 0);
}

static const char *add_norm_relu(vxc_model *model, const char *input) {
    return add_unary(model, VXC_OP_ACTIVATION, add_unary(model, VXC_OP_BATCH_NORM, input));
}

vxc_model *small_unet(void) {
    vxc_model *m = new_graph();
    const char *stem = add_norm_relu(m, add_conv(m, "input", CUBE(3, 1), 8));
    const char *down = add_norm_relu(m, add_conv(m, stem, CUBE(2, 2), 16));
    const char *main = add_unary(m, VXC_OP_BATCH_NORM, add_conv(m, down, CUBE(3, 1), 24));
    const char *shortcut = add_unary(m, VXC_OP_BATCH_NORM, add_conv(m, down, CUBE(1, 1), 24));
    const char *block = add_unary(m, VXC_OP_ACTIVATION, add_binary(m, VXC_COMBINE_ADD, main, shortcut));
    const char *joined =
        add_binary(m, VXC_COMBINE_CONCATENATE, add_norm_relu(m, add_up(m, block, stem, 8)), stem);
    add_random(
        m, (vxc_node)VXC_NODE_INIT(VXC_OP_LINEAR, NULL, add_norm_relu(m, add_conv(m, joined, CUBE(3, 1), 8))),
        5);
    return m;
}

matrix random_points(int64_t count, double side) {
    matrix points = random_matrix(count, 4);
    for (int64_t i = 0; i < count; i++)
        for (int a = 0; a < 3; a++) row_of(points, i)[a] *= side / 2;
    return rounded(points, VXC_F32);
}

vxc_plan *make_plan(const vxc_model *model, const vxc_plan_options *options) {
    vxc_plan *plan = NULL;
    OK(vxc_plan_create(fx.ctx, model, options, &plan));
    defer(release_plan, plan);
    OK(vxc_plan_bind(plan, NULL, 0));
    return plan;
}

vxc_plan_info plan_info(const vxc_plan *plan) {
    vxc_plan_info info = VXC_PLAN_INFO_INIT;
    OK(vxc_plan_get_info(plan, &info));
    return info;
}

vxc_stage_info stage_info(const vxc_plan *plan, int64_t stage) {
    vxc_stage_info info = VXC_STAGE_INFO_INIT;
    OK(vxc_plan_get_stage(plan, stage, &info));
    return info;
}

vxc_frame frame_of(const vxc_tensor *points, const vxc_tensor *out) {
    vxc_frame frame = VXC_FRAME_INIT;
    frame.points = frame.features = points;
    frame.out = out;
    return frame;
}
