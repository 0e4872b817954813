/* A cloud's file, which is read in batches. LAS and LAZ are streamed; any other format is loaded whole. */
#ifndef CLI_SOURCE_H
#define CLI_SOURCE_H

#include "options.h"

typedef struct source {
    const char *path;
    vxc_las *las;      /* or NULL */
    vxc_las_info info; /* zeros without it */
    vxc_cloud *cloud;  /* otherwise */
    const vxc_cloud *fields;
    int64_t count, batch_size, batches;
    vxc_dtype position_type;
    bool in_degrees;
} source;

/* Leaves something for source_close() even if it fails. */
vxc_status source_open(const options *o, const char *path, source *out);
void source_close(source *s);

/* Consecutive points. */
typedef struct batch {
    int64_t first, count;
    char *records; /* of a LAS file; the owner frees them */
} batch;

/* The first has no records yet, and the second reads them. */
batch source_batch(const source *s, int64_t index);
vxc_status source_read(const source *s, batch *b);

/* Writes a field of the batch's point i to to[i * stride]. */
vxc_status source_field(const source *s, const batch *b, const char *name, double *to, int64_t stride);

/* Packed [count, 3], which the caller frees, after a failure too. */
vxc_status source_positions(const source *s, const batch *b, double **out);

/* Where the finite points are. */
typedef struct bounds {
    int64_t finite;
    double min[3], max[3], mean[3]; /* 0 with no finite point */
} bounds;

vxc_status source_bounds(const source *s, bounds *out);
void bounds_add(bounds *to, const bounds *more);

static inline bool is_finite_point(const double *p) {
    return isfinite(p[0]) && isfinite(p[1]) && isfinite(p[2]);
}

#endif
