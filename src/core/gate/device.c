/* Opening a GPU, and the CUDA state around a call. */
#include "core/gate/gpu.h"

#if VXC_CUDA

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* CUDA does not survive a fork, and its locks and ours may be held by threads that are gone. So a child that
 * inherits it is refused every call, and its releases free host memory only. */
static atomic_bool started;
static bool inherited;

static void note_fork(void) { inherited = atomic_load(&started); }

__attribute__((constructor)) static void watch_for_fork(void) { (void)pthread_atfork(NULL, NULL, note_fork); }

bool vxc_cuda_is_inherited(void) { return inherited; }

vxc_status vxc_cuda_check_not_inherited(void) {
    VXC_ENSURE(!inherited, VXC_ERR_NO_DEVICE,
               "no usable GPU: this process was forked after its parent had started CUDA");
    return VXC_OK;
}

bool vxc_cuda_succeeded(cudaError_t error) {
    if (error != cudaSuccess && !inherited) (void)cudaGetLastError();
    return error == cudaSuccess;
}

vxc_status vxc_cuda_check(cudaError_t error, const char *what) {
    if (vxc_cuda_succeeded(error)) return VXC_OK;
    VXC_TRY(vxc_cuda_check_not_inherited());
    vxc_status status = VXC_ERR_CUDA;
    if (error == cudaErrorMemoryAllocation) status = VXC_ERR_NO_MEMORY;
    if (error >= cudaErrorStreamCaptureUnsupported && error <= cudaErrorStreamCaptureWrongThread)
        status = VXC_ERR_CAPTURE;
    return vxc_fail(status, "%s failed: %s (%s)", what, cudaGetErrorString(error), cudaGetErrorName(error));
}

cudaError_t vxc_cuda_pending(void) {
    return inherited ? cudaErrorInitializationError : cudaPeekAtLastError();
}

int32_t vxc_cuda_driver_version(void) {
    int version = 0;
    return !inherited && vxc_cuda_succeeded(cudaDriverGetVersion(&version)) ? version : 0;
}

vxc_status vxc_cuda_check_nothing_pending(void) {
    VXC_TRY(vxc_cuda_check_not_inherited());
    cudaError_t error = cudaPeekAtLastError();
    VXC_ENSURE(error == cudaSuccess, VXC_ERR_PENDING,
               "a CUDA error was pending before this call and is left for its owner: %s (%s)",
               cudaGetErrorString(error), cudaGetErrorName(error));
    return VXC_OK;
}

vxc_status vxc_cuda_count(int32_t *count) {
    *count = 0;
    VXC_TRY(vxc_cuda_check_not_inherited());
    int found = 0;
    cudaError_t error = cudaGetDeviceCount(&found);
    *count = vxc_cuda_succeeded(error) ? found : 0;
    if (*count) {
        atomic_store(&started, true); /* Counting starts the driver. */
        return VXC_OK;
    }
    int32_t driver = vxc_cuda_driver_version();
    VXC_ENSURE(driver, VXC_ERR_NO_DEVICE, "no usable GPU: no NVIDIA driver is installed");
    return vxc_fail(VXC_ERR_NO_DEVICE,
                    "no usable GPU: %s (the driver supports CUDA %d.%d; voxconv was built with %d.%d)",
                    cudaGetErrorString(error == cudaSuccess ? cudaErrorNoDevice : error), driver / 1000,
                    driver % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

vxc_status vxc_cuda_check_device(int32_t device) {
    int32_t count = 0;
    VXC_REQUIRE(device >= 0, "device is %d, which is not a GPU", device);
    VXC_TRY(vxc_cuda_count(&count));
    VXC_ENSURE(device < count, VXC_ERR_NO_DEVICE, "device is %d, but the GPUs here are 0 to %d", device,
               count - 1);
    return vxc_cuda_check_nothing_pending();
}

/* Going back to a device by cudaSetDevice() would start it, at the cost of hundreds of megabytes, for a
 * thread that never used it. The driver can tell such a thread, and leave it as it was. */
static int (*get_bound_context)(void **context);
static int (*bind_context)(void *context);

static void find_driver_call(const char *name, void *function_pointer) {
    void *address = NULL;
#if CUDART_VERSION >= 12050
    cudaError_t error = cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault, NULL);
#else
    cudaError_t error = cudaGetDriverEntryPoint(name, &address, cudaEnableDefault, NULL);
#endif
    if (vxc_cuda_succeeded(error)) memcpy(function_pointer, &address, sizeof address);
}

static void find_driver_calls(void) {
    find_driver_call("cuCtxGetCurrent", &get_bound_context);
    find_driver_call("cuCtxSetCurrent", &bind_context);
}

static bool thread_is_unbound(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, find_driver_calls);
    void *context = NULL;
    return get_bound_context && bind_context && !get_bound_context(&context) && !context;
}

cudaError_t vxc_cuda_push(int32_t device, vxc_thread_state *saved) {
    *saved = (vxc_thread_state){.device = -1, .capture_mode = -1};
    if (inherited) return cudaErrorInitializationError;
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaError_t error = cudaThreadExchangeStreamCaptureMode(&mode);
    if (error != cudaSuccess) return error;
    saved->capture_mode = (int32_t)mode;
    int current = 0;
    error = cudaGetDevice(&current);
    if (error != cudaSuccess || current == device) return error;
    saved->unbound = thread_is_unbound();
    if (!saved->unbound) saved->device = current;
    return cudaSetDevice(device);
}

void vxc_cuda_pop(vxc_thread_state saved) {
    enum cudaStreamCaptureMode mode = (enum cudaStreamCaptureMode)saved.capture_mode;
    if (saved.unbound) (void)bind_context(NULL);
    if (saved.device >= 0) (void)vxc_cuda_succeeded(cudaSetDevice(saved.device));
    if (saved.capture_mode >= 0) (void)vxc_cuda_succeeded(cudaThreadExchangeStreamCaptureMode(&mode));
}

cudaError_t vxc_cuda_capture(void *stream, uint64_t *id, cudaGraph_t *graph) {
    enum cudaStreamCaptureStatus state = cudaStreamCaptureStatusNone;
    unsigned long long number = 0;
#if CUDART_VERSION >= 13000
    cudaError_t error = cudaStreamGetCaptureInfo(stream, &state, &number, graph, NULL, NULL, NULL);
#else
    cudaError_t error = cudaStreamGetCaptureInfo(stream, &state, &number, graph, NULL, NULL);
#endif
    if (error == cudaSuccess && state == cudaStreamCaptureStatusInvalidated)
        error = cudaErrorStreamCaptureInvalidated;
    /* When the answer is an error the stream cannot be used, so it counts as a capture that nothing is part
     * of. */
    *id = UINT64_MAX;
    if (error == cudaSuccess) *id = state == cudaStreamCaptureStatusActive ? number + 1 : 0;
    return error;
}

static vxc_status check_address(int32_t device, const char *name, const void *address, const char *verb) {
    struct cudaPointerAttributes where;
    VXC_TRY(vxc_cuda_check(cudaPointerGetAttributes(&where, address), "cudaPointerGetAttributes"));
    VXC_REQUIRE(where.type != cudaMemoryTypeUnregistered,
                "%s %s host memory or no memory, which GPU %d cannot reach", name, verb, device);
    VXC_REQUIRE(where.type != cudaMemoryTypeDevice || where.device == device,
                "%s %s memory of GPU %d, not of GPU %d", name, verb, where.device, device);
    return VXC_OK;
}

vxc_status vxc_cuda_check_memory(int32_t device, const char *name, const void *data, size_t bytes) {
    VXC_TRY(check_address(device, name, data, "is in"));
    enum { SMALLEST_PAGE = 4096 };
    if ((uintptr_t)data % SMALLEST_PAGE + bytes <= SMALLEST_PAGE) return VXC_OK;
    return check_address(device, name, (const char *)data + bytes - 1, "runs past its buffer into");
}

static vxc_status refuse_architecture(const vxc_context *ctx, cudaError_t error) {
    char remedy[64] = "";
    if (ctx->gpu.arch < 75)
        (void)snprintf(remedy, sizeof remedy, "; voxconv needs sm_75 or later");
    else if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction ||
             error == cudaErrorUnsupportedPtxVersion)
        (void)snprintf(remedy, sizeof remedy, "; build it with VOXCONV_CUDA_ARCHS=%d%s", ctx->gpu.arch,
                       ctx->gpu.arch == 90 ? "a" : "");
    return vxc_fail(VXC_ERR_NO_DEVICE, "%s is sm_%d, and this voxconv, built for %s, cannot run on it: %s%s",
                    ctx->name, ctx->gpu.arch, VXC_CUDA_ARCHS, cudaGetErrorString(error), remedy);
}

bool vxc_cuda_has_pools(int32_t device) {
    int has = 0;
    return vxc_cuda_succeeded(cudaDeviceGetAttribute(&has, cudaDevAttrMemoryPoolsSupported, device)) && has;
}

/* On a later GPU, the PTX of Turing or Ampere keeps within the shared memory of the GPU that it was made for.
 */
static int64_t shared_memory_of(int32_t arch) {
    return (arch < 80 ? 64 : arch == 80 || arch == 87 ? 163 : 99) << 10;
}

static vxc_status describe_device(vxc_context *ctx) {
    struct cudaDeviceProp device;
    VXC_TRY(vxc_cuda_check(cudaGetDeviceProperties(&device, ctx->device), "cudaGetDeviceProperties"));
    (void)snprintf(ctx->name, sizeof ctx->name, "cuda:%d (%s)", ctx->device, device.name);
    ctx->gpu.arch = device.major * 10 + device.minor;
    ctx->gpu.multiprocessors = device.multiProcessorCount;
    ctx->gpu.l2_cache = (size_t)device.l2CacheSize;
    ctx->gpu.shared_memory = device.sharedMemPerBlockOptin;
    ctx->gpu.has_pools = vxc_cuda_has_pools(ctx->device);

    struct cudaFuncAttributes probe;
    cudaError_t error = cudaFuncGetAttributes(&probe, vxc_cuda_probe_kernel());
    if (error == cudaErrorMemoryAllocation || error == cudaErrorDevicesUnavailable)
        return vxc_cuda_check(error, "starting the GPU");
    if (!vxc_cuda_succeeded(error)) return refuse_architecture(ctx, error);
    ctx->gpu.code_arch = probe.ptxVersion;
    if (probe.ptxVersion < 90 && probe.ptxVersion / 10 < device.major)
        ctx->gpu.shared_memory =
            (size_t)vxc_min((int64_t)ctx->gpu.shared_memory, shared_memory_of(probe.ptxVersion));
    return VXC_OK;
}

static vxc_status open_current(vxc_context *ctx) {
    VXC_TRY(describe_device(ctx));
    void *mailbox = NULL;
    VXC_TRY(
        vxc_cuda_check(cudaHostAlloc(&mailbox, sizeof(vxc_mailbox), cudaHostAllocMapped), "cudaHostAlloc"));
    ctx->mailbox = memset(mailbox, 0, sizeof(vxc_mailbox));
    cudaEvent_t event = NULL;
    VXC_TRY(vxc_cuda_check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate"));
    ctx->gpu.event = event;
    cudaStream_t own = NULL;
    VXC_TRY(vxc_cuda_check(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking), "cudaStreamCreate"));
    ctx->gpu.own_stream = own;
    return VXC_OK;
}

vxc_status vxc_cuda_open(vxc_context *ctx) {
    VXC_TRY(vxc_cuda_check_device(ctx->device));
    vxc_thread_state saved;
    vxc_status status = vxc_cuda_check(vxc_cuda_push(ctx->device, &saved), "selecting the device");
    if (status == VXC_OK) status = open_current(ctx);
    vxc_cuda_pop(saved);
    return status;
}

void vxc_cuda_close(vxc_context *ctx) {
    if (!ctx->mailbox || inherited) return;
    vxc_thread_state saved;
    (void)vxc_cuda_succeeded(vxc_cuda_push(ctx->device, &saved));
    vxc_cuda_close_blas(ctx);
    if (ctx->gpu.event) (void)vxc_cuda_succeeded(cudaEventDestroy(ctx->gpu.event));
    /* Queued kernels may still post to the mailbox. */
    uint64_t capture = 0;
    if (vxc_cuda_succeeded(vxc_cuda_capture(ctx->stream, &capture, NULL)) && !capture)
        (void)vxc_cuda_succeeded(cudaStreamSynchronize(ctx->stream));
    if (ctx->gpu.own_stream) (void)vxc_cuda_succeeded(cudaStreamDestroy(ctx->gpu.own_stream));
    (void)vxc_cuda_succeeded(cudaFreeHost(ctx->mailbox));
    vxc_cuda_pop(saved);
}

static cudaError_t enter(vxc_context *ctx) {
    cudaError_t error = vxc_cuda_push(ctx->device, &ctx->caller);
    if (error == cudaSuccess) error = vxc_cuda_catch_up(ctx);
    return error == cudaSuccess ? vxc_cuda_capture(ctx->stream, &ctx->capture, NULL) : error;
}

void vxc_cuda_enter_quietly(vxc_context *ctx) { (void)vxc_cuda_succeeded(enter(ctx)); }

vxc_status vxc_cuda_enter(vxc_context *ctx) {
    ctx->caller = (vxc_thread_state){.device = -1, .capture_mode = -1};
    ctx->capture = UINT64_MAX;
    VXC_TRY(vxc_cuda_check_nothing_pending());
    return vxc_cuda_check(enter(ctx), "reaching the context's device and stream");
}

#endif
