/* A layer's tensors on the device, with what its results should be. */
#ifndef VXC_BENCH_WORKLOADS_TRIAL_H
#define VXC_BENCH_WORKLOADS_TRIAL_H

#include "bench/harness/names.h"
#include "bench/harness/timing.h"
#include "bench/measure/check.h"

typedef struct layer_trial {
    const bench_device *device;
    const number_format *format;
    int repeats;
    int64_t volume;
    vxc_tensor operands[LAYER_OPERANDS], results[LAYER_RESULTS];
    conv_reference references[LAYER_RESULTS];
    vxc_epilogue epilogue;
    vxc_conv_options options; /* this and the next two are those of the latest trial_pack() */
    vxc_filter *filter;
    double error; /* the worst that a check has seen */
} layer_trial;

/* *trial starts with its first three fields set and the rest 0. Close it after a failure too. */
vxc_status trial_open(const bench_layer *layer, bool backward, layer_trial *trial);
void trial_close(layer_trial *trial);

/* VXC_ERR_UNSUPPORTED if the device or the format cannot take the path. */
vxc_status trial_pack(layer_trial *trial, vxc_conv_path path);

/* Runs the packed layer. */
vxc_status trial_apply(const layer_trial *trial, vxc_kmap *map);

typedef enum trial_kind {
    TRIAL_FORWARD,  /* the device's time, for work that writes the output */
    TRIAL_TRAINING, /* likewise, for all the results */
    TRIAL_WALL      /* wall time, for the output */
} trial_kind;

/* Checks the results of a direct run, times the work, and checks what the timed runs wrote. */
vxc_status trial_time(layer_trial *trial, trial_kind kind, workload work, timing *out);

#endif
