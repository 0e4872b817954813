/* Opens a simulated GPU that the build has no code for. The linker sends the library's CUDA calls here. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <voxconv/voxconv.h>

typedef struct foreign_gpu {
    int major, minor;
    cudaError_t error; /* of loading a kernel */
    const char *remedy;
} foreign_gpu;

static const foreign_gpu gpus[] = {
    {12, 0, cudaErrorNoKernelImageForDevice, "VOXCONV_CUDA_ARCHS=120"},
    {8, 7, cudaErrorInvalidDeviceFunction, "VOXCONV_CUDA_ARCHS=87"},
    {9, 0, cudaErrorUnsupportedPtxVersion, "VOXCONV_CUDA_ARCHS=90a"},
    {7, 5, cudaErrorNoKernelImageForDevice, "VOXCONV_CUDA_ARCHS=75"},
    {7, 0, cudaErrorNoKernelImageForDevice, "sm_75 or later"},
};

static const foreign_gpu *gpu;
static cudaError_t pending;

/* In two steps, because CUDA 12 renames some calls with macros. */
#define WRAPPER(call) __wrap_##call
#define SIMULATE(call, ...)                                                                                  \
    cudaError_t WRAPPER(call)(__VA_ARGS__);                                                                  \
    cudaError_t WRAPPER(call)(__VA_ARGS__)
#define UNUSED __attribute__((unused))

SIMULATE(cudaGetDeviceCount, int *count) {
    *count = 1;
    return cudaSuccess;
}

SIMULATE(cudaGetDevice, int *device) {
    *device = 0;
    return cudaSuccess;
}

SIMULATE(cudaGetDeviceProperties, struct cudaDeviceProp *properties, UNUSED int device) {
    *properties = (struct cudaDeviceProp){.name = "Simulated", .major = gpu->major, .minor = gpu->minor};
    return cudaSuccess;
}

SIMULATE(cudaThreadExchangeStreamCaptureMode, UNUSED enum cudaStreamCaptureMode *mode) { return cudaSuccess; }

SIMULATE(cudaFuncGetAttributes, UNUSED struct cudaFuncAttributes *attributes, UNUSED const void *kernel) {
    return pending = gpu->error;
}

SIMULATE(cudaPeekAtLastError, void) { return pending; }

SIMULATE(cudaGetLastError, void) {
    cudaError_t error = pending;
    pending = cudaSuccess;
    return error;
}

#define EXPECT(condition) expect(condition, #condition)
static void expect(bool holds, const char *condition) {
    if (holds) return;
    (void)fprintf(stderr, "sm_%d%d: not %s. The message is: %s\n", gpu->major, gpu->minor, condition,
                  vxc_last_error());
    exit(EXIT_FAILURE);
}

static void open_gpu(void) {
    vxc_cuda_info build = VXC_CUDA_INFO_INIT;
    EXPECT(vxc_cuda_get_info(&build) == VXC_OK && build.architectures[0]);
    char identity[64];
    (void)snprintf(identity, sizeof identity, "(Simulated) is sm_%d%d", gpu->major, gpu->minor);

    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    options.device = 0;
    vxc_context *ctx = NULL;
    EXPECT(vxc_context_create(&options, &ctx) == VXC_ERR_NO_DEVICE && !ctx);
    EXPECT(strstr(vxc_last_error(), identity));
    EXPECT(strstr(vxc_last_error(), build.architectures));
    EXPECT(strstr(vxc_last_error(), gpu->remedy));
    EXPECT(pending == cudaSuccess);
    puts(vxc_last_error());

    EXPECT(vxc_context_create(NULL, &ctx) == VXC_OK && vxc_context_device(ctx) == VXC_DEVICE_CPU);
    EXPECT(pending == cudaSuccess);
    vxc_context_release(ctx);
}

int main(void) {
    for (gpu = gpus; gpu < gpus + sizeof gpus / sizeof *gpus; gpu++) open_gpu();
    return EXIT_SUCCESS;
}
