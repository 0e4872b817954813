/* The checks that all nodes share, around those of each op's row. Plans rely on them and repeat none. */
#include <stdlib.h>

#include "net/model/schema.h"
#include "net/nodes/op.h"

static vxc_status check_numbers(const vxc_node *node) {
    VXC_REQUIRE(isfinite(node->alpha), "alpha is %g, not finite", node->alpha);
    VXC_REQUIRE(isfinite(node->epsilon) && node->epsilon >= 0, "epsilon is %g, not finite and at least 0",
                node->epsilon);
    VXC_REQUIRE(node->groups > 0, "groups is %" PRId64 ", not positive", node->groups);
    return VXC_OK;
}

const char *vxc_describe_rows(vxc_output_rows rows) {
    static const char *const descriptions[] = {[VXC_PER_POINT] = "a row for each point",
                                               [VXC_PER_VOXEL] = "a row for each voxel",
                                               [VXC_PER_BATCH_ITEM] = "a row for each batch item",
                                               [VXC_DENSE] = "a row for each cell of a dense grid",
                                               [VXC_PER_BOX] = "a row for each box"};
    return descriptions[rows];
}

vxc_status vxc_model_find_value(const vxc_model *model, const char *field, const char **name,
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

/* Replaces *name with the model's own copy. */
static vxc_status find_tensor(const vxc_model *model, const char *field, bool required, const char **name) {
    VXC_REQUIRE(*name || !required, "%s is missing", field);
    if (!*name) return VXC_OK;
    const vxc_model_tensor *tensor = vxc_model_find(&model->tensors, *name);
    VXC_REQUIRE(tensor, "%s is \"%.255s\", which is no floating-point tensor of the model", field, *name);
    *name = tensor->name;
    return VXC_OK;
}

vxc_status vxc_op_check_vector(const vxc_op_check *c, const char *field, const char *name, int64_t channels) {
    if (!name) return VXC_OK;
    const vxc_model_tensor *tensor = vxc_model_find(&c->model->tensors, name);
    VXC_REQUIRE(tensor->values.rows == 1 && tensor->values.channels == channels,
                "%s \"%s\" is [%" PRId64 ", %" PRId64 "], not [1, %" PRId64 "]", field, name,
                tensor->values.rows, tensor->values.channels, channels);
    return VXC_OK;
}

vxc_status vxc_op_check_same_stride(const vxc_op_check *c) {
    const int32_t *here = c->out.tensor_stride, *there = c->other->tensor_stride;
    for (int a = 0; a < c->model->input.dims; a++)
        VXC_REQUIRE(here[a] == there[a], "the tensor stride on axis %d is %d here, but %d in \"%s\"", a,
                    here[a], there[a], c->node->other);
    return VXC_OK;
}

vxc_status vxc_op_check_target(const vxc_op_check *c) {
    VXC_REQUIRE(c->other->rows == VXC_PER_VOXEL, "the target \"%s\" has %s, and no set", c->node->other,
                vxc_describe_rows(c->other->rows));
    return VXC_OK;
}

vxc_status vxc_op_check_operand(const vxc_op_check *c) {
    if (c->other->rows == VXC_PER_BATCH_ITEM) return VXC_OK;
    VXC_REQUIRE(c->other->rows == c->out.rows, "\"%s\" has %s, but \"%s\" has %s", c->node->input,
                vxc_describe_rows(c->out.rows), c->node->other, vxc_describe_rows(c->other->rows));
    for (int a = 0; a < c->model->input.dims; a++)
        VXC_REQUIRE(c->out.extent[a] == c->other->extent[a],
                    "the extent on axis %d is %d in \"%s\", but %d in \"%s\"", a, c->out.extent[a],
                    c->node->input, c->other->extent[a], c->node->other);
    return c->out.rows == VXC_PER_VOXEL ? vxc_op_check_same_stride(c) : VXC_OK;
}

vxc_status vxc_model_check_values(vxc_model *model, const vxc_node *node) {
    const vxc_op_def *def = vxc_op_find(node->op);
    return def->check_values ? def->check_values(model, node) : VXC_OK;
}

/* Finds what the node names, and lets its op infer the result. */
static vxc_receptive_field receptive_field(const vxc_op_check *c, const char *name) {
    vxc_receptive_field field = c->in->field;
    const vxc_receptive_field other = c->other ? c->other->field : (vxc_receptive_field){0};
    for (int a = 0; a < VXC_MAX_DIMS; a++) {
        field.behind[a] = fmax(field.behind[a] + c->behind[a], other.behind[a]);
        field.ahead[a] = fmax(field.ahead[a] + c->ahead[a], other.ahead[a]);
    }
    if (!field.global) field.global = other.global;
    if (!field.global && c->is_global) field.global = name;
    return field;
}

static vxc_status infer(const vxc_op_def *def, vxc_node *node, vxc_op_check *c) {
    const unsigned keys = vxc_node_keys(node);
    VXC_TRY(vxc_model_find_value(c->model, "input", &node->input, &c->in));
    VXC_REQUIRE(!def->needs || def->needs >> c->in->rows & 1, "%s needs %s, but \"%s\" has %s", def->name,
                def->needs & VXC_NEEDS_SET    ? "a set"
                : def->needs & VXC_NEEDS_GRID ? "a dense grid"
                                              : "points",
                node->input, vxc_describe_rows(c->in->rows));
    if (keys & VXC_TAKES_OTHER) VXC_TRY(vxc_model_find_value(c->model, "other", &node->other, &c->other));
    VXC_REQUIRE(c->in->rows != VXC_PER_BOX && (!c->other || c->other->rows != VXC_PER_BOX),
                "it reads boxes, which can only be an output");
    VXC_TRY(find_tensor(c->model, "weights", false, &node->weights));
    VXC_TRY(find_tensor(c->model, "bias", false, &node->bias));
    VXC_TRY(find_tensor(c->model, "mean", keys & VXC_TAKES_STATISTICS, &node->mean));
    VXC_TRY(find_tensor(c->model, "variance", keys & VXC_TAKES_STATISTICS, &node->variance));
    VXC_TRY(find_tensor(c->model, "constant", keys & VXC_TAKES_CONSTANT, &node->constant));
    c->out = *c->in;
    if (def->check) VXC_TRY(def->check(c));
    return c->model->only_declared ? VXC_OK : vxc_model_check_values(c->model, node);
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

vxc_status vxc_model_check_node_count(int64_t count) {
    VXC_ENSURE(count <= VXC_MODEL_MAX_NODES, VXC_ERR_RANGE, "a model has at most %d nodes",
               VXC_MODEL_MAX_NODES);
    return VXC_OK;
}

vxc_status vxc_model_check_node(vxc_model *model, const vxc_node *given, vxc_model_node **out) {
    VXC_REQUIRE(strcmp(given->name, VXC_MODEL_INPUT_NAME) != 0, "the name is reserved");
    VXC_REQUIRE(!vxc_model_find(&model->nodes, given->name), "the model has a node of that name already");
    VXC_TRY(vxc_model_check_node_count(model->nodes.count + 1));
    const vxc_op_def *def = vxc_op_find(given->op);
    VXC_REQUIRE(def, "op is %d, no vxc_op", (int)given->op);
    vxc_node node = VXC_NODE_INIT(given->op, NULL, NULL);
    VXC_TRY(vxc_keys_copy(vxc_node_schema(given, model->input.dims), given, &node));
    VXC_TRY(check_numbers(&node));

    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    if (vxc_node_keys(&node) & VXC_TAKES_WINDOW) {
        VXC_REQUIRE(given->shape, "the kernel shape is missing");
        VXC_TRY(vxc_read_struct("shape", given->shape, &shape));
        node.shape = &shape;
    }
    vxc_center_decoder decoder = VXC_CENTER_DECODER_INIT;
    if (vxc_node_keys(&node) & VXC_TAKES_DECODER) {
        VXC_REQUIRE(given->decoder, "the decoder is missing");
        VXC_TRY(vxc_read_struct("decoder", given->decoder, &decoder));
        node.decoder = &decoder;
    }
    vxc_op_check c = {.model = model, .node = &node};
    VXC_TRY(infer(def, &node, &c));
    const vxc_model_node *last = model->nodes.count ? model->nodes.items[model->nodes.count - 1] : NULL;
    const int64_t offsets = (last ? last->offsets_so_far : 0) + c.volume;
    VXC_ENSURE(offsets <= VXC_MODEL_MAX_OFFSETS, VXC_ERR_RANGE,
               "the model's kernels have more than the limit of %d offsets in all", VXC_MODEL_MAX_OFFSETS);
    VXC_ENSURE(c.out.channels <= VXC_MODEL_MAX_CHANNELS, VXC_ERR_RANGE,
               "its %" PRId64 " channels are more than the limit of %d", c.out.channels,
               VXC_MODEL_MAX_CHANNELS);

    int64_t listed = shape.region == VXC_REGION_LIST ? shape.offset_count * model->input.dims : 0;
    vxc_model_node *ours = *out = calloc(1, sizeof *ours + (size_t)listed * sizeof *ours->offsets);
    VXC_REQUIRE_HOST_MEMORY(ours);
    node.name = memcpy(ours->name, given->name, strlen(given->name) + 1);
    node.channels = c.out.channels;
    ours->node = node;
    ours->value = c.out;
    ours->value.field = receptive_field(&c, node.name);
    ours->offsets_so_far = offsets;
    if (node.shape) copy_shape(&shape, model->input.dims, ours);
    if (node.decoder) ours->node.decoder = memcpy(&ours->decoder, &decoder, sizeof decoder);
    return VXC_OK;
}
