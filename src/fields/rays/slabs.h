/* A ray against a box, in fp32. */
#ifndef VXC_FIELDS_RAYS_SLABS_H
#define VXC_FIELDS_RAYS_SLABS_H

#include "fields/common/view.h"

typedef struct vxc_ray {
    float origin[3], direction[3];
    float inverse[3]; /* of the direction; 0 on an axis that the ray does not move along */
    bool sound;
} vxc_ray;

typedef struct vxc_span {
    float enter, exit;
} vxc_span;

/* `shift` is taken off the origin in double, so that a grid far from zero keeps its precision. */
VXC_INLINE vxc_ray vxc_read_ray(const vxc_view *origins, const vxc_view *directions, int64_t row,
                                const double *shift) {
    vxc_ray ray;
    bool finite = true, moves = false;
    VXC_UNROLL
    for (int a = 0; a < 3; a++) {
        const double origin = origins->dtype == VXC_F64
                                  ? ((const double *)origins->data)[vxc_view_index(origins, row, a)]
                                  : vxc_get_float(origins, row, a);
        ray.origin[a] = (float)(origin - shift[a]);
        ray.direction[a] = vxc_get_float(directions, row, a);
        ray.inverse[a] = fabsf(ray.direction[a]) < 0x1p-126F ? 0 : 1 / ray.direction[a];
        finite &= isfinite(ray.origin[a]) && isfinite(ray.direction[a]);
        moves |= ray.inverse[a] != 0;
    }
    ray.sound = finite && moves;
    return ray;
}

/* `box` is the lower corner and then the upper. A miss has enter > exit. */
VXC_INLINE vxc_span vxc_cross_box(const vxc_ray *ray, const float *box) {
    vxc_span span = {-INFINITY, INFINITY};
    bool meets = ray->sound;
    VXC_UNROLL
    for (int a = 0; a < 3; a++) {
        const float low = box[a] - ray->origin[a], high = box[3 + a] - ray->origin[a],
                    inverse = ray->inverse[a];
        meets &= inverse != 0 ? low <= high : low <= 0 && high >= 0;
        if (inverse == 0) continue;
        span.enter = fmaxf(span.enter, (inverse > 0 ? low : high) * inverse);
        span.exit = fminf(span.exit, (inverse > 0 ? high : low) * inverse);
    }
    const vxc_span miss = {INFINITY, -INFINITY};
    return meets && span.enter <= span.exit ? span : miss;
}

VXC_INLINE void vxc_read_box(const vxc_view *boxes, int64_t row, float *box) {
    VXC_UNROLL
    for (int a = 0; a < 6; a++) box[a] = vxc_get_float(boxes, row, a);
}

#endif
