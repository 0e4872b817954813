/* The allocator interface and the built-in allocators. */
#ifndef VOXCONV_ALLOCATOR_H
#define VOXCONV_ALLOCATOR_H

#include "status.h"

/* A device is a CUDA ordinal (0, 1, ...) or one of these. */
enum {
    VXC_DEVICE_CPU = -1,
    VXC_DEVICE_AUTO = -2 /* for contexts: GPU 0 if it is usable, else the CPU */
};

/* Supplies every byte that a context takes on its device. `stream` is the context's cudaStream_t (NULL on
 * the CPU): a block is freed as soon as its last use is queued on it. After vxc_context_set_stream() that
 * may be another stream than the block was taken on.
 * `size` is never 0, and `alignment` is a power of two of at most 256. */
typedef struct vxc_allocator {
    size_t struct_size;
    int32_t device; /* where the memory is; must be the context's device */
    void *user;
    void *(*allocate)(void *user, size_t size, size_t alignment, void *stream); /* NULL on failure */
    void (*free)(void *user, void *pointer, size_t size, void *stream);
    /* Optional, both or neither. Whoever keeps a copy of this struct calls `retain`, and later `release`. */
    void (*retain)(void *user);
    void (*release)(void *user);
} vxc_allocator;

#define VXC_ALLOCATOR_INIT                                                                                   \
    { sizeof(vxc_allocator), VXC_DEVICE_CPU, NULL, NULL, NULL, NULL, NULL }

/* Each of the next five fills *out, which the caller has set to VXC_ALLOCATOR_INIT and later passes to
 * vxc_allocator_release(). Contexts keep their own reference, so the order of release is free.
 * All five are thread safe. */

/* Aligned host memory, in transparent huge pages where a block spans some. The default on the CPU. */
VXC_API vxc_status vxc_allocator_host(vxc_allocator *out);

/* Plain cudaMalloc and cudaFree. It waits for the device, and cannot allocate during graph capture. The
 * default on a GPU that lacks memory pools, as some virtual ones do. */
VXC_API vxc_status vxc_allocator_cuda(int32_t device, vxc_allocator *out);

/* A stream-ordered pool that keeps freed memory until it is released. The default on a GPU. Gives
 * VXC_ERR_UNSUPPORTED if the GPU has no pools. */
VXC_API vxc_status vxc_allocator_pool(int32_t device, vxc_allocator *out);

/* Hands out parts of the caller's buffer, which must outlive every user of the arena. A freed part is reused
 * at once, so contexts that share an arena on a GPU must share a stream too. */
VXC_API vxc_status vxc_allocator_arena(int32_t device, void *buffer, size_t size, vxc_allocator *out);

/* Wraps `inner`, counts its use, and refuses to pass `limit` live bytes (SIZE_MAX for no limit). */
VXC_API vxc_status vxc_allocator_counting(const vxc_allocator *inner, size_t limit, vxc_allocator *out);

/* Drops the caller's reference and clears the struct. Accepts NULL and a cleared struct. */
VXC_API void vxc_allocator_release(vxc_allocator *allocator);

typedef struct vxc_allocator_usage {
    size_t struct_size;
    size_t live_bytes;
    size_t peak_bytes;
    uint64_t allocations; /* successful ones, in all */
} vxc_allocator_usage;

#define VXC_ALLOCATOR_USAGE_INIT                                                                             \
    { sizeof(vxc_allocator_usage), 0, 0, 0 }

/* Reads the counters of an allocator made by vxc_allocator_counting(). */
VXC_API vxc_status vxc_allocator_get_usage(const vxc_allocator *counting, vxc_allocator_usage *usage);

#endif
