/* Elementary functions with the same bits on the CPU and on a GPU, whose libraries round differently. They
 * use only operations that IEEE 754 defines exactly, and the build fuses none of those in this folder. */
#ifndef VXC_KERNELS_BOXES_ELEMENTARY_H
#define VXC_KERNELS_BOXES_ELEMENTARY_H

#include <math.h>

#include "core/portable.h"

/* The Taylor series of cos(x) from `first` = 1, or of sin(x) / x from 2, for |x| <= pi / 4. */
VXC_INLINE double vxc_alternating_series(double x, int first) {
    double sum = 1;
    VXC_UNROLL
    for (int n = first + 14; n > 0; n -= 2) sum = 1 - sum * (x * x * (1.0 / (n * (n + 1))));
    return sum;
}

/* Of a finite angle. The error is about 1e-16 for each turn that it has. */
VXC_INLINE void vxc_sine_and_cosine(double angle, double *sine, double *cosine) {
    const double turn = fabs(angle) < 2 * M_PI ? angle : fmod(angle, 2 * M_PI);
    const double quarters = rint(turn * M_2_PI), rest = turn - quarters * M_PI_2;
    const double s = rest * vxc_alternating_series(rest, 2), c = vxc_alternating_series(rest, 1);
    const int quadrant = (int)quarters & 3;
    *sine = quadrant == 0 ? s : quadrant == 1 ? c : quadrant == 2 ? -s : -c;
    *cosine = quadrant == 0 ? c : quadrant == 1 ? -s : quadrant == 2 ? -c : s;
}

/* The relative error is about 1e-16 times |x|. */
VXC_INLINE double vxc_exponential(double x) {
    if (!(fabs(x) < 708)) return x < 0 ? 0 : x * HUGE_VAL;
    const double twos = rint(x * M_LOG2E), rest = x - twos * M_LN2;
    double sum = 1;
    VXC_UNROLL
    for (int n = 13; n > 0; n--) sum = 1 + sum * (rest * (1.0 / n));
    return ldexp(sum, (int)twos);
}

/* As atan2(). Three halvings of the angle bring it near enough to 0 for a short series. */
VXC_INLINE double vxc_angle_of(double y, double x) {
    if (isnan(x) || isnan(y)) return x + y;
    const double small = fmin(fabs(x), fabs(y)), large = fmax(fabs(x), fabs(y));
    double tangent = small == large ? small != 0 : small / large, sum = 0;
    for (int n = 0; n < 3; n++) tangent /= 1 + sqrt(1 + tangent * tangent);
    VXC_UNROLL
    for (int n = 15; n > 0; n -= 2) sum = 1.0 / n - sum * (tangent * tangent);
    const double near_axis = 8 * tangent * sum, acute = fabs(y) > fabs(x) ? M_PI_2 - near_axis : near_axis;
    return copysign(signbit(x) ? M_PI - acute : acute, y);
}

#endif
