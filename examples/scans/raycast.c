#include "raycast.h"

#include <math.h>

/* Narrows `span` to where axes [first, first + count) of the ray lie within the solid's radii. On one axis
 * that is a slab, on two an endless cylinder, on three an ellipsoid; each shape is an overlap of these. */
static bool clip(const solid *object, const double direction[3], int first, int count, ray_span *span) {
    double a = 0, b = 0, c = -1; /* inside where a t^2 - 2 b t + c <= 0 */
    for (int axis = first; axis < first + count; axis++) {
        double step = direction[axis] / object->radius[axis];
        double center = object->center[axis] / object->radius[axis];
        a += step * step;
        b += step * center;
        c += center * center;
    }
    if (a == 0) return c <= 0;
    double discriminant = b * b - a * c;
    if (discriminant < 0) return false;
    span->enter = fmax(span->enter, (b - sqrt(discriminant)) / a);
    span->leave = fmin(span->leave, (b + sqrt(discriminant)) / a);
    return span->enter < span->leave;
}

bool solid_intersect(const solid *object, const double direction[3], ray_span *span) {
    *span = (ray_span){0, HUGE_VAL};
    int round_axes = object->shape == SOLID_ELLIPSOID ? 3 : object->shape == SOLID_CYLINDER ? 2 : 1;
    if (!clip(object, direction, 0, round_axes, span)) return false;
    for (int axis = round_axes; axis < 3; axis++)
        if (!clip(object, direction, axis, 1, span)) return false;
    return true;
}

bool solid_near_heading(const solid *object, double heading_x, double heading_y) {
    double along = object->center[0] * heading_x + object->center[1] * heading_y;
    double across = object->center[0] * heading_y - object->center[1] * heading_x;
    double reach = hypot(object->radius[0], object->radius[1]);
    return along > -reach && fabs(across) < reach;
}
