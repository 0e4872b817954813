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

PyObject *vxp_axes_tuple(const int32_t *values, int32_t dims) {
    PyObject *tuple = PyTuple_New(dims);
    for (int32_t i = 0; tuple && i < dims; i++) {
        PyObject *value = PyLong_FromLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value)) Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *read_tuple(vxp_call *call, int length) {
    PyObject *tuple = vxp_any(call);
    if (tuple && (!PyTuple_Check(tuple) || PyTuple_Size(tuple) != length)) {
        PyErr_Format(PyExc_TypeError, "expected a tuple of %d items, not %R", length, tuple);
        call->failed = true;
    }
    return call->failed ? NULL : tuple;
}

vxc_voxel_grid vxp_voxel_grid(vxp_call *call) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    PyObject *record = read_tuple(call, 6);
    if (!record) return grid;
    double *const axes[] = {grid.size, grid.origin, grid.lower, grid.upper};
    for (int i = 0; i < 4; i++) read_values(call, PyTuple_GetItem(record, i), VXC_MAX_DIMS, NULL, axes[i]);
    grid.precision = (vxc_grid_precision)to_int32(call, PyTuple_GetItem(record, 4));
    grid.scaling = (vxc_grid_scaling)to_int32(call, PyTuple_GetItem(record, 5));
    return grid;
}

vxc_center_decoder vxp_decoder(vxp_call *call) {
    vxc_center_decoder decoder = VXC_CENTER_DECODER_INIT;
    PyObject *record = read_tuple(call, 13);
    if (!record) return decoder;
    decoder.heads = read_values(call, PyTuple_GetItem(record, 0), VXC_MAX_HEADS, decoder.classes, NULL);
    read_values(call, PyTuple_GetItem(record, 1), VXC_MAX_HEADS, NULL, decoder.threshold);
    decoder.kind = (vxc_box_kind)to_int32(call, PyTuple_GetItem(record, 2));
    int32_t *const flags[] = {&decoder.by_class, &decoder.sine_first, &decoder.x_first};
    for (int i = 0; i < 3; i++) *flags[i] = to_int32(call, PyTuple_GetItem(record, 3 + i));
    double *const axes[] = {decoder.cell_size, decoder.origin, decoder.lower, decoder.upper};
    for (int i = 0; i < 4; i++)
        read_values(call, PyTuple_GetItem(record, 6 + i), i < 2 ? 2 : 3, NULL, axes[i]);
    decoder.min_score = to_double(call, PyTuple_GetItem(record, 10));
    decoder.max_candidates = to_int64(call, PyTuple_GetItem(record, 11));
    decoder.max_kept = to_int64(call, PyTuple_GetItem(record, 12));
    return decoder;
}

/* Reads a tuple of a number, three sets of axes and `more` other items. */
static PyObject *read_record(vxp_call *call, int more, int32_t *number, int32_t *const axes[3],
                             int32_t *dims) {
    PyObject *record = read_tuple(call, 4 + more);
    if (!record) return NULL;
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
        read_record(call, 3, &region, (int32_t *[]){shape->size, shape->stride, shape->dilation}, &dims);
    shape->region = (vxc_region)region;
    if (!record) return 0;
    read_values(call, PyTuple_GetItem(record, 5), dims, shape->padding, NULL);
    read_values(call, PyTuple_GetItem(record, 6), dims, shape->extent, NULL);
    PyObject *offsets = PyTuple_GetItem(record, 4);
    Py_ssize_t length = length_of(call, offsets, 0, (Py_ssize_t)VXC_MAX_VOLUME * dims);
    if (!length || !dims) return dims;
    call->offsets = PyMem_Calloc((size_t)length, sizeof *call->offsets);
    if (!call->offsets) call->failed = !PyErr_NoMemory();
    shape->offset_count = read_values(call, offsets, length, call->offsets, NULL) / dims;
    shape->offsets = call->offsets;
    return dims;
}

vxc_dense_grid vxp_dense_grid(vxp_call *call) {
    vxc_dense_grid grid = VXC_DENSE_GRID_INIT;
    int32_t dims = 0;
    read_record(call, 0, &grid.batch_size, (int32_t *[]){grid.extent, grid.origin, grid.step}, &dims);
    return grid;
}

/* The library selects its device too, but PyTorch does not always ask CUDA which is current: it remembers a
 * device that it has not started yet, and its allocator would take memory there. */
static void *select_device_and_stream(vxp_call *call) {
    const vxp_context *context = call->context;
    call->saved_device = PyObject_CallNoArgs(context->select_device);
    PyObject *number = call->saved_device ? PyObject_CallNoArgs(context->current_stream) : NULL;
    void *stream = number ? PyLong_AsVoidPtr(number) : NULL;
    call->failed = !stream && PyErr_Occurred();
    Py_XDECREF(number);
    return stream;
}

static void restore_device(vxp_call *call) {
    if (!call->saved_device) return;
    vxp_exception raised = vxp_take_exception();
    Py_XDECREF(PyObject_CallFunctionObjArgs(call->context->restore_device, call->saved_device, NULL));
    Py_CLEAR(call->saved_device);
    if (PyErr_Occurred()) PyErr_WriteUnraisable(call->context->restore_device);
    vxp_restore_exception(raised);
}

bool vxp_enter(vxp_call *call) {
    vxp_context *context = call->context;
    void *stream = !call->failed && context->current_stream ? select_device_and_stream(call) : NULL;
    if (call->failed || !vxp_lock(context)) {
        restore_device(call);
        call->failed = true;
        return false;
    }
    call->saved_thread = PyEval_SaveThread();
    vxc_status status = stream || context->stream ? vxc_context_set_stream(call->ctx, stream) : VXC_OK;
    if (status == VXC_OK)
        context->stream = stream;
    else
        vxp_leave(call, status);
    return status == VXC_OK;
}

void vxp_leave(vxp_call *call, vxc_status status) {
    vxp_context *context = call->context;
    /* Any stream but the default one may be destroyed before the next call. */
    bool lets_go = context->stream;
    if (lets_go && status == VXC_OK) status = vxc_context_detach_stream(call->ctx);
    PyEval_RestoreThread(call->saved_thread);
    call->failed = status != VXC_OK;
    if (call->failed && context->allocator_error.type) {
        vxp_restore_exception(context->allocator_error);
        context->allocator_error = (vxp_exception){0};
    } else if (call->failed) {
        vxp_raise(status);
    }
    if (lets_go && call->failed) (void)vxc_context_detach_stream(call->ctx);
    vxp_drop_exception(&context->allocator_error);
    vxp_unlock(context);
    restore_device(call);
}

bool vxp_close(vxp_call *call) {
    for (int32_t i = 0; i < call->tensor_count; i++) Py_XDECREF(call->copies[i]);
    PyMem_Free(call->offsets);
    return !call->failed;
}
