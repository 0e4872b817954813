/* Local pooling over a kernel map. Global pooling is vxc_reduce() on vxc_rowmap_batch(). */
#ifndef VOXCONV_POOL_H
#define VOXCONV_POOL_H

#include "kmap.h"
#include "rowmap.h"

/* Applies MinkowskiEngine's rule for pooling windows to `shape`, in place: a cube or cross whose size
 * equals its stride on all D axes becomes the cell 0..size-1, with no dilation. Any other shape stays as it
 * is. */
VXC_API vxc_status vxc_pool_window(vxc_kernel_shape *shape, int32_t dims);

/* out[u] = the reduction of the inputs that are present in u's window, in the order of the offsets, or 0 if
 * none is. So a mean divides by their number, not by K. Pooling transpose is VXC_REDUCE_SUM on a transposed
 * map. Both tensors have one floating type; 16-bit types are summed in fp32. */
VXC_API vxc_status vxc_pool_forward(vxc_context *ctx, vxc_kmap *map, vxc_reduction reduction,
                                    const vxc_tensor *in, const vxc_tensor *out);

/* A maximum's gradient goes to the lowest offset that has it. Only that case reads `in`; the others accept
 * NULL. */
VXC_API vxc_status vxc_pool_backward(vxc_context *ctx, vxc_kmap *map, vxc_reduction reduction,
                                     const vxc_tensor *in, const vxc_tensor *grad_out,
                                     const vxc_tensor *grad_in);

#endif
