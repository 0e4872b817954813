/* Normalisation. */
#include "net/nodes/op.h"

/* Each tensor that a norm has is [1, C]. */
static vxc_status check_norm(vxc_op_check *c) {
    VXC_TRY(vxc_op_check_vector(c, "weights", c->node->weights, c->in->channels));
    VXC_TRY(vxc_op_check_vector(c, "bias", c->node->bias, c->in->channels));
    VXC_TRY(vxc_op_check_vector(c, "mean", c->node->mean, c->in->channels));
    return vxc_op_check_vector(c, "variance", c->node->variance, c->in->channels);
}

/* For a norm that takes the statistics of its input in each frame. */
static vxc_status check_measuring_norm(vxc_op_check *c) {
    c->is_global = vxc_op_find(c->node->op)->route == vxc_op_route_by_batch;
    VXC_TRY(check_norm(c));
    VXC_REQUIRE(c->node->epsilon > 0, "epsilon is 0, as is the variance of values that are all equal");
    return VXC_OK;
}

static vxc_status load_norm(const vxc_op_load *l) {
    vxc_step *step = l->step;
    const vxc_dtype dtype = vxc_op_vector_type(l);
    VXC_TRY(vxc_op_load_tensor(l, step->node.weights, dtype, &step->scale));
    VXC_TRY(vxc_op_load_tensor(l, step->node.bias, dtype, &step->bias));
    VXC_TRY(vxc_op_load_tensor(l, step->node.mean, dtype, &step->mean));
    return vxc_op_load_tensor(l, step->node.variance, dtype, &step->variance);
}

static vxc_norm norm_of(const vxc_step *step) {
    vxc_norm norm = VXC_NORM_INIT;
    norm.weight = vxc_if_present(&step->scale);
    norm.bias = vxc_if_present(&step->bias);
    norm.running_mean = vxc_if_present(&step->mean);
    norm.running_variance = vxc_if_present(&step->variance);
    norm.epsilon = step->node.epsilon;
    return norm;
}

static vxc_status check_variance(vxc_model *model, const vxc_node *node) {
    const vxc_model_tensor *variance = vxc_model_find(&model->tensors, node->variance);
    int64_t bad = -1;
    VXC_TRY(vxc_model_find_bad_value(model, &variance->values, -node->epsilon, &bad));
    VXC_REQUIRE(bad < 0, "element %" PRId64 " of variance \"%s\", plus epsilon, is not positive", bad,
                node->variance);
    return VXC_OK;
}

static vxc_op_fusion fuse_batch_norm(const vxc_node *node) {
    (void)node;
    return VXC_FUSED_AS_SCALE_BIAS;
}

/* Gives the scale and bias that do what adding `layer_bias`, which may be NULL, and then the norm do. */
static vxc_status load_affine(const vxc_op_load *l, const vxc_node *norm, const char *layer_bias,
                              vxc_tensor *scale, vxc_tensor *bias) {
    enum { SCALE, BIAS, LAYER_BIAS, MEAN, VARIANCE, PARTS };
    const char *names[PARTS] = {norm->weights, norm->bias, layer_bias, norm->mean, norm->variance};
    vxc_tensor parts[PARTS];
    double *v[PARTS];
    for (int part = 0; part < PARTS; part++) {
        VXC_TRY(vxc_op_read_doubles(l, names[part], norm->channels, part == SCALE, &parts[part]));
        v[part] = parts[part].data;
    }
    for (int64_t c = 0; c < norm->channels; c++) {
        v[SCALE][c] /= sqrt(v[VARIANCE][c] + norm->epsilon);
        v[BIAS][c] += (v[LAYER_BIAS][c] - v[MEAN][c]) * v[SCALE][c];
    }
    VXC_TRY(vxc_op_upload(l, &parts[SCALE], vxc_op_vector_type(l), scale));
    return vxc_op_upload(l, &parts[BIAS], vxc_op_vector_type(l), bias);
}

/* The fold becomes an fp32 scale and bias rather than part of the weights, which 16 bits might not hold. */
static vxc_status fold_batch_norm(const vxc_op_load *l, const vxc_node *norm) {
    return load_affine(l, norm, l->step->node.bias, &l->step->scale, &l->step->bias);
}

static bool link_batch_norm(const vxc_node *node, vxc_link *link) {
    (void)node;
    *link = (vxc_link){.kind = VXC_LINK_AFFINE, .is_constant = true};
    return true;
}

static vxc_status load_batch_norm_link(const vxc_op_load *l, const vxc_node *node, vxc_link *link) {
    return load_affine(l, node, NULL, &link->operand, &link->shift);
}

static vxc_status run_batch_norm(const vxc_op_run *r) {
    const vxc_norm norm = norm_of(r->step);
    return vxc_batch_norm_forward(r->ctx, r->set, &r->in, &norm, &r->out);
}

static vxc_status run_instance_norm(const vxc_op_run *r) {
    const vxc_norm norm = norm_of(r->step);
    return vxc_instance_norm_forward(r->ctx, r->rowmap, &r->in, &norm, &r->out);
}

static vxc_status check_group_norm(vxc_op_check *c) {
    VXC_REQUIRE(c->in->channels % c->node->groups == 0,
                "%" PRId64 " groups do not divide the %" PRId64 " channels", c->node->groups,
                c->in->channels);
    return check_measuring_norm(c);
}

static vxc_status run_group_norm(const vxc_op_run *r) {
    const vxc_norm norm = norm_of(r->step);
    return vxc_group_norm_forward(r->ctx, r->rowmap, r->step->node.groups, &r->in, &norm, &r->out);
}

static vxc_status run_layer_norm(const vxc_op_run *r) {
    const vxc_norm norm = norm_of(r->step);
    return vxc_layer_norm_forward(r->ctx, r->set, &r->in, &norm, &r->out);
}

const vxc_op_def vxc_norm_ops[] = {
    {
        .op = VXC_OP_BATCH_NORM,
        .name = "batch_norm",
        .since = 1,
        .keys = VXC_TAKES_WEIGHTS | VXC_TAKES_STATISTICS | VXC_TAKES_EPSILON,
        .check = check_norm,
        .check_values = check_variance,
        .fusion = fuse_batch_norm,
        .link = link_batch_norm,
        .load = load_norm,
        .fold = fold_batch_norm,
        .load_link = load_batch_norm_link,
        .run = run_batch_norm,
    },
    {
        .op = VXC_OP_INSTANCE_NORM,
        .name = "instance_norm",
        .since = 1,
        .keys = VXC_TAKES_WEIGHTS | VXC_TAKES_EPSILON,
        .needs = VXC_NEEDS_SET,
        .check = check_measuring_norm,
        .route = vxc_op_route_by_batch,
        .load = load_norm,
        .run = run_instance_norm,
    },
    {
        .op = VXC_OP_GROUP_NORM,
        .name = "group_norm",
        .since = 2,
        .keys = VXC_TAKES_GROUPS | VXC_TAKES_WEIGHTS | VXC_TAKES_EPSILON,
        .needs = VXC_NEEDS_SET,
        .check = check_group_norm,
        .route = vxc_op_route_by_batch,
        .load = load_norm,
        .run = run_group_norm,
    },
    {
        .op = VXC_OP_LAYER_NORM,
        .name = "layer_norm",
        .since = 2,
        .keys = VXC_TAKES_WEIGHTS | VXC_TAKES_EPSILON,
        .check = check_measuring_norm,
        .load = load_norm,
        .run = run_layer_norm,
    },
    {0},
};
