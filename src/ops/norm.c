/* Batch, instance, group and layer norm, which differ only in the elements that share their statistics. */
#include "coords/rowmap/rowmap.h"
#include "kernels/common/copy_loops.h"
#include "kernels/reduce/layer_norm_loops.h"
#include "kernels/reduce/norm_loops.h"
#include "kernels/reduce/reduce.h"
#include "ops/norm_call.h"

static int64_t instance_items(const vxc_norm_args *args) {
    return vxc_item_count(args->instances.bound, args->in.channels);
}

static int64_t group_items(const vxc_norm_args *args) {
    return args->instances.bound * (args->in.channels / args->group_width);
}

static int64_t row_items(const vxc_norm_args *args) {
    return vxc_item_count(args->rows.bound, args->in.channels);
}

/* Allocates every tensor that has a row for each instance. The moments are some of them. */
static vxc_status reserve_statistics(vxc_context *ctx, vxc_norm_args *args, vxc_tensor *moments) {
    vxc_tensor *columns[] = {[VXC_MEAN_OF_A] = &args->offset,
                             [VXC_MEAN_OF_AA] = &args->squares,
                             [VXC_SUM_OF_B] = &args->grad_bias,
                             [VXC_SUM_OF_AB] = &args->grad_weight,
                             &args->centre,
                             &args->scale};
    int64_t width = vxc_padded_width(args->in.channels), count = sizeof columns / sizeof *columns;
    vxc_layout scratch = {0};
    vxc_layout_tensor(&scratch, moments, args->instances.bound, count * width,
                      vxc_real_type(ctx, args->in.dtype));
    VXC_TRY(vxc_scratch(ctx, &scratch));
    for (int64_t i = 0; i < count; i++) *columns[i] = vxc_tensor_columns(*moments, i * width, width);
    moments->channels = (args->grad_out.data ? VXC_MOMENTS : VXC_SUM_OF_B) * width;
    return VXC_OK;
}

/* Finds each instance's statistics, and with `parts` its part of the gradients of the weight and the bias. */
static vxc_status take_statistics(vxc_context *ctx, vxc_norm_call *call, bool parts) {
    vxc_norm_args *args = &call->args;
    vxc_dtype dtype = args->in.dtype;
    vxc_tensor moments;
    args->members = vxc_one_segment(args->rows);
    if (call->by_instance) VXC_TRY(vxc_rowmap_segments(ctx, call->instances, &args->members));
    VXC_TRY(reserve_statistics(ctx, args, &moments));

    vxc_terms terms = {.a.values = args->in, .centre = args->centre, .gate = args->rectified};
    if (args->grad_out.data && args->statistics.data)
        terms.centre = args->statistics;
    else if (!args->training)
        terms.centre = args->running_mean;
    else
        VXC_TRY(vxc_reduce_segments(ctx, &args->members, VXC_REDUCE_MEAN, &terms, args->instances,
                                    &args->centre));
    terms.b.values = args->grad_out;
    if (args->training || parts)
        VXC_TRY(vxc_take_moments(ctx, &args->members, &terms, args->instances, &moments));
    VXC_TRY(vxc_norm_scales(ctx, args, instance_items(args), dtype));
    if (args->group_width) VXC_TRY(vxc_group_scales(ctx, args, group_items(args), dtype));
    return parts ? vxc_norm_weight_parts(ctx, args, instance_items(args), dtype) : VXC_OK;
}

/* Layer norm's items for the loops in which a team shares a row. */
static int64_t form_teams(const vxc_context *ctx, vxc_norm_args *args) {
    args->team_bits = vxc_team_bits(vxc_on_gpu(ctx), args->in.channels);
    return args->rows.bound << args->team_bits;
}

static vxc_status forward(vxc_context *ctx, vxc_norm_call *call, const vxc_tensor *out) {
    vxc_norm_args *args = &call->args;
    VXC_TRY(vxc_check_norm_forward(ctx, call, out));
    if (!out->channels) return VXC_OK;
    if (!args->rows.bound && args->statistics.data)
        return vxc_copy_rows(ctx, &(vxc_tensor){0}, NULL, vxc_exactly(VXC_STATISTICS), &args->statistics);
    if (!args->rows.bound) return VXC_OK;
    if (call->by_row) return vxc_layer_rows(ctx, args, form_teams(ctx, args), out->dtype);
    if (!call->by_instance && vxc_on_gpu(ctx)) return VXC_IF_CUDA(vxc_batch_norm_on_gpu(ctx, args));
    if (args->instances.bound) VXC_TRY(take_statistics(ctx, call, false));
    return vxc_normalise(ctx, args, row_items(args), out->dtype);
}

/* With no instances this writes zeros. */
static vxc_status sum_parts(vxc_context *ctx, vxc_rows instances, const vxc_tensor *parts,
                            const vxc_tensor *out) {
    if (!out) return VXC_OK;
    vxc_segments all = vxc_one_segment(instances);
    return vxc_reduce_segments(ctx, &all, VXC_REDUCE_SUM, &(vxc_terms){.a.values = *parts}, vxc_exactly(1),
                               out);
}

static vxc_status backward_by_row(vxc_context *ctx, vxc_norm_args *args, const vxc_norm_gradients *wanted) {
    int64_t runs = vxc_ceil_div(args->rows.bound, VXC_LAYER_RUN), channels = args->in.channels;
    int64_t items = form_teams(ctx, args);
    bool parameters = runs && (wanted->weight || wanted->bias), rows = runs && wanted->in;
    /* The input's gradient brings the statistics along, but must come last if it overwrites grad_out. */
    bool rows_first = parameters && rows && args->out.data != args->grad_out.data;
    if (parameters) {
        vxc_dtype dtype = vxc_real_type(ctx, args->in.dtype);
        vxc_layout scratch = {0};
        vxc_layout_tensor(&scratch, &args->statistics, args->rows.bound, VXC_STATISTICS, dtype);
        vxc_layout_tensor(&scratch, &args->grad_weight, runs, channels, dtype);
        vxc_layout_tensor(&scratch, &args->grad_bias, runs, channels, dtype);
        VXC_TRY(vxc_scratch(ctx, &scratch));
        VXC_TRY((rows_first ? vxc_layer_pull_back : vxc_layer_rows)(ctx, args, items, dtype));
        VXC_TRY(vxc_layer_parts(ctx, args, vxc_item_count(runs, channels), dtype));
    }
    VXC_TRY(sum_parts(ctx, vxc_exactly(runs), &args->grad_weight, wanted->weight));
    VXC_TRY(sum_parts(ctx, vxc_exactly(runs), &args->grad_bias, wanted->bias));
    return rows && !rows_first ? vxc_layer_pull_back(ctx, args, items, args->in.dtype) : VXC_OK;
}

static vxc_status backward_on_gpu(vxc_context *ctx, vxc_norm_args *args, const vxc_norm_gradients *wanted) {
    (void)ctx;
    if (wanted->weight) args->grad_weight = *wanted->weight;
    if (wanted->bias) args->grad_bias = *wanted->bias;
    return VXC_IF_CUDA(vxc_batch_norm_on_gpu(ctx, args));
}

/* Computes the output of a forward call with a ReLU again, as scratch. */
static vxc_status rectify_again(vxc_context *ctx, vxc_norm_call *call) {
    vxc_norm_call again = *call;
    vxc_norm_args *args = &again.args;
    if (args->training) args->running_mean = args->running_variance = (vxc_tensor){0};
    vxc_layout scratch = {0};
    vxc_layout_tensor(&scratch, &args->out, args->rows.bound, args->in.channels, args->in.dtype);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    VXC_TRY(take_statistics(ctx, &again, false));
    args->grad_out = args->statistics = (vxc_tensor){0};
    call->args.rectified = args->out;
    return vxc_normalise(ctx, args, row_items(args), args->in.dtype);
}

static vxc_status backward(vxc_context *ctx, vxc_norm_call *call, const vxc_tensor *out,
                           const vxc_tensor *grad_out, const vxc_norm_gradients *gradients,
                           const vxc_tensor *grad_residual) {
    vxc_norm_args *args = &call->args;
    const vxc_norm_gradients *wanted = &call->wanted;
    VXC_TRY(vxc_check_norm_backward(ctx, call, out, grad_out, gradients, grad_residual));
    bool parameters = wanted->weight || wanted->bias;
    if (!grad_out->channels) return VXC_OK;
    if (call->by_row) return backward_by_row(ctx, args, wanted);
    if (args->rows.bound && !call->by_instance && vxc_on_gpu(ctx)) return backward_on_gpu(ctx, args, wanted);
    if (args->rows.bound && args->relu && !out) VXC_TRY(rectify_again(ctx, call));
    if (args->instances.bound && (wanted->in || parameters))
        VXC_TRY(take_statistics(ctx, call, args->training || parameters));
    VXC_TRY(sum_parts(ctx, args->instances, &args->grad_weight, wanted->weight));
    VXC_TRY(sum_parts(ctx, args->instances, &args->grad_bias, wanted->bias));
    if (args->group_width && args->instances.bound && wanted->in)
        VXC_TRY(vxc_group_parts(ctx, args, group_items(args), args->in.dtype));
    if (!args->rows.bound || !(wanted->in || grad_residual)) return VXC_OK;
    return vxc_norm_pull_back(ctx, args, row_items(args), args->in.dtype);
}

vxc_status vxc_batch_norm_forward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                  const vxc_norm *norm, const vxc_tensor *out) {
    vxc_norm_call call = {.set = set, .in = in, .given_norm = norm};
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, &call, out));
}

vxc_status vxc_batch_norm_backward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                   const vxc_norm *norm, const vxc_tensor *grad_out,
                                   const vxc_norm_gradients *gradients) {
    vxc_norm_call call = {.set = set, .in = in, .given_norm = norm};
    VXC_RETURN_CALL(ctx, ctx, backward(ctx, &call, NULL, grad_out, gradients, NULL));
}

vxc_status vxc_fused_batch_norm_forward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                        const vxc_norm *norm, const vxc_norm_fusion *fusion,
                                        const vxc_tensor *out) {
    vxc_norm_call call = {.set = set, .in = in, .given_norm = norm, .given_fusion = fusion};
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, &call, out));
}

vxc_status vxc_fused_batch_norm_backward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                         const vxc_norm *norm, const vxc_norm_fusion *fusion,
                                         const vxc_tensor *out, const vxc_tensor *grad_out,
                                         const vxc_norm_gradients *gradients,
                                         const vxc_tensor *grad_residual) {
    vxc_norm_call call = {.set = set, .in = in, .given_norm = norm, .given_fusion = fusion};
    VXC_RETURN_CALL(ctx, ctx, backward(ctx, &call, out, grad_out, gradients, grad_residual));
}

vxc_status vxc_instance_norm_forward(vxc_context *ctx, vxc_rowmap *instances, const vxc_tensor *in,
                                     const vxc_norm *norm, const vxc_tensor *out) {
    vxc_norm_call call = {.by_instance = true, .instances = instances, .in = in, .given_norm = norm};
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, &call, out));
}

vxc_status vxc_instance_norm_backward(vxc_context *ctx, vxc_rowmap *instances, const vxc_tensor *in,
                                      const vxc_norm *norm, const vxc_tensor *grad_out,
                                      const vxc_norm_gradients *gradients) {
    vxc_norm_call call = {.by_instance = true, .instances = instances, .in = in, .given_norm = norm};
    VXC_RETURN_CALL(ctx, ctx, backward(ctx, &call, NULL, grad_out, gradients, NULL));
}

vxc_status vxc_group_norm_forward(vxc_context *ctx, vxc_rowmap *instances, int64_t groups,
                                  const vxc_tensor *in, const vxc_norm *norm, const vxc_tensor *out) {
    vxc_norm_call call = {
        .by_instance = true, .instances = instances, .groups = &groups, .in = in, .given_norm = norm};
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, &call, out));
}

vxc_status vxc_group_norm_backward(vxc_context *ctx, vxc_rowmap *instances, int64_t groups,
                                   const vxc_tensor *in, const vxc_norm *norm, const vxc_tensor *grad_out,
                                   const vxc_norm_gradients *gradients) {
    vxc_norm_call call = {
        .by_instance = true, .instances = instances, .groups = &groups, .in = in, .given_norm = norm};
    VXC_RETURN_CALL(ctx, ctx, backward(ctx, &call, NULL, grad_out, gradients, NULL));
}

vxc_status vxc_layer_norm_forward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                  const vxc_norm *norm, const vxc_tensor *out) {
    vxc_norm_call call = {.by_row = true, .set = set, .in = in, .given_norm = norm};
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, &call, out));
}

vxc_status vxc_layer_norm_backward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                   const vxc_norm *norm, const vxc_tensor *grad_out,
                                   const vxc_norm_gradients *gradients) {
    vxc_norm_call call = {.by_row = true, .set = set, .in = in, .given_norm = norm};
    VXC_RETURN_CALL(ctx, ctx, backward(ctx, &call, NULL, grad_out, gradients, NULL));
}
