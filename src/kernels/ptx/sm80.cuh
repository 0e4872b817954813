// The instructions that came with sm_80. sm75.cuh has stand-ins for them.
#pragma once

#include "core/warp.cuh"
#include "voxconv/tensor.h"

namespace vxc {

__device__ __forceinline__ void copy_vec16(uint32_t to, const void *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

// Copies the 16 bytes at column + row * pitch to shared memory. For a negative row it writes zeros and reads
// nothing.
__device__ __forceinline__ void gather_vec16(uint32_t to, const void *column, int row, int pitch) {
    asm volatile(
        "{ .reg .pred absent; .reg .b64 from; setp.lt.s32 absent, %2, 0; mad.wide.s32 from, %2, %3, %1;"
        "cp.async.cg.shared.global [%0], [from], 16, absent; }" ::"r"(to),
        "l"(column), "r"(row), "r"(pitch)
        : "memory");
}

__device__ __forceinline__ void copy_word(uint32_t to, const void *from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
}

__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int InFlight> __device__ __forceinline__ void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(InFlight) : "memory");
}

__device__ __forceinline__ void await_all_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

struct Barrier {
    uint64_t word;

    __device__ void init(int arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                     : "memory");
    }

    // Every lane of a warp arrives. On an H100 that is as quick as one lane after __syncwarp(), an order that
    // racecheck cannot follow.
    __device__ void arrive() {
        asm volatile(
            "{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(this))
            : "memory");
    }

    // Arrives once this thread's asynchronous copies have landed.
    __device__ void arrive_after_copies() {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(this))
                     : "memory");
    }

    // Waits for the end of the phase with this parity.
    __device__ void wait(uint32_t parity) {
#if VXC_CODE_ARCH >= 90
#define VXC_POLL "try_wait"
#else
#define VXC_POLL "test_wait"
#endif
        asm volatile("{ .reg .pred done; again: mbarrier." VXC_POLL
                     ".parity.shared.b64 done, [%0], %1; @!done bra again; }" ::"r"(shared_address(this)),
                     "r"(parity)
                     : "memory");
#undef VXC_POLL
    }
};

__device__ __forceinline__ uint32_t round_to_tf32(float x) {
    uint32_t bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
    return bits;
}

// sums (16 x 8) += a (16 rows of 32 bytes) * b (8 columns of 32 bytes). VXC_F32 stands for tf32.
template <vxc_dtype Type>
__device__ __forceinline__ void mma(float *sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define VXC_MMA(shape, type)                                                                                 \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                                      \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                    \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                         \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (Type == VXC_F16) VXC_MMA("m16n8k16", "f16");
    if constexpr (Type == VXC_BF16) VXC_MMA("m16n8k16", "bf16");
    if constexpr (Type == VXC_F32) VXC_MMA("m16n8k8", "tf32");
#undef VXC_MMA
}

} // namespace vxc
