#include "support/cuda_calls.h"

#include <cuda_runtime.h>

namespace {

__device__ int total;

__global__ void add_thread_indices() { atomicAdd(&total, static_cast<int>(threadIdx.x)); }

__device__ unsigned long long nanoseconds() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__global__ void spin(int milliseconds) {
    const unsigned long long end = nanoseconds() + 1000000ULL * milliseconds;
    while (nanoseconds() < end) __nanosleep(1000);
}

cudaStream_t as_stream(void *stream) { return static_cast<cudaStream_t>(stream); }

const char *error_name(int error) { return cudaGetErrorName(static_cast<cudaError_t>(error)); }
int take_error() { return cudaGetLastError(); }
int get_device(int *device) { return cudaGetDevice(device); }
int capability(int *major) { return cudaDeviceGetAttribute(major, cudaDevAttrComputeCapabilityMajor, 0); }

int create_stream(void **stream) {
    cudaStream_t created = nullptr;
    const cudaError_t error = cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking);
    *stream = created;
    return error;
}

void destroy_stream(void *stream) { cudaStreamDestroy(as_stream(stream)); }
int wait_for(void *stream) { return cudaStreamSynchronize(as_stream(stream)); }
bool is_busy(void *stream) { return cudaStreamQuery(as_stream(stream)) == cudaErrorNotReady; }

int copy(void *to, const void *from, size_t size, void *stream) {
    return cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, as_stream(stream));
}

int fill(void *to, int byte, size_t size, void *stream) {
    return cudaMemsetAsync(to, byte, size, as_stream(stream));
}

int delay(int milliseconds, void *stream) {
    spin<<<1, 1, 0, as_stream(stream)>>>(milliseconds);
    return cudaGetLastError();
}

/* Checks for errors the way most programs do, so it would take the blame for one that was left pending. */
int sum_below(int n, int *sum) {
    *sum = 0;
    cudaMemcpyToSymbol(total, sum, sizeof *sum);
    add_thread_indices<<<1, n>>>();
    cudaMemcpyFromSymbol(sum, total, sizeof *sum);
    return cudaGetLastError();
}

int launch_no_blocks() {
    add_thread_indices<<<0, 1>>>();
    return cudaPeekAtLastError();
}

int begin_capture(void *stream) {
    return cudaStreamBeginCapture(as_stream(stream), cudaStreamCaptureModeGlobal);
}

int end_capture(void *stream, void **graph) {
    cudaGraph_t captured = nullptr;
    cudaError_t error = cudaStreamEndCapture(as_stream(stream), &captured);
    if (error != cudaSuccess) return error;
    cudaGraphExec_t executable = nullptr;
    error = cudaGraphInstantiateWithFlags(&executable, captured, 0);
    cudaGraphDestroy(captured);
    *graph = executable;
    return error;
}

int launch_graph(void *graph, void *stream) {
    return cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), as_stream(stream));
}

void destroy_graph(void *graph) { cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(graph)); }

} // namespace

const cuda_calls cuda_api = {error_name,     take_error,   get_device,       capability,    create_stream,
                             destroy_stream, wait_for,     is_busy,          copy,          fill,
                             delay,          sum_below,    launch_no_blocks, begin_capture, end_capture,
                             launch_graph,   destroy_graph};
