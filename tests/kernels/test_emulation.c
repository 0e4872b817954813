/* fp32 is as exact, and has the same range, on the tensor cores as by FMA. */
#include <float.h>

#include "core/context.h"
#include "kernels/common/emulation.h"
#include "support/backprop.h"

static const vxc_conv_path paths[] = {VXC_PATH_AUTO, VXC_PATH_FUSED_MMA, VXC_PATH_FUSED_FMA};
static const char *const path_names[] = {"auto", "mma", "fma"};

static double half_of(uint32_t bracket, int which) {
    return vxc_widen_half((uint16_t)(bracket >> 16 * which), true);
}

static double emulated_product(float x, float y) {
    vxc_split_value a = vxc_split(x, VXC_SIDE_A), b = vxc_split(y, VXC_SIDE_B);
    ck_assert_uint_eq((a.high | b.high) & ~VXC_TF32_BITS, 0);
    return (double)vxc_bits_float(a.high) * vxc_bits_float(b.high) +
           half_of(a.bracket, 0) * half_of(b.bracket, 0) + half_of(a.bracket, 1) * half_of(b.bracket, 1);
}

TEST(a_product_has_a_small_error_and_no_bias, ON_CPU) {
    enum { PRODUCTS = 20000 };
    matrix factors = random_matrix(PRODUCTS, 2);
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < PRODUCTS; i++) {
        float x = ldexpf((float)row_of(factors, i)[0], random_int(-80, 127)),
              y = (float)row_of(factors, i)[1];
        double error = emulated_product(x, y) / ((double)x * y) - 1;
        sum += error, squares += error * error;
    }
    ck_assert_double_le(sqrt(squares / PRODUCTS), 8e-7);
    ck_assert_double_le(fabs(sum / PRODUCTS), 2e-8);
    ck_assert_double_eq_tol(emulated_product(FLT_MAX, 0.3F) / FLT_MAX, 0.3F, 2e-6);
    ck_assert_double_eq(emulated_product(0.3F, -INFINITY), -INFINITY);
    ck_assert_double_eq(emulated_product(-INFINITY, -INFINITY), INFINITY);
    ck_assert_double_eq(emulated_product(INFINITY, -1e-44F), -INFINITY);
    ck_assert_double_nan(emulated_product(INFINITY, 0));
    ck_assert_double_nan(emulated_product(vxc_bits_float(0x7F800001), 1));
    ck_assert_double_nan(emulated_product(1, vxc_bits_float(0x7FFFFFFF)));
}

static matrix uniform_from(double least, int64_t rows, int64_t cols) {
    matrix m = random_matrix(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) m.values[i] = least + (1 - least) * (m.values[i] + 1) / 2;
    return m;
}

/* Terms of one sign show a bias that grows with the length of a sum. */
TEST_EACH(long_sums_are_within_2e_6, ON_GPU, 2, path_names[item]) {
    static const int64_t widths[][2] = {{32, 32}, {128, 128}, {1024, 96}, {96, 1024}};
    fx.variant.path = item                             ? VXC_PATH_FUSED_MMA
                      : has_path(VXC_PATH_FUSED_WGMMA) ? VXC_PATH_FUSED_WGMMA
                                                       : VXC_PATH_FUSED_MMA;
    fx.ctx->gpu.multiprocessors = 1; /* so that no sum is split */
    twin_map map = make_cube_map(solid_cube(4, 0));
    matrix sources = oracle_kmap(map.in.expected, map.out.expected.rows, &map.shape, false);
    for (int i = 0; i < 2 * COUNT(widths); i++) {
        size_t mark = scope_mark();
        int64_t cin = widths[i / 2][0], cout = widths[i / 2][1];
        note(NOTE_CASE, "%" PRId64 " to %" PRId64 " channels, from %d", cin, cout, -(i % 2));
        backprop net = make_backprop(map, (backprop_spec){.cin = cin, .cout = cout});
        for (int t = IN; t < OUT; t++)
            set_values(&net, t,
                       t == BIAS ? zeros(1, cout)
                                 : uniform_from(-(i % 2), net.host[t].rows, net.host[t].cols));
        OK(run_forward(&net));
        OK(run_backward(&net));
        const matrix sums[] = {[OUT] = zeros(sources.rows, cout),
                               [GRAD_IN] = zeros(sources.rows, cin),
                               [GRAD_WEIGHTS] = zeros(27 * cin, cout)};
        sum_over_pairs(sources, net.host, sums);
        for (int t = OUT; t <= GRAD_WEIGHTS; t++)
            assert_close(layer_tensor_names[t], fetch_rows(net.tensors[t], sums[t].rows, 1), sums[t], 2e-6);
        unwind(mark);
    }
}

/* A row is the two factors of a product. */
TEST_EACH(products_have_the_range_of_fp32, ON_GPU, COUNT(paths), path_names[item]) {
    matrix cases = MATRIX(2, FLT_MAX, 0.3, -0.7, FLT_MAX, 1.1e30, 1.3e-30, 1.3e-33, 1.1e37, 1.1e30, 1.3e30,
                          -1.2e30, 1.7e30, 1.9e25, -1.6e33, INFINITY, -INFINITY, INFINITY, 1e30, -1e-30,
                          INFINITY, INFINITY, 0, NAN, 0);
    rounded(cases, VXC_F32);
    vxc_conv_options options = VXC_CONV_OPTIONS_INIT;
    options.path = paths[item];
    for (int64_t i = 0; i < cases.rows; i++) {
        const double *of = row_of(cases, i);
        note(NOTE_CASE, "%g * %g", of[0], of[1]);
        const vxc_tensor *a = input(MATRIX(1, of[0]), VXC_F32), *b = input(MATRIX(1, of[1]), VXC_F32);
        const vxc_tensor *out = output(1, 1, VXC_F32);
        vxc_conv_gradients gradients = {sizeof gradients, NULL, output(1, 1, VXC_F32), NULL};
        OK(vxc_linear_forward(fx.ctx, NULL, a, b, &options, NULL, out));
        OK(vxc_linear_backward(fx.ctx, NULL, a, b, &options, b, &gradients));
        matrix expected = rounded(MATRIX(1, of[0] * of[1]), VXC_F32);
        /* A weight that is not finite may also meet the zeros that pad a row. */
        if (isfinite(of[1])) assert_near_largest("out", fetch(out), expected, 4e-6);
        assert_near_largest("the weight's gradient", fetch(gradients.weights), expected, 4e-6);
    }
}
