/* Work per element, written once and run by the CPU's threads or as a kernel.
 *
 * A header defines `VXC_INLINE void name_at(const args *a, int64_t i)` and follows it with VXC_LOOP(name,
 * args). C code then calls `name(ctx, &args, count)`. Exactly one .cu file includes the header, for the
 * kernel. */
#ifndef VXC_CORE_LOOP_H
#define VXC_CORE_LOOP_H

#include "core/gate/gate.h"

enum { VXC_LOOP_GRAIN = 2048 };

#ifdef __CUDACC__

#include "core/gate/gate.cuh"

#define VXC_LOOP(name, args)                                                                                 \
    extern "C" vxc_status name##_cuda(vxc_context *ctx, const args *a, int64_t count) {                      \
        return vxc::launch_loop<args, name##_at>(ctx, #name, *a, count);                                     \
    }

#else

#define VXC_LOOP_ON_HOST(name, args)                                                                         \
    static inline void name##_range(const void *shared, int64_t begin, int64_t end, int32_t thread) {        \
        const args a = *(const args *)shared;                                                                \
        (void)thread;                                                                                        \
        for (int64_t i = begin; i < end; i++) name##_at(&a, i);                                              \
    }

#define VXC_LOOP(name, args)                                                                                 \
    VXC_LOOP_ON_HOST(name, args)                                                                             \
    vxc_status name##_cuda(vxc_context *ctx, const args *a, int64_t count);                                  \
    static inline vxc_status name(vxc_context *ctx, const args *a, int64_t count) {                          \
        if (vxc_on_gpu(ctx)) return VXC_IF_CUDA(name##_cuda(ctx, a, count));                                 \
        return vxc_parallel(ctx, name##_range, a, count, VXC_LOOP_GRAIN);                                    \
    }

#endif

#endif
