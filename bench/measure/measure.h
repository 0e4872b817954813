/* The measurements. Each times some work, and checks what the timed runs wrote. */
#ifndef VXC_BENCH_MEASURE_MEASURE_H
#define VXC_BENCH_MEASURE_MEASURE_H

#include <voxconv/runtime/plan.h>

#include "bench/report/report.h"
#include "bench/workloads/sets.h"

/* Times the scene's map, fills *result, and leaves a map in *map for the caller to release, after a failure
 * too. */
vxc_status measure_map(const device_scene *scene, const bench_options *options, map_result *result,
                       vxc_kmap **map);

/* Reports every convolution that the options ask for. One that fails does not stop the others. */
void measure_convs(const device_scene *scene, const map_result *scene_map, vxc_kmap *map,
                   bench_report *report);

/* Reports the chosen operators in every format and width. One that fails does not stop the others. */
vxc_status measure_operators(const bench_cloud *cloud, bench_report *report);

/* MinkUNet34C with seeded weights, for positions and intensity. */
vxc_status network_create(double voxel_size, vxc_model **out);

/* Reports the network in every format, with default and with fitted capacities. */
void measure_network(const vxc_model *model, const bench_cloud *cloud, bench_report *report);

/* Reports the network's sets, maps and layers one by one, in every format and on every path asked for. */
void measure_layers(const vxc_model *model, const device_scene *scene, bench_report *report);

/* Reports the cloud and each pattern at options->scaling points, and at SCALING_FACTOR times as many. */
vxc_status measure_scaling(const bench_cloud *cloud, bench_report *report);

#endif
