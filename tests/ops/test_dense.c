#include <string.h>

#include "support/layers.h"
#include "support/recorded.h"

/* A grid of one axis. */
#define STRIP(batch_size, extent, origin, step)                                                              \
    (&(vxc_dense_grid){sizeof(vxc_dense_grid), batch_size, {extent}, {origin}, {step}})

static int64_t cells_of(const vxc_dense_grid *grid, int dims) {
    int64_t cells = 1;
    for (int axis = 0; axis < dims; axis++) cells *= grid->extent[axis];
    return cells;
}

static matrix to_dense(twin_set set, const vxc_dense_grid *grid, matrix in, vxc_dtype dtype, layout place) {
    const vxc_tensor *dense =
        output_with(grid->batch_size * in.cols, cells_of(grid, dims_of(set.expected)), dtype, place);
    OK(vxc_to_dense(fx.ctx, set.handle, grid, input_with(in, dtype, tensor_rows(set), place), dense));
    return fetch(dense);
}

static matrix from_dense(twin_set set, const vxc_dense_grid *grid, matrix dense, vxc_dtype dtype,
                         layout place) {
    const vxc_tensor *out = output_with(tensor_rows(set), dense.rows / grid->batch_size, dtype, place);
    OK(vxc_from_dense(fx.ctx, set.handle, grid, input_with(dense, dtype, dense.rows, place), out));
    return fetch_rows(out, set.expected.rows.rows, 1);
}

static twin_set find_cells(const vxc_dense_grid *grid, const vxc_tensor *dense, oracle_set expected) {
    twin_set set = {make_manager(dims_of(expected)), NULL, expected};
    MAKE(set.handle, vxc_coords_from_dense(set.manager, grid, dense, 0, &set.handle));
    return set;
}

/* Reads [B, C, X1..XD] as [B * C, cells], and gives `grid` that shape. */
static matrix recorded_dense(vxc_safetensors *file, const char *name, vxc_dense_grid *grid) {
    matrix m = recorded_matrix(file, name);
    const vxc_stored_tensor *stored = vxc_safetensors_find(file, name);
    int dims = (int)stored->rank - 2;
    ck_assert(dims >= 1 && dims <= VXC_MAX_DIMS);
    grid->batch_size = (int32_t)stored->shape[0];
    for (int axis = 0; axis < dims; axis++) grid->extent[axis] = (int32_t)stored->shape[2 + axis];
    return (matrix){stored->shape[0] * stored->shape[1], cells_of(grid, dims), m.values};
}

TEST_EACH(recorded_dense, ON_BOTH, recorded_count("dense"), recorded_name("dense", item)) {
    vxc_safetensors *file = open_recorded("dense", item);
    twin_set set = make_set(NULL, recorded_set(file, "in_coords", "tensor_stride"));
    vxc_dense_grid grid = VXC_DENSE_GRID_INIT;
    recorded_axes(file, "min_coordinate", grid.origin);
    if (recorded_text(file, "contract_stride")[0] == '1') recorded_axes(file, "tensor_stride", grid.step);
    matrix expected = recorded_dense(file, "out_dense", &grid),
           grad_out = recorded_dense(file, "grad_out", &grid);
    assert_equal("out_dense", to_dense(set, &grid, recorded_matrix(file, "in_feats"), VXC_F32, PACKED),
                 expected);
    assert_equal("grad_in", from_dense(set, &grid, grad_out, VXC_F32, PACKED),
                 recorded_matrix(file, "grad_in"));
}

TEST_EACH(recorded_to_sparse, ON_BOTH, recorded_count("to_sparse"), recorded_name("to_sparse", item)) {
    vxc_safetensors *file = open_recorded("to_sparse", item);
    vxc_dense_grid grid = VXC_DENSE_GRID_INIT;
    recorded_axes(file, "out_tensor_stride", grid.step);
    matrix in = recorded_dense(file, "in_dense", &grid), grad_in = recorded_dense(file, "grad_in", &grid);
    bool keep_zeros = recorded_text(file, "keep_zeros")[0] == '1';
    /* The order of the array is the sorted order in which rows were recorded. */
    twin_set set = find_cells(&grid, keep_zeros ? NULL : input(in, VXC_F32),
                              recorded_set(file, "out_coords", "out_tensor_stride"));
    assert_set(set);
    assert_equal("out_feats", from_dense(set, &grid, in, VXC_F32, PACKED),
                 recorded_matrix(file, "out_feats"));
    assert_equal("grad_in", to_dense(set, &grid, recorded_matrix(file, "grad_out"), VXC_F32, PACKED),
                 grad_in);
}

/* The coordinates of every cell, in the order of the array, counted up like an odometer. */
static oracle_set all_cells(const vxc_dense_grid *grid, int dims) {
    oracle_set all = {zeros(grid->batch_size * cells_of(grid, dims), 1 + dims), grid->batch_size, {0}};
    memcpy(all.stride, grid->step, sizeof all.stride);
    int32_t index[1 + VXC_MAX_DIMS] = {0};
    for (int64_t r = 0; r < all.rows.rows; r++) {
        row_of(all.rows, r)[0] = index[0];
        for (int a = 0; a < dims; a++)
            row_of(all.rows, r)[1 + a] = grid->origin[a] + (double)index[1 + a] * grid->step[a];
        for (int a = dims; ++index[a] == (a ? grid->extent[a - 1] : -1); a--) index[a] = 0;
    }
    return all;
}

static void check_random(const vxc_dense_grid *grid, int dims, int64_t channels, vxc_dtype dtype,
                         layout place) {
    oracle_set all = all_cells(grid, dims), kept = all;
    int64_t cells = cells_of(grid, dims), count = 0;
    matrix dense = zeros(grid->batch_size * channels, cells), features = zeros(all.rows.rows, channels);
    kept.rows = zeros(all.rows.rows, 1 + dims);
    for (int64_t r = 0; r < all.rows.rows; r++) {
        if (random_int(0, 2)) continue;
        int64_t only = random_int(0, 2 * (int32_t)channels - 1);
        for (int64_t c = 0; c < channels; c++)
            if (only == c || only >= channels)
                row_of(features, count)[c] = row_of(dense, r / cells * channels + c)[r % cells] =
                    random_int(-128, 127) - 0.5;
        memcpy(row_of(kept.rows, count++), row_of(all.rows, r), (size_t)(1 + dims) * sizeof(double));
    }
    kept.rows.rows = features.rows = count;
    rounded(dense, dtype);
    rounded(features, dtype);

    uint64_t waits = diagnostics().waits;
    twin_set set = find_cells(grid, input_with(dense, dtype, dense.rows, place), kept);
    assert_equal("sparse", from_dense(set, grid, dense, dtype, place), features);
    assert_equal("dense", to_dense(set, grid, features, dtype, place), dense);
    ck_assert_uint_eq(diagnostics().waits, waits);
    assert_set(set);
    assert_set(find_cells(grid, NULL, all));
}

TEST_EACH(matches_the_oracle, ON_BOTH, VXC_BF16 + 1, dtype_name(item)) {
    static const struct {
        int dims, side, channels;
    } shapes[] = {{1, 900, 1}, {2, 11, 16}, {3, 6, 19}, {VXC_MAX_DIMS, 1, 3}};
    fx.at_capacity = true;
    for (int i = 0; i < COUNT(shapes); i++) {
        note(NOTE_CASE, "D = %d", shapes[i].dims);
        vxc_dense_grid grid = VXC_DENSE_GRID_INIT;
        grid.batch_size = 3;
        for (int axis = 0; axis < shapes[i].dims; axis++) {
            grid.extent[axis] = shapes[i].side + axis % 3;
            grid.step[axis] = random_int(1, 3);
            grid.origin[axis] = grid.step[axis] * random_int(-9, 3);
        }
        check_random(&grid, shapes[i].dims, shapes[i].channels, item, i == 1 ? PACKED : (layout){3, 1});
    }
}

TEST(spans_the_whole_of_int32, ON_BOTH) {
    const vxc_dense_grid *grid = STRIP(1, 4, INT32_MIN, 1 << 30);
    twin_set set = find_cells(grid, input(MATRIX(4, 5, 0, 0, 7), VXC_F32),
                              (oracle_set){MATRIX(2, 0, INT32_MIN, 0, 1 << 30), 1, {1 << 30}});
    assert_set(set);
    assert_equal("dense", to_dense(set, grid, MATRIX(1, 5, 7), VXC_F32, PACKED), MATRIX(4, 5, 0, 0, 7));
}

TEST(keeps_nan_and_tiny_values_but_not_negative_zero, ON_BOTH) {
    static const double tiniest[] = {
        [VXC_F32] = 0x1p-149, [VXC_F64] = 0x1p-1074, [VXC_F16] = 0x1p-24, [VXC_BF16] = 0x1p-133};
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_BF16; dtype++) {
        matrix dense = MATRIX(4, -0.0, 0, 1, 0, 0, NAN, -1, tiniest[dtype]);
        assert_set(find_cells(STRIP(1, 4, 0, 1), input(dense, dtype), set_of(MATRIX(2, 0, 1, 0, 2, 0, 3))));
    }
}

static void assert_no_cell(vxc_status status, twin_set set, int64_t row) {
    if (fx.gpu) {
        OK(status);
        status = vxc_context_synchronize(fx.ctx);
    }
    REFUSED(VXC_ERR_RANGE, "no cell", status);
    vxc_fault_info fault = VXC_FAULT_INFO_INIT;
    OK(vxc_context_last_fault(fx.ctx, &fault));
    ck_assert_uint_eq(fault.set_id, info_of(set.handle).id);
    ck_assert_int_eq(fault.detail, row);
    OK(vxc_context_synchronize(fx.ctx));
}

/* A row below the origin must not wrap round to the far side. */
TEST(reports_a_row_with_no_cell_and_keeps_the_set, ON_BOTH) {
    static const double strays[][2] = {{0, -4}, {0, 4}, {0, 1}, {1, 0}, {0, INT32_MIN}, {0, INT32_MAX - 1}};
    const vxc_dense_grid *grid = STRIP(1, 3, -2, 2);
    fx.at_capacity = true;
    for (int i = 0; i < COUNT(strays); i++) {
        note(NOTE_CASE, "stray %d", i);
        twin_set set = make_set(NULL, set_of(MATRIX(2, 0, 2, strays[i][0], strays[i][1], 0, -2)));
        const vxc_tensor *in = input(LINE_FEATURES, VXC_F32), *dense = output(1, 3, VXC_F32);
        assert_no_cell(vxc_to_dense(fx.ctx, set.handle, grid, in, dense), set, 1);
        assert_equal("dense", fetch(dense), MATRIX(3, 4, 0, 1));
        assert_no_cell(vxc_from_dense(fx.ctx, set.handle, grid, dense, in), set, 1);
        assert_equal("sparse", fetch(in), MATRIX(1, 1, 0, 4));
        assert_set(set);
    }
}

TEST(takes_a_grid_with_no_cells, ON_BOTH) {
    const vxc_dense_grid *grid = STRIP(1, 0, 0, 1);
    const vxc_tensor *dense = output(2, 0, VXC_F32);
    twin_set none = find_cells(grid, dense, (oracle_set){zeros(0, 2), 1, {1}});
    assert_set(none);
    assert_equal("zeros", to_dense(none, STRIP(1, 3, 0, 1), zeros(0, 2), VXC_F32, PACKED), zeros(2, 3));
    twin_set one = make_set(NULL, set_of(MATRIX(2, 0, 0)));
    assert_no_cell(vxc_to_dense(fx.ctx, one.handle, grid, input(zeros(1, 2), VXC_F32), dense), one, 0);
}

TEST(reports_more_cells_than_the_capacity, ON_BOTH) {
    vxc_manager *manager = make_manager(1);
    const vxc_tensor *arrays[] = {NULL, input(filled(1, 9, 1), VXC_F32)};
    for (int i = 0; i < COUNT(arrays); i++) {
        vxc_coords *set = NULL;
        vxc_status status = vxc_coords_from_dense(manager, STRIP(1, 9, 0, 1), arrays[i], 8, &set);
        OWN(set);
        REFUSED(VXC_ERR_OVERFLOW, "9", fx.gpu && status == VXC_OK ? vxc_context_synchronize(fx.ctx) : status);
    }
}

TEST(refuses_bad_arguments, ON_BOTH) {
    twin_set set = make_set(NULL, set_of(MATRIX(2, 0, 0, 0, 1)));
    const vxc_dense_grid *grid = STRIP(2, 3, 0, 1);
    const vxc_tensor *in = input(zeros(2, 2), VXC_F32), *dense = output(4, 3, VXC_F32);
    vxc_coords *found = NULL;
    const struct {
        const char *words;
        const vxc_dense_grid *grid;
    } grids[] = {{"grid", NULL},
                 {"grid->batch_size", STRIP(-1, 3, 0, 1)},
                 {"grid->extent", STRIP(2, -3, 0, 1)},
                 {"grid->step", STRIP(2, 3, 0, 0)}};
    const vxc_tensor *arrays[] = {output(3, 3, VXC_F32), output(4, 2, VXC_F32), output(4, 3, VXC_I32)};
    for (int i = 0; i < COUNT(grids); i++)
        REFUSED(VXC_ERR_INVALID, grids[i].words, vxc_to_dense(fx.ctx, set.handle, grids[i].grid, in, dense));
    for (int i = 0; i < COUNT(arrays); i++) {
        REFUSED(VXC_ERR_INVALID, "dense has", vxc_to_dense(fx.ctx, set.handle, grid, in, arrays[i]));
        REFUSED(VXC_ERR_INVALID, "dense has", vxc_coords_from_dense(set.manager, grid, arrays[i], 0, &found));
    }
    vxc_tensor inside = vxc_tensor_view(dense->data, 2, 2, VXC_F32);
    REFUSED(VXC_ERR_INVALID, "set", vxc_to_dense(fx.ctx, NULL, grid, in, dense));
    REFUSED(VXC_ERR_INVALID, "in", vxc_to_dense(fx.ctx, set.handle, grid, output(3, 2, VXC_F32), dense));
    REFUSED(VXC_ERR_INVALID, "out", vxc_from_dense(fx.ctx, set.handle, grid, dense, output(2, 2, VXC_F16)));
    REFUSED(VXC_ERR_INVALID, "overlaps out", vxc_from_dense(fx.ctx, set.handle, grid, dense, &inside));

    vxc_dense_grid vast = {sizeof vast, 1, VXC_EVERY_AXIS(1 << 30), {0}, VXC_EVERY_AXIS(1)};
    REFUSED(VXC_ERR_RANGE, "grid->extent", vxc_coords_from_dense(make_manager(7), &vast, NULL, 0, &found));
    REFUSED(VXC_ERR_RANGE, "grid",
            vxc_coords_from_dense(set.manager, STRIP(3, 1 << 29, 0, 1), NULL, 0, &found));
    REFUSED(VXC_ERR_RANGE, "grid->extent",
            vxc_coords_from_dense(set.manager, STRIP(1, 2, INT32_MAX, 1), NULL, 0, &found));
    REFUSED(VXC_ERR_INVALID, "grid->origin",
            vxc_coords_from_dense(set.manager, STRIP(1, 3, -1, 2), NULL, 0, &found));
    REFUSED(VXC_ERR_INVALID, "capacity", vxc_coords_from_dense(set.manager, grid, NULL, -1, &found));
    REFUSED(VXC_ERR_INVALID, "out", vxc_coords_from_dense(set.manager, grid, NULL, 0, NULL));
    ck_assert_ptr_null(found);
    fetch_rows(dense, 0, 1);
    assert_line_still_sums();
}
