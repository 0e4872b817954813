// Small steps for a whole warp.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace vxc {

constexpr unsigned all_lanes = ~0u;

__device__ __forceinline__ uint32_t shared_address(const void *pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ int lane_index() { return threadIdx.x % 32; }
__device__ __forceinline__ int warp_index() { return threadIdx.x / 32; }
__device__ __forceinline__ int lanes_below(unsigned lanes) {
    return __popc(lanes & ((1u << lane_index()) - 1));
}

template <class T, class Combine> __device__ __forceinline__ T butterfly(T value, Combine combine) {
#pragma unroll
    for (int half = 16; half; half /= 2) value = combine(value, __shfl_xor_sync(all_lanes, value, half));
    return value;
}

#if VXC_CODE_ARCH >= 80
__device__ __forceinline__ unsigned warp_or(unsigned value) { return __reduce_or_sync(all_lanes, value); }
__device__ __forceinline__ unsigned warp_min(unsigned value) { return __reduce_min_sync(all_lanes, value); }
__device__ __forceinline__ int warp_sum(int value) { return __reduce_add_sync(all_lanes, value); }
#else
__device__ __forceinline__ unsigned warp_or(unsigned value) {
    return butterfly(value, [](unsigned a, unsigned b) { return a | b; });
}
__device__ __forceinline__ unsigned warp_min(unsigned value) {
    return butterfly(value, [](unsigned a, unsigned b) { return min(a, b); });
}
__device__ __forceinline__ int warp_sum(int value) {
    return butterfly(value, [](int a, int b) { return a + b; });
}
#endif

// Lane j receives bit j of every lane's word.
__device__ __forceinline__ unsigned transposed_bits(unsigned word) {
    unsigned low = 0x0000FFFF;
#pragma unroll
    for (int half = 16; half; half /= 2, low ^= low << half) {
        const unsigned other = __shfl_xor_sync(all_lanes, word, half);
        word = lane_index() & half ? (word & ~low) | (other >> half & low)
                                   : (word & low) | (other << half & ~low);
    }
    return word;
}

// The sum of the values of this lane and those below it.
__device__ __forceinline__ int sum_through_lane(int value) {
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        const int more = __shfl_up_sync(all_lanes, value, step);
        if (lane_index() >= step) value += more;
    }
    return value;
}

} // namespace vxc
