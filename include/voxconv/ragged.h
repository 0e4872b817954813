/* Ragged rows: rows that have no coordinates and lie in consecutive segments, such as the samples of rays.
 *
 * They are a vxc_coords with no spatial axes and no manager, whose batch items are the segments. So they have
 * a set's capacity, count and faults, and these calls take them:
 *
 *   vxc_coords_count()     the number of rows
 *   vxc_coords_get_info()  `dims` is 0, and `batch_size` is the number of segments
 *   vxc_coords_read()      each row's segment, as VXC_I32 [rows, 1]
 *   vxc_coords_prune()     ragged rows with the same segments, some of them shorter
 *   vxc_rowmap_batch()     the map from rows to segments, for vxc_reduce(), vxc_gather() and norms
 *   vxc_coords_retain(), vxc_coords_release(), and every operator whose `set` may be NULL
 *
 * A call that needs coordinates gives VXC_ERR_INVALID. */
#ifndef VOXCONV_RAGGED_H
#define VOXCONV_RAGGED_H

#include "coords.h"

/* Segment s gets lengths[s] rows, after those of segment s - 1. `lengths` is VXC_I32 [segments, 1], on the
 * context's device, and is not kept. Does not wait.
 *
 * `capacity` is the most rows allowed, so 0 allows none. It takes no memory here: with no bound to give, pass
 * VXC_MAX_ROWS and call vxc_coords_count() before any other use.
 *
 * More rows than the capacity are the fault VXC_ERR_OVERFLOW. A negative length, and more rows than
 * VXC_MAX_ROWS, are the fault VXC_ERR_RANGE. After a fault every segment is empty. */
VXC_API vxc_status vxc_ragged_create(vxc_context *ctx, const vxc_tensor *lengths, int64_t capacity,
                                     vxc_coords **out);

/* Writes each segment's first row, and then the count, to `starts`, VXC_I32 [segments + 1, 1], on the
 * context's device. Segment s is the rows from starts[s] up to before starts[s + 1]. Does not wait. */
VXC_API vxc_status vxc_ragged_starts(const vxc_coords *set, const vxc_tensor *starts);

#endif
