#include "support/rowmaps.h"

#include <string.h>

twin_set make_roomy_set(vxc_manager *manager, oracle_set rows) {
    twin_set set = {manager ? manager : make_manager(dims_of(rows)), NULL, rows};
    vxc_coords_options options = options_of(rows);
    const vxc_tensor *repeated = input(stacked(rows.rows, every_nth_row(rows.rows, 3)), VXC_I32);
    MAKE(set.handle, vxc_coords_unique(set.manager, repeated, &options, &set.handle, NULL));
    return set;
}

/* All but the handle. */
static twin_rowmap onto(twin_set set, matrix targets, int64_t item_room) {
    return (twin_rowmap){.targets = targets,
                         .rows = set.expected.rows.rows,
                         .item_room = item_room,
                         .row_room = tensor_rows(set)};
}

twin_set make_pruned_set(twin_set set, matrix mask, twin_rowmap *map) {
    twin_set pruned = set;
    matrix kept = zeros(mask.rows, 1);
    kept.rows = 0;
    for (int64_t r = 0; r < mask.rows; r++)
        if (mask.values[r] != 0) kept.values[kept.rows++] = (double)r;
    *map = onto(set, kept, 0);
    pruned.expected.rows = expected_gather(*map, set.expected.rows);
    const vxc_tensor *bytes = input_with(mask, VXC_U8, map->row_room, (layout){2, 1});
    MAKE(pruned.handle, vxc_coords_prune(set.handle, bytes, 0, &pruned.handle, &map->handle));
    OWN(map->handle);
    map->item_room = tensor_rows(pruned);
    return pruned;
}

twin_set make_union_set(const twin_set *sets, int count) {
    twin_set all = sets[0];
    vxc_coords **handles = scratch((size_t)count * sizeof *handles);
    for (int i = 0; i < count; i++) {
        handles[i] = sets[i].handle;
        all.expected.rows = oracle_unique(stacked(all.expected.rows, sets[i].expected.rows), NULL);
        all.expected.batch_size = (int32_t)fmax(all.expected.batch_size, sets[i].expected.batch_size);
    }
    MAKE(all.handle, vxc_coords_union(handles, count, 0, &all.handle));
    return all;
}

/* The coordinates of `count` corners of each point, with batch index -1 where there is none. */
static matrix corners_of(point_cloud cloud, oracle_set like, int count, matrix *weights) {
    const vxc_voxel_grid *grid = cloud.grid ? cloud.grid : GRID(1);
    matrix corners = zeros(cloud.points.rows * count, like.rows.cols);
    *weights = filled(cloud.points.rows, count, 1);
    for (int64_t e = 0; e < corners.rows; e++) {
        double *corner = row_of(corners, e);
        corner[0] = cloud.batch.values[e / count];
        for (int axis = 0; axis < dims_of(like); axis++) {
            double p = row_of(cloud.points, e / count)[axis], t = like.stride[axis];
            if (!isfinite(p) || p < grid->lower[axis] || p >= grid->upper[axis]) {
                corner[0] = -1;
                break;
            }
            double q = (p - grid->origin[axis]) / grid->size[axis], below = floor(q / t);
            bool upper = e % count >> axis & 1;
            corner[1 + axis] = (below + upper) * t;
            weights->values[e] *= upper ? q / t - below : below + 1 - q / t;
        }
    }
    return corners;
}

static twin_rowmap onto_corners(point_cloud cloud, twin_set set, bool weighted) {
    matrix weights,
        corners = corners_of(cloud, set.expected, weighted ? 1 << dims_of(set.expected) : 1, &weights);
    matrix targets = {weights.rows, weights.cols, oracle_find(set.expected.rows, corners).values};
    twin_rowmap map = onto(set, targets, targets.rows);
    if (weighted) map.weights = weights;
    return map;
}

twin_set make_splat_set(point_cloud cloud, oracle_set like, twin_rowmap *map) {
    matrix weights, corners = corners_of(cloud, like, 1 << dims_of(like), &weights), kept = corners;
    kept.rows = 0;
    for (int64_t e = 0; e < corners.rows; e++)
        if (row_of(corners, e)[0] >= 0)
            memmove(row_of(kept, kept.rows++), row_of(corners, e), (size_t)kept.cols * sizeof(double));
    twin_set set = {make_manager(dims_of(like)), NULL, like};
    set.expected.rows = oracle_unique(kept, NULL);
    vxc_coords_options options = options_of(like);
    vxc_rowmap *handle = NULL;
    MAKE(set.handle,
         vxc_coords_splat(set.manager, input(cloud.points, cloud.dtype), input(cloud.batch, VXC_I32),
                          cloud.grid, &options, &set.handle, &handle));
    OWN(handle);
    *map = onto_corners(cloud, set, true);
    map->handle = handle;
    return set;
}

twin_rowmap rowmap_by_points(point_cloud cloud, twin_set set, bool interpolate) {
    twin_rowmap map = onto_corners(cloud, set, interpolate);
    MAKE(map.handle, (interpolate ? vxc_rowmap_interpolate : vxc_rowmap_locate)(
                         input(cloud.points, cloud.dtype), input(cloud.batch, VXC_I32), cloud.grid,
                         set.handle, &map.handle));
    return map;
}

twin_rowmap rowmap_by_index(matrix index, int64_t rows) {
    twin_rowmap map = {
        .targets = columns(index, 0, 1), .rows = rows, .item_room = index.rows, .row_room = rows};
    for (int64_t i = 0; i < index.rows; i++)
        if (index.values[i] < 0 || index.values[i] >= (double)rows) map.targets.values[i] = -1;
    MAKE(map.handle, vxc_rowmap_create(fx.ctx, input_with(index, VXC_I32, index.rows, (layout){1, 1}), rows,
                                       &map.handle));
    return map;
}

twin_rowmap rowmap_by_batch(twin_set set) {
    int64_t rows = set.expected.batch_size;
    twin_rowmap map = {.targets = columns(set.expected.rows, 0, 1), .rows = rows, .row_room = rows};
    MAKE(map.handle, vxc_rowmap_batch(set.handle, &map.handle));
    map.item_room = tensor_rows(set);
    return map;
}

twin_rowmap rowmap_by_match(twin_set items, twin_set set) {
    twin_rowmap map = onto(set, oracle_find(set.expected.rows, items.expected.rows), tensor_rows(items));
    MAKE(map.handle, vxc_rowmap_match(items.handle, set.handle, &map.handle));
    return map;
}

twin_rowmap rowmap_by_rows(matrix rows, twin_set set) {
    twin_rowmap map = onto(set, oracle_find(set.expected.rows, rows), rows.rows);
    MAKE(map.handle,
         vxc_rowmap_find(input_with(rows, VXC_I32, rows.rows, (layout){1, 1}), set.handle, &map.handle));
    return map;
}

/* Rows of a multiple of 8 channels stay aligned, for the GPU's 16-byte loads. */
static layout place_for(int64_t channels) { return channels % 8 ? (layout){3, 1} : (layout){8, 0}; }

static const vxc_tensor *given(matrix m, vxc_dtype dtype, int64_t room) {
    return input_with(m, dtype, room, place_for(m.cols));
}

static const vxc_tensor *wanted(int64_t room, int64_t channels, vxc_dtype dtype) {
    return output_with(room, channels, dtype, place_for(channels));
}

matrix gather_along(twin_rowmap map, matrix in, vxc_dtype dtype) {
    const vxc_tensor *out = wanted(map.item_room, in.cols, dtype);
    OK(vxc_gather(fx.ctx, map.handle, given(in, dtype, map.row_room), out));
    return fetch_rows(out, map.targets.rows, 1);
}

matrix reduce_along(twin_rowmap map, vxc_reduction reduction, matrix in, vxc_dtype dtype) {
    const vxc_tensor *out = wanted(map.row_room, in.cols, dtype);
    OK(vxc_reduce(fx.ctx, map.handle, reduction, given(in, dtype, map.item_room), out));
    return fetch_rows(out, map.rows, 1);
}

matrix reduce_backward_along(twin_rowmap map, vxc_reduction reduction, matrix in, matrix grad_out,
                             vxc_dtype dtype) {
    const vxc_tensor *grad_in = wanted(map.item_room, grad_out.cols, dtype);
    OK(vxc_reduce_backward(fx.ctx, map.handle, reduction,
                           reduction == VXC_REDUCE_MAX ? given(in, dtype, map.item_room) : NULL,
                           given(grad_out, dtype, map.row_room), grad_in));
    return fetch_rows(grad_in, map.targets.rows, 1);
}

matrix expected_gather(twin_rowmap map, matrix in) {
    matrix out = zeros(map.targets.rows, in.cols);
    for (int64_t e = 0; e < map.targets.rows * map.targets.cols; e++)
        for (int64_t c = 0; c < in.cols && map.targets.values[e] >= 0; c++)
            row_of(out, e / map.targets.cols)[c] += (map.weights.cols ? map.weights.values[e] : 1) *
                                                    row_of(in, (int64_t)map.targets.values[e])[c];
    return out;
}

combine_results combine_along(const twin_set *set, vxc_combination combination,
                              const combine_operand operands[2], matrix grad_out, vxc_dtype dtype) {
    int64_t room = set ? tensor_rows(*set) : grad_out.rows;
    for (int i = 0; i < 2; i++)
        if (operands[i].map) room = operands[i].map->item_room;
    vxc_operand sides[2];
    const vxc_tensor *grads[2], *out = wanted(room, grad_out.cols, dtype);
    for (int i = 0; i < 2; i++) {
        const twin_rowmap *map = operands[i].map;
        sides[i] = (vxc_operand){given(operands[i].features, dtype, map ? map->row_room : room),
                                 map ? map->handle : NULL};
        grads[i] = wanted(sides[i].features->rows, sides[i].features->channels, dtype);
    }
    const vxc_coords *handle = set ? set->handle : NULL;
    OK(vxc_combine(fx.ctx, handle, combination, sides[0], sides[1], out));
    OK(vxc_combine_backward(fx.ctx, handle, combination, sides[0], sides[1], given(grad_out, dtype, room),
                            grads[0], grads[1]));
    return (combine_results){fetch_rows(out, grad_out.rows, 1),
                             {fetch_rows(grads[0], operands[0].features.rows, 1),
                              fetch_rows(grads[1], operands[1].features.rows, 1)}};
}
