/* What the readers of point clouds share. A reader declares the file's columns in their order, allocates the
 * points, and stores the values. vxc_cloud_read() puts the path before its message, frees the cloud if it
 * fails, and runs it in the "C" locale.
 *
 * A large file is screened before it is loaded: its reader first gets only the head, checks the header
 * against the file's size and the limits, and returns before it allocates the points. */
#ifndef VXC_IO_CLOUD_H
#define VXC_IO_CLOUD_H

#include "core/status.h"
#include "io/scalar.h"
#include "io/span.h"
#include "voxconv/runtime/cloud.h"

enum { VXC_MAX_COLUMNS = 4096, VXC_HEAD_BYTES = 4 << 20 };

#define VXC_WELL_FORMED(condition, ...) VXC_ENSURE(condition, VXC_ERR_FORMAT, __VA_ARGS__)

typedef struct vxc_cloud_file {
    const char *path;
    vxc_span bytes; /* a NUL follows them */
    size_t unread;  /* the rest of a file that is being screened, and else 0 */
    vxc_cloud_options options;
} vxc_cloud_file;

typedef struct vxc_column {
    char *name;     /* NULL for one that is skipped */
    double *values; /* NULL until the points are allocated, and for one that is skipped */
    int64_t stride;
    vxc_source source; /* for vxc_read_records() */
} vxc_column;

struct vxc_cloud {
    vxc_cloud_format format;
    int64_t max_points;
    size_t head_growth; /* set in screening, to screen a head that many times as long; 0 to load the rest */
    int64_t points;
    bool by_custom; /* the columns after z are named once their values are known */
    int column_count;
    int field_count;
    vxc_column *columns; /* in the file's order */
    int *fields;         /* the column of each field */
    double *values;      /* [points, 3], then each other field packed */
};

/* vxc_cloud_read() with a head of another size than VXC_HEAD_BYTES, so that small files can test screening.
 */
vxc_status vxc_cloud_read_screened(const char *path, const vxc_cloud_options *options, size_t head_bytes,
                                   vxc_cloud **out);

/* For a reader whose header has not ended with the bytes at hand. Fails if the file has more. */
vxc_status vxc_check_unended_header(const vxc_cloud_file *file);

/* Declares the next column, under the file's own name for it. "_" is skipped, and "" named by its place. */
vxc_status vxc_cloud_add_column(vxc_cloud *cloud, vxc_span name);

/* Declares all `count` columns of a file that does not name them, or whose names the caller overrides: by
 * `names`, the `columns` option, or by custom if that is NULL. */
vxc_status vxc_cloud_add_columns(vxc_cloud *cloud, const char *names, int64_t count);

/* How many columns the `columns` option names; 0 for NULL. */
int64_t vxc_count_names(const char *names);

/* 0, 1 or 2 if `name` is a common name of x, y or z, and else -1. */
int vxc_axis_of(vxc_span name);

/* Fails if `points` is over the caller's limit. */
vxc_status vxc_cloud_check_limit(const vxc_cloud *cloud, uint64_t points);

/* Finds x, y, z, intensity and colour among the columns, checks `points` against the limit, and allocates
 * them as zeros. The reader must have checked that the file can hold so many. */
vxc_status vxc_cloud_allocate(vxc_cloud *cloud, uint64_t points);

static inline void vxc_cloud_store(vxc_cloud *cloud, int64_t point, int column, double value) {
    const vxc_column *to = &cloud->columns[column];
    if (to->values) to->values[point * to->stride] = value;
}

/* Names the intensity and colour of a cloud that is `by_custom`. vxc_cloud_read() calls it. */
vxc_status vxc_cloud_name_by_custom(vxc_cloud *cloud);

/* Whether the path ends with `suffix`, in any case. */
bool vxc_path_ends_with(const char *path, const char *suffix);

vxc_status vxc_read_raw(const vxc_cloud_file *file, vxc_cloud *cloud);
vxc_status vxc_read_ply(const vxc_cloud_file *file, vxc_cloud *cloud);
vxc_status vxc_read_pcd(const vxc_cloud_file *file, vxc_cloud *cloud);
vxc_status vxc_read_las(const vxc_cloud_file *file, vxc_cloud *cloud);
vxc_status vxc_read_npy(const vxc_cloud_file *file, vxc_cloud *cloud);
vxc_status vxc_read_text(const vxc_cloud_file *file, vxc_cloud *cloud);

#endif
