/* KITTI's point files. */
#include "scan.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { POINT_BYTES = SCAN_COLUMNS * sizeof(float) };

static vxc_status read_points(FILE *file, const char *path, lidar_scan *out) {
    struct stat info;
    if (fstat(fileno(file), &info) != 0) return vxc_fail(VXC_ERR_IO, "%s: %s", path, strerror(errno));
    if (!S_ISREG(info.st_mode)) return vxc_fail(VXC_ERR_IO, "%s is not a regular file", path);

    size_t bytes = (size_t)info.st_size;
    if (bytes == 0) return vxc_fail(VXC_ERR_FORMAT, "%s is empty", path);
    if (bytes % POINT_BYTES != 0)
        return vxc_fail(VXC_ERR_FORMAT,
                        "%s is truncated or not a KITTI scan: its %zu bytes are not a whole number of "
                        "%d-byte points (x, y, z and intensity as float32)",
                        path, bytes, POINT_BYTES);

    out->count = (int64_t)(bytes / POINT_BYTES);
    out->points = malloc(bytes);
    if (!out->points) return vxc_fail(VXC_ERR_NO_MEMORY, "no memory for the %zu bytes of %s", bytes, path);
    if (fread(out->points, 1, bytes, file) != bytes)
        return vxc_fail(VXC_ERR_IO, "cannot read %s: %s", path,
                        ferror(file) ? strerror(errno) : "it ends early");
    return VXC_OK;
}

vxc_status scan_read(const char *path, lidar_scan *out) {
    *out = (lidar_scan){0};
    FILE *file = fopen(path, "rb");
    if (!file) return vxc_fail(VXC_ERR_IO, "cannot open %s: %s", path, strerror(errno));
    vxc_status status = read_points(file, path, out);
    fclose(file);
    if (status != VXC_OK) scan_free(out);
    return status;
}

static vxc_status write_rows(const char *path, const void *rows, size_t row_bytes, int64_t count) {
    FILE *file = fopen(path, "wb");
    if (!file) return vxc_fail(VXC_ERR_IO, "cannot create %s: %s", path, strerror(errno));
    size_t written = fwrite(rows, row_bytes, (size_t)count, file);
    if (fclose(file) != 0 || written != (size_t)count)
        return vxc_fail(VXC_ERR_IO, "cannot write %s: %s", path, strerror(errno));
    return VXC_OK;
}

vxc_status scan_write(const char *path, const lidar_scan *scan) {
    return write_rows(path, scan->points, POINT_BYTES, scan->count);
}

vxc_status scan_write_labels(const char *path, const lidar_scan *scan) {
    return write_rows(path, scan->labels, sizeof *scan->labels, scan->count);
}

vxc_status scan_write_vehicles(const char *path, const lidar_scan *scan) {
    return write_rows(path, scan->vehicles, sizeof *scan->vehicles, scan->vehicle_count);
}

void scan_free(lidar_scan *scan) {
    free(scan->points);
    free(scan->labels);
    *scan = (lidar_scan){0};
}
