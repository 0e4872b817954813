/* Between points and voxels. */
#include "net/nodes/op.h"

static vxc_status check_points(vxc_op_check *c) {
    VXC_REQUIRE(c->in == &c->model->input_value, "its input is \"%s\", but must be \"%s\"", c->node->input,
                VXC_MODEL_INPUT_NAME);
    c->out.rows = VXC_PER_POINT;
    return VXC_OK;
}

static vxc_status route_points(vxc_op_route *r) {
    r->out = VXC_POINTS;
    return vxc_op_request(r, VXC_ROWS_OF_KEPT_POINTS, VXC_POINTS, VXC_POINT_MAP, NULL, &r->map);
}

static vxc_status run_points(const vxc_op_run *r) {
    return vxc_private_copy_rows(r->ctx, NULL, r->rowmap, &r->points, &r->out);
}

static vxc_status check_voxelize(vxc_op_check *c) {
    c->out = *c->other;
    c->out.channels = c->in->channels;
    for (int a = 0; a < VXC_MAX_DIMS; a++) c->ahead[a] += c->other->tensor_stride[a] - 1;
    return vxc_op_check_target(c);
}

static vxc_status route_voxelize(vxc_op_route *r) {
    r->out = r->other;
    return vxc_op_request(r, VXC_ROWS_BY_LOCATION, VXC_POINTS, r->out, NULL, &r->map);
}

static vxc_status run_voxelize(const vxc_op_run *r) {
    return vxc_reduce(r->ctx, r->rowmap, r->step->node.reduction, &r->in, &r->out);
}

static vxc_status route_slice(vxc_op_route *r) {
    r->out = VXC_POINTS;
    return vxc_op_request(r, VXC_ROWS_BY_LOCATION, VXC_POINTS, r->in, NULL, &r->map);
}

static vxc_status run_gather(const vxc_op_run *r) { return vxc_gather(r->ctx, r->rowmap, &r->in, &r->out); }

static unsigned interpolate_keys(const vxc_node *node) { return node->other ? VXC_TAKES_OTHER : 0; }

/* The result is on the set of `other`, or with none on the points. */
static vxc_status check_gather(vxc_op_check *c) {
    for (int a = 0; a < VXC_MAX_DIMS; a++) c->behind[a] = c->ahead[a] = c->in->tensor_stride[a];
    if (c->other) return check_voxelize(c);
    c->out.rows = VXC_PER_POINT;
    return VXC_OK;
}

static vxc_status route_interpolate(vxc_op_route *r) {
    r->out = r->node->other ? r->other : VXC_POINTS;
    return vxc_op_request(r, VXC_ROWS_BY_CORNERS, r->out, r->in, NULL, &r->map);
}

static vxc_status check_splat(vxc_op_check *c) {
    c->out = (vxc_model_value){c->in->channels, VXC_PER_VOXEL, .tensor_stride = VXC_EVERY_AXIS(1)};
    for (int a = 0; a < VXC_MAX_DIMS; a++) c->behind[a] = 1;
    return VXC_OK;
}

static vxc_status route_splat(vxc_op_route *r) {
    VXC_TRY(vxc_op_request(r, VXC_SET_SPLATTED, VXC_POINTS, VXC_NONE, NULL, &r->out));
    return vxc_op_request(r, VXC_ROWS_BY_CORNERS, VXC_POINTS, r->out, NULL, &r->map);
}

static vxc_status run_splat(const vxc_op_run *r) {
    return vxc_reduce(r->ctx, r->rowmap, VXC_REDUCE_SUM, &r->in, &r->out);
}

const vxc_op_def vxc_points_ops[] = {
    {
        .op = VXC_OP_POINTS,
        .name = "points",
        .since = 2,
        .reads_points = true,
        .check = check_points,
        .route = route_points,
        .run = run_points,
    },
    {
        .op = VXC_OP_VOXELIZE,
        .name = "voxelize",
        .since = 2,
        .keys = VXC_TAKES_OTHER | VXC_TAKES_REDUCTION,
        .needs = VXC_NEEDS_POINTS,
        .check = check_voxelize,
        .route = route_voxelize,
        .run = run_voxelize,
    },
    {
        .op = VXC_OP_SLICE,
        .name = "slice",
        .since = 2,
        .needs = VXC_NEEDS_SET,
        .check = check_gather,
        .route = route_slice,
        .run = run_gather,
    },
    {
        .op = VXC_OP_INTERPOLATE,
        .name = "interpolate",
        .since = 2,
        .more_keys = interpolate_keys,
        .needs = VXC_NEEDS_SET,
        .check = check_gather,
        .route = route_interpolate,
        .run = run_gather,
    },
    {
        .op = VXC_OP_SPLAT,
        .name = "splat",
        .since = 2,
        .needs = VXC_NEEDS_POINTS,
        .check = check_splat,
        .route = route_splat,
        .run = run_splat,
    },
    {0},
};
