#include "support/shapes.h"

#include <string.h>

/* Writes the digits of `cell` in base `side`, each plus `lowest`, and returns what is left of it. */
static int64_t place_cell(int64_t cell, int side, int lowest, int dims, double *position) {
    for (int axis = 0; axis < dims; axis++, cell /= side) position[axis] = (double)(lowest + cell % side);
    return cell;
}

oracle_set solid_cube(int side, int corner) {
    matrix rows = zeros((int64_t)side * side * side, 4);
    for (int64_t r = 0; r < rows.rows; r++) place_cell(r, side, corner, 3, row_of(rows, r) + 1);
    return set_of(rows);
}

oracle_set random_set(int dims, int64_t rows, int32_t batch_size, const int32_t *stride) {
    int side = 2;
    while (pow(side, dims) * batch_size < 2.5 * (double)rows) side++;
    int32_t cells = (int32_t)pow(side, dims) * batch_size;
    bool *taken = scratch((size_t)cells);
    oracle_set set = {zeros(rows, 1 + dims), batch_size, VXC_EVERY_AXIS(1)};
    memcpy(set.stride, stride, (size_t)dims * sizeof *stride);
    for (int64_t r = 0; r < rows; r++) {
        int32_t cell = random_int(0, cells - 1);
        while (taken[cell]) cell = random_int(0, cells - 1);
        taken[cell] = true;
        double *row = row_of(set.rows, r);
        row[0] = (double)place_cell(cell, side, -side / 2, dims, row + 1);
        for (int axis = 0; axis < dims; axis++) row[1 + axis] *= stride[axis];
    }
    return set;
}

oracle_set jittered(oracle_set set) {
    matrix rows = columns(set.rows, 0, set.rows.cols);
    for (int64_t r = 0; r < rows.rows; r++) {
        int axis = random_int(0, dims_of(set) - 1);
        row_of(rows, r)[1 + axis] += random_int(-1, 1) * set.stride[axis];
    }
    set.rows = oracle_unique(rows, NULL);
    return set;
}

static void list_random_offsets(vxc_kernel_shape *shape, int dims, int count) {
    matrix drawn = zeros(count, dims);
    for (int i = 0; i < count * dims; i++) drawn.values[i] = random_int(0, dims) < 3 ? random_int(-3, 2) : 0;
    drawn = oracle_unique(drawn, NULL);
    int32_t *offsets = scratch((size_t)count * (size_t)dims * sizeof *offsets);
    for (int64_t i = 0; i < drawn.rows * dims; i++) offsets[i] = (int32_t)drawn.values[i];
    shape->offsets = offsets;
    shape->offset_count = drawn.rows;
}

int32_t random_factor(int dims) { return random_int(0, dims) < 2 ? random_int(1, 3) : 1; }

vxc_kernel_shape random_shape(int dims, int64_t max_volume) {
    static const vxc_region regions[] = {VXC_REGION_CUBE, VXC_REGION_PADDED, VXC_REGION_CROSS,
                                         VXC_REGION_LIST};
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    shape.region = regions[random_int(0, COUNT(regions) - 1)];
    int64_t volume = 1;
    for (int i = 0, axis = random_int(0, dims - 1); i < dims; i++, axis = (axis + 1) % dims) {
        bool cross = shape.region == VXC_REGION_CROSS;
        int32_t size = cross ? 2 * random_int(0, 3) + 1 : random_int(1, 6);
        int64_t grown = cross ? volume + size - 1 : volume * size;
        if (grown <= max_volume) {
            shape.size[axis] = size;
            volume = grown;
        }
        shape.stride[axis] = random_factor(dims);
        shape.dilation[axis] = random_factor(dims);
        if (shape.region == VXC_REGION_PADDED && random_int(0, dims) < 3)
            shape.padding[axis] = random_int(0, shape.size[axis]);
    }
    if (shape.region == VXC_REGION_LIST)
        list_random_offsets(&shape, dims, random_int(1, max_volume < 48 ? (int32_t)max_volume : 48));
    return shape;
}
