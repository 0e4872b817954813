#include "coords/sieve.h"

#include "core/loop.h"

enum { ROWS_PER_WORD = 2, BATCH_ROWS = 64 };

typedef struct sieve_job {
    vxc_sieve sieve;
    vxc_table table;
} sieve_job;

void vxc_sieve_reserve(vxc_sieve *sieve, int64_t most_rows, vxc_layout *layout) {
    VXC_LAYOUT_ADD(layout, sieve->words, vxc_ceil_div(most_rows, ROWS_PER_WORD));
}

static void mark_bricks(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    sieve_job job = *(const sieve_job *)shared;
    uint32_t hashes[BATCH_ROWS];
    job.table.points.wide = 0; /* as a constant */
    (void)thread;
    for (int64_t first = begin; first < end; first += BATCH_ROWS) {
        int64_t count = vxc_min(end - first, BATCH_ROWS);
        for (int64_t n = 0; n < count; n++) {
            hashes[n] = vxc_hash_key(&job.table,
                                     vxc_brick_key(&job.table, vxc_get_point(job.table.points, first + n)));
            __builtin_prefetch(vxc_sieve_word(job.sieve, hashes[n]));
        }
        /* Threads can share a cache line that they only read. */
        for (int64_t n = 0; n < count; n++)
            if (!vxc_sieve_passes(job.sieve, hashes[n]))
                vxc_atomic_or32(vxc_sieve_word(job.sieve, hashes[n]), vxc_sieve_bits(hashes[n]));
    }
}

vxc_status vxc_sieve_fill(vxc_context *ctx, vxc_sieve *sieve, const vxc_table *table, int64_t rows) {
    sieve->size = (uint32_t)vxc_ceil_div(rows, ROWS_PER_WORD);
    VXC_TRY(vxc_zero(ctx, sieve->words, sieve->size * sizeof *sieve->words));
    return vxc_parallel(ctx, mark_bricks, &(sieve_job){*sieve, *table}, rows, VXC_LOOP_GRAIN);
}
