/* Row maps, and moving features along them.
 *
 * A row map sends each of its items to a row, or to none. vxc_gather() copies rows to their items, and
 * vxc_reduce() merges items into their rows. That pair, on one map or another, is each of these:
 *
 *   map                       vxc_gather()              vxc_reduce()
 *   vxc_voxelize()            voxels to points (slice)  points to voxels
 *   vxc_rowmap_batch()        broadcast                 global pooling
 *   vxc_coords_prune()        pruning                   its gradient
 *   vxc_rowmap_interpolate()  interpolation             its gradient
 *   vxc_coords_splat()        its gradient              splatting
 *
 * A map keeps its sets alive. It is not cached: keep it to use it again. */
#ifndef VOXCONV_ROWMAP_H
#define VOXCONV_ROWMAP_H

#include "coords.h"

/* Item i goes to row index[i] of `rows` rows, or to none if that is negative or not below `rows`.
 * `index` is VXC_I32 [N, 1], and is copied. */
VXC_API vxc_status vxc_rowmap_create(vxc_context *ctx, const vxc_tensor *index, int64_t rows,
                                     vxc_rowmap **out);

/* Each row of `set` goes to its batch index. The other side has a row for every batch item, in order. */
VXC_API vxc_status vxc_rowmap_batch(vxc_coords *set, vxc_rowmap **out);

/* Each row of `items` goes to the row of `set` with the same coordinates, if any. One manager has both. */
VXC_API vxc_status vxc_rowmap_match(vxc_coords *items, vxc_coords *set, vxc_rowmap **out);

/* The same for the caller's `rows`, VXC_I32 [N, 1 + D], which may hold any values. */
VXC_API vxc_status vxc_rowmap_find(const vxc_tensor *rows, vxc_coords *set, vxc_rowmap **out);

/* Each point goes to the row of `set` that holds it, if any, by the rule of vxc_voxelize() at the set's
 * tensor stride. `points`, `batch` and `grid` are as there. */
VXC_API vxc_status vxc_rowmap_locate(const vxc_tensor *points, const vxc_tensor *batch,
                                     const vxc_voxel_grid *grid, vxc_coords *set, vxc_rowmap **out);

/* The next two make weighted maps, in which a point goes to the 2^D corners around it. With q = (p - origin)
 * / size and tensor stride t, the corners are c = floor(q / t) * t + {0, t} on each axis, the first axis
 * fastest, and a corner's weight is the product of 1 - |q - c| / t. Absent corners count as 0, and the rest
 * are not scaled up. A point that is cropped or not finite has no corners. `grid` may be NULL for q = p. */
VXC_API vxc_status vxc_rowmap_interpolate(const vxc_tensor *points, const vxc_tensor *batch,
                                          const vxc_voxel_grid *grid, vxc_coords *set, vxc_rowmap **out);

/* Makes the set of all corners, even those of weight 0, by first occurrence in (point, corner). `map`
 * may be NULL. */
VXC_API vxc_status vxc_coords_splat(vxc_manager *manager, const vxc_tensor *points, const vxc_tensor *batch,
                                    const vxc_voxel_grid *grid, const vxc_coords_options *options,
                                    vxc_coords **out, vxc_rowmap **map);

VXC_API void vxc_rowmap_release(vxc_rowmap *map);

/* Writes each item's row, or -1 for none, to `out`, VXC_I32 [N, 1]; for a weighted map [N, 2^D]. */
VXC_API vxc_status vxc_rowmap_read(const vxc_rowmap *map, const vxc_tensor *out);

/* Lists the items row by row: those of row r are items[starts[r]] up to before items[starts[r + 1]],
 * ascending, and those with no row come last. On vxc_rowmap_batch() this splits a set by batch item. `items`
 * is VXC_I32 [N, 1] and `starts` VXC_I32 [rows + 1, 1]. Not for a weighted map. */
VXC_API vxc_status vxc_rowmap_group(vxc_rowmap *map, const vxc_tensor *items, const vxc_tensor *starts);

/* In the calls below all features have one floating type, and 16-bit types are summed in fp32, in a fixed
 * order. */

/* out[i] = in[the row of item i], or 0 if it has none; on a weighted map, the weighted sum of its rows.
 * The gradient is vxc_reduce() with VXC_REDUCE_SUM. */
VXC_API vxc_status vxc_gather(vxc_context *ctx, const vxc_rowmap *map, const vxc_tensor *in,
                              const vxc_tensor *out);

typedef enum vxc_reduction {
    VXC_REDUCE_FIRST = 0,
    VXC_REDUCE_SUM = 1,
    VXC_REDUCE_MEAN = 2,
    VXC_REDUCE_MAX = 3 /* NaN wins */
} vxc_reduction;

/* out[r] = the reduction of the rows of `in` whose item goes to r, or 0 if there is none. `in` has a row for
 * each item. A weighted map takes VXC_REDUCE_SUM only. */
VXC_API vxc_status vxc_reduce(vxc_context *ctx, vxc_rowmap *map, vxc_reduction reduction,
                              const vxc_tensor *in, const vxc_tensor *out);

/* A maximum's gradient goes to the first item that has it. Only that case reads `in`; the others accept NULL.
 */
VXC_API vxc_status vxc_reduce_backward(vxc_context *ctx, vxc_rowmap *map, vxc_reduction reduction,
                                       const vxc_tensor *in, const vxc_tensor *grad_out,
                                       const vxc_tensor *grad_in);

#endif
