/* A training step. The first with some views runs on the context's allocator, and adds up what it takes. The
 * next ones run in one workspace of that size, and on a GPU as a graph. */
#include "core/gate/gpu.h"
#include "fields/common/arguments.h"
#include "fields/common/fill_loops.h"
#include "fields/training/loss_loops.h"
#include "fields/training/trainer.h"

typedef struct step_job {
    vxc_trainer *trainer;
    vxc_training_batch batch;
    vxc_frame_setting setting;
    size_t taken;
} step_job;

void vxc_trainer_forget_step(vxc_trainer *trainer) {
    vxc_replay *replay = &trainer->replay;
    if (replay->graph.executable) replay->graph.release(trainer->ctx, replay->graph.executable);
    vxc_free_blocks(trainer->ctx, &replay->memory);
    *replay = (vxc_replay){0};
}

/* With a workspace nothing is freed or reused. Every size is a multiple of the alignment. */
static void *take(void *user, size_t size, size_t alignment, void *stream) {
    step_job *job = user;
    const vxc_replay *replay = &job->trainer->replay;
    const vxc_allocator *own = &job->setting.displaced;
    job->taken += size;
    if (!replay->workspace) return own->allocate(own->user, size, alignment, stream);
    return job->taken <= replay->bytes ? replay->workspace + (job->taken - size) : NULL;
}

static void give_back(void *user, void *pointer, size_t size, void *stream) {
    const step_job *job = user;
    const vxc_allocator *own = &job->setting.displaced;
    if (!job->trainer->replay.workspace) own->free(own->user, pointer, size, stream);
}

/* Fills `encoded` and `grad_out`. The predictions stay in fp32, so the loss sees no rounding of them. */
static vxc_status find_loss(const step_job *job, const vxc_tensor *encoded, const vxc_tensor *grad_out) {
    const vxc_trainer *trainer = job->trainer;
    const vxc_training_batch *batch = &job->batch;
    vxc_context *ctx = trainer->ctx;
    const int64_t terms = grad_out->rows * grad_out->channels;
    vxc_loss_args args = {(vxc_loss)trainer->loss,        (int32_t)grad_out->channels,
                          (float)(1 / (double)terms),     .target = vxc_view_of(batch->target),
                          .pdf = vxc_view_of(batch->pdf), .grad = grad_out->data};
    vxc_tensor predictions;
    vxc_layout layout = {0};
    vxc_layout_tensor(&layout, &predictions, grad_out->rows, grad_out->channels, VXC_F32);
    VXC_LAYOUT_ADD(&layout, args.terms, batch->loss ? terms : 0);
    VXC_TRY(vxc_scratch(ctx, &layout));
    args.predictions = predictions.data;
    VXC_TRY(vxc_field_forward(ctx, trainer->field, NULL, vxc_trainer_weights(trainer), batch->in, encoded,
                              &predictions));
    VXC_TRY(vxc_find_loss(ctx, &args, terms));
    return batch->loss ? vxc_add_up(ctx, args.terms, terms, false, trainer->optimizer.sum_room,
                                    vxc_view_of(batch->loss))
                       : VXC_OK;
}

static vxc_status queue_in_scope(const step_job *job) {
    vxc_trainer *trainer = job->trainer;
    const vxc_training_batch *batch = &job->batch;
    const vxc_field *field = trainer->field;
    const int64_t rows = batch->target ? batch->in->rows : 0;
    vxc_tensor encoded, grad_out, gradient;
    vxc_layout layout = {0};
    vxc_layout_tensor(&layout, &encoded, rows, field->info.encoded, field->dtype);
    vxc_layout_tensor(&layout, &grad_out, rows, field->info.outputs, VXC_F32);
    vxc_layout_tensor(&layout, &gradient, 1, field->info.parameters, VXC_F32);
    VXC_TRY(vxc_scratch(trainer->ctx, &layout));
    if (batch->target) VXC_TRY(find_loss(job, &encoded, &grad_out));
    VXC_TRY(vxc_field_backward(trainer->ctx, field, NULL, vxc_trainer_weights(trainer), batch->in,
                               batch->target ? &encoded : NULL, batch->target ? &grad_out : batch->grad_out,
                               &gradient, NULL));
    trainer->torn = !trainer->ctx->capture;
    return vxc_optimizer_update(&trainer->optimizer, gradient.data);
}

static vxc_status queue(void *argument) {
    const step_job *job = argument;
    VXC_RETURN_IN_SCOPE(job->trainer->ctx, queue_in_scope(job));
}

static vxc_status check_batch(const vxc_trainer *trainer, const vxc_training_batch *b) {
    const vxc_field_info *info = &trainer->field->info;
    const int64_t rows = vxc_rows_of(b->in);
    VXC_REQUIRE(!b->target != !b->grad_out, "give either batch->target or batch->grad_out");
    VXC_REQUIRE(b->target || !(b->pdf || b->loss), "batch->pdf and batch->loss go with batch->target");
    VXC_CHECK_ARGUMENTS(trainer->ctx, {"batch->in", b->in, .rows = VXC_ANY, info->inputs},
                        {"batch->target", b->target, VXC_OPTIONAL, .rows = rows, info->outputs},
                        {"batch->pdf", b->pdf, VXC_OPTIONAL, .rows = rows, info->outputs},
                        {"batch->grad_out", b->grad_out, VXC_OPTIONAL, .rows = rows, info->outputs},
                        {"batch->loss", b->loss, VXC_OPTIONAL | VXC_OUTPUT, .rows = 1, 1});
    return VXC_OK;
}

/* Keeps the workspace and the graph only if the views are those of the step before. */
static void note_views(vxc_trainer *trainer, const vxc_training_batch *b) {
    const vxc_tensor *given[VXC_BATCH_TENSORS] = {b->in, b->target, b->pdf, b->loss, b->grad_out},
                     absent = {0};
    bool same = true;
    for (int i = 0; i < VXC_BATCH_TENSORS; i++) {
        const vxc_tensor *now = given[i] ? given[i] : &absent, *old = &trainer->replay.views[i];
        same &= now->data == old->data && now->rows == old->rows && now->stride == old->stride &&
                now->dtype == old->dtype;
    }
    if (!same) vxc_trainer_forget_step(trainer);
    for (int i = 0; i < VXC_BATCH_TENSORS; i++) trainer->replay.views[i] = given[i] ? *given[i] : absent;
}

static vxc_status begin_in_scope(step_job *job, const vxc_training_batch *batch) {
    vxc_trainer *trainer = job->trainer;
    vxc_replay *replay = &trainer->replay;
    VXC_REQUIRE_ARG(batch);
    VXC_TRY(vxc_read_struct("batch", batch, &job->batch));
    VXC_TRY(vxc_trainer_check_whole(trainer));
    VXC_TRY(vxc_trainer_check_may_change(trainer));
    VXC_TRY(check_batch(trainer, &job->batch));
    if (!job->batch.in->rows)
        return vxc_fill(trainer->ctx, vxc_exactly(1), 1, vxc_view_of(job->batch.loss), 0);
    note_views(trainer, &job->batch);
    vxc_layout layout = {0};
    if (!replay->workspace) VXC_LAYOUT_ADD(&layout, replay->workspace, (int64_t)replay->bytes);
    VXC_TRY(vxc_allocate(trainer->ctx, &layout, &replay->memory));
    return vxc_optimizer_send_ticks(&trainer->optimizer, trainer->steps);
}

static vxc_status begin(step_job *job, const vxc_training_batch *batch) {
    VXC_RETURN_IN_SCOPE(job->trainer->ctx, begin_in_scope(job, batch));
}

static vxc_status end_in_scope(vxc_trainer *trainer) {
    void *graph = trainer->replay.graph.executable;
    if (graph) VXC_TRY(VXC_IF_CUDA(vxc_cuda_launch_graph(trainer->ctx, graph)));
    trainer->torn = true;
    VXC_TRY(vxc_optimizer_finish_step(&trainer->optimizer, trainer->steps));
    trainer->torn = false;
    trainer->steps++;
    return VXC_OK;
}

static vxc_status step(vxc_trainer *trainer, const vxc_training_batch *batch) {
    vxc_context *ctx = trainer->ctx;
    vxc_replay *replay = &trainer->replay;
    step_job job = {trainer, VXC_TRAINING_BATCH_INIT, .taken = 0};
    job.setting.allocator =
        (vxc_allocator){sizeof(vxc_allocator), ctx->device, &job, take, give_back, NULL, NULL};
    VXC_TRY(begin(&job, batch));
    if (!batch->in->rows) return VXC_OK;
    if (!replay->graph.executable) {
        VXC_TRY(vxc_private_run_frame(ctx, &job.setting, queue, &job,
                                      vxc_on_gpu(ctx) && replay->workspace ? &replay->graph : NULL));
        replay->bytes = job.taken;
    }
    VXC_RETURN_IN_SCOPE(ctx, end_in_scope(trainer));
}

vxc_status vxc_trainer_step(vxc_trainer *trainer, const vxc_training_batch *batch) {
    VXC_REQUIRE(trainer, "%s: trainer is NULL", __func__);
    const vxc_profiler *range = vxc_open_range(trainer->ctx->profiler, __func__);
    return vxc_close_range(range, vxc_blame(__func__, step(trainer, batch)));
}
