/* Faults that the backward passes of other engines have had. */
#include "support/backprop.h"

static twin_map line_map(void) { return make_cube_map(set_of(columns(LINE.rows, 0, 2))); }

/* Runs one channel backward on three voxels in a row, and returns the input's gradient. */
static matrix line_gradient(matrix weights, matrix grad_out) {
    backprop net = make_backprop(line_map(), (backprop_spec){.cin = 1, .cout = 1, .wanted = 1 << GRAD_IN});
    set_values(&net, WEIGHTS, weights);
    set_values(&net, GRAD_OUT, grad_out);
    OK(run_backward(&net));
    return fetch(net.tensors[GRAD_IN]);
}

TEST(gradient_mirrors_the_kernel, ON_BOTH | EACH_VARIANT) {
    assert_equal("gradient", line_gradient(MATRIX(1, 1, 10, 100), LINE_FEATURES), MATRIX(1, 12, 124, 240));
}

TEST(partial_sums_do_not_overflow, ON_BOTH | EACH_VARIANT) {
    for (int negative = 0; negative < 3; negative++) {
        backprop net = make_backprop(line_map(), (backprop_spec){.cin = 1, .cout = 1});
        matrix large = filled(3, 1, 40960);
        large.values[negative] *= -1;
        set_values(&net, GRAD_OUT, large);
        set_values(&net, IN, filled(3, 1, 1));
        set_values(&net, WEIGHTS, filled(3, 1, 1));
        OK(run_backward(&net));
        ck_assert_double_eq(fetch(net.tensors[GRAD_IN]).values[1], 40960);
        ck_assert_double_eq(fetch(net.tensors[GRAD_WEIGHTS]).values[1], 40960);
        ck_assert_double_eq(fetch(net.tensors[GRAD_BIAS]).values[0], 40960);
    }
}

TEST(odd_channel_counts, ON_BOTH | EACH_VARIANT) {
    static const int counts[] = {1, 3, 5, 17, 128, 129, 256};
    twin_map map = line_map();
    for (int i = 0; i < COUNT(counts) * COUNT(counts); i++)
        check_backprop(map, (backprop_spec){.cin = counts[i / COUNT(counts)],
                                            .cout = counts[i % COUNT(counts)],
                                            .wanted = 1 << GRAD_IN | 1 << GRAD_WEIGHTS});
}

/* Sums of ones are exact, so a lost term shows. cuBLAS 13.1.0 is wrong at these lengths unless they are cut.
 */
TEST(loses_no_term_of_a_long_sum, ON_BOTH | EACH_VARIANT) {
    static const int64_t lengths[] = {2561, 4481, 5122};
    vxc_conv_options options = variant_options();
    for (int i = 0; i < COUNT(lengths) * 2; i++) {
        int64_t length = lengths[i / 2], channels = i % 2 ? 256 : 64;
        size_t mark = scope_mark();
        note(NOTE_CASE, "%" PRId64 " terms, %" PRId64 " channels", length, channels);
        const vxc_tensor *ones = input(filled(length, channels, 1), fx.variant.dtype);
        const vxc_tensor *square = input(filled(channels, channels, 1), fx.variant.dtype);
        vxc_conv_gradients gradients = VXC_CONV_GRADIENTS_INIT;
        gradients.weights = output(channels, channels, VXC_F32);
        OK(vxc_linear_backward(fx.ctx, NULL, ones, square, &options, ones, &gradients));
        assert_equal("the weight gradient", fetch(gradients.weights),
                     filled(channels, channels, (double)length));

        vxc_epilogue less_length = VXC_EPILOGUE_INIT;
        less_length.bias = input(filled(1, channels, (double)-length), VXC_F32);
        const vxc_tensor *wide = input(filled(channels, length, 1), fx.variant.dtype);
        OK(vxc_linear_forward(fx.ctx, NULL, wide, ones, &options, &less_length, square));
        assert_equal("the output", fetch(square), zeros(channels, channels));
        unwind(mark);
    }
}
