/* Tells longitude and latitude from lengths. */
#include <math.h>

#include "io/cloud/cloud.h"

/* A degree is up to 111 km, so in degrees even flat land is hundreds of times as high as it is wide, and lies
 * far from 0 for its width. */
bool vxc_has_the_shape_of_degrees(const double *low, const double *high) {
    if (fmax(fmax(-low[0], -low[1]), fmax(high[0], high[1])) > 360) return false;
    const double width = fmax(high[0] - low[0], high[1] - low[1]);
    const double steepness = width < 0.05 ? 30 : 300; /* a few kilometres may have little relief */
    return high[0] > low[0] && high[1] > low[1] && high[2] - low[2] > steepness * width &&
           hypot(low[0], low[1]) > fmax(1, 10 * width);
}

bool vxc_cloud_in_degrees(const vxc_cloud *cloud) {
    if (!cloud) return false;
    double low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
    for (int64_t i = 0; i < 3 * cloud->points; i++) {
        if (!isfinite(cloud->values[i])) continue;
        if (cloud->values[i] < low[i % 3]) low[i % 3] = cloud->values[i];
        if (cloud->values[i] > high[i % 3]) high[i % 3] = cloud->values[i];
    }
    return cloud->degrees || vxc_has_the_shape_of_degrees(low, high);
}

bool vxc_names_degrees(vxc_span name) {
    return vxc_span_among(name, "lon long lng longitude lat latitude deg degree degrees \xC2\xB0 \xB0");
}
