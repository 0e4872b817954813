/* A model compiled for a plan: the steps of a frame, and the sets, maps and buffers that they use. Everything
 * is referred to by its index, with VXC_NONE for nothing. */
#ifndef VXC_NET_PLAN_PROGRAM_H
#define VXC_NET_PLAN_PROGRAM_H

#include "core/status.h"
#include "ops/plan_support.h"
#include "voxconv/runtime.h"

enum {
    VXC_NONE = -1,
    VXC_POINTS = -2, /* in the place of a set: the frame's points */
    VXC_VOXELS = 0,  /* this and the next are the first two resources, which are made together */
    VXC_POINT_MAP = 1
};

typedef struct vxc_op_def vxc_op_def; /* see nodes/op.h */

typedef enum vxc_resource_kind {
    VXC_SET_VOXELIZED,
    VXC_SET_SPLATTED,
    VXC_SET_PRUNED,   /* this and the next are made by the first step that writes to them */
    VXC_SET_OF_BOXES, /* ragged rows */
    VXC_SET_GRID,     /* all cells of shape.extent, shape.stride apart; it is no stage */
    VXC_SET_STRIDED,
    VXC_SET_EXPANDED,
    VXC_SET_GENERATED,
    VXC_SET_UNION,
    VXC_MAP_FORWARD,
    VXC_MAP_TRANSPOSED,
    VXC_ROWS_BY_BATCH, /* from the points, it has VXC_POINT_MAP as its `to` */
    VXC_ROWS_BY_MATCH,
    VXC_ROWS_BY_LOCATION,
    VXC_ROWS_BY_CORNERS,
    VXC_ROWS_OF_KEPT_POINTS, /* sends each point that was not dropped to itself; `to` is VXC_POINT_MAP */
    VXC_BUFFER               /* with the rows of `from` */
} vxc_resource_kind;

/* A resource during a frame. Only the member for its kind is set. */
typedef struct vxc_handles {
    vxc_coords *set;
    vxc_kmap *kmap;
    vxc_rowmap *rowmap;
    vxc_tensor buffer;
} vxc_handles;

/* A frame makes it in its wave, or else when it is first needed, and releases it after its last use. Grids
 * and the maps between them are fixed: they are made once, with the plan. */
typedef struct vxc_resource {
    vxc_resource_kind kind;
    int32_t from, to;       /* sets */
    vxc_kernel_shape shape; /* owns its offsets */
    int64_t channels;
    int32_t selector; /* this and the next tell pruned sets apart */
    int64_t k;
    int64_t item_rows;           /* the most boxes of a batch item */
    int32_t stage;               /* of a set, and else VXC_NONE */
    int32_t first_use, last_use; /* steps; the number of steps for the outputs */
    int32_t wave;                /* the step that its wave comes before, or VXC_NONE */
    int32_t ready;               /* the first step that a wave with it could come before */
    bool is_fixed, is_live;
    vxc_handles live;
} vxc_resource;

/* The result of a node, with the input first: some columns of a buffer. */
typedef struct vxc_value {
    int32_t set; /* or VXC_POINTS, or VXC_NONE for a row for each batch item */
    int64_t channels;
    int32_t buffer;
    int64_t column;
} vxc_value;

/* The nodes that a step has taken into its epilogue, each as 1 + its index. */
typedef struct vxc_fusion {
    int32_t scale_bias, relu;
} vxc_fusion;

/* A node of a chain. */
typedef struct vxc_step_link {
    int32_t node;    /* 1 + its index */
    vxc_value other; /* its second operand, if that has a buffer */
    int32_t other_map;
    vxc_link link; /* owns its constants */
} vxc_step_link;

typedef struct vxc_step {
    const vxc_op_def *def;
    vxc_node node;            /* of its pointers only `name`, which it owns, outlives the compilation */
    bool is_copy;             /* of `in` to `out`, for a concatenation */
    vxc_value in, other, out; /* `other` is an operand or a residual if it has a buffer */
    int32_t map, other_map;
    vxc_fusion fused;
    int32_t link_count; /* if not 0, the step runs these in place of its node */
    vxc_step_link *links;
    vxc_filter *filter;
    vxc_tensor scale, bias, mean, variance; /* on the device; no data if absent */
    bool relu;
    double negative_slope;
    vxc_center_decoder decoder;
} vxc_step;

typedef struct vxc_stage {
    char *name;
    int64_t limit; /* from the options */
    int64_t capacity;
    int32_t top_k_column; /* of the frame's top_k, or VXC_NONE */
} vxc_stage;

typedef struct vxc_output {
    vxc_model_output described; /* of its pointers only `name`, which it owns, outlives the compilation */
    vxc_value value;
    int32_t map; /* from the points to its rows; none for batch items */
} vxc_output;

typedef struct vxc_program {
    int32_t dims, batch_size;
    vxc_resource *resources;
    vxc_step *steps;
    vxc_stage *stages;
    vxc_output *outputs;
    int32_t resource_count, step_count, stage_count, output_count, top_k_count;
    vxc_value input;
    bool reads_points;
} vxc_program;

/* Fills all but the batch size and the steps' weights. Free *program, which starts as {0}, after a failure
 * too. */
vxc_status vxc_compile(const vxc_model *model, vxc_program *program);

/* Folds, converts and packs the steps' weights onto the device. */
vxc_status vxc_load_weights(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                            vxc_program *program);

void vxc_program_free(vxc_context *ctx, vxc_program *program);

/* For the compiler: the resource like `wanted`, added if there is none. A new set is a stage called `name`.
 */
vxc_status vxc_intern_resource(vxc_program *program, vxc_resource wanted, const char *name, int32_t *index);

vxc_status vxc_add_stage(vxc_program *program, const char *name);

/* The number of offsets of a shape that the model has checked. */
int64_t vxc_shape_volume(const vxc_kernel_shape *shape, int32_t dims);

/* The cells of a grid, in which an axis of 0 is folded. It stops at 2^32. */
int64_t vxc_cell_count(const int32_t *extent);

/* The grid of that extent and origin, with the set's batch size and with its tensor stride as the step. */
vxc_status vxc_grid_around(const vxc_coords *set, const int32_t *extent, const int32_t *origin,
                           vxc_dense_grid *grid);

static inline bool vxc_needs_features(const vxc_resource *set) {
    return set->kind == VXC_SET_PRUNED || set->kind == VXC_SET_OF_BOXES;
}

/* Refuses stages that grow past VXC_MAX_ROWS, before the ones that lead there take any time or memory. It
 * needs the limits and the capacity of stage 0, and leaves lower bounds as the other capacities. */
vxc_status vxc_check_growth(vxc_program *program);

/* Sets every resource's first and last use. */
void vxc_find_lifetimes(vxc_program *program);

/* The most rows of a set, or of the points; 0 for anything else. */
int64_t vxc_capacity_of(const vxc_program *program, int32_t set);

/* For a GPU: gives sets and maps their waves. It needs the capacities of vxc_check_growth(). */
void vxc_plan_waves(vxc_program *program, vxc_dtype dtype);

#endif
