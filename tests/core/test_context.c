#include <pthread.h>
#include <string.h>

#include "support/layers.h"

TEST(names_statuses_and_the_version, ON_CPU) {
    ck_assert_str_eq(vxc_status_name(VXC_OK), "VXC_OK");
    ck_assert_str_eq(vxc_status_name(VXC_ERR_FORMAT), "VXC_ERR_FORMAT");
    for (int a = VXC_OK; a <= VXC_ERR_FORMAT + 1; a++)
        for (int b = VXC_OK; b < a; b++) ck_assert_str_ne(vxc_status_name(a), vxc_status_name(b));
    ck_assert_str_eq(vxc_version(),
                     text("%d.%d.%d", VXC_VERSION_MAJOR, VXC_VERSION_MINOR, VXC_VERSION_PATCH));
}

static void *fail_elsewhere(void *started_blank) {
    *(bool *)started_blank = vxc_last_error()[0] == '\0';
    vxc_fail(VXC_ERR_IO, "theirs");
    return NULL;
}

TEST(keeps_a_message_for_each_thread, ON_CPU) {
    ck_assert_int_eq(vxc_fail(VXC_ERR_RANGE, "ours %d", 7), VXC_ERR_RANGE);
    pthread_t thread;
    bool started_blank = false;
    ck_assert_int_eq(pthread_create(&thread, NULL, fail_elsewhere, &started_blank), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    ck_assert(started_blank);
    ck_assert_str_eq(vxc_last_error(), "ours 7");
}

TEST(tells_its_device, ON_BOTH) {
    ck_assert_int_eq(vxc_context_device(fx.ctx), fx.device);
    const char *name = vxc_context_device_name(fx.ctx);
    ck_assert_ptr_eq(strstr(name, fx.gpu ? "cuda:0 (" : "cpu"), name);
}

TEST(chooses_a_gpu_if_there_is_one, ON_BOTH) {
    int32_t count = -1;
    vxc_status status = vxc_device_count(&count);
    ck_assert_int_ge(count, 0);
    ck_assert_int_eq(status, count ? VXC_OK : VXC_ERR_NO_DEVICE);
    vxc_context *ctx = NULL;
    MAKE(ctx, vxc_context_create(NULL, &ctx));
    ck_assert_int_eq(vxc_context_device(ctx), count ? 0 : VXC_DEVICE_CPU);

    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    options.allocator = &fx.memory;
    MAKE(ctx, vxc_context_create(&options, &ctx));
    ck_assert_int_eq(vxc_context_device(ctx), fx.device);

    options = (vxc_context_options){sizeof options, count, 0, NULL, NULL};
    REFUSED(VXC_ERR_NO_DEVICE, NULL, vxc_context_create(&options, &ctx));
    ck_assert_ptr_null(ctx);
}

TEST(refuses_bad_options, ON_CPU) {
    vxc_context *ctx = NULL;
    vxc_allocator no_functions = VXC_ALLOCATOR_INIT, other_device = fx.memory;
    other_device.device = 0;
    const struct {
        const char *words;
        vxc_context_options options;
    } cases[] = {{"struct_size", {0, VXC_DEVICE_CPU, 0, NULL, NULL}},
                 {"struct_size", {sizeof(vxc_context_options) + 8, VXC_DEVICE_CPU, 0, NULL, NULL}},
                 {"device", {sizeof(vxc_context_options), -3, 0, NULL, NULL}},
                 {"threads", {sizeof(vxc_context_options), VXC_DEVICE_CPU, -1, NULL, NULL}},
                 {"stream", {sizeof(vxc_context_options), VXC_DEVICE_CPU, 0, &ctx, NULL}},
                 {"allocator", {sizeof(vxc_context_options), VXC_DEVICE_CPU, 0, NULL, &no_functions}},
                 {"allocator", {sizeof(vxc_context_options), VXC_DEVICE_CPU, 0, NULL, &other_device}}};
    for (int i = 0; i < COUNT(cases); i++)
        REFUSED(VXC_ERR_INVALID, cases[i].words, vxc_context_create(&cases[i].options, &ctx));
    REFUSED(VXC_ERR_INVALID, "out", vxc_context_create(NULL, NULL));
    REFUSED(VXC_ERR_INVALID, "count", vxc_device_count(NULL));
    REFUSED(VXC_ERR_INVALID, "ctx", vxc_context_synchronize(NULL));
    REFUSED(VXC_ERR_INVALID, "diagnostics", vxc_context_diagnostics(fx.ctx, NULL));
}

TEST(takes_the_shorter_structs_of_older_callers, ON_CPU) {
    vxc_context_options options = {offsetof(vxc_context_options, stream), VXC_DEVICE_CPU, 1, &options, NULL};
    vxc_context *ctx = NULL;
    MAKE(ctx, vxc_context_create(&options, &ctx));
    vxc_diagnostics counters = {offsetof(vxc_diagnostics, waits), 9, 9, 9, 9};
    OK(vxc_context_diagnostics(ctx, &counters));
    ck_assert_uint_eq(counters.zero_launches, 0);
    ck_assert_uint_eq(counters.waits, 9);
}

/* The tests of what must not launch or wait rest on these counters. */
TEST(counts_launches_and_waits, ON_BOTH) {
    vxc_diagnostics before = diagnostics();
    OK(vxc_tensor_copy(fx.ctx, input(LINE_FEATURES, VXC_F32), output(3, 1, VXC_F16)));
    ck_assert_uint_gt(diagnostics().launches, before.launches);
    ck_assert_uint_eq(diagnostics().waits, before.waits);
    OK(vxc_context_synchronize(fx.ctx));
    ck_assert_uint_eq(diagnostics().waits, before.waits + fx.gpu);
}

static void restore_context(void *ctx) { fx.ctx = ctx; }

/* Sends the helpers to another context until the scope unwinds. */
static void switch_context(int32_t device, int32_t threads) {
    vxc_context_options options = {sizeof options, device, threads, NULL, NULL};
    vxc_context *ctx = NULL;
    MAKE(ctx, vxc_context_create(&options, &ctx));
    defer(restore_context, fx.ctx);
    fx.ctx = ctx;
}

TEST(gives_the_same_bits_with_any_thread_count, ON_CPU) {
    oracle_set rows = random_set(3, 5000, 2, STRIDE(1));
    matrix in = random_matrix(5000, 24), weights = random_matrix(27 * 24, 40);
    matrix expected = convolve(make_cube_map(rows), in, weights, NULL);
    for (int32_t threads = 1; threads <= 5; threads += 2) {
        switch_context(VXC_DEVICE_CPU, threads);
        assert_equal(text("%d threads", threads), convolve(make_cube_map(rows), in, weights, NULL), expected);
    }
}
