/* PyTorch's tensors as the library's views. */
#include "binding.h"

enum { DEVICE, DTYPE, SHAPE, STRIDE, DATA_PTR, CONTIGUOUS, NAMES };
static PyObject *names[NAMES];
static PyObject *dtypes; /* PyTorch's, in the order of vxc_dtype */

int vxp_intern_names(void) {
    static const char *const texts[NAMES] = {"device", "dtype", "shape", "stride", "data_ptr", "contiguous"};
    for (int i = 0; i < NAMES; i++) {
        names[i] = PyUnicode_InternFromString(texts[i]);
        if (!names[i]) return -1;
    }
    dtypes = PyTuple_New(0);
    return dtypes ? 0 : -1;
}

static PyObject *set_dtypes(PyObject *module, PyObject *given) {
    (void)module;
    PyObject *tuple = PySequence_Tuple(given);
    if (!tuple) return NULL;
    Py_DECREF(dtypes);
    dtypes = tuple;
    Py_RETURN_NONE;
}

static bool check_device(const vxp_context *context, PyObject *tensor) {
    PyObject *device = PyObject_GetAttr(tensor, names[DEVICE]);
    int same = device ? PyObject_RichCompareBool(device, context->device, Py_EQ) : -1;
    if (!same)
        PyErr_Format(PyExc_ValueError, "a tensor is on %S, but the coordinates are on %S", device,
                     context->device);
    Py_XDECREF(device);
    return same > 0;
}

static bool read_dtype(PyObject *tensor, vxc_tensor *view) {
    PyObject *dtype = PyObject_GetAttr(tensor, names[DTYPE]);
    if (!dtype) return false;
    Py_ssize_t count = PyTuple_Size(dtypes);
    Py_ssize_t index = 0;
    while (index < count && PyTuple_GetItem(dtypes, index) != dtype) index++;
    if (index == count) PyErr_Format(PyExc_TypeError, "voxconv does not compute in %S", dtype);
    Py_DECREF(dtype);
    view->dtype = (vxc_dtype)index;
    return index < count;
}

static int64_t item(PyObject *tuple, Py_ssize_t index) {
    return PyLong_AsLongLong(PyTuple_GetItem(tuple, index));
}

/* Merges the axes of the rows, and returns whether a view can describe the result. */
static bool as_matrix(PyObject *shape, PyObject *strides, bool row, vxc_tensor *view) {
    Py_ssize_t axis = PyTuple_Size(shape);
    bool fits = true;
    view->rows = view->channels = 1;
    if (axis > (row ? 0 : 1)) {
        view->channels = item(shape, --axis);
        fits = view->channels == 1 || item(strides, axis) == 1;
    }
    view->stride = view->channels;
    while (axis--) {
        int64_t size = item(shape, axis);
        if (size > 1 && view->rows == 1) view->stride = item(strides, axis);
        if (size > 1) fits = fits && item(strides, axis) == view->rows * view->stride;
        view->rows *= size;
    }
    if (view->rows && view->channels) return fits && view->stride >= view->channels;
    view->stride = view->channels;
    return true;
}

/* 1 on success, 0 for a layout that needs a copy, and -1 with an exception. */
static int read_layout(PyObject *tensor, bool row, vxc_tensor *view) {
    PyObject *shape = PyObject_GetAttr(tensor, names[SHAPE]);
    PyObject *strides = shape ? PyObject_CallMethodObjArgs(tensor, names[STRIDE], NULL) : NULL;
    PyObject *address = strides ? PyObject_CallMethodObjArgs(tensor, names[DATA_PTR], NULL) : NULL;
    view->data = address ? PyLong_AsVoidPtr(address) : NULL;
    bool fits = address && as_matrix(shape, strides, row, view);
    Py_XDECREF(address);
    Py_XDECREF(strides);
    Py_XDECREF(shape);
    return PyErr_Occurred() ? -1 : fits;
}

static const vxc_tensor *read_tensor(vxp_call *call, bool row, bool may_copy) {
    PyObject *tensor = vxp_any(call);
    if (!tensor || tensor == Py_None) return NULL;
    int32_t slot = call->tensor_count++;
    vxc_tensor *view = &call->tensors[slot];
    int result =
        check_device(call->context, tensor) && read_dtype(tensor, view) ? read_layout(tensor, row, view) : -1;
    if (!result && may_copy) {
        call->copies[slot] = PyObject_CallMethodObjArgs(tensor, names[CONTIGUOUS], NULL);
        result = call->copies[slot] ? read_layout(call->copies[slot], row, view) : -1;
    }
    if (!result) PyErr_SetString(PyExc_ValueError, "an output must have rows of adjacent elements");
    call->failed = result <= 0;
    return call->failed ? NULL : view;
}

const vxc_tensor *vxp_input(vxp_call *call) { return read_tensor(call, false, true); }

const vxc_tensor *vxp_output(vxp_call *call) { return read_tensor(call, false, false); }

const vxc_tensor *vxp_row(vxp_call *call) { return read_tensor(call, true, true); }

PyMethodDef vxp_tensor_methods[] = {{"set_dtypes", set_dtypes, METH_O, NULL}, {0}};
