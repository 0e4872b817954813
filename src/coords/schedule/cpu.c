/* A schedule on the CPU. Its products skip absent rows, so tiles keep the rows' own order, and their
 * locality. */
#include <string.h>

#include "coords/hash/probe_queue.h"
#include "coords/schedule/build.h"
#include "core/gate/gate.h"
#include "core/processor.h"

enum {
    TILES_AT_ONCE = 8,
    MOST_INPUTS_PER_OUTPUT = 4 /* beyond which a Bloom filter takes longer to fill than it can save */
};

typedef struct cpu_job {
    const vxc_schedule_job *job;
    int32_t *found; /* [threads][VXC_TILE_ROWS][volume] */
    vxc_bloom bloom;
} cpu_job;

VXC_INLINE bool is_queued(const vxc_search *search) { return search->by_brick && !search->in.points.wide; }

/* `queue` is NULL unless the search is queued, in a set that has rows. */
VXC_INLINE void build_tile(const vxc_schedule_job *job, int64_t tile, vxc_probe_queue *queue,
                           int32_t *found) {
    const vxc_schedule *s = &job->schedule;
    int64_t live = vxc_live(s->out);
    memset(found, -1, (size_t)s->volume * VXC_TILE_ROWS * sizeof *found);
    for (int64_t slot = 0; slot < VXC_TILE_ROWS; slot++) {
        int64_t row = tile * VXC_TILE_ROWS + slot;
        s->rows[row] = row < live ? (int32_t)row : -1;
        if (s->rows[row] < 0) continue;
        if (queue)
            vxc_queue_window(queue, &job->search, vxc_get_point(job->out_points, row),
                             (uint32_t)(slot * s->volume));
        else
            vxc_search_row(job, row, 0, &(vxc_finds){0, NULL, found + slot * s->volume});
    }
    if (queue) vxc_resolve_probes(queue, &job->search);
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
    bool queued = is_queued(&job.search) && vxc_live(job.in);
    vxc_probe_queue queue;
    if (queued) vxc_open_queue(&queue, &job.search, work->bloom, found);
    for (int64_t tile = begin; tile < end; tile++) build_tile(&job, tile, queued ? &queue : NULL, found);
}

static void build_on_any(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    build_tiles(shared, begin, end, thread);
}

/* For the instructions that count and shift bits. */
VXC_FOR_AVX2 static void build_on_avx2(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    build_tiles(shared, begin, end, thread);
}

vxc_status vxc_schedule_on_cpu(vxc_context *ctx, const vxc_schedule_job *job) {
    cpu_job work = {.job = job};
    vxc_layout scratch = {0};
    int64_t threads = job->schedule.tiles > TILES_AT_ONCE ? vxc_thread_count(ctx) : 1;
    VXC_LAYOUT_ADD(&scratch, work.found, threads * VXC_TILE_ROWS * job->schedule.volume);
    /* The window of a 2x2x2 layer of stride 2 lies in one brick, which is there. What is reserved does not
     * depend on the ratio of the rows, so that a frame within a plan's capacities also fits its memory. */
    bool may_filter = is_queued(&job->search) && job->schedule.volume > 8;
    if (may_filter) vxc_bloom_reserve(&work.bloom, job->in.bound, &scratch);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    int64_t inputs = vxc_live(job->in);
    if (may_filter && inputs && inputs <= MOST_INPUTS_PER_OUTPUT * vxc_live(job->schedule.out))
        VXC_TRY(vxc_bloom_fill(ctx, &work.bloom, &job->search.in, inputs));
    return vxc_parallel(ctx, vxc_best_isa() >= VXC_ISA_AVX2 ? build_on_avx2 : build_on_any, &work,
                        job->schedule.tiles, TILES_AT_ONCE);
}
