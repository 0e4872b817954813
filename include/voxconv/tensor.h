/* Borrowed matrix views, and the memory calls that let a program do without any CUDA header. */
#ifndef VOXCONV_TENSOR_H
#define VOXCONV_TENSOR_H

#include "context.h"

typedef enum vxc_dtype {
    VXC_F32 = 0,
    VXC_F64 = 1,
    VXC_F16 = 2,
    VXC_BF16 = 3,
    VXC_I32 = 4,
    VXC_U8 = 5
} vxc_dtype;

/* Element (r, c) is data[r * stride + c], in memory that the context's device can reach. `data` needs only
 * the alignment of one element, and may be NULL when there are no rows or no channels. An output may share a
 * buffer with an input, as other columns of it, but not its elements unless the call says so. */
typedef struct vxc_tensor {
    void *data;
    int64_t rows;
    int64_t channels;
    int64_t stride; /* in elements; at least `channels` when there are two rows or more */
    vxc_dtype dtype;
} vxc_tensor;

/* Bytes in one element, or 0 for an unknown type. */
VXC_API size_t vxc_dtype_size(vxc_dtype dtype);

/* A view of packed rows. No call writes to its inputs, so their data may be const. */
static inline vxc_tensor vxc_tensor_view(const void *data, int64_t rows, int64_t channels, vxc_dtype dtype) {
    vxc_tensor view = {(void *)(uintptr_t)data, rows, channels, channels, dtype};
    return view;
}

/* A view of `count` of a tensor's columns, from column `first`. */
static inline vxc_tensor vxc_tensor_columns(vxc_tensor tensor, int64_t first, int64_t count) {
    if (tensor.data) tensor.data = (char *)tensor.data + first * (int64_t)vxc_dtype_size(tensor.dtype);
    tensor.channels = count;
    return tensor;
}

/* Takes packed, uninitialised rows from the context's allocator. With no elements, out->data is NULL. */
VXC_API vxc_status vxc_tensor_alloc(vxc_context *ctx, int64_t rows, int64_t channels, vxc_dtype dtype,
                                    vxc_tensor *out);

/* Returns the memory of vxc_tensor_alloc(), found by tensor->data, and clears the view. Any other view is
 * left alone. A context frees what remains when it goes. */
VXC_API void vxc_tensor_free(vxc_context *ctx, vxc_tensor *tensor);

/* Fills `tensor` from packed host rows of its type. Waits, so `host` is free on return. */
VXC_API vxc_status vxc_tensor_upload(vxc_context *ctx, const void *host, const vxc_tensor *tensor);

/* Copies `tensor` to packed host rows. Waits, and reports faults, like vxc_context_synchronize(). */
VXC_API vxc_status vxc_tensor_download(vxc_context *ctx, const vxc_tensor *tensor, void *host);

/* Copies between two views of one shape, converting between floating types (to nearest, ties to even). */
VXC_API vxc_status vxc_tensor_copy(vxc_context *ctx, const vxc_tensor *in, const vxc_tensor *out);

#endif
