/* The loops that copy a set or a map out to the caller. */
#ifndef VXC_COORDS_READ_LOOPS_H
#define VXC_COORDS_READ_LOOPS_H

#include "coords/hash/table.h"
#include "coords/rowmap/segments.h"
#include "coords/schedule/schedule.h"
#include "core/loop.h"
#include "core/tensor.h"

typedef struct vxc_read_points_args {
    vxc_points points;
    vxc_rows rows;
    vxc_tensor out;
} vxc_read_points_args;

VXC_INLINE void vxc_read_points_at(const vxc_read_points_args *a, int64_t row) {
    if (row >= vxc_live(a->rows)) return;
    vxc_point p = vxc_get_point(a->points, row);
    VXC_UNROLL
    for (int c = 0; c < VXC_POINT_WIDTH; c++)
        if (c < a->out.channels) vxc_int_row(&a->out, row)[c] = p.v[c];
}
VXC_LOOP(vxc_read_points, vxc_read_points_args)

typedef struct vxc_read_map_args {
    vxc_schedule schedule;
    vxc_tensor out;
    bool empty; /* the schedule only lists the rows */
} vxc_read_map_args;

VXC_INLINE void vxc_read_map_at(const vxc_read_map_args *a, int64_t i) {
    vxc_tile tile = vxc_queued_tile(&a->schedule, i / VXC_TILE_ROWS);
    int32_t slot = (int32_t)(i % VXC_TILE_ROWS);
    int32_t row = vxc_tile_row(&a->schedule, tile.index, slot);
    if (row < 0) return;
    int32_t *out = vxc_int_row(&a->out, row);
    for (int64_t j = 0; j < a->out.channels; j++) out[j] = -1;
    for (int32_t n = 0; n < tile.used && !a->empty; n++)
        out[vxc_tile_offset(&a->schedule, tile.index, n)] =
            vxc_tile_source(&a->schedule, tile.index, n, slot);
}
VXC_LOOP(vxc_read_map, vxc_read_map_args)

typedef struct vxc_read_targets_args {
    const int32_t *targets;
    vxc_rows entries;
    int32_t corner_bits;
    vxc_tensor out;
} vxc_read_targets_args;

VXC_INLINE void vxc_read_targets_at(const vxc_read_targets_args *a, int64_t i) {
    int64_t item = i >> a->corner_bits;
    if (i < vxc_live(a->entries)) vxc_int_row(&a->out, item)[i - (item << a->corner_bits)] = a->targets[i];
}
VXC_LOOP(vxc_read_targets, vxc_read_targets_args)

typedef struct vxc_read_groups_args {
    vxc_segments segments;
    vxc_rows rows;
    vxc_tensor items, starts;
} vxc_read_groups_args;

/* The sort is stable, so entries past the count come after all live ones. */
VXC_INLINE void vxc_read_groups_at(const vxc_read_groups_args *a, int64_t i) {
    if (i < vxc_live(a->segments.entries)) *vxc_int_row(&a->items, i) = vxc_entry_at(&a->segments, i);
    if (i <= vxc_live(a->rows)) *vxc_int_row(&a->starts, i) = (int32_t)vxc_segment_start(&a->segments, i);
}
VXC_LOOP(vxc_read_groups, vxc_read_groups_args)

#endif
