#include "support/layers.h"

enum { OUT, GRAD_IN, GRAD_WEIGHT, GRAD_BIAS, RESULTS, MOST_INSTANCES = 8 };
static const char *const result_names[] = {"out", "grad_in", "grad_weight", "grad_bias"};

typedef struct norm_case {
    matrix instance_of; /* each row's, or -1 */
    int64_t groups;
    double epsilon;
    matrix in, grad_out, weight, bias;
} norm_case;

/* One group of one instance, by the chain rule. Values are taken from the first, which is exact. */
static void oracle_group(const norm_case *c, int instance, int64_t group, const matrix *to) {
    int64_t channels = c->in.cols, count = 0;
    int64_t *members = scratch((size_t)(c->in.rows * channels) * sizeof *members);
    for (int64_t i = 0; i < c->in.rows * channels; i++)
        if (c->instance_of.values[i / channels] == instance && i % channels * c->groups / channels == group)
            members[count++] = i;
    double n = (double)count, mean = 0, variance = 0, grad_mean = 0, grad_variance = 0;
    double *x = zeros(count, 1).values;
    for (int64_t m = 0; m < count; m++) x[m] = c->in.values[members[m]] - c->in.values[members[0]];
    for (int64_t m = 0; m < count; m++) mean += x[m] / n;
    for (int64_t m = 0; m < count; m++) variance += pow(x[m] - mean, 2) / n;
    double deviation = sqrt(variance + c->epsilon);
    for (int64_t m = 0; m < count; m++) {
        int64_t i = members[m], channel = i % channels;
        double grad = c->grad_out.values[i], normal = (x[m] - mean) / deviation;
        to[OUT].values[i] = normal * c->weight.values[channel] + c->bias.values[channel];
        to[GRAD_WEIGHT].values[channel] += grad * normal;
        to[GRAD_BIAS].values[channel] += grad;
        to[GRAD_IN].values[i] = grad * c->weight.values[channel] / deviation;
        grad_mean -= to[GRAD_IN].values[i];
        grad_variance -= to[GRAD_IN].values[i] * normal / (2 * deviation);
    }
    for (int64_t m = 0; m < count; m++)
        to[GRAD_IN].values[members[m]] += (grad_mean + 2 * grad_variance * (x[m] - mean)) / n;
}

static matrix around(double mean, double spread, int64_t rows, int64_t cols, vxc_dtype dtype) {
    matrix m = random_matrix(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) m.values[i] = mean + spread * m.values[i];
    return rounded(m, dtype);
}

static norm_case random_case(matrix instance_of, matrix in, int64_t groups, vxc_dtype dtype) {
    return (norm_case){instance_of,
                       groups,
                       1e-8,
                       in,
                       around(0.25, 1, in.rows, in.cols, dtype),
                       around(1, 0.5, 1, in.cols, VXC_F32),
                       around(0, 1, 1, in.cols, VXC_F32)};
}

/* The tensors have `rows` rows. Both calls work in place. */
static void check(const norm_case *c, vxc_rowmap *instances, int64_t rows, vxc_dtype dtype) {
    int64_t live = c->in.rows, channels = c->in.cols;
    note(NOTE_LAYER, "%" PRId64 " x %" PRId64 " in %" PRId64 " groups", live, channels, c->groups);
    matrix expected[] = {zeros(live, channels), zeros(live, channels), zeros(1, channels),
                         zeros(1, channels)};
    for (int instance = 0; instance < MOST_INSTANCES; instance++)
        for (int64_t group = 0; group < c->groups; group++) oracle_group(c, instance, group, expected);

    vxc_dtype wide = dtype == VXC_F64 ? VXC_F64 : VXC_F32;
    const vxc_tensor *got[] = {input_with(c->in, dtype, rows, (layout){3, 1}),
                               input_with(c->grad_out, dtype, rows, PACKED), output(1, channels, wide),
                               output(1, channels, wide)};
    vxc_norm norm = {sizeof norm, input(c->weight, wide), input(c->bias, wide), c->epsilon, 0, 0, NULL, NULL};
    vxc_norm_gradients gradients = {sizeof gradients, got[GRAD_IN], got[GRAD_WEIGHT], got[GRAD_BIAS]};
    uint64_t waits = diagnostics().waits;
    OK(vxc_group_norm_backward(fx.ctx, instances, c->groups, got[OUT], &norm, got[GRAD_IN], &gradients));
    OK(vxc_group_norm_forward(fx.ctx, instances, c->groups, got[OUT], &norm, got[OUT]));
    ck_assert_uint_eq(diagnostics().waits, waits);
    for (int i = 0; i < RESULTS; i++)
        assert_close(result_names[i], fetch_rows(got[i], expected[i].rows, 1), expected[i],
                     tolerance_of(got[i]->dtype, false));
}

/* Every other round has a mean of 1000 and a spread of a few steps of the type. */
TEST_EACH(matches_the_oracle, ON_BOTH, VXC_BF16 + 1, dtype_name(item)) {
    static const double narrow[] = {[VXC_F32] = 1e-3, [VXC_F64] = 1e-6, [VXC_F16] = 2, [VXC_BF16] = 16};
    static const int64_t shapes[][2] = {{6, 2}, {35, 5}, {16, 16}, {40, 1}}; /* channels and groups */
    fx.at_capacity = true;
    for (int i = 0; i < COUNT(shapes); i++) {
        twin_set set = make_strided(make_set(NULL, random_set(2, i ? 500 : 9000, 3, STRIDE(1))), STRIDE(2));
        matrix rows = set.expected.rows;
        matrix in = around(i % 2 ? 1000 : 1, i % 2 ? narrow[item] : 2, rows.rows, shapes[i][0], item);
        norm_case c = random_case(columns(rows, 0, 1), in, shapes[i][1], item);
        vxc_rowmap *items = NULL;
        MAKE(items, vxc_rowmap_batch(set.handle, &items));
        check(&c, items, tensor_rows(set), item);
    }
}

static vxc_rowmap *by_index(matrix index, int64_t instances) {
    vxc_rowmap *map = NULL;
    MAKE(map, vxc_rowmap_create(fx.ctx, input(index, VXC_I32), instances, &map));
    return map;
}

TEST(takes_empty_instances_single_rows_and_items_that_go_nowhere, ON_BOTH) {
    matrix index = MATRIX(1, 4, -1, 0, 4, 0, 2, -1, 4, 4);
    norm_case c = random_case(index, around(0, 1, index.rows, 9, VXC_F32), 3, VXC_F32);
    c.epsilon = 0;
    row_of(c.in, 1)[0] = row_of(c.grad_out, 6)[1] = NAN;
    check(&c, by_index(index, 6), index.rows, VXC_F32);
}

TEST(counts_the_spread_between_a_groups_channels, ON_BOTH) {
    const vxc_tensor *x = input(MATRIX(4, 1, 3, 50, 10, 1, 3, 50, 10), VXC_F32);
    vxc_norm norm = VXC_NORM_INIT;
    norm.epsilon = 0;
    OK(vxc_group_norm_forward(fx.ctx, by_index(zeros(2, 1), 1), 2, x, &norm, x));
    assert_close("out", fetch(x), MATRIX(4, -1, 1, 1, -1, -1, 1, 1, -1), 1e-6);
}

TEST(refuses_groups_that_do_not_divide_the_channels, ON_BOTH) {
    static const int64_t wrong[] = {0, -2, 4, 12};
    const vxc_tensor *x = input(zeros(2, 6), VXC_F32);
    vxc_rowmap *instances = by_index(zeros(2, 1), 1);
    for (int i = 0; i < COUNT(wrong); i++)
        REFUSED(VXC_ERR_INVALID, "6 channels",
                vxc_group_norm_forward(fx.ctx, instances, wrong[i], x, NULL, x));
}
