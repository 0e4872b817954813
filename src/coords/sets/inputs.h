/* The caller's rows and points, as coordinates. */
#ifndef VXC_COORDS_SETS_INPUTS_H
#define VXC_COORDS_SETS_INPUTS_H

#include <float.h>

#include "coords/hash/table.h"
#include "core/tensor.h"

VXC_INLINE vxc_point vxc_point_of_row(const vxc_tensor *rows, int64_t i) {
    const int32_t *row = vxc_int_row(rows, i);
    vxc_point p;
    VXC_UNROLL
    for (int c = 0; c < VXC_POINT_WIDTH; c++) p.v[c] = c < rows->channels ? row[c] : 0;
    return p;
}

/* Points on a grid. Entry e is corner e % 2^corner_bits of point e >> corner_bits; corner 0 is its voxel. */
typedef struct vxc_cloud {
    vxc_tensor points;
    vxc_tensor batch;    /* no data for item 0 */
    vxc_voxel_grid grid; /* rounded to its precision; if it multiplies, `size` holds the reciprocals */
    int32_t dims;
    int32_t corner_bits; /* 0 or `dims` */
} vxc_cloud;

typedef struct vxc_corner {
    vxc_point at;
    double weight;
    bool finite, inside; /* of the point */
    bool fits;           /* in int32; `at` and `weight` mean something only if all three hold */
} vxc_corner;

VXC_INLINE double vxc_position(const vxc_tensor *points, int64_t i, int32_t axis) {
    const void *at = vxc_address(points, i, axis);
    return points->dtype == VXC_F64 ? *(const double *)at : (double)*(const float *)at;
}

/* Rounding a double's sum, product or quotient of two floats gives exactly what float arithmetic does,
 * whatever the compiler's options for that are. A value past float's range stays, and so is not taken for
 * infinite. */
VXC_INLINE double vxc_float_if(bool wanted, double value) {
    return wanted && fabs(value) <= (double)FLT_MAX ? (double)(float)value : value;
}

VXC_INLINE vxc_corner vxc_corner_of(const vxc_cloud *cloud, const int32_t *tensor_stride, int64_t entry) {
    const vxc_voxel_grid *grid = &cloud->grid;
    bool in_float = grid->precision == VXC_PRECISION_F32;
    int64_t i = entry >> cloud->corner_bits;
    int64_t upper_axes = entry - (i << cloud->corner_bits);
    vxc_corner corner = {
        {{cloud->batch.data ? *vxc_int_row(&cloud->batch, i) : 0, 0, 0, 0, 0, 0, 0, 0}}, 1, true, true, true};
    VXC_UNROLL
    for (int axis = 0; axis < VXC_MAX_DIMS; axis++) {
        if (axis >= cloud->dims) continue;
        double x = vxc_float_if(in_float, vxc_position(&cloud->points, i, axis));
        double q = vxc_float_if(in_float, x - grid->origin[axis]);
        q = grid->scaling == VXC_SCALING_DIVIDE ? q / grid->size[axis] : q * grid->size[axis];
        q = vxc_float_if(grid->precision != VXC_PRECISION_F64, q);
        int64_t step = tensor_stride[axis];
        /* A point just outside int32 can have a corner inside, so the cast only has to be defined. */
        int64_t cell = fabs(q) < 1e18 ? (int64_t)floor(q) : INT64_C(1) << 60;
        int64_t c = vxc_round_down(cell, step) + (upper_axes >> axis & 1) * step;
        corner.finite = corner.finite && isfinite(x);
        corner.inside = corner.inside && x >= grid->lower[axis] && x < grid->upper[axis];
        corner.fits = corner.fits && vxc_fits_int32(c);
        corner.at.v[1 + axis] = (int32_t)c;
        if (cloud->corner_bits) corner.weight *= 1 - fabs(q - (double)c) / (double)step;
    }
    return corner;
}

#ifndef __CUDACC__
/* Checks the arguments of vxc_voxelize() that describe points. With `corners`, `grid` may be NULL. */
vxc_status vxc_read_cloud(const vxc_manager *manager, const vxc_tensor *points, const vxc_tensor *batch,
                          const vxc_voxel_grid *grid, bool corners, vxc_cloud *cloud);
#endif

#endif
