#include <stdlib.h>

#include "support/layers.h"
#include "support/recorded.h"

typedef struct norm_case {
    const vxc_coords *set;
    vxc_rowmap *instances; /* NULL for batch norm */
    int64_t rows;          /* of the tensors */
    vxc_dtype dtype, vector_type;
    layout place;
    bool training, in_place;
    double epsilon, momentum;
    matrix in, grad_out, weight, bias, running_mean, running_variance;
} norm_case;

enum { OUT, GRAD_IN, GRAD_WEIGHT, GRAD_BIAS, RUNNING_MEAN, RUNNING_VARIANCE, RESULTS };
static const char *const result_names[] = {"out_feats", "grad_in",          "grad_weight",
                                           "grad_bias", "out_running_mean", "out_running_var"};

typedef struct norm_results {
    matrix of[RESULTS];
} norm_results;

static norm_results run_case(const norm_case *c) {
    int64_t channels = c->in.cols;
    const vxc_tensor *in = input_with(c->in, c->dtype, c->rows, c->place);
    const vxc_tensor *grad_out = input_with(c->grad_out, c->dtype, c->rows, c->place);
    const vxc_tensor *to[RESULTS] = {c->in_place ? in : output(c->rows, channels, c->dtype),
                                     c->in_place ? grad_out : output(c->rows, channels, c->dtype),
                                     output(1, channels, c->vector_type),
                                     output(1, channels, c->vector_type),
                                     input(c->running_mean, c->vector_type),
                                     input(c->running_variance, c->vector_type)};
    vxc_norm norm = {sizeof norm,
                     input(c->weight, c->vector_type),
                     input(c->bias, c->vector_type),
                     c->epsilon,
                     c->training,
                     c->momentum,
                     to[RUNNING_MEAN],
                     to[RUNNING_VARIANCE]};
    vxc_norm_gradients gradients = {sizeof gradients, to[GRAD_IN], to[GRAD_WEIGHT], to[GRAD_BIAS]};
    if (c->instances) {
        OK(vxc_instance_norm_backward(fx.ctx, c->instances, in, &norm, grad_out, &gradients));
        OK(vxc_instance_norm_forward(fx.ctx, c->instances, in, &norm, to[OUT]));
    } else {
        OK(vxc_batch_norm_backward(fx.ctx, c->set, in, &norm, grad_out, &gradients));
        OK(vxc_batch_norm_forward(fx.ctx, c->set, in, &norm, to[OUT]));
    }
    norm_results got;
    for (int i = 0; i < RESULTS; i++) got.of[i] = fetch_rows(to[i], i <= GRAD_IN ? c->in.rows : 1, 1);
    return got;
}

static vxc_rowmap *by_batch_item(twin_set set) {
    vxc_rowmap *map = NULL;
    MAKE(map, vxc_rowmap_batch(set.handle, &map));
    return map;
}

static void check_recorded(const char *op, int item, bool batch) {
    vxc_safetensors *file = open_recorded(op, item);
    twin_set set = make_set(NULL, recorded_set(file, "in_coords", "tensor_stride"));
    norm_case c = {.set = set.handle,
                   .instances = batch ? NULL : by_batch_item(set),
                   .rows = tensor_rows(set),
                   .epsilon = strtod(recorded_text(file, "eps"), NULL),
                   .in = recorded_matrix(file, "in_feats"),
                   .grad_out = recorded_output(file, set, "grad_out"),
                   .weight = recorded_matrix(file, "weight"),
                   .bias = recorded_matrix(file, "bias")};
    c.running_mean = batch ? recorded_matrix(file, "running_mean") : c.bias;
    c.running_variance = batch ? recorded_matrix(file, "running_var") : c.bias;
    c.training = batch && recorded_text(file, "training")[0] == '1';
    c.momentum = batch ? strtod(recorded_text(file, "momentum"), NULL) : 0;
    norm_results got = run_case(&c);
    for (int i = 0; i < (batch ? RESULTS : RUNNING_MEAN); i++) {
        const char *name = result_names[i];
        assert_near_largest(name, got.of[i],
                            i == OUT ? recorded_output(file, set, name) : recorded_matrix(file, name), 1e-5);
    }
}

TEST_EACH(recorded_batch_norm, ON_BOTH, recorded_count("batch_norm"), recorded_name("batch_norm", item)) {
    check_recorded("batch_norm", item, true);
}

TEST_EACH(recorded_instance_norm, ON_BOTH, recorded_count("instance_norm"),
          recorded_name("instance_norm", item)) {
    check_recorded("instance_norm", item, false);
}

/* One channel of the `n` rows in `members`, by the chain rule through the mean and the variance. Values are
 * taken from the first of them, which is exact, so that a large mean costs no digits. */
static void oracle_channel(const norm_case *c, const int64_t *members, int64_t n, int64_t channel,
                           norm_results *to) {
    bool own = c->training || c->instances;
    double base = own ? row_of(c->in, members[0])[channel] : c->running_mean.values[channel];
    double mean = 0, variance = own ? 0 : c->running_variance.values[channel], count = (double)n;
    double *x = zeros(n, 1).values, weight = c->weight.values[channel];
    for (int64_t i = 0; i < n; i++) x[i] = row_of(c->in, members[i])[channel] - base;
    for (int64_t i = 0; own && i < n; i++) mean += x[i] / count;
    for (int64_t i = 0; own && i < n; i++) variance += pow(x[i] - mean, 2) / count;

    double deviation = sqrt(variance + c->epsilon), grad_mean = 0, grad_variance = 0;
    for (int64_t i = 0; i < n; i++) {
        double grad = row_of(c->grad_out, members[i])[channel], normal = (x[i] - mean) / deviation;
        row_of(to->of[OUT], members[i])[channel] = normal * weight + c->bias.values[channel];
        to->of[GRAD_WEIGHT].values[channel] += grad * normal;
        to->of[GRAD_BIAS].values[channel] += grad;
        grad_mean -= grad * weight / deviation;
        grad_variance -= grad * weight * (x[i] - mean) / (2 * pow(deviation, 3));
    }
    for (int64_t i = 0; i < n; i++)
        row_of(to->of[GRAD_IN], members[i])[channel] =
            row_of(c->grad_out, members[i])[channel] * weight / deviation +
            (own ? (grad_mean + 2 * grad_variance * (x[i] - mean)) / count : 0);
    drop(x);

    if (!c->training || c->instances || n < 2) return;
    double *running_mean = &to->of[RUNNING_MEAN].values[channel];
    double *running_variance = &to->of[RUNNING_VARIANCE].values[channel];
    *running_mean += c->momentum * (base + mean - *running_mean);
    *running_variance += c->momentum * (variance * count / (count - 1) - *running_variance);
}

/* `group_of` has each row's group, which is below 8, or -1. */
static void check_against_oracle(const norm_case *c, matrix group_of) {
    int64_t rows = c->in.rows, channels = c->in.cols, *members = scratch((size_t)rows * sizeof *members);
    note(NOTE_LAYER, "%s norm, training %d, %" PRId64 " x %" PRId64 ", %s parameters",
         c->instances ? "instance" : "batch", c->training, rows, channels, dtype_name(c->vector_type));
    norm_results expected = {{zeros(rows, channels), zeros(rows, channels), zeros(1, channels),
                              zeros(1, channels), columns(c->running_mean, 0, channels),
                              columns(c->running_variance, 0, channels)}};
    for (int group = 0; group < 8; group++) {
        int64_t n = 0;
        for (int64_t r = 0; r < rows; r++)
            if (group_of.values[r] == group) members[n++] = r;
        for (int64_t channel = 0; n && channel < channels; channel++)
            oracle_channel(c, members, n, channel, &expected);
    }
    norm_results got = run_case(c);
    for (int i = 0; i < RESULTS; i++) {
        /* The vectors are summed in fp32 or better whatever the features, and rounded to their own type. */
        double summed = tolerance_of(c->dtype == VXC_F64 ? VXC_F64 : VXC_F32, false);
        assert_close(result_names[i], got.of[i], expected.of[i],
                     fmax(summed, tolerance_of(i <= GRAD_IN ? c->dtype : c->vector_type, false)));
    }
}

static matrix around(double mean, double spread, int64_t rows, int64_t cols, vxc_dtype dtype) {
    matrix m = random_matrix(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) m.values[i] = mean + spread * m.values[i];
    return rounded(m, dtype);
}

static norm_case random_case(matrix in, vxc_dtype dtype, vxc_dtype vector_type) {
    norm_case c = {.rows = in.rows,
                   .dtype = dtype,
                   .vector_type = vector_type,
                   .training = true,
                   .epsilon = 1e-8,
                   .momentum = 0.25,
                   .in = in,
                   .grad_out = around(0.25, 1, in.rows, in.cols, dtype),
                   .weight = around(1, 0.5, 1, in.cols, vector_type),
                   .bias = around(0, 1, 1, in.cols, vector_type),
                   .running_variance = around(1, 0.5, 1, in.cols, vector_type)};
    c.running_mean = rounded(around(in.rows ? in.values[0] : 0, 1, 1, in.cols, VXC_F32), vector_type);
    return c;
}

/* Every other round has a mean of 1000 and a spread of a few steps of the type. */
TEST_EACH(matches_the_oracle, ON_BOTH, VXC_BF16 + 1, dtype_name(item)) {
    static const double narrow[] = {[VXC_F32] = 1e-3, [VXC_F64] = 1e-6, [VXC_F16] = 2, [VXC_BF16] = 16};
    static const int64_t channel_counts[] = {3, 1, 16, 35};
    fx.at_capacity = true;
    for (int i = 0; i < COUNT(channel_counts); i++) {
        twin_set set =
            make_strided(make_set(NULL, random_set(2, i < 2 ? 9000 : 500, 3, STRIDE(1))), STRIDE(2));
        int64_t live = set.expected.rows.rows;
        uint64_t waits = diagnostics().waits;
        matrix in = around(i % 2 ? 1000 : 1, i % 2 ? narrow[item] : 2, live, channel_counts[i], item);
        norm_case c = random_case(in, item, (item + i) % 4);
        c.set = set.handle;
        c.rows = tensor_rows(set);
        c.place = i == 2 ? PACKED : (layout){3, 1};
        for (int kind = 0; kind < 3; kind++) {
            c.in_place = (i + kind) % 2;
            c.training = kind != 1;
            c.instances = kind == 2 ? by_batch_item(set) : NULL;
            check_against_oracle(&c, c.instances ? columns(set.expected.rows, 0, 1) : zeros(live, 1));
        }
        ck_assert_uint_eq(diagnostics().waits, waits);
    }
}

static vxc_rowmap *by_index(matrix index, int64_t groups) {
    vxc_rowmap *map = NULL;
    MAKE(map, vxc_rowmap_create(fx.ctx, input(index, VXC_I32), groups, &map));
    return map;
}

TEST(takes_empty_instances_and_items_that_go_nowhere, ON_BOTH) {
    matrix index = MATRIX(1, 4, -1, 0, 4, 0, 0, -1, 4, 4);
    norm_case c = random_case(around(0, 1, index.rows, 9, VXC_F32), VXC_F32, VXC_F32);
    c.epsilon = 0;
    c.training = false;
    row_of(c.in, 1)[0] = row_of(c.grad_out, 6)[1] = NAN;
    c.instances = by_index(index, 6);
    check_against_oracle(&c, index);
    c.instances = by_index(index, 0);
    check_against_oracle(&c, filled(index.rows, 1, -1));
}

/* The instances are the rows of a set, whose count a GPU keeps to itself. */
TEST(normalises_the_points_of_each_voxel, ON_BOTH) {
    twin_voxels voxels =
        make_voxels(make_manager(1), around(0, 3, 200, 1, VXC_F32), VXC_F32, NULL, GRID(1), NULL);
    norm_case c = random_case(around(0, 1, 200, 5, VXC_F32), VXC_F32, VXC_F32);
    c.instances = voxels.map;
    check_against_oracle(&c, voxels.expected.map);
}

TEST(leaves_the_running_values_to_two_rows_or_more, ON_BOTH) {
    for (int64_t rows = 0; rows <= 2; rows++) {
        norm_case c = random_case(around(0, 1, rows, 4, VXC_F64), VXC_F64, VXC_F64);
        c.epsilon = 0.5;
        check_against_oracle(&c, zeros(rows, 1));
    }
}

TEST(gives_zero_gradients_for_a_set_that_turns_out_empty, ON_BOTH) {
    fx.at_capacity = true;
    twin_set set = make_voxels(make_manager(1), filled(40, 1, NAN), VXC_F32, NULL, GRID(1), NULL).set;
    norm_case c = random_case(zeros(0, 3), VXC_F32, VXC_F32);
    c.set = set.handle;
    c.rows = tensor_rows(set);
    c.epsilon = 0;
    check_against_oracle(&c, zeros(0, 1));
    c.instances = by_batch_item(set);
    check_against_oracle(&c, zeros(0, 1));
}

/* Sums of these overflow fp16. A constant channel must give 0, not a magnified rounding error. */
TEST(takes_statistics_in_fp32, ON_BOTH) {
    matrix in = zeros(20000, 2), expected = zeros(in.rows, 2);
    for (int64_t r = 0; r < in.rows; r++) {
        row_of(expected, r)[0] = r % 2 ? 1 : -1;
        row_of(in, r)[0] = 40000 + 20000 * row_of(expected, r)[0];
        row_of(in, r)[1] = 1000.5;
    }
    const vxc_tensor *x = input(in, VXC_F16);
    vxc_norm norm = VXC_NORM_INIT;
    norm.training = 1;
    OK(vxc_batch_norm_forward(fx.ctx, NULL, x, &norm, x));
    assert_equal("out", fetch(x), expected);
}

TEST(gives_each_gradient_alone, ON_BOTH) {
    const vxc_tensor *in = input(MATRIX(1, 1, 1, 5, 5), VXC_F32),
                     *grad = input(MATRIX(1, 8, 0, 4, 0), VXC_F32);
    vxc_norm norm = VXC_NORM_INIT;
    norm.epsilon = 0;
    norm.running_mean = input(MATRIX(1, 3), VXC_F16);
    norm.running_variance = input(MATRIX(1, 4), VXC_F64);
    for (norm.training = 0; norm.training < 2; norm.training++) {
        matrix expected[] = {norm.training ? MATRIX(1, 2, -2, 1, -1) : MATRIX(1, 4, 0, 2, 0), MATRIX(1, -4),
                             MATRIX(1, 12)};
        for (int i = 0; i < COUNT(expected); i++) {
            vxc_norm_gradients gradients = VXC_NORM_GRADIENTS_INIT;
            const vxc_tensor **slots[] = {&gradients.in, &gradients.weight, &gradients.bias};
            *slots[i] = output(expected[i].rows, 1, VXC_F32);
            OK(vxc_batch_norm_backward(fx.ctx, NULL, in, &norm, grad, &gradients));
            assert_equal(result_names[GRAD_IN + i], fetch(*slots[i]), expected[i]);
        }
    }
}

#define NORM(...) (&(vxc_norm){.struct_size = sizeof(vxc_norm), __VA_ARGS__})
#define GRADIENTS(...) (&(vxc_norm_gradients){.struct_size = sizeof(vxc_norm_gradients), __VA_ARGS__})

TEST(refuses_bad_parameters, ON_BOTH) {
    const vxc_tensor *in = input(zeros(3, 2), VXC_F32), *out = output(3, 2, VXC_F32);
    const vxc_tensor *vector = input(zeros(1, 2), VXC_F32), *wide = input(zeros(1, 3), VXC_F32);
    vxc_tensor row_of_in = vxc_tensor_view(in->data, 1, 2, VXC_F32);
    vxc_tensor row_of_out = vxc_tensor_view(out->data, 1, 2, VXC_F32);
    const struct {
        const char *words;
        const vxc_norm *norm;
    } cases[] = {{"norm->running_mean", NULL},
                 {"norm->running_variance", NORM(.running_mean = vector)},
                 {"norm->epsilon", NORM(.training = 1, .epsilon = -1)},
                 {"norm->epsilon", NORM(.training = 1, .epsilon = INFINITY)},
                 {"norm->momentum", NORM(.training = 1, .momentum = NAN)},
                 {"norm->weight", NORM(.training = 1, .weight = wide)},
                 {"norm->bias", NORM(.training = 1, .bias = output(1, 2, VXC_I32))},
                 {"norm->running_mean", NORM(.training = 1, .running_mean = wide)},
                 {"norm->running_variance", NORM(.training = 1, .running_variance = wide)},
                 {"overlaps norm->running_variance",
                  NORM(.training = 1, .running_mean = vector, .running_variance = vector)},
                 {"overlaps in", NORM(.training = 1, .running_variance = &row_of_in)},
                 {"out overlaps norm->bias", NORM(.training = 1, .bias = &row_of_out)}};
    for (int i = 0; i < COUNT(cases); i++)
        REFUSED(VXC_ERR_INVALID, cases[i].words,
                vxc_batch_norm_forward(fx.ctx, NULL, in, cases[i].norm, out));
    fetch_rows(out, 0, 1);
    assert_line_still_sums();
}

TEST(refuses_bad_rows_and_gradients, ON_BOTH) {
    twin_set line = make_set(NULL, LINE);
    vxc_rowmap *items = by_batch_item(line), *weighted = NULL;
    const vxc_tensor *in = input(zeros(3, 2), VXC_F32), *grad = input(zeros(3, 2), VXC_F32);
    const vxc_tensor *out = output(3, 2, VXC_F32), *two = output(2, 2, VXC_F32),
                     *vector = output(1, 2, VXC_F32);
    const vxc_norm *norm = NORM(.training = 1);
    MAKE(weighted, vxc_rowmap_interpolate(input(zeros(3, 3), VXC_F32), NULL, NULL, line.handle, &weighted));
    REFUSED(VXC_ERR_INVALID, "instances", vxc_instance_norm_forward(fx.ctx, NULL, in, norm, out));
    REFUSED(VXC_ERR_INVALID, "instances", vxc_instance_norm_forward(fx.ctx, weighted, in, norm, out));
    REFUSED(VXC_ERR_INVALID, "in", vxc_instance_norm_forward(fx.ctx, items, two, norm, out));
    REFUSED(VXC_ERR_INVALID, "out", vxc_instance_norm_forward(fx.ctx, items, in, norm, two));
    REFUSED(VXC_ERR_INVALID, "in", vxc_batch_norm_forward(fx.ctx, line.handle, two, norm, out));
    REFUSED(VXC_ERR_INVALID, "out", vxc_batch_norm_forward(fx.ctx, NULL, in, norm, output(3, 2, VXC_F16)));
    REFUSED(VXC_ERR_INVALID, "grad_out",
            vxc_batch_norm_backward(fx.ctx, NULL, in, norm, two, GRADIENTS(.in = out)));
    const struct {
        const char *words;
        const vxc_norm_gradients *gradients;
    } cases[] = {{"gradients", NULL},
                 {"gradients->in", GRADIENTS(.in = two)},
                 {"gradients->in overlaps in", GRADIENTS(.in = in)},
                 {"gradients->weight", GRADIENTS(.weight = two)},
                 {"gradients->bias", GRADIENTS(.bias = two)},
                 {"overlaps gradients->weight", GRADIENTS(.weight = vector, .bias = vector)}};
    for (int i = 0; i < COUNT(cases); i++)
        REFUSED(VXC_ERR_INVALID, cases[i].words,
                vxc_instance_norm_backward(fx.ctx, items, in, norm, grad, cases[i].gradients));
    fetch_rows(out, 0, 1);
    assert_line_still_sums();
}
