/* Convolutions and linear layers. */
#include "net/nodes/window.h"
#include "ops/plan_support.h"

static vxc_status check_weights(vxc_op_check *c, int64_t volume) {
    const vxc_node *node = c->node;
    VXC_REQUIRE(node->weights, "weights is missing");
    const vxc_model_tensor *weights = vxc_model_find(&c->model->tensors, node->weights);
    int64_t in = c->in->channels, out = weights->values.channels;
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
    c->out.channels = out;
    return vxc_op_check_vector(c, "bias", node->bias, out);
}

static vxc_status load_layer(const vxc_op_load *l, int64_t volume) {
    vxc_step *step = l->step;
    vxc_conv_options options = VXC_CONV_OPTIONS_INIT;
    options.allow_tf32 = l->options->allow_tf32;
    options.groups = step->node.groups;
    vxc_tensor weights = {0};
    vxc_status status = vxc_op_load_tensor(l, step->node.weights, l->options->dtype, &weights);
    if (status == VXC_OK) status = vxc_filter_create(l->ctx, &weights, volume, &options, &step->filter);
    vxc_tensor_free(l->ctx, &weights);
    VXC_TRY(status);
    if (step->fused.scale_bias != VXC_NONE) return VXC_OK; /* which folds the layer's bias into its own */
    return vxc_op_load_tensor(l, step->node.bias, vxc_op_vector_type(l), &step->bias);
}

static vxc_epilogue epilogue_of(const vxc_op_run *r) {
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    epilogue.scale = vxc_if_present(&r->step->scale);
    epilogue.bias = vxc_if_present(&r->step->bias);
    epilogue.residual = vxc_if_present(&r->other);
    epilogue.relu = r->step->relu;
    epilogue.negative_slope = r->step->negative_slope;
    return epilogue;
}

static vxc_status check_conv(vxc_op_check *c) {
    VXC_TRY(vxc_op_check_window(c, c->node->shape));
    return check_weights(c, c->volume);
}

static vxc_status route_conv(vxc_op_route *r) { return vxc_op_route_window(r, r->node->shape); }

static vxc_status load_conv(const vxc_op_load *l) {
    return load_layer(l, vxc_shape_volume(l->step->node.shape, l->dims));
}

static vxc_status run_conv(const vxc_op_run *r) {
    const vxc_epilogue epilogue = epilogue_of(r);
    return vxc_filter_apply(r->ctx, r->kmap, &r->in, r->step->filter, &epilogue, &r->out);
}

static vxc_status check_linear(vxc_op_check *c) { return check_weights(c, 1); }

static vxc_status load_linear(const vxc_op_load *l) { return load_layer(l, 1); }

static vxc_status run_linear(const vxc_op_run *r) {
    const vxc_epilogue epilogue = epilogue_of(r);
    return vxc_private_apply_by_row(r->ctx, r->set, &r->in, r->step->filter, &epilogue, &r->out);
}

const vxc_op_def vxc_conv_ops[] = {
    {
        .op = VXC_OP_CONV,
        .name = "conv",
        .since = 1,
        .keys = VXC_TAKES_WINDOW | VXC_TAKES_GROUPS | VXC_TAKES_WEIGHTS,
        .more_keys = vxc_op_window_keys,
        .needs = VXC_NEEDS_SET | VXC_NEEDS_GRID,
        .has_epilogue = true,
        .check = check_conv,
        .route = route_conv,
        .load = load_conv,
        .run = run_conv,
    },
    {
        .op = VXC_OP_LINEAR,
        .name = "linear",
        .since = 1,
        .keys = VXC_TAKES_WEIGHTS,
        .has_epilogue = true,
        .check = check_linear,
        .load = load_linear,
        .run = run_linear,
    },
    {0},
};
