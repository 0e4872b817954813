// Small steps for a whole warp.
#pragma once

namespace vxc {

constexpr unsigned all_lanes = ~0u;

__device__ __forceinline__ int lane_index() { return threadIdx.x % 32; }
__device__ __forceinline__ int warp_index() { return threadIdx.x / 32; }
__device__ __forceinline__ int lanes_below(unsigned lanes) {
    return __popc(lanes & ((1u << lane_index()) - 1));
}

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
