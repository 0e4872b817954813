/* Copies and waits on a GPU. */
#include "core/gate/gpu.h"

#if VXC_CUDA

static vxc_status check_may_wait(const vxc_context *ctx) {
    VXC_ENSURE(!ctx->capture, VXC_ERR_CAPTURE,
               "this call waits for the GPU, which a graph capture does not allow");
    return VXC_OK;
}

vxc_status vxc_cuda_wait(vxc_context *ctx) {
    VXC_TRY(check_may_wait(ctx));
    ctx->counters.waits++;
    return vxc_cuda_check(cudaStreamSynchronize(ctx->stream), "waiting for the stream");
}

vxc_status vxc_cuda_copy(vxc_context *ctx, void *to, size_t to_pitch, const void *from, size_t from_pitch,
                         size_t row_bytes, size_t rows) {
    VXC_TRY(check_may_wait(ctx));
    VXC_PASS_GATE(ctx, "copying", (int64_t)(row_bytes * rows));
    bool packed = rows == 1 || (to_pitch == row_bytes && from_pitch == row_bytes);
    cudaError_t error = packed ? cudaMemcpyAsync(to, from, row_bytes * rows, cudaMemcpyDefault, ctx->stream)
                               : cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, row_bytes, rows,
                                                   cudaMemcpyDefault, ctx->stream);
    VXC_TRY(vxc_cuda_check(error, "copying between host and GPU"));
    return vxc_cuda_wait(ctx);
}

#endif
