/* The context, and the scope that every public call runs in. */
#ifndef VXC_CORE_CONTEXT_H
#define VXC_CORE_CONTEXT_H

#include "core/profiler.h"
#include "core/status.h"
#include "voxconv/context.h"

VXC_BEGIN_C

typedef struct vxc_block vxc_block;

enum { VXC_MAX_BRANCHES = 32, VXC_FAULT_SLOTS = 64, VXC_FETCH_BYTES = 256, VXC_SMEM_OPT_IN_KERNELS = 61 };

/* Host memory that the device can write. */
typedef struct vxc_mailbox {
    uint64_t faults[VXC_FAULT_SLOTS];      /* see core/fault.h */
    uint64_t spilled_fault;                /* one whose slot was taken */
    uint64_t fetched[VXC_FETCH_BYTES / 8]; /* where small results land */
} vxc_mailbox;

/* Nodes of the graph that is being captured. */
typedef struct vxc_branches {
    void *trunk;                  /* that the open branch starts from; NULL if its work stays in line */
    void *tips[VXC_MAX_BRANCHES]; /* of the branches that are yet to be joined */
    int32_t count;
} vxc_branches;

typedef struct vxc_gpu {
    int32_t arch;      /* 90 for sm_90 */
    int32_t code_arch; /* that its kernels were compiled for, which may be an earlier one */
    int32_t multiprocessors;
    size_t l2_cache;
    size_t shared_memory;                             /* the most that one block may have */
    const void *smem_opt_in[VXC_SMEM_OPT_IN_KERNELS]; /* some kernels that have opted in to more than 48 KB of
                                                         shared memory */
    bool has_pools;
    void *event;           /* the end of the work on the stream that the context left last */
    void *own_stream;      /* for a detached context */
    bool behind;           /* it has yet to wait for `event` */
    uint64_t left_capture; /* that the context was detached in, or 0 */
    vxc_branches branches;
    void *blas; /* made on first use */
} vxc_gpu;

/* What a call has changed of its thread's CUDA state. */
typedef struct vxc_thread_state {
    int32_t device;
    int32_t capture_mode;
    bool unbound; /* the thread had no CUDA context */
} vxc_thread_state;

struct vxc_context {
    int64_t references;
    int32_t device;
    int32_t threads;
    void *stream;
    vxc_allocator allocator;
    bool trusts_addresses; /* see ops/binding_support.h */
    vxc_gpu gpu;
    char name[280];
    const vxc_profiler *profiler; /* NULL unless a profiler is attached */
    /* NULL outside tests. The gate asks it before each piece of work, which fails if it does. */
    vxc_status (*veto)(const char *name);

    vxc_mailbox *mailbox;
    vxc_diagnostics counters;
    uint64_t last_id;
    uint64_t last_fault; /* that was reported */

    bool in_frame; /* of a plan; see ops/plan_support.h */
    int32_t depth; /* of nested scopes */
    vxc_thread_state caller;
    uint64_t capture;    /* the stream's graph capture during this call, or 0 */
    vxc_block *scratch;  /* freed when the outermost scope ends */
    vxc_block *deferred; /* released during a capture that they are not part of */
    vxc_block *tensors;  /* from vxc_tensor_alloc() */
};

static inline bool vxc_on_gpu(const vxc_context *ctx) { return VXC_CUDA && ctx->device >= 0; }

static inline vxc_context *vxc_context_retain(vxc_context *ctx) {
    ctx->references++;
    return ctx;
}

/* Opens a scope: selects the device and refuses to go on over a pending CUDA error. vxc_leave() must follow
 * whatever this returns. The scope holds a reference, so a call may drop the last object of its context. */
vxc_status vxc_enter(vxc_context *ctx);

/* For releases, which cannot fail: opens a scope whatever state CUDA is in, and keeps the thread's message.
 */
void vxc_enter_quietly(vxc_context *ctx);

/* Frees the scratch, restores the device, and blames a failure on `call`, if any. Returns `status`. */
vxc_status vxc_leave(vxc_context *ctx, const char *call, vxc_status status);

/* The whole body of a public function: returns the status of `work`, run in a scope on `context`.
 * `handle` is the argument through which the context is reached. */
#define VXC_RETURN_CALL(handle, context, work)                                                               \
    do {                                                                                                     \
        VXC_REQUIRE(handle, "%s: %s is NULL", __func__, #handle);                                            \
        vxc_context *call_context = (context);                                                               \
        const vxc_profiler *call_range = vxc_open_range(call_context->profiler, __func__);                   \
        vxc_status call_status = vxc_enter(call_context);                                                    \
        if (call_status == VXC_OK) call_status = (work);                                                     \
        return vxc_close_range(call_range, vxc_leave(call_context, __func__, call_status));                  \
    } while (0)

/* What every object knows of its making. */
typedef struct vxc_origin {
    vxc_context *ctx;
    uint64_t capture;
} vxc_origin;

static inline vxc_origin vxc_origin_here(vxc_context *ctx) {
    vxc_origin origin = {ctx, ctx->capture};
    return origin;
}

/* Work captured in a graph has not run, so what it builds exists only for later work in the same graph. */
static inline bool vxc_is_visible(vxc_origin origin) {
    return !origin.capture || origin.capture == origin.ctx->capture;
}

/* Refuses an object of another context or another capture. */
vxc_status vxc_check_origin(const vxc_context *ctx, const char *name, vxc_origin origin);

/* Reads and checks a caller's allocator. */
vxc_status vxc_read_allocator(const char *name, const vxc_allocator *theirs, vxc_allocator *ours);

VXC_END_C

#endif
