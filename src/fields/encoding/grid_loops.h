/* A grid's features and their gradients. Items go level by level, so that the table in use stays in the
 * cache.
 *
 * Many points share an entry of the table. Its gradient is summed with integer atomics, whose order does not
 * matter. The unit comes from the largest term, so that no sum can overflow. */
#ifndef VXC_FIELDS_ENCODING_GRID_LOOPS_H
#define VXC_FIELDS_ENCODING_GRID_LOOPS_H

#include "fields/common/magnitude.h"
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
    int32_t together;  /* levels whose items are adjacent, for an output that has their features in one row */
    float gain;        /* the most that the weights' tangents sum to, along a direction of 1 */
    uint64_t *sums;    /* of these levels */
    uint64_t *spoiled; /* a bit for each entry of the table that got a term that is not finite */
    uint32_t *magnitude;
    vxc_level levels[VXC_LEVELS_PER_LAUNCH];
} vxc_grid_args;

/* Finds a point's cell. weights[d] is that of the upper side on axis d, with its two derivatives. Returns the
 * number of corners that count. The position is rounded to fp32, as in the libraries whose tables this reads.
 *
 * The `usual` grid has three axes and two features, interpolates, and reads rows of fp32. */
VXC_GENERIC int32_t vxc_locate(const vxc_grid_args *a, const vxc_level *level, int64_t row, bool usual,
                               uint32_t *cell, real (*weights)[3]) {
    const int32_t dims = usual ? 3 : a->shape.dims;
    const vxc_view *in = &a->pass.in;
    const vxc_interpolation how = a->shape.interpolation;
    const real scale = level->scale;
    bool outside = false;
    VXC_EACH_BELOW(d, VXC_GRID_AXES, dims) {
        const real x =
            usual ? ((const float *)in->data)[row * in->row_stride + in->first + d] : VXC_GET(in, row, d);
        const real exact = x * scale + (real)a->shape.offset;
        const real position = !usual && in->dtype == VXC_F64 ? exact : (float)exact, low = floor(position),
                   f = position - low;
        real *w = weights[d];
        outside |= x < 0 || x > 1;
        cell[d] = (uint32_t)(int32_t)(low >= (real)-0x1p31 && low < (real)0x1p31 ? low : 0);
        if (how == VXC_SMOOTHSTEP)
            w[0] = f * f * (3 - 2 * f), w[1] = 6 * f * (1 - f) * scale, w[2] = (6 - 12 * f) * scale * scale;
        else
            w[0] = how == VXC_LINEAR ? f : f * 0, w[1] = how == VXC_LINEAR ? scale : 0, w[2] = 0;
    }
    if (outside && a->shape.bounded) return 0;
    return how == VXC_NEAREST ? 1 : 1 << dims;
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

VXC_GENERIC void vxc_read_direction(const vxc_grid_args *a, int64_t row, real *direction) {
    VXC_UNROLL
    for (int d = 0; d < VXC_GRID_AXES; d++)
        direction[d] = d < a->shape.dims ? VXC_GET(&a->pass.direction, row, d) : 0;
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

VXC_GENERIC void vxc_look_up_grid_at(const vxc_grid_args *a, int64_t i) {
    int64_t row;
    int32_t l;
    if (!vxc_find_point(a, i, a->together, &row, &l)) return;
    const int32_t dims = a->shape.dims, features = a->shape.features;
    uint32_t cell[VXC_GRID_AXES] = {0};
    real weights[VXC_GRID_AXES][3] = {{0}}, direction[VXC_GRID_AXES], jet[VXC_JET] = {0};
    real values[VXC_GRID_FEATURES] = {0}, tangents[VXC_GRID_FEATURES] = {0};
    const int32_t corners = vxc_locate(a, &a->levels[l], row, false, cell, weights);
    vxc_read_direction(a, row, direction);
    for (int32_t corner = 0; corner < corners; corner++) {
        const uint32_t at = vxc_table_row(&a->levels[l], cell, corner, dims);
        vxc_corner_jet(weights, corner, dims, -1, direction, jet);
        VXC_EACH_BELOW(f, VXC_GRID_FEATURES, features) {
            const real entry = VXC_OF_REAL(vxc_table_entry)(a, at, f);
            values[f] += jet[VXC_VALUE] * entry, tangents[f] += jet[VXC_BY_DIRECTION] * entry;
        }
    }
    VXC_EACH_BELOW(f, VXC_GRID_FEATURES, features) {
        VXC_SET(&a->pass.out, row, l * features + f, values[f]);
        VXC_SET(&a->pass.out_tangent, row, l * features + f, tangents[f]);
    }
}
VXC_REAL_LOOP(vxc_look_up_grid, vxc_grid_args)

/* The usual grid, whose two features of 16 bits are one word of the table and of the output. On a GPU two
 * lanes take a point's two sides along x. Those entries mostly share a sector, which one request then serves.
 */
VXC_GENERIC void vxc_look_up_pairs_at(const vxc_grid_args *a, int64_t i) {
    enum { LANES = VXC_TEAM > 1 ? 2 : 1, CORNERS = 8 / LANES };
    const int32_t side = (int32_t)i & (LANES - 1);
    const bool brain = a->pass.table.dtype == VXC_BF16;
    int64_t row;
    int32_t l;
    uint32_t cell[VXC_GRID_AXES] = {0}, pairs[CORNERS];
    real weights[VXC_GRID_AXES][3], jet[VXC_JET], low = 0, high = 0;
    const bool has_work = vxc_find_point(a, i / LANES, a->together, &row, &l);
    const vxc_level level = a->levels[has_work ? l : 0];
    if (has_work && vxc_locate(a, &level, row, true, cell, weights)) {
        VXC_EACH_BELOW(k, CORNERS, CORNERS)
        pairs[k] = ((const uint32_t *)a->pass.table.data)[vxc_table_row(&level, cell, k * LANES | side, 3)];
        VXC_EACH_BELOW(k, CORNERS, CORNERS) {
            vxc_corner_jet(weights, k * LANES | side, 3, -1, (const real *)NULL, jet);
            low += jet[VXC_VALUE] * vxc_widen_half((uint16_t)pairs[k], brain);
            high += jet[VXC_VALUE] * vxc_widen_half((uint16_t)(pairs[k] >> 16), brain);
        }
    }
    if (LANES > 1) low += VXC_FROM_LANE(low, (int)i ^ 1), high += VXC_FROM_LANE(high, (int)i ^ 1);
    if (!has_work || side) return;
    *(uint32_t *)((uint16_t *)a->pass.out.data + vxc_view_index(&a->pass.out, row, 2 * (int64_t)l)) =
        vxc_narrow_pair(vxc_before_narrowing(low), vxc_before_narrowing(high), brain);
}
VXC_REAL_LOOP(vxc_look_up_pairs, vxc_grid_args)

/* An item is one input. */
VXC_GENERIC void vxc_grid_input_gradient_at(const vxc_grid_args *a, int64_t i) {
    const int32_t dims = a->shape.dims, features = a->shape.features;
    const int64_t row = vxc_div(i, dims), input = i - row * dims;
    if (row >= vxc_live(a->pass.rows)) return;
    uint32_t cell[VXC_GRID_AXES] = {0};
    real weights[VXC_GRID_AXES][3] = {{0}}, direction[VXC_GRID_AXES], jet[VXC_JET] = {0}, sum = 0;
    vxc_read_direction(a, row, direction);
    for (int32_t l = 0; l < a->level_count; l++) {
        const int32_t corners = vxc_locate(a, &a->levels[l], row, false, cell, weights);
        real slopes[VXC_GRID_FEATURES] = {0}, bends[VXC_GRID_FEATURES] = {0};
        for (int32_t corner = 0; corner < corners; corner++) {
            const uint32_t at = vxc_table_row(&a->levels[l], cell, corner, dims);
            vxc_corner_jet(weights, corner, dims, (int32_t)input, direction, jet);
            VXC_EACH_BELOW(f, VXC_GRID_FEATURES, features) {
                const real entry = VXC_OF_REAL(vxc_table_entry)(a, at, f);
                slopes[f] += jet[VXC_BY_INPUT] * entry, bends[f] += jet[VXC_BY_BOTH] * entry;
            }
        }
        VXC_EACH_BELOW(f, VXC_GRID_FEATURES, features) {
            jet[VXC_BY_INPUT] = slopes[f], jet[VXC_BY_BOTH] = bends[f];
            sum += vxc_pull_back(&a->pass, row, l * features + f, jet);
        }
    }
    vxc_add_to_grad_in(&a->pass, row, input, sum);
}
VXC_REAL_LOOP(vxc_grid_input_gradient, vxc_grid_args)

VXC_GENERIC real vxc_larger_finite(real so_far, real x) {
    return fabs(x) > so_far && isfinite(x) ? fabs(x) : so_far;
}

/* Raises the magnitude to a bound on the finite terms that one row adds to one entry. */
VXC_GENERIC void vxc_bound_terms_at(const vxc_grid_args *a, int64_t row) {
    const vxc_encoding_pass *p = &a->pass;
    if (row >= vxc_live(p->rows)) return;
    real grad = 0, tangent = 0, length = 0;
    for (int32_t c = 0; c < a->level_count * a->shape.features; c++) {
        grad = vxc_larger_finite(grad, VXC_GET(&p->grad, row, c));
        tangent = vxc_larger_finite(tangent, VXC_GET(&p->grad_tangent, row, c));
    }
    for (int32_t d = 0; d < a->shape.dims; d++)
        length += vxc_larger_finite((real)0, VXC_GET(&p->direction, row, d));
    vxc_raise_word(a->magnitude,
                   vxc_magnitude_of(p->direction.data ? grad * length * a->gain + tangent : grad));
}
VXC_REAL_LOOP(vxc_bound_terms, vxc_grid_args)

/* The power of two that turns a term into fixed point. The sum of all rows then stays below 2^62. */
VXC_INLINE int32_t vxc_fixed_point_shift(const vxc_grid_args *a) {
    const uint32_t rows = (uint32_t)vxc_live(a->pass.rows) | 1;
#ifdef __CUDA_ARCH__
    return vxc_shift_to(*a->magnitude, 30 + __clz((int)rows));
#else
    return vxc_shift_to(*a->magnitude, 30 + __builtin_clz(rows));
#endif
}

VXC_GENERIC void vxc_add_term(const vxc_grid_args *a, uint32_t table_row, int32_t features, int32_t feature,
                              real scaled) {
    const uint32_t entry = table_row * (uint32_t)features + (uint32_t)feature;
    if (!(fabs(scaled) < (real)0x1p63))
        vxc_atomic_or(&a->spoiled[entry / 64], UINT64_C(1) << entry % 64);
    else if (scaled != 0)
        vxc_atomic_add64(&a->sums[entry - a->levels[0].first * (uint32_t)features], (uint64_t)llrint(scaled));
}

/* On a GPU, adjacent lanes take a point's features and its two sides along x, for the same reason. */
VXC_GENERIC void vxc_scatter_terms(const vxc_grid_args *a, int64_t i, bool usual) {
    enum { SIDES = VXC_TEAM > 1 ? 2 : 1 };
    const int32_t dims = usual ? 3 : a->shape.dims, features = usual ? 2 : a->shape.features;
    const int32_t lanes = SIDES > 1 ? SIDES * features : 1, lane = (int32_t)i & (lanes - 1);
    const bool second = !usual && a->pass.direction.data;
    int64_t row;
    int32_t l;
    if (!vxc_find_point(a, i >> vxc_lowest_bit((uint64_t)lanes), 1, &row, &l)) return;
    const vxc_level level = a->levels[l];
    const int32_t shift = vxc_fixed_point_shift(a);
    uint32_t cell[VXC_GRID_AXES] = {0};
    real weights[VXC_GRID_AXES][3] = {{0}}, direction[VXC_GRID_AXES], jet[VXC_JET] = {0};
    const int32_t corners = vxc_locate(a, &level, row, usual, cell, weights);
    if (second) vxc_read_direction(a, row, direction);
    for (int32_t f = lane & (features - 1); corners && f < features; f += lanes) {
        const real grad = VXC_GET(&a->pass.grad, row, l * features + f);
        const real tangent = second ? VXC_GET(&a->pass.grad_tangent, row, l * features + f) : 0;
        if (grad == 0 && tangent == 0) continue;
        const real scaled = second ? 0 : ldexp(grad, shift);
        VXC_UNROLL
        for (int32_t first = 0; first < (usual ? 8 : corners); first += SIDES) {
            const int32_t corner = first | (lane >= features);
            if (!usual && corner >= corners) break;
            vxc_corner_jet(weights, corner, dims, -1, second ? direction : (const real *)NULL, jet);
            vxc_add_term(a, vxc_table_row(&level, cell, corner, dims), features, f,
                         second ? ldexp(grad * jet[VXC_BY_DIRECTION] + tangent * jet[VXC_VALUE], shift)
                                : scaled * jet[VXC_VALUE]);
        }
    }
}

VXC_GENERIC void vxc_scatter_gradient_at(const vxc_grid_args *a, int64_t i) {
    VXC_OF_REAL(vxc_scatter_terms)(a, i, false);
}
VXC_REAL_LOOP(vxc_scatter_gradient, vxc_grid_args)

/* Only for a first derivative. */
VXC_GENERIC void vxc_scatter_usual_gradient_at(const vxc_grid_args *a, int64_t i) {
    VXC_OF_REAL(vxc_scatter_terms)(a, i, true);
}
VXC_REAL_LOOP(vxc_scatter_usual_gradient, vxc_grid_args)

/* No term exceeds 1. */
VXC_GENERIC void vxc_scatter_variation_at(const vxc_grid_args *a, int64_t i) {
    int64_t row;
    int32_t l;
    if (!vxc_find_point(a, i, 1, &row, &l)) return;
    const vxc_level *level = &a->levels[l];
    const int32_t dims = a->shape.dims;
    uint32_t cell[VXC_GRID_AXES] = {0};
    real weights[VXC_GRID_AXES][3] = {{0}};
    if (!vxc_locate(a, level, row, false, cell, weights)) return;
    const uint32_t own = vxc_table_row(level, cell, 0, dims);
    for (int32_t f = 0; f < a->shape.features; f++) {
        const real entry = VXC_OF_REAL(vxc_table_entry)(a, own, f);
        real sum = 0, squares = (real)1e-9;
        VXC_EACH_BELOW(d, VXC_GRID_AXES, dims) for (int side = -1; side <= 1; side += 2) {
            if (side < 0 ? cell[d] == 0 : cell[d] >= level->resolution) continue;
            cell[d] += (uint32_t)side;
            const real difference =
                entry - VXC_OF_REAL(vxc_table_entry)(a, vxc_table_row(level, cell, 0, dims), f);
            cell[d] -= (uint32_t)side;
            sum += difference, squares += difference * difference;
        }
        vxc_add_term(a, own, a->shape.features, f,
                     ldexp(sum / sqrt(squares) / (real)(2 * dims), vxc_fixed_point_shift(a)));
    }
}
VXC_REAL_LOOP(vxc_scatter_variation, vxc_grid_args)

/* An item is one entry of these levels. It leaves its sum at 0 for the next ones. */
VXC_GENERIC void vxc_leave_fixed_point_at(const vxc_grid_args *a, int64_t i) {
    const vxc_view to = {a->pass.grad_table.data, 1, 0, 0, 0, a->pass.grad_table.dtype};
    const int64_t entry = (int64_t)a->levels[0].first * a->shape.features + i;
    const bool spoiled = (a->spoiled[entry >> 6] >> (entry & 63) & 1) || *a->magnitude == VXC_NOT_FINITE;
    const int64_t sum = (int64_t)a->sums[i];
    if (sum) a->sums[i] = 0;
    VXC_SET(&to, entry, 0, spoiled ? (real)NAN : ldexp((real)sum, -vxc_fixed_point_shift(a)));
}
VXC_REAL_LOOP(vxc_leave_fixed_point, vxc_grid_args)

#endif
