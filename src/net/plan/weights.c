/* Brings a model's parameters to the device, as each step's op says. */
#include "net/nodes/op.h"

vxc_status vxc_op_read_doubles(const vxc_op_load *l, const char *name, int64_t channels, double fill,
                               vxc_tensor *out) {
    vxc_tensor saved = {.rows = 1, .channels = channels};
    if (name) VXC_TRY(vxc_model_get_tensor(l->model, name, &saved));
    VXC_TRY(vxc_tensor_alloc(l->host, saved.rows, saved.channels, VXC_F64, out));
    if (name) return vxc_tensor_copy(l->host, &saved, out);
    for (int64_t c = 0; c < channels; c++) ((double *)out->data)[c] = fill;
    return VXC_OK;
}

vxc_status vxc_op_upload(const vxc_op_load *l, const vxc_tensor *doubles, vxc_dtype dtype, vxc_tensor *out) {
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

vxc_status vxc_op_load_tensor(const vxc_op_load *l, const char *name, vxc_dtype dtype, vxc_tensor *out) {
    if (!name) return VXC_OK;
    vxc_tensor doubles;
    VXC_TRY(vxc_op_read_doubles(l, name, 0, 0, &doubles));
    return vxc_blame(name, vxc_op_upload(l, &doubles, dtype, out));
}

/* `fused` is as in vxc_fusion. */
static vxc_status fold(const vxc_op_load *l, int32_t fused) {
    if (fused == VXC_NONE) return VXC_OK;
    vxc_node node = {.struct_size = sizeof node};
    VXC_TRY(vxc_model_get_node(l->model, fused - 1, &node));
    return vxc_blame(node.name, vxc_op_find(node.op)->fold(l, &node));
}

static vxc_status load_link(const vxc_op_load *l, vxc_step_link *link) {
    vxc_node node = {.struct_size = sizeof node};
    VXC_TRY(vxc_model_get_node(l->model, link->node - 1, &node));
    const vxc_op_def *def = vxc_op_find(node.op);
    return def->load_link ? vxc_blame(node.name, def->load_link(l, &node, &link->link)) : VXC_OK;
}

static vxc_status load_step(const vxc_op_load *l) {
    for (int32_t n = 0; n < l->step->link_count; n++) VXC_TRY(load_link(l, &l->step->links[n]));
    if (l->step->def->load && !l->step->link_count) VXC_TRY(l->step->def->load(l));
    VXC_TRY(fold(l, l->step->fused.scale_bias));
    return fold(l, l->step->fused.relu);
}

vxc_status vxc_load_weights(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                            vxc_program *program) {
    vxc_context_options on_host = VXC_CONTEXT_OPTIONS_INIT;
    on_host.device = VXC_DEVICE_CPU;
    for (int32_t s = 0; s < program->step_count; s++) {
        vxc_op_load l = {ctx, NULL, model, options, program->dims, &program->steps[s]};
        VXC_TRY(vxc_context_create(&on_host, &l.host));
        vxc_status status = load_step(&l);
        vxc_context_release(l.host);
        VXC_TRY(vxc_blame(program->steps[s].node.name, status));
    }
    return VXC_OK;
}
