/* voxconv_bench: checks results, then times them. See --help. */
#include "bench/measure/measure.h"

static void measure_single_layers(const device_scene *scene, bench_report *report) {
    map_result result;
    vxc_kmap *map = NULL;
    if (measure_map(scene, report->options, &result, &map) == VXC_OK) {
        report_map(report, &result);
        if (scene->host.axes == 3) measure_convs(scene, &result, map, report);
    } else {
        report_failure(report, "the map of %s", spec_name(scene->host.spec));
    }
    vxc_kmap_release(map);
}

static vxc_status measure_scene(const bench_cloud *cloud, const device_scene *scene, bench_report *report) {
    const bench_options *options = report->options;
    if (options->voxels) return scene_write(&scene->host, options->voxels);
    if (options->scaling) return measure_scaling(cloud, report);
    if (options->operator_count) return measure_operators(cloud, report);
    if (!options->network && !options->layers) {
        measure_single_layers(scene, report);
        return VXC_OK;
    }
    vxc_model *network = NULL;
    TRY(network_create(cloud->spec->voxel_size, &network));
    if (options->layers) measure_layers(network, scene, report);
    if (options->network) measure_network(network, cloud, report);
    vxc_model_release(network);
    return VXC_OK;
}

static void measure_scenes(const bench_options *options, bench_report *report) {
    for (const scene_spec *spec = options->scenes; spec < options->scenes + options->scene_count; spec++) {
        bench_cloud cloud;
        device_scene scene = {.device = report->device};
        if (cloud_load(spec, &cloud) != VXC_OK ||
            device_scene_create(report->device, &cloud, options->axes, &scene) != VXC_OK ||
            measure_scene(&cloud, &scene, report) != VXC_OK)
            report_failure(report, "%s", spec_name(spec));
        device_scene_free(&scene);
        cloud_free(&cloud);
    }
}

int main(int argc, char **argv) {
    bench_options options;
    if (options_parse(argc, argv, &options) != VXC_OK) {
        fprintf(stderr, "voxconv_bench: %s (see --help)\n", vxc_last_error());
        return 2;
    }
    if (options.help) {
        options_print_help();
        return 0;
    }
    /* In a log too, lines appear as they are measured and in order with the failures. */
    setvbuf(stdout, NULL, _IOLBF, 0);

    bench_device device;
    bench_report report = {0};
    if (device_open(options.device, options.arena_bytes, options.axes, &device) != VXC_OK) {
        report_failure(&report, "--device");
    } else if (report_open(&options, &device, &report) != VXC_OK) {
        report_failure(&report, "--tsv");
    } else {
        options_complete(&options, device.is_gpu);
        measure_scenes(&options, &report);
        if (report_close(&report) != VXC_OK) report_failure(&report, "--tsv");
    }
    device_close(&device);
    return report.failures != 0;
}
