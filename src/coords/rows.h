/* A number of rows as a kernel sees it: a bound from the host, and perhaps the true count on the device. */
#ifndef VXC_COORDS_ROWS_H
#define VXC_COORDS_ROWS_H

#include "core/portable.h"

typedef struct vxc_set_state {
    uint64_t fault; /* see core/fault.h; a set with a fault has no rows */
    int32_t count;
    int32_t non_finite;
    int32_t cropped;
    uint32_t items; /* the highest batch index plus 1, for those who count it; else 0 */
} vxc_set_state;

typedef struct vxc_rows {
    const vxc_set_state *state; /* NULL when the bound is exact */
    int64_t bound;
} vxc_rows;

VXC_INLINE vxc_rows vxc_exactly(int64_t count) {
    vxc_rows rows = {0, count};
    return rows;
}

VXC_INLINE int64_t vxc_live(vxc_rows rows) {
    if (!rows.state) return rows.bound;
    return rows.state->fault ? 0 : rows.state->count;
}

#endif
