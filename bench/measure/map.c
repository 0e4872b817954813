/* From voxel rows on the device to a kernel map that is ready to use. */
#include <stdlib.h>

#include "bench/measure/check.h"
#include "bench/measure/measure.h"

typedef struct map_job {
    const device_scene *scene;
    scene_window window;
    vxc_tensor table; /* the map read back, for the checks */
    int32_t *host_table;
} map_job;

static vxc_status build_map(const map_job *job, vxc_kmap **map) {
    return fresh_map(job->scene, job->window.kernel, map);
}

static vxc_status run_build(void *state) {
    vxc_kmap *map = NULL;
    vxc_status status = build_map(state, &map);
    vxc_kmap_release(map);
    return status;
}

static vxc_status run_build_and_read(void *state) {
    const map_job *job = state;
    vxc_kmap *map = NULL;
    TRY(build_map(job, &map));
    vxc_status status = vxc_kmap_read(map, &job->table);
    vxc_kmap_release(map);
    return status;
}

static vxc_status poison_table(const map_job *job) {
    for (int64_t i = 0; i < job->table.rows * job->table.channels; i++) job->host_table[i] = INT32_MIN;
    return vxc_tensor_upload(job->scene->device->ctx, job->host_table, &job->table);
}

static vxc_status check_table(const map_job *job, int64_t pairs) {
    TRY(vxc_tensor_download(job->scene->device->ctx, &job->table, job->host_table));
    return check_map(job->window, job->host_table, pairs);
}

static vxc_status measure(map_job *job, int repeats, map_result *result, vxc_kmap **map) {
    const bench_device *device = job->scene->device;
    int64_t count = job->window.out->count, volume = window_volume(job->window);
    job->host_table = malloc((size_t)(count * volume) * sizeof *job->host_table);
    if (!job->host_table) return no_host_memory("a copy of the map");
    TRY(vxc_tensor_alloc(device->ctx, count, volume, VXC_I32, &job->table));

    TRY(poison_table(job));
    TRY(build_map(job, map));
    TRY(vxc_kmap_count(*map, &result->pairs));
    TRY(vxc_kmap_read(*map, &job->table));
    TRY(check_table(job, result->pairs));

    const workload build = {run_build, job};
    TRY(time_device(device, build, false, repeats, &result->device));
    if (device->is_gpu) TRY(time_wall(device, build, repeats, &result->wall));

    /* A map made in a capture can be read only there, so the check needs a graph of its own. */
    timing unused;
    TRY(poison_table(job));
    TRY(time_device(device, (workload){run_build_and_read, job}, false, 1, &unused));
    return check_table(job, result->pairs);
}

vxc_status measure_map(const device_scene *scene, const bench_options *options, map_result *result,
                       vxc_kmap **map) {
    map_job job = {.scene = scene, .window = {&scene->host, &scene->host, options->kernel}};
    *result = (map_result){.window = job.window};
    *map = NULL;
    vxc_status status = measure(&job, options->repeats, result, map);
    vxc_tensor_free(scene->device->ctx, &job.table);
    free(job.host_table);
    return status;
}
