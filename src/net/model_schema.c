#include "net/model_schema.h"

/* Defines a function that gives the names of an enum's values, which are listed in order. */
#define CHOICES(function, ...)                                                                               \
    static const char *function(int value) {                                                                 \
        static const char *const names[] = {__VA_ARGS__, NULL};                                              \
        return names[value];                                                                                 \
    }

CHOICES(activation_name, "relu", "leaky_relu", "elu", "gelu", "silu", "sigmoid")
CHOICES(reduction_name, "first", "sum", "mean", "max")
CHOICES(combination_name, "add", "subtract", "multiply", "concatenate")
CHOICES(output_name, "strided", "reached", "target")
CHOICES(region_name, "cube", "cross", "list", "padded")

static const char *op_name(int value) { return value <= VXC_OP_COMBINE ? vxc_op_name((vxc_op)value) : NULL; }

#define MEMBER(record, member, kind)                                                                         \
    .name = #member, .type = VXC_KEY_##kind, .offset = offsetof(record, member)
#define NESTED(key) .name = (key), .type = VXC_KEY_NESTED

vxc_schema vxc_graph_schema(void) {
    static const vxc_key keys[] = {{NESTED("version"), .required = true},
                                   {NESTED("input"), .required = true},
                                   {NESTED("classes")},
                                   {NESTED("nodes"), .required = true},
                                   {0}};
    return (vxc_schema){.keys = keys};
}

vxc_schema vxc_input_schema(void) {
    static const vxc_model_input defaults = VXC_MODEL_INPUT_INIT;
    static const vxc_key keys[] = {{MEMBER(vxc_model_input, dims, INT32)},
                                   {MEMBER(vxc_model_input, reduction, CHOICE), .choice = reduction_name},
                                   {NESTED("grid"), .required = true},
                                   {NESTED("features"), .required = true},
                                   {NESTED("feature_scales")},
                                   {0}};
    return (vxc_schema){.keys = keys, .defaults = &defaults};
}

vxc_schema vxc_grid_schema(int32_t dims) {
    static const vxc_voxel_grid defaults = VXC_VOXEL_GRID_INIT(1);
    static const vxc_key keys[] = {{MEMBER(vxc_voxel_grid, size, REAL), .per_axis = true, .required = true},
                                   {MEMBER(vxc_voxel_grid, origin, REAL), .per_axis = true},
                                   {MEMBER(vxc_voxel_grid, lower, BOUND), .per_axis = true},
                                   {MEMBER(vxc_voxel_grid, upper, BOUND), .per_axis = true},
                                   {0}};
    return (vxc_schema){.keys = keys, .defaults = &defaults, .dims = dims};
}

vxc_schema vxc_node_schema(const vxc_node *node) {
    static const vxc_node defaults = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
    static const vxc_key keys[] = {
        {MEMBER(vxc_node, name, TEXT), .required = true},
        {MEMBER(vxc_node, op, CHOICE), .required = true, .choice = op_name},
        {MEMBER(vxc_node, input, TEXT), .required = true},
        {MEMBER(vxc_node, other, TEXT), .needs = VXC_FIELD_OTHER, .required = true},
        {MEMBER(vxc_node, weights, TEXT), .needs = VXC_FIELD_WEIGHTS},
        {MEMBER(vxc_node, bias, TEXT), .needs = VXC_FIELD_WEIGHTS},
        {MEMBER(vxc_node, mean, TEXT), .needs = VXC_FIELD_STATISTICS, .required = true},
        {MEMBER(vxc_node, variance, TEXT), .needs = VXC_FIELD_STATISTICS, .required = true},
        {MEMBER(vxc_node, epsilon, REAL), .needs = VXC_FIELD_EPSILON},
        {MEMBER(vxc_node, activation, CHOICE), .needs = VXC_FIELD_ACTIVATION, .required = true,
         .choice = activation_name},
        {MEMBER(vxc_node, alpha, REAL), .needs = VXC_FIELD_ALPHA, .required = true},
        {MEMBER(vxc_node, reduction, CHOICE), .needs = VXC_FIELD_REDUCTION, .required = true,
         .choice = reduction_name},
        {MEMBER(vxc_node, combination, CHOICE), .needs = VXC_FIELD_COMBINATION, .required = true,
         .choice = combination_name},
        {MEMBER(vxc_node, groups, INT64), .needs = VXC_FIELD_GROUPS},
        {MEMBER(vxc_node, transposed, FLAG), .needs = VXC_FIELD_WINDOW},
        {MEMBER(vxc_node, output, CHOICE), .needs = VXC_FIELD_WINDOW, .choice = output_name},
        {NESTED("kernel"), .needs = VXC_FIELD_WINDOW, .required = true},
        {0}};
    return (vxc_schema){.keys = keys, .defaults = &defaults, .uses = vxc_node_fields(node)};
}

vxc_schema vxc_kernel_schema(const vxc_kernel_shape *shape, int32_t dims) {
    enum { SIZED = 1, LISTED = 2, PADDED = 4 };
    static const vxc_kernel_shape defaults = VXC_KERNEL_SHAPE_INIT(1, 1);
    static const vxc_key keys[] = {
        {MEMBER(vxc_kernel_shape, region, CHOICE), .choice = region_name},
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
