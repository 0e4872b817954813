/* Arithmetic and concatenation of two values. */
#include "net/nodes/op.h"

static vxc_status check_combine(vxc_op_check *c) {
    const vxc_node *node = c->node;
    const vxc_model_value *a = c->in, *b = c->other;
    if (a->rows == VXC_PER_BATCH_ITEM) c->out = *b;
    VXC_TRY(vxc_op_check_operand(c));
    const bool concatenate = node->combination == VXC_COMBINE_CONCATENATE;
    VXC_REQUIRE(concatenate || a->channels == b->channels,
                "\"%s\" has %" PRId64 " channels, but \"%s\" has %" PRId64, node->input, a->channels,
                node->other, b->channels);
    c->out.channels = concatenate ? a->channels + b->channels : a->channels;
    return VXC_OK;
}

static vxc_status route_combine(vxc_op_route *r) {
    if (r->in == VXC_NONE)
        r->out = r->other;
    else if (r->other != VXC_NONE && r->other != r->in)
        VXC_TRY(vxc_op_request(r, VXC_SET_UNION, r->in, r->other, NULL, &r->out));
    VXC_TRY(vxc_op_request_operand(r, r->out, r->in, &r->map));
    return vxc_op_request_operand(r, r->out, r->other, &r->other_map);
}

static vxc_op_fusion fuse_combine(const vxc_node *node) {
    if (node->combination == VXC_COMBINE_ADD) return VXC_FUSED_AS_RESIDUAL;
    return node->combination == VXC_COMBINE_CONCATENATE ? VXC_FUSED_AS_COLUMNS : VXC_NOT_FUSED;
}

static bool link_combine(const vxc_node *node, vxc_link *link) {
    link->function = node->combination == VXC_COMBINE_ADD        ? VXC_FUNCTION_ADD
                     : node->combination == VXC_COMBINE_SUBTRACT ? VXC_FUNCTION_SUBTRACT
                                                                 : VXC_FUNCTION_MULTIPLY;
    return node->combination != VXC_COMBINE_CONCATENATE;
}

static vxc_status run_combine(const vxc_op_run *r) {
    return vxc_combine(r->ctx, r->set, r->step->node.combination, (vxc_operand){&r->in, r->rowmap},
                       (vxc_operand){&r->other, r->other_rowmap}, &r->out);
}

const vxc_op_def vxc_combine_ops[] = {
    {
        .op = VXC_OP_COMBINE,
        .name = "combine",
        .since = 1,
        .keys = VXC_TAKES_OTHER | VXC_TAKES_COMBINATION,
        .is_binary = true,
        .check = check_combine,
        .route = route_combine,
        .fusion = fuse_combine,
        .link = link_combine,
        .run = run_combine,
    },
    {0},
};
