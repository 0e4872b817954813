/* What the readers of point clouds share. A reader declares the file's columns in their order, allocates the
 * points, and stores the values. vxc_cloud_read() puts the path before its message, frees the cloud if it
 * fails, and runs it in the "C" locale.
 *
 * A large file is screened before it is loaded: its reader first gets only the head, checks the header
 * against the file's size and the limits, and returns before it allocates the points. */
#ifndef VXC_IO_CLOUD_CLOUD_H
#define VXC_IO_CLOUD_CLOUD_H

#include "core/status.h"
#include "io/cloud/scalar.h"
#include "io/cloud/span.h"
#include "voxconv/runtime/cloud.h"

enum { VXC_MAX_COLUMNS = 4096, VXC_HEAD_BYTES = 4 << 20 };

#define VXC_WELL_FORMED(condition, ...) VXC_ENSURE(condition, VXC_ERR_FORMAT, __VA_ARGS__)

/* A part of a message. */
typedef struct vxc_phrase {
    char text[600];
} vxc_phrase;

/* What does not fit is cut off. */
void vxc_append(vxc_phrase *phrase, const char *format, ...) VXC_PRINTF(2);

/* Whose custom names the columns after z, once their values are known. */
typedef enum vxc_custom { VXC_CUSTOM_NONE, VXC_CUSTOM_ANY, VXC_CUSTOM_PTS, VXC_CUSTOM_NUSCENES } vxc_custom;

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
    int place;         /* among the cells of a row, which in text may be more than the columns */
    bool is_text;      /* it is no field, and is declared so that nothing else passes for it */
    vxc_source source; /* for vxc_read_records() */
} vxc_column;

struct vxc_cloud {
    vxc_cloud_format format;
    int64_t max_points;
    size_t head_growth; /* set in screening, to screen a head that many times as long; 0 to load the rest */
    int64_t points;
    vxc_custom custom;
    int row_width;   /* cells, in a cloud that is named by custom */
    int unit_column; /* in such a cloud, the column after z, counted from 1, if its numbers have units */
    vxc_phrase assumption;
    vxc_phrase doubtful; /* the fields that are unnamed because two layouts fit, with spaces between */
    vxc_phrase choices;  /* those layouts */
    bool degrees;        /* the file says that x and y are angles */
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

/* The first gives NULL for none. The second is vxc_cloud_field() without its name in a message. */
vxc_column *vxc_cloud_find_field(const vxc_cloud *cloud, const char *name);
vxc_status vxc_cloud_view_field(const vxc_cloud *cloud, const char *name, vxc_tensor *out);

vxc_status vxc_cloud_rename(vxc_column *column, vxc_span name);

/* Names the intensity and colour of a cloud that has a `custom`. vxc_cloud_read() calls it. */
vxc_status vxc_cloud_name_by_custom(vxc_cloud *cloud);

/* Tells normals, of which those that could not be estimated are 0 or NaN. */
typedef struct vxc_unit_tally {
    int64_t vectors, units;
} vxc_unit_tally;
void vxc_tally_vector(vxc_unit_tally *tally, double x, double y, double z);

static inline bool vxc_are_unit_vectors(vxc_unit_tally tally) {
    return tally.units > 0 && tally.units >= tally.vectors - tally.vectors / 10;
}

/* Whether a cloud with these bounds can only be in degrees. */
bool vxc_has_the_shape_of_degrees(const double *low, const double *high);

/* Whether a word of a column's name, such as "lon" or "deg", shows that it is an angle. */
bool vxc_names_degrees(vxc_span name);

/* Fails for a kind of file that is known and not read. */
vxc_status vxc_refuse_foreign(const char *path, vxc_span head);

/* Whether the path ends with `suffix`, in any case. */
bool vxc_path_ends_with(const char *path, const char *suffix);

vxc_status vxc_read_raw(const vxc_cloud_file *file, vxc_cloud *cloud);
vxc_status vxc_read_ply(const vxc_cloud_file *file, vxc_cloud *cloud);
vxc_status vxc_read_pcd(const vxc_cloud_file *file, vxc_cloud *cloud);
vxc_status vxc_read_npy(const vxc_cloud_file *file, vxc_cloud *cloud);
vxc_status vxc_read_text(const vxc_cloud_file *file, vxc_cloud *cloud);

/* It opens the file itself, and makes the cloud. */
vxc_status vxc_read_las(const vxc_cloud_file *file, vxc_cloud **cloud);

#endif
