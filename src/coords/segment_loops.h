/* The loops before and after the sort that makes a row map's segments. */
#ifndef VXC_COORDS_SEGMENT_LOOPS_H
#define VXC_COORDS_SEGMENT_LOOPS_H

#include "coords/segments.h"
#include "core/loop.h"

typedef struct vxc_segment_args {
    const int32_t *targets;
    vxc_rows items;
    vxc_sort sort;
    vxc_segments segments;
} vxc_segment_args;

VXC_INLINE void vxc_key_items_at(const vxc_segment_args *a, int64_t i) {
    int32_t row = i < vxc_live(a->items) ? a->targets[i] : -1;
    a->sort.keys[i] = row < 0 ? a->segments.none : (uint32_t)row;
    a->sort.values[i] = (int32_t)i;
}
VXC_LOOP(vxc_key_items, vxc_segment_args)

VXC_INLINE void vxc_find_starts_at(const vxc_segment_args *a, int64_t row) {
    int64_t low = 0;
    int64_t high = a->segments.count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (a->segments.rows[middle] < row)
            low = middle + 1;
        else
            high = middle;
    }
    a->segments.starts[row] = (int32_t)low;
}
VXC_LOOP(vxc_find_starts, vxc_segment_args)

#endif
