/* The forms that a result is written in. A large cloud comes in parts, in its own order. */
#ifndef CLI_OUTPUTS_H
#define CLI_OUTPUTS_H

#include "destinations.h"
#include "runner.h"
#include "whole_file.h"

typedef struct labelled_cloud {
    vxc_tensor positions; /* VXC_F64 [N, 3], of the points or the output's voxels */
    const runner *runner;
    const result *result;
    const int64_t *tally; /* the points or boxes of each label */
    bool features;
    const char *records; /* of those points, if they are from a LAS file */
} labelled_cloud;

typedef struct colour {
    uint8_t rgb[3];
} colour;

colour label_colour(int32_t label);

static inline int32_t las_flags(const runner *r, output_format format) {
    return (format == OUTPUT_LAZ ? VXC_LAS_COMPRESSED : 0) | (r->confidence ? VXC_LAS_CONFIDENCE : 0);
}

typedef struct output {
    output_format format;
    vxc_atomic_file file;
    vxc_las_writer *las;
} output;

/* `first` is the first part, and `rows` are those of all parts. If it succeeds, output_close() must follow.
 */
vxc_status output_open(const destination *to, const char *temporary, const source *from,
                       const labelled_cloud *first, int64_t rows, output *out);
vxc_status output_add(output *out, const labelled_cloud *part);

/* The file appears only if `status` is VXC_OK. */
vxc_status output_close(output *out, vxc_status status);

vxc_status write_picture(FILE *file, const labelled_cloud *c);

#endif
