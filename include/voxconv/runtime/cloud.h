/* Reading point clouds into host memory. */
#ifndef VOXCONV_RUNTIME_CLOUD_H
#define VOXCONV_RUNTIME_CLOUD_H

#include "../coords.h"

typedef enum vxc_cloud_format {
    VXC_CLOUD_AUTO = 0, /* by the file's first bytes, and else by its name */
    VXC_CLOUD_RAW = 1,  /* rows of little-endian numbers with no header */
    VXC_CLOUD_PLY = 2,
    VXC_CLOUD_PCD = 3,
    VXC_CLOUD_LAS = 4, /* LAZ and COPC too; las.h reads them in parts */
    VXC_CLOUD_NPY = 5,
    VXC_CLOUD_TEXT = 6 /* rows, or OBJ, OFF, PTX or COLMAP's points */
} vxc_cloud_format;

typedef struct vxc_cloud_options {
    size_t struct_size;
    vxc_cloud_format format;
    vxc_dtype raw_type;  /* VXC_F32, VXC_F64 or VXC_I32 */
    int64_t raw_columns; /* 0 for as many as `columns` names, or else as the values show */
    /* Names the columns of a raw, text or plain .npy file, such as "x,y,z,_,intensity", where "_" is one to
     * skip. NULL goes by the file's header or by custom. */
    const char *columns;
    int64_t max_points; /* a file with more is refused; 0 for VXC_MAX_ROWS */
} vxc_cloud_options;

#define VXC_CLOUD_OPTIONS_INIT                                                                               \
    { sizeof(vxc_cloud_options), VXC_CLOUD_AUTO, VXC_F32, 0, NULL, 0 }

/* Every point of a file, in its order, those that are not finite included. */
typedef struct vxc_cloud vxc_cloud;

/* A file that is ambiguous or cut short gives VXC_ERR_FORMAT, and a form that is not read, such as E57,
 * VXC_ERR_UNSUPPORTED. The message names the file and the cause. It spells an option as the tool does:
 * --columns for `columns` or `raw_columns`, --raw-type and --format. */
VXC_API vxc_status vxc_cloud_read(const char *path, const vxc_cloud_options *options, vxc_cloud **out);
VXC_API void vxc_cloud_release(vxc_cloud *cloud);

/* The views and names below are valid while the cloud lives. */

/* The format that was read. */
VXC_API vxc_cloud_format vxc_cloud_get_format(const vxc_cloud *cloud);

/* For people: what the columns were taken to be, if neither the file nor the options name them. Else NULL. */
VXC_API const char *vxc_cloud_assumption(const vxc_cloud *cloud);

/* Whether x and y are longitude and latitude, by their names, a LAS file's coordinate system, or the cloud's
 * proportions. Such positions must be projected before they are voxelised. */
VXC_API bool vxc_cloud_in_degrees(const vxc_cloud *cloud);

/* VXC_F64 [N, 3], packed. */
VXC_API vxc_tensor vxc_cloud_positions(const vxc_cloud *cloud);

/* VXC_F32 if the file stores x, y and z as floats of 32 bits or fewer, and else VXC_F64. A grid that computes
 * in the precision of its points needs them in this type. */
VXC_API vxc_dtype vxc_cloud_position_type(const vxc_cloud *cloud);

/* The fields are "x", "y" and "z", then the file's other numeric columns. Intensity and colour are named
 * "intensity", "red", "green" and "blue" whatever the file calls them, and keep the file's scale. */
VXC_API int64_t vxc_cloud_field_count(const vxc_cloud *cloud);
VXC_API const char *vxc_cloud_field_name(const vxc_cloud *cloud, int64_t index); /* NULL past the last */

/* VXC_F64 [N, 1], which may be strided. A missing field gives VXC_ERR_INVALID, with a list of those that
 * there are. One that unnamed columns may or may not hold gives VXC_ERR_FORMAT, with the layouts that fit. */
VXC_API vxc_status vxc_cloud_field(const vxc_cloud *cloud, const char *name, vxc_tensor *out);

/* The height of each point above the local ground. `points` is VXC_F64 [N, 3 or more] and `out` VXC_F64 [N,
 * 1], both in host memory. The plane is cut into squares of side `cell`, from 0. The ground is the lowest
 * point of each square, interpolated between the centres of those that have points. So a height depends on no
 * point that is over 1.5 cells away on an axis. A point that is not finite gets NaN. */
VXC_API vxc_status vxc_heights_above_ground(const vxc_tensor *points, double cell, const vxc_tensor *out);

#endif
