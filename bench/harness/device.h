/* The context under test. */
#ifndef VXC_BENCH_HARNESS_DEVICE_H
#define VXC_BENCH_HARNESS_DEVICE_H

#include "bench/harness/gpu.h"

/* On a GPU the context allocates from an arena, so that a captured graph holds no allocation nodes. */
typedef struct bench_device {
    vxc_context *ctx;
    vxc_allocator allocator; /* the context's */
    vxc_manager *manager;
    bool is_gpu;
    gpu_resources gpu;
} bench_device;

/* Says so when VXC_DEVICE_AUTO finds no GPU. Close *out after a failure too. */
vxc_status device_open(int32_t device, size_t arena_bytes, int axes, bench_device *out);
void device_close(bench_device *device);

#endif
