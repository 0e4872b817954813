#include "ops/norm_call.h"

#include "coords/rowmap/rowmap.h"
#include "ops/same_rows.h"

typedef struct operand {
    const char *name;
    const vxc_tensor *tensor; /* may be NULL */
} operand;

static vxc_tensor or_absent(const vxc_tensor *tensor) { return tensor ? *tensor : (vxc_tensor){0}; }

static vxc_status check_vector(vxc_context *ctx, const vxc_norm_call *call, const char *name,
                               const vxc_tensor *tensor) {
    return tensor ? vxc_check_tensor(ctx, name, tensor, VXC_FLOAT_TYPES, 1, call->in->channels) : VXC_OK;
}

/* Refuses an output that overlaps a tensor of `norm`, or any of `others`. */
static vxc_status check_output(const vxc_norm_call *call, operand out, const operand *others, int count) {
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

static vxc_status read_rows(vxc_context *ctx, vxc_norm_call *call) {
    vxc_norm_args *args = &call->args;
    const vxc_rowmap *instances = call->instances;
    VXC_TRY(vxc_check_tensor(ctx, "in", call->in, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    args->in = *call->in;
    if (!call->by_instance) {
        args->instances = vxc_exactly(1);
        return vxc_rows_that_count(ctx, call->set, "in", call->in, &args->rows);
    }
    VXC_REQUIRE_ARG(instances);
    VXC_TRY(vxc_blame("instances", vxc_check_rowmap(ctx, instances)));
    VXC_REQUIRE(!instances->corner_bits, "instances is a weighted map");
    call->set = instances->from.set;
    args->rows = vxc_extent_rows(instances->from);
    args->instances = vxc_extent_rows(instances->to);
    args->instance_of = instances->targets;
    return vxc_check_extent_rows("in", call->in, instances->from);
}

static vxc_status read_groups(vxc_norm_call *call) {
    if (!call->groups) return VXC_OK;
    int64_t groups = *call->groups;
    VXC_REQUIRE(groups > 0 && call->in->channels % groups == 0,
                "groups is %" PRId64 ", which does not divide the %" PRId64 " channels of in", groups,
                call->in->channels);
    call->args.group_width = call->in->channels / groups;
    return VXC_OK;
}

static vxc_status read_fusion(vxc_context *ctx, vxc_norm_call *call) {
    vxc_norm_fusion *fusion = &call->fusion;
    *fusion = (vxc_norm_fusion)VXC_NORM_FUSION_INIT;
    VXC_TRY(vxc_read_struct("fusion", call->given_fusion, fusion));
    if (fusion->statistics)
        VXC_TRY(vxc_check_tensor(ctx, "fusion->statistics", fusion->statistics, 1 << VXC_F64, VXC_STATISTICS,
                                 call->in->channels));
    call->args.relu = fusion->relu != 0;
    call->args.statistics = or_absent(fusion->statistics);
    return VXC_OK;
}

static vxc_status read_arguments(vxc_context *ctx, vxc_norm_call *call) {
    VXC_TRY(read_rows(ctx, call));
    VXC_TRY(read_groups(call));
    VXC_TRY(read_fusion(ctx, call));
    vxc_norm *norm = &call->norm;
    *norm = (vxc_norm)VXC_NORM_INIT;
    VXC_TRY(vxc_read_struct("norm", call->given_norm, norm));
    if (call->by_instance || call->by_row)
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
    call->args.bias = or_absent(norm->bias);
    call->args.running_mean = or_absent(norm->running_mean);
    call->args.running_variance = or_absent(norm->running_variance);
    call->args.training = norm->training != 0;
    call->args.epsilon = norm->epsilon;
    call->args.momentum = norm->momentum;
    if (!call->args.rows.bound) call->args.instances = vxc_exactly(0);
    return VXC_OK;
}

/* The running statistics are updated, so they may share no elements with what the call reads. */
static vxc_status check_running(const vxc_norm_call *call) {
    const vxc_norm *norm = &call->norm;
    const operand tensors[] = {{"norm->running_mean", norm->running_mean},
                               {"norm->running_variance", norm->running_variance},
                               {"norm->weight", norm->weight},
                               {"norm->bias", norm->bias},
                               {"in", call->in},
                               {"fusion->residual", call->fusion.residual}};
    for (int i = 0; i < 2; i++)
        for (int j = i + 1; j < 6; j++)
            VXC_TRY(vxc_check_apart(tensors[i].name, tensors[i].tensor, tensors[j].name, tensors[j].tensor,
                                    false));
    return VXC_OK;
}

vxc_status vxc_check_norm_forward(vxc_context *ctx, vxc_norm_call *call, const vxc_tensor *out) {
    VXC_TRY(read_arguments(ctx, call));
    const vxc_tensor *residual = call->fusion.residual;
    const operand rows[] = {{"out", out}, {"in", call->in}, {"fusion->residual", residual}};
    VXC_TRY(vxc_check_same_rows(ctx, call->set, "out", out, call->in));
    if (residual) VXC_TRY(vxc_check_same_rows(ctx, call->set, "fusion->residual", residual, call->in));
    for (int i = 1; i < 3; i++) VXC_TRY(vxc_check_apart("out", out, rows[i].name, rows[i].tensor, true));
    VXC_TRY(check_output(call, rows[0], NULL, 0));
    VXC_TRY(check_output(call, (operand){"fusion->statistics", call->fusion.statistics}, rows, 3));
    call->args.residual = or_absent(residual);
    call->args.out = *out;
    return call->norm.training ? check_running(call) : VXC_OK;
}

vxc_status vxc_check_norm_backward(vxc_context *ctx, vxc_norm_call *call, const vxc_tensor *out,
                                   const vxc_tensor *grad_out, const vxc_norm_gradients *gradients,
                                   const vxc_tensor *grad_residual) {
    vxc_norm_gradients *wanted = &call->wanted;
    *wanted = (vxc_norm_gradients)VXC_NORM_GRADIENTS_INIT;
    VXC_TRY(read_arguments(ctx, call));
    if (!call->args.relu) out = NULL;
    if (out || (call->args.relu && (call->fusion.residual || grad_residual)))
        VXC_TRY(vxc_check_same_rows(ctx, call->set, "out", out, call->in));
    VXC_TRY(vxc_check_same_rows(ctx, call->set, "grad_out", grad_out, call->in));
    VXC_REQUIRE_ARG(gradients);
    VXC_TRY(vxc_read_struct("gradients", gradients, wanted));
    if (wanted->in) VXC_TRY(vxc_check_same_rows(ctx, call->set, "gradients->in", wanted->in, call->in));
    if (grad_residual) VXC_TRY(vxc_check_same_rows(ctx, call->set, "grad_residual", grad_residual, call->in));
    VXC_TRY(check_vector(ctx, call, "gradients->weight", wanted->weight));
    VXC_TRY(check_vector(ctx, call, "gradients->bias", wanted->bias));

    /* An output is apart from all before it. Those with rows may be grad_out itself. */
    enum { FIRST_OUTPUT = 3, GRAD_OUT = 5, TENSORS = 8 };
    const operand tensors[TENSORS] = {{"in", call->in},
                                      {"out", out},
                                      {"fusion->statistics", call->fusion.statistics},
                                      {"gradients->in", wanted->in},
                                      {"grad_residual", grad_residual},
                                      {"grad_out", grad_out},
                                      {"gradients->weight", wanted->weight},
                                      {"gradients->bias", wanted->bias}};
    for (int i = FIRST_OUTPUT; i < TENSORS; i++) {
        if (i < GRAD_OUT)
            VXC_TRY(vxc_check_apart(tensors[i].name, tensors[i].tensor, "grad_out", grad_out, true));
        if (i != GRAD_OUT) VXC_TRY(check_output(call, tensors[i], tensors, i));
    }
    call->args.rectified = or_absent(out);
    call->args.grad_out = *grad_out;
    call->args.residual = or_absent(grad_residual);
    call->args.out = or_absent(wanted->in);
    return VXC_OK;
}
