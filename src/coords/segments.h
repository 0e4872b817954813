/* A row map turned round: its items sorted by row, so that each row has a segment of them. */
#ifndef VXC_COORDS_SEGMENTS_H
#define VXC_COORDS_SEGMENTS_H

#include "coords/rows.h"

typedef struct vxc_segments {
    int64_t count;   /* of sorted items; with 0 there are no arrays, and every segment is empty */
    int32_t *items;  /* ascending within a segment */
    uint32_t *rows;  /* of each sorted item; `none` for the items that go nowhere, which come last */
    int32_t *starts; /* [none + 1] */
    uint32_t none;
} vxc_segments;

#endif
