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
    VXC_RARITY_SAMPLE = 512, /* this many rows vote on which offsets are rare */
    VXC_WEIGHT_CLASSES = 32
};

typedef struct vxc_schedule_tally {
    int32_t votes[VXC_KEY_GROUPS];
    int32_t ranks[VXC_KEY_GROUPS]; /* 0 for the commonest group */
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
    uint64_t *masks;           /* zeroed */
    int32_t *found;            /* [rows][volume], set where the masks say */
    uint32_t *keys;
    int32_t *unsorted_rows;
    vxc_tile *places; /* each tile's place in its weight class, and its number of offsets */
} vxc_schedule_args;

VXC_INLINE uint32_t vxc_group_mask(const vxc_schedule_args *a, int64_t row) {
    const uint64_t *mask = a->masks + row * a->words;
    if (!a->group_shift) return (uint32_t)mask[0];
    uint32_t groups = 0;
    for (int32_t word = 0; word < a->words; word++)
        for (uint64_t bits = mask[word]; bits; bits &= bits - 1)
            groups |= 1U << ((word * 64 + vxc_lowest_bit(bits)) >> a->group_shift);
    return groups;
}

VXC_INLINE void vxc_find_neighbours_at(const vxc_schedule_args *a, int64_t i) {
    int64_t row = i >> vxc_part_bits(&a->search);
    int32_t part = (int32_t)(i - (row << vxc_part_bits(&a->search)));
    if (!part) a->unsorted_rows[row] = (int32_t)row;
    if (row >= vxc_live(a->schedule.out) || !vxc_live(a->in)) return;
    vxc_finds finds = {0, a->masks + row * a->words, a->found + row * a->schedule.volume};
    vxc_search_window(&a->search, vxc_get_point(a->out_points, row), part, &finds);
    if (finds.first_word) vxc_atomic_or(finds.mask, finds.first_word);
}
VXC_LOOP(vxc_find_neighbours, vxc_schedule_args)

VXC_INLINE void vxc_vote_at(const vxc_schedule_args *a, int64_t i) {
    int32_t group = (int32_t)(i / VXC_RARITY_SAMPLE);
    int64_t row = i % VXC_RARITY_SAMPLE * vxc_live(a->schedule.out) / VXC_RARITY_SAMPLE;
    if (vxc_group_mask(a, row) >> group & 1) vxc_atomic_add(&a->tally->votes[group], 1);
}
VXC_LOOP(vxc_vote, vxc_schedule_args)

VXC_INLINE void vxc_rank_groups_at(const vxc_schedule_args *a, int64_t group) {
    const int32_t *votes = a->tally->votes;
    int32_t commoner = 0;
    VXC_UNROLL
    for (int32_t other = 0; other < VXC_KEY_GROUPS; other++)
        commoner += votes[other] + (other < group) > votes[group];
    a->tally->ranks[group] = commoner;
}
VXC_LOOP(vxc_rank_groups, vxc_schedule_args)

/* Rows past the count get the greatest key, and the sort is stable, so they come last. */
VXC_INLINE void vxc_make_keys_at(const vxc_schedule_args *a, int64_t row) {
    uint32_t groups = vxc_group_mask(a, row);
    uint32_t code = 0;
    VXC_UNROLL
    for (int32_t group = 0; group < VXC_KEY_GROUPS; group++)
        code |= (groups >> group & 1) << a->tally->ranks[group];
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

/* A tile's offsets are dealt out to the same number of parts as a search has. */
VXC_INLINE void vxc_fill_sources_at(const vxc_schedule_args *a, int64_t i) {
    const vxc_schedule *s = &a->schedule;
    int32_t slot = (int32_t)(i % VXC_TILE_ROWS);
    int32_t last_part = (1 << vxc_part_bits(&a->search)) - 1;
    int32_t part = (int32_t)(i / VXC_TILE_ROWS) & last_part;
    int64_t tile = i / VXC_TILE_ROWS >> vxc_part_bits(&a->search);
    int64_t row = s->rows[tile * VXC_TILE_ROWS + slot];
    int32_t used = 0;
    for (int32_t word = 0; word < a->words; word++) {
        uint64_t bits = a->tile_masks[tile * a->words + word];
        uint64_t own = row < 0 ? 0 : a->masks[row * a->words + word];
        int32_t end = used + vxc_popcount(bits);
        for (int32_t n = used + ((part - used) & last_part); n < end; n += last_part + 1) {
            for (; used < n; used++) bits &= bits - 1;
            int32_t j = word * 64 + vxc_lowest_bit(bits);
            vxc_tile_sources(s, tile, n)[slot] = own >> j % 64 & 1 ? a->found[row * s->volume + j] : -1;
            if (!slot) s->offsets[tile * s->volume + n] = j;
        }
        used = end;
    }
    if (slot || part) return;
    vxc_tile place = {vxc_atomic_add(&a->tally->class_sizes[vxc_weight_class(a, used)], 1), used};
    a->places[tile] = place;
}
VXC_LOOP(vxc_fill_sources, vxc_schedule_args)

/* The order within a weight class varies from run to run. No result depends on it. */
VXC_INLINE void vxc_enqueue_tiles_at(const vxc_schedule_args *a, int64_t tile) {
    vxc_tile place = a->places[tile];
    int32_t own_class = vxc_weight_class(a, place.used);
    VXC_UNROLL
    for (int32_t c = 0; c < VXC_WEIGHT_CLASSES; c++)
        place.index += a->tally->class_sizes[c] * (c < own_class);
    vxc_tile entry = {(int32_t)tile, place.used};
    a->schedule.queue[place.index] = entry;
}
VXC_LOOP(vxc_enqueue_tiles, vxc_schedule_args)

#endif
