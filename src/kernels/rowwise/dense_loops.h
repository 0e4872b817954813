/* Between the rows of a set and the cells of a dense array. */
#ifndef VXC_KERNELS_ROWWISE_DENSE_LOOPS_H
#define VXC_KERNELS_ROWWISE_DENSE_LOOPS_H

#include "coords/sets/candidates.h"
#include "kernels/common/vector.h"
#include "voxconv/dense.h"

typedef struct vxc_dense_array {
    vxc_dense_grid grid;
    int32_t dims;
    int64_t cells;    /* of one batch item */
    int64_t channels; /* C */
    vxc_tensor values;
    int64_t item_stride, channel_stride, axis_stride[VXC_MAX_DIMS]; /* in elements of `values` */
} vxc_dense_array;

/* The element of channel 0 of the cell at `p`, or -1. */
VXC_INLINE int64_t vxc_cell_at(const vxc_dense_array *array, vxc_point p) {
    if (p.v[0] >= array->grid.batch_size || !array->cells) return -1;
    int64_t cell = p.v[0] * array->item_stride;
    VXC_UNROLL
    for (int axis = 0; axis < VXC_MAX_DIMS; axis++) {
        if (axis >= array->dims) continue;
        int64_t distance = (int64_t)p.v[1 + axis] - array->grid.origin[axis];
        if (distance < 0) return -1;
        int64_t index = vxc_div(distance, array->grid.step[axis]);
        if (index >= array->grid.extent[axis] || index * array->grid.step[axis] != distance) return -1;
        cell += index * array->axis_stride[axis];
    }
    return cell;
}

typedef struct vxc_move_cells_args {
    vxc_dense_array array;
    vxc_tensor sparse;
    vxc_points points;
    vxc_rows rows;
    vxc_fault_sink faults;
    bool to_dense;
} vxc_move_cells_args;

/* Adjacent items are adjacent rows, whose cells are often adjacent too; a row's channels never are. */
VXC_GENERIC void vxc_move_cells_at(const vxc_move_cells_args *a, int64_t i) {
    const vxc_dense_array *array = &a->array;
    int64_t vector = vxc_div(i, a->rows.bound);
    int64_t row = i - vector * a->rows.bound;
    int64_t channel = vector * VXC_VECTOR_WIDTH;
    if (row >= vxc_live(a->rows)) return;
    vxc_point p = vxc_get_point(a->points, row);
    int64_t cell = vxc_cell_at(array, p);
    if (cell < 0 && !vector) vxc_raise(a->faults, VXC_FAULT_NO_CELL, row);
    if (!array->channels) return;

    const int64_t step = array->channel_stride, first = cell + channel * step;
    int64_t count = cell < 0 ? 0 : array->channels - channel;
    real v[VXC_VECTOR_WIDTH] = {0};
    if (a->to_dense) {
        vxc_load(&a->sparse, row, channel, v);
        VXC_EACH_ELEMENT(l) {
            real one[VXC_VECTOR_WIDTH] = {v[l]};
            if (l < count)
                vxc_store_at(vxc_address(&array->values, 0, first + l * step), array->values.dtype, 1, one);
        }
    } else {
        VXC_EACH_ELEMENT(l) {
            real one[VXC_VECTOR_WIDTH] = {0};
            if (l < count)
                vxc_load_at(vxc_address(&array->values, 0, first + l * step), array->values.dtype, 1, one);
            v[l] = one[0];
        }
        vxc_store(&a->sparse, row, channel, v);
    }
}
VXC_REAL_LOOP(vxc_move_cells, vxc_move_cells_args)

/* Candidate i is cell i % cells of batch item i / cells. */
typedef struct vxc_from_cells_args {
    vxc_candidates to;
    vxc_dense_array array;
    bool keep_zeros;
} vxc_from_cells_args;

VXC_GENERIC void vxc_from_cells_at(const vxc_from_cells_args *a, int64_t i) {
    const vxc_dense_array *array = &a->array;
    int64_t item = vxc_div(i, array->cells);
    int64_t cell = i - item * array->cells;
    real value = a->keep_zeros;
    for (int64_t c = 0; value == 0 && c < array->channels; c++)
        vxc_load_one(&array->values, item * array->channels + c, cell, &value);
    if (value == 0) {
        vxc_drop(&a->to, i);
        return;
    }
    vxc_point p = {{(int32_t)item, 0, 0, 0, 0, 0, 0, 0}};
    VXC_UNROLL
    for (int axis = VXC_MAX_DIMS - 1; axis >= 0; axis--) {
        if (axis >= array->dims) continue;
        int64_t outer = vxc_div(cell, array->grid.extent[axis]);
        int64_t index = cell - outer * array->grid.extent[axis];
        p.v[1 + axis] = (int32_t)(array->grid.origin[axis] + index * array->grid.step[axis]);
        cell = outer;
    }
    vxc_propose(&a->to, i, p, i);
}
VXC_REAL_LOOP(vxc_from_cells, vxc_from_cells_args)

#endif
