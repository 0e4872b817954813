/* Element-wise functions and their chains, and functions along channels. */
#include "kernels/rowwise/chain.h"
#include "net/graphs.h"
#include "support/functions.h"
#include "support/model_files.h"

#define ROW(value, name, kind) {name, VXC_FUNCTION_##value, VXC_##kind},
static const struct {
    const char *name;
    vxc_function function;
    vxc_function_kind kind;
} functions[] = {VXC_EACH_FUNCTION(ROW)};

static const vxc_dtype types[] = {VXC_F64, VXC_F32, VXC_F16, VXC_BF16};

/* Each point is a voxel of its own, so the model's input is `features`. */
static vxc_model *model_of_width(int64_t channels) {
    const char **names = (const char **)scratch((size_t)channels * sizeof *names);
    for (int64_t c = 0; c < channels; c++) names[c] = "f";
    vxc_model_input description = VXC_MODEL_INPUT_INIT;
    description.grid = GRID(1);
    description.dims = 1;
    description.reduction = VXC_REDUCE_FIRST;
    description.feature_count = channels;
    description.features = names;
    vxc_model *model = NULL;
    OK(vxc_model_create(&description, &model));
    defer(release_model, model);
    return model;
}

static matrix run_on(const vxc_model *model, matrix features, vxc_dtype dtype) {
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(features.rows + 3);
    options.dtype = dtype;
    vxc_plan *plan = make_plan(model, &options);
    matrix points = zeros(features.rows, 1);
    for (int64_t i = 0; i < points.rows; i++) points.values[i] = (double)i;
    vxc_frame frame =
        frame_of(input(points, VXC_F32), output(points.rows, plan_info(plan).out_channels, VXC_F64));
    frame.features = input(features, VXC_F64);
    OK(vxc_plan_run(plan, &frame));
    OK(vxc_plan_wait(plan, NULL));
    return fetch(frame.out);
}

/* Element by element, since a function's values can span any range. */
static void assert_each_near(matrix got, matrix expected, vxc_dtype dtype, double floor) {
    const double tolerance = dtype == VXC_F64   ? 1e-13
                             : dtype == VXC_F32 ? 2e-6
                             : dtype == VXC_F16 ? 1e-3
                                                : 8e-3;
    rounded(expected, dtype);
    ck_assert(got.rows == expected.rows && got.cols == expected.cols);
    for (int64_t i = 0; i < got.rows * got.cols; i++) {
        const double a = got.values[i], b = expected.values[i];
        if (a == b || (isnan(a) && isnan(b)) || (isfinite(b) && fabs(a - b) <= tolerance * (fabs(b) + floor)))
            continue;
        ck_abort_msg("in %s, element %" PRId64 " is %.17g, not %.17g", dtype_name(dtype), i, a, b);
    }
}

/* Every pair of some hard values and some plain ones, all exact in every type. */
static matrix pairs(void) {
    static const double values[] = {0, 1, -1, 0.5, -2.5, 1.5, 3, 0.015625, 96, -96, INFINITY, -INFINITY, NAN};
    matrix m = zeros((int64_t)COUNT(values) * COUNT(values), 2);
    for (int64_t i = 0; i < m.rows; i++)
        row_of(m, i)[0] = values[i / COUNT(values)], row_of(m, i)[1] = values[i % COUNT(values)];
    return m;
}

static vxc_node last_node(const vxc_model *model) {
    vxc_node node = {.struct_size = sizeof node};
    OK(vxc_model_get_node(model, vxc_model_node_count(model) - 1, &node));
    return node;
}

static void check_elementwise(vxc_function function, bool is_binary, vxc_dtype dtype) {
    vxc_model *model = model_of_width(2);
    add_function(model, function, "input", is_binary ? add_channel(model, "input", 1) : NULL);
    const vxc_node node = last_node(load_model(save_model(model)));
    const matrix in = pairs();
    assert_each_near(run_on(model, in, dtype), expected_elementwise(&node, in, columns(in, 1, is_binary)),
                     dtype, 1e-7);
}

/* The widths give teams of 1, 2, 8 and 32 lanes, with a last vector that is not whole. */
static void check_along_channels(vxc_function function, vxc_dtype dtype) {
    static const int64_t widths[] = {1, 2, 13, 61, 300};
    for (int w = 0; w < COUNT(widths); w++) {
        vxc_model *model = model_of_width(widths[w]);
        vxc_node node = {NODE_OF(ALONG_CHANNELS, "n", "input"), .function = function, .alpha = 1 + w % 3,
                         .epsilon = 0.25};
        OK(vxc_model_add_node(model, &node));
        matrix in = rounded(random_matrix(37, widths[w]), VXC_BF16);
        for (int64_t c = 0; c < in.cols; c++)
            row_of(in, 0)[c] = 0, row_of(in, 1)[c] *= 256, row_of(in, 2)[c] /= 64;
        row_of(in, 3)[in.cols - 1] = NAN;
        row_of(in, 4)[in.cols / 2] = -INFINITY;
        rounded(in, dtype);
        const double floor = function == VXC_FUNCTION_SOFTMAX ? 1e-3 : sqrt((double)in.cols);
        assert_each_near(run_on(model, in, dtype), expected_along_channels(&node, in), dtype, floor);
    }
}

TEST_TABLE(match_the_oracle, ON_BOTH, functions) {
    const vxc_function_kind kind = functions[item].kind;
    for (int t = 0; t < COUNT(types); t++) {
        if (kind == VXC_UNARY || kind == VXC_BINARY)
            check_elementwise(functions[item].function, kind == VXC_BINARY, types[t]);
        else
            check_along_channels(functions[item].function, types[t]);
    }
}

TEST(a_norm_does_not_overflow_on_the_way, ON_BOTH) {
    vxc_model *model = model_of_width(2);
    add_function(model, VXC_FUNCTION_NORMALIZE, "input", NULL);
    assert_each_near(run_on(model, MATRIX(2, 3 * 0x1p100, 4 * 0x1p100), VXC_F32), MATRIX(2, 0.6, 0.8),
                     VXC_F32, 0);
    assert_each_near(run_on(model, MATRIX(2, 45000, 60000), VXC_F16), MATRIX(2, 0.6, 0.8), VXC_F16, 0);
}

static int64_t steps_of(const vxc_model *model) {
    return plan_info(make_plan(model, &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(10))).steps;
}

TEST(a_chain_is_one_step, ON_BOTH) {
    vxc_model *model = new_graph();
    const char *last =
        add_function(model, VXC_FUNCTION_TANH, add_unary(model, VXC_OP_BATCH_NORM, "input"), NULL);
    last = add_unary(model, VXC_OP_ACTIVATION, add_binary(model, VXC_COMBINE_SUBTRACT, "input", last));
    for (int n = 4; n < VXC_MAX_LINKS; n++) last = add_function(model, VXC_FUNCTION_SIN, last, NULL);
    ck_assert_int_eq(steps_of(model), 1);
    add_function(model, VXC_FUNCTION_SIN, last, NULL);
    ck_assert_int_eq(steps_of(model), 2);
}

TEST(an_output_ends_a_chain_and_an_epilogue, ON_BOTH) {
    vxc_model *model = new_graph();
    const char *stem = add_conv(model, "input", CUBE(3, 1), 4);
    const char *first =
        add_function(model, VXC_FUNCTION_SIN, add_unary(model, VXC_OP_ACTIVATION, stem), NULL);
    add_output(model, add_function(model, VXC_FUNCTION_SIN, first, NULL), VXC_PER_POINT);
    ck_assert_int_eq(steps_of(model), 2);
    add_output(model, first, VXC_PER_POINT);
    ck_assert_int_eq(steps_of(model), 3);
    add_output(model, stem, VXC_PER_POINT);
    ck_assert_int_eq(steps_of(model), 3); /* the ReLU has joined the first sine */
}

TEST(a_chain_stores_nothing_in_16_bits, ON_BOTH) {
    vxc_model *model = model_of_width(1);
    add_function(model, VXC_FUNCTION_SQRT, add_function(model, VXC_FUNCTION_SQUARE, "input", NULL), NULL);
    assert_equal("the output", run_on(model, MATRIX(1, -4096), VXC_F16), MATRIX(1, 4096));
}

TEST(bad_nodes_are_refused, ON_CPU) {
    vxc_model *model = new_graph();
    add_sample_tensor(model, "three", 1, 3, VXC_F32, 0);
    add_sample_tensor(model, "column", 4, 1, VXC_F32, 0);
    const char *points = add_unary(model, VXC_OP_POINTS, "input"),
               *coarse = add_conv(model, "input", CUBE(2, 2), 4);
    const char *pooled = add_unary(model, VXC_OP_GLOBAL_POOL, points);
    const struct {
        const char *words;
        vxc_node node;
    } cases[] = {
        {"vxc_function", {NODE_OF(ELEMENTWISE, "n", "input"), .function = 63}},
        {"along_channels", {NODE_OF(ELEMENTWISE, "n", "input"), .function = VXC_FUNCTION_SUM}},
        {"elementwise", {NODE_OF(ALONG_CHANNELS, "n", "input"), .function = VXC_FUNCTION_ADD}},
        {"other is missing", {NODE_OF(ELEMENTWISE, "n", "input"), .function = VXC_FUNCTION_ADD}},
        {"\"three\" has 3",
         {NODE_OF(ELEMENTWISE, "n", "input"), .function = VXC_FUNCTION_ADD, .constant = "three"}},
        {"[4, 1]", {NODE_OF(ELEMENTWISE, "n", "input"), .function = VXC_FUNCTION_ADD, .constant = "column"}},
        {"each point", {NODE_OF(ELEMENTWISE, "n", "input"), .function = VXC_FUNCTION_ADD, .other = points}},
        {"each batch item",
         {NODE_OF(ELEMENTWISE, "n", pooled), .function = VXC_FUNCTION_ADD, .other = "input"}},
        {"tensor stride",
         {NODE_OF(ELEMENTWISE, "n", "input"), .function = VXC_FUNCTION_ADD, .other = coarse}},
        {"each point", {NODE_OF(COMBINE, "n", points), .other = "input"}},
        {"order of the norm", {NODE_OF(ALONG_CHANNELS, "n", "input"), .function = VXC_FUNCTION_NORM}},
        {"4 channels", {NODE_OF(NARROW, "n", "input"), .start = 3, .length = 2}},
        {"4 channels", {NODE_OF(NARROW, "n", "input"), .start = 1, .length = INT64_MAX}},
        {"has one", {NODE_OF(PRUNE, "n", "input"), .other = "input"}},
        {"k is -1", {NODE_OF(PRUNE, "n", "input"), .other = "input", .k = -1}},
        {"needs a set", {NODE_OF(PRUNE, "n", points), .other = points}},
        {"must be \"input\"", {NODE_OF(POINTS, "n", coarse)}},
        {"needs points", {NODE_OF(SPLAT, "n", "input")}},
        {"no set", {NODE_OF(VOXELIZE, "n", points), .other = pooled}},
        {"no set", {NODE_OF(INTERPOLATE, "n", "input"), .other = points}},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        note(NOTE_CASE, "case %d", i);
        REFUSED(VXC_ERR_INVALID, cases[i].words, vxc_model_add_node(model, &cases[i].node));
    }
}
