/* Plans of random graphs against the same graphs run step by step. Any wrong fusion, placement or lifetime
 * shows. */
#include "net/graphs.h"

enum { NODES = 24, GRAPHS = 40, BATCH = 3, NO_SET = 0 };

typedef struct known_value {
    const char *name;
    int stride; /* or NO_SET */
    int64_t channels;
} known_value;

typedef struct graph {
    vxc_model *model;
    known_value values[1 + NODES];
    int count;
    int generated;
} graph;

/* Mostly the latest, so that chains form; a value read twice must not be fused away. */
static known_value pick(const graph *g) {
    return g->values[random_int(0, 3) ? g->count - 1 : random_int(0, g->count - 1)];
}

/* Each of these gives a value with no name if the op does not fit what it picked. */

static known_value draw_window(graph *g, known_value in) {
    known_value target = g->values[random_int(0, g->count - 1)];
    vxc_node node = VXC_NODE_INIT(random_int(0, 3) ? VXC_OP_CONV : VXC_OP_POOL, NULL, in.name);
    known_value out = {NULL, in.stride,
                       node.op == VXC_OP_POOL ? in.channels : 4 * random_int(1, 3) + (random_int(0, 5) == 0)};
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(3, 1);
    if (in.stride == NO_SET) return out;
    if (random_int(0, 2) == 0) {
        shape = *(random_int(0, 1) ? CUBE(2, 2) : CUBE(3, 2));
        node.transposed = in.stride > 1 && random_int(0, 2);
        out.stride = node.transposed ? in.stride / 2 : in.stride * 2;
        if (node.transposed || random_int(0, 3) == 0) node.output = VXC_OUTPUT_REACHED;
    }
    if (target.stride == out.stride && random_int(0, 3))
        node.output = VXC_OUTPUT_TARGET, node.other = target.name;
    if (node.output == VXC_OUTPUT_REACHED && g->generated++ > 0) return out; /* capacities would multiply */
    if (in.channels % 2 == 0 && out.channels % 2 == 0 && random_int(0, 4) == 0) node.groups = 2;
    node.shape = &shape;
    node.reduction = random_int(0, 1) ? VXC_REDUCE_MAX : VXC_REDUCE_MEAN;
    out.name = add_random(g->model, node, out.channels);
    return out;
}

static known_value draw_combination(graph *g, known_value a) {
    known_value b = g->values[random_int(0, g->count - 1)];
    known_value out = {NULL, a.stride == NO_SET ? b.stride : a.stride, a.channels};
    if (b.stride != NO_SET && b.stride != out.stride) return out;
    vxc_combination how = random_int(0, 2) ? VXC_COMBINE_ADD : (vxc_combination)random_int(1, 3);
    if (a.channels != b.channels) how = VXC_COMBINE_CONCATENATE;
    if (how == VXC_COMBINE_CONCATENATE) out.channels += b.channels;
    bool swap = random_int(0, 1);
    if (out.channels <= 40)
        out.name = add_binary(g->model, how, swap ? b.name : a.name, swap ? a.name : b.name);
    return out;
}

static known_value draw_node(graph *g) {
    static const vxc_op ops[] = {
        VXC_OP_CONV,       VXC_OP_CONV,          VXC_OP_CONV,        VXC_OP_CONV,
        VXC_OP_COMBINE,    VXC_OP_COMBINE,       VXC_OP_COMBINE,     VXC_OP_COMBINE,
        VXC_OP_BATCH_NORM, VXC_OP_BATCH_NORM,    VXC_OP_ACTIVATION,  VXC_OP_ACTIVATION,
        VXC_OP_LINEAR,     VXC_OP_INSTANCE_NORM, VXC_OP_GLOBAL_POOL, VXC_OP_LAYER_NORM};
    known_value v = pick(g);
    vxc_node node = VXC_NODE_INIT(ops[random_int(0, COUNT(ops) - 1)], NULL, v.name);
    if (node.op == VXC_OP_CONV) return draw_window(g, v);
    if (node.op == VXC_OP_COMBINE) return draw_combination(g, v);
    if (v.stride == NO_SET && (node.op == VXC_OP_INSTANCE_NORM || node.op == VXC_OP_GLOBAL_POOL))
        return (known_value){0};
    node.activation = (vxc_activation)random_int(VXC_ACTIVATION_RELU, VXC_ACTIVATION_GELU);
    node.alpha = 0.2;
    if (node.op == VXC_OP_LINEAR) v.channels = 8;
    if (node.op == VXC_OP_GLOBAL_POOL) v.stride = NO_SET;
    v.name = add_random(g->model, node, v.channels);
    return v;
}

static void assert_per_voxel(const vxc_model *model, vxc_plan_options options, vxc_frame frame,
                             const stepwise *run) {
    options.per_voxel = 1;
    vxc_plan *plan = make_plan(model, &options);
    vxc_plan_info info = plan_info(plan);
    ck_assert_int_eq(info.out_rows, VXC_PER_VOXEL);
    frame.out = output(info.out_capacity, info.out_channels, VXC_F64);
    frame.voxels = output(info.out_capacity, 4, VXC_I32);
    OK(vxc_plan_run(plan, &frame));
    OK(vxc_plan_wait(plan, NULL));
    int64_t rows = stage_info(plan, info.out_stage).rows;
    step_value last = stepwise_value(run, NULL);
    assert_equal("the voxels", fetch_rows(frame.voxels, rows, 1), stepwise_voxels(run, last));
    assert_near_largest("their rows", fetch_rows(frame.out, rows, 1), fetch(last.features), 1e-10);
}

TEST_EACH(equal_the_steps, ON_BOTH, GRAPHS, text("seed_%d", item + 1)) {
    seed_random((uint64_t)item + 1);
    graph g = {new_graph(), {{"input", 1, 4}}, 1, 0};
    while (g.count <= NODES) {
        known_value drawn = draw_node(&g);
        if (drawn.name) g.values[g.count++] = drawn;
    }
    matrix points = random_points(300, 9), batch = zeros(points.rows, 1);
    for (int64_t i = 0; i < points.rows; i++) batch.values[i] = 2 * random_int(0, 1); /* item 1 stays empty */
    stepwise run = run_stepwise(g.model, points, points, batch, BATCH, VXC_F64);
    matrix expected = stepwise_output(&run);

    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(points.rows + 50);
    options.batch_size = BATCH;
    options.dtype = VXC_F64;
    vxc_plan *plan = make_plan(g.model, &options);
    vxc_frame frame = frame_of(input(points, VXC_F32), output(expected.rows, expected.cols, VXC_F64));
    frame.batch = input(batch, VXC_I32);
    OK(vxc_plan_capture(plan, &frame));
    OK(vxc_plan_replay(plan, points.rows));
    OK(vxc_plan_wait(plan, NULL));
    assert_near_largest("the output", fetch(frame.out), expected, 1e-10);
    if (g.values[NODES].stride != NO_SET) assert_per_voxel(g.model, options, frame, &run);
}
