/* The table of ops: each value of vxc_op has a whole row, and files name it in the right versions. */
#include <string.h>

#include "io/safetensors/safetensors_write.h"
#include "net/graphs.h"
#include "net/model/schema.h"
#include "net/nodes/op.h"
#include "support/model_files.h"
#include "support/recorded.h"

/* So an op that is missing below stops the build, whatever the flags. */
#pragma GCC diagnostic error "-Wswitch"

/* Whether `op` is a vxc_op. If so, *node becomes a node of it that fits the tensors of model_with(). */
static bool example_of(vxc_op op, vxc_node *node) {
    static const vxc_kernel_shape cell = VXC_KERNEL_SHAPE_INIT(1, 1);
    static vxc_center_decoder decoder = VXC_CENTER_DECODER_INIT;
    decoder.classes[0] = 8;
    *node = (vxc_node)VXC_NODE_INIT(op, "n", "input");
    node->shape = &cell;
    node->other = "input";
    node->weights = node->bias = node->mean = node->variance = "vector";
    switch (op) {
    case VXC_OP_CONV:
    case VXC_OP_LINEAR: node->weights = "matrix"; return true;
    case VXC_OP_GROUP_NORM: node->groups = 2; return true;
    case VXC_OP_ELEMENTWISE: node->function = VXC_FUNCTION_ATAN2, node->constant = "vector"; return true;
    case VXC_OP_ALONG_CHANNELS: node->function = VXC_FUNCTION_SOFTMAX; return true;
    case VXC_OP_NARROW: node->start = 1, node->length = 2; return true;
    case VXC_OP_PRUNE: node->other = "channel", node->k = 30; return true;
    case VXC_OP_VOXELIZE:
    case VXC_OP_SPLAT: node->input = "points"; return true;
    case VXC_OP_DENSE: node->extent[0] = node->extent[1] = node->extent[2] = 6; return true;
    case VXC_OP_CENTER_BOXES: node->input = node->other = "map", node->decoder = &decoder; return true;
    case VXC_OP_POINTS:
    case VXC_OP_SLICE:
    case VXC_OP_INTERPOLATE:
    case VXC_OP_BATCH_NORM:
    case VXC_OP_INSTANCE_NORM:
    case VXC_OP_LAYER_NORM:
    case VXC_OP_ACTIVATION:
    case VXC_OP_POOL:
    case VXC_OP_GLOBAL_POOL:
    case VXC_OP_COMBINE: return true;
    }
    return false;
}

static vxc_model *model_with(const vxc_node *node) {
    vxc_model *model = new_graph();
    add_sample_tensor(model, "vector", 1, 4, VXC_F32, 1);
    add_sample_tensor(model, "matrix", 4, 4, VXC_F32, 0);
    if (strcmp(node->input, "points") == 0)
        OK(vxc_model_add_node(model, &(vxc_node){NODE_OF(POINTS, "points", "input")}));
    if (strcmp(node->other, "channel") == 0)
        OK(vxc_model_add_node(model, &(vxc_node){NODE_OF(NARROW, "channel", "input"), .length = 1}));
    if (strcmp(node->input, "map") == 0)
        OK(vxc_model_add_node(
            model, &(vxc_node){NODE_OF(DENSE, "map", "input"), .extent = {6, 6, 2}, .fold = {0, 0, 1}}));
    OK(vxc_model_add_node(model, node));
    return model;
}

/* Runs the statement for each op, with `node` as its example. */
#define EACH_OP(node)                                                                                        \
    for (int value = 0; value < VXC_CHOICE_LIMIT; value++)                                                   \
        if (example_of((vxc_op)value, &(node)) && (note(NOTE_CASE, "op %d", value), true))

static bool is_in_version_1(const vxc_model *sample, vxc_op op) {
    for (int64_t i = 0; i < vxc_model_node_count(sample); i++) {
        vxc_node node = VXC_NODE_INIT(op, NULL, NULL);
        OK(vxc_model_get_node(sample, i, &node));
        if (node.op == op) return true;
    }
    return false;
}

TEST(each_has_a_whole_row, ON_CPU) {
    const vxc_model *sample = sample_model();
    vxc_node node;
    EACH_OP(node) {
        const vxc_op_def *def = vxc_op_find(node.op);
        ck_assert_msg(def, "op %d has no row in src/net/nodes/", value);
        ck_assert_msg(def->run || def->link || def->make_set, "%s cannot run", def->name);
        ck_assert_msg(is_in_version_1(sample, node.op) ? def->since == 1
                                                       : def->since > 1 && def->since <= VXC_MODEL_VERSION,
                      "%s is not new in version %d", def->name, def->since);
        if (def->keys & (VXC_TAKES_WEIGHTS | VXC_TAKES_STATISTICS))
            ck_assert_msg(def->check && def->load, "%s must check and load its tensors", def->name);
        node.constant = NULL;
        ck_assert_msg(!def->is_binary || vxc_node_keys(&node) & VXC_TAKES_OTHER, "%s: is_binary", def->name);
        const vxc_op_fusion fusion = def->fusion ? def->fusion(&node) : VXC_NOT_FUSED;
        if (fusion == VXC_FUSED_AS_SCALE_BIAS || fusion == VXC_FUSED_AS_RELU)
            ck_assert_msg(def->fold, "%s is fused, but cannot fold", def->name);
    }
}

TEST(each_keeps_its_op_through_a_file, ON_CPU) {
    vxc_node node, loaded = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
    EACH_OP(node) {
        const vxc_model *model = load_model(save_model(model_with(&node)));
        OK(vxc_model_get_node(model, vxc_model_node_count(model) - 1, &loaded));
        ck_assert_int_eq(loaded.op, node.op); /* so no two have one name */
    }
}

/* Saves the model with `version` in its graph, and gives the one that vxc_model_save() wrote. */
static int save_as_version(const vxc_model *model, int version, const char *path) {
    static const char prefix[] = "{\"version\":";
    vxc_safetensors *file = NULL;
    OK(vxc_safetensors_open(save_model(model), &file));
    defer(close_safetensors, file);
    const char *graph = recorded_text(file, "voxconv.model"), *digit = graph + strlen(prefix);
    ck_assert_mem_eq(graph, prefix, strlen(prefix));
    vxc_named_tensor tensors[] = {{.name = "vector"}, {.name = "matrix"}};
    for (int t = 0; t < COUNT(tensors); t++)
        OK(vxc_model_get_tensor(model, tensors[t].name, &tensors[t].values));
    OK(vxc_safetensors_write(path, tensors, COUNT(tensors), "voxconv.model",
                             text("%s%d%s", prefix, version, digit + 1)));
    return *digit - '0';
}

TEST(each_is_written_in_its_first_version_and_refused_before_it, ON_CPU) {
    const char *path = model_path();
    vxc_node node;
    EACH_OP(node) {
        const vxc_model *model = model_with(&node);
        const int since = vxc_op_find(node.op)->since;
        vxc_node first = node;
        OK(vxc_model_get_node(model, 0, &first));
        for (int version = 1; version <= VXC_MODEL_VERSION; version++) {
            ck_assert_int_eq(save_as_version(model, version, path), since);
            vxc_model *loaded = NULL;
            REFUSED(version < since ? VXC_ERR_FORMAT : VXC_OK,
                    text("node \"%s\": op \"%s\" needs format version %d", first.name, vxc_op_name(first.op),
                         since),
                    vxc_model_load(path, &loaded));
            vxc_model_release(loaded);
        }
    }
}

TEST(each_runs_as_its_library_call_does, ON_BOTH) {
    enum { BATCH = 2 };
    matrix points = random_points(200, 6), batch = zeros(points.rows, 1);
    for (int64_t i = 0; i < points.rows; i++) batch.values[i] = (double)(i % BATCH);
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(points.rows + 10);
    options.batch_size = BATCH;
    options.dtype = VXC_F64;
    vxc_node node;
    EACH_OP(node) {
        if (node.op == VXC_OP_DENSE || node.op == VXC_OP_CENTER_BOXES) continue; /* See test_detectors.c. */
        const vxc_model *model = model_with(&node);
        stepwise run = run_stepwise(model, points, points, batch, BATCH, VXC_F64);
        matrix expected = stepwise_output(&run);
        vxc_plan *plan = make_plan(model, &options);
        vxc_frame frame = frame_of(input(points, VXC_F32), output(expected.rows, expected.cols, VXC_F64));
        frame.batch = input(batch, VXC_I32);
        OK(vxc_plan_run(plan, &frame));
        OK(vxc_plan_wait(plan, NULL));
        assert_near_largest(vxc_op_name(node.op), fetch(frame.out), expected, 1e-10);
    }
}
