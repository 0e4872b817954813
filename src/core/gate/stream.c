/* Moving a context from stream to stream. One event orders each stream's work after the last one's. */
#include "core/gate/gpu.h"

#if VXC_CUDA

static vxc_status mark_end_of_work(const vxc_context *ctx) {
    return vxc_cuda_check(cudaEventRecord(ctx->gpu.event, ctx->stream), "cudaEventRecord");
}

static vxc_status switch_stream(vxc_context *ctx, void *stream, bool marked) {
    VXC_TRY(vxc_cuda_check_nothing_pending());
    uint64_t capture = 0;
    VXC_TRY(vxc_cuda_check(vxc_cuda_capture(stream, &capture, NULL), "querying the stream"));
    if (!capture && !ctx->capture) {
        if (!marked) VXC_TRY(mark_end_of_work(ctx));
        VXC_TRY(vxc_cuda_check(cudaStreamWaitEvent(stream, ctx->gpu.event, 0), "cudaStreamWaitEvent"));
    }
    ctx->stream = stream;
    ctx->capture = capture;
    ctx->gpu.left_capture = 0;
    return VXC_OK;
}

vxc_status vxc_cuda_set_stream(vxc_context *ctx, void *stream) {
    if (stream == ctx->stream) return VXC_OK;
    /* The new stream waits for the event itself. A detour over the own stream would stall the GPU. */
    bool behind = ctx->gpu.behind;
    ctx->gpu.behind = false;
    /* Quietly: CUDA refuses even a look at the default stream while the new stream is being captured. */
    vxc_enter_quietly(ctx);
    vxc_status status = switch_stream(ctx, stream, behind);
    if (status != VXC_OK) ctx->gpu.behind = behind;
    return vxc_leave(ctx, NULL, status);
}

vxc_status vxc_cuda_detach_stream(vxc_context *ctx) {
    if (ctx->stream == ctx->gpu.own_stream) return VXC_OK;
    vxc_enter_quietly(ctx);
    vxc_status status = vxc_cuda_check_not_inherited();
    if (status == VXC_OK && !ctx->capture) status = mark_end_of_work(ctx);
    ctx->gpu.left_capture = ctx->capture;
    status = vxc_leave(ctx, NULL, status);
    ctx->stream = ctx->gpu.own_stream;
    ctx->gpu.behind = true;
    return status;
}

cudaError_t vxc_cuda_catch_up(vxc_context *ctx) {
    cudaError_t error = ctx->gpu.behind ? cudaStreamWaitEvent(ctx->stream, ctx->gpu.event, 0) : cudaSuccess;
    if (error == cudaSuccess) ctx->gpu.behind = false;
    return error;
}

vxc_status vxc_cuda_query_stream(const vxc_context *ctx, vxc_stream_info *info) {
    info->capture = ctx->capture ? ctx->capture : ctx->gpu.left_capture;
    if (info->capture) return VXC_OK;
    cudaError_t error = cudaStreamQuery(ctx->stream);
    info->idle = vxc_cuda_succeeded(error);
    return error == cudaErrorNotReady ? VXC_OK : vxc_cuda_check(error, "cudaStreamQuery");
}

#endif
