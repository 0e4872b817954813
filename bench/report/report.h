/* The table on standard output, the TSV file, and failures on standard error. */
#ifndef VXC_BENCH_REPORT_REPORT_H
#define VXC_BENCH_REPORT_REPORT_H

#include "bench/report/tsv.h"
#include "bench/workloads/outline.h"
#include "bench/workloads/scene.h"

typedef struct bench_report {
    const bench_options *options;
    const bench_device *device;
    FILE *tsv;
    int failures;
} bench_report;

typedef struct map_result {
    scene_window window;
    int64_t pairs;
    timing device, wall;
} map_result;

typedef struct conv_result {
    const number_format *format;
    channel_pair channels;
    vxc_conv_path path;
    timing apply, forward, fresh, training;
    double error;
} conv_result;

typedef struct network_scene {
    const scene_spec *spec;
    int64_t points, voxels, steps;
    double typical, largest; /* the root mean square and the largest magnitude of the expected scores */
} network_scene;

typedef struct network_result {
    const number_format *format;
    bool fitted;
    size_t workspace_bytes;
    timing run, replay; /* no replay on the CPU */
    double error;
} network_result;

typedef struct operator_result {
    const char *name;
    const number_format *format;
    int64_t channels, indices;
    timing time;
    double floor, error; /* no floor on the CPU */
} operator_result;

typedef struct piece_result {
    const piece *piece;
    scene_window window;
    int64_t pairs;
    timing time;
    vxc_conv_path path; /* this and the next are a layer's */
    double error;
} piece_result;

vxc_status report_open(const bench_options *options, const bench_device *device, bench_report *out);

/* Fails if the TSV file could not be written. */
vxc_status report_close(bench_report *report);

void report_map(bench_report *report, const map_result *map);

/* Starts a table, to which each report_conv() adds a line. */
void report_conv_heading(const bench_report *report);
void report_conv(bench_report *report, const map_result *map, const conv_result *conv);

/* Likewise for a network. */
void report_network_scene(const network_scene *scene);
void report_network(bench_report *report, const network_scene *scene, const network_result *result);

/* Likewise for operators. */
void report_operator_scene(const bench_cloud *cloud, int64_t voxels);
void report_operator(bench_report *report, const scene_spec *spec, int64_t voxels,
                     const operator_result *result);

/* A whole table of pieces, with their totals. */
void report_layers(bench_report *report, const bench_scene *scene, const number_format *format,
                   const piece_result *results, int count);

typedef struct piece_label {
    char text[64];
} piece_label;

/* Such as "map L0>1 k2" or "conv L3 k3 bn add relu". */
piece_label piece_name(const piece *p);

/* What the tables share: the start of a heading, the columns for a floor (0 for none) and the ratio to it,
 * and a line of the TSV file. */
void report_scene(const scene_spec *spec, int64_t voxels);
void report_floor(double floor, timing time);
void report_line(const bench_report *report, const tsv_line *line);

/* The line for a path that was asked for and refused, with vxc_last_error() as the reason. */
void report_skipped(const number_format *format, channel_pair channels, vxc_conv_path path);

/* Counts a failure, and prints what was being done with vxc_last_error(). */
void report_failure(bench_report *report, const char *format, ...) VXC_PRINTF(2);

#endif
