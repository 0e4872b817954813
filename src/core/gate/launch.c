/* Launches a kernel. A kernel is known only to the copy of the CUDA runtime in its own shared library, so
 * voxconv_fields compiles this file too. */
#include "core/gate/gpu.h"

#if VXC_CUDA

/* With its static shared memory, a kernel may pass the default limit. On one device it always asks for as
 * much. */
static vxc_status allow_shared_memory(vxc_context *ctx, const char *name, const void *kernel, size_t bytes) {
    const void **known = &ctx->gpu.smem_opt_in[(uintptr_t)kernel % VXC_SMEM_OPT_IN_KERNELS];
    if (*known == kernel) return VXC_OK;
    VXC_ENSURE(bytes <= ctx->gpu.shared_memory, VXC_ERR_UNSUPPORTED,
               "%s needs %zu bytes of shared memory, and %s has %zu", name, bytes, ctx->name,
               ctx->gpu.shared_memory);
    VXC_TRY(vxc_cuda_check(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)bytes), name));
    *known = kernel;
    return VXC_OK;
}

vxc_status vxc_cuda_launch(vxc_context *ctx, const char *name, const void *kernel, int64_t blocks,
                           int32_t threads, size_t shared_bytes, const void *args) {
    VXC_PASS_GATE(ctx, name, blocks);
    VXC_ENSURE(blocks <= INT32_MAX, VXC_ERR_RANGE, "%s needs %" PRId64 " blocks, more than a grid holds",
               name, blocks);
    if (shared_bytes) VXC_TRY(allow_shared_memory(ctx, name, kernel, shared_bytes));
    /* Programmatic dependent launch: from sm_90 on, a kernel starts while the last one drains. */
    cudaLaunchAttribute early = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                 .val.programmaticStreamSerializationAllowed = 1};
    cudaLaunchConfig_t config = {.gridDim = {(unsigned)blocks, 1, 1},
                                 .blockDim = {(unsigned)threads, 1, 1},
                                 .dynamicSmemBytes = shared_bytes,
                                 .stream = ctx->stream,
                                 .attrs = &early,
                                 .numAttrs = ctx->gpu.code_arch >= 90};
    void *arguments[] = {(void *)args};
    return vxc_cuda_check(cudaLaunchKernelExC(&config, kernel, arguments), name);
}

#endif
