#include "support/layers.h"

static const char *const names[] = {"relu", "leaky_relu", "elu", "gelu", "silu", "sigmoid"};
#define ALPHA 0.25

typedef struct curve {
    double value, slope;
} curve;

/* The textbook formulas, for arguments of moderate size. */
static curve oracle_curve(vxc_activation activation, double x) {
    double sigmoid = 0.5 + 0.5 * tanh(x / 2), cdf = 0.5 + 0.5 * erf(x / sqrt(2));
    switch (activation) {
    case VXC_ACTIVATION_RELU: return (curve){fmax(x, 0), x > 0};
    case VXC_ACTIVATION_LEAKY_RELU: return x > 0 ? (curve){x, 1} : (curve){ALPHA * x, ALPHA};
    case VXC_ACTIVATION_ELU: return x > 0 ? (curve){x, 1} : (curve){ALPHA * (exp(x) - 1), ALPHA * exp(x)};
    case VXC_ACTIVATION_GELU: return (curve){x * cdf, cdf + x * exp(-0.5 * x * x) / sqrt(2 * M_PI)};
    case VXC_ACTIVATION_SILU: return (curve){x * sigmoid, sigmoid * (1 + x * (1 - sigmoid))};
    default: return (curve){sigmoid, sigmoid * (1 - sigmoid)};
    }
}

static void check_random(twin_set set, vxc_activation activation, vxc_dtype dtype, int64_t channels,
                         layout place, bool in_place) {
    note(NOTE_LAYER, "%s, %" PRId64 " channels, in place %d", names[activation], channels, in_place);
    int64_t live = set.expected.rows.rows, rows = tensor_rows(set);
    matrix x = random_matrix(live, channels), grad = rounded(random_matrix(live, channels), dtype);
    for (int64_t i = 0; i < live * channels; i++) x.values[i] *= i % 17 ? 6 : 0;
    rounded(x, dtype);
    matrix values = zeros(live, channels), gradients = zeros(live, channels);
    for (int64_t i = 0; i < live * channels; i++) {
        curve at = oracle_curve(activation, x.values[i]);
        values.values[i] = at.value;
        gradients.values[i] = at.slope * grad.values[i];
    }

    const vxc_tensor *in = input_with(x, dtype, rows, place),
                     *grad_out = input_with(grad, dtype, rows, PACKED);
    const vxc_tensor *out = in_place ? in : output(rows, channels, dtype);
    const vxc_tensor *grad_in = in_place ? grad_out : output_with(rows, channels, dtype, place);
    OK(vxc_activation_backward(fx.ctx, set.handle, activation, ALPHA, in, grad_out, grad_in));
    OK(vxc_activation_forward(fx.ctx, set.handle, activation, ALPHA, in, out));
    assert_close("out", fetch_rows(out, live, 1), values, tolerance_of(dtype, false));
    assert_close("grad_in", fetch_rows(grad_in, live, 1), gradients, tolerance_of(dtype, false));
}

TEST_EACH(matches_the_oracle, ON_BOTH, VXC_BF16 + 1, dtype_name(item)) {
    fx.at_capacity = true;
    twin_set set = make_strided(make_set(NULL, random_set(3, 300, 2, STRIDE(1))), STRIDE(2));
    uint64_t waits = diagnostics().waits;
    for (int activation = 0; activation < COUNT(names); activation++) {
        check_random(set, activation, item, 19, (layout){3, 1}, activation % 2);
        check_random(set, activation, item, 16, PACKED, activation % 2 == 0);
    }
    ck_assert_uint_eq(diagnostics().waits, waits);
}

static matrix activate(vxc_activation activation, double alpha, matrix x, vxc_dtype dtype) {
    const vxc_tensor *out = output(x.rows, x.cols, dtype);
    OK(vxc_activation_forward(fx.ctx, NULL, activation, alpha, input(x, dtype), out));
    return fetch(out);
}

static matrix slopes(vxc_activation activation, matrix x, vxc_dtype dtype) {
    const vxc_tensor *grad = input(filled(x.rows, x.cols, 1), dtype);
    OK(vxc_activation_backward(fx.ctx, NULL, activation, ALPHA, input(x, dtype), grad, grad));
    return fetch(grad);
}

TEST_EACH(reaches_its_limits_without_nan, ON_BOTH, VXC_BF16 + 1, dtype_name(item)) {
    static const double largest[] = {
        [VXC_F32] = 0x1p127, [VXC_F64] = 0x1p1023, [VXC_F16] = 0x1p15, [VXC_BF16] = 0x1p127};
    const double sizes[] = {1024, largest[item], INFINITY};
    for (int i = 0; i < COUNT(sizes) * COUNT(names); i++) {
        vxc_activation activation = i % COUNT(names);
        double x = sizes[i / COUNT(names)];
        note(NOTE_CASE, "%s at %g", names[activation], x);
        bool leaky = activation == VXC_ACTIVATION_LEAKY_RELU, bounded = activation == VXC_ACTIVATION_SIGMOID;
        double low = leaky ? -x * ALPHA : activation == VXC_ACTIVATION_ELU ? -ALPHA : 0;
        assert_equal("out", activate(activation, ALPHA, MATRIX(3, -x, x, NAN), item),
                     MATRIX(3, low, bounded ? 1 : x, NAN));
        assert_equal("slope", slopes(activation, MATRIX(2, -x, x), item),
                     MATRIX(2, leaky ? ALPHA : 0, !bounded));
    }
    assert_equal("no leak", activate(VXC_ACTIVATION_LEAKY_RELU, 0, MATRIX(1, -INFINITY), item), MATRIX(1, 0));
}

/* Where exp(x) - 1, 1 + erf(x) and 1 - sigmoid(x) would cancel. */
TEST(keeps_the_digits_of_small_results, ON_BOTH) {
    assert_close("elu", activate(VXC_ACTIVATION_ELU, 1, MATRIX(1, -0x1p-30), VXC_F32), MATRIX(1, -0x1p-30),
                 1e-5);
    assert_close("gelu", activate(VXC_ACTIVATION_GELU, 0, MATRIX(1, -5), VXC_F32),
                 MATRIX(1, -5 * 2.8665157e-7), 1e-5);
    assert_close("sigmoid", slopes(VXC_ACTIVATION_SIGMOID, MATRIX(2, -20, 20), VXC_F32),
                 filled(1, 2, 2.0611536e-9), 1e-5);
}

TEST(takes_the_gradient_of_relu_from_its_output, ON_BOTH) {
    matrix out = activate(VXC_ACTIVATION_RELU, NAN, MATRIX(3, -2, 0, 3), VXC_F32);
    assert_equal("slope", slopes(VXC_ACTIVATION_RELU, out, VXC_F32), MATRIX(3, 0, 0, 1));
}

TEST(refuses_bad_arguments, ON_BOTH) {
    const vxc_activation elu = VXC_ACTIVATION_ELU;
    const vxc_tensor *in = input(zeros(2, 2), VXC_F32), *grad = input(zeros(2, 2), VXC_F32);
    const vxc_tensor *out = output(2, 2, VXC_F32);
    REFUSED(VXC_ERR_INVALID, "ctx", vxc_activation_forward(NULL, NULL, elu, 1, in, out));
    REFUSED(VXC_ERR_INVALID, "activation is", vxc_activation_forward(fx.ctx, NULL, COUNT(names), 1, in, out));
    REFUSED(VXC_ERR_INVALID, "alpha", vxc_activation_forward(fx.ctx, NULL, elu, NAN, in, out));
    REFUSED(VXC_ERR_INVALID, "in", vxc_activation_forward(fx.ctx, NULL, elu, 1, output(2, 2, VXC_I32), out));
    REFUSED(VXC_ERR_INVALID, "in",
            vxc_activation_forward(fx.ctx, make_set(NULL, LINE).handle, elu, 1, in, out));
    vxc_tensor shifted = *output(3, 2, VXC_F32), start = shifted;
    shifted.data = (float *)shifted.data + 2;
    shifted.rows = start.rows = 2;
    REFUSED(VXC_ERR_INVALID, "out overlaps in",
            vxc_activation_forward(fx.ctx, NULL, elu, 1, &start, &shifted));
    REFUSED(VXC_ERR_INVALID, "grad_in overlaps in",
            vxc_activation_backward(fx.ctx, NULL, elu, 1, in, grad, in));
    const vxc_tensor *bad[] = {NULL, output(1, 2, VXC_F32), output(2, 3, VXC_F32), output(2, 2, VXC_F16)};
    for (int i = 0; i < COUNT(bad); i++) {
        REFUSED(VXC_ERR_INVALID, "out", vxc_activation_forward(fx.ctx, NULL, elu, 1, in, bad[i]));
        REFUSED(VXC_ERR_INVALID, "grad_out", vxc_activation_backward(fx.ctx, NULL, elu, 1, in, bad[i], out));
        REFUSED(VXC_ERR_INVALID, "grad_in", vxc_activation_backward(fx.ctx, NULL, elu, 1, in, grad, bad[i]));
    }
    fetch_rows(out, 0, 1);
    assert_line_still_sums();
}
