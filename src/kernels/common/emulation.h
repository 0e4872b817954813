/* fp32 products on the tensor cores, which multiply at most 11 bits of a value.
 *
 * A value x is split into `high`, which is x rounded to tf32, and the rest, `low`. Then
 *
 *     a * b  ~  a.high * b.high  +  (a.low * b  +  a * b.low)
 *
 * The first product is exact in tf32. The bracket is 2^11 times smaller, so bf16 is enough for its factors.
 * Two bf16 fill the place of one tf32, so one instruction takes the whole bracket: it costs two tensor core
 * products where 3xTF32 costs three. The relative error of a product is 7e-7 on average, with no bias. Both
 * types have fp32's exponents, so `low` underflows only where x is below 1e-35.
 *
 * Tensor cores cut off the low bits of a sum instead of rounding it, and that bias grows with the sum's
 * length. So kernels take short sums from them, and add those up with ordinary additions. They add the high
 * products first, so that a sum which overflows has the right sign. */
#ifndef VXC_KERNELS_COMMON_EMULATION_H
#define VXC_KERNELS_COMMON_EMULATION_H

#include "kernels/common/half.h"

typedef enum vxc_split_side { VXC_SIDE_A, VXC_SIDE_B } vxc_split_side;

typedef struct vxc_split_value {
    uint32_t high;
    uint32_t bracket; /* two bf16: (low, x) for side a, and (x, low) for b */
} vxc_split_value;

/* Whether x is finite, and stays so when it is rounded. */
VXC_INLINE bool vxc_is_ordinary(float x) { return fabsf(x) < 0x1p127F; }

VXC_INLINE uint32_t vxc_bracket_of(float x, float low, vxc_split_side side) {
    return side == VXC_SIDE_A ? vxc_narrow_pair(low, x, true) : vxc_narrow_pair(x, low, true);
}

VXC_INLINE vxc_split_value vxc_split_ordinary(float x, vxc_split_side side) {
    uint32_t high = (vxc_float_bits(x) + 0x1000) & VXC_TF32_BITS;
    vxc_split_value split = {high, vxc_bracket_of(x, x - vxc_bits_float(high), side)};
    return split;
}

/* An infinity or a NaN is in the first product alone, which then gives what fp32 would. */
VXC_INLINE vxc_split_value vxc_split(float x, vxc_split_side side) {
    bool ordinary = vxc_is_ordinary(x);
    uint32_t bits = isnan(x) ? 0x7FFFFFFF : vxc_float_bits(x);
    uint32_t high = (bits + (ordinary ? 0x1000 : 0)) & VXC_TF32_BITS;
    if (x != 0 && !(high << 1)) high |= 0x2000; /* the least tf32, so that an infinity times x stays one */
    uint32_t bracket =
        vxc_bracket_of(vxc_bits_float(ordinary ? bits : bits & 0xFFFF0000U), x - vxc_bits_float(high), side);
    vxc_split_value split = {high, isfinite(x) ? bracket : 0};
    return split;
}

#ifdef __CUDACC__

namespace vxc {

// A thread's part of some tensor core operands: Count fragments of four values.
template <int Count> struct SplitFragments {
    uint32_t high[Count][4], bracket[Count][4];

    __device__ __forceinline__ SplitFragments(const uint32_t (&values)[Count][4], vxc_split_side side) {
        float magnitude = 0;
        each([&](int f, int i) {
            magnitude += fabsf(__uint_as_float(values[f][i]));
            return vxc_split_ordinary(__uint_as_float(values[f][i]), side);
        });
        if (__builtin_expect(__any_sync(~0u, !vxc_is_ordinary(magnitude)), 0))
            each([&](int f, int i) { return vxc_split(__uint_as_float(values[f][i]), side); });
    }

  private:
    template <class Split> __device__ __forceinline__ void each(Split split) {
#pragma unroll
        for (int i = 0; i < 4 * Count; i++) {
            const vxc_split_value parts = split(i / 4, i % 4);
            high[i / 4][i % 4] = parts.high;
            bracket[i / 4][i % 4] = parts.bracket;
        }
    }
};

} // namespace vxc

#endif

#endif
