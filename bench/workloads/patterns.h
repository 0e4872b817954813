/* Clouds of any size that are hard on a hash table or a reduction. The tests use them too. */
#ifndef VXC_BENCH_WORKLOADS_PATTERNS_H
#define VXC_BENCH_WORKLOADS_PATTERNS_H

#include <stdint.h>

/* A line, or with a pitch a cubic lattice that is filled plane by plane. In voxels. */
typedef struct point_pattern {
    const char *name;
    int step[3]; /* from each point of a line to the next */
    int pitch;
} point_pattern;

/* Up to this many points, every position is exact as a float. */
enum { PATTERN_COUNT = 11, MAX_PATTERN_POINTS = 1 << 24 };

extern const point_pattern patterns[PATTERN_COUNT];

/* Fills `points`, [count, 3], and returns the number of voxels that they lie in. */
int64_t pattern_fill(const point_pattern *pattern, int64_t count, float *points);

#endif
