/* Shampoo, as tiny-cuda-nn has it. Adam's step for a matrix G is multiplied from both sides by the inverse
 * fourth roots of the means of G G' and G' G. Tables take Adam's step. */
#include "fields/training/loss_loops.h"
#include "fields/training/optimizer.h"
#include "fields/training/shampoo_loops.h"

enum { FIRST, SECOND, DIRECTION, STATISTICS, ROOTS };

/* Each round multiplies a small eigenvalue by 2.4, so this serves condition numbers beyond what fp32 can
 * hold. */
enum { NEWTON_ROUNDS = 30, WORK_MATRICES = 5 };

/* One of a node's matrices. Its two square statistics, left then right, start at `sides`. */
typedef struct layer {
    int64_t rows, columns, offset, sides;
} layer;

/* `l` may be the number of matrices, for the offsets at their end. */
static layer layer_of(const vxc_mlp *mlp, const vxc_optimizer_node *node, int32_t l) {
    layer at = {0};
    for (int32_t k = 0; k <= l; k++) {
        at.offset += at.rows * at.columns;
        at.sides += at.rows * at.rows + at.columns * at.columns;
        at.rows = vxc_layer_outputs(mlp, node->first_layer + k);
        at.columns = vxc_layer_inputs(mlp, node->first_layer + k);
    }
    return at;
}

/* The room has the momentum, two sums, and the work matrices. */
void vxc_shampoo_size(const vxc_mlp *mlp, vxc_optimizer_node *node) {
    const layer end = layer_of(mlp, node, node->layers);
    const int64_t side = node->layers ? vxc_max(vxc_max(mlp->inputs, mlp->width), mlp->padded_outputs) : 0;
    node->states[DIRECTION] = vxc_float_state("directions", end.offset);
    node->states[STATISTICS] = vxc_float_state("statistics", end.sides);
    node->states[ROOTS] = vxc_float_state("roots", end.sides);
    node->room = vxc_tensor_view(NULL, 1, node->count + 2 + WORK_MATRICES * side * side, VXC_F32);
}

static float *state(const vxc_optimizer_node *node, int which) { return node->states[which].tensor.data; }
static float *sums_of(const vxc_optimizer_node *node) { return (float *)node->room.data + node->count; }
static float *work_of(const vxc_optimizer_node *node) { return sums_of(node) + 2; }

static vxc_factor plain(const float *data, int64_t columns) { return (vxc_factor){data, columns, 1}; }
static vxc_factor transposed(const float *data, int64_t columns) { return (vxc_factor){data, 1, columns}; }

static vxc_status update_matrix(const vxc_optimizer *o, const vxc_optimizer_node *node, layer at,
                                const float *grad) {
    const int64_t m = at.rows, n = at.columns;
    float *direction = state(node, DIRECTION) + at.offset, *sides = state(node, STATISTICS) + at.sides,
          *sums = sums_of(node);
    const vxc_shampoo_args args = {vxc_node_update(o, node, at.offset, grad), .direction = direction,
                                   .squares = node->h.frobenius_normalization ? sums : NULL,
                                   .needs_roots = true};
    const vxc_tick *tick = args.u.tick;
    const float *momentum = (const float *)node->room.data + at.offset,
                *roots = state(node, ROOTS) + at.sides;
    const float *g = node->h.cg_on_momentum ? momentum : args.u.grad;
    const vxc_product_args products[] = {
        {plain(g, n), transposed(g, n), n, m, sides, &tick->active, &tick->blends[2]},
        {transposed(g, n), plain(g, n), m, n, sides + m * m, &tick->active, &tick->blends[2]},
        {plain(roots, m), plain(momentum, n), m, n, work_of(node), &tick->moves, NULL},
        {plain(work_of(node), n), plain(roots + m * m, n), n, n, direction, &tick->moves, &tick->blends[3]}};
    for (int i = 0; i < 4; i++)
        VXC_TRY(vxc_small_product(o->ctx, &products[i], (i == 1 ? n : m) * products[i].columns));
    for (int i = 0; i < 2 && args.squares; i++)
        VXC_TRY(vxc_add_up(o->ctx, i ? direction : momentum, m * n, true, o->sum_room,
                           vxc_float_column(sums + i)));
    return vxc_shampoo_move(o->ctx, &args, m * n);
}

vxc_status vxc_shampoo_update(const vxc_optimizer *o, const vxc_optimizer_node *node, const float *grad) {
    float *momentum = node->room.data;
    const vxc_shampoo_args all = {vxc_node_update(o, node, 0, grad), state(node, FIRST), state(node, SECOND),
                                  .momentum = momentum};
    VXC_TRY(vxc_shampoo_momentum(o->ctx, &all, node->count));
    for (int32_t l = 0; l < node->layers; l++)
        VXC_TRY(update_matrix(o, node, layer_of(&o->mlp, node, l), grad));
    const int64_t done = vxc_in_matrices(o, node);
    const vxc_shampoo_args tables = {vxc_node_update(o, node, done, grad), .direction = momentum + done};
    return done < node->count ? vxc_shampoo_move(o->ctx, &tables, node->count - done) : VXC_OK;
}

static vxc_status multiply(vxc_context *ctx, int64_t n, const float *left, const float *right, float *out) {
    return vxc_small_product(ctx, &(vxc_product_args){plain(left, n), plain(right, n), n, n, .out = out},
                             n * n);
}

/* The root and the rest each take turns in two matrices. After an even number of rounds the root is in its
 * own. */
static vxc_status find_root(const vxc_optimizer *o, const vxc_optimizer_node *node, int64_t offset,
                            int64_t n) {
    vxc_context *ctx = o->ctx;
    float *work = work_of(node), *square = work + 4 * n * n;
    float *roots[] = {state(node, ROOTS) + offset, work}, *rests[] = {work + n * n, work + 2 * n * n};
    vxc_root_args args = {VXC_ROOT_DAMP, n,        node->h.identity, state(node, STATISTICS) + offset,
                          sums_of(node), roots[0], rests[0],         work + 3 * n * n};
    VXC_TRY(vxc_root_step(ctx, &args, n * n));
    VXC_TRY(vxc_add_up(ctx, args.rest, n * n, true, o->sum_room, vxc_float_column(sums_of(node))));
    args.stage = VXC_ROOT_START;
    VXC_TRY(vxc_root_step(ctx, &args, n * n));
    args.stage = VXC_ROOT_CORRECTION;
    for (int round = 0; round < NEWTON_ROUNDS; round++) {
        const int now = round % 2;
        args.rest = rests[now];
        VXC_TRY(vxc_root_step(ctx, &args, n * n));
        VXC_TRY(multiply(ctx, n, roots[now], args.correction, roots[!now]));
        VXC_TRY(multiply(ctx, n, args.correction, args.correction, square));
        VXC_TRY(multiply(ctx, n, square, square, args.correction));
        VXC_TRY(multiply(ctx, n, args.correction, rests[now], rests[!now]));
    }
    return VXC_OK;
}

static bool starts_group(const vxc_mlp *mlp, const vxc_optimizer_node *node, int32_t l) {
    if (!l) return true;
    const layer at = layer_of(mlp, node, l), before = layer_of(mlp, node, l - 1);
    return at.rows != before.rows || at.columns != before.columns;
}

/* Runs of matrices of one shape take turns, so that each gets new roots every 10 steps, and after step 100
 * every 200. */
vxc_status vxc_shampoo_refresh_roots(const vxc_optimizer *o, const vxc_optimizer_node *node, int64_t steps) {
    int64_t groups = 0, group = -1;
    for (int32_t l = 0; l < node->layers; l++) groups += starts_group(&o->mlp, node, l);
    if (!groups) return VXC_OK;
    const int64_t interval = (steps < 100 ? 10 : 200) / groups;
    for (int32_t l = 0; l < node->layers; l++) {
        const layer at = layer_of(&o->mlp, node, l);
        group += starts_group(&o->mlp, node, l);
        if (steps > 1 && (steps % interval || steps / interval % groups != group)) continue;
        VXC_TRY(find_root(o, node, at.sides, at.rows));
        VXC_TRY(find_root(o, node, at.sides + at.rows * at.rows, at.columns));
    }
    return VXC_OK;
}
