/* What lets one function body compile as C for the host and as CUDA C++ for the device. */
#ifndef VXC_CORE_PORTABLE_H
#define VXC_CORE_PORTABLE_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define VXC_INLINE static __host__ __device__ __forceinline__
#define VXC_BEGIN_C extern "C" {
#define VXC_END_C }
#else
#define VXC_INLINE static inline __attribute__((always_inline, unused))
#define VXC_BEGIN_C
#define VXC_END_C
#endif

/* The architecture that is being compiled for, as 90 for sm_90. nvcc's pass for the host parses the kernels
 * too. */
#ifdef __CUDA_ARCH__
#define VXC_CODE_ARCH (__CUDA_ARCH__ / 10)
#elif defined(__CUDACC__)
#define VXC_CODE_ARCH 90
#endif

#ifdef __CUDA_ARCH__
#define VXC_UNROLL _Pragma("unroll")
#define VXC_NO_UNROLL _Pragma("unroll 1")
#else
#define VXC_UNROLL
#define VXC_NO_UNROLL
#endif

VXC_INLINE int64_t vxc_min(int64_t a, int64_t b) { return a < b ? a : b; }
VXC_INLINE int64_t vxc_max(int64_t a, int64_t b) { return a > b ? a : b; }
VXC_INLINE int64_t vxc_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
VXC_INLINE int64_t vxc_round_up(int64_t a, int64_t b) { return vxc_ceil_div(a, b) * b; }
VXC_INLINE bool vxc_fits_int32(int64_t a) { return a == (int32_t)a; }

/* a / b for a >= 0 and b > 0. A GPU divides 32-bit numbers several times as fast as 64-bit ones. */
VXC_INLINE int64_t vxc_div(int64_t a, int64_t b) {
    return (a | b) >> 32 ? a / b : (int64_t)((uint32_t)a / (uint32_t)b);
}

/* The greatest multiple of `step` > 0 that is at most `a`. */
VXC_INLINE int64_t vxc_round_down(int64_t a, int64_t step) {
    if (!(step & (step - 1))) return a & -step;
    int64_t rest = a % step;
    return a - (rest < 0 ? rest + step : rest);
}

VXC_INLINE int32_t vxc_popcount(uint64_t bits) {
#ifdef __CUDA_ARCH__
    return __popcll(bits);
#else
    return __builtin_popcountll(bits);
#endif
}

/* `bits` must not be 0. */
VXC_INLINE int32_t vxc_lowest_bit(uint64_t bits) {
#ifdef __CUDA_ARCH__
    return __ffsll((long long)bits) - 1;
#else
    return __builtin_ctzll(bits);
#endif
}

/* The number of set bits below position `bit`. */
VXC_INLINE int32_t vxc_bits_below(uint64_t bits, int32_t bit) {
    return vxc_popcount(bits & ((UINT64_C(1) << bit) - 1));
}

/* Relaxed integer atomics; each returns the old value. There are none for floating point, by design. */
#ifdef __CUDA_ARCH__
#define VXC_ATOMIC_WORD(p) ((unsigned long long *)(p))
VXC_INLINE int32_t vxc_atomic_add(int32_t *p, int32_t v) { return atomicAdd(p, v); }
VXC_INLINE uint64_t vxc_atomic_add64(uint64_t *p, uint64_t v) { return atomicAdd(VXC_ATOMIC_WORD(p), v); }
VXC_INLINE uint32_t vxc_atomic_max32(uint32_t *p, uint32_t v) { return atomicMax(p, v); }
VXC_INLINE uint64_t vxc_atomic_max64(uint64_t *p, uint64_t v) { return atomicMax(VXC_ATOMIC_WORD(p), v); }
VXC_INLINE uint64_t vxc_atomic_or(uint64_t *p, uint64_t v) { return atomicOr(VXC_ATOMIC_WORD(p), v); }
VXC_INLINE uint32_t vxc_atomic_or32(uint32_t *p, uint32_t v) { return atomicOr(p, v); }
VXC_INLINE uint32_t vxc_atomic_claim(uint32_t *p, uint32_t v) { return atomicCAS(p, 0, v); }
#else
// NOLINTBEGIN(readability-non-const-parameter): the builtins write through these pointers
VXC_INLINE int32_t vxc_atomic_add(int32_t *p, int32_t v) {
    return __atomic_fetch_add(p, v, __ATOMIC_RELAXED);
}
VXC_INLINE uint64_t vxc_atomic_add64(uint64_t *p, uint64_t v) {
    return __atomic_fetch_add(p, v, __ATOMIC_RELAXED);
}
VXC_INLINE uint64_t vxc_atomic_or(uint64_t *p, uint64_t v) {
    return __atomic_fetch_or(p, v, __ATOMIC_RELAXED);
}
VXC_INLINE uint32_t vxc_atomic_or32(uint32_t *p, uint32_t v) {
    return __atomic_fetch_or(p, v, __ATOMIC_RELAXED);
}

VXC_INLINE uint32_t vxc_atomic_max32(uint32_t *p, uint32_t v) {
    uint32_t old = __atomic_load_n(p, __ATOMIC_RELAXED);
    while (old < v && !__atomic_compare_exchange_n(p, &old, v, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    return old;
}

VXC_INLINE uint64_t vxc_atomic_max64(uint64_t *p, uint64_t v) {
    uint64_t old = __atomic_load_n(p, __ATOMIC_RELAXED);
    while (old < v && !__atomic_compare_exchange_n(p, &old, v, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    return old;
}

/* Stores `v` if *p is 0. */
VXC_INLINE uint32_t vxc_atomic_claim(uint32_t *p, uint32_t v) {
    uint32_t old = __atomic_load_n(p, __ATOMIC_RELAXED);
    if (!old) __atomic_compare_exchange_n(p, &old, v, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return old;
}
// NOLINTEND(readability-non-const-parameter)
#endif

/* vxc_atomic_add() of 0 <= v < 512 to a counter that all threads share: one atomic serves a warp. */
VXC_INLINE int32_t vxc_atomic_reserve(int32_t *counter, int32_t v) {
#ifdef __CUDA_ARCH__
    unsigned peers = __activemask(), below = (1u << (threadIdx.x & 31)) - 1;
    int32_t before = 0, total = 0, base = 0;
    VXC_UNROLL
    for (int bit = 0; bit < 9; bit++) {
        unsigned votes = __ballot_sync(peers, v >> bit & 1);
        before += __popc(votes & below) << bit;
        total += __popc(votes) << bit;
    }
    if (!(peers & below)) base = atomicAdd(counter, total);
    return __shfl_sync(peers, base, __ffs((int)peers) - 1) + before;
#else
    return vxc_atomic_add(counter, v);
#endif
}

#endif
