/* The file of --tsv. */
#ifndef VXC_BENCH_REPORT_TSV_H
#define VXC_BENCH_REPORT_TSV_H

#include <stdio.h>

#include "bench/harness/options.h"
#include "bench/harness/timing.h"

/* One timing. What is 0 or NULL does not apply, and its column stays empty. */
typedef struct tsv_line {
    const scene_spec *spec;
    int64_t voxels, axes, kernel, pairs;
    const char *measure;
    timing time;
    const number_format *format;
    channel_pair channels;
    const char *path;
    double error, floor;
    int64_t workspace_bytes;
    const char *piece;   /* of a network, or an operator */
    int64_t rows, count; /* these and the next are for --layers */
    double gap;
} tsv_line;

void tsv_write_header(FILE *file);
void tsv_write(FILE *file, const char *device, const tsv_line *line);

#endif
