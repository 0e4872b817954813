/* Views, alignment, odd sizes, half precision and the order of weights. */
#include "hazards/hazard.h"
#include "support/backprop.h"

/* Their products and sums are exact in every type, in any order. */
static matrix small_integers(int64_t rows, int64_t cols) {
    matrix m = zeros(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) m.values[i] = random_int(-1, 1);
    return m;
}

static matrix sum_of(matrix a, matrix b) {
    for (int64_t i = 0; i < a.rows * a.cols; i++) a.values[i] += b.values[i];
    return a;
}

static backprop line_layer(int64_t channels) {
    return make_backprop(make_cube_map(LINE), (backprop_spec){.cin = channels, .cout = channels});
}

HAZARD(column_views_add_up_to_the_whole, ON_BOTH | EACH_VARIANT) {
    vxc_dtype dtype = fx.variant.dtype;
    backprop whole = line_layer(16);
    for (int i = IN; i < OUT; i++)
        set_values(&whole, i, (i == BIAS ? zeros : small_integers)(whole.host[i].rows, whole.host[i].cols));
    OK(run_forward(&whole));
    OK(run_backward(&whole));

    matrix out = zeros(3, 16), grad_in = zeros(3, 16), weights = whole.host[WEIGHTS];
    for (int first = 0; first < 16; first += 8) {
        /* As [27, 16 * 16], each offset's weights for some input channels are adjacent. */
        matrix for_inputs = columns((matrix){27, 16 * 16, weights.values}, first * 16, 8 * 16);
        vxc_tensor in = vxc_tensor_columns(*whole.tensors[IN], first, 8);
        const vxc_tensor *part = output(3, 16, dtype);
        OK(vxc_conv_forward(fx.ctx, whole.map.handle, &in,
                            input((matrix){27 * 8, 16, for_inputs.values}, dtype), &whole.options, NULL,
                            part));
        sum_of(out, fetch(part));

        vxc_tensor grad_out = vxc_tensor_columns(*whole.tensors[GRAD_OUT], first, 8);
        vxc_conv_gradients wanted = {sizeof wanted, output(3, 16, dtype), output(27 * 16, 8, dtype), NULL};
        OK(vxc_conv_backward(fx.ctx, whole.map.handle, whole.tensors[IN],
                             input(columns(weights, first, 8), dtype), &whole.options, &grad_out, &wanted));
        sum_of(grad_in, fetch(wanted.in));
        assert_equal("weight gradient", fetch(wanted.weights),
                     columns(fetch(whole.tensors[GRAD_WEIGHTS]), first, 8));
    }
    assert_equal("output", out, fetch(whole.tensors[OUT]));
    assert_equal("input gradient", grad_in, fetch(whole.tensors[GRAD_IN]));
}

HAZARD(a_shift_by_one_element_changes_nothing, ON_BOTH | EACH_VARIANT) {
    static const int shifted[] = {IN, WEIGHTS, BIAS, OUT};
    const layout shift = {0, 1};
    vxc_dtype dtype = fx.variant.dtype;
    backprop aligned = make_backprop(make_cube_map(random_set(3, 150, 1, STRIDE(1))),
                                     (backprop_spec){.cin = 32, .cout = 32, .wanted = 1 << OUT});
    OK(run_forward(&aligned));
    assert_backprop(&aligned);
    for (int i = 0; i < COUNT(shifted); i++) {
        int which = shifted[i];
        backprop net = aligned;
        net.tensors[OUT] = output_with(150, 32, dtype, which == OUT ? shift : PACKED);
        if (which != OUT)
            net.tensors[which] = input_with(net.host[which], dtype, net.host[which].rows, shift);
        OK(run_forward(&net));
        assert_equal(layer_tensor_names[which], fetch(net.tensors[OUT]), fetch(aligned.tensors[OUT]));
    }
}

HAZARD(host_weights_are_refused_before_any_launch, ON_GPU) {
    backprop net = line_layer(1);
    vxc_tensor on_host = vxc_tensor_view(scratch(27 * sizeof(float)), 27, 1, VXC_F32);
    net.tensors[WEIGHTS] = &on_host;
    uint64_t launches = diagnostics().launches;
    REFUSED(VXC_ERR_INVALID, "weights", run_forward(&net));
    REFUSED(VXC_ERR_INVALID, "weights", run_backward(&net));
    ck_assert_uint_eq(diagnostics().launches, launches);
}

HAZARD(odd_channel_counts, ON_BOTH | EACH_VARIANT) {
    static const int64_t counts[] = {1, 3, 5, 17, 128, 129, 256};
    vxc_dtype dtype = fx.variant.dtype;
    vxc_conv_options options = variant_options();
    twin_map map = make_cube_map(LINE);
    const vxc_tensor *ones = input(filled(27 * 256, 256, 1), dtype);
    for (int i = 0; i < COUNT(counts) * COUNT(counts); i++) {
        int64_t cin = counts[i / COUNT(counts)], cout = counts[i % COUNT(counts)];
        size_t mark = scope_mark();
        matrix in = zeros(3, cin), expected = zeros(3, cout);
        for (int64_t e = 0; e < 3 * cin; e++) in.values[e] = LINE_FEATURES.values[e / cin];
        for (int64_t e = 0; e < 3 * cout; e++) expected.values[e] = LINE_SUMS.values[e / cout] * (double)cin;
        vxc_tensor weights = vxc_tensor_view(ones->data, 27 * cin, cout, dtype);
        const vxc_tensor *out = output(3, cout, dtype);
        OK(vxc_conv_forward(fx.ctx, map.handle, input(in, dtype), &weights, &options, NULL, out));
        assert_equal(text("%" PRId64 " -> %" PRId64, cin, cout), fetch(out), rounded(expected, dtype));
        unwind(mark);
    }
}

HAZARD(a_kernel_of_125_offsets_and_3_channels, ON_BOTH | EACH_VARIANT) {
    twin_map map = make_map(make_set(NULL, solid_cube(5, 0)), CUBE(5, 1), TO_STRIDED, NULL);
    matrix sums = ones_over(map, filled(125, 3, 1));
    assert_equal("corner, centre, corner", every_nth_row(sums, 62),
                 rounded(MATRIX(1, 81, 375, 81), fx.variant.dtype));
}

HAZARD_EACH(fp32_gradients_are_not_narrowed, ON_BOTH, 4,
            text("%s%s", item / 2 ? "explicit" : "auto", item % 2 ? "-tf32" : "")) {
    fx.variant.path = item / 2 ? VXC_PATH_EXPLICIT : VXC_PATH_AUTO;
    fx.variant.tf32 = item % 2;
    backprop net = line_layer(1);
    set_values(&net, WEIGHTS, filled(27, 1, 1));
    set_values(&net, GRAD_OUT, filled(3, 1, 3e5));
    OK(run_backward(&net));
    assert_close("gradient", fetch(net.tensors[GRAD_IN]), MATRIX(1, 6e5, 9e5, 6e5),
                 fx.variant.tf32 ? tolerance_of(VXC_F32, true) : 0);
}

/* Twice 40000 is past the range of fp16. Only bf16 has to round it. */
HAZARD(partial_sums_do_not_overflow, ON_BOTH | EACH_VARIANT) {
    twin_map map = make_cube_map(LINE);
    double large = rounded(MATRIX(1, 40000), fx.variant.dtype).values[0];
    for (int negative = 0; negative < 3; negative++) {
        matrix in = filled(3, 1, large);
        in.values[negative] = -large;
        ck_assert_double_eq(ones_over(map, in).values[1], large);
    }
}

HAZARD(mixed_types_are_refused_by_name, ON_BOTH) {
    fx.variant.dtype = VXC_F16;
    backprop net = line_layer(1);
    net.tensors[WEIGHTS] = input(net.host[WEIGHTS], VXC_F32);
    vxc_filter *filter = NULL;
    MAKE(filter, vxc_filter_create(fx.ctx, net.tensors[WEIGHTS], 27, NULL, &filter));
    for (int i = 0; i < 2; i++) {
        const char *type = i ? "VXC_F16" : "VXC_F32";
        REFUSED(VXC_ERR_INVALID, type, run_forward(&net));
        REFUSED(VXC_ERR_INVALID, type, run_backward(&net));
        REFUSED(VXC_ERR_INVALID, type,
                vxc_filter_apply(fx.ctx, net.map.handle, net.tensors[IN], filter, NULL, net.tensors[OUT]));
    }
}

/* With one channel, the layouts differ only in whether x or z runs fastest. */
static const struct {
    const char *name;
    int saved_as; /* a vxc_weight_layout, or -1 for no import */
    bool x_fastest;
} orders[] = {{"own", -1, true},
              {"spconv", VXC_LAYOUT_SPCONV_KRSC, false},
              {"spconv_native", VXC_LAYOUT_SPCONV_RSKC, false},
              {"spconv_1", VXC_LAYOUT_SPCONV_RSCK, false},
              {"torchsparse", VXC_LAYOUT_TORCHSPARSE, true},
              {"torch", VXC_LAYOUT_TORCH, false}};

HAZARD_TABLE(weights_are_not_mirrored, ON_BOTH, orders) {
    static const int steps[] = {1, 3, 9};
    for (int i = 0; i < 6; i++) {
        int axis = i / 2, direction = i % 2 ? -1 : 1;
        matrix rows = zeros(3, 4), weights = zeros(27, 1);
        for (int n = 0; n < 3; n++) {
            row_of(rows, n)[1 + axis] = n;
            weights.values[13 + (n - 1) * direction * steps[orders[item].x_fastest ? axis : 2 - axis]] =
                pow(10, n);
        }
        if (orders[item].saved_as >= 0) {
            const vxc_tensor *ours = output(27, 1, VXC_F32);
            OK(vxc_weights_import(fx.ctx, orders[item].saved_as, CUBE(3, 1), 3, input(weights, VXC_F32),
                                  ours));
            weights = fetch(ours);
        }
        assert_equal(text("axis %d, direction %d", axis, direction),
                     convolve(make_cube_map(set_of(rows)), LINE_FEATURES, weights, NULL),
                     direction > 0 ? MATRIX(1, 210, 421, 42) : MATRIX(1, 12, 124, 240));
    }
}
