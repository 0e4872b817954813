/* The inside of a model, for the model*.c files. Everything else reads one through the public getters. */
#ifndef VOXCONV_NET_MODEL_H
#define VOXCONV_NET_MODEL_H

#include <jansson.h>
#include <voxconv/runtime/model.h>

#include "core/status.h"

enum {
    VXC_MODEL_MAX_NODES = 4096,
    VXC_MODEL_MAX_TENSORS = 16384,
    VXC_MODEL_MAX_NAME = 255, /* bytes */
    VXC_MODEL_MAX_CHANNELS = 65536,
    VXC_MODEL_MAX_OFFSETS = 1 << 24, /* of all kernels together; each takes time to check */
    VXC_MODEL_MAX_ELEMENTS = 1 << 30 /* of one tensor */
};

#define VXC_MODEL_INPUT_NAME "input"

/* The fields of a vxc_node beyond its name, op and input. */
enum {
    VXC_FIELD_OTHER = 1 << 0,
    VXC_FIELD_WEIGHTS = 1 << 1,    /* and bias */
    VXC_FIELD_STATISTICS = 1 << 2, /* mean and variance */
    VXC_FIELD_WINDOW = 1 << 3,     /* shape, transposed and output */
    VXC_FIELD_ACTIVATION = 1 << 4,
    VXC_FIELD_ALPHA = 1 << 5,
    VXC_FIELD_REDUCTION = 1 << 6,
    VXC_FIELD_COMBINATION = 1 << 7,
    VXC_FIELD_GROUPS = 1 << 8,
    VXC_FIELD_EPSILON = 1 << 9
};

/* What is known of a node's result without any data. */
typedef struct vxc_model_value {
    int64_t channels;
    bool on_set; /* or else it has a row for each batch item */
    int32_t tensor_stride[VXC_MAX_DIMS];
} vxc_model_value;

/* Nodes and tensors are allocated one by one, so that what the getters gave out survives later additions. */
typedef struct vxc_model_node {
    vxc_node node;
    vxc_model_value value;
    vxc_kernel_shape shape;
    int64_t offsets_so_far; /* of this node's kernel and all earlier ones */
    char name[VXC_MODEL_MAX_NAME + 1];
    int32_t offsets[];
} vxc_model_node;

typedef struct vxc_model_tensor {
    vxc_tensor values; /* packed; without data while it is only declared */
    int64_t volume;    /* K if a file gave the tensor as [K, Cin, Cout], and else 0 */
    char name[VXC_MODEL_MAX_NAME + 1];
} vxc_model_tensor;

/* Owns items that are found by name, in the order of their addition. */
typedef struct vxc_model_list {
    void **items;
    int64_t count;
    json_t *positions;
} vxc_model_list;

struct vxc_model {
    /* On the CPU. It holds the tensors, and lets the engine itself judge grids and kernel shapes. */
    vxc_context *ctx;
    vxc_manager *manager;
    vxc_model_input input;
    vxc_voxel_grid grid;
    vxc_model_value input_value;
    char **features, **classes;
    double *feature_scales;
    vxc_model_list nodes, tensors;
};

/* NULL if there is none. */
void *vxc_model_find(const vxc_model_list *list, const char *name);

/* Puts `kind "name": ` before the message of a failure. */
vxc_status vxc_model_blame(const char *kind, const char *name, vxc_status status);

/* Checks a name's length, and that it is UTF-8 with no control character. `what` is for the message. */
vxc_status vxc_model_check_name(const char *what, const char *name);

/* vxc_model_create() and vxc_model_add_node(), without the call's name in their messages. */
vxc_status vxc_model_new(const vxc_model_input *input, vxc_model **out);
vxc_status vxc_model_put_node(vxc_model *model, const vxc_node *node);

/* Adds a tensor with the shape and type of `values`, and no data, so that a file's graph can be checked
 * before its weights are read. `volume` is as in vxc_model_tensor. */
vxc_status vxc_model_declare_tensor(vxc_model *model, const char *name, const vxc_tensor *values,
                                    int64_t volume);

/* Gives a declared tensor its memory. */
vxc_status vxc_model_allocate_tensor(vxc_model *model, vxc_model_tensor *tensor);

/* These two check what a declaration cannot show. The second passes a node with no variance. */
vxc_status vxc_model_check_finite(vxc_model *model, const vxc_model_tensor *tensor);
vxc_status vxc_model_check_variance(vxc_model *model, const vxc_node *node);

vxc_status vxc_model_check_node_count(int64_t count);

/* Checks `input` and copies it into the model, which frees the copy even after a failure. */
vxc_status vxc_model_set_input(vxc_model *model, const vxc_model_input *input);

/* The VXC_FIELD_ bits of the fields that this node uses. Its op is valid. */
unsigned vxc_node_fields(const vxc_node *node);

/* Checks a node and makes the model's own copy, with defaults in the unused fields. The caller frees *out,
 * after a failure too. */
vxc_status vxc_model_check_node(vxc_model *model, const vxc_node *given, vxc_model_node **out);

/* The index of the first element of packed `values` that is not finite or not above `floor`, or -1. */
vxc_status vxc_model_find_bad_value(vxc_model *model, const vxc_tensor *values, double floor, int64_t *index);

#endif
