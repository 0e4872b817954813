/* voxconv/runtime/model.h */
#include <voxconv/runtime/model.h>

#include "binding.h"

/* Loads a model file, which checks all of it, and saves it to the second path. Both paths are bytes. */
VXP_FUNCTION(model_copy) {
    vxp_call call = vxp_open(module, args, count);
    PyObject *first = vxp_any(&call), *second = vxp_any(&call);
    char *from = NULL, *to = NULL;
    if (!vxp_close(&call) || PyBytes_AsStringAndSize(first, &from, NULL) ||
        PyBytes_AsStringAndSize(second, &to, NULL))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    vxc_model *model = NULL;
    vxc_status status = vxc_model_load(from, &model);
    if (status == VXC_OK) status = vxc_model_save(model, to);
    vxc_model_release(model);
    PyEval_RestoreThread(thread);
    return status == VXC_OK ? Py_NewRef(Py_None) : vxp_raise(status);
}

PyMethodDef vxp_model_methods[] = {VXP_METHOD(model_copy), {NULL, NULL, 0, NULL}};
