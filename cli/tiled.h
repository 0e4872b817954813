/* A cloud that runs in tiles. Threads sort its batches into a store, others run the tiles and sort the
 * results back by batch, and the caller's writes each batch as soon as all its points have one. */
#ifndef CLI_TILED_H
#define CLI_TILED_H

#include <stdatomic.h>

#include "crew.h"
#include "job.h"
#include "tiling.h"

/* The points of a cloud that other clouds need, since they lie in those clouds' halos. */
typedef struct border {
    area claimed; /* no point of the cloud may lie outside */
    area *wanted;
    int64_t wanted_count;
    store rows;
} border;

#define OUTSIDE_ITS_BOUNDS                                                                                   \
    "it has points outside the bounds in its header. A survey's files find their neighbours by those, so "   \
    "the "                                                                                                   \
    "outputs around it may be wrong. Repair it, as with lasinfo -repair or pdal translate, and run again"

/* Results that one tile gave for one batch. */
typedef struct piece {
    struct piece *next;
    uint64_t at;
    int64_t count;
} piece;

typedef struct pending_batch {
    uint64_t records_at;
    int64_t finished; /* of its stored rows */
    piece *pieces;
} pending_batch;

typedef struct tiled {
    job *job;
    store rows;
    pending_batch *batches;
    const neighbourhood *around;
    tile *tiles;
    crew crew; /* its lock guards `batches` and the job's counts while tiles run */
    _Atomic int64_t withheld;
    double start;
} tiled;

/* Before any other call here. */
void tiled_share_machine(const runner *r);

/* Reads the cloud. `b` may be NULL. Its rows are stored too if it has areas, and no rows yet. Free `t` after
 * a failure too. */
exit_code tiled_load(tiled *t, job *j, border *b);

/* Reads only a border. */
exit_code border_load(job *j, border *b);

exit_code tiled_run(tiled *t, const neighbourhood *around);
void tiled_free(tiled *t);

/* A point's result in a piece. With --features its channels follow. */
typedef struct point_result {
    int32_t place, label; /* in its batch */
    float confidence;
} point_result;

static inline size_t result_size(const job *j) {
    return sizeof(point_result) + (j->o->features ? (size_t)j->runner->output.channels * sizeof(float) : 0);
}

static inline bool needs_positions(const job *j) {
    return j->to->picture || (j->to->data && j->to->format == OUTPUT_PLY);
}

static inline bool needs_records(const job *j) {
    return j->source.las && (needs_positions(j) || (j->to->data && is_las(j->to->format)));
}

/* tiled_output.c. It gives CODE_OK if a tile has failed, which the crew then reports. */
exit_code write_batches(tiled *t);

#endif
