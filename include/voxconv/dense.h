/* Between sparse and dense tensors. */
#ifndef VOXCONV_DENSE_H
#define VOXCONV_DENSE_H

#include "coords.h"

/* A dense array [B, C, X1..XD] is passed as a tensor [B * C, X1 * ... * XD], the last axis fastest. Its cell
 * (i1..iD) lies at the coordinates origin + i * step. */
typedef struct vxc_dense_grid {
    size_t struct_size;
    int32_t batch_size;           /* B */
    int32_t extent[VXC_MAX_DIMS]; /* X; may be 0. Their product is at most INT32_MAX. */
    int32_t origin[VXC_MAX_DIMS];
    int32_t step[VXC_MAX_DIMS]; /* usually the set's tensor stride */
} vxc_dense_grid;

#define VXC_DENSE_GRID_INIT                                                                                  \
    { sizeof(vxc_dense_grid), 1, {0}, {0}, VXC_EVERY_AXIS(1) }

/* Writes the rows of `in` to their cells of `dense`, and 0 to all other cells. Both have one floating type.
 * A row that is at no cell of the grid is VXC_ERR_RANGE: from this call on the CPU, and on a GPU from the
 * next vxc_context_synchronize(). The other rows are written all the same, and the set stays usable. This and
 * the next call are each other's gradient. */
VXC_API vxc_status vxc_to_dense(vxc_context *ctx, const vxc_coords *set, const vxc_dense_grid *grid,
                                const vxc_tensor *in, const vxc_tensor *dense);

/* Reads the cell of each row of `set`, with the same rule for a row that has none, which gets 0. */
VXC_API vxc_status vxc_from_dense(vxc_context *ctx, const vxc_coords *set, const vxc_dense_grid *grid,
                                  const vxc_tensor *dense, const vxc_tensor *out);

/* The cells in which some channel is not 0, or with a NULL `dense` all cells, in the order of the array. The
 * set's tensor stride is grid->step, of which grid->origin must be a multiple. It takes memory for every
 * cell, of which there may be VXC_MAX_ROWS. `capacity` is as in vxc_coords_options. */
VXC_API vxc_status vxc_coords_from_dense(vxc_manager *manager, const vxc_dense_grid *grid,
                                         const vxc_tensor *dense, int64_t capacity, vxc_coords **out);

#endif
