/* Finds the input rows in an output row's window. */
#ifndef VXC_COORDS_KMAP_NEIGHBOURS_H
#define VXC_COORDS_KMAP_NEIGHBOURS_H

#include "coords/kmap/window.h"
#include "coords/schedule/schedule.h"

typedef struct vxc_search {
    vxc_table in;
    vxc_window window;
    vxc_point *list;
    /* Set for a box whose steps on the first three axes are powers of two, no longer than a cell. Every cell
     * in its range is then one of its offsets, and whole bricks can be read at once. */
    bool by_brick;
    int32_t step_shift[VXC_BRICK_AXES];
    /* A row's search is cut into 2^split parts, up to 8, which shortens a GPU's chains of loads. */
    int32_t split;
    int32_t group_shift; /* offset j is in group j >> group_shift, of at most 32 */
} vxc_search;

/* What a search has found for one output row. Its parts share the arrays. */
typedef struct vxc_finds {
    uint32_t groups;  /* a bit for each group that has an input */
    uint32_t *mask;   /* zeroed, for a bit for each such offset; NULL if every offset is a group */
    int32_t *sources; /* [volume]: those inputs */
} vxc_finds;

VXC_INLINE void vxc_note_find(const vxc_search *s, vxc_finds *finds, uint32_t j, int32_t row) {
    finds->sources[j] = row;
    finds->groups |= 1U << (j >> s->group_shift);
    if (finds->mask) vxc_atomic_or32(finds->mask + j / 32, 1U << j % 32);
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

/* A window along one axis, in cells. Modulo 2^32, cell c adds `origin + c * pitch` to an offset's number. */
typedef struct vxc_reach {
    int32_t low, high;
    uint32_t origin, pitch;
} vxc_reach;

/* The coordinate that the keys of an axis's brick `b` have. */
VXC_INLINE int32_t vxc_key_along(const vxc_table *table, int axis, int32_t b) {
    return (int32_t)((uint32_t)b << 2 << table->shift[axis]);
}

/* What the first cell of an axis's brick `b` adds to an offset's number. */
VXC_INLINE uint32_t vxc_corner_along(const vxc_reach *reach, int axis, int32_t b) {
    return reach[axis].origin + ((uint32_t)b << 2) * reach[axis].pitch;
}

/* `corner` is the number that the offset to the brick's cell 0 would have. */
VXC_INLINE uint32_t vxc_offset_of_cell(const vxc_reach *reach, uint32_t corner, uint32_t bit) {
    return corner + bit % 4 * reach[0].pitch + bit / 4 % 4 * reach[1].pitch + bit / 16 * reach[2].pitch;
}

/* `key` has the batch index and the further axes, which add `corner` to an offset's number. */
VXC_INLINE void vxc_search_brick(const vxc_search *s, const vxc_reach *reach, bool wide, vxc_point key,
                                 const int32_t *b, uint32_t corner, vxc_finds *finds) {
    vxc_table table = s->in;
    table.points.wide = wide; /* as a constant */
    uint32_t cells[VXC_BRICK_AXES];
    VXC_UNROLL
    for (int a = 0; a < VXC_BRICK_AXES; a++) {
        key.v[1 + a] = vxc_key_along(&table, a, b[a]);
        cells[a] = vxc_cells_in_brick(reach[a].low, reach[a].high, b[a]);
        corner += vxc_corner_along(reach, a, b[a]);
    }
    vxc_brick brick = vxc_find_brick(&table, key);
    for (uint64_t hits = brick.occupied & vxc_brick_box(cells[0], cells[1], cells[2]); hits;
         hits &= hits - 1) {
        uint32_t bit = (uint32_t)vxc_lowest_bit(hits);
        vxc_note_find(s, finds, vxc_offset_of_cell(reach, corner, bit),
                      vxc_cell_row(&table, brick, (int32_t)bit));
    }
}

/* Returns false if no cell can be in the window of `p`. */
VXC_INLINE bool vxc_find_reach(const vxc_search *s, vxc_point p, vxc_reach *reach) {
    uint32_t lower_axes = 1;
    bool any = true;
    VXC_UNROLL
    for (int a = 0; a < VXC_BRICK_AXES; a++) {
        int64_t first = (int64_t)p.v[1 + a] + s->window.first[a];
        int64_t last = first + (int64_t)(s->window.size[a] - 1) * s->window.step[a];
        int64_t from = -(-vxc_max(vxc_min(first, last), INT32_MIN) >> s->in.shift[a]);
        int64_t to = vxc_min(vxc_max(first, last), INT32_MAX) >> s->in.shift[a];
        any = any && from <= to && !(first & ((1 << s->step_shift[a]) - 1));
        uint32_t per_step = s->window.step[a] < 0 ? 0 - lower_axes : lower_axes;
        vxc_reach along = {(int32_t)from, (int32_t)to, 0 - (uint32_t)(first >> s->step_shift[a]) * per_step,
                           per_step << (s->in.shift[a] - s->step_shift[a])};
        reach[a] = along;
        lower_axes *= (uint32_t)s->window.size[a];
    }
    return any;
}

/* Moves *p along the axes after the third, by the window's n-th offset on those. Returns false if it leaves
 * int32. */
VXC_INLINE bool vxc_add_further_offset(const vxc_window *window, uint32_t n, vxc_point *p) {
    bool fits = true;
    VXC_UNROLL
    for (int a = VXC_BRICK_AXES; a < VXC_MAX_DIMS; a++) {
        int64_t x = (int64_t)p->v[1 + a] + window->first[a];
        if (window->step[a]) {
            x += (int64_t)(n % (uint32_t)window->size[a]) * window->step[a];
            n /= (uint32_t)window->size[a];
        }
        fits = fits && vxc_fits_int32(x);
        p->v[1 + a] = (int32_t)x;
    }
    return fits;
}

/* A part takes every other brick on each axis that is split. `wide` is a constant: whether there are more
 * than three axes. The same bricks are then searched at each offset along the further ones. */
VXC_INLINE void vxc_search_bricks(const vxc_search *s, bool wide, vxc_point p, int32_t part,
                                  vxc_finds *finds) {
    vxc_reach reach[VXC_BRICK_AXES];
    int32_t start[VXC_BRICK_AXES];
    if (!vxc_find_reach(s, p, reach)) return;
    VXC_UNROLL
    for (int a = 0; a < VXC_BRICK_AXES; a++) {
        start[a] = (reach[a].low >> 2) + (part >> a & 1);
        if (start[a] > reach[a].high >> 2) return;
    }
    /* One loop for all axes: the threads of a warp then stay together, whichever bricks they have. */
    const uint32_t inner = (uint32_t)(s->window.size[0] * s->window.size[1] * s->window.size[2]);
    int32_t b[VXC_BRICK_AXES] = {start[0], start[1], start[2]};
    for (uint32_t further = 0; wide ? further * inner < (uint32_t)s->window.volume : !further;) {
        vxc_point key = {{p.v[0], 0, 0, 0, 0, 0, 0, 0}};
        if (wide) key = p;
        if (!wide || vxc_add_further_offset(&s->window, further, &key))
            vxc_search_brick(s, reach, wide, key, b, further * inner, finds);
        bool carry = true;
        VXC_UNROLL
        for (int a = 0; a < VXC_BRICK_AXES; a++) {
            if (carry) b[a] += 1 + (a < s->split);
            carry = b[a] > reach[a].high >> 2;
            if (carry) b[a] = start[a];
        }
        further += carry;
    }
}

/* The input set must have rows and no fault. */
VXC_INLINE void vxc_search_window(const vxc_search *s, vxc_point p, int32_t part, vxc_finds *finds) {
    if (s->by_brick) {
        if (s->in.points.wide)
            vxc_search_bricks(s, true, p, part, finds);
        else
            vxc_search_bricks(s, false, p, part, finds);
        return;
    }
    for (int32_t j = part; j < s->window.volume; j += 1 << s->split) {
        vxc_point neighbour = p;
        if (!vxc_add_offset(&s->window, s->list, j, 0, &neighbour)) continue;
        int32_t row = vxc_find_row(&s->in, neighbour);
        if (row >= 0) vxc_note_find(s, finds, (uint32_t)j, row);
    }
}

#endif
