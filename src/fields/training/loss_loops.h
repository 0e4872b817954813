/* tiny-cuda-nn's losses, and sums in a fixed order. */
#ifndef VXC_FIELDS_TRAINING_LOSS_LOOPS_H
#define VXC_FIELDS_TRAINING_LOSS_LOOPS_H

#include "fields/common/view.h"

typedef enum vxc_loss {
    VXC_LOSS_L2,
    VXC_LOSS_RELATIVE_L2,
    VXC_LOSS_RELATIVE_L2_LUMINANCE,
    VXC_LOSS_L1,
    VXC_LOSS_RELATIVE_L1,
    VXC_LOSS_MAPE,
    VXC_LOSS_SMAPE,
    VXC_LOSS_CROSS_ENTROPY,
    VXC_LOSS_VARIANCE
} vxc_loss;

typedef struct vxc_loss_args {
    vxc_loss loss;
    int32_t outputs;
    float share; /* of one term in the mean */
    const float *predictions;
    vxc_view target, pdf;
    float *terms, *grad; /* packed, like the predictions */
} vxc_loss_args;

/* With six outputs or more, the first two colours are added. */
VXC_INLINE float vxc_luminance(const float *row, int32_t outputs) {
    float luminance = 0;
    for (int32_t c = 0; c < (outputs >= 6 ? 6 : 3); c += 3)
        luminance += 0.299F * row[c] + 0.587F * row[c + 1] + 0.114F * row[c + 2];
    return luminance;
}

/* What a difference is divided by. It counts as a constant in the gradient. */
VXC_INLINE float vxc_denominator(const vxc_loss_args *a, int64_t row, float p, float t) {
    if (a->loss == VXC_LOSS_RELATIVE_L2_LUMINANCE)
        p = vxc_luminance(a->predictions + row * a->outputs, a->outputs);
    if (a->loss == VXC_LOSS_L2 || a->loss == VXC_LOSS_L1) return 1;
    if (a->loss < VXC_LOSS_L1) return p * p + 0.01F;
    if (a->loss == VXC_LOSS_SMAPE) return (fabsf(p) + fabsf(t)) / 2 + 0.01F;
    return fabsf(a->loss == VXC_LOSS_MAPE ? t : p) + 0.01F;
}

VXC_INLINE void vxc_find_loss_at(const vxc_loss_args *a, int64_t i) {
    const int64_t row = vxc_div(i, a->outputs), column = i - row * a->outputs;
    const float p = a->predictions[i], t = vxc_get_float(&a->target, row, column);
    const float pdf = a->pdf.data ? vxc_get_float(&a->pdf, row, column) : 1, share = a->share / pdf;
    float term, grad;
    if (a->loss == VXC_LOSS_CROSS_ENTROPY) {
        term = t != 0 ? -t * logf(p) : 0, grad = t != 0 ? -t / p : 0;
    } else if (a->loss == VXC_LOSS_VARIANCE) {
        term = t * t * (1 / p - 1 / pdf), grad = -t * t / (p * p);
    } else {
        const float difference = p - t, inverse = 1 / vxc_denominator(a, row, p, t);
        const bool squared = a->loss < VXC_LOSS_L1;
        term = (squared ? difference * difference : fabsf(difference)) * inverse;
        grad = squared             ? 2 * difference * inverse
               : isnan(difference) ? difference
                                   : copysignf(inverse, difference);
    }
    if (a->terms) a->terms[i] = term * share;
    a->grad[i] = grad * share;
}
VXC_LOOP(vxc_find_loss, vxc_loss_args)

typedef struct vxc_fold_args {
    const float *in;
    int64_t count, sums;
    bool squares;
    vxc_view out; /* one column */
} vxc_fold_args;

VXC_INLINE void vxc_fold_at(const vxc_fold_args *a, int64_t i) {
    float sum = 0;
    for (int64_t k = i; k < a->count; k += a->sums) sum += a->squares ? a->in[k] * a->in[k] : a->in[k];
    vxc_set_float(&a->out, i, 0, sum);
}
VXC_LOOP(vxc_fold, vxc_fold_args)

#ifndef __CUDACC__

enum { VXC_FIRST_FOLD = 16384, VXC_SECOND_FOLD = 128, VXC_SUM_ROOM = VXC_FIRST_FOLD + VXC_SECOND_FOLD };

static inline vxc_view vxc_float_column(float *data) { return (vxc_view){data, 1, 0, 0, 0, VXC_F32}; }

/* Adds up values or their squares. `room` has VXC_SUM_ROOM floats. */
static inline vxc_status vxc_add_up(vxc_context *ctx, const float *in, int64_t count, bool squares,
                                    float *room, vxc_view out) {
    static const int64_t SUMS[] = {VXC_FIRST_FOLD, VXC_SECOND_FOLD};
    for (int stage = 0; stage < 2; room += SUMS[stage++]) {
        if (count <= SUMS[stage]) continue;
        VXC_TRY(vxc_fold(ctx, &(vxc_fold_args){in, count, SUMS[stage], squares, vxc_float_column(room)},
                         SUMS[stage]));
        in = room, count = SUMS[stage], squares = false;
    }
    return vxc_fold(ctx, &(vxc_fold_args){in, count, 1, squares, out}, 1);
}

#endif

#endif
