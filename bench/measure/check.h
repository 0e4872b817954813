/* Compares results with the scene's own neighbour search and with float64 sums, on a sample of rows. */
#ifndef VXC_BENCH_MEASURE_CHECK_H
#define VXC_BENCH_MEASURE_CHECK_H

#include "bench/harness/values.h"
#include "bench/workloads/scene.h"

/* `table` is a kernel map as vxc_kmap_read() writes it, and `pairs` is the library's count for it. */
vxc_status check_map(scene_window window, const int32_t *table, int64_t pairs);

typedef enum epilogue_part { WITH_SCALE = 1, WITH_BIAS = 2, WITH_RESIDUAL = 4, WITH_RELU = 8 } epilogue_part;

typedef struct bench_layer {
    scene_window window;
    int64_t in_channels, out_channels;
    int epilogue;  /* a sum of epilogue_part */
    int precision; /* of its values */
} bench_layer;

typedef enum layer_operand {
    LAYER_FEATURES,
    LAYER_WEIGHTS,
    LAYER_GRAD_OUT,
    LAYER_SCALE,
    LAYER_BIAS,
    LAYER_RESIDUAL,
    LAYER_OPERANDS
} layer_operand;

static inline value_source layer_values(const bench_layer *layer, layer_operand operand) {
    return (value_source){1 + (uint64_t)operand, layer->precision, 0};
}

typedef enum layer_result {
    LAYER_OUTPUT,
    LAYER_INPUT_GRADIENT,
    LAYER_WEIGHT_GRADIENT,
    LAYER_RESULTS
} layer_result;

enum { MAX_SAMPLES = 400 };

typedef struct conv_reference {
    int64_t rows, channels, samples;
    int64_t sampled[MAX_SAMPLES];
    double *sums; /* [samples, channels] */
} conv_reference;

/* The gradients are those of the layer without its epilogue. Free *out after a failure too. */
vxc_status reference_create(const bench_layer *layer, layer_result result, conv_reference *out);
void reference_free(conv_reference *reference);

/* Every element of `result` must be finite, and the sampled rows within `tolerance`: relative, in norm. */
vxc_status check_conv(vxc_context *ctx, const conv_reference *reference, const vxc_tensor *result,
                      double tolerance, double *error);

#endif
