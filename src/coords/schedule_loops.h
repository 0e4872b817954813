/* The loops that build a schedule, in the order in which they run.
 *
 * A tile pays for every offset that any of its rows uses, so rows are sorted by their mask of offsets: with
 * the rarest offsets as the top bits, and ranked as a Gray code, in which neighbouring masks differ least. */
#ifndef VXC_COORDS_SCHEDULE_LOOPS_H
#define VXC_COORDS_SCHEDULE_LOOPS_H

#include "coords/neighbours.h"
#include "core/loop.h"

enum {
    VXC_KEY_GROUPS = 32,     /* a larger kernel's offsets share bits of the key */
    VXC_RARITY_SAMPLE = 512, /* about this many rows vote on which offsets are rare */
    VXC_WEIGHT_CLASSES = 32
};

typedef struct vxc_schedule_tally {
    int32_t votes[VXC_KEY_GROUPS];
    int32_t class_sizes[VXC_WEIGHT_CLASSES];
} vxc_schedule_tally;

typedef struct vxc_schedule_args {
    vxc_search search;
    vxc_rows in;
    vxc_points out_points;
    vxc_schedule schedule;
    int32_t words; /* of a mask */
    int32_t group_shift, groups, key_bits;
    vxc_schedule_tally *tally; /* zeroed */
    uint64_t *tile_masks;      /* zeroed */
    uint64_t *masks;
    uint32_t *keys;
    int32_t *unsorted_rows;
    vxc_tile *places; /* each tile's place in its weight class, and its number of offsets */
} vxc_schedule_args;

VXC_INLINE uint32_t vxc_group_mask(const vxc_schedule_args *a, const uint64_t *mask) {
    if (!a->group_shift) return (uint32_t)mask[0];
    uint32_t groups = 0;
    for (int32_t word = 0; word < a->words; word++)
        for (uint64_t bits = mask[word]; bits; bits &= bits - 1)
            groups |= 1U << ((word * 64 + vxc_lowest_bit(bits)) >> a->group_shift);
    return groups;
}

VXC_INLINE void vxc_find_masks_at(const vxc_schedule_args *a, int64_t row) {
    int64_t live = vxc_live(a->schedule.out);
    a->unsorted_rows[row] = (int32_t)row;
    a->keys[row] = 0;
    if (row >= live) return;
    vxc_finds finds = {0, a->masks + row * a->words, 0};
    for (int32_t word = 1; word < a->words; word++) finds.mask[word] = 0;
    if (vxc_live(a->in)) vxc_search_window(&a->search, vxc_get_point(a->out_points, row), false, &finds);
    finds.mask[0] = finds.first_word;
    uint32_t groups = a->keys[row] = vxc_group_mask(a, finds.mask);
    if ((uint32_t)row % ((uint32_t)live / VXC_RARITY_SAMPLE + 1)) return;
    for (; groups; groups &= groups - 1) vxc_atomic_add(&a->tally->votes[vxc_lowest_bit(groups)], 1);
}
VXC_LOOP(vxc_find_masks, vxc_schedule_args)

/* Rows past the count get the greatest key, and the sort is stable, so they come last. */
VXC_INLINE void vxc_make_keys_at(const vxc_schedule_args *a, int64_t row) {
    const int32_t *votes = a->tally->votes;
    uint32_t code = 0;
    for (uint32_t groups = a->keys[row]; groups; groups &= groups - 1) {
        int32_t group = vxc_lowest_bit(groups);
        int32_t own = votes[group];
        int32_t commoner = 0;
        VXC_UNROLL
        for (int32_t other = 0; other < VXC_KEY_GROUPS; other++)
            commoner += votes[other] + (other < group) > own;
        code |= 1U << commoner;
    }
    VXC_UNROLL
    for (int shift = 1; shift < VXC_KEY_GROUPS; shift *= 2) code ^= code >> shift;
    a->keys[row] = ~code >> (a->groups - a->key_bits) & ((1U << a->key_bits) - 1);
}
VXC_LOOP(vxc_make_keys, vxc_schedule_args)

VXC_INLINE void vxc_merge_masks_at(const vxc_schedule_args *a, int64_t i) {
    if (i >= vxc_live(a->schedule.out)) {
        a->schedule.rows[i] = -1;
        return;
    }
    const uint64_t *mask = a->masks + (int64_t)a->schedule.rows[i] * a->words;
    for (int32_t word = 0; word < a->words; word++)
        vxc_atomic_merge(a->tile_masks + i / VXC_TILE_ROWS * a->words + word, mask[word]);
}
VXC_LOOP(vxc_merge_masks, vxc_schedule_args)

/* 0 for the heaviest tiles. */
VXC_INLINE int32_t vxc_weight_class(const vxc_schedule_args *a, int32_t used) {
    return (a->schedule.volume - used) * (VXC_WEIGHT_CLASSES - 1) / a->schedule.volume;
}

VXC_INLINE void vxc_list_offsets_at(const vxc_schedule_args *a, int64_t tile) {
    int32_t used = 0;
    for (int32_t word = 0; word < a->words; word++)
        for (uint64_t bits = a->tile_masks[tile * a->words + word]; bits; bits &= bits - 1)
            a->schedule.offsets[tile * a->schedule.volume + used++] = word * 64 + vxc_lowest_bit(bits);
    vxc_tile place = {vxc_atomic_add(&a->tally->class_sizes[vxc_weight_class(a, used)], 1), used};
    a->places[tile] = place;
}
VXC_LOOP(vxc_list_offsets, vxc_schedule_args)

/* The order within a weight class varies from run to run. No result depends on it. */
VXC_INLINE void vxc_enqueue_tile(const vxc_schedule_args *a, int64_t tile) {
    vxc_tile place = a->places[tile];
    int32_t own_class = vxc_weight_class(a, place.used);
    VXC_UNROLL
    for (int32_t c = 0; c < VXC_WEIGHT_CLASSES; c++)
        place.index += c < own_class ? a->tally->class_sizes[c] : 0;
    vxc_tile entry = {(int32_t)tile, place.used};
    a->schedule.queue[place.index] = entry;
}

VXC_INLINE void vxc_fill_sources_at(const vxc_schedule_args *a, int64_t i) {
    int64_t tile = i / VXC_TILE_ROWS;
    int64_t used = a->places[tile].used;
    int32_t row = a->schedule.rows[i];
    uint64_t *mask = a->tile_masks + tile * a->words;
    vxc_finds finds = {mask[0], mask, vxc_tile_sources(&a->schedule, tile, 0) + i % VXC_TILE_ROWS};
    for (int64_t n = 0; n < used; n++) finds.slot[n * VXC_TILE_ROWS] = -1;
    if (i < a->schedule.tiles) vxc_enqueue_tile(a, i);
    if (used && row >= 0) vxc_search_window(&a->search, vxc_get_point(a->out_points, row), true, &finds);
}
VXC_LOOP(vxc_fill_sources, vxc_schedule_args)

#endif
