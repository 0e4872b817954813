/* Loops over features, written once for the four floating types.
 *
 * A work item is VXC_VECTOR_WIDTH adjacent channels of one row, held as `real`. On a GPU that is double for
 * fp64 features and float for the rest; on the CPU it is always double. A function that uses `real` is marked
 * VXC_GENERIC, and a loop over such a body is declared with VXC_REAL_LOOP. */
#ifndef VXC_KERNELS_COMMON_VECTOR_H
#define VXC_KERNELS_COMMON_VECTOR_H

#include "coords/rows.h"
#include "core/loop.h"
#include "core/tensor.h"
#include "kernels/common/half.h"
#ifndef __CUDACC__
#include "kernels/common/half_arrays.h"
#endif

enum { VXC_VECTOR_WIDTH = 8 };

// NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is a declarator
#define VXC_EACH_ELEMENT(index) VXC_UNROLL for (int index = 0; (index) < VXC_VECTOR_WIDTH; (index)++)

/* C code calls `name(ctx, &args, count, dtype)`, where `dtype` picks `real`. For `resident`, see loop_kernel.
 */
#ifdef __CUDACC__

#define VXC_GENERIC template <typename real> VXC_INLINE

#define VXC_RESIDENT_LOOP(name, args, resident)                                                              \
    extern "C" vxc_status name##_cuda(vxc_context *ctx, const args *a, int64_t count, vxc_dtype dtype) {     \
        return dtype == VXC_F64 ? vxc::launch_loop<args, name##_at<double>>(ctx, #name, *a, count)           \
                                : vxc::launch_loop<args, name##_at<float>, resident>(ctx, #name, *a, count); \
    }

#else

typedef double real;
#define VXC_GENERIC VXC_INLINE

#define VXC_RESIDENT_LOOP(name, args, resident)                                                              \
    VXC_LOOP_ON_HOST(name, args)                                                                             \
    vxc_status name##_cuda(vxc_context *ctx, const args *a, int64_t count, vxc_dtype dtype);                 \
    static inline vxc_status name(vxc_context *ctx, const args *a, int64_t count, vxc_dtype dtype) {         \
        (void)dtype;                                                                                         \
        if (vxc_on_gpu(ctx)) return VXC_IF_CUDA(name##_cuda(ctx, a, count, dtype));                          \
        return vxc_parallel(ctx, name##_range, a, count, VXC_LOOP_GRAIN);                                    \
    }

#endif

#define VXC_REAL_LOOP(name, args) VXC_RESIDENT_LOOP(name, args, 0)

/* The type in which products of `dtype` are summed. */
VXC_INLINE vxc_dtype vxc_sum_type(vxc_dtype dtype) { return dtype == VXC_F64 ? VXC_F64 : VXC_F32; }

/* The type of `real` in a loop over `dtype`: scratch of this type holds its values exactly. */
static inline vxc_dtype vxc_real_type(const vxc_context *ctx, vxc_dtype dtype) {
    return vxc_on_gpu(ctx) ? vxc_sum_type(dtype) : VXC_F64;
}

typedef struct vxc_place {
    int64_t row, channel;
} vxc_place;

VXC_INLINE int64_t vxc_item_count(int64_t rows, int64_t channels) {
    return rows * vxc_ceil_div(channels, VXC_VECTOR_WIDTH);
}

VXC_INLINE int64_t vxc_padded_width(int64_t channels) {
    return (channels + VXC_VECTOR_WIDTH - 1) & -VXC_VECTOR_WIDTH;
}

VXC_INLINE vxc_place vxc_place_of(int64_t item, int64_t channels) {
    int64_t per_row = (int64_t)(((uint64_t)channels + VXC_VECTOR_WIDTH - 1) / VXC_VECTOR_WIDTH);
    vxc_place place = {vxc_div(item, per_row), 0};
    place.channel = (item - place.row * per_row) * VXC_VECTOR_WIDTH;
    return place;
}

/* A GPU moves these as 16-byte words. */
typedef struct __attribute__((aligned(16))) vxc_half_vector {
    uint32_t pairs[VXC_VECTOR_WIDTH / 2];
} vxc_half_vector;

typedef struct __attribute__((aligned(16))) vxc_float_vector {
    float values[VXC_VECTOR_WIDTH];
} vxc_float_vector;

VXC_INLINE bool vxc_is_whole_word(const void *at, int64_t count) {
#ifdef __CUDA_ARCH__
    return count >= VXC_VECTOR_WIDTH && (uintptr_t)at % 16 == 0;
#else
    (void)at, (void)count;
    return false;
#endif
}

VXC_GENERIC void vxc_widen_vector(vxc_half_vector vector, bool brain, real *v) {
    VXC_EACH_ELEMENT(l) v[l] = vxc_widen_half((uint16_t)(vector.pairs[l / 2] >> l % 2 * 16), brain);
}

/* Reads the first `count` elements, and sets the rest to 0. */
VXC_GENERIC void vxc_load_at(const void *at, vxc_dtype dtype, int64_t count, real *v) {
    bool brain = dtype == VXC_BF16;
    if (dtype == VXC_F64) {
        VXC_EACH_ELEMENT(l) v[l] = l < count ? (real)((const double *)at)[l] : 0;
#ifndef __CUDACC__
    } else if (dtype == VXC_F16) { /* bf16 needs only a shift, which costs less than the call */
        float wide[VXC_VECTOR_WIDTH] = {0};
        vxc_converter_for(vxc_best_isa(), dtype)->widen(at, vxc_min(count, VXC_VECTOR_WIDTH), wide);
        VXC_EACH_ELEMENT(l) v[l] = wide[l];
#endif
    } else if (!vxc_is_whole_word(at, count)) {
        if (dtype == VXC_F32) {
            VXC_EACH_ELEMENT(l) v[l] = l < count ? ((const float *)at)[l] : 0;
        } else {
            VXC_EACH_ELEMENT(l) v[l] = l < count ? vxc_widen_half(((const uint16_t *)at)[l], brain) : 0;
        }
    } else if (dtype == VXC_F32) {
        vxc_float_vector vector = *(const vxc_float_vector *)at;
        VXC_EACH_ELEMENT(l) v[l] = vector.values[l];
    } else {
        vxc_widen_vector(*(const vxc_half_vector *)at, brain, v);
    }
}

VXC_GENERIC float vxc_before_narrowing(real x) {
    return sizeof x == sizeof(float) ? (float)x : vxc_round_to_odd(x);
}

/* Writes the first `count` elements. */
VXC_GENERIC void vxc_store_at(void *at, vxc_dtype dtype, int64_t count, const real *v) {
    if (dtype == VXC_F64) {
        VXC_EACH_ELEMENT(l) if (l < count)((double *)at)[l] = v[l];
    } else if (dtype == VXC_F32) {
        vxc_float_vector vector;
        VXC_EACH_ELEMENT(l) vector.values[l] = (float)v[l];
        if (vxc_is_whole_word(at, count)) {
            *(vxc_float_vector *)at = vector;
        } else {
            VXC_EACH_ELEMENT(l) if (l < count)((float *)at)[l] = vector.values[l];
        }
    } else {
#ifndef __CUDACC__
        float odd[VXC_VECTOR_WIDTH];
        VXC_EACH_ELEMENT(l) odd[l] = vxc_before_narrowing(v[l]);
        vxc_converter_for(vxc_best_isa(), dtype)->narrow(odd, vxc_min(count, VXC_VECTOR_WIDTH), at);
#else
        vxc_half_vector vector;
        VXC_UNROLL
        for (int l = 0; l < VXC_VECTOR_WIDTH; l += 2)
            vector.pairs[l / 2] = vxc_narrow_pair(vxc_before_narrowing(v[l]), vxc_before_narrowing(v[l + 1]),
                                                  dtype == VXC_BF16);
        if (vxc_is_whole_word(at, count)) {
            *(vxc_half_vector *)at = vector;
        } else {
            uint16_t *halves = (uint16_t *)at;
            VXC_EACH_ELEMENT(l) if (l < count) halves[l] = (uint16_t)(vector.pairs[l / 2] >> l % 2 * 16);
        }
#endif
    }
}

/* Elements past the tensor's last channel read as 0 and are not written. */
VXC_GENERIC void vxc_load(const vxc_tensor *from, int64_t row, int64_t channel, real *v) {
    vxc_load_at(vxc_address(from, row, channel), from->dtype, from->channels - channel, v);
}

VXC_GENERIC void vxc_store(const vxc_tensor *to, int64_t row, int64_t channel, const real *v) {
    vxc_store_at(vxc_address(to, row, channel), to->dtype, to->channels - channel, v);
}

/* Starts a GPU's load into the cache, and does not wait for it. */
VXC_INLINE void vxc_prefetch(const void *at) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
#else
    (void)at;
#endif
}

/* For scratch of vxc_real_type() whose rows are whole vectors. These need no branch. */
VXC_GENERIC void vxc_load_real(const vxc_tensor *from, int64_t row, int64_t channel, real *v) {
    const real *at =
        (const real *)__builtin_assume_aligned((const real *)from->data + row * from->stride + channel, 16);
    VXC_EACH_ELEMENT(l) v[l] = at[l];
}

VXC_GENERIC void vxc_store_real(const vxc_tensor *to, int64_t row, int64_t channel, const real *v) {
    real *at = (real *)__builtin_assume_aligned((real *)to->data + row * to->stride + channel, 16);
    VXC_EACH_ELEMENT(l) at[l] = v[l];
}

VXC_GENERIC void vxc_load_or(const vxc_tensor *from, int64_t row, int64_t channel, real absent, real *v) {
    VXC_EACH_ELEMENT(l) v[l] = absent;
    if (from->data) vxc_load(from, row, channel, v);
}

/* A GPU takes long over a division, so it corrects a product with the reciprocal. */
VXC_GENERIC void vxc_divide(real *v, int64_t count) {
#ifdef __CUDA_ARCH__
    const real divisor = (real)count, inverse = 1 / divisor;
    VXC_EACH_ELEMENT(l) {
        const real rough = v[l] * inverse, rest = fma(-rough, divisor, v[l]);
        v[l] = isfinite(rest) ? fma(rest, inverse, rough) : rough;
    }
#else
    VXC_EACH_ELEMENT(l) v[l] /= (real)count;
#endif
}

VXC_GENERIC real vxc_inverse_root(real x) {
#ifdef __CUDA_ARCH__
    return rsqrt(x);
#else
    return 1 / sqrt(x);
#endif
}

/* ReLU, or with a slope leaky ReLU. */
VXC_GENERIC void vxc_rectify(real *v, real slope) {
    VXC_EACH_ELEMENT(l) if (v[l] < 0) v[l] = slope != 0 ? v[l] * slope : 0;
}

/* One element of any floating type. */
VXC_GENERIC void vxc_load_one(const vxc_tensor *from, int64_t row, int64_t channel, real *x) {
    real v[VXC_VECTOR_WIDTH];
    vxc_load_at(vxc_address(from, row, channel), from->dtype, 1, v);
    *x = v[0];
}

#endif
