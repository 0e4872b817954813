/* Turns a model's nodes into steps: finds each node's set and map, fuses epilogues, and places the results.
 */
#include <stdlib.h>
#include <string.h>

#include "net/program.h"

/* Entry 0 is the input, and entry i + 1 node i. */
typedef struct entry {
    vxc_node node;
    vxc_value value;
    int32_t in, other; /* entries; `other` only if the node reads its features */
    int32_t map, other_map;
    int32_t readers, last_reader;
    int32_t layer;    /* the convolution or linear layer whose fused chain ends here */
    bool absorbed;    /* a later entry's step computes this one */
    int32_t residual; /* this and the next are a layer's */
    vxc_fusion fused;
    bool placed_by[2]; /* in a concatenation, whether each operand is computed in place */
} entry;

typedef struct compiler {
    vxc_program *program;
    entry *entries;
    int32_t count;
} compiler;

/* The model has checked that the name is there. */
static int32_t entry_named(const compiler *c, int32_t before, const char *name) {
    int32_t i = before - 1;
    while (i > 0 && strcmp(c->entries[i].node.name, name) != 0) i--;
    return i;
}

static vxc_status intern(compiler *c, const entry *e, vxc_resource_kind kind, int32_t from, int32_t to,
                         const vxc_kernel_shape *shape, int32_t *index) {
    vxc_resource wanted = {.kind = kind, .from = from, .to = to};
    if (shape) wanted.shape = *shape;
    return vxc_intern_resource(c->program, wanted, e->node.name, index);
}

static vxc_status find_strided_set(compiler *c, entry *e, int32_t in) {
    vxc_kernel_shape stride = VXC_KERNEL_SHAPE_INIT(1, 1);
    bool moves = false;
    for (int a = 0; a < c->program->dims; a++) moves |= (stride.stride[a] = e->node.shape->stride[a]) > 1;
    e->value.set = in;
    return moves ? intern(c, e, VXC_SET_STRIDED, in, VXC_NONE, &stride, &e->value.set) : VXC_OK;
}

static vxc_status route_window(compiler *c, int32_t index) {
    entry *e = &c->entries[index];
    const vxc_node *node = &e->node;
    int32_t in = c->entries[e->in].value.set;
    vxc_kernel_shape shape = *node->shape;
    if (node->op == VXC_OP_POOL) VXC_TRY(vxc_pool_window(&shape, c->program->dims));
    if (node->output == VXC_OUTPUT_TARGET)
        e->value.set = c->entries[entry_named(c, index, node->other)].value.set;
    else if (node->output == VXC_OUTPUT_STRIDED)
        VXC_TRY(find_strided_set(c, e, in));
    else
        VXC_TRY(intern(c, e, node->transposed ? VXC_SET_GENERATED : VXC_SET_EXPANDED, in, VXC_NONE, &shape,
                       &e->value.set));
    return intern(c, e, node->transposed ? VXC_MAP_TRANSPOSED : VXC_MAP_FORWARD, in, e->value.set, &shape,
                  &e->map);
}

static vxc_status route_operand(compiler *c, const entry *e, int32_t set, int32_t *map) {
    if (set == e->value.set) return VXC_OK;
    return intern(c, e, set == VXC_NONE ? VXC_ROWS_BY_BATCH : VXC_ROWS_BY_MATCH, e->value.set, set, NULL,
                  map);
}

static vxc_status route_combination(compiler *c, entry *e) {
    int32_t a = c->entries[e->in].value.set;
    int32_t b = c->entries[e->other].value.set;
    e->value.set = a == VXC_NONE ? b : a;
    if (a != b && a != VXC_NONE && b != VXC_NONE)
        VXC_TRY(intern(c, e, VXC_SET_UNION, a, b, NULL, &e->value.set));
    VXC_TRY(route_operand(c, e, a, &e->map));
    return route_operand(c, e, b, &e->other_map);
}

static void note_reader(compiler *c, int32_t read, int32_t reader) {
    c->entries[read].readers++;
    c->entries[read].last_reader = reader;
}

static vxc_status read_node(compiler *c, const vxc_model *model, int32_t index) {
    entry *e = &c->entries[index];
    VXC_TRY(vxc_model_get_node(model, index - 1, &e->node));
    e->in = entry_named(c, index, e->node.input);
    e->value.set = c->entries[e->in].value.set;
    e->value.channels = e->node.channels;
    note_reader(c, e->in, index);
    switch (e->node.op) {
    case VXC_OP_CONV:
    case VXC_OP_POOL: return route_window(c, index);
    case VXC_OP_COMBINE:
        e->other = entry_named(c, index, e->node.other);
        note_reader(c, e->other, index);
        return route_combination(c, e);
    case VXC_OP_GLOBAL_POOL:
        e->value.set = VXC_NONE;
        return intern(c, e, VXC_ROWS_BY_BATCH, c->entries[e->in].value.set, VXC_NONE, NULL, &e->map);
    case VXC_OP_INSTANCE_NORM: return intern(c, e, VXC_ROWS_BY_BATCH, e->value.set, VXC_NONE, NULL, &e->map);
    default: return VXC_OK;
    }
}

static bool is_on_one_set(const entry *e, vxc_combination combination) {
    return e->node.op == VXC_OP_COMBINE && e->node.combination == combination && e->map == VXC_NONE &&
           e->other_map == VXC_NONE;
}

/* The only reader of entry `index`, if no other layer has claimed it; else the input's entry, which fuses
 * nothing. */
static const entry *sole_reader(const compiler *c, int32_t index) {
    const entry *e = &c->entries[index];
    const entry *reader = &c->entries[e->last_reader];
    return e->readers == 1 && reader->layer == VXC_NONE && !reader->absorbed ? reader : c->entries;
}

static int32_t absorb(compiler *c, int32_t index) {
    c->entries[index].absorbed = true;
    return c->entries[index].last_reader;
}

/* The fused step runs where its last node stood, so its residual is ready by then. */
static void fuse_epilogue(compiler *c, int32_t index) {
    entry *layer = &c->entries[index];
    int32_t end = index;
    if (sole_reader(c, end)->node.op == VXC_OP_BATCH_NORM) end = layer->fused.norm = absorb(c, end);
    const entry *next = sole_reader(c, end);
    if (is_on_one_set(next, VXC_COMBINE_ADD)) {
        layer->residual = next->in == end ? next->other : next->in;
        end = absorb(c, end);
    }
    next = sole_reader(c, end);
    if (next->node.op == VXC_OP_ACTIVATION && next->node.activation <= VXC_ACTIVATION_LEAKY_RELU)
        end = layer->fused.activation = absorb(c, end);
    c->entries[end].layer = index;
}

/* Last entry first, so that a concatenation has its place before its operands take theirs inside it. */
static vxc_status place_value(compiler *c, entry *e) {
    if (e->absorbed) return VXC_OK;
    if (e->value.buffer == VXC_NONE) {
        vxc_resource buffer = {
            .kind = VXC_BUFFER, .from = e->value.set, .to = VXC_NONE, .channels = e->value.channels};
        VXC_TRY(vxc_intern_resource(c->program, buffer, NULL, &e->value.buffer));
    }
    int64_t column = e->value.column;
    for (int side = 0; side < 2 && is_on_one_set(e, VXC_COMBINE_CONCATENATE); side++) {
        vxc_value *operand = &c->entries[side ? e->other : e->in].value;
        e->placed_by[side] = operand->buffer == VXC_NONE;
        if (e->placed_by[side])
            *operand = (vxc_value){operand->set, operand->channels, e->value.buffer, column};
        column += operand->channels;
    }
    return VXC_OK;
}

static vxc_value value_of(const compiler *c, int32_t index) {
    return index == VXC_NONE ? (vxc_value){.set = VXC_NONE, .buffer = VXC_NONE} : c->entries[index].value;
}

static vxc_status add_step(compiler *c, vxc_step step) {
    VXC_REQUIRE_HOST_MEMORY(step.node.name = strdup(step.node.name));
    c->program->steps[c->program->step_count++] = step;
    return VXC_OK;
}

static vxc_status add_steps(compiler *c, const entry *e) {
    const entry *head = e->layer == VXC_NONE ? e : &c->entries[e->layer];
    vxc_step step = {.node = head->node,
                     .in = value_of(c, head->in),
                     .other = value_of(c, e->layer == VXC_NONE ? e->other : head->residual),
                     .out = e->value,
                     .map = head->map,
                     .other_map = head->other_map,
                     .fused = head->fused};
    if (!is_on_one_set(e, VXC_COMBINE_CONCATENATE)) return add_step(c, step);
    step.is_copy = true;
    step.other = value_of(c, VXC_NONE);
    for (int side = 0; side < 2; side++) {
        step.in = value_of(c, side ? e->other : e->in);
        step.out.channels = step.in.channels;
        if (!e->placed_by[side]) VXC_TRY(add_step(c, step));
        step.out.column += step.in.channels;
    }
    return VXC_OK;
}

static vxc_status compile(compiler *c, const vxc_model *model, int64_t input_channels) {
    for (int32_t i = 0; i < c->count; i++)
        c->entries[i] = (entry){.node = VXC_NODE_INIT(VXC_OP_CONV, "input", NULL),
                                .value = {.channels = input_channels, .buffer = VXC_NONE},
                                .other = VXC_NONE,
                                .map = VXC_NONE,
                                .other_map = VXC_NONE,
                                .layer = VXC_NONE,
                                .residual = VXC_NONE,
                                .fused = {VXC_NONE, VXC_NONE}};
    VXC_REQUIRE_HOST_MEMORY(c->program->stages[c->program->stage_count++].name = strdup("points"));
    VXC_TRY(intern(c, c->entries, VXC_SET_OF_POINTS, VXC_NONE, VXC_NONE, NULL, &c->entries->value.set));
    for (int32_t i = 1; i < c->count; i++) VXC_TRY(read_node(c, model, i));
    for (int32_t i = 1; i < c->count; i++)
        if (c->entries[i].node.op == VXC_OP_CONV || c->entries[i].node.op == VXC_OP_LINEAR)
            fuse_epilogue(c, i);
    for (int32_t i = c->count - 1; i >= 0; i--) VXC_TRY(place_value(c, &c->entries[i]));
    for (int32_t i = 1; i < c->count; i++)
        if (!c->entries[i].absorbed) VXC_TRY(add_steps(c, &c->entries[i]));
    c->program->input = c->entries->value;
    c->program->output = c->entries[c->count - 1].value;
    vxc_find_lifetimes(c->program);
    return VXC_OK;
}

vxc_status vxc_compile(const vxc_model *model, vxc_program *program) {
    /* A node needs at most a set, two maps and a buffer, and two steps. */
    enum { RESOURCES_PER_NODE = 4, STEPS_PER_NODE = 2 };
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    VXC_TRY(vxc_model_get_input(model, &input));
    int64_t nodes = vxc_model_node_count(model);
    VXC_REQUIRE(nodes > 0, "model has no nodes");
    size_t count = (size_t)nodes + 1;
    program->dims = input.dims;
    program->resources = calloc(RESOURCES_PER_NODE * count, sizeof *program->resources);
    program->steps = calloc(STEPS_PER_NODE * count, sizeof *program->steps);
    program->stages = calloc(count + 1, sizeof *program->stages);
    VXC_REQUIRE_HOST_MEMORY(program->resources && program->steps && program->stages);
    compiler c = {program, calloc(count, sizeof *c.entries), (int32_t)count};
    VXC_REQUIRE_HOST_MEMORY(c.entries);
    vxc_status status = compile(&c, model, input.feature_count);
    free(c.entries);
    return status;
}
