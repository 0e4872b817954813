/* Convolutions and their gradients as recorded from MinkowskiEngine. */
#include <string.h>

#include "support/recorded.h"

static void assert_recorded(vxc_safetensors *file, const char *name, const vxc_tensor *got) {
    assert_near_largest(name, fetch(got), recorded_matrix(file, name), 1e-5);
}

static const vxc_tensor *output_like(const vxc_tensor *tensor) {
    return tensor ? output(tensor->rows, tensor->channels, tensor->dtype) : NULL;
}

static void check_case(const char *op, int item) {
    vxc_safetensors *file = open_recorded(op, item);
    twin_map map = recorded_map(file, strcmp(op, "conv_transpose") == 0);
    matrix expected = recorded_output(file, map.out, "out_feats");
    assert_map(map);

    const vxc_tensor *in = input(recorded_matrix(file, "in_feats"), VXC_F32);
    const vxc_tensor *weights = input(recorded_matrix(file, "weight"), VXC_F32);
    const vxc_tensor *grad_out = input(recorded_output(file, map.out, "grad_out"), VXC_F32);
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    if (vxc_safetensors_find(file, "bias")) epilogue.bias = input(recorded_matrix(file, "bias"), VXC_F32);
    vxc_conv_options options = VXC_CONV_OPTIONS_INIT;
    if (strcmp(op, "channelwise_conv") == 0) options.groups = in->channels;

    for (int explicit_path = 0; explicit_path < 2; explicit_path++) {
        note(NOTE_LAYER, "%s path", explicit_path ? "explicit" : "automatic");
        options.path = explicit_path ? VXC_PATH_EXPLICIT : VXC_PATH_AUTO;
        const vxc_tensor *out = output_like(grad_out);
        OK(vxc_conv_forward(fx.ctx, map.handle, in, weights, &options, &epilogue, out));
        assert_near_largest("out_feats", fetch(out), expected, 1e-5);

        vxc_conv_gradients gradients = {sizeof gradients, output_like(in), output_like(weights),
                                        output_like(epilogue.bias)};
        OK(vxc_conv_backward(fx.ctx, map.handle, in, weights, &options, grad_out, &gradients));
        assert_recorded(file, "grad_in", gradients.in);
        assert_recorded(file, "grad_weight", gradients.weights);
        if (gradients.bias) assert_recorded(file, "grad_bias", gradients.bias);
    }
}

#define TEST_CASES_OF(op)                                                                                    \
    TEST_EACH(op, ON_BOTH, recorded_count(#op), recorded_name(#op, item)) { check_case(#op, item); }

TEST_CASES_OF(conv)
TEST_CASES_OF(conv_transpose)
TEST_CASES_OF(channelwise_conv)

/* A suite claims a case by having a test that recorded_name() labels. */
TEST(every_operator_case_is_claimed, ON_CPU) {
    const char *unclaimed = unclaimed_cases("network");
    ck_assert_msg(!unclaimed[0], "no test runs these recorded cases:%s", unclaimed);
}
