/* Seeded random numbers that are the same on every machine (SplitMix64). */
#ifndef SCANS_RANDOM_H
#define SCANS_RANDOM_H

#include <math.h>
#include <stdint.h>

/* Number `index` of a seed's sequence, without computing those before it. */
static inline uint64_t random_at(uint64_t seed, uint64_t index) {
    uint64_t z = seed + (index + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

typedef struct random_stream {
    uint64_t seed;
    uint64_t drawn;
} random_stream;

/* In [low, high). */
static inline double random_uniform(random_stream *stream, double low, double high) {
    return low + (high - low) * 0x1p-53 * (double)(random_at(stream->seed, stream->drawn++) >> 11);
}

/* With mean 1. */
static inline double random_exponential(random_stream *stream) {
    return -log(1 - random_uniform(stream, 0, 1));
}

/* With mean 0 and variance 1. */
static inline double random_normal(random_stream *stream) {
    double radius = sqrt(2 * random_exponential(stream));
    return radius * cos(random_uniform(stream, 0, 2 * M_PI));
}

#endif
