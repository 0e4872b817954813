#include "bench/harness/device.h"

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
    return vxc_allocator_arena(device, out->gpu.buffer, out->gpu.buffer_bytes, &out->allocator);
}

vxc_status device_open(int32_t device, size_t arena_bytes, int axes, bench_device *out) {
    *out = (bench_device){.allocator = VXC_ALLOCATOR_INIT};
    if (device == VXC_DEVICE_AUTO) {
        int32_t count = 0;
        device = vxc_device_count(&count) == VXC_OK ? 0 : VXC_DEVICE_CPU;
        if (device == VXC_DEVICE_CPU) printf("no GPU is used: %s\n", vxc_last_error());
    }
    TRY(device == VXC_DEVICE_CPU ? vxc_allocator_host(&out->allocator) : open_gpu(device, arena_bytes, out));
    vxc_context_options options = {sizeof options, device, 0, out->gpu.stream, &out->allocator};
    TRY(vxc_context_create(&options, &out->ctx));
    return vxc_manager_create(out->ctx, axes, &out->manager);
}

void device_close(bench_device *device) {
    vxc_manager_release(device->manager);
    vxc_context_release(device->ctx);
    vxc_allocator_release(&device->allocator);
    gpu_close(&device->gpu);
    *device = (bench_device){0};
}
