/* Every kind of row map, and all that runs along it, against the oracle. */
#include "support/rowmaps.h"

static void assert_groups(twin_rowmap map) {
    matrix items = zeros(map.targets.rows, 1), starts = zeros(map.rows + 1, 1);
    int64_t next = 0;
    for (int64_t r = 0; r <= map.rows; r++) {
        starts.values[r] = (double)next;
        for (int64_t i = 0; i < items.rows; i++)
            if (map.targets.values[i] == (r < map.rows ? (double)r : -1)) items.values[next++] = (double)i;
    }
    const vxc_tensor *got_items = output_with(map.item_room, 1, VXC_I32, (layout){1, 0});
    const vxc_tensor *got_starts = output_with(map.row_room + 1, 1, VXC_I32, (layout){2, 0});
    OK(vxc_rowmap_group(map.handle, got_items, got_starts));
    assert_equal("items", fetch_rows(got_items, items.rows, 1), items);
    assert_equal("starts", fetch_rows(got_starts, starts.rows, 1), starts);
}

static void assert_targets(twin_rowmap map) {
    const vxc_tensor *table = output_with(map.item_room, map.targets.cols, VXC_I32, (layout){1, 1});
    OK(vxc_rowmap_read(map.handle, table));
    assert_equal("targets", fetch_rows(table, map.targets.rows, 1), map.targets);
    if (!map.weights.cols) assert_groups(map);
}

static matrix expected_reduce(twin_rowmap map, vxc_reduction reduction, matrix in) {
    if (!map.weights.cols) return oracle_reduce(map.targets, map.rows, reduction, in);
    matrix terms = zeros(in.rows * map.weights.cols, in.cols);
    for (int64_t e = 0; e < terms.rows; e++)
        for (int64_t c = 0; c < in.cols; c++)
            row_of(terms, e)[c] = map.weights.values[e] * row_of(in, e / map.weights.cols)[c];
    return oracle_reduce(map.targets, map.rows, reduction, terms);
}

static matrix expected_gradient(twin_rowmap map, vxc_reduction reduction, matrix in, matrix grad_out) {
    matrix grad = expected_gather(map, grad_out);
    if (reduction == VXC_REDUCE_SUM) return grad;
    matrix out = expected_reduce(map, reduction, in), served = zeros(map.rows, in.cols);
    matrix counts = expected_reduce(map, VXC_REDUCE_SUM, filled(in.rows, 1, 1));
    for (int64_t i = 0; i < in.rows; i++) {
        int64_t r = (int64_t)map.targets.values[i];
        for (int64_t c = 0; c < in.cols && r >= 0; c++) {
            if (reduction == VXC_REDUCE_MEAN)
                row_of(grad, i)[c] /= counts.values[r];
            else if (row_of(in, i)[c] != row_of(out, r)[c] || row_of(served, r)[c]++ > 0)
                row_of(grad, i)[c] = 0;
        }
    }
    return grad;
}

/* Few distinct values, so that maxima tie. */
static matrix coarse_matrix(int64_t rows, int64_t cols) {
    matrix m = zeros(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) m.values[i] = random_int(-12, 6) / 8.0;
    return m;
}

static void check_map(const char *name, twin_rowmap map, vxc_dtype dtype) {
    static const int64_t channel_counts[] = {1, 5, 8, 19};
    int64_t channels = channel_counts[random_int(0, COUNT(channel_counts) - 1)];
    bool weighted = map.weights.cols;
    size_t mark = scope_mark();
    note(NOTE_GEOMETRY, "%s, %" PRId64 " items, %" PRId64 " rows, %s", name, map.targets.rows, map.rows,
         dtype_name(dtype));
    assert_targets(map);
    double tolerance = tolerance_of(dtype, false);
    matrix on_rows = rounded(random_matrix(map.rows, channels), dtype),
           on_items = coarse_matrix(map.targets.rows, channels);
    assert_close("gather", gather_along(map, on_rows, dtype), expected_gather(map, on_rows),
                 weighted ? tolerance : 0);
    for (vxc_reduction how = VXC_REDUCE_FIRST; how <= VXC_REDUCE_MAX; how++) {
        if (weighted && how != VXC_REDUCE_SUM) continue;
        note(NOTE_LAYER, "reduction %d of %" PRId64 " channels", (int)how, channels);
        bool exact = how == VXC_REDUCE_FIRST || how == VXC_REDUCE_MAX;
        assert_close("output", reduce_along(map, how, on_items, dtype), expected_reduce(map, how, on_items),
                     exact ? 0 : tolerance);
        assert_close("gradient", reduce_backward_along(map, how, on_items, on_rows, dtype),
                     expected_gradient(map, how, on_items, on_rows), exact ? 0 : tolerance);
    }
    unwind(mark);
}

static matrix random_integers(int64_t rows, int32_t low, int32_t high) {
    matrix m = zeros(rows, 1);
    for (int64_t r = 0; r < rows; r++) m.values[r] = random_int(low, high);
    return m;
}

/* Near the rows of `set`. Some lie on a row, and some are not finite. There is a spare column. */
static point_cloud cloud_near(oracle_set set, int64_t count, const vxc_voxel_grid *grid, vxc_dtype dtype) {
    point_cloud cloud = {random_matrix(count, set.rows.cols), zeros(count, 1), dtype, grid};
    for (int64_t i = 0; i < count; i++) {
        const double *row = row_of(set.rows, random_int(0, (int32_t)set.rows.rows - 1));
        double *p = row_of(cloud.points, i);
        cloud.batch.values[i] = row[0];
        for (int axis = 0; axis < dims_of(set); axis++) {
            p[axis] = row[1 + axis] + (i % 5 ? p[axis] * set.stride[axis] : 0);
            if (grid) p[axis] = p[axis] * grid->size[axis] + grid->origin[axis];
        }
        if (i % 11 == 7) p[random_int(0, dims_of(set) - 1)] = i % 2 ? NAN : -INFINITY;
    }
    rounded(cloud.points, dtype);
    return cloud;
}

static void check_point_maps(twin_set set, vxc_dtype dtype) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(0.3);
    grid.size[0] = 2;
    grid.origin[0] = -1.25;
    grid.upper[0] = 2.5 * set.expected.stride[0];
    int64_t count = 30 + (500 >> dims_of(set.expected));
    vxc_dtype point_type = random_int(0, 1) ? VXC_F32 : VXC_F64;
    check_map("locate", rowmap_by_points(cloud_near(set.expected, 300, &grid, point_type), set, false),
              dtype);
    point_cloud cloud = cloud_near(set.expected, count, random_int(0, 1) ? &grid : NULL, point_type);
    check_map("interpolate", rowmap_by_points(cloud, set, true), dtype);
    twin_rowmap map;
    assert_set(make_splat_set(cloud, set.expected, &map));
    check_map("splat", map, dtype);
}

TEST_EACH(match_the_oracle, ON_BOTH, VXC_MAX_DIMS + 1,
          text("d%d-%s", item % VXC_MAX_DIMS + 1, dtype_name(item % 4))) {
    int dims = item % VXC_MAX_DIMS + 1;
    vxc_dtype dtype = item % 4;
    seed_random((uint64_t)item);
    fx.at_capacity = (item + item / 4) % 2 == 0;
    int32_t stride[VXC_MAX_DIMS];
    for (int axis = 0; axis < VXC_MAX_DIMS; axis++) stride[axis] = random_int(1, 4);
    uint64_t waits = diagnostics().waits;

    twin_set sets[3] = {make_roomy_set(NULL, random_set(dims, 700, 2, stride))};
    oracle_set near = jittered(sets[0].expected);
    near.batch_size = 4;
    sets[1] = make_roomy_set(sets[0].manager, near);
    twin_rowmap map;
    sets[2] = make_pruned_set(sets[1], random_integers(near.rows.rows, 0, 2), &map);
    assert_set(sets[2]);
    check_map("prune", map, dtype);
    assert_set(make_union_set((twin_set[]){sets[2], sets[0], sets[1]}, 3));
    assert_set(make_union_set(sets, 1));

    check_map("index", rowmap_by_index(random_integers(900, -3, 42), 40), dtype);
    check_map("batch", rowmap_by_batch(sets[1]), dtype);
    check_map("match", rowmap_by_match(sets[2], sets[0]), dtype);
    check_map("match at another stride", rowmap_by_match(sets[0], make_strided(sets[0], STRIDE(2))), dtype);
    matrix queries = jittered(near).rows;
    for (int64_t r = 0; r < queries.rows; r += 3)
        row_of(queries, r)[random_int(0, dims)] += random_int(-3, 3);
    check_map("find", rowmap_by_rows(queries, sets[0]), dtype);
    check_point_maps(sets[0], dtype);
    if (fx.at_capacity) ck_assert_uint_eq(diagnostics().waits, waits);
}

TEST_EACH(work_after_pruning_every_row, ON_BOTH, 2, item ? "at_capacity" : "counted") {
    fx.at_capacity = item;
    twin_set line = make_set(NULL, LINE);
    twin_rowmap map;
    twin_set none = make_pruned_set(line, zeros(3, 1), &map);
    ck_assert_uint_eq(info_of(none.handle).parent, info_of(line.handle).id);
    assert_equal("gradient", reduce_along(map, VXC_REDUCE_SUM, zeros(0, 1), VXC_F32), zeros(3, 1));
    check_map("prune", map, VXC_F32);
    check_map("batch", rowmap_by_batch(none), VXC_F32);
    check_map("match", rowmap_by_match(line, none), VXC_F32);
    check_map("interpolate", rowmap_by_points(cloud_near(line.expected, 9, NULL, VXC_F32), none, true),
              VXC_F32);
    check_map("index", rowmap_by_index(MATRIX(1, 0, -1), 0), VXC_F32);
    assert_set(make_union_set((twin_set[]){none, line, none}, 3));
    assert_set(make_pruned_set(none, zeros(0, 1), &map));
}

TEST(pool_batch_items_with_gaps, ON_BOTH) {
    oracle_set rows = {MATRIX(2, 0, 0, 0, 1, 2, 0, 2, 1), 4, {1}};
    twin_rowmap map = rowmap_by_batch(make_set(NULL, rows));
    matrix in = MATRIX(1, 1, 2, 4, 8);
    assert_groups(map);
    assert_equal("sums", reduce_along(map, VXC_REDUCE_SUM, in, VXC_F32), MATRIX(1, 3, 0, 12, 0));
    assert_equal("means", reduce_along(map, VXC_REDUCE_MEAN, in, VXC_F32), MATRIX(1, 1.5, 0, 6, 0));
    assert_equal("maxima", reduce_along(map, VXC_REDUCE_MAX, in, VXC_F32), MATRIX(1, 2, 0, 8, 0));
}

TEST(pool_one_voxel_for_each_item_in_batch_order, ON_BOTH) {
    twin_rowmap map = rowmap_by_batch(make_set(NULL, set_of(MATRIX(2, 2, 5, 0, 5, 1, 5))));
    assert_equal("maxima", reduce_along(map, VXC_REDUCE_MAX, MATRIX(1, -1, -2, -4), VXC_F32),
                 MATRIX(1, -2, -4, -1));
}

TEST(send_a_maximums_gradient_to_its_first_item, ON_BOTH) {
    twin_rowmap map = rowmap_by_batch(make_set(NULL, LINE));
    matrix in =
        MATRIX(5, -3, -INFINITY, 9, -0.0, 1, -2, -INFINITY, NAN, 0, 2, -2, -INFINITY, NAN, 0, INFINITY);
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_BF16; dtype++)
        assert_equal("gradient",
                     reduce_backward_along(map, VXC_REDUCE_MAX, in, MATRIX(5, 1, 2, 3, 4, NAN), dtype),
                     MATRIX(5, 0, 2, 0, 4, 0, 1, 0, 3, 0, 0, 0, 0, 0, 0, NAN));
}

TEST(share_gradients_among_100000_items, ON_BOTH) {
    twin_rowmap map = rowmap_by_index(zeros(100000, 1), 1);
    matrix in = filled(100000, 1, 1), first = zeros(100000, 1);
    in.values[0] = 0;
    first.values[1] = 3;
    assert_equal("max", reduce_backward_along(map, VXC_REDUCE_MAX, in, MATRIX(1, 3), VXC_F16), first);
    assert_equal("mean", reduce_backward_along(map, VXC_REDUCE_MEAN, in, MATRIX(1, 1024), VXC_F16),
                 rounded(filled(100000, 1, 0.01024), VXC_F16));
}

TEST(interpolate_without_scaling_up, ON_BOTH) {
    twin_set set = make_set(NULL, (oracle_set){MATRIX(2, 0, -4, 0, 0), 1, {4}});
    point_cloud cloud = {MATRIX(1, -3, 1, -4, -7, 4, NAN), zeros(6, 1), VXC_F32, NULL};
    assert_equal("output", gather_along(rowmap_by_points(cloud, set, true), MATRIX(1, 8, 16), VXC_F32),
                 MATRIX(1, 10, 12, 8, 2, 0, 0));
}

TEST(splat_makes_corners_of_weight_0_and_counts_dropped_points, ON_BOTH) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    grid.upper[1] = 5;
    point_cloud cloud = {MATRIX(2, NAN, 0, -0.25, 2, 0, 5, 0, 6), zeros(4, 1), VXC_F32, &grid};
    twin_rowmap map;
    twin_set set = make_splat_set(cloud, set_of(zeros(0, 3)), &map);
    assert_equal("rows", read_set(set), MATRIX(3, 0, -1, 2, 0, 0, 2, 0, -1, 3, 0, 0, 3));
    assert_equal("sums", reduce_along(map, VXC_REDUCE_SUM, MATRIX(1, NAN, 8, 1, 1), VXC_F32),
                 MATRIX(1, 2, 6, 0, 0));
    ck_assert_int_eq(info_of(set.handle).non_finite, 1);
    ck_assert_int_eq(info_of(set.handle).cropped, 2);
}

TEST(do_not_wrap_at_the_ends_of_int32, ON_BOTH) {
    twin_set set = make_set(NULL, set_of(MATRIX(2, 0, INT32_MIN, 0, INT32_MAX, 0, 0)));
    point_cloud cloud = {MATRIX(1, INT32_MIN - 0.25, INT32_MAX + 0.5, 0x1p32, -1e300, 0, 0),
                         MATRIX(1, 0, 0, 0, 0, -1, 1), VXC_F64, GRID(1)};
    matrix in = MATRIX(1, 4, 16, 1);
    assert_equal("interpolated", gather_along(rowmap_by_points(cloud, set, true), in, VXC_F32),
                 MATRIX(1, 3, 8, 0, 0, 0, 0));
    assert_equal("sliced", gather_along(rowmap_by_points(cloud, set, false), in, VXC_F32),
                 MATRIX(1, 0, 16, 0, 0, 0, 0));
}

/* A map must stay right when its sets' counts reach the host, and when the caller lets the sets go. */
TEST(outlast_a_fetched_count_and_their_sets, ON_BOTH) {
    fx.at_capacity = true;
    twin_set set = make_roomy_set(NULL, random_set(2, 400, 2, STRIDE(1))),
             coarse = make_strided(set, STRIDE(2));
    twin_rowmap map = rowmap_by_match(set, coarse);
    check_map("at capacity", map, VXC_F32);
    fx.at_capacity = false;
    map.item_room = tensor_rows(set);
    map.row_room = tensor_rows(coarse);
    drop(coarse.handle);
    drop(set.handle);
    check_map("counted", map, VXC_F32);
}
