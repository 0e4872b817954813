/* Each width of the fused MLP against fp64, on a GPU so small that its blocks take several turns. */
#include "core/context.h"
#include "support/fields.h"
#include "support/tensors.h"

enum { ROWS = 700, INPUTS = 3, OUTPUTS = 11, RESULTS = 3 };

static void run_in(vxc_dtype dtype, vxc_dtype rounding, int width, bool linear, matrix *results) {
    vxc_field *field = NULL;
    OK(vxc_field_create(
        INPUTS, OUTPUTS,
        text("{\"otype\": \"Grid\", \"n_levels\": %d, \"per_level_scale\": 1.1, \"log2_hashmap_size\": 7}",
             linear ? 16 : 20),
        text("{\"n_neurons\": %d, \"n_hidden_layers\": 2, \"activation\": \"%s\"}", width,
             linear ? "None" : "Tanh"),
        dtype, &field));
    defer(release_field, field);
    const int64_t count = field_info(field).parameters;
    seed_random(4);
    const matrix weights = random_matrix(1, count);
    for (int64_t i = 0; i < count; i++) weights.values[i] /= 4;
    const vxc_tensor *parameters = input(rounded(weights, rounding), dtype),
                     *in = input(rounded(random_matrix(ROWS, INPUTS), VXC_F32), VXC_F32);
    const vxc_tensor *grad_out = input(rounded(random_matrix(ROWS, OUTPUTS), rounding), dtype);
    const vxc_tensor *outputs[] = {output_with(ROWS, OUTPUTS, dtype, (layout){1, 1}),
                                   output(1, count, VXC_F32), output(ROWS, INPUTS, VXC_F32)};
    OK(vxc_field_forward(fx.ctx, field, NULL, parameters, in, NULL, outputs[0]));
    OK(vxc_field_backward(fx.ctx, field, NULL, parameters, in, NULL, grad_out, outputs[1], outputs[2]));
    for (int i = 0; i < RESULTS; i++) results[i] = fetch(outputs[i]);
}

/* No activation takes the path of ReLU, without the kink at which rounding would change a slope. */
TEST_EACH(agrees_with_fp64, ON_BOTH, 16,
          text("%s-%d-%s", item % 2 ? "bf16" : "f16", 16 << item / 2 % 4, item / 8 ? "linear" : "tanh")) {
    static const char *const names[] = {"the output", "the parameters' gradient", "the input's gradient"};
    const vxc_dtype dtype = item % 2 ? VXC_BF16 : VXC_F16;
    matrix got[RESULTS], expected[RESULTS];
    run_in(VXC_F64, dtype, 16 << item / 2 % 4, item / 8, expected);
    fx.ctx->gpu.multiprocessors = 1;
    run_in(dtype, dtype, 16 << item / 2 % 4, item / 8, got);
    /* Each of the three layers rounds. */
    for (int i = 0; i < RESULTS; i++)
        assert_close(names[i], got[i], expected[i], 3 * tolerance_of(dtype, false));
}
