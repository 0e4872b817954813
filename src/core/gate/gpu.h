/* The GPU side of the gate, and the CUDA state around a call. */
#ifndef VXC_CORE_GATE_GPU_H
#define VXC_CORE_GATE_GPU_H

#include "core/gate/gate.h"

#if VXC_CUDA

#include <cuda_runtime_api.h>

VXC_BEGIN_C

/* Turns the result of one of our CUDA calls into a status, and clears it from the thread. */
vxc_status vxc_cuda_check(cudaError_t error, const char *what);

/* Clears a failure that nobody can be told of, as when freeing. Returns whether the call succeeded. */
bool vxc_cuda_succeeded(cudaError_t error);

/* Whether this process was forked after the library had started CUDA. It must then make no CUDA call. */
bool vxc_cuda_is_inherited(void);
vxc_status vxc_cuda_check_not_inherited(void);

/* In such a process these give cudaErrorInitializationError and 0, without a call. */
cudaError_t vxc_cuda_pending(void);
int32_t vxc_cuda_driver_version(void);

vxc_status vxc_cuda_count(int32_t *count);

vxc_status vxc_cuda_check_nothing_pending(void);

bool vxc_cuda_has_pools(int32_t device);

/* Checks that `device` exists and that no error is pending. */
vxc_status vxc_cuda_check_device(int32_t device);

/* Selects `device`, and exempts the thread from the rules of other threads' captures, until the pop. */
cudaError_t vxc_cuda_push(int32_t device, vxc_thread_state *saved);
void vxc_cuda_pop(vxc_thread_state saved);

/* *id is 0 unless `stream` is being captured. `graph` may be NULL. */
cudaError_t vxc_cuda_capture(void *stream, uint64_t *id, cudaGraph_t *graph);

/* Refuses memory that a kernel on `device` could not reach. */
vxc_status vxc_cuda_check_memory(int32_t device, const char *name, const void *data, size_t bytes);

vxc_status vxc_cuda_open(vxc_context *ctx);
void vxc_cuda_close(vxc_context *ctx); /* also after a failed open */
vxc_status vxc_cuda_enter(vxc_context *ctx);
void vxc_cuda_enter_quietly(vxc_context *ctx);

/* These two open their own scope. */
vxc_status vxc_cuda_set_stream(vxc_context *ctx, void *stream);
vxc_status vxc_cuda_detach_stream(vxc_context *ctx);

/* Orders a detached context's own stream after its earlier work. */
cudaError_t vxc_cuda_catch_up(vxc_context *ctx);
vxc_status vxc_cuda_query_stream(const vxc_context *ctx, vxc_stream_info *info);

/* `kernel` takes one argument, at `args`. */
vxc_status vxc_cuda_launch(vxc_context *ctx, const char *name, const void *kernel, int64_t blocks,
                           int32_t threads, size_t shared_bytes, const void *args);

/* Any kernel of ours, to ask whether the device has code for it. */
const void *vxc_cuda_probe_kernel(void);

vxc_status vxc_cuda_zero(vxc_context *ctx, void *data, size_t bytes);
vxc_status vxc_cuda_put(vxc_context *ctx, int32_t *device, const int32_t *host, int64_t count);
vxc_status vxc_cuda_wait(vxc_context *ctx);
vxc_status vxc_cuda_copy(vxc_context *ctx, void *to, size_t to_pitch, const void *from, size_t from_pitch,
                         size_t row_bytes, size_t rows);

/* With a NULL `temp` these only set *temp_bytes. */
vxc_status vxc_cuda_sort(vxc_context *ctx, const vxc_sort *sort, void *temp, size_t *temp_bytes);
vxc_status vxc_cuda_scan(vxc_context *ctx, const vxc_scan *scan, void *temp, size_t *temp_bytes);

/* Outside any scope: captures what `work` queues as a cudaGraphExec_t. */
vxc_status vxc_cuda_record_graph(vxc_context *ctx, vxc_status (*work)(void *), void *argument,
                                 void **executable);
vxc_status vxc_cuda_launch_graph(vxc_context *ctx, void *executable);

/* In a capture, the work between the first two runs beside all later work, until the third. Otherwise they do
 * nothing. */
vxc_status vxc_cuda_begin_branch(vxc_context *ctx);
vxc_status vxc_cuda_end_branch(vxc_context *ctx);
vxc_status vxc_cuda_join_branches(vxc_context *ctx);

void vxc_cuda_close_blas(vxc_context *ctx);

VXC_END_C

#endif

#endif
