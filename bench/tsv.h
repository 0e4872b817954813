/* The file of --tsv. */
#ifndef BENCH_TSV_H
#define BENCH_TSV_H

#include <stdio.h>

#include "options.h"
#include "timing.h"

/* One timing. What is 0 or NULL does not apply, and its column stays empty. */
typedef struct tsv_line {
    const scene_spec *spec;
    int64_t voxels, kernel, pairs;
    const char *measure;
    timing time;
    const number_format *format;
    channel_pair channels;
    const char *path;
    double error, floor;
    int64_t workspace_bytes;
    const char *piece; /* this and the rest are for --layers */
    int64_t rows, count;
    double gap;
} tsv_line;

void tsv_write_header(FILE *file);
void tsv_write(FILE *file, const char *device, const tsv_line *line);

#endif
