/* The weight gradient on the explicit GPU path: gathers and a cuBLAS product for each offset. */
#include "kernels/common/copy_loops.h"
#include "kernels/wgrad/wgrad.h"

vxc_status vxc_wgrad_explicit(vxc_context *ctx, const vxc_wgrad_problem *p) {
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
