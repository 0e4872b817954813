/* Plans of random graphs against the same graphs run step by step. Any wrong fusion, placement or lifetime
 * shows. */
#include "net/graphs.h"
#include "net/plan/plan.h"

enum { NODES = 24, GRAPHS = 120, BATCH = 3, ON_ITEMS = 0, ON_POINTS = -1 };

typedef struct known_value {
    const char *name;
    int stride; /* or ON_ITEMS or ON_POINTS */
    int64_t channels;
} known_value;

typedef struct graph {
    vxc_model *model;
    known_value values[1 + NODES];
    int count;
    int generated;
    bool has_later_ops; /* those of format version 2 */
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
    if (in.stride <= 0) return out;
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
    known_value out = {NULL, a.stride == ON_ITEMS ? b.stride : a.stride, a.channels};
    if (b.stride != ON_ITEMS && b.stride != out.stride) return out;
    vxc_combination how = random_int(0, 2) ? VXC_COMBINE_ADD : (vxc_combination)random_int(1, 3);
    if (a.channels != b.channels) how = VXC_COMBINE_CONCATENATE;
    if (how == VXC_COMBINE_CONCATENATE) out.channels += b.channels;
    bool swap = random_int(0, 1);
    if (out.channels <= 40)
        out.name = add_binary(g->model, how, swap ? b.name : a.name, swap ? a.name : b.name);
    return out;
}

/* These keep the values small, and have no step that a last bit could cross. */
static known_value draw_function(graph *g, known_value a) {
    static const vxc_function functions[] = {
        VXC_FUNCTION_TANH,     VXC_FUNCTION_ABS,     VXC_FUNCTION_SIN,      VXC_FUNCTION_SOFTPLUS,
        VXC_FUNCTION_SUBTRACT, VXC_FUNCTION_MINIMUM, VXC_FUNCTION_SUBTRACT, VXC_FUNCTION_MULTIPLY,
        VXC_FUNCTION_MEAN,     VXC_FUNCTION_SOFTMAX};
    const known_value b = g->values[random_int(0, g->count - 1)];
    const vxc_function function = functions[random_int(0, COUNT(functions) - 1)];
    if (vxc_kind_of(function) != VXC_BINARY)
        return (known_value){add_function(g->model, function, a.name, NULL), a.stride,
                             function == VXC_FUNCTION_MEAN ? 1 : a.channels};
    const bool fits = (b.stride == a.stride || b.stride == ON_ITEMS) &&
                      (a.channels == b.channels || a.channels == 1 || b.channels == 1);
    const bool swap = fits && b.stride == a.stride && random_int(0, 1);
    vxc_node node = VXC_NODE_INIT(VXC_OP_ELEMENTWISE, NULL, swap ? b.name : a.name);
    node.function = function;
    node.reversed = random_int(0, 1);
    node.other = swap ? a.name : b.name;
    a.name = add_random(g->model, node, fits ? 0 : random_int(0, 1) ? a.channels : 1);
    if (fits && b.channels > a.channels) a.channels = b.channels;
    return a;
}

static known_value draw_move(graph *g, known_value in) {
    const known_value other = g->values[random_int(0, g->count - 1)];
    const int choice = random_int(0, 3);
    vxc_model *m = g->model;
    if (in.stride == ON_ITEMS) return (known_value){add_unary(m, VXC_OP_POINTS, "input"), ON_POINTS, 4};
    if (in.stride == ON_POINTS && other.stride > 0)
        return (known_value){add_with_other(m, VXC_OP_VOXELIZE, in.name, other.name, 0), other.stride,
                             in.channels};
    if (in.stride == ON_POINTS) return (known_value){add_unary(m, VXC_OP_SPLAT, in.name), 1, in.channels};
    if (choice == 0 && other.stride > 0)
        return (known_value){add_with_other(m, VXC_OP_INTERPOLATE, in.name, other.name, 0), other.stride,
                             in.channels};
    if (choice <= 1)
        return (known_value){add_unary(m, choice ? VXC_OP_SLICE : VXC_OP_INTERPOLATE, in.name), ON_POINTS,
                             in.channels};
    /* The first node is a channel of the input, which no rounding can reorder. */
    in.name = in.stride == 1
                  ? add_with_other(m, VXC_OP_PRUNE, in.name, g->values[1].name, choice == 2 ? 0 : 90)
                  : NULL;
    return in;
}

static known_value draw_node(graph *g) {
    static const vxc_op ops[] = {
        VXC_OP_CONV,       VXC_OP_CONV,          VXC_OP_CONV,        VXC_OP_CONV,
        VXC_OP_COMBINE,    VXC_OP_COMBINE,       VXC_OP_COMBINE,     VXC_OP_COMBINE,
        VXC_OP_BATCH_NORM, VXC_OP_BATCH_NORM,    VXC_OP_ACTIVATION,  VXC_OP_ACTIVATION,
        VXC_OP_LINEAR,     VXC_OP_INSTANCE_NORM, VXC_OP_GLOBAL_POOL, VXC_OP_LAYER_NORM};
    known_value v = pick(g);
    if (g->has_later_ops && g->count == 1) return (known_value){add_channel(g->model, "input", 3), 1, 1};
    if (g->has_later_ops && random_int(0, 1)) return random_int(0, 2) ? draw_function(g, v) : draw_move(g, v);
    vxc_node node = VXC_NODE_INIT(ops[random_int(0, COUNT(ops) - 1)], NULL, v.name);
    if (node.op == VXC_OP_CONV) return draw_window(g, v);
    if (node.op == VXC_OP_COMBINE) return draw_combination(g, v);
    if (node.op == VXC_OP_INSTANCE_NORM ? v.stride <= 0
                                        : node.op == VXC_OP_GLOBAL_POOL && v.stride == ON_ITEMS)
        return (known_value){0};
    node.activation = (vxc_activation)random_int(VXC_ACTIVATION_RELU, VXC_ACTIVATION_GELU);
    node.alpha = 0.2;
    if (node.op == VXC_OP_LINEAR) v.channels = 8;
    if (node.op == VXC_OP_GLOBAL_POOL) v.stride = ON_ITEMS;
    v.name = add_random(g->model, node, v.channels);
    return v;
}

static void add_outputs(const graph *g) {
    for (int i = 0; i < g->count; i++) {
        const known_value v = g->values[i];
        if (i < NODES && random_int(0, 7)) continue;
        const bool per_voxel = v.stride > 0 && random_int(0, 1);
        add_output(g->model, v.name,
                   v.stride == ON_ITEMS ? VXC_PER_BATCH_ITEM
                   : per_voxel          ? VXC_PER_VOXEL
                                        : VXC_PER_POINT);
    }
}

/* Only a GPU's plans have waves. This lays a plan out again with them, so that the CPU checks their order
 * too. */
static vxc_plan *plan_in_waves(const vxc_model *model, const vxc_plan_options *options) {
    vxc_plan *plan = NULL;
    OK(vxc_plan_create(fx.ctx, model, options, &plan));
    defer(release_plan, plan);
    vxc_plan_waves(&plan->program, options->dtype);
    OK(vxc_plan_lay_out(plan));
    OK(vxc_plan_bind(plan, NULL, 0));
    return plan;
}

static graph draw_graph(int item) {
    seed_random((uint64_t)item + 1);
    graph g = {new_graph(), {{"input", 1, 4}}, 1, 0, item >= 40};
    while (g.count <= NODES) {
        known_value drawn = draw_node(&g);
        if (drawn.name) g.values[g.count++] = drawn;
    }
    return g;
}

/* A strip of points loses both its ends, which no row notices that is further from them than its reach. */
TEST(rows_depend_on_no_point_beyond_their_reach, ON_CPU) {
    enum { POINTS = 200, LENGTH = 90, FROM = 13, TO = 77 };
    int64_t compared = 0, changed = 0;
    for (int seed = 0; seed < GRAPHS; seed++) {
        const size_t mark = scope_mark();
        const graph g = draw_graph(seed);
        const matrix all = random_points(POINTS, 2), fewer = zeros(POINTS, all.cols);
        for (int64_t i = 0; i < POINTS * all.cols; i++) {
            const bool is_x = i % all.cols == 0;
            if (is_x) all.values[i] = random_int(0, 4 * LENGTH) / 4.0;
            fewer.values[i] = is_x && (all.values[i] < FROM || all.values[i] >= TO) ? NAN : all.values[i];
        }
        const stepwise runs[] = {run_stepwise(g.model, all, all, zeros(POINTS, 0), 1, VXC_F64),
                                 run_stepwise(g.model, fewer, all, zeros(POINTS, 0), 1, VXC_F64)};
        for (const known_value *v = g.values; v < g.values + g.count; v++) {
            vxc_model_output out = {.struct_size = sizeof out};
            add_output(g.model, v->name, v->stride == ON_ITEMS ? VXC_PER_BATCH_ITEM : VXC_PER_POINT);
            OK(vxc_model_get_output(g.model, v - g.values, &out));
            ck_assert(out.global || v->stride != ON_ITEMS);
            if (out.global) continue;
            const matrix whole = stepwise_rows(&runs[0], stepwise_value(&runs[0], v->name)),
                         cut = stepwise_rows(&runs[1], stepwise_value(&runs[1], v->name));
            for (int64_t i = 0; i < POINTS; i++) {
                const double x = floor(row_of(fewer, i)[0]);
                bool same = true;
                for (int64_t c = 0; c < whole.cols; c++)
                    same &= !(fabs(row_of(whole, i)[c] - row_of(cut, i)[c]) >
                              1e-9 * (1 + fabs(row_of(whole, i)[c])));
                const bool beyond = x - out.reach[0] >= FROM && x + out.reach[0] < TO;
                ck_assert_msg(same || !beyond, "seed %d: %s changes at x = %g, with a reach of %g", seed + 1,
                              v->name, x, out.reach[0]);
                compared += beyond, changed += !same && !isnan(x);
            }
        }
        unwind(mark);
    }
    ck_assert(compared > 10000 && changed > 1000);
}

TEST_EACH(equal_the_steps, ON_BOTH, GRAPHS, text("seed_%d", item + 1)) {
    const graph g = draw_graph(item);
    if (g.has_later_ops) add_outputs(&g);
    matrix points = random_points(300, 9), batch = zeros(points.rows, 1);
    for (int64_t i = 0; i < points.rows; i++) batch.values[i] = 2 * random_int(0, 1); /* item 1 stays empty */
    row_of(points, 7)[0] = NAN;
    stepwise run = run_stepwise(g.model, points, points, batch, BATCH, VXC_F64);

    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(points.rows + 50);
    options.batch_size = BATCH;
    options.dtype = VXC_F64;
    for (; options.per_voxel < 2; options.per_voxel++) {
        vxc_plan *plan = (options.per_voxel ? plan_in_waves : make_plan)(g.model, &options);
        vxc_frame frame = with_every_output(plan, frame_of(input(points, VXC_F32), NULL), points.rows);
        frame.batch = input(batch, VXC_I32);
        OK(options.per_voxel ? vxc_plan_run(plan, &frame) : vxc_plan_capture(plan, &frame));
        if (!options.per_voxel) OK(vxc_plan_replay(plan, points.rows));
        OK(vxc_plan_wait(plan, NULL));
        assert_every_output(plan, &frame, &run);
    }
}
