/* What a model holds, in the form that model.c takes it. */
#include "model.h"

#include <string.h>

PyObject *vxp_matrix_tuple(const vxc_tensor *tensor) {
    int64_t element = (int64_t)vxc_dtype_size(tensor->dtype), row = tensor->channels * element;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, tensor->rows * row);
    if (!bytes) return NULL;
    char *packed = PyBytes_AsString(bytes);
    for (int64_t r = 0; row && r < tensor->rows; r++)
        memcpy(packed + r * row, (const char *)tensor->data + r * tensor->stride * element, (size_t)row);
    return Py_BuildValue("NLLi", bytes, (long long)tensor->rows, (long long)tensor->channels,
                         (int)tensor->dtype);
}

/* Of one of `names` and `numbers`. */
static PyObject *tuple_of(const char *const *names, const double *numbers, int64_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (int64_t i = 0; tuple && i < count; i++) {
        PyObject *item =
            names ? PyUnicode_FromString(names[i]) : PyFloat_FromDouble(numbers ? numbers[i] : 1);
        if (!item || PyTuple_SetItem(tuple, i, item)) Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *codes_of(const vxc_model_input *input) {
    PyObject *tuple = PyTuple_New(input->class_codes ? input->class_count : 0);
    for (Py_ssize_t i = 0; tuple && input->class_codes && i < input->class_count; i++) {
        PyObject *item = PyLong_FromLong(input->class_codes[i]);
        if (!item || PyTuple_SetItem(tuple, i, item)) Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *model_get_input(PyObject *module, PyObject *capsule) {
    (void)module;
    vxc_model *model = NULL;
    if (!vxp_to_model(capsule, (void *)&model)) return NULL;
    vxc_model_input in = VXC_MODEL_INPUT_INIT;
    vxc_status status = vxc_model_get_input(model, &in);
    if (status != VXC_OK) return vxp_raise(status);
    const vxc_voxel_grid *grid = in.grid;
    return Py_BuildValue(
        "i(NNNNii)iNNNNdNNLLNd", in.dims, tuple_of(NULL, grid->size, in.dims),
        tuple_of(NULL, grid->origin, in.dims), tuple_of(NULL, grid->lower, in.dims),
        tuple_of(NULL, grid->upper, in.dims), (int)grid->precision, (int)grid->scaling, (int)in.reduction,
        tuple_of(in.features, NULL, in.feature_count), tuple_of(NULL, in.feature_scales, in.feature_count),
        tuple_of(in.classes, NULL, in.class_count), tuple_of(in.axes, NULL, in.dims), in.unit,
        tuple_of(NULL, in.feature_ranges, in.feature_ranges ? 2 * in.feature_count : 0),
        vxp_axes_tuple(in.tensor_stride, in.dims), (long long)in.max_points_per_voxel,
        (long long)in.max_voxels, codes_of(&in), in.ground_cell);
}

static PyObject *model_node_count(PyObject *module, PyObject *capsule) {
    (void)module;
    vxc_model *model = NULL;
    return vxp_to_model(capsule, (void *)&model) ? PyLong_FromLongLong(vxc_model_node_count(model)) : NULL;
}

static PyObject *shape_tuple(const vxc_kernel_shape *shape, int32_t dims) {
    if (!shape) Py_RETURN_NONE;
    return Py_BuildValue("iNNNNNN", (int)shape->region, vxp_axes_tuple(shape->size, dims),
                         vxp_axes_tuple(shape->stride, dims), vxp_axes_tuple(shape->dilation, dims),
                         vxp_axes_tuple(shape->offsets, (int32_t)shape->offset_count * dims),
                         vxp_axes_tuple(shape->padding, dims), vxp_axes_tuple(shape->extent, dims));
}

static PyObject *decoder_tuple(const vxc_center_decoder *d) {
    if (!d) Py_RETURN_NONE;
    return Py_BuildValue("NNiiiiNNNNdLL", vxp_axes_tuple(d->classes, d->heads),
                         tuple_of(NULL, d->threshold, d->heads), (int)d->kind, d->by_class, d->sine_first,
                         d->x_first, tuple_of(NULL, d->cell_size, 2), tuple_of(NULL, d->origin, 2),
                         tuple_of(NULL, d->lower, 3), tuple_of(NULL, d->upper, 3), d->min_score,
                         (long long)d->max_candidates, (long long)d->max_kept);
}

static PyObject *model_get_node(PyObject *module, PyObject *args) {
    (void)module;
    vxc_model *model = NULL;
    long long index = 0;
    if (!PyArg_ParseTuple(args, "O&L", vxp_to_model, &model, &index)) return NULL;
    vxc_model_input in = VXC_MODEL_INPUT_INIT;
    vxc_node n = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
    vxc_status status = vxc_model_get_input(model, &in);
    if (status == VXC_OK) status = vxc_model_get_node(model, index, &n);
    if (status != VXC_OK) return vxp_raise(status);
    return Py_BuildValue(
        "{ss sz sz sz sz sz sz sz sN sN si si si si sL sd sd sL si sN sz sL sL sL sN sN sN sN}", "op",
        vxc_op_name(n.op), "name", n.name, "input", n.input, "other", n.other, "weights", n.weights, "bias",
        n.bias, "mean", n.mean, "variance", n.variance, "kernel", shape_tuple(n.shape, in.dims), "transposed",
        PyBool_FromLong(n.transposed), "output", (int)n.output, "activation", (int)n.activation, "reduction",
        (int)n.reduction, "combination", (int)n.combination, "groups", (long long)n.groups, "alpha", n.alpha,
        "epsilon", n.epsilon, "channels", (long long)n.channels, "function", (int)n.function, "reversed",
        PyBool_FromLong(n.reversed), "constant", n.constant, "start", (long long)n.start, "length",
        (long long)n.length, "k", (long long)n.k, "extent", vxp_axes_tuple(n.extent, in.dims), "origin",
        vxp_axes_tuple(n.origin, in.dims), "fold", vxp_axes_tuple(n.fold, in.dims), "decoder",
        decoder_tuple(n.decoder));
}

static PyObject *model_get_outputs(PyObject *module, PyObject *capsule) {
    (void)module;
    vxc_model *model = NULL;
    if (!vxp_to_model(capsule, (void *)&model)) return NULL;
    vxc_model_input in = VXC_MODEL_INPUT_INIT;
    vxc_status status = vxc_model_get_input(model, &in);
    PyObject *list = PyList_New(0);
    for (int64_t i = 0; list && i < vxc_model_output_count(model); i++) {
        vxc_model_output o = {.struct_size = sizeof o};
        if (status == VXC_OK) status = vxc_model_get_output(model, i, &o);
        PyObject *item =
            status != VXC_OK
                ? vxp_raise(status)
                : Py_BuildValue("ssiNNNL", o.name, o.node, (int)o.rows, vxp_axes_tuple(o.extent, in.dims),
                                vxp_axes_tuple(o.origin, in.dims), vxp_axes_tuple(o.tensor_stride, in.dims),
                                (long long)o.channels);
        if (!item || PyList_Append(list, item)) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

static PyObject *model_get_tensor(PyObject *module, PyObject *args) {
    (void)module;
    vxc_model *model = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "O&s", vxp_to_model, &model, &name)) return NULL;
    vxc_tensor values;
    vxc_status status = vxc_model_get_tensor(model, name, &values);
    return status == VXC_OK ? vxp_matrix_tuple(&values) : vxp_raise(status);
}

PyMethodDef vxp_model_reading_methods[] = {{"model_get_input", model_get_input, METH_O, NULL},
                                           {"model_node_count", model_node_count, METH_O, NULL},
                                           {"model_get_node", model_get_node, METH_VARARGS, NULL},
                                           {"model_get_tensor", model_get_tensor, METH_VARARGS, NULL},
                                           {"model_get_outputs", model_get_outputs, METH_O, NULL},
                                           {0}};
