/* The loops that propose a set's candidate rows. */
#ifndef VXC_COORDS_SOURCE_LOOPS_H
#define VXC_COORDS_SOURCE_LOOPS_H

#include "coords/candidates.h"
#include "coords/window.h"
#include "core/loop.h"
#include "core/tensor.h"

typedef struct vxc_from_rows_args {
    vxc_candidates to;
    vxc_tensor rows;
} vxc_from_rows_args;

VXC_INLINE vxc_point vxc_point_of_row(const vxc_tensor *rows, int64_t i) {
    const int32_t *row = vxc_int_row(rows, i);
    vxc_point p;
    VXC_UNROLL
    for (int c = 0; c < VXC_POINT_WIDTH; c++) p.v[c] = c < rows->channels ? row[c] : 0;
    return p;
}

VXC_INLINE void vxc_from_rows_at(const vxc_from_rows_args *a, int64_t i) {
    vxc_point p = vxc_point_of_row(&a->rows, i);
    if (vxc_on_lattice(&a->to, p))
        vxc_propose(&a->to, i, p, i);
    else
        vxc_reject(&a->to, i, VXC_FAULT_LATTICE, i);
}
VXC_LOOP(vxc_from_rows, vxc_from_rows_args)

typedef struct vxc_from_points_args {
    vxc_candidates to;
    vxc_tensor points;
    vxc_tensor batch; /* no data for item 0 */
    vxc_voxel_grid grid;
} vxc_from_points_args;

VXC_INLINE double vxc_position(const vxc_tensor *points, int64_t i, int32_t axis) {
    const void *at = vxc_address(points, i, axis);
    return points->dtype == VXC_F64 ? *(const double *)at : (double)*(const float *)at;
}

VXC_INLINE void vxc_from_points_at(const vxc_from_points_args *a, int64_t i) {
    vxc_point p = {{a->batch.data ? *vxc_int_row(&a->batch, i) : 0, 0, 0, 0, 0, 0, 0, 0}};
    bool finite = true;
    bool inside = true;
    bool fits = true;
    VXC_UNROLL
    for (int axis = 0; axis < VXC_MAX_DIMS; axis++) {
        if (axis >= a->to.dims) continue;
        double x = vxc_position(&a->points, i, axis);
        double cell = floor((x - a->grid.origin[axis]) / a->grid.size[axis]);
        finite = finite && isfinite(x);
        inside = inside && x >= a->grid.lower[axis] && x < a->grid.upper[axis];
        fits = fits && cell >= INT32_MIN && cell <= INT32_MAX;
        p.v[1 + axis] = fits ? (int32_t)cell : 0;
    }
    if (!finite || !inside) {
        vxc_atomic_reserve(&a->to.state->cropped, finite);
        vxc_atomic_reserve(&a->to.state->non_finite, !finite);
        vxc_drop(&a->to, i);
    } else if (!fits) {
        vxc_reject(&a->to, i, VXC_FAULT_INT32, i);
    } else {
        vxc_propose(&a->to, i, p, i);
    }
}
VXC_LOOP(vxc_from_points, vxc_from_points_args)

#endif
