/* Arithmetic and concatenation of two values. */
#include "net/nodes/op.h"

static vxc_status check_combine(vxc_op_check *c) {
    const vxc_node *node = c->node;
    const vxc_model_value *a = c->in, *b = c->other;
    if (a->on_set && b->on_set) VXC_TRY(vxc_op_check_same_stride(c));
    const bool concatenate = node->combination == VXC_COMBINE_CONCATENATE;
    VXC_REQUIRE(concatenate || a->channels == b->channels,
                "\"%s\" has %" PRId64 " channels, but \"%s\" has %" PRId64, node->input, a->channels,
                node->other, b->channels);
    if (!a->on_set) c->out = *b;
    c->out.channels = concatenate ? a->channels + b->channels : a->channels;
    return VXC_OK;
}

static vxc_status route_operand(const vxc_op_route *r, int32_t set, int32_t *map) {
    if (set == r->out) return VXC_OK;
    return vxc_op_request(r, set == VXC_NONE ? VXC_ROWS_BY_BATCH : VXC_ROWS_BY_MATCH, r->out, set, NULL, map);
}

static vxc_status route_combine(vxc_op_route *r) {
    if (r->in == VXC_NONE)
        r->out = r->other;
    else if (r->other != VXC_NONE && r->other != r->in)
        VXC_TRY(vxc_op_request(r, VXC_SET_UNION, r->in, r->other, NULL, &r->out));
    VXC_TRY(route_operand(r, r->in, &r->map));
    return route_operand(r, r->other, &r->other_map);
}

static vxc_op_fusion fuse_combine(const vxc_node *node) {
    if (node->combination == VXC_COMBINE_ADD) return VXC_FUSED_AS_RESIDUAL;
    return node->combination == VXC_COMBINE_CONCATENATE ? VXC_FUSED_AS_COLUMNS : VXC_NOT_FUSED;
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
        .run = run_combine,
    },
    {0},
};
