#include "sequences/probe.h"

#include <cuda_runtime.h>

namespace {

__global__ void probe(uint4 *host, const uint4 *device, size_t words, uint64_t token) {
    const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (i < words) host[i] = device[i];
    if (i == words) *reinterpret_cast<uint64_t *>(host + i) = token;
}

int pin(void **host, size_t size) { return cudaHostAlloc(host, size, cudaHostAllocMapped); }
void unpin(void *host) { cudaFreeHost(host); }

int launch(void *host, const void *device, size_t size, uint64_t token, void *stream) {
    constexpr unsigned threads = 256;
    const size_t words = size / sizeof(uint4);
    probe<<<static_cast<unsigned>(words / threads + 1), threads, 0, static_cast<cudaStream_t>(stream)>>>(
        static_cast<uint4 *>(host), static_cast<const uint4 *>(device), words, token);
    return cudaGetLastError();
}

} // namespace

const probe_calls probe_api = {pin, unpin, launch};
