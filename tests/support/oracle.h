/* The documented rules, computed on the host in float64 by the plainest means. The library's backends share
 * their per-element code and so their mistakes; this shares none, and looks rows up by sorting. */
#ifndef VOXCONV_TESTS_ORACLE_H
#define VOXCONV_TESTS_ORACLE_H

#include "support/matrix.h"

typedef struct oracle_set {
    matrix rows; /* [N, 1 + D] */
    int32_t batch_size;
    int32_t stride[VXC_MAX_DIMS];
} oracle_set;

static inline int dims_of(oracle_set set) { return (int)set.rows.cols - 1; }

/* At tensor stride 1, with as many batch items as the rows need. */
oracle_set set_of(matrix rows);

/* Keeps first occurrences. `map`, which may be NULL, receives where each row went. */
matrix oracle_unique(matrix rows, matrix *map);

/* The index in `rows` of each row of `queries`, or -1. */
matrix oracle_find(matrix rows, matrix queries);

/* [K, D], times the dilation and less the padding, in units of the finer side's tensor stride. */
matrix oracle_offsets(const vxc_kernel_shape *shape, int dims);

oracle_set oracle_stride(oracle_set in, const int32_t *stride);
oracle_set oracle_expand(oracle_set in, const vxc_kernel_shape *shape);
oracle_set oracle_generate(oracle_set in, const vxc_kernel_shape *shape);

/* The input row, or -1, of each (row of `out`, offset). */
matrix oracle_kmap(oracle_set in, matrix out, const vxc_kernel_shape *shape, bool transposed);

/* A kernel map between rows that repeat its voxels. `in` and `out` have each row's voxel, or are NULL. If
 * they are one, `kmap` is from a set onto itself. */
matrix oracle_repeated(matrix kmap, const matrix *in, const matrix *out);

/* `weights` is [K * Cin, Cout]. */
matrix oracle_conv(matrix kmap, matrix in, matrix weights);

/* `map` sends each row of `in` to one of `rows` rows, or to -1. */
matrix oracle_reduce(matrix map, int64_t rows, vxc_reduction reduction, matrix in);

typedef struct oracle_voxels {
    matrix rows, map;
    int64_t non_finite, cropped;
} oracle_voxels;

/* `batch` is [N, 1]. */
oracle_voxels oracle_voxelize(matrix points, matrix batch, int dims, const vxc_voxel_grid *grid,
                              const int32_t *stride);

#endif
