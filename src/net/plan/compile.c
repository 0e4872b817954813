/* Turns a model's nodes into steps: finds each node's set and map, fuses epilogues and chains, and places the
 * results. */
#include <stdlib.h>
#include <string.h>

#include "net/nodes/op.h"

/* Entry 0 is the input, and entry i + 1 node i. */
typedef struct entry {
    const vxc_op_def *def;
    vxc_node node;
    vxc_value value;
    int32_t in, other; /* entries; `other` only if the node reads its features */
    int32_t map, other_map;
    vxc_op_fusion fusion;
    int32_t readers, last_reader;
    int32_t layer;    /* the entry whose epilogue ends here */
    bool absorbed;    /* a later entry's step computes this one */
    int32_t residual; /* this and the next are a layer's */
    vxc_fusion fused;
    int32_t chain_head; /* the entry whose chain ends here */
    bool placed_by[2];  /* in a concatenation, whether each operand is computed in place */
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

vxc_status vxc_op_request(const vxc_op_route *r, vxc_resource_kind kind, int32_t from, int32_t to,
                          const vxc_kernel_shape *shape, int32_t *index) {
    vxc_resource wanted = {.kind = kind, .from = from, .to = to};
    if (shape) wanted.shape = *shape;
    return vxc_intern_resource(r->program, wanted, r->node->name, index);
}

vxc_status vxc_op_request_operand(const vxc_op_route *r, int32_t from, int32_t to, int32_t *map) {
    if (from == to) return VXC_OK;
    if (to != VXC_NONE) return vxc_op_request(r, VXC_ROWS_BY_MATCH, from, to, NULL, map);
    return vxc_op_request(r, VXC_ROWS_BY_BATCH, from, from == VXC_POINTS ? VXC_POINT_MAP : VXC_NONE, NULL,
                          map);
}

vxc_status vxc_op_route_by_batch(vxc_op_route *r) {
    return vxc_op_request_operand(r, r->in, VXC_NONE, &r->map);
}

static void note_reader(compiler *c, int32_t read, int32_t reader) {
    c->entries[read].readers++;
    c->entries[read].last_reader = reader;
}

static vxc_status read_node(compiler *c, const vxc_model *model, int32_t index) {
    entry *e = &c->entries[index];
    VXC_TRY(vxc_model_get_node(model, index - 1, &e->node));
    e->def = vxc_op_find(e->node.op);
    e->in = entry_named(c, index, e->node.input);
    note_reader(c, e->in, index);
    const int32_t in = c->entries[e->in].value.set;
    vxc_op_route route = {c->program, &e->node, VXC_NONE, in, VXC_NONE, in, VXC_NONE, VXC_NONE};
    if (e->node.other) {
        const int32_t other = entry_named(c, index, e->node.other);
        route.operand = other;
        route.other = c->entries[other].value.set;
        if (e->def->is_binary) note_reader(c, e->other = other, index);
    }
    if (e->def->route) VXC_TRY(e->def->route(&route));
    c->program->reads_points |= e->def->reads_points;
    e->value.set = route.out;
    e->value.channels = e->node.channels;
    e->map = route.map;
    e->other_map = route.other_map;
    if (e->def->fusion && e->map == VXC_NONE && e->other_map == VXC_NONE)
        e->fusion = e->def->fusion(&e->node);
    return VXC_OK;
}

/* An output reads its node as the input's entry would, so nothing is fused across it. */
static vxc_status read_output(compiler *c, const vxc_model *model, vxc_output *output) {
    vxc_model_output described = {.struct_size = sizeof described};
    VXC_TRY(vxc_model_get_output(model, c->program->output_count, &described));
    VXC_REQUIRE_HOST_MEMORY(described.name = strdup(described.name));
    *output = (vxc_output){.described = described, .map = VXC_NONE};
    c->program->output_count++;
    const int32_t index = entry_named(c, c->count, described.node), set = c->entries[index].value.set;
    note_reader(c, index, 0);
    if (set == VXC_NONE || described.rows == VXC_DENSE || described.rows == VXC_PER_BOX) return VXC_OK;
    const vxc_resource map = {.kind = set == VXC_POINTS ? VXC_ROWS_OF_KEPT_POINTS : VXC_ROWS_BY_LOCATION,
                              .from = VXC_POINTS,
                              .to = set == VXC_POINTS ? VXC_POINT_MAP : set};
    return vxc_intern_resource(c->program, map, NULL, &output->map);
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
    if (sole_reader(c, end)->fusion == VXC_FUSED_AS_SCALE_BIAS)
        end = layer->fused.scale_bias = absorb(c, end);
    const entry *next = sole_reader(c, end);
    if (next->fusion == VXC_FUSED_AS_RESIDUAL) {
        layer->residual = next->in == end ? next->other : next->in;
        end = absorb(c, end);
    }
    if (sole_reader(c, end)->fusion == VXC_FUSED_AS_RELU) end = layer->fused.relu = absorb(c, end);
    c->entries[end].layer = index;
}

static bool is_link(const entry *e) {
    vxc_link unused;
    return e->def && e->def->link && e->map == VXC_NONE && e->def->link(&e->node, &unused);
}

/* Like an epilogue, a chain runs where its last node stood. Nodes that have kernels of their own join one
 * only beside a node that has none. */
static void fuse_chain(compiler *c, int32_t head) {
    const entry *first = &c->entries[head];
    if (first->absorbed || first->layer != VXC_NONE || first->chain_head != VXC_NONE || !is_link(first))
        return;
    int32_t end = head;
    bool is_needed = !first->def->run;
    for (int32_t count = 1; count < VXC_MAX_LINKS; count++) {
        const entry *next = sole_reader(c, end);
        if (!is_link(next) || next->chain_head != VXC_NONE ||
            (next->in != end && next->other_map != VXC_NONE))
            break;
        end = c->entries[end].last_reader;
        is_needed |= !next->def->run;
    }
    if (!is_needed) return;
    for (int32_t at = head; at != end;) at = absorb(c, at);
    c->entries[end].chain_head = head;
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
    for (int side = 0; side < 2 && e->fusion == VXC_FUSED_AS_COLUMNS; side++) {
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

/* Fills the links of the latest step, whose chain ends at `last`. */
static vxc_status add_links(compiler *c, const entry *last) {
    vxc_step *step = &c->program->steps[c->program->step_count - 1];
    VXC_REQUIRE_HOST_MEMORY(step->links = calloc(VXC_MAX_LINKS, sizeof *step->links));
    int32_t before = c->entries[last->chain_head].in;
    for (int32_t at = last->chain_head; &c->entries[before] != last; at = c->entries[at].last_reader) {
        const entry *e = &c->entries[at];
        const bool swapped = e->in != before;
        vxc_step_link *link = &step->links[step->link_count++];
        *link = (vxc_step_link){
            .node = at, .other = value_of(c, swapped ? e->in : e->other), .other_map = e->other_map};
        e->def->link(&e->node, &link->link);
        link->link.reversed ^= swapped;
        before = at;
    }
    return VXC_OK;
}

static vxc_status add_steps(compiler *c, const entry *e) {
    const int32_t first = e->chain_head == VXC_NONE ? e->layer : e->chain_head;
    const entry *head = first == VXC_NONE ? e : &c->entries[first];
    vxc_step step = {.def = head->def,
                     .node = head->node,
                     .in = value_of(c, head->in),
                     .other = value_of(c, first == VXC_NONE ? e->other : head->residual),
                     .out = e->value,
                     .map = head->map,
                     .other_map = head->other_map,
                     .fused = head->fused};
    if (e->fusion != VXC_FUSED_AS_COLUMNS) {
        VXC_TRY(add_step(c, step));
        return e->chain_head == VXC_NONE ? VXC_OK : add_links(c, e);
    }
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
        c->entries[i] = (entry){.node = {.struct_size = sizeof(vxc_node)},
                                .value = {.channels = input_channels, .buffer = VXC_NONE},
                                .other = VXC_NONE,
                                .map = VXC_NONE,
                                .other_map = VXC_NONE,
                                .layer = VXC_NONE,
                                .chain_head = VXC_NONE,
                                .residual = VXC_NONE,
                                .fused = {VXC_NONE, VXC_NONE}};
    VXC_TRY(vxc_add_stage(c->program, "points"));
    const vxc_resource voxels = {.kind = VXC_SET_VOXELIZED, .from = VXC_POINTS, .to = VXC_NONE},
                       point_map = {.kind = VXC_ROWS_BY_LOCATION, .from = VXC_POINTS, .to = VXC_VOXELS};
    VXC_TRY(vxc_intern_resource(c->program, voxels, VXC_MODEL_INPUT_NAME, &c->entries->value.set));
    VXC_TRY(vxc_intern_resource(c->program, point_map, NULL, &(int32_t){0}));
    for (int32_t i = 1; i < c->count; i++) VXC_TRY(read_node(c, model, i));
    vxc_output *outputs = c->program->outputs;
    for (int64_t o = 0; o < vxc_model_output_count(model); o++) VXC_TRY(read_output(c, model, &outputs[o]));
    for (int32_t i = 1; i < c->count; i++)
        if (c->entries[i].def->has_epilogue) fuse_epilogue(c, i);
    for (int32_t i = 1; i < c->count; i++) fuse_chain(c, i);
    for (int32_t i = c->count - 1; i >= 0; i--) VXC_TRY(place_value(c, &c->entries[i]));
    for (int32_t i = 1; i < c->count; i++)
        if (!c->entries[i].absorbed) VXC_TRY(add_steps(c, &c->entries[i]));
    c->program->input = c->entries->value;
    for (int32_t o = 0; o < c->program->output_count; o++)
        outputs[o].value = c->entries[entry_named(c, c->count, outputs[o].described.node)].value;
    vxc_find_lifetimes(c->program);
    return VXC_OK;
}

vxc_status vxc_compile(const vxc_model *model, vxc_program *program) {
    enum { STEPS_PER_NODE = 2 }; /* a concatenation may copy both operands */
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    VXC_TRY(vxc_model_get_input(model, &input));
    int64_t nodes = vxc_model_node_count(model);
    VXC_REQUIRE(nodes > 0, "model has no nodes");
    size_t count = (size_t)nodes + 1;
    program->dims = input.dims;
    program->steps = calloc(STEPS_PER_NODE * count, sizeof *program->steps);
    program->outputs = calloc((size_t)vxc_model_output_count(model), sizeof *program->outputs);
    VXC_REQUIRE_HOST_MEMORY(program->steps && program->outputs);
    compiler c = {program, calloc(count, sizeof *c.entries), (int32_t)count};
    VXC_REQUIRE_HOST_MEMORY(c.entries);
    vxc_status status = compile(&c, model, input.feature_count);
    free(c.entries);
    return status;
}
