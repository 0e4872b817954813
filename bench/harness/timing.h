/* Median times. The caller runs the work once beforehand, which fills caches and loads code. */
#ifndef VXC_BENCH_HARNESS_TIMING_H
#define VXC_BENCH_HARNESS_TIMING_H

#include "bench/harness/device.h"

typedef enum timer_kind { TIMER_GRAPH, TIMER_EVENTS, TIMER_WALL } timer_kind;

typedef struct timing {
    double microseconds;
    timer_kind timer;
} timing;

/* The device's time for one run: on a GPU by graph replay, or by events if the work may wait and cannot be
 * captured; on the CPU by the clock. `repeats` is from 1 to MAX_REPEATS. */
vxc_status time_device(const bench_device *device, workload work, bool may_wait, int repeats, timing *out);

/* The host's time from the call until the device has finished. */
vxc_status time_wall(const bench_device *device, workload work, int repeats, timing *out);

#endif
