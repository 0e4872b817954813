/* The inside of a model, for this folder and the checks of ops. Plans read one through the public getters. */
#ifndef VXC_NET_MODEL_MODEL_H
#define VXC_NET_MODEL_MODEL_H

#include <jansson.h>
#include <voxconv/runtime/model.h>

#include "core/status.h"

enum {
    VXC_MODEL_MAX_NODES = 4096,
    VXC_MODEL_MAX_TENSORS = 16384,
    VXC_MODEL_MAX_OUTPUTS = 1024,
    VXC_MODEL_MAX_NAME = 255, /* bytes */
    VXC_MODEL_MAX_CHANNELS = 65536,
    VXC_MODEL_MAX_OFFSETS = 1 << 24, /* of all kernels together; each takes time to check */
    VXC_MODEL_MAX_ELEMENTS = 1 << 30 /* of one tensor */
};

#define VXC_MODEL_INPUT_NAME "input"

/* A row at the voxel c depends only on the points in the voxels from c - behind to c + ahead. */
typedef struct vxc_receptive_field {
    double behind[VXC_MAX_DIMS], ahead[VXC_MAX_DIMS];
    const char *global; /* the first node on the way that sees the whole cloud, or NULL */
} vxc_receptive_field;

/* What is known of a node's result without any data. */
typedef struct vxc_model_value {
    int64_t channels;
    vxc_output_rows rows; /* VXC_PER_VOXEL if it is on a set */
    int32_t tensor_stride[VXC_MAX_DIMS];
    int32_t extent[VXC_MAX_DIMS]; /* of a dense grid, with 0 on a folded axis */
    int64_t classes;              /* of boxes */
    vxc_receptive_field field;
} vxc_model_value;

/* Nodes and tensors are allocated one by one, so that what the getters gave out survives later additions. */
typedef struct vxc_model_node {
    vxc_node node;
    vxc_model_value value;
    vxc_kernel_shape shape;
    vxc_center_decoder decoder;
    int64_t offsets_so_far; /* of this node's kernel and all earlier ones */
    char name[VXC_MODEL_MAX_NAME + 1];
    int32_t offsets[];
} vxc_model_node;

typedef struct vxc_model_tensor {
    vxc_tensor values; /* packed; without data while it is only declared */
    int64_t volume;    /* K if a file gave the tensor as [K, Cin, Cout], and else 0 */
    char name[VXC_MODEL_MAX_NAME + 1];
} vxc_model_tensor;

typedef struct vxc_named_output {
    vxc_model_output output;
    char name[VXC_MODEL_MAX_NAME + 1];
} vxc_named_output;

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
    char **features, **classes, **axes;
    double *feature_scales, *feature_ranges;
    int32_t *class_codes;
    bool has_own_axes; /* they are not the default ones */
    vxc_model_list nodes, tensors, outputs;
    bool only_declared; /* the tensors have no data yet */
};

static inline bool vxc_is_floating(vxc_dtype dtype) {
    return dtype == VXC_F32 || dtype == VXC_F64 || dtype == VXC_F16 || dtype == VXC_BF16;
}

/* NULL if there is none. */
void *vxc_model_find(const vxc_model_list *list, const char *name);

/* Takes over `item`, unless it fails. */
vxc_status vxc_model_append(vxc_model_list *list, const char *name, void *item);

/* Finds "input" or a node, and replaces *name with the model's own copy. `field` is for the message. */
vxc_status vxc_model_find_value(const vxc_model *model, const char *field, const char **name,
                                const vxc_model_value **value);

/* Such as "a row for each point", for messages. */
const char *vxc_describe_rows(vxc_output_rows rows);

/* Puts `kind "name": ` before the message of a failure. */
vxc_status vxc_model_blame(const char *kind, const char *name, vxc_status status);

/* Checks a name's length, and that it is UTF-8 with no control character. `what` is for the message. */
vxc_status vxc_model_check_name(const char *what, const char *name);

/* vxc_model_create(), vxc_model_add_node() and vxc_model_add_output(), without the call's name in their
 * messages. */
vxc_status vxc_model_new(const vxc_model_input *input, vxc_model **out);
vxc_status vxc_model_put_node(vxc_model *model, const vxc_node *node);
vxc_status vxc_model_put_output(vxc_model *model, const vxc_model_output *output);

/* Adds a tensor with the shape and type of `values`, and no data, so that a file's graph can be checked
 * before its weights are read. `volume` is as in vxc_model_tensor. */
vxc_status vxc_model_declare_tensor(vxc_model *model, const char *name, const vxc_tensor *values,
                                    int64_t volume);

/* Gives a declared tensor its memory. */
vxc_status vxc_model_allocate_tensor(vxc_model *model, vxc_model_tensor *tensor);

/* These two check what a declaration cannot show. */
vxc_status vxc_model_check_finite(vxc_model *model, const vxc_model_tensor *tensor);
vxc_status vxc_model_check_values(vxc_model *model, const vxc_node *node);

vxc_status vxc_model_check_node_count(int64_t count);

/* Checks `input` and copies it into the model, which frees the copy even after a failure. */
vxc_status vxc_model_set_input(vxc_model *model, const vxc_model_input *input);

/* Checks a node and makes the model's own copy, with defaults in the unused fields. The caller frees *out,
 * after a failure too. */
vxc_status vxc_model_check_node(vxc_model *model, const vxc_node *given, vxc_model_node **out);

/* The index of the first element of packed `values` that is not finite or not above `floor`, or -1. */
vxc_status vxc_model_find_bad_value(vxc_model *model, const vxc_tensor *values, double floor, int64_t *index);

#endif
