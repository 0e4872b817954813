/* Parallel branches in a graph that is being captured. They need no further streams: a capture lets us say
 * which nodes the next one depends on. */
#include "core/gate/gpu.h"

#if VXC_CUDA

#if CUDART_VERSION >= 13000
#define WITH_EDGES(nodes, count) nodes, NULL, count
#else
#define WITH_EDGES(nodes, count) nodes, count
#endif

/* The node that the next would follow, or NULL if there are several or none. */
static vxc_status find_tip(const vxc_context *ctx, void **tip) {
    enum cudaStreamCaptureStatus state;
    const cudaGraphNode_t *nodes = NULL;
    size_t count = 0;
    VXC_TRY(
        vxc_cuda_check(cudaStreamGetCaptureInfo(ctx->stream, &state, NULL, NULL, WITH_EDGES(&nodes, &count)),
                       "cudaStreamGetCaptureInfo"));
    *tip = state == cudaStreamCaptureStatusActive && count == 1 ? nodes[0] : NULL;
    return VXC_OK;
}

static vxc_status follow(const vxc_context *ctx, void **nodes, size_t count, unsigned how) {
    return vxc_cuda_check(
        cudaStreamUpdateCaptureDependencies(ctx->stream, WITH_EDGES((cudaGraphNode_t *)nodes, count), how),
        "cudaStreamUpdateCaptureDependencies");
}

vxc_status vxc_cuda_begin_branch(vxc_context *ctx) {
    vxc_branches *branches = &ctx->gpu.branches;
    branches->trunk = NULL;
    return ctx->capture && branches->count < VXC_MAX_BRANCHES ? find_tip(ctx, &branches->trunk) : VXC_OK;
}

vxc_status vxc_cuda_end_branch(vxc_context *ctx) {
    vxc_branches *branches = &ctx->gpu.branches;
    void *tip = NULL;
    if (branches->trunk) VXC_TRY(find_tip(ctx, &tip));
    if (!tip || tip == branches->trunk) return VXC_OK;
    VXC_TRY(follow(ctx, &branches->trunk, 1, cudaStreamSetCaptureDependencies));
    branches->tips[branches->count++] = tip;
    return VXC_OK;
}

vxc_status vxc_cuda_join_branches(vxc_context *ctx) {
    vxc_branches *branches = &ctx->gpu.branches;
    size_t count = (size_t)branches->count;
    branches->count = 0;
    return count ? follow(ctx, branches->tips, count, cudaStreamAddCaptureDependencies) : VXC_OK;
}

#endif
