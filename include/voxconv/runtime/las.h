/* LAS and LAZ files of any size: reading them in parts, and copying them with new classes.
 *
 * LAZ and COPC need LASzip, which is loaded on first use. Without it they give VXC_ERR_UNSUPPORTED.
 * LASzip can crash on damaged points, so read files that you do not trust in a process of their own. */
#ifndef VOXCONV_RUNTIME_LAS_H
#define VOXCONV_RUNTIME_LAS_H

#include "cloud.h"

/* An open file. It never changes, so threads may share it. */
typedef struct vxc_las vxc_las;

VXC_API vxc_status vxc_las_open(const char *path, vxc_las **out);
VXC_API void vxc_las_release(vxc_las *las);

/* Its pointers are valid while the file is open. */
typedef struct vxc_las_info {
    size_t struct_size;
    int64_t points;
    int64_t record_size; /* the bytes of a point, uncompressed */
    int32_t point_format;
    int32_t compressed;
    double min[3], max[3];   /* as the header claims them */
    double step[3];          /* between the positions that it can store */
    const vxc_cloud *fields; /* a cloud with its fields, and no points */
    const char *system;      /* the name of its coordinate system; NULL if it states none */
    int32_t epsg;            /* the code of the horizontal system, or 0 */
    int32_t in_degrees;      /* as vxc_cloud_in_degrees(), by the header and the first point */
    /* The metres in one unit of x, y and z. It is 0 if the file does not say, and NaN if it names a unit or a
     * system that voxconv does not know. Heights with no unit of their own have that of x and y. */
    double unit[3];
} vxc_las_info;

#define VXC_LAS_INFO_INIT                                                                                    \
    {                                                                                                        \
        sizeof(vxc_las_info), 0, 0, 0, 0, {0}, {0}, {0}, NULL, NULL, 0, 0, { 0 }                             \
    }

VXC_API vxc_status vxc_las_get_info(const vxc_las *las, vxc_las_info *info);

/* Reads `count` points from point `first` on, as uncompressed records. LAZ is quickest in multiples of 50,000
 * points, its usual chunk. */
VXC_API vxc_status vxc_las_read(const vxc_las *las, int64_t first, int64_t count, void *records);

/* Takes one field from such records. `out` is VXC_F64 [count, 1] in host memory, and may be strided. */
VXC_API vxc_status vxc_las_get_field(const vxc_las *las, const void *records, const char *name,
                                     const vxc_tensor *out);

/* Writes a copy of a file, in which only the classes differ. Of COPC it drops the index, which compressing
 * again makes wrong. The header is written last. To replace a file safely, write another and rename it. */
typedef struct vxc_las_writer vxc_las_writer;

enum {
    VXC_LAS_COMPRESSED = 1,
    VXC_LAS_CONFIDENCE = 2 /* adds the float32 field "confidence", or overwrites one that is there */
};

/* The writer keeps `source` alive. */
VXC_API vxc_status vxc_las_writer_create(vxc_las *source, const char *path, int32_t flags,
                                         vxc_las_writer **out);

/* Appends the source's next `count` records. A negative class leaves the point's own. The most is 31 in point
 * formats 0 to 5, and else 255. `confidence` is read only with VXC_LAS_CONFIDENCE. */
VXC_API vxc_status vxc_las_write(vxc_las_writer *writer, const void *records, int64_t count,
                                 const int32_t *classes, const float *confidence);

/* Completes the file, after all of the source's points. Release the writer in any case. */
VXC_API vxc_status vxc_las_writer_finish(vxc_las_writer *writer);
VXC_API void vxc_las_writer_release(vxc_las_writer *writer);

#endif
