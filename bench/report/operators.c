/* The table of --operators. */
#include <inttypes.h>

#include "bench/report/report.h"

void report_operator_scene(const bench_cloud *cloud, int64_t voxels) {
    report_scene(cloud->spec, voxels);
    printf(" from %" PRId64 " points\n", cloud->count);
    printf("%-5s %5s  %-23s %11s %9s %6s %8s\n", "type", "C", "operator", "us", "floor us", "ratio", "error");
}

void report_operator(bench_report *report, const scene_spec *spec, int64_t voxels,
                     const operator_result *result) {
    printf("%-5s %5" PRId64 "  %-23s %11.1f", result->format->name, result->channels, result->name,
           result->time.microseconds);
    report_floor(result->floor, result->time);
    printf(" %8.1e%s\n", result->error,
           result->time.timer == TIMER_EVENTS ? "  (timed without a graph)" : "");
    report_line(report, &(tsv_line){.spec = spec,
                                    .voxels = voxels,
                                    .pairs = result->indices,
                                    .measure = "operator",
                                    .time = result->time,
                                    .format = result->format,
                                    .channels = {result->channels, result->channels},
                                    .error = result->error,
                                    .floor = result->floor,
                                    .piece = result->name});
}
