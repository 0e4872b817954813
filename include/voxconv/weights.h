/* Weights saved by other libraries. */
#ifndef VOXCONV_WEIGHTS_H
#define VOXCONV_WEIGHTS_H

#include "kmap.h"

/* The order of a saved array's elements, last index fastest; k0 is the first spatial axis. MinkowskiEngine's
 * order is our own. An spconv 2.1 checkpoint can mix two layouts, so go by each tensor's shape. */
typedef enum vxc_weight_layout {
    VXC_LAYOUT_SPCONV_KRSC = 0, /* [Cout, k0, k1, k2, Cin]: 2.2 and later, and 2.1's default */
    VXC_LAYOUT_SPCONV_RSKC = 1, /* [k0, k1, k2, Cout, Cin]: 2.0, and 2.1's native algorithm */
    VXC_LAYOUT_SPCONV_RSCK = 2, /* [k0, k1, k2, Cin, Cout]: 1.x */
    VXC_LAYOUT_TORCHSPARSE = 3, /* [K, Cin, Cout]; the first axis is fastest for odd K, the last for even K */
    VXC_LAYOUT_TORCH = 4        /* PyTorch's ConvNd [Cout, Cin, k0, k1, k2], and Linear [Cout, Cin] */
} vxc_weight_layout;

/* Writes `saved` to `out`, [K * Cin, Cout], for a cube or padded `shape` of `dims` axes. `saved` has as many
 * elements, which are read row by row, so its own shape is free. The floating types may differ. spconv reads
 * a layer of size 1 and stride 1 as [Cin, Cout] whatever its shape says, and so does this. */
VXC_API vxc_status vxc_weights_import(vxc_context *ctx, vxc_weight_layout layout,
                                      const vxc_kernel_shape *shape, int32_t dims, const vxc_tensor *saved,
                                      const vxc_tensor *out);

#endif
