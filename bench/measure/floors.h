/* The least microseconds that work could take at the rates in the options. */
#ifndef VXC_BENCH_MEASURE_FLOORS_H
#define VXC_BENCH_MEASURE_FLOORS_H

#include "bench/harness/options.h"
#include "bench/workloads/scene.h"

double bytes_floor(const bench_options *options, double bytes);

/* The longer of the useful FLOP and of the bytes: input, output, and 4 for each pair. */
double layer_floor(const bench_options *options, const number_format *format, vxc_conv_path path,
                   scene_window window, int64_t pairs, channel_pair channels);

/* For a set or a map: the bytes of both sides' coordinates, and 4 for each pair. */
double geometry_floor(const bench_options *options, scene_window window, int64_t pairs);

#endif
