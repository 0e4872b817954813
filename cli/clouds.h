/* Where a cloud's finite points are. */
#ifndef CLI_CLOUDS_H
#define CLI_CLOUDS_H

#include "report.h"

typedef struct bounds {
    int64_t finite;
    double min[3], max[3], mean[3]; /* 0 with no finite point */
} bounds;

static inline bool is_finite_point(const double *p) {
    return isfinite(p[0]) && isfinite(p[1]) && isfinite(p[2]);
}

bounds bounds_of(const vxc_cloud *cloud);

#endif
