/* Runs a model on one sample after another, in a plan that grows to fit them. */
#ifndef CLI_RUNNER_H
#define CLI_RUNNER_H

#include <pthread.h>

#include "results.h"

typedef struct runner {
    vxc_context *ctx;
    vxc_model *model;
    vxc_model_input input;
    char *axis_text; /* of --axes, which the next points into */
    const char *axes[VXC_MAX_DIMS];
    vxc_dtype precision;
    int64_t selected;
    vxc_model_output output; /* that one */
    int64_t classes;         /* its channels, or the classes of its boxes */
    int32_t *codes; /* of those classes in a LAS file; NULL if neither the model nor an option has them */
    bool confidence, probabilities; /* results get it; the output has them */

    char why_whole[400];        /* the reason that it cannot run in tiles, or empty */
    int64_t tile_points;        /* 0 until it is needed */
    double voxel_bytes, memory; /* what a plan takes for each voxel, and what the device has; likewise */

    pthread_mutex_t lock; /* guards the context, and all below */
    vxc_plan *plan;
    vxc_output_info info;
    int64_t plans_made;
    int64_t stage_limit;
    int64_t *capacities; /* by stage, from stage 0 */
} runner;

/* Loads the model. The caller then sets `ctx`, which the runner owns. */
vxc_status runner_load(runner *r, const char *path, vxc_dtype precision);
void runner_free(runner *r);

/* Applies --select, --axes, --class-codes and --confidence. */
vxc_status runner_choose(runner *r, const options *o);

/* The bytes of workspace that a plan takes for each point that has a voxel of its own. */
vxc_status runner_measure(const runner *r, double *bytes);

/* Adds the remedy to a failure. */
vxc_status runner_advise(const runner *r, vxc_status status);

/* Threads take turns. Leaves something for result_free() even if it fails. */
vxc_status runner_run(runner *r, const sample *s, result *out);

/* The class's name, or NULL if the model gives none. */
const char *runner_class(const runner *r, int32_t label);

#endif
