/* An optimizer's memory and its launches. */
#include "fields/training/optimizer.h"

#include "fields/common/fill_loops.h"
#include "fields/training/loss_loops.h"
#include "fields/training/optimizer_loops.h"

static void add_tensor(vxc_layout *layout, vxc_tensor *t) {
    vxc_layout_tensor(layout, t, t->rows, t->channels, t->dtype);
}

vxc_status vxc_optimizer_allocate(vxc_context *ctx, vxc_optimizer *o) {
    vxc_layout layout = {0};
    o->ctx = ctx;
    add_tensor(&layout, &o->weights);
    add_tensor(&layout, &o->rounded);
    VXC_LAYOUT_ADD(&layout, o->ticks, o->count);
    VXC_LAYOUT_ADD(&layout, o->sum_room, VXC_SUM_ROOM);
    VXC_TRY(vxc_allocate(ctx, &layout, &o->memory));
    for (vxc_optimizer_node *node = o->nodes; node < o->nodes + o->count; node++) {
        layout = (vxc_layout){0};
        for (int i = 0; i < VXC_MAX_STATES; i++) add_tensor(&layout, &node->states[i].tensor);
        add_tensor(&layout, &node->room);
        VXC_TRY(vxc_allocate(ctx, &layout, &o->memory));
    }
    return VXC_OK;
}

vxc_status vxc_optimizer_round_weights(const vxc_optimizer *o) {
    return o->rounded.data ? vxc_tensor_copy(o->ctx, &o->weights, &o->rounded) : VXC_OK;
}

vxc_status vxc_optimizer_reset(const vxc_optimizer *o) {
    for (const vxc_optimizer_node *node = o->nodes; node < o->nodes + o->count; node++) {
        const vxc_view in_every_row = {(float *)o->weights.data + node->first, 0, 2, 1, 0, VXC_F32};
        for (const vxc_state *s = node->states; s < node->states + VXC_MAX_STATES; s++) {
            const vxc_tensor *t = &s->tensor;
            if (!t->data) continue;
            VXC_TRY(s->starts_from_weights ? vxc_copy_view(o->ctx, vxc_exactly(t->rows), t->channels,
                                                           in_every_row, vxc_view_of(t))
                                           : vxc_zero(o->ctx, t->data, (size_t)t->channels * sizeof(float)));
        }
    }
    return vxc_optimizer_round_weights(o);
}

vxc_update vxc_node_update(const vxc_optimizer *o, const vxc_optimizer_node *node, int64_t offset,
                           const float *grad) {
    const int64_t first = node->first + offset;
    return (vxc_update){o->ticks + (node - o->nodes),
                        node->h,
                        (float *)o->weights.data + first,
                        vxc_matrix_in(&o->rounded, first, 1, 0).data,
                        o->rounded.dtype,
                        grad ? grad + offset : NULL};
}

/* The tables count as one more matrix. */
static vxc_status run_novograd(const vxc_optimizer *o, const vxc_optimizer_node *node, const float *grad) {
    int64_t offset = 0;
    for (int32_t l = 0; l <= node->layers && offset < node->count; l++) {
        const int64_t end = l < node->layers
                                ? vxc_layer_start(&o->mlp, node->first_layer + l + 1) - node->first
                                : node->count;
        const vxc_step_args args = {
            vxc_node_update(o, node, offset, grad), .first = (float *)node->states[0].tensor.data + offset,
            .second = (float *)node->states[1].tensor.data + l, .source = node->room.data};
        VXC_TRY(vxc_add_up(o->ctx, args.u.grad, end - offset, true, o->sum_room, vxc_view_of(&node->room)));
        VXC_TRY(vxc_novograd_moment(o->ctx, &args, 1));
        VXC_TRY(vxc_novograd(o->ctx, &args, end - offset));
        offset = end;
    }
    return VXC_OK;
}

static bool smooths(const vxc_optimizer_node *node) { return node->states[0].starts_from_weights; }

/* The inference parameters of the nodes from `index` to before `end`, from parameter `at` on. They are those
 * of the topmost node that smooths them, or else the weights. Gives where they lie, and lowers *stop to where
 * that ends. */
static const float *inference_run(const vxc_optimizer *o, int32_t index, int32_t end, int64_t at,
                                  int64_t *stop) {
    for (const vxc_optimizer_node *node = &o->nodes[index]; node < &o->nodes[end]; node++) {
        if (!smooths(node) || node->first + node->count <= at) continue;
        *stop = node->first > at ? node->first : node->first + node->count;
        if (node->first > at) break;
        return (const float *)node->states[0].tensor.data + (at - node->first);
    }
    return (const float *)o->weights.data + at;
}

static vxc_status run_ema(const vxc_optimizer *o, int32_t index, vxc_step_args args) {
    const vxc_optimizer_node *node = &o->nodes[index];
    for (int64_t at = node->first, stop; at < node->first + node->count; args.first += stop - at, at = stop) {
        stop = node->first + node->count;
        args.source = inference_run(o, index + 1, node->end, at, &stop);
        VXC_TRY(vxc_follow(o->ctx, &args, stop - at));
    }
    return VXC_OK;
}

/* `grad` starts at the node's first parameter. */
static vxc_status run_node(const vxc_optimizer *o, int32_t index,
                           const float *grad) { // NOLINT(misc-no-recursion): at most 32 deep
    const vxc_optimizer_node *node = &o->nodes[index];
    vxc_context *ctx = o->ctx;
    const vxc_step_args args = {vxc_node_update(o, node, 0, grad),
                                node->count,
                                vxc_in_matrices(o, node),
                                node->states[0].tensor.data,
                                node->states[1].tensor.data,
                                node->states[2].tensor.data,
                                grad,
                                logf(node->h.beta1),
                                logf(node->h.beta2)};
    if (node->kind == VXC_ADAM) return vxc_adam(ctx, &args, node->count);
    if (node->kind == VXC_SGD) return vxc_sgd(ctx, &args, node->count);
    if (node->kind == VXC_NOVOGRAD) return run_novograd(o, node, grad);
    if (node->kind == VXC_SHAMPOO) return vxc_shampoo_update(o, node, grad);
    if (node->kind == VXC_LOOKAHEAD) VXC_TRY(vxc_look_ahead(ctx, &args, node->count));
    if (node->kind == VXC_BATCHED) {
        VXC_TRY(vxc_follow(ctx, &args, node->count));
        grad = args.first;
    }
    for (int32_t below = index + 1; below < node->end; below = o->nodes[below].end)
        VXC_TRY(run_node(o, below, grad + (o->nodes[below].first - node->first)));
    if (node->kind == VXC_AVERAGE) return vxc_average(ctx, &args, node->count);
    return node->kind == VXC_EMA ? run_ema(o, index, args) : VXC_OK;
}

vxc_status vxc_optimizer_update(const vxc_optimizer *o, const float *grad) { return run_node(o, 0, grad); }

bool vxc_optimizer_smooths(const vxc_optimizer *o) {
    bool any = false;
    for (int32_t i = 0; i < o->count; i++) any |= smooths(&o->nodes[i]);
    return any;
}

vxc_status vxc_optimizer_export(const vxc_optimizer *o, const vxc_tensor *out) {
    for (int64_t at = 0, stop; at < out->channels; at = stop) {
        stop = out->channels;
        const float *source = inference_run(o, 0, o->count, at, &stop);
        const vxc_tensor from = vxc_tensor_view((float *)source, 1, stop - at, VXC_F32),
                         to = vxc_matrix_in(out, at, 1, stop - at);
        VXC_TRY(vxc_tensor_copy(o->ctx, &from, &to));
    }
    return VXC_OK;
}
