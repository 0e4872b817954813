/* What an optimizer's loops are given. */
#ifndef VXC_FIELDS_TRAINING_UPDATE_H
#define VXC_FIELDS_TRAINING_UPDATE_H

#include "fields/common/view.h"

/* The settings of every kind of optimizer, under tiny-cuda-nn's keys. */
typedef struct vxc_hyperparameters {
    float learning_rate, beta1, beta2, beta3, beta_shampoo, epsilon, identity;
    float l2_reg, relative_decay, absolute_decay, clipping_magnitude, gradient_clipping_magnitude;
    float non_matrix_learning_rate_factor, non_matrix_l2_reg;
    float decay, decay_base, alpha;
    int32_t decay_start, decay_interval, decay_end, n_samples, n_steps, batch_size_multiplier;
    bool adabound, optimize_matrix_params, optimize_non_matrix_params, skip_zero_grad_non_matrix_params;
    bool cg_on_momentum, frobenius_normalization;
} vxc_hyperparameters;

/* A running mean becomes `old` times itself plus `fresh` times the new value. */
typedef struct vxc_blend {
    float old, fresh;
} vxc_blend;

/* All that changes from step to step. The host works it out and sends it ahead, so the launches of every step
 * are the same, and one CUDA graph can replay them. */
typedef struct vxc_tick {
    int32_t active; /* 0 in the steps that a Batched above leaves out */
    int32_t moves;  /* Lookahead: it pulls back now. Shampoo: it has roots. */
    int32_t slot;   /* of Average */
    float rate;
    float least_rate, most_rate; /* of AdaBound */
    vxc_blend blends[4];
} vxc_tick;

/* A run of parameters. */
typedef struct vxc_update {
    const vxc_tick *tick;
    vxc_hyperparameters h;
    float *weights;
    void *rounded; /* the same in the field's type; NULL if that is fp32 */
    vxc_dtype dtype;
    const float *grad;
} vxc_update;

VXC_INLINE void vxc_set_weight(const vxc_update *u, int64_t i, float weight) {
    u->weights[i] = weight;
    if (u->rounded) vxc_set_float_at(u->rounded, u->dtype, i, weight);
}

VXC_INLINE float vxc_decayed(const vxc_update *u, float weight, float rate) {
    return (1 - u->h.relative_decay * rate) * weight - copysignf(u->h.absolute_decay * rate, weight);
}

VXC_INLINE float vxc_blend_into(float *mean, vxc_blend blend, float value) {
    return *mean = blend.old * *mean + blend.fresh * value;
}

#endif
