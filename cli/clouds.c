#include "clouds.h"

bounds bounds_of(const vxc_cloud *cloud) {
    vxc_tensor positions = vxc_cloud_positions(cloud);
    bounds b = {0};
    for (int64_t i = 0; i < positions.rows; i++) {
        const double *p = (const double *)positions.data + 3 * i;
        if (!is_finite_point(p)) continue;
        b.finite++;
        for (int axis = 0; axis < 3; axis++) {
            if (b.finite == 1 || p[axis] < b.min[axis]) b.min[axis] = p[axis];
            if (b.finite == 1 || p[axis] > b.max[axis]) b.max[axis] = p[axis];
            b.mean[axis] += p[axis] / (double)b.finite - b.mean[axis] / (double)b.finite;
        }
    }
    return b;
}
