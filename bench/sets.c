#include "sets.h"

vxc_status device_scene_create(const bench_device *device, const bench_cloud *cloud, device_scene *out) {
    *out = (device_scene){.device = device};
    TRY(scene_create(cloud, &out->host));
    TRY(vxc_tensor_alloc(device->ctx, out->host.count, 4, VXC_I32, &out->rows));
    return vxc_tensor_upload(device->ctx, out->host.rows, &out->rows);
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
