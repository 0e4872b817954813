#include "support/layers.h"

static twin_map strided_map(void) {
    return make_map(make_set(NULL, random_set(2, 400, 2, STRIDE(1))), CUBE(3, 2), TO_STRIDED, NULL);
}

TEST(every_combination_of_parts, ON_BOTH | EACH_VARIANT) {
    twin_map map = strided_map();
    for (int parts = 0; parts <= WITH_ALL; parts++) {
        layer_spec spec = {.cin = 8, .cout = parts % 3 ? 40 : 35, .parts = parts};
        check_layer(map, spec);
        spec.in_place = true;
        if (parts & WITH_RESIDUAL) check_layer(map, spec);
    }
}

TEST(scale_and_bias_of_any_type, ON_BOTH | EACH_VARIANT) {
    twin_map map = strided_map();
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_BF16; dtype++) {
        note(NOTE_CASE, "scale and bias in %s", dtype_name(dtype));
        check_layer(
            map, (layer_spec){.cin = 8, .cout = 37, .parts = WITH_SCALE | WITH_BIAS, .vector_type = &dtype});
    }
}

/* The middle sum, 4097, is not a 16-bit number: rounding it before the bias would give 0. */
TEST(rounds_once, ON_BOTH | EACH_VARIANT) {
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    epilogue.bias = input(MATRIX(1, -4096), VXC_F32);
    assert_equal("output",
                 convolve(make_cube_map(LINE), MATRIX(1, 2048, 1, 2048), filled(27, 1, 1), &epilogue),
                 rounded(MATRIX(1, -2047, 1, -2047), fx.variant.dtype));
}

/* Sums of one product are exact, so a 16-bit result on the CPU must be the nearest to the oracle's. */
TEST(wide_rows_are_exact_in_16_bits, ON_CPU | EACH_VARIANT) {
    twin_map map = make_map(make_set(NULL, random_set(2, 400, 2, STRIDE(1))), CUBE(1, 1), TO_STRIDED, NULL);
    const vxc_dtype vector_type = VXC_F64;
    for (int parts = 0; parts <= WITH_ALL; parts++) {
        layer conv =
            make_layer(map, (layer_spec){.cin = 1, .cout = 531, .parts = parts, .vector_type = &vector_type});
        OK(run_layer(&conv));
        matrix got = assert_layer(&conv);
        if (vxc_dtype_size(fx.variant.dtype) == 2)
            assert_equal("output", got, rounded(expected_output(&conv), fx.variant.dtype));
    }
}

/* Row 0 stands in for absent neighbours in many kernels, so its NaN must reach its true neighbours only. */
TEST(relu_keeps_nan_and_nan_stays_local, ON_BOTH | EACH_VARIANT) {
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    epilogue.relu = 1;
    twin_map map = make_cube_map(set_of(MATRIX(2, 0, 0, 0, 1, 0, 2, 0, 9, 0, 20)));
    assert_equal("output", convolve(map, MATRIX(1, NAN, 2, 4, -8, 16), filled(3, 1, 1), &epilogue),
                 MATRIX(1, NAN, NAN, 6, 0, 16));
}

TEST(leaky_relu_scales_what_is_below_zero, ON_BOTH | EACH_VARIANT) {
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    epilogue.relu = 1;
    epilogue.negative_slope = 0.25;
    assert_equal("output", convolve(make_cube_map(LINE), MATRIX(1, 1, 2, -10), filled(27, 1, 1), &epilogue),
                 MATRIX(1, 3, -1.75, -2));
}
