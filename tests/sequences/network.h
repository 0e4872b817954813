/* A model as the oracle knows it, and what it gives for a frame. */
#ifndef VOXCONV_SEQUENCES_NETWORK_H
#define VOXCONV_SEQUENCES_NETWORK_H

#include <voxconv/runtime.h>

#include "sequences/steps.h"

enum { MOST_NODES = 12 };

/* In the place of a set: a row for each batch item, or for each point. */
enum { PER_BATCH_ITEM = -1, PER_POINT = -2 };

typedef enum parameter { WEIGHTS, BIAS, MEAN, VARIANCE, PARAMETERS } parameter;

typedef struct known_node {
    vxc_node node;
    vxc_kernel_shape shape;
    int input, other;
    matrix parameters[PARAMETERS]; /* exact in every floating type; no rows if absent */
    int set;                       /* the node that makes its set */
    int32_t stride[VXC_MAX_DIMS];
    int64_t growth; /* the most rows of its set for each point */
    bool is_exact;  /* its values are the points' own or 0, so pruning can be foreseen */
} known_node;

typedef struct live_model {
    live base;
    live_manager space;
    vxc_voxel_grid grid;
    vxc_reduction reduction;
    int node_count, tensor_count;
    bool has_named_output;            /* which is its last node, and stays so */
    known_node nodes[1 + MOST_NODES]; /* the first is the input */
} live_model;

typedef struct node_result {
    oracle_set set;    /* of points: each one's batch item, or -1 if it was dropped */
    estimate features; /* the scale covers the rounding in every node up to this one */
} node_result;

typedef struct network_input {
    const drawn_points *cloud;
    matrix features;
    int32_t batch_size;
    vxc_dtype dtype; /* of the plan */
} network_input;

/* Fills a result for the input and for each of the first `node_count` nodes. */
void run_network(const live_model *model, int node_count, const network_input *frame, node_result *results);

/* For each point, the row of the node's result that it gets, or -1. */
matrix places_of_points(const known_node *known, const drawn_points *cloud, oracle_set set);

void make_model_step(void);

#endif
