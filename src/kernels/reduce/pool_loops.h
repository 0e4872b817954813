/* Pooling over a schedule. The gradient walks the reversed map, so each row has one writer. */
#ifndef VXC_KERNELS_REDUCE_POOL_LOOPS_H
#define VXC_KERNELS_REDUCE_POOL_LOOPS_H

#include "kernels/common/window_walk.h"
#include "voxconv/rowmap.h"

typedef struct vxc_pool_args {
    vxc_schedule schedule;
    vxc_reduction reduction;
    vxc_tensor in, out;
    /* What the gradient needs to know of each pooled row. For a mean or the first input that is one number:
     * how many inputs there are, or the offset that was taken. */
    int32_t *notes;
    /* For a maximum it is the offset that each channel took: a byte of it in each of `digits` words. */
    uint64_t *taken; /* [rows][vectors][digits] */
    int32_t digits;
    bool mirrored; /* see vxc_kmap_reverse() */
} vxc_pool_args;

VXC_INLINE uint64_t *vxc_taken_at(const vxc_pool_args *a, int64_t row, int64_t channel) {
    return a->taken + (vxc_item_count(row, a->in.channels) + channel / VXC_VECTOR_WIDTH) * a->digits;
}

/* Each row's greatest input, or its first, and the offset of that. Of equal ones the first counts. */
VXC_GENERIC void vxc_pick_inputs(const vxc_pool_args *a, vxc_walk *walk, real (*best)[VXC_VECTOR_WIDTH],
                                 int32_t (*taken)[VXC_VECTOR_WIDTH]) {
    bool seen[VXC_BUNDLE] = {false};
    while (vxc_next_offset(&a->schedule, false, walk)) {
        real v[VXC_BUNDLE][VXC_VECTOR_WIDTH];
        if (a->reduction == VXC_REDUCE_FIRST) {
            VXC_EACH_OF_BUNDLE(n) if (seen[n]) walk->sources[n] = -1;
        }
        vxc_load_bundle(&a->in, walk->sources, walk->channel, v);
        VXC_EACH_SOURCE(n, *walk) {
            VXC_EACH_ELEMENT(l) {
                bool better = !seen[n] || (!(v[n][l] <= best[n][l]) && !isnan(best[n][l]));
                best[n][l] = better ? v[n][l] : best[n][l];
                taken[n][l] = better ? walk->offset : taken[n][l];
            }
            seen[n] = true;
        }
    }
}

VXC_GENERIC void vxc_pool_picks_at(const vxc_pool_args *a, int64_t i) {
    vxc_walk walk = vxc_begin_walk(&a->schedule, i, a->out.channels);
    real best[VXC_BUNDLE][VXC_VECTOR_WIDTH] = {{0}};
    int32_t taken[VXC_BUNDLE][VXC_VECTOR_WIDTH] = {{0}};
    vxc_pick_inputs(a, &walk, best, taken);
    vxc_store_walked(&a->out, &walk, best);
}
VXC_REAL_LOOP(vxc_pool_picks, vxc_pool_args)

/* A sum or a mean. With `notes` it is the gradient of a mean or of the first input: the schedule is the
 * reversed map's, and `in` the pooled rows' gradient. */
VXC_GENERIC void vxc_pool_sums_at(const vxc_pool_args *a, int64_t i) {
    vxc_walk walk = vxc_begin_walk(&a->schedule, i, a->out.channels);
    real total[VXC_BUNDLE][VXC_VECTOR_WIDTH] = {{0}};
    int32_t counts[VXC_BUNDLE] = {0};
    while (vxc_next_offset(&a->schedule, a->mirrored, &walk)) {
        real v[VXC_BUNDLE][VXC_VECTOR_WIDTH];
        int32_t notes[VXC_BUNDLE];
        VXC_EACH_OF_BUNDLE(n) notes[n] = a->notes && walk.sources[n] >= 0 ? a->notes[walk.sources[n]] : 1;
        vxc_load_bundle(&a->in, walk.sources, walk.channel, v);
        VXC_EACH_SOURCE(n, walk) {
            if (a->reduction == VXC_REDUCE_FIRST && notes[n] != walk.offset) continue;
            real share = a->reduction == VXC_REDUCE_MEAN && a->notes ? 1 / (real)notes[n] : 1;
            VXC_EACH_ELEMENT(l) total[n][l] += v[n][l] * share;
            counts[n]++;
        }
    }
    if (a->reduction == VXC_REDUCE_MEAN && !a->notes) {
        VXC_EACH_OF_BUNDLE(n) if (counts[n] > 1) vxc_divide(total[n], counts[n]);
    }
    vxc_store_walked(&a->out, &walk, total);
}
VXC_REAL_LOOP(vxc_pool_sums, vxc_pool_args)

VXC_INLINE void vxc_pool_notes_at(const vxc_pool_args *a, int64_t i) {
    vxc_walk walk = vxc_begin_walk(&a->schedule, i, 1);
    int32_t counts[VXC_BUNDLE] = {0}, firsts[VXC_BUNDLE] = {0};
    while (vxc_next_offset(&a->schedule, false, &walk)) {
        VXC_EACH_SOURCE(n, walk) if (!counts[n]++) firsts[n] = walk.offset;
    }
    VXC_EACH_OF_BUNDLE(n)
    if (walk.rows[n] >= 0) a->notes[walk.rows[n]] = a->reduction == VXC_REDUCE_MEAN ? counts[n] : firsts[n];
}
VXC_LOOP(vxc_pool_notes, vxc_pool_args)

VXC_GENERIC void vxc_pool_taken_at(const vxc_pool_args *a, int64_t i) {
    vxc_walk walk = vxc_begin_walk(&a->schedule, i, a->in.channels);
    real best[VXC_BUNDLE][VXC_VECTOR_WIDTH] = {{0}};
    int32_t taken[VXC_BUNDLE][VXC_VECTOR_WIDTH] = {{0}};
    vxc_pick_inputs(a, &walk, best, taken);
    for (int32_t digit = 0; digit < a->digits; digit++) {
        VXC_EACH_OF_BUNDLE(n) {
            uint64_t word = 0;
            VXC_EACH_ELEMENT(l) word |= (uint64_t)(taken[n][l] >> 8 * digit & 255) << 8 * l;
            if (walk.rows[n] >= 0) vxc_taken_at(a, walk.rows[n], walk.channel)[digit] = word;
        }
    }
}
VXC_RESIDENT_LOOP(vxc_pool_taken, vxc_pool_args, 2)

/* A byte is 0 where its channel took the walk's offset, as far as one digit shows. */
VXC_INLINE uint64_t vxc_compare_digit(const vxc_pool_args *a, const vxc_walk *walk, int n, int32_t digit) {
    return vxc_taken_at(a, walk->sources[n], walk->channel)[digit] ^
           (uint64_t)(walk->offset >> 8 * digit & 255) * UINT64_C(0x0101010101010101);
}

/* The gradient of a maximum, with the schedule and `in` as for a mean's. */
VXC_GENERIC void vxc_unpool_maxima_at(const vxc_pool_args *a, int64_t i) {
    vxc_walk walk = vxc_begin_walk(&a->schedule, i, a->out.channels);
    real total[VXC_BUNDLE][VXC_VECTOR_WIDTH] = {{0}};
    while (vxc_next_offset(&a->schedule, a->mirrored, &walk)) {
        real v[VXC_BUNDLE][VXC_VECTOR_WIDTH];
        uint64_t differs[VXC_BUNDLE] = {0};
        VXC_EACH_SOURCE(n, walk) differs[n] = vxc_compare_digit(a, &walk, n, 0);
        vxc_load_bundle(&a->in, walk.sources, walk.channel, v);
        for (int32_t digit = 1; digit < a->digits; digit++) {
            VXC_EACH_SOURCE(n, walk) differs[n] |= vxc_compare_digit(a, &walk, n, digit);
        }
        VXC_EACH_SOURCE(n, walk) {
            VXC_EACH_ELEMENT(l) if (!(differs[n] >> 8 * l & 255)) total[n][l] += v[n][l];
        }
    }
    vxc_store_walked(&a->out, &walk, total);
}
VXC_REAL_LOOP(vxc_unpool_maxima, vxc_pool_args)

#endif
