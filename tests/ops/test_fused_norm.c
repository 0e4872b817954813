/* Fused batch norm against the separate calls, which test_norm.c compares with the oracle. */
#include "support/layers.h"

enum { RESIDUAL = 1, RELU = 2, SAVED = 4, IN_PLACE = 8, FROZEN = 16, NO_OUTPUT = 32, COMBINATIONS = 64 };

static void check_fusion(vxc_dtype dtype, int with, int64_t rows, int64_t channels) {
    note(NOTE_CASE, "parts %d, %" PRId64 " x %" PRId64, with, rows, channels);
    matrix x = random_matrix(rows, channels), grad = rounded(random_matrix(rows, channels), dtype);
    matrix residual = with & RESIDUAL ? rounded(random_matrix(rows, channels), dtype) : zeros(rows, channels);
    for (int64_t i = 0; i < rows * channels; i++) x.values[i] += dtype == VXC_F32 ? 1000 : 1;
    rounded(x, dtype);
    vxc_norm norm = {sizeof norm,
                     input(random_matrix(1, channels), VXC_F32),
                     input(random_matrix(1, channels), VXC_F32),
                     1e-5,
                     !(with & FROZEN),
                     0,
                     input(filled(1, channels, rows ? x.values[0] : 0), VXC_F32),
                     input(filled(1, channels, 0.3), VXC_F32)};

    const vxc_tensor *in = input(x, dtype), *added = input(residual, dtype), *grad_out = input(grad, dtype);
    const vxc_tensor *out = with & IN_PLACE ? added : output(rows, channels, dtype);
    const vxc_tensor *grad_residual = with & IN_PLACE ? grad_out : output(rows, channels, dtype);
    vxc_norm_fusion fusion = {sizeof fusion, with & RESIDUAL ? added : NULL, with & RELU,
                              with & SAVED ? output(3, channels, VXC_F64) : NULL};
    vxc_norm_gradients got = {sizeof got, output(rows, channels, dtype), output(1, channels, VXC_F64),
                              output(1, channels, VXC_F64)};
    OK(vxc_fused_batch_norm_forward(fx.ctx, NULL, in, &norm, &fusion, out));
    const bool is_kept = with & RESIDUAL || !(with & NO_OUTPUT);
    OK(vxc_fused_batch_norm_backward(fx.ctx, NULL, in, &norm, &fusion, is_kept ? out : NULL, grad_out, &got,
                                     is_kept ? grad_residual : NULL));

    const vxc_tensor *wide = input(x, VXC_F64), *normal = output(rows, channels, VXC_F64);
    OK(vxc_batch_norm_forward(fx.ctx, NULL, wide, &norm, normal));
    matrix expected = fetch(normal), result = fetch(out);
    for (int64_t i = 0; i < rows * channels; i++) {
        expected.values[i] = fmax(expected.values[i] + residual.values[i], with & RELU ? 0 : -HUGE_VAL);
        if (with & RELU && result.values[i] == 0) grad.values[i] = 0;
    }
    vxc_norm_gradients plain = {sizeof plain, normal, output(1, channels, VXC_F64),
                                output(1, channels, VXC_F64)};
    OK(vxc_batch_norm_backward(fx.ctx, NULL, wide, &norm, input(grad, VXC_F64), &plain));
    double summed = tolerance_of(dtype == VXC_F64 ? VXC_F64 : VXC_F32, false);
    assert_close("out", result, expected, tolerance_of(dtype, false));
    if (is_kept) assert_equal("grad_residual", fetch(grad_residual), grad);
    assert_close("grad_in", fetch(got.in), fetch(plain.in), tolerance_of(dtype, false));
    assert_close("grad_weight", fetch(got.weight), fetch(plain.weight), summed);
    assert_close("grad_bias", fetch(got.bias), fetch(plain.bias), summed);
}

TEST_EACH(matches_the_separate_calls, ON_BOTH, VXC_BF16 + 1, dtype_name(item)) {
    for (int with = 0; with < COMBINATIONS; with++) {
        size_t mark = scope_mark();
        check_fusion(item, with, with % 7 == 6 ? 0 : 300 + with, with % 3 ? 16 : 11);
        unwind(mark);
    }
}

/* A GPU's block has at most 256 channels, and with many rows takes several groups of them. */
TEST(covers_wide_and_long_tensors, ON_BOTH) {
    check_fusion(VXC_F16, RELU | SAVED | NO_OUTPUT, 50, 264);
    check_fusion(VXC_F32, RESIDUAL | RELU, 50, 523);
    check_fusion(VXC_F16, RESIDUAL | RELU | SAVED, 23000, 96);
}

/* Sums of distances from that row would lose the variance's digits. */
TEST(is_not_misled_by_the_first_row, ON_BOTH) {
    enum { ROWS = 200000 };
    matrix x = rounded(random_matrix(ROWS, 8), VXC_F32);
    for (int c = 0; c < 8; c++) x.values[c] = 300;
    const vxc_norm norm = {.struct_size = sizeof norm, .training = 1};
    const vxc_tensor *narrow = output(ROWS, 8, VXC_F32), *wide = output(ROWS, 8, VXC_F64);
    OK(vxc_batch_norm_forward(fx.ctx, NULL, input(x, VXC_F32), &norm, narrow));
    OK(vxc_batch_norm_forward(fx.ctx, NULL, input(x, VXC_F64), &norm, wide));
    assert_close("out", fetch(narrow), fetch(wide), tolerance_of(VXC_F32, false));
}

TEST(saves_the_mean_and_the_inverse_deviation, ON_BOTH) {
    const vxc_tensor *in = input(MATRIX(1, 1, 1, 5, 5), VXC_F16), *out = output(4, 1, VXC_F16);
    vxc_norm norm = {.struct_size = sizeof norm, .training = 1};
    vxc_norm_fusion fusion = {sizeof fusion, input(MATRIX(1, 0, 3, -2, NAN), VXC_F16), 1,
                              output(3, 1, VXC_F64)};
    OK(vxc_fused_batch_norm_forward(fx.ctx, NULL, in, &norm, &fusion, out));
    assert_equal("out", fetch(out), MATRIX(1, 0, 2, 0, NAN));
    assert_equal("statistics", fetch(fusion.statistics), MATRIX(1, 3, 0, 0.5));
}

TEST(refuses_bad_parts, ON_BOTH) {
    const vxc_tensor *in = input(zeros(3, 2), VXC_F64), *grad = input(zeros(3, 2), VXC_F64),
                     *out = output(3, 2, VXC_F64);
    const vxc_norm norm = {.struct_size = sizeof norm, .training = 1};
    const struct {
        const char *words;
        vxc_norm_fusion fusion;
    } cases[] = {{"fusion->residual", {sizeof(vxc_norm_fusion), output(2, 2, VXC_F64), 0, NULL}},
                 {"fusion->statistics", {sizeof(vxc_norm_fusion), NULL, 0, output(3, 2, VXC_F32)}},
                 {"fusion->statistics overlaps in", {sizeof(vxc_norm_fusion), NULL, 0, in}}};
    for (int i = 0; i < COUNT(cases); i++)
        REFUSED(VXC_ERR_INVALID, cases[i].words,
                vxc_fused_batch_norm_forward(fx.ctx, NULL, in, &norm, &cases[i].fusion, out));
    const vxc_norm_fusion relu = {sizeof relu, NULL, 1, NULL};
    const vxc_norm_gradients gradients = {sizeof gradients, grad, NULL, NULL};
    REFUSED(VXC_ERR_INVALID, "out",
            vxc_fused_batch_norm_backward(fx.ctx, NULL, in, &norm, &relu, NULL, grad, &gradients, out));
    REFUSED(VXC_ERR_INVALID, "grad_residual overlaps gradients->in",
            vxc_fused_batch_norm_backward(fx.ctx, NULL, in, &norm, &relu, in, grad, &gradients, grad));
    fetch_rows(out, 0, 1);
    assert_line_still_sums();
}
