/* Activation functions. */
#include "net/nodes/op.h"

static unsigned activation_keys(const vxc_node *node) {
    const bool has_alpha =
        node->activation == VXC_ACTIVATION_LEAKY_RELU || node->activation == VXC_ACTIVATION_ELU;
    return has_alpha ? VXC_TAKES_ALPHA : 0;
}

static vxc_op_fusion fuse_activation(const vxc_node *node) {
    const bool is_relu =
        node->activation == VXC_ACTIVATION_RELU || node->activation == VXC_ACTIVATION_LEAKY_RELU;
    return is_relu ? VXC_FUSED_AS_RELU : VXC_NOT_FUSED;
}

static vxc_status fold_activation(const vxc_op_load *l, const vxc_node *node) {
    l->step->relu = true;
    l->step->negative_slope = node->activation == VXC_ACTIVATION_LEAKY_RELU ? node->alpha : 0;
    return VXC_OK;
}

static bool link_activation(const vxc_node *node, vxc_link *link) {
    *link = (vxc_link){.kind = VXC_LINK_ACTIVATION, .activation = node->activation, .alpha = node->alpha};
    return true;
}

static vxc_status run_activation(const vxc_op_run *r) {
    const vxc_node *node = &r->step->node;
    return vxc_activation_forward(r->ctx, r->set, node->activation, node->alpha, &r->in, &r->out);
}

const vxc_op_def vxc_activation_ops[] = {
    {
        .op = VXC_OP_ACTIVATION,
        .name = "activation",
        .since = 1,
        .keys = VXC_TAKES_ACTIVATION,
        .more_keys = activation_keys,
        .fusion = fuse_activation,
        .link = link_activation,
        .fold = fold_activation,
        .run = run_activation,
    },
    {0},
};
