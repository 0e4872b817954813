/* Masks for pruning: the rows whose score is not 0, or the k best of each batch item. */
#ifndef VXC_KERNELS_ROWWISE_SELECT_LOOPS_H
#define VXC_KERNELS_ROWWISE_SELECT_LOOPS_H

#include "coords/hash/table.h"
#include "kernels/rowwise/rank_loops.h"

typedef struct vxc_select_args {
    vxc_factor scores;
    vxc_points points;
    vxc_rows rows;
    int32_t batch_size;
    int64_t k;
    vxc_tensor ks; /* k for each batch item, if it has data */
    vxc_sort sort; /* of the rows: by score, and then by batch item */
    vxc_tensor mask;
} vxc_select_args;

VXC_INLINE void vxc_mark_nonzero_at(const vxc_select_args *a, int64_t i) {
    if (i < vxc_live(a->rows)) *vxc_address(&a->mask, i, 0) = (char)(vxc_score_of(&a->scores, i) != 0);
}
VXC_LOOP(vxc_mark_nonzero, vxc_select_args)

VXC_INLINE void vxc_key_batch_items_at(const vxc_select_args *a, int64_t i) {
    const int32_t row = a->sort.values[i] = a->sort.sorted_values[i];
    a->sort.keys[i] =
        (uint32_t)(row < vxc_live(a->rows) ? vxc_get_point(a->points, row).v[0] : a->batch_size);
}
VXC_LOOP(vxc_key_batch_items, vxc_select_args)

VXC_INLINE void vxc_mark_best_at(const vxc_select_args *a, int64_t i) {
    const int32_t *items = (const int32_t *)a->sort.sorted_keys, item = items[i];
    if (item == a->batch_size) return;
    const int64_t k = a->ks.data ? *vxc_int_row(&a->ks, item) : a->k;
    *vxc_address(&a->mask, a->sort.sorted_values[i], 0) = (char)(k > 0 && (i < k || items[i - k] != item));
}
VXC_LOOP(vxc_mark_best, vxc_select_args)

#endif
