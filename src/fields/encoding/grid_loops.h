/* A grid's features, and their gradient by the input. Items go level by level, so that the table in use stays
 * in the cache. */
#ifndef VXC_FIELDS_ENCODING_GRID_LOOPS_H
#define VXC_FIELDS_ENCODING_GRID_LOOPS_H

#include "fields/encoding/cell.h"

VXC_GENERIC void vxc_look_up_grid_at(const vxc_grid_args *a, int64_t i) {
    int64_t row;
    int32_t l;
    if (!vxc_find_point(a, i, a->together, &row, &l)) return;
    const int32_t dims = a->shape.dims, features = a->shape.features;
    uint32_t cell[VXC_GRID_AXES] = {0};
    real point[VXC_GRID_AXES], weights[VXC_GRID_AXES][3] = {{0}}, direction[VXC_GRID_AXES],
                               jet[VXC_JET] = {0};
    real values[VXC_GRID_FEATURES] = {0}, tangents[VXC_GRID_FEATURES] = {0};
    vxc_read_point(a, row, false, point);
    const int32_t corners = vxc_locate(a, &a->levels[l], point, false, cell, weights);
    vxc_read_axes(a, &a->pass.direction, row, direction);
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

/* The usual grid, whose two features of 16 bits are one word of the table and of the output. */
VXC_GENERIC void vxc_look_up_pairs_at(const vxc_grid_args *a, int64_t i) {
    const int32_t side = (int32_t)i & (VXC_SIDES - 1);
    const bool brain = a->pass.table.dtype == VXC_BF16;
    int64_t row;
    int32_t l;
    uint32_t pairs[VXC_CORNERS_OF_SIDE];
    real point[VXC_GRID_AXES], shares[VXC_CORNERS_OF_SIDE], low = 0, high = 0;
    const bool has_work = vxc_find_point(a, i / VXC_SIDES, a->together, &row, &l);
    if (has_work) {
        const vxc_level level = a->levels[l];
        vxc_read_point(a, row, true, point);
        if (vxc_fetch_side(a, &level, point, side, pairs, shares))
            low = vxc_blend_side(pairs, shares, 0, brain), high = vxc_blend_side(pairs, shares, 1, brain);
    }
    if (VXC_SIDES > 1) low += VXC_FROM_LANE(low, (int)i ^ 1), high += VXC_FROM_LANE(high, (int)i ^ 1);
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
    real point[VXC_GRID_AXES], weights[VXC_GRID_AXES][3] = {{0}}, direction[VXC_GRID_AXES],
                               jet[VXC_JET] = {0}, sum = 0;
    vxc_read_point(a, row, false, point);
    vxc_read_axes(a, &a->pass.direction, row, direction);
    for (int32_t l = 0; l < a->level_count; l++) {
        const int32_t corners = vxc_locate(a, &a->levels[l], point, false, cell, weights);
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

#endif
