#include "support/stepwise.h"

#include <string.h>

#include "support/functions.h"

void release_model(void *model) { vxc_model_release(model); }

step_value stepwise_value(const stepwise *run, const char *name) {
    int64_t i = run->count - 1;
    while (name && i > 0 && strcmp(run->values[i].name, name) != 0) i--;
    ck_assert_msg(!name || strcmp(run->values[i].name, name) == 0, "the model has no node %s", name);
    return run->values[i];
}

static int64_t rows_of(const stepwise *run, vxc_coords *set) {
    int64_t rows = run->batch_size;
    if (set) OK(vxc_coords_count(set, &rows));
    return rows;
}

static const step_value on_points = {.on_points = true}, on_items = {0};

static step_value on_set(vxc_coords *set) { return (step_value){.set = set}; }

/* Room for that many channels on the rows of `like`. */
static step_value new_value(const stepwise *run, int64_t channels, step_value like) {
    like.features = output(like.on_points ? run->points->rows : rows_of(run, like.set), channels, run->dtype);
    return like;
}

/* NULL for no name. */
static const vxc_tensor *parameter(const stepwise *run, const char *name, vxc_dtype dtype) {
    if (!name) return NULL;
    vxc_tensor stored;
    OK(vxc_model_get_tensor(run->model, name, &stored));
    matrix m = zeros(stored.rows, stored.channels);
    for (int64_t i = 0; i < m.rows * m.cols; i++)
        m.values[i] =
            decode((const char *)stored.data + (size_t)i * vxc_dtype_size(stored.dtype), stored.dtype);
    return input(m, dtype);
}

static vxc_rowmap *batch_map(vxc_coords *set) {
    vxc_rowmap *map = NULL;
    MAKE(map, vxc_rowmap_batch(set, &map));
    return map;
}

static vxc_rowmap *map_to_items(const stepwise *run, step_value value) {
    if (value.set) return batch_map(value.set);
    vxc_rowmap *map = NULL;
    MAKE(map, vxc_rowmap_create(fx.ctx, input(run->items, VXC_I32), run->batch_size, &map));
    return map;
}

static vxc_rowmap *map_of_points(const stepwise *run, vxc_coords *set, bool corners) {
    vxc_rowmap *map = NULL;
    MAKE(map, (corners ? vxc_rowmap_interpolate : vxc_rowmap_locate)(run->points, run->batch, run->input.grid,
                                                                     set, &map));
    return map;
}

static vxc_kmap *window_map(const stepwise *run, const vxc_node *node, vxc_coords *in, vxc_coords **out) {
    vxc_kernel_shape shape = *node->shape;
    if (node->op == VXC_OP_POOL) OK(vxc_pool_window(&shape, run->input.dims));
    if (node->output == VXC_OUTPUT_TARGET)
        *out = stepwise_value(run, node->other).set;
    else if (node->output == VXC_OUTPUT_STRIDED)
        MAKE(*out, vxc_coords_stride(in, shape.stride, 0, out));
    else
        MAKE(*out, (node->transposed ? vxc_coords_generate : vxc_coords_expand)(in, &shape, 0, out));
    vxc_kmap *map = NULL;
    MAKE(map, (node->transposed ? vxc_kmap_create_transposed : vxc_kmap_create)(in, *out, &shape, &map));
    return map;
}

static void run_layer(const stepwise *run, const vxc_node *node, vxc_kmap *map, step_value in,
                      step_value out) {
    const vxc_tensor *weights = parameter(run, node->weights, run->dtype);
    vxc_conv_options options = VXC_CONV_OPTIONS_INIT;
    options.groups = node->groups;
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    epilogue.bias = parameter(run, node->bias, VXC_F64);
    if (map)
        OK(vxc_conv_forward(fx.ctx, map, in.features, weights, &options, &epilogue, out.features));
    else
        OK(vxc_linear_forward(fx.ctx, in.set, in.features, weights, &options, &epilogue, out.features));
}

static void run_norm(const stepwise *run, const vxc_node *node, step_value in, step_value out) {
    vxc_norm norm = VXC_NORM_INIT;
    norm.weight = parameter(run, node->weights, VXC_F64);
    norm.bias = parameter(run, node->bias, VXC_F64);
    norm.running_mean = parameter(run, node->mean, VXC_F64);
    norm.running_variance = parameter(run, node->variance, VXC_F64);
    norm.epsilon = node->epsilon;
    if (node->op == VXC_OP_BATCH_NORM)
        OK(vxc_batch_norm_forward(fx.ctx, in.set, in.features, &norm, out.features));
    else if (node->op == VXC_OP_LAYER_NORM)
        OK(vxc_layer_norm_forward(fx.ctx, in.set, in.features, &norm, out.features));
    else if (node->op == VXC_OP_GROUP_NORM)
        OK(vxc_group_norm_forward(fx.ctx, batch_map(in.set), node->groups, in.features, &norm, out.features));
    else
        OK(vxc_instance_norm_forward(fx.ctx, batch_map(in.set), in.features, &norm, out.features));
}

static vxc_operand operand_on(const stepwise *run, step_value rows, step_value value) {
    vxc_operand operand = {value.features, NULL};
    if (value.set == rows.set && value.on_points == rows.on_points) return operand;
    if (value.set)
        MAKE(operand.map, vxc_rowmap_match(rows.set, value.set, &operand.map));
    else
        operand.map = map_to_items(run, rows);
    return operand;
}

static step_value gathered(const stepwise *run, vxc_operand operand, step_value rows) {
    step_value out = new_value(run, operand.features->channels, rows);
    OK(operand.map ? vxc_gather(fx.ctx, operand.map, operand.features, out.features)
                   : vxc_tensor_copy(fx.ctx, operand.features, out.features));
    return out;
}

static step_value reduced(const stepwise *run, vxc_rowmap *map, vxc_reduction reduction, step_value in,
                          step_value rows) {
    step_value out = new_value(run, in.features->channels, rows);
    OK(vxc_reduce(fx.ctx, map, reduction, in.features, out.features));
    return out;
}

static step_value run_combine(const stepwise *run, const vxc_node *node, step_value a) {
    step_value b = stepwise_value(run, node->other), rows = a.set || a.on_points ? a : b;
    if (a.set && b.set && a.set != b.set)
        MAKE(rows.set, vxc_coords_union((vxc_coords *[]){a.set, b.set}, 2, 0, &rows.set));
    step_value out = new_value(run, node->channels, rows);
    OK(vxc_combine(fx.ctx, rows.set, node->combination, operand_on(run, rows, a), operand_on(run, rows, b),
                   out.features));
    return out;
}

/* The node's `other` at the rows of `in`, or its constant, or no columns. */
static matrix second_operand(const stepwise *run, const vxc_node *node, step_value in) {
    if (node->other)
        return fetch(gathered(run, operand_on(run, in, stepwise_value(run, node->other)), in).features);
    return node->constant ? fetch(parameter(run, node->constant, VXC_F64)) : (matrix){0};
}

static step_value computed(const stepwise *run, matrix values, step_value rows) {
    rows.features = input(values, run->dtype);
    return rows;
}

static step_value run_prune(const stepwise *run, const vxc_node *node, step_value in) {
    matrix mask =
        expected_mask(node->k, second_operand(run, node, in), columns(stepwise_voxels(run, in), 0, 1));
    vxc_coords *set = NULL;
    MAKE(set, vxc_coords_prune(in.set, input(mask, VXC_U8), 0, &set, NULL));
    return gathered(run, operand_on(run, on_set(set), in), on_set(set));
}

static step_value run_interpolate(const stepwise *run, const vxc_node *node, step_value in) {
    if (!node->other)
        return gathered(run, (vxc_operand){in.features, map_of_points(run, in.set, true)}, on_points);
    step_value target = stepwise_value(run, node->other);
    matrix voxels = stepwise_voxels(run, target);
    vxc_rowmap *map = NULL;
    MAKE(map, vxc_rowmap_interpolate(input(columns(voxels, 1, run->input.dims), VXC_F64),
                                     input(columns(voxels, 0, 1), VXC_I32), NULL, in.set, &map));
    return gathered(run, (vxc_operand){in.features, map}, target);
}

static vxc_coords_options options_of(const stepwise *run) {
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.batch_size = run->batch_size;
    return options;
}

static step_value run_splat(const stepwise *run, step_value in) {
    const vxc_coords_options options = options_of(run);
    vxc_coords *set = NULL;
    vxc_rowmap *map = NULL;
    MAKE(set, vxc_coords_splat(run->manager, run->points, run->batch, run->input.grid, &options, &set, &map));
    OWN(map);
    return reduced(run, map, VXC_REDUCE_SUM, in, on_set(set));
}

static step_value run_node(const stepwise *run, const vxc_node *node) {
    step_value in = stepwise_value(run, node->input), rows = in;
    vxc_kmap *map = node->shape ? window_map(run, node, in.set, &rows.set) : NULL;
    step_value out = new_value(run, node->channels, rows);
    switch (node->op) {
    case VXC_OP_CONV:
    case VXC_OP_LINEAR: run_layer(run, node, map, in, out); break;
    case VXC_OP_BATCH_NORM:
    case VXC_OP_GROUP_NORM:
    case VXC_OP_LAYER_NORM:
    case VXC_OP_INSTANCE_NORM: run_norm(run, node, in, out); break;
    case VXC_OP_ACTIVATION:
        OK(vxc_activation_forward(fx.ctx, in.set, node->activation, node->alpha, in.features, out.features));
        break;
    case VXC_OP_POOL: OK(vxc_pool_forward(fx.ctx, map, node->reduction, in.features, out.features)); break;
    case VXC_OP_GLOBAL_POOL: return reduced(run, map_to_items(run, in), node->reduction, in, on_items);
    case VXC_OP_COMBINE: return run_combine(run, node, in);
    case VXC_OP_ELEMENTWISE:
        return computed(run, expected_elementwise(node, fetch(in.features), second_operand(run, node, in)),
                        in);
    case VXC_OP_ALONG_CHANNELS: return computed(run, expected_along_channels(node, fetch(in.features)), in);
    case VXC_OP_NARROW: return computed(run, columns(fetch(in.features), node->start, node->length), in);
    case VXC_OP_PRUNE: return run_prune(run, node, in);
    case VXC_OP_POINTS: return computed(run, fetch(run->features), on_points);
    case VXC_OP_VOXELIZE:
        rows = stepwise_value(run, node->other);
        return reduced(run, map_of_points(run, rows.set, false), node->reduction, in, rows);
    case VXC_OP_SLICE:
        return gathered(run, (vxc_operand){in.features, map_of_points(run, in.set, false)}, on_points);
    case VXC_OP_INTERPOLATE: return run_interpolate(run, node, in);
    case VXC_OP_SPLAT: return run_splat(run, in);
    case VXC_OP_DENSE:
    case VXC_OP_CENTER_BOXES: ck_abort_msg("a dense grid has no public operators");
    }
    return out;
}

static step_value voxelize(stepwise *run) {
    MAKE(run->manager, vxc_manager_create(fx.ctx, run->input.dims, &run->manager));
    vxc_coords_options options = options_of(run);
    memcpy(options.tensor_stride, run->input.tensor_stride, (size_t)run->input.dims * sizeof(int32_t));
    vxc_coords *set = NULL;
    vxc_rowmap *map = NULL;
    MAKE(set, vxc_voxelize(run->manager, run->points, run->batch, run->input.grid, &options, &set, &map));
    OWN(map);
    const vxc_tensor *targets = output(run->points->rows, 1, VXC_I32);
    OK(vxc_rowmap_read(map, targets));
    run->items = fetch(targets);
    matrix batch = run->batch ? fetch(run->batch) : zeros(run->items.rows, 1);
    for (int64_t i = 0; i < batch.rows; i++)
        if (run->items.values[i] >= 0) run->items.values[i] = batch.values[i];
    return reduced(run, map, run->input.reduction, (step_value){.features = run->features}, on_set(set));
}

stepwise run_stepwise(const vxc_model *model, matrix points, matrix features, matrix batch,
                      int32_t batch_size, vxc_dtype dtype) {
    int64_t nodes = vxc_model_node_count(model);
    stepwise run = {.model = model,
                    .input = VXC_MODEL_INPUT_INIT,
                    .points = input(points, VXC_F64),
                    .features = input(features, dtype),
                    .batch = batch.cols ? input(batch, VXC_I32) : NULL,
                    .batch_size = batch_size,
                    .dtype = dtype,
                    .values = scratch((size_t)(1 + nodes) * sizeof(step_value))};
    OK(vxc_model_get_input(model, &run.input));
    run.values[0] = voxelize(&run);
    run.values[0].name = "input";
    for (run.count = 1; run.count <= nodes; run.count++) {
        vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
        OK(vxc_model_get_node(model, run.count - 1, &node));
        note(NOTE_LAYER, "node %s", node.name);
        run.values[run.count] = run_node(&run, &node);
        run.values[run.count].name = node.name;
    }
    note(NOTE_LAYER, "%s", "");
    return run;
}

matrix stepwise_voxels(const stepwise *run, step_value value) {
    const vxc_tensor *rows = output(rows_of(run, value.set), 1 + run->input.dims, VXC_I32);
    OK(vxc_coords_read(value.set, rows));
    return fetch(rows);
}

matrix stepwise_rows(const stepwise *run, step_value value) {
    if (value.set)
        return fetch(
            gathered(run, (vxc_operand){value.features, map_of_points(run, value.set, false)}, on_points)
                .features);
    matrix rows = fetch(value.features);
    for (int64_t i = 0; value.on_points && i < rows.rows; i++)
        if (run->items.values[i] < 0) memset(row_of(rows, i), 0, (size_t)rows.cols * sizeof(double));
    return rows;
}

matrix stepwise_output(const stepwise *run) { return stepwise_rows(run, stepwise_value(run, NULL)); }
