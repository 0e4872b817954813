/* Two Python functions as the library's allocator. */
#include "binding.h"

static void *allocate(void *user, size_t size, size_t alignment, void *stream) {
    vxp_context *context = user;
    PyGILState_STATE state = PyGILState_Ensure();
    (void)alignment;
    PyObject *address =
        PyObject_CallFunction(context->allocate, "KN", (unsigned long long)size, PyLong_FromVoidPtr(stream));
    void *pointer = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    if (!pointer) {
        /* The call raises it again, so that code which catches PyTorch's OutOfMemoryError sees that. */
        PyObject **error = context->allocator_error;
        for (int i = 0; i < 3; i++) Py_CLEAR(error[i]);
        PyErr_Fetch(&error[0], &error[1], &error[2]);
    }
    PyGILState_Release(state);
    return pointer;
}

static void free_block(void *user, void *pointer, size_t size, void *stream) {
    (void)size;
    PyGILState_STATE state = PyGILState_Ensure();
    /* Handles are also collected while an exception unwinds. */
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    const vxp_context *context = user;
    Py_XDECREF(
        PyObject_CallFunction(context->free, "NN", PyLong_FromVoidPtr(pointer), PyLong_FromVoidPtr(stream)));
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
