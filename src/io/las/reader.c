/* Reads a file's points: in parts, or whole as a cloud. */
#include <stdlib.h>

#include "io/las/laszip.h"
#include "io/printable.h"

enum { POINTS_AT_ONCE = 250000, MOST_BYTES_AT_ONCE = 32 << 20 };

static vxc_status read_records(const vxc_las *las, int64_t first, int64_t count, void *records) {
    const uint64_t size = (uint64_t)las->info.record_size;
    if (!count) return VXC_OK;
    if (las->info.compressed) return vxc_laszip_read(las, first, count, records);
    return vxc_las_read_bytes(las, las->head.size + (uint64_t)first * size, (size_t)count * size, records);
}

/* Files of projected coordinates often claim a geographic system, so a point must agree. */
static bool in_degrees(const vxc_las *las, const double *point) {
    return las->system.geographic && fabs(point[0]) <= 360 && fabs(point[1]) <= 360;
}

static vxc_status look_at_first_point(vxc_las *las) {
    vxc_las_info *info = &las->info;
    double point[3];
    char *record = malloc((size_t)info->record_size);
    VXC_REQUIRE_HOST_MEMORY(record);
    const vxc_status status = read_records(las, 0, 1, record);
    bool inside = true;
    for (int axis = 0; status == VXC_OK && axis < 3; axis++) {
        vxc_decode_column(las->fields->columns[axis].source, record, (size_t)info->record_size, 1,
                          point + axis, 1);
        inside &= point[axis] >= info->min[axis] - info->step[axis] &&
                  point[axis] <= info->max[axis] + info->step[axis];
    }
    free(record);
    VXC_TRY(status);
    info->in_degrees =
        in_degrees(las, point) || (inside && vxc_has_the_shape_of_degrees(info->min, info->max));
    return VXC_OK;
}

static vxc_status open_for_parts(const char *path, vxc_las **out) {
    VXC_TRY(vxc_las_new(path, out));
    vxc_las *las = *out;
    const vxc_system *system = &las->system;
    VXC_TRY(vxc_cloud_allocate(las->fields, 0));
    las->info.fields = las->fields;
    las->info.system = system->name[0] ? system->name : NULL;
    las->info.epsg = system->epsg;
    las->info.unit[0] = las->info.unit[1] = system->horizontal;
    las->info.unit[2] = system->vertical != 0 ? system->vertical : system->horizontal;
    return las->info.points ? look_at_first_point(las) : VXC_OK;
}

vxc_status vxc_las_open(const char *path, vxc_las **out) {
    VXC_REQUIRE(out, "%s: out is NULL", __func__);
    *out = NULL;
    VXC_REQUIRE(path, "%s: path is NULL", __func__);
    vxc_las *las = NULL;
    const vxc_status status = open_for_parts(path, &las);
    if (status == VXC_OK)
        *out = las;
    else
        vxc_las_release(las);
    return vxc_blame_file(path, status);
}

vxc_status vxc_las_get_info(const vxc_las *las, vxc_las_info *info) {
    VXC_REQUIRE(las, "%s: las is NULL", __func__);
    return vxc_blame(__func__, vxc_write_struct("info", &las->info, info));
}

vxc_status vxc_las_read(const vxc_las *las, int64_t first, int64_t count, void *records) {
    VXC_REQUIRE(las && (records || !count), "%s: %s is NULL", __func__, las ? "records" : "las");
    VXC_REQUIRE(first >= 0 && count >= 0 && first <= las->info.points - count,
                "%s: the file has %" PRId64 " points, and so not %" PRId64 " from %" PRId64 " on", __func__,
                las->info.points, count, first);
    return vxc_blame_file(las->path, read_records(las, first, count, records));
}

static vxc_status get_field(const vxc_las *las, const void *records, const char *name,
                            const vxc_tensor *out) {
    vxc_tensor none;
    VXC_REQUIRE_ARG(las);
    VXC_REQUIRE_ARG(out);
    VXC_REQUIRE(out->dtype == VXC_F64 && out->channels == 1 && out->rows >= 0 &&
                    (out->rows < 2 || out->stride > 0),
                "out must be VXC_F64 [count, 1]");
    VXC_REQUIRE(!out->rows || (records && out->data), "%s is NULL", records ? "out->data" : "records");
    VXC_TRY(vxc_cloud_view_field(las->fields, name, &none));
    vxc_decode_column(vxc_cloud_find_field(las->fields, name)->source, records, (size_t)las->info.record_size,
                      out->rows, out->data, out->stride);
    return VXC_OK;
}

vxc_status vxc_las_get_field(const vxc_las *las, const void *records, const char *name,
                             const vxc_tensor *out) {
    return vxc_blame(__func__, get_field(las, records, name, out));
}

static vxc_status read_whole(const vxc_las *las, int64_t max_points, char **records) {
    const int64_t size = las->info.record_size, at_once = vxc_min(POINTS_AT_ONCE, MOST_BYTES_AT_ONCE / size);
    vxc_cloud *cloud = las->fields;
    cloud->max_points = max_points;
    VXC_TRY(vxc_cloud_allocate(cloud, (uint64_t)las->info.points));
    *records = malloc((size_t)(vxc_min(at_once, cloud->points) * size) + 1);
    VXC_REQUIRE_HOST_MEMORY(*records);
    for (int64_t first = 0; first < cloud->points; first += at_once) {
        const int64_t count = vxc_min(at_once, cloud->points - first);
        VXC_TRY(read_records(las, first, count, *records));
        vxc_decode_records(cloud, *records, (size_t)size, first, count);
    }
    cloud->degrees = cloud->points && in_degrees(las, cloud->values);
    return VXC_OK;
}

vxc_status vxc_read_las(const vxc_cloud_file *file, vxc_cloud **cloud) {
    vxc_las *las = NULL;
    char *records = NULL;
    vxc_status status = vxc_las_new(file->path, &las);
    if (status == VXC_OK) status = read_whole(las, file->options.max_points, &records);
    if (status == VXC_OK) *cloud = las->fields, las->fields = NULL;
    free(records);
    vxc_las_release(las);
    return status;
}
