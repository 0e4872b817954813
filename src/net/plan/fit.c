/* Fitting a plan's capacities to sample frames. The weights are loaded once, and only the layout repeats. */
#include <stdio.h>
#include <stdlib.h>

#include "net/plan/plan.h"

enum { SPARE_ROWS = 128 };

typedef struct fitting {
    vxc_plan *plan;
    const vxc_frame *const *frames;
    int64_t count;
    double margin;
    int64_t *least, *seen; /* by stage: the caller's capacity, and the most rows so far */
} fitting;

static int64_t with_margin(int64_t rows, double margin) {
    return (int64_t)fmin(ceil((double)rows * (1 + margin)) + SPARE_ROWS, VXC_MAX_ROWS);
}

static vxc_status lay_out_and_bind(vxc_plan *plan) {
    VXC_TRY(vxc_plan_lay_out(plan));
    return vxc_plan_bind(plan, NULL, 0);
}

/* The later stages grow too, or each would overflow in turn. */
static vxc_status grow(vxc_plan *plan, int64_t stage) {
    vxc_stage *stages = plan->program.stages;
    const int64_t rows = with_margin(vxc_stage_rows(plan, stage), 0.5);
    for (int64_t s = stage; s < plan->program.stage_count; s++)
        stages[s].limit = vxc_max(stages[s].limit, rows);
    return lay_out_and_bind(plan);
}

static vxc_status measure(const fitting *f, const vxc_frame *frame) {
    vxc_plan *plan = f->plan;
    for (;;) {
        int64_t stage = -1;
        VXC_TRY(vxc_read_frame(plan, frame, false));
        VXC_TRY(vxc_run_in_workspace(plan, &plan->latest, NULL));
        vxc_status status = vxc_plan_wait(plan, &stage);
        if (status == VXC_OK) break;
        if (status != VXC_ERR_OVERFLOW || stage < 1) return status;
        VXC_TRY(grow(plan, stage));
    }
    for (int32_t s = 0; s < plan->program.stage_count; s++)
        f->seen[s] = vxc_max(f->seen[s], vxc_stage_rows(plan, s));
    return VXC_OK;
}

static vxc_status blame_frame(int64_t index, vxc_status status) {
    return status == VXC_OK ? VXC_OK : vxc_fail(status, "frames[%" PRId64 "]: %s", index, vxc_last_error());
}

/* Every stage starts with room for the points, which a strided set never exceeds. Left open, each reached set
 * would get the kernel's volume times the capacity of the one before. */
static vxc_status fit(const fitting *f, int64_t max_points) {
    vxc_plan *plan = f->plan;
    vxc_program *program = &plan->program;
    int64_t points = 1;
    for (int64_t i = 0; i < f->count; i++) {
        VXC_TRY(blame_frame(i, vxc_read_frame(plan, f->frames[i], false)));
        points = vxc_max(points, plan->latest.in.tensors.positions.rows);
    }
    plan->options.max_points = vxc_min(points, max_points ? max_points : VXC_MAX_ROWS);
    for (int32_t s = 1; s < program->stage_count; s++) {
        f->least[s] = program->stages[s].limit;
        program->stages[s].limit = plan->options.max_points;
    }
    VXC_TRY(lay_out_and_bind(plan));
    for (int64_t i = 0; i < f->count; i++) VXC_TRY(blame_frame(i, measure(f, f->frames[i])));

    plan->options.max_points = max_points ? max_points : with_margin(f->seen[0], f->margin);
    for (int32_t s = 1; s < program->stage_count; s++)
        program->stages[s].limit = vxc_max(f->least[s], with_margin(f->seen[s], f->margin));
    memset(plan->known, 0, vxc_record_bytes(program->stage_count));
    plan->dropped = (vxc_dropped)VXC_DROPPED_INIT;
    return vxc_plan_lay_out(plan);
}

/* A sample that overflowed a trial layout, and that nobody waited for, is no fault of the caller's. */
static vxc_status forget_faults(vxc_context *ctx, vxc_status status) {
    char message[1024];
    (void)snprintf(message, sizeof message, "%s", vxc_last_error());
    (void)vxc_context_synchronize(ctx);
    return vxc_fail(status, "%s", message);
}

static vxc_status compile_and_fit(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                                  fitting *f) {
    VXC_REQUIRE_ARG(options);
    VXC_REQUIRE(f->count > 0, "count is %" PRId64 ", not positive", f->count);
    VXC_REQUIRE(f->frames, "frames is NULL");
    VXC_REQUIRE(isfinite(f->margin) && f->margin >= 0, "margin is %g, not finite and at least 0", f->margin);
    vxc_plan_options ours = VXC_PLAN_OPTIONS_INIT(0);
    VXC_TRY(vxc_read_struct("options", options, &ours));
    const int64_t max_points = ours.max_points;
    if (!max_points) ours.max_points = 1;
    VXC_TRY(vxc_plan_compile(ctx, model, &ours, &f->plan));
    const size_t stages = (size_t)f->plan->program.stage_count;
    VXC_REQUIRE_HOST_MEMORY(f->least = calloc(2 * stages, sizeof *f->least));
    f->seen = f->least + stages;
    vxc_status status = fit(f, max_points);
    return status == VXC_OK ? VXC_OK : forget_faults(ctx, status);
}

vxc_status vxc_plan_fit(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                        const vxc_frame *const *frames, int64_t count, double margin, vxc_plan **out) {
    VXC_REQUIRE(out, "%s: out is NULL", __func__);
    fitting f = {.frames = frames, .count = count, .margin = margin};
    vxc_status status = compile_and_fit(ctx, model, options, &f);
    free(f.least);
    *out = status == VXC_OK ? f.plan : NULL;
    if (status != VXC_OK) vxc_plan_release(f.plan);
    return vxc_blame(__func__, status);
}
