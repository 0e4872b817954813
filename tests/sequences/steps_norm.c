/* Batch, instance, group and layer norm. */
#include "sequences/steps.h"

typedef struct norm_call {
    const live_rowmap *instances; /* NULL for batch and layer norm */
    bool by_row;                  /* layer norm */
    int64_t groups;               /* 0 except for group norm */
    extent rows;
    vxc_dtype dtype;
    vxc_norm norm;
    matrix values, weight, bias, mean, variance;
    const vxc_tensor *in;
    bool fused;
    vxc_norm_fusion fusion;
} norm_call;

static bool begin_norm(norm_call *call) {
    call->by_row = one_in(4);
    if (call->by_row || one_in(2)) return begin_call_by_rows(&call->rows);
    const live_rowmap *map = call->instances = pick_usable(ROWMAP);
    if (!map || (map->weights.cols && !one_in(10))) return false;
    begin_call(map->base.context);
    if (map->weights.cols) refuse(STATUS(INVALID));
    call->rows = map->items;
    return true;
}

static void draw_running(norm_call *call) {
    vxc_norm *norm = &call->norm;
    int64_t channels = call->values.cols;
    norm->training = !one_in(3);
    norm->momentum = norm->training && spoil("a bad momentum") ? 1.5 : ONE_OF(double, 0.1, 0.1, 0, 1);
    norm->running_mean = maybe_vector("norm->running_mean", channels, &call->mean);
    if (!norm->running_mean && !norm->training && !one_in(10)) norm->training = 1;
    if (!norm->running_mean && !norm->training) refuse(STATUS(INVALID));
    say("training=%" PRId64 " momentum=%g", norm->training, norm->momentum);
    if (norm->training && one_in(3)) return;
    vxc_dtype dtype = draw_float_type();
    call->variance = estimate_of(draw_values(1, channels, dtype)).scale;
    norm->running_variance =
        given("norm->running_variance", plain_rows(1), call->variance, dtype, OPTIONAL | ANY_FLOAT);
}

static void draw_groups(norm_call *call, int64_t channels) {
    call->groups = random_int(1, (int)channels);
    while (channels % call->groups) call->groups--;
    if (spoil("groups that do not divide the channels")) call->groups = ONE_OF(int64_t, -1, channels + 1);
    say("groups=%" PRId64, call->groups);
}

static void draw_norm(norm_call *call) {
    int64_t instances = call->instances ? room_of(call->instances->rows)
                        : call->by_row  ? room_of(call->rows)
                                        : 1;
    int64_t channels = draw_channels(2 * room_of(call->rows) + instances);
    if (call->instances && channels && one_in(2)) draw_groups(call, channels);
    call->dtype = draw_float_type();
    call->values = draw_values(call->rows.rows, channels, call->dtype);
    call->in = given("in", call->rows, call->values, call->dtype, LEADING | ANY_ROWS);
    call->norm = (vxc_norm)VXC_NORM_INIT;
    call->norm.weight = maybe_vector("norm->weight", channels, &call->weight);
    call->norm.bias = maybe_vector("norm->bias", channels, &call->bias);
    call->norm.epsilon =
        spoil("a bad epsilon") ? ONE_OF(double, -1, NAN, INFINITY) : ONE_OF(double, 1e-5, 0.01);
    say("epsilon=%g", call->norm.epsilon);
    if (call->instances || call->by_row) return;
    draw_running(call);
    call->fused = one_in(2);
    call->fusion = (vxc_norm_fusion){sizeof call->fusion, NULL, call->fused && one_in(2), NULL};
    say("fused=%d relu=%" PRId64, call->fused, call->fusion.relu);
}

static statistics statistics_for(const norm_call *call) {
    estimate in = estimate_of(call->values);
    double epsilon = call->norm.epsilon;
    if (call->by_row) {
        statistics by = statistics_of(in, counting_rows(call->rows.rows), call->rows.rows, epsilon);
        return in.value.cols ? merged_in_groups(by, 1) : by;
    }
    if (call->instances) {
        statistics by = statistics_of(in, call->instances->targets, call->instances->rows.rows, epsilon);
        return call->groups ? merged_in_groups(by, call->groups) : by;
    }
    if (call->norm.training) return statistics_of(in, zeros(call->rows.rows, 1), 1, epsilon);
    return given_statistics(call->rows.rows, call->mean, call->variance, epsilon);
}

static void expect_running(const norm_call *call, const vxc_tensor *tensor, matrix before, estimate toward,
                           double unbias) {
    if (!tensor) return;
    double momentum = call->norm.momentum;
    estimate kept = estimate_of(before);
    for (int64_t c = 0; c < before.cols; c++) {
        kept.value.values[c] = (1 - momentum) * before.values[c] + momentum * unbias * toward.value.values[c];
        kept.scale.values[c] += unbias * toward.scale.values[c];
    }
    expect(tensor, kept, tolerance_of(call->dtype, false));
}

static void forward(void) {
    norm_call call = {0};
    if (!begin_norm(&call)) return;
    draw_norm(&call);
    matrix residual = draw_values(call.rows.rows, call.values.cols, call.dtype);
    if (call.fused && one_in(2))
        call.fusion.residual = given("fusion->residual", call.rows, residual, call.dtype, OPTIONAL);
    const vxc_tensor *out =
        one_in(3) ? overwritten(call.in) : wanted("out", call.rows, call.values.cols, call.dtype, 0);
    vxc_context *ctx = context_argument(call.instances || call.rows.set);
    const vxc_norm *norm = sized(&call.norm);
    if (call.fused ? !CALL(vxc_fused_batch_norm_forward, ctx, optional_set_argument(call.rows.set), call.in,
                           norm, sized(&call.fusion), out)
        : call.groups ? !CALL(vxc_group_norm_forward, ctx, rowmap_argument(call.instances), call.groups,
                              call.in, norm, out)
        : call.instances
            ? !CALL(vxc_instance_norm_forward, ctx, rowmap_argument(call.instances), call.in, norm, out)
        : call.by_row
            ? !CALL(vxc_layer_norm_forward, ctx, optional_set_argument(call.rows.set), call.in, norm, out)
            : !CALL(vxc_batch_norm_forward, ctx, optional_set_argument(call.rows.set), call.in, norm, out))
        return;
    statistics by = statistics_for(&call);
    estimate result = normalise(by, estimate_of(call.values), call.weight, call.bias);
    if (call.fusion.residual) result = combined(VXC_COMBINE_ADD, result, estimate_of(residual));
    for (int64_t i = 0; call.fusion.relu && i < residual.rows * residual.cols; i++)
        result.value.values[i] = fmax(result.value.values[i], 0);
    expect(out, result, 0);
    double rows = (double)call.rows.rows;
    if (call.instances || !call.norm.training || rows < 2) return;
    expect_running(&call, call.norm.running_mean, call.mean, (estimate){by.mean, by.largest}, 1);
    expect_running(&call, call.norm.running_variance, call.variance, (estimate){by.variance, by.largest},
                   rows / (rows - 1));
}

static void backward(void) {
    norm_call call = {0};
    if (!begin_norm(&call)) return;
    draw_norm(&call);
    int64_t channels = call.values.cols;
    matrix grads = draw_values(call.rows.rows, channels, call.dtype);
    const vxc_tensor *grad_out = given("grad_out", call.rows, grads, call.dtype, 0);
    vxc_norm_gradients to = VXC_NORM_GRADIENTS_INIT;
    /* With a running variance of 0, the weight's gradient can pass the range of fp16. */
    vxc_dtype dtype = call.norm.training || call.instances || call.by_row ? draw_float_type() : VXC_F32;
    if (!one_in(4))
        to.in = one_in(3) ? overwritten(grad_out)
                          : wanted("gradients->in", call.rows, channels, call.dtype, OPTIONAL);
    if (!one_in(3))
        to.weight = wanted("gradients->weight", plain_rows(1), channels, dtype, OPTIONAL | ANY_FLOAT);
    if (!one_in(3)) to.bias = wanted("gradients->bias", plain_rows(1), channels, dtype, OPTIONAL | ANY_FLOAT);
    matrix gate = draw_values(call.rows.rows, channels, call.dtype), open = zeros(grads.rows, channels);
    for (int64_t i = 0; i < grads.rows * channels; i++)
        open.values[i] = call.fusion.relu && gate.values[i] <= 0 ? 0 : grads.values[i];
    call.fusion.residual = call.in; /* It is not read, but makes a ReLU need `out`. */
    const vxc_tensor *out = call.fusion.relu ? given("out", call.rows, gate, call.dtype, 0) : NULL;
    const vxc_tensor *grad_residual =
        call.fused && one_in(2) ? wanted("grad_residual", call.rows, channels, call.dtype, OPTIONAL) : NULL;
    vxc_context *ctx = context_argument(call.instances || call.rows.set);
    const vxc_norm *norm = sized(&call.norm);
    const vxc_norm_gradients *passed = required_sized(&to);
    if (call.fused ? !CALL(vxc_fused_batch_norm_backward, ctx, optional_set_argument(call.rows.set), call.in,
                           norm, sized(&call.fusion), out, grad_out, passed, grad_residual)
        : call.groups    ? !CALL(vxc_group_norm_backward, ctx, rowmap_argument(call.instances), call.groups,
                                 call.in, norm, grad_out, passed)
        : call.instances ? !CALL(vxc_instance_norm_backward, ctx, rowmap_argument(call.instances), call.in,
                                 norm, grad_out, passed)
        : call.by_row    ? !CALL(vxc_layer_norm_backward, ctx, optional_set_argument(call.rows.set), call.in,
                                 norm, grad_out, passed)
                         : !CALL(vxc_batch_norm_backward, ctx, optional_set_argument(call.rows.set), call.in,
                                 norm, grad_out, passed))
        return;
    estimate gradients[3];
    const vxc_tensor *outputs[] = {to.in, to.weight, to.bias};
    normalise_backward(statistics_for(&call), call.values, call.weight, open, gradients);
    expect(grad_residual, estimate_of(open), 0);
    for (int i = 0; i < COUNT(outputs); i++)
        expect(outputs[i], gradients[i], tolerance_of(call.dtype, false));
}

const step norm_steps[] = {{forward, 30}, {backward, 30}, {NULL, 0}};
