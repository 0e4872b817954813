/* The ranges that a profiler would see. */
#include <stdio.h>
#include <string.h>

#include "core/context.h"
#include "net/graphs.h"

static char trace[1 << 14]; /* such as "outer(inner())" */
static int depth;

static void append(const char *name, const char *bracket) {
    size_t used = strlen(trace);
    (void)snprintf(trace + used, sizeof trace - used, "%s%s", name, bracket);
}

static void record_open(const char *name) {
    depth++;
    append(name, "(");
}

static void record_close(void) {
    depth--;
    append("", ")");
}

static void start_recording(void) {
    static const vxc_profiler recorder = {record_open, record_close};
    fx.ctx->profiler = &recorder;
    trace[0] = '\0';
    depth = 0;
}

TEST(surround_a_call_that_succeeds_or_fails, ON_BOTH) {
    start_recording();
    OK(vxc_context_synchronize(fx.ctx));
    REFUSED(VXC_ERR_INVALID, NULL, vxc_tensor_copy(fx.ctx, NULL, NULL));
    REFUSED(VXC_ERR_INVALID, NULL, vxc_tensor_copy(NULL, NULL, NULL));
    ck_assert_str_eq(trace, "vxc_context_synchronize()vxc_tensor_copy()");
}

TEST(name_the_steps_of_a_plan, ON_BOTH) {
    vxc_model *model = new_graph();
    const vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(3, 1);
    const char *node = add_conv(model, "input", &shape, 8);
    const vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(16);
    vxc_plan *plan = make_plan(model, &options);
    const vxc_tensor points = vxc_tensor_view(device_scratch(sizeof(float[16][4])), 16, 4, VXC_F32);
    const vxc_tensor out = vxc_tensor_view(device_scratch(sizeof(float[16][8])), 16, 8, VXC_F32);
    device_fill(points.data, 0, sizeof(float[16][4]));
    const vxc_frame frame = frame_of(&points, &out);

    start_recording();
    OK(vxc_plan_run(plan, &frame));
    ck_assert_int_eq(depth, 0);
    ck_assert_ptr_eq(strstr(trace, "vxc_plan_run("), trace);
    const char *step = strstr(trace, text("%s(", node));
    ck_assert_msg(step && strstr(step, "vxc_filter_apply())"), "%s", trace);
    OK(vxc_plan_wait(plan, NULL));
}

TEST(close_wherever_making_a_plan_fails, ON_BOTH) {
    const vxc_model *model = small_unet();
    const vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(16);
    vxc_status status = VXC_ERR_NO_MEMORY;
    for (int64_t failing = 1; status == VXC_ERR_NO_MEMORY; failing++) {
        start_recording();
        fx.fail_in = failing;
        vxc_plan *plan = NULL;
        status = vxc_plan_create(fx.ctx, model, &options, &plan);
        vxc_plan_release(plan);
        ck_assert_int_eq(depth, 0);
    }
    fx.fail_in = 0;
    OK(status);
    ck_assert_int_gt(fx.refusals, 0);
}
