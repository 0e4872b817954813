/* voxconv/fields/field.h. A field belongs to no context, so it is a capsule. */
#include <voxconv/fields.h>

#include "binding.h"

static const char NAME[] = "voxconv.field";

static void release_field(PyObject *capsule) { vxc_field_release(PyCapsule_GetPointer(capsule, NAME)); }

static PyObject *field_create(PyObject *module, PyObject *args) {
    (void)module;
    long long inputs = 0, outputs = 0;
    const char *encoding = NULL, *network = NULL;
    int dtype = 0;
    if (!PyArg_ParseTuple(args, "LLzzi", &inputs, &outputs, &encoding, &network, &dtype)) return NULL;
    vxc_field *field = NULL;
    vxc_field_info info = VXC_FIELD_INFO_INIT;
    vxc_status status = vxc_field_create(inputs, outputs, encoding, network, (vxc_dtype)dtype, &field);
    if (status == VXC_OK) status = vxc_field_get_info(field, &info);
    PyObject *capsule = status == VXC_OK ? PyCapsule_New(field, NAME, release_field) : vxp_raise(status);
    if (!capsule) vxc_field_release(field);
    return capsule ? Py_BuildValue("NLLL", capsule, (long long)info.outputs, (long long)info.encoded,
                                   (long long)info.parameters)
                   : NULL;
}

/* Every call starts with these. */
typedef struct field_call {
    vxp_call call;
    vxc_context *ctx;
    const vxc_field *field;
    const vxc_tensor *parameters;
} field_call;

static void open_field_call(field_call *f) {
    f->ctx = vxp_object(&f->call, VXP_CONTEXT);
    PyObject *capsule = vxp_any(&f->call);
    f->field = capsule ? PyCapsule_GetPointer(capsule, NAME) : NULL;
    f->call.failed |= !f->field;
    f->parameters = vxp_row(&f->call);
}

VXP_FUNCTION(field_initialize) {
    field_call f = {.call = vxp_open(module, args, count)};
    open_field_call(&f);
    const uint64_t seed = (uint64_t)vxp_int64(&f.call);
    return vxp_none_if(VXP_RUN(&f.call, vxc_field_initialize(f.ctx, f.field, seed, f.parameters)));
}

VXP_FUNCTION(field_forward) {
    field_call f = {.call = vxp_open(module, args, count)};
    open_field_call(&f);
    const vxc_tensor *in = vxp_input(&f.call);
    const vxc_tensor *saved = vxp_output(&f.call);
    const vxc_tensor *out = vxp_output(&f.call);
    return vxp_none_if(
        VXP_RUN(&f.call, vxc_field_forward(f.ctx, f.field, NULL, f.parameters, in, saved, out)));
}

VXP_FUNCTION(field_backward) {
    field_call f = {.call = vxp_open(module, args, count)};
    open_field_call(&f);
    const vxc_tensor *in = vxp_input(&f.call);
    const vxc_tensor *saved = vxp_input(&f.call);
    const vxc_tensor *grad_out = vxp_input(&f.call);
    const vxc_tensor *grad_parameters = vxp_row(&f.call);
    const vxc_tensor *grad_in = vxp_output(&f.call);
    return vxp_none_if(VXP_RUN(&f.call, vxc_field_backward(f.ctx, f.field, NULL, f.parameters, in, saved,
                                                           grad_out, grad_parameters, grad_in)));
}

VXP_FUNCTION(field_double_backward) {
    field_call f = {.call = vxp_open(module, args, count)};
    open_field_call(&f);
    const vxc_tensor *in = vxp_input(&f.call);
    const vxc_tensor *grad_out = vxp_input(&f.call);
    const vxc_tensor *direction = vxp_input(&f.call);
    const vxc_tensor *grad_grad_out = vxp_output(&f.call);
    const vxc_tensor *grad_parameters = vxp_row(&f.call);
    const vxc_tensor *grad_in = vxp_output(&f.call);
    return vxp_none_if(
        VXP_RUN(&f.call, vxc_field_double_backward(f.ctx, f.field, NULL, f.parameters, in, grad_out,
                                                   direction, grad_grad_out, grad_parameters, grad_in)));
}

VXP_FUNCTION(field_total_variation) {
    field_call f = {.call = vxp_open(module, args, count)};
    open_field_call(&f);
    const vxc_tensor *in = vxp_input(&f.call);
    const vxc_tensor *gradient = vxp_row(&f.call);
    return vxp_none_if(
        VXP_RUN(&f.call, vxc_field_total_variation(f.ctx, f.field, NULL, f.parameters, in, gradient)));
}

PyMethodDef vxp_field_methods[] = {{"field_create", field_create, METH_VARARGS, NULL},
                                   VXP_METHOD(field_initialize),
                                   VXP_METHOD(field_forward),
                                   VXP_METHOD(field_backward),
                                   VXP_METHOD(field_double_backward),
                                   VXP_METHOD(field_total_variation),
                                   {0}};
