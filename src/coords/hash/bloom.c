#include "coords/hash/bloom.h"

#include "core/loop.h"

enum { ROWS_PER_WORD = 2, BATCH_ROWS = 64 };

typedef struct bloom_job {
    vxc_bloom bloom;
    vxc_table table;
} bloom_job;

void vxc_bloom_reserve(vxc_bloom *bloom, int64_t most_rows, vxc_layout *layout) {
    VXC_LAYOUT_ADD(layout, bloom->words, vxc_ceil_div(most_rows, ROWS_PER_WORD));
}

static void mark_bricks(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    bloom_job job = *(const bloom_job *)shared;
    uint32_t hashes[BATCH_ROWS];
    job.table.points.wide = 0; /* as a constant */
    (void)thread;
    for (int64_t first = begin; first < end; first += BATCH_ROWS) {
        int64_t count = vxc_min(end - first, BATCH_ROWS);
        for (int64_t n = 0; n < count; n++) {
            hashes[n] = vxc_hash_key(&job.table,
                                     vxc_brick_key(&job.table, vxc_get_point(job.table.points, first + n)));
            __builtin_prefetch(vxc_bloom_word(job.bloom, hashes[n]));
        }
        /* Threads can share a cache line that they only read. */
        for (int64_t n = 0; n < count; n++)
            if (!vxc_bloom_passes(job.bloom, hashes[n]))
                vxc_atomic_or32(vxc_bloom_word(job.bloom, hashes[n]), vxc_bloom_bits(hashes[n]));
    }
}

vxc_status vxc_bloom_fill(vxc_context *ctx, vxc_bloom *bloom, const vxc_table *table, int64_t rows) {
    bloom->size = (uint32_t)vxc_ceil_div(rows, ROWS_PER_WORD);
    VXC_TRY(vxc_zero(ctx, bloom->words, bloom->size * sizeof *bloom->words));
    return vxc_parallel(ctx, mark_bricks, &(bloom_job){*bloom, *table}, rows, VXC_LOOP_GRAIN);
}
