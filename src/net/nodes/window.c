#include "net/nodes/window.h"

unsigned vxc_op_window_keys(const vxc_node *node) {
    if (node->output == VXC_OUTPUT_GRID) return VXC_TAKES_EXTENT;
    return node->output == VXC_OUTPUT_TARGET ? VXC_TAKES_OTHER : 0;
}

/* Runs the window on an empty set, so that the engine itself judges it. */
static vxc_status try_window(vxc_op_check *c, const vxc_kernel_shape *shape, const int32_t *tensor_stride) {
    const bool transposed = c->node->transposed;
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    memcpy(options.tensor_stride, tensor_stride, sizeof options.tensor_stride);
    vxc_tensor no_rows = vxc_tensor_view(NULL, 0, 1 + c->model->input.dims, VXC_I32);
    vxc_coords *in = NULL, *out = NULL;
    vxc_kmap *map = NULL;
    vxc_coords_info info = VXC_COORDS_INFO_INIT;
    vxc_status status = vxc_coords_create(c->model->manager, &no_rows, &options, &in);
    if (status == VXC_OK) status = (transposed ? vxc_coords_generate : vxc_coords_expand)(in, shape, 0, &out);
    if (status == VXC_OK)
        status = (transposed ? vxc_kmap_create_transposed : vxc_kmap_create)(in, out, shape, &map);
    if (status == VXC_OK) status = vxc_coords_get_info(out, &info);
    if (status == VXC_OK) {
        c->volume = vxc_kmap_volume(map);
        memcpy(c->out.tensor_stride, info.tensor_stride, (size_t)info.dims * sizeof *info.tensor_stride);
    }
    vxc_kmap_release(map);
    vxc_coords_release(out);
    vxc_coords_release(in);
    return status;
}

/* The least and the greatest offset on an axis, in steps of the finer set, and at least as far out as 0. */
static void span_offsets(const vxc_kernel_shape *shape, int32_t dims, int a, double *least, double *most) {
    const double dilation = shape->dilation[a], width = (shape->size[a] - 1.0) * dilation;
    *least = shape->region == VXC_REGION_PADDED ? -shape->padding[a] : shape->size[a] % 2 ? -width / 2 : 0;
    *most = *least + width;
    if (shape->region == VXC_REGION_LIST) *least = *most = 0;
    for (int64_t j = 0; shape->region == VXC_REGION_LIST && j < shape->offset_count; j++) {
        *least = fmin(*least, shape->offsets[j * dims + a] * dilation);
        *most = fmax(*most, shape->offsets[j * dims + a] * dilation);
    }
    *least = fmin(*least, 0), *most = fmax(*most, 0);
}

/* Whether a strided voxel exists depends on its whole cell, which the kernel need not cover. */
static void find_reach(vxc_op_check *c, const vxc_kernel_shape *shape) {
    for (int a = 0; a < c->model->input.dims; a++) {
        const double in = c->in->tensor_stride[a], out = c->out.tensor_stride[a];
        double least, most;
        span_offsets(shape, c->model->input.dims, a, &least, &most);
        c->behind[a] = c->node->transposed ? most * out : -least * in;
        c->ahead[a] = c->node->transposed ? -least * out : fmax(most * in, out - in);
    }
}

/* The coarser of the two grids has its cells a stride apart. */
static vxc_status check_dense_window(vxc_op_check *c, const vxc_kernel_shape *shape) {
    const int32_t *in = c->in->extent, *out = c->node->extent, *coarse = c->node->transposed ? in : out;
    VXC_REQUIRE(shape->region == VXC_REGION_PADDED,
                "a kernel on a dense grid must have the region \"padded\"");
    for (int a = 0; a < c->model->input.dims; a++) {
        VXC_REQUIRE(shape->stride[a] > 0, "the kernel's stride[%d] is %d, not positive", a, shape->stride[a]);
        VXC_REQUIRE(!shape->extent[a], "a kernel on a dense grid has no extent of its own");
        VXC_REQUIRE(in[a] || (!out[a] && shape->size[a] == 1 && !shape->padding[a]),
                    "axis %d is folded, so its extent and its padding must be 0, and its size 1", a);
        VXC_REQUIRE(!in[a] || out[a] > 0, "extent[%d] is %d, not positive", a, out[a]);
        VXC_ENSURE((int64_t)coarse[a] * shape->stride[a] <= INT32_MAX, VXC_ERR_RANGE,
                   "the extent times the stride is outside int32 on axis %d", a);
    }
    VXC_TRY(try_window(c, shape, c->node->transposed ? shape->stride : c->in->tensor_stride));
    return vxc_op_put_on_grid(c, out);
}

vxc_status vxc_op_check_window(vxc_op_check *c, const vxc_kernel_shape *shape) {
    const vxc_node *node = c->node;
    VXC_REQUIRE((node->output == VXC_OUTPUT_GRID) == (c->in->rows == VXC_DENSE),
                "\"%s\" has %s, so the output must %sbe \"grid\"", node->input,
                vxc_describe_rows(c->in->rows), c->in->rows == VXC_DENSE ? "" : "not ");
    if (node->output == VXC_OUTPUT_GRID) return check_dense_window(c, shape);
    VXC_REQUIRE(!node->transposed || node->output != VXC_OUTPUT_STRIDED,
                "a transposed node's output must be a target or the reached set, not the strided one");
    VXC_TRY(try_window(c, shape, c->in->tensor_stride));
    find_reach(c, shape);
    if (!c->other) return VXC_OK;
    VXC_TRY(vxc_op_check_target(c));
    return vxc_op_check_same_stride(c);
}

static vxc_status route_strided(vxc_op_route *r, const vxc_kernel_shape *shape) {
    vxc_kernel_shape stride = VXC_KERNEL_SHAPE_INIT(1, 1);
    bool moves = false;
    for (int a = 0; a < r->program->dims; a++) moves |= (stride.stride[a] = shape->stride[a]) > 1;
    return moves ? vxc_op_request(r, VXC_SET_STRIDED, r->in, VXC_NONE, &stride, &r->out) : VXC_OK;
}

/* A grid's rows have one order at any step. So the map has sets of its own, and no value's tensor stride
 * limits how far a transposed layer can refine. */
static vxc_status route_dense(vxc_op_route *r, const vxc_kernel_shape *shape) {
    const bool transposed = r->node->transposed;
    const vxc_kernel_shape in = r->program->resources[r->in].shape;
    int32_t coarse;
    VXC_TRY(vxc_op_request_grid(r, r->node->extent, NULL, &r->out));
    VXC_TRY(vxc_op_request_grid(r, transposed ? in.extent : r->node->extent, shape->stride, &coarse));
    return transposed ? vxc_op_request(r, VXC_MAP_TRANSPOSED, coarse, r->out, shape, &r->map)
                      : vxc_op_request(r, VXC_MAP_FORWARD, r->in, coarse, shape, &r->map);
}

vxc_status vxc_op_route_window(vxc_op_route *r, const vxc_kernel_shape *shape) {
    const bool transposed = r->node->transposed;
    switch (r->node->output) {
    case VXC_OUTPUT_STRIDED: VXC_TRY(route_strided(r, shape)); break;
    case VXC_OUTPUT_REACHED:
        VXC_TRY(vxc_op_request(r, transposed ? VXC_SET_GENERATED : VXC_SET_EXPANDED, r->in, VXC_NONE, shape,
                               &r->out));
        break;
    case VXC_OUTPUT_TARGET: r->out = r->other; break;
    case VXC_OUTPUT_GRID: return route_dense(r, shape);
    }
    return vxc_op_request(r, transposed ? VXC_MAP_TRANSPOSED : VXC_MAP_FORWARD, r->in, r->out, shape,
                          &r->map);
}
