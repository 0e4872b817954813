/* A LAS file's coordinate system, as far as a model needs it. */
#ifndef VXC_IO_LAS_SYSTEM_H
#define VXC_IO_LAS_SYSTEM_H

#include <math.h>

#include "io/cloud/span.h"
#include "voxconv/runtime/las.h"

#define VXC_FOOT 0.3048
#define VXC_US_FOOT (1200.0 / 3937)

typedef struct vxc_system {
    char name[160];
    int32_t epsg;
    bool geographic;
    double horizontal, vertical; /* as vxc_las_info's `unit`, but heights inherit nothing */
} vxc_system;

vxc_status vxc_las_read_system(const vxc_las *las, vxc_system *out);

/* WKT 1 or 2, also in ESRI's form. */
vxc_system vxc_read_wkt(vxc_span text);

/* Of a projected or a vertical system. */
double vxc_epsg_unit(int code);

#endif
