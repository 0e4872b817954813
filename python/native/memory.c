/* PyTorch's caching allocator as the library's.
 *
 * No Python code runs here. A signal handler would run inside it, and freeing has no way to pass on the
 * handler's exception.
 *
 * PyTorch reuses a block on the stream that took it, at once. If the context has since moved to another
 * stream, that could overtake the block's last use, so the block is set aside until it cannot. The first
 * stream may have been destroyed, and is only ever compared. */
#include "binding.h"

/* After Python.h, which sets the feature macros. */
#include <unistd.h>

static void give_back(const vxp_context *context, PyObject *address) {
    Py_XDECREF(PyObject_CallFunctionObjArgs(context->free, address, NULL));
    if (PyErr_Occurred()) PyErr_WriteUnraisable(context->free);
}

/* Gives back the blocks that were set aside: all, or those of the context's stream. */
static void give_back_waiting(vxp_context *context, bool all) {
    PyObject *blocks = PyDict_Items(context->waiting_blocks);
    for (Py_ssize_t i = 0; blocks && i < PyList_Size(blocks); i++) {
        PyObject *block = PyList_GetItem(blocks, i);
        if (!all && PyLong_AsVoidPtr(PyTuple_GetItem(block, 1)) != context->stream) continue;
        if (!PyDict_DelItem(context->waiting_blocks, PyTuple_GetItem(block, 0)))
            give_back(context, PyTuple_GetItem(block, 0));
    }
    Py_XDECREF(blocks);
}

/* Fails during a capture, when nothing may go back. */
static bool query(const vxp_context *context, bool *idle) {
    vxc_stream_info info = VXC_STREAM_INFO_INIT;
    vxc_status status = vxc_context_query_stream(context->handle.pointer, &info);
    *idle = info.idle;
    return status == VXC_OK && !info.capture;
}

void vxp_return_blocks(vxp_context *context) {
    if (!context->waiting_blocks || !PyDict_Size(context->waiting_blocks)) return;
    bool idle = true; /* A context that has been released has waited for its work. */
    if (context->handle.pointer && !query(context, &idle)) return;
    vxp_exception raised = vxp_take_exception();
    give_back_waiting(context, idle);
    vxp_restore_exception(raised);
}

/* By polling, because vxc_context_synchronize() would report faults that belong to the caller. */
static bool wait_until_idle(const vxp_context *context) {
    PyThreadState *thread = PyEval_SaveThread();
    bool idle = false;
    while (query(context, &idle) && !idle) usleep(100);
    PyEval_RestoreThread(thread);
    return idle;
}

static PyObject *take(vxp_context *context, size_t size, PyObject *stream) {
    PyObject *address = PyObject_CallFunction(context->allocate, "KO", (unsigned long long)size, stream);
    if (address || !PyDict_Size(context->waiting_blocks) || !wait_until_idle(context)) return address;
    PyErr_Clear();
    give_back_waiting(context, true);
    return PyObject_CallFunction(context->allocate, "KO", (unsigned long long)size, stream);
}

static void *allocate(void *user, size_t size, size_t alignment, void *stream) {
    (void)alignment;
    vxp_context *context = user;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *name = PyLong_FromVoidPtr(stream);
    PyObject *address = name ? take(context, size, name) : NULL;
    void *pointer = address ? PyLong_AsVoidPtr(address) : NULL;
    if (pointer && PyDict_SetItem(context->live_blocks, address, name)) pointer = NULL;
    if (!pointer) {
        /* The call raises it again, so that code which catches PyTorch's OutOfMemoryError sees that. */
        vxp_drop_exception(&context->allocator_error);
        context->allocator_error = vxp_take_exception();
        if (address) give_back(context, address);
    }
    Py_XDECREF(address);
    Py_XDECREF(name);
    PyGILState_Release(state);
    return pointer;
}

static void free_block(void *user, void *pointer, size_t size, void *stream) {
    (void)size, (void)stream;
    const vxp_context *context = user;
    PyGILState_STATE state = PyGILState_Ensure();
    vxp_exception raised = vxp_take_exception(); /* Handles are also collected while one unwinds. */
    PyObject *address = PyLong_FromVoidPtr(pointer);
    PyObject *own = address ? PyObject_GetItem(context->live_blocks, address) : NULL;
    if (own && !PyDict_DelItem(context->live_blocks, address)) {
        if (PyLong_AsVoidPtr(own) == context->stream)
            give_back(context, address);
        else
            (void)PyDict_SetItem(context->waiting_blocks, address, own);
    }
    if (PyErr_Occurred()) PyErr_WriteUnraisable(context->free);
    Py_XDECREF(own);
    Py_XDECREF(address);
    vxp_restore_exception(raised);
    PyGILState_Release(state);
}

vxc_status vxp_allocator(vxp_context *context, int32_t device, vxc_allocator *out) {
    if (!context->allocate)
        return device == VXC_DEVICE_CPU ? vxc_allocator_host(out) : vxc_allocator_cuda(device, out);
    context->live_blocks = PyDict_New();
    context->waiting_blocks = PyDict_New();
    if (!context->live_blocks || !context->waiting_blocks)
        return vxc_fail(VXC_ERR_NO_MEMORY, "no host memory for a context");
    out->device = device;
    out->user = context;
    out->allocate = allocate;
    out->free = free_block;
    return VXC_OK;
}
