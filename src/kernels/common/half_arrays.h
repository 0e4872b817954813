/* The conversions of half.h for whole arrays on the CPU. Every instruction set gives the same bits, except
 * that widening may make a signalling NaN quiet. */
#ifndef VXC_KERNELS_COMMON_HALF_ARRAYS_H
#define VXC_KERNELS_COMMON_HALF_ARRAYS_H

#include "core/processor.h"
#include "core/tensor.h"

typedef struct vxc_converter {
    void (*widen)(const uint16_t *from, int64_t count, float *to);
    void (*narrow)(const float *from, int64_t count, uint16_t *to);
} vxc_converter;

/* `dtype` is VXC_F16 or VXC_BF16. */
const vxc_converter *vxc_converter_for(vxc_isa isa, vxc_dtype dtype);

#endif
