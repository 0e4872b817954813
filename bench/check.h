/* Compares results with the scene's own neighbour search and with float64 sums, on a sample of rows. */
#ifndef BENCH_CHECK_H
#define BENCH_CHECK_H

#include "scene.h"
#include "values.h"

/* `table` is a kernel map as vxc_kmap_read() writes it, and `pairs` is the library's count for it. */
vxc_status check_map(const bench_scene *scene, int kernel, const int32_t *table, int64_t pairs);

/* A layer at stride 1 on a scene, with the values of its tensors. */
typedef struct bench_layer {
    const bench_scene *scene;
    int kernel;
    int64_t in_channels, out_channels;
    value_source features, weights, grad_out;
} bench_layer;

typedef enum layer_result {
    LAYER_OUTPUT,
    LAYER_INPUT_GRADIENT,
    LAYER_WEIGHT_GRADIENT,
    LAYER_RESULTS
} layer_result;

typedef struct conv_reference {
    int64_t rows, channels, samples;
    double *sums; /* [samples, channels] */
} conv_reference;

/* Free *out after a failure too. */
vxc_status reference_create(const bench_layer *layer, layer_result result, conv_reference *out);
void reference_free(conv_reference *reference);

/* Every element of `result` must be finite, and the sampled rows within `tolerance`: relative, in norm. */
vxc_status check_conv(vxc_context *ctx, const conv_reference *reference, const vxc_tensor *result,
                      double tolerance, double *error);

#endif
