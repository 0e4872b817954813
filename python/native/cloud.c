/* voxconv/runtime/cloud.h. A cloud is a capsule, which never changes. */
#include "model.h"

static const char capsule_name[] = "voxconv._native.Cloud";

static void release_cloud(PyObject *capsule) {
    vxc_cloud_release(PyCapsule_GetPointer(capsule, capsule_name));
}

static PyObject *cloud_read(PyObject *module, PyObject *args) {
    (void)module;
    vxc_cloud_options options = VXC_CLOUD_OPTIONS_INIT;
    const char *path = NULL;
    long long raw_columns = 0, max_points = 0;
    if (!PyArg_ParseTuple(args, "yiiLzL", &path, &options.format, &options.raw_type, &raw_columns,
                          &options.columns, &max_points))
        return NULL;
    options.raw_columns = raw_columns;
    options.max_points = max_points;
    vxc_cloud *cloud = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    vxc_status status = vxc_cloud_read(path, &options, &cloud);
    PyEval_RestoreThread(thread);
    if (status != VXC_OK) return vxp_raise(status);
    PyObject *capsule = PyCapsule_New(cloud, capsule_name, release_cloud);
    if (!capsule) vxc_cloud_release(cloud);
    return capsule;
}

static PyObject *field_names(const vxc_cloud *cloud) {
    int64_t count = vxc_cloud_field_count(cloud);
    PyObject *names = PyTuple_New(count);
    for (int64_t i = 0; names && i < count; i++) {
        PyObject *name = PyBytes_FromString(vxc_cloud_field_name(cloud, i));
        if (!name || PyTuple_SetItem(names, i, name)) Py_CLEAR(names);
    }
    return names;
}

static PyObject *cloud_get_info(PyObject *module, PyObject *capsule) {
    (void)module;
    const vxc_cloud *cloud = PyCapsule_GetPointer(capsule, capsule_name);
    if (!cloud) return NULL;
    vxc_tensor positions = vxc_cloud_positions(cloud);
    return Py_BuildValue("izNNiN", (int)vxc_cloud_get_format(cloud), vxc_cloud_assumption(cloud),
                         PyBool_FromLong(vxc_cloud_in_degrees(cloud)), vxp_matrix_tuple(&positions),
                         (int)vxc_cloud_position_type(cloud), field_names(cloud));
}

static PyObject *cloud_field(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *capsule = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "Oy", &capsule, &name)) return NULL;
    const vxc_cloud *cloud = PyCapsule_GetPointer(capsule, capsule_name);
    if (!cloud) return NULL;
    vxc_tensor values;
    vxc_status status = vxc_cloud_field(cloud, name, &values);
    return status == VXC_OK ? vxp_matrix_tuple(&values) : vxp_raise(status);
}

PyMethodDef vxp_cloud_methods[] = {{"cloud_read", cloud_read, METH_VARARGS, NULL},
                                   {"cloud_get_info", cloud_get_info, METH_O, NULL},
                                   {"cloud_field", cloud_field, METH_VARARGS, NULL},
                                   {0}};
