/* Brings a model's weights to the device, with batch norm folded into the epilogue of the layer before it.
 *
 * The fold becomes an fp32 scale and bias rather than part of the weights, which 16 bits might not hold. */
#include "net/program.h"

typedef struct loader {
    vxc_context *ctx;
    vxc_context *host; /* converts, and frees its tensors when it goes */
    const vxc_model *model;
    const vxc_plan_options *options;
} loader;

/* The tensor as doubles on the host, or with no name a row of `channels` times `fill`. */
static vxc_status read_doubles(const loader *l, const char *name, int64_t channels, double fill,
                               vxc_tensor *out) {
    vxc_tensor saved = {.rows = 1, .channels = channels};
    if (name) VXC_TRY(vxc_model_get_tensor(l->model, name, &saved));
    VXC_TRY(vxc_tensor_alloc(l->host, saved.rows, saved.channels, VXC_F64, out));
    if (name) return vxc_tensor_copy(l->host, &saved, out);
    for (int64_t c = 0; c < channels; c++) ((double *)out->data)[c] = fill;
    return VXC_OK;
}

static vxc_status upload(const loader *l, const vxc_tensor *doubles, vxc_dtype dtype, vxc_tensor *out) {
    double largest = dtype == VXC_F64 ? HUGE_VAL : dtype == VXC_F16 ? 65504 : 0x1.FEp127;
    for (int64_t i = 0; i < doubles->rows * doubles->channels; i++) {
        double value = ((const double *)doubles->data)[i];
        VXC_ENSURE(fabs(value) <= largest && isfinite(value), VXC_ERR_RANGE,
                   "a parameter is %g, which needs a wider type than the plan's precision", value);
    }
    vxc_tensor converted;
    VXC_TRY(vxc_tensor_alloc(l->host, doubles->rows, doubles->channels, dtype, &converted));
    VXC_TRY(vxc_tensor_copy(l->host, doubles, &converted));
    VXC_TRY(vxc_tensor_alloc(l->ctx, doubles->rows, doubles->channels, dtype, out));
    return vxc_tensor_upload(l->ctx, converted.data, out);
}

static vxc_dtype vector_type(const loader *l) { return l->options->dtype == VXC_F64 ? VXC_F64 : VXC_F32; }

static vxc_status load_tensor(const loader *l, const char *name, vxc_dtype dtype, vxc_tensor *out) {
    if (!name) return VXC_OK;
    vxc_tensor doubles;
    VXC_TRY(read_doubles(l, name, 0, 0, &doubles));
    return vxc_blame(name, upload(l, &doubles, dtype, out));
}

static vxc_status fold_norm(const loader *l, vxc_step *step) {
    vxc_node norm = VXC_NODE_INIT(VXC_OP_BATCH_NORM, NULL, NULL);
    VXC_TRY(vxc_model_get_node(l->model, step->fused.norm - 1, &norm));
    enum { SCALE, BIAS, LAYER_BIAS, MEAN, VARIANCE, PARTS };
    const char *names[PARTS] = {norm.weights, norm.bias, step->node.bias, norm.mean, norm.variance};
    vxc_tensor parts[PARTS];
    double *v[PARTS];
    for (int part = 0; part < PARTS; part++) {
        VXC_TRY(read_doubles(l, names[part], norm.channels, part == SCALE, &parts[part]));
        v[part] = parts[part].data;
    }
    for (int64_t c = 0; c < norm.channels; c++) {
        v[SCALE][c] /= sqrt(v[VARIANCE][c] + norm.epsilon);
        v[BIAS][c] += (v[LAYER_BIAS][c] - v[MEAN][c]) * v[SCALE][c];
    }
    VXC_TRY(vxc_blame(norm.name, upload(l, &parts[SCALE], vector_type(l), &step->scale)));
    return vxc_blame(norm.name, upload(l, &parts[BIAS], vector_type(l), &step->bias));
}

static vxc_status load_filter(const loader *l, int64_t volume, vxc_step *step) {
    vxc_conv_options options = VXC_CONV_OPTIONS_INIT;
    options.allow_tf32 = l->options->allow_tf32;
    if (step->node.op == VXC_OP_CONV) options.groups = step->node.groups;
    vxc_tensor weights = {0};
    vxc_status status = load_tensor(l, step->node.weights, l->options->dtype, &weights);
    if (status == VXC_OK) status = vxc_filter_create(l->ctx, &weights, volume, &options, &step->filter);
    vxc_tensor_free(l->ctx, &weights);
    return status;
}

static vxc_status load_layer(const loader *l, int32_t dims, vxc_step *step) {
    VXC_TRY(
        load_filter(l, step->node.op == VXC_OP_CONV ? vxc_shape_volume(step->node.shape, dims) : 1, step));
    if (step->fused.activation != VXC_NONE) {
        vxc_node activation = VXC_NODE_INIT(VXC_OP_ACTIVATION, NULL, NULL);
        VXC_TRY(vxc_model_get_node(l->model, step->fused.activation - 1, &activation));
        step->relu = true;
        step->negative_slope = activation.activation == VXC_ACTIVATION_LEAKY_RELU ? activation.alpha : 0;
    }
    return step->fused.norm != VXC_NONE ? fold_norm(l, step)
                                        : load_tensor(l, step->node.bias, vector_type(l), &step->bias);
}

static vxc_status load_step(const loader *l, int32_t dims, vxc_step *step) {
    const vxc_node *node = &step->node;
    if (node->op == VXC_OP_CONV || node->op == VXC_OP_LINEAR) return load_layer(l, dims, step);
    VXC_TRY(load_tensor(l, node->weights, vector_type(l), &step->scale));
    VXC_TRY(load_tensor(l, node->bias, vector_type(l), &step->bias));
    VXC_TRY(load_tensor(l, node->mean, vector_type(l), &step->mean));
    return load_tensor(l, node->variance, vector_type(l), &step->variance);
}

vxc_status vxc_load_weights(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                            vxc_program *program) {
    vxc_context_options on_host = VXC_CONTEXT_OPTIONS_INIT;
    on_host.device = VXC_DEVICE_CPU;
    for (int32_t s = 0; s < program->step_count; s++) {
        loader l = {ctx, NULL, model, options};
        VXC_TRY(vxc_context_create(&on_host, &l.host));
        vxc_status status = load_step(&l, program->dims, &program->steps[s]);
        vxc_context_release(l.host);
        VXC_TRY(vxc_blame(program->steps[s].node.name, status));
    }
    return VXC_OK;
}
