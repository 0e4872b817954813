/* fp16 and bf16 as bit patterns. The host's conversions have no branches, so that loops over them vectorise.
 */
#ifndef VXC_KERNELS_COMMON_HALF_H
#define VXC_KERNELS_COMMON_HALF_H

#include <math.h>
#include <string.h>

#include "core/portable.h"

#define VXC_TF32_BITS 0xFFFFE000U

VXC_INLINE uint32_t vxc_float_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

VXC_INLINE float vxc_bits_float(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Unlike `?:`, this keeps the compiler from moving the arithmetic of an operand into a branch. */
VXC_INLINE uint32_t vxc_select_bits(bool first, uint32_t a, uint32_t b) {
    return b ^ ((a ^ b) & (0U - first));
}

VXC_INLINE float vxc_widen_half(uint16_t bits, bool brain) {
    if (brain) return vxc_bits_float((uint32_t)bits << 16);
#ifdef __CUDA_ARCH__
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
#else
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16;
    int32_t rest = bits & 0x7FFF;
    uint32_t normal = ((uint32_t)rest << 13) + (rest >= 0x7C00 ? 224U << 23 : 112U << 23);
    return vxc_bits_float(sign |
                          vxc_select_bits(rest < 0x400, vxc_float_bits((float)rest * 0x1p-24F), normal));
#endif
}

/* Drops the low `count` bits, to nearest with ties to even. */
VXC_INLINE uint32_t vxc_round_off(uint32_t bits, int count) {
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

VXC_INLINE uint32_t vxc_narrow_by_bits(float x, bool brain) {
    uint32_t sign = vxc_float_bits(x) >> 16 & 0x8000;
    uint32_t rest = vxc_float_bits(x) & 0x7FFFFFFF;
    /* Next to 0.5, floats lie as far apart as fp16's subnormals, so the addition does the rounding. */
    uint32_t subnormal = vxc_float_bits(fabsf(x) + 0.5F) - vxc_float_bits(0.5F);
    uint32_t normal =
        vxc_select_bits(rest < vxc_float_bits(65520.0F), vxc_round_off(rest - (112U << 23), 13), 0x7C00);
    uint32_t magnitude =
        brain ? vxc_round_off(rest, 16) : vxc_select_bits(rest < vxc_float_bits(0x1p-14F), subnormal, normal);
    return vxc_select_bits(rest > 0x7F800000U, 0x7FFF, sign | magnitude);
}

/* Two values, rounded to nearest even, with `low` in the low half. */
VXC_INLINE uint32_t vxc_narrow_pair(float low, float high, bool brain) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
    if (brain) return vxc_narrow_by_bits(low, true) | vxc_narrow_by_bits(high, true) << 16;
    uint32_t pair;
    asm("{ .reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h}; }"
        : "=r"(pair)
        : "f"(low), "f"(high));
    return pair;
#elif defined(__CUDA_ARCH__)
    uint32_t pair;
    if (brain)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    return vxc_narrow_by_bits(low, brain) | vxc_narrow_by_bits(high, brain) << 16;
#endif
}

/* Rounds to odd at 13 significant bits, two more than fp16 has. Rounding that to fp16 or bf16 gives what
 * rounding `x` itself would. A float holds it exactly, unless both types make 0 or infinity of it. */
VXC_INLINE float vxc_round_to_odd(double x) {
    const uint64_t dropped = (UINT64_C(1) << 40) - 1;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = (bits | ((bits & dropped) + dropped)) & ~dropped;
    memcpy(&x, &bits, sizeof x);
    return (float)x;
}

#endif
