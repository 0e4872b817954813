/* The context under test. */
#ifndef BENCH_DEVICE_H
#define BENCH_DEVICE_H

#include "gpu.h"

/* On a GPU the context allocates from an arena, so that a captured graph holds no allocation nodes. */
typedef struct bench_device {
    vxc_context *ctx;
    vxc_allocator allocator; /* the context's */
    vxc_manager *manager;    /* three axes */
    bool is_gpu;
    gpu_resources gpu;
} bench_device;

/* Says so when VXC_DEVICE_AUTO finds no GPU. Close *out after a failure too. */
vxc_status device_open(int32_t device, size_t arena_bytes, bench_device *out);
void device_close(bench_device *device);

#endif
