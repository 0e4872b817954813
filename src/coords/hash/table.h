/* The hash map from coordinates to rows.
 *
 * An entry is a brick: 4 x 4 x 4 cells of the first three axes, with a bit for each, so that a window of up
 * to 5 x 5 x 5 cells needs at most 8 probes. An entry holds no key. It names a row that lies in the brick,
 * and a lookup compares with that row, which makes lookups exact for any int32 coordinates and any D. */
#ifndef VXC_COORDS_HASH_TABLE_H
#define VXC_COORDS_HASH_TABLE_H

#include "core/portable.h"
#include "voxconv/coords.h"

enum { VXC_POINT_WIDTH = 1 + VXC_MAX_DIMS, VXC_BRICK_AXES = 3 };

/* Batch index, then coordinates; unused axes are 0. */
typedef struct vxc_point {
    int32_t v[VXC_POINT_WIDTH];
} vxc_point;

typedef struct __attribute__((aligned(16))) vxc_quad {
    int32_t v[4];
} vxc_quad;

/* Stored points: one quad each up to D = 3, and two beyond. */
typedef struct vxc_points {
    vxc_quad *quads;
    int32_t wide;
} vxc_points;

typedef struct __attribute__((aligned(16))) vxc_brick {
    uint64_t occupied;
    uint32_t owner; /* 1 + a row in the brick, or 0 for a free slot */
    int32_t base;   /* where the brick's cells start in vxc_table.cells, in the order of their bits */
} vxc_brick;

/* A secret, random factor for each component of a point. */
typedef struct vxc_hash_seed {
    uint64_t factors[VXC_POINT_WIDTH];
} vxc_hash_seed;

typedef struct vxc_table {
    vxc_brick *bricks; /* at most half full */
    uint32_t *cells;   /* the complement of each cell's row, so that an atomic maximum elects the first row */
    vxc_points points;
    uint32_t slots;
    int32_t shift[VXC_BRICK_AXES]; /* a cell is the largest power of two that divides the tensor stride */
    vxc_hash_seed seed;            /* decides where bricks are stored, and nothing that a caller can read */
} vxc_table;

VXC_INLINE vxc_point vxc_get_point(vxc_points points, int64_t row) {
    const vxc_quad *at = points.quads + (row << points.wide);
    vxc_quad low = at[0];
    vxc_quad high = {{0, 0, 0, 0}};
    if (points.wide) high = at[1];
    vxc_point p = {{low.v[0], low.v[1], low.v[2], low.v[3], high.v[0], high.v[1], high.v[2], high.v[3]}};
    return p;
}

VXC_INLINE void vxc_set_point(vxc_points points, int64_t row, vxc_point p) {
    vxc_quad *at = points.quads + (row << points.wide);
    vxc_quad low = {{p.v[0], p.v[1], p.v[2], p.v[3]}};
    vxc_quad high = {{p.v[4], p.v[5], p.v[6], p.v[7]}};
    at[0] = low;
    if (points.wide) at[1] = high;
}

/* Clears the bits that pick a cell within a brick. */
VXC_INLINE vxc_point vxc_brick_key(const vxc_table *table, vxc_point p) {
    VXC_UNROLL
    for (int a = 0; a < VXC_BRICK_AXES; a++) p.v[1 + a] &= (int32_t) ~(3U << table->shift[a]);
    return p;
}

VXC_INLINE int32_t vxc_brick_bit(const vxc_table *table, vxc_point p) {
    return (p.v[1] >> table->shift[0] & 3) | (p.v[2] >> table->shift[1] & 3) << 2 |
           (p.v[3] >> table->shift[2] & 3) << 4;
}

VXC_INLINE uint64_t vxc_hash_quad(const int32_t *v, const uint64_t *factors) {
    return (uint32_t)v[0] * factors[0] + (uint32_t)v[1] * factors[1] + (uint32_t)v[2] * factors[2] +
           (uint32_t)v[3] * factors[3];
}

/* The sum is a universal hash: any two keys have equal sums under at most one seed in 2^33. That needs the
 * seed in the factors. With fixed factors and a seed mixed in later, some keys would collide under every
 * seed. The last product breaks up the regular steps between neighbours. */
VXC_INLINE uint32_t vxc_hash_key(const vxc_table *table, vxc_point key) {
    uint64_t sum = vxc_hash_quad(key.v, table->seed.factors);
    if (table->points.wide) sum += vxc_hash_quad(key.v + 4, table->seed.factors + 4);
    uint32_t hash = (uint32_t)(sum ^ sum >> 32);
    return (hash ^ hash >> 15) * 0x85EBCA6BU;
}

/* One of `places`, by the hash's high bits. */
VXC_INLINE uint32_t vxc_pick(uint32_t hash, uint32_t places) {
    return (uint32_t)((uint64_t)hash * places >> 32);
}

VXC_INLINE uint32_t vxc_home_slot(const vxc_table *table, vxc_point key) {
    return vxc_pick(vxc_hash_key(table, key), table->slots);
}

VXC_INLINE uint32_t vxc_next_slot(const vxc_table *table, uint32_t slot) {
    return slot + 1 == table->slots ? 0 : slot + 1;
}

VXC_INLINE bool vxc_owner_has_key(const vxc_table *table, uint32_t owner, vxc_point key) {
    vxc_point theirs = vxc_brick_key(table, vxc_get_point(table->points, owner - 1));
    int32_t difference = 0;
    VXC_UNROLL
    for (int a = 0; a < VXC_POINT_WIDTH; a++) difference |= theirs.v[a] ^ key.v[a];
    return !difference;
}

/* A brick that is not there has no occupied cell. */
VXC_INLINE vxc_brick vxc_find_brick_from(const vxc_table *table, vxc_point key, uint32_t slot) {
    for (;; slot = vxc_next_slot(table, slot)) {
        vxc_brick brick = table->bricks[slot];
        if (!brick.owner || vxc_owner_has_key(table, brick.owner, key)) return brick;
    }
}

VXC_INLINE vxc_brick vxc_find_brick(const vxc_table *table, vxc_point key) {
    return vxc_find_brick_from(table, key, vxc_home_slot(table, key));
}

VXC_INLINE int32_t vxc_cell_index(vxc_brick brick, int32_t bit) {
    return brick.base + vxc_bits_below(brick.occupied, bit);
}

VXC_INLINE int32_t vxc_cell_row(const vxc_table *table, vxc_brick brick, int32_t bit) {
    return (int32_t)~table->cells[vxc_cell_index(brick, bit)];
}

/* The row of `p`, or -1. The set must have rows and no fault. */
VXC_INLINE int32_t vxc_find_row(const vxc_table *table, vxc_point p) {
    VXC_UNROLL
    for (int a = 0; a < VXC_BRICK_AXES; a++)
        if (p.v[1 + a] & ((1 << table->shift[a]) - 1)) return -1;
    vxc_brick brick = vxc_find_brick(table, vxc_brick_key(table, p));
    int32_t bit = vxc_brick_bit(table, p);
    return brick.occupied >> bit & 1 ? vxc_cell_row(table, brick, bit) : -1;
}

#endif
