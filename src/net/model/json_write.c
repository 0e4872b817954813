/* From a model to the JSON of its graph. Each container joins its parent before it is filled, so that
 * releasing the root frees everything. */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/json.h"
#include "net/model/schema.h"

static vxc_status append(json_t *list, json_t *value) {
    VXC_REQUIRE_HOST_MEMORY(json_array_append_new(list, value) == 0);
    return VXC_OK;
}

static vxc_status write_names(json_t *parent, const char *key, const char *const *names, int64_t count) {
    json_t *list = json_array();
    VXC_TRY(vxc_json_put(parent, key, list));
    for (int64_t i = 0; i < count; i++) VXC_TRY(append(list, json_string(names[i])));
    return VXC_OK;
}

static vxc_status write_record(json_t *parent, const char *key, vxc_schema schema, const void *from) {
    json_t *object = json_object();
    VXC_TRY(vxc_json_put(parent, key, object));
    return vxc_keys_write(schema, from, object);
}

static vxc_status write_integers(const int32_t *values, int32_t count, json_t *list) {
    for (int i = 0; i < count; i++) VXC_TRY(append(list, json_integer(values[i])));
    return VXC_OK;
}

static vxc_status write_ranges(const vxc_model_input *input, json_t *object) {
    json_t *list = json_array();
    VXC_TRY(vxc_json_put(object, "feature_ranges", list));
    for (const double *range = input->feature_ranges;
         range < input->feature_ranges + 2 * input->feature_count; range += 2)
        VXC_TRY(append(list, json_pack("[ff]", range[0], range[1])));
    return VXC_OK;
}

static vxc_status write_input(const vxc_model *model, json_t *graph) {
    const vxc_model_input *input = &model->input;
    VXC_TRY(write_record(graph, "input", vxc_input_schema(VXC_MODEL_VERSION), input));
    json_t *object = json_object_get(graph, "input");
    VXC_TRY(write_record(object, "grid", vxc_grid_schema(input->dims, VXC_MODEL_VERSION), input->grid));
    if (model->has_own_axes) VXC_TRY(write_names(object, "axes", input->axes, input->dims));
    if (vxc_model_is_strided(model)) {
        json_t *stride = json_array();
        VXC_TRY(vxc_json_put(object, "tensor_stride", stride));
        VXC_TRY(write_integers(input->tensor_stride, input->dims, stride));
    }
    if (input->feature_ranges) VXC_TRY(write_ranges(input, object));
    VXC_TRY(write_names(object, "features", input->features, input->feature_count));
    bool scaled = false;
    for (int64_t i = 0; i < input->feature_count; i++) scaled |= input->feature_scales[i] != 1;
    if (!scaled) return VXC_OK;
    json_t *scales = json_array();
    VXC_TRY(vxc_json_put(object, "feature_scales", scales));
    for (int64_t i = 0; i < input->feature_count; i++)
        VXC_TRY(append(scales, json_real(input->feature_scales[i])));
    return VXC_OK;
}

static vxc_status write_offsets(const vxc_kernel_shape *shape, int32_t dims, json_t *kernel) {
    json_t *offsets = json_array();
    VXC_TRY(vxc_json_put(kernel, "offsets", offsets));
    for (int64_t j = 0; j < shape->offset_count; j++) {
        json_t *offset = json_array();
        VXC_TRY(append(offsets, offset));
        VXC_TRY(write_integers(shape->offsets + j * dims, dims, offset));
    }
    return VXC_OK;
}

static vxc_status write_node(const vxc_node *node, int32_t dims, json_t *nodes) {
    json_t *object = json_object();
    VXC_TRY(append(nodes, object));
    VXC_TRY(vxc_keys_write(vxc_node_schema(node, dims), node, object));
    if (node->decoder)
        VXC_TRY(write_record(object, "decoder", vxc_decoder_schema(node->decoder->heads), node->decoder));
    if (!node->shape) return VXC_OK;
    VXC_TRY(write_record(object, "kernel", vxc_kernel_schema(node->shape, dims), node->shape));
    return node->shape->offsets ? write_offsets(node->shape, dims, json_object_get(object, "kernel"))
                                : VXC_OK;
}

static vxc_status write_outputs(const vxc_model *model, json_t *graph) {
    json_t *outputs = json_array();
    VXC_TRY(vxc_json_put(graph, "outputs", outputs));
    for (int64_t i = 0; i < model->outputs.count; i++) {
        const vxc_named_output *ours = model->outputs.items[i];
        json_t *object = json_object();
        VXC_TRY(append(outputs, object));
        VXC_TRY(vxc_keys_write(vxc_output_schema(&ours->output, model->input.dims), &ours->output, object));
    }
    return VXC_OK;
}

static vxc_status fill_graph(const vxc_model *model, json_t *graph) {
    const vxc_model_input *input = &model->input;
    VXC_TRY(vxc_json_put(graph, "version", json_integer(vxc_model_version(model))));
    VXC_TRY(write_input(model, graph));
    if (input->class_count) VXC_TRY(write_names(graph, "classes", input->classes, input->class_count));
    if (input->class_codes) {
        json_t *codes = json_array();
        VXC_TRY(vxc_json_put(graph, "class_codes", codes));
        VXC_TRY(write_integers(input->class_codes, (int32_t)input->class_count, codes));
    }
    json_t *nodes = json_array();
    VXC_TRY(vxc_json_put(graph, "nodes", nodes));
    for (int64_t i = 0; i < model->nodes.count; i++) {
        const vxc_model_node *ours = model->nodes.items[i];
        VXC_TRY(write_node(&ours->node, input->dims, nodes));
    }
    return model->outputs.count ? write_outputs(model, graph) : VXC_OK;
}

// NOLINTNEXTLINE(misc-no-recursion): a graph is a few levels deep
static bool is_exact_with(json_t *value, int digits) {
    if (json_is_real(value)) {
        char text[32];
        (void)snprintf(text, sizeof text, "%.*g", digits, json_real_value(value));
        return strtod(text, NULL) == json_real_value(value);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!is_exact_with(json_array_get(value, i), digits)) return false;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!is_exact_with(json_object_iter_value(at), digits)) return false;
    return true;
}

/* 17 digits are always exact, but would show 0.05 as 0.050000000000000003. So 15 are tried first. */
static char *dump_exactly(json_t *graph) {
    return vxc_json_dump(graph, is_exact_with(graph, DBL_DIG) ? DBL_DIG : DBL_DECIMAL_DIG);
}

vxc_status vxc_model_write_graph(const vxc_model *model, char **text) {
    json_t *graph = json_object();
    vxc_status status = fill_graph(model, graph);
    *text = status == VXC_OK ? dump_exactly(graph) : NULL;
    json_decref(graph);
    VXC_TRY(status);
    VXC_REQUIRE_HOST_MEMORY(*text);
    return VXC_OK;
}
