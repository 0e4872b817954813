/* status.h and context.h */
#include "binding.h"

static PyObject *version(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyUnicode_FromString(vxc_version());
}

static PyObject *cuda_info(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    vxc_cuda_info info = VXC_CUDA_INFO_INIT;
    vxc_status status = vxc_cuda_get_info(&info);
    if (status != VXC_OK) return vxp_raise(status);
    return Py_BuildValue("sii", info.architectures, info.runtime_version, info.driver_version);
}

static PyObject *device_count(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    int32_t count = 0;
    vxc_status status = vxc_device_count(&count);
    return status == VXC_OK ? PyLong_FromLong(count) : vxp_raise(status);
}

VXP_FUNCTION(device_info) {
    vxp_call call = vxp_open(module, args, count);
    int32_t device = vxp_int32(&call);
    if (!vxp_close(&call)) return NULL;
    vxc_device_info info = VXC_DEVICE_INFO_INIT;
    vxc_status status = vxc_device_get_info(device, &info);
    if (status != VXC_OK) return vxp_raise(status);
    return Py_BuildValue("sKi", info.name, (unsigned long long)info.memory_bytes, info.architecture);
}

static PyObject *callable_or_null(vxp_call *call) {
    PyObject *given = vxp_any(call);
    return given == Py_None ? NULL : Py_XNewRef(given);
}

static vxc_status open_context(vxp_context *context, vxc_context_options options) {
    vxc_allocator allocator = VXC_ALLOCATOR_INIT;
    vxc_status status = vxp_allocator(context, options.device, &allocator);
    options.allocator = &allocator;
    vxc_context *ctx = NULL;
    if (status == VXC_OK) status = vxc_context_create(&options, &ctx);
    vxc_allocator_release(&allocator);
    context->handle.pointer = ctx;
    if (ctx && context->current_stream) vxc_trust_addresses(ctx); /* PyTorch says where each tensor is. */
    return status;
}

VXP_FUNCTION(context_create) {
    vxp_context *context = (vxp_context *)PyType_GenericAlloc(vxp_types[VXP_CONTEXT], 0);
    if (!context) return NULL;
    context->handle.owner = context;
    context->handle.kind = VXP_CONTEXT;

    vxp_call call = vxp_open(module, args, count);
    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    context->device = Py_XNewRef(vxp_any(&call));
    options.device = vxp_int32(&call);
    options.threads = vxp_int32(&call);
    context->allocate = callable_or_null(&call);
    context->free = callable_or_null(&call);
    context->current_stream = callable_or_null(&call);
    context->select_device = callable_or_null(&call);
    context->restore_device = callable_or_null(&call);
    if (vxp_close(&call)) {
        context->lock = PyThread_allocate_lock();
        vxc_status status = context->lock ? open_context(context, options)
                                          : vxc_fail(VXC_ERR_NO_MEMORY, "no host memory for a context");
        if (status == VXC_OK) {
            vxp_track(context);
            return (PyObject *)context;
        }
        PyErr_Clear();
        vxp_raise(status);
    }
    Py_DECREF((PyObject *)context);
    return NULL;
}

VXP_FUNCTION(context_synchronize) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    return vxp_none_if(VXP_RUN(&call, vxc_context_synchronize(ctx)));
}

VXP_FUNCTION(context_capture) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    vxc_stream_info info = VXC_STREAM_INFO_INIT;
    if (!VXP_RUN(&call, vxc_context_query_stream(ctx, &info))) return NULL;
    return PyLong_FromUnsignedLongLong(info.capture);
}

VXP_FUNCTION(context_diagnostics) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    /* Not a full entry: a change of stream would be a CUDA call. */
    if (!vxp_close(&call) || !vxp_lock(call.context)) return NULL;
    vxc_diagnostics seen = VXC_DIAGNOSTICS_INIT;
    vxc_status status = vxc_context_diagnostics(ctx, &seen);
    vxp_unlock(call.context);
    if (status != VXC_OK) return vxp_raise(status);
    return Py_BuildValue("KKKL", (unsigned long long)seen.launches, (unsigned long long)seen.zero_launches,
                         (unsigned long long)seen.waits, (long long)seen.pending_error);
}

VXP_FUNCTION(compare_spans) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_span_pair *pairs = vxp_address((unsigned long long)vxp_int64(&call));
    const int64_t length = vxp_int64(&call);
    int32_t *differs = vxp_address((unsigned long long)vxp_int64(&call));
    return vxp_none_if(VXP_RUN(&call, vxc_compare_spans(ctx, pairs, length, differs)));
}

PyMethodDef vxp_context_methods[] = {{"version", version, METH_NOARGS, NULL},
                                     {"cuda_info", cuda_info, METH_NOARGS, NULL},
                                     {"device_count", device_count, METH_NOARGS, NULL},
                                     VXP_METHOD(device_info),
                                     VXP_METHOD(context_create),
                                     VXP_METHOD(context_synchronize),
                                     VXP_METHOD(context_capture),
                                     VXP_METHOD(context_diagnostics),
                                     VXP_METHOD(compare_spans),
                                     {0}};
