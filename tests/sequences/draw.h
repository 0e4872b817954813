/* Random sizes, values, coordinates and kernel shapes, weighted toward the edges. */
#ifndef VOXCONV_SEQUENCES_DRAW_H
#define VOXCONV_SEQUENCES_DRAW_H

#include "sequences/slab.h"

/* The most rows that go into a set, and the most entries of a kernel map. They bound a call's time. */
enum { MOST_CANDIDATES = 3000, MOST_ENTRIES = 20000 };

/* Often 0 or 1, mostly small, and at times several tiles. */
int64_t draw_count(int64_t most);

/* Often 0, and else around the widths that kernels work in, for a tensor of that many rows. */
int64_t draw_channels(int64_t rows);
int64_t draw_width(int64_t most);

vxc_dtype draw_float_type(void);

/* In [-1, 1], and exact in `dtype`. At times most are 0, or many are equal. */
matrix draw_values(int64_t rows, int64_t cols, vxc_dtype dtype);

/* A [1, C] argument of any floating type, or one time in three NULL and no rows. */
const vxc_tensor *maybe_vector(const char *name, int64_t channels, matrix *values);

/* No rows yet, with a batch size and a tensor stride. */
oracle_set draw_lattice(const live_manager *manager);

/* Rows on the lattice of `like`, near the manager's centre or far apart. They may repeat. */
matrix draw_rows(const live_manager *manager, oracle_set like, int64_t count);

/* One time in 20, moves a row out of the batch or off the lattice. */
void damage_rows(matrix rows, oracle_set like);

typedef struct drawn_points {
    matrix points, batch;
    vxc_dtype dtype;
    vxc_voxel_grid grid;
    bool has_batch;
} drawn_points;

vxc_voxel_grid draw_grid(const live_manager *manager);

/* Points in the cells of `rows`, of which some are not finite. */
drawn_points draw_points(matrix rows, oracle_set like, vxc_voxel_grid grid);

/* The arguments for such points. */
typedef struct point_arguments {
    const vxc_tensor *points, *batch;
    const vxc_voxel_grid *grid;
} point_arguments;

point_arguments give_points(const drawn_points *cloud, int dims, bool needs_grid);

/* The rows of `count` corners of each point, which is 1 or 2^D. A dropped point's have this batch index. */
#define NO_CORNER (-0x1p40)
matrix corners_of(const drawn_points *cloud, oracle_set like, int count, matrix *weights);
matrix distinct_corners(matrix corners); /* of the points that have any */

/* A shape for an input of that tensor stride. A transposed one mostly divides it. */
vxc_kernel_shape draw_shape(int dims, const int32_t *tensor_stride, int64_t most_offsets, bool transposed);

/* Describes the shape, and gives a copy that may be spoiled. */
vxc_kernel_shape *shape_argument(const vxc_kernel_shape *shape, int dims);

/* Refuses the call if the shape does not go with that tensor stride. */
void judge_shape(const vxc_kernel_shape *shape, int dims, const int32_t *tensor_stride, bool transposed);

#endif
