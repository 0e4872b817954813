#include "net/model/schema.h"

#include "net/nodes/op.h"

/* The names of enums' values in a file. No switch has a default, so the compiler finds a missing value. */

static const char *name_of_vxc_activation(int value) {
    switch ((vxc_activation)value) {
    case VXC_ACTIVATION_RELU: return "relu";
    case VXC_ACTIVATION_LEAKY_RELU: return "leaky_relu";
    case VXC_ACTIVATION_ELU: return "elu";
    case VXC_ACTIVATION_GELU: return "gelu";
    case VXC_ACTIVATION_SILU: return "silu";
    case VXC_ACTIVATION_SIGMOID: return "sigmoid";
    }
    return NULL;
}

static const char *name_of_vxc_reduction(int value) {
    switch ((vxc_reduction)value) {
    case VXC_REDUCE_FIRST: return "first";
    case VXC_REDUCE_SUM: return "sum";
    case VXC_REDUCE_MEAN: return "mean";
    case VXC_REDUCE_MAX: return "max";
    }
    return NULL;
}

static const char *name_of_vxc_combination(int value) {
    switch ((vxc_combination)value) {
    case VXC_COMBINE_ADD: return "add";
    case VXC_COMBINE_SUBTRACT: return "subtract";
    case VXC_COMBINE_MULTIPLY: return "multiply";
    case VXC_COMBINE_CONCATENATE: return "concatenate";
    }
    return NULL;
}

static const char *name_of_vxc_output_rule(int value) {
    switch ((vxc_output_rule)value) {
    case VXC_OUTPUT_STRIDED: return "strided";
    case VXC_OUTPUT_REACHED: return "reached";
    case VXC_OUTPUT_TARGET: return "target";
    case VXC_OUTPUT_GRID: return "grid";
    }
    return NULL;
}

static const char *name_of_vxc_region(int value) {
    switch ((vxc_region)value) {
    case VXC_REGION_CUBE: return "cube";
    case VXC_REGION_CROSS: return "cross";
    case VXC_REGION_LIST: return "list";
    case VXC_REGION_PADDED: return "padded";
    }
    return NULL;
}

static const char *name_of_vxc_grid_precision(int value) {
    switch ((vxc_grid_precision)value) {
    case VXC_PRECISION_F64: return "float64";
    case VXC_PRECISION_F32: return "float32";
    case VXC_PRECISION_F64_THEN_F32: return "float64_then_float32";
    case VXC_PRECISION_OF_POINTS: return "points";
    case VXC_PRECISION_OF_POINTS_THEN_F32: return "points_then_float32";
    }
    return NULL;
}

static const char *name_of_vxc_grid_scaling(int value) {
    switch ((vxc_grid_scaling)value) {
    case VXC_SCALING_DIVIDE: return "divide";
    case VXC_SCALING_MULTIPLY: return "multiply";
    case VXC_SCALING_MULTIPLY_F32: return "multiply_float32";
    }
    return NULL;
}

static const char *name_of_vxc_output_rows(int value) {
    switch ((vxc_output_rows)value) {
    case VXC_PER_POINT: return "points";
    case VXC_PER_VOXEL: return "voxels";
    case VXC_PER_BATCH_ITEM: return "batch_items";
    case VXC_DENSE: return "dense";
    case VXC_PER_BOX: return "boxes";
    }
    return NULL;
}

static const char *name_of_vxc_box_kind(int value) {
    switch ((vxc_box_kind)value) {
    case VXC_BOX_UPRIGHT: return "upright";
    case VXC_BOX_ROTATED: return "rotated";
    case VXC_BOX_3D: return "3d";
    case VXC_BOX_GROUND: return "ground";
    case VXC_BOX_CENTER: return "center";
    }
    return NULL;
}

static const char *name_of_vxc_function(int value) {
#define NAME_CASE(function, name, kind)                                                                      \
    case VXC_FUNCTION_##function: return name;
    switch ((vxc_function)value) { VXC_EACH_FUNCTION(NAME_CASE) }
    return NULL;
}

static const char *name_of_vxc_op(int value) {
    const vxc_op_def *def = vxc_op_find((vxc_op)value);
    return def ? def->name : NULL;
}

bool vxc_is_reduction(vxc_reduction reduction) { return name_of_vxc_reduction((int)reduction) != NULL; }

#define MEMBER(record, member, kind)                                                                         \
    .name = #member, .type = VXC_KEY_##kind, .offset = offsetof(record, member)
#define CHOICE(record, member, type)                                                                         \
    MEMBER(record, member, CHOICE), .choice = name_of_##type, .enum_name = #type
#define NESTED(key) .name = (key), .type = VXC_KEY_NESTED

enum { SINCE_2 = 1 };

static unsigned keys_of_version(int version) { return version >= 2 ? SINCE_2 : 0; }

bool vxc_model_is_strided(const vxc_model *model) {
    for (int a = 0; a < model->input.dims; a++)
        if (model->input.tensor_stride[a] != 1) return true;
    return false;
}

int vxc_model_version(const vxc_model *model) {
    const bool newer = model->grid.precision != VXC_PRECISION_F64 ||
                       model->grid.scaling != VXC_SCALING_DIVIDE || model->has_own_axes ||
                       model->input.unit != 0 || model->feature_ranges || vxc_model_is_strided(model) ||
                       model->outputs.count || model->input.max_points_per_voxel || model->input.max_voxels ||
                       model->class_codes || model->input.ground_cell != 0;
    int version = newer ? 2 : 1;
    for (int64_t i = 0; i < model->nodes.count; i++) {
        const vxc_model_node *ours = model->nodes.items[i];
        version = (int)vxc_max(version, vxc_op_find(ours->node.op)->since);
    }
    return version;
}

vxc_schema vxc_graph_schema(int version) {
    static const vxc_key keys[] = {{NESTED("version"), .required = true},
                                   {NESTED("input"), .required = true},
                                   {NESTED("classes")},
                                   {NESTED("class_codes"), .needs = SINCE_2},
                                   {NESTED("nodes"), .required = true},
                                   {NESTED("outputs"), .needs = SINCE_2},
                                   {0}};
    return (vxc_schema){.keys = keys, .uses = keys_of_version(version)};
}

vxc_schema vxc_input_schema(int version) {
    static const vxc_model_input defaults = VXC_MODEL_INPUT_INIT;
    static const vxc_key keys[] = {{MEMBER(vxc_model_input, dims, INT32)},
                                   {CHOICE(vxc_model_input, reduction, vxc_reduction)},
                                   {MEMBER(vxc_model_input, unit, REAL), .needs = SINCE_2},
                                   {MEMBER(vxc_model_input, max_points_per_voxel, INT64), .needs = SINCE_2},
                                   {MEMBER(vxc_model_input, max_voxels, INT64), .needs = SINCE_2},
                                   {MEMBER(vxc_model_input, ground_cell, REAL), .needs = SINCE_2},
                                   {NESTED("grid"), .required = true},
                                   {NESTED("axes"), .needs = SINCE_2},
                                   {NESTED("tensor_stride"), .needs = SINCE_2},
                                   {NESTED("features"), .required = true},
                                   {NESTED("feature_scales")},
                                   {NESTED("feature_ranges"), .needs = SINCE_2},
                                   {0}};
    return (vxc_schema){.keys = keys, .defaults = &defaults, .uses = keys_of_version(version)};
}

vxc_schema vxc_grid_schema(int32_t dims, int version) {
    static const vxc_voxel_grid defaults = VXC_VOXEL_GRID_INIT(1);
    static const vxc_key keys[] = {{MEMBER(vxc_voxel_grid, size, REAL), .per_axis = true, .required = true},
                                   {MEMBER(vxc_voxel_grid, origin, REAL), .per_axis = true},
                                   {MEMBER(vxc_voxel_grid, lower, BOUND), .per_axis = true},
                                   {MEMBER(vxc_voxel_grid, upper, BOUND), .per_axis = true},
                                   {CHOICE(vxc_voxel_grid, precision, vxc_grid_precision), .needs = SINCE_2},
                                   {CHOICE(vxc_voxel_grid, scaling, vxc_grid_scaling), .needs = SINCE_2},
                                   {0}};
    return (vxc_schema){keys, &defaults, dims, keys_of_version(version)};
}

vxc_schema vxc_output_schema(const vxc_model_output *output, int32_t dims) {
    enum { DENSE = 1 };
    static const vxc_model_output defaults = VXC_MODEL_OUTPUT_INIT(NULL, NULL, VXC_PER_POINT);
    static const vxc_key keys[] = {
        {MEMBER(vxc_model_output, name, TEXT), .required = true},
        {MEMBER(vxc_model_output, node, TEXT), .required = true},
        {CHOICE(vxc_model_output, rows, vxc_output_rows), .required = true},
        {MEMBER(vxc_model_output, extent, INT32), .per_axis = true, .needs = DENSE, .required = true},
        {MEMBER(vxc_model_output, origin, INT32), .per_axis = true, .needs = DENSE},
        {0}};
    return (vxc_schema){keys, &defaults, dims, output->rows == VXC_DENSE ? DENSE : 0};
}

vxc_schema vxc_node_schema(const vxc_node *node, int32_t dims) {
    static const vxc_node defaults = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
    static const vxc_key keys[] = {
        {MEMBER(vxc_node, name, TEXT), .required = true},
        {CHOICE(vxc_node, op, vxc_op), .required = true},
        {MEMBER(vxc_node, input, TEXT), .required = true},
        {MEMBER(vxc_node, other, TEXT), .needs = VXC_TAKES_OTHER, .required = true},
        {MEMBER(vxc_node, weights, TEXT), .needs = VXC_TAKES_WEIGHTS},
        {MEMBER(vxc_node, bias, TEXT), .needs = VXC_TAKES_WEIGHTS},
        {MEMBER(vxc_node, mean, TEXT), .needs = VXC_TAKES_STATISTICS, .required = true},
        {MEMBER(vxc_node, variance, TEXT), .needs = VXC_TAKES_STATISTICS, .required = true},
        {MEMBER(vxc_node, epsilon, REAL), .needs = VXC_TAKES_EPSILON},
        {CHOICE(vxc_node, activation, vxc_activation), .needs = VXC_TAKES_ACTIVATION, .required = true},
        {MEMBER(vxc_node, alpha, REAL), .needs = VXC_TAKES_ALPHA, .required = true},
        {CHOICE(vxc_node, reduction, vxc_reduction), .needs = VXC_TAKES_REDUCTION, .required = true},
        {CHOICE(vxc_node, combination, vxc_combination), .needs = VXC_TAKES_COMBINATION, .required = true},
        {CHOICE(vxc_node, function, vxc_function), .needs = VXC_TAKES_FUNCTION, .required = true},
        {MEMBER(vxc_node, constant, TEXT), .needs = VXC_TAKES_CONSTANT, .required = true},
        {MEMBER(vxc_node, reversed, FLAG), .needs = VXC_TAKES_REVERSED},
        {MEMBER(vxc_node, start, INT64), .needs = VXC_TAKES_RANGE},
        {MEMBER(vxc_node, length, INT64), .needs = VXC_TAKES_RANGE, .required = true},
        {MEMBER(vxc_node, k, INT64), .needs = VXC_TAKES_K},
        {MEMBER(vxc_node, groups, INT64), .needs = VXC_TAKES_GROUPS},
        {MEMBER(vxc_node, transposed, FLAG), .needs = VXC_TAKES_WINDOW},
        {CHOICE(vxc_node, output, vxc_output_rule), .needs = VXC_TAKES_WINDOW},
        {MEMBER(vxc_node, extent, INT32), .per_axis = true, .needs = VXC_TAKES_EXTENT, .required = true},
        {MEMBER(vxc_node, origin, INT32), .per_axis = true, .needs = VXC_TAKES_FOLD},
        {MEMBER(vxc_node, fold, FLAG), .per_axis = true, .needs = VXC_TAKES_FOLD},
        {NESTED("kernel"), .needs = VXC_TAKES_WINDOW, .required = true},
        {NESTED("decoder"), .needs = VXC_TAKES_DECODER, .required = true},
        {0}};
    return (vxc_schema){keys, &defaults, dims, vxc_node_keys(node)};
}

vxc_schema vxc_decoder_schema(int32_t heads) {
    static const vxc_center_decoder defaults = VXC_CENTER_DECODER_INIT;
    static const vxc_key keys[] = {
        {MEMBER(vxc_center_decoder, heads, INT32)},
        {MEMBER(vxc_center_decoder, classes, INT32), .per_axis = true, .of = "heads", .required = true},
        {MEMBER(vxc_center_decoder, threshold, REAL), .per_axis = true, .of = "heads", .required = true},
        {CHOICE(vxc_center_decoder, kind, vxc_box_kind)},
        {MEMBER(vxc_center_decoder, by_class, FLAG)},
        {MEMBER(vxc_center_decoder, sine_first, FLAG)},
        {MEMBER(vxc_center_decoder, x_first, FLAG)},
        {MEMBER(vxc_center_decoder, cell_size, REAL), .per_axis = true, .length = 2, .required = true},
        {MEMBER(vxc_center_decoder, origin, REAL), .per_axis = true, .length = 2},
        {MEMBER(vxc_center_decoder, lower, BOUND), .per_axis = true, .length = 3},
        {MEMBER(vxc_center_decoder, upper, BOUND), .per_axis = true, .length = 3},
        {MEMBER(vxc_center_decoder, min_score, REAL), .required = true},
        {MEMBER(vxc_center_decoder, max_candidates, INT64), .required = true},
        {MEMBER(vxc_center_decoder, max_kept, INT64), .required = true},
        {0}};
    return (vxc_schema){keys, &defaults, heads, 0};
}

vxc_schema vxc_kernel_schema(const vxc_kernel_shape *shape, int32_t dims) {
    enum { SIZED = 1, LISTED = 2, PADDED = 4 };
    static const vxc_kernel_shape defaults = VXC_KERNEL_SHAPE_INIT(1, 1);
    static const vxc_key keys[] = {
        {CHOICE(vxc_kernel_shape, region, vxc_region)},
        {MEMBER(vxc_kernel_shape, size, INT32), .per_axis = true, .needs = SIZED, .required = true},
        {MEMBER(vxc_kernel_shape, stride, INT32), .per_axis = true},
        {MEMBER(vxc_kernel_shape, dilation, INT32), .per_axis = true},
        {MEMBER(vxc_kernel_shape, padding, INT32), .per_axis = true, .needs = PADDED},
        {MEMBER(vxc_kernel_shape, extent, INT32), .per_axis = true, .needs = PADDED},
        {NESTED("offsets"), .needs = LISTED, .required = true},
        {0}};
    unsigned uses = shape->region == VXC_REGION_LIST ? LISTED : SIZED;
    if (shape->region == VXC_REGION_PADDED) uses |= PADDED;
    return (vxc_schema){keys, &defaults, dims, uses};
}
