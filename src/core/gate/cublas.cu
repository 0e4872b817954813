// cuBLAS, loaded on first use so that the library also loads where there is no toolkit.
#include <cublas_v2.h>
#include <dlfcn.h>

#include <cstdio>

#include "core/gate/gpu.h"
#include "core/gate/graph.h"
#include "core/tensor.h"

#define QUOTE(text) #text
#define SONAME(major) "libcublas.so." QUOTE(major)

namespace {

struct Cublas {
    decltype(&cublasCreate_v2) create;
    decltype(&cublasDestroy_v2) destroy;
    decltype(&cublasSetStream_v2) set_stream;
    decltype(&cublasSetWorkspace_v2) set_workspace;
    decltype(&cublasGetStatusString) describe;
    // Spelled out, because the header overloads this name for C++.
    cublasStatus_t (*gemm)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void *,
                           const void *, cudaDataType, int, const void *, cudaDataType, int, const void *,
                           void *, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
    char problem[512]; // empty once all of the above are there
};

template <class Function> bool bind(void *library, const char *name, Function &function) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
}

Cublas load() {
    Cublas api{};
    void *library = dlopen(SONAME(CUBLAS_VER_MAJOR), RTLD_NOW | RTLD_LOCAL);
    if (!library) library = dlopen(VXC_CUDA_LIBRARY_DIR "/" SONAME(CUBLAS_VER_MAJOR), RTLD_NOW | RTLD_LOCAL);
    const bool complete = library && bind(library, "cublasCreate_v2", api.create) &&
                          bind(library, "cublasDestroy_v2", api.destroy) &&
                          bind(library, "cublasSetStream_v2", api.set_stream) &&
                          bind(library, "cublasSetWorkspace_v2", api.set_workspace) &&
                          bind(library, "cublasGetStatusString", api.describe) &&
                          bind(library, "cublasGemmEx", api.gemm);
    if (!complete) snprintf(api.problem, sizeof api.problem, "%s", dlerror());
    return api;
}

const Cublas &cublas() {
    static const Cublas api = load();
    return api;
}

vxc_status check(cublasStatus_t status, const char *what) {
    if (status == CUBLAS_STATUS_SUCCESS) return VXC_OK;
    return vxc_fail(status == CUBLAS_STATUS_ALLOC_FAILED ? VXC_ERR_NO_MEMORY : VXC_ERR_CUDA, "%s failed: %s",
                    what, cublas().describe(status));
}

vxc_status open_handle(vxc_context *ctx) {
    if (ctx->gpu.blas) return VXC_OK;
    VXC_ENSURE(!ctx->capture, VXC_ERR_CAPTURE,
               "cuBLAS cannot start during a graph capture; run VXC_PATH_EXPLICIT once before it");
    VXC_ENSURE(!cublas().problem[0], VXC_ERR_UNSUPPORTED,
               "VXC_PATH_EXPLICIT needs " SONAME(CUBLAS_VER_MAJOR) " on the library path: %s",
               cublas().problem);
    cublasHandle_t handle = nullptr;
    VXC_TRY(check(cublas().create(&handle), "cublasCreate"));
    ctx->gpu.blas = handle;
    return VXC_OK;
}

cudaDataType data_type(vxc_dtype dtype) {
    switch (dtype) {
    case VXC_F64: return CUDA_R_64F;
    case VXC_F16: return CUDA_R_16F;
    case VXC_BF16: return CUDA_R_16BF;
    default: return CUDA_R_32F;
    }
}

vxc_status multiply(vxc_context *ctx, const vxc_gemm *gemm, void *workspace) {
    const vxc_tensor &a = gemm->a, &b = gemm->b, &c = gemm->c;
    VXC_PASS_GATE(ctx, "cublasGemmEx", c.rows * c.channels);
    VXC_TRY(open_handle(ctx));
    const auto handle = static_cast<cublasHandle_t>(ctx->gpu.blas);
    // In this order: setting the stream resets the workspace.
    VXC_TRY(check(cublas().set_stream(handle, static_cast<cudaStream_t>(ctx->stream)), "cublasSetStream"));
    VXC_TRY(check(cublas().set_workspace(handle, workspace, VXC_BLAS_WORKSPACE), "cublasSetWorkspace"));

    const bool wide = c.dtype == VXC_F64;
    const double doubles[2] = {0, 1};
    const float floats[2] = {0, 1};
    const auto scalar = [&](bool one) {
        return wide ? static_cast<const void *>(doubles + one) : floats + one;
    };
    const cublasComputeType_t compute = wide         ? CUBLAS_COMPUTE_64F
                                        : gemm->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                     : CUBLAS_COMPUTE_32F;
    // cuBLAS is column-major, so it is asked for the transpose: c' = b' * op(a)'.
    return check(cublas().gemm(handle, CUBLAS_OP_N, gemm->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
                               int(c.channels), int(c.rows), int(b.rows), scalar(true), b.data,
                               data_type(b.dtype), int(b.stride), a.data, data_type(a.dtype), int(a.stride),
                               scalar(gemm->accumulate), c.data, data_type(c.dtype), int(c.stride), compute,
                               CUBLAS_GEMM_DEFAULT),
                 "cublasGemmEx");
}

} // namespace

// On an H100, cuBLAS 13.1.0 gives wrong 16-bit sums for some inner sizes that lie just past a multiple of 64,
// such as 2561 and 4481, where it splits that dimension. Multiples of 64 are right, so a long product's rest
// goes apart.
vxc_status vxc_gemm_cuda(vxc_context *ctx, const vxc_gemm *gemm, void *workspace) {
    constexpr int64_t unit = 64, too_short_to_split = 256;
    const int64_t inner = gemm->b.rows, whole = inner / unit * unit;
    if (inner <= too_short_to_split || inner == whole) return multiply(ctx, gemm, workspace);
    const auto multiply_part = [&](int64_t first, int64_t count) {
        vxc_gemm part = *gemm;
        part.a =
            part.transpose_a ? vxc_row_range(part.a, first, count) : vxc_tensor_columns(part.a, first, count);
        part.b = vxc_row_range(part.b, first, count);
        part.accumulate |= first > 0;
        return multiply(ctx, &part, workspace);
    };
    VXC_TRY(multiply_part(0, whole));
    return multiply_part(whole, inner - whole);
}

// cublasDestroy() waits for the whole device.
void vxc_cuda_close_blas(vxc_context *ctx) {
    const auto destroy = [](void *handle) { cublas().destroy(static_cast<cublasHandle_t>(handle)); };
    if (ctx->gpu.blas) vxc_cuda_between_captures(destroy, ctx->gpu.blas);
}
