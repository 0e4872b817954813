#include "bench/workloads/sets.h"

#include <stdlib.h>

vxc_status device_scene_create(const bench_device *device, const bench_cloud *cloud, int axes,
                               device_scene *out) {
    *out = (device_scene){.device = device};
    TRY(scene_create(cloud, &out->host));
    if (axes != 3) TRY(scene_lift(&out->host, axes));
    TRY(vxc_tensor_alloc(device->ctx, out->host.count, 1 + axes, VXC_I32, &out->rows));
    int32_t *packed = malloc((size_t)(out->rows.rows * out->rows.channels) * sizeof *packed);
    if (!packed) return no_host_memory("the voxels");
    for (int64_t row = 0; row < out->host.count; row++)
        for (int axis = 0; axis <= axes; axis++)
            packed[row * (1 + axes) + axis] = out->host.rows[row].at[axis];
    vxc_status status = vxc_tensor_upload(device->ctx, packed, &out->rows);
    free(packed);
    return status;
}

void device_scene_free(device_scene *scene) {
    vxc_tensor_free(scene->device->ctx, &scene->rows);
    scene_free(&scene->host);
}

vxc_status fresh_set(const device_scene *scene, vxc_coords **out) {
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.batch_size = scene->host.spec->batch;
    return vxc_coords_create(scene->device->manager, &scene->rows, &options, out);
}

vxc_status fresh_map(const device_scene *scene, int kernel, vxc_kmap **out) {
    const vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(kernel, 1);
    vxc_coords *set = NULL;
    TRY(fresh_set(scene, &set));
    vxc_status status = vxc_kmap_create(set, set, &shape, out);
    vxc_coords_release(set);
    return status;
}
