#include "bench/workloads/cloud.h"

#include <stdlib.h>
#include <string.h>

#include <voxconv/runtime/cloud.h>

#include "scans/scan.h"

/* Has room for every item of the batch. */
static vxc_status reserve(int64_t count, bench_cloud *cloud) {
    if (count > VXC_MAX_ROWS / cloud->spec->batch)
        return vxc_fail(VXC_ERR_RANGE, "the batch has more than %d points", VXC_MAX_ROWS);
    cloud->points = calloc((size_t)(count * cloud->spec->batch) + 1, sizeof *cloud->points);
    return cloud->points ? VXC_OK : no_host_memory("the points");
}

static void add_point(bench_cloud *cloud, double x, double y, double z, double intensity) {
    if (isfinite(x) && isfinite(y) && isfinite(z))
        cloud->points[cloud->count++] = (cloud_point){{x, y, z}, isfinite(intensity) ? intensity : 0, 0};
}

static vxc_status simulate(uint64_t seed, bench_cloud *out) {
    lidar_scan scan;
    TRY(scan_simulate(seed, &scan));
    vxc_status status = reserve(scan.count, out);
    for (int64_t i = 0; i < scan.count && status == VXC_OK; i++) {
        const float *p = scan.points + i * SCAN_COLUMNS;
        add_point(out, p[0], p[1], p[2], p[3]);
    }
    scan_free(&scan);
    return status;
}

static vxc_status read_file(const char *path, bench_cloud *out) {
    vxc_cloud *file = NULL;
    TRY(vxc_cloud_read(path, NULL, &file));
    vxc_tensor positions = vxc_cloud_positions(file), intensity;
    bool has_intensity = vxc_cloud_field(file, "intensity", &intensity) == VXC_OK;
    vxc_status status = reserve(positions.rows, out);
    for (int64_t i = 0; i < positions.rows && status == VXC_OK; i++) {
        const double *p = (const double *)positions.data + 3 * i;
        add_point(out, p[0], p[1], p[2],
                  has_intensity ? ((const double *)intensity.data)[i * intensity.stride] : 0.5);
    }
    vxc_cloud_release(file);
    return status;
}

/* Survey coordinates and raw intensities would overflow a network's 16-bit features. */
static void normalize(bench_cloud *cloud) {
    double shift[3], brightest = 1;
    for (int axis = 0; axis < 3; axis++) shift[axis] = 1000 * round(cloud->points[0].at[axis] / 1000);
    for (int64_t i = 0; i < cloud->count; i++) brightest = fmax(brightest, fabs(cloud->points[i].intensity));
    for (int64_t i = 0; i < cloud->count; i++) {
        for (int axis = 0; axis < 3; axis++) cloud->points[i].at[axis] -= shift[axis];
        cloud->points[i].intensity /= brightest;
    }
}

static void add_turns(bench_cloud *cloud) {
    int64_t count = cloud->count;
    for (int32_t item = 1; item < cloud->spec->batch; item++) {
        double angle = 2 * M_PI * item / cloud->spec->batch, c = cos(angle), s = sin(angle);
        for (const cloud_point *p = cloud->points; p < cloud->points + count; p++)
            cloud->points[cloud->count++] = (cloud_point){
                {c * p->at[0] - s * p->at[1], s * p->at[0] + c * p->at[1], p->at[2]}, p->intensity, item};
    }
}

static bool is_simulated(const char *source, uint64_t *seed) {
    static const char prefix[] = "simulated-";
    if (strncmp(source, prefix, strlen(prefix)) != 0) return false;
    const char *digits = source + strlen(prefix);
    char *end = NULL;
    *seed = strtoull(digits, &end, 10);
    return end != digits && *end == '\0';
}

vxc_status cloud_load(const scene_spec *spec, bench_cloud *out) {
    *out = (bench_cloud){.spec = spec};
    uint64_t seed = 0;
    TRY(is_simulated(spec->source, &seed) ? simulate(seed, out) : read_file(spec->source, out));
    if (out->count == 0) return vxc_fail(VXC_ERR_FORMAT, "no point has a finite position");
    normalize(out);
    add_turns(out);
    return VXC_OK;
}

void cloud_free(bench_cloud *cloud) {
    free(cloud->points);
    *cloud = (bench_cloud){0};
}

const char *spec_name(const scene_spec *spec) {
    const char *slash = strrchr(spec->source, '/');
    return slash ? slash + 1 : spec->source;
}
