/* The CPU path. A thread owns a band of a few tiles at a time, whose sums stay in its cache. For each offset
 * it lists the band's pairs, so that no absent row is multiplied and the offset's weights serve many rows.
 *
 * A row's offsets are added in ascending order whichever band it is in, so bands may be of any size. */
#include <string.h>

#include "kernels/common/half_arrays.h"
#include "kernels/conv/cpu_epilogue.h"
#include "kernels/conv/panels.h"

enum {
    BAND_TILES = 4,       /* at most */
    BANDS_PER_THREAD = 4, /* at least, if there are the tiles for it */
    BAND_ROWS = BAND_TILES * VXC_TILE_ROWS,
    BATCH_ROWS = 16 * VXC_ROWS_AT_ONCE /* are multiplied together, and fit in the second-level cache */
};

typedef struct cpu_job {
    const vxc_conv_problem *problem;
    vxc_multiplier multiplier;
    const vxc_converter *converter; /* NULL unless the input has 16 bits */
    int64_t panels;
    int64_t band_tiles;
    int64_t rows_per_thread; /* of `sums` */
    vxc_tensor sums;         /* as wide as the panels */
    vxc_tensor widened;      /* BATCH_ROWS for each thread, if there is a converter */
} cpu_job;

/* A band's pairs at one offset. */
typedef struct pair_list {
    int32_t sources[BAND_ROWS];
    int32_t slots[BAND_ROWS];
    int64_t count;
} pair_list;

/* Branches on absent rows would be guessed wrong too often. */
static void list_pairs(vxc_schedule s, int32_t tile, int32_t n, int32_t first_slot, pair_list *pairs) {
    int64_t count = pairs->count;
    for (int32_t slot = 0; slot < VXC_TILE_ROWS; slot++) {
        int32_t source = vxc_tile_source(&s, tile, n, slot);
        pairs->sources[count] = source;
        pairs->slots[count] = first_slot + slot;
        count += source >= 0;
    }
    pairs->count = count;
}

static void add_pairs(const cpu_job *job, int32_t offset, const pair_list *pairs) {
    const vxc_conv_problem *p = job->problem;
    const void *in[BATCH_ROWS];
    void *sums[BATCH_ROWS];
    int64_t depth = p->weights.in_channels;
    vxc_row_product batch = {.in = in,
                             .sums = sums,
                             .matrix = vxc_address(&p->weights.packed, offset * job->panels * depth, 0),
                             .depth = depth,
                             .panels = job->panels,
                             .step = 1};
    for (int64_t first = 0; first < pairs->count; first += BATCH_ROWS) {
        batch.rows = vxc_min(pairs->count - first, BATCH_ROWS);
        for (int64_t r = 0; r < batch.rows; r++) {
            in[r] = vxc_address(&p->in, pairs->sources[first + r], 0);
            sums[r] = vxc_address(&job->sums, pairs->slots[first + r], 0);
            __builtin_prefetch(in[r]);
        }
        for (int64_t r = 0; r < batch.rows && job->converter; r++) {
            float *widened = (float *)vxc_address(&job->widened, r, 0);
            job->converter->widen(in[r], depth, widened);
            in[r] = widened;
        }
        job->multiplier.run(&batch);
    }
}

/* Merges the tiles' lists of offsets. */
static void sum_band(const cpu_job *job, const vxc_tile *tiles, int32_t count) {
    const vxc_schedule *s = &job->problem->schedule;
    int32_t done[BAND_TILES] = {0};
    pair_list pairs;
    for (int32_t offset = 0; offset < s->volume; offset++) {
        pairs.count = 0;
        for (int32_t t = 0; t < count; t++)
            if (done[t] < tiles[t].used && vxc_tile_offset(s, tiles[t].index, done[t]) == offset)
                list_pairs(*s, tiles[t].index, done[t]++, t * VXC_TILE_ROWS, &pairs);
        add_pairs(job, offset, &pairs);
    }
}

static void run_tiles(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    cpu_job job = *(const cpu_job *)shared;
    job.sums = vxc_row_range(job.sums, thread * job.rows_per_thread, job.rows_per_thread);
    if (job.converter) job.widened = vxc_row_range(job.widened, (int64_t)thread * BATCH_ROWS, BATCH_ROWS);
    for (int64_t position = begin; position < end; position += job.band_tiles) {
        vxc_tile tiles[BAND_TILES];
        int32_t count = (int32_t)vxc_min(end - position, job.band_tiles);
        for (int32_t t = 0; t < count; t++) tiles[t] = vxc_queued_tile(&job.problem->schedule, position + t);
        memset(job.sums.data, 0,
               (size_t)(job.sums.channels * count * VXC_TILE_ROWS) * vxc_dtype_size(job.sums.dtype));
        sum_band(&job, tiles, count);
        for (int32_t t = 0; t < count; t++)
            vxc_store_tile(job.problem, tiles[t].index,
                           vxc_row_range(job.sums, t * VXC_TILE_ROWS, VXC_TILE_ROWS));
    }
}

static int64_t choose_band_tiles(int64_t tiles, int64_t threads) {
    return vxc_max(vxc_min(tiles / (threads * BANDS_PER_THREAD), BAND_TILES), 1);
}

vxc_status vxc_conv_cpu(vxc_context *ctx, vxc_conv_problem *problem) {
    const vxc_schedule *s = &problem->schedule;
    int64_t threads = vxc_thread_count(ctx);
    /* Tiles are in the rows' order, so those with a live row come first. Memory goes by the capacity. */
    int64_t live_tiles = vxc_max(vxc_ceil_div(vxc_live(s->out), VXC_TILE_ROWS), 1);
    cpu_job job = {.problem = problem,
                   .multiplier = vxc_multiplier_of(&problem->weights),
                   .panels = vxc_panel_count(&problem->weights),
                   .band_tiles = choose_band_tiles(live_tiles, threads),
                   .rows_per_thread = choose_band_tiles(s->tiles, threads) * VXC_TILE_ROWS};
    vxc_dtype dtype = vxc_sum_type(problem->in.dtype);
    vxc_layout scratch = {0};
    vxc_layout_tensor(&scratch, &job.sums, threads * job.rows_per_thread,
                      job.panels * job.multiplier.panel_width, dtype);
    if (dtype != problem->in.dtype) {
        job.converter = vxc_converter_for(vxc_best_isa(), problem->in.dtype);
        vxc_layout_tensor(&scratch, &job.widened, threads * BATCH_ROWS, problem->weights.in_channels, dtype);
    }
    VXC_TRY(vxc_begin_conv(ctx, problem, &scratch));
    return vxc_parallel(ctx, run_tiles, &job, live_tiles, job.band_tiles);
}
