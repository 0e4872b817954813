/* Twins of row maps and of the sets that come with them, and the operators that run along them. */
#ifndef VOXCONV_TESTS_ROWMAPS_H
#define VOXCONV_TESTS_ROWMAPS_H

#include "support/shapes.h"

typedef struct twin_rowmap {
    vxc_rowmap *handle;
    matrix targets, weights; /* a row for each item; no weights unless the map is weighted */
    int64_t rows;
    int64_t item_room, row_room; /* the rows of a tensor on each side */
} twin_rowmap;

/* The points of vxc_voxelize(), with values that `dtype` holds exactly. */
typedef struct point_cloud {
    matrix points, batch;
    vxc_dtype dtype;
    const vxc_voxel_grid *grid; /* may be NULL for a weighted map */
} point_cloud;

/* As make_set(), with a capacity above the count, which a GPU's host does not know. */
twin_set make_roomy_set(vxc_manager *manager, oracle_set rows);
twin_set make_pruned_set(twin_set set, matrix mask, twin_rowmap *map);
twin_set make_union_set(const twin_set *sets, int count);

/* `like` gives the batch size and the tensor stride. */
twin_set make_splat_set(point_cloud cloud, oracle_set like, twin_rowmap *map);

twin_rowmap rowmap_by_index(matrix index, int64_t rows);
twin_rowmap rowmap_by_batch(twin_set set);
twin_rowmap rowmap_by_match(twin_set items, twin_set set);
twin_rowmap rowmap_by_rows(matrix rows, twin_set set);
twin_rowmap rowmap_by_points(point_cloud cloud, twin_set set, bool interpolate);

/* Each runs the library on padded, misaligned tensors, and asserts that it writes the live rows only. */
matrix gather_along(twin_rowmap map, matrix in, vxc_dtype dtype);
matrix reduce_along(twin_rowmap map, vxc_reduction reduction, matrix in, vxc_dtype dtype);
matrix reduce_backward_along(twin_rowmap map, vxc_reduction reduction, matrix in, matrix grad_out,
                             vxc_dtype dtype);

/* The oracle of vxc_gather(). */
matrix expected_gather(twin_rowmap map, matrix in);

typedef struct combine_operand {
    matrix features;
    const twin_rowmap *map; /* may be NULL */
} combine_operand;

typedef struct combine_results {
    matrix out, grads[2];
} combine_results;

/* Runs vxc_combine() and its backward. `set` may be NULL. */
combine_results combine_along(const twin_set *set, vxc_combination combination,
                              const combine_operand operands[2], matrix grad_out, vxc_dtype dtype);

#endif
