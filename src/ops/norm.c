/* Batch and instance norm, which differ only in how they group the rows. */
#include "voxconv/norm.h"

#include "coords/rowmap.h"
#include "kernels/norm_loops.h"
#include "kernels/reduce.h"
#include "ops/alongside.h"

typedef struct operand {
    const char *name;
    const vxc_tensor *tensor; /* may be NULL */
} operand;

typedef struct norm_call {
    bool by_instance;
    vxc_rowmap *instances;
    const vxc_coords *set; /* of the rows, if they have one */
    const vxc_tensor *in;
    vxc_norm norm;
    vxc_norm_args args;
} norm_call;

static vxc_tensor or_absent(const vxc_tensor *tensor) { return tensor ? *tensor : (vxc_tensor){0}; }

static vxc_status check_vector(vxc_context *ctx, const norm_call *call, const char *name,
                               const vxc_tensor *tensor) {
    return tensor ? vxc_check_tensor(ctx, name, tensor, VXC_FLOAT_TYPES, 1, call->in->channels) : VXC_OK;
}

/* Refuses an output that overlaps a tensor of `norm`, or any of `others`. */
static vxc_status check_output(const norm_call *call, operand out, const operand *others, int count) {
    const operand parameters[] = {{"norm->weight", call->norm.weight},
                                  {"norm->bias", call->norm.bias},
                                  {"norm->running_mean", call->norm.running_mean},
                                  {"norm->running_variance", call->norm.running_variance}};
    for (int i = 0; i < 4 + count; i++) {
        operand other = i < 4 ? parameters[i] : others[i - 4];
        VXC_TRY(vxc_check_apart(out.name, out.tensor, other.name, other.tensor, false));
    }
    return VXC_OK;
}

static vxc_status read_rows(vxc_context *ctx, norm_call *call) {
    vxc_norm_args *args = &call->args;
    const vxc_rowmap *instances = call->instances;
    VXC_TRY(vxc_check_tensor(ctx, "in", call->in, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    args->in = *call->in;
    if (!call->by_instance) {
        args->groups = vxc_exactly(1);
        return vxc_rows_that_count(ctx, call->set, "in", call->in, &args->rows);
    }
    VXC_REQUIRE_ARG(instances);
    VXC_TRY(vxc_blame("instances", vxc_check_rowmap(ctx, instances)));
    VXC_REQUIRE(!instances->corner_bits, "instances is a weighted map");
    call->set = instances->from.set;
    args->rows = vxc_extent_rows(instances->from);
    args->groups = vxc_extent_rows(instances->to);
    args->group_of = instances->targets;
    return vxc_check_extent_rows("in", call->in, instances->from);
}

static vxc_status read_arguments(vxc_context *ctx, const vxc_norm *given, norm_call *call) {
    VXC_TRY(read_rows(ctx, call));
    vxc_norm *norm = &call->norm;
    *norm = (vxc_norm)VXC_NORM_INIT;
    VXC_TRY(vxc_read_struct("norm", given, norm));
    if (call->by_instance)
        *norm =
            (vxc_norm){.weight = norm->weight, .bias = norm->bias, .epsilon = norm->epsilon, .training = 1};
    VXC_REQUIRE(norm->epsilon >= 0 && isfinite(norm->epsilon),
                "norm->epsilon is %g, not finite and 0 or more", norm->epsilon);
    if (norm->training) {
        VXC_REQUIRE(norm->momentum >= 0 && norm->momentum <= 1, "norm->momentum is %g, not 0 to 1",
                    norm->momentum);
    } else {
        VXC_REQUIRE(norm->running_mean, "norm->running_mean is NULL, and norm->training is 0");
        VXC_REQUIRE(norm->running_variance, "norm->running_variance is NULL, and norm->training is 0");
    }
    VXC_TRY(check_vector(ctx, call, "norm->weight", norm->weight));
    VXC_TRY(check_vector(ctx, call, "norm->bias", norm->bias));
    VXC_TRY(check_vector(ctx, call, "norm->running_mean", norm->running_mean));
    VXC_TRY(check_vector(ctx, call, "norm->running_variance", norm->running_variance));
    call->args.weight = or_absent(norm->weight);
    call->args.epsilon = norm->epsilon;
    if (!call->args.rows.bound) call->args.groups = vxc_exactly(0);
    return VXC_OK;
}

static vxc_status reduce_groups(vxc_context *ctx, const vxc_norm_args *args, vxc_reduction reduction,
                                vxc_terms terms, const vxc_tensor *out) {
    return vxc_reduce_segments(ctx, &args->members, reduction, &terms, args->groups, out);
}

static int64_t group_items(const vxc_norm_args *args) {
    return vxc_item_count(args->groups.bound, args->in.channels);
}

/* Allocates every tensor that has a row for each group, and fills the statistics among them. */
static vxc_status take_statistics(vxc_context *ctx, norm_call *call) {
    vxc_norm_args *args = &call->args;
    args->members = vxc_one_segment(args->rows);
    if (call->by_instance) VXC_TRY(vxc_rowmap_segments(ctx, call->instances, &args->members));
    vxc_tensor *tensors[] = {&args->scale,  &args->grad_weight, &args->grad_bias,
                             &args->centre, &args->offset,      &args->squares};
    vxc_layout scratch = {0};
    for (int i = 0; i < (call->norm.training ? 6 : 3); i++)
        vxc_layout_tensor(&scratch, tensors[i], args->groups.bound, args->in.channels,
                          vxc_real_type(ctx, args->in.dtype));
    VXC_TRY(vxc_scratch(ctx, &scratch));

    if (call->norm.training) {
        vxc_factor centred = {.values = args->in, .centre = args->centre};
        VXC_TRY(reduce_groups(ctx, args, VXC_REDUCE_MEAN, (vxc_terms){.a.values = args->in}, &args->centre));
        VXC_TRY(reduce_groups(ctx, args, VXC_REDUCE_MEAN, (vxc_terms){.a = centred}, &args->offset));
        VXC_TRY(reduce_groups(ctx, args, VXC_REDUCE_MEAN, (vxc_terms){.a = centred, .b = centred},
                              &args->squares));
    } else {
        args->centre = or_absent(call->norm.running_mean);
        args->squares = or_absent(call->norm.running_variance);
    }
    return vxc_norm_scales(ctx, args, group_items(args), args->in.dtype);
}

static vxc_status write_rows(vxc_context *ctx, vxc_norm_args *args, const vxc_tensor *out) {
    if (!out || !args->rows.bound) return VXC_OK;
    args->out = *out;
    return vxc_normalise(ctx, args, vxc_item_count(args->rows.bound, out->channels), out->dtype);
}

static vxc_status write_as_given(vxc_context *ctx, norm_call *call, const vxc_tensor *out) {
    vxc_norm_args *args = &call->args;
    if (!args->rows.bound) return VXC_OK;
    args->out = *out;
    args->centre = or_absent(call->norm.running_mean);
    args->squares = or_absent(call->norm.running_variance);
    int64_t runs = vxc_ceil_div(args->rows.bound, VXC_NORM_RUN);
    return vxc_normalise_as_given(ctx, args, vxc_item_count(runs, out->channels), out->dtype);
}

/* Has the running statistics updated, unless they share elements with what the call reads. */
static vxc_status update_running(norm_call *call) {
    const vxc_norm *norm = &call->norm;
    const operand tensors[] = {{"norm->running_mean", norm->running_mean},
                               {"norm->running_variance", norm->running_variance},
                               {"norm->weight", norm->weight},
                               {"norm->bias", norm->bias},
                               {"in", call->in}};
    for (int i = 0; i < 2; i++)
        for (int j = i + 1; j < 5; j++)
            VXC_TRY(vxc_check_apart(tensors[i].name, tensors[i].tensor, tensors[j].name, tensors[j].tensor,
                                    false));
    call->args.running_mean = or_absent(norm->running_mean);
    call->args.running_variance = or_absent(norm->running_variance);
    call->args.momentum = norm->momentum;
    return VXC_OK;
}

static vxc_status forward(vxc_context *ctx, norm_call *call, const vxc_norm *norm, const vxc_tensor *out) {
    VXC_TRY(read_arguments(ctx, norm, call));
    VXC_TRY(vxc_check_alongside(ctx, call->set, "out", out, call->in));
    VXC_TRY(vxc_check_apart("out", out, "in", call->in, true));
    VXC_TRY(check_output(call, (operand){"out", out}, NULL, 0));
    if (call->norm.training) VXC_TRY(update_running(call));
    if (!out->channels) return VXC_OK;
    call->args.bias = or_absent(call->norm.bias);
    if (!call->norm.training) return write_as_given(ctx, call, out);
    if (call->args.groups.bound) VXC_TRY(take_statistics(ctx, call));
    return write_rows(ctx, &call->args, out);
}

static vxc_status read_gradients(vxc_context *ctx, const norm_call *call, const vxc_tensor *grad_out,
                                 const vxc_norm_gradients *gradients, vxc_norm_gradients *ours) {
    VXC_TRY(vxc_check_alongside(ctx, call->set, "grad_out", grad_out, call->in));
    VXC_REQUIRE_ARG(gradients);
    VXC_TRY(vxc_read_struct("gradients", gradients, ours));
    if (ours->in) VXC_TRY(vxc_check_alongside(ctx, call->set, "gradients->in", ours->in, call->in));
    VXC_TRY(check_vector(ctx, call, "gradients->weight", ours->weight));
    VXC_TRY(check_vector(ctx, call, "gradients->bias", ours->bias));

    const operand tensors[] = {{"in", call->in},
                               {"gradients->in", ours->in},
                               {"grad_out", grad_out},
                               {"gradients->weight", ours->weight},
                               {"gradients->bias", ours->bias}};
    VXC_TRY(vxc_check_apart("gradients->in", ours->in, "grad_out", grad_out, true));
    VXC_TRY(check_output(call, tensors[1], tensors, 1));
    VXC_TRY(check_output(call, tensors[3], tensors, 3));
    return check_output(call, tensors[4], tensors, 4);
}

/* Finds each group's part of the gradients of the weight and the bias. */
static vxc_status take_parts(vxc_context *ctx, const vxc_norm_args *args) {
    vxc_terms terms = {.a.values = args->grad_out};
    VXC_TRY(reduce_groups(ctx, args, VXC_REDUCE_SUM, terms, &args->grad_bias));
    terms.b = (vxc_factor){.values = args->in, .centre = args->centre};
    VXC_TRY(reduce_groups(ctx, args, VXC_REDUCE_SUM, terms, &args->grad_weight));
    return vxc_norm_weight_parts(ctx, args, group_items(args), args->in.dtype);
}

/* With no groups this writes zeros. */
static vxc_status sum_parts(vxc_context *ctx, vxc_rows groups, const vxc_tensor *parts,
                            const vxc_tensor *out) {
    if (!out) return VXC_OK;
    vxc_segments all = vxc_one_segment(groups);
    return vxc_reduce_segments(ctx, &all, VXC_REDUCE_SUM, &(vxc_terms){.a.values = *parts}, vxc_exactly(1),
                               out);
}

static vxc_status backward(vxc_context *ctx, norm_call *call, const vxc_norm *norm,
                           const vxc_tensor *grad_out, const vxc_norm_gradients *gradients) {
    vxc_norm_args *args = &call->args;
    vxc_norm_gradients wanted = VXC_NORM_GRADIENTS_INIT;
    VXC_TRY(read_arguments(ctx, norm, call));
    VXC_TRY(read_gradients(ctx, call, grad_out, gradients, &wanted));
    bool parameters = wanted.weight || wanted.bias;
    if (!grad_out->channels || !(wanted.in || parameters)) return VXC_OK;
    args->grad_out = *grad_out;
    if (args->groups.bound) {
        VXC_TRY(take_statistics(ctx, call));
        if (call->norm.training || parameters) VXC_TRY(take_parts(ctx, args));
    }
    VXC_TRY(sum_parts(ctx, args->groups, &args->grad_weight, wanted.weight));
    VXC_TRY(sum_parts(ctx, args->groups, &args->grad_bias, wanted.bias));
    return write_rows(ctx, args, wanted.in);
}

vxc_status vxc_batch_norm_forward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                  const vxc_norm *norm, const vxc_tensor *out) {
    norm_call call = {.set = set, .in = in};
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, &call, norm, out));
}

vxc_status vxc_batch_norm_backward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                   const vxc_norm *norm, const vxc_tensor *grad_out,
                                   const vxc_norm_gradients *gradients) {
    norm_call call = {.set = set, .in = in};
    VXC_RETURN_CALL(ctx, ctx, backward(ctx, &call, norm, grad_out, gradients));
}

vxc_status vxc_instance_norm_forward(vxc_context *ctx, vxc_rowmap *instances, const vxc_tensor *in,
                                     const vxc_norm *norm, const vxc_tensor *out) {
    norm_call call = {.by_instance = true, .instances = instances, .in = in};
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, &call, norm, out));
}

vxc_status vxc_instance_norm_backward(vxc_context *ctx, vxc_rowmap *instances, const vxc_tensor *in,
                                      const vxc_norm *norm, const vxc_tensor *grad_out,
                                      const vxc_norm_gradients *gradients) {
    norm_call call = {.by_instance = true, .instances = instances, .in = in};
    VXC_RETURN_CALL(ctx, ctx, backward(ctx, &call, norm, grad_out, gradients));
}
