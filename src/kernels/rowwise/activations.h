/* Activation functions and their gradients, for one element. */
#ifndef VXC_KERNELS_ROWWISE_ACTIVATIONS_H
#define VXC_KERNELS_ROWWISE_ACTIVATIONS_H

#include "kernels/common/vector.h"
#include "voxconv/activation.h"

/* x * factor, for a factor that vanishes faster than x grows: the limit at an infinite x is 0, not NaN. */
VXC_GENERIC real vxc_damped(real x, real factor) { return factor == 0 && isinf(x) ? 0 : x * factor; }

/* This and its slope take exp() of negative numbers only, which cannot overflow. */
VXC_GENERIC real vxc_sigmoid(real x) {
    real e = exp(-fabs(x));
    return (x < 0 ? e : 1) / (1 + e);
}

VXC_GENERIC real vxc_sigmoid_slope(real x) {
    real e = exp(-fabs(x));
    return e / ((1 + e) * (1 + e));
}

/* 1 + erf() would cancel for negative x. */
VXC_GENERIC real vxc_normal_cdf(real x) { return erfc(x * (real)-M_SQRT1_2) / 2; }

VXC_GENERIC real vxc_normal_density(real x) { return exp(x * x / -2) * (real)(M_2_SQRTPI * M_SQRT1_2 / 2); }

VXC_GENERIC real vxc_activated(vxc_activation activation, real alpha, real x) {
    switch (activation) {
    case VXC_ACTIVATION_RELU: return x < 0 ? 0 : x;
    case VXC_ACTIVATION_LEAKY_RELU: return x < 0 ? vxc_damped(x, alpha) : x;
    case VXC_ACTIVATION_ELU: return x < 0 ? alpha * expm1(x) : x;
    case VXC_ACTIVATION_GELU: return vxc_damped(x, vxc_normal_cdf(x));
    case VXC_ACTIVATION_SILU: return vxc_damped(x, vxc_sigmoid(x));
    case VXC_ACTIVATION_SIGMOID: break;
    }
    return vxc_sigmoid(x);
}

VXC_GENERIC real vxc_activation_gradient(vxc_activation activation, real alpha, real x, real grad) {
    switch (activation) {
    case VXC_ACTIVATION_RELU: return x <= 0 ? 0 : grad;
    case VXC_ACTIVATION_LEAKY_RELU: return x > 0 ? grad : grad * alpha;
    case VXC_ACTIVATION_ELU: return x <= 0 ? grad * (alpha * exp(x)) : grad;
    case VXC_ACTIVATION_GELU: return grad * (vxc_normal_cdf(x) + vxc_damped(x, vxc_normal_density(x)));
    case VXC_ACTIVATION_SILU: return grad * (vxc_sigmoid(x) + vxc_damped(x, vxc_sigmoid_slope(x)));
    case VXC_ACTIVATION_SIGMOID: break;
    }
    return grad * vxc_sigmoid_slope(x);
}

#endif
