/* What the calls on sets do with ragged rows. Each takes arguments that have been checked. */
#ifndef VXC_COORDS_RAGGED_RAGGED_H
#define VXC_COORDS_RAGGED_RAGGED_H

#include "coords/rowmap/rowmap.h"

/* vxc_coords_read(), for a set whose bound is not 0. */
vxc_status vxc_ragged_read(const vxc_coords *set, const vxc_tensor *out);

/* vxc_rowmap_batch(). */
vxc_status vxc_ragged_rowmap(vxc_coords *set, vxc_rowmap **out);

/* vxc_coords_prune(). */
vxc_status vxc_ragged_prune(vxc_coords *parent, const vxc_tensor *mask, int64_t capacity, vxc_coords **out,
                            vxc_rowmap **out_map);

#endif
