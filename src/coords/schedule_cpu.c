/* A schedule on the CPU. Its products skip absent rows, so tiles keep the rows' own order, and their
 * locality. */
#include <string.h>

#include "coords/schedule_build.h"
#include "core/gate.h"
#include "core/processor.h"

enum { ROWS_AHEAD = 4, TILES_AT_ONCE = 8 };

typedef struct cpu_job {
    const vxc_schedule_job *job;
    int32_t *found; /* [threads][VXC_TILE_ROWS][volume] */
} cpu_job;

/* Most of a search is waiting for slots of the table, so those of the bricks at the corners of a later row's
 * window are asked for early. Coordinates that wrap around only fetch the wrong slot. */
VXC_INLINE void prefetch_bricks(const vxc_search *s, vxc_point p) {
    vxc_table table = s->in;
    table.points.wide = 0; /* as a constant */
    vxc_point ends[2] = {p, p};
    for (int a = 0; a < VXC_BRICK_AXES; a++) {
        uint32_t first = (uint32_t)p.v[1 + a] + (uint32_t)s->window.first[a];
        ends[0].v[1 + a] = (int32_t)first;
        ends[1].v[1 + a] = (int32_t)(first + (uint32_t)(s->window.size[a] - 1) * (uint32_t)s->window.step[a]);
    }
#pragma GCC unroll 8
    for (int corner = 0; corner < 8; corner++) {
        vxc_point at = {{p.v[0], ends[corner >> 2].v[1], ends[corner >> 1 & 1].v[2], ends[corner & 1].v[3]}};
        __builtin_prefetch(&table.bricks[vxc_home_slot(&table, vxc_brick_key(&table, at))]);
    }
}

VXC_INLINE void build_tile(const vxc_schedule_job *job, int64_t tile, int32_t *found) {
    const vxc_schedule *s = &job->schedule;
    int64_t live = vxc_live(s->out);
    bool prefetch = job->search.by_brick && vxc_live(job->in);
    memset(found, -1, (size_t)s->volume * VXC_TILE_ROWS * sizeof *found);
    for (int64_t slot = 0; slot < VXC_TILE_ROWS; slot++) {
        int64_t row = tile * VXC_TILE_ROWS + slot;
        s->rows[row] = row < live ? (int32_t)row : -1;
        if (s->rows[row] < 0) continue;
        if (prefetch && row + ROWS_AHEAD < live)
            prefetch_bricks(&job->search, vxc_get_point(job->out_points, row + ROWS_AHEAD));
        vxc_search_row(job, row, 0, &(vxc_finds){0, NULL, found + slot * s->volume});
    }
    int32_t used = 0;
    for (int32_t j = 0; j < s->volume; j++) {
        int32_t *sources = vxc_tile_sources(s, tile, used);
        int32_t absent = -1;
        for (int64_t slot = 0; slot < VXC_TILE_ROWS; slot++) {
            sources[slot] = found[slot * s->volume + j];
            absent &= sources[slot];
        }
        if (absent >= 0) s->offsets[tile * s->volume + used++] = j;
    }
    s->queue[tile] = (vxc_tile){(int32_t)tile, used};
}

VXC_INLINE void build_tiles(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    const cpu_job *work = shared;
    int32_t *found = work->found + (int64_t)thread * VXC_TILE_ROWS * work->job->schedule.volume;
    const vxc_schedule_job job = *work->job; /* a copy, which no store can change */
    for (int64_t tile = begin; tile < end; tile++) build_tile(&job, tile, found);
}

static void build_on_any(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    build_tiles(shared, begin, end, thread);
}

/* For the instructions that count and shift bits. */
VXC_FOR_AVX2 static void build_on_avx2(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    build_tiles(shared, begin, end, thread);
}

vxc_status vxc_schedule_on_cpu(vxc_context *ctx, const vxc_schedule_job *job) {
    cpu_job work = {job, NULL};
    vxc_layout scratch = {0};
    int64_t threads = job->schedule.tiles > TILES_AT_ONCE ? vxc_thread_count(ctx) : 1;
    VXC_LAYOUT_ADD(&scratch, work.found, threads * VXC_TILE_ROWS * job->schedule.volume);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    return vxc_parallel(ctx, vxc_best_isa() >= VXC_ISA_AVX2 ? build_on_avx2 : build_on_any, &work,
                        job->schedule.tiles, TILES_AT_ONCE);
}
