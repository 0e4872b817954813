/* Moves into the buffers of the CPU's products, which are fp32 or fp64. */
#ifndef VXC_KERNELS_COMMON_HOST_ROWS_H
#define VXC_KERNELS_COMMON_HOST_ROWS_H

#include <string.h>

#include "core/tensor.h"
#include "kernels/common/half_arrays.h"

/* Copies `count` elements of `dtype`. Those of 16 bits become fp32. */
VXC_INLINE void vxc_widen(const void *from, vxc_dtype dtype, int64_t count, void *to) {
    if (dtype == VXC_F64)
        memcpy(to, from, (size_t)count * sizeof(double));
    else if (dtype == VXC_F32)
        memcpy(to, from, (size_t)count * sizeof(float));
    else
        vxc_converter_for(vxc_best_isa(), dtype)->widen(from, count, to);
}

static inline void vxc_widen_row(const vxc_tensor *from, int64_t from_row, const vxc_tensor *to,
                                 int64_t to_row) {
    vxc_widen(vxc_address(from, from_row, 0), from->dtype, to->channels, vxc_address(to, to_row, 0));
}

#endif
