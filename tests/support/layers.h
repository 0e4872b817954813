/* Convolutions in the fixture's variant, checked against the oracle. */
#ifndef VOXCONV_TESTS_LAYERS_H
#define VOXCONV_TESTS_LAYERS_H

#include "support/shapes.h"

/* Parts of the epilogue. */
enum { WITH_SCALE = 1, WITH_BIAS = 2, WITH_RESIDUAL = 4, WITH_RELU = 8, WITH_ALL = 15 };

typedef struct layer_spec {
    int64_t cin, cout;
    int parts;
    layout in, weights, out, residual, vectors;
    const vxc_dtype *vector_type; /* of scale and bias; NULL for the features' */
    bool in_place;                /* the residual is the output tensor */
    bool unrounded;               /* tf32 gets inputs with all the bits of fp32 */
    int64_t sample;               /* checks only every so many rows */
    const matrix *features;       /* NULL for random ones */
} layer_spec;

typedef struct layer {
    twin_map map;
    layer_spec spec;
    struct {
        matrix in, weights, scale, bias, residual;
    } host;
    const vxc_tensor *in, *weights, *out;
    vxc_conv_options options;
    vxc_epilogue epilogue;
} layer;

/* Draws random values and puts them on the device. */
layer make_layer(twin_map map, layer_spec spec);
vxc_status run_layer(const layer *conv);
matrix expected_output(const layer *conv);

/* Checks the output and the bytes around it, and returns it. */
matrix assert_layer(const layer *conv);

/* Makes, runs and checks a layer, and frees it. */
void check_layer(twin_map map, layer_spec spec);

/* Convolves the caller's values. `epilogue` may be NULL. */
matrix convolve(twin_map map, matrix in, matrix weights, const vxc_epilogue *epilogue);

/* Shows that the context still works, such as after a refused call. */
void assert_line_still_sums(void);

#endif
