/* Pooling over a schedule. The gradient walks the reversed map, so each row has one writer. */
#ifndef VXC_KERNELS_POOL_LOOPS_H
#define VXC_KERNELS_POOL_LOOPS_H

#include "coords/schedule.h"
#include "kernels/lanes.h"
#include "voxconv/rowmap.h"

typedef struct vxc_pool_args {
    vxc_schedule schedule;
    vxc_reduction reduction;
    vxc_tensor in, out;
    /* What the gradient needs to know of each pooled row: a mean's number of inputs, or else the offset that
     * was taken. Only a maximum has more than one column. */
    vxc_tensor notes;
    bool mirrored; /* see vxc_kmap_reverse() */
} vxc_pool_args;

/* A work item: some channels of the row in one slot of a tile. */
typedef struct vxc_pool_item {
    vxc_tile tile;
    int32_t slot;
    int32_t row; /* -1 for none */
    int64_t channel;
} vxc_pool_item;

VXC_INLINE vxc_pool_item vxc_pool_item_of(const vxc_schedule *s, int64_t i, int64_t channels) {
    vxc_place at = vxc_place_of(i, channels);
    vxc_pool_item item = {vxc_queued_tile(s, at.row / VXC_TILE_ROWS), (int32_t)(at.row % VXC_TILE_ROWS), 0,
                          at.channel};
    item.row = vxc_tile_row(s, item.tile.index, item.slot);
    return item;
}

/* Returns the number of inputs. `total` is their sum, or the one at the offset `taken`. With no data in `in`
 * they count as 0. */
VXC_GENERIC int32_t vxc_scan_window(const vxc_pool_args *a, vxc_pool_item at, real *total, int32_t *taken) {
    bool adds = a->reduction == VXC_REDUCE_SUM || a->reduction == VXC_REDUCE_MEAN;
    int32_t count = 0;
    for (int32_t n = 0; n < at.tile.used; n++) {
        int32_t source = vxc_tile_source(&a->schedule, at.tile.index, n, at.slot);
        if (source < 0) continue;
        int32_t j = vxc_tile_offset(&a->schedule, at.tile.index, n);
        real v[VXC_LANES] = {0};
        if (a->in.data) vxc_load(&a->in, source, at.channel, v);
        VXC_EACH_LANE(l) {
            if (adds) {
                total[l] += v[l];
            } else if (!count || v[l] > total[l] || (isnan(v[l]) && !isnan(total[l]))) {
                total[l] = v[l];
                taken[l] = j;
            }
        }
        count++;
        if (a->reduction == VXC_REDUCE_FIRST) break;
    }
    return count;
}

VXC_GENERIC void vxc_pool_rows_at(const vxc_pool_args *a, int64_t i) {
    vxc_pool_item at = vxc_pool_item_of(&a->schedule, i, a->out.channels);
    if (at.row < 0) return;
    real total[VXC_LANES] = {0};
    int32_t taken[VXC_LANES];
    int32_t count = vxc_scan_window(a, at, total, taken);
    if (count && a->reduction == VXC_REDUCE_MEAN) {
        VXC_EACH_LANE(l) total[l] /= (real)count;
    }
    vxc_store(&a->out, at.row, at.channel, total);
}
VXC_REAL_LOOP(vxc_pool_rows, vxc_pool_args)

VXC_GENERIC void vxc_pool_notes_at(const vxc_pool_args *a, int64_t i) {
    vxc_pool_item at = vxc_pool_item_of(&a->schedule, i, a->notes.channels);
    if (at.row < 0) return;
    real total[VXC_LANES] = {0};
    int32_t taken[VXC_LANES] = {0};
    int32_t count = vxc_scan_window(a, at, total, taken);
    int32_t *notes = vxc_int_row(&a->notes, at.row) + at.channel;
    VXC_EACH_LANE(l) {
        if (at.channel + l < a->notes.channels) notes[l] = a->reduction == VXC_REDUCE_MEAN ? count : taken[l];
    }
}
VXC_REAL_LOOP(vxc_pool_notes, vxc_pool_args)

/* The gradient of all but a sum. The schedule is the reversed map's, and `in` the pooled rows' gradient. */
VXC_GENERIC void vxc_unpool_rows_at(const vxc_pool_args *a, int64_t i) {
    vxc_pool_item at = vxc_pool_item_of(&a->schedule, i, a->out.channels);
    if (at.row < 0) return;
    real total[VXC_LANES] = {0};
    for (int32_t n = 0; n < at.tile.used; n++) {
        int32_t source = vxc_tile_source(&a->schedule, at.tile.index, n, at.slot);
        if (source < 0) continue;
        int32_t j = vxc_tile_offset(&a->schedule, at.tile.index, n);
        if (a->mirrored) j = a->schedule.volume - 1 - j;
        const int32_t *notes = vxc_int_row(&a->notes, source);
        real v[VXC_LANES];
        vxc_load(&a->in, source, at.channel, v);
        VXC_EACH_LANE(l) {
            int32_t note = notes[vxc_min(at.channel + l, a->notes.channels - 1)];
            total[l] += a->reduction == VXC_REDUCE_MEAN ? v[l] / (real)note : note == j ? v[l] : 0;
        }
    }
    vxc_store(&a->out, at.row, at.channel, total);
}
VXC_REAL_LOOP(vxc_unpool_rows, vxc_pool_args)

#endif
