/* One level of a grid. Every layout's way to index a table comes down to factors, which the host works out.
 */
#ifndef VXC_FIELDS_ENCODING_LEVEL_H
#define VXC_FIELDS_ENCODING_LEVEL_H

#include "core/portable.h"

enum { VXC_GRID_AXES = 5, VXC_GRID_FEATURES = 8 };

typedef enum vxc_interpolation { VXC_LINEAR, VXC_SMOOTHSTEP, VXC_NEAREST } vxc_interpolation;

typedef struct vxc_grid_shape {
    int32_t dims, features;
    vxc_interpolation interpolation;
    float offset; /* a point lies at x * scale + offset */
    bool bounded; /* a point outside [0, 1] gives 0 */
} vxc_grid_shape;

typedef struct vxc_level {
    float scale;
    uint32_t resolution;
    uint32_t first, rows; /* in the table */
    uint32_t reciprocal;  /* UINT32_MAX / rows */
    uint32_t factors[VXC_GRID_AXES];
    bool hashed; /* the products with the factors are combined by XOR, and not summed */
} vxc_level;

/* Bit d of `corner` moves on by one cell on axis d. */
VXC_INLINE uint32_t vxc_table_row(const vxc_level *level, const uint32_t *cell, int32_t corner,
                                  int32_t dims) {
    uint32_t mixed = 0, sum = 0;
    VXC_UNROLL
    for (int d = 0; d < VXC_GRID_AXES; d++) {
        if (d >= dims) break;
        const uint32_t term = (cell[d] + (uint32_t)(corner >> d & 1)) * level->factors[d];
        mixed ^= term, sum += term;
    }
    const uint32_t index = level->hashed ? mixed : sum, rows = level->rows;
    /* The quotient is right, or too low by 1. A branch here would keep a GPU's loads from overlapping. */
    const uint32_t rest = index - (uint32_t)((uint64_t)index * level->reciprocal >> 32) * rows;
    return level->first + (rest < rest - rows ? rest : rest - rows);
}

#endif
