/* The table of graph operators. An op is a value of vxc_op and one row, a vxc_op_def, in the file of its
 * family in this folder. No other code in the library tells one op from another.
 *
 * A node meets its row's functions in this order. Only `run` is required, or else a `link` that never
 * declines, or a `make_set` that also writes the result.
 *
 *   when it joins a model   more_keys, check, check_values
 *   when a plan is made     route, fusion, link; then load, fold or load_link
 *   in each frame           make_set, run */
#ifndef VXC_NET_NODES_OP_H
#define VXC_NET_NODES_OP_H

#include "net/model/model.h"
#include "net/plan/program.h"

/* The fields of a vxc_node beyond its name, op and input, and so its keys in a file. model/schema.c gives
 * each its type, and says whether an op that has it requires it. */
enum {
    VXC_TAKES_OTHER = 1 << 0,
    VXC_TAKES_WEIGHTS = 1 << 1,    /* and bias */
    VXC_TAKES_STATISTICS = 1 << 2, /* mean and variance */
    VXC_TAKES_WINDOW = 1 << 3,     /* shape, transposed and output */
    VXC_TAKES_ACTIVATION = 1 << 4,
    VXC_TAKES_ALPHA = 1 << 5,
    VXC_TAKES_REDUCTION = 1 << 6,
    VXC_TAKES_COMBINATION = 1 << 7,
    VXC_TAKES_GROUPS = 1 << 8,  /* positive */
    VXC_TAKES_EPSILON = 1 << 9, /* finite, and at least 0 */
    VXC_TAKES_FUNCTION = 1 << 10,
    VXC_TAKES_CONSTANT = 1 << 11,
    VXC_TAKES_REVERSED = 1 << 12,
    VXC_TAKES_RANGE = 1 << 13, /* start and length */
    VXC_TAKES_K = 1 << 14,
    VXC_TAKES_EXTENT = 1 << 15,
    VXC_TAKES_FOLD = 1 << 16, /* and origin */
    VXC_TAKES_DECODER = 1 << 17
};

enum {
    VXC_NEEDS_SET = 1 << VXC_PER_VOXEL,
    VXC_NEEDS_POINTS = 1 << VXC_PER_POINT,
    VXC_NEEDS_GRID = 1 << VXC_DENSE
};

/* A node that joins a model. Every node and tensor that it names exists, but a tensor may have no data. */
typedef struct vxc_op_check {
    vxc_model *model;
    const vxc_node *node;
    const vxc_model_value *in, *other; /* `other` is NULL if the node has none */
    vxc_model_value out;               /* starts as *in */
    int64_t volume;                    /* the offsets of its kernel; starts as 0 */
    /* How far from an output row it reads `in`, in the input's voxels, or whether it may read any row. They
     * start as 0. */
    double behind[VXC_MAX_DIMS], ahead[VXC_MAX_DIMS];
    bool is_global;
} vxc_op_check;

/* Where a node reads and writes. Each number is one of the program's resources, or VXC_NONE. A set is as
 * in vxc_value. */
typedef struct vxc_op_route {
    vxc_program *program;
    const vxc_node *node;
    int32_t operand;   /* stands for the node `other`: it is equal for two nodes that read the same one */
    int32_t in, other; /* sets */
    int32_t out;       /* starts as `in` */
    int32_t map, other_map; /* for reading each input; they start as VXC_NONE */
} vxc_op_route;

/* What a node can become instead of a step of its own, provided that it has no map. */
typedef enum vxc_op_fusion {
    VXC_NOT_FUSED = 0,
    VXC_FUSED_AS_SCALE_BIAS, /* this and the next two are the parts of an epilogue */
    VXC_FUSED_AS_RESIDUAL,
    VXC_FUSED_AS_RELU,
    VXC_FUSED_AS_COLUMNS /* its inputs are computed side by side in its own buffer */
} vxc_op_fusion;

/* The loading of one step's parameters. */
typedef struct vxc_op_load {
    vxc_context *ctx;
    vxc_context *host; /* converts, and frees its tensors when the step is loaded */
    const vxc_model *model;
    const vxc_plan_options *options;
    int32_t dims;
    vxc_step *step;
} vxc_op_load;

/* One step of a frame. What the step lacks is NULL, or has no data. */
typedef struct vxc_op_run {
    vxc_context *ctx;
    const vxc_step *step;
    const vxc_coords *set;     /* the output's; NULL where all rows count */
    const vxc_coords *in_set;  /* likewise */
    vxc_set_state *in_stage;   /* the record of that set, on the device, for a fault in its rows */
    vxc_tensor points;         /* the features of the frame's points, for an op that `reads_points` */
    vxc_tensor in, other, out; /* `other` is the second operand, or an epilogue's residual */
    vxc_kmap *kmap;            /* this or the next is the route's `map` */
    vxc_rowmap *rowmap, *other_rowmap;
} vxc_op_run;

/* The making of a set that depends on features, just before its step runs. */
typedef struct vxc_op_make_set {
    const vxc_op_run *run; /* has the step's inputs and `other_rowmap`; for an op with no `run`, also `out` */
    const vxc_resource *set;
    vxc_coords *from;
    int64_t limit;    /* as the capacity of vxc_coords_options */
    vxc_tensor top_k; /* this stage's column of the frame's */
} vxc_op_make_set;

struct vxc_op_def {
    vxc_op op;
    const char *name; /* in a file; NULL ends a family */
    int since;        /* the first format version that has the op */

    unsigned keys;                               /* VXC_TAKES_ bits */
    unsigned (*more_keys)(const vxc_node *node); /* those that depend on the others' values */

    unsigned needs;    /* VXC_NEEDS_ bits, one of which its input must meet; 0 for any input */
    bool is_binary;    /* it reads the features of any `other`, and not just its set */
    bool reads_points; /* in place of its input's features */
    bool has_epilogue; /* it applies its step's scale, bias, residual and ReLU */

    /* Checks all that shapes and keys can show, and infers `out`. A plan repeats no check. */
    vxc_status (*check)(vxc_op_check *c);
    /* Checks the tensors' values, which a file gives only after the whole graph. */
    vxc_status (*check_values)(vxc_model *model, const vxc_node *node);

    /* Asks for sets and maps. Without it each row is computed from the same row of the input. */
    vxc_status (*route)(vxc_op_route *r);
    vxc_op_fusion (*fusion)(const vxc_node *node);

    /* Says whether the node can be a link of a chain, and if so fills all of *link but its tensors and map.
     */
    bool (*link)(const vxc_node *node, vxc_link *link);

    /* Brings the parameters of l->step->node to the device. */
    vxc_status (*load)(const vxc_op_load *l);
    /* For a node that is fused as a scale and bias or as a ReLU: puts it into the epilogue of l->step. */
    vxc_status (*fold)(const vxc_op_load *l, const vxc_node *node);
    vxc_status (*load_link)(const vxc_op_load *l, const vxc_node *node, vxc_link *link); /* its constants */

    /* For an op whose `route` asks for a VXC_SET_PRUNED or a VXC_SET_OF_BOXES. */
    vxc_status (*make_set)(const vxc_op_make_set *m, vxc_coords **out);
    /* This and the last queue their work. They must not wait, and must ask for the same memory whatever the
     * data. */
    vxc_status (*run)(const vxc_op_run *r);
};

/* The row of `op`, or NULL if that is no vxc_op. */
const vxc_op_def *vxc_op_find(vxc_op op);

/* The VXC_TAKES_ bits of the fields that this node uses. Its op is valid. */
unsigned vxc_node_keys(const vxc_node *node);

/* For `check`. The first requires that the tensor `name`, unless that is NULL, is [1, channels]. */
vxc_status vxc_op_check_vector(const vxc_op_check *c, const char *field, const char *name, int64_t channels);
vxc_status vxc_op_check_same_stride(const vxc_op_check *c); /* of `out` and `other` */
vxc_status vxc_op_check_target(const vxc_op_check *c);      /* `other` is on a set */
vxc_status vxc_op_check_operand(const vxc_op_check *c);     /* `other` can be read at the rows of `out` */
vxc_status vxc_op_put_on_grid(vxc_op_check *c, const int32_t *extent); /* sets the rows of `out` */

/* For `route`: all cells of a dense grid, `step` apart. With NULL that is 1, as in the set of a value. */
vxc_status vxc_op_request_grid(const vxc_op_route *r, const int32_t *extent, const int32_t *step,
                               int32_t *index);

/* For `route`: the set or map that comes from the sets `from` and `to`. Nodes that ask for equal ones share
 * them. `shape` may be NULL. */
vxc_status vxc_op_request(const vxc_op_route *r, vxc_resource_kind kind, int32_t from, int32_t to,
                          const vxc_kernel_shape *shape, int32_t *index);

/* For `route`: the map with which the rows of the set `from` read a value on `to`, or none if that is `from`.
 */
vxc_status vxc_op_request_operand(const vxc_op_route *r, int32_t from, int32_t to, int32_t *map);

/* A `route` that gives the node the map from its input's rows to their batch items. */
vxc_status vxc_op_route_by_batch(vxc_op_route *r);

/* For `load` and `fold`. The first gives the tensor `name` as doubles on the host, or with NULL a row of
 * `channels` times `fill`. The second narrows doubles onto the device, and refuses those that do not fit. The
 * third does both, or with NULL nothing. */
vxc_status vxc_op_read_doubles(const vxc_op_load *l, const char *name, int64_t channels, double fill,
                               vxc_tensor *out);
vxc_status vxc_op_upload(const vxc_op_load *l, const vxc_tensor *doubles, vxc_dtype dtype, vxc_tensor *out);
vxc_status vxc_op_load_tensor(const vxc_op_load *l, const char *name, vxc_dtype dtype, vxc_tensor *out);

/* The type of parameters that have a value for each channel. It is never one of 16 bits. */
static inline vxc_dtype vxc_op_vector_type(const vxc_op_load *l) {
    return l->options->dtype == VXC_F64 ? VXC_F64 : VXC_F32;
}

/* For `run`: a tensor as an optional argument of the engine. */
static inline const vxc_tensor *vxc_if_present(const vxc_tensor *tensor) {
    return tensor->data ? tensor : NULL;
}

#endif
