#ifndef VXC_KERNELS_REDUCE_H
#define VXC_KERNELS_REDUCE_H

#include "coords/segments.h"
#include "core/tensor.h"
#include "voxconv/rowmap.h"

/* Reduces the rows of `in` in each segment into `rows` of `out`. There is at least one row and one channel.
 */
vxc_status vxc_reduce_segments(vxc_context *ctx, const vxc_segments *segments, vxc_reduction reduction,
                               const vxc_tensor *in, vxc_rows rows, const vxc_tensor *out);

#endif
