/* Points as a sensor gives them: a buffer of bytes and a list of fields, as in ROS's PointCloud2. */
#ifndef VOXCONV_RUNTIME_POINTS_H
#define VOXCONV_RUNTIME_POINTS_H

#include "../status.h"

/* The first eight have the numbers of ROS's PointField. */
typedef enum vxc_field_type {
    VXC_FIELD_INT8 = 1,
    VXC_FIELD_UINT8 = 2,
    VXC_FIELD_INT16 = 3,
    VXC_FIELD_UINT16 = 4,
    VXC_FIELD_INT32 = 5,
    VXC_FIELD_UINT32 = 6,
    VXC_FIELD_FLOAT32 = 7,
    VXC_FIELD_FLOAT64 = 8,
    VXC_FIELD_INT64 = 9,
    VXC_FIELD_UINT64 = 10,
    VXC_FIELD_FLOAT16 = 16
} vxc_field_type;

/* Point i has this field at byte offset + i * step, which needs no alignment. A field of 4 bytes that is
 * named "rgb" or "rgba" holds the bits 0xAARRGGBB, as in PCL, and also gives "red", "green" and "blue". */
typedef struct vxc_point_field {
    const char *name;
    int64_t offset;
    vxc_field_type type;
    int64_t step;
    double scale; /* multiplies the value, as 0.001 does for a sensor's millimetres; 0 stands for 1 */
} vxc_point_field;

/* A plan takes the fields that its model's axes and features name, and ignores the others. */
typedef struct vxc_point_buffer {
    size_t struct_size;
    const void *data; /* on the context's device */
    size_t bytes;
    int64_t points;
    int64_t field_count;
    const vxc_point_field *fields; /* in host memory; not kept */
    int64_t big_endian;            /* nonzero if the most significant byte comes first */
} vxc_point_buffer;

#define VXC_POINT_BUFFER_INIT                                                                                \
    { sizeof(vxc_point_buffer), NULL, 0, 0, 0, NULL, 0 }

#endif
