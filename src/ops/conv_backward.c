/* The gradients of convolutions and linear layers. */
#include "kernels/reduce/reduce.h"
#include "kernels/wgrad/wgrad.h"
#include "ops/layer.h"
#include "ops/layer_backward.h"

typedef struct backward_job {
    vxc_route route;
    vxc_packed_weights weights;
    const vxc_tensor *in, *plain_weights, *grad_out;
    const vxc_tensor *addend; /* to the input's gradient, or NULL */
    vxc_conv_gradients wanted;
} backward_job;

vxc_status vxc_check_gradients(vxc_context *ctx, const vxc_conv_gradients *wanted, const vxc_tensor *in,
                               const vxc_tensor *weights, const vxc_tensor *grad_out) {
    const char *names[] = {"gradients->in", "gradients->weights", "gradients->bias", "in", "weights",
                           "grad_out"};
    const vxc_tensor *tensors[] = {wanted->in, wanted->weights, wanted->bias, in, weights, grad_out};
    if (wanted->weights)
        VXC_TRY(vxc_check_tensor(ctx, names[1], wanted->weights, VXC_FLOAT_TYPES, weights->rows,
                                 weights->channels));
    if (wanted->bias)
        VXC_TRY(vxc_check_tensor(ctx, names[2], wanted->bias, VXC_FLOAT_TYPES, 1, weights->channels));
    for (int out = 0; out < 3; out++)
        for (int other = out + 1; other < 6; other++)
            VXC_TRY(vxc_check_apart(names[out], tensors[out], names[other], tensors[other], false));
    return VXC_OK;
}

static vxc_status check_gradients(vxc_context *ctx, const backward_job *job) {
    const vxc_tensor *grad_in = job->wanted.in;
    if (grad_in)
        VXC_TRY(
            vxc_check_features(ctx, "gradients->in", grad_in, &job->route, VXC_INPUT_SIDE, &job->weights));
    if (job->addend) {
        VXC_TRY(vxc_check_features(ctx, "addend", job->addend, &job->route, VXC_INPUT_SIDE, &job->weights));
        VXC_TRY(vxc_check_apart("gradients->in", grad_in, "addend", job->addend, false));
    }
    return vxc_check_gradients(ctx, &job->wanted, job->in, job->plain_weights, job->grad_out);
}

/* The forward product, on the reversed map with transposed weights. */
static vxc_status input_gradient(vxc_context *ctx, backward_job *job) {
    vxc_conv_problem problem = {.in = *job->grad_out,
                                .epilogue.out = *job->wanted.in,
                                .weights = job->weights,
                                .plain = {.values = *job->plain_weights, .transposed = true}};
    if (job->addend) problem.epilogue.residual = *job->addend;
    problem.weights.in_channels = job->weights.out_channels;
    problem.weights.out_channels = job->weights.in_channels;
    if (!job->route.map) return vxc_run_layer(ctx, &job->route, &problem);
    vxc_rows rows = vxc_route_rows(&job->route, VXC_INPUT_SIDE);
    if (!rows.bound) return VXC_OK;
    if (!problem.in.channels) return vxc_run_epilogue(ctx, &(vxc_tensor){0}, rows, &problem.epilogue);

    vxc_route reverse = {0};
    VXC_TRY(vxc_kmap_reverse(job->route.map, &reverse.map, &problem.plain.mirrored));
    vxc_status status = vxc_run_layer(ctx, &reverse, &problem);
    vxc_kmap_release(reverse.map);
    return status;
}

static bool has_no_pairs(const backward_job *job) {
    return !vxc_route_rows(&job->route, VXC_INPUT_SIDE).bound ||
           !vxc_route_rows(&job->route, VXC_OUTPUT_SIDE).bound;
}

static vxc_status weight_gradient(vxc_context *ctx, backward_job *job) {
    vxc_wgrad_problem problem = {.in = *job->in,
                                 .grad_out = *job->grad_out,
                                 .weights = job->weights,
                                 .gradient = *job->wanted.weights};
    if (!has_no_pairs(job))
        VXC_TRY(vxc_fetch_pair_counts(ctx, &job->route, &job->weights, &problem.host_starts));
    if (has_no_pairs(job))
        return vxc_run_epilogue(ctx, &(vxc_tensor){0}, vxc_exactly(problem.gradient.rows),
                                &(vxc_epilogue_args){.out = problem.gradient});
    VXC_TRY(vxc_route_pairs(ctx, &job->route, &problem.pairs));
    problem.in_rows = vxc_route_rows(&job->route, VXC_INPUT_SIDE);
    problem.out_rows = vxc_route_rows(&job->route, VXC_OUTPUT_SIDE);
    return vxc_run_wgrad(ctx, &problem);
}

static vxc_status bias_gradient(vxc_context *ctx, const backward_job *job) {
    vxc_segments rows = vxc_one_segment(vxc_route_rows(&job->route, VXC_OUTPUT_SIDE));
    return vxc_reduce_segments(ctx, &rows, VXC_REDUCE_SUM, &(vxc_terms){.a.values = *job->grad_out},
                               vxc_exactly(1), job->wanted.bias);
}

static vxc_status backward(vxc_context *ctx, backward_job *job, const vxc_conv_options *options,
                           const vxc_conv_gradients *gradients) {
    job->wanted = (vxc_conv_gradients)VXC_CONV_GRADIENTS_INIT;
    VXC_REQUIRE_ARG(gradients);
    VXC_TRY(vxc_read_struct("gradients", gradients, &job->wanted));
    VXC_TRY(
        vxc_describe_weights(ctx, job->plain_weights, vxc_route_volume(&job->route), options, &job->weights));
    VXC_TRY(vxc_check_features(ctx, "in", job->in, &job->route, VXC_INPUT_SIDE, &job->weights));
    VXC_TRY(vxc_check_features(ctx, "grad_out", job->grad_out, &job->route, VXC_OUTPUT_SIDE, &job->weights));
    VXC_TRY(check_gradients(ctx, job));
    if (job->wanted.in && !vxc_is_empty(job->wanted.in)) VXC_TRY(input_gradient(ctx, job));
    if (job->wanted.weights && !vxc_is_empty(job->wanted.weights)) VXC_TRY(weight_gradient(ctx, job));
    return job->wanted.bias && !vxc_is_empty(job->wanted.bias) ? bias_gradient(ctx, job) : VXC_OK;
}

static vxc_status by_map(vxc_context *ctx, vxc_kmap *map, backward_job job, const vxc_conv_options *options,
                         const vxc_conv_gradients *gradients) {
    VXC_TRY(vxc_route_by_map(ctx, map, &job.route));
    return backward(ctx, &job, options, gradients);
}

vxc_status vxc_conv_backward(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in, const vxc_tensor *weights,
                             const vxc_conv_options *options, const vxc_tensor *grad_out,
                             const vxc_conv_gradients *gradients) {
    backward_job job = {.in = in, .plain_weights = weights, .grad_out = grad_out};
    VXC_RETURN_CALL(ctx, ctx, by_map(ctx, map, job, options, gradients));
}

static vxc_status by_row(vxc_context *ctx, const vxc_coords *set, backward_job job,
                         const vxc_conv_options *options, const vxc_conv_gradients *gradients) {
    VXC_TRY(vxc_route_by_row(ctx, set, job.in, &job.route));
    return backward(ctx, &job, options, gradients);
}

vxc_status vxc_linear_backward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                               const vxc_tensor *weights, const vxc_conv_options *options,
                               const vxc_tensor *grad_out, const vxc_conv_gradients *gradients) {
    backward_job job = {.in = in, .plain_weights = weights, .grad_out = grad_out};
    VXC_RETURN_CALL(ctx, ctx, by_row(ctx, set, job, options, gradients));
}

vxc_status vxc_layer_backward(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in,
                              const vxc_tensor *weights, const vxc_conv_options *options,
                              const vxc_tensor *grad_out, const vxc_conv_gradients *gradients,
                              const vxc_tensor *addend) {
    backward_job job = {.in = in, .plain_weights = weights, .grad_out = grad_out, .addend = addend};
    VXC_RETURN_CALL(ctx, ctx,
                    map ? by_map(ctx, map, job, options, gradients)
                        : by_row(ctx, NULL, job, options, gradients));
}
