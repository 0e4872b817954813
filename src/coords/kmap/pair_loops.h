/* The loops that turn a schedule into pair lists. An item is a run of slots at one offset of one tile. */
#ifndef VXC_COORDS_KMAP_PAIR_LOOPS_H
#define VXC_COORDS_KMAP_PAIR_LOOPS_H

#include "coords/schedule/schedule.h"
#include "core/loop.h"

enum { VXC_RUN_SLOTS = 32, VXC_TILE_RUNS = VXC_TILE_ROWS / VXC_RUN_SLOTS };

typedef struct vxc_pairs_args {
    vxc_schedule schedule;
    vxc_pairs pairs;
    /* [volume][tiles][VXC_TILE_RUNS] and one more, zeroed: each run's number of pairs, then where they go */
    int32_t *runs;
} vxc_pairs_args;

typedef struct vxc_run {
    const int32_t *sources, *rows;
    int32_t *entry; /* in `runs`; NULL if the tile has no such offset */
} vxc_run;

VXC_INLINE vxc_run vxc_run_of(const vxc_pairs_args *a, int64_t i) {
    const vxc_schedule *s = &a->schedule;
    int64_t part = i % VXC_TILE_RUNS;
    int64_t position = vxc_div(i / VXC_TILE_RUNS, s->volume);
    int32_t n = (int32_t)(i / VXC_TILE_RUNS - position * s->volume);
    vxc_tile tile = s->queue[position];
    vxc_run run = {vxc_tile_sources(s, tile.index, n) + part * VXC_RUN_SLOTS,
                   s->rows + (int64_t)tile.index * VXC_TILE_ROWS + part * VXC_RUN_SLOTS, 0};
    if (n < tile.used)
        run.entry =
            a->runs + (vxc_tile_offset(s, tile.index, n) * s->tiles + tile.index) * VXC_TILE_RUNS + part;
    return run;
}

VXC_INLINE void vxc_count_runs_at(const vxc_pairs_args *a, int64_t i) {
    vxc_run run = vxc_run_of(a, i);
    if (!run.entry) return;
    int32_t count = 0;
    VXC_UNROLL
    for (int slot = 0; slot < VXC_RUN_SLOTS; slot++) count += run.sources[slot] >= 0;
    *run.entry = count;
}
VXC_LOOP(vxc_count_runs, vxc_pairs_args)

VXC_INLINE void vxc_write_pairs_at(const vxc_pairs_args *a, int64_t i) {
    if (i <= a->schedule.volume) a->pairs.offsets.starts[i] = a->runs[i * a->schedule.tiles * VXC_TILE_RUNS];
    vxc_run run = vxc_run_of(a, i);
    if (!run.entry) return;
    int32_t sources[VXC_RUN_SLOTS];
    int32_t rows[VXC_RUN_SLOTS];
    VXC_UNROLL
    for (int slot = 0; slot < VXC_RUN_SLOTS; slot++)
        sources[slot] = run.sources[slot], rows[slot] = run.rows[slot];
    int32_t at = *run.entry;
    VXC_UNROLL
    for (int slot = 0; slot < VXC_RUN_SLOTS; slot++) {
        if (sources[slot] < 0) continue;
        a->pairs.in_rows[at] = sources[slot];
        a->pairs.out_rows[at++] = rows[slot];
    }
}
VXC_LOOP(vxc_write_pairs, vxc_pairs_args)

#endif
