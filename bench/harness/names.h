/* The number formats and convolution paths that can be measured. */
#ifndef VXC_BENCH_HARNESS_NAMES_H
#define VXC_BENCH_HARNESS_NAMES_H

#include "bench/harness/common.h"

typedef struct number_format {
    const char *name;
    vxc_dtype dtype;
    bool tf32;
    int precision;            /* significant bits of an operand */
    double tolerance;         /* on the relative error in norm */
    double rate;              /* peak FLOP/s as a share of the 16-bit peak, by the H100's data sheet */
    double network_tolerance; /* on a whole network's scores, as a share of the largest */
} number_format;

typedef struct named_path {
    const char *name;
    vxc_conv_path path;
} named_path;

enum { FORMAT_COUNT = 5, PATH_COUNT = 5 };

extern const number_format formats[FORMAT_COUNT];
extern const named_path paths[PATH_COUNT];

const char *path_name(vxc_conv_path path);

#endif
