#include "bench/workloads/operators.h"

#include <string.h>

#define T(slot) (&c->tensors[SLOT_##slot])

static vxc_status pool(const operator_call *c) {
    return vxc_pool_forward(c->ctx, c->route.window, c->mode, T(IN), T(OUT));
}

static vxc_status pool_grad(const operator_call *c) {
    return vxc_pool_backward(c->ctx, c->route.window, c->mode, T(IN), T(GRAD_OUT), T(GRAD_IN));
}

static vxc_status reduce(const operator_call *c) {
    return vxc_reduce(c->ctx, c->route.rows, c->mode, T(IN), T(OUT));
}

static vxc_status reduce_grad(const operator_call *c) {
    return vxc_reduce_backward(c->ctx, c->route.rows, c->mode, T(IN), T(GRAD_OUT), T(GRAD_IN));
}

static vxc_status gather(const operator_call *c) { return vxc_gather(c->ctx, c->route.rows, T(IN), T(OUT)); }

static vxc_status gather_grad(const operator_call *c) {
    return vxc_reduce(c->ctx, c->route.rows, VXC_REDUCE_SUM, T(GRAD_OUT), T(GRAD_IN));
}

static vxc_status broadcast(const operator_call *c) {
    return vxc_combine(c->ctx, c->set, c->mode, (vxc_operand){T(IN), NULL},
                       (vxc_operand){T(FACTOR), c->route.rows}, T(OUT));
}

static vxc_status broadcast_grad(const operator_call *c) {
    return vxc_combine_backward(c->ctx, c->set, c->mode, (vxc_operand){T(IN), NULL},
                                (vxc_operand){T(FACTOR), c->route.rows}, T(GRAD_OUT), T(GRAD_IN),
                                T(GRAD_FACTOR));
}

typedef enum norm_kind { NORM_BATCH, NORM_INSTANCE, NORM_GROUP, NORM_LAYER } norm_kind;

static vxc_norm norm_of(const operator_call *c) {
    vxc_norm n = VXC_NORM_INIT;
    n.weight = T(SCALE);
    n.bias = T(BIAS);
    n.training = 1;
    return n;
}

static int64_t groups_of(const operator_call *c) { return T(IN)->channels / c->group_width; }

static vxc_status norm(const operator_call *c) {
    const vxc_norm n = norm_of(c);
    switch (c->mode) {
    case NORM_BATCH: return vxc_batch_norm_forward(c->ctx, c->set, T(IN), &n, T(OUT));
    case NORM_INSTANCE: return vxc_instance_norm_forward(c->ctx, c->route.rows, T(IN), &n, T(OUT));
    case NORM_GROUP: return vxc_group_norm_forward(c->ctx, c->route.rows, groups_of(c), T(IN), &n, T(OUT));
    default: return vxc_layer_norm_forward(c->ctx, c->set, T(IN), &n, T(OUT));
    }
}

static vxc_status norm_grad(const operator_call *c) {
    const vxc_norm n = norm_of(c);
    vxc_norm_gradients to = VXC_NORM_GRADIENTS_INIT;
    to.in = T(GRAD_IN);
    to.weight = T(GRAD_SCALE);
    to.bias = T(GRAD_BIAS);
    switch (c->mode) {
    case NORM_BATCH: return vxc_batch_norm_backward(c->ctx, c->set, T(IN), &n, T(GRAD_OUT), &to);
    case NORM_INSTANCE: return vxc_instance_norm_backward(c->ctx, c->route.rows, T(IN), &n, T(GRAD_OUT), &to);
    case NORM_GROUP:
        return vxc_group_norm_backward(c->ctx, c->route.rows, groups_of(c), T(IN), &n, T(GRAD_OUT), &to);
    default: return vxc_layer_norm_backward(c->ctx, c->set, T(IN), &n, T(GRAD_OUT), &to);
    }
}

static vxc_conv_options channelwise_options(const operator_call *c) {
    vxc_conv_options options = VXC_CONV_OPTIONS_INIT;
    options.groups = groups_of(c);
    return options;
}

static vxc_status channelwise(const operator_call *c) {
    const vxc_conv_options options = channelwise_options(c);
    return vxc_conv_forward(c->ctx, c->route.window, T(IN), T(FACTOR), &options, NULL, T(OUT));
}

static vxc_status channelwise_training(const operator_call *c) {
    const vxc_conv_options options = channelwise_options(c);
    vxc_conv_gradients to = VXC_CONV_GRADIENTS_INIT;
    to.in = T(GRAD_IN);
    to.weights = T(GRAD_FACTOR);
    TRY(channelwise(c));
    return vxc_conv_backward(c->ctx, c->route.window, T(IN), T(FACTOR), &options, T(GRAD_OUT), &to);
}

/* clang-format off */
const bench_operator operators[] = {
    /* Passes over: in, grad_out, factor, scale, bias;  out, and the gradients of in, factor, scale, bias. */
    {"pool_k2_sum",        pool,        ROUTE_CELL,      VXC_REDUCE_SUM,  0, {1, 0, 0, 0, 0,  1, 0, 0, 0, 0}},
    {"pool_k2_sum_grad",   pool_grad,   ROUTE_CELL,      VXC_REDUCE_SUM,  0, {0, 1, 0, 0, 0,  0, 1, 0, 0, 0}},
    {"pool_k2_mean",       pool,        ROUTE_CELL,      VXC_REDUCE_MEAN, 0, {1, 0, 0, 0, 0,  1, 0, 0, 0, 0}},
    {"pool_k2_mean_grad",  pool_grad,   ROUTE_CELL,      VXC_REDUCE_MEAN, 0, {0, 1, 0, 0, 0,  0, 1, 0, 0, 0}},
    {"pool_k2_max",        pool,        ROUTE_CELL,      VXC_REDUCE_MAX,  0, {1, 0, 0, 0, 0,  1, 0, 0, 0, 0}},
    {"pool_k2_max_grad",   pool_grad,   ROUTE_CELL,      VXC_REDUCE_MAX,  0, {1, 1, 0, 0, 0,  0, 1, 0, 0, 0}},
    {"pool_k3_sum",        pool,        ROUTE_CUBE_3,    VXC_REDUCE_SUM,  0, {1, 0, 0, 0, 0,  1, 0, 0, 0, 0}},
    {"pool_k3_sum_grad",   pool_grad,   ROUTE_CUBE_3,    VXC_REDUCE_SUM,  0, {0, 1, 0, 0, 0,  0, 1, 0, 0, 0}},
    {"pool_k3_mean",       pool,        ROUTE_CUBE_3,    VXC_REDUCE_MEAN, 0, {1, 0, 0, 0, 0,  1, 0, 0, 0, 0}},
    {"pool_k3_mean_grad",  pool_grad,   ROUTE_CUBE_3,    VXC_REDUCE_MEAN, 0, {0, 1, 0, 0, 0,  0, 1, 0, 0, 0}},
    {"pool_k3_max",        pool,        ROUTE_CUBE_3,    VXC_REDUCE_MAX,  0, {1, 0, 0, 0, 0,  1, 0, 0, 0, 0}},
    {"pool_k3_max_grad",   pool_grad,   ROUTE_CUBE_3,    VXC_REDUCE_MAX,  0, {1, 1, 0, 0, 0,  0, 1, 0, 0, 0}},
    {"global_sum",         reduce,      ROUTE_TO_ITEMS,  VXC_REDUCE_SUM,  0, {1, 0, 0, 0, 0,  1, 0, 0, 0, 0}},
    {"global_sum_grad",    reduce_grad, ROUTE_TO_ITEMS,  VXC_REDUCE_SUM,  0, {0, 1, 0, 0, 0,  0, 1, 0, 0, 0}},
    {"global_mean",        reduce,      ROUTE_TO_ITEMS,  VXC_REDUCE_MEAN, 0, {1, 0, 0, 0, 0,  1, 0, 0, 0, 0}},
    {"global_mean_grad",   reduce_grad, ROUTE_TO_ITEMS,  VXC_REDUCE_MEAN, 0, {0, 1, 0, 0, 0,  0, 1, 0, 0, 0}},
    {"global_max",         reduce,      ROUTE_TO_ITEMS,  VXC_REDUCE_MAX,  0, {1, 0, 0, 0, 0,  1, 0, 0, 0, 0}},
    {"global_max_grad",    reduce_grad, ROUTE_TO_ITEMS,  VXC_REDUCE_MAX,  0, {1, 1, 0, 0, 0,  0, 1, 0, 0, 0}},
    {"voxel_mean",         reduce,      ROUTE_TO_VOXELS, VXC_REDUCE_MEAN, 0, {1, 0, 0, 0, 0,  1, 0, 0, 0, 0}},
    {"voxel_mean_grad",    reduce_grad, ROUTE_TO_VOXELS, VXC_REDUCE_MEAN, 0, {0, 1, 0, 0, 0,  0, 1, 0, 0, 0}},
    {"gather",             gather,      ROUTE_TO_POINTS, 0,               0, {1, 0, 0, 0, 0,  1, 0, 0, 0, 0}},
    {"gather_grad",        gather_grad, ROUTE_TO_POINTS, 0,               0, {0, 1, 0, 0, 0,  0, 1, 0, 0, 0}},
    {"batch_norm",         norm,        ROUTE_NONE,      NORM_BATCH,      0, {2, 0, 0, 1, 1,  1, 0, 0, 0, 0}},
    {"batch_norm_grad",    norm_grad,   ROUTE_NONE,      NORM_BATCH,      0, {2, 2, 0, 1, 0,  0, 1, 0, 1, 1}},
    {"instance_norm",      norm,        ROUTE_BY_ITEM,   NORM_INSTANCE,   0, {2, 0, 0, 1, 1,  1, 0, 0, 0, 0}},
    {"instance_norm_grad", norm_grad,   ROUTE_BY_ITEM,   NORM_INSTANCE,   0, {2, 2, 0, 1, 0,  0, 1, 0, 1, 1}},
    {"group_norm",         norm,        ROUTE_BY_ITEM,   NORM_GROUP,     32, {2, 0, 0, 1, 1,  1, 0, 0, 0, 0}},
    {"group_norm_grad",    norm_grad,   ROUTE_BY_ITEM,   NORM_GROUP,     32, {2, 2, 0, 1, 0,  0, 1, 0, 1, 1}},
    {"layer_norm",         norm,        ROUTE_NONE,      NORM_LAYER,      1, {1, 0, 0, 1, 1,  1, 0, 0, 0, 0}},
    {"layer_norm_grad",    norm_grad,   ROUTE_NONE,      NORM_LAYER,      1, {1, 1, 0, 1, 0,  0, 1, 0, 1, 1}},
    {"broadcast_add",      broadcast,      ROUTE_BY_ITEM, VXC_COMBINE_ADD,      0, {1, 0, 1, 0, 0,  1, 0, 0}},
    {"broadcast_add_grad", broadcast_grad, ROUTE_BY_ITEM, VXC_COMBINE_ADD,      0, {0, 1, 0, 0, 0,  0, 1, 1}},
    {"broadcast_mul",      broadcast,      ROUTE_BY_ITEM, VXC_COMBINE_MULTIPLY, 0, {1, 0, 1, 0, 0,  1, 0, 0}},
    {"broadcast_mul_grad", broadcast_grad, ROUTE_BY_ITEM, VXC_COMBINE_MULTIPLY, 0, {1, 1, 1, 0, 0,  0, 1, 1}},
    {"channelwise_k3",          channelwise,          ROUTE_CUBE_3, 0,          0, {1, 0, 1, 0, 0,  1, 0, 0}},
    {"channelwise_k3_training", channelwise_training, ROUTE_CUBE_3, 0,          0, {2, 1, 2, 0, 0,  1, 1, 1}},
    {"channelwise_k7",          channelwise,          ROUTE_CUBE_7, 0,          0, {1, 0, 1, 0, 0,  1, 0, 0}},
    {"channelwise_k7_training", channelwise_training, ROUTE_CUBE_7, 0,          0, {2, 1, 2, 0, 0,  1, 1, 1}},
};
/* clang-format on */

const int operator_count = sizeof operators / sizeof *operators;

bool operator_matches(const bench_operator *op, const char *word) {
    return strcmp(word, "all") == 0 || (*word && strncmp(op->name, word, strlen(word)) == 0);
}

int64_t operator_group_width(const bench_operator *op, int64_t channels) {
    int64_t groups = op->groups ? op->groups : channels;
    while (channels % groups) groups--;
    return channels / groups;
}

double operator_bytes(const bench_operator *op, const operator_call *call) {
    double bytes = 4 * (double)call->route.indices * (op->passes[SLOT_OUT] + op->passes[SLOT_GRAD_IN]);
    for (int slot = 0; slot < OPERATOR_SLOTS; slot++) {
        const vxc_tensor *t = &call->tensors[slot];
        bytes += op->passes[slot] * (double)(t->rows * t->channels) * (double)vxc_dtype_size(t->dtype);
    }
    return bytes;
}
