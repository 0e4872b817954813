/* Rectangles in the model's x and y. */
#ifndef CLI_AREA_H
#define CLI_AREA_H

#include <math.h>
#include <stdbool.h>

/* It includes its edges. */
typedef struct area {
    double low[2], high[2];
} area;

#define NOWHERE ((area){{INFINITY, INFINITY}, {-INFINITY, -INFINITY}})
#define EVERYWHERE ((area){{-INFINITY, -INFINITY}, {INFINITY, INFINITY}})

static inline bool area_holds(const area *a, const double *p) {
    return p[0] >= a->low[0] && p[0] <= a->high[0] && p[1] >= a->low[1] && p[1] <= a->high[1];
}

static inline bool areas_meet(const area *a, const area *b) {
    return a->low[0] <= b->high[0] && b->low[0] <= a->high[0] && a->low[1] <= b->high[1] &&
           b->low[1] <= a->high[1];
}

static inline void area_include(area *a, const double *p) {
    for (int axis = 0; axis < 2; axis++) {
        if (p[axis] < a->low[axis]) a->low[axis] = p[axis];
        if (p[axis] > a->high[axis]) a->high[axis] = p[axis];
    }
}

/* Also by what float32 may round away at that distance from 0. */
static inline area area_grown(area a, const double *by) {
    for (int axis = 0; axis < 2 && a.low[axis] <= a.high[axis]; axis++) {
        a.low[axis] -= by[axis] + fabs(a.low[axis]) * 0x1p-21;
        a.high[axis] += by[axis] + fabs(a.high[axis]) * 0x1p-21;
    }
    return a;
}

#endif
