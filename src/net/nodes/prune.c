/* Pruning by a mask, or to the k best rows. */
#include "net/nodes/op.h"

static vxc_status check_prune(vxc_op_check *c) {
    VXC_REQUIRE(c->node->k >= 0 && c->node->k <= VXC_MAX_ROWS, "k is %" PRId64 ", not 0 to VXC_MAX_ROWS",
                c->node->k);
    VXC_REQUIRE(c->other->channels == 1, "\"%s\" has %" PRId64 " channels, but a mask or a score has one",
                c->node->other, c->other->channels);
    c->is_global = c->node->k > 0;
    return vxc_op_check_operand(c);
}

/* Nodes that prune one set by the same values give the same set. */
static vxc_status route_prune(vxc_op_route *r) {
    const vxc_resource kept = {
        .kind = VXC_SET_PRUNED, .from = r->in, .to = VXC_NONE, .selector = r->operand, .k = r->node->k};
    VXC_TRY(vxc_op_request_operand(r, r->in, r->other, &r->other_map));
    VXC_TRY(vxc_intern_resource(r->program, kept, r->node->name, &r->out));
    return vxc_op_request_operand(r, r->out, r->in, &r->map);
}

static vxc_status make_pruned(const vxc_op_make_set *m, vxc_coords **out) {
    const vxc_op_run *r = m->run;
    vxc_tensor mask = {0};
    VXC_TRY(vxc_tensor_alloc(r->ctx, r->in.rows, 1, VXC_U8, &mask));
    vxc_status status = vxc_private_select(r->ctx, m->from, (vxc_operand){&r->other, r->other_rowmap},
                                           r->step->node.k, &m->top_k, &mask);
    if (status == VXC_OK) status = vxc_coords_prune(m->from, &mask, m->limit, out, NULL);
    vxc_tensor_free(r->ctx, &mask);
    return status;
}

static vxc_status run_prune(const vxc_op_run *r) { return vxc_gather(r->ctx, r->rowmap, &r->in, &r->out); }

const vxc_op_def vxc_prune_ops[] = {
    {
        .op = VXC_OP_PRUNE,
        .name = "prune",
        .since = 2,
        .keys = VXC_TAKES_OTHER | VXC_TAKES_K,
        .needs = VXC_NEEDS_SET,
        .is_binary = true,
        .check = check_prune,
        .route = route_prune,
        .make_set = make_pruned,
        .run = run_prune,
    },
    {0},
};
