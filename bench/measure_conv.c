/* Convolution on a cached map. */
#include <inttypes.h>

#include "check.h"
#include "measure.h"

/* One format and channel count, and the path being measured on it. */
typedef struct conv_job {
    const bench_device *device;
    const bench_options *options;
    const map_result *scene_map;
    vxc_kmap *map;
    const number_format *format;
    channel_pair channels;
    vxc_tensor in, weights, grad_out;
    vxc_tensor results[LAYER_RESULTS];
    conv_reference references[LAYER_RESULTS];
    vxc_conv_options conv_options;
    vxc_filter *filter;
} conv_job;

static vxc_status prepare(conv_job *job) {
    vxc_context *ctx = job->device->ctx;
    int precision = job->format->precision;
    const bench_layer layer = {job->scene_map->scene, job->options->kernel, job->channels.in,
                               job->channels.out,     {1, precision},       {2, precision},
                               {3, precision}};
    vxc_dtype dtype = job->format->dtype;
    TRY(vxc_tensor_alloc(ctx, layer.scene->count, layer.in_channels, dtype, &job->in));
    TRY(vxc_tensor_alloc(ctx, vxc_kmap_volume(job->map) * layer.in_channels, layer.out_channels, dtype,
                         &job->weights));
    TRY(values_fill(ctx, layer.features, &job->in));
    TRY(values_fill(ctx, layer.weights, &job->weights));
    for (layer_result r = 0; r < (job->options->backward ? LAYER_RESULTS : 1); r++) {
        TRY(reference_create(&layer, r, &job->references[r]));
        TRY(vxc_tensor_alloc(ctx, job->references[r].rows, job->references[r].channels, dtype,
                             &job->results[r]));
    }
    if (!job->options->backward) return VXC_OK;
    TRY(vxc_tensor_alloc(ctx, layer.scene->count, layer.out_channels, dtype, &job->grad_out));
    return values_fill(ctx, layer.grad_out, &job->grad_out);
}

static void release(conv_job *job) {
    vxc_tensor_free(job->device->ctx, &job->in);
    vxc_tensor_free(job->device->ctx, &job->weights);
    vxc_tensor_free(job->device->ctx, &job->grad_out);
    for (int r = 0; r < LAYER_RESULTS; r++) {
        vxc_tensor_free(job->device->ctx, &job->results[r]);
        reference_free(&job->references[r]);
    }
}

static vxc_status run_apply(void *state) {
    const conv_job *job = state;
    return vxc_filter_apply(job->device->ctx, job->map, &job->in, job->filter, NULL,
                            &job->results[LAYER_OUTPUT]);
}

static vxc_status run_forward(void *state) {
    const conv_job *job = state;
    return vxc_conv_forward(job->device->ctx, job->map, &job->in, &job->weights, &job->conv_options, NULL,
                            &job->results[LAYER_OUTPUT]);
}

static vxc_status run_training(void *state) {
    const conv_job *job = state;
    vxc_conv_gradients gradients = VXC_CONV_GRADIENTS_INIT;
    gradients.in = &job->results[LAYER_INPUT_GRADIENT];
    gradients.weights = &job->results[LAYER_WEIGHT_GRADIENT];
    TRY(run_forward(state));
    return vxc_conv_backward(job->device->ctx, job->map, &job->in, &job->weights, &job->conv_options,
                             &job->grad_out, &gradients);
}

/* Checks the results of a direct run, then those of the timed ones, and raises *worst_error to their errors.
 */
static vxc_status check_and_time(conv_job *job, vxc_status (*run)(void *), timing *time,
                                 double *worst_error) {
    vxc_context *ctx = job->device->ctx;
    static const char *const names[LAYER_RESULTS] = {"output", "input gradient", "weight gradient"};
    int results = run == run_training ? LAYER_RESULTS : 1;
    bool may_wait = vxc_filter_path(job->filter) == VXC_PATH_EXPLICIT;
    for (int timed = 0; timed < 2; timed++) {
        for (int r = 0; r < results; r++) TRY(values_poison(ctx, &job->results[r]));
        TRY(timed ? time_device(job->device, (workload){run, job}, may_wait, job->options->repeats, time)
                  : run(job));
        for (int r = 0; r < results; r++) {
            double error = 0;
            vxc_status status =
                check_conv(ctx, &job->references[r], &job->results[r], job->format->tolerance, &error);
            if (status != VXC_OK)
                return vxc_fail(status, "the %s of a %s run: %s", names[r], timed ? "timed" : "direct",
                                vxc_last_error());
            *worst_error = fmax(*worst_error, error);
        }
    }
    return VXC_OK;
}

/* Returns false, having reported nothing, if the device or the format cannot take the path. */
static bool measure_path(conv_job *job, vxc_conv_path path, bench_report *report) {
    job->conv_options = (vxc_conv_options)VXC_CONV_OPTIONS_INIT;
    job->conv_options.path = path;
    job->conv_options.allow_tf32 = job->format->tf32;
    vxc_status status = vxc_filter_create(job->device->ctx, &job->weights, vxc_kmap_volume(job->map),
                                          &job->conv_options, &job->filter);
    if (status == VXC_ERR_UNSUPPORTED) return false;

    conv_result result = {.format = job->format, .channels = job->channels, .path = path};
    if (status == VXC_OK) result.path = vxc_filter_path(job->filter);
    if (status == VXC_OK) status = check_and_time(job, run_apply, &result.apply, &result.error);
    if (status == VXC_OK) status = check_and_time(job, run_forward, &result.forward, &result.error);
    if (status == VXC_OK && job->options->backward)
        status = check_and_time(job, run_training, &result.training, &result.error);
    if (status == VXC_OK)
        report_conv(report, job->scene_map, &result);
    else
        report_failure(report, "%s, %" PRId64 " to %" PRId64 " channels, %s", job->format->name,
                       job->channels.in, job->channels.out, path_name(result.path));
    vxc_filter_release(job->filter);
    job->filter = NULL;
    return true;
}

/* Fails, with the last refusal as the message, if no path could be taken. */
static vxc_status measure_paths(conv_job *job, bench_report *report) {
    const bench_options *options = job->options;
    int taken = 0;
    for (int i = 0; i < options->path_count; i++) {
        if (measure_path(job, options->paths[i], report))
            taken++;
        else
            report_skipped(job->format, job->channels, options->paths[i]);
    }
    for (int i = 0; i < PATH_COUNT && options->path_count == 0; i++)
        if (paths[i].path != VXC_PATH_AUTO) taken += measure_path(job, paths[i].path, report);
    return taken ? VXC_OK : VXC_ERR_UNSUPPORTED;
}

void measure_convs(const bench_device *device, const bench_options *options, const map_result *scene_map,
                   vxc_kmap *map, bench_report *report) {
    for (int f = 0; f < options->format_count; f++) {
        for (int c = 0; c < options->channel_count; c++) {
            conv_job job = {.device = device,
                            .options = options,
                            .scene_map = scene_map,
                            .map = map,
                            .format = options->formats[f],
                            .channels = options->channels[c]};
            if (prepare(&job) != VXC_OK || measure_paths(&job, report) != VXC_OK)
                report_failure(report, "%s, %" PRId64 " to %" PRId64 " channels", job.format->name,
                               job.channels.in, job.channels.out);
            release(&job);
        }
    }
}
