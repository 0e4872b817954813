/* The loops before and after the sort that makes a row map's segments. */
#ifndef VXC_COORDS_ROWMAP_SEGMENT_LOOPS_H
#define VXC_COORDS_ROWMAP_SEGMENT_LOOPS_H

#include "coords/rowmap/segments.h"
#include "core/loop.h"

typedef struct vxc_segment_args {
    const int32_t *targets;
    vxc_sort sort;
    vxc_segments segments;
} vxc_segment_args;

VXC_INLINE void vxc_key_items_at(const vxc_segment_args *a, int64_t i) {
    int32_t row = i < vxc_live(a->segments.entries) ? a->targets[i] : -1;
    a->sort.keys[i] = (uint32_t)(row < 0 ? a->segments.count : row);
    a->sort.values[i] = (int32_t)i;
}
VXC_LOOP(vxc_key_items, vxc_segment_args)

VXC_INLINE void vxc_find_starts_at(const vxc_segment_args *a, int64_t row) {
    a->segments.starts[row] =
        (int32_t)vxc_count_below((const int32_t *)a->sort.sorted_keys, a->sort.count, row);
}
VXC_LOOP(vxc_find_starts, vxc_segment_args)

#endif
