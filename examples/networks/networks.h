/* MinkowskiEngine's MinkUNet and ResNet, with basic blocks, as voxconv models. Tensors keep the keys of the
 * state dict, and the node that ends a stage has its module's name, such as "block1". Failures set
 * vxc_last_error(). */
#ifndef NETWORKS_NETWORKS_H
#define NETWORKS_NETWORKS_H

#include <voxconv/runtime/model.h>

/* One entry of a state dict. */
typedef struct weight_request {
    const char *key;
    int64_t rows, channels; /* the last axis gives the channels, and the others the rows */
    /* For a source that makes values up: this mean and deviation keep activations near 1 on lidar scans. */
    double mean, deviation;
} weight_request;

typedef struct weight_source {
    /* Writes the rows * channels values, or fails if its entry has another shape. */
    vxc_status (*fill)(void *state, const weight_request *request, float *values);
    void *state;
} weight_source;

/* Uniform values that depend on the key and on *seed, which is borrowed. */
weight_source seeded_weights(uint64_t *seed);

enum { MINKUNET_STAGES = 8, RESNET_STAGES = 4 };

typedef struct network_shape {
    int64_t init_dim, out_channels;
    int layers[MINKUNET_STAGES]; /* blocks in each stage, at least one */
    int64_t planes[MINKUNET_STAGES];
} network_shape;

#define MINKUNET34C(out_channels)                                                                            \
    {                                                                                                        \
        32, out_channels, {2, 3, 4, 6, 2, 2, 2, 2}, { 32, 64, 128, 256, 256, 128, 96, 96 }                   \
    }

/* A row of scores for each voxel. */
vxc_status build_minkunet(const vxc_model_input *input, const network_shape *shape, weight_source source,
                          vxc_model **out);

/* A row of scores for each batch item. */
vxc_status build_resnet(const vxc_model_input *input, const network_shape *shape, weight_source source,
                        vxc_model **out);

#endif
