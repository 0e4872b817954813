/* PyTorch's tensors as the library's views. */
#include "binding.h"

enum { DEVICE, DTYPE, SHAPE, STRIDE, DATA_PTR, CONTIGUOUS, IS_NEG, IS_ZERO, CLONE, NAMES };
static PyObject *names[NAMES];
static PyObject *dtypes; /* PyTorch's, in the order of vxc_dtype */

int vxp_intern_names(void) {
    static const char *const texts[NAMES] = {"device",     "dtype",  "shape",          "stride", "data_ptr",
                                             "contiguous", "is_neg", "_is_zerotensor", "clone"};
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

typedef enum layout { FAILED, FITS, SCATTERED, IMPLIED } layout;

static bool says(PyObject *tensor, int question) {
    PyObject *answer = PyObject_CallMethodObjArgs(tensor, names[question], NULL);
    Py_XDECREF(answer);
    return answer == Py_True;
}

/* A tensor's memory need not hold its values: PyTorch notes a pending negation in a flag, as for
 * `z.conj().imag`, and gives some gradients that are all zeros no memory. */
static layout check_values(PyObject *tensor, const vxc_tensor *view) {
    if (!view->rows || !view->channels) return FITS;
    if (says(tensor, view->data ? IS_NEG : IS_ZERO)) return IMPLIED;
    if (!view->data && !PyErr_Occurred())
        PyErr_Format(PyExc_TypeError, "voxconv cannot read this %R: it has no memory of its own",
                     Py_TYPE(tensor));
    return PyErr_Occurred() ? FAILED : FITS;
}

static layout read_layout(PyObject *tensor, bool row, vxc_tensor *view) {
    PyObject *shape = PyObject_GetAttr(tensor, names[SHAPE]);
    PyObject *strides = shape ? PyObject_CallMethodObjArgs(tensor, names[STRIDE], NULL) : NULL;
    PyObject *address = strides ? PyObject_CallMethodObjArgs(tensor, names[DATA_PTR], NULL) : NULL;
    if (strides && !address && PyErr_ExceptionMatches(PyExc_RuntimeError))
        PyErr_SetString(PyExc_RuntimeError,
                        "voxconv cannot read a tensor that has no storage, such as a batch "
                        "of vmap, is_grads_batched=True or vectorize=True");
    view->data = address ? PyLong_AsVoidPtr(address) : NULL;
    bool fits = address && as_matrix(shape, strides, row, view);
    Py_XDECREF(address);
    Py_XDECREF(strides);
    Py_XDECREF(shape);
    layout values = PyErr_Occurred() ? FAILED : check_values(tensor, view);
    return values == FITS && !fits ? SCATTERED : values;
}

/* Replaces *copy, which is NULL or `tensor`, by the result of one of the tensor's methods. */
static layout read_copy(PyObject *tensor, int method, bool row, vxc_tensor *view, PyObject **copy) {
    PyObject *made = PyObject_CallMethodObjArgs(tensor, names[method], NULL);
    Py_XDECREF(*copy);
    *copy = made;
    return made ? read_layout(made, row, view) : FAILED;
}

static const vxc_tensor *read_view(vxp_call *call, PyObject *tuple, vxc_tensor *view) {
    unsigned long long address = 0;
    long long rows = 0, channels = 0, stride = 0;
    int dtype = 0;
    call->failed = !PyArg_ParseTuple(tuple, "KLLLi", &address, &rows, &channels, &stride, &dtype);
    *view = (vxc_tensor){vxp_address(address), rows, channels, stride, (vxc_dtype)dtype};
    return call->failed ? NULL : view;
}

static const vxc_tensor *read_tensor(vxp_call *call, bool row, bool may_copy) {
    PyObject *tensor = vxp_any(call);
    if (!tensor || tensor == Py_None) return NULL;
    if (call->tensor_count == VXP_MAX_TENSORS) {
        PyErr_Format(PyExc_SystemError, "a call of voxconv takes at most %d tensors", VXP_MAX_TENSORS);
        call->failed = true;
        return NULL;
    }
    vxc_tensor *view = &call->tensors[call->tensor_count];
    PyObject **copy = &call->copies[call->tensor_count++];
    if (PyTuple_CheckExact(tensor)) return read_view(call, tensor, view);
    bool known = check_device(call->context, tensor) && read_dtype(tensor, view);
    layout found = known ? read_layout(tensor, row, view) : FAILED;
    if (found == IMPLIED && may_copy) found = read_copy(tensor, CLONE, row, view, copy);
    if (found == SCATTERED && may_copy)
        found = read_copy(*copy ? *copy : tensor, CONTIGUOUS, row, view, copy);
    if (found == IMPLIED || found == SCATTERED)
        PyErr_SetString(PyExc_ValueError,
                        "an output, or a tensor that a plan records, must have rows of adjacent elements");
    call->failed = found != FITS;
    return call->failed ? NULL : view;
}

const vxc_tensor *vxp_input(vxp_call *call) { return read_tensor(call, false, true); }

const vxc_tensor *vxp_output(vxp_call *call) { return read_tensor(call, false, false); }

const vxc_tensor *vxp_row(vxp_call *call) { return read_tensor(call, true, true); }

PyMethodDef vxp_tensor_methods[] = {{"set_dtypes", set_dtypes, METH_O, NULL}, {0}};
