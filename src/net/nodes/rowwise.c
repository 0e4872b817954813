/* Functions of single elements and of single rows, and ranges of channels. */
#include "net/nodes/op.h"

static unsigned elementwise_keys(const vxc_node *node) {
    if (vxc_kind_of(node->function) != VXC_BINARY) return 0;
    return VXC_TAKES_REVERSED | (node->constant ? VXC_TAKES_CONSTANT : VXC_TAKES_OTHER);
}

static vxc_status check_elementwise(vxc_op_check *c) {
    const vxc_node *node = c->node;
    const vxc_function_kind kind = vxc_kind_of(node->function);
    VXC_REQUIRE(kind == VXC_UNARY || kind == VXC_BINARY, "its function is one for the op \"along_channels\"");
    if (kind == VXC_UNARY) return VXC_OK;
    const vxc_model_tensor *constant = c->other ? NULL : vxc_model_find(&c->model->tensors, node->constant);
    VXC_REQUIRE(constant || c->other, "it has no second argument");
    const int64_t ours = c->in->channels, theirs = constant ? constant->values.channels : c->other->channels;
    VXC_TRY(constant ? vxc_op_check_vector(c, "constant", node->constant, theirs) : vxc_op_check_operand(c));
    VXC_REQUIRE(ours == theirs || ours == 1 || theirs == 1,
                "\"%s\" has %" PRId64 " channels, but \"%s\" has %" PRId64, node->input, ours,
                constant ? node->constant : node->other, theirs);
    c->out.channels = vxc_max(ours, theirs);
    return VXC_OK;
}

static vxc_status route_elementwise(vxc_op_route *r) {
    return r->node->other ? vxc_op_request_operand(r, r->in, r->other, &r->other_map) : VXC_OK;
}

static bool link_function(const vxc_node *node, vxc_link *link) {
    *link = (vxc_link){.function = node->function,
                       .reversed = node->reversed,
                       .is_constant = node->constant != NULL,
                       .alpha = node->alpha,
                       .epsilon = node->epsilon};
    return true;
}

static vxc_status load_constant(const vxc_op_load *l, const vxc_node *node, vxc_link *link) {
    return vxc_op_load_tensor(l, node->constant, vxc_op_vector_type(l), &link->operand);
}

static unsigned along_channels_keys(const vxc_node *node) {
    if (node->function == VXC_FUNCTION_NORMALIZE) return VXC_TAKES_ALPHA | VXC_TAKES_EPSILON;
    return node->function == VXC_FUNCTION_NORM ? VXC_TAKES_ALPHA : 0;
}

static vxc_status check_along_channels(vxc_op_check *c) {
    const vxc_function_kind kind = vxc_kind_of(c->node->function);
    VXC_REQUIRE(kind == VXC_TO_ONE_CHANNEL || kind == VXC_TO_EACH_CHANNEL,
                "its function is one for the op \"elementwise\"");
    VXC_REQUIRE(!along_channels_keys(c->node) || c->node->alpha > 0,
                "alpha, the order of the norm, is %g, not positive", c->node->alpha);
    if (kind == VXC_TO_ONE_CHANNEL) c->out.channels = 1;
    return VXC_OK;
}

static vxc_status run_along_channels(const vxc_op_run *r) {
    vxc_link link;
    link_function(&r->step->node, &link);
    return vxc_private_compute_rows(r->ctx, r->set, &link, 1, &r->in, &r->out);
}

static vxc_status check_narrow(vxc_op_check *c) {
    const int64_t start = c->node->start, length = c->node->length;
    VXC_REQUIRE(start >= 0 && length > 0 && length <= c->in->channels - start,
                "start is %" PRId64 " and length %" PRId64 ", but \"%s\" has %" PRId64 " channels", start,
                length, c->node->input, c->in->channels);
    c->out.channels = length;
    return VXC_OK;
}

static vxc_status run_narrow(const vxc_op_run *r) {
    const vxc_tensor part = vxc_tensor_columns(r->in, r->step->node.start, r->step->node.length);
    return vxc_private_copy_rows(r->ctx, r->set, NULL, &part, &r->out);
}

const vxc_op_def vxc_rowwise_ops[] = {
    {
        .op = VXC_OP_ELEMENTWISE,
        .name = "elementwise",
        .since = 2,
        .keys = VXC_TAKES_FUNCTION,
        .more_keys = elementwise_keys,
        .is_binary = true,
        .check = check_elementwise,
        .route = route_elementwise,
        .link = link_function,
        .load_link = load_constant,
    },
    {
        .op = VXC_OP_ALONG_CHANNELS,
        .name = "along_channels",
        .since = 2,
        .keys = VXC_TAKES_FUNCTION,
        .more_keys = along_channels_keys,
        .check = check_along_channels,
        .run = run_along_channels,
    },
    {
        .op = VXC_OP_NARROW,
        .name = "narrow",
        .since = 2,
        .keys = VXC_TAKES_RANGE,
        .check = check_narrow,
        .run = run_narrow,
    },
    {0},
};
