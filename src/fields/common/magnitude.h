/* The magnitude of many values as one word that threads can raise. Gradients are scaled by it, for fixed
 * point and for fp16. */
#ifndef VXC_FIELDS_COMMON_MAGNITUDE_H
#define VXC_FIELDS_COMMON_MAGNITUDE_H

#include "fields/common/view.h"

/* The word is 0 if all values are, and otherwise the bias plus the least e for which all are below 2^e. */
enum { VXC_MAGNITUDE_BIAS = 2048, VXC_NOT_FINITE = 2 * VXC_MAGNITUDE_BIAS };

VXC_GENERIC uint32_t vxc_magnitude_of(real x) {
    if (!isfinite(x)) return VXC_NOT_FINITE;
    int exponent = 0;
    (void)frexp(x, &exponent);
    return x == 0 ? 0 : (uint32_t)(exponent + VXC_MAGNITUDE_BIAS);
}

/* The power of two that brings the values just below 2^top. It is 0 if there is nothing to scale. */
VXC_INLINE int32_t vxc_shift_to(uint32_t magnitude, int32_t top) {
    return magnitude && magnitude != VXC_NOT_FINITE ? top - ((int32_t)magnitude - VXC_MAGNITUDE_BIAS) : 0;
}

/* The greater of two absolute values, or NaN if either is. */
VXC_GENERIC real vxc_larger(real so_far, real x) { return fabs(x) > so_far || x != x ? fabs(x) : so_far; }

VXC_GENERIC real vxc_larger_finite(real so_far, real x) {
    return fabs(x) > so_far && isfinite(x) ? fabs(x) : so_far;
}

#endif
