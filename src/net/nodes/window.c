#include "net/nodes/window.h"

unsigned vxc_op_window_keys(const vxc_node *node) {
    return node->output == VXC_OUTPUT_TARGET ? VXC_TAKES_OTHER : 0;
}

/* Runs the window on an empty set, so that the engine itself judges it. */
static vxc_status try_window(vxc_op_check *c, const vxc_kernel_shape *shape) {
    const bool transposed = c->node->transposed;
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    memcpy(options.tensor_stride, c->in->tensor_stride, sizeof options.tensor_stride);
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

vxc_status vxc_op_check_window(vxc_op_check *c, const vxc_kernel_shape *shape) {
    const vxc_node *node = c->node;
    VXC_REQUIRE(!node->transposed || node->output != VXC_OUTPUT_STRIDED,
                "a transposed node's output must be a target or the reached set, not the strided one");
    VXC_TRY(try_window(c, shape));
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

vxc_status vxc_op_route_window(vxc_op_route *r, const vxc_kernel_shape *shape) {
    const bool transposed = r->node->transposed;
    switch (r->node->output) {
    case VXC_OUTPUT_STRIDED: VXC_TRY(route_strided(r, shape)); break;
    case VXC_OUTPUT_REACHED:
        VXC_TRY(vxc_op_request(r, transposed ? VXC_SET_GENERATED : VXC_SET_EXPANDED, r->in, VXC_NONE, shape,
                               &r->out));
        break;
    case VXC_OUTPUT_TARGET: r->out = r->other; break;
    }
    return vxc_op_request(r, transposed ? VXC_MAP_TRANSPOSED : VXC_MAP_FORWARD, r->in, r->out, shape,
                          &r->map);
}
