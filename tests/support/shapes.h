/* Coordinate sets and kernel shapes to test on. */
#ifndef VOXCONV_TESTS_SHAPES_H
#define VOXCONV_TESTS_SHAPES_H

#include "support/twins.h"

/* Three voxels in a row along x, and features for them. A 3x3x3 kernel of ones gives 3, 7, 6. */
#define LINE set_of(MATRIX(4, 0, 0, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0))
#define LINE_FEATURES MATRIX(1, 1, 2, 4)
#define LINE_SUMS MATRIX(1, 3, 7, 6)

/* side^3 voxels from (corner, corner, corner), x fastest. */
oracle_set solid_cube(int side, int corner);

/* Distinct rows in random order that fill about a third of a box around the origin. */
oracle_set random_set(int dims, int64_t rows, int32_t batch_size, const int32_t *stride);

/* The rows of `set`, each moved by up to one step along one axis, without duplicates. */
oracle_set jittered(oracle_set set);

/* A stride or dilation from 1 to 3. It is 1 on most axes of a large D, where rows would otherwise have no
 * neighbours. */
int32_t random_factor(int dims);

/* A shape of any region, with no extent, of at most `max_volume` offsets, with strides and dilations from 1
 * to 3. */
vxc_kernel_shape random_shape(int dims, int64_t max_volume);

/* A layer of that kind on a new random set, which may lie at an end of int32. The map has roughly `entries`
 * entries at most. */
twin_map random_map(int dims, output_rule rule, int64_t entries);

#endif
