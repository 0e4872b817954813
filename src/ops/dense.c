/* Between sparse and dense tensors. */
#include "coords/sets/build.h"
#include "coords/sets/manager.h"
#include "kernels/common/copy_loops.h"
#include "kernels/rowwise/dense_loops.h"
#include "ops/plan_support.h"

static vxc_status read_grid(const vxc_dense_grid *grid, int32_t dims, vxc_dense_array *array) {
    *array = (vxc_dense_array){.grid = VXC_DENSE_GRID_INIT, .dims = dims, .cells = 1};
    const vxc_dense_grid *ours = &array->grid;
    VXC_REQUIRE_ARG(grid);
    VXC_TRY(vxc_read_struct("grid", grid, &array->grid));
    VXC_REQUIRE(ours->batch_size >= 0, "grid->batch_size is negative: %d", ours->batch_size);
    for (int a = 0; a < dims; a++) {
        VXC_REQUIRE(ours->extent[a] >= 0, "grid->extent[%d] is negative: %d", a, ours->extent[a]);
        VXC_REQUIRE(ours->step[a] > 0, "grid->step[%d] is %d, not positive", a, ours->step[a]);
        array->cells = vxc_min(array->cells * ours->extent[a], INT64_C(1) + INT32_MAX);
    }
    VXC_ENSURE(array->cells <= INT32_MAX, VXC_ERR_RANGE, "grid->extent gives more than INT32_MAX cells");
    return VXC_OK;
}

/* The fault has a word of its own, since the set is sound and stays usable. A plan gives that word. */
static vxc_status move_cells(vxc_context *ctx, const vxc_coords *set, uint64_t *fault,
                             vxc_move_cells_args *args) {
    const bool is_deferred = fault || vxc_on_gpu(ctx);
    if (!fault) {
        vxc_layout scratch = {0};
        VXC_LAYOUT_ADD(&scratch, fault, 1);
        VXC_TRY(vxc_scratch(ctx, &scratch));
        VXC_TRY(vxc_zero(ctx, fault, sizeof *fault));
    }
    args->faults = vxc_fault_sink_for(ctx, set->info.id, fault);
    args->points = set->table.points;
    args->rows = vxc_set_rows(set);
    int64_t items = vxc_item_count(set->bound, args->array.channels);
    VXC_TRY(vxc_move_cells(ctx, args, items, args->sparse.dtype));
    return is_deferred ? VXC_OK : vxc_report_fault(ctx, *fault);
}

/* Gives the axes whose flag is `wanted` their strides, the last axis fastest. Returns that of them all. */
static int64_t stride_axes(vxc_dense_array *array, const int32_t *flags, bool wanted, int64_t stride) {
    for (int a = array->dims - 1; a >= 0; a--) {
        if ((flags && flags[a]) != wanted) continue;
        array->axis_stride[a] = stride;
        stride *= array->grid.extent[a];
    }
    return stride;
}

static vxc_status lay_out(const vxc_context *ctx, const char *name, const vxc_tensor *sparse,
                          const vxc_tensor *dense, const vxc_folding *folding, vxc_dense_array *array) {
    array->channels = sparse->channels;
    if (folding) { /* The model has checked the shapes. */
        const int64_t folded =
            stride_axes(array, folding->axes, true, folding->reversed ? array->channels : 1);
        array->channel_stride = folding->reversed ? 1 : folded;
        array->item_stride = stride_axes(array, folding->axes, false, dense->stride);
    } else {
        VXC_TRY(vxc_check_like(ctx, "dense", dense, name, sparse, array->grid.batch_size * sparse->channels,
                               array->cells));
        if (array->cells) stride_axes(array, NULL, false, 1);
        array->channel_stride = dense->rows > 1 ? dense->stride : 0;
        array->item_stride = array->channels * array->channel_stride;
    }
    array->values = *dense;
    return vxc_check_apart("dense", dense, name, sparse, false);
}

/* What a plan adds to a call. */
typedef struct extras {
    const vxc_folding *folding;
    uint64_t *fault;
} extras;

static vxc_status convert(vxc_context *ctx, const vxc_coords *set, const vxc_dense_grid *grid,
                          const vxc_tensor *sparse, const vxc_tensor *dense, bool to_dense, extras plan) {
    const char *name = to_dense ? "in" : "out";
    vxc_move_cells_args args = {.to_dense = to_dense};
    VXC_TRY(vxc_check_coordinates(ctx, "set", set));
    VXC_TRY(read_grid(grid, set->info.dims, &args.array));
    VXC_TRY(vxc_check_tensor(ctx, name, sparse, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_TRY(vxc_check_set_rows(name, sparse, set));
    VXC_TRY(lay_out(ctx, name, sparse, dense, plan.folding, &args.array));
    args.sparse = *sparse;
    if (to_dense && !vxc_is_empty(dense))
        VXC_TRY(vxc_copy_rows(ctx, &(vxc_tensor){0}, NULL, vxc_exactly(dense->rows), dense));
    return set->bound && sparse->channels ? move_cells(ctx, set, plan.fault, &args) : VXC_OK;
}

vxc_status vxc_to_dense(vxc_context *ctx, const vxc_coords *set, const vxc_dense_grid *grid,
                        const vxc_tensor *in, const vxc_tensor *dense) {
    VXC_RETURN_CALL(ctx, ctx, convert(ctx, set, grid, in, dense, true, (extras){0}));
}

vxc_status vxc_private_to_dense(vxc_context *ctx, const vxc_coords *set, const vxc_dense_grid *grid,
                                const vxc_folding *folding, const vxc_tensor *in, const vxc_tensor *dense,
                                vxc_set_state *stage) {
    const extras plan = {folding, &stage->fault};
    VXC_RETURN_IN_SCOPE(ctx, convert(ctx, set, grid, in, dense, true, plan));
}

vxc_status vxc_from_dense(vxc_context *ctx, const vxc_coords *set, const vxc_dense_grid *grid,
                          const vxc_tensor *dense, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, convert(ctx, set, grid, out, dense, false, (extras){0}));
}

static vxc_status propose_cells(vxc_context *ctx, const vxc_candidates *to, void *shared, int64_t count) {
    vxc_from_cells_args *args = shared;
    args->to = *to;
    return vxc_from_cells(ctx, args, count, args->array.values.dtype);
}

/* Checks that every cell could be a row of a set. */
static vxc_status check_cells(const vxc_dense_array *array) {
    const vxc_dense_grid *grid = &array->grid;
    for (int a = 0; a < array->dims; a++) {
        VXC_REQUIRE(grid->origin[a] % grid->step[a] == 0,
                    "grid->origin[%d] is %d, not a multiple of grid->step[%d], %d", a, grid->origin[a], a,
                    grid->step[a]);
        VXC_ENSURE(grid->origin[a] + (grid->extent[a] - INT64_C(1)) * grid->step[a] <= INT32_MAX,
                   VXC_ERR_RANGE, "grid->extent[%d] reaches past the range of int32", a);
    }
    VXC_ENSURE(grid->batch_size * array->cells <= VXC_MAX_ROWS, VXC_ERR_RANGE,
               "grid has %" PRId64 " cells, more than VXC_MAX_ROWS", grid->batch_size * array->cells);
    return VXC_OK;
}

static vxc_status find_cells(vxc_manager *manager, const vxc_dense_grid *grid, const vxc_tensor *dense,
                             int64_t capacity, vxc_coords **out) {
    vxc_from_cells_args args = {.keep_zeros = !dense};
    vxc_dense_array *array = &args.array;
    VXC_REQUIRE_ARG(out);
    VXC_TRY(read_grid(grid, manager->dims, array));
    VXC_TRY(check_cells(array));
    VXC_TRY(vxc_check_capacity("capacity", capacity));
    int32_t items = array->grid.batch_size;
    if (dense) {
        VXC_TRY(vxc_check_tensor(manager->ctx, "dense", dense, VXC_FLOAT_TYPES, VXC_ANY, array->cells));
        array->values = *dense;
        array->channels = items ? dense->rows / items : 0;
        VXC_REQUIRE(array->channels * items == dense->rows,
                    "dense has %" PRId64 " rows, not a multiple of grid->batch_size, %d", dense->rows, items);
    }
    vxc_coords_options options = {.batch_size = items, .capacity = capacity};
    for (int a = 0; a < manager->dims; a++) options.tensor_stride[a] = array->grid.step[a];
    vxc_source source = {.count = dense && !array->channels ? 0 : items * array->cells,
                         .propose = propose_cells,
                         .args = &args,
                         .distinct = args.keep_zeros};
    return vxc_set_build(manager, &options, &source, out);
}

vxc_status vxc_coords_from_dense(vxc_manager *manager, const vxc_dense_grid *grid, const vxc_tensor *dense,
                                 int64_t capacity, vxc_coords **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(manager, manager->ctx, find_cells(manager, grid, dense, capacity, out));
}
