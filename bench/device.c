#include "device.h"

#include <omp.h>
#include <stdio.h>

/* Threads spin for a while after a check. Too many would use up a container's CPU quota, and stall a timing.
 */
enum { MAX_CHECK_THREADS = 8 };

static vxc_status open_gpu(int32_t device, size_t arena_bytes, bench_device *out) {
    int32_t count = 0;
    TRY(vxc_device_count(&count));
    if (device >= count) return vxc_fail(VXC_ERR_NO_DEVICE, "there is no GPU %d: found %d", device, count);
    out->is_gpu = true;
    if (omp_get_max_threads() > MAX_CHECK_THREADS) omp_set_num_threads(MAX_CHECK_THREADS);
    TRY(gpu_open(device, arena_bytes, &out->gpu));

    vxc_allocator arena = VXC_ALLOCATOR_INIT;
    TRY(vxc_allocator_arena(device, out->gpu.buffer, out->gpu.buffer_bytes, &arena));
    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    options.device = device;
    options.stream = out->gpu.stream;
    options.allocator = &arena;
    vxc_status status = vxc_context_create(&options, &out->ctx);
    vxc_allocator_release(&arena);
    return status;
}

static vxc_status open_cpu(bench_device *out) {
    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    options.device = VXC_DEVICE_CPU;
    return vxc_context_create(&options, &out->ctx);
}

vxc_status device_open(int32_t device, size_t arena_bytes, bench_device *out) {
    *out = (bench_device){0};
    if (device == VXC_DEVICE_AUTO) {
        int32_t count = 0;
        device = vxc_device_count(&count) == VXC_OK ? 0 : VXC_DEVICE_CPU;
        if (device == VXC_DEVICE_CPU) printf("no GPU is used: %s\n", vxc_last_error());
    }
    TRY(device == VXC_DEVICE_CPU ? open_cpu(out) : open_gpu(device, arena_bytes, out));
    return vxc_manager_create(out->ctx, 3, &out->manager);
}

void device_close(bench_device *device) {
    vxc_manager_release(device->manager);
    vxc_context_release(device->ctx);
    gpu_close(&device->gpu);
    *device = (bench_device){0};
}
