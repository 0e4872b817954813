/* The calls that compute features. */
#include "binding.h"

VXP_FUNCTION(gather) {
    vxp_call call = vxp_open(module, args, count);
    vxc_rowmap *map = vxp_object(&call, VXP_ROWMAP);
    const vxc_tensor *in = vxp_input(&call);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_gather(call.ctx, map, in, out)));
}

/* Along a kernel map or a row map, as `kind` says. */
static PyObject *reduce_along(vxp_call call, vxp_kind kind, bool backward) {
    void *map = vxp_object(&call, kind);
    vxc_reduction reduction = (vxc_reduction)vxp_int32(&call);
    const vxc_tensor *in = vxp_input(&call);
    const vxc_tensor *grad_out = backward ? vxp_input(&call) : NULL;
    const vxc_tensor *out = vxp_output(&call);
    vxc_context *ctx = call.ctx;
    if (kind == VXP_KMAP)
        return vxp_none_if(VXP_RUN(&call, backward ? vxc_pool_backward(ctx, map, reduction, in, grad_out, out)
                                                   : vxc_pool_forward(ctx, map, reduction, in, out)));
    return vxp_none_if(VXP_RUN(&call, backward ? vxc_reduce_backward(ctx, map, reduction, in, grad_out, out)
                                               : vxc_reduce(ctx, map, reduction, in, out)));
}

VXP_FUNCTION(reduce) { return reduce_along(vxp_open(module, args, count), VXP_ROWMAP, false); }

VXP_FUNCTION(reduce_backward) { return reduce_along(vxp_open(module, args, count), VXP_ROWMAP, true); }

VXP_FUNCTION(pool_forward) { return reduce_along(vxp_open(module, args, count), VXP_KMAP, false); }

VXP_FUNCTION(pool_backward) { return reduce_along(vxp_open(module, args, count), VXP_KMAP, true); }

static vxc_operand read_operand(vxp_call *call) {
    vxc_operand operand = {vxp_input(call), NULL};
    operand.map = vxp_object_or_none(call, VXP_ROWMAP);
    return operand;
}

static PyObject *combine_operands(vxp_call call, bool backward) {
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    vxc_combination how = (vxc_combination)vxp_int32(&call);
    vxc_operand a = read_operand(&call);
    vxc_operand b = read_operand(&call);
    const vxc_tensor *out = backward ? vxp_input(&call) : vxp_output(&call);
    if (!backward) return vxp_none_if(VXP_RUN(&call, vxc_combine(ctx, NULL, how, a, b, out)));
    const vxc_tensor *grad_a = vxp_output(&call);
    const vxc_tensor *grad_b = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_combine_backward(ctx, NULL, how, a, b, out, grad_a, grad_b)));
}

VXP_FUNCTION(combine) { return combine_operands(vxp_open(module, args, count), false); }

VXP_FUNCTION(combine_backward) { return combine_operands(vxp_open(module, args, count), true); }

/* The arguments that both directions of a convolution start with. */
typedef struct layer {
    vxc_kmap *map;                  /* NULL for a linear layer */
    vxc_rowmap *in_rows, *out_rows; /* NULL but for repeated coordinates */
    const vxc_tensor *in, *weights;
    vxc_conv_options options;
} layer;

static layer read_layer(vxp_call *call) {
    layer read = {.options = VXC_CONV_OPTIONS_INIT};
    if (vxp_next_is(call, VXP_CONTEXT)) {
        vxp_object(call, VXP_CONTEXT);
    } else {
        read.map = vxp_object(call, VXP_KMAP);
    }
    read.in_rows = vxp_object_or_none(call, VXP_ROWMAP);
    read.out_rows = vxp_object_or_none(call, VXP_ROWMAP);
    read.in = vxp_input(call);
    read.weights = vxp_input(call);
    read.options.groups = vxp_int64(call);
    read.options.allow_tf32 = vxp_int32(call);
    return read;
}

VXP_FUNCTION(conv_forward) {
    vxp_call call = vxp_open(module, args, count);
    layer l = read_layer(&call);
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    epilogue.bias = vxp_row(&call);
    const vxc_tensor *out = vxp_output(&call);
    if (l.in_rows || l.out_rows)
        return vxp_none_if(
            VXP_RUN(&call, vxc_conv_forward_repeated(call.ctx, l.map, l.in_rows, l.out_rows, l.in, l.weights,
                                                     &l.options, epilogue.bias, out)));
    return vxp_none_if(VXP_RUN(
        &call, l.map ? vxc_conv_forward(call.ctx, l.map, l.in, l.weights, &l.options, &epilogue, out)
                     : vxc_linear_forward(call.ctx, NULL, l.in, l.weights, &l.options, &epilogue, out)));
}

VXP_FUNCTION(conv_backward) {
    vxp_call call = vxp_open(module, args, count);
    layer l = read_layer(&call);
    const vxc_tensor *grad_out = vxp_input(&call);
    vxc_conv_gradients to = VXC_CONV_GRADIENTS_INIT;
    to.in = vxp_output(&call);
    to.weights = vxp_output(&call);
    to.bias = vxp_row(&call);
    const vxc_tensor *addend = vxp_input(&call);
    if (l.in_rows || l.out_rows) /* which takes no addend */
        return vxp_none_if(
            VXP_RUN(&call, vxc_conv_backward_repeated(call.ctx, l.map, l.in_rows, l.out_rows, l.in, l.weights,
                                                      &l.options, grad_out, &to)));
    if (addend)
        return vxp_none_if(VXP_RUN(
            &call, vxc_layer_backward(call.ctx, l.map, l.in, l.weights, &l.options, grad_out, &to, addend)));
    return vxp_none_if(VXP_RUN(
        &call, l.map ? vxc_conv_backward(call.ctx, l.map, l.in, l.weights, &l.options, grad_out, &to)
                     : vxc_linear_backward(call.ctx, NULL, l.in, l.weights, &l.options, grad_out, &to)));
}

/* The arguments that every call of batch norm starts with. */
typedef struct batch_norm {
    const vxc_tensor *in;
    vxc_norm norm;
    vxc_norm_fusion fusion;
} batch_norm;

static batch_norm read_batch_norm(vxp_call *call, bool fused) {
    batch_norm read = {.norm = VXC_NORM_INIT, .fusion = VXC_NORM_FUSION_INIT};
    vxp_object(call, VXP_CONTEXT);
    read.in = vxp_input(call);
    read.norm.running_mean = vxp_row(call);
    read.norm.running_variance = vxp_row(call);
    read.norm.weight = vxp_row(call);
    read.norm.bias = vxp_row(call);
    read.norm.epsilon = vxp_double(call);
    if (!fused) return read;
    read.norm.training = vxp_int64(call);
    read.fusion.relu = vxp_int64(call);
    read.fusion.statistics = vxp_output(call);
    return read;
}

VXP_FUNCTION(batch_norm_forward) {
    vxp_call call = vxp_open(module, args, count);
    batch_norm b = read_batch_norm(&call, false);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_batch_norm_forward(call.ctx, NULL, b.in, &b.norm, out)));
}

VXP_FUNCTION(fused_batch_norm_forward) {
    vxp_call call = vxp_open(module, args, count);
    batch_norm b = read_batch_norm(&call, true);
    b.norm.momentum = vxp_double(&call);
    b.fusion.residual = vxp_input(&call);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(
        VXP_RUN(&call, vxc_fused_batch_norm_forward(call.ctx, NULL, b.in, &b.norm, &b.fusion, out)));
}

VXP_FUNCTION(fused_batch_norm_backward) {
    vxp_call call = vxp_open(module, args, count);
    batch_norm b = read_batch_norm(&call, true);
    const vxc_tensor *out = vxp_input(&call);
    const vxc_tensor *grad_out = vxp_input(&call);
    vxc_norm_gradients to = VXC_NORM_GRADIENTS_INIT;
    to.in = vxp_output(&call);
    to.weight = vxp_row(&call);
    to.bias = vxp_row(&call);
    const vxc_tensor *grad_residual = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_fused_batch_norm_backward(call.ctx, NULL, b.in, &b.norm, &b.fusion,
                                                                    out, grad_out, &to, grad_residual)));
}

/* The arguments that both directions of instance norm and group norm start with. */
typedef struct instances {
    vxc_rowmap *map;
    int64_t groups; /* 0 for instance norm */
    const vxc_tensor *in;
    vxc_norm norm;
} instances;

static instances read_instances(vxp_call *call) {
    instances read = {.norm = VXC_NORM_INIT};
    read.map = vxp_object(call, VXP_ROWMAP);
    read.groups = vxp_int64(call);
    read.in = vxp_input(call);
    read.norm.weight = vxp_row(call);
    read.norm.epsilon = vxp_double(call);
    return read;
}

VXP_FUNCTION(instance_norm_forward) {
    vxp_call call = vxp_open(module, args, count);
    instances i = read_instances(&call);
    i.norm.bias = vxp_row(&call);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(
        VXP_RUN(&call, i.groups ? vxc_group_norm_forward(call.ctx, i.map, i.groups, i.in, &i.norm, out)
                                : vxc_instance_norm_forward(call.ctx, i.map, i.in, &i.norm, out)));
}

VXP_FUNCTION(instance_norm_backward) {
    vxp_call call = vxp_open(module, args, count);
    instances i = read_instances(&call);
    const vxc_tensor *grad_out = vxp_input(&call);
    vxc_norm_gradients to = VXC_NORM_GRADIENTS_INIT;
    to.in = vxp_output(&call);
    to.weight = vxp_row(&call);
    to.bias = vxp_row(&call);
    return vxp_none_if(VXP_RUN(
        &call, i.groups ? vxc_group_norm_backward(call.ctx, i.map, i.groups, i.in, &i.norm, grad_out, &to)
                        : vxc_instance_norm_backward(call.ctx, i.map, i.in, &i.norm, grad_out, &to)));
}

static PyObject *move_dense(vxp_call call, bool to_grid) {
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    vxc_dense_grid grid = vxp_dense_grid(&call);
    const vxc_tensor *in = vxp_input(&call);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(
        VXP_RUN(&call, (to_grid ? vxc_to_dense : vxc_from_dense)(call.ctx, set, &grid, in, out)));
}

VXP_FUNCTION(to_dense) { return move_dense(vxp_open(module, args, count), true); }

VXP_FUNCTION(from_dense) { return move_dense(vxp_open(module, args, count), false); }

PyMethodDef vxp_feature_methods[] = {VXP_METHOD(gather),
                                     VXP_METHOD(reduce),
                                     VXP_METHOD(reduce_backward),
                                     VXP_METHOD(pool_forward),
                                     VXP_METHOD(pool_backward),
                                     VXP_METHOD(combine),
                                     VXP_METHOD(combine_backward),
                                     VXP_METHOD(conv_forward),
                                     VXP_METHOD(conv_backward),
                                     VXP_METHOD(batch_norm_forward),
                                     VXP_METHOD(fused_batch_norm_forward),
                                     VXP_METHOD(fused_batch_norm_backward),
                                     VXP_METHOD(instance_norm_forward),
                                     VXP_METHOD(instance_norm_backward),
                                     VXP_METHOD(to_dense),
                                     VXP_METHOD(from_dense),
                                     {0}};
