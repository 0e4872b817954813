// The gate's typed front for kernels.
#pragma once

#include "core/gate/gate.h"
#include "core/gate/gpu.h"

namespace vxc {

// Every kernel calls this before it touches global memory, other than to read what has been published
// (below): the gate lets it start while the kernel before it is still running, which hides the gap between
// two launches. The next kernel is let in only after the wait, since one that is not ours may count on all
// but its predecessor having finished.
__device__ __forceinline__ void await_previous_kernel() {
#if VXC_CODE_ARCH >= 90
    asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// For a kernel whose results later ones read before their wait. The next kernel starts only when each block
// has called the second function or ended, and a block that ends without it must have fenced its writes.
__device__ __forceinline__ void await_previous_kernel_alone() {
#if VXC_CODE_ARCH >= 90
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ __forceinline__ void publish_to_next_kernel() {
#if VXC_CODE_ARCH >= 90
    asm volatile("fence.acq_rel.gpu;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// The reading side of that: one thread calls it, and the block then synchronises.
__device__ __forceinline__ void see_published() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

template <class Args>
vxc_status launch(vxc_context *ctx, const char *name, void (*kernel)(Args), int64_t blocks, int threads,
                  size_t shared_bytes, const Args &args) {
    return vxc_cuda_launch(ctx, name, reinterpret_cast<const void *>(kernel), blocks, threads, shared_bytes,
                           &args);
}

// For __launch_bounds__: as many of these blocks as the architecture's SM has threads for.
__host__ __device__ constexpr int resident(int blocks, int threads) {
    return VXC_CODE_ARCH < 80 && blocks * threads > 1024 ? 1024 / threads : blocks;
}

constexpr int loop_threads = 256;

template <class Args> struct Loop {
    Args args;
    int64_t count;
};

// With Resident, the compiler leaves registers for that many blocks on an SM.
template <class Args, void (*body)(const Args *, int64_t), int Resident>
__global__ void __launch_bounds__(loop_threads, resident(Resident, loop_threads))
    loop_kernel(const __grid_constant__ Loop<Args> loop) {
    await_previous_kernel();
    const int64_t step = int64_t{gridDim.x} * loop_threads;
    for (int64_t i = int64_t{blockIdx.x} * loop_threads + threadIdx.x; i < loop.count; i += step)
        body(&loop.args, i);
}

template <class Args, void (*body)(const Args *, int64_t), int Resident = 0>
vxc_status launch_loop(vxc_context *ctx, const char *name, const Args &args, int64_t count) {
    const int64_t max_blocks = int64_t{ctx->gpu.multiprocessors} * 256;
    const int64_t blocks = vxc_min(vxc_ceil_div(count, loop_threads), max_blocks);
    return launch(ctx, name, loop_kernel<Args, body, Resident>, blocks, loop_threads, 0,
                  Loop<Args>{args, count});
}

} // namespace vxc
