/* The command line. */
#ifndef VXC_BENCH_HARNESS_OPTIONS_H
#define VXC_BENCH_HARNESS_OPTIONS_H

#include "bench/harness/names.h"
#include "bench/workloads/cloud.h"

enum { MAX_LIST = 32, MAX_SCENES = 256, MAX_REPEATS = 1000, SCALING_FACTOR = 10 };

typedef struct channel_pair {
    int64_t in, out;
} channel_pair;

typedef struct bench_options {
    bool help;
    bool backward;
    bool network, layers;
    int scaling; /* the points of the smaller scenes, or 0 */
    int operator_count;
    const char *operators[MAX_LIST]; /* for operator_matches() */
    int axes;
    int scene_count;
    scene_spec scenes[MAX_SCENES];
    scene_spec defaults; /* for what a scene leaves out */
    int kernel;
    int channel_count;
    channel_pair channels[MAX_LIST];
    int format_count;
    const number_format *formats[MAX_LIST];
    int path_count; /* 0 for every path that the device and the format can take */
    vxc_conv_path paths[MAX_LIST];
    int32_t device;
    size_t arena_bytes; /* 0 for half of the GPU's free memory */
    int repeats;
    double tflops, terabytes_per_second;
    const char *tsv, *voxels;
} bench_options;

void options_print_help(void);

/* May reorder `argv` and cut its strings. */
vxc_status options_parse(int argc, char **argv, bench_options *out);

/* Fills in the defaults that depend on the kind of device. */
void options_complete(bench_options *options, bool gpu);

#endif
