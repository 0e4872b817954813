/* The calls on kernel shapes, kernel maps and row maps. */
#include "binding.h"

VXP_FUNCTION(kmap_create) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *source = vxp_object(&call, VXP_COORDS);
    vxc_coords *target = vxp_object(&call, VXP_COORDS);
    vxc_kernel_shape shape;
    vxp_shape(&call, &shape);
    bool transposed = vxp_int64(&call);
    vxc_kmap *map = NULL;
    if (!VXP_RUN(&call,
                 (transposed ? vxc_kmap_create_transposed : vxc_kmap_create)(source, target, &shape, &map)))
        return NULL;
    return vxp_wrap(call.context, VXP_KMAP, map);
}

VXP_FUNCTION(kmap_volume) {
    vxp_call call = vxp_open(module, args, count);
    vxc_kmap *map = vxp_object(&call, VXP_KMAP);
    return vxp_close(&call) ? PyLong_FromLongLong(vxc_kmap_volume(map)) : NULL;
}

VXP_FUNCTION(kmap_count) {
    vxp_call call = vxp_open(module, args, count);
    vxc_kmap *map = vxp_object(&call, VXP_KMAP);
    int64_t pairs = 0;
    return VXP_RUN(&call, vxc_kmap_count(map, &pairs)) ? PyLong_FromLongLong(pairs) : NULL;
}

VXP_FUNCTION(kmap_read) {
    vxp_call call = vxp_open(module, args, count);
    vxc_kmap *map = vxp_object(&call, VXP_KMAP);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_kmap_read(map, out)));
}

VXP_FUNCTION(pool_window) {
    vxp_call call = vxp_open(module, args, count);
    vxc_kernel_shape shape;
    int32_t dims = vxp_shape(&call, &shape);
    vxc_status status = call.failed ? VXC_OK : vxc_pool_window(&shape, dims);
    if (!vxp_close(&call)) return NULL;
    if (status != VXC_OK) return vxp_raise(status);
    return Py_BuildValue("iN", (int)shape.region, vxp_axes_tuple(shape.dilation, dims));
}

VXP_FUNCTION(kernel_output_extent) {
    vxp_call call = vxp_open(module, args, count);
    vxc_kernel_shape shape;
    int32_t dims = vxp_shape(&call, &shape);
    int32_t extent[VXC_MAX_DIMS] = {0};
    vxc_status status = call.failed ? VXC_OK : vxc_kernel_output_extent(&shape, dims, extent);
    if (!vxp_close(&call)) return NULL;
    return status == VXC_OK ? vxp_axes_tuple(extent, dims) : vxp_raise(status);
}

VXP_FUNCTION(weights_import) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    vxc_weight_layout layout = (vxc_weight_layout)vxp_int32(&call);
    vxc_kernel_shape shape;
    int32_t dims = vxp_shape(&call, &shape);
    const vxc_tensor *saved = vxp_input(&call);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_weights_import(ctx, layout, &shape, dims, saved, out)));
}

static PyObject *map_if(const vxp_call *call, bool succeeded, vxc_rowmap *const *map) {
    return succeeded ? vxp_wrap(call->context, VXP_ROWMAP, *map) : NULL;
}

VXP_FUNCTION(rowmap_create) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_tensor *index = vxp_input(&call);
    int64_t rows = vxp_int64(&call);
    vxc_rowmap *map = NULL;
    return map_if(&call, VXP_RUN(&call, vxc_rowmap_create(ctx, index, rows, &map)), &map);
}

VXP_FUNCTION(weighted_rowmap) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_tensor *index = vxp_input(&call);
    const vxc_tensor *weights = vxp_input(&call);
    int64_t rows = vxp_int64(&call);
    vxc_rowmap *map = NULL;
    return map_if(&call, VXP_RUN(&call, vxc_weighted_rowmap(ctx, index, weights, rows, &map)), &map);
}

VXP_FUNCTION(rowmap_batch) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    vxc_rowmap *map = NULL;
    return map_if(&call, VXP_RUN(&call, vxc_rowmap_batch(set, &map)), &map);
}

VXP_FUNCTION(rowmap_match) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *items = vxp_object(&call, VXP_COORDS);
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    vxc_rowmap *map = NULL;
    return map_if(&call, VXP_RUN(&call, vxc_rowmap_match(items, set, &map)), &map);
}

VXP_FUNCTION(rowmap_find) {
    vxp_call call = vxp_open(module, args, count);
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    const vxc_tensor *rows = vxp_input(&call);
    vxc_rowmap *map = NULL;
    return map_if(&call, VXP_RUN(&call, vxc_rowmap_find(rows, set, &map)), &map);
}

static PyObject *of_points(vxp_call call, bool weighted) {
    vxc_coords *set = vxp_object(&call, VXP_COORDS);
    const vxc_tensor *points = vxp_input(&call);
    const vxc_tensor *batch = vxp_input(&call);
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    vxc_rowmap *map = NULL;
    bool done = VXP_RUN(
        &call, (weighted ? vxc_rowmap_interpolate : vxc_rowmap_locate)(points, batch, &grid, set, &map));
    return map_if(&call, done, &map);
}

VXP_FUNCTION(rowmap_locate) { return of_points(vxp_open(module, args, count), false); }

VXP_FUNCTION(rowmap_interpolate) { return of_points(vxp_open(module, args, count), true); }

VXP_FUNCTION(rowmap_read) {
    vxp_call call = vxp_open(module, args, count);
    vxc_rowmap *map = vxp_object(&call, VXP_ROWMAP);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_rowmap_read(map, out)));
}

VXP_FUNCTION(rowmap_group) {
    vxp_call call = vxp_open(module, args, count);
    vxc_rowmap *map = vxp_object(&call, VXP_ROWMAP);
    const vxc_tensor *items = vxp_output(&call);
    const vxc_tensor *starts = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_rowmap_group(map, items, starts)));
}

PyMethodDef vxp_map_methods[] = {VXP_METHOD(kmap_create),
                                 VXP_METHOD(kmap_volume),
                                 VXP_METHOD(kmap_read),
                                 VXP_METHOD(kmap_count),
                                 VXP_METHOD(pool_window),
                                 VXP_METHOD(kernel_output_extent),
                                 VXP_METHOD(weights_import),
                                 VXP_METHOD(rowmap_create),
                                 VXP_METHOD(weighted_rowmap),
                                 VXP_METHOD(rowmap_batch),
                                 VXP_METHOD(rowmap_match),
                                 VXP_METHOD(rowmap_find),
                                 VXP_METHOD(rowmap_locate),
                                 VXP_METHOD(rowmap_interpolate),
                                 VXP_METHOD(rowmap_read),
                                 VXP_METHOD(rowmap_group),
                                 {0}};
