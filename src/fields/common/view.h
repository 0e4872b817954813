/* Single elements of matrices of any floating type, for the loops of this library. */
#ifndef VXC_FIELDS_COMMON_VIEW_H
#define VXC_FIELDS_COMMON_VIEW_H

#include "kernels/common/vector.h"

/* Columns come in pairs, which may lie apart. That describes rows, their transpose, and the layout in which a
 * grid hands its features to the fused MLP: all rows of one pair, then all rows of the next. */
typedef struct vxc_view {
    void *data; /* NULL for a matrix that is absent or has no elements */
    int64_t row_stride, pair_stride, odd_stride;
    int32_t first; /* column */
    vxc_dtype dtype;
} vxc_view;

VXC_INLINE int64_t vxc_view_index(const vxc_view *view, int64_t row, int64_t column) {
    column += view->first;
    return row * view->row_stride + (column >> 1) * view->pair_stride + (column & 1) * view->odd_stride;
}

/* Stands for the instance of a generic function that no argument would pick. */
#ifdef __CUDACC__
#define VXC_OF_REAL(function) function<real>
#else
#define VXC_OF_REAL(function) function
#endif

VXC_INLINE float vxc_float_at(const void *data, vxc_dtype dtype, int64_t index) {
    if (dtype == VXC_F32) return ((const float *)data)[index];
    if (dtype == VXC_F64) return (float)((const double *)data)[index];
    return vxc_widen_half(((const uint16_t *)data)[index], dtype == VXC_BF16);
}

VXC_GENERIC real vxc_real_at(const void *data, vxc_dtype dtype, int64_t index) {
    if (dtype == VXC_F64) return (real)((const double *)data)[index];
    return vxc_float_at(data, dtype, index);
}

VXC_INLINE void vxc_set_float_at(void *data, vxc_dtype dtype, int64_t index, float x) {
    if (dtype == VXC_F32)
        ((float *)data)[index] = x;
    else if (dtype == VXC_F64)
        ((double *)data)[index] = x;
    else
        ((uint16_t *)data)[index] = (uint16_t)vxc_narrow_pair(x, 0, dtype == VXC_BF16);
}

VXC_INLINE float vxc_get_float(const vxc_view *view, int64_t row, int64_t column) {
    return vxc_float_at(view->data, view->dtype, vxc_view_index(view, row, column));
}

VXC_INLINE void vxc_set_float(const vxc_view *view, int64_t row, int64_t column, float x) {
    if (view->data) vxc_set_float_at(view->data, view->dtype, vxc_view_index(view, row, column), x);
}

/* An absent matrix reads as 0, and ignores what is written to it. */
VXC_GENERIC real vxc_get_real(const vxc_view *view, int64_t row, int64_t column) {
    if (!view->data) return 0;
    return VXC_OF_REAL(vxc_real_at)(view->data, view->dtype, vxc_view_index(view, row, column));
}
#define VXC_GET(view, row, column) VXC_OF_REAL(vxc_get_real)(view, row, column)

VXC_GENERIC void vxc_set_real(const vxc_view *view, int64_t row, int64_t column, real x) {
    if (view->data && view->dtype == VXC_F64)
        ((double *)view->data)[vxc_view_index(view, row, column)] = x;
    else
        vxc_set_float(view, row, column, view->dtype == VXC_F32 ? (float)x : vxc_before_narrowing(x));
}
#define VXC_SET(view, row, column, x) VXC_OF_REAL(vxc_set_real)(view, row, column, x)

/* For a word that many threads raise and few change. */
VXC_INLINE void vxc_raise_word(uint32_t *word, uint32_t value) {
#ifdef __CUDA_ARCH__
    if (*(volatile uint32_t *)word >= value) return;
#endif
    vxc_atomic_max32(word, value);
}

#ifndef __CUDACC__

/* Accepts NULL. */
static inline vxc_view vxc_view_of(const vxc_tensor *tensor) {
    if (!tensor || vxc_is_empty(tensor)) return (vxc_view){0};
    return (vxc_view){tensor->data, tensor->stride, 2, 1, 0, tensor->dtype};
}

static inline vxc_view vxc_transposed_view(const vxc_tensor *tensor) {
    return (vxc_view){tensor->data, 1, 2 * tensor->stride, tensor->stride, 0, tensor->dtype};
}

/* The memory of a packed tensor with an even number of channels, one pair of columns after another. */
static inline vxc_view vxc_view_by_pairs(const vxc_tensor *tensor) {
    return (vxc_view){tensor->data, 2, 2 * tensor->rows, 1, 0, tensor->dtype};
}

static inline vxc_view vxc_view_from(vxc_view view, int32_t column) {
    view.first += column;
    return view;
}

/* Packed rows inside a tensor of one row. Accepts a tensor with no data. */
static inline vxc_tensor vxc_matrix_in(const vxc_tensor *flat, int64_t offset, int64_t rows,
                                       int64_t channels) {
    return vxc_tensor_view(flat->data ? vxc_address(flat, 0, offset) : NULL, rows, channels, flat->dtype);
}

#endif

#endif
