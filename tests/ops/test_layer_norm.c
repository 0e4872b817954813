#include "support/layers.h"

enum { OUT, GRAD_IN, GRAD_WEIGHT, GRAD_BIAS, RESULTS };
static const char *const result_names[] = {"out", "grad_in", "grad_weight", "grad_bias"};

#define EPSILON 1e-8

/* `weight` and `bias` may have no rows. */
typedef struct norm_case {
    matrix in, grad_out, weight, bias;
} norm_case;

/* One row, by the chain rule. Values are taken from the first, which is exact. */
static void oracle_row(const norm_case *c, int64_t r, const matrix *to) {
    const int64_t channels = c->in.cols;
    const double *in = row_of(c->in, r), n = (double)channels;
    double mean = 0, variance = 0, grad_mean = 0, grad_variance = 0, *grad_in = row_of(to[GRAD_IN], r);
    for (int64_t i = 0; i < channels; i++) mean += (in[i] - in[0]) / n;
    for (int64_t i = 0; i < channels; i++) variance += pow(in[i] - in[0] - mean, 2) / n;
    double deviation = sqrt(variance + EPSILON);
    for (int64_t i = 0; i < channels; i++) {
        double grad = row_of(c->grad_out, r)[i], normal = (in[i] - in[0] - mean) / deviation;
        double weight = c->weight.rows ? c->weight.values[i] : 1;
        row_of(to[OUT], r)[i] = normal * weight + (c->bias.rows ? c->bias.values[i] : 0);
        to[GRAD_WEIGHT].values[i] += grad * normal;
        to[GRAD_BIAS].values[i] += grad;
        grad_in[i] = grad * weight / deviation;
        grad_mean -= grad_in[i];
        grad_variance -= grad_in[i] * normal / (2 * deviation);
    }
    for (int64_t i = 0; i < channels; i++)
        grad_in[i] += (grad_mean + 2 * grad_variance * (in[i] - in[0] - mean)) / n;
}

static matrix around(double mean, double spread, int64_t rows, int64_t cols, vxc_dtype dtype) {
    matrix m = random_matrix(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) m.values[i] = mean + spread * m.values[i];
    return rounded(m, dtype);
}

static norm_case random_case(matrix in, vxc_dtype dtype) {
    return (norm_case){in, around(0.25, 1, in.rows, in.cols, dtype), around(1, 0.5, 1, in.cols, VXC_F32),
                       around(0, 1, 1, in.cols, VXC_F32)};
}

/* The tensors have `rows` rows. Both calls work in place. */
static void check(const norm_case *c, const vxc_coords *set, int64_t rows, vxc_dtype dtype, layout place) {
    int64_t live = c->in.rows, channels = c->in.cols;
    note(NOTE_LAYER, "%" PRId64 " x %" PRId64, live, channels);
    matrix expected[] = {zeros(live, channels), zeros(live, channels), zeros(1, channels),
                         zeros(1, channels)};
    for (int64_t r = 0; r < live; r++) oracle_row(c, r, expected);

    vxc_dtype wide = dtype == VXC_F64 ? VXC_F64 : VXC_F32;
    const vxc_tensor *got[] = {input_with(c->in, dtype, rows, place),
                               input_with(c->grad_out, dtype, rows, PACKED), output(1, channels, wide),
                               output(1, channels, wide)};
    vxc_norm norm = VXC_NORM_INIT;
    norm.weight = c->weight.rows ? input(c->weight, wide) : NULL;
    norm.bias = c->bias.rows ? input(c->bias, wide) : NULL;
    norm.epsilon = EPSILON;
    vxc_norm_gradients gradients = {sizeof gradients, got[GRAD_IN], got[GRAD_WEIGHT], got[GRAD_BIAS]};
    uint64_t waits = diagnostics().waits;
    OK(vxc_layer_norm_backward(fx.ctx, set, got[OUT], &norm, got[GRAD_IN], &gradients));
    OK(vxc_layer_norm_forward(fx.ctx, set, got[OUT], &norm, got[OUT]));
    ck_assert_uint_eq(diagnostics().waits, waits);
    for (int i = 0; i < RESULTS; i++)
        assert_close(result_names[i], fetch_rows(got[i], expected[i].rows, 1), expected[i],
                     tolerance_of(got[i]->dtype, false));
}

/* On a GPU these give teams of every size, with whole vectors and with a part of one left over. */
static const int64_t widths[] = {5, 8, 16, 23, 32, 45, 64, 96, 128, 203, 256, 1024, 1029};

TEST_EACH(matches_the_oracle_at_every_width, ON_BOTH, VXC_BF16 + 1, dtype_name(item)) {
    for (int i = 0; i < COUNT(widths); i++) {
        norm_case c = random_case(around(1, 2, 37, widths[i], item), item);
        if (i % 3 == 1) c.weight.rows = 0;
        if (i % 4 == 1) c.bias.rows = 0;
        check(&c, NULL, c.in.rows, item, PACKED);
        check(&c, NULL, c.in.rows, item, (layout){3, 1});
    }
}

/* The spread is a few steps of the type. */
TEST_EACH(a_large_mean_costs_no_digits, ON_BOTH, VXC_BF16 + 1, dtype_name(item)) {
    static const double narrow[] = {[VXC_F32] = 1e-3, [VXC_F64] = 1e-6, [VXC_F16] = 2, [VXC_BF16] = 16};
    for (int i = 0; i < COUNT(widths); i++) {
        norm_case c = random_case(around(1000, narrow[item], 20, widths[i], item), item);
        check(&c, NULL, c.in.rows, item, PACKED);
    }
}

TEST(leaves_the_rows_past_a_sets_count_alone, ON_BOTH) {
    fx.at_capacity = true;
    twin_set set = make_strided(make_set(NULL, random_set(2, 9000, 3, STRIDE(1))), STRIDE(2));
    norm_case c = random_case(around(1, 2, set.expected.rows.rows, 35, VXC_F32), VXC_F32);
    ck_assert_int_lt(c.in.rows, tensor_rows(set));
    check(&c, set.handle, tensor_rows(set), VXC_F32, PACKED);
}

TEST(takes_ragged_rows, ON_BOTH) {
    vxc_coords *ragged = NULL;
    MAKE(ragged, vxc_ragged_create(fx.ctx, input(MATRIX(1, 4, 0, 17), VXC_I32), 70, &ragged));
    norm_case c = random_case(around(1, 2, 21, 48, VXC_F16), VXC_F16);
    check(&c, ragged, 70, VXC_F16, PACKED);
}

TEST(a_row_of_equal_values_gives_the_bias, ON_BOTH) {
    for (int64_t channels = 1; channels < 200; channels += 33) {
        const vxc_tensor *x = input(filled(1, channels, 12345.678), VXC_F32);
        vxc_norm norm = VXC_NORM_INIT;
        norm.bias = input(around(0, 1, 1, channels, VXC_F32), VXC_F32);
        OK(vxc_layer_norm_forward(fx.ctx, NULL, x, &norm, x));
        assert_equal("out", fetch(x), fetch(norm.bias));
    }
}

TEST(a_value_that_is_not_finite_spoils_only_its_row, ON_BOTH) {
    const vxc_tensor *x = input(MATRIX(2, 1, 3, NAN, 1, 50, 18, 2, INFINITY), VXC_F16);
    vxc_norm norm = VXC_NORM_INIT;
    norm.epsilon = 0;
    OK(vxc_layer_norm_forward(fx.ctx, NULL, x, &norm, x));
    assert_equal("out", fetch(x), MATRIX(2, -1, 1, NAN, NAN, 1, -1, NAN, NAN));
}
