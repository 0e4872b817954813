/* The gradient of a run of a table's entries, in fixed point. */
#ifndef VXC_FIELDS_ENCODING_SUMS_H
#define VXC_FIELDS_ENCODING_SUMS_H

#include "fields/common/magnitude.h"

typedef struct vxc_table_sums {
    vxc_rows rows;     /* whose terms they sum */
    int64_t first;     /* entry of the table */
    uint64_t *values;  /* from that entry on */
    uint64_t *spoiled; /* a bit for each entry of the whole table that got a term that is not finite */
    uint32_t *magnitude;
} vxc_table_sums;

/* The power of two that turns a term into fixed point. The sum of all rows then stays below 2^62. */
VXC_INLINE int32_t vxc_fixed_point_shift(const vxc_table_sums *s) {
    const uint32_t rows = (uint32_t)vxc_live(s->rows) | 1;
#ifdef __CUDA_ARCH__
    return vxc_shift_to(*s->magnitude, 30 + __clz((int)rows));
#else
    return vxc_shift_to(*s->magnitude, 30 + __builtin_clz(rows));
#endif
}

VXC_GENERIC void vxc_add_term(const vxc_table_sums *s, uint32_t entry, real scaled) {
    if (!(fabs(scaled) < (real)0x1p63))
        vxc_atomic_or(&s->spoiled[entry / 64], UINT64_C(1) << entry % 64);
    else if (scaled != 0)
        vxc_atomic_add64(&s->values[entry - (uint32_t)s->first], (uint64_t)llrint(scaled));
}

/* The gradient of entry `i` of the run. It leaves the sum at 0 for the next run. */
VXC_GENERIC real vxc_take_sum(const vxc_table_sums *s, int64_t i) {
    const int64_t entry = s->first + i, sum = (int64_t)s->values[i];
    const uint64_t marks = s->spoiled[entry >> 6];
    const int32_t shift = vxc_fixed_point_shift(s);
    const bool spoiled = (marks >> (entry & 63) & 1) | (*s->magnitude == VXC_NOT_FINITE);
    if (sum) s->values[i] = 0;
    return spoiled ? (real)NAN : ldexp((real)sum, -shift);
}

#endif
