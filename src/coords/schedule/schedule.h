/* A kernel map as kernels read it.
 *
 * Output rows are sorted so that rows with like neighbours share a tile. A tile lists only the offsets that
 * one of its rows uses, in ascending order, and for each of them the input row of every slot. */
#ifndef VXC_COORDS_SCHEDULE_SCHEDULE_H
#define VXC_COORDS_SCHEDULE_SCHEDULE_H

#include "coords/rowmap/segments.h"

enum {
    VXC_TILE_ROWS = 128,
    VXC_STREAMK_FLAGS = 2048 /* see kernels/conv/stream_k.cuh */
};

typedef struct __attribute__((aligned(8))) vxc_tile {
    int32_t index;
    int32_t used; /* offsets */
} vxc_tile;

/* With no arrays it is the identity: one offset, at which each row reads the input row of its own number. */
typedef struct vxc_schedule {
    vxc_tile *queue;  /* [tiles]; on a GPU the heaviest first, and those with no row last */
    int32_t *rows;    /* [tiles][VXC_TILE_ROWS]: the output row, or -1 */
    int32_t *offsets; /* [tiles][volume], of which the first `used` are set */
    int32_t *sources; /* [tiles][volume][VXC_TILE_ROWS], likewise: the input row, or -1 */
    int32_t *starts;  /* [tiles + 1], on a GPU: the cost of the queue before each position */
    int32_t *flags;   /* [VXC_STREAMK_FLAGS], on a GPU: all 0 between kernels */
    int64_t tiles;
    int32_t volume;
    vxc_rows out;
} vxc_schedule;

VXC_INLINE vxc_schedule vxc_identity_schedule(vxc_rows rows) {
    vxc_schedule identity = {0, 0, 0, 0, 0, 0, vxc_ceil_div(rows.bound, VXC_TILE_ROWS), 1, rows};
    return identity;
}

/* Storing a tile takes about as long as one of its offsets. */
VXC_INLINE int32_t vxc_tile_cost(int32_t used) { return used + 1; }

VXC_INLINE vxc_tile vxc_queued_tile(const vxc_schedule *s, int64_t position) {
    if (s->queue) return s->queue[position];
    vxc_tile tile = {(int32_t)position, position * VXC_TILE_ROWS < vxc_live(s->out)};
    return tile;
}

VXC_INLINE int32_t vxc_tile_row(const vxc_schedule *s, int64_t tile, int32_t slot) {
    int64_t i = tile * VXC_TILE_ROWS + slot;
    if (s->rows) return s->rows[i];
    return i < vxc_live(s->out) ? (int32_t)i : -1;
}

/* The n-th offset that the tile uses. */
VXC_INLINE int32_t vxc_tile_offset(const vxc_schedule *s, int64_t tile, int32_t n) {
    return s->offsets ? s->offsets[tile * s->volume + n] : 0;
}

VXC_INLINE int32_t *vxc_tile_sources(const vxc_schedule *s, int64_t tile, int32_t n) {
    return s->sources + (tile * s->volume + n) * VXC_TILE_ROWS;
}

VXC_INLINE int32_t vxc_tile_source(const vxc_schedule *s, int64_t tile, int32_t n, int32_t slot) {
    return s->sources ? vxc_tile_sources(s, tile, n)[slot] : vxc_tile_row(s, tile, slot);
}

/* The same map as lists of (input row, output row), in an order that repeats. */
typedef struct vxc_pairs {
    vxc_segments offsets; /* a segment of the lists for each offset */
    int32_t *in_rows;     /* this and the next are NULL for the identity */
    int32_t *out_rows;
} vxc_pairs;

VXC_INLINE vxc_pairs vxc_identity_pairs(vxc_rows rows) {
    vxc_pairs identity = {vxc_one_segment(rows), 0, 0};
    return identity;
}

#endif
