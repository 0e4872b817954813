/* Simple solids, and where a ray from the origin meets them. */
#ifndef SCANS_RAYCAST_H
#define SCANS_RAYCAST_H

#include "scan.h"

typedef enum solid_shape { SOLID_BOX, SOLID_CYLINDER, SOLID_ELLIPSOID } solid_shape;

/* Aligned with the axes; a cylinder stands upright. */
typedef struct solid {
    solid_shape shape;
    scan_class label;
    double center[3];
    double radius[3];   /* half the extent on each axis */
    double reflectance; /* the mean intensity of its points */
    double free_path;   /* how far a ray gets inside, on average: 0 for a hard surface, more for leaves */
} solid;

/* Distances along a ray. */
typedef struct ray_span {
    double enter;
    double leave;
} ray_span;

/* Whether the ray along the unit vector `direction` enters the solid, and if so where it is inside. */
bool solid_intersect(const solid *object, const double direction[3], ray_span *span);

/* False only if no ray with this horizontal unit heading can meet the solid, at any elevation. */
bool solid_near_heading(const solid *object, double heading_x, double heading_y);

#endif
