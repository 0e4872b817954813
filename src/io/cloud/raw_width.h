/* Finds how many columns a raw file has, from the period with which its values repeat in kind and size. */
#ifndef VXC_IO_CLOUD_RAW_WIDTH_H
#define VXC_IO_CLOUD_RAW_WIDTH_H

#include "io/cloud/cloud.h"

enum { VXC_WIDEST_PERIOD = 32 };

typedef struct vxc_raw_widths {
    bool fits[VXC_WIDEST_PERIOD + 1]; /* of those that divide the file, by count of columns */
    int only;                         /* the one that the file can be read with, or 0 */
    int period;                       /* what the values suggest, whether or not it divides the file */
    bool planar;                      /* there is no period, and each value is close to the next */
} vxc_raw_widths;

/* `usual` is the width that the file's name implies, which needs less evidence than another. */
vxc_status vxc_find_raw_widths(vxc_span bytes, vxc_scalar type, int usual, vxc_raw_widths *out);

#endif
