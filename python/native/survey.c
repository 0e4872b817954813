/* What surveys need: heights above the ground, and the tool. */
#include "binding.h"

#include "cli/canvas.h"
#include "cli/tool.h"

static PyObject *heights_above_ground(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *points = NULL, *out = NULL;
    long long count = 0;
    double cell = 0;
    if (!PyArg_ParseTuple(args, "O!LdO!", &PyLong_Type, &points, &count, &cell, &PyLong_Type, &out))
        return NULL;
    const vxc_tensor from = vxc_tensor_view(PyLong_AsVoidPtr(points), count, 3, VXC_F64),
                     to = vxc_tensor_view(PyLong_AsVoidPtr(out), count, 1, VXC_F64);
    PyThreadState *thread = PyEval_SaveThread();
    const vxc_status status = vxc_heights_above_ground(&from, cell, &to);
    PyEval_RestoreThread(thread);
    return status == VXC_OK ? Py_NewRef(Py_None) : vxp_raise(status);
}

/* In place of cli/canvas_png.c. */
const bool canvas_has_png = false;
vxc_status canvas_write_png(const canvas *image, FILE *file) {
    return (void)image, (void)file, VXC_ERR_UNSUPPORTED;
}
bool canvas_wrote(const char *path) { return (void)path, false; }

static PyObject *run_tool(PyObject *module, PyObject *arguments) {
    (void)module;
    const Py_ssize_t count = PyTuple_Size(arguments);
    if (count < 0) return NULL;
    char **words = (char **)PyMem_Calloc((size_t)count + 1, sizeof *words);
    if (!words) return PyErr_NoMemory();
    Py_ssize_t read = 0;
    while (read < count && PyArg_Parse(PyTuple_GetItem(arguments, read), "y", &words[read])) read++;
    PyThreadState *thread = PyEval_SaveThread();
    const int code = read == count ? tool_main((int)count, words) : 0;
    PyEval_RestoreThread(thread);
    PyMem_Free((void *)words);
    return read == count ? PyLong_FromLong(code) : NULL;
}

PyMethodDef vxp_survey_methods[] = {{"heights_above_ground", heights_above_ground, METH_VARARGS, NULL},
                                    {"run_tool", run_tool, METH_O, NULL},
                                    {0}};
