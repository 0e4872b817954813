/* The loops of binding_support.c. */
#ifndef VXC_OPS_BINDING_LOOPS_H
#define VXC_OPS_BINDING_LOOPS_H

#include "coords/hash/table.h"
#include "coords/rows.h"
#include "kernels/common/vector.h"
#include "ops/binding_support.h"

typedef struct vxc_list_states_args {
    const vxc_set_state *states[VXC_MOST_COUNTED];
    vxc_set_state *list;
} vxc_list_states_args;

VXC_INLINE void vxc_list_states_at(const vxc_list_states_args *a, int64_t i) { a->list[i] = *a->states[i]; }
VXC_LOOP(vxc_list_states, vxc_list_states_args)

typedef struct vxc_count_items_args {
    vxc_points points;
    vxc_set_state *state;
} vxc_count_items_args;

/* The highest index is the last, or is followed by a lower one. */
VXC_INLINE void vxc_count_items_at(const vxc_count_items_args *a, int64_t row) {
    const int64_t live = a->state->fault ? 0 : a->state->count;
    if (row >= live) return;
    const int32_t item = vxc_get_point(a->points, row).v[0];
    if (row + 1 == live || vxc_get_point(a->points, row + 1).v[0] < item)
        vxc_atomic_max32(&a->state->items, (uint32_t)item + 1);
}
VXC_LOOP(vxc_count_items, vxc_count_items_args)

typedef struct vxc_copy_survivors_args {
    const int32_t *targets;
    vxc_rows rows;
    vxc_tensor boxes, scores, indices, out;
} vxc_copy_survivors_args;

VXC_INLINE void vxc_copy_survivors_at(const vxc_copy_survivors_args *a, int64_t i) {
    if (i >= vxc_live(a->rows)) return;
    const int32_t row = a->targets[i];
    *(int64_t *)vxc_address(&a->indices, i, 0) = row;
    if (!a->out.data) return;
    double v[VXC_VECTOR_WIDTH], score;
    vxc_load(&a->boxes, row, 0, v);
    vxc_load_one(&a->scores, row, 0, &score);
    VXC_EACH_ELEMENT(l) if (l == a->boxes.channels) v[l] = score;
    vxc_store(&a->out, i, 0, v);
}
VXC_LOOP(vxc_copy_survivors, vxc_copy_survivors_args)

enum { VXC_SPAN_LANES = 512 }; /* the items that share a pair */

typedef struct vxc_find_difference_args {
    const vxc_span_pair *pairs;
    int32_t *differs;
} vxc_find_difference_args;

typedef struct __attribute__((aligned(16), may_alias)) vxc_two_words {
    uint64_t low, high;
} vxc_two_words;

VXC_INLINE void vxc_find_difference_at(const vxc_find_difference_args *a, int64_t i) {
    const vxc_span_pair pair = a->pairs[i / VXC_SPAN_LANES];
    const int64_t words = ((uintptr_t)pair.first | (uintptr_t)pair.second) % 16 ? 0 : pair.bytes / 16;
    uint64_t bits = 0;
    for (int64_t w = i % VXC_SPAN_LANES; w < words; w += VXC_SPAN_LANES) {
        const vxc_two_words x = ((const vxc_two_words *)pair.first)[w],
                            y = ((const vxc_two_words *)pair.second)[w];
        bits |= (x.low ^ y.low) | (x.high ^ y.high);
    }
    for (int64_t b = 16 * words + i % VXC_SPAN_LANES; b < pair.bytes; b += VXC_SPAN_LANES)
        bits |= pair.first[b] != pair.second[b];
    if (bits) *a->differs = 1;
}
VXC_LOOP(vxc_find_difference, vxc_find_difference_args)

#endif
