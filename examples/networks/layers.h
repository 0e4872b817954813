/* Adds layers to a model. After a failure every call does nothing, so a network reads as a list of layers and
 * is checked once, by builder_finish(). */
#ifndef NETWORKS_LAYERS_H
#define NETWORKS_LAYERS_H

#include "networks/networks.h"

typedef struct builder {
    vxc_model *model;
    weight_source source;
    int32_t dims;
    vxc_status status;
} builder;

/* The result of a node. */
typedef struct value {
    const char *name;
    int64_t channels;
} value;

typedef struct label {
    char text[96];
} label;

/* Such as "block" and 1 to "block1". */
label numbered(const char *stem, int number);

/* Returns the model's input. */
value builder_start(const vxc_model_input *input, weight_source source, builder *out);
vxc_status builder_finish(builder *b, vxc_model **out);

/* `module` names the node, and starts the keys of its tensors. */
value net_conv(builder *b, const char *module, value in, int64_t channels, int32_t size, int32_t stride);
value net_upsampling(builder *b, const char *module, value in, int64_t channels, value target); /* k2 s2 */
value net_batch_norm_relu(builder *b, const char *module, value in);
value net_instance_norm(builder *b, const char *module, value in);

/* The last layer: a 1x1 convolution with a bias, or PyTorch's Linear, whose weights are [out, in]. */
value net_conv_head(builder *b, const char *module, value in, int64_t channels);
value net_linear_head(builder *b, const char *module, value in, int64_t channels);

value net_activation(builder *b, const char *name, value in, vxc_activation activation);
value net_combination(builder *b, const char *name, value in, value other, vxc_combination combination);
value net_max_pool(builder *b, const char *name, value in, int32_t size);
value net_global_max_pool(builder *b, const char *name, value in);

/* `blocks` residual blocks, of which the first has `stride`. */
value net_stage(builder *b, const char *module, value in, int64_t channels, int blocks, int32_t stride);

#endif
