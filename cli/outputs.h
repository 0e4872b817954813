/* The forms that a result is written in. Each writer's content is a labelled_cloud. */
#ifndef CLI_OUTPUTS_H
#define CLI_OUTPUTS_H

#include "runner.h"
#include "whole_file.h"

typedef struct labelled_cloud {
    vxc_tensor positions; /* VXC_F64 [N, 3], of the points or the output's voxels */
    const runner *runner;
    const result *result;
    const int64_t *tally; /* the points or boxes of each label */
    bool features;
} labelled_cloud;

typedef struct colour {
    uint8_t rgb[3];
} colour;

colour label_colour(int32_t label);

extern file_writer *const format_writers[OUTPUT_FORMATS];
file_writer write_picture;

#endif
