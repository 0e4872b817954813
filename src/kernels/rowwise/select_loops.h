/* Masks for pruning: the rows whose score is not 0, or the k best of each batch item.
 *
 * For the latter the rows are sorted stably by score, a word at a time, and then by batch item. */
#ifndef VXC_KERNELS_ROWWISE_SELECT_LOOPS_H
#define VXC_KERNELS_ROWWISE_SELECT_LOOPS_H

#include <string.h>

#include "coords/hash/table.h"
#include "kernels/reduce/reduce.h"

typedef enum vxc_select_key { VXC_KEY_LOW_WORD, VXC_KEY_HIGH_WORD, VXC_KEY_BATCH_ITEM } vxc_select_key;

typedef struct vxc_select_args {
    vxc_factor scores;
    vxc_points points;
    vxc_rows rows;
    int32_t batch_size;
    int64_t k;
    vxc_tensor ks; /* k for each batch item, if it has data */
    vxc_select_key key;
    bool is_first_pass;
    vxc_sort sort;
    vxc_tensor mask;
} vxc_select_args;

VXC_INLINE double vxc_score_of(const vxc_select_args *a, int64_t row) {
    double v[VXC_VECTOR_WIDTH];
    vxc_load_factor(&a->scores, row, 0, v);
    return v[0];
}

VXC_INLINE void vxc_mark_nonzero_at(const vxc_select_args *a, int64_t i) {
    if (i < vxc_live(a->rows)) *vxc_address(&a->mask, i, 0) = (char)(vxc_score_of(a, i) != 0);
}
VXC_LOOP(vxc_mark_nonzero, vxc_select_args)

/* It ascends as the score falls, from NaN, which PyTorch takes for the greatest. A narrower score than a
 * double fills only the high word. */
VXC_INLINE uint64_t vxc_rank_key(double score, bool wide) {
    if (isnan(score)) return 0;
    if (score == 0) score = 0; /* of either sign */
    const float narrow = (float)score;
    uint32_t word = 0;
    uint64_t bits = 0;
    memcpy(&word, &narrow, sizeof word);
    memcpy(&bits, &score, sizeof bits);
    if (!wide) bits = (uint64_t)word << 32;
    return bits >> 63 ? bits : bits ^ UINT64_MAX >> 1;
}

VXC_INLINE void vxc_key_scores_at(const vxc_select_args *a, int64_t i) {
    const int32_t row = a->is_first_pass ? (int32_t)i : a->sort.sorted_values[i];
    uint32_t key = a->key == VXC_KEY_BATCH_ITEM ? (uint32_t)a->batch_size : 0;
    if (row < vxc_live(a->rows)) {
        const uint64_t rank = vxc_rank_key(vxc_score_of(a, row), a->scores.values.dtype == VXC_F64);
        key = a->key == VXC_KEY_BATCH_ITEM ? (uint32_t)vxc_get_point(a->points, row).v[0]
                                           : (uint32_t)(a->key == VXC_KEY_HIGH_WORD ? rank >> 32 : rank);
    }
    a->sort.keys[i] = key;
    a->sort.values[i] = row;
}
VXC_LOOP(vxc_key_scores, vxc_select_args)

VXC_INLINE void vxc_mark_best_at(const vxc_select_args *a, int64_t i) {
    const int32_t *items = (const int32_t *)a->sort.sorted_keys, item = items[i];
    if (item == a->batch_size) return;
    const int64_t k = a->ks.data ? *vxc_int_row(&a->ks, item) : a->k;
    *vxc_address(&a->mask, a->sort.sorted_values[i], 0) = (char)(k > 0 && (i < k || items[i - k] != item));
}
VXC_LOOP(vxc_mark_best, vxc_select_args)

#endif
