/* The gradient of a grid's table.
 *
 * Many points share an entry. Its gradient is summed with integer atomics, whose order does not matter. The
 * unit comes from the largest term, so that no sum can overflow. */
#ifndef VXC_FIELDS_ENCODING_TABLE_LOOPS_H
#define VXC_FIELDS_ENCODING_TABLE_LOOPS_H

#include "fields/common/magnitude.h"
#include "fields/encoding/cell.h"

VXC_INLINE int64_t vxc_first_entry(const vxc_grid_args *a) {
    return (int64_t)a->levels[0].first * a->shape.features;
}

/* The power of two that turns a term into fixed point. The sum of all rows then stays below 2^62. */
VXC_INLINE int32_t vxc_fixed_point_shift(const vxc_grid_args *a) {
    const uint32_t rows = (uint32_t)vxc_live(a->pass.rows) | 1;
#ifdef __CUDA_ARCH__
    return vxc_shift_to(*a->sums.magnitude, 30 + __clz((int)rows));
#else
    return vxc_shift_to(*a->sums.magnitude, 30 + __builtin_clz(rows));
#endif
}

VXC_GENERIC void vxc_add_term(const vxc_grid_args *a, uint32_t entry, real scaled) {
    if (!(fabs(scaled) < (real)0x1p63))
        vxc_atomic_or(&a->sums.spoiled[entry / 64], UINT64_C(1) << entry % 64);
    else if (scaled != 0)
        vxc_atomic_add64(&a->sums.values[entry - (uint32_t)vxc_first_entry(a)], (uint64_t)llrint(scaled));
}

/* The gradient of entry `i` of these levels. It leaves the sum at 0 for the next levels. */
VXC_GENERIC real vxc_take_sum(const vxc_grid_args *a, int64_t i) {
    const int64_t entry = vxc_first_entry(a) + i, sum = (int64_t)a->sums.values[i];
    const uint64_t marks = a->sums.spoiled[entry >> 6];
    const int32_t shift = vxc_fixed_point_shift(a);
    const bool spoiled = (marks >> (entry & 63) & 1) | (*a->sums.magnitude == VXC_NOT_FINITE);
    if (sum) a->sums.values[i] = 0;
    return spoiled ? (real)NAN : ldexp((real)sum, -shift);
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
    vxc_raise_word(a->sums.magnitude,
                   vxc_magnitude_of(p->direction.data ? grad * length * a->gain + tangent : grad));
}
VXC_REAL_LOOP(vxc_bound_terms, vxc_grid_args)

/* On a GPU, adjacent lanes take a point's features and its two sides along x, which share a sector or two. */
VXC_GENERIC void vxc_scatter_terms(const vxc_grid_args *a, int64_t i, bool usual) {
    const int32_t dims = usual ? 3 : a->shape.dims, features = usual ? 2 : a->shape.features;
    const int32_t lanes = VXC_SIDES > 1 ? VXC_SIDES * features : 1, lane = (int32_t)i & (lanes - 1);
    const int64_t row = i >> vxc_lowest_bit((uint64_t)lanes);
    if (row >= vxc_live(a->pass.rows)) return;
    const bool second = !usual && a->pass.direction.data;
    const int32_t shift = vxc_fixed_point_shift(a);
    uint32_t cell[VXC_GRID_AXES] = {0};
    real point[VXC_GRID_AXES], weights[VXC_GRID_AXES][3] = {{0}}, direction[VXC_GRID_AXES],
                               jet[VXC_JET] = {0};
    vxc_read_point(a, row, usual, point);
    if (second) vxc_read_axes(a, &a->pass.direction, row, direction);
    for (int32_t l = 0; l < a->level_count; l++) {
        const vxc_level level = a->levels[l];
        const int32_t corners = vxc_locate(a, &level, point, usual, cell, weights);
        for (int32_t turn = 0; turn < (VXC_SIDES > 1 ? 1 : features); turn++) {
            const int32_t f = turn | (lane & (features - 1));
            const real grad = VXC_GET(&a->pass.grad, row, l * features + f);
            const real tangent = second ? VXC_GET(&a->pass.grad_tangent, row, l * features + f) : 0;
            if (!corners || (grad == 0 && tangent == 0)) continue;
            const real scaled = second ? 0 : ldexp(grad, shift);
            VXC_UNROLL
            for (int32_t first = 0; first < (usual ? 8 : corners); first += VXC_SIDES) {
                const int32_t corner = first | (lane >= features);
                if (!usual && corner >= corners) break;
                vxc_corner_jet(weights, corner, dims, -1, second ? direction : (const real *)NULL, jet);
                vxc_add_term(a, vxc_table_row(&level, cell, corner, dims) * (uint32_t)features + (uint32_t)f,
                             second ? ldexp(grad * jet[VXC_BY_DIRECTION] + tangent * jet[VXC_VALUE], shift)
                                    : scaled * jet[VXC_VALUE]);
            }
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
    real point[VXC_GRID_AXES], weights[VXC_GRID_AXES][3] = {{0}};
    vxc_read_point(a, row, false, point);
    if (!vxc_locate(a, level, point, false, cell, weights)) return;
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
        vxc_add_term(a, own * (uint32_t)a->shape.features + (uint32_t)f,
                     ldexp(sum / sqrt(squares) / (real)(2 * dims), vxc_fixed_point_shift(a)));
    }
}
VXC_REAL_LOOP(vxc_scatter_variation, vxc_grid_args)

/* An item is one entry of these levels. */
VXC_GENERIC void vxc_leave_fixed_point_at(const vxc_grid_args *a, int64_t i) {
    const vxc_view to = {a->pass.grad_table.data, 1, 0, 0, 0, a->pass.grad_table.dtype};
    VXC_SET(&to, vxc_first_entry(a) + i, 0, VXC_OF_REAL(vxc_take_sum)(a, i));
}
VXC_REAL_LOOP(vxc_leave_fixed_point, vxc_grid_args)

#endif
