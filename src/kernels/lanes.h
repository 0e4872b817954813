/* Loops over features, written once for the four floating types.
 *
 * A work item is VXC_LANES adjacent channels of one row, held as `real`. On a GPU that is double for fp64
 * features and float for the rest; on the CPU it is always double. A function that uses `real` is marked
 * VXC_GENERIC, and a loop over such a body is declared with VXC_REAL_LOOP. */
#ifndef VXC_KERNELS_LANES_H
#define VXC_KERNELS_LANES_H

#include "coords/rows.h"
#include "core/loop.h"
#include "core/tensor.h"
#include "kernels/half.h"

enum { VXC_LANES = 8 };

// NOLINTNEXTLINE(bugprone-macro-parentheses): `lane` is a declarator
#define VXC_EACH_LANE(lane) VXC_UNROLL for (int lane = 0; (lane) < VXC_LANES; (lane)++)

/* C code calls `name(ctx, &args, count, dtype)`, where `dtype` picks `real`. */
#ifdef __CUDACC__

#define VXC_GENERIC template <typename real> VXC_INLINE

#define VXC_REAL_LOOP(name, args)                                                                            \
    extern "C" vxc_status name##_cuda(vxc_context *ctx, const args *a, int64_t count, vxc_dtype dtype) {     \
        return dtype == VXC_F64 ? vxc::launch_loop<args, name##_at<double>>(ctx, #name, *a, count)           \
                                : vxc::launch_loop<args, name##_at<float>>(ctx, #name, *a, count);           \
    }

#else

typedef double real;
#define VXC_GENERIC VXC_INLINE

#define VXC_REAL_LOOP(name, args)                                                                            \
    VXC_LOOP_ON_HOST(name, args)                                                                             \
    vxc_status name##_cuda(vxc_context *ctx, const args *a, int64_t count, vxc_dtype dtype);                 \
    static inline vxc_status name(vxc_context *ctx, const args *a, int64_t count, vxc_dtype dtype) {         \
        (void)dtype;                                                                                         \
        if (vxc_on_gpu(ctx)) return VXC_IF_CUDA(name##_cuda(ctx, a, count, dtype));                          \
        return vxc_parallel(ctx, name##_range, a, count, VXC_LOOP_GRAIN);                                    \
    }

#endif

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
    return rows * vxc_ceil_div(channels, VXC_LANES);
}

VXC_INLINE vxc_place vxc_place_of(int64_t item, int64_t channels) {
    int64_t per_row = (int64_t)(((uint64_t)channels + VXC_LANES - 1) / VXC_LANES);
    vxc_place place = {vxc_div(item, per_row), 0};
    place.channel = (item - place.row * per_row) * VXC_LANES;
    return place;
}

/* A GPU moves these as 16-byte words. */
typedef struct __attribute__((aligned(16))) vxc_half_lanes {
    uint32_t pairs[VXC_LANES / 2];
} vxc_half_lanes;

typedef struct __attribute__((aligned(16))) vxc_float_lanes {
    float values[VXC_LANES];
} vxc_float_lanes;

VXC_INLINE bool vxc_is_whole_word(const void *at, int64_t count) {
#ifdef __CUDA_ARCH__
    return count >= VXC_LANES && (uintptr_t)at % 16 == 0;
#else
    (void)at, (void)count;
    return false;
#endif
}

VXC_GENERIC void vxc_widen_lanes(vxc_half_lanes lanes, bool brain, real *v) {
    VXC_EACH_LANE(l) v[l] = vxc_widen_half((uint16_t)(lanes.pairs[l / 2] >> l % 2 * 16), brain);
}

/* Reads the first `count` lanes, and sets the rest to 0. */
VXC_GENERIC void vxc_load_at(const void *at, vxc_dtype dtype, int64_t count, real *v) {
    bool brain = dtype == VXC_BF16;
    if (dtype == VXC_F64) {
        VXC_EACH_LANE(l) v[l] = l < count ? (real)((const double *)at)[l] : 0;
    } else if (!vxc_is_whole_word(at, count)) {
        if (dtype == VXC_F32) {
            VXC_EACH_LANE(l) v[l] = l < count ? ((const float *)at)[l] : 0;
        } else {
            VXC_EACH_LANE(l) v[l] = l < count ? vxc_widen_half(((const uint16_t *)at)[l], brain) : 0;
        }
    } else if (dtype == VXC_F32) {
        vxc_float_lanes lanes = *(const vxc_float_lanes *)at;
        VXC_EACH_LANE(l) v[l] = lanes.values[l];
    } else {
        vxc_widen_lanes(*(const vxc_half_lanes *)at, brain, v);
    }
}

VXC_GENERIC float vxc_before_narrowing(real x) {
    return sizeof x == sizeof(float) ? (float)x : vxc_round_to_odd(x);
}

/* Writes the first `count` lanes. */
VXC_GENERIC void vxc_store_at(void *at, vxc_dtype dtype, int64_t count, const real *v) {
    if (dtype == VXC_F64) {
        VXC_EACH_LANE(l) if (l < count)((double *)at)[l] = v[l];
    } else if (dtype == VXC_F32) {
        vxc_float_lanes lanes;
        VXC_EACH_LANE(l) lanes.values[l] = (float)v[l];
        if (vxc_is_whole_word(at, count)) {
            *(vxc_float_lanes *)at = lanes;
        } else {
            VXC_EACH_LANE(l) if (l < count)((float *)at)[l] = lanes.values[l];
        }
    } else {
        vxc_half_lanes lanes;
        VXC_UNROLL
        for (int l = 0; l < VXC_LANES; l += 2)
            lanes.pairs[l / 2] = vxc_narrow_pair(vxc_before_narrowing(v[l]), vxc_before_narrowing(v[l + 1]),
                                                 dtype == VXC_BF16);
        if (vxc_is_whole_word(at, count)) {
            *(vxc_half_lanes *)at = lanes;
        } else {
            VXC_EACH_LANE(l) if (l < count)((uint16_t *)at)[l] = (uint16_t)(lanes.pairs[l / 2] >> l % 2 * 16);
        }
    }
}

/* Lanes past the tensor's last channel read as 0 and are not written. */
VXC_GENERIC void vxc_load(const vxc_tensor *from, int64_t row, int64_t channel, real *v) {
    vxc_load_at(vxc_address(from, row, channel), from->dtype, from->channels - channel, v);
}

VXC_GENERIC void vxc_store(const vxc_tensor *to, int64_t row, int64_t channel, const real *v) {
    vxc_store_at(vxc_address(to, row, channel), to->dtype, to->channels - channel, v);
}

/* ReLU, or with a slope leaky ReLU. */
VXC_GENERIC void vxc_rectify(real *v, real slope) {
    VXC_EACH_LANE(l) if (v[l] < 0) v[l] = slope != 0 ? v[l] * slope : 0;
}

/* One element of any floating type. */
VXC_GENERIC void vxc_load_one(const vxc_tensor *from, int64_t row, int64_t channel, real *x) {
    real v[VXC_LANES];
    vxc_load_at(vxc_address(from, row, channel), from->dtype, 1, v);
    *x = v[0];
}

#endif
