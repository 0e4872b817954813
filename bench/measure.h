/* The measurements. Each checks a result, times it, and checks what the timed runs wrote. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <voxconv/runtime/plan.h>

#include "report.h"

/* Times the map of result->scene, fills the rest of *result, and leaves a map in *map for the caller to
 * release, after a failure too. */
vxc_status measure_map(const bench_device *device, const bench_options *options, map_result *result,
                       vxc_kmap **map);

/* Reports every convolution that the options ask for. One that fails does not stop the others. */
void measure_convs(const bench_device *device, const bench_options *options, const map_result *scene_map,
                   vxc_kmap *map, bench_report *report);

/* MinkUNet34C with seeded weights, for the columns of a scan. */
vxc_status network_create(const bench_options *options, vxc_model **out);

/* Reports the network in every format, with default and with fitted capacities. */
void measure_network(const vxc_model *model, const char *name, const lidar_scan *scan, bench_report *report);

#endif
