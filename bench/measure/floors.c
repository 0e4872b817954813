#include "bench/measure/floors.h"

double bytes_floor(const bench_options *options, double bytes) {
    return 1e-6 * bytes / options->terabytes_per_second;
}

double layer_floor(const bench_options *options, const number_format *format, vxc_conv_path path,
                   scene_window window, int64_t pairs, channel_pair channels) {
    /* On the tensor cores an fp32 product counts as two in tf32. */
    bool is_split = format->dtype == VXC_F32 && !format->tf32 &&
                    (path == VXC_PATH_FUSED_WGMMA || path == VXC_PATH_FUSED_MMA);
    double rate = is_split ? 1.0 / 4 : format->rate;
    double flop = 2 * (double)pairs * (double)(channels.in * channels.out);
    int64_t elements = window.in->count * channels.in + window.out->count * channels.out;
    double bytes = (double)elements * (double)vxc_dtype_size(format->dtype) + 4 * (double)pairs;
    return fmax(1e-6 * flop / (options->tflops * rate), bytes_floor(options, bytes));
}

double geometry_floor(const bench_options *options, scene_window window, int64_t pairs) {
    int64_t words = (1 + window.in->axes) * (window.in->count + window.out->count) + pairs;
    return bytes_floor(options, 4 * (double)words);
}
