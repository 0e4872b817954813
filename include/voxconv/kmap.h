/* Kernel shapes, the sets that they reach, and kernel maps. */
#ifndef VOXCONV_KMAP_H
#define VOXCONV_KMAP_H

#include "coords.h"

#define VXC_MAX_VOLUME 32768 /* offsets in a kernel */

/* The offsets off(j) of a kernel, in MinkowskiEngine's order. Each is multiplied by the dilation and by the
 * input's tensor stride (over `stride` in a transposed layer), and must then fit in int32. */
typedef enum vxc_region {
    /* The first axis runs fastest. An odd size k covers -(k-1)/2..(k-1)/2, an even one 0..k-1. */
    VXC_REGION_CUBE = 0,
    /* Odd sizes. The centre, then axis by axis +1..+r and -r..-1. */
    VXC_REGION_CROSS = 1,
    /* The caller's `offsets`; `size` is ignored. */
    VXC_REGION_LIST = 2,
    /* A cube from -padding, as in spconv and PyTorch: cell o reads cell o * stride - padding + j * dilation.
     * The padding is not multiplied by the dilation. */
    VXC_REGION_PADDED = 3
} vxc_region;

typedef struct vxc_kernel_shape {
    size_t struct_size;
    vxc_region region;
    int32_t size[VXC_MAX_DIMS];
    int32_t stride[VXC_MAX_DIMS];
    int32_t dilation[VXC_MAX_DIMS];
    int64_t offset_count;
    const int32_t *offsets; /* host memory, [offset_count, D]; copied */
    /* These two must be 0 except with VXC_REGION_PADDED. `extent` is the input grid's size in cells, from
     * coordinate 0, or 0 on an axis with no bounds. It limits what vxc_coords_expand() gives to the output
     * grid, and has no effect on a map or on vxc_coords_generate(). */
    int32_t padding[VXC_MAX_DIMS];
    int32_t extent[VXC_MAX_DIMS];
} vxc_kernel_shape;

#define VXC_KERNEL_SHAPE_INIT(size, stride)                                                                  \
    {                                                                                                        \
        sizeof(vxc_kernel_shape), VXC_REGION_CUBE, VXC_EVERY_AXIS((int32_t)(size)),                          \
            VXC_EVERY_AXIS((int32_t)(stride)), VXC_EVERY_AXIS(1), 0, NULL, {0}, {                            \
            0                                                                                                \
        }                                                                                                    \
    }

/* Writes the D sizes of a VXC_REGION_PADDED layer's output grid, which are the next layer's `extent`:
 * floor((extent + 2 * padding - dilation * (size - 1) - 1) / stride) + 1, or 0 on an axis with no bounds.
 * A window that does not fit the padded grid is an error. */
VXC_API vxc_status vxc_kernel_output_extent(const vxc_kernel_shape *shape, int32_t dims, int32_t *extent);

/* The next two are cached, take `capacity` as in vxc_coords_options, and order their rows by first occurrence
 * in (input row, offset). The default capacity multiplies along a chain of them whose counts are not
 * fetched. */

/* Every output of a convolution that reads some row x of `set`: the x - off(j) that are multiples of the
 * output's tensor stride, which is the set's times shape->stride. With VXC_REGION_PADDED this is spconv's
 * rule, and its inverse convolution is vxc_kmap_create_transposed() back onto `set` with the same shape. */
VXC_API vxc_status vxc_coords_expand(vxc_coords *set, const vxc_kernel_shape *shape, int64_t capacity,
                                     vxc_coords **out);

/* Every output of a transposed convolution: all x + off(j), at the set's tensor stride over shape->stride. */
VXC_API vxc_status vxc_coords_generate(vxc_coords *set, const vxc_kernel_shape *shape, int64_t capacity,
                                       vxc_coords **out);

/* For each output row and offset, the input row to read, if any. It keeps both sets alive. */
typedef struct vxc_kmap vxc_kmap;

/* Output u reads input u + off(j). `out_set` is any set of the same manager: `in_set` itself at stride 1, the
 * result of vxc_coords_stride() or vxc_coords_expand(), or the caller's own. Cached: asking again is free. */
VXC_API vxc_status vxc_kmap_create(vxc_coords *in_set, vxc_coords *out_set, const vxc_kernel_shape *shape,
                                   vxc_kmap **out);

/* Input x adds to output x + off(j). The input's tensor stride must be a multiple of shape->stride. `out_set`
 * is usually the set that `in_set` was strided from, or the result of vxc_coords_generate(). Cached. */
VXC_API vxc_status vxc_kmap_create_transposed(vxc_coords *in_set, vxc_coords *out_set,
                                              const vxc_kernel_shape *shape, vxc_kmap **out);

VXC_API void vxc_kmap_release(vxc_kmap *map);

/* K, the number of offsets. */
VXC_API int64_t vxc_kmap_volume(const vxc_kmap *map);

/* Counts the (output row, offset) pairs that have an input. Waits the first time. */
VXC_API vxc_status vxc_kmap_count(vxc_kmap *map, int64_t *pairs);

/* Writes the input row of each (output row, offset), or -1, to `out`, VXC_I32 [output rows, K]. */
VXC_API vxc_status vxc_kmap_read(const vxc_kmap *map, const vxc_tensor *out);

#endif
