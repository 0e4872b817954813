#include "large/compare.h"

#include <cuda_runtime.h>

namespace {

__global__ void compare(const uint32_t *a, const uint32_t *b, uint64_t count, unsigned long long *first) {
    const uint64_t step = uint64_t{gridDim.x} * blockDim.x;
    for (uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) {
        if (a[i] == b[i]) continue;
        atomicMin(first, static_cast<unsigned long long>(i));
        return;
    }
}

} // namespace

int lower_to_first_difference(const uint32_t *a, const uint32_t *b, uint64_t count, uint64_t *first,
                              void *stream) {
    compare<<<2048, 256, 0, static_cast<cudaStream_t>(stream)>>>(
        a, b, count, reinterpret_cast<unsigned long long *>(first));
    return cudaGetLastError();
}
