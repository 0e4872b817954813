#include "support/stepwise.h"

#include <string.h>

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

static step_value new_value(const stepwise *run, const vxc_node *node, vxc_coords *set) {
    return (step_value){node->name, set, output(rows_of(run, set), node->channels, run->dtype)};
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

static vxc_operand operand_on(vxc_coords *set, step_value value) {
    vxc_operand operand = {value.features, NULL};
    if (value.set == set) return operand;
    if (value.set)
        MAKE(operand.map, vxc_rowmap_match(set, value.set, &operand.map));
    else
        operand.map = batch_map(set);
    return operand;
}

static step_value run_combine(const stepwise *run, const vxc_node *node, step_value a) {
    step_value b = stepwise_value(run, node->other);
    vxc_coords *set = a.set ? a.set : b.set;
    if (a.set && b.set && a.set != b.set)
        MAKE(set, vxc_coords_union((vxc_coords *[]){a.set, b.set}, 2, 0, &set));
    step_value out = new_value(run, node, set);
    OK(vxc_combine(fx.ctx, set, node->combination, operand_on(set, a), operand_on(set, b), out.features));
    return out;
}

static step_value run_node(const stepwise *run, const vxc_node *node) {
    step_value in = stepwise_value(run, node->input);
    if (node->op == VXC_OP_COMBINE) return run_combine(run, node, in);
    vxc_coords *set = node->op == VXC_OP_GLOBAL_POOL ? NULL : in.set;
    vxc_kmap *map = node->shape ? window_map(run, node, in.set, &set) : NULL;
    step_value out = new_value(run, node, set);
    switch (node->op) {
    case VXC_OP_CONV:
    case VXC_OP_LINEAR: run_layer(run, node, map, in, out); break;
    case VXC_OP_BATCH_NORM:
    case VXC_OP_GROUP_NORM:
    case VXC_OP_LAYER_NORM:
    case VXC_OP_INSTANCE_NORM: run_norm(run, node, in, out); break;
    case VXC_OP_ACTIVATION:
        OK(vxc_activation_forward(fx.ctx, set, node->activation, node->alpha, in.features, out.features));
        break;
    case VXC_OP_POOL: OK(vxc_pool_forward(fx.ctx, map, node->reduction, in.features, out.features)); break;
    case VXC_OP_GLOBAL_POOL:
        OK(vxc_reduce(fx.ctx, batch_map(in.set), node->reduction, in.features, out.features));
        break;
    case VXC_OP_COMBINE: break; /* above */
    }
    return out;
}

static step_value voxelize(const stepwise *run, matrix features) {
    vxc_manager *manager = NULL;
    MAKE(manager, vxc_manager_create(fx.ctx, run->input.dims, &manager));
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.batch_size = run->batch_size;
    vxc_coords *set = NULL;
    vxc_rowmap *map = NULL;
    MAKE(set, vxc_voxelize(manager, run->points, run->batch, run->input.grid, &options, &set, &map));
    OWN(map);
    step_value value = {"input", set, output(rows_of(run, set), run->input.feature_count, run->dtype)};
    OK(vxc_reduce(fx.ctx, map, run->input.reduction, input(features, run->dtype), value.features));
    return value;
}

stepwise run_stepwise(const vxc_model *model, matrix points, matrix features, matrix batch,
                      int32_t batch_size, vxc_dtype dtype) {
    int64_t nodes = vxc_model_node_count(model);
    stepwise run = {.model = model,
                    .input = VXC_MODEL_INPUT_INIT,
                    .points = input(points, VXC_F64),
                    .batch = batch.cols ? input(batch, VXC_I32) : NULL,
                    .batch_size = batch_size,
                    .dtype = dtype,
                    .values = scratch((size_t)(1 + nodes) * sizeof(step_value))};
    OK(vxc_model_get_input(model, &run.input));
    run.values[0] = voxelize(&run, features);
    for (run.count = 1; run.count <= nodes; run.count++) {
        vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
        OK(vxc_model_get_node(model, run.count - 1, &node));
        note(NOTE_LAYER, "node %s", node.name);
        run.values[run.count] = run_node(&run, &node);
    }
    note(NOTE_LAYER, "%s", "");
    return run;
}

matrix stepwise_voxels(const stepwise *run, step_value value) {
    const vxc_tensor *rows = output(rows_of(run, value.set), 1 + run->input.dims, VXC_I32);
    OK(vxc_coords_read(value.set, rows));
    return fetch(rows);
}

matrix stepwise_output(const stepwise *run) {
    step_value last = stepwise_value(run, NULL);
    if (!last.set) return fetch(last.features);
    vxc_rowmap *map = NULL;
    MAKE(map, vxc_rowmap_locate(run->points, run->batch, run->input.grid, last.set, &map));
    const vxc_tensor *out = output(run->points->rows, last.features->channels, run->dtype);
    OK(vxc_gather(fx.ctx, map, last.features, out));
    return fetch(out);
}
