/* The loop that runs a chain. */
#ifndef VXC_KERNELS_ROWWISE_CHAIN_LOOPS_H
#define VXC_KERNELS_ROWWISE_CHAIN_LOOPS_H

#include "kernels/common/team.h"
#include "kernels/rowwise/activations.h"
#include "kernels/rowwise/chain.h"

typedef struct vxc_run_chain_args {
    vxc_tensor in, out;
    vxc_rows rows;
    int32_t count;
    vxc_link links[VXC_MAX_LINKS];
    const int32_t *indices[VXC_MAX_LINKS]; /* the targets of each link's map */
} vxc_run_chain_args;

/* One copy of these long functions serves all the elements of a vector. */
#ifdef __CUDACC__
#define VXC_OUT_OF_LINE template <typename real> static __host__ __device__ __noinline__
#else
#define VXC_OUT_OF_LINE static inline
#endif

VXC_OUT_OF_LINE real vxc_long_function(vxc_function function, real x, real y) {
    switch (function) {
    case VXC_FUNCTION_SIGN: return (real)((x > 0) - (x < 0));
    case VXC_FUNCTION_FLOOR: return floor(x);
    case VXC_FUNCTION_CEIL: return ceil(x);
    case VXC_FUNCTION_ROUND: return rint(x);
    case VXC_FUNCTION_TRUNC: return trunc(x);
    case VXC_FUNCTION_SQRT: return sqrt(x);
    case VXC_FUNCTION_EXP: return exp(x);
    case VXC_FUNCTION_EXPM1: return expm1(x);
    case VXC_FUNCTION_LOG: return log(x);
    case VXC_FUNCTION_LOG1P: return log1p(x);
    case VXC_FUNCTION_SIN: return sin(x);
    case VXC_FUNCTION_COS: return cos(x);
    case VXC_FUNCTION_TAN: return tan(x);
    case VXC_FUNCTION_ASIN: return asin(x);
    case VXC_FUNCTION_ACOS: return acos(x);
    case VXC_FUNCTION_ATAN: return atan(x);
    case VXC_FUNCTION_TANH: return tanh(x);
    case VXC_FUNCTION_ERF: return erf(x);
    case VXC_FUNCTION_SOFTPLUS: return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
    case VXC_FUNCTION_DIVIDE: return x / y;
    case VXC_FUNCTION_POWER: return pow(x, y);
    case VXC_FUNCTION_ATAN2: return atan2(x, y);
    default: return (real)NAN;
    }
}

VXC_OUT_OF_LINE real vxc_long_activation(vxc_activation activation, real alpha, real x) {
    return vxc_activated(activation, alpha, x);
}

VXC_GENERIC void vxc_apply_function(vxc_function function, real *x, const real *y) {
    switch (function) {
    case VXC_FUNCTION_ABS: VXC_EACH_ELEMENT(l) x[l] = fabs(x[l]); break;
    case VXC_FUNCTION_SQUARE: VXC_EACH_ELEMENT(l) x[l] *= x[l]; break;
    case VXC_FUNCTION_ADD: VXC_EACH_ELEMENT(l) x[l] += y[l]; break;
    case VXC_FUNCTION_SUBTRACT: VXC_EACH_ELEMENT(l) x[l] -= y[l]; break;
    case VXC_FUNCTION_MULTIPLY: VXC_EACH_ELEMENT(l) x[l] *= y[l]; break;
    case VXC_FUNCTION_MINIMUM: VXC_EACH_ELEMENT(l) x[l] = -vxc_greater(-x[l], -y[l]); break;
    case VXC_FUNCTION_MAXIMUM: VXC_EACH_ELEMENT(l) x[l] = vxc_greater(x[l], y[l]); break;
    case VXC_FUNCTION_LESS: VXC_EACH_ELEMENT(l) x[l] = x[l] < y[l]; break;
    case VXC_FUNCTION_LESS_EQUAL: VXC_EACH_ELEMENT(l) x[l] = x[l] <= y[l]; break;
    case VXC_FUNCTION_EQUAL: VXC_EACH_ELEMENT(l) x[l] = x[l] == y[l]; break;
    case VXC_FUNCTION_NOT_EQUAL: VXC_EACH_ELEMENT(l) x[l] = x[l] != y[l]; break;
    case VXC_FUNCTION_MASK: VXC_EACH_ELEMENT(l) x[l] = y[l] != 0 ? x[l] : 0; break;
    default: VXC_EACH_ELEMENT(l) x[l] = vxc_long_function(function, x[l], y[l]);
    }
}

/* Gives zeros for no data, or a negative row. */
VXC_GENERIC void vxc_load_broadcast(const vxc_tensor *from, int64_t row, int64_t channel, real *v) {
    VXC_EACH_ELEMENT(l) v[l] = 0;
    if (!from->data || row < 0) return;
    vxc_load(from, row, from->channels == 1 ? 0 : channel, v);
    if (from->channels != 1) return;
    VXC_EACH_ELEMENT(l) v[l] = v[0];
}

VXC_GENERIC void vxc_run_chain_at(const vxc_run_chain_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->out.channels);
    if (at.row >= vxc_live(a->rows)) return;
    real x[VXC_VECTOR_WIDTH], y[VXC_VECTOR_WIDTH];
    vxc_load_broadcast(&a->in, at.row, at.channel, x);
    for (int32_t n = 0; n < a->count; n++) {
        const vxc_link *link = &a->links[n];
        const int64_t row = link->is_constant ? 0 : a->indices[n] ? a->indices[n][at.row] : at.row;
        vxc_load_broadcast(&link->operand, row, at.channel, y);
        if (link->kind == VXC_LINK_ACTIVATION) {
            VXC_EACH_ELEMENT(l) x[l] = vxc_long_activation(link->activation, (real)link->alpha, x[l]);
        } else if (link->kind == VXC_LINK_AFFINE) {
            VXC_EACH_ELEMENT(l) x[l] *= y[l];
            vxc_load_broadcast(&link->shift, 0, at.channel, y);
            VXC_EACH_ELEMENT(l) x[l] += y[l];
        } else {
            VXC_EACH_ELEMENT(l) if (link->reversed) {
                const real own = x[l];
                x[l] = y[l], y[l] = own;
            }
            vxc_apply_function(link->function, x, y);
        }
        /* The CPU computes in double. A later floor or comparison must see what fp32 arithmetic gives. */
        VXC_EACH_ELEMENT(l) if (a->out.dtype != VXC_F64) x[l] = (float)x[l];
    }
    vxc_store(&a->out, at.row, at.channel, x);
}
VXC_REAL_LOOP(vxc_run_chain, vxc_run_chain_args)

#endif
