/* Building, reading, saving and loading models. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sequences/network.h"

enum { MOST_GROWTH = 8, WIDEST = 40 };

static const char **name_field(vxc_node *node, parameter which) {
    const char **fields[] = {node->op == VXC_OP_ELEMENTWISE ? &node->constant : &node->weights, &node->bias,
                             &node->mean, &node->variance};
    return fields[which];
}

static bool takes_rows(vxc_op op, int set) {
    switch (op) {
    case VXC_OP_CONV:
    case VXC_OP_POOL:
    case VXC_OP_INSTANCE_NORM:
    case VXC_OP_GROUP_NORM:
    case VXC_OP_PRUNE:
    case VXC_OP_SLICE:
    case VXC_OP_INTERPOLATE: return set >= 0;
    case VXC_OP_VOXELIZE:
    case VXC_OP_SPLAT: return set == PER_POINT;
    case VXC_OP_GLOBAL_POOL: return set != PER_BATCH_ITEM;
    default: return true;
    }
}

static bool same_stride(const known_node *a, const known_node *b) {
    return !memcmp(a->stride, b->stride, sizeof a->stride);
}

static void move_to(known_node *known, const known_node *target) {
    known->set = target->set;
    known->growth = target->growth;
    memcpy(known->stride, target->stride, sizeof known->stride);
}

static bool is_operand_for(const known_node *other, const known_node *rows) {
    if (other->set == PER_BATCH_ITEM) return true;
    return other->set >= 0 ? rows->set >= 0 && same_stride(other, rows) : rows->set == PER_POINT;
}

/* Each says whether the node is valid. */

static bool draw_with_points(const live_model *model, known_node *known) {
    const vxc_op op = known->node.op;
    const known_node *other = &model->nodes[known->other];
    if (op == VXC_OP_VOXELIZE || (op == VXC_OP_INTERPOLATE && one_in(2))) {
        move_to(known, other);
        return other->set >= 0;
    }
    known->node.other = NULL;
    move_to(known, model->nodes);
    known->set = op == VXC_OP_SPLAT ? model->node_count + 1 : PER_POINT;
    if (op == VXC_OP_SPLAT) known->growth <<= model->space.dims;
    return op != VXC_OP_POINTS || !known->input;
}

static bool draw_window(const live_model *model, known_node *known, int64_t *volume) {
    int dims = model->space.dims, index = model->node_count + 1;
    vxc_node *node = &known->node;
    bool reaches = one_in(3), moves = false, valid = true;
    node->transposed = one_in(3);
    reaches |= node->transposed && one_in(2);
    known->shape =
        draw_shape(dims, known->stride, reaches ? MOST_GROWTH / known->growth : 27, node->transposed);
    vxc_kernel_shape window = node->op == VXC_OP_POOL ? pooling_window(known->shape, dims) : known->shape;
    *volume = oracle_offsets(&window, dims).rows;
    for (int axis = 0; axis < dims; axis++) {
        int32_t by = window.stride[axis], *stride = &known->stride[axis];
        valid = valid && !(node->transposed && *stride % by);
        *stride = node->transposed ? *stride / by : *stride * by;
        moves = moves || by > 1;
    }
    const known_node *target = &model->nodes[known->other];
    if (reaches) {
        node->output = VXC_OUTPUT_REACHED;
        known->growth *= *volume;
        known->set = index;
    } else if (node->transposed || (target->set >= 0 && same_stride(known, target))) {
        node->output = VXC_OUTPUT_TARGET;
        known->growth = target->growth;
        known->set = target->set;
        valid = valid && target->set >= 0 && same_stride(known, target);
    } else if (moves) {
        known->set = index;
    }
    return valid;
}

static bool draw_combination(const live_model *model, known_node *known) {
    const known_node *in = &model->nodes[known->input], *other = &model->nodes[known->other];
    vxc_node *node = &known->node;
    bool on_sets = in->set >= 0 && other->set >= 0, equal = node->channels == other->node.channels;
    node->combination = equal || one_in(4) ? random_int(0, VXC_COMBINE_CONCATENATE) : VXC_COMBINE_CONCATENATE;
    if (node->combination == VXC_COMBINE_CONCATENATE) node->channels += other->node.channels;
    if (in->set == PER_BATCH_ITEM) {
        move_to(known, other);
    } else if (on_sets && in->set != other->set) {
        known->set = model->node_count + 1;
        known->growth += other->growth;
    }
    return (equal || node->combination == VXC_COMBINE_CONCATENATE) && is_operand_for(other, known);
}

/* Multiples of 1/128, times a power of two, in [-limit, limit]. */
static matrix draw_parameter(int64_t rows, int64_t cols, double limit) {
    matrix values = zeros(rows, cols);
    double unit = exp2(ceil(log2(limit))) / 128;
    for (int64_t i = 0; i < rows * cols; i++) values.values[i] = random_int(-128, 128) * unit;
    return values;
}

static void draw_parameters(known_node *known, int64_t volume) {
    vxc_node *node = &known->node;
    int64_t cin = node->channels;
    bool is_layer = node->op == VXC_OP_CONV || node->op == VXC_OP_LINEAR;
    if (node->op == VXC_OP_ELEMENTWISE && node->function != VXC_FUNCTION_ABS)
        known->parameters[WEIGHTS] = draw_parameter(1, one_in(2) ? cin : 1, 1);
    const bool is_norm = node->op == VXC_OP_BATCH_NORM || node->op == VXC_OP_INSTANCE_NORM ||
                         node->op == VXC_OP_GROUP_NORM || node->op == VXC_OP_LAYER_NORM;
    if (!is_layer && !is_norm) return;
    if (node->op == VXC_OP_GROUP_NORM && cin % 2 == 0) node->groups = 2;
    if (is_layer && !one_in(3)) node->channels = 1 + draw_width(WIDEST / 2);
    if (node->op == VXC_OP_CONV && node->channels == cin && one_in(2))
        node->groups = cin % 2 || one_in(2) ? cin : 2;
    int64_t terms = is_layer ? volume * cin / node->groups : 1;
    if (is_layer || !one_in(4))
        known->parameters[WEIGHTS] = draw_parameter(terms, node->channels, 1 / sqrt((double)terms));
    if (one_in(2)) known->parameters[BIAS] = draw_parameter(1, node->channels, 1);
    if (node->op != VXC_OP_BATCH_NORM) return;
    known->parameters[MEAN] = draw_parameter(1, cin, 1);
    known->parameters[VARIANCE] = estimate_of(draw_parameter(1, cin, 2)).scale;
}

static vxc_op draw_op(const known_node *last) {
    if (last->set == PER_POINT && one_in(2)) return ONE_OF(vxc_op, VXC_OP_VOXELIZE, VXC_OP_SPLAT);
    return ONE_OF(vxc_op, VXC_OP_CONV, VXC_OP_CONV, VXC_OP_CONV, VXC_OP_BATCH_NORM, VXC_OP_ACTIVATION,
                  VXC_OP_COMBINE, VXC_OP_COMBINE, VXC_OP_POOL, VXC_OP_LINEAR, VXC_OP_ELEMENTWISE,
                  VXC_OP_NARROW, random_int(0, VXC_OP_COMBINE), random_int(VXC_OP_GROUP_NORM, VXC_OP_SPLAT),
                  random_int(VXC_OP_PRUNE, VXC_OP_SPLAT), random_int(VXC_OP_PRUNE, VXC_OP_SPLAT));
}

static void draw_function(vxc_node *node) {
    node->function = ONE_OF(vxc_function, VXC_FUNCTION_ABS, VXC_FUNCTION_MINIMUM, VXC_FUNCTION_MAXIMUM);
    if (node->op != VXC_OP_ALONG_CHANNELS) return;
    node->alpha = 2;
    node->function = one_in(3) ? ONE_OF(vxc_function, VXC_FUNCTION_SOFTMAX, VXC_FUNCTION_LOG_SOFTMAX)
                               : (vxc_function)random_int(VXC_FUNCTION_SUM, VXC_FUNCTION_NORM);
    if (node->function <= VXC_FUNCTION_NORM) node->channels = 1;
}

/* With `for_scores`, a narrowing keeps one channel, and an activation is a ReLU. */
static bool draw_node(const live_model *model, vxc_op op, int input, bool for_scores, known_node *known) {
    const int last = model->node_count;
    const known_node *in = &model->nodes[input];
    *known = (known_node){.node = VXC_NODE_INIT(op, text("n%d", last + 1), in->node.name),
                          .input = input,
                          .other = op == VXC_OP_PRUNE ? last : random_int(0, last),
                          .set = in->set,
                          .growth = in->growth};
    memcpy(known->stride, in->stride, sizeof known->stride);
    vxc_node *node = &known->node;
    node->other = model->nodes[known->other].node.name;
    node->channels = in->node.channels;
    node->activation = for_scores || one_in(2) ? VXC_ACTIVATION_RELU : random_int(0, VXC_ACTIVATION_SIGMOID);
    node->reduction = random_int(0, VXC_REDUCE_MAX);
    node->alpha = node->epsilon = 0.25;
    node->start = random_int(0, (int32_t)node->channels - 1);
    node->length = for_scores ? 1 : random_int(1, (int32_t)(node->channels - node->start));
    if (op == VXC_OP_NARROW) node->channels = node->length;
    draw_function(node);
    known->is_exact = in->is_exact && (op == VXC_OP_NARROW || (op == VXC_OP_ACTIVATION && for_scores));
    int64_t volume = 1;
    bool valid = takes_rows(op, in->set);
    if (op >= VXC_OP_POINTS) valid &= draw_with_points(model, known);
    if (op == VXC_OP_PRUNE) {
        node->k = one_in(2) ? 0 : ONE_OF(int64_t, 1, 3, 40);
        valid &= is_operand_for(&model->nodes[last], in);
        known->set = last + 1;
    }
    if (op == VXC_OP_CONV || op == VXC_OP_POOL) valid &= draw_window(model, known, &volume);
    if (op == VXC_OP_COMBINE) valid &= draw_combination(model, known);
    if (op == VXC_OP_GLOBAL_POOL) known->set = PER_BATCH_ITEM;
    draw_parameters(known, volume);
    return valid;
}

static bool add_tensor(live_model *model, matrix values, const char **name) {
    begin_call(NULL);
    vxc_dtype dtype = draw_float_type();
    size_t size = vxc_dtype_size(dtype);
    vxc_tensor view = {NULL, values.rows, values.cols, values.cols + ONE_OF(int, 0, 0, 3), dtype};
    char *data = view.data = scratch((size_t)(view.rows * view.stride) * size);
    for (int64_t r = 0; r < view.rows; r++)
        for (int64_t c = 0; c < view.channels; c++)
            encode(row_of(values, r)[c], dtype, data + (size_t)(r * view.stride + c) * size);
    if (spoil("not finite")) encode(ONE_OF(double, NAN, INFINITY), dtype, data);
    if (spoil("no elements")) *(one_in(2) ? &view.rows : &view.channels) = 0;
    if (spoil("bad data")) view.data = one_in(2) ? NULL : data + 1;
    *name = text("t%d", ++model->tensor_count);
    return CALL(vxc_model_add_tensor, live_argument(model),
                spoil("no name") ? ONE_OF(const char *, NULL, "") : *name, required(&view));
}

static void add_node_of(live_model *model, vxc_op op, int input, bool for_scores) {
    known_node *known = &model->nodes[model->node_count + 1];
    if (model->node_count == MOST_NODES || model->has_named_output) return;
    keep_scratch();
    bool valid = draw_node(model, op, input, for_scores, known);
    if (known->growth > MOST_GROWTH || known->node.channels > WIDEST || (!valid && !one_in(4))) return;
    for (parameter which = 0; which < PARAMETERS; which++)
        if (known->parameters[which].rows)
            valid &= add_tensor(model, known->parameters[which], name_field(&known->node, which));
    begin_call(NULL);
    if (!valid) refuse(STATUS(INVALID));
    vxc_node node = known->node;
    say("%s=%s(%s,%s) channels=%" PRId64, node.name, vxc_op_name(node.op), node.input, node.other,
        node.channels);
    if (node.op == VXC_OP_CONV || node.op == VXC_OP_POOL) {
        say("transposed=%d output=%d groups=%" PRId64, node.transposed, node.output, node.groups);
        node.shape = shape_argument(&known->shape, model->space.dims);
    }
    if (spoil("a name that is taken")) node.name = node.input;
    if (spoil("no such input")) node.input = ONE_OF(const char *, NULL, "absent");
    if (CALL(vxc_model_add_node, live_argument(model), required_sized(&node))) model->node_count++;
}

/* Pruning takes its scores from a channel of the input, half of which a ReLU makes 0. */
static void add_node(live_model *model) {
    const int last = model->node_count;
    const vxc_op op = draw_op(&model->nodes[last]);
    const int input = op == VXC_OP_POINTS && !one_in(10) ? 0 : one_in(4) ? random_int(0, last) : last;
    if (op == VXC_OP_PRUNE) {
        add_node_of(model, VXC_OP_NARROW, 0, true);
        add_node_of(model, VXC_OP_ACTIVATION, model->node_count, true);
        const known_node *scores = &model->nodes[model->node_count];
        if (!scores->is_exact || scores->node.channels != 1) return;
    }
    add_node_of(model, op, input, false);
}

static vxc_output_rows usual_rows(const live_model *model) {
    return model->nodes[model->node_count].set == PER_BATCH_ITEM ? VXC_PER_BATCH_ITEM : VXC_PER_POINT;
}

static void name_output(live_model *model) {
    if (!model || !model->node_count) return;
    begin_call(NULL);
    vxc_model_output output =
        VXC_MODEL_OUTPUT_INIT("output", model->nodes[model->node_count].node.name, usual_rows(model));
    if (model->has_named_output) refuse(STATUS(INVALID));
    if (spoil("other rows")) output.rows = output.rows == VXC_PER_POINT ? VXC_PER_BATCH_ITEM : VXC_PER_VOXEL;
    if (spoil("no such node")) output.node = ONE_OF(const char *, NULL, "absent");
    if (CALL(vxc_model_add_output, live_argument(model), required_sized(&output)))
        model->has_named_output = true;
}

void make_model_step(void) {
    static const char *const names[] = {"x", "y", "z", "one", "intensity"};
    live_model *model = scratch(sizeof *model);
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    begin_call(NULL);
    input.dims = model->space.dims = ONE_OF(int, 3, 3, 3, 2, 1, 4);
    if (one_in(8)) model->space.centre[0] = ONE_OF(double, INT32_MAX - 20, INT32_MIN);
    model->grid = draw_grid(&model->space);
    input.grid = &model->grid;
    input.reduction = model->reduction = enumerator("reduction", random_int(0, VXC_REDUCE_MAX));
    input.feature_count = random_int(1, COUNT(names));
    input.features = required((void *)names);
    model->nodes[0] = (known_node){
        .node = VXC_NODE_INIT(VXC_OP_CONV, "input", NULL), .stride = VXC_EVERY_AXIS(1), .growth = 1};
    model->nodes[0].node.channels = input.feature_count;
    model->nodes[0].is_exact = model->reduction == VXC_REDUCE_FIRST || model->reduction == VXC_REDUCE_MAX;
    if (spoil("no features")) input.feature_count = 0;
    if (spoil("bad dims")) input.dims = ONE_OF(int32_t, 0, VXC_MAX_DIMS + 1);
    say("dims=%d features=%" PRId64, input.dims, input.feature_count);
    vxc_model *handle = NULL;
    if (!CALL(vxc_model_create, required_sized(&input), made(&handle))) return;
    add_live(model, MODEL, handle);
    for (int nodes = random_int(0, 8); nodes > 0; nodes--) add_node(model);
    if (one_in(2)) name_output(model);
}

static void extend_a_model(void) {
    live_model *model = pick_live(MODEL);
    if (model) (one_in(3) ? name_output : add_node)(model);
}

static void read_node(const live_model *model) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
    int index = one_in(10) ? -1 : random_int(0, model->node_count);
    if (index < 0 || index == model->node_count) refuse(STATUS(INVALID));
    if (!CALL(vxc_model_get_node, live_argument(model), index, required_sized(&node))) return;
    const known_node *known = &model->nodes[1 + index];
    CHECK(node.op == known->node.op && !strcmp(node.name, known->node.name) &&
          !strcmp(node.input, known->node.input));
    CHECK_EQUAL(node.channels, known->node.channels);
    matrix weights = known->parameters[WEIGHTS], got = zeros(weights.rows, weights.cols);
    vxc_tensor view;
    begin_call(NULL);
    if (!weights.rows) refuse(STATUS(INVALID));
    if (!CALL(vxc_model_get_tensor, live_argument(model),
              weights.rows ? *name_field(&node, WEIGHTS) : "absent", required(&view)))
        return;
    CHECK(view.rows == got.rows && view.channels == got.cols);
    for (int64_t i = 0; i < got.rows * got.cols; i++)
        got.values[i] = decode((char *)view.data + (size_t)i * vxc_dtype_size(view.dtype), view.dtype);
    compare_with("values", got, (estimate){.value = weights}, 0, 0);
}

static void read_output(const live_model *model) {
    vxc_model_output output = {.struct_size = sizeof output};
    int64_t count = 0, index = one_in(10) ? ONE_OF(int64_t, -1, 1) : 0;
    CALL_FOR(count, vxc_model_output_count, model->base.handle);
    CHECK_EQUAL(count, model->node_count > 0);
    begin_call(NULL);
    if (index || !count) refuse(STATUS(INVALID));
    if (CALL(vxc_model_get_output, live_argument(model), index, required_sized(&output)))
        CHECK(output.rows == usual_rows(model) &&
              output.channels == model->nodes[model->node_count].node.channels);
}

static void read_a_model(void) {
    const live_model *model = pick_live(MODEL);
    if (!model) return;
    begin_call(NULL);
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    int64_t count = 0;
    if (one_in(2)) {
        (one_in(3) ? read_output : read_node)(model);
    } else if (one_in(2)) {
        CALL_FOR(count, vxc_model_node_count, model->base.handle);
        CHECK_EQUAL(count, model->node_count);
    } else if (CALL(vxc_model_get_input, live_argument(model), required_sized(&input))) {
        CHECK(input.dims == model->space.dims && input.reduction == model->reduction);
        CHECK(input.grid->size[0] == model->grid.size[0] && input.grid->upper[0] == model->grid.upper[0]);
    }
}

static void remove_file(void *path) { (void)unlink(path); }

static void save_and_load(void) {
    const live_model *model = pick_live(MODEL);
    if (!model) return;
    const char *folder = getenv("TMPDIR");
    const char *path = text("%s/voxconv_sequences_%d.safetensors", folder ? folder : "/tmp", (int)gettid());
    const char *nowhere = text("%s/absent", path);
    live_model *copy = scratch(sizeof *copy);
    defer(remove_file, (void *)path);
    begin_call(NULL);
    if (!model->node_count) refuse(STATUS(INVALID));
    bool saved = CALL(vxc_model_save, live_argument(model),
                      required((void *)(spoil_as(STATUS(IO), "no folder") ? nowhere : path)));
    begin_call(NULL);
    if (!saved) refuse(STATUS(IO));
    vxc_model *handle = NULL;
    *copy = *model;
    if (CALL(vxc_model_load, required((void *)path), made(&handle))) add_live(copy, MODEL, handle);
    drop(path);
}

const step model_steps[] = {
    {make_model_step, 2}, {extend_a_model, 2}, {read_a_model, 6}, {save_and_load, 1}, {NULL, 0}};
