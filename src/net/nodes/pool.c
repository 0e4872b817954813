/* Pooling over a window, and over each batch item. */
#include "net/nodes/window.h"

static vxc_status check_pool(vxc_op_check *c) {
    vxc_kernel_shape window = *c->node->shape;
    VXC_TRY(vxc_pool_window(&window, c->model->input.dims));
    return vxc_op_check_window(c, &window);
}

static vxc_status route_pool(vxc_op_route *r) {
    vxc_kernel_shape window = *r->node->shape;
    VXC_TRY(vxc_pool_window(&window, r->program->dims));
    return vxc_op_route_window(r, &window);
}

static vxc_status run_pool(const vxc_op_run *r) {
    return vxc_pool_forward(r->ctx, r->kmap, r->step->node.reduction, &r->in, &r->out);
}

static vxc_status check_global_pool(vxc_op_check *c) {
    c->out.rows = VXC_PER_BATCH_ITEM;
    c->is_global = true;
    return VXC_OK;
}

static vxc_status route_global_pool(vxc_op_route *r) {
    r->out = VXC_NONE;
    return vxc_op_route_by_batch(r);
}

static vxc_status run_global_pool(const vxc_op_run *r) {
    return vxc_reduce(r->ctx, r->rowmap, r->step->node.reduction, &r->in, &r->out);
}

const vxc_op_def vxc_pool_ops[] = {
    {
        .op = VXC_OP_POOL,
        .name = "pool",
        .since = 1,
        .keys = VXC_TAKES_WINDOW | VXC_TAKES_REDUCTION,
        .more_keys = vxc_op_window_keys,
        .needs = VXC_NEEDS_SET | VXC_NEEDS_GRID,
        .check = check_pool,
        .route = route_pool,
        .run = run_pool,
    },
    {
        .op = VXC_OP_GLOBAL_POOL,
        .name = "global_pool",
        .since = 1,
        .keys = VXC_TAKES_REDUCTION,
        .needs = VXC_NEEDS_SET | VXC_NEEDS_POINTS,
        .check = check_global_pool,
        .route = route_global_pool,
        .run = run_global_pool,
    },
    {0},
};
