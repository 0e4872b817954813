/* The library's counterparts of scenes and windows. */
#ifndef VXC_BENCH_WORKLOADS_SETS_H
#define VXC_BENCH_WORKLOADS_SETS_H

#include "bench/harness/device.h"
#include "bench/workloads/scene.h"

/* A scene whose rows are on the device too. */
typedef struct device_scene {
    const bench_device *device;
    bench_scene host;
    vxc_tensor rows;
} device_scene;

/* Free *out after a failure too. */
vxc_status device_scene_create(const bench_device *device, const bench_cloud *cloud, int axes,
                               device_scene *out);
void device_scene_free(device_scene *scene);

/* The set is new each time, so nothing that derives from it comes from the manager's cache. */
vxc_status fresh_set(const device_scene *scene, vxc_coords **out);

/* The map of a cube at stride 1 on a fresh set. */
vxc_status fresh_map(const device_scene *scene, int kernel, vxc_kmap **out);

#endif
