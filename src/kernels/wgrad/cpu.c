/* The weight gradient on the CPU. It uses the forward product's multiplier, with the pairs as the depth: the
 * "rows" are the columns of the gathered inputs, and the matrix is the gathered grad_out. */
#include "kernels/common/host_rows.h"
#include "kernels/common/row_product.h"
#include "kernels/common/vector.h"
#include "kernels/wgrad/wgrad.h"

enum {
    SPANS = 32,        /* fixed, so that the result does not depend on the number of threads */
    BATCH_PAIRS = 128, /* a panel of them stays in the first-level cache */
    BATCH_CHANNELS = 16 * VXC_ROWS_AT_ONCE,
    CACHE_LINE = 64
};

typedef struct cpu_job {
    const vxc_wgrad_problem *problem;
    vxc_multiplier multiplier;
    int64_t panels;
    vxc_tensor inputs;    /* BATCH_PAIRS rows for each thread */
    vxc_tensor gradients; /* as many for each thread and panel */
} cpu_job;

/* The last panel's spare columns are zeros. */
static void gather_pairs(const cpu_job *job, int64_t first, int64_t count) {
    const vxc_wgrad_problem *p = job->problem;
    const int64_t width = job->multiplier.panel_width, channels = p->grad_out.channels;
    if (channels % width)
        memset(vxc_address(&job->gradients, (job->panels - 1) * count, 0), 0,
               (size_t)(count * width) * vxc_dtype_size(job->gradients.dtype));
    for (int64_t i = 0; i < count; i++) {
        int64_t in_row = p->pairs.in_rows ? p->pairs.in_rows[first + i] : first + i;
        int64_t out_row = p->pairs.out_rows ? p->pairs.out_rows[first + i] : first + i;
        vxc_widen(vxc_address(&p->in, in_row, 0), p->in.dtype, p->in.channels,
                  vxc_address(&job->inputs, i, 0));
        for (int64_t panel = 0; panel < job->panels; panel++)
            vxc_widen(vxc_address(&p->grad_out, out_row, panel * width), p->grad_out.dtype,
                      vxc_min(width, channels - panel * width),
                      vxc_address(&job->gradients, panel * count + i, 0));
    }
}

static void add_gathered(const cpu_job *job, int64_t count, const vxc_tensor *part) {
    const void *columns[BATCH_CHANNELS];
    void *sums[BATCH_CHANNELS];
    vxc_row_product batch = {.in = columns,
                             .sums = sums,
                             .matrix = job->gradients.data,
                             .depth = count,
                             .panels = job->panels,
                             .step = job->inputs.stride};
    for (int64_t first = 0; first < part->rows; first += BATCH_CHANNELS) {
        batch.rows = vxc_min(part->rows - first, BATCH_CHANNELS);
        for (int64_t c = 0; c < batch.rows; c++) {
            columns[c] = vxc_address(&job->inputs, 0, first + c);
            sums[c] = vxc_address(part, first + c, 0);
        }
        job->multiplier.run(&batch);
    }
}

static void sum_part(const cpu_job *job, int64_t span, vxc_part part) {
    const vxc_wgrad_problem *p = job->problem;
    vxc_tensor sums = vxc_row_range(p->parts, (span + part.offset) * p->in.channels, p->in.channels);
    memset(sums.data, 0, (size_t)(sums.rows * sums.channels) * vxc_dtype_size(sums.dtype));
    for (int64_t first = part.begin; first < part.end; first += BATCH_PAIRS) {
        int64_t count = vxc_min(part.end - first, BATCH_PAIRS);
        gather_pairs(job, first, count);
        add_gathered(job, count, &sums);
    }
}

static void sum_spans(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    cpu_job job = *(const cpu_job *)shared;
    job.inputs = vxc_row_range(job.inputs, (int64_t)thread * BATCH_PAIRS, BATCH_PAIRS);
    job.gradients = vxc_row_range(job.gradients, thread * job.panels * BATCH_PAIRS, job.panels * BATCH_PAIRS);
    for (int64_t span = begin; span < end; span++)
        for (vxc_part part = vxc_next_part(job.problem, span, -1); part.begin < part.end;
             part = vxc_next_part(job.problem, span, part.end))
            sum_part(&job, span, part);
}

/* A narrow layer would leave half of an AVX-512 panel empty. */
static vxc_multiplier choose_multiplier(vxc_dtype dtype, int64_t columns) {
    vxc_multiplier narrow = vxc_multiplier_for((vxc_isa)vxc_min(vxc_best_isa(), VXC_ISA_AVX2), dtype);
    return columns <= narrow.panel_width ? narrow : vxc_multiplier_for(vxc_best_isa(), dtype);
}

vxc_status vxc_wgrad_cpu(vxc_context *ctx, vxc_wgrad_problem *problem) {
    vxc_dtype dtype = vxc_sum_type(problem->in.dtype);
    cpu_job job = {.problem = problem, .multiplier = choose_multiplier(dtype, problem->grad_out.channels)};
    job.panels = vxc_ceil_div(problem->grad_out.channels, job.multiplier.panel_width);
    int64_t rows = (int64_t)vxc_thread_count(ctx) * BATCH_PAIRS;
    /* Rows of an odd number of cache lines spread a column over all of the cache's sets. */
    int64_t line = CACHE_LINE / vxc_element_size(dtype);
    int64_t pitch = (vxc_ceil_div(problem->in.channels, line) | 1) * line;
    vxc_layout scratch = {0};
    vxc_reserve_parts(problem, SPANS, job.panels * job.multiplier.panel_width, &scratch);
    vxc_layout_tensor(&scratch, &job.inputs, rows, pitch, dtype);
    vxc_layout_tensor(&scratch, &job.gradients, rows * job.panels, job.multiplier.panel_width, dtype);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    VXC_TRY(vxc_parallel(ctx, sum_spans, &job, problem->spans, 1));
    return vxc_add_up_parts(ctx, problem);
}
