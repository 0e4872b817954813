#include "sequences/network.h"

#include "support/functions.h"

/* A result is rounded when it is stored, and again as a term of the next sum. The constant covers the
 * spacing of fp16's subnormal numbers. */
static estimate stored(estimate result) {
    for (int64_t i = 0; i < result.value.rows * result.value.cols; i++)
        result.scale.values[i] += 2 * fabs(result.value.values[i]) + 1e-4;
    return result;
}

static links by_batch_item(oracle_set set) {
    return reversed(links_of(columns(set.rows, 0, 1), (matrix){0}, set.batch_size));
}

static node_result run_window(const known_node *known, const node_result *results) {
    const vxc_node *node = &known->node;
    node_result in = results[known->input], out = results[known->other];
    vxc_kernel_shape shape =
        node->op == VXC_OP_POOL ? pooling_window(known->shape, dims_of(in.set)) : known->shape;
    if (node->output == VXC_OUTPUT_STRIDED) out.set = oracle_stride(in.set, shape.stride);
    if (node->output == VXC_OUTPUT_REACHED)
        out.set = (node->transposed ? oracle_generate : oracle_expand)(in.set, &shape);
    matrix sources = oracle_kmap(in.set, out.set.rows, &shape, node->transposed);
    if (node->op == VXC_OP_POOL)
        out.features =
            reduce_links(links_of(sources, (matrix){0}, in.set.rows.rows), node->reduction, in.features);
    else
        out.features = affine(convolve(sources, in.features, known->parameters[WEIGHTS], node->groups),
                              (matrix){0}, known->parameters[BIAS]);
    return out;
}

static node_result run_combination(const live_model *model, const known_node *known,
                                   const node_result *results) {
    const int sides[] = {known->input, known->other};
    const bool on_set[] = {model->nodes[sides[0]].set >= 0, model->nodes[sides[1]].set >= 0};
    node_result out = results[sides[!on_set[0]]];
    if (on_set[0] && on_set[1])
        out.set.rows = oracle_unique(stacked(out.set.rows, results[sides[1]].set.rows), NULL);
    estimate operands[2];
    for (int side = 0; side < 2; side++) {
        const node_result *from = &results[sides[side]];
        operands[side] =
            known->set < 0
                ? from->features
                : take_rows_of(from->features, on_set[side] ? oracle_find(from->set.rows, out.set.rows)
                                                            : columns(out.set.rows, 0, 1));
    }
    out.features = combined(known->node.combination, operands[0], operands[1]);
    return out;
}

/* Neither function widens an error. */
static estimate run_function(const vxc_node *node, estimate in, matrix constant) {
    const matrix second = node->function == VXC_FUNCTION_ABS ? (matrix){0} : constant;
    return (estimate){expected_elementwise(node, in.value, second), columns(in.scale, 0, in.scale.cols)};
}

static node_result run_node(const live_model *model, const known_node *known, const node_result *results) {
    const vxc_node *node = &known->node;
    const matrix *parameters = known->parameters;
    node_result out = results[known->input];
    estimate in = out.features;
    int64_t rows = in.value.rows;
    switch (node->op) {
    case VXC_OP_CONV:
    case VXC_OP_POOL: return run_window(known, results);
    case VXC_OP_COMBINE: return run_combination(model, known, results);
    case VXC_OP_LINEAR:
        out.features =
            affine(convolve(counting_rows(rows), in, parameters[WEIGHTS], 1), (matrix){0}, parameters[BIAS]);
        break;
    case VXC_OP_BATCH_NORM:
    case VXC_OP_INSTANCE_NORM:
        out.features =
            normalise(node->op == VXC_OP_BATCH_NORM
                          ? given_statistics(rows, parameters[MEAN], parameters[VARIANCE], node->epsilon)
                          : statistics_of(in, columns(out.set.rows, 0, 1), out.set.batch_size, node->epsilon),
                      in, parameters[WEIGHTS], parameters[BIAS]);
        break;
    case VXC_OP_ACTIVATION: out.features = activate(node->activation, node->alpha, in); break;
    case VXC_OP_ELEMENTWISE: out.features = run_function(node, in, parameters[WEIGHTS]); break;
    case VXC_OP_NARROW:
        out.features = (estimate){columns(in.value, node->start, node->length),
                                  columns(in.scale, node->start, node->length)};
        break;
    default: out.features = reduce_links(by_batch_item(out.set), node->reduction, in);
    }
    return out;
}

void run_network(const live_model *model, int node_count, const drawn_points *cloud, matrix features,
                 int32_t batch_size, node_result *results) {
    const int32_t *stride = model->nodes[0].stride;
    oracle_voxels voxels =
        oracle_voxelize(cloud->points, cloud->batch, model->space.dims, &model->grid, stride);
    links points = reversed(links_of(voxels.map, (matrix){0}, voxels.rows.rows));
    results[0] = (node_result){{voxels.rows, batch_size, VXC_EVERY_AXIS(1)},
                               stored(reduce_links(points, model->reduction, estimate_of(features)))};
    /* The oracle cannot go on from rows that are outside the batch. */
    bool sound = !faults_of(results[0].set, 0, NULL);
    for (int i = 1; i <= node_count; i++) {
        results[i] = sound ? run_node(model, &model->nodes[i], results) : results[0];
        stored(results[i].features);
    }
}
