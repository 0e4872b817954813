/* A point's cell at one level of a grid: its corners, their entries in the table, and their weights. */
#ifndef VXC_FIELDS_ENCODING_CELL_H
#define VXC_FIELDS_ENCODING_CELL_H

#include "fields/common/team.h"
#include "fields/encoding/level.h"
#include "fields/encoding/pass.h"

enum { VXC_LEVELS_PER_LAUNCH = 32 };

// NOLINTBEGIN(bugprone-macro-parentheses): `index` is a declarator
#define VXC_EACH_BELOW(index, most, count)                                                                   \
    VXC_UNROLL for (int index = 0; index < (most); index++) if (index < (count))
// NOLINTEND(bugprone-macro-parentheses)

typedef struct vxc_grid_args {
    vxc_encoding_pass pass; /* whose columns start at the first of these levels */
    vxc_grid_shape shape;
    int32_t level_count;
    int32_t together; /* levels whose items are adjacent, for an output that has their features in one row */
    float gain;       /* the most that the weights' tangents sum to, along a direction of 1 */
    struct {
        uint64_t *values;  /* the table's gradient in fixed point, from the first of these levels on */
        uint64_t *spoiled; /* a bit for each entry of the whole table that got a term that is not finite */
        uint32_t *magnitude;
    } sums;
    vxc_level levels[VXC_LEVELS_PER_LAUNCH];
} vxc_grid_args;

VXC_GENERIC void vxc_read_axes(const vxc_grid_args *a, const vxc_view *from, int64_t row, real *axes) {
    VXC_UNROLL
    for (int d = 0; d < VXC_GRID_AXES; d++) axes[d] = d < a->shape.dims ? VXC_GET(from, row, d) : 0;
}

/* The `usual` grid has three axes and two features, interpolates, and reads rows of fp32. */
VXC_GENERIC void vxc_read_point(const vxc_grid_args *a, int64_t row, bool usual, real *point) {
    const vxc_view *in = &a->pass.in;
    if (!usual) {
        vxc_read_axes(a, in, row, point);
        return;
    }
    VXC_UNROLL
    for (int d = 0; d < VXC_GRID_AXES; d++)
        point[d] = d < 3 ? ((const float *)in->data)[row * in->row_stride + in->first + d] : 0;
}

/* Finds a point's cell. weights[d] is that of the upper side on axis d, with its two derivatives. Returns the
 * number of corners that count. The position is rounded to fp32, as in the libraries whose tables this reads.
 */
VXC_GENERIC int32_t vxc_locate(const vxc_grid_args *a, const vxc_level *level, const real *point, bool usual,
                               uint32_t *cell, real (*weights)[3]) {
    const int32_t dims = usual ? 3 : a->shape.dims;
    const bool nearest = !usual && a->shape.interpolation == VXC_NEAREST;
    const real scale = level->scale;
    bool outside = false;
    VXC_EACH_BELOW(d, VXC_GRID_AXES, dims) {
        const real x = point[d];
        const real exact = x * scale + (real)a->shape.offset;
        const real position = !usual && a->pass.in.dtype == VXC_F64 ? exact : (float)exact,
                   low = floor(position), f = position - low;
        real *w = weights[d];
        outside |= x < 0 || x > 1;
        cell[d] = (uint32_t)(int32_t)(fabs(low) < (real)0x1p31 ? low : 0);
        if (a->shape.interpolation == VXC_SMOOTHSTEP)
            w[0] = f * f * (3 - 2 * f), w[1] = 6 * f * (1 - f) * scale, w[2] = (6 - 12 * f) * scale * scale;
        else
            w[0] = nearest ? f * 0 : f, w[1] = nearest ? 0 : scale, w[2] = 0;
    }
    if (outside && a->shape.bounded) return 0;
    return nearest ? 1 : 1 << dims;
}

/* `direction` may be NULL, and `input` -1. */
VXC_GENERIC void vxc_corner_jet(real (*weights)[3], int32_t corner, int32_t dims, int32_t input,
                                const real *direction, real *jet) {
    VXC_EACH_BELOW(d, VXC_GRID_AXES, dims) {
        const real *w = weights[d], sign = corner >> d & 1 ? 1 : -1;
        real side[VXC_JET];
        vxc_make_jet(d ? side : jet, corner >> d & 1 ? w[0] : 1 - w[0], sign * w[1], sign * w[2], d == input,
                     direction ? direction[d] : 0);
        if (d) vxc_multiply_jets(jet, jet, side);
    }
}

/* False for an item that has no work. */
VXC_INLINE bool vxc_find_point(const vxc_grid_args *a, int64_t i, int32_t together, int64_t *row,
                               int32_t *level) {
    const int64_t turn = together == 1 ? i : vxc_div(i, together), group = vxc_div(turn, a->pass.rows.bound);
    *row = turn - group * a->pass.rows.bound;
    *level = (int32_t)(group * together + i - turn * together);
    return *level < a->level_count && *row < vxc_live(a->pass.rows);
}

VXC_GENERIC real vxc_table_entry(const vxc_grid_args *a, uint32_t table_row, int32_t feature) {
    return VXC_OF_REAL(vxc_real_at)(a->pass.table.data, a->pass.table.dtype,
                                    (int64_t)table_row * a->shape.features + feature);
}

/* On a GPU two lanes take a point's two sides along x. Those entries mostly share a sector, which one request
 * then serves. */
enum { VXC_SIDES = VXC_TEAM > 1 ? 2 : 1, VXC_CORNERS_OF_SIDE = 8 / VXC_SIDES };

/* For the usual grid with a table of 16 bits, where an entry's two features are one word. False for a point
 * outside a bounded grid. */
VXC_GENERIC bool vxc_fetch_side(const vxc_grid_args *a, const vxc_level *level, const real *point,
                                int32_t side, uint32_t *pairs, real *shares) {
    uint32_t cell[VXC_GRID_AXES] = {0};
    real weights[VXC_GRID_AXES][3], jet[VXC_JET];
    const bool inside = vxc_locate(a, level, point, true, cell, weights);
    VXC_UNROLL
    for (int k = 0; k < VXC_CORNERS_OF_SIDE; k++) {
        const uint32_t *entry =
            (const uint32_t *)a->pass.table.data + vxc_table_row(level, cell, k * VXC_SIDES | side, 3);
        vxc_corner_jet(weights, k * VXC_SIDES | side, 3, -1, (const real *)NULL, jet);
        pairs[k] = *entry, shares[k] = jet[VXC_VALUE];
    }
    return inside;
}

VXC_GENERIC real vxc_blend_side(const uint32_t *pairs, const real *shares, int32_t feature, bool brain) {
    real sum = 0;
    VXC_UNROLL
    for (int k = 0; k < VXC_CORNERS_OF_SIDE; k++)
        sum += shares[k] * vxc_widen_half((uint16_t)(pairs[k] >> 16 * feature), brain);
    return sum;
}

#endif
