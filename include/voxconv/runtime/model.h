/* A trained network: its input, its graph and its weights, in host memory or in one file. */
#ifndef VOXCONV_RUNTIME_MODEL_H
#define VOXCONV_RUNTIME_MODEL_H

#include "../activation.h"
#include "../combine.h"
#include "../kmap.h"

typedef struct vxc_model vxc_model;

/* How points become the voxels and features that are called "input" in the graph. */
typedef struct vxc_model_input {
    size_t struct_size;
    const vxc_voxel_grid *grid;
    int32_t dims;
    vxc_reduction reduction; /* of the features of a voxel's points */
    int64_t feature_count;
    /* What each input channel is: a field of a cloud, such as "z" or "intensity", or "one" for the constant.
     * A plan takes the features ready made; these say how to make them. */
    const char *const *features;
    const double *feature_scales; /* a factor for each field; NULL for 1 */
    int64_t class_count;          /* 0, or the output's channels if they are the scores of classes */
    const char *const *classes;   /* their names */
} vxc_model_input;

#define VXC_MODEL_INPUT_INIT                                                                                 \
    { sizeof(vxc_model_input), NULL, 3, VXC_REDUCE_MEAN, 0, NULL, NULL, 0, NULL }

/* Each is the library call of that name. After VXC_OP_GLOBAL_POOL there is a row for each batch item and no
 * set. An op that works on a window or on each batch item's voxels refuses such rows. */
typedef enum vxc_op {
    VXC_OP_CONV = 0,          /* window fields; groups, weights, bias */
    VXC_OP_LINEAR = 1,        /* weights, bias */
    VXC_OP_BATCH_NORM = 2,    /* mean, variance, epsilon; weights and bias, [1, C] */
    VXC_OP_INSTANCE_NORM = 3, /* epsilon; weights and bias, [1, C] */
    VXC_OP_ACTIVATION = 4,    /* activation, alpha */
    VXC_OP_POOL = 5,          /* window fields, to which vxc_pool_window() is applied; reduction */
    VXC_OP_GLOBAL_POOL = 6,   /* reduction */
    /* other, combination. On different sets, which must have one tensor stride, the result is on their union.
     * Rows for each batch item are broadcast over the other operand's set. */
    VXC_OP_COMBINE = 7,
    VXC_OP_GROUP_NORM = 8, /* groups, epsilon; weights and bias, [1, C] */
    VXC_OP_LAYER_NORM = 9  /* epsilon; weights and bias, [1, C] */
} vxc_op;

/* The set that a convolution or pooling writes to. */
typedef enum vxc_output_rule {
    VXC_OUTPUT_STRIDED = 0, /* vxc_coords_stride(); not for a transposed node */
    VXC_OUTPUT_REACHED = 1, /* vxc_coords_expand(), or if transposed vxc_coords_generate() */
    VXC_OUTPUT_TARGET = 2   /* the set of the node `other`, which has the tensor stride that results */
} vxc_output_rule;

/* Nodes and tensors are referred to by name. Fields that the op does not list are ignored. A bias is
 * optional, and so are a norm's weights. */
typedef struct vxc_node {
    size_t struct_size;
    const char *name;
    const char *input; /* an earlier node, or "input" */
    const char *other; /* likewise */
    const char *weights, *bias, *mean, *variance;
    const vxc_kernel_shape *shape; /* this and the next two are the window fields */
    int32_t transposed;
    vxc_output_rule output;
    vxc_op op;
    vxc_activation activation;
    vxc_reduction reduction;
    vxc_combination combination;
    int64_t groups;
    double alpha, epsilon;
    int64_t channels; /* of the result; set by vxc_model_get_node() */
} vxc_node;

#define VXC_NODE_INIT(op, name, input)                                                                       \
    {                                                                                                        \
        sizeof(vxc_node), name, input, NULL, NULL, NULL, NULL, NULL, NULL, 0, VXC_OUTPUT_STRIDED, op,        \
            VXC_ACTIVATION_RELU, VXC_REDUCE_MEAN, VXC_COMBINE_ADD, 1, 0, 1e-5, 0                             \
    }

/* These three copy all that they are given. A refused call leaves the model as it was. */
VXC_API vxc_status vxc_model_create(const vxc_model_input *input, vxc_model **out);

/* `values` is host memory of a floating type, all finite, in the shape that the library call takes. */
VXC_API vxc_status vxc_model_add_tensor(vxc_model *model, const char *name, const vxc_tensor *values);

/* Checks the node against the nodes and tensors added so far. The last node is the model's output. */
VXC_API vxc_status vxc_model_add_node(vxc_model *model, const vxc_node *node);

/* The file appears whole or not at all. A model needs at least one node. */
VXC_API vxc_status vxc_model_save(const vxc_model *model, const char *path);

/* The message for a bad file names the node or tensor. */
VXC_API vxc_status vxc_model_load(const char *path, vxc_model **out);
VXC_API void vxc_model_release(vxc_model *model);

/* What these give points into the model, and is valid while it lives. Unused names in a node are NULL. */
VXC_API vxc_status vxc_model_get_input(const vxc_model *model, vxc_model_input *input);
VXC_API int64_t vxc_model_node_count(const vxc_model *model);
VXC_API vxc_status vxc_model_get_node(const vxc_model *model, int64_t index, vxc_node *node);
VXC_API vxc_status vxc_model_get_tensor(const vxc_model *model, const char *name,
                                        vxc_tensor *values); /* packed */

/* The op's name in a model file, such as "conv". */
VXC_API const char *vxc_op_name(vxc_op op);

#endif
