/* How the time and memory of each part grow from N points to 10 N. */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "bench/harness/values.h"
#include "bench/measure/measure.h"
#include "bench/workloads/pass.h"
#include "bench/workloads/patterns.h"

enum { CHANNELS = 16, TOTAL = PASS_PARTS, COLUMNS };

/* An allocator whose peak can be reset. */
typedef struct meter {
    const vxc_allocator *inner;
    size_t live, peak;
} meter;

static void *meter_allocate(void *user, size_t size, size_t alignment, void *stream) {
    meter *m = user;
    void *data = m->inner->allocate(m->inner->user, size, alignment, stream);
    if (data) m->live += size;
    if (m->live > m->peak) m->peak = m->live;
    return data;
}

static void meter_free(void *user, void *data, size_t size, void *stream) {
    meter *m = user;
    m->live -= size;
    m->inner->free(m->inner->user, data, size, stream);
}

/* The inputs have rows for 10 N points, and belong to the report's context, so the meter does not see them.
 */
typedef struct scaling_job {
    bench_report *report;
    meter memory;
    vxc_tensor buffer; /* this and the next are the CPU's */
    vxc_allocator arena;
    pass_input inputs;
    pass work;
    float *host_points;
} scaling_job;

typedef struct costs {
    int64_t voxels;
    double milliseconds[COLUMNS], megabytes[COLUMNS];
} costs;

typedef struct growth {
    const char *name;
    costs at[2];
} growth;

static double now_milliseconds(bool gpu) {
    struct timespec now;
    clock_gettime(gpu ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static vxc_status run_once(scaling_job *job, costs *least) {
    bool gpu = job->report->device->is_gpu;
    for (pass_part part = 0; part < PASS_PARTS; part++) {
        job->memory.peak = job->memory.live;
        double start = now_milliseconds(gpu);
        TRY(pass_run_part(&job->work, part));
        TRY(vxc_context_synchronize(job->work.ctx));
        least->milliseconds[part] = fmin(least->milliseconds[part], now_milliseconds(gpu) - start);
        least->megabytes[part] = 1e-6 * (double)job->memory.peak;
    }
    least->voxels = job->work.voxel_count;
    return values_check_finite(job->report->device->ctx, &job->work.results[PASS_POOLED]);
}

/* On the first `count` of the host's points. */
static vxc_status measure_size(scaling_job *job, int64_t count, costs *out) {
    pass_input *in = &job->work.in;
    *in = job->inputs;
    in->points.rows = in->features.rows = count;
    TRY(vxc_tensor_upload(job->work.ctx, job->host_points, &in->points));
    *out = (costs){0};
    for (int part = 0; part < PASS_PARTS; part++) out->milliseconds[part] = HUGE_VAL;
    for (int repeat = 0; repeat < job->report->options->repeats; repeat++) {
        vxc_status status = run_once(job, out);
        pass_clear(&job->work);
        TRY(status);
    }
    for (int part = 0; part < PASS_PARTS; part++) {
        out->milliseconds[TOTAL] += out->milliseconds[part];
        out->megabytes[TOTAL] = fmax(out->megabytes[TOTAL], out->megabytes[part]);
    }
    return VXC_OK;
}

static vxc_status measure_pattern(scaling_job *job, const point_pattern *pattern, growth *out) {
    out->name = pattern->name;
    for (int large = 0; large < 2; large++) {
        int64_t count = job->inputs.points.rows / (large ? 1 : SCALING_FACTOR);
        int64_t voxels = pattern_fill(pattern, count, job->host_points);
        TRY(measure_size(job, count, &out->at[large]));
        if (out->at[large].voxels != voxels)
            return WRONG_RESULT("%" PRId64 " voxels, not %" PRId64, out->at[large].voxels, voxels);
    }
    return VXC_OK;
}

/* The cloud repeats along x until there are N points, and those repeat along y. */
static vxc_status measure_cloud(scaling_job *job, const bench_cloud *cloud, growth *out) {
    int64_t count = job->inputs.points.rows / SCALING_FACTOR;
    double reach = 0, size = cloud->spec->voxel_size;
    for (const cloud_point *p = cloud->points; p < cloud->points + cloud->count; p++)
        reach = fmax(reach, fmax(fabs(p->at[0]), fabs(p->at[1])));
    double pitch = 8 * ceil(reach / size / 4 + 1);
    for (int64_t i = 0; i < SCALING_FACTOR * count; i++) {
        const int64_t copy[3] = {i % count / cloud->count, i / count, 0};
        const cloud_point *p = &cloud->points[i % count % cloud->count];
        for (int axis = 0; axis < 3; axis++)
            job->host_points[3 * i + axis] = (float)(floor(p->at[axis] / size) + pitch * (double)copy[axis]);
    }
    out->name = spec_name(cloud->spec);
    TRY(measure_size(job, count, &out->at[0]));
    TRY(measure_size(job, SCALING_FACTOR * count, &out->at[1]));
    if (out->at[1].voxels == SCALING_FACTOR * out->at[0].voxels) return VXC_OK;
    return WRONG_RESULT("%" PRId64 " voxels in %d copies of %" PRId64, out->at[1].voxels, SCALING_FACTOR,
                        out->at[0].voxels);
}

static void print_rows(const char *unit, const double *small, const double *large) {
    static const char *const labels[] = {"at N", "at 10 N", "ratio"};
    for (int row = 0; row < 3; row++) {
        printf("%s %-7s", unit, labels[row]);
        for (int c = 0; c < COLUMNS; c++)
            printf(" %8.*f", row < 2 ? 2 : 1,
                   row == 0   ? small[c]
                   : row == 1 ? large[c]
                              : large[c] / small[c]);
        putchar('\n');
    }
}

static void print_parts(const growth *g) {
    printf("\n%s: %" PRId64 " and %" PRId64 " voxels\n%10s", g->name, g->at[0].voxels, g->at[1].voxels, "");
    for (int part = 0; part < PASS_PARTS; part++) printf(" %8s", pass_part_names[part]);
    printf(" %8s\n", "total");
    print_rows("ms", g->at[0].milliseconds, g->at[1].milliseconds);
    print_rows("MB", g->at[0].megabytes, g->at[1].megabytes);
}

static void print_totals(const bench_options *options, const growth *all, int count) {
    printf("\ntotals for N = %d points, %d channels, %s\n%-14s %9s %10s %6s %9s %10s %6s\n", options->scaling,
           CHANNELS, options->formats[0]->name, "scene", "ms at N", "ms at 10 N", "ratio", "MB at N",
           "MB at 10 N", "ratio");
    for (const growth *g = all; g < all + count; g++) {
        const costs *small = &g->at[0], *large = &g->at[1];
        printf("%-14s %9.2f %10.2f %6.1f %9.1f %10.1f %6.1f\n", g->name, small->milliseconds[TOTAL],
               large->milliseconds[TOTAL], large->milliseconds[TOTAL] / small->milliseconds[TOTAL],
               small->megabytes[TOTAL], large->megabytes[TOTAL],
               large->megabytes[TOTAL] / small->megabytes[TOTAL]);
    }
}

/* As on a GPU. malloc() would reuse the small scene's blocks, and map the large one's afresh on every run. */
static vxc_status open_host_arena(scaling_job *job, int64_t points) {
    enum { BYTES_PER_POINT = 2048, SPARE_POINTS = 4096 };
    TRY(vxc_tensor_alloc(job->report->device->ctx, points + SPARE_POINTS, BYTES_PER_POINT, VXC_U8,
                         &job->buffer));
    job->memory.inner = &job->arena;
    return vxc_allocator_arena(VXC_DEVICE_CPU, job->buffer.data, (size_t)job->buffer.rows * BYTES_PER_POINT,
                               &job->arena);
}

static vxc_status open_job(scaling_job *job) {
    const bench_device *device = job->report->device;
    const bench_options *options = job->report->options;
    const number_format *format = options->formats[0];
    int64_t most = (int64_t)SCALING_FACTOR * options->scaling;
    pass_input *in = &job->inputs;
    in->options = (vxc_conv_options)VXC_CONV_OPTIONS_INIT;
    in->options.allow_tf32 = format->tf32;
    if (options->path_count) in->options.path = options->paths[0];
    job->host_points = malloc((size_t)most * 3 * sizeof *job->host_points);
    if (!job->host_points) return no_host_memory("the points");
    TRY(vxc_tensor_alloc(device->ctx, most, 3, VXC_F32, &in->points));
    TRY(vxc_tensor_alloc(device->ctx, most, CHANNELS, format->dtype, &in->features));
    TRY(vxc_tensor_alloc(device->ctx, 27 * CHANNELS, CHANNELS, format->dtype, &in->weights));
    TRY(values_fill(device->ctx, (value_source){1, format->precision, 0}, &in->features));
    TRY(values_fill(device->ctx, (value_source){2, format->precision, 0}, &in->weights));

    if (!device->is_gpu) TRY(open_host_arena(job, most));
    int32_t ordinal = vxc_context_device(device->ctx);
    vxc_allocator metered = {sizeof metered, ordinal, &job->memory, meter_allocate, meter_free, NULL, NULL};
    vxc_context_options one_thread = {sizeof one_thread, ordinal, 1, device->gpu.stream, &metered};
    TRY(vxc_context_create(&one_thread, &job->work.ctx));
    return vxc_manager_create(job->work.ctx, 3, &job->work.manager);
}

static void close_job(scaling_job *job) {
    vxc_context *ctx = job->report->device->ctx;
    vxc_manager_release(job->work.manager);
    vxc_context_release(job->work.ctx);
    vxc_allocator_release(&job->arena);
    vxc_tensor_free(ctx, &job->buffer);
    vxc_tensor_free(ctx, &job->inputs.weights);
    vxc_tensor_free(ctx, &job->inputs.features);
    vxc_tensor_free(ctx, &job->inputs.points);
    free(job->host_points);
}

vxc_status measure_scaling(const bench_cloud *cloud, bench_report *report) {
    scaling_job job = {
        .report = report, .memory.inner = &report->device->allocator, .arena = VXC_ALLOCATOR_INIT};
    growth all[1 + PATTERN_COUNT];
    int count = 0;
    vxc_status status = open_job(&job);
    for (int i = 0; i <= PATTERN_COUNT && status == VXC_OK; i++) {
        growth *g = &all[count];
        if ((i ? measure_pattern(&job, &patterns[i - 1], g) : measure_cloud(&job, cloud, g)) == VXC_OK)
            print_parts(&all[count++]);
        else
            report_failure(report, "the scaling of %s", g->name);
    }
    if (count) print_totals(report->options, all, count);
    close_job(&job);
    return status;
}
