/* MinkUNet34C as a plan, from points on the device to a row of scores for each, with every map included. */
#include <stdlib.h>

#include "bench/harness/values.h"
#include "bench/measure/measure.h"
#include "networks/networks.h"

enum { COLUMNS = 4, CLASSES = 20, MAX_STAGES = 8 };

/* Positions come to about 1, as the seeded weights expect. */
static const double feature_scales[COLUMNS] = {0.1, 0.1, 1, 2};

typedef struct network_job {
    const bench_device *device;
    const vxc_model *model;
    int repeats, batch_size;
    vxc_tensor points, features, batch, scores;
    vxc_frame frame;
    vxc_plan *plan;
    float *expected, *got; /* scores on the host */
    int64_t fitted[MAX_STAGES], fitted_count;
} network_job;

vxc_status network_create(double voxel_size, vxc_model **out) {
    static const char *const features[COLUMNS] = {"x", "y", "z", "intensity"};
    const vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(voxel_size);
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    input.grid = &grid;
    input.feature_count = COLUMNS;
    input.features = features;
    input.feature_scales = feature_scales;
    const network_shape shape = MINKUNET34C(CLASSES);
    uint64_t seed = 1;
    return build_minkunet(&input, &shape, seeded_weights(&seed), out);
}

/* `scales` is NULL for 1. */
static vxc_status upload_columns(network_job *job, const bench_cloud *cloud, const double *scales,
                                 vxc_tensor *out) {
    float *host = job->got; /* which has room, and no use yet */
    for (int64_t i = 0; i < cloud->count; i++)
        for (int c = 0; c < COLUMNS; c++)
            host[i * COLUMNS + c] = (float)((c < 3 ? cloud->points[i].at[c] : cloud->points[i].intensity) *
                                            (scales ? scales[c] : 1));
    TRY(vxc_tensor_alloc(job->device->ctx, cloud->count, COLUMNS, VXC_F32, out));
    return vxc_tensor_upload(job->device->ctx, host, out);
}

static vxc_status upload_batch(network_job *job, const bench_cloud *cloud) {
    TRY(vxc_tensor_alloc(job->device->ctx, cloud->count, 1, VXC_I32, &job->batch));
    int32_t *items = malloc((size_t)cloud->count * sizeof *items);
    if (!items) return no_host_memory("the batch indices");
    for (int64_t i = 0; i < cloud->count; i++) items[i] = cloud->points[i].item;
    vxc_status status = vxc_tensor_upload(job->device->ctx, items, &job->batch);
    free(items);
    return status;
}

static vxc_status prepare_frame(network_job *job, const bench_cloud *cloud) {
    job->expected = calloc((size_t)cloud->count, CLASSES * sizeof(float));
    job->got = calloc((size_t)cloud->count, CLASSES * sizeof(float));
    if (!job->expected || !job->got) return no_host_memory("the scores");
    job->frame.points = &job->points;
    job->frame.features = &job->features;
    job->frame.batch = job->batch_size > 1 ? &job->batch : NULL;
    job->frame.out = &job->scores;
    TRY(upload_columns(job, cloud, NULL, &job->points));
    TRY(upload_columns(job, cloud, feature_scales, &job->features));
    if (job->frame.batch) TRY(upload_batch(job, cloud));
    return vxc_tensor_alloc(job->device->ctx, cloud->count, CLASSES, VXC_F32, &job->scores);
}

static vxc_status make_plan(network_job *job, vxc_dtype dtype, bool tf32, bool fitted) {
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(job->points.rows);
    options.batch_size = job->batch_size;
    options.dtype = dtype;
    options.allow_tf32 = tf32;
    options.capacity_count = fitted ? job->fitted_count : 0;
    options.capacities = job->fitted;
    vxc_plan_release(job->plan);
    job->plan = NULL;
    TRY(vxc_plan_create(job->device->ctx, job->model, &options, &job->plan));
    return vxc_plan_bind(job->plan, NULL, 0);
}

static vxc_status run_frame(void *state) {
    const network_job *job = state;
    return vxc_plan_run(job->plan, &job->frame);
}

static vxc_status replay_frame(void *state) {
    const network_job *job = state;
    return vxc_plan_replay(job->plan, job->points.rows);
}

static vxc_status fetch_scores(const network_job *job, float *scores) {
    TRY(vxc_plan_wait(job->plan, NULL));
    TRY(vxc_tensor_download(job->device->ctx, &job->scores, scores));
    for (int64_t i = 0; i < job->scores.rows * CLASSES; i++)
        if (!isfinite(scores[i]))
            return WRONG_RESULT("a score of point %lld is not finite", (long long)(i / CLASSES));
    return VXC_OK;
}

/* fp32 cannot check itself, and fp64 takes twice the memory. */
static vxc_dtype reference_type(const bench_options *options) {
    for (int i = 0; i < options->format_count; i++)
        if (options->formats[i]->dtype == VXC_F32 && !options->formats[i]->tf32) return VXC_F64;
    return VXC_F32;
}

/* GCC 12 for aarch64 crashes on these loops if they call fmax(). */
static double larger(double a, double b) { return a > b ? a : b; }

/* Gives the expected scores, and the rows that each stage needs. */
static vxc_status run_reference(network_job *job, vxc_dtype dtype, network_scene *scene) {
    TRY(make_plan(job, dtype, false, false));
    TRY(values_poison(job->device->ctx, &job->scores));
    TRY(run_frame(job));
    TRY(fetch_scores(job, job->expected));
    double squares = 0;
    for (int64_t i = 0; i < job->scores.rows * CLASSES; i++) {
        double score = job->expected[i];
        scene->largest = larger(scene->largest, fabs(score));
        squares += score * score;
    }
    if (scene->largest == 0) return WRONG_RESULT("every score is 0");
    scene->typical = sqrt(squares / (double)(job->scores.rows * CLASSES));

    vxc_plan_info info = VXC_PLAN_INFO_INIT;
    TRY(vxc_plan_get_info(job->plan, &info));
    scene->steps = info.steps;
    for (int64_t s = 1; s < info.stages && s <= MAX_STAGES; s++) {
        vxc_stage_info stage = VXC_STAGE_INFO_INIT;
        TRY(vxc_plan_get_stage(job->plan, s, &stage));
        if (s == 1) scene->voxels = stage.rows;
        int64_t roomy = stage.rows + (stage.rows + 9) / 10;
        job->fitted[job->fitted_count++] = roomy < stage.capacity ? roomy : stage.capacity;
    }
    return VXC_OK;
}

static vxc_status check_scores(const network_job *job, const network_scene *scene, network_result *result) {
    TRY(fetch_scores(job, job->got));
    for (int64_t i = 0; i < job->scores.rows * CLASSES; i++)
        result->error = larger(result->error, fabs((double)job->got[i] - job->expected[i]) / scene->largest);
    if (result->error <= result->format->network_tolerance) return VXC_OK;
    return WRONG_RESULT("a score is off by %.2g of the largest, and the limit is %.2g", result->error,
                        result->format->network_tolerance);
}

static vxc_status check_and_time(network_job *job, vxc_status (*run)(void *), const network_scene *scene,
                                 network_result *result, timing *time) {
    TRY(values_poison(job->device->ctx, &job->scores));
    TRY(run(job));
    TRY(check_scores(job, scene, result));
    TRY(values_poison(job->device->ctx, &job->scores));
    TRY(time_wall(job->device, (workload){run, job}, job->repeats, time));
    return check_scores(job, scene, result);
}

static vxc_status measure_plan(network_job *job, const network_scene *scene, network_result *result) {
    TRY(make_plan(job, result->format->dtype, result->format->tf32, result->fitted));
    vxc_plan_info info = VXC_PLAN_INFO_INIT;
    TRY(vxc_plan_get_info(job->plan, &info));
    result->workspace_bytes = info.workspace_bytes;
    TRY(check_and_time(job, run_frame, scene, result, &result->run));
    if (!job->device->is_gpu) return VXC_OK; /* where a replay is a run */
    TRY(vxc_plan_capture(job->plan, &job->frame));
    return check_and_time(job, replay_frame, scene, result, &result->replay);
}

static void measure_formats(network_job *job, const network_scene *scene, bench_report *report) {
    report_network_scene(scene);
    for (int i = 0; i < 2 * report->options->format_count; i++) {
        network_result result = {.format = report->options->formats[i / 2], .fitted = i % 2};
        if (measure_plan(job, scene, &result) == VXC_OK)
            report_network(report, scene, &result);
        else
            report_failure(report, "the network on %s in %s", spec_name(scene->spec), result.format->name);
    }
}

void measure_network(const vxc_model *model, const bench_cloud *cloud, bench_report *report) {
    network_job job = {.device = report->device,
                       .model = model,
                       .repeats = report->options->repeats,
                       .batch_size = cloud->spec->batch,
                       .frame = VXC_FRAME_INIT};
    network_scene scene = {.spec = cloud->spec, .points = cloud->count};
    if (prepare_frame(&job, cloud) == VXC_OK &&
        run_reference(&job, reference_type(report->options), &scene) == VXC_OK)
        measure_formats(&job, &scene, report);
    else
        report_failure(report, "the reference of the network on %s", spec_name(cloud->spec));
    vxc_plan_release(job.plan);
    vxc_tensor_free(job.device->ctx, &job.scores);
    vxc_tensor_free(job.device->ctx, &job.batch);
    vxc_tensor_free(job.device->ctx, &job.features);
    vxc_tensor_free(job.device->ctx, &job.points);
    free(job.got);
    free(job.expected);
}
