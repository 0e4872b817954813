#include "bench/report/report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "bench/measure/floors.h"

vxc_status report_open(const bench_options *options, const bench_device *device, bench_report *out) {
    *out = (bench_report){.options = options, .device = device};
    printf("device: %s\n", vxc_context_device_name(device->ctx));
    if (!options->tsv) return VXC_OK;
    out->tsv = fopen(options->tsv, "w");
    if (!out->tsv) return vxc_fail(VXC_ERR_IO, "cannot create %s: %s", options->tsv, strerror(errno));
    tsv_write_header(out->tsv);
    return VXC_OK;
}

vxc_status report_close(bench_report *report) {
    if (!report->tsv) return VXC_OK;
    bool failed = ferror(report->tsv);
    failed |= fclose(report->tsv) != 0;
    report->tsv = NULL;
    return failed ? vxc_fail(VXC_ERR_IO, "cannot write %s", report->options->tsv) : VXC_OK;
}

void report_scene(const scene_spec *spec, int64_t voxels) {
    printf("\n%s at %g m, batch of %d: %" PRId64 " voxels", spec_name(spec), spec->voxel_size, spec->batch,
           voxels);
}

void report_floor(double floor, timing time) {
    if (floor > 0)
        printf(" %9.1f %6.2f", floor, time.microseconds / floor);
    else
        printf(" %9s %6s", "-", "-");
}

void report_line(const bench_report *report, const tsv_line *line) {
    if (report->tsv) tsv_write(report->tsv, vxc_context_device_name(report->device->ctx), line);
}

static void write_timing(const bench_report *report, tsv_line line, const char *measure, timing time) {
    line.measure = measure;
    line.time = time;
    report_line(report, &line);
}

static tsv_line map_line(const map_result *map) {
    const bench_scene *scene = map->window.out;
    return (tsv_line){.spec = scene->spec,
                      .voxels = scene->count,
                      .axes = scene->axes,
                      .kernel = map->window.kernel,
                      .pairs = map->pairs};
}

void report_map(bench_report *report, const map_result *map) {
    report_scene(map->window.out->spec, map->window.out->count);
    printf(", %" PRId64 " pairs in %d", map->pairs, map->window.kernel);
    for (int axis = 1; axis < map->window.out->axes; axis++) printf("x%d", map->window.kernel);
    putchar('\n');
    write_timing(report, map_line(map), "map", map->device);
    if (report->device->is_gpu) {
        printf("map: %.1f us of GPU time; %.1f us of wall time without a graph\n", map->device.microseconds,
               map->wall.microseconds);
        write_timing(report, map_line(map), "map", map->wall);
    } else {
        printf("map: %.1f us\n", map->device.microseconds);
    }
}

void report_conv_heading(const bench_report *report) {
    printf("%-5s %5s %5s  %-8s %11s %11s %11s %9s %6s %8s%s\n", "type", "in", "out", "path", "apply us",
           "forward us", "fresh us", "floor us", "ratio", "error",
           report->options->backward ? " training us" : "");
}

static void start_line(const number_format *format, channel_pair channels, vxc_conv_path path) {
    printf("%-5s %5" PRId64 " %5" PRId64 "  %-8s", format->name, channels.in, channels.out, path_name(path));
}

void report_skipped(const number_format *format, channel_pair channels, vxc_conv_path path) {
    start_line(format, channels, path);
    printf(" skipped: %s\n", vxc_last_error());
}

void report_conv(bench_report *report, const map_result *map, const conv_result *conv) {
    tsv_line line = map_line(map);
    line.format = conv->format;
    line.channels = conv->channels;
    line.path = path_name(conv->path);
    line.error = conv->error;
    if (report->device->is_gpu)
        line.floor =
            layer_floor(report->options, conv->format, conv->path, map->window, map->pairs, conv->channels);

    start_line(conv->format, conv->channels, conv->path);
    printf(" %11.1f %11.1f %11.1f", conv->apply.microseconds, conv->forward.microseconds,
           conv->fresh.microseconds);
    report_floor(line.floor, conv->apply);
    bool uncaptured = conv->apply.timer == TIMER_EVENTS || conv->forward.timer == TIMER_EVENTS;
    printf(" %8.1e", conv->error);
    if (report->options->backward) printf(" %11.1f", conv->training.microseconds);
    puts(uncaptured ? "  (timed without a graph)" : "");
    write_timing(report, line, "apply", conv->apply);
    write_timing(report, line, "forward", conv->forward);
    write_timing(report, line, "fresh", conv->fresh);
    line.floor *= 3;
    if (report->options->backward) write_timing(report, line, "training", conv->training);
}

void report_network_scene(const network_scene *scene) {
    report_scene(scene->spec, scene->voxels);
    printf(" from %" PRId64 " points; MinkUNet34C has %" PRId64
           " steps, and scores of about %.2g, at most %.2g\n",
           scene->points, scene->steps, scene->typical, scene->largest);
    printf("%-5s %-8s %12s %10s %10s %8s\n", "type", "capacity", "workspace MB", "replay ms", "run ms",
           "error");
}

void report_network(bench_report *report, const network_scene *scene, const network_result *result) {
    const tsv_line line = {.spec = scene->spec,
                           .voxels = scene->voxels,
                           .format = result->format,
                           .error = result->error,
                           .workspace_bytes = (int64_t)result->workspace_bytes};
    printf("%-5s %-8s %12.1f", result->format->name, result->fitted ? "fitted" : "default",
           1e-6 * (double)result->workspace_bytes);
    if (report->device->is_gpu) {
        printf(" %10.3f", 1e-3 * result->replay.microseconds);
        write_timing(report, line, result->fitted ? "network_replay_fitted" : "network_replay",
                     result->replay);
    } else {
        printf(" %10s", "-");
    }
    printf(" %10.3f %8.1e\n", 1e-3 * result->run.microseconds, result->error);
    write_timing(report, line, result->fitted ? "network_run_fitted" : "network_run", result->run);
}

void report_failure(bench_report *report, const char *format, ...) {
    report->failures++;
    fputs("voxconv_bench: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, ": %s\n", vxc_last_error());
}
