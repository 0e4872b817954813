/* An optimizer: a tree whose leaves update parameters, and whose other nodes wrap or divide them. */
#ifndef VXC_FIELDS_TRAINING_OPTIMIZER_H
#define VXC_FIELDS_TRAINING_OPTIMIZER_H

#include "fields/common/config.h"
#include "fields/mlp/shape.h"
#include "fields/training/update.h"

typedef enum vxc_optimizer_kind {
    VXC_ADAM,
    VXC_SGD,
    VXC_NOVOGRAD,
    VXC_SHAMPOO,
    VXC_EMA,
    VXC_AVERAGE,
    VXC_LOOKAHEAD,
    VXC_BATCHED,
    VXC_EXPONENTIAL_DECAY,
    VXC_COMPOSITE_OPTIMIZER
} vxc_optimizer_kind;

enum { VXC_MAX_OPTIMIZER_NODES = 32, VXC_MAX_STATES = 5 };

/* An array that a snapshot holds. */
typedef struct vxc_state {
    const char *name;         /* NULL after the last */
    vxc_tensor tensor;        /* packed */
    bool starts_from_weights; /* in each row; otherwise from 0 */
} vxc_state;

typedef struct vxc_optimizer_node {
    vxc_optimizer_kind kind;
    int32_t parent; /* or -1 */
    int32_t end;    /* the nodes after this one and before `end` are below it */
    vxc_hyperparameters h;
    int64_t first, count;        /* its parameters */
    int32_t first_layer, layers; /* the matrices among them */
    vxc_state states[VXC_MAX_STATES];
    vxc_tensor room; /* for the values of one step */
} vxc_optimizer_node;

typedef struct vxc_optimizer {
    vxc_context *ctx;
    vxc_mlp mlp;
    vxc_tensor weights, rounded; /* one row each; the latter is empty in an fp32 field */
    vxc_tick *ticks;             /* on the device */
    float *sum_room;
    vxc_block *memory;
    int32_t count;
    vxc_optimizer_node nodes[VXC_MAX_OPTIMIZER_NODES]; /* each before those below it */
} vxc_optimizer;

/* Sizes every tensor, and takes no memory. */
vxc_status vxc_optimizer_read(const json_t *config, const vxc_mlp *mlp, int64_t parameters, vxc_dtype dtype,
                              vxc_optimizer *optimizer);

/* The rest run in a scope. */
vxc_status vxc_optimizer_allocate(vxc_context *ctx, vxc_optimizer *optimizer);

/* Starts afresh from `weights`. */
vxc_status vxc_optimizer_reset(const vxc_optimizer *optimizer);
vxc_status vxc_optimizer_round_weights(const vxc_optimizer *optimizer);

/* A step is these three calls, where `step` counts from 0. The second makes the same launches in every step.
 * None takes memory. */
vxc_status vxc_optimizer_send_ticks(const vxc_optimizer *optimizer, int64_t step);
vxc_status vxc_optimizer_update(const vxc_optimizer *optimizer, const float *grad);
vxc_status vxc_optimizer_finish_step(const vxc_optimizer *optimizer, int64_t step);

/* Whether the inference parameters differ from the weights, and a copy of them. */
bool vxc_optimizer_smooths(const vxc_optimizer *optimizer);
vxc_status vxc_optimizer_export(const vxc_optimizer *optimizer, const vxc_tensor *out);

/* A node's parameters from `offset` on. `grad` starts at the node's first. */
vxc_update vxc_node_update(const vxc_optimizer *optimizer, const vxc_optimizer_node *node, int64_t offset,
                           const float *grad);

static inline int64_t vxc_in_matrices(const vxc_optimizer *optimizer, const vxc_optimizer_node *node) {
    return node->layers ? vxc_layer_start(&optimizer->mlp, node->first_layer + node->layers) - node->first
                        : 0;
}

/* shampoo.c. `grad` is the node's own, and `steps` those that it has taken, the present one included. */
void vxc_shampoo_size(const vxc_mlp *mlp, vxc_optimizer_node *node);
vxc_status vxc_shampoo_update(const vxc_optimizer *optimizer, const vxc_optimizer_node *node,
                              const float *grad);
vxc_status vxc_shampoo_refresh_roots(const vxc_optimizer *optimizer, const vxc_optimizer_node *node,
                                     int64_t steps);

static inline vxc_state vxc_float_state(const char *name, int64_t count) {
    return (vxc_state){name, vxc_tensor_view(NULL, 1, count, VXC_F32), false};
}

#endif
