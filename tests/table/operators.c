#include "table/operators.h"

#include "table/box_entries.h"
#include "table/field_entries.h"
#include "table/item_maps.h"

/* Kernel maps. */

enum { SAME, STRIDED, EXPANDED, PADDED, CELLS, TRANSPOSED, GENERATIVE, NO_MAP };

typedef struct window_map {
    vxc_kmap *handle;
    row_space in, out;
    int64_t volume;
} window_map;

static vxc_kernel_shape shape_for(trial *t, int geometry) {
    vxc_kernel_shape shape =
        *CUBE(geometry == CELLS || geometry == GENERATIVE ? 2 : 3, geometry == SAME ? 1 : 2);
    if (geometry == CELLS) CALL(vxc_pool_window, &shape, 3);
    if (geometry != PADDED) return shape;
    shape.region = VXC_REGION_PADDED;
    for (int axis = 0; axis < 3; axis++) {
        shape.padding[axis] = 1;
        shape.extent[axis] = t->scene->side;
    }
    int32_t extent[3];
    CALL(vxc_kernel_output_extent, &shape, 3, extent);
    ck_assert_int_eq(extent[2], (t->scene->side + 1) / 2);
    return shape;
}

static window_map window_map_for(trial *t) {
    int geometry = t->geometry;
    if (geometry == NO_MAP) return (window_map){NULL, t->voxels, t->voxels, 1};
    vxc_kernel_shape shape = shape_for(t, geometry);
    vxc_coords *coarse = NULL, *fine = t->set;
    if (geometry == EXPANDED || geometry == PADDED)
        BUILD(coarse, vxc_coords_expand, fine, &shape, 0, &coarse);
    else
        BUILD(coarse, vxc_coords_stride, fine, shape.stride, 0, &coarse);
    if (geometry == GENERATIVE) BUILD(fine, vxc_coords_generate, coarse, &shape, 0, &fine);

    bool transposed = geometry == TRANSPOSED || geometry == GENERATIVE;
    window_map map = {.in = transposed ? rows_of(t, coarse) : t->voxels};
    map.out = rows_of(t, transposed ? fine : coarse);
    if (transposed)
        BUILD(map.handle, vxc_kmap_create_transposed, coarse, fine, &shape, &map.handle);
    else
        BUILD(map.handle, vxc_kmap_create, fine, coarse, &shape, &map.handle);
    map.volume = vxc_kmap_volume(map.handle);
    return map;
}

static void read_kernel_map(trial *t) {
    window_map map = window_map_for(t);
    const vxc_tensor *table = side_result(t, "the kernel map", map.out, map.volume, VXC_I32);
    FORWARD(vxc_kmap_read, map.handle, table);
    int64_t pairs = -1;
    CALL_FOR(FOR_THE_SCENE, vxc_kmap_count, map.handle, &pairs);
    ck_assert_int_ge(pairs, map.in.live);
    ck_assert_int_le(pairs, map.in.live * map.volume);
}

enum { PLAIN, GROUPED, CHANNELWISE, FILTERED };

static void layer(trial *t) {
    window_map map = window_map_for(t);
    vxc_conv_options options = variant_options();
    int64_t cin = t->channels * (t->mode == GROUPED ? 2 : 1), cout = cin * (t->mode == CHANNELWISE ? 1 : 2);
    if (t->mode == GROUPED) options.groups = 2;
    if (t->mode == CHANNELWISE && cin > 0) options.groups = cin;
    variable x = operand(t, "in", map.in, cin);
    variable w = operand(t, "weights", all_of(map.volume * cin / options.groups), cout);
    variable bias = operand(t, "bias", all_of(1), cout), y = result(t, map.out, cout);
    vxc_epilogue epilogue = {sizeof epilogue, NULL, bias.value, NULL, 0, 0};
    vxc_conv_gradients gradients = {sizeof gradients, x.grad, w.grad, bias.grad};
    if (!map.handle) {
        FORWARD(vxc_linear_forward, fx.ctx, t->set, x.value, w.value, &options, &epilogue, y.value);
        BACKWARD(vxc_linear_backward, fx.ctx, t->set, x.value, w.value, &options, y.grad, &gradients);
        return;
    }
    if (t->mode == FILTERED) {
        vxc_filter *filter = NULL;
        CALL(vxc_filter_create, fx.ctx, w.value, map.volume, &options, &filter);
        OWN(filter);
        FORWARD(vxc_filter_apply, fx.ctx, map.handle, x.value, filter, &epilogue, y.value);
    } else {
        FORWARD(vxc_conv_forward, fx.ctx, map.handle, x.value, w.value, &options, &epilogue, y.value);
    }
    BACKWARD(vxc_conv_backward, fx.ctx, map.handle, x.value, w.value, &options, y.grad, &gradients);
}

/* The scene's points are the rows, so most voxels have several. */
static void repeated_layer(trial *t) {
    window_map map = window_map_for(t);
    vxc_conv_options options = variant_options();
    vxc_rowmap *points = item_map_for(t, LOCATE).handle;
    vxc_rowmap *in = t->geometry == TRANSPOSED ? NULL : points, *out = t->geometry == STRIDED ? NULL : points;
    /* The table expects zeros of an empty set, and along one map a row with no voxel still reads itself. */
    if (t->geometry == SAME && !t->voxels.live) out = item_map_for(t, LOCATE).handle;
    int64_t cin = t->channels, cout = 2 * cin;
    variable x = operand(t, "in", in ? t->points : map.in, cin);
    variable w = operand(t, "weights", all_of(map.volume * cin), cout);
    variable bias = operand(t, "bias", all_of(1), cout), y = result(t, out ? t->points : map.out, cout);
    vxc_conv_gradients gradients = {sizeof gradients, x.grad, w.grad, bias.grad};
    FORWARD(vxc_conv_forward_repeated, fx.ctx, map.handle, in, out, x.value, w.value, &options, bias.value,
            y.value);
    BACKWARD(vxc_conv_backward_repeated, fx.ctx, map.handle, in, out, x.value, w.value, &options, y.grad,
             &gradients);
}

bool has_paths(const operator_entry *entry) { return entry->run == layer || entry->run == repeated_layer; }

static void pool(trial *t) {
    window_map map = window_map_for(t);
    variable x = operand(t, "in", map.in, t->channels), y = result(t, map.out, t->channels);
    FORWARD(vxc_pool_forward, fx.ctx, map.handle, t->mode, x.value, y.value);
    BACKWARD(vxc_pool_backward, fx.ctx, map.handle, t->mode, x.value, y.grad, x.grad);
}

/* Row maps. */

static void reduce(trial *t) {
    item_map map = item_map_for(t, t->geometry);
    variable x = operand(t, "in", map.items, t->channels), y = result(t, map.rows, t->channels);
    FORWARD(vxc_reduce, fx.ctx, map.handle, t->mode, x.value, y.value);
    BACKWARD(vxc_reduce_backward, fx.ctx, map.handle, t->mode, x.value, y.grad, x.grad);
}

static void gather(trial *t) {
    item_map map = item_map_for(t, t->geometry);
    variable x = operand(t, "in", map.rows, t->channels), y = result(t, map.items, t->channels);
    FORWARD(vxc_gather, fx.ctx, map.handle, x.value, y.value);
    BACKWARD(vxc_reduce, fx.ctx, map.handle, VXC_REDUCE_SUM, y.grad, x.grad);
}

static void split(trial *t) {
    vxc_rowmap *map = item_map_for(t, BATCH).handle;
    const vxc_tensor *items = side_result(t, "items", t->voxels, 1, VXC_I32);
    row_space bounds = {t->items.live + 1, t->items.live + 1, 1};
    const vxc_tensor *starts = side_result(t, "starts", bounds, 1, VXC_I32);
    FORWARD(vxc_rowmap_group, map, items, starts);
    if (!(t->entry->geometry & RAGGED)) return;
    const vxc_tensor *own = side_result(t, "the set's starts", bounds, 1, VXC_I32);
    FORWARD(vxc_ragged_starts, t->set, own);
    assert_same_bits("starts", own, starts);
}

enum { ONE_SET, BROADCAST, UNION };

static void combine(trial *t) {
    vxc_coords *set = t->set;
    item_map left = {NULL, t->voxels, t->voxels}, right = left;
    if (t->geometry == BROADCAST) right = item_map_for(t, BATCH);
    if (t->geometry == UNION) {
        vxc_coords *const both[] = {t->set, shifted_set(t)};
        BUILD(set, vxc_coords_union, both, 2, 0, &set);
        BUILD(left.handle, vxc_rowmap_match, set, both[0], &left.handle);
        BUILD(right.handle, vxc_rowmap_match, set, both[1], &right.handle);
        left.items = rows_of(t, set);
        right.rows = rows_of(t, both[1]);
    }
    variable x = operand(t, "a", left.rows, t->channels), z = operand(t, "b", right.rows, t->channels);
    variable y = result(t, left.items, t->channels * (t->mode == VXC_COMBINE_CONCATENATE ? 2 : 1));
    vxc_operand a = {x.value, left.handle}, b = {z.value, right.handle};
    FORWARD(vxc_combine, fx.ctx, set, t->mode, a, b, y.value);
    BACKWARD(vxc_combine_backward, fx.ctx, set, t->mode, a, b, y.grad, x.grad, z.grad);
}

/* The rest. */

static void activate(trial *t) {
    variable x = operand(t, "in", t->voxels, t->channels), y = result(t, t->voxels, t->channels);
    FORWARD(vxc_activation_forward, fx.ctx, t->set, t->mode, 0.3, x.value, y.value);
    BACKWARD(vxc_activation_backward, fx.ctx, t->set, t->mode, 0.3, x.value, y.grad, x.grad);
}

static const vxc_tensor *running_value(trial *t, const char *name, double start) {
    const vxc_tensor *tensor = side_result(t, name, all_of(1), t->channels, VXC_F64);
    store(tensor, filled(1, t->channels, start));
    return tensor;
}

enum { EVALUATION, TRAINING, FUSED, INSTANCE, GROUP, EACH_ROW };

static void normalize(trial *t) {
    variable x = operand(t, "in", t->voxels, t->channels),
             weight = operand(t, "weight", all_of(1), t->channels);
    variable bias = operand(t, "bias", all_of(1), t->channels);
    vxc_norm norm = {sizeof norm, weight.value, bias.value, 1e-5, t->mode != EVALUATION, 0.1, NULL, NULL};
    vxc_norm_gradients gradients = {sizeof gradients, x.grad, weight.grad, bias.grad};
    variable residual = t->mode == FUSED ? operand(t, "residual", t->voxels, t->channels) : (variable){0};
    vxc_norm_fusion fusion = {sizeof fusion, residual.value, 1, NULL};
    if (t->mode == FUSED)
        fusion.statistics = side_result(t, "the statistics", all_of(3), t->channels, VXC_F64);
    if (t->mode == EVALUATION || t->mode == TRAINING || t->mode == FUSED) {
        norm.running_mean = running_value(t, "the running mean", 0.25);
        norm.running_variance = running_value(t, "the running variance", 0.5);
    }
    variable y = result(t, t->voxels, t->channels);
    if (t->mode == INSTANCE) {
        vxc_rowmap *map = item_map_for(t, BATCH).handle;
        FORWARD(vxc_instance_norm_forward, fx.ctx, map, x.value, &norm, y.value);
        BACKWARD(vxc_instance_norm_backward, fx.ctx, map, x.value, &norm, y.grad, &gradients);
    } else if (t->mode == GROUP) {
        vxc_rowmap *map = item_map_for(t, BATCH).handle;
        int64_t groups = t->channels % 2 == 0 && t->channels > 2 ? 2 : 1;
        FORWARD(vxc_group_norm_forward, fx.ctx, map, groups, x.value, &norm, y.value);
        BACKWARD(vxc_group_norm_backward, fx.ctx, map, groups, x.value, &norm, y.grad, &gradients);
    } else if (t->mode == FUSED) {
        CALL(vxc_fused_batch_norm_forward, fx.ctx, t->set, x.value, &norm, &fusion, y.value);
        BACKWARD(vxc_fused_batch_norm_backward, fx.ctx, t->set, x.value, &norm, &fusion, y.value, y.grad,
                 &gradients, residual.grad);
    } else if (t->mode == EACH_ROW) {
        FORWARD(vxc_layer_norm_forward, fx.ctx, t->set, x.value, &norm, y.value);
        BACKWARD(vxc_layer_norm_backward, fx.ctx, t->set, x.value, &norm, y.grad, &gradients);
    } else {
        FORWARD(vxc_batch_norm_forward, fx.ctx, t->set, x.value, &norm, y.value);
        BACKWARD(vxc_batch_norm_backward, fx.ctx, t->set, x.value, &norm, y.grad, &gradients);
    }
}

enum { TO_DENSE, FROM_DENSE, TO_SPARSE };

static void dense(trial *t) {
    int32_t side = t->scene->side;
    vxc_dense_grid grid = {
        sizeof grid, t->scene->options.batch_size, {side, side, side}, {0}, VXC_EVERY_AXIS(1)};
    row_space planes = {grid.batch_size * t->channels, grid.batch_size * t->channels, t->channels};
    int64_t cells = side * side * side;
    if (t->mode == FROM_DENSE) {
        variable x = operand(t, "dense", planes, cells), y = result(t, t->voxels, t->channels);
        FORWARD(vxc_from_dense, fx.ctx, t->set, &grid, x.value, y.value);
        BACKWARD(vxc_to_dense, fx.ctx, t->set, &grid, y.grad, x.grad);
        return;
    }
    variable x = operand(t, "in", t->voxels, t->channels), y = result(t, planes, cells);
    FORWARD(vxc_to_dense, fx.ctx, t->set, &grid, x.value, y.value);
    BACKWARD(vxc_from_dense, fx.ctx, t->set, &grid, y.grad, x.grad);
    if (t->mode == TO_DENSE) return;
    vxc_coords *set = NULL;
    CALL(vxc_coords_from_dense, t->manager, &grid, y.value, 0, &set);
    OWN(set);
    ck_assert_int_eq(rows_of(t, set).live, t->channels ? t->voxels.live : 0);
}

/* A layer has no rows, so the scene's stand in for its output channels. */
static void import_weights(trial *t) {
    int64_t rows = 8 * t->channels, cout = t->voxels.live < 5 ? t->voxels.live : 5;
    const vxc_tensor *saved = constant(t, all_of(cout), rows), *out = result(t, all_of(rows), cout).value;
    FORWARD(vxc_weights_import, fx.ctx, t->mode, CUBE(2, 2), 3, saved, out);
}

static void free_tensor(void *tensor) { vxc_tensor_free(fx.ctx, tensor); }

/* To the host and back, and converted on the way. */
static void copy(trial *t) {
    row_space rows = all_of(t->voxels.live);
    const vxc_tensor *in = constant(t, rows, t->channels), *out = result(t, rows, t->channels).value;
    size_t size = (size_t)(rows.live * t->channels) * sizeof(float);
    void *host = size ? scratch(size) : NULL;
    vxc_tensor *staged = scratch(sizeof *staged);
    FORWARD(vxc_tensor_alloc, fx.ctx, rows.live, t->channels, VXC_F32, staged);
    defer(free_tensor, staged);
    ck_assert(!staged->data == !size && staged->rows == rows.live && staged->channels == t->channels);
    FORWARD(vxc_tensor_copy, fx.ctx, in, staged);
    FORWARD(vxc_tensor_download, fx.ctx, staged, host);
    FORWARD(vxc_tensor_upload, fx.ctx, host, staged);
    FORWARD(vxc_tensor_copy, fx.ctx, staged, out);
}

/* clang-format off */
#define EACH_REDUCTION(name, run, geometry)            \
    {name "_first", run, VXC_REDUCE_FIRST, geometry},  \
    {name "_sum", run, VXC_REDUCE_SUM, geometry},      \
    {name "_mean", run, VXC_REDUCE_MEAN, geometry},    \
    {name "_max", run, VXC_REDUCE_MAX, geometry}
#define EACH_COMBINATION(name, geometry)                          \
    {name "_add", combine, VXC_COMBINE_ADD, geometry},            \
    {name "_subtract", combine, VXC_COMBINE_SUBTRACT, geometry},  \
    {name "_multiply", combine, VXC_COMBINE_MULTIPLY, geometry},  \
    {name "_concatenate", combine, VXC_COMBINE_CONCATENATE, geometry}
/* clang-format on */

const operator_entry operators[] = {
    {"kernel_map", read_kernel_map, 0, STRIDED},
    {"conv", layer, PLAIN, SAME},
    {"conv_strided", layer, PLAIN, STRIDED},
    {"conv_expanded", layer, PLAIN, EXPANDED},
    {"conv_padded", layer, PLAIN, PADDED},
    {"conv_transposed", layer, PLAIN, TRANSPOSED},
    {"conv_generative", layer, PLAIN, GENERATIVE},
    {"conv_grouped", layer, GROUPED, SAME},
    {"conv_channelwise", layer, CHANNELWISE, STRIDED},
    {"conv_filter", layer, FILTERED, SAME},
    {"conv_repeated", repeated_layer, 0, SAME},
    {"conv_repeated_strided", repeated_layer, 0, STRIDED},
    {"conv_repeated_transposed", repeated_layer, 0, TRANSPOSED},
    {"linear", layer, PLAIN, NO_MAP},
    EACH_REDUCTION("pool", pool, STRIDED),
    {"pool_cells", pool, VXC_REDUCE_MEAN, CELLS},
    {"pool_transpose", pool, VXC_REDUCE_SUM, TRANSPOSED},
    EACH_REDUCTION("global_pool", reduce, BATCH),
    EACH_REDUCTION("voxelize", reduce, VOXELIZE),
    {"unique", reduce, VXC_REDUCE_MEAN, UNIQUE},
    {"scatter", reduce, VXC_REDUCE_SUM, INDEX},
    {"splat", reduce, VXC_REDUCE_SUM, SPLAT},
    {"broadcast_copy", gather, 0, BATCH},
    {"slice", gather, 0, VOXELIZE},
    {"locate", gather, 0, LOCATE},
    {"find", gather, 0, FIND},
    {"match", gather, 0, MATCH},
    {"prune", gather, 0, PRUNE},
    {"prune_all", gather, 0, PRUNE_ALL},
    {"interpolate", gather, 0, INTERPOLATE},
    {"split", split, 0, 0},
    EACH_COMBINATION("one_set", ONE_SET),
    EACH_COMBINATION("broadcast", BROADCAST),
    EACH_COMBINATION("union", UNION),
    {"relu", activate, VXC_ACTIVATION_RELU, 0},
    {"leaky_relu", activate, VXC_ACTIVATION_LEAKY_RELU, 0},
    {"elu", activate, VXC_ACTIVATION_ELU, 0},
    {"gelu", activate, VXC_ACTIVATION_GELU, 0},
    {"silu", activate, VXC_ACTIVATION_SILU, 0},
    {"sigmoid", activate, VXC_ACTIVATION_SIGMOID, 0},
    {"batch_norm_evaluation", normalize, EVALUATION, 0},
    {"batch_norm_training", normalize, TRAINING, 0},
    {"fused_batch_norm", normalize, FUSED, 0},
    {"instance_norm", normalize, INSTANCE, 0},
    {"group_norm", normalize, GROUP, 0},
    {"layer_norm", normalize, EACH_ROW, 0},
    {"ragged_linear", layer, PLAIN, RAGGED | NO_MAP},
    EACH_REDUCTION("ragged_reduce", reduce, RAGGED | BATCH),
    {"ragged_broadcast_copy", gather, 0, RAGGED | BATCH},
    {"ragged_prune", gather, 0, RAGGED | PRUNE},
    {"ragged_prune_all", gather, 0, RAGGED | PRUNE_ALL},
    {"ragged_split", split, 0, RAGGED},
    {"ragged_multiply", combine, VXC_COMBINE_MULTIPLY, RAGGED | ONE_SET},
    EACH_COMBINATION("ragged_broadcast", RAGGED | BROADCAST),
    {"ragged_sigmoid", activate, VXC_ACTIVATION_SIGMOID, RAGGED},
    {"ragged_batch_norm", normalize, TRAINING, RAGGED},
    {"ragged_instance_norm", normalize, INSTANCE, RAGGED},
    {"ragged_group_norm", normalize, GROUP, RAGGED},
    {"ragged_layer_norm", normalize, EACH_ROW, RAGGED},
    {"to_dense", dense, TO_DENSE, 0},
    {"from_dense", dense, FROM_DENSE, 0},
    {"to_sparse", dense, TO_SPARSE, 0},
    {"box_overlap", overlap_boxes, 0, 0},
    {"nms", suppress_boxes, 0, RAGGED},
    {"soft_nms", suppress_boxes, 1, RAGGED},
    {"decode_centers", decode_boxes, 0, 0},
    {"march_grid", march_rays, 0, 0},
    {"march_set", march_rays, 1, 0},
    {"ray_sum", scan_along_rays, VXC_SCAN_EXCLUSIVE_SUM, RAGGED},
    {"ray_product", scan_along_rays, VXC_SCAN_INCLUSIVE_PRODUCT, RAGGED},
    {"composite_alphas", composite_rays, 0, RAGGED},
    {"composite_densities", composite_rays, 1, RAGGED},
    {"ray_search", search_along_rays, 0, RAGGED},
    {"field_grid", run_field, GRID_FIELD, 0},
    {"field_fused", run_field, FUSED_FIELD, RAGGED},
    {"field_wide", run_field, WIDE_FIELD, 0},
    {"field_composite", run_field, COMPOSITE_FIELD, 0},
    {"field_residual", run_field, RESIDUAL_FIELD, 0},
    {"field_second_fused", differentiate_field, FUSED_FIELD, 0},
    {"field_second_composite", differentiate_field, COMPOSITE_FIELD, 0},
    {"field_total_variation", smooth_grid, GRID_FIELD, 0},
    {"field_trainer", train_field, 0, 0},
    {"import_spconv", import_weights, VXC_LAYOUT_SPCONV_KRSC, 0},
    {"import_spconv_native", import_weights, VXC_LAYOUT_SPCONV_RSKC, 0},
    {"import_spconv_1", import_weights, VXC_LAYOUT_SPCONV_RSCK, 0},
    {"import_torchsparse", import_weights, VXC_LAYOUT_TORCHSPARSE, 0},
    {"import_torch", import_weights, VXC_LAYOUT_TORCH, 0},
    {"copy", copy, 0, 0},
};

const int operator_count = COUNT(operators);
