#include "ops/plan_support.h"

#include "coords/rowmap/rowmap.h"
#include "core/gate/gpu.h"
#include "kernels/common/copy_loops.h"
#include "kernels/conv/conv.h"
#include "ops/frame_loops.h"

typedef struct frame_job {
    vxc_context *ctx;
    vxc_frame_setting *setting;
    vxc_status (*work)(void *);
    void *argument;
} frame_job;

static vxc_status run_in_setting(void *argument) {
    const frame_job *job = argument;
    vxc_context *ctx = job->ctx;
    vxc_frame_setting *setting = job->setting;
    /* An empty scope returns any deferred blocks while their own allocator is in place. */
    VXC_TRY(vxc_leave(ctx, NULL, vxc_enter(ctx)));
    const int32_t threads = ctx->threads;
    setting->displaced = ctx->allocator;
    if (!setting->threads) setting->threads = vxc_thread_count(ctx);
    ctx->allocator = setting->allocator;
    ctx->threads = setting->threads;
    ctx->in_frame = true;
    ctx->gpu.branches.count = 0;
    vxc_status status = job->work(job->argument);
    ctx->allocator = setting->displaced;
    ctx->threads = threads;
    ctx->in_frame = false;
    return status;
}

static void release_graph(vxc_context *ctx, void *executable) {
#if VXC_CUDA
    /* The device cannot be reached in a forked child. */
    vxc_thread_state saved;
    if (vxc_cuda_succeeded(vxc_cuda_push(ctx->device, &saved)))
        (void)vxc_cuda_succeeded(cudaGraphExecDestroy(executable));
    vxc_cuda_pop(saved);
#else
    (void)ctx, (void)executable;
#endif
}

vxc_status vxc_private_run_frame(vxc_context *ctx, vxc_frame_setting *setting, vxc_status (*work)(void *),
                                 void *argument, vxc_frame_graph *graph) {
    frame_job job = {ctx, setting, work, argument};
    if (!graph) return run_in_setting(&job);
    *graph = (vxc_frame_graph){NULL, release_graph};
    return VXC_IF_CUDA(vxc_cuda_record_graph(ctx, run_in_setting, &job, &graph->executable));
}

#if VXC_CUDA
static vxc_status in_scope(vxc_context *ctx, vxc_status (*call)(vxc_context *)) {
    VXC_RETURN_IN_SCOPE(ctx, call(ctx));
}

static vxc_status branch_on_gpu(vxc_context *ctx, vxc_status (*work)(void *), void *argument) {
    if (!work) return ctx->gpu.branches.count ? in_scope(ctx, vxc_cuda_join_branches) : VXC_OK;
    VXC_TRY(in_scope(ctx, vxc_cuda_begin_branch));
    VXC_TRY(work(argument));
    return ctx->gpu.branches.trunk ? in_scope(ctx, vxc_cuda_end_branch) : VXC_OK;
}
#endif

vxc_status vxc_private_branch(vxc_context *ctx, vxc_status (*work)(void *), void *argument) {
    if (vxc_on_gpu(ctx)) return VXC_IF_CUDA(branch_on_gpu(ctx, work, argument));
    return work ? work(argument) : VXC_OK;
}

static vxc_status replay(vxc_context *ctx, void *executable, int32_t *count, int32_t value) {
    VXC_ENSURE(!ctx->capture, VXC_ERR_CAPTURE, "a replay cannot be captured; capture vxc_plan_run() instead");
    VXC_TRY(vxc_put(ctx, count, &value, 1));
    return executable ? VXC_IF_CUDA(vxc_cuda_launch_graph(ctx, executable)) : VXC_OK;
}

vxc_status vxc_private_replay(vxc_context *ctx, const vxc_frame_graph *graph, int32_t *count, int32_t value) {
    VXC_RETURN_IN_SCOPE(ctx, replay(ctx, graph->executable, count, value));
}

vxc_status vxc_private_check_tensor(vxc_context *ctx, const char *name, const vxc_tensor *tensor,
                                    vxc_frame_types types, int64_t rows, int64_t channels) {
    static const int32_t TYPES[] = {[VXC_FRAME_POINTS] = VXC_POINT_TYPES,
                                    [VXC_FRAME_FEATURES] = VXC_FLOAT_TYPES,
                                    [VXC_FRAME_INDEX] = VXC_INDEX_TYPE,
                                    [VXC_FRAME_BYTES] = 1 << VXC_U8};
    VXC_RETURN_IN_SCOPE(ctx, vxc_check_tensor(ctx, name, tensor, TYPES[types], rows,
                                              tensor && tensor->rows ? channels : VXC_ANY));
}

static vxc_status load_points(vxc_context *ctx, const vxc_point_source *from, const vxc_point_batch *to,
                              vxc_frame_record *record) {
    vxc_set_state *stage = vxc_recorded_stages(record);
    const int64_t rows = to->positions.rows;
    if (from->set) {
        vxc_load_voxels_args args = {from->set->table.points, vxc_set_rows(from->set), *to};
        return vxc_load_voxels(ctx, &args, rows);
    }
    vxc_load_points_args args = {from->tensors, *to,
                                 from->count,   record,
                                 stage,         vxc_fault_sink_for(ctx, ++ctx->last_id, &stage->fault)};
    VXC_TRY(vxc_load_points(ctx, &args, rows));
    vxc_unpack_args unpack = {.rows = {stage, rows}, .to = *to, .big_endian = from->big_endian};
    for (; unpack.first < from->column_count; unpack.first += unpack.count) {
        unpack.count = vxc_min(from->column_count - unpack.first, VXC_UNPACKED_AT_ONCE);
        memcpy(unpack.columns, from->columns + unpack.first, (size_t)unpack.count * sizeof *unpack.columns);
        VXC_TRY(vxc_unpack(ctx, &unpack, rows));
    }
    return VXC_OK;
}

vxc_status vxc_private_load_points(vxc_context *ctx, const vxc_point_source *from, const vxc_point_batch *to,
                                   vxc_frame_record *record) {
    VXC_RETURN_IN_SCOPE(ctx, load_points(ctx, from, to, record));
}

vxc_status vxc_private_record_stage(vxc_context *ctx, const vxc_coords *set, vxc_set_state *stage) {
    vxc_record_stage_args args = {set->state, stage};
    VXC_RETURN_IN_SCOPE(ctx, vxc_record_stage(ctx, &args, 1));
}

static vxc_status read_record(vxc_context *ctx, const vxc_frame_record *record, int64_t count,
                              vxc_frame_record *copy, int64_t *faulty) {
    VXC_TRY(vxc_fetch(ctx, copy, record, vxc_record_bytes(count)));
    vxc_set_state *states = vxc_recorded_stages(copy);
    /* Backwards, so that every fault counts as reported and the message is the first one's. The voxels after
     * their cap have a fault whenever those before it do. */
    vxc_status status = vxc_report_fault(ctx, copy->fault);
    for (int64_t stage = count - 1; stage >= 0; stage--) {
        uint64_t fault = states[stage].fault;
        if (fault) states[stage].count = 0;
        for (int64_t earlier = 0; earlier < stage; earlier++)
            if (states[earlier].fault == fault) fault = 0;
        if (!fault) continue;
        status = vxc_report_fault(ctx, fault);
        *faulty = stage;
        if (status == VXC_ERR_OVERFLOW) states[stage].count = (int32_t)vxc_fault_detail(fault);
    }
    return status;
}

vxc_status vxc_private_read_record(vxc_context *ctx, const vxc_frame_record *record, int64_t count,
                                   vxc_frame_record *copy, int64_t *faulty) {
    VXC_RETURN_IN_SCOPE(ctx, read_record(ctx, record, count, copy, faulty));
}

static vxc_status copy_by_map(vxc_context *ctx, const vxc_rowmap *map, const vxc_tensor *in,
                              const vxc_tensor *out) {
    if (!in) {
        vxc_store_rows_args args = {.targets = map->targets, .items = map->from.rows, .out = *out};
        if (map->to.set) args.voxels = map->to.set->table.points;
        return vxc_store_rows(ctx, &args, out->rows);
    }
    int64_t items = vxc_min(out->rows, map->from.rows);
    VXC_TRY(vxc_copy_rows(ctx, in, map->targets, vxc_exactly(items), out));
    if (items == out->rows) return VXC_OK;
    vxc_epilogue_args rest = {.out = vxc_row_range(*out, items, out->rows - items)};
    return vxc_run_epilogue(ctx, &(vxc_tensor){0}, vxc_exactly(rest.out.rows), &rest);
}

vxc_status vxc_private_copy_rows(vxc_context *ctx, const vxc_coords *set, const vxc_rowmap *map,
                                 const vxc_tensor *in, const vxc_tensor *out) {
    if (vxc_is_empty(out)) return VXC_OK;
    if (map) VXC_RETURN_IN_SCOPE(ctx, copy_by_map(ctx, map, in, out));
    VXC_RETURN_IN_SCOPE(ctx,
                        vxc_copy_rows(ctx, in, NULL, set ? vxc_set_rows(set) : vxc_exactly(out->rows), out));
}
