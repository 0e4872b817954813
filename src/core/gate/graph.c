/* CUDA graphs that the library captures itself. */
#include "core/gate/graph.h"

#include "core/gate/gpu.h"

#if VXC_CUDA

#include <pthread.h>

/* Captures hold it for reading. */
static pthread_rwlock_t captures = PTHREAD_RWLOCK_INITIALIZER;

void vxc_cuda_between_captures(void (*work)(void *), void *argument) {
    (void)pthread_rwlock_wrlock(&captures);
    work(argument);
    (void)pthread_rwlock_unlock(&captures);
}

static vxc_status capture(vxc_context *ctx, cudaStream_t stream, vxc_status (*work)(void *), void *argument,
                          cudaGraph_t *graph) {
    VXC_TRY(vxc_cuda_check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed),
                           "cudaStreamBeginCapture"));
    void *own_stream = ctx->stream;
    ctx->stream = stream;
    vxc_status status = work(argument);
    ctx->stream = own_stream;
    cudaError_t error = cudaStreamEndCapture(stream, graph);
    if (status == VXC_OK) return vxc_cuda_check(error, "cudaStreamEndCapture");
    (void)vxc_cuda_succeeded(error);
    return status;
}

/* On a stream of its own, because the context's may be the default stream, which cannot be captured. */
static vxc_status record(vxc_context *ctx, vxc_status (*work)(void *), void *argument, void **executable) {
    cudaStream_t stream = NULL;
    cudaGraph_t graph = NULL;
    cudaGraphExec_t instance = NULL;
    VXC_TRY(vxc_cuda_check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate"));
    (void)pthread_rwlock_rdlock(&captures);
    vxc_status status = capture(ctx, stream, work, argument, &graph);
    (void)pthread_rwlock_unlock(&captures);
    if (status == VXC_OK) status = vxc_gate_ask(ctx, "cudaGraphInstantiate");
    if (status == VXC_OK)
        status = vxc_cuda_check(cudaGraphInstantiate(&instance, graph, 0), "cudaGraphInstantiate");
    /* Otherwise the first launch would pay for this. */
    if (status == VXC_OK) (void)vxc_cuda_succeeded(cudaGraphUpload(instance, ctx->stream));
    if (graph) (void)vxc_cuda_succeeded(cudaGraphDestroy(graph));
    (void)vxc_cuda_succeeded(cudaStreamDestroy(stream));
    *executable = instance;
    return status;
}

vxc_status vxc_cuda_record_graph(vxc_context *ctx, vxc_status (*work)(void *), void *argument,
                                 void **executable) {
    /* No scope may stay open around `work`: its calls must see the capture, and free their own scratch. */
    vxc_status status = vxc_enter(ctx);
    if (status == VXC_OK && ctx->capture)
        status = vxc_fail(VXC_ERR_CAPTURE, "the context's stream is being captured already");
    VXC_TRY(vxc_leave(ctx, NULL, status));
    vxc_thread_state saved;
    status = vxc_cuda_check(vxc_cuda_push(ctx->device, &saved), "selecting the device");
    if (status == VXC_OK) status = record(ctx, work, argument, executable);
    vxc_cuda_pop(saved);
    return status;
}

vxc_status vxc_cuda_launch_graph(vxc_context *ctx, void *executable) {
    VXC_PASS_GATE(ctx, "cudaGraphLaunch", 1);
    return vxc_cuda_check(cudaGraphLaunch(executable, ctx->stream), "cudaGraphLaunch");
}

#endif
