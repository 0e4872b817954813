/* Faults that the backward passes of other engines have had. */
#include <string.h>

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

TEST_EACH(fp32_gradients_are_not_narrowed, ON_BOTH, 4,
          text("%s%s", item / 2 ? "explicit" : "auto", item % 2 ? "-tf32" : "")) {
    fx.variant.path = item / 2 ? VXC_PATH_EXPLICIT : VXC_PATH_AUTO;
    fx.variant.tf32 = item % 2;
    assert_close("gradient", line_gradient(filled(3, 1, 1), filled(3, 1, 3e5)), MATRIX(1, 6e5, 9e5, 6e5),
                 tolerance_of(VXC_F32, fx.variant.tf32));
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

TEST(mixed_types_are_refused_by_name, ON_BOTH) {
    fx.variant.dtype = VXC_F16;
    backprop net = make_backprop(line_map(), (backprop_spec){.cin = 4, .cout = 4});
    net.tensors[WEIGHTS] = input(net.host[WEIGHTS], VXC_F32);
    REFUSED(VXC_ERR_INVALID, "VXC_F16", run_backward(&net));
    REFUSED(VXC_ERR_INVALID, "VXC_F32", run_backward(&net));
}

TEST_EACH(everything_pruned_in_mid_network, ON_BOTH | EACH_VARIANT, 2, item ? "at_capacity" : "counted") {
    fx.at_capacity = item;
    twin_set line = make_set(NULL, LINE), none = line;
    none.expected.rows.rows = 0;
    vxc_rowmap *kept = NULL;
    MAKE(none.handle, vxc_coords_prune(line.handle, input(zeros(3, 1), VXC_U8), 0, &none.handle, &kept));
    OWN(kept);
    twin_map down = make_map(none, CUBE(2, 2), TO_STRIDED, NULL);
    const twin_map maps[] = {make_map(down.out, CUBE(2, 2), TRANSPOSED_TO_GIVEN, &none), down,
                             make_map(none, CUBE(3, 1), TO_STRIDED, NULL)};
    const vxc_tensor *gradient = NULL, *on_line = output(3, 4, fx.variant.dtype);
    for (int i = 0; i < COUNT(maps); i++) {
        backprop net = make_backprop(maps[i], (backprop_spec){.cin = 4, .cout = 4});
        if (gradient) net.tensors[GRAD_OUT] = gradient;
        OK(run_forward(&net));
        OK(run_backward(&net));
        assert_backprop(&net);
        gradient = net.tensors[GRAD_IN];
    }
    OK(vxc_reduce(fx.ctx, kept, VXC_REDUCE_SUM, gradient, on_line));
    assert_equal("gradient", fetch(on_line), zeros(3, 4));
}

/* The three tensors of rows are columns of one buffer, of which only those columns are ever touched. */
TEST(rows_beyond_4_gib, ON_GPU | EACH_VARIANT) {
    enum { CHANNELS = 8, ROW_BYTES = 256 };
    const size_t pitch = ((size_t)1 << 31) + ROW_BYTES;
    vxc_dtype dtype = fx.variant.dtype;
    vxc_tensor wide = {device_scratch(2 * pitch + ROW_BYTES), 3, 3 * CHANNELS,
                       (int64_t)(pitch / vxc_dtype_size(dtype)), dtype};
    backprop net = make_backprop(
        line_map(), (backprop_spec){.cin = CHANNELS,
                                    .cout = CHANNELS,
                                    .wanted = 1 << GRAD_IN | 1 << GRAD_WEIGHTS | 1 << GRAD_BIAS});
    backprop far = net;
    static const int moved[] = {IN, GRAD_OUT, GRAD_IN};
    vxc_tensor views[COUNT(moved)];
    for (int i = 0; i < COUNT(moved); i++) {
        views[i] = vxc_tensor_columns(wide, i * CHANNELS, CHANNELS);
        OK(vxc_tensor_copy(fx.ctx, net.tensors[moved[i]], &views[i]));
        far.tensors[moved[i]] = &views[i];
    }
    OK(run_backward(&far));
    OK(vxc_tensor_copy(fx.ctx, far.tensors[GRAD_IN], net.tensors[GRAD_IN]));
    assert_backprop(&net);
}

TEST(repeats_100_times_on_50000_voxels, ON_GPU) {
    fx.variant.dtype = VXC_F16;
    fx.at_capacity = true;
    twin_set set = make_set(NULL, random_set(3, 50000, 1, STRIDE(1)));
    backprop net =
        make_backprop(make_map(set, CUBE(2, 2), TO_STRIDED, NULL),
                      (backprop_spec){.cin = 128, .cout = 128, .wanted = 1 << GRAD_IN | 1 << GRAD_WEIGHTS});
    const vxc_tensor *rows = input(set.expected.rows, VXC_I32), *const *gradients = net.tensors + GRAD_IN;
    const size_t sizes[] = {50000 * 128 * sizeof(uint16_t), 8 * 128 * 128 * sizeof(uint16_t)};
    uint16_t *const first[] = {scratch(sizes[0]), scratch(sizes[1])}, *got = scratch(sizes[0]);
    for (int run = 0; run < 100; run++) {
        size_t mark = scope_mark();
        vxc_coords *fine = NULL, *coarse = NULL;
        MAKE(fine, vxc_coords_create(make_manager(3), rows, NULL, &fine));
        MAKE(coarse, vxc_coords_stride(fine, STRIDE(2), 0, &coarse));
        MAKE(net.map.handle, vxc_kmap_create(fine, coarse, CUBE(2, 2), &net.map.handle));
        for (int i = 0; i < 2; i++) device_fill(gradients[i]->data, 0xFF, sizes[i]);
        OK(run_backward(&net));
        for (int i = 0; i < 2; i++) {
            const char *name = layer_tensor_names[GRAD_IN + i];
            device_copy(run ? got : first[i], gradients[i]->data, sizes[i]);
            if (run) ck_assert_msg(memcmp(got, first[i], sizes[i]) == 0, "run %d changes the %s", run, name);
            for (size_t k = 0; !run && k < sizes[i] / sizeof(uint16_t); k++)
                if (!isfinite(decode(first[i] + k, VXC_F16)))
                    ck_abort_msg("the %s is not finite at %zu", name, k);
        }
        unwind(mark);
    }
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
