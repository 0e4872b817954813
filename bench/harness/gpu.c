#include "bench/harness/gpu.h"

#include <stdlib.h>

#include <cuda_runtime_api.h>

/* Several runs share a sample, which spreads the cost of a graph's launch and of the events. */
enum { RUNS_PER_SAMPLE = 10, WARM_UP_SAMPLES = 3 };

static vxc_status cuda_status(cudaError_t error, const char *call) {
    if (error == cudaSuccess) return VXC_OK;
    (void)cudaGetLastError();
    return vxc_fail(VXC_ERR_CUDA, "%s: %s", call, cudaGetErrorString(error));
}

#define CUDA(call) cuda_status(call, #call)

vxc_status gpu_open(int32_t device, size_t buffer_bytes, gpu_resources *out) {
    *out = (gpu_resources){0};
    TRY(CUDA(cudaSetDevice(device)));
    cudaStream_t stream = NULL;
    TRY(CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)));
    out->stream = stream;

    size_t free_bytes = 0, total_bytes = 0;
    TRY(CUDA(cudaMemGetInfo(&free_bytes, &total_bytes)));
    out->buffer_bytes = buffer_bytes ? buffer_bytes : free_bytes / 2;
    return CUDA(cudaMalloc(&out->buffer, out->buffer_bytes));
}

void gpu_close(gpu_resources *gpu) {
    if (gpu->buffer) (void)cudaFree(gpu->buffer);
    if (gpu->stream) (void)cudaStreamDestroy(gpu->stream);
    *gpu = (gpu_resources){0};
}

static vxc_status run_sample(void *state) {
    const workload *work = state;
    for (int i = 0; i < RUNS_PER_SAMPLE; i++) TRY(work->run(work->state));
    return VXC_OK;
}

/* All samples are queued before the one wait, so that the GPU does not idle between them. */
static vxc_status record_samples(cudaStream_t stream, workload sample, cudaEvent_t *events, int count,
                                 double *samples) {
    for (int i = 0; i <= count; i++) TRY(CUDA(cudaEventCreate(&events[i])));
    for (int i = 0; i < WARM_UP_SAMPLES; i++) TRY(sample.run(sample.state));
    TRY(CUDA(cudaEventRecord(events[0], stream)));
    for (int i = 0; i < count; i++) {
        TRY(sample.run(sample.state));
        TRY(CUDA(cudaEventRecord(events[i + 1], stream)));
    }
    TRY(CUDA(cudaStreamSynchronize(stream)));
    for (int i = 0; i < count; i++) {
        float milliseconds = 0;
        TRY(CUDA(cudaEventElapsedTime(&milliseconds, events[i], events[i + 1])));
        samples[i] = 1e3 * milliseconds / RUNS_PER_SAMPLE;
    }
    return VXC_OK;
}

static vxc_status take_samples(cudaStream_t stream, workload sample, int count, double *samples) {
    cudaEvent_t *events = calloc((size_t)count + 1, sizeof *events);
    if (!events) return no_host_memory("events");
    vxc_status status = record_samples(stream, sample, events, count, samples);
    for (int i = 0; i <= count && events[i]; i++) (void)cudaEventDestroy(events[i]);
    free(events);
    return status;
}

vxc_status gpu_sample_stream(const gpu_resources *gpu, workload work, int count, double *samples) {
    return take_samples(gpu->stream, (workload){run_sample, &work}, count, samples);
}

/* The capture is ended whatever happens in it, so that the stream stays usable. */
static vxc_status capture(cudaStream_t stream, workload work, cudaGraph_t *graph) {
    TRY(CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal)));
    vxc_status status = run_sample(&work);
    cudaError_t error = cudaStreamEndCapture(stream, graph);
    if (error == cudaSuccess) return status;
    *graph = NULL;
    (void)cudaGetLastError();
    return status != VXC_OK ? status : cuda_status(error, "cudaStreamEndCapture");
}

typedef struct replay {
    cudaGraphExec_t graph;
    cudaStream_t stream;
} replay;

static vxc_status run_replay(void *state) {
    const replay *r = state;
    return CUDA(cudaGraphLaunch(r->graph, r->stream));
}

vxc_status gpu_sample_graph(const gpu_resources *gpu, workload work, int count, double *samples) {
    cudaGraph_t graph = NULL;
    replay r = {NULL, gpu->stream};
    vxc_status status = capture(r.stream, work, &graph);
    if (status == VXC_OK) status = CUDA(cudaGraphInstantiateWithFlags(&r.graph, graph, 0));
    if (status == VXC_OK) status = take_samples(r.stream, (workload){run_replay, &r}, count, samples);
    if (r.graph) (void)cudaGraphExecDestroy(r.graph);
    if (graph) (void)cudaGraphDestroy(graph);
    return status;
}
