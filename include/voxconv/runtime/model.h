/* A trained network: its input, its graph and its weights, in host memory or in one file. */
#ifndef VOXCONV_RUNTIME_MODEL_H
#define VOXCONV_RUNTIME_MODEL_H

#include "../activation.h"
#include "../boxes.h"
#include "../combine.h"
#include "../kmap.h"
#include "function.h"

typedef struct vxc_model vxc_model;

/* How points become the voxels and features that are called "input" in the graph. */
typedef struct vxc_model_input {
    size_t struct_size;
    const vxc_voxel_grid *grid;
    int32_t dims;
    vxc_reduction reduction; /* of the features of a voxel's points */
    int64_t feature_count;
    /* What each input channel is: a field of a cloud, such as "z" or "intensity", or "one" for the constant.
     * A plan makes them from a buffer of fields, or takes them ready made. */
    const char *const *features;
    const double *feature_scales; /* a factor for each field; NULL for 1 */
    int64_t class_count;          /* 0, or the classes that the first output has scores or boxes of */
    const char *const *classes;   /* their names */
    const char *const *axes;      /* the field of each axis; NULL for "x", "y", "z", "column3" and so on */
    double unit;                  /* the metres in one unit of the positions; 0 if that is not stated */
    const double *feature_ranges; /* NULL, or each scaled feature's least and greatest value in training */
    const int32_t *tensor_stride; /* of "input", for each axis; NULL for 1 */
    /* The caps that detectors are trained with; 0 for none. A voxel's features come from its first points
     * only. Each batch item keeps its first voxels, and the points of the others are dropped. */
    int64_t max_points_per_voxel, max_voxels;
    const int32_t *class_codes; /* NULL, or each class's code in a LAS file, such as 2 for ASPRS's ground */
    /* If not 0, the field "height_above_ground" is vxc_heights_above_ground() with this cell. A plan takes it
     * like any other field, so its caller computes it. */
    double ground_cell;
} vxc_model_input;

#define VXC_MODEL_INPUT_INIT                                                                                 \
    {                                                                                                        \
        sizeof(vxc_model_input), NULL, 3, VXC_REDUCE_MEAN, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, NULL, 0,   \
            0, NULL, 0                                                                                       \
    }

/* A node's result has a row for each voxel of a set, for each point, for each batch item, for each cell of a
 * dense grid, or for each box. See docs/model-format.md. */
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
    VXC_OP_LAYER_NORM = 9, /* epsilon; weights and bias, [1, C] */
    /* function. A binary one takes `other` or `constant` as its second argument, or if `reversed` as its
     * first. An argument with one channel stands for every channel. */
    VXC_OP_ELEMENTWISE = 10,
    VXC_OP_ALONG_CHANNELS = 11, /* function; alpha for a norm, and epsilon to normalise */
    VXC_OP_NARROW = 12,         /* start, length: those of the input's channels */
    /* other, which has one channel. Keeps the rows where that is not 0, or with k the k rows of each batch
     * item where it is greatest; a tie goes to the earlier row. */
    VXC_OP_PRUNE = 13,
    VXC_OP_POINTS = 14,      /* the points' own features; its input is "input" */
    VXC_OP_VOXELIZE = 15,    /* other, reduction: merges points into the voxels of the set of `other` */
    VXC_OP_SLICE = 16,       /* gives each point the row of its voxel */
    VXC_OP_INTERPOLATE = 17, /* at each point, or with `other` at each voxel of its set */
    VXC_OP_SPLAT = 18,       /* spreads points over the corners around them, at tensor stride 1 */
    /* extent, origin, fold, reversed: the array of vxc_to_dense(), as a row for each cell. The axes whose
     * `fold` is not 0 become channels: c * cells + cell, or if `reversed` cell * C + c. */
    VXC_OP_DENSE = 19,
    /* other, decoder: vxc_decode_centers() of its logits and the values of `other`, on a grid with two axes.
     * A batch item with no input voxel gets no boxes. */
    VXC_OP_CENTER_BOXES = 20
} vxc_op;

/* The set that a convolution or pooling writes to. */
typedef enum vxc_output_rule {
    VXC_OUTPUT_STRIDED = 0, /* vxc_coords_stride(); not for a transposed node */
    VXC_OUTPUT_REACHED = 1, /* vxc_coords_expand(), or if transposed vxc_coords_generate() */
    VXC_OUTPUT_TARGET = 2,  /* the set of the node `other`, which has the tensor stride that results */
    VXC_OUTPUT_GRID = 3     /* from a dense grid to one of the node's `extent`, which is 0 on a folded axis */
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
    vxc_function function;
    int32_t reversed;
    const char *constant; /* a tensor, [1, C] or [1, 1] */
    int64_t start, length, k;
    int32_t extent[VXC_MAX_DIMS], origin[VXC_MAX_DIMS], fold[VXC_MAX_DIMS];
    const vxc_center_decoder *decoder;
} vxc_node;

#define VXC_NODE_INIT(op, name, input)                                                                       \
    {                                                                                                        \
        sizeof(vxc_node), name, input, NULL, NULL, NULL, NULL, NULL, NULL, 0, VXC_OUTPUT_STRIDED, op,        \
            VXC_ACTIVATION_RELU, VXC_REDUCE_MEAN, VXC_COMBINE_ADD, 1, 0, 1e-5, 0, VXC_FUNCTION_ABS, 0, NULL, \
            0, 1, 0, {0}, {0}, {0}, NULL                                                                     \
    }

/* What an output has a row for. */
typedef enum vxc_output_rows {
    VXC_PER_POINT = 0, /* of a node on a set too: each point gets the row of its voxel */
    VXC_PER_VOXEL = 1,
    VXC_PER_BATCH_ITEM = 2,
    VXC_DENSE = 3, /* the array of vxc_to_dense(), whose step is the node's tensor stride */
    VXC_PER_BOX = 4
} vxc_output_rows;

typedef struct vxc_model_output {
    size_t struct_size;
    const char *name;
    const char *node; /* or "input" */
    vxc_output_rows rows;
    /* These two are a dense array's, as in vxc_dense_grid. A node on a dense grid has its own extent, with 0
     * for a folded axis, which need not be given here. */
    int32_t extent[VXC_MAX_DIMS];
    int32_t origin[VXC_MAX_DIMS];
    int32_t tensor_stride[VXC_MAX_DIMS]; /* this and the next are the node's, set by vxc_model_get_output() */
    int64_t channels;
    /* Its receptive field, also set by that call. A row depends on no point whose voxel is more than `reach`
     * voxels away on an axis, unless `global` names a node through which it depends on the whole cloud. */
    double reach[VXC_MAX_DIMS];
    const char *global;
} vxc_model_output;

#define VXC_MODEL_OUTPUT_INIT(name, node, rows)                                                              \
    { sizeof(vxc_model_output), name, node, rows, {0}, {0}, {0}, 0, {0}, NULL }

/* These four copy all that they are given. A refused call leaves the model as it was. */
VXC_API vxc_status vxc_model_create(const vxc_model_input *input, vxc_model **out);

/* `values` is host memory of a floating type, all finite, in the shape that the library call takes. */
VXC_API vxc_status vxc_model_add_tensor(vxc_model *model, const char *name, const vxc_tensor *values);

/* Checks the node against the nodes and tensors added so far. */
VXC_API vxc_status vxc_model_add_node(vxc_model *model, const vxc_node *node);

/* A model that is given no output has one, named "output": its last node, per point if that is on a set. */
VXC_API vxc_status vxc_model_add_output(vxc_model *model, const vxc_model_output *output);

/* The file appears whole or not at all. A model needs at least one node. */
VXC_API vxc_status vxc_model_save(const vxc_model *model, const char *path);

/* The message for a bad file names the node or tensor. */
VXC_API vxc_status vxc_model_load(const char *path, vxc_model **out);
VXC_API void vxc_model_release(vxc_model *model);

/* What these give points into the model, and is valid while it lives. Unused names in a node are NULL. */
VXC_API vxc_status vxc_model_get_input(const vxc_model *model, vxc_model_input *input);
VXC_API int64_t vxc_model_node_count(const vxc_model *model);
VXC_API vxc_status vxc_model_get_node(const vxc_model *model, int64_t index, vxc_node *node);
VXC_API int64_t vxc_model_output_count(const vxc_model *model);
VXC_API vxc_status vxc_model_get_output(const vxc_model *model, int64_t index, vxc_model_output *output);
VXC_API vxc_status vxc_model_get_tensor(const vxc_model *model, const char *name,
                                        vxc_tensor *values); /* packed */

/* The op's name in a model file, such as "conv". */
VXC_API const char *vxc_op_name(vxc_op op);

#endif
