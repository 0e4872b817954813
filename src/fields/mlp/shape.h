/* The shape of an MLP, and its activations. It has no biases, and its matrices are row-major [out, in]. */
#ifndef VXC_FIELDS_MLP_SHAPE_H
#define VXC_FIELDS_MLP_SHAPE_H

#include "fields/common/view.h"

typedef enum vxc_neuron {
    VXC_NEURON_NONE,
    VXC_NEURON_RELU,
    VXC_NEURON_LEAKY_RELU,
    VXC_NEURON_SILU,
    VXC_NEURON_EXPONENTIAL,
    VXC_NEURON_SINE,
    VXC_NEURON_SIGMOID,
    VXC_NEURON_TANH,
    VXC_NEURON_SOFTPLUS,
    VXC_NEURON_SQUAREPLUS
} vxc_neuron;

enum { VXC_MLP_ALIGNMENT = 16, VXC_MAX_MLP_LAYERS = 64 };

typedef struct vxc_mlp {
    int32_t layers; /* matrices; 0 where a field has no network */
    int32_t inputs, width, padded_outputs, outputs;
    int32_t block; /* if not 0, each run of so many hidden matrices has a residual connection around it */
    vxc_neuron activation, output_activation;
} vxc_mlp;

VXC_INLINE int32_t vxc_layer_inputs(const vxc_mlp *mlp, int32_t layer) {
    return layer ? mlp->width : mlp->inputs;
}

VXC_INLINE int32_t vxc_layer_outputs(const vxc_mlp *mlp, int32_t layer) {
    return layer + 1 < mlp->layers ? mlp->width : mlp->padded_outputs;
}

/* Where a matrix starts among the parameters. For `layers` it is their number. */
VXC_INLINE int64_t vxc_layer_start(const vxc_mlp *mlp, int32_t layer) {
    if (!layer) return 0;
    const int64_t first = (int64_t)mlp->inputs * vxc_layer_outputs(mlp, 0);
    if (layer == 1) return first;
    return first +
           (int64_t)mlp->width * ((int64_t)(layer - 2) * mlp->width + vxc_layer_outputs(mlp, layer - 1));
}

VXC_GENERIC real vxc_logistic(real x) { return 1 / (1 + exp(-x)); }

/* Returns the value, and gives the derivative. NaN stays NaN. */
VXC_GENERIC real vxc_fire(vxc_neuron neuron, real x, real *slope) {
    real y = x;
    *slope = 1;
    switch (neuron) {
    case VXC_NEURON_NONE: break;
    case VXC_NEURON_RELU: y = x < 0 ? 0 : x, *slope = x > 0 ? 1 : 0; break;
    case VXC_NEURON_LEAKY_RELU: *slope = x > 0 ? 1 : (real)0.01, y = x * *slope; break;
    case VXC_NEURON_SILU: *slope = vxc_logistic(x), y = x * *slope, *slope += y * (1 - *slope); break;
    case VXC_NEURON_EXPONENTIAL: *slope = y = exp(x); break;
    case VXC_NEURON_SINE: y = sin(x), *slope = cos(x); break;
    case VXC_NEURON_SIGMOID: y = vxc_logistic(x), *slope = y * (1 - y); break;
    case VXC_NEURON_TANH: y = tanh(x), *slope = 1 - y * y; break;
    case VXC_NEURON_SOFTPLUS:
        y = (x < 0 ? 0 : x) + log1p(exp(-10 * fabs(x))) / 10, *slope = vxc_logistic(10 * x);
        break;
    case VXC_NEURON_SQUAREPLUS: {
        const real root = sqrt(x * x + (real)0.04);
        y = x < 0 ? (real)0.02 / (root - x) : (x + root) / 2, *slope = y / root;
    }
    }
    return y;
}

/* The second derivative, given the value and the first. */
VXC_GENERIC real vxc_bend(vxc_neuron neuron, real x, real y, real slope) {
    switch (neuron) {
    case VXC_NEURON_SILU: return vxc_logistic(x) * vxc_logistic(-x) * (2 + x - 2 * y);
    case VXC_NEURON_EXPONENTIAL: return y;
    case VXC_NEURON_SINE: return -y;
    case VXC_NEURON_SIGMOID: return slope * (1 - 2 * y);
    case VXC_NEURON_TANH: return -2 * y * slope;
    case VXC_NEURON_SOFTPLUS: return 10 * slope * (1 - slope);
    case VXC_NEURON_SQUAREPLUS: return (real)0.02 / ((x * x + (real)0.04) * sqrt(x * x + (real)0.04));
    default: return 0;
    }
}

/* In fp16, gradients go through the layers scaled so that the largest at the output is just below 2^this.
 * That leaves room for them to grow 2,000 times. */
enum { VXC_GRADIENT_TOP = 5 };

/* One call of an MLP. Whatever is not wanted is absent. For second derivatives, see encoding/pass.h: `out`
 * and `grad_weights` then get tangents. */
typedef struct vxc_mlp_pass {
    vxc_mlp mlp;
    vxc_rows rows;
    vxc_tensor weights, grad_weights; /* one row each */
    vxc_view in;                      /* of the weights' type */
    vxc_view out, grad_out;
    vxc_view grad_in, grad_in_tangent; /* of vxc_sum_type() */
    uint32_t *grad_in_magnitude;       /* of its finite elements; only the fused MLP finds it */
} vxc_mlp_pass;

#endif
