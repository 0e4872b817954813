/* voxconv_bench: checks results, then times them. See options_help. */
#include <string.h>

#include "measure.h"

static void measure_layers(const char *name, const lidar_scan *scan, bench_report *report) {
    const bench_options *options = report->options;
    bench_scene scene;
    map_result result = {.scene = &scene};
    vxc_kmap *map = NULL;
    if (scene_create(name, scan, options->voxel_size, options->batch, &scene) != VXC_OK) {
        report_failure(report, "voxelising %s", name);
    } else if (measure_map(report->device, options, &result, &map) != VXC_OK) {
        report_failure(report, "the map of %s", name);
    } else {
        report_map(report, &result);
        measure_convs(report->device, options, &result, map, report);
    }
    vxc_kmap_release(map);
    scene_free(&scene);
}

/* Consumes the scan. `network` is NULL without --network. */
static void measure_scan(const vxc_model *network, const char *name, lidar_scan *scan, bench_report *report) {
    if (network)
        measure_network(network, name, scan, report);
    else
        measure_layers(name, scan, report);
    scan_free(scan);
}

static void measure_scans(const bench_options *options, bench_report *report) {
    vxc_model *network = NULL;
    if (options->network && network_create(options, &network) != VXC_OK) {
        report_failure(report, "building the network");
        return;
    }
    lidar_scan scan;
    for (int i = 0; i < options->file_count; i++) {
        const char *path = options->files[i], *slash = strrchr(path, '/');
        if (scan_read(path, &scan) == VXC_OK)
            measure_scan(network, slash ? slash + 1 : path, &scan, report);
        else
            report_failure(report, "reading a scan");
    }
    for (int seed = 0; seed < options->simulated; seed++) {
        char name[32];
        snprintf(name, sizeof name, "simulated-%d", seed);
        if (scan_simulate((uint64_t)seed, &scan) == VXC_OK)
            measure_scan(network, name, &scan, report);
        else
            report_failure(report, "simulating a scan");
    }
    vxc_model_release(network);
}

int main(int argc, char **argv) {
    bench_options options;
    if (options_parse(argc, argv, &options) != VXC_OK) {
        fprintf(stderr, "voxconv_bench: %s (see --help)\n", vxc_last_error());
        return 2;
    }
    if (options.help) {
        fputs(options_help, stdout);
        return 0;
    }
    /* In a log too, lines appear as they are measured and in order with the failures. */
    setvbuf(stdout, NULL, _IOLBF, 0);

    bench_device device;
    bench_report report = {0};
    if (device_open(options.device, options.arena_bytes, &device) != VXC_OK) {
        report_failure(&report, "--device");
    } else if (report_open(&options, &device, &report) != VXC_OK) {
        report_failure(&report, "--tsv");
    } else {
        options_complete(&options, device.is_gpu);
        measure_scans(&options, &report);
        if (report_close(&report) != VXC_OK) report_failure(&report, "--tsv");
    }
    device_close(&device);
    return report.failures != 0;
}
