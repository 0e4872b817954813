/* One convolution: on a cached map, and from fresh coordinates. */
#include <inttypes.h>

#include "bench/measure/measure.h"
#include "bench/workloads/trial.h"

/* One format and channel count. */
typedef struct conv_job {
    const device_scene *scene;
    const map_result *scene_map;
    vxc_kmap *map;
    channel_pair channels;
    layer_trial trial;
} conv_job;

static vxc_status run_apply(void *state) {
    const conv_job *job = state;
    return trial_apply(&job->trial, job->map);
}

static vxc_status run_fresh(void *state) {
    const conv_job *job = state;
    vxc_kmap *map = NULL;
    TRY(fresh_map(job->scene, job->scene_map->window.kernel, &map));
    vxc_status status = trial_apply(&job->trial, map);
    vxc_kmap_release(map);
    return status;
}

static vxc_status run_forward(void *state) {
    const conv_job *job = state;
    const layer_trial *t = &job->trial;
    return vxc_conv_forward(t->device->ctx, job->map, &t->operands[LAYER_FEATURES],
                            &t->operands[LAYER_WEIGHTS], &t->options, NULL, &t->results[LAYER_OUTPUT]);
}

static vxc_status run_training(void *state) {
    const conv_job *job = state;
    const layer_trial *t = &job->trial;
    vxc_conv_gradients gradients = VXC_CONV_GRADIENTS_INIT;
    gradients.in = &t->results[LAYER_INPUT_GRADIENT];
    gradients.weights = &t->results[LAYER_WEIGHT_GRADIENT];
    TRY(run_forward(state));
    return vxc_conv_backward(t->device->ctx, job->map, &t->operands[LAYER_FEATURES],
                             &t->operands[LAYER_WEIGHTS], &t->options, &t->operands[LAYER_GRAD_OUT],
                             &gradients);
}

static vxc_status time_calls(conv_job *job, bool backward, conv_result *result) {
    layer_trial *trial = &job->trial;
    result->path = vxc_filter_path(trial->filter);
    TRY(trial_time(trial, TRIAL_FORWARD, (workload){run_apply, job}, &result->apply));
    TRY(trial_time(trial, TRIAL_FORWARD, (workload){run_forward, job}, &result->forward));
    TRY(trial_time(trial, TRIAL_WALL, (workload){run_fresh, job}, &result->fresh));
    if (backward) TRY(trial_time(trial, TRIAL_TRAINING, (workload){run_training, job}, &result->training));
    result->error = trial->error;
    return VXC_OK;
}

/* Returns false, having reported nothing, if the device or the format cannot take the path. */
static bool measure_path(conv_job *job, vxc_conv_path path, bench_report *report) {
    vxc_status status = trial_pack(&job->trial, path);
    if (status == VXC_ERR_UNSUPPORTED) return false;

    conv_result result = {.format = job->trial.format, .channels = job->channels, .path = path};
    if (status == VXC_OK && time_calls(job, report->options->backward, &result) == VXC_OK)
        report_conv(report, job->scene_map, &result);
    else
        report_failure(report, "%s, %" PRId64 " to %" PRId64 " channels, %s", result.format->name,
                       job->channels.in, job->channels.out, path_name(result.path));
    return true;
}

/* Fails, with the last refusal as the message, if no path could be taken. */
static vxc_status measure_paths(conv_job *job, bench_report *report) {
    const bench_options *options = report->options;
    int taken = 0;
    for (int i = 0; i < options->path_count; i++) {
        if (measure_path(job, options->paths[i], report))
            taken++;
        else
            report_skipped(job->trial.format, job->channels, options->paths[i]);
    }
    for (int i = 0; i < PATH_COUNT && options->path_count == 0; i++)
        if (paths[i].path != VXC_PATH_AUTO) taken += measure_path(job, paths[i].path, report);
    return taken ? VXC_OK : VXC_ERR_UNSUPPORTED;
}

void measure_convs(const device_scene *scene, const map_result *scene_map, vxc_kmap *map,
                   bench_report *report) {
    const bench_options *options = report->options;
    report_conv_heading(report);
    for (int f = 0; f < options->format_count; f++) {
        for (int c = 0; c < options->channel_count; c++) {
            const number_format *format = options->formats[f];
            channel_pair channels = options->channels[c];
            const bench_layer layer = {scene_map->window, channels.in, channels.out, 0, format->precision};
            conv_job job = {scene,
                            scene_map,
                            map,
                            channels,
                            {.device = scene->device, .format = format, .repeats = options->repeats}};
            if (trial_open(&layer, options->backward, &job.trial) != VXC_OK ||
                measure_paths(&job, report) != VXC_OK)
                report_failure(report, "%s, %" PRId64 " to %" PRId64 " channels", format->name, channels.in,
                               channels.out);
            trial_close(&job.trial);
        }
    }
}
