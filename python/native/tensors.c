/* PyTorch's tensors as the library's views. */
#include "binding.h"
#include "dlpack.h"

enum { DEVICE, DTYPE, SHAPE, STRIDE, DATA_PTR, CONTIGUOUS, IS_NEG, IS_ZERO, CLONE, NAMES };
static PyObject *names[NAMES];
static PyObject *dtypes;                /* PyTorch's, in the order of vxc_dtype */
static PyObject *plain_types[2];        /* Tensor and Parameter */
static const vxp_dl_exchange *exchange; /* NULL if this PyTorch has none */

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

VXP_FUNCTION(meet_pytorch) {
    vxp_call call = vxp_open(module, args, count);
    PyObject **const kept[] = {&dtypes, &plain_types[0], &plain_types[1]};
    for (int i = 0; i < 3; i++) {
        PyObject *given = vxp_any(&call);
        if (!given) return NULL;
        Py_XDECREF(*kept[i]);
        *kept[i] = Py_NewRef(given);
    }
    static const char name[] = "dlpack_exchange_api";
    PyObject *capsule = vxp_any(&call);
    const vxp_dl_exchange *table =
        PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    exchange = table && table->major == 1 && table->minor >= 3 && table->describe ? table : NULL;
    return vxp_none_if(vxp_close(&call));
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

/* Merges the axes of the rows, and returns whether a view can describe the result. */
static bool as_matrix(int64_t axis, const int64_t *shape, const int64_t *strides, bool row,
                      vxc_tensor *view) {
    bool fits = true;
    view->rows = view->channels = 1;
    if (axis > (row ? 0 : 1)) {
        view->channels = shape[--axis];
        fits = view->channels == 1 || strides[axis] == 1;
    }
    view->stride = view->channels;
    while (axis--) {
        int64_t size = shape[axis];
        if (size > 1 && view->rows == 1) view->stride = strides[axis];
        if (size > 1) fits = fits && strides[axis] == view->rows * view->stride;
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

static bool tuples_as_matrix(PyObject *shape, PyObject *strides, bool row, vxc_tensor *view) {
    enum { MOST_AXES = 64 };
    int64_t numbers[2][MOST_AXES];
    const Py_ssize_t axes = PyTuple_Size(shape);
    if (axes > MOST_AXES) PyErr_Format(PyExc_ValueError, "a tensor has more than %d axes", MOST_AXES);
    if (axes < 0 || axes > MOST_AXES) return false;
    for (Py_ssize_t i = 0; i < axes; i++) {
        numbers[0][i] = PyLong_AsLongLong(PyTuple_GetItem(shape, i));
        numbers[1][i] = PyLong_AsLongLong(PyTuple_GetItem(strides, i));
    }
    return as_matrix(axes, numbers[0], numbers[1], row, view);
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
    bool fits = address && tuples_as_matrix(shape, strides, row, view);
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

/* For the usual tensor: of a plain type, with memory that a view can describe, and on the context's device.
 */
static bool read_quickly(const vxp_context *context, PyObject *tensor, bool row, vxc_tensor *view) {
    static const uint8_t codes[][2] = {[VXC_F32] = {VXP_DL_FLOAT, 32},
                                       [VXC_F64] = {VXP_DL_FLOAT, 64},
                                       [VXC_F16] = {VXP_DL_FLOAT, 16},
                                       [VXC_BF16] = {VXP_DL_BFLOAT, 16},
                                       [VXC_I32] = {VXP_DL_INT, 32}};
    const PyObject *type = (PyObject *)Py_TYPE(tensor);
    if (!exchange || (type != plain_types[0] && type != plain_types[1])) return false;
    vxp_dl_tensor seen;
    if (exchange->describe(tensor, &seen)) {
        PyErr_Clear();
        return false;
    }
    const int32_t device = vxc_context_device(context->handle.pointer);
    if (device == VXC_DEVICE_CPU ? seen.device_type != VXP_DL_CPU
                                 : seen.device_type != VXP_DL_CUDA || seen.device != device)
        return false;
    int dtype = 0;
    while (dtype <= VXC_I32 && (codes[dtype][0] != seen.kind || codes[dtype][1] != seen.bits)) dtype++;
    if (dtype > VXC_I32 || !seen.data || !seen.strides) return false;
    view->dtype = (vxc_dtype)dtype;
    view->data = (char *)seen.data + seen.byte_offset;
    return as_matrix(seen.axes, seen.shape, seen.strides, row, view);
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
    /* Outputs are the package's own, so no negation is pending in them. */
    if (read_quickly(call->context, tensor, row, view) && !(may_copy && says(tensor, IS_NEG))) return view;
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

PyMethodDef vxp_tensor_methods[] = {VXP_METHOD(meet_pytorch), {0}};
