/* Building a schedule, on each backend. */
#ifndef VXC_COORDS_SCHEDULE_BUILD_H
#define VXC_COORDS_SCHEDULE_BUILD_H

#include "coords/kmap/neighbours.h"

VXC_BEGIN_C

enum {
    VXC_POOL_ROWS = 2 * VXC_TILE_ROWS, /* a GPU parts this many sorted rows into two tiles */
    VXC_DIGIT_BITS = 8,                /* of a pass of its sort */
    VXC_NEAR_VOLUME = 128,
    VXC_MAX_PASSES = 2,
    VXC_MAX_SORT_BLOCKS = 136
};

typedef struct __attribute__((aligned(8))) vxc_keyed_row {
    int32_t key, row;
} vxc_keyed_row;

typedef struct __attribute__((aligned(8))) vxc_row_finds {
    uint32_t groups;
    int32_t first; /* of its packed inputs */
} vxc_row_finds;

typedef struct vxc_schedule_job {
    vxc_search search;
    vxc_rows in;
    vxc_points out_points;
    vxc_schedule schedule;
    int32_t words; /* of a mask */

    /* The rest is for a GPU. */
    bool near; /* a window has at most 5 cells on the first three axes, and one thread searches it */
    vxc_row_finds *finds; /* [rows] */
    uint32_t *masks;      /* [rows][words], if there is more than one word */
    /* [rows][volume]: the input at each offset that a row has. After a near search each 32 rows' are packed,
     * in order, at the start of their part: scattered words cost more to write than the whole search. */
    int32_t *found;
    int32_t passes, sort_blocks;
    vxc_keyed_row *keyed[2];
    int32_t *digit_counts; /* [passes][sort_blocks][2^VXC_DIGIT_BITS] */
    int32_t *used;         /* [tiles] */
    int32_t *blocks_done;
} vxc_schedule_job;

/* Searches the window of output `row`, which is live. */
VXC_INLINE void vxc_search_row(const vxc_schedule_job *job, int64_t row, int32_t part, vxc_finds *finds) {
    if (vxc_live(job->in)) vxc_search_window(&job->search, vxc_get_point(job->out_points, row), part, finds);
}

/* All but its `list` and `split`. */
vxc_search vxc_plan_search(const vxc_kmap *map);

/* The search is ready, and a GPU's scratch has been allocated. */
vxc_status vxc_schedule_on_cpu(vxc_context *ctx, const vxc_schedule_job *job);

vxc_status vxc_schedule_on_gpu(vxc_context *ctx, const vxc_schedule_job *job);

VXC_END_C

#endif
