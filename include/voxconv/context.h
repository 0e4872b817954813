/* A context is a device, a stream and an allocator. */
#ifndef VOXCONV_CONTEXT_H
#define VOXCONV_CONTEXT_H

#include "allocator.h"

/* One thread at a time may use a context and the objects made from it; contexts are independent.
 * On a GPU, calls queue work on the stream and return, unless their comment says that they wait. Buffers are
 * borrowed until that work is done. The caller's current CUDA device is left as it was.
 *
 * Calls that do not wait can be captured in a CUDA graph; the others return VXC_ERR_CAPTURE.
 * - The context, and each older object that a captured call uses, must outlive the graph's launches.
 * - An object made during a capture can be used in that capture only, and is cached only with a set made
 * there. Release it before the capture ends, or the graph can be launched just once; with an arena, any time
 * will do. */
typedef struct vxc_context vxc_context;

typedef struct vxc_context_options {
    size_t struct_size;
    int32_t device;  /* a CUDA ordinal, VXC_DEVICE_CPU or VXC_DEVICE_AUTO */
    int32_t threads; /* on the CPU; 0 for OpenMP's default. A forked child uses one. */
    void *stream;    /* a cudaStream_t, which must exist while the context is on it; NULL is the default */
    const vxc_allocator *allocator; /* copied; NULL for the default. It decides VXC_DEVICE_AUTO. */
} vxc_context_options;

#define VXC_CONTEXT_OPTIONS_INIT                                                                             \
    { sizeof(vxc_context_options), VXC_DEVICE_AUTO, 0, NULL, NULL }

/* Counts the GPUs. With none, *count is 0 and the status is VXC_ERR_NO_DEVICE, with the reason. */
VXC_API vxc_status vxc_device_count(int32_t *count);

typedef struct vxc_cuda_info {
    size_t struct_size;
    const char *architectures; /* that the kernels were built for, such as "sm_80 sm_90a"; "" without CUDA */
    int32_t runtime_version;   /* 1000 * major + 10 * minor; 0 in a build without CUDA */
    int32_t driver_version;    /* the newest CUDA that the driver supports; 0 without a usable one */
} vxc_cuda_info;

#define VXC_CUDA_INFO_INIT                                                                                   \
    { sizeof(vxc_cuda_info), NULL, 0, 0 }

/* Works with no GPU and no driver. */
VXC_API vxc_status vxc_cuda_get_info(vxc_cuda_info *info);

typedef struct vxc_device_info {
    size_t struct_size;
    char name[256];
    uint64_t memory_bytes;
    int32_t architecture; /* 90 for sm_90 */
    int32_t multiprocessors;
} vxc_device_info;

#define VXC_DEVICE_INFO_INIT                                                                                 \
    { sizeof(vxc_device_info), {0}, 0, 0, 0 }

/* Describes a GPU without starting it. If this build cannot use it, vxc_context_create() says why. */
VXC_API vxc_status vxc_device_get_info(int32_t device, vxc_device_info *info);

/* `options` may be NULL, here and in every call that takes options. */
VXC_API vxc_status vxc_context_create(const vxc_context_options *options, vxc_context **out);

/* Objects keep what they need alive, so all release functions may be called in any order. All accept NULL.
 * The release that drops a GPU context's last object waits for the stream, so it must not fall in a capture.
 * If the context has used VXC_PATH_EXPLICIT, cuBLAS then waits for the whole device, and no thread of the
 * caller's may be capturing. */
VXC_API void vxc_context_release(vxc_context *ctx);

/* A CUDA ordinal or VXC_DEVICE_CPU. */
VXC_API int32_t vxc_context_device(const vxc_context *ctx);

/* Such as "cpu" or "cuda:0 (NVIDIA H100 80GB HBM3)". Valid while the context lives. */
VXC_API const char *vxc_context_device_name(const vxc_context *ctx);

/* Moves to another stream, whose later work is ordered after what the context has queued so far. The old
 * stream must still exist. If either stream is being captured, the ordering is left to the caller, who must
 * keep two calls that use one map from overlapping: a map holds state that its convolutions write. */
VXC_API vxc_status vxc_context_set_stream(vxc_context *ctx, void *stream);

/* Lets go of the stream, even if it fails, so that the caller may destroy it. Until vxc_context_set_stream()
 * the context is on a stream of its own, which is ordered in the same way. Does nothing on the CPU. */
VXC_API vxc_status vxc_context_detach_stream(vxc_context *ctx);

typedef struct vxc_stream_info {
    size_t struct_size;
    uint64_t capture; /* names the graph capture that the stream is in, or was detached in; else 0 */
    int32_t idle;     /* all work on the stream is done, and there is no capture */
    int32_t reserved;
} vxc_stream_info;

#define VXC_STREAM_INFO_INIT                                                                                 \
    { sizeof(vxc_stream_info), 0, 0, 0 }

/* Does not wait. The CPU is always idle. */
VXC_API vxc_status vxc_context_query_stream(vxc_context *ctx, vxc_stream_info *info);

/* Waits for the stream. If kernels found faults that no call has reported yet, returns the first of them; the
 * later ones, which often follow from it, then count as reported too. */
VXC_API vxc_status vxc_context_synchronize(vxc_context *ctx);

typedef struct vxc_fault_info {
    size_t struct_size;
    uint64_t set_id; /* the low 29 bits of the id of the set at fault; 0 if there has been no fault */
    int64_t detail;  /* the rows needed after VXC_ERR_OVERFLOW, and else an input row at fault */
} vxc_fault_info;

#define VXC_FAULT_INFO_INIT                                                                                  \
    { sizeof(vxc_fault_info), 0, 0 }

/* Describes the fault in the data that a call on this context reported last. */
VXC_API vxc_status vxc_context_last_fault(const vxc_context *ctx, vxc_fault_info *info);

typedef struct vxc_diagnostics {
    size_t struct_size;
    uint64_t launches;      /* kernels, fills, copies, sorts, scans and GEMMs; on the CPU, their loops */
    uint64_t zero_launches; /* requests for no work that got as far as the launch gate; should stay 0 */
    uint64_t waits;         /* times that the host waited for the GPU */
    int64_t pending_error;  /* this thread's cudaError_t in the library's CUDA runtime; 0 for none */
} vxc_diagnostics;

#define VXC_DIAGNOSTICS_INIT                                                                                 \
    { sizeof(vxc_diagnostics), 0, 0, 0, 0 }

/* Reads the counters since creation. It neither waits nor clears the pending error. */
VXC_API vxc_status vxc_context_diagnostics(const vxc_context *ctx, vxc_diagnostics *diagnostics);

#endif
