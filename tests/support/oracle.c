#include "support/oracle.h"

#include <stdlib.h>
#include <string.h>

oracle_set set_of(matrix rows) {
    oracle_set set = {rows, 1, VXC_EVERY_AXIS(1)};
    for (int64_t r = 0; r < rows.rows; r++)
        if (row_of(rows, r)[0] >= set.batch_size) set.batch_size = (int32_t)row_of(rows, r)[0] + 1;
    return set;
}

static int compare_rows(const double *a, const double *b, int64_t cols) {
    for (int64_t c = 0; c < cols; c++)
        if (a[c] != b[c]) return a[c] < b[c] ? -1 : 1;
    return 0;
}

static int compare_indices(const void *left, const void *right, void *context) {
    const matrix *rows = context;
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    int order = compare_rows(row_of(*rows, a), row_of(*rows, b), rows->cols);
    return order ? order : (a > b) - (a < b);
}

/* Among equal rows, finds the first. */
matrix oracle_find(matrix rows, matrix queries) {
    matrix found = zeros(queries.rows, 1);
    int64_t *order = scratch((size_t)rows.rows * sizeof *order);
    for (int64_t r = 0; r < rows.rows; r++) order[r] = r;
    qsort_r(order, (size_t)rows.rows, sizeof *order, compare_indices, &rows);
    for (int64_t q = 0; q < queries.rows; q++) {
        const double *query = row_of(queries, q);
        int64_t low = 0, high = rows.rows;
        while (low < high) {
            int64_t middle = (low + high) / 2;
            if (compare_rows(row_of(rows, order[middle]), query, rows.cols) < 0)
                low = middle + 1;
            else
                high = middle;
        }
        bool present = low < rows.rows && compare_rows(row_of(rows, order[low]), query, rows.cols) == 0;
        found.values[q] = present ? (double)order[low] : -1;
    }
    return found;
}

static void append_row(matrix *to, const double *row) {
    memmove(row_of(*to, to->rows++), row, (size_t)to->cols * sizeof *row);
}

matrix oracle_unique(matrix rows, matrix *map) {
    matrix went = oracle_find(rows, rows), distinct = zeros(rows.rows, rows.cols);
    distinct.rows = 0;
    for (int64_t r = 0; r < rows.rows; r++) {
        int64_t first = (int64_t)went.values[r];
        went.values[r] = first == r ? (double)distinct.rows : went.values[first];
        if (first == r) append_row(&distinct, row_of(rows, r));
    }
    if (map) *map = went;
    return distinct;
}

static matrix cube_offsets(const int32_t *size, int dims, bool centred) {
    int64_t volume = 1;
    for (int axis = 0; axis < dims; axis++) volume *= size[axis];
    matrix offsets = zeros(volume, dims);
    for (int64_t j = 0; j < volume; j++) {
        int64_t rest = j;
        for (int axis = 0; axis < dims; rest /= size[axis++]) {
            int32_t lowest = centred && size[axis] % 2 ? (1 - size[axis]) / 2 : 0;
            row_of(offsets, j)[axis] = (double)(lowest + rest % size[axis]);
        }
    }
    return offsets;
}

static matrix cross_offsets(const int32_t *size, int dims) {
    int64_t volume = 1, j = 1;
    for (int axis = 0; axis < dims; axis++) volume += size[axis] - 1;
    matrix offsets = zeros(volume, dims);
    for (int axis = 0; axis < dims; axis++) {
        int32_t radius = size[axis] / 2;
        for (int32_t step = 1; step <= radius; step++) row_of(offsets, j++)[axis] = step;
        for (int32_t step = -radius; step < 0; step++) row_of(offsets, j++)[axis] = step;
    }
    return offsets;
}

matrix oracle_offsets(const vxc_kernel_shape *shape, int dims) {
    bool listed = shape->region == VXC_REGION_LIST;
    matrix offsets = listed ? zeros(shape->offset_count, dims)
                     : shape->region == VXC_REGION_CROSS
                         ? cross_offsets(shape->size, dims)
                         : cube_offsets(shape->size, dims, shape->region == VXC_REGION_CUBE);
    for (int64_t i = 0; i < offsets.rows * dims; i++)
        offsets.values[i] = (listed ? shape->offsets[i] : offsets.values[i]) * shape->dilation[i % dims] -
                            shape->padding[i % dims];
    return offsets;
}

/* row + sign * off(j), for each row and then each j. */
static matrix neighbours(matrix rows, const vxc_kernel_shape *shape, const int32_t *unit, int sign) {
    matrix offsets = oracle_offsets(shape, (int)rows.cols - 1),
           all = zeros(rows.rows * offsets.rows, rows.cols);
    for (int64_t i = 0; i < all.rows; i++) {
        const double *from = row_of(rows, i / offsets.rows), *offset = row_of(offsets, i % offsets.rows);
        double *to = row_of(all, i);
        to[0] = from[0];
        for (int axis = 0; axis < offsets.cols; axis++)
            to[1 + axis] = from[1 + axis] + sign * offset[axis] * unit[axis];
    }
    return all;
}

static double round_down(double x, int32_t unit) { return floor(x / unit) * unit; }

oracle_set oracle_stride(oracle_set in, const int32_t *stride) {
    oracle_set out = in;
    matrix cells = columns(in.rows, 0, in.rows.cols);
    for (int axis = 0; axis < dims_of(in); axis++) {
        out.stride[axis] *= stride[axis];
        for (int64_t r = 0; r < cells.rows; r++)
            row_of(cells, r)[1 + axis] = round_down(row_of(cells, r)[1 + axis], out.stride[axis]);
    }
    out.rows = oracle_unique(cells, NULL);
    return out;
}

/* With bounds, the window of a cell must lie within the padded input grid. */
static bool is_output_cell(double cell, const vxc_kernel_shape *shape, int axis) {
    double end = cell * shape->stride[axis] + (shape->size[axis] - 1.0) * shape->dilation[axis];
    return cell == floor(cell) &&
           (!shape->extent[axis] || (cell >= 0 && end < shape->extent[axis] + 2.0 * shape->padding[axis]));
}

oracle_set oracle_expand(oracle_set in, const vxc_kernel_shape *shape) {
    oracle_set out = in;
    for (int axis = 0; axis < dims_of(in); axis++) out.stride[axis] *= shape->stride[axis];
    matrix all = neighbours(in.rows, shape, in.stride, -1), kept = {0, all.cols, all.values};
    for (int64_t r = 0; r < all.rows; r++) {
        const double *row = row_of(all, r);
        int axis = 0;
        while (axis < dims_of(in) && is_output_cell(row[1 + axis] / out.stride[axis], shape, axis)) axis++;
        if (axis == dims_of(in)) append_row(&kept, row);
    }
    out.rows = oracle_unique(kept, NULL);
    return out;
}

static oracle_set at_finer_stride(oracle_set set, const vxc_kernel_shape *shape) {
    for (int axis = 0; axis < dims_of(set); axis++) set.stride[axis] /= shape->stride[axis];
    return set;
}

oracle_set oracle_generate(oracle_set in, const vxc_kernel_shape *shape) {
    oracle_set out = at_finer_stride(in, shape);
    out.rows = oracle_unique(neighbours(in.rows, shape, out.stride, 1), NULL);
    return out;
}

matrix oracle_kmap(oracle_set in, matrix out, const vxc_kernel_shape *shape, bool transposed) {
    oracle_set finer = transposed ? at_finer_stride(in, shape) : in;
    matrix found = oracle_find(in.rows, neighbours(out, shape, finer.stride, transposed ? -1 : 1));
    return (matrix){out.rows, oracle_offsets(shape, dims_of(in)).rows, found.values};
}

matrix oracle_repeated(matrix kmap, const matrix *in, const matrix *out) {
    matrix sources = filled(out ? out->rows : kmap.rows, kmap.cols, -1);
    matrix firsts =
        in ? oracle_find(*in, (matrix){.values = kmap.values, .rows = kmap.rows * kmap.cols, .cols = 1})
           : kmap;
    for (int64_t row = 0; row < sources.rows; row++) {
        int64_t voxel = out ? (int64_t)out->values[row] : row;
        bool may_read_itself = in && in == out;
        for (int64_t j = 0; j < kmap.cols; j++) {
            int64_t pair = voxel * kmap.cols + j;
            bool is_centre = may_read_itself && kmap.values[pair] == (double)voxel;
            sources.values[row * kmap.cols + j] = is_centre ? (double)row : firsts.values[pair];
            may_read_itself = may_read_itself && !is_centre;
        }
    }
    return sources;
}

matrix oracle_conv(matrix kmap, matrix in, matrix weights) {
    matrix out = zeros(kmap.rows, weights.cols);
    /* Offset by offset, so that its weights stay in the cache. */
    for (int64_t j = 0; j < kmap.cols; j++) {
        for (int64_t u = 0; u < kmap.rows; u++) {
            int64_t source = (int64_t)row_of(kmap, u)[j];
            double *restrict sums = row_of(out, u);
            for (int64_t ci = 0; source >= 0 && ci < in.cols; ci++) {
                const double x = row_of(in, source)[ci], *restrict w = row_of(weights, j * in.cols + ci);
                for (int64_t co = 0; co < out.cols; co++) sums[co] += x * w[co];
            }
        }
    }
    return out;
}

static double combine(vxc_reduction reduction, double so_far, double x) {
    if (reduction == VXC_REDUCE_FIRST) return so_far;
    if (reduction == VXC_REDUCE_MAX) return isnan(x) || x > so_far ? x : so_far;
    return so_far + x;
}

matrix oracle_reduce(matrix map, int64_t rows, vxc_reduction reduction, matrix in) {
    matrix out = zeros(rows, in.cols), counts = zeros(rows, 1);
    for (int64_t i = 0; i < in.rows; i++) {
        int64_t r = (int64_t)map.values[i];
        if (r < 0) continue;
        for (int64_t c = 0; c < in.cols; c++) {
            double x = row_of(in, i)[c], *result = row_of(out, r) + c;
            *result = counts.values[r] == 0 ? x : combine(reduction, *result, x);
        }
        counts.values[r]++;
    }
    for (int64_t i = 0; reduction == VXC_REDUCE_MEAN && i < rows * in.cols; i++)
        out.values[i] /= fmax(counts.values[i / in.cols], 1);
    return out;
}

oracle_voxels oracle_voxelize(matrix points, matrix batch, int dims, const vxc_voxel_grid *grid,
                              const int32_t *stride) {
    oracle_voxels result = {.map = filled(points.rows, 1, -1)};
    matrix cells = zeros(points.rows, 1 + dims), went;
    cells.rows = 0;
    for (int64_t i = 0; i < points.rows; i++) {
        double cell[1 + VXC_MAX_DIMS] = {batch.values[i]};
        bool finite = true, inside = true;
        for (int axis = 0; axis < dims; axis++) {
            double p = row_of(points, i)[axis];
            finite = finite && isfinite(p);
            inside = inside && p >= grid->lower[axis] && p < grid->upper[axis];
            cell[1 + axis] = round_down(floor((p - grid->origin[axis]) / grid->size[axis]), stride[axis]);
        }
        result.non_finite += !finite;
        result.cropped += finite && !inside;
        if (!finite || !inside) continue;
        result.map.values[i] = (double)cells.rows;
        append_row(&cells, cell);
    }
    result.rows = oracle_unique(cells, &went);
    for (double *to = result.map.values; to < result.map.values + points.rows; to++)
        if (*to >= 0) *to = went.values[(int64_t)*to];
    return result;
}
