#include "bench/workloads/outline.h"

#include <stdlib.h>
#include <string.h>

#include "bench/measure/check.h"

typedef struct placed_node {
    vxc_node node;
    int level;
} placed_node;

static bool is_same(const piece *a, const piece *b) {
    return a->kind == b->kind && a->from == b->from && a->to == b->to && a->kernel == b->kernel &&
           a->in_channels == b->in_channels && a->out_channels == b->out_channels &&
           a->epilogue == b->epilogue;
}

/* Sets and maps are computed once, however many layers use them. */
static vxc_status add_piece(network_outline *outline, piece wanted, int *index) {
    for (*index = 0; *index < outline->count && !is_same(&outline->pieces[*index], &wanted);) ++*index;
    if (*index == MAX_PIECES || wanted.to < 0 || wanted.to >= MAX_LEVELS)
        return vxc_fail(VXC_ERR_UNSUPPORTED, "the network has too many layers or levels");
    if (*index == outline->count) outline->pieces[outline->count++] = wanted;
    piece *found = &outline->pieces[*index];
    found->count = found->kind == PIECE_LAYER ? found->count + 1 : 1;
    if (wanted.to >= outline->levels) outline->levels = wanted.to + 1;
    return VXC_OK;
}

/* Follows the chain that a plan fuses: batch norm, a sum, then ReLU. */
static int epilogue_of(const placed_node *layer, const placed_node *end) {
    int parts = layer->node.bias ? WITH_BIAS : 0;
    const char *last = layer->node.name;
    for (const placed_node *next = layer + 1; next < end; next++) {
        const vxc_node *node = &next->node;
        if (strcmp(node->input, last) != 0) continue;
        if (node->op == VXC_OP_BATCH_NORM)
            parts |= WITH_SCALE | WITH_BIAS;
        else if (node->op == VXC_OP_COMBINE && node->combination == VXC_COMBINE_ADD)
            parts |= WITH_RESIDUAL;
        else
            return parts | (node->op == VXC_OP_ACTIVATION ? WITH_RELU : 0);
        last = node->name;
    }
    return parts;
}

static vxc_status add_layer(network_outline *outline, const placed_node *in, placed_node *at,
                            const placed_node *end) {
    const vxc_node *node = &at->node;
    piece layer = {PIECE_LAYER,          in->level, in->level, 1, in->node.channels, node->channels,
                   epilogue_of(at, end), -1,        0};
    int index = 0;
    if (node->op == VXC_OP_CONV) {
        if (node->shape->stride[0] > 1) layer.to += node->transposed ? -1 : 1;
        layer.kernel = node->shape->size[0];
        if (layer.to > layer.from)
            TRY(add_piece(outline, (piece){.kind = PIECE_SET, .from = layer.from, .to = layer.to}, &index));
        TRY(add_piece(outline,
                      (piece){.kind = PIECE_MAP, .from = layer.from, .to = layer.to, .kernel = layer.kernel},
                      &layer.map));
    }
    at->level = layer.to;
    return add_piece(outline, layer, &index);
}

/* nodes[0] stands for the model's input. */
static vxc_status read_nodes(const vxc_model *model, placed_node *nodes, int64_t count,
                             network_outline *out) {
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    TRY(vxc_model_get_input(model, &input));
    for (int64_t i = 0; i < count; i++) nodes[i].node = (vxc_node)VXC_NODE_INIT(VXC_OP_CONV, "input", "");
    nodes[0].node.channels = input.feature_count;
    for (int64_t i = 1; i < count; i++) TRY(vxc_model_get_node(model, i - 1, &nodes[i].node));

    int index = 0;
    TRY(add_piece(out, (piece){.kind = PIECE_SET}, &index));
    for (placed_node *at = nodes + 1; at < nodes + count; at++) {
        const placed_node *in = at - 1;
        while (in > nodes && strcmp(in->node.name, at->node.input) != 0) in--;
        at->level = in->level;
        if (at->node.op == VXC_OP_CONV || at->node.op == VXC_OP_LINEAR)
            TRY(add_layer(out, in, at, nodes + count));
    }
    return VXC_OK;
}

vxc_status outline_create(const vxc_model *model, network_outline *out) {
    *out = (network_outline){0};
    int64_t count = vxc_model_node_count(model) + 1;
    placed_node *nodes = calloc((size_t)count, sizeof *nodes);
    if (!nodes) return no_host_memory("the nodes");
    vxc_status status = read_nodes(model, nodes, count, out);
    free(nodes);
    return status;
}
