#include "networks/layers.h"

#include <stdio.h>
#include <stdlib.h>

label numbered(const char *stem, int number) {
    label name;
    (void)snprintf(name.text, sizeof name.text, "%.64s%d", stem, number);
    return name;
}

static label child(const char *module, const char *part) {
    label name;
    (void)snprintf(name.text, sizeof name.text, "%.64s.%.24s", module, part);
    return name;
}

value builder_start(const vxc_model_input *input, weight_source source, builder *out) {
    *out = (builder){.source = source};
    out->status = vxc_model_create(input, &out->model);
    if (out->status != VXC_OK) return (value){0};
    out->dims = input->dims;
    return (value){"input", input->feature_count};
}

vxc_status builder_finish(builder *b, vxc_model **out) {
    *out = b->status == VXC_OK ? b->model : NULL;
    if (!*out) vxc_model_release(b->model);
    return b->status;
}

static value add_node(builder *b, vxc_node node) {
    if (b->status == VXC_OK) b->status = vxc_model_add_node(b->model, &node);
    /* The model's own copy of the name outlives the caller's. */
    if (b->status == VXC_OK)
        b->status = vxc_model_get_node(b->model, vxc_model_node_count(b->model) - 1, &node);
    return b->status == VXC_OK ? (value){node.name, node.channels} : (value){0};
}

static void add_tensor(builder *b, weight_request request, bool transpose) {
    if (b->status != VXC_OK) return;
    int64_t count = request.rows * request.channels;
    float *values = calloc((size_t)count + 1, (transpose ? 2 : 1) * sizeof *values);
    if (!values) {
        b->status = vxc_fail(VXC_ERR_NO_MEMORY, "no host memory for %s", request.key);
        return;
    }
    b->status = b->source.fill(b->source.state, &request, values);
    vxc_tensor tensor = vxc_tensor_view(values, request.rows, request.channels, VXC_F32);
    if (transpose) {
        for (int64_t i = 0; i < count; i++)
            values[count + i % request.channels * request.rows + i / request.channels] = values[i];
        tensor = vxc_tensor_view(values + count, request.channels, request.rows, VXC_F32);
    }
    if (b->status == VXC_OK) b->status = vxc_model_add_tensor(b->model, request.key, &tensor);
    free(values);
}

/* This and the next return the key. */
static label add_vector(builder *b, const char *module, const char *suffix, int64_t channels, double mean) {
    label key = child(module, suffix);
    add_tensor(b, (weight_request){key.text, 1, channels, mean, 0.05}, false);
    return key;
}

/* He's rule, for `present` offsets that have an input. */
static label add_kernel(builder *b, const char *module, int32_t size, double present, value in,
                        int64_t channels) {
    label key = child(module, "kernel");
    int64_t rows = in.channels;
    for (int a = 0; a < b->dims; a++) rows *= size;
    add_tensor(b, (weight_request){key.text, rows, channels, 0, sqrt(2 / (present * (double)in.channels))},
               false);
    return key;
}

value net_conv(builder *b, const char *module, value in, int64_t channels, int32_t size, int32_t stride) {
    /* Scans are surfaces, which fill about size^2 cells of a window. */
    label kernel = add_kernel(b, module, size, size * size, in, channels);
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(size, stride);
    vxc_node node = VXC_NODE_INIT(size == 1 && stride == 1 ? VXC_OP_LINEAR : VXC_OP_CONV, module, in.name);
    node.weights = kernel.text;
    node.shape = &shape;
    return add_node(b, node);
}

value net_upsampling(builder *b, const char *module, value in, int64_t channels, value target) {
    label kernel = add_kernel(b, module, 2, 1, in, channels);
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(2, 2);
    vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, module, in.name);
    node.weights = kernel.text;
    node.shape = &shape;
    node.transposed = 1;
    node.output = VXC_OUTPUT_TARGET;
    node.other = target.name;
    return add_node(b, node);
}

/* `gain` is the mean of made-up weights. */
static value add_batch_norm(builder *b, const char *module, value in, double gain) {
    label weight = add_vector(b, module, "bn.weight", in.channels, gain);
    label bias = add_vector(b, module, "bn.bias", in.channels, 0);
    label mean = add_vector(b, module, "bn.running_mean", in.channels, 0);
    label variance = add_vector(b, module, "bn.running_var", in.channels, 1);
    vxc_node node = VXC_NODE_INIT(VXC_OP_BATCH_NORM, module, in.name);
    node.weights = weight.text;
    node.bias = bias.text;
    node.mean = mean.text;
    node.variance = variance.text;
    return add_node(b, node);
}

value net_batch_norm_relu(builder *b, const char *module, value in) {
    return net_activation(b, child(module, "relu").text, add_batch_norm(b, module, in, 1),
                          VXC_ACTIVATION_RELU);
}

value net_instance_norm(builder *b, const char *module, value in) {
    label weight = add_vector(b, module, "weight", in.channels, 1);
    label bias = add_vector(b, module, "bias", in.channels, 0);
    vxc_node node = VXC_NODE_INIT(VXC_OP_INSTANCE_NORM, module, in.name);
    node.weights = weight.text;
    node.bias = bias.text;
    node.epsilon = 1e-8; /* MinkowskiEngine's */
    return add_node(b, node);
}

static value add_head(builder *b, const char *module, value in, int64_t channels, const char *weights) {
    label bias = add_vector(b, module, "bias", channels, 0);
    vxc_node node = VXC_NODE_INIT(VXC_OP_LINEAR, module, in.name);
    node.weights = weights;
    node.bias = bias.text;
    return add_node(b, node);
}

value net_conv_head(builder *b, const char *module, value in, int64_t channels) {
    label kernel = add_kernel(b, module, 1, 1, in, channels);
    return add_head(b, module, in, channels, kernel.text);
}

value net_linear_head(builder *b, const char *module, value in, int64_t channels) {
    label key = child(module, "weight");
    add_tensor(b, (weight_request){key.text, channels, in.channels, 0, sqrt(1 / (double)in.channels)}, true);
    return add_head(b, module, in, channels, key.text);
}

value net_activation(builder *b, const char *name, value in, vxc_activation activation) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_ACTIVATION, name, in.name);
    node.activation = activation;
    return add_node(b, node);
}

value net_combination(builder *b, const char *name, value in, value other, vxc_combination combination) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_COMBINE, name, in.name);
    node.other = other.name;
    node.combination = combination;
    return add_node(b, node);
}

value net_max_pool(builder *b, const char *name, value in, int32_t size) {
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(size, size);
    vxc_node node = VXC_NODE_INIT(VXC_OP_POOL, name, in.name);
    node.shape = &shape;
    node.reduction = VXC_REDUCE_MAX;
    return add_node(b, node);
}

value net_global_max_pool(builder *b, const char *name, value in) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_GLOBAL_POOL, name, in.name);
    node.reduction = VXC_REDUCE_MAX;
    return add_node(b, node);
}

/* Everything but the last ReLU. */
static value add_block(builder *b, const char *block, value in, int64_t channels, int32_t stride) {
    value x = net_conv(b, child(block, "conv1").text, in, channels, 3, stride);
    x = net_batch_norm_relu(b, child(block, "norm1").text, x);
    x = net_conv(b, child(block, "conv2").text, x, channels, 3, 1);
    x = add_batch_norm(b, child(block, "norm2").text, x, 0.25); /* or every block would double the variance */
    if (stride != 1 || in.channels != channels) {
        in = net_conv(b, child(block, "downsample.0").text, in, channels, 1, stride);
        in = add_batch_norm(b, child(block, "downsample.1").text, in, 1);
    }
    return net_combination(b, child(block, "sum").text, x, in, VXC_COMBINE_ADD);
}

value net_stage(builder *b, const char *module, value in, int64_t channels, int blocks, int32_t stride) {
    for (int i = 0; i < blocks; i++) {
        label block = child(module, numbered("", i).text);
        in = add_block(b, block.text, in, channels, i == 0 ? stride : 1);
        in = net_activation(b, i + 1 < blocks ? block.text : module, in, VXC_ACTIVATION_RELU);
    }
    return in;
}
