/* Entries cut into consecutive segments, such as the items of a row map sorted by their row. */
#ifndef VXC_COORDS_ROWMAP_SEGMENTS_H
#define VXC_COORDS_ROWMAP_SEGMENTS_H

#include "coords/rows.h"

typedef struct vxc_segments {
    vxc_rows entries; /* with a bound of 0 there are no arrays, and every segment is empty */
    int32_t *order; /* the entry at each position, ascending within a segment; NULL for the position itself */
    int32_t *starts; /* [count + 1]; NULL for one segment of all live entries */
    int64_t count;
} vxc_segments;

VXC_INLINE vxc_segments vxc_one_segment(vxc_rows entries) {
    vxc_segments all = {entries, 0, 0, 1};
    return all;
}

VXC_INLINE int32_t vxc_entry_at(const vxc_segments *s, int64_t position) {
    return s->order ? s->order[position] : (int32_t)position;
}

/* `segment` may be `count`, for the end of the last. */
VXC_INLINE int64_t vxc_segment_start(const vxc_segments *s, int64_t segment) {
    if (s->starts) return s->starts[segment];
    return segment ? vxc_live(s->entries) : 0;
}

VXC_INLINE int64_t vxc_segment_size(const vxc_segments *s, int64_t segment) {
    return vxc_segment_start(s, segment + 1) - vxc_segment_start(s, segment);
}

/* The number of `values`, which ascend, that are below `limit`. */
VXC_INLINE int64_t vxc_count_below(const int32_t *values, int64_t count, int64_t limit) {
    int64_t low = 0;
    while (low < count) {
        int64_t middle = (low + count) / 2;
        if (values[middle] < limit)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* The segment that holds `position`, or `count` if it is past the last. */
VXC_INLINE int64_t vxc_segment_at(const vxc_segments *s, int64_t position) {
    return s->starts ? vxc_count_below(s->starts + 1, s->count, position + 1)
                     : position >= vxc_live(s->entries);
}

#endif
