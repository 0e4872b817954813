/* Whole-row moves for the CPU's BLAS buffers, which are fp32 or fp64. */
#ifndef VXC_KERNELS_HOST_ROWS_H
#define VXC_KERNELS_HOST_ROWS_H

#include "core/tensor.h"
#include "kernels/half.h"

static inline void vxc_widen_row(const vxc_tensor *from, int64_t from_row, const vxc_tensor *to,
                                 int64_t to_row) {
    const void *source = vxc_address(from, from_row, 0);
    void *target = vxc_address(to, to_row, 0);
    if (from->dtype == to->dtype) {
        memcpy(target, source, (size_t)(to->channels * vxc_element_size(to->dtype)));
        return;
    }
    for (int64_t c = 0; c < to->channels; c++)
        ((float *)target)[c] = vxc_widen_half(((const uint16_t *)source)[c], from->dtype == VXC_BF16);
}

static inline void vxc_add_row(const vxc_tensor *from, int64_t from_row, const vxc_tensor *to,
                               int64_t to_row) {
    const void *restrict source = vxc_address(from, from_row, 0);
    void *restrict target = vxc_address(to, to_row, 0);
    int64_t channels = to->channels;
    if (to->dtype == VXC_F64)
        for (int64_t c = 0; c < channels; c++) ((double *)target)[c] += ((const double *)source)[c];
    else
        for (int64_t c = 0; c < channels; c++) ((float *)target)[c] += ((const float *)source)[c];
}

#endif
