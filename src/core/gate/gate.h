/* The launch gate. All work that the library queues passes through these functions and gate.cuh. They return
 * at once for zero work, count what they do, and turn a CUDA failure into a status and clear it. */
#ifndef VXC_CORE_GATE_GATE_H
#define VXC_CORE_GATE_GATE_H

#include "core/context.h"
#include "voxconv/tensor.h"

VXC_BEGIN_C

#if VXC_CUDA
#define VXC_IF_CUDA(call) (call)
#else
#define VXC_IF_CUDA(call)                                                                                    \
    VXC_FAIL(VXC_ERR_NO_DEVICE, "this voxconv was built without CUDA (-DVOXCONV_CUDA=OFF)")
#endif

enum { VXC_MAX_THREADS = 1024 };

/* Counts a request, and says whether it has any work. */
static inline bool vxc_gate_admits(vxc_context *ctx, int64_t work) {
    if (work > 0)
        ctx->counters.launches++;
    else
        ctx->counters.zero_launches++;
    return work > 0;
}

static inline vxc_status vxc_gate_ask(const vxc_context *ctx, const char *name) {
    return ctx->veto ? ctx->veto(name) : VXC_OK;
}

/* Starts every function that queues work, and returns from it unless the work is to be queued. */
#define VXC_PASS_GATE(ctx, name, work)                                                                       \
    do {                                                                                                     \
        if (!vxc_gate_admits(ctx, work)) return VXC_OK;                                                      \
        VXC_TRY(vxc_gate_ask(ctx, name));                                                                    \
    } while (0)

/* CPU work on items [begin, end). `thread` is below vxc_thread_count(). */
typedef void vxc_range_fn(const void *args, int64_t begin, int64_t end, int32_t thread);

int32_t vxc_thread_count(const vxc_context *ctx);

/* Runs `count` items on the CPU's threads, which take `grain` at a time. */
vxc_status vxc_parallel(vxc_context *ctx, vxc_range_fn *work, const void *args, int64_t count, int64_t grain);

/* `data` is a slice of a vxc_layout, so whole 16-byte words may be written. */
vxc_status vxc_zero(vxc_context *ctx, void *data, size_t bytes);

/* Copies host words to the device without waiting, inside kernel arguments, which a graph can hold. */
vxc_status vxc_put(vxc_context *ctx, int32_t *device, const int32_t *host, int64_t count);

/* These three wait for the stream. The host's rows are packed. */
vxc_status vxc_wait(vxc_context *ctx);
vxc_status vxc_fetch(vxc_context *ctx, void *host, const void *device, size_t bytes);
vxc_status vxc_transfer(vxc_context *ctx, const vxc_tensor *tensor, void *host, bool to_host);

/* A stable sort of pairs by the key's low `bits` bits; higher bits must be 0. */
typedef struct vxc_sort {
    int64_t count;
    int32_t bits;
    uint32_t *keys, *sorted_keys; /* the inputs are overwritten */
    int32_t *values, *sorted_values;
    char *temp;
    size_t temp_bytes;
} vxc_sort;

/* Sets temp_bytes from count and bits. */
vxc_status vxc_sort_prepare(vxc_context *ctx, vxc_sort *sort);
vxc_status vxc_sort_run(vxc_context *ctx, const vxc_sort *sort);

/* An exclusive prefix sum in place. */
typedef struct vxc_scan {
    int64_t count;
    int32_t *values;
    char *temp;
    size_t temp_bytes;
} vxc_scan;

vxc_status vxc_scan_prepare(vxc_context *ctx, vxc_scan *scan);
vxc_status vxc_scan_run(vxc_context *ctx, const vxc_scan *scan);

/* c = op(a) * b, or c += op(a) * b. `a` and `b` have one type; `c` is fp64 for fp64 and else fp32. */
typedef struct vxc_gemm {
    vxc_tensor a, b, c;
    bool transpose_a, accumulate, tf32;
} vxc_gemm;

enum { VXC_BLAS_WORKSPACE = 4 << 20 };

/* cuBLAS, loaded on first use. `workspace` has VXC_BLAS_WORKSPACE bytes. */
vxc_status vxc_gemm_cuda(vxc_context *ctx, const vxc_gemm *gemm, void *workspace);

VXC_END_C

#endif
