// What sm80.cuh offers, for Turing. It has no asynchronous copies and no mbarrier, and its tensor cores take
// only fp16.
#pragma once

#include "core/warp.cuh"
#include "kernels/common/half.h"
#include "voxconv/tensor.h"

namespace vxc {

// A copy passes through registers. It has no branch, so that ptxas can keep several loads in flight.
__device__ __forceinline__ void gather_vec16(uint32_t to, const void *column, int row, int pitch) {
    uint4 words{};
    asm volatile("{ .reg .pred present; .reg .b64 from; setp.ge.s32 present, %5, 0;"
                 "mad.wide.s32 from, %5, %6, %4; @present ld.global.cg.v4.b32 {%0, %1, %2, %3}, [from]; }"
                 : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w)
                 : "l"(column), "r"(row), "r"(pitch)
                 : "memory");
    *static_cast<uint4 *>(__cvta_shared_to_generic(to)) = words;
}

__device__ __forceinline__ void copy_vec16(uint32_t to, const void *from) {
    *static_cast<uint4 *>(__cvta_shared_to_generic(to)) = __ldcg(static_cast<const uint4 *>(from));
}

__device__ __forceinline__ void copy_word(uint32_t to, const void *from) {
    *static_cast<uint32_t *>(__cvta_shared_to_generic(to)) = __ldcg(static_cast<const uint32_t *>(from));
}

// Those copies are complete when they return.
__device__ __forceinline__ void commit_copies() {}
template <int InFlight> __device__ __forceinline__ void await_copies() {}
__device__ __forceinline__ void await_all_copies() {}

// For whole warps. It counts their arrivals, and starts again at 0 after two phases.
struct Barrier {
    uint32_t count, warps;

    __device__ void init(int arrivals) { count = 0, warps = arrivals / 32; }

    __device__ void arrive() {
        __syncwarp();
        if (lane_index() == 0)
            asm volatile("red.release.cta.shared.inc.u32 [%0], %1;" ::"r"(shared_address(&count)),
                         "r"(2 * warps - 1)
                         : "memory");
        __syncwarp();
    }

    __device__ void arrive_after_copies() { arrive(); }

    __device__ void wait(uint32_t parity) {
        const uint32_t in_a_phase = warps;
        uint32_t seen;
        do
            asm volatile("ld.acquire.cta.shared.u32 %0, [%1];"
                         : "=r"(seen)
                         : "r"(shared_address(&count))
                         : "memory");
        while ((seen >= in_a_phase) == (parity != 0));
        __syncwarp();
    }
};

// Ties round away from zero. A NaN keeps a bit that tf32 has.
__device__ __forceinline__ uint32_t round_to_tf32(float x) {
    return (isnan(x) ? 0x7FFFFFFF : __float_as_uint(x) + 0x1000) & VXC_TF32_BITS;
}

// Adds the product of two words of the operands: one tf32 each, or two bf16.
template <vxc_dtype Type> __device__ __forceinline__ void add_product(float &sum, uint32_t a, uint32_t b) {
    constexpr uint32_t high = Type == VXC_F32 ? VXC_TF32_BITS : 0xFFFF0000;
    if constexpr (Type == VXC_BF16) sum = fmaf(__uint_as_float(a << 16), __uint_as_float(b << 16), sum);
    sum = fmaf(__uint_as_float(a & high), __uint_as_float(b & high), sum);
}

// Lane 4 * n + w has words w and w + 4 of a's rows n and n + 8, and of b's column n. It sums those rows with
// columns 2 * w and 2 * w + 1.
template <vxc_dtype Type>
__device__ __noinline__ float4 mma_by_fma(float4 sums, uint4 a, uint32_t b0, uint32_t b1) {
    const auto add_word = [&](int w, uint32_t of_upper, uint32_t of_lower, uint32_t of_column) {
        const int for_rows = lane_index() / 4 * 4 + w, for_columns = lane_index() % 4 * 8 + w;
        const uint32_t upper = __shfl_sync(all_lanes, of_upper, for_rows),
                       lower = __shfl_sync(all_lanes, of_lower, for_rows),
                       left = __shfl_sync(all_lanes, of_column, for_columns),
                       right = __shfl_sync(all_lanes, of_column, for_columns + 4);
        add_product<Type>(sums.x, upper, left);
        add_product<Type>(sums.y, upper, right);
        add_product<Type>(sums.z, lower, left);
        add_product<Type>(sums.w, lower, right);
    };
#pragma unroll
    for (int w = 0; w < 4; w++) {
        add_word(w, a.x, a.y, b0);
        add_word(w, a.z, a.w, b1);
    }
    return sums;
}

// Half the depth of sm_80's instruction.
__device__ __forceinline__ void mma_k8(float *sums, uint32_t upper, uint32_t lower, uint32_t b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper), "r"(lower), "r"(b));
}

template <vxc_dtype Type>
__device__ __forceinline__ void mma(float *sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    if constexpr (Type == VXC_F16) {
        mma_k8(sums, a[0], a[1], b0);
        mma_k8(sums, a[2], a[3], b1);
    } else {
        const float4 next =
            mma_by_fma<Type>({sums[0], sums[1], sums[2], sums[3]}, {a[0], a[1], a[2], a[3]}, b0, b1);
        sums[0] = next.x, sums[1] = next.y, sums[2] = next.z, sums[3] = next.w;
    }
}

} // namespace vxc
