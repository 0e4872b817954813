/* Dense grids. A value on one has a row for each cell, so its layers are sparse ones whose maps never change.
 */
#include "net/nodes/op.h"

vxc_status vxc_op_put_on_grid(vxc_op_check *c, const int32_t *extent) {
    c->out = (vxc_model_value){c->out.channels, VXC_DENSE, .tensor_stride = VXC_EVERY_AXIS(1)};
    memcpy(c->out.extent, extent, sizeof c->out.extent);
    VXC_ENSURE(vxc_cell_count(extent) <= VXC_MAX_ROWS, VXC_ERR_RANGE,
               "the extent gives more than VXC_MAX_ROWS cells");
    return VXC_OK;
}

vxc_status vxc_op_request_grid(const vxc_op_route *r, const int32_t *extent, const int32_t *step,
                               int32_t *index) {
    vxc_kernel_shape grid = VXC_KERNEL_SHAPE_INIT(1, 1);
    memcpy(grid.extent, extent, sizeof grid.extent);
    if (step) memcpy(grid.stride, step, sizeof grid.stride);
    return vxc_op_request(r, VXC_SET_GRID, VXC_NONE, VXC_NONE, &grid, index);
}

/* The node's extent on the axes that are folded, or on the others, and elsewhere 0. */
static void split_extent(const vxc_node *node, bool folded, int32_t *extent) {
    for (int a = 0; a < VXC_MAX_DIMS; a++) extent[a] = node->fold[a] == folded ? node->extent[a] : 0;
}

static vxc_status check_dense(vxc_op_check *c) {
    const vxc_node *node = c->node;
    for (int a = 0; a < c->model->input.dims; a++)
        VXC_REQUIRE(node->extent[a] > 0, "extent[%d] is %d, not positive", a, node->extent[a]);
    VXC_ENSURE(vxc_cell_count(node->extent) <= INT32_MAX, VXC_ERR_RANGE,
               "the extent gives more than INT32_MAX cells");
    int32_t extent[VXC_MAX_DIMS];
    c->is_global = true;
    split_extent(node, true, extent);
    c->out.channels *= vxc_cell_count(extent);
    split_extent(node, false, extent);
    return vxc_op_put_on_grid(c, extent);
}

static vxc_status route_dense(vxc_op_route *r) {
    int32_t extent[VXC_MAX_DIMS];
    split_extent(r->node, false, extent);
    return vxc_op_request_grid(r, extent, NULL, &r->out);
}

static vxc_status run_dense(const vxc_op_run *r) {
    const vxc_node *node = &r->step->node;
    vxc_dense_grid grid;
    VXC_TRY(vxc_grid_around(r->in_set, node->extent, node->origin, &grid));
    return vxc_private_to_dense(r->ctx, r->in_set, &grid, &(vxc_folding){node->fold, node->reversed}, &r->in,
                                &r->out, r->in_stage);
}

const vxc_op_def vxc_dense_ops[] = {
    {
        .op = VXC_OP_DENSE,
        .name = "dense",
        .since = 2,
        .keys = VXC_TAKES_EXTENT | VXC_TAKES_FOLD | VXC_TAKES_REVERSED,
        .needs = VXC_NEEDS_SET,
        .check = check_dense,
        .route = route_dense,
        .run = run_dense,
    },
    {0},
};
