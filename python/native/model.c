/* Making, loading and saving models. A model is a capsule, which one thread at a time may use. */
#include "model.h"

static const char capsule_name[] = "voxconv._native.Model";

int vxp_to_model(PyObject *object, void *model) {
    *(vxc_model **)model = PyCapsule_GetPointer(object, capsule_name);
    return *(vxc_model **)model != NULL;
}

/* A vxc_tensor from (bytes, rows, channels, vxc_dtype). */
static int to_matrix(PyObject *object, void *tensor) {
    PyObject *bytes = NULL;
    int rows = 0, channels = 0, dtype = 0;
    if (!PyArg_Parse(object, "(Siii)", &bytes, &rows, &channels, &dtype)) return 0;
    Py_ssize_t size = PyBytes_Size(bytes), element = (Py_ssize_t)vxc_dtype_size((vxc_dtype)dtype);
    if (!PyTuple_Check(object) || !element || size % element || size / element != (int64_t)rows * channels) {
        PyErr_Format(PyExc_ValueError, "expected a tuple with the bytes of %d x %d values", rows, channels);
        return 0;
    }
    *(vxc_tensor *)tensor = vxc_tensor_view(PyBytes_AsString(bytes), rows, channels, (vxc_dtype)dtype);
    return 1;
}

static int to_grid(PyObject *object, void *grid) {
    vxp_call call = vxp_open(NULL, &object, 1);
    *(vxc_voxel_grid *)grid = vxp_voxel_grid(&call);
    return vxp_close(&call);
}

static int to_decoder(PyObject *object, void *decoder) {
    vxp_call call = vxp_open(NULL, &object, 1);
    *(vxc_center_decoder *)decoder = vxp_decoder(&call);
    return vxp_close(&call);
}

static PyObject *none_or_raise(vxc_status status) {
    return status == VXC_OK ? Py_NewRef(Py_None) : vxp_raise(status);
}

/* The caller frees the array, whose texts live as long as the tuple does. */
static const char **names_of(PyObject *tuple) {
    const char **names = (const char **)PyMem_Calloc((size_t)PyTuple_Size(tuple) + 1, sizeof *names);
    if (!names) PyErr_NoMemory();
    for (Py_ssize_t i = 0; names && i < PyTuple_Size(tuple); i++) {
        if (PyArg_Parse(PyTuple_GetItem(tuple, i), "s", &names[i])) continue;
        PyMem_Free((void *)names);
        return NULL;
    }
    return names;
}

static void release_model(PyObject *capsule) {
    vxc_model_release(PyCapsule_GetPointer(capsule, capsule_name));
}

static PyObject *wrap(vxc_model *model) {
    PyObject *capsule = PyCapsule_New(model, capsule_name, release_model);
    if (!capsule) vxc_model_release(model);
    return capsule;
}

static PyObject *create(const vxc_model_input *input) {
    vxc_model *model = NULL;
    vxc_status status = vxc_model_create(input, &model);
    return status == VXC_OK ? wrap(model) : vxp_raise(status);
}

static PyObject *model_load(PyObject *module, PyObject *args) {
    (void)module;
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
    vxc_model *model = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    vxc_status status = vxc_model_load(path, &model);
    PyEval_RestoreThread(thread);
    return status == VXC_OK ? wrap(model) : vxp_raise(status);
}

static int to_axes(PyObject *object, void *values) {
    vxp_call call = vxp_open(NULL, &object, 1);
    vxp_axes(&call, values);
    return vxp_close(&call);
}

static PyObject *model_create(PyObject *module, PyObject *args) {
    (void)module;
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    int32_t tensor_stride[VXC_MAX_DIMS] = VXC_EVERY_AXIS(1);
    PyObject *features = NULL, *classes = NULL, *axes = NULL;
    vxc_tensor scales, ranges, codes;
    long long max_points = 0, max_voxels = 0;
    if (!PyArg_ParseTuple(args, "iO&iO!O&O!O!dO&O&LLO&d", &input.dims, to_grid, &grid, &input.reduction,
                          &PyTuple_Type, &features, to_matrix, &scales, &PyTuple_Type, &classes,
                          &PyTuple_Type, &axes, &input.unit, to_matrix, &ranges, to_axes, tensor_stride,
                          &max_points, &max_voxels, to_matrix, &codes, &input.ground_cell))
        return NULL;
    input.max_points_per_voxel = max_points, input.max_voxels = max_voxels;
    input.grid = &grid;
    input.tensor_stride = tensor_stride;
    input.feature_count = PyTuple_Size(features);
    input.class_count = PyTuple_Size(classes);
    const int64_t bounds = ranges.rows * ranges.channels;
    if (scales.dtype != VXC_F64 || scales.rows * scales.channels != input.feature_count ||
        ranges.dtype != VXC_F64 || (bounds && bounds != 2 * input.feature_count))
        return PyErr_Format(PyExc_ValueError,
                            "expected a float64 scale for each feature, and a range or none");
    if (codes.dtype != VXC_I32 ||
        (codes.rows * codes.channels != 0 && codes.rows * codes.channels != input.class_count))
        return PyErr_Format(PyExc_ValueError, "expected an int32 code for each class, or none");
    input.class_codes = codes.rows * codes.channels != 0 ? codes.data : NULL;
    input.feature_scales = scales.data;
    input.feature_ranges = bounds ? ranges.data : NULL;
    input.features = names_of(features);
    input.classes = input.features ? names_of(classes) : NULL;
    const char **axis_names =
        input.classes ? names_of(axes) : NULL; /* Too few end with NULL, which is refused. */
    input.axes = PyTuple_Size(axes) ? axis_names : NULL;
    PyObject *model = axis_names ? create(&input) : NULL;
    PyMem_Free((void *)input.features);
    PyMem_Free((void *)input.classes);
    PyMem_Free((void *)axis_names);
    return model;
}

static PyObject *model_add_tensor(PyObject *module, PyObject *args) {
    (void)module;
    vxc_model *model = NULL;
    const char *name = NULL;
    vxc_tensor values;
    if (!PyArg_ParseTuple(args, "O&sO&", vxp_to_model, &model, &name, to_matrix, &values)) return NULL;
    return none_or_raise(vxc_model_add_tensor(model, name, &values));
}

/* From its name in a file. The ops are numbered from 0, and all other numbers have one name. */
static int to_op(PyObject *name, void *out) {
    for (int op = 0; strcmp(vxc_op_name((vxc_op)op), vxc_op_name((vxc_op)-1)) != 0; op++) {
        *(vxc_op *)out = (vxc_op)op;
        if (PyUnicode_Check(name) && !PyUnicode_CompareWithASCIIString(name, vxc_op_name((vxc_op)op)))
            return 1;
    }
    PyErr_Format(PyExc_ValueError, "no op is named %R", name);
    return 0;
}

static PyObject *model_add_node(PyObject *module, PyObject *args, PyObject *keywords) {
    static char *names[] = {"",           "op",        "name",        "input",   "other",      "weights",
                            "bias",       "mean",      "variance",    "kernel",  "transposed", "output",
                            "activation", "reduction", "combination", "groups",  "alpha",      "epsilon",
                            "function",   "reversed",  "constant",    "start",   "length",     "k",
                            "extent",     "origin",    "fold",        "decoder", NULL};
    vxc_model *model = NULL;
    vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
    PyObject *kernel = NULL;
    vxc_center_decoder decoder = {0};
    long long groups = node.groups, start = node.start, length = node.length, k = node.k;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O&O&ss|$sssssOpiiiiLddipsLLLO&O&O&O&", names, vxp_to_model, &model, to_op,
            &node.op, &node.name, &node.input, &node.other, &node.weights, &node.bias, &node.mean,
            &node.variance, &kernel, &node.transposed, &node.output, &node.activation, &node.reduction,
            &node.combination, &groups, &node.alpha, &node.epsilon, &node.function, &node.reversed,
            &node.constant, &start, &length, &k, to_axes, node.extent, to_axes, node.origin, to_axes,
            node.fold, to_decoder, &decoder))
        return NULL;
    node.groups = groups, node.start = start, node.length = length, node.k = k;
    if (decoder.struct_size) node.decoder = &decoder;
    vxp_call call = vxp_open(module, &kernel, 1);
    vxc_kernel_shape shape;
    if (kernel) {
        vxp_shape(&call, &shape);
        node.shape = &shape;
    }
    vxc_status status = call.failed ? VXC_OK : vxc_model_add_node(model, &node);
    return vxp_close(&call) ? none_or_raise(status) : NULL;
}

static PyObject *model_add_output(PyObject *module, PyObject *args) {
    (void)module;
    vxc_model *model = NULL;
    vxc_model_output output = VXC_MODEL_OUTPUT_INIT(NULL, NULL, VXC_PER_POINT);
    if (!PyArg_ParseTuple(args, "O&ssiO&O&", vxp_to_model, &model, &output.name, &output.node, &output.rows,
                          to_axes, output.extent, to_axes, output.origin))
        return NULL;
    return none_or_raise(vxc_model_add_output(model, &output));
}

static PyObject *model_save(PyObject *module, PyObject *args) {
    (void)module;
    vxc_model *model = NULL;
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "O&y", vxp_to_model, &model, &path)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    vxc_status status = vxc_model_save(model, path);
    PyEval_RestoreThread(thread);
    return none_or_raise(status);
}

PyMethodDef vxp_model_methods[] = {
    {"model_create", model_create, METH_VARARGS, NULL},
    {"model_add_tensor", model_add_tensor, METH_VARARGS, NULL},
    {"model_add_node", (PyCFunction)(void (*)(void))model_add_node, METH_VARARGS | METH_KEYWORDS, NULL},
    {"model_add_output", model_add_output, METH_VARARGS, NULL},
    {"model_load", model_load, METH_VARARGS, NULL},
    {"model_save", model_save, METH_VARARGS, NULL},
    {0}};
