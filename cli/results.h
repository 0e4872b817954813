/* What a model gave for a sample, with a label for each row. */
#ifndef CLI_RESULTS_H
#define CLI_RESULTS_H

#include "sample.h"

enum { DROPPED = -1, UNLABELLED = -2 /* the points of a detector */ };

typedef struct result {
    int64_t rows; /* one for each point, output voxel or box; if per_cloud one, or none for no points */
    int64_t channels;
    bool per_cloud;
    float *values;       /* [rows, channels]; NaN where dropped */
    int32_t *row_labels; /* [rows] */
    double *centres;     /* [rows, 3] of the output voxels, in the file's own coordinates; else NULL */
    double *boxes;       /* [rows, channels], likewise */
    int64_t labelled;    /* the points, or those voxels */
    int32_t *labels;     /* [labelled] */
    float *confidence;   /* [labelled] if it is asked for; 0 where dropped */
    int64_t voxels;      /* of the input */
    int64_t uncovered;   /* points that lie in no voxel of the output */
    vxc_dropped capped;
} result;

/* Makes room for the values and the labels. */
vxc_status result_reserve(result *res, int64_t rows, int64_t labelled);

/* Sets the centres from the voxels' coordinates, [rows, 1 + D]. */
vxc_status result_place_voxels(result *res, const vxc_model_input *input, const vxc_model_output *output,
                               const sample *s, const int32_t *voxels);

/* On entry `row_labels` is negative for each point that is in no output voxel. */
vxc_status result_label(result *res, const sample *s, vxc_dtype precision);

/* Sets the confidence: the label's share of a softmax, or its own value if those are `probabilities`. */
vxc_status result_weigh(result *res, bool probabilities);

void result_free(result *res);

#endif
