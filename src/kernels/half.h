/* fp16 and bf16 as bit patterns. */
#ifndef VXC_KERNELS_HALF_H
#define VXC_KERNELS_HALF_H

#include <math.h>
#include <string.h>

#include "core/portable.h"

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

VXC_INLINE float vxc_widen_half(uint16_t bits, bool brain) {
    if (brain) return vxc_bits_float((uint32_t)bits << 16);
#ifdef __CUDA_ARCH__
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
#else
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16;
    uint32_t rest = (uint32_t)(bits & 0x7FFF) << 13;
    if (rest >= 0x7C00U << 13) return vxc_bits_float(sign | 0x7F800000U | rest);
    float magnitude =
        rest < 0x400U << 13 ? (float)(bits & 0x3FF) * 0x1p-24F : vxc_bits_float(rest + (112U << 23));
    return vxc_bits_float(sign | vxc_float_bits(magnitude));
#endif
}

#ifndef __CUDA_ARCH__
/* Drops the low `count` bits, to nearest with ties to even. */
VXC_INLINE uint32_t vxc_round_off(uint32_t bits, int count) {
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

VXC_INLINE uint32_t vxc_narrow_on_host(float x, bool brain) {
    uint32_t sign = vxc_float_bits(x) >> 16 & 0x8000;
    uint32_t rest = vxc_float_bits(x) & 0x7FFFFFFF;
    if (rest > 0x7F800000U) return 0x7FFF;
    if (brain) return sign | vxc_round_off(rest, 16);
    if (fabsf(x) >= 65520.0F) return sign | 0x7C00;
    /* Next to 0.5, floats lie as far apart as fp16's subnormals, so the addition does the rounding. */
    if (fabsf(x) < 0x1p-14F) return sign | (vxc_float_bits(fabsf(x) + 0.5F) - vxc_float_bits(0.5F));
    return sign | vxc_round_off(rest - (112U << 23), 13);
}
#endif

/* Two values, rounded to nearest even, with `low` in the low half. */
VXC_INLINE uint32_t vxc_narrow_pair(float low, float high, bool brain) {
#ifdef __CUDA_ARCH__
    uint32_t pair;
    if (brain)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    return vxc_narrow_on_host(low, brain) | vxc_narrow_on_host(high, brain) << 16;
#endif
}

/* Rounds to odd, after which rounding to 16 bits gives what rounding `x` itself would. */
VXC_INLINE float vxc_round_to_odd(double x) {
    float nearest = (float)x;
    if ((double)nearest == x || isnan(x)) return nearest;
    return vxc_bits_float((vxc_float_bits(nearest) - (fabs((double)nearest) > fabs(x))) | 1);
}

#endif
