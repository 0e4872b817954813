/* A schedule on the CPU. Its products skip absent rows, so tiles keep the rows' own order, and their locality. */
#include <string.h>

#include "coords/schedule_build.h"
#include "core/gate.h"

typedef struct cpu_job {
    const vxc_schedule_job *job;
    int32_t *found; /* [threads][VXC_TILE_ROWS][volume] */
} cpu_job;

static void build_tile(const vxc_schedule_job *job, int64_t tile, int32_t *found) {
    const vxc_schedule *s = &job->schedule;
    memset(found, -1, (size_t)s->volume * VXC_TILE_ROWS * sizeof *found);
    for (int64_t slot = 0; slot < VXC_TILE_ROWS; slot++) {
        int64_t row = tile * VXC_TILE_ROWS + slot;
        s->rows[row] = row < vxc_live(s->out) ? (int32_t)row : -1;
        if (s->rows[row] >= 0) vxc_search_row(job, row, 0, &(vxc_finds){0, NULL, found + slot * s->volume});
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

static void build_tiles(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    const cpu_job *work = shared;
    int32_t *found = work->found + (int64_t)thread * VXC_TILE_ROWS * work->job->schedule.volume;
    for (int64_t tile = begin; tile < end; tile++) build_tile(work->job, tile, found);
}

vxc_status vxc_schedule_on_cpu(vxc_context *ctx, const vxc_schedule_job *job) {
    enum { TILES_AT_ONCE = 8 };
    cpu_job work = {job, NULL};
    vxc_layout scratch = {0};
    VXC_LAYOUT_ADD(&scratch, work.found, (int64_t)vxc_thread_count(ctx) * VXC_TILE_ROWS * job->schedule.volume);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    return vxc_parallel(ctx, build_tiles, &work, job->schedule.tiles, TILES_AT_ONCE);
}
