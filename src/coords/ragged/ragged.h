/* What the calls on sets do with ragged rows. Each takes arguments that have been checked. */
#ifndef VXC_COORDS_RAGGED_RAGGED_H
#define VXC_COORDS_RAGGED_RAGGED_H

#include "coords/rowmap/rowmap.h"

static inline vxc_segments vxc_ragged_segments(const vxc_coords *set) {
    return (vxc_segments){.entries = vxc_set_rows(set), .starts = set->starts, .count = set->info.batch_size};
}

/* For other operators that make ragged rows. The first gives empty ones. After the second the caller's
 * kernels must write their state and their starts, and vxc_set_finish() follows. */
vxc_status vxc_ragged_new(vxc_context *ctx, int64_t segments, int64_t capacity, vxc_coords **out);
vxc_status vxc_ragged_allocate(vxc_coords *set, int64_t bound);

/* vxc_coords_read(), for a set whose bound is not 0. */
vxc_status vxc_ragged_read(const vxc_coords *set, const vxc_tensor *out);

/* vxc_rowmap_batch(). */
vxc_status vxc_ragged_rowmap(vxc_coords *set, vxc_rowmap **out);

/* vxc_coords_prune(). */
vxc_status vxc_ragged_prune(vxc_coords *parent, const vxc_tensor *mask, int64_t capacity, vxc_coords **out,
                            vxc_rowmap **out_map);

#endif
