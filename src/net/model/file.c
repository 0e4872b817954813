/* Saving and loading: the tensors in a safetensors file, and the graph in its metadata. */
#include <stdlib.h>

#include "io/json.h"
#include "io/printable.h"
#include "io/safetensors/safetensors.h"
#include "io/safetensors/safetensors_write.h"
#include "net/model/schema.h"

static const char graph_key[] = "voxconv.model";

/* What holds only once the last node is there. */
static vxc_status check_complete(const vxc_model *model) {
    VXC_REQUIRE(model->nodes.count > 0, "the model has no nodes");
    vxc_model_output first = {.struct_size = sizeof first};
    VXC_TRY(vxc_model_get_output(model, 0, &first));
    const vxc_model_value *value = NULL;
    VXC_TRY(vxc_model_find_value(model, "node", &first.node, &value));
    const int64_t classes = first.rows == VXC_PER_BOX ? value->classes : first.channels;
    VXC_REQUIRE(model->input.class_count == 0 || model->input.class_count == classes,
                "the model has %" PRId64 " classes, but its output, node \"%s\", has %" PRId64 " %s",
                model->input.class_count, first.node, classes,
                first.rows == VXC_PER_BOX ? "classes" : "channels");
    return VXC_OK;
}

static vxc_status save(const vxc_model *model, const char *path) {
    VXC_REQUIRE_ARG(model);
    VXC_REQUIRE_ARG(path);
    VXC_TRY(check_complete(model));
    size_t count = (size_t)model->tensors.count;
    vxc_named_tensor *tensors = calloc(count + 1, sizeof *tensors);
    VXC_REQUIRE_HOST_MEMORY(tensors);
    for (size_t i = 0; i < count; i++) {
        const vxc_model_tensor *tensor = model->tensors.items[i];
        tensors[i] = (vxc_named_tensor){tensor->name, tensor->values};
    }
    char *graph = NULL;
    vxc_status status = vxc_model_write_graph(model, &graph);
    if (status == VXC_OK) status = vxc_json_check_limits("the graph", graph, strlen(graph));
    if (status == VXC_OK) status = vxc_safetensors_write(path, tensors, count, graph_key, graph);
    free(graph);
    free(tensors);
    return status;
}

vxc_status vxc_model_save(const vxc_model *model, const char *path) {
    return vxc_blame(__func__, save(model, path));
}

static bool find_floating_type(const char *name, vxc_dtype *dtype) {
    static const vxc_dtype types[] = {VXC_F32, VXC_F64, VXC_F16, VXC_BF16};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (strcmp(vxc_safetensors_dtype(*dtype = types[i]), name) == 0) return true;
    return false;
}

/* A tensor of another type is skipped, since a state dict has integer counters that no node reads. */
static vxc_status declare_tensor(const vxc_stored_tensor *stored, vxc_model *model) {
    vxc_dtype dtype = VXC_F32;
    if (!find_floating_type(stored->dtype, &dtype)) return VXC_OK;

    /* More axes mean another library's layout, which flattening would scramble unnoticed. */
    VXC_REQUIRE(stored->rank <= 3,
                "tensor \"%.255s\" has %zu axes; weights are [K, Cin, Cout] or [K * Cin, Cout]", stored->name,
                stored->rank);
    int64_t rows = 1, channels = stored->rank ? stored->shape[stored->rank - 1] : 1;
    for (size_t axis = 0; axis + 1 < stored->rank; axis++) rows *= stored->shape[axis];
    vxc_tensor values = vxc_tensor_view(NULL, rows, channels, dtype);
    return vxc_model_declare_tensor(model, stored->name, &values, stored->rank == 3 ? stored->shape[0] : 0);
}

static vxc_status read_weights(vxc_safetensors *file, vxc_model *model) {
    size_t count = 0;
    const vxc_stored_tensor *stored = vxc_safetensors_list(file, &count);
    /* All the memory comes first, so that a model which is too large for it costs no time. */
    for (int64_t i = 0; i < model->tensors.count; i++) {
        vxc_model_tensor *tensor = model->tensors.items[i];
        VXC_TRY(vxc_model_blame("tensor", tensor->name, vxc_model_allocate_tensor(model, tensor)));
    }
    for (size_t i = 0; i < count; i++) {
        const vxc_model_tensor *tensor = vxc_model_find(&model->tensors, stored[i].name);
        if (!tensor) continue;
        VXC_TRY(vxc_safetensors_read(file, &stored[i], tensor->values.data));
        VXC_TRY(vxc_model_blame("tensor", tensor->name, vxc_model_check_finite(model, tensor)));
    }
    model->only_declared = false;
    for (int64_t i = 0; i < model->nodes.count; i++) {
        const vxc_model_node *ours = model->nodes.items[i];
        VXC_TRY(vxc_model_blame("node", ours->name, vxc_model_check_values(model, &ours->node)));
    }
    return VXC_OK;
}

/* The header alone shows whether the model is within the limits, so the weights are read last. */
static vxc_status read_model(vxc_safetensors *file, json_t **graph, vxc_model **model) {
    const char *text = vxc_safetensors_metadata(file, graph_key);
    VXC_REQUIRE(text, "not a voxconv model: the metadata has no \"%s\"", graph_key);
    VXC_TRY(vxc_model_parse_graph(text, graph));
    VXC_TRY(vxc_model_read_input(*graph, model));
    size_t count = 0;
    const vxc_stored_tensor *tensors = vxc_safetensors_list(file, &count);
    for (size_t i = 0; i < count; i++) VXC_TRY(declare_tensor(&tensors[i], *model));
    VXC_TRY(vxc_model_read_nodes(*graph, *model));
    VXC_TRY(vxc_model_read_outputs(*graph, *model));
    VXC_TRY(check_complete(*model));
    return read_weights(file, *model);
}

static vxc_status load(const char *path, vxc_model **out) {
    VXC_REQUIRE_ARG(out);
    *out = NULL;
    VXC_REQUIRE_ARG(path);
    vxc_safetensors *file = NULL;
    VXC_TRY(vxc_safetensors_open(path, &file));
    json_t *graph = NULL;
    vxc_model *model = NULL;
    vxc_status status = read_model(file, &graph, &model);
    json_decref(graph);
    vxc_safetensors_close(file);
    if (status == VXC_OK)
        *out = model;
    else
        vxc_model_release(model);
    /* What the builder calls a bad argument is here the file's fault. */
    return vxc_blame_file(path,
                          status == VXC_ERR_INVALID || status == VXC_ERR_RANGE ? VXC_ERR_FORMAT : status);
}

vxc_status vxc_model_load(const char *path, vxc_model **out) { return vxc_blame(__func__, load(path, out)); }
