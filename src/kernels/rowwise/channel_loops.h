/* Sums, extremes, norms and softmax along each row's channels. */
#ifndef VXC_KERNELS_ROWWISE_CHANNEL_LOOPS_H
#define VXC_KERNELS_ROWWISE_CHANNEL_LOOPS_H

#include "kernels/common/team.h"
#include "voxconv/runtime/function.h"

typedef struct vxc_along_channels_args {
    vxc_function function;
    double order, epsilon; /* of a norm */
    vxc_tensor in, out;
    vxc_rows rows;
    int32_t team_bits;
} vxc_along_channels_args;

VXC_INLINE bool vxc_takes_norm(vxc_function function) {
    return function == VXC_FUNCTION_NORM || function == VXC_FUNCTION_NORMALIZE;
}

VXC_INLINE bool vxc_only_adds(vxc_function function) {
    return function == VXC_FUNCTION_SUM || function == VXC_FUNCTION_MEAN;
}

/* The greatest x, -x for a minimum, or |x| for a norm. */
VXC_GENERIC void vxc_find_peak(const vxc_along_channels_args *a, int64_t item, real *peak) {
    *peak = -(real)INFINITY;
    VXC_EACH_OWN_VECTOR(c, a, item) {
        real v[VXC_VECTOR_WIDTH];
        vxc_load(&a->in, item >> a->team_bits, c, v);
        VXC_EACH_ELEMENT(l) {
            const real x = vxc_takes_norm(a->function)       ? fabs(v[l])
                           : a->function == VXC_FUNCTION_MIN ? -v[l]
                                                             : v[l];
            if (c + l < a->in.channels) *peak = vxc_greater(*peak, x);
        }
    }
    *peak = vxc_team_join(a->team_bits, true, *peak);
}

VXC_GENERIC real vxc_raised(real x, real exponent) {
    return exponent == 1 ? x : exponent == 2 ? x * x : pow(x, exponent);
}

/* The terms are taken relative to the peak, so that they neither overflow nor all vanish. */
VXC_GENERIC real vxc_sum_terms(const vxc_along_channels_args *a, int64_t item, real peak) {
    real sum = 0;
    VXC_EACH_OWN_VECTOR(c, a, item) {
        real v[VXC_VECTOR_WIDTH];
        vxc_load(&a->in, item >> a->team_bits, c, v);
        VXC_EACH_ELEMENT(l) if (c + l < a->in.channels) {
            sum += vxc_only_adds(a->function)    ? v[l]
                   : vxc_takes_norm(a->function) ? vxc_raised(fabs(v[l]) / peak, (real)a->order)
                                                 : exp(v[l] - peak);
        }
    }
    return vxc_team_join(a->team_bits, false, sum);
}

/* The row's one number, or for a softmax the sum of its terms. */
VXC_GENERIC real vxc_row_statistic(const vxc_along_channels_args *a, int64_t item, real peak) {
    if (a->function == VXC_FUNCTION_MAX) return peak;
    if (a->function == VXC_FUNCTION_MIN) return -peak;
    const real sum = vxc_sum_terms(a, item, peak);
    if (vxc_takes_norm(a->function))
        return peak == 0 || isinf(peak) ? peak : peak * vxc_raised(sum, 1 / (real)a->order);
    if (a->function == VXC_FUNCTION_LOGSUMEXP) return isinf(peak) ? peak : peak + log(sum);
    return a->function == VXC_FUNCTION_MEAN ? sum / (real)a->in.channels : sum;
}

VXC_GENERIC void vxc_along_channels_at(const vxc_along_channels_args *a, int64_t i) {
    const int64_t row = i >> a->team_bits;
    if (row >= vxc_live(a->rows)) return;
    real peak = 0;
    if (!vxc_only_adds(a->function)) vxc_find_peak(a, i, &peak);
    const real statistic = vxc_row_statistic(a, i, peak);
    const bool logarithmic = a->function == VXC_FUNCTION_LOG_SOFTMAX;
    real v[VXC_VECTOR_WIDTH] = {statistic};
    if (!logarithmic && a->function != VXC_FUNCTION_SOFTMAX && a->function != VXC_FUNCTION_NORMALIZE) {
        if (i == row << a->team_bits) vxc_store(&a->out, row, 0, v);
        return;
    }
    const bool normalises = a->function == VXC_FUNCTION_NORMALIZE;
    const real total =
        logarithmic ? log(statistic) : vxc_greater(statistic, normalises ? (real)a->epsilon : 0);
    VXC_EACH_OWN_VECTOR(c, a, i) {
        vxc_load(&a->in, row, c, v);
        VXC_EACH_ELEMENT(l)
        v[l] = logarithmic ? v[l] - peak - total : (normalises ? v[l] : exp(v[l] - peak)) / total;
        vxc_store(&a->out, row, c, v);
    }
}
VXC_REAL_LOOP(vxc_along_channels, vxc_along_channels_args)

#endif
