#include "coords/sets/set.h"

#include <stdlib.h>

#include "coords/ragged/ragged.h"
#include "coords/read_loops.h"
#include "coords/sets/manager.h"
#include "core/fault.h"

vxc_status vxc_set_new(vxc_context *ctx, vxc_manager *manager, const vxc_coords_options *options,
                       vxc_coords **out) {
    vxc_coords *set = calloc(1, sizeof *set);
    VXC_REQUIRE_HOST_MEMORY(set);
    set->references = 1;
    set->origin = vxc_origin_here(vxc_context_retain(ctx));
    set->manager = manager;
    if (manager) {
        manager->references++;
        set->table.seed = manager->seed;
    }
    set->info = (vxc_coords_info){.struct_size = sizeof set->info,
                                  .id = ++ctx->last_id,
                                  .capacity = options->capacity,
                                  .dims = manager ? manager->dims : 0,
                                  .batch_size = options->batch_size};
    for (int a = 0; a < VXC_MAX_DIMS; a++)
        set->info.tensor_stride[a] = a < set->info.dims ? options->tensor_stride[a] : 1;
    for (int a = 0; a < VXC_BRICK_AXES; a++)
        set->table.shift[a] = vxc_lowest_bit((uint64_t)set->info.tensor_stride[a]);
    set->table.points.wide = set->info.dims > VXC_BRICK_AXES;
    *out = set;
    return VXC_OK;
}

vxc_coords *vxc_coords_retain(vxc_coords *set) {
    if (set) set->references++;
    return set;
}

void vxc_coords_release(vxc_coords *set) {
    if (!set || --set->references) return;
    vxc_context *ctx = set->origin.ctx;
    vxc_enter_quietly(ctx);
    if (set->manager) vxc_manager_forget(set->manager, set->info.id);
    vxc_free_blocks(ctx, &set->memory);
    vxc_manager_release(set->manager);
    free(set);
    vxc_context_release(ctx);
    vxc_leave(ctx, __func__, VXC_OK);
}

void vxc_set_learn(vxc_coords *set, vxc_set_state state) {
    set->fault = state.fault;
    set->info.count = set->bound = state.fault ? 0 : state.count;
    set->info.non_finite = state.non_finite;
    set->info.cropped = state.cropped;
}

vxc_status vxc_set_resolve(vxc_coords *set) {
    vxc_context *ctx = set->origin.ctx;
    VXC_TRY(vxc_check_origin(ctx, "set", set->origin));
    if (set->info.count < 0) {
        vxc_set_state state;
        VXC_TRY(vxc_fetch(ctx, &state, set->state, sizeof state));
        vxc_set_learn(set, state);
    }
    return vxc_report_fault(ctx, set->fault);
}

vxc_status vxc_set_finish(vxc_coords *set) {
    const vxc_context *ctx = set->origin.ctx;
    return vxc_on_gpu(ctx) || ctx->in_frame ? VXC_OK : vxc_set_resolve(set);
}

vxc_status vxc_check_set(vxc_context *ctx, const char *name, const vxc_coords *set) {
    VXC_REQUIRE(set, "%s is NULL", name);
    VXC_TRY(vxc_check_origin(ctx, name, set->origin));
    return vxc_blame(name, vxc_report_fault(ctx, set->fault));
}

vxc_status vxc_check_coordinates(vxc_context *ctx, const char *name, const vxc_coords *set) {
    VXC_TRY(vxc_check_set(ctx, name, set));
    VXC_REQUIRE(!vxc_is_ragged(set), "%s is ragged rows, which have no coordinates", name);
    return VXC_OK;
}

vxc_status vxc_check_set_rows(const char *name, const vxc_tensor *tensor, const vxc_coords *set) {
    if (tensor->rows == set->info.count || tensor->rows == set->info.capacity) return VXC_OK;
    VXC_REQUIRE(set->info.count >= 0,
                "%s has %" PRId64 " rows, but needs its set's capacity, %" PRId64
                ", until vxc_coords_count() has fetched the count",
                name, tensor->rows, set->info.capacity);
    return VXC_FAIL(VXC_ERR_INVALID, "%s has %" PRId64 " rows, but its set has %" PRId64, name, tensor->rows,
                    set->info.count);
}

vxc_status vxc_rows_that_count(vxc_context *ctx, const vxc_coords *set, const char *name,
                               const vxc_tensor *tensor, vxc_rows *rows) {
    *rows = set ? vxc_set_rows(set) : vxc_exactly(tensor->rows);
    if (!set) return VXC_OK;
    VXC_TRY(vxc_check_set(ctx, "set", set));
    return vxc_check_set_rows(name, tensor, set);
}

vxc_status vxc_check_capacity(const char *name, int64_t capacity) {
    VXC_REQUIRE(capacity >= 0, "%s is negative: %" PRId64, name, capacity);
    VXC_ENSURE(capacity <= VXC_MAX_ROWS, VXC_ERR_RANGE, "%s is %" PRId64 ", more than VXC_MAX_ROWS", name,
               capacity);
    return VXC_OK;
}

static vxc_status fetch_count(vxc_coords *set, int64_t *count) {
    VXC_REQUIRE_ARG(count);
    vxc_status status = vxc_set_resolve(set);
    if (status == VXC_OK) *count = set->info.count;
    if (status == VXC_ERR_OVERFLOW) *count = vxc_fault_detail(set->fault);
    return status;
}

vxc_status vxc_coords_count(vxc_coords *set, int64_t *count) {
    if (count) *count = 0;
    VXC_RETURN_CALL(set, set->origin.ctx, fetch_count(set, count));
}

vxc_status vxc_coords_get_info(const vxc_coords *set, vxc_coords_info *info) {
    VXC_REQUIRE(set, "%s: set is NULL", __func__);
    return vxc_blame(__func__, vxc_write_struct("info", &set->info, info));
}

static vxc_status read_rows(const vxc_coords *set, const vxc_tensor *out) {
    vxc_context *ctx = set->origin.ctx;
    VXC_TRY(vxc_check_set(ctx, "set", set));
    VXC_TRY(vxc_check_index_table(ctx, "out", out, VXC_ANY, 1 + set->info.dims));
    VXC_TRY(vxc_check_set_rows("out", out, set));
    if (!set->bound) return VXC_OK;
    if (vxc_is_ragged(set)) return vxc_ragged_read(set, out);
    vxc_read_points_args args = {set->table.points, vxc_set_rows(set), *out};
    return vxc_read_points(ctx, &args, set->bound);
}

vxc_status vxc_coords_read(const vxc_coords *set, const vxc_tensor *out) {
    VXC_RETURN_CALL(set, set->origin.ctx, read_rows(set, out));
}
