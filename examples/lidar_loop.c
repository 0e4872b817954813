/* A sensor's loop: one recorded graph serves frames of every size, and one that is too large gives a status.
 * It runs on the GPU if there is one, and else on the CPU. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "street_model.h"

enum { MAX_POINTS = 100000 };

/* The first points of a simulated street. The last frame repeats the first. */
static const struct {
    uint64_t street;
    int64_t points;
} frames[] = {{0, MAX_POINTS}, {1, 40000}, {2, 0}, {3, 1}, {4, MAX_POINTS + 5000}, {0, MAX_POINTS}};

enum { FRAMES = sizeof frames / sizeof frames[0] };

/* Gives the status of a frame, and leaves its scores in the recorded output. */
static vxc_status process(vxc_context *ctx, vxc_plan *plan, vxc_tensor rows, const void *host,
                          int64_t points) {
    rows.rows = points < MAX_POINTS ? points : MAX_POINTS;
    must(vxc_tensor_upload(ctx, host, &rows));
    must(vxc_plan_replay(plan, points));
    int64_t stage = -1;
    vxc_status status = vxc_plan_wait(plan, &stage);
    if (status != VXC_ERR_OVERFLOW) must(status);

    vxc_stage_info info = VXC_STAGE_INFO_INIT;
    must(vxc_plan_get_stage(plan, status == VXC_OK ? 1 : stage, &info));
    if (status == VXC_OK)
        printf("%6" PRId64 " points: %" PRId64 " voxels\n", points, info.rows);
    else
        printf("%6" PRId64 " points: %s, '%s' holds %" PRId64 " rows and needs %" PRId64 "\n", points,
               vxc_status_name(status), info.name, info.capacity, info.rows);
    return status;
}

int main(int argc, char **argv) {
    vxc_model *model = model_from_arguments(argc, argv);
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    must(vxc_model_get_input(model, &input));

    /* All memory is taken here, before the first frame. */
    vxc_context *ctx = NULL;
    vxc_plan *plan = NULL;
    vxc_plan_info info = VXC_PLAN_INFO_INIT;
    vxc_tensor rows, scores;
    must(vxc_context_create(NULL, &ctx));
    must(vxc_plan_create(ctx, model, &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(MAX_POINTS), &plan));
    must(vxc_plan_get_info(plan, &info));
    must(vxc_plan_bind(plan, NULL, info.workspace_bytes));
    must(vxc_tensor_alloc(ctx, MAX_POINTS, 3 + input.feature_count, VXC_F32, &rows));
    must(vxc_tensor_alloc(ctx, info.out_capacity, info.out_channels, VXC_F32, &scores));
    printf("%s: %" PRId64 " steps in a workspace of %.1f MB\n", vxc_context_device_name(ctx), info.steps,
           1e-6 * (double)info.workspace_bytes);

    vxc_tensor features = vxc_tensor_columns(rows, 3, input.feature_count);
    vxc_frame frame = VXC_FRAME_INIT;
    frame.points = &rows;
    frame.features = &features;
    frame.out = &scores;
    must(vxc_plan_capture(plan, &frame));

    size_t bytes = sizeof(float) * (size_t)(scores.rows * scores.channels);
    char *first = malloc(bytes), *latest = malloc(bytes);
    if (!first || !latest) exit(1);
    for (int i = 0; i < FRAMES; i++) {
        vxc_tensor scan = simulate_frame(model, frames[i].street);
        confirm(scan.rows >= MAX_POINTS, "the street has enough points");
        vxc_status status = process(ctx, plan, rows, scan.data, frames[i].points);
        free(scan.data);
        confirm((status == VXC_ERR_OVERFLOW) == (frames[i].points > MAX_POINTS),
                "only the large frame overflows");
        if (status != VXC_OK) continue;
        must(vxc_tensor_download(ctx, &scores, i ? latest : first));
        if (i)
            confirm((memcmp(first, latest, bytes) == 0) == (i == FRAMES - 1),
                    "only the same frame gives the same scores");
    }
    puts("the repeated frame gave the first result, bit for bit");

    free(first);
    free(latest);
    vxc_plan_release(plan);
    vxc_context_release(ctx);
    vxc_model_release(model);
    return 0;
}
