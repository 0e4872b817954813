#include "bench/workloads/patterns.h"

#include <math.h>

const point_pattern patterns[PATTERN_COUNT] = {
    {"one-voxel", {0, 0, 0}, 0},    {"line-x", {1, 0, 0}, 0},      {"line-y", {0, 1, 0}, 0},
    {"line-z", {0, 0, 1}, 0},       {"diagonal", {1, 1, 1}, 0},    {"lattice-1", {0}, 1},
    {"lattice-2", {0}, 2},          {"lattice-4", {0}, 4},         {"lattice-2^8", {0}, 1 << 8},
    {"lattice-2^16", {0}, 1 << 16}, {"lattice-2^22", {0}, 1 << 22}};

int64_t pattern_fill(const point_pattern *pattern, int64_t count, float *points) {
    const int *step = pattern->step;
    int32_t side = (int32_t)ceil(cbrt((double)count));
    for (int32_t i = 0; i < count; i++)
        for (int32_t axis = 0, rest = i; axis < 3; axis++, rest /= side)
            *points++ = (float)(pattern->pitch ? rest % side * pattern->pitch : i * step[axis]);
    return pattern->pitch || step[0] || step[1] || step[2] ? count : count > 0;
}
