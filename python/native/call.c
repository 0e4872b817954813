/* A call's course, and its plain arguments. */
#include "binding.h"

vxp_call vxp_open(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    return (vxp_call){.args = args, .count = count};
}

PyObject *vxp_any(vxp_call *call) {
    if (call->failed) return NULL;
    if (call->next < call->count) return call->args[call->next++];
    PyErr_SetString(PyExc_TypeError, "too few arguments");
    call->failed = true;
    return NULL;
}

bool vxp_next_is(const vxp_call *call, vxp_kind kind) {
    return call->next < call->count && Py_TYPE(call->args[call->next]) == vxp_types[kind];
}

void *vxp_pointer_of(vxp_call *call, PyObject *object, vxp_kind kind) {
    if (call->failed) return NULL;
    if (Py_TYPE(object) != vxp_types[kind]) {
        PyErr_Format(PyExc_TypeError, "expected a %R, not a %R", vxp_types[kind], Py_TYPE(object));
        call->failed = true;
        return NULL;
    }
    vxp_handle *handle = (vxp_handle *)object;
    if (!call->context) {
        call->context = handle->owner;
        call->ctx = handle->owner->handle.pointer;
    }
    if (handle->owner == call->context) return handle->pointer;
    PyErr_SetString(PyExc_ValueError,
                    "the coordinates belong to managers with different devices or settings");
    call->failed = true;
    return NULL;
}

void *vxp_object(vxp_call *call, vxp_kind kind) { return vxp_pointer_of(call, vxp_any(call), kind); }

void *vxp_object_or_none(vxp_call *call, vxp_kind kind) {
    PyObject *object = vxp_any(call);
    return object == Py_None ? NULL : vxp_pointer_of(call, object, kind);
}

static int64_t to_int64(vxp_call *call, PyObject *object) {
    int64_t value = call->failed ? 0 : PyLong_AsLongLong(object);
    if (value == -1 && PyErr_Occurred()) call->failed = true;
    return call->failed ? 0 : value;
}

static int32_t to_int32(vxp_call *call, PyObject *object) {
    int64_t value = to_int64(call, object);
    if (value >= INT32_MIN && value <= INT32_MAX) return (int32_t)value;
    PyErr_Format(PyExc_ValueError, "%R does not fit in int32", object);
    call->failed = true;
    return 0;
}

static double to_double(vxp_call *call, PyObject *object) {
    double value = call->failed ? 0 : PyFloat_AsDouble(object);
    if (value == -1 && PyErr_Occurred()) call->failed = true;
    return value;
}

int64_t vxp_int64(vxp_call *call) { return to_int64(call, vxp_any(call)); }

int32_t vxp_int32(vxp_call *call) { return to_int32(call, vxp_any(call)); }

double vxp_double(vxp_call *call) { return to_double(call, vxp_any(call)); }

/* The length of `sequence`, which must be `least` to `most`. */
static Py_ssize_t length_of(vxp_call *call, PyObject *sequence, Py_ssize_t least, Py_ssize_t most) {
    if (call->failed) return 0;
    Py_ssize_t length = PySequence_Size(sequence);
    if (length >= least && length <= most) return length;
    if (length >= 0)
        PyErr_Format(PyExc_ValueError, "expected %zd to %zd values, not %zd", least, most, length);
    call->failed = true;
    return 0;
}

/* Fills one of `whole` and `real`. */
static int32_t read_values(vxp_call *call, PyObject *sequence, Py_ssize_t most, int32_t *whole,
                           double *real) {
    Py_ssize_t length = length_of(call, sequence, 0, most);
    for (Py_ssize_t i = 0; i < length && !call->failed; i++) {
        PyObject *item = PySequence_GetItem(sequence, i);
        call->failed = !item;
        if (whole) whole[i] = to_int32(call, item);
        if (real) real[i] = to_double(call, item);
        Py_XDECREF(item);
    }
    return (int32_t)length;
}

int32_t vxp_axes(vxp_call *call, int32_t *values) {
    return read_values(call, vxp_any(call), VXC_MAX_DIMS, values, NULL);
}

int32_t vxp_sizes(vxp_call *call, double *values) {
    return read_values(call, vxp_any(call), VXC_MAX_DIMS, NULL, values);
}

/* Reads a tuple of a number, three sets of axes and `more` other items. */
static PyObject *read_record(vxp_call *call, int more, int32_t *number, int32_t *const axes[3],
                             int32_t *dims) {
    PyObject *record = vxp_any(call);
    if (record && (!PyTuple_Check(record) || PyTuple_Size(record) != 4 + more)) {
        PyErr_Format(PyExc_TypeError, "expected a tuple of %d items, not %R", 4 + more, record);
        call->failed = true;
    }
    if (call->failed) return NULL;
    *number = to_int32(call, PyTuple_GetItem(record, 0));
    for (int i = 0; i < 3; i++)
        *dims = read_values(call, PyTuple_GetItem(record, 1 + i), VXC_MAX_DIMS, axes[i], NULL);
    return call->failed ? NULL : record;
}

int32_t vxp_shape(vxp_call *call, vxc_kernel_shape *shape) {
    *shape = (vxc_kernel_shape)VXC_KERNEL_SHAPE_INIT(1, 1);
    int32_t region = 0;
    int32_t dims = 0;
    PyObject *record =
        read_record(call, 1, &region, (int32_t *[]){shape->size, shape->stride, shape->dilation}, &dims);
    shape->region = (vxc_region)region;
    PyObject *offsets = record ? PyTuple_GetItem(record, 4) : NULL;
    Py_ssize_t length = length_of(call, offsets, 0, (Py_ssize_t)VXC_MAX_VOLUME * dims);
    if (!length || !dims) return dims;
    call->offsets = PyMem_Calloc((size_t)length, sizeof *call->offsets);
    if (!call->offsets) call->failed = !PyErr_NoMemory();
    shape->offset_count = read_values(call, offsets, length, call->offsets, NULL) / dims;
    shape->offsets = call->offsets;
    return dims;
}

vxc_dense_grid vxp_grid(vxp_call *call) {
    vxc_dense_grid grid = VXC_DENSE_GRID_INIT;
    int32_t dims = 0;
    read_record(call, 0, &grid.batch_size, (int32_t *[]){grid.extent, grid.origin, grid.step}, &dims);
    return grid;
}

bool vxp_enter(vxp_call *call) {
    vxp_context *context = call->context;
    void *stream = NULL;
    if (!call->failed && context->current_stream) {
        PyObject *number = PyObject_CallNoArgs(context->current_stream);
        stream = number ? PyLong_AsVoidPtr(number) : NULL;
        call->failed = !stream && PyErr_Occurred();
        Py_XDECREF(number);
    }
    if (call->failed || !vxp_lock(context)) {
        call->failed = true;
        return false;
    }
    call->saved_thread = PyEval_SaveThread();
    vxc_status status = stream == context->stream ? VXC_OK : vxc_context_set_stream(call->ctx, stream);
    if (status == VXC_OK)
        context->stream = stream;
    else
        vxp_leave(call, status);
    return status == VXC_OK;
}

void vxp_leave(vxp_call *call, vxc_status status) {
    PyEval_RestoreThread(call->saved_thread);
    PyObject **error = call->context->allocator_error;
    call->failed = status != VXC_OK;
    if (call->failed && error[0])
        PyErr_Restore(Py_NewRef(error[0]), Py_XNewRef(error[1]), Py_XNewRef(error[2]));
    else if (call->failed)
        vxp_raise(status);
    for (int i = 0; i < 3; i++) Py_CLEAR(error[i]);
    vxp_unlock(call->context);
}

bool vxp_close(vxp_call *call) {
    for (int32_t i = 0; i < call->tensor_count; i++) Py_XDECREF(call->copies[i]);
    PyMem_Free(call->offsets);
    return !call->failed;
}
