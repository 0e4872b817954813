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

/* The features of `from`, whose node has `from_set`, with a row for each of `rows`. */
static estimate operand_on(oracle_set rows, int from_set, const node_result *from) {
    if (from_set == PER_POINT) return from->features;
    return take_rows_of(from->features,
                        from_set >= 0 ? oracle_find(from->set.rows, rows.rows) : columns(rows.rows, 0, 1));
}

static node_result run_combination(const live_model *model, const known_node *known,
                                   const node_result *results) {
    const int sides[] = {known->input, known->other};
    const int sets[] = {model->nodes[sides[0]].set, model->nodes[sides[1]].set};
    node_result out = results[sides[sets[0] == PER_BATCH_ITEM]];
    if (sets[0] >= 0 && sets[1] >= 0)
        out.set.rows = oracle_unique(stacked(out.set.rows, results[sides[1]].set.rows), NULL);
    estimate operands[2];
    for (int side = 0; side < 2; side++)
        operands[side] = known->set == PER_BATCH_ITEM
                             ? results[sides[side]].features
                             : operand_on(out.set, sets[side], &results[sides[side]]);
    out.features = combined(known->node.combination, operands[0], operands[1]);
    return out;
}

/* Neither function widens an error. */
static estimate run_function(const vxc_node *node, estimate in, matrix constant) {
    const matrix second = node->function == VXC_FUNCTION_ABS ? (matrix){0} : constant;
    return (estimate){expected_elementwise(node, in.value, second), columns(in.scale, 0, in.scale.cols)};
}

/* None of the functions has a slope above 2 in any channel. */
static estimate run_along_channels(const vxc_node *node, estimate in) {
    const matrix value = expected_along_channels(node, in.value);
    estimate out = {value, filled(value.rows, value.cols, 1)};
    for (int64_t i = 0; i < value.rows * value.cols; i++)
        for (int64_t c = 0; c < in.scale.cols; c++)
            out.scale.values[i] += 2 * row_of(in.scale, i / value.cols)[c];
    return out;
}

static statistics statistics_for(const known_node *known, node_result in) {
    const vxc_node *node = &known->node;
    const int64_t rows = in.features.value.rows;
    if (node->op == VXC_OP_BATCH_NORM)
        return given_statistics(rows, known->parameters[MEAN], known->parameters[VARIANCE], node->epsilon);
    if (node->op == VXC_OP_LAYER_NORM)
        return merged_in_groups(statistics_of(in.features, counting_rows(rows), rows, node->epsilon), 1);
    const statistics by =
        statistics_of(in.features, columns(in.set.rows, 0, 1), in.set.batch_size, node->epsilon);
    return node->op == VXC_OP_GROUP_NORM ? merged_in_groups(by, node->groups) : by;
}

static node_result run_pruning(const live_model *model, const known_node *known, vxc_dtype dtype,
                               const node_result *results) {
    node_result out = results[known->input];
    const matrix scores = operand_on(out.set, model->nodes[known->other].set, &results[known->other]).value;
    if (dtype != VXC_F64) rounded(rounded(scores, VXC_F32), dtype);
    const matrix mask = expected_mask(known->node.k, scores, columns(out.set.rows, 0, 1));
    matrix kept = zeros(mask.rows, 1);
    kept.rows = 0;
    for (int64_t r = 0; r < mask.rows; r++)
        if (mask.values[r] != 0) kept.values[kept.rows++] = (double)r;
    out.set.rows = take_rows_of(estimate_of(out.set.rows), kept).value;
    out.features = take_rows_of(out.features, kept);
    return out;
}

/* From the voxels of `set` to the points, by the corners around those. */
static links from_corners(const drawn_points *cloud, oracle_set set) {
    matrix weights;
    const matrix found = oracle_find(set.rows, corners_of(cloud, set, 1 << dims_of(set), &weights));
    return links_of((matrix){weights.rows, weights.cols, found.values}, weights, set.rows.rows);
}

static matrix voxels_of(const drawn_points *cloud, oracle_set set) {
    matrix weights;
    return oracle_find(set.rows, corners_of(cloud, set, 1, &weights));
}

matrix places_of_points(const known_node *known, const drawn_points *cloud, oracle_set set) {
    if (known->set != PER_POINT) return voxels_of(cloud, set);
    const matrix places = counting_rows(set.rows.rows);
    for (int64_t r = 0; r < places.rows; r++)
        if (row_of(set.rows, r)[0] < 0) places.values[r] = -1;
    return places;
}

static node_result run_with_points(const known_node *known, const network_input *frame,
                                   const node_result *results) {
    const node_result in = results[known->input], other = results[known->other];
    const drawn_points *cloud = frame->cloud;
    node_result out = results[0];
    out.set.rows = take_rows_of(estimate_of(out.set.rows), voxels_of(cloud, out.set)).value;
    const matrix own = voxels_of(cloud, results[0].set);
    for (int64_t r = 0; r < own.rows; r++)
        if (own.values[r] < 0) row_of(out.set.rows, r)[0] = -1;
    matrix weights;
    switch (known->node.op) {
    case VXC_OP_POINTS:
        out.features = take_rows_of(estimate_of(frame->features), places_of_points(known, cloud, out.set));
        return out;
    case VXC_OP_SLICE: return (node_result){out.set, take_rows_of(in.features, voxels_of(cloud, in.set))};
    case VXC_OP_VOXELIZE:
        return (node_result){other.set, reduce_links(reversed(links_of(voxels_of(cloud, other.set),
                                                                       (matrix){0}, other.set.rows.rows)),
                                                     known->node.reduction, in.features)};
    case VXC_OP_SPLAT:
        out.set.rows = distinct_corners(corners_of(cloud, out.set, 1 << dims_of(out.set), &weights));
        return (node_result){
            out.set, reduce_links(reversed(from_corners(cloud, out.set)), VXC_REDUCE_SUM, in.features)};
    default: break;
    }
    if (!known->node.other)
        return (node_result){out.set, reduce_links(from_corners(cloud, in.set), VXC_REDUCE_SUM, in.features)};
    const drawn_points voxels = {columns(other.set.rows, 1, dims_of(other.set)),
                                 columns(other.set.rows, 0, 1), VXC_F64, VXC_VOXEL_GRID_INIT(1), true};
    return (node_result){other.set, reduce_links(from_corners(&voxels, in.set), VXC_REDUCE_SUM, in.features)};
}

static node_result run_node(const live_model *model, const known_node *known, const network_input *frame,
                            const node_result *results) {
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
    case VXC_OP_GROUP_NORM:
    case VXC_OP_LAYER_NORM:
        out.features = normalise(statistics_for(known, out), in, parameters[WEIGHTS], parameters[BIAS]);
        break;
    case VXC_OP_ALONG_CHANNELS: out.features = run_along_channels(node, in); break;
    case VXC_OP_PRUNE: return run_pruning(model, known, frame->dtype, results);
    case VXC_OP_POINTS:
    case VXC_OP_VOXELIZE:
    case VXC_OP_SLICE:
    case VXC_OP_INTERPOLATE:
    case VXC_OP_SPLAT: return run_with_points(known, frame, results);
    case VXC_OP_ACTIVATION: out.features = activate(node->activation, node->alpha, in); break;
    case VXC_OP_ELEMENTWISE: out.features = run_function(node, in, parameters[WEIGHTS]); break;
    case VXC_OP_NARROW:
        out.features = (estimate){columns(in.value, node->start, node->length),
                                  columns(in.scale, node->start, node->length)};
        break;
    case VXC_OP_DENSE:
    case VXC_OP_CENTER_BOXES: fail_sequence("no step draws a dense grid");
    case VXC_OP_GLOBAL_POOL: out.features = reduce_links(by_batch_item(out.set), node->reduction, in);
    }
    return out;
}

void run_network(const live_model *model, int node_count, const network_input *frame, node_result *results) {
    const drawn_points *cloud = frame->cloud;
    const int32_t *stride = model->nodes[0].stride;
    oracle_voxels voxels =
        oracle_voxelize(cloud->points, cloud->batch, model->space.dims, &model->grid, stride);
    links points = reversed(links_of(voxels.map, (matrix){0}, voxels.rows.rows));
    results[0] = (node_result){{voxels.rows, frame->batch_size, VXC_EVERY_AXIS(1)},
                               stored(reduce_links(points, model->reduction, estimate_of(frame->features)))};
    /* The oracle cannot go on from rows that are outside the batch. */
    bool sound = !faults_of(results[0].set, 0, NULL);
    for (int i = 1; i <= node_count; i++) {
        results[i] = sound ? run_node(model, &model->nodes[i], frame, results) : results[0];
        stored(results[i].features);
    }
}
