/* Dense arrays. */
#include <string.h>

#include "sequences/steps.h"

enum { MOST_CELLS = 2000 };

static int64_t cells_of(const vxc_dense_grid *grid, int dims) {
    int64_t cells = 1;
    for (int axis = 0; axis < dims; axis++) cells *= grid->extent[axis];
    return cells;
}

/* The box around the rows, or a part of it if that is too large. It is at times empty or too small. */
static vxc_dense_grid grid_around(oracle_set set, bool *is_whole) {
    vxc_dense_grid grid = VXC_DENSE_GRID_INIT;
    grid.batch_size = set.batch_size + (one_in(20) && set.batch_size ? -1 : one_in(4));
    int64_t room = MOST_CELLS / (grid.batch_size + 1) + 1;
    *is_whole = true;
    for (int axis = 0; axis < dims_of(set); axis++) {
        double low = 0, high = 0;
        for (int64_t r = 0; r < set.rows.rows; r++) {
            double x = row_of(set.rows, r)[1 + axis];
            low = r ? fmin(low, x) : x;
            high = r ? fmax(high, x) : x;
        }
        double cells = (high - low) / set.stride[axis] + 1;
        *is_whole = *is_whole && cells <= (double)room;
        grid.extent[axis] = one_in(30) ? 0 : (int32_t)fmin(cells, (double)room);
        grid.origin[axis] = (int32_t)low;
        grid.step[axis] = set.stride[axis];
        room /= grid.extent[axis] ? grid.extent[axis] : 1;
    }
    return grid;
}

static vxc_dense_grid *grid_argument(vxc_dense_grid grid, int dims) {
    vxc_dense_grid *copy = scratch(sizeof *copy);
    *copy = grid;
    say("batch_size=%d", grid.batch_size);
    say_axes("extent", grid.extent, dims);
    say_axes("origin", grid.origin, dims);
    if (spoil("a bad grid"))
        *(one_in(2) ? &copy->extent[dims - 1] : one_in(2) ? copy->step : &copy->batch_size) = -1;
    return required_sized(copy);
}

/* The coordinates of every cell, in the order of the array. Each row is the one before, counted up. */
static matrix cell_rows(const vxc_dense_grid *grid, int dims) {
    matrix rows = zeros(grid->batch_size * cells_of(grid, dims), 1 + dims);
    int64_t item = 0, cell[VXC_MAX_DIMS] = {0};
    for (int64_t r = 0; r < rows.rows; r++) {
        row_of(rows, r)[0] = (double)item;
        for (int a = 0; a < dims; a++)
            row_of(rows, r)[1 + a] = (double)(grid->origin[a] + cell[a] * grid->step[a]);
        int axis = dims - 1;
        while (axis >= 0 && ++cell[axis] == grid->extent[axis]) cell[axis--] = 0;
        item += axis < 0;
    }
    return rows;
}

/* [B * cells, C] as [B * C, cells]. */
static matrix as_planes(matrix by_cell, int64_t items, int64_t cells) {
    matrix planes = zeros(items * by_cell.cols, cells);
    for (int64_t p = 0; p < planes.rows; p++)
        for (int64_t cell = 0; cell < cells; cell++)
            row_of(planes, p)[cell] = row_of(by_cell, p / by_cell.cols * cells + cell)[p % by_cell.cols];
    return planes;
}

/* Says whether the call has done its work, which it does even if a row has no cell. */
static bool settle_fault(const live_set *set, bool succeeded, bool stray, int64_t channels) {
    if (!settings.gpu) return succeeded || call_status() == VXC_ERR_RANGE;
    if (succeeded && stray) post_fault(set->base.context, STATUS(RANGE), 0, channels > 0);
    return succeeded;
}

static void convert(void) {
    const live_set *set = with_coordinates(pick_usable(SET));
    bool is_whole = false;
    if (!set) return;
    vxc_dense_grid grid = grid_around(set->expected, &is_whole);
    if (!is_whole && !one_in(5)) return;
    begin_call(set->base.context);
    int dims = set->manager->dims;
    extent rows = rows_of(set);
    matrix all = cell_rows(&grid, dims), places = oracle_find(all, set->expected.rows);
    int64_t cells = cells_of(&grid, dims),
            channels = draw_channels(room_of(rows) + all.rows + 8 * grid.batch_size);
    bool stray = links_of(places, (matrix){0}, 0).from.rows < rows.rows;
    if (stray && !settings.gpu) (channels ? refuse : may_refuse)(STATUS(RANGE));
    vxc_dtype dtype = draw_float_type();
    extent planes = plain_rows(grid.batch_size * channels);
    if (one_in(2)) {
        matrix values = draw_values(rows.rows, channels, dtype);
        const vxc_tensor *in = given("in", rows, values, dtype, LEADING);
        const vxc_tensor *dense = wanted("dense", planes, cells, dtype, 0);
        bool succeeded = CALL(vxc_to_dense, context_argument(true), set_argument(set),
                              grid_argument(grid, dims), in, dense);
        if (!settle_fault(set, succeeded, stray, channels)) return;
        matrix by_cell = take_rows_of(estimate_of(values), oracle_find(set->expected.rows, all)).value;
        expect_exactly(dense, as_planes(by_cell, grid.batch_size, cells));
    } else {
        matrix by_cell = draw_values(all.rows, channels, dtype);
        const vxc_tensor *dense =
            given("dense", planes, as_planes(by_cell, grid.batch_size, cells), dtype, 0);
        const vxc_tensor *out = wanted("out", rows, channels, dtype, LEADING);
        bool succeeded = CALL(vxc_from_dense, context_argument(true), set_argument(set),
                              grid_argument(grid, dims), dense, out);
        if (settle_fault(set, succeeded, stray, channels))
            expect_exactly(out, take_rows_of(estimate_of(by_cell), places).value);
    }
}

static void find_cells(void) {
    const live_manager *manager = pick_live(MANAGER);
    if (!manager) return;
    begin_call(manager->base.context);
    oracle_set like = draw_lattice(manager);
    bool is_whole = false;
    like.rows = draw_rows(manager, like, draw_count(60));
    vxc_dense_grid grid = grid_around(like, &is_whole);
    matrix all = cell_rows(&grid, manager->dims), kept = counting_rows(all.rows);
    const vxc_tensor *dense = NULL;
    if (!one_in(4)) {
        vxc_dtype dtype = draw_float_type();
        matrix by_cell = draw_values(all.rows, draw_width(3), dtype);
        kept.rows = 0;
        for (int64_t r = 0; r < all.rows; r++) {
            int64_t c = 0;
            while (c < by_cell.cols && row_of(by_cell, r)[c] == 0) c++;
            if (c < by_cell.cols) kept.values[kept.rows++] = (double)r;
        }
        matrix planes = as_planes(by_cell, grid.batch_size, cells_of(&grid, manager->dims));
        dense = given("dense", plain_rows(planes.rows), planes, dtype, OPTIONAL | ANY_ROWS | ANY_FLOAT);
    }
    like.rows = take_rows_of(estimate_of(all), kept).value;
    like.batch_size = grid.batch_size;
    live_set *set = foresee_set(manager, like, 0);
    vxc_coords *handle = NULL;
    if (!CALL(vxc_coords_from_dense, live_argument(manager), grid_argument(grid, manager->dims), dense,
              capacity_argument(set), made(&handle)))
        return;
    adopt_set(set, handle, NULL, 0);
    read_set(set);
}

const step dense_steps[] = {{convert, 30}, {find_cells, 6}, {NULL, 0}};
