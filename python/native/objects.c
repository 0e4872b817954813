/* The module's types: handles, contexts and the error. */
#include <stdlib.h>

#include "model.h"

PyTypeObject *vxp_types[VXP_KINDS];
static PyObject *error_type;

PyObject *vxp_raise(vxc_status status) {
    PyObject *error = PyObject_CallFunction(error_type, "N", PyUnicode_FromFormat("%s", vxc_last_error()));
    PyObject *name = error ? PyUnicode_FromString(vxc_status_name(status)) : NULL;
    if (name && !PyObject_SetAttrString(error, "status", name)) PyErr_SetObject(error_type, error);
    Py_XDECREF(name);
    Py_XDECREF(error);
    return NULL;
}

static void release(vxp_kind kind, void *pointer) {
    if (kind == VXP_MANAGER) vxc_manager_release(pointer);
    if (kind == VXP_COORDS) vxc_coords_release(pointer);
    if (kind == VXP_KMAP) vxc_kmap_release(pointer);
    if (kind == VXP_ROWMAP) vxc_rowmap_release(pointer);
    if (kind == VXP_PLAN) vxc_plan_release(pointer);
    if (kind == VXP_BLOCK) vxp_release_block(pointer);
}

static bool try_lock(vxp_context *context) {
    if (!PyThread_acquire_lock(context->lock, NOWAIT_LOCK)) return false;
    context->holder = PyThread_get_thread_ident();
    return true;
}

bool vxp_lock(vxp_context *context) {
    if (try_lock(context)) return true;
    if (context->holder == PyThread_get_thread_ident()) {
        PyErr_SetString(PyExc_RuntimeError, "voxconv was called from inside one of its own calls");
        return false;
    }
    PyThreadState *thread = PyEval_SaveThread();
    PyThread_acquire_lock(context->lock, WAIT_LOCK);
    PyEval_RestoreThread(thread);
    context->holder = PyThread_get_thread_ident();
    return true;
}

void vxp_unlock(vxp_context *context) {
    vxp_return_blocks(context);
    while (context->orphans) {
        vxp_orphan orphan = *context->orphans;
        free(context->orphans);
        context->orphans = orphan.next;
        release(orphan.kind, orphan.pointer);
        vxp_return_blocks(context);
    }
    context->holder = 0;
    PyThread_release_lock(context->lock);
}

void vxp_abandon(vxp_context *context, vxp_kind kind, void *pointer) {
    if (try_lock(context)) {
        release(kind, pointer);
        vxp_unlock(context);
        return;
    }
    vxp_orphan *orphan = malloc(sizeof *orphan);
    if (!orphan) return; /* A leak, since waiting for the lock could be waiting for this thread. */
    *orphan = (vxp_orphan){context->orphans, pointer, kind};
    context->orphans = orphan;
}

PyObject *vxp_wrap(vxp_context *owner, vxp_kind kind, void *pointer) {
    vxp_handle *handle = (vxp_handle *)PyType_GenericAlloc(vxp_types[kind], 0);
    if (!handle) {
        vxp_abandon(owner, kind, pointer);
        return NULL;
    }
    handle->owner = (vxp_context *)Py_NewRef((PyObject *)owner);
    handle->pointer = pointer;
    handle->kind = kind;
    return (PyObject *)handle;
}

/* No call is under way and no object is left, since each would hold a reference. */
static void clear_context(vxp_context *context) {
    vxp_untrack(context);
    vxc_context_release(context->handle.pointer);
    context->handle.pointer = NULL;
    vxp_return_blocks(context);
    if (context->lock) PyThread_free_lock(context->lock);
    PyObject *held[] = {context->device,         context->allocate,      context->free,
                        context->current_stream, context->select_device, context->restore_device,
                        context->live_blocks,    context->waiting_blocks};
    for (size_t i = 0; i < sizeof held / sizeof(PyObject *); i++) Py_XDECREF(held[i]);
}

static void deallocate(PyObject *self) {
    vxp_handle *handle = (vxp_handle *)self;
    if (handle->kind == VXP_CONTEXT) {
        clear_context((vxp_context *)self);
    } else {
        vxp_abandon(handle->owner, handle->kind, handle->pointer);
        Py_DECREF((PyObject *)handle->owner);
    }
    PyObject *type = (PyObject *)Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

int vxp_add_types(PyObject *module) {
    static const char *const names[VXP_KINDS] = {"voxconv._native.Context", "voxconv._native.Manager",
                                                 "voxconv._native.Coords",  "voxconv._native.KernelMap",
                                                 "voxconv._native.RowMap",  "voxconv._native.Plan",
                                                 "voxconv._native.Block"};
    PyType_Slot slots[] = {{Py_tp_dealloc, __extension__(void *) deallocate}, {0, NULL}};
    for (int kind = 0; kind < VXP_KINDS; kind++) {
        PyType_Spec spec = {names[kind], kind == VXP_CONTEXT ? sizeof(vxp_context) : sizeof(vxp_handle), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
        vxp_types[kind] = (PyTypeObject *)PyType_FromSpec(&spec);
        if (!vxp_types[kind] || PyModule_AddType(module, vxp_types[kind])) return -1;
    }
    error_type = PyErr_NewExceptionWithDoc(
        "voxconv.Error", "A failure in the library. `status` names its kind, such as \"VXC_ERR_RANGE\".",
        PyExc_RuntimeError, NULL);
    return PyModule_AddObjectRef(module, "Error", error_type);
}
