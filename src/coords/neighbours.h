/* Finds the input rows in an output row's window. */
#ifndef VXC_COORDS_NEIGHBOURS_H
#define VXC_COORDS_NEIGHBOURS_H

#include "coords/schedule.h"
#include "coords/window.h"

typedef struct vxc_search {
    vxc_table in;
    vxc_window window;
    vxc_point *list;
    /* Set for a box in up to three axes whose steps are powers of two, no longer than a cell. Every cell in
     * its range is then one of its offsets, and whole bricks can be read at once. */
    bool by_brick;
    int32_t step_shift[VXC_BRICK_AXES];
    int32_t
        split; /* 1 to cut each row's search into 8 parts, which shortens a GPU's chains of loads; else 0 */
} vxc_search;

/* What a search has found for one output row. Several searches may share the row's arrays. */
typedef struct vxc_finds {
    uint64_t first_word; /* of the mask, for the caller to merge in */
    uint64_t *mask;      /* a bit for each offset that has an input */
    int32_t *sources;    /* [volume]: that input, where the bit is set */
} vxc_finds;

VXC_INLINE void vxc_note_find(vxc_finds *finds, int32_t j, int32_t row) {
    finds->sources[j] = row;
    if (j < 64)
        finds->first_word |= UINT64_C(1) << j;
    else
        vxc_atomic_or(finds->mask + j / 64, UINT64_C(1) << j % 64);
}

/* The cells from `low` to `high` that lie in brick `b` of an axis, as four bits. */
VXC_INLINE uint32_t vxc_cells_in_brick(int32_t low, int32_t high, int32_t b) {
    uint32_t from_low = low >> 2 == b ? 15U << (low & 3) : 15U;
    return from_low & (high >> 2 == b ? 15U >> (3 - (high & 3)) : 15U);
}

/* The brick's cells that are in all three sets of four. */
VXC_INLINE uint64_t vxc_brick_box(uint32_t x, uint32_t y, uint32_t z) {
    uint32_t plane = x * ((y & 1) | (y & 2) << 3 | (y & 4) << 6 | (y & 8) << 9);
    uint32_t near_half = plane * ((z & 1) | (z & 2) << 15);
    uint32_t far_half = plane * ((z >> 2 & 1) | (z & 8) << 13);
    return (uint64_t)far_half << 32 | near_half;
}

/* The number of the offset that leads from `start`, the place of offset 0, to cell `bit` of brick `key`. */
VXC_INLINE int32_t vxc_offset_of_cell(const vxc_search *s, const uint32_t *start, vxc_point key,
                                      int32_t bit) {
    int32_t j = 0;
    VXC_UNROLL
    for (int a = VXC_BRICK_AXES - 1; a >= 0; a--) {
        uint32_t x = (uint32_t)key.v[1 + a] | (uint32_t)(bit >> 2 * a & 3) << s->in.shift[a];
        uint32_t distance = s->window.step[a] < 0 ? start[a] - x : x - start[a];
        j = j * s->window.size[a] + (int32_t)(distance >> s->step_shift[a]);
    }
    return j;
}

VXC_INLINE void vxc_search_brick(const vxc_search *s, int32_t batch, const int32_t *b, const uint32_t *start,
                                 uint64_t wanted, vxc_finds *finds) {
    vxc_point key = {{batch, 0, 0, 0, 0, 0, 0, 0}};
    VXC_UNROLL
    for (int a = 0; a < VXC_BRICK_AXES; a++) key.v[1 + a] = (int32_t)((uint32_t)b[a] << 2 << s->in.shift[a]);
    vxc_brick brick = vxc_find_brick(&s->in, key);
    for (uint64_t hits = brick.occupied & wanted; hits; hits &= hits - 1) {
        int32_t bit = vxc_lowest_bit(hits);
        vxc_note_find(finds, vxc_offset_of_cell(s, start, key, bit), vxc_cell_row(&s->in, brick, bit));
    }
}

/* A part takes every other brick on each axis. */
VXC_INLINE void vxc_search_bricks(const vxc_search *s, vxc_point p, int32_t part, vxc_finds *finds) {
    uint32_t start[VXC_BRICK_AXES];
    int32_t low[VXC_BRICK_AXES];
    int32_t high[VXC_BRICK_AXES];
    VXC_UNROLL
    for (int a = 0; a < VXC_BRICK_AXES; a++) {
        int64_t first = (int64_t)p.v[1 + a] + s->window.first[a];
        int64_t last = first + (int64_t)(s->window.size[a] - 1) * s->window.step[a];
        int64_t from = -(-vxc_max(vxc_min(first, last), INT32_MIN) >> s->in.shift[a]);
        int64_t to = vxc_min(vxc_max(first, last), INT32_MAX) >> s->in.shift[a];
        if (from > to || first & ((1 << s->step_shift[a]) - 1)) return;
        start[a] = (uint32_t)first;
        low[a] = (int32_t)from;
        high[a] = (int32_t)to;
    }
    int32_t b[VXC_BRICK_AXES];
    int32_t step = 1 + s->split;
    for (b[2] = (low[2] >> 2) + (part >> 2); b[2] <= high[2] >> 2; b[2] += step)
        for (b[1] = (low[1] >> 2) + (part >> 1 & 1); b[1] <= high[1] >> 2; b[1] += step)
            for (b[0] = (low[0] >> 2) + (part & 1); b[0] <= high[0] >> 2; b[0] += step)
                vxc_search_brick(s, p.v[0], b, start,
                                 vxc_brick_box(vxc_cells_in_brick(low[0], high[0], b[0]),
                                               vxc_cells_in_brick(low[1], high[1], b[1]),
                                               vxc_cells_in_brick(low[2], high[2], b[2])),
                                 finds);
}

/* The base-2 logarithm of the number of parts. */
VXC_INLINE int32_t vxc_part_bits(const vxc_search *s) { return VXC_BRICK_AXES * s->split; }

/* The input set must have rows and no fault. */
VXC_INLINE void vxc_search_window(const vxc_search *s, vxc_point p, int32_t part, vxc_finds *finds) {
    if (s->by_brick) {
        vxc_search_bricks(s, p, part, finds);
        return;
    }
    for (int32_t j = part; j < s->window.volume; j += 1 << vxc_part_bits(s)) {
        vxc_point neighbour = p;
        if (!vxc_add_offset(&s->window, s->list, j, 0, &neighbour)) continue;
        int32_t row = vxc_find_row(&s->in, neighbour);
        if (row >= 0) vxc_note_find(finds, j, row);
    }
}

#endif
