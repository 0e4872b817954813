/* The benchmark's own use of CUDA: gpu.c, or gpu_absent.c in a build without it. */
#ifndef VXC_BENCH_HARNESS_GPU_H
#define VXC_BENCH_HARNESS_GPU_H

#include "bench/harness/common.h"

typedef struct gpu_resources {
    void *stream; /* non-blocking */
    void *buffer;
    size_t buffer_bytes;
} gpu_resources;

/* Something to time. `run` queues it once on the device. */
typedef struct workload {
    vxc_status (*run)(void *state);
    void *state;
} workload;

/* Makes `device` current. `buffer_bytes` of 0 takes half of its free memory. Close *out after a failure too.
 */
vxc_status gpu_open(int32_t device, size_t buffer_bytes, gpu_resources *out);
void gpu_close(gpu_resources *gpu);

/* The next two give `count` samples of the microseconds that one run takes, timed by events. */

/* Replays a graph of several runs. VXC_ERR_CAPTURE means that the work cannot be captured. */
vxc_status gpu_sample_graph(const gpu_resources *gpu, workload work, int count, double *samples);

/* Runs the work itself, so the GPU's idle time counts when the host cannot keep up. */
vxc_status gpu_sample_stream(const gpu_resources *gpu, workload work, int count, double *samples);

#endif
