/* From the JSON of a graph to a model. This checks the form, and leaves the meaning to the builder. */
#include <stdlib.h>

#include "io/json.h"
#include "net/model/schema.h"
#include "net/nodes/op.h"

static json_int_t version_of(const json_t *graph) {
    return json_integer_value(json_object_get(graph, "version"));
}

vxc_status vxc_model_parse_graph(const char *text, json_t **graph) {
    VXC_TRY(vxc_json_parse("the graph", text, strlen(text), graph));

    /* The version comes first: it explains whatever else is unknown. */
    json_int_t version = version_of(*graph);
    VXC_REQUIRE(version > 0, "the graph has no \"version\" that is a positive whole number");
    VXC_ENSURE(version <= VXC_MODEL_VERSION, VXC_ERR_UNSUPPORTED,
               "the model has format version %lld, and voxconv %s reads up to %d; use a newer release",
               (long long)version, vxc_version(), VXC_MODEL_VERSION);
    return vxc_blame("the graph", vxc_keys_check(vxc_graph_schema((int)version), *graph));
}

/* Reads the list `key`, if it is there, into an array of `size` bytes an item, which the caller frees. */
static vxc_status read_list(const json_t *parent, vxc_key key, int32_t dims, size_t size, void **items,
                            int64_t *count) {
    const json_t *list = json_object_get(parent, key.name);
    *count = (int64_t)json_array_size(list);
    if (!list) return VXC_OK;
    VXC_REQUIRE(json_is_array(list), "\"%s\" must be a list", key.name);
    *items = calloc((size_t)*count + 1, size);
    VXC_REQUIRE_HOST_MEMORY(*items);
    for (size_t i = 0; i < (size_t)*count; i++) {
        const json_t *item = json_array_get(list, i);
        VXC_REQUIRE(!key.per_axis || json_is_array(item), "each of \"%s\" must be a list", key.name);
        VXC_TRY(vxc_key_read(&key, dims, item, (char *)*items + i * size));
    }
    return VXC_OK;
}

static vxc_status read_record(vxc_schema schema, json_t *object, void *to) {
    VXC_TRY(vxc_keys_read(schema, object, to));
    return vxc_keys_check(schema, object);
}

typedef struct input_lists {
    void *features, *scales, *classes, *axes, *ranges, *codes;
    int32_t tensor_stride[VXC_MAX_DIMS];
} input_lists;

/* The keys of the input that version 2 added, and that are lists. */
static vxc_status read_later_lists(const json_t *object, input_lists *lists, vxc_model_input *input) {
    static const vxc_key axes = {.name = "axes", .type = VXC_KEY_TEXT},
                         ranges = {.name = "feature_ranges", .type = VXC_KEY_REAL, .per_axis = true},
                         stride = {.name = "tensor_stride", .type = VXC_KEY_INT32, .per_axis = true};
    int64_t count = 0;
    VXC_TRY(read_list(object, axes, 0, sizeof(char *), &lists->axes, &count));
    VXC_REQUIRE(!lists->axes || count == input->dims, "\"axes\" has %" PRId64 " names for %d axes", count,
                input->dims);
    VXC_TRY(read_list(object, ranges, 2, 2 * sizeof(double), &lists->ranges, &count));
    VXC_REQUIRE(!lists->ranges || count == input->feature_count,
                "\"feature_ranges\" has %" PRId64 " pairs for %" PRId64 " features", count,
                input->feature_count);
    input->axes = (const char *const *)lists->axes;
    input->feature_ranges = lists->ranges;
    const json_t *given = json_object_get(object, stride.name);
    if (!given) return VXC_OK;
    input->tensor_stride = lists->tensor_stride;
    return vxc_key_read(&stride, input->dims, given, lists->tensor_stride);
}

static vxc_status create_model(json_t *graph, input_lists *lists, vxc_model **model) {
    static const vxc_key features = {.name = "features", .type = VXC_KEY_TEXT},
                         scales = {.name = "feature_scales", .type = VXC_KEY_REAL},
                         classes = {.name = "classes", .type = VXC_KEY_TEXT},
                         codes = {.name = "class_codes", .type = VXC_KEY_INT32};
    json_t *object = json_object_get(graph, "input");
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    const int version = (int)version_of(graph);
    VXC_TRY(read_record(vxc_input_schema(version), object, &input));
    VXC_REQUIRE(input.dims >= 1 && input.dims <= VXC_MAX_DIMS, "\"dims\" is %d, not 1 to %d", input.dims,
                VXC_MAX_DIMS);
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    VXC_TRY(vxc_blame(
        "grid", read_record(vxc_grid_schema(input.dims, version), json_object_get(object, "grid"), &grid)));

    int64_t scale_count = 0, code_count = 0;
    VXC_TRY(read_list(object, features, 0, sizeof(char *), &lists->features, &input.feature_count));
    VXC_TRY(read_list(object, scales, 0, sizeof(double), &lists->scales, &scale_count));
    VXC_TRY(read_list(graph, classes, 0, sizeof(char *), &lists->classes, &input.class_count));
    VXC_REQUIRE(!lists->scales || scale_count == input.feature_count,
                "\"feature_scales\" has %" PRId64 " values for %" PRId64 " features", scale_count,
                input.feature_count);
    VXC_TRY(read_list(graph, codes, 0, sizeof(int32_t), &lists->codes, &code_count));
    VXC_REQUIRE(!lists->codes || code_count == input.class_count,
                "\"class_codes\" has %" PRId64 " values for %" PRId64 " classes", code_count,
                input.class_count);
    input.class_codes = lists->codes;
    VXC_TRY(read_later_lists(object, lists, &input));
    input.grid = &grid;
    input.features = (const char *const *)lists->features;
    input.feature_scales = lists->scales;
    input.classes = (const char *const *)lists->classes;
    return vxc_model_new(&input, model);
}

vxc_status vxc_model_read_input(json_t *graph, vxc_model **model) {
    input_lists lists = {0};
    vxc_status status = create_model(graph, &lists, model);
    free(lists.features);
    free(lists.scales);
    free(lists.classes);
    free(lists.axes);
    free(lists.ranges);
    free(lists.codes);
    return vxc_blame("the input", status);
}

/* The caller frees *offsets. */
static vxc_status read_kernel(json_t *object, int32_t dims, vxc_kernel_shape *shape, void **offsets) {
    static const vxc_key key = {.name = "offsets", .type = VXC_KEY_INT32, .per_axis = true};
    VXC_TRY(vxc_keys_read(vxc_kernel_schema(shape, dims), object, shape));
    VXC_TRY(vxc_keys_check(vxc_kernel_schema(shape, dims), object)); /* now by the region that was read */
    VXC_TRY(read_list(object, key, dims, (size_t)dims * sizeof(int32_t), offsets, &shape->offset_count));
    shape->offsets = *offsets;
    return VXC_OK;
}

/* The number of heads comes first, since it is the length of two lists. */
static vxc_status read_decoder(json_t *object, vxc_center_decoder *decoder) {
    static const vxc_key heads = {.name = "heads", .type = VXC_KEY_INT32};
    const json_t *given = json_object_get(object, heads.name);
    if (given) VXC_TRY(vxc_key_read(&heads, 0, given, &decoder->heads));
    VXC_REQUIRE(decoder->heads >= 1 && decoder->heads <= VXC_MAX_HEADS, "\"heads\" is %d, not 1 to %d",
                decoder->heads, VXC_MAX_HEADS);
    return read_record(vxc_decoder_schema(decoder->heads), object, decoder);
}

static vxc_status check_op_version(vxc_op op, int version) {
    const vxc_op_def *def = vxc_op_find(op);
    VXC_REQUIRE(def->since <= version, "op \"%s\" needs format version %d, but the graph's \"version\" is %d",
                def->name, def->since, version);
    return VXC_OK;
}

static vxc_status read_node(json_t *object, size_t index, int version, vxc_model *model) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    void *offsets = NULL;
    vxc_center_decoder decoder = VXC_CENTER_DECODER_INIT;
    json_t *kernel = json_object_get(object, "kernel"), *decoding = json_object_get(object, "decoder");
    const int32_t dims = model->input.dims;
    node.shape = &shape;
    node.decoder = &decoder;
    vxc_status status = vxc_keys_read(vxc_node_schema(&node, dims), object, &node);
    if (status == VXC_OK) status = check_op_version(node.op, version);
    if (status == VXC_OK) status = vxc_keys_check(vxc_node_schema(&node, dims), object); /* now by its op */
    if (status == VXC_OK && kernel) status = vxc_blame("kernel", read_kernel(kernel, dims, &shape, &offsets));
    if (status == VXC_OK && decoding) status = vxc_blame("decoder", read_decoder(decoding, &decoder));
    if (node.name) vxc_model_blame("node", node.name, status);
    if (status == VXC_OK) status = vxc_model_put_node(model, &node);
    free(offsets);
    return status == VXC_OK ? VXC_OK : vxc_fail(status, "nodes[%zu]: %s", index, vxc_last_error());
}

vxc_status vxc_model_read_nodes(json_t *graph, vxc_model *model) {
    const json_t *nodes = json_object_get(graph, "nodes");
    VXC_REQUIRE(json_is_array(nodes), "\"nodes\" must be a list");
    VXC_TRY(vxc_model_check_node_count((int64_t)json_array_size(nodes)));
    for (size_t i = 0; i < json_array_size(nodes); i++)
        VXC_TRY(read_node(json_array_get(nodes, i), i, (int)version_of(graph), model));
    return VXC_OK;
}

static vxc_status read_output(json_t *object, vxc_model *model) {
    vxc_model_output output = VXC_MODEL_OUTPUT_INIT(NULL, NULL, VXC_PER_POINT);
    VXC_TRY(vxc_keys_read(vxc_output_schema(&output, model->input.dims), object, &output));
    VXC_TRY(vxc_keys_check(vxc_output_schema(&output, model->input.dims), object)); /* now by its rows */
    return vxc_model_put_output(model, &output);
}

vxc_status vxc_model_read_outputs(json_t *graph, vxc_model *model) {
    const json_t *outputs = json_object_get(graph, "outputs");
    VXC_REQUIRE(!outputs || json_array_size(outputs), "\"outputs\" must be a list that is not empty");
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        vxc_status status = read_output(json_array_get(outputs, i), model);
        VXC_ENSURE(status == VXC_OK, status, "outputs[%zu]: %s", i, vxc_last_error());
    }
    return VXC_OK;
}
