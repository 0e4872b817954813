/* The weight gradient by gathers and BLAS, on the CPU and on a GPU. */
#include "kernels/copy_loops.h"
#include "kernels/host_rows.h"
#include "kernels/weight_gradient.h"

enum {
    CPU_SPANS = 32, /* fixed, so that the result does not depend on the number of threads */
    CPU_BATCH = 256
};

/* `a` and `b` have CPU_BATCH rows for every thread. */
typedef struct cpu_job {
    const vxc_outer_product *product;
    vxc_tensor a, b;
} cpu_job;

static void sum_part(const cpu_job *job, int64_t span, vxc_part part, int32_t thread) {
    const vxc_outer_product *p = job->product;
    const vxc_pairs *pairs = &p->pairs;
    for (int64_t first = part.begin; first < part.end; first += CPU_BATCH) {
        int64_t count = vxc_min(part.end - first, CPU_BATCH);
        vxc_gemm gemm = {.a = vxc_row_range(job->a, (int64_t)thread * CPU_BATCH, count),
                         .b = vxc_row_range(job->b, (int64_t)thread * CPU_BATCH, count),
                         .c =
                             vxc_row_range(p->parts, (span + part.offset) * job->a.channels, job->a.channels),
                         .transpose_a = true,
                         .accumulate = first > part.begin};
        for (int64_t i = 0; i < count; i++) {
            vxc_widen_row(&p->in, pairs->in_rows ? pairs->in_rows[first + i] : first + i, &gemm.a, i);
            vxc_widen_row(&p->grad_out, pairs->out_rows ? pairs->out_rows[first + i] : first + i, &gemm.b, i);
        }
        vxc_gemm_cpu(&gemm);
    }
}

static void sum_spans(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    const cpu_job *job = shared;
    for (int64_t span = begin; span < end; span++)
        for (vxc_part part = vxc_next_part(job->product, span, -1); part.begin < part.end;
             part = vxc_next_part(job->product, span, part.end))
            sum_part(job, span, part, thread);
}

vxc_status vxc_outer_product_cpu(vxc_context *ctx, vxc_outer_product *product) {
    cpu_job job = {.product = product};
    int64_t rows = (int64_t)vxc_thread_count(ctx) * CPU_BATCH;
    vxc_layout scratch = {0};
    vxc_reserve_parts(product, CPU_SPANS, &scratch);
    vxc_layout_tensor(&scratch, &job.a, rows, product->in.channels, product->parts.dtype);
    vxc_layout_tensor(&scratch, &job.b, rows, product->grad_out.channels, product->parts.dtype);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    VXC_TRY(vxc_parallel_blas(ctx, sum_spans, &job, product->spans));
    return vxc_add_up_parts(ctx, product);
}

vxc_status vxc_outer_product_explicit(vxc_context *ctx, const vxc_outer_product *p) {
    const vxc_packed_weights *w = &p->weights;
    int64_t batch = vxc_explicit_batch(w, p->out_rows);
    vxc_tensor sums;
    vxc_gemm gemm = {.transpose_a = true, .accumulate = true, .tf32 = w->tf32};
    char *workspace = NULL;
    vxc_layout scratch = {0};
    vxc_layout_tensor(&scratch, &sums, p->gradient.rows, w->out_channels, vxc_sum_type(w->dtype));
    size_t zeroed = scratch.size;
    vxc_layout_tensor(&scratch, &gemm.a, batch, w->in_channels, w->dtype);
    vxc_layout_tensor(&scratch, &gemm.b, batch, w->out_channels, w->dtype);
    VXC_LAYOUT_ADD(&scratch, workspace, VXC_BLAS_WORKSPACE);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    VXC_TRY(vxc_zero(ctx, sums.data, zeroed));
    for (int64_t j = 0; j < w->volume; j++) {
        gemm.c = vxc_row_range(sums, j * w->in_channels, w->in_channels);
        for (int64_t first = p->host_starts[j]; first < p->host_starts[j + 1]; first += batch) {
            gemm.a.rows = gemm.b.rows = vxc_min(batch, p->host_starts[j + 1] - first);
            VXC_TRY(vxc_gather_listed(ctx, &p->in, p->pairs.in_rows, first, &gemm.a));
            VXC_TRY(vxc_gather_listed(ctx, &p->grad_out, p->pairs.out_rows, first, &gemm.b));
            VXC_TRY(VXC_IF_CUDA(vxc_gemm_cuda(ctx, &gemm, workspace)));
        }
    }
    return vxc_copy_rows(ctx, &sums, NULL, vxc_exactly(sums.rows), &p->gradient);
}
