/* Sorting by falling score. The sort is stable, so ties keep their order, and a later sort by group keeps the
 * order within each. */
#ifndef VXC_KERNELS_ROWWISE_RANK_LOOPS_H
#define VXC_KERNELS_ROWWISE_RANK_LOOPS_H

#include <string.h>

#include "kernels/reduce/reduce.h"

/* Element e is channel e % C of row e / C. */
VXC_INLINE double vxc_score_of(const vxc_factor *scores, int64_t element) {
    const int64_t item = vxc_div(element, scores->values.channels),
                  row = scores->index ? scores->index[item] : item;
    double score = 0;
    if (row >= 0) vxc_load_one(&scores->values, row, element - item * scores->values.channels, &score);
    return score;
}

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

typedef struct vxc_rank_args {
    vxc_factor scores;
    vxc_rows rows; /* the elements of those past the count come last */
    vxc_sort sort;
    int32_t shift; /* of the key's word that this pass sorts by */
    bool is_first_pass;
} vxc_rank_args;

VXC_INLINE void vxc_key_scores_at(const vxc_rank_args *a, int64_t i) {
    const int32_t element = a->is_first_pass ? (int32_t)i : a->sort.sorted_values[i];
    const vxc_tensor *values = &a->scores.values;
    uint64_t key = UINT64_MAX;
    if (element < vxc_live(a->rows) * values->channels)
        key = vxc_rank_key(vxc_score_of(&a->scores, element), values->dtype == VXC_F64);
    a->sort.keys[i] = (uint32_t)(key >> a->shift);
    a->sort.values[i] = element;
}
VXC_LOOP(vxc_key_scores, vxc_rank_args)

#ifndef __CUDACC__
/* Leaves the elements, of which there are some, in sort->sorted_values. Its arrays are allocated with
 * `scratch`, and it is then ready to sort by keys of up to `last_group`. */
vxc_status vxc_sort_by_score(vxc_context *ctx, vxc_factor scores, vxc_rows rows, int64_t last_group,
                             vxc_layout *scratch, vxc_sort *sort);
#endif

#endif
