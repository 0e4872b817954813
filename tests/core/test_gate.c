/* The gate itself, which operators never show zero work or a launch that CUDA refuses. */
#include "core/gate/gpu.h"
#include "kernels/common/copy_loops.h"
#include "support/layers.h"

enum { WORDS = 64 };

static int32_t host_words[WORDS];
static int ranges_run;

static void count_range(const void *args, int64_t begin, int64_t end, int32_t thread) {
    (void)args, (void)begin, (void)end, (void)thread;
    ranges_run++;
}

static vxc_status loop_over_nothing(const vxc_tensor *words) {
    return vxc_copy_elements(fx.ctx, &(vxc_gather_rows_args){.in = *words, .out = *words}, 0);
}

static vxc_status range_of_nothing(const vxc_tensor *words) {
    return vxc_parallel(fx.ctx, count_range, words, 0, 1);
}

static vxc_status zero_nothing(const vxc_tensor *words) { return vxc_zero(fx.ctx, words->data, 0); }

static vxc_status put_nothing(const vxc_tensor *words) { return vxc_put(fx.ctx, words->data, host_words, 0); }

static vxc_status upload_nothing(const vxc_tensor *words) {
    vxc_tensor none = vxc_tensor_view(words->data, 0, 1, VXC_I32);
    return vxc_transfer(fx.ctx, &none, host_words, false);
}

static vxc_status sort_nothing(const vxc_tensor *words) {
    return vxc_sort_run(fx.ctx, &(vxc_sort){.bits = 8, .sorted_values = words->data});
}

static vxc_status scan_nothing(const vxc_tensor *words) {
    return vxc_scan_run(fx.ctx, &(vxc_scan){.values = words->data});
}

static vxc_status multiply_nothing(const vxc_tensor *words) {
    vxc_tensor none = vxc_tensor_view(words->data, 0, 1, VXC_F32);
    vxc_gemm gemm = {.a = none, .b = vxc_tensor_view(words->data, 1, 1, VXC_F32), .c = none};
    (void)gemm; /* in a build without CUDA */
    return VXC_IF_CUDA(vxc_gemm_cuda(fx.ctx, &gemm, NULL));
}

static const struct {
    const char *name;
    vxc_status (*request)(const vxc_tensor *words);
} requests[] = {{"loop", loop_over_nothing}, {"range", range_of_nothing},  {"zero", zero_nothing},
                {"put", put_nothing},        {"copy", upload_nothing},     {"sort", sort_nothing},
                {"scan", scan_nothing},      {"product", multiply_nothing}};

static vxc_status refuse(const char *name) { return vxc_fail(VXC_ERR_CUDA, "%s got past the gate", name); }

TEST_TABLE(turns_zero_work_away, ON_BOTH, requests) {
    if (!fx.gpu && requests[item].request == multiply_nothing) skip_test("only a GPU calls a BLAS");
    const vxc_tensor *words = output(WORDS, 1, VXC_I32);
    vxc_diagnostics before = diagnostics();
    ranges_run = 0;
    for (int vetoed = 0; vetoed < 2; vetoed++) {
        fx.ctx->veto = vetoed ? refuse : NULL;
        vxc_status status = vxc_enter(fx.ctx);
        if (status == VXC_OK) status = requests[item].request(words);
        fx.ctx->veto = NULL;
        OK(vxc_leave(fx.ctx, NULL, status));
    }
    vxc_diagnostics after = diagnostics();
    fx.ctx->counters.zero_launches = 0; /* as the fixture expects */
    ck_assert_int_eq(ranges_run, 0);
    ck_assert_int_eq(after.pending_error, 0);
    ck_assert_uint_eq(after.launches, before.launches);
    ck_assert_uint_eq(after.waits, before.waits);
    ck_assert_uint_eq(after.zero_launches, before.zero_launches + 2);
    fetch_rows(words, 0, 1);
}

/* The probe is a loop, and all-zero arguments give it no items. */
static vxc_status launch_probe(int64_t blocks, int32_t threads) {
    static const int64_t arguments[8];
    (void)blocks, (void)threads, (void)arguments;
    vxc_status status = vxc_enter(fx.ctx);
    if (status == VXC_OK)
        status = VXC_IF_CUDA(
            vxc_cuda_launch(fx.ctx, "the probe", vxc_cuda_probe_kernel(), blocks, threads, 0, arguments));
    return vxc_leave(fx.ctx, NULL, status);
}

/* compute-sanitizer reports the refused CUDA call. */
TEST(clears_a_launch_that_cuda_refuses, ON_GPU) {
    REFUSED(VXC_ERR_RANGE, "the probe", launch_probe(INT64_C(1) << 31, 32));
    REFUSED(VXC_ERR_CUDA, "the probe failed", launch_probe(1, 4096));
    ck_assert_int_eq(diagnostics().pending_error, 0);
    OK(launch_probe(1, 32));
    assert_line_still_sums();
}
