/* The optimizers' work on one parameter. */
#ifndef VXC_FIELDS_TRAINING_OPTIMIZER_LOOPS_H
#define VXC_FIELDS_TRAINING_OPTIMIZER_LOOPS_H

#include "fields/training/update.h"

typedef struct vxc_step_args {
    vxc_update u;
    int64_t count, in_matrices; /* the latter come first */
    float *first, *second;      /* moments; for a wrapper, its mean and its samples */
    int32_t *steps;
    const float *source; /* what a mean follows, or a sum of squares */
    float log_beta1, log_beta2;
} vxc_step_args;

/* Unlike fminf(), this keeps NaN. A limit of 0 is none. */
VXC_INLINE float vxc_clip(float x, float limit) {
    return limit != 0 && fabsf(x) > limit ? copysignf(limit, x) : x;
}

/* Each parameter counts its own steps, since an entry of a table takes none while its gradient is 0. */
VXC_INLINE void vxc_adam_at(const vxc_step_args *a, int64_t i) {
    const vxc_hyperparameters *h = &a->u.h;
    const bool in_matrix = i < a->in_matrices;
    if (!a->u.tick->active || !(in_matrix ? h->optimize_matrix_params : h->optimize_non_matrix_params))
        return;
    if (!in_matrix && h->skip_zero_grad_non_matrix_params && a->u.grad[i] == 0) return;
    /* A GPU starts no load before the stores above it, so all loads come first. */
    const vxc_tick tick = *a->u.tick;
    const int32_t taken = a->steps[i];
    float weight = a->u.weights[i], first = a->first[i], second = a->second[i];
    const float grad = vxc_clip(a->u.grad[i] + (in_matrix ? h->l2_reg : h->non_matrix_l2_reg) * weight,
                                h->gradient_clipping_magnitude);
    a->first[i] = vxc_blend_into(&first, tick.blends[0], grad);
    a->second[i] = vxc_blend_into(&second, tick.blends[1], grad * grad);
    const float steps = (float)(a->steps[i] = taken + (taken < INT32_MAX));
    const float rate = tick.rate * (in_matrix ? 1 : h->non_matrix_learning_rate_factor) *
                       sqrtf(-expm1f(steps * a->log_beta2)) / -expm1f(steps * a->log_beta1);
    const float own_rate = fminf(fmaxf(rate / (sqrtf(second) + h->epsilon), tick.least_rate), tick.most_rate);
    vxc_set_weight(&a->u, i,
                   vxc_clip(vxc_decayed(&a->u, weight, rate) - own_rate * first, h->clipping_magnitude));
}
VXC_LOOP(vxc_adam, vxc_step_args)

VXC_INLINE void vxc_sgd_at(const vxc_step_args *a, int64_t i) {
    const float weight = a->u.weights[i];
    if (a->u.tick->active)
        vxc_set_weight(&a->u, i, weight - a->u.tick->rate * (a->u.grad[i] + a->u.h.l2_reg * weight));
}
VXC_LOOP(vxc_sgd, vxc_step_args)

/* Novograd has one second moment for a whole matrix. */
VXC_INLINE void vxc_novograd_moment_at(const vxc_step_args *a, int64_t i) {
    if (a->u.tick->active) vxc_blend_into(&a->second[i], a->u.tick->blends[1], a->source[i]);
}
VXC_LOOP(vxc_novograd_moment, vxc_step_args)

VXC_INLINE void vxc_novograd_at(const vxc_step_args *a, int64_t i) {
    const vxc_tick *tick = a->u.tick;
    if (!tick->active) return;
    const float first =
        vxc_blend_into(&a->first[i], tick->blends[0], a->u.grad[i] / (sqrtf(*a->second) + a->u.h.epsilon));
    vxc_set_weight(&a->u, i, vxc_decayed(&a->u, a->u.weights[i], tick->rate) - tick->rate * first);
}
VXC_LOOP(vxc_novograd, vxc_step_args)

/* For Ema and Batched. What is no longer wanted is not read, so that it cannot pass on a NaN. */
VXC_INLINE void vxc_follow_at(const vxc_step_args *a, int64_t i) {
    const vxc_blend blend = a->u.tick->blends[0];
    if (a->u.tick->active)
        a->first[i] = (blend.old != 0 ? blend.old * a->first[i] : 0) + blend.fresh * a->source[i];
}
VXC_LOOP(vxc_follow, vxc_step_args)

VXC_INLINE void vxc_average_at(const vxc_step_args *a, int64_t i) {
    if (!a->u.tick->active) return;
    float *oldest = &a->second[a->u.tick->slot * a->count + i];
    a->first[i] += (a->u.weights[i] - *oldest) / (float)a->u.h.n_samples;
    *oldest = a->u.weights[i];
}
VXC_LOOP(vxc_average, vxc_step_args)

VXC_INLINE void vxc_look_ahead_at(const vxc_step_args *a, int64_t i) {
    if (a->u.tick->moves)
        vxc_set_weight(&a->u, i, vxc_blend_into(&a->first[i], a->u.tick->blends[0], a->u.weights[i]));
}
VXC_LOOP(vxc_look_ahead, vxc_step_args)

#endif
