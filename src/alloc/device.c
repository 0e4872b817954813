/* The two allocators of GPU memory: cudaMalloc, and a stream-ordered pool. */
#include "alloc/builtin.h"
#include "core/gate/gpu.h"

#if VXC_CUDA

typedef struct device_state {
    vxc_builtin base;
    cudaMemPool_t pool; /* NULL for plain cudaMalloc */
} device_state;

static vxc_status take(const device_state *self, size_t size, void *stream, void **pointer) {
    if (self->pool)
        return vxc_cuda_check(cudaMallocFromPoolAsync(pointer, size, self->pool, stream),
                              "cudaMallocFromPoolAsync");
    uint64_t capture = 0;
    VXC_TRY(vxc_cuda_check(vxc_cuda_capture(stream, &capture, NULL), "querying the stream"));
    VXC_ENSURE(!capture, VXC_ERR_CAPTURE,
               "cudaMalloc cannot be captured in a graph; use the pool or an arena");
    return vxc_cuda_check(cudaMalloc(pointer, size), "cudaMalloc");
}

static void *device_allocate(void *user, size_t size, size_t alignment, void *stream) {
    (void)alignment; /* CUDA aligns to 256 bytes */
    const device_state *self = user;
    void *pointer = NULL;
    vxc_thread_state saved;
    vxc_status status = vxc_cuda_check(vxc_cuda_push(self->base.device, &saved), "selecting the device");
    if (status == VXC_OK) status = take(self, size, stream, &pointer);
    vxc_cuda_pop(saved);
    return status == VXC_OK ? pointer : NULL;
}

static void device_free(void *user, void *pointer, size_t size, void *stream) {
    (void)size;
    const device_state *self = user;
    vxc_thread_state saved;
    if (vxc_cuda_succeeded(vxc_cuda_push(self->base.device, &saved)))
        (void)vxc_cuda_succeeded(self->pool ? cudaFreeAsync(pointer, stream) : cudaFree(pointer));
    vxc_cuda_pop(saved);
}

static void device_finish(vxc_builtin *base) {
    const device_state *self = (const device_state *)base;
    if (!self->pool) return;
    vxc_thread_state saved;
    if (vxc_cuda_succeeded(vxc_cuda_push(base->device, &saved)))
        (void)vxc_cuda_succeeded(cudaMemPoolDestroy(self->pool));
    vxc_cuda_pop(saved);
}

static vxc_status open_pool(device_state *self) {
    struct cudaMemPoolProps properties = {
        .allocType = cudaMemAllocationTypePinned,
        .location = {.type = cudaMemLocationTypeDevice, .id = self->base.device}};
    VXC_TRY(vxc_cuda_check(cudaMemPoolCreate(&self->pool, &properties), "cudaMemPoolCreate"));
    /* Otherwise every wait for the stream hands the free memory back to the driver. */
    uint64_t keep_all = UINT64_MAX;
    return vxc_cuda_check(cudaMemPoolSetAttribute(self->pool, cudaMemPoolAttrReleaseThreshold, &keep_all),
                          "cudaMemPoolSetAttribute");
}

static vxc_status create(int32_t device, bool pooled, vxc_allocator *out) {
    static const vxc_builtin_kind kind = {device_allocate, device_free, device_finish, sizeof(device_state)};
    VXC_TRY(vxc_cuda_check_device(device));
    VXC_ENSURE(!pooled || vxc_cuda_has_pools(device), VXC_ERR_UNSUPPORTED,
               "GPU %d has no memory pools; use vxc_allocator_cuda() or an arena", device);
    VXC_TRY(vxc_builtin_create(&kind, device, out));
    if (!pooled) return VXC_OK;
    vxc_thread_state saved;
    vxc_status status = vxc_cuda_check(vxc_cuda_push(device, &saved), "selecting the device");
    if (status == VXC_OK) status = open_pool(out->user);
    vxc_cuda_pop(saved);
    if (status != VXC_OK) vxc_allocator_release(out);
    return status;
}

#else

static vxc_status create(int32_t device, bool pooled, const vxc_allocator *out) {
    (void)device, (void)pooled, (void)out;
    return VXC_IF_CUDA(VXC_OK);
}

#endif

vxc_status vxc_allocator_cuda(int32_t device, vxc_allocator *out) {
    return vxc_blame(__func__, create(device, false, out));
}

vxc_status vxc_allocator_pool(int32_t device, vxc_allocator *out) {
    return vxc_blame(__func__, create(device, true, out));
}
