/* MinkowskiEngine's results and gradients for the operators that run along a row map. */
#include <stdlib.h>
#include <string.h>

#include "support/recorded.h"
#include "support/rowmaps.h"

#define RECORDED(op) TEST_EACH(op, ON_BOTH, recorded_count(#op), recorded_name(#op, item))

static void assert_matches(const char *what, matrix got, matrix expected) {
    assert_near_largest(what, got, expected, 1e-5);
}

static bool has_mode(const vxc_safetensors *file, const char *mode) {
    return strcmp(recorded_text(file, "mode"), mode) == 0;
}

static vxc_reduction reduction_of(const vxc_safetensors *file) {
    if (has_mode(file, "avg") || has_mode(file, "average")) return VXC_REDUCE_MEAN;
    if (has_mode(file, "sum")) return VXC_REDUCE_SUM;
    if (has_mode(file, "max")) return VXC_REDUCE_MAX;
    ck_assert_str_eq(recorded_text(file, "mode"), "first");
    return VXC_REDUCE_FIRST;
}

static twin_set input_set(vxc_safetensors *file) {
    return make_set(NULL, recorded_set(file, "in_coords", "tensor_stride"));
}

static point_cloud cloud_of(vxc_safetensors *file, const char *name) {
    static const vxc_voxel_grid unit = VXC_VOXEL_GRID_INIT(1);
    matrix rows = recorded_matrix(file, name);
    return (point_cloud){columns(rows, 1, rows.cols - 1), columns(rows, 0, 1), VXC_F32, &unit};
}

/* In the order of `set`, or as recorded for NULL. */
static matrix output_of(vxc_safetensors *file, const twin_set *set, const char *name) {
    return set ? recorded_output(file, *set, name) : recorded_matrix(file, name);
}

static void check_gather(vxc_safetensors *file, twin_rowmap map, const twin_set *out) {
    assert_matches("out_feats", gather_along(map, recorded_matrix(file, "in_feats"), VXC_F32),
                   output_of(file, out, "out_feats"));
    assert_matches("grad_in", reduce_along(map, VXC_REDUCE_SUM, output_of(file, out, "grad_out"), VXC_F32),
                   recorded_matrix(file, "grad_in"));
}

static void check_reduce(vxc_safetensors *file, twin_rowmap map, vxc_reduction reduction, matrix out,
                         matrix grad_out) {
    matrix in = recorded_matrix(file, "in_feats");
    assert_matches("out_feats", reduce_along(map, reduction, in, VXC_F32), out);
    assert_matches("grad_in", reduce_backward_along(map, reduction, in, grad_out, VXC_F32),
                   recorded_matrix(file, "grad_in"));
}

static void check_onto_set(vxc_safetensors *file, twin_rowmap map, vxc_reduction reduction, twin_set set) {
    check_reduce(file, map, reduction, recorded_output(file, set, "out_feats"),
                 recorded_output(file, set, "grad_out"));
}

/* A row for every batch item, with zeros for those that the recorded coordinates lack. */
static matrix per_item(vxc_safetensors *file, const char *coords, const char *name, int64_t items) {
    return oracle_reduce(columns(recorded_matrix(file, coords), 0, 1), items, VXC_REDUCE_FIRST,
                         recorded_matrix(file, name));
}

RECORDED(global_pool) {
    vxc_safetensors *file = open_recorded("global_pool", item);
    twin_rowmap map = rowmap_by_batch(input_set(file));
    check_reduce(file, map, reduction_of(file), per_item(file, "out_coords", "out_feats", map.rows),
                 per_item(file, "out_coords", "grad_out", map.rows));
}

RECORDED(broadcast) {
    vxc_safetensors *file = open_recorded("broadcast", item);
    twin_set set = input_set(file);
    twin_rowmap map = rowmap_by_batch(set);
    matrix global = per_item(file, "global_coords", "global_feats", map.rows);
    matrix grad_out = recorded_output(file, set, "grad_out");
    combine_results got;
    if (has_mode(file, "copy")) {
        got.out = gather_along(map, global, VXC_F32);
        got.grads[1] = reduce_along(map, VXC_REDUCE_SUM, grad_out, VXC_F32);
    } else {
        vxc_combination how = has_mode(file, "mul") ? VXC_COMBINE_MULTIPLY : VXC_COMBINE_CONCATENATE;
        combine_operand operands[] = {{recorded_matrix(file, "in_feats"), NULL}, {global, &map}};
        got = combine_along(&set, has_mode(file, "add") ? VXC_COMBINE_ADD : how, operands, grad_out, VXC_F32);
        assert_matches("grad_in", got.grads[0], recorded_matrix(file, "grad_in"));
    }
    assert_matches("out_feats", got.out, recorded_output(file, set, "out_feats"));
    assert_matches("grad_global", got.grads[1], per_item(file, "global_coords", "grad_global", map.rows));
}

RECORDED(prune) {
    vxc_safetensors *file = open_recorded("prune", item);
    matrix mask = recorded_matrix(file, "mask");
    twin_rowmap map;
    twin_set pruned = make_pruned_set(input_set(file), (matrix){mask.rows * mask.cols, 1, mask.values}, &map);
    check_gather(file, map, &pruned);
}

RECORDED(union) {
    vxc_safetensors *file = open_recorded("union", item);
    int count = (int)strtol(recorded_text(file, "num_inputs"), NULL, 10);
    twin_set *sets = scratch((size_t)count * sizeof *sets);
    for (int i = 0; i < count; i++)
        sets[i] = make_set(sets[0].manager, recorded_set(file, text("in_coords_%d", i), "tensor_stride"));
    twin_set all = make_union_set(sets, count);
    matrix grad_out = recorded_output(file, all, "grad_out"), sum = zeros(grad_out.rows, grad_out.cols);
    for (int i = 0; i < count; i++) {
        twin_rowmap map = rowmap_by_match(all, sets[i]);
        combine_operand operands[] = {{sum, NULL}, {recorded_matrix(file, text("in_feats_%d", i)), &map}};
        combine_results got = combine_along(&all, VXC_COMBINE_ADD, operands, grad_out, VXC_F32);
        assert_matches(text("grad_in_%d", i), got.grads[1], recorded_matrix(file, text("grad_in_%d", i)));
        sum = got.out;
    }
    assert_matches("out_feats", sum, recorded_output(file, all, "out_feats"));
}

RECORDED(interpolate) {
    vxc_safetensors *file = open_recorded("interpolate", item);
    check_gather(file, rowmap_by_points(cloud_of(file, "query_coords"), input_set(file), true), NULL);
}

RECORDED(field_slice) {
    vxc_safetensors *file = open_recorded("field_slice", item);
    check_gather(file, rowmap_by_points(cloud_of(file, "field_coords"), input_set(file), false), NULL);
}

RECORDED(field_splat) {
    vxc_safetensors *file = open_recorded("field_splat", item);
    twin_rowmap map;
    twin_set set = make_splat_set(cloud_of(file, "field_coords"),
                                  recorded_set(file, "out_coords", "out_tensor_stride"), &map);
    check_onto_set(file, map, VXC_REDUCE_SUM, set);
}

static void check_merged(vxc_safetensors *file, twin_set set, vxc_rowmap *handle, matrix targets) {
    int64_t rows = tensor_rows(set);
    twin_rowmap map = {
        .handle = handle, .targets = targets, .rows = rows, .item_room = targets.rows, .row_room = rows};
    check_onto_set(file, map, reduction_of(file), set);
}

RECORDED(field_sparse) {
    vxc_safetensors *file = open_recorded("field_sparse", item);
    point_cloud cloud = cloud_of(file, "field_coords");
    vxc_coords_options options = options_of(recorded_set(file, "out_coords", "out_tensor_stride"));
    twin_voxels voxels = make_voxels(make_manager((int)cloud.points.cols), cloud.points, VXC_F32,
                                     &cloud.batch, GRID(1), &options);
    check_merged(file, voxels.set, voxels.map, voxels.expected.map);
}

RECORDED(quantize) {
    vxc_safetensors *file = open_recorded("quantize", item);
    oracle_set rows = recorded_set(file, "in_coords", "tensor_stride");
    vxc_coords_options options = options_of(rows);
    twin_set set = {make_manager(dims_of(rows)), NULL, rows};
    matrix targets;
    set.expected.rows = oracle_unique(rows.rows, &targets);
    vxc_rowmap *map = NULL;
    MAKE(set.handle, vxc_coords_unique(set.manager, input(rows.rows, VXC_I32), &options, &set.handle, &map));
    OWN(map);
    check_merged(file, set, map, targets);
}
