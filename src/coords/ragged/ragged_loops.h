/* The loops that make and read ragged rows.
 *
 * Both ways to make them have four steps: a loop writes numbers and clears the set's state, a scan sums the
 * numbers, a loop finds the count and the starts, and vxc_settle_ragged() empties a set that is at fault. */
#ifndef VXC_COORDS_RAGGED_RAGGED_LOOPS_H
#define VXC_COORDS_RAGGED_RAGGED_LOOPS_H

#include "coords/rowmap/segments.h"
#include "core/fault.h"
#include "core/loop.h"
#include "core/tensor.h"
#include "voxconv/coords.h"

typedef struct vxc_ragged_args {
    vxc_set_state *state;
    vxc_fault_sink faults;
    int32_t *starts; /* [segments + 1] */
    int64_t segments, capacity;
    vxc_tensor given; /* the lengths or the mask */

    /* For pruning only. */
    vxc_segments parent;
    int32_t *ranks;   /* [parent's bound + 1]: 1 for a kept row; after the scan, the kept rows before it */
    int32_t *targets; /* receives each kept row's row in the parent; may be NULL */
} vxc_ragged_args;

VXC_INLINE void vxc_load_lengths_at(const vxc_ragged_args *a, int64_t s) {
    vxc_set_state fresh = {0, 0, 0, 0, 0};
    if (s == 0) *a->state = fresh;
    a->starts[s] = s < a->segments ? (int32_t)vxc_max(*vxc_int_row(&a->given, s), 0) : 0;
}
VXC_LOOP(vxc_load_lengths, vxc_ragged_args)

/* The scan's sums wrap at 2^32, but are exact up to the first segment that ends past VXC_MAX_ROWS. */
VXC_INLINE void vxc_check_lengths_at(const vxc_ragged_args *a, int64_t s) {
    int64_t start = (uint32_t)a->starts[s];
    int32_t length = *vxc_int_row(&a->given, s);
    if (s == 0) a->state->count = a->starts[a->segments];
    if (length < 0)
        vxc_raise(a->faults, VXC_FAULT_NEGATIVE_LENGTH, s);
    else if (start <= VXC_MAX_ROWS && start + length > VXC_MAX_ROWS)
        vxc_raise(a->faults, VXC_FAULT_TOTAL_LENGTH, s);
}
VXC_LOOP(vxc_check_lengths, vxc_ragged_args)

/* A parent with a fault has no rows, and passes the fault on. */
VXC_INLINE void vxc_flag_kept_at(const vxc_ragged_args *a, int64_t row) {
    vxc_rows rows = a->parent.entries;
    if (row == 0) {
        vxc_set_state fresh = {rows.state ? rows.state->fault : 0, 0, 0, 0, 0};
        *a->state = fresh;
    }
    a->ranks[row] = row < vxc_live(rows) && *vxc_address(&a->given, row, 0);
}
VXC_LOOP(vxc_flag_kept, vxc_ragged_args)

/* `i` is both a segment and a row of the parent. */
VXC_INLINE void vxc_place_kept_at(const vxc_ragged_args *a, int64_t i) {
    int64_t rows = a->parent.entries.bound;
    if (i == 0) a->state->count = a->ranks[rows];
    if (i <= a->segments) a->starts[i] = a->ranks[vxc_segment_start(&a->parent, i)];
    if (a->targets && i < rows && a->ranks[i] < vxc_min(a->ranks[i + 1], a->capacity))
        a->targets[a->ranks[i]] = (int32_t)i;
}
VXC_LOOP(vxc_place_kept, vxc_ragged_args)

/* Only item 0 writes the fault, and only in an overflow, when no other item reads it. */
VXC_INLINE void vxc_settle_ragged_at(const vxc_ragged_args *a, int64_t i) {
    bool overflows = a->state->count > a->capacity;
    if (!overflows && !a->state->fault) return;
    if (i == 0 && !a->state->fault) vxc_raise(a->faults, VXC_FAULT_RAGGED_OVERFLOW, a->state->count);
    if (i <= a->segments) a->starts[i] = 0;
    if (a->ranks && i <= a->parent.entries.bound) a->ranks[i] = 0;
}
VXC_LOOP(vxc_settle_ragged, vxc_ragged_args)

typedef struct vxc_read_ragged_args {
    vxc_segments segments;
    vxc_tensor out;
    int64_t run; /* the rows of one item of vxc_read_row_segments() */
} vxc_read_ragged_args;

VXC_INLINE void vxc_read_starts_at(const vxc_read_ragged_args *a, int64_t s) {
    *vxc_int_row(&a->out, s) = (int32_t)vxc_segment_start(&a->segments, s);
}
VXC_LOOP(vxc_read_starts, vxc_read_ragged_args)

/* Searches for the segment of a run's first row, and walks on from there. */
VXC_INLINE void vxc_read_row_segments_at(const vxc_read_ragged_args *a, int64_t item) {
    int64_t row = item * a->run;
    int64_t end = vxc_min(row + a->run, vxc_live(a->segments.entries));
    if (row >= end) return;
    for (int64_t segment = vxc_segment_at(&a->segments, row); row < end; row++) {
        while (vxc_segment_start(&a->segments, segment + 1) <= row) segment++;
        *vxc_int_row(&a->out, row) = (int32_t)segment;
    }
}
VXC_LOOP(vxc_read_row_segments, vxc_read_ragged_args)

#endif
