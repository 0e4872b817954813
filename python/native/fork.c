/* A fork waits for the calls of other threads. A child's tensors keep their contexts, and could neither take
 * a lock that a vanished thread holds, nor trust what that thread had half done. */
#include "binding.h"

static vxp_context *oldest; /* The GIL guards the list. */

void vxp_track(vxp_context *context) {
    vxp_context **link = &oldest;
    while (*link) link = &(*link)->younger;
    *link = context;
}

void vxp_untrack(const vxp_context *context) {
    vxp_context **link = &oldest;
    while (*link && *link != context) link = &(*link)->younger;
    if (*link) *link = context->younger;
}

/* Oldest first, so that two threads that fork cannot wait for each other. */
static PyObject *take_all(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    for (vxp_context *context = oldest; context; context = context->younger) {
        if (context->holder == PyThread_get_thread_ident()) continue;
        Py_INCREF((PyObject *)context);
        context->held_for_fork = vxp_lock(context);
    }
    Py_RETURN_NONE;
}

static vxp_context *first_held(void) {
    vxp_context *context = oldest;
    while (context && !(context->held_for_fork && context->holder == PyThread_get_thread_ident()))
        context = context->younger;
    return context;
}

static PyObject *release_all(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    for (vxp_context *context = first_held(); context; context = first_held()) {
        context->held_for_fork = false;
        vxp_unlock(context);
        Py_DECREF((PyObject *)context);
    }
    Py_RETURN_NONE;
}

int vxp_watch_for_fork(void) {
    static PyMethodDef before = {"before_fork", take_all, METH_NOARGS, NULL};
    static PyMethodDef after = {"after_fork", release_all, METH_NOARGS, NULL};
    PyObject *os = PyImport_ImportModule("os");
    PyObject *add = os ? PyObject_GetAttrString(os, "register_at_fork") : NULL;
    PyObject *none = add ? PyTuple_New(0) : NULL;
    PyObject *hooks =
        none ? Py_BuildValue("{sNsNsN}", "before", PyCFunction_New(&before, NULL), "after_in_parent",
                             PyCFunction_New(&after, NULL), "after_in_child", PyCFunction_New(&after, NULL))
             : NULL;
    PyObject *result = hooks ? PyObject_Call(add, none, hooks) : NULL;
    PyObject *held[] = {result, hooks, none, add, os};
    for (size_t i = 0; i < sizeof held / sizeof(PyObject *); i++) Py_XDECREF(held[i]);
    return result ? 0 : -1;
}
