/* Moving features along a row map, such as from points to their voxels. */
#ifndef VOXCONV_ROWMAP_H
#define VOXCONV_ROWMAP_H

#include "coords.h"

VXC_API void vxc_rowmap_release(vxc_rowmap *map);

/* Writes each item's row, or -1 for none, to `out`, VXC_I32 [N, 1]. */
VXC_API vxc_status vxc_rowmap_read(const vxc_rowmap *map, const vxc_tensor *out);

typedef enum vxc_reduction {
    VXC_REDUCE_FIRST = 0,
    VXC_REDUCE_SUM = 1,
    VXC_REDUCE_MEAN = 2,
    VXC_REDUCE_MAX = 3 /* NaN wins */
} vxc_reduction;

/* out[r] = the reduction of the rows of `in` whose item goes to r, or 0 if there is none. `in` has a row for
 * each item. Both have one floating type; 16-bit types are summed in fp32. The order of a sum is fixed. */
VXC_API vxc_status vxc_reduce(vxc_context *ctx, vxc_rowmap *map, vxc_reduction reduction,
                              const vxc_tensor *in, const vxc_tensor *out);

#endif
