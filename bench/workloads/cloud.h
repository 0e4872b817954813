/* The points of a scene: a cloud from a file or from the simulator, and its turned copies. */
#ifndef VXC_BENCH_WORKLOADS_CLOUD_H
#define VXC_BENCH_WORKLOADS_CLOUD_H

#include "bench/harness/common.h"

/* What the command line says of a scene. */
typedef struct scene_spec {
    const char *source; /* a file, or "simulated-" and a seed */
    double voxel_size;
    int batch;
} scene_spec;

typedef struct cloud_point {
    double at[3];
    double intensity; /* at most 1 in magnitude */
    int32_t item;
} cloud_point;

typedef struct bench_cloud {
    const scene_spec *spec;
    int64_t count; /* at least 1 */
    cloud_point *points;
} bench_cloud;

/* Item i of the batch is the finite points, turned about z by i * 360 / batch degrees. Free *out after a
 * failure too. */
vxc_status cloud_load(const scene_spec *spec, bench_cloud *out);
void cloud_free(bench_cloud *cloud);

/* The source without its folders. */
const char *spec_name(const scene_spec *spec);

#endif
