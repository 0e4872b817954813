/* A twin is an object of the library together with what the oracle says it must hold. Making one never
 * fetches a count. Twins last until their scope unwinds. */
#ifndef VOXCONV_TESTS_TWINS_H
#define VOXCONV_TESTS_TWINS_H

#include "support/oracle.h"
#include "support/tensors.h"

typedef struct twin_set {
    vxc_manager *manager;
    vxc_coords *handle;
    oracle_set expected;
} twin_set;

typedef struct twin_map {
    vxc_kmap *handle;
    twin_set in, out;
    vxc_kernel_shape shape;
    bool transposed;
} twin_map;

/* Points put into voxels. */
typedef struct twin_voxels {
    twin_set set;
    vxc_rowmap *map;
    oracle_voxels expected;
} twin_voxels;

/* Where a layer's output rows come from. TO_GIVEN and TRANSPOSED_TO_GIVEN take a target. */
typedef enum output_rule {
    TO_STRIDED,
    TO_EXPANDED,
    TO_GIVEN,
    TRANSPOSED_TO_GIVEN,
    TO_GENERATED,
    OUTPUT_RULES
} output_rule;

#define CUBE(size, stride) (&(vxc_kernel_shape)VXC_KERNEL_SHAPE_INIT(size, stride))
#define STRIDE(v) ((const int32_t[VXC_MAX_DIMS])VXC_EVERY_AXIS(v))
#define GRID(size) (&(vxc_voxel_grid)VXC_VOXEL_GRID_INIT(size))

vxc_manager *make_manager(int dims);
vxc_coords_options options_of(oracle_set set);
vxc_coords_info info_of(const vxc_coords *set);

/* A NULL `manager` makes a new one. */
twin_set make_set(vxc_manager *manager, oracle_set rows);
twin_set make_strided(twin_set in, const int32_t *stride);
twin_map make_map(twin_set in, const vxc_kernel_shape *shape, output_rule rule, const twin_set *target);

/* A 3x3x3 map, or its like in other dimensions, from a new set onto itself. */
twin_map make_cube_map(oracle_set rows);

/* `points` is rounded to `dtype` in place. `batch` and `options` may be NULL. */
twin_voxels make_voxels(vxc_manager *manager, matrix points, vxc_dtype dtype, const matrix *batch,
                        const vxc_voxel_grid *grid, const vxc_coords_options *options);

/* The rows of a tensor that goes with the set: its capacity under fx.at_capacity, or else its fetched count.
 */
int64_t tensor_rows(twin_set set);

matrix read_set(twin_set set);
matrix read_map(twin_map map);
matrix read_rowmap(const vxc_rowmap *map, int64_t items);

/* Each compares everything that can be read, in order. assert_map() includes the output set. */
void assert_set(twin_set set);
void assert_map(twin_map map);
void assert_voxels(twin_voxels voxels);

#endif
