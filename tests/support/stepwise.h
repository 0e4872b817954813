/* Runs a model through the public operators, one call for each node, with fetched counts and no fusion. It is
 * the reference for plans, with which it shares no code. Everything lasts until its scope unwinds. */
#ifndef VOXCONV_TESTS_STEPWISE_H
#define VOXCONV_TESTS_STEPWISE_H

#include <voxconv/runtime/model.h>

#include "support/tensors.h"

typedef struct step_value {
    const char *name;
    vxc_coords *set; /* NULL if there is a row for each point or batch item */
    const vxc_tensor *features;
    bool on_points;
} step_value;

typedef struct stepwise {
    const vxc_model *model;
    vxc_model_input input;
    vxc_manager *manager;
    const vxc_tensor *points, *features, *batch;
    matrix items; /* of each point, or -1 if it was dropped */
    int32_t batch_size;
    vxc_dtype dtype;
    int64_t count;
    step_value *values; /* "input", then each node's */
} stepwise;

/* On fx.ctx, with features and weights in `dtype`. `batch` is [N, 1], or has no columns for item 0. */
stepwise run_stepwise(const vxc_model *model, matrix points, matrix features, matrix batch,
                      int32_t batch_size, vxc_dtype dtype);

/* The value of that name, or with NULL the last node's. */
step_value stepwise_value(const stepwise *run, const char *name);

/* A value's coordinates, [rows, 1 + D], in the order of fetch(value.features). */
matrix stepwise_voxels(const stepwise *run, step_value value);

/* What a plan gives of a value by default: its row for each point, or its rows for each batch item. */
matrix stepwise_rows(const stepwise *run, step_value value);
matrix stepwise_output(const stepwise *run); /* of the last node */

/* For defer(). */
void release_model(void *model);

#endif
