#include "floors.h"

double layer_floor(const bench_options *options, const number_format *format, scene_window window,
                   int64_t pairs, channel_pair channels) {
    double flop = 2 * (double)pairs * (double)(channels.in * channels.out);
    int64_t elements = window.in->count * channels.in + window.out->count * channels.out;
    double bytes = (double)elements * (double)vxc_dtype_size(format->dtype) + 4 * (double)pairs;
    return 1e-6 * fmax(flop / (options->tflops * format->rate), bytes / options->terabytes_per_second);
}

double geometry_floor(const bench_options *options, scene_window window, int64_t pairs) {
    double bytes = (double)sizeof(voxel) * (double)(window.in->count + window.out->count) + 4 * (double)pairs;
    return 1e-6 * bytes / options->terabytes_per_second;
}
