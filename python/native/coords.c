/* The calls that make and read coordinate sets and ragged rows. */
#include "binding.h"

static PyObject *set_if(const vxp_call *call, bool succeeded, vxc_coords *const *set) {
    return succeeded ? vxp_wrap(call->context, VXP_COORDS, *set) : NULL;
}

typedef struct mapped_set {
    vxc_coords *set;
    vxc_rowmap *map;
} mapped_set;

static PyObject *mapped_set_if(const vxp_call *call, bool succeeded, const mapped_set *made) {
    if (!succeeded) return NULL;
    return Py_BuildValue("NN", vxp_wrap(call->context, VXP_COORDS, made->set),
                         vxp_wrap(call->context, VXP_ROWMAP, made->map));
}

static vxc_coords_options read_options(vxp_call *call) {
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.batch_size = vxp_int32(call);
    vxp_axes(call, options.tensor_stride);
    return options;
}

VXP_FUNCTION(manager_create) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    int32_t dims = vxp_int32(&call);
    vxc_manager *manager = NULL;
    if (!VXP_RUN(&call, vxc_manager_create(ctx, dims, &manager))) return NULL;
    return vxp_wrap(call.context, VXP_MANAGER, manager);
}

VXP_FUNCTION(coords_unique) {
    vxp_call call = vxp_open(module, args, count);
    vxc_manager *manager = vxp_object(&call, VXP_MANAGER);
    const vxc_tensor *rows = vxp_input(&call);
    vxc_coords_options options = read_options(&call);
    mapped_set made = {0};
    bool done = VXP_RUN(&call, vxc_coords_unique(manager, rows, &options, &made.set, &made.map));
    return mapped_set_if(&call, done, &made);
}

static PyObject *from_points(vxp_call call, bool splat) {
    vxc_manager *manager = vxp_object(&call, VXP_MANAGER);
    const vxc_tensor *points = vxp_input(&call);
    const vxc_tensor *batch = vxp_input(&call);
    vxc_voxel_grid grid = vxp_voxel_grid(&call);
    vxc_coords_options options = read_options(&call);
    mapped_set made = {0};
    bool done = VXP_RUN(&call, (splat ? vxc_coords_splat : vxc_voxelize)(manager, points, batch, &grid,
                                                                         &options, &made.set, &made.map));
    return mapped_set_if(&call, done, &made);
}

VXP_FUNCTION(voxelize) { return from_points(vxp_open(module, args, count), false); }

VXP_FUNCTION(coords_splat) { return from_points(vxp_open(module, args, count), true); }

VXP_FUNCTION(coords_stride) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    int32_t stride[VXC_MAX_DIMS] = {0};
    vxp_axes(&call, stride);
    vxc_coords *made = NULL;
    return set_if(&call, VXP_RUN(&call, vxc_coords_stride(set, stride, 0, &made)), &made);
}

static PyObject *reached(vxp_call call, bool transposed) {
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    vxc_kernel_shape shape;
    vxp_shape(&call, &shape);
    vxc_coords *made = NULL;
    bool done = VXP_RUN(&call, (transposed ? vxc_coords_generate : vxc_coords_expand)(set, &shape, 0, &made));
    return set_if(&call, done, &made);
}

VXP_FUNCTION(coords_expand) { return reached(vxp_open(module, args, count), false); }

VXP_FUNCTION(coords_generate) { return reached(vxp_open(module, args, count), true); }

VXP_FUNCTION(coords_prune) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    const vxc_tensor *mask = vxp_input(&call);
    mapped_set made = {0};
    return mapped_set_if(&call, VXP_RUN(&call, vxc_coords_prune(set, mask, 0, &made.set, &made.map)), &made);
}

static PyObject *unite(vxp_call call, PyObject *tuple, Py_ssize_t length) {
    if (length < 1 || length > INT32_MAX)
        return PyErr_Format(PyExc_ValueError, "a union of %zd sets", length);
    vxc_coords **sets = PyMem_Calloc((size_t)length, sizeof(vxc_coords *));
    if (!sets) return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < length; i++)
        sets[i] = vxp_pointer_of(&call, PyTuple_GetItem(tuple, i), VXP_COORDS);
    vxc_coords *made = NULL;
    bool done = VXP_RUN(&call, vxc_coords_union(sets, (int32_t)length, 0, &made));
    PyMem_Free(sets);
    return set_if(&call, done, &made);
}

VXP_FUNCTION(coords_union) {
    vxp_call call = vxp_open(module, args, count);
    PyObject *given = vxp_any(&call);
    PyObject *tuple = given ? PySequence_Tuple(given) : NULL;
    PyObject *result = tuple ? unite(call, tuple, PyTuple_Size(tuple)) : NULL;
    Py_XDECREF(tuple);
    return result;
}

VXP_FUNCTION(coords_from_dense) {
    vxp_call call = vxp_open(module, args, count);
    vxc_manager *manager = vxp_object(&call, VXP_MANAGER);
    vxc_dense_grid grid = vxp_dense_grid(&call);
    const vxc_tensor *dense = vxp_input(&call);
    vxc_coords *made = NULL;
    return set_if(&call, VXP_RUN(&call, vxc_coords_from_dense(manager, &grid, dense, 0, &made)), &made);
}

VXP_FUNCTION(ragged_create) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_tensor *lengths = vxp_input(&call);
    vxc_coords *made = NULL;
    return set_if(&call, VXP_RUN(&call, vxc_ragged_create(ctx, lengths, VXC_MAX_ROWS, &made)), &made);
}

VXP_FUNCTION(ragged_starts) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    const vxc_tensor *starts = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_ragged_starts(set, starts)));
}

VXP_FUNCTION(coords_count) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    int64_t rows = 0;
    return VXP_RUN(&call, vxc_coords_count(set, &rows)) ? PyLong_FromLongLong(rows) : NULL;
}

VXP_FUNCTION(fit_batch_size) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    return vxp_none_if(VXP_RUN(&call, vxc_fit_batch_size(set)));
}

VXP_FUNCTION(shrink_set) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    return vxp_none_if(VXP_RUN(&call, vxc_shrink_set(set)));
}

VXP_FUNCTION(fetch_counts) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *sets[VXC_MOST_COUNTED] = {vxp_object(&call, VXP_COORDS)};
    for (Py_ssize_t i = 1; i < count && i < VXC_MOST_COUNTED; i++) sets[i] = vxp_object(&call, VXP_COORDS);
    return vxp_none_if(VXP_RUN(&call, vxc_fetch_counts(call.ctx, sets, (int32_t)count)));
}

VXP_FUNCTION(coords_get_info) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    vxc_coords_info info = VXC_COORDS_INFO_INIT;
    if (!VXP_RUN(&call, vxc_coords_get_info(set, &info))) return NULL;
    return Py_BuildValue("KiL", (unsigned long long)info.id, info.batch_size, (long long)info.non_finite);
}

VXP_FUNCTION(coords_read) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_coords_read(set, out)));
}

PyMethodDef vxp_coords_methods[] = {VXP_METHOD(manager_create),
                                    VXP_METHOD(coords_unique),
                                    VXP_METHOD(voxelize),
                                    VXP_METHOD(coords_splat),
                                    VXP_METHOD(coords_stride),
                                    VXP_METHOD(coords_expand),
                                    VXP_METHOD(coords_generate),
                                    VXP_METHOD(coords_prune),
                                    VXP_METHOD(coords_union),
                                    VXP_METHOD(coords_from_dense),
                                    VXP_METHOD(coords_count),
                                    VXP_METHOD(coords_get_info),
                                    VXP_METHOD(coords_read),
                                    VXP_METHOD(ragged_create),
                                    VXP_METHOD(ragged_starts),
                                    VXP_METHOD(fit_batch_size),
                                    VXP_METHOD(shrink_set),
                                    VXP_METHOD(fetch_counts),
                                    {0}};
