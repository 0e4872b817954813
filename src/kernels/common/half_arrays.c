#include "kernels/common/half_arrays.h"

#include "kernels/common/half.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { BLOCK = 8 };

VXC_INLINE void widen_block(const uint16_t *restrict from, bool brain, float *restrict to) {
    for (int i = 0; i < BLOCK; i++) to[i] = vxc_widen_half(from[i], brain);
}

VXC_INLINE void narrow_block(const float *restrict from, bool brain, uint16_t *restrict to) {
    for (int i = 0; i < BLOCK; i++) to[i] = (uint16_t)vxc_narrow_by_bits(from[i], brain);
}

/* Defines the vxc_converter `name` from two functions that convert a block. */
// NOLINTBEGIN(bugprone-macro-parentheses): `target` is an attribute
#define CONVERTER(name, target, brain, widen, narrow)                                                        \
    target static void name##_widen(const uint16_t *from, int64_t count, float *to) {                        \
        int64_t i = 0;                                                                                       \
        for (; i + BLOCK <= count; i += BLOCK) widen(from + i, brain, to + i);                               \
        for (; i < count; i++) to[i] = vxc_widen_half(from[i], brain);                                       \
    }                                                                                                        \
                                                                                                             \
    target static void name##_narrow(const float *from, int64_t count, uint16_t *to) {                       \
        int64_t i = 0;                                                                                       \
        for (; i + BLOCK <= count; i += BLOCK) narrow(from + i, brain, to + i);                              \
        for (; i < count; i++) to[i] = (uint16_t)vxc_narrow_by_bits(from[i], brain);                         \
    }                                                                                                        \
                                                                                                             \
    static const vxc_converter name = {name##_widen, name##_narrow}
// NOLINTEND(bugprone-macro-parentheses)

CONVERTER(base_f16, , false, widen_block, narrow_block);
CONVERTER(base_bf16, , true, widen_block, narrow_block);

#ifdef __x86_64__

VXC_FOR_AVX2 VXC_INLINE void widen_on_avx2(const uint16_t *from, bool brain, float *to) {
    __m128i halves = _mm_loadu_si128((const __m128i *)from);
    _mm256_storeu_ps(to, brain ? _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16))
                               : _mm256_cvtph_ps(halves));
}

VXC_FOR_AVX2 VXC_INLINE void narrow_on_avx2(const float *from, bool brain, uint16_t *to) {
    /* One load would stall if the caller has just written the block in two halves. */
    __m256 x = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from)), _mm_loadu_ps(from + 4), 1);
    /* Both types make 0x7FFF of this NaN. */
    x = _mm256_blendv_ps(x, _mm256_castsi256_ps(_mm256_set1_epi32(brain ? 0x7FFF0000 : 0x7FFFE000)),
                         _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
    if (brain) {
        typedef uint32_t words __attribute__((vector_size(32)));
        __m256i rounded = (__m256i)(((words)x + 0x7FFF + ((words)x >> 16 & 1)) >> 16);
        _mm_storeu_si128((__m128i *)to, _mm_packus_epi32(_mm256_castsi256_si128(rounded),
                                                         _mm256_extracti128_si256(rounded, 1)));
    } else {
        _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
    }
}

CONVERTER(avx2_f16, VXC_FOR_AVX2, false, widen_on_avx2, narrow_on_avx2);
CONVERTER(avx2_bf16, VXC_FOR_AVX2, true, widen_on_avx2, narrow_on_avx2);

#endif

const vxc_converter *vxc_converter_for(vxc_isa isa, vxc_dtype dtype) {
#ifdef __x86_64__
    if (isa >= VXC_ISA_AVX2) return dtype == VXC_BF16 ? &avx2_bf16 : &avx2_f16;
#else
    (void)isa;
#endif
    return dtype == VXC_BF16 ? &base_bf16 : &base_f16;
}
