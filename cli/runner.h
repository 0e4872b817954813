/* Runs a model on one sample after another, in a plan that grows to fit them. */
#ifndef CLI_RUNNER_H
#define CLI_RUNNER_H

#include "sample.h"

typedef struct runner {
    vxc_context *ctx;
    vxc_model *model;
    vxc_model_input input;
    vxc_dtype precision;
    int64_t channels; /* of the model's output */
    bool per_cloud;   /* whether that has one row for a cloud */

    vxc_plan *plan;
    vxc_plan_info info;
    int64_t plans_made;
    int64_t stage_limit;
    int64_t *capacities; /* by stage, from stage 0 */
} runner;

enum { DROPPED = -1 };

typedef struct result {
    int64_t rows; /* one for each point; or if per_cloud one, and none for an empty cloud */
    int64_t channels;
    bool per_cloud;
    float *values;       /* [rows, channels]; NaN where dropped */
    int32_t *row_labels; /* [rows] */
    int32_t *labels;     /* for each point */
    int64_t voxels;      /* of the input */
    int64_t uncovered;   /* points that lie in no voxel of the output */
} result;

/* Loads the model. The caller then sets `ctx`, which the runner owns. */
vxc_status runner_load(runner *r, const char *path, vxc_dtype precision);
void runner_free(runner *r);

/* Leaves something for result_free() even if it fails. */
vxc_status runner_run(runner *r, const sample *s, result *out);
void result_free(result *res);

/* The class's name, or NULL if the model gives none. */
const char *runner_class(const runner *r, int32_t label);

#endif
