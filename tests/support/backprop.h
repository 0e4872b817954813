/* Convolutions and linear layers, with groups and gradients, in the fixture's variant against float64. */
#ifndef VOXCONV_TESTS_BACKPROP_H
#define VOXCONV_TESTS_BACKPROP_H

#include "support/layers.h"

/* A layer's tensors. It reads those before OUT, and writes the rest. */
enum { IN, WEIGHTS, BIAS, GRAD_OUT, OUT, GRAD_IN, GRAD_WEIGHTS, GRAD_BIAS, LAYER_TENSORS };
extern const char *const layer_tensor_names[LAYER_TENSORS];

typedef struct backprop_spec {
    int64_t cin, cout;
    int64_t groups; /* 0 for 1 */
    int wanted;     /* a bit for each tensor to compute, such as 1 << GRAD_IN; 0 for all */
    layout places[LAYER_TENSORS];
    const vxc_dtype *parameter_type; /* of the weight and bias gradients; NULL for the features' */
    bool sparse;                     /* most of the input is 0, which spares the oracle's time */
} backprop_spec;

typedef struct backprop {
    twin_map map;
    backprop_spec spec;
    vxc_conv_options options;
    matrix host[OUT];
    const vxc_tensor *tensors[LAYER_TENSORS]; /* NULL for what is not wanted */
} backprop;

/* Stands for no map: the layer is then linear, and is given the set's handle, which may be NULL. */
static inline twin_map no_map(twin_set set) { return (twin_map){.in = set, .out = set}; }

/* Draws random values and puts them on the device. */
backprop make_backprop(twin_map map, backprop_spec spec);

/* Rounds `values` in place to what the variant multiplies, and makes them the input `which`. */
void set_values(backprop *net, int which, matrix values);

vxc_status run_forward(const backprop *net);
vxc_status run_backward(const backprop *net);

/* Adds every pair's products to sums[OUT], sums[GRAD_IN] and sums[GRAD_WEIGHTS], those with a factor of 0
 * too. `sources` is the oracle's kernel map. */
void sum_over_pairs(matrix sources, const matrix *host, const matrix *sums);

/* Checks each wanted tensor and the bytes around it. */
void assert_backprop(const backprop *net);

/* Makes, runs and checks a layer, and frees it. */
void check_backprop(twin_map map, backprop_spec spec);

#endif
