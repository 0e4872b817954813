#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

static const char *const timer_names[] = {
    [TIMER_GRAPH] = "graph", [TIMER_EVENTS] = "events", [TIMER_WALL] = "wall"};

vxc_status report_open(const bench_options *options, const bench_device *device, bench_report *out) {
    *out = (bench_report){.options = options, .device = device};
    printf("device: %s\n", vxc_context_device_name(device->ctx));
    if (!options->tsv) return VXC_OK;
    out->tsv = fopen(options->tsv, "w");
    if (!out->tsv) return vxc_fail(VXC_ERR_IO, "cannot create %s: %s", options->tsv, strerror(errno));
    fputs("device\tscene\tvoxel_size\tbatch\tkernel\tvoxels\tpairs\tmeasure\ttimer\tus\t"
          "dtype\tc_in\tc_out\tpath\terror\tfloor_us\tratio\tworkspace_bytes\n",
          out->tsv);
    return VXC_OK;
}

vxc_status report_close(bench_report *report) {
    if (!report->tsv) return VXC_OK;
    bool failed = ferror(report->tsv);
    failed |= fclose(report->tsv) != 0;
    report->tsv = NULL;
    return failed ? vxc_fail(VXC_ERR_IO, "cannot write %s", report->options->tsv) : VXC_OK;
}

static double floor_microseconds(const bench_options *options, const map_result *map,
                                 const conv_result *conv) {
    double in = (double)conv->channels.in, out = (double)conv->channels.out, pairs = (double)map->pairs;
    double flop = 2 * pairs * in * out;
    double bytes =
        (double)map->scene->count * (in + out) * (double)vxc_dtype_size(conv->format->dtype) + 4 * pairs;
    return 1e-6 * fmax(flop / (options->tflops * conv->format->rate), bytes / options->terabytes_per_second);
}

/* `conv` is NULL for a map. Columns that do not apply stay empty. */
static void write_tsv(const bench_report *report, const map_result *map, const conv_result *conv,
                      const char *measure, timing time) {
    FILE *tsv = report->tsv;
    if (!tsv) return;
    const bench_options *options = report->options;
    fprintf(tsv, "%s\t%s\t%g\t%d\t%d\t%" PRId64 "\t%" PRId64 "\t%s\t%s\t%.2f\t",
            vxc_context_device_name(report->device->ctx), map->scene->name, options->voxel_size,
            options->batch, options->kernel, map->scene->count, map->pairs, measure, timer_names[time.timer],
            time.microseconds);
    if (conv)
        fprintf(tsv, "%s\t%" PRId64 "\t%" PRId64 "\t%s\t%.2e\t", conv->format->name, conv->channels.in,
                conv->channels.out, path_name(conv->path), conv->error);
    else
        fputs("\t\t\t\t\t", tsv);
    if (conv && report->device->is_gpu) {
        double least = floor_microseconds(options, map, conv) * (strcmp(measure, "training") == 0 ? 3 : 1);
        fprintf(tsv, "%.2f\t%.2f\t\n", least, time.microseconds / least);
    } else {
        fputs("\t\t\n", tsv);
    }
    fflush(tsv);
}

void report_map(bench_report *report, const map_result *map) {
    const bench_options *options = report->options;
    int k = options->kernel;
    printf("\n%s at %g m, batch of %d: %" PRId64 " voxels, %" PRId64 " pairs in %dx%dx%d\n", map->scene->name,
           options->voxel_size, options->batch, map->scene->count, map->pairs, k, k, k);
    write_tsv(report, map, NULL, "map", map->device);
    if (report->device->is_gpu) {
        printf("map: %.1f us of GPU time; %.1f us of wall time without a graph\n", map->device.microseconds,
               map->wall.microseconds);
        write_tsv(report, map, NULL, "map", map->wall);
    } else {
        printf("map: %.1f us\n", map->device.microseconds);
    }
    printf("%-5s %5s %5s  %-8s %11s %11s %9s %6s %8s%s\n", "type", "in", "out", "path", "apply us",
           "forward us", "floor us", "ratio", "error", options->backward ? " training us" : "");
}

static void start_line(const number_format *format, channel_pair channels, vxc_conv_path path) {
    printf("%-5s %5" PRId64 " %5" PRId64 "  %-8s", format->name, channels.in, channels.out, path_name(path));
}

void report_skipped(const number_format *format, channel_pair channels, vxc_conv_path path) {
    start_line(format, channels, path);
    printf(" skipped: %s\n", vxc_last_error());
}

void report_conv(bench_report *report, const map_result *map, const conv_result *conv) {
    start_line(conv->format, conv->channels, conv->path);
    printf(" %11.1f %11.1f", conv->apply.microseconds, conv->forward.microseconds);
    if (report->device->is_gpu) {
        double least = floor_microseconds(report->options, map, conv);
        printf(" %9.1f %6.2f", least, conv->apply.microseconds / least);
    } else {
        printf(" %9s %6s", "-", "-");
    }
    bool uncaptured = conv->apply.timer == TIMER_EVENTS || conv->forward.timer == TIMER_EVENTS;
    printf(" %8.1e", conv->error);
    if (report->options->backward) printf(" %11.1f", conv->training.microseconds);
    puts(uncaptured ? "  (timed without a graph)" : "");
    write_tsv(report, map, conv, "apply", conv->apply);
    write_tsv(report, map, conv, "forward", conv->forward);
    if (report->options->backward) write_tsv(report, map, conv, "training", conv->training);
}

void report_network_scene(const network_scene *scene) {
    printf("\nMinkUNet34C on %s: %" PRId64 " points, %" PRId64 " voxels, %" PRId64
           " steps; scores are about %.2g, at most %.2g\n",
           scene->name, scene->points, scene->voxels, scene->steps, scene->typical, scene->largest);
    printf("%-5s %-8s %12s %10s %10s %8s\n", "type", "capacity", "workspace MB", "replay ms", "run ms",
           "error");
}

static void write_network_tsv(const bench_report *report, const network_scene *scene,
                              const network_result *result, const char *call, timing time) {
    if (!report->tsv) return;
    fprintf(report->tsv, "%s\t%s\t%g\t1\t\t%" PRId64 "\t\tnetwork_%s%s\t%s\t%.2f\t%s\t\t\t\t%.2e\t\t\t%zu\n",
            vxc_context_device_name(report->device->ctx), scene->name, report->options->voxel_size,
            scene->voxels, call, result->fitted ? "_fitted" : "", timer_names[time.timer], time.microseconds,
            result->format->name, result->error, result->workspace_bytes);
    fflush(report->tsv);
}

void report_network(bench_report *report, const network_scene *scene, const network_result *result) {
    printf("%-5s %-8s %12.1f", result->format->name, result->fitted ? "fitted" : "default",
           1e-6 * (double)result->workspace_bytes);
    if (report->device->is_gpu) {
        printf(" %10.3f", 1e-3 * result->replay.microseconds);
        write_network_tsv(report, scene, result, "replay", result->replay);
    } else {
        printf(" %10s", "-");
    }
    printf(" %10.3f %8.1e\n", 1e-3 * result->run.microseconds, result->error);
    write_network_tsv(report, scene, result, "run", result->run);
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
