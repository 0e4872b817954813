/* Activation functions. */
#include "kernels/rowwise/activation_loops.h"
#include "ops/same_rows.h"

static vxc_status begin(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                        vxc_activate_args *args) {
    VXC_REQUIRE((uint32_t)args->activation <= VXC_ACTIVATION_SIGMOID, "activation is %d, no vxc_activation",
                (int)args->activation);
    if (args->activation == VXC_ACTIVATION_LEAKY_RELU || args->activation == VXC_ACTIVATION_ELU)
        VXC_REQUIRE(isfinite(args->alpha), "alpha is %g, not finite", args->alpha);
    VXC_TRY(vxc_check_tensor(ctx, "in", in, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    args->in = *in;
    return vxc_rows_that_count(ctx, set, "in", in, &args->rows);
}

static vxc_status run(vxc_context *ctx, const vxc_tensor *out, vxc_activate_args *args) {
    int64_t items = vxc_item_count(args->rows.bound, out->channels);
    args->out = *out;
    return items ? vxc_activate(ctx, args, items, out->dtype) : VXC_OK;
}

static vxc_status forward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                          const vxc_tensor *out, vxc_activate_args *args) {
    VXC_TRY(begin(ctx, set, in, args));
    VXC_TRY(vxc_check_same_rows(ctx, set, "out", out, in));
    VXC_TRY(vxc_check_apart("out", out, "in", in, true));
    return run(ctx, out, args);
}

vxc_status vxc_activation_forward(vxc_context *ctx, const vxc_coords *set, vxc_activation activation,
                                  double alpha, const vxc_tensor *in, const vxc_tensor *out) {
    vxc_activate_args args = {.activation = activation, .alpha = alpha};
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, set, in, out, &args));
}

static vxc_status backward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                           const vxc_tensor *grad_out, const vxc_tensor *grad_in, vxc_activate_args *args) {
    VXC_TRY(begin(ctx, set, in, args));
    VXC_TRY(vxc_check_same_rows(ctx, set, "grad_out", grad_out, in));
    VXC_TRY(vxc_check_same_rows(ctx, set, "grad_in", grad_in, in));
    VXC_TRY(vxc_check_apart("grad_in", grad_in, "grad_out", grad_out, true));
    VXC_TRY(vxc_check_apart("grad_in", grad_in, "in", in, false));
    args->grad_out = *grad_out;
    return run(ctx, grad_in, args);
}

vxc_status vxc_activation_backward(vxc_context *ctx, const vxc_coords *set, vxc_activation activation,
                                   double alpha, const vxc_tensor *in, const vxc_tensor *grad_out,
                                   const vxc_tensor *grad_in) {
    vxc_activate_args args = {.activation = activation, .alpha = alpha};
    VXC_RETURN_CALL(ctx, ctx, backward(ctx, set, in, grad_out, grad_in, &args));
}
