/* One form for every kind of box, and its geometry. */
#ifndef VXC_KERNELS_BOXES_BOX_H
#define VXC_KERNELS_BOXES_BOX_H

#include "kernels/boxes/elementary.h"
#include "kernels/common/vector.h"
#include "voxconv/boxes.h"

/* A flat box is 1 high. One that overlaps nothing has a size of 0. */
typedef struct vxc_box {
    double x, y, z;
    double half_length, half_width, half_height;
    double cosine, sine;
    double size; /* its volume */
} vxc_box;

VXC_INLINE int64_t vxc_box_columns(vxc_box_kind kind) {
    return kind == VXC_BOX_CENTER ? 2 : kind == VXC_BOX_UPRIGHT ? 4 : kind == VXC_BOX_ROTATED ? 5 : 7;
}

/* `v` has the kind's columns. */
VXC_INLINE vxc_box vxc_make_box(vxc_box_kind kind, const double *v) {
    vxc_box box = {v[0], v[1], 0, 0, 0, 0.5, 1, 0, 0};
    if (kind == VXC_BOX_CENTER) return box;
    if (kind == VXC_BOX_UPRIGHT) {
        box.x = (v[0] + v[2]) / 2, box.half_length = fmax((v[2] - v[0]) / 2, 0.0);
        box.y = (v[1] + v[3]) / 2, box.half_width = fmax((v[3] - v[1]) / 2, 0.0);
    } else {
        const bool flat = kind == VXC_BOX_ROTATED;
        const double angle = flat ? v[4] : v[6];
        if (!isfinite(angle)) return box;
        box.half_length = fabs(flat ? v[2] : v[3]) / 2;
        box.half_width = fabs(flat ? v[3] : v[4]) / 2;
        if (kind == VXC_BOX_3D) box.z = v[2], box.half_height = fabs(v[5]) / 2;
        vxc_sine_and_cosine(angle, &box.sine, &box.cosine);
    }
    const double size = 8 * (box.half_length * box.half_width) * box.half_height;
    if (isfinite(size) && isfinite(box.x) && isfinite(box.y) && isfinite(box.z)) box.size = size;
    return box;
}

VXC_INLINE vxc_box vxc_load_box(vxc_box_kind kind, const vxc_tensor *boxes, int64_t row) {
    double v[VXC_VECTOR_WIDTH];
    vxc_load(boxes, row, 0, v);
    return vxc_make_box(kind, v);
}

/* These three take no NaN. The CPU's fmin() and fmax() are calls. */
VXC_INLINE double vxc_lesser(double a, double b) { return a < b ? a : b; }
VXC_INLINE double vxc_greater(double a, double b) { return a > b ? a : b; }
VXC_INLINE double vxc_clamp(double x, double half) { return vxc_lesser(vxc_greater(x, -half), half); }

/* What an interval around 0 shares with one around `centre`. */
VXC_INLINE double vxc_common_length(double half, double centre, double other_half) {
    return vxc_greater(vxc_lesser(half, centre + other_half) - vxc_greater(-half, centre - other_half), 0);
}

/* The integral of y dx along an edge, with both clamped to the rectangle `within`, which lies around 0. */
VXC_INLINE double vxc_clamped_integral(const vxc_box *within, double x0, double y0, double x1, double y1) {
    const double from = vxc_clamp(x0, within->half_length), to = vxc_clamp(x1, within->half_length);
    if (from == to) return 0;
    const double slope = (y1 - y0) / (x1 - x0), first = y0 + (from - x0) * slope,
                 last = y1 + (to - x1) * slope;
    const double low = vxc_lesser(first, last), high = vxc_greater(first, last);
    const double bottom = vxc_clamp(low, within->half_width), top = vxc_clamp(high, within->half_width);
    if (bottom == top) return (to - from) * top;
    const double sum = bottom * (bottom - low) + (bottom + top) / 2 * (top - bottom) + top * (high - top);
    return (to - from) * (sum / (high - low));
}

/* By Green's theorem: clamping b's outline to `a` leaves a curve around exactly their intersection. Unlike a
 * list of crossing points, that is continuous in the boxes, so edges that nearly coincide need no care. No
 * term is greater than a's area, which is why `a` is the smaller box. */
VXC_INLINE double vxc_common_area(const vxc_box *a, const vxc_box *b) {
    const double dx = b->x - a->x, dy = b->y - a->y;
    const double x = dx * a->cosine + dy * a->sine, y = dy * a->cosine - dx * a->sine;
    const double sine = b->sine * a->cosine - b->cosine * a->sine;
    if (sine == 0)
        return vxc_common_length(a->half_length, x, b->half_length) *
               vxc_common_length(a->half_width, y, b->half_width);
    const double cosine = b->cosine * a->cosine + b->sine * a->sine, s = fabs(sine), c = fabs(cosine);
    /* Boxes that an axis separates give exactly 0. */
    if (fabs(x) >= a->half_length + c * b->half_length + s * b->half_width ||
        fabs(y) >= a->half_width + s * b->half_length + c * b->half_width ||
        fabs(x * cosine + y * sine) >= b->half_length + c * a->half_length + s * a->half_width ||
        fabs(y * cosine - x * sine) >= b->half_width + s * a->half_length + c * a->half_width)
        return 0;
    const double ux = cosine * b->half_length, uy = sine * b->half_length;
    const double vx = -sine * b->half_width, vy = cosine * b->half_width;
    const double xs[4] = {x - ux - vx, x - ux + vx, x + ux + vx, x + ux - vx}; /* clockwise */
    const double ys[4] = {y - uy - vy, y - uy + vy, y + uy + vy, y + uy - vy};
    double area = 0;
    VXC_UNROLL
    for (int n = 0; n < 4; n++)
        area += vxc_clamped_integral(a, xs[n], ys[n], xs[(n + 1) % 4], ys[(n + 1) % 4]);
    return area;
}

VXC_INLINE double vxc_overlap_of(const vxc_box *a, const vxc_box *b, vxc_overlap overlap) {
    if (a->size == 0 || b->size == 0) return 0;
    const bool swap = b->half_length * b->half_width < a->half_length * a->half_width;
    const double shared = vxc_common_area(swap ? b : a, swap ? a : b) *
                          vxc_common_length(a->half_height, b->z - a->z, b->half_height);
    if (!(shared > 0)) return 0;
    const double common = vxc_lesser(shared, vxc_lesser(a->size, b->size));
    if (overlap == VXC_OVERLAP_INTERSECTION) return common;
    return common / (overlap == VXC_OVERLAP_IOF ? a->size : a->size + (b->size - common));
}

/* z is 0 for a flat box. */
VXC_INLINE bool vxc_box_holds(const vxc_box *box, double x, double y, double z) {
    const double dx = x - box->x, dy = y - box->y;
    return box->size != 0 && fabs(z - box->z) <= box->half_height &&
           fabs(dx * box->cosine + dy * box->sine) < box->half_length &&
           fabs(dy * box->cosine - dx * box->sine) < box->half_width;
}

VXC_INLINE void vxc_store_number(const vxc_tensor *to, int64_t row, int64_t channel, double number) {
    const double v[VXC_VECTOR_WIDTH] = {number};
    vxc_store_at(vxc_address(to, row, channel), to->dtype, 1, v);
}

#endif
