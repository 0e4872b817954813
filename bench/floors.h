/* The least microseconds that work could take at the rates in the options. */
#ifndef BENCH_FLOORS_H
#define BENCH_FLOORS_H

#include "options.h"
#include "scene.h"

/* The longer of the useful FLOP and of the bytes: input, output, and 4 for each pair. */
double layer_floor(const bench_options *options, const number_format *format, scene_window window,
                   int64_t pairs, channel_pair channels);

/* For a set or a map: the bytes of both sides' coordinates, and 4 for each pair. */
double geometry_floor(const bench_options *options, scene_window window, int64_t pairs);

#endif
