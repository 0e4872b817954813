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
    if (node.op == VXC_OP_ELEMENTWISE && channels)
        node.constant = add_values(model, name, "constant", random_matrix(1, channels), 1, 0);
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

const char *add_function(vxc_model *model, vxc_function function, const char *a, const char *b) {
    vxc_node node =
        VXC_NODE_INIT(function >= VXC_FUNCTION_SUM ? VXC_OP_ALONG_CHANNELS : VXC_OP_ELEMENTWISE, NULL, a);
    node.function = function;
    node.other = b;
    node.alpha = 2;
    return add_random(model, node, 0);
}

const char *add_channel(vxc_model *model, const char *input, int64_t channel) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_NARROW, NULL, input);
    node.start = channel;
    return add_random(model, node, 0);
}

const char *add_with_other(vxc_model *model, vxc_op op, const char *input, const char *other, int64_t k) {
    vxc_node node = VXC_NODE_INIT(op, NULL, input);
    node.other = other;
    node.k = k;
    return add_random(model, node, 0);
}

void add_output(vxc_model *model, const char *node, vxc_output_rows rows) {
    const char *name = text("%s as %d", node, rows);
    OK(vxc_model_add_output(model, &(vxc_model_output)VXC_MODEL_OUTPUT_INIT(name, node, rows)));
}

vxc_model *small_decoder(void) {
    vxc_model *m = new_graph();
    const char *lifted = add_function(m, VXC_FUNCTION_SIN, add_unary(m, VXC_OP_POINTS, "input"), NULL);
    const char *fine = add_with_other(m, VXC_OP_VOXELIZE, lifted, "input", 0);
    const char *wide = add_up(m, add_conv(m, fine, CUBE(2, 2), 8), NULL, 8);
    const char *best =
        add_with_other(m, VXC_OP_PRUNE, wide, add_function(m, VXC_FUNCTION_NORM, wide, NULL), 20);
    const char *spread = add_with_other(m, VXC_OP_INTERPOLATE, add_unary(m, VXC_OP_SPLAT, lifted), best, 0);
    const char *joined = add_binary(m, VXC_COMBINE_CONCATENATE, add_conv(m, best, CUBE(3, 1), 4), spread);
    const char *kept = add_with_other(m, VXC_OP_PRUNE, joined, add_channel(m, spread, 1), 0);
    const char *sliced = add_unary(m, VXC_OP_SLICE, kept);
    add_binary(m, VXC_COMBINE_ADD, sliced, add_unary(m, VXC_OP_GLOBAL_POOL, sliced));
    return m;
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

vxc_output_info output_info(const vxc_plan *plan, int64_t index) {
    vxc_output_info info = VXC_OUTPUT_INFO_INIT;
    OK(vxc_plan_get_output(plan, index, &info));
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

vxc_frame with_every_output(const vxc_plan *plan, vxc_frame frame, int64_t points) {
    frame.out = NULL;
    frame.output_count = plan_info(plan).outputs;
    vxc_frame_output *outputs = scratch((size_t)frame.output_count * sizeof *outputs);
    for (int64_t o = 0; o < frame.output_count; o++) {
        const vxc_output_info info = output_info(plan, o);
        outputs[o].out = output(info.rows == VXC_PER_POINT ? points : info.capacity, info.channels, VXC_F64);
        if (info.rows == VXC_PER_VOXEL) outputs[o].voxels = output(info.capacity, 4, VXC_I32);
    }
    frame.outputs = outputs;
    return frame;
}

void assert_every_output(const vxc_plan *plan, const vxc_frame *frame, const stepwise *run) {
    for (int64_t o = 0; o < frame->output_count; o++) {
        vxc_model_output described = {.struct_size = sizeof described};
        OK(vxc_model_get_output(run->model, o, &described));
        const vxc_output_info info = output_info(plan, o);
        const step_value value = stepwise_value(run, described.node);
        const vxc_frame_output *got = &frame->outputs[o];
        ck_assert_str_eq(info.name, described.name);
        if (info.rows != VXC_PER_VOXEL) {
            assert_near_largest(info.name, fetch(got->out), stepwise_rows(run, value), 1e-10);
            continue;
        }
        const int64_t rows = stage_info(plan, info.stage).rows;
        assert_equal("the voxels", fetch_rows(got->voxels, rows, 1), stepwise_voxels(run, value));
        assert_near_largest(info.name, fetch_rows(got->out, rows, 1), fetch(value.features), 1e-10);
    }
}

vxc_model *small_detector(void) {
    vxc_model *model = new_graph();
    vxc_node node = VXC_NODE_INIT(
        VXC_OP_DENSE, NULL, add_unary(model, VXC_OP_LAYER_NORM, add_conv(model, "input", CUBE(3, 1), 4)));
    for (int a = 0; a < 3; a++) node.extent[a] = 6, node.origin[a] = -3, node.fold[a] = a == 2;
    const vxc_kernel_shape window = {sizeof window,     VXC_REGION_PADDED, {3, 3, 1},
                                     VXC_EVERY_AXIS(1), VXC_EVERY_AXIS(1), .padding = {1, 1}};
    node = (vxc_node)VXC_NODE_INIT(VXC_OP_CONV, NULL, add_random(model, node, 0));
    node.shape = &window, node.output = VXC_OUTPUT_GRID, node.extent[0] = node.extent[1] = 6;
    const char *map = add_random(model, node, 8);
    vxc_center_decoder decoder = VXC_CENTER_DECODER_INIT;
    decoder.classes[0] = 8, decoder.max_kept = 30;
    node = (vxc_node)VXC_NODE_INIT(VXC_OP_CENTER_BOXES, NULL, map);
    node.other = map, node.decoder = &decoder;
    add_output(model, add_random(model, node, 0), VXC_PER_BOX);
    add_output(model, map, VXC_DENSE);
    return model;
}
