/* Checks of tensor arguments. Each message names the argument. */
#ifndef VXC_CORE_TENSOR_H
#define VXC_CORE_TENSOR_H

#include "core/memory.h"
#include "voxconv/tensor.h"

VXC_BEGIN_C

/* Sets of types. */
enum {
    VXC_POINT_TYPES = 1 << VXC_F32 | 1 << VXC_F64,
    VXC_FLOAT_TYPES = VXC_POINT_TYPES | 1 << VXC_F16 | 1 << VXC_BF16,
    VXC_INDEX_TYPE = 1 << VXC_I32,
    VXC_ALL_TYPES = VXC_FLOAT_TYPES | VXC_INDEX_TYPE | 1 << VXC_U8
};

/* Stands for any number of rows or channels. */
#define VXC_ANY INT64_C(-1)

VXC_INLINE int32_t vxc_element_size(vxc_dtype dtype) {
    if (dtype == VXC_F16 || dtype == VXC_BF16) return 2;
    if (dtype == VXC_F64) return 8;
    return dtype == VXC_U8 ? 1 : 4;
}

VXC_INLINE char *vxc_address(const vxc_tensor *tensor, int64_t row, int64_t channel) {
    return (char *)tensor->data + (row * tensor->stride + channel) * vxc_element_size(tensor->dtype);
}

VXC_INLINE int32_t *vxc_int_row(const vxc_tensor *tensor, int64_t row) {
    return (int32_t *)tensor->data + row * tensor->stride;
}

static inline vxc_tensor vxc_row_range(vxc_tensor tensor, int64_t first, int64_t count) {
    tensor.data = vxc_address(&tensor, first, 0);
    tensor.rows = count;
    return tensor;
}

VXC_INLINE bool vxc_is_empty(const vxc_tensor *tensor) { return !tensor->rows || !tensor->channels; }

const char *vxc_dtype_name(vxc_dtype dtype);

/* Checks that the view is sound, reachable from the context's device, of one of `types`, and of that shape.
 */
vxc_status vxc_check_tensor(const vxc_context *ctx, const char *name, const vxc_tensor *tensor, int32_t types,
                            int64_t rows, int64_t channels);

/* As above, with the type of `model`, which has been checked. */
vxc_status vxc_check_like(const vxc_context *ctx, const char *name, const vxc_tensor *tensor,
                          const char *model_name, const vxc_tensor *model, int64_t rows, int64_t channels);

/* Checks a VXC_I32 tensor. With no rows it may have any number of columns. */
static inline vxc_status vxc_check_index_table(const vxc_context *ctx, const char *name,
                                               const vxc_tensor *tensor, int64_t rows, int64_t columns) {
    return vxc_check_tensor(ctx, name, tensor, VXC_INDEX_TYPE, rows,
                            tensor && tensor->rows ? columns : VXC_ANY);
}

/* Refuses an output that shares elements with `other`, which may be NULL. With `in_place` they may be the
 * very same view. */
vxc_status vxc_check_apart(const char *out_name, const vxc_tensor *out, const char *other_name,
                           const vxc_tensor *other, bool in_place);

/* Adds a packed tensor to a layout. */
void vxc_layout_tensor(vxc_layout *layout, vxc_tensor *tensor, int64_t rows, int64_t channels,
                       vxc_dtype dtype);

VXC_END_C

#endif
