/* The loops that propose a set's candidate rows. */
#ifndef VXC_COORDS_SETS_SOURCE_LOOPS_H
#define VXC_COORDS_SETS_SOURCE_LOOPS_H

#include "coords/sets/candidates.h"
#include "coords/sets/inputs.h"
#include "core/loop.h"

typedef struct vxc_from_rows_args {
    vxc_candidates to;
    vxc_tensor rows;
} vxc_from_rows_args;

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
    vxc_cloud cloud;
    double *weights; /* receives each corner's; may be NULL */
} vxc_from_points_args;

VXC_INLINE void vxc_from_points_at(const vxc_from_points_args *a, int64_t i) {
    vxc_corner corner = vxc_corner_of(&a->cloud, a->to.tensor_stride, i);
    int64_t point = i >> a->cloud.corner_bits;
    if (a->weights) a->weights[i] = corner.weight;
    if (!corner.finite || !corner.inside) {
        vxc_drop_reason reason = corner.finite ? VXC_DROP_CROPPED : VXC_DROP_NON_FINITE;
        vxc_drop_for(&a->to, i, i == point << a->cloud.corner_bits ? reason : VXC_DROP_UNWANTED, 0, 0);
    } else if (!corner.fits) {
        vxc_reject(&a->to, i, VXC_FAULT_INT32, point);
    } else {
        vxc_propose(&a->to, i, corner.at, point);
    }
}
VXC_LOOP(vxc_from_points, vxc_from_points_args)

/* Candidate first + i is row i of a set, unless the mask drops it. */
typedef struct vxc_from_members_args {
    vxc_candidates to;
    vxc_points members;
    vxc_rows rows;
    vxc_tensor mask; /* no data to keep all */
    int64_t first;
} vxc_from_members_args;

VXC_INLINE void vxc_from_members_at(const vxc_from_members_args *a, int64_t i) {
    if (i >= vxc_live(a->rows))
        vxc_drop_missing(&a->to, a->first + i, a->rows, i);
    else if (!a->mask.data || *vxc_address(&a->mask, i, 0))
        vxc_put_candidate(&a->to, a->first + i, vxc_get_point(a->members, i));
    else
        vxc_drop(&a->to, a->first + i);
}
VXC_LOOP(vxc_from_members, vxc_from_members_args)

#endif
