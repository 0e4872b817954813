/* The CUDA calls that support/cuda_calls.h lacks. They are all NULL in a build without CUDA. */
#ifndef VOXCONV_SEQUENCES_PROBE_H
#define VOXCONV_SEQUENCES_PROBE_H

#include <voxconv/status.h>

/* An int result is a cudaError_t. */
typedef struct probe_calls {
    int (*pin)(void **host, size_t size);
    void (*unpin)(void *host);
    /* Queues the probe kernel, which copies `size` bytes, a multiple of 16, to pinned memory, and writes
     * `token` after them. */
    int (*launch)(void *host, const void *device, size_t size, uint64_t token, void *stream);
} probe_calls;

VXC_LINKAGE const probe_calls probe_api;

#endif
