/* PyTorch's allocator as the library's: a block is a tensor of bytes, kept until the library frees it. */
#include "binding.h"

static void *take(vxp_context *context, size_t size, size_t alignment, void *stream) {
    /* Host memory from PyTorch is aligned to 64 bytes only. */
    size_t slack = context->current_stream ? 0 : alignment;
    PyObject *block = PyObject_CallFunction(context->allocate, "K", (unsigned long long)size + slack);
    PyObject *start = block ? vxp_address_of(block) : NULL;
    char *pointer = start ? PyLong_AsVoidPtr(start) : NULL;
    if (pointer && slack) pointer += -(uintptr_t)pointer % alignment;
    PyObject *key = pointer ? PyLong_FromVoidPtr(pointer) : NULL;
    PyObject *entry = key ? Py_BuildValue("ON", block, PyLong_FromVoidPtr(stream)) : NULL;
    if (!entry || PyDict_SetItem(context->blocks, key, entry)) pointer = NULL;
    Py_XDECREF(entry);
    Py_XDECREF(key);
    Py_XDECREF(start);
    Py_XDECREF(block);
    return pointer;
}

static void *allocate(void *user, size_t size, size_t alignment, void *stream) {
    vxp_context *context = user;
    PyGILState_STATE state = PyGILState_Ensure();
    void *pointer = take(context, size, alignment, stream);
    if (!pointer) {
        /* The call raises it again, so that code which catches PyTorch's OutOfMemoryError sees that. */
        PyObject **error = context->allocator_error;
        for (int i = 0; i < 3; i++) Py_CLEAR(error[i]);
        PyErr_Fetch(&error[0], &error[1], &error[2]);
    }
    PyGILState_Release(state);
    return pointer;
}

static void give_back(vxp_context *context, void *pointer, void *stream) {
    PyObject *key = PyLong_FromVoidPtr(pointer);
    PyObject *entry = key ? PyDict_GetItemWithError(context->blocks, key) : NULL;
    bool reusable = entry != NULL;
    if (entry && PyLong_AsVoidPtr(PyTuple_GetItem(entry, 1)) != stream) {
        /* PyTorch reuses a block on the stream that took it, which must not overtake this one. */
        PyObject *result = PyObject_CallFunction(context->record_stream, "ON", PyTuple_GetItem(entry, 0),
                                                 PyLong_FromVoidPtr(stream));
        reusable = result != NULL;
        Py_XDECREF(result);
    }
    if (reusable) (void)PyDict_DelItem(context->blocks, key);
    Py_XDECREF(key);
}

static void free_block(void *user, void *pointer, size_t size, void *stream) {
    (void)size;
    PyGILState_STATE state = PyGILState_Ensure();
    /* Handles are also collected while an exception unwinds. */
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    give_back(user, pointer, stream);
    if (PyErr_Occurred()) PyErr_WriteUnraisable(NULL);
    PyErr_Restore(raised[0], raised[1], raised[2]);
    PyGILState_Release(state);
}

vxc_allocator vxp_allocator(vxp_context *context, int32_t device) {
    vxc_allocator allocator = VXC_ALLOCATOR_INIT;
    allocator.device = device;
    allocator.user = context;
    allocator.allocate = allocate;
    allocator.free = free_block;
    return allocator;
}
