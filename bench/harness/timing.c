#include "bench/harness/timing.h"

#include <stdlib.h>
#include <time.h>

#include "bench/harness/options.h"

static int compare_doubles(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *samples, int count) {
    qsort(samples, (size_t)count, sizeof *samples, compare_doubles);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

static double now_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

vxc_status time_wall(const bench_device *device, workload work, int repeats, timing *out) {
    double samples[MAX_REPEATS] = {0};
    TRY(vxc_context_synchronize(device->ctx));
    for (int i = 0; i < repeats; i++) {
        double start = now_microseconds();
        TRY(work.run(work.state));
        TRY(vxc_context_synchronize(device->ctx));
        samples[i] = now_microseconds() - start;
    }
    *out = (timing){median(samples, repeats), TIMER_WALL};
    return VXC_OK;
}

vxc_status time_device(const bench_device *device, workload work, bool may_wait, int repeats, timing *out) {
    if (!device->is_gpu) return time_wall(device, work, repeats, out);

    double samples[MAX_REPEATS] = {0};
    timer_kind timer = TIMER_GRAPH;
    TRY(vxc_context_synchronize(device->ctx));
    vxc_status status = gpu_sample_graph(&device->gpu, work, repeats, samples);
    if (status == VXC_ERR_CAPTURE && may_wait) {
        timer = TIMER_EVENTS;
        status = gpu_sample_stream(&device->gpu, work, repeats, samples);
    }
    TRY(status);
    *out = (timing){median(samples, repeats), timer};
    /* A set that faults on the device turns out empty, and would pass for very fast. */
    return vxc_context_synchronize(device->ctx);
}
