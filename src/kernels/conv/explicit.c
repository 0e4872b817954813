/* The explicit GPU path: for each offset a gather, a cuBLAS product and a scatter. */
#include "kernels/common/copy_loops.h"
#include "kernels/conv/conv.h"

/* Bounds the two staging buffers, however many pairs there are. */
enum { BATCH_ELEMENTS = 1 << 25 };

typedef struct explicit_job {
    const vxc_conv_problem *problem;
    vxc_tensor gathered, products, sums;
    char *workspace;
} explicit_job;

int64_t vxc_explicit_batch(const vxc_packed_weights *weights, vxc_rows out_rows) {
    return vxc_min(out_rows.bound,
                   vxc_ceil_div(BATCH_ELEMENTS, weights->in_channels + weights->out_channels));
}

vxc_status vxc_gather_listed(vxc_context *ctx, const vxc_tensor *in, const int32_t *list, int64_t first,
                             const vxc_tensor *out) {
    vxc_tensor from = list ? *in : vxc_row_range(*in, first, out->rows);
    return vxc_copy_rows(ctx, &from, list ? list + first : NULL, vxc_exactly(out->rows), out);
}

static vxc_status add_pairs(vxc_context *ctx, const explicit_job *job, int64_t j, int64_t first,
                            int64_t count) {
    const vxc_conv_problem *p = job->problem;
    int64_t channels = p->weights.in_channels;
    vxc_gemm gemm = {.a = vxc_row_range(job->gathered, 0, count),
                     .b = vxc_row_range(p->weights.packed, j * channels, channels),
                     .c = vxc_row_range(job->products, 0, count),
                     .tf32 = p->weights.tf32};
    bool listed = p->pairs.out_rows != NULL;
    vxc_gather_rows_args scatter = {.in = gemm.c,
                                    .out = listed ? job->sums : vxc_row_range(job->sums, first, count),
                                    .index = listed ? p->pairs.out_rows + first : NULL};
    VXC_TRY(vxc_gather_listed(ctx, &p->in, p->pairs.in_rows, first, &gemm.a));
    VXC_TRY(VXC_IF_CUDA(vxc_gemm_cuda(ctx, &gemm, job->workspace)));
    return vxc_scatter_add(ctx, &scatter, vxc_item_count(count, gemm.c.channels), gemm.c.dtype);
}

vxc_status vxc_conv_explicit(vxc_context *ctx, vxc_conv_problem *problem) {
    const vxc_packed_weights *w = &problem->weights;
    const int32_t *starts = problem->host_starts;
    vxc_rows rows = problem->schedule.out;
    int64_t batch = vxc_explicit_batch(w, rows);
    explicit_job job = {.problem = problem};
    vxc_layout scratch = {0};
    vxc_layout_tensor(&scratch, &job.sums, rows.bound, w->out_channels, vxc_sum_type(w->dtype));
    size_t zeroed = scratch.size;
    vxc_layout_tensor(&scratch, &job.gathered, batch, w->in_channels, w->dtype);
    vxc_layout_tensor(&scratch, &job.products, batch, w->out_channels, job.sums.dtype);
    VXC_LAYOUT_ADD(&scratch, job.workspace, VXC_BLAS_WORKSPACE);
    VXC_TRY(vxc_begin_conv(ctx, problem, &scratch));
    VXC_TRY(vxc_zero(ctx, job.sums.data, zeroed));
    for (int64_t j = 0; j < w->volume; j++)
        for (int64_t first = starts[j]; first < starts[j + 1]; first += batch)
            VXC_TRY(add_pairs(ctx, &job, j, first, vxc_min(batch, starts[j + 1] - first)));
    return vxc_run_epilogue(ctx, &job.sums, rows, &problem->epilogue);
}
