/* The CPU path. A thread owns a tile at a time: for each offset it gathers, multiplies and adds, all in
 * cache. */
#include <string.h>

#include "kernels/conv_loops.h"
#include "kernels/host_rows.h"

/* Each buffer has VXC_TILE_ROWS rows for every thread. */
typedef struct cpu_job {
    const vxc_product *product;
    vxc_tensor gathered, products, sums;
} cpu_job;

static void add_offset(const cpu_job *job, int32_t tile, int32_t n) {
    const vxc_product *p = job->product;
    int32_t slots[VXC_TILE_ROWS];
    int64_t count = 0;
    for (int32_t slot = 0; slot < VXC_TILE_ROWS; slot++) {
        int32_t source = vxc_tile_source(&p->schedule, tile, n, slot);
        if (source < 0) continue;
        vxc_widen_row(&p->in, source, &job->gathered, count);
        slots[count++] = slot;
    }
    if (!count) return;
    bool in_order = slots[count - 1] - slots[0] == count - 1;
    int64_t channels = p->weights.in_channels;
    vxc_gemm gemm = {
        .a = vxc_row_range(job->gathered, 0, count),
        .b = vxc_row_range(p->weights.packed, vxc_tile_offset(&p->schedule, tile, n) * channels, channels),
        .c = in_order ? vxc_row_range(job->sums, slots[0], count) : vxc_row_range(job->products, 0, count),
        .accumulate = in_order};
    vxc_gemm_cpu(&gemm);
    for (int64_t r = 0; r < count && !in_order; r++) vxc_add_row(&job->products, r, &job->sums, slots[r]);
}

static void finish_tile(const cpu_job *job, int32_t tile) {
    const vxc_product *p = job->product;
    for (int32_t slot = 0; slot < VXC_TILE_ROWS; slot++) {
        int32_t row = vxc_tile_row(&p->schedule, tile, slot);
        for (int64_t channel = 0; row >= 0 && channel < job->sums.channels; channel += VXC_LANES) {
            real v[VXC_LANES];
            vxc_load(&job->sums, slot, channel, v);
            vxc_finish_lanes(&p->finish, row, channel, v);
        }
    }
}

static void run_tiles(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    cpu_job job = *(const cpu_job *)shared;
    int64_t first = (int64_t)thread * VXC_TILE_ROWS;
    job.gathered = vxc_row_range(job.gathered, first, VXC_TILE_ROWS);
    job.products = vxc_row_range(job.products, first, VXC_TILE_ROWS);
    job.sums = vxc_row_range(job.sums, first, VXC_TILE_ROWS);
    for (int64_t position = begin; position < end; position++) {
        vxc_tile tile = vxc_queued_tile(&job.product->schedule, position);
        memset(job.sums.data, 0,
               (size_t)(VXC_TILE_ROWS * job.sums.channels) * vxc_dtype_size(job.sums.dtype));
        for (int32_t n = 0; n < tile.used; n++) add_offset(&job, tile.index, n);
        finish_tile(&job, tile.index);
    }
}

vxc_status vxc_product_cpu(vxc_context *ctx, vxc_product *product) {
    cpu_job job = {.product = product};
    int64_t rows = (int64_t)vxc_thread_count(ctx) * VXC_TILE_ROWS;
    vxc_dtype dtype = vxc_sum_type(product->in.dtype);
    vxc_layout scratch = {0};
    vxc_layout_tensor(&scratch, &job.gathered, rows, product->weights.in_channels, dtype);
    vxc_layout_tensor(&scratch, &job.products, rows, product->weights.out_channels, dtype);
    vxc_layout_tensor(&scratch, &job.sums, rows, product->weights.out_channels, dtype);
    VXC_TRY(vxc_begin_product(ctx, product, &scratch));
    return vxc_parallel_blas(ctx, run_tiles, &job, product->schedule.tiles);
}
