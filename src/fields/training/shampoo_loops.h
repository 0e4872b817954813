/* Shampoo's work on one element of a matrix. Its matrices are small, so products are plain loops. */
#ifndef VXC_FIELDS_TRAINING_SHAMPOO_LOOPS_H
#define VXC_FIELDS_TRAINING_SHAMPOO_LOOPS_H

#include "fields/training/update.h"

typedef struct vxc_shampoo_args {
    vxc_update u;
    float *first, *second, *momentum;
    const float *direction;
    const float *squares; /* the sums of those of the momentum and of the direction, or NULL */
    bool needs_roots;
} vxc_shampoo_args;

VXC_INLINE void vxc_shampoo_momentum_at(const vxc_shampoo_args *a, int64_t i) {
    const vxc_tick *tick = a->u.tick;
    if (!tick->active) {
        a->momentum[i] = 0;
        return;
    }
    const float grad = a->u.grad[i] + a->u.h.l2_reg * a->u.weights[i];
    const float second = vxc_blend_into(&a->second[i], tick->blends[1], grad * grad);
    a->momentum[i] = vxc_blend_into(&a->first[i], tick->blends[0], grad) / (sqrtf(second) + a->u.h.epsilon);
}
VXC_LOOP(vxc_shampoo_momentum, vxc_shampoo_args)

/* With `squares` the step is as long as Adam's would be. */
VXC_INLINE void vxc_shampoo_move_at(const vxc_shampoo_args *a, int64_t i) {
    if (!(a->needs_roots ? a->u.tick->moves : a->u.tick->active)) return;
    const float rate =
        a->u.tick->rate * (a->squares && a->squares[1] != 0 ? sqrtf(a->squares[0] / a->squares[1]) : 1);
    vxc_set_weight(&a->u, i, vxc_decayed(&a->u, a->u.weights[i], rate) - rate * a->direction[i]);
}
VXC_LOOP(vxc_shampoo_move, vxc_shampoo_args)

/* A packed matrix or its transpose. */
typedef struct vxc_factor {
    const float *data;
    int64_t row_stride, column_stride;
} vxc_factor;

typedef struct vxc_product_args {
    vxc_factor left, right;
    int64_t inner, columns;
    float *out;
    const int32_t *wanted;  /* NULL for always */
    const vxc_blend *blend; /* NULL to overwrite */
} vxc_product_args;

VXC_INLINE void vxc_small_product_at(const vxc_product_args *a, int64_t i) {
    if (a->wanted && !*a->wanted) return;
    const int64_t row = vxc_div(i, a->columns), column = i - row * a->columns;
    const float *left = a->left.data + row * a->left.row_stride,
                *right = a->right.data + column * a->right.column_stride;
    double sum = 0;
    for (int64_t k = 0; k < a->inner; k++)
        sum += (double)left[k * a->left.column_stride] * right[k * a->right.row_stride];
    if (a->blend)
        vxc_blend_into(&a->out[i], *a->blend, (float)sum);
    else
        a->out[i] = (float)sum;
}
VXC_LOOP(vxc_small_product, vxc_product_args)

/* The steps of the coupled Newton iteration for A^(-1/4) that are not products (Guo and Higham, 2006). */
typedef enum vxc_root_stage { VXC_ROOT_DAMP, VXC_ROOT_START, VXC_ROOT_CORRECTION } vxc_root_stage;

typedef struct vxc_root_args {
    vxc_root_stage stage;
    int64_t size;
    float identity;
    const float *statistics, *squares;
    float *root, *rest, *correction; /* rest = root^4 * A, which goes to the identity */
} vxc_root_args;

VXC_INLINE void vxc_root_step_at(const vxc_root_args *a, int64_t i) {
    const float unit = i % (a->size + 1) == 0 ? 1 : 0;
    if (a->stage == VXC_ROOT_DAMP) a->rest[i] = a->statistics[i] * (1 - a->identity) + unit * a->identity;
    if (a->stage == VXC_ROOT_CORRECTION) a->correction[i] = (5 * unit - a->rest[i]) / 4;
    if (a->stage == VXC_ROOT_START) {
        const float norm = sqrtf(*a->squares);
        a->rest[i] /= norm;
        a->root[i] = unit / sqrtf(sqrtf(norm));
    }
}
VXC_LOOP(vxc_root_step, vxc_root_args)

#endif
