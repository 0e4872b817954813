/* Everything that can be known of a node without data. Plans rely on these checks and repeat none. */
#include <stdlib.h>
#include <voxconv/pool.h>

#include "net/model.h"

static const struct {
    const char *name;
    unsigned fields;
    bool needs_set;
} ops[] = {
    [VXC_OP_CONV] = {"conv", VXC_FIELD_WINDOW | VXC_FIELD_GROUPS | VXC_FIELD_WEIGHTS, true},
    [VXC_OP_LINEAR] = {"linear", VXC_FIELD_WEIGHTS, false},
    [VXC_OP_BATCH_NORM] = {"batch_norm", VXC_FIELD_WEIGHTS | VXC_FIELD_STATISTICS | VXC_FIELD_EPSILON, false},
    [VXC_OP_INSTANCE_NORM] = {"instance_norm", VXC_FIELD_WEIGHTS | VXC_FIELD_EPSILON, true},
    [VXC_OP_ACTIVATION] = {"activation", VXC_FIELD_ACTIVATION, false},
    [VXC_OP_POOL] = {"pool", VXC_FIELD_WINDOW | VXC_FIELD_REDUCTION, true},
    [VXC_OP_GLOBAL_POOL] = {"global_pool", VXC_FIELD_REDUCTION, true},
    [VXC_OP_COMBINE] = {"combine", VXC_FIELD_OTHER | VXC_FIELD_COMBINATION, false},
};

const char *vxc_op_name(vxc_op op) { return (uint32_t)op <= VXC_OP_COMBINE ? ops[op].name : "unknown op"; }

unsigned vxc_node_fields(const vxc_node *node) {
    unsigned fields = ops[node->op].fields;
    if (fields & VXC_FIELD_WINDOW && node->output == VXC_OUTPUT_TARGET) fields |= VXC_FIELD_OTHER;
    if (fields & VXC_FIELD_ACTIVATION &&
        (node->activation == VXC_ACTIVATION_LEAKY_RELU || node->activation == VXC_ACTIVATION_ELU))
        fields |= VXC_FIELD_ALPHA;
    return fields;
}

/* Copies the fields that the op uses. The names are still the caller's. */
static void copy_used(const vxc_node *given, vxc_node *node) {
    unsigned fields = vxc_node_fields(given);
    if (fields & VXC_FIELD_OTHER) node->other = given->other;
    if (fields & VXC_FIELD_WEIGHTS) {
        node->weights = given->weights;
        node->bias = given->bias;
    }
    if (fields & VXC_FIELD_STATISTICS) {
        node->mean = given->mean;
        node->variance = given->variance;
    }
    if (fields & VXC_FIELD_WINDOW) {
        node->transposed = given->transposed != 0;
        node->output = given->output;
    }
    if (fields & VXC_FIELD_ACTIVATION) node->activation = given->activation;
    if (fields & VXC_FIELD_ALPHA) node->alpha = given->alpha;
    if (fields & VXC_FIELD_REDUCTION) node->reduction = given->reduction;
    if (fields & VXC_FIELD_COMBINATION) node->combination = given->combination;
    if (fields & VXC_FIELD_GROUPS) node->groups = given->groups;
    if (fields & VXC_FIELD_EPSILON) node->epsilon = given->epsilon;
}

#define REQUIRE_ENUM(node, field, last, type)                                                                \
    VXC_REQUIRE((uint32_t)(node)->field <= (last), #field " is %d, no " #type, (int)(node)->field)

static vxc_status check_parameters(const vxc_node *node) {
    REQUIRE_ENUM(node, output, VXC_OUTPUT_TARGET, vxc_output_rule);
    REQUIRE_ENUM(node, activation, VXC_ACTIVATION_SIGMOID, vxc_activation);
    REQUIRE_ENUM(node, reduction, VXC_REDUCE_MAX, vxc_reduction);
    REQUIRE_ENUM(node, combination, VXC_COMBINE_CONCATENATE, vxc_combination);
    VXC_REQUIRE(isfinite(node->alpha), "alpha is %g, not finite", node->alpha);
    VXC_REQUIRE(isfinite(node->epsilon) && node->epsilon >= 0, "epsilon is %g, not finite and at least 0",
                node->epsilon);
    VXC_REQUIRE(node->groups > 0, "groups is %" PRId64 ", not positive", node->groups);
    return VXC_OK;
}

/* This and the next replace *name with the model's own copy. */
static vxc_status find_value(const vxc_model *model, const char *field, const char **name,
                             const vxc_model_value **value) {
    VXC_REQUIRE(*name, "%s is missing", field);
    if (strcmp(*name, VXC_MODEL_INPUT_NAME) == 0) {
        *name = VXC_MODEL_INPUT_NAME;
        *value = &model->input_value;
        return VXC_OK;
    }
    const vxc_model_node *source = vxc_model_find(&model->nodes, *name);
    VXC_REQUIRE(source, "%s is \"%.255s\", which is no earlier node", field, *name);
    *name = source->name;
    *value = &source->value;
    return VXC_OK;
}

static vxc_status find_tensor(const vxc_model *model, const char *field, const char **name,
                              const vxc_model_tensor **tensor) {
    VXC_REQUIRE(*name, "%s is missing", field);
    *tensor = vxc_model_find(&model->tensors, *name);
    VXC_REQUIRE(*tensor, "%s is \"%.255s\", which is no floating-point tensor of the model", field, *name);
    *name = (*tensor)->name;
    return VXC_OK;
}

static vxc_status find_vector(const vxc_model *model, const char *field, const char **name,
                              int64_t channels) {
    const vxc_model_tensor *tensor = NULL;
    VXC_TRY(find_tensor(model, field, name, &tensor));
    VXC_REQUIRE(tensor->values.rows == 1 && tensor->values.channels == channels,
                "%s \"%s\" is [%" PRId64 ", %" PRId64 "], not [1, %" PRId64 "]", field, *name,
                tensor->values.rows, tensor->values.channels, channels);
    return VXC_OK;
}

static vxc_status check_weights(const vxc_model *model, vxc_node *node, int64_t volume,
                                vxc_model_value *value) {
    const vxc_model_tensor *weights = NULL;
    VXC_TRY(find_tensor(model, "weights", &node->weights, &weights));
    int64_t in = value->channels, out = weights->values.channels;
    VXC_REQUIRE(in % node->groups == 0 && out % node->groups == 0,
                "%" PRId64 " groups do not divide the %" PRId64 " input channels and the %" PRId64
                " output channels of weights \"%s\"",
                node->groups, in, out, node->weights);
    VXC_REQUIRE(!weights->volume || weights->volume == volume,
                "weights \"%s\" has %" PRId64 " offsets on its first axis, but the kernel has %" PRId64,
                node->weights, weights->volume, volume);
    VXC_REQUIRE(
        weights->values.rows == volume * (in / node->groups),
        "weights \"%s\" has %" PRId64 " rows, not %" PRId64 " offsets times %" PRId64 " input channels%s",
        node->weights, weights->values.rows, volume, in / node->groups, node->groups > 1 ? " a group" : "");
    value->channels = out;
    return node->bias ? find_vector(model, "bias", &node->bias, out) : VXC_OK;
}

vxc_status vxc_model_check_variance(vxc_model *model, const vxc_node *node) {
    const vxc_model_tensor *variance =
        node->variance ? vxc_model_find(&model->tensors, node->variance) : NULL;
    if (!variance || !variance->values.data) return VXC_OK;
    int64_t bad = -1;
    VXC_TRY(vxc_model_find_bad_value(model, &variance->values, -node->epsilon, &bad));
    VXC_REQUIRE(bad < 0, "element %" PRId64 " of variance \"%s\", plus epsilon, is not positive", bad,
                node->variance);
    return VXC_OK;
}

static vxc_status check_norm(vxc_model *model, vxc_node *node, int64_t channels) {
    if (node->weights) VXC_TRY(find_vector(model, "weights", &node->weights, channels));
    if (node->bias) VXC_TRY(find_vector(model, "bias", &node->bias, channels));
    if (node->op == VXC_OP_INSTANCE_NORM) {
        VXC_REQUIRE(node->epsilon > 0, "epsilon is 0, as is the variance of an item with one voxel");
        return VXC_OK;
    }
    VXC_TRY(find_vector(model, "mean", &node->mean, channels));
    VXC_TRY(find_vector(model, "variance", &node->variance, channels));
    return vxc_model_check_variance(model, node);
}

static vxc_status check_same_stride(const vxc_model *model, const vxc_model_value *value, const char *name,
                                    const vxc_model_value *other) {
    for (int a = 0; a < model->input.dims; a++)
        VXC_REQUIRE(value->tensor_stride[a] == other->tensor_stride[a],
                    "the tensor stride on axis %d is %d here, but %d in \"%s\"", a, value->tensor_stride[a],
                    other->tensor_stride[a], name);
    return VXC_OK;
}

/* Runs the window on an empty set, and moves `value` to the tensor stride that results. */
static vxc_status try_window(vxc_model *model, const vxc_kernel_shape *shape, bool transposed,
                             vxc_model_value *value, int64_t *volume) {
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    memcpy(options.tensor_stride, value->tensor_stride, sizeof options.tensor_stride);
    vxc_tensor no_rows = vxc_tensor_view(NULL, 0, 1 + model->input.dims, VXC_I32);
    vxc_coords *in = NULL, *out = NULL;
    vxc_kmap *map = NULL;
    vxc_coords_info info = VXC_COORDS_INFO_INIT;
    vxc_status status = vxc_coords_create(model->manager, &no_rows, &options, &in);
    if (status == VXC_OK) status = (transposed ? vxc_coords_generate : vxc_coords_expand)(in, shape, 0, &out);
    if (status == VXC_OK)
        status = (transposed ? vxc_kmap_create_transposed : vxc_kmap_create)(in, out, shape, &map);
    if (status == VXC_OK) status = vxc_coords_get_info(out, &info);
    if (status == VXC_OK) {
        *volume = vxc_kmap_volume(map);
        memcpy(value->tensor_stride, info.tensor_stride, (size_t)info.dims * sizeof *info.tensor_stride);
    }
    vxc_kmap_release(map);
    vxc_coords_release(out);
    vxc_coords_release(in);
    return status;
}

/* Leaves defaults in whatever the engine would ignore, so that equal kernels compare equal. */
static void copy_shape(const vxc_kernel_shape *given, int32_t dims, vxc_model_node *to) {
    vxc_kernel_shape *shape = &to->shape;
    *shape = (vxc_kernel_shape)VXC_KERNEL_SHAPE_INIT(1, 1);
    size_t axes = (size_t)dims * sizeof(int32_t);
    shape->region = given->region;
    memcpy(shape->stride, given->stride, axes);
    memcpy(shape->dilation, given->dilation, axes);
    memcpy(shape->padding, given->padding, axes);
    memcpy(shape->extent, given->extent, axes);
    if (given->region == VXC_REGION_LIST) {
        shape->offset_count = given->offset_count;
        shape->offsets = memcpy(to->offsets, given->offsets, (size_t)given->offset_count * axes);
    } else {
        memcpy(shape->size, given->size, axes);
    }
    to->node.shape = shape;
}

static vxc_status check_window(vxc_model *model, const vxc_node *node, const vxc_kernel_shape *shape,
                               const vxc_model_value *target, vxc_model_value *value, int64_t *volume) {
    VXC_REQUIRE(!node->transposed || node->output != VXC_OUTPUT_STRIDED,
                "a transposed node's output must be a target or the reached set, not the strided one");
    vxc_kernel_shape window = *shape;
    if (node->op == VXC_OP_POOL) VXC_TRY(vxc_pool_window(&window, model->input.dims));
    VXC_TRY(try_window(model, &window, node->transposed, value, volume));
    if (!target) return VXC_OK;
    VXC_REQUIRE(target->on_set, "the target \"%s\" has a row for each batch item, and no set", node->other);
    return check_same_stride(model, value, node->other, target);
}

static vxc_status check_combine(const vxc_model *model, const vxc_node *node, const vxc_model_value *other,
                                vxc_model_value *value) {
    if (value->on_set && other->on_set) VXC_TRY(check_same_stride(model, value, node->other, other));
    bool concatenate = node->combination == VXC_COMBINE_CONCATENATE;
    int64_t channels = value->channels;
    VXC_REQUIRE(concatenate || channels == other->channels,
                "\"%s\" has %" PRId64 " channels, but \"%s\" has %" PRId64, node->input, channels,
                node->other, other->channels);
    if (!value->on_set) *value = *other;
    value->channels = concatenate ? channels + other->channels : channels;
    return VXC_OK;
}

static vxc_status infer(vxc_model *model, vxc_node *node, const vxc_kernel_shape *shape,
                        vxc_model_value *value, int64_t *volume) {
    unsigned fields = vxc_node_fields(node);
    const vxc_model_value *input = NULL, *other = NULL;
    VXC_TRY(find_value(model, "input", &node->input, &input));
    VXC_REQUIRE(input->on_set || !ops[node->op].needs_set,
                "%s needs a set, but \"%s\" has a row for each batch item", ops[node->op].name, node->input);
    if (fields & VXC_FIELD_OTHER) VXC_TRY(find_value(model, "other", &node->other, &other));
    *value = *input;
    if (fields & VXC_FIELD_WINDOW) VXC_TRY(check_window(model, node, shape, other, value, volume));
    switch (node->op) {
    case VXC_OP_CONV:
    case VXC_OP_LINEAR: return check_weights(model, node, *volume, value);
    case VXC_OP_BATCH_NORM:
    case VXC_OP_INSTANCE_NORM: return check_norm(model, node, value->channels);
    case VXC_OP_GLOBAL_POOL: value->on_set = false; return VXC_OK;
    default: return other && node->op == VXC_OP_COMBINE ? check_combine(model, node, other, value) : VXC_OK;
    }
}

vxc_status vxc_model_check_node_count(int64_t count) {
    VXC_ENSURE(count <= VXC_MODEL_MAX_NODES, VXC_ERR_RANGE, "a model has at most %d nodes",
               VXC_MODEL_MAX_NODES);
    return VXC_OK;
}

vxc_status vxc_model_check_node(vxc_model *model, const vxc_node *given, vxc_model_node **out) {
    VXC_REQUIRE(strcmp(given->name, VXC_MODEL_INPUT_NAME) != 0, "the name is reserved");
    VXC_REQUIRE(!vxc_model_find(&model->nodes, given->name), "the model has a node of that name already");
    VXC_TRY(vxc_model_check_node_count(model->nodes.count + 1));
    REQUIRE_ENUM(given, op, VXC_OP_COMBINE, vxc_op);
    vxc_node node = VXC_NODE_INIT(given->op, NULL, given->input);
    copy_used(given, &node);
    VXC_TRY(check_parameters(&node));

    bool windowed = vxc_node_fields(&node) & VXC_FIELD_WINDOW;
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    VXC_REQUIRE(!windowed || given->shape, "the kernel shape is missing");
    if (windowed) VXC_TRY(vxc_read_struct("shape", given->shape, &shape));
    vxc_model_value value;
    int64_t volume = 1;
    VXC_TRY(infer(model, &node, &shape, &value, &volume));
    const vxc_model_node *last = model->nodes.count ? model->nodes.items[model->nodes.count - 1] : NULL;
    const int64_t offsets = (last ? last->offsets_so_far : 0) + (windowed ? volume : 0);
    VXC_ENSURE(offsets <= VXC_MODEL_MAX_OFFSETS, VXC_ERR_RANGE,
               "the model's kernels have more than the limit of %d offsets in all", VXC_MODEL_MAX_OFFSETS);
    VXC_ENSURE(value.channels <= VXC_MODEL_MAX_CHANNELS, VXC_ERR_RANGE,
               "its %" PRId64 " channels are more than the limit of %d", value.channels,
               VXC_MODEL_MAX_CHANNELS);

    int64_t listed = shape.region == VXC_REGION_LIST ? shape.offset_count * model->input.dims : 0;
    vxc_model_node *ours = *out = calloc(1, sizeof *ours + (size_t)listed * sizeof *ours->offsets);
    VXC_REQUIRE_HOST_MEMORY(ours);
    node.name = memcpy(ours->name, given->name, strlen(given->name) + 1);
    node.channels = value.channels;
    ours->node = node;
    ours->value = value;
    ours->offsets_so_far = offsets;
    if (windowed) copy_shape(&shape, model->input.dims, ours);
    return VXC_OK;
}
