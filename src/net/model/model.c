/* Building a model and reading it back. */
#include "net/model/model.h"

#include <stdlib.h>

#include "io/printable.h"

void *vxc_model_find(const vxc_model_list *list, const char *name) {
    const json_t *position = json_object_get(list->positions, name);
    return position ? list->items[json_integer_value(position)] : NULL;
}

vxc_status vxc_model_append(vxc_model_list *list, const char *name, void *item) {
    if ((list->count & (list->count - 1)) == 0) { /* full at each power of two */
        void **items =
            realloc((void *)list->items, (size_t)(list->count ? 2 * list->count : 1) * sizeof *items);
        VXC_REQUIRE_HOST_MEMORY(items);
        list->items = items;
    }
    VXC_REQUIRE_HOST_MEMORY(json_object_set_new(list->positions, name, json_integer(list->count)) == 0);
    list->items[list->count++] = item;
    return VXC_OK;
}

static void free_list(vxc_model_list *list) {
    for (int64_t i = 0; i < list->count; i++) free(list->items[i]);
    free((void *)list->items);
    json_decref(list->positions);
}

vxc_status vxc_model_blame(const char *kind, const char *name, vxc_status status) {
    if (status != VXC_OK)
        vxc_fail(status, "%s \"%.*s\": %s", kind, VXC_MODEL_MAX_NAME, name, vxc_last_error());
    return status;
}

vxc_status vxc_model_check_name(const char *what, const char *name) {
    VXC_REQUIRE(name, "%s is NULL", what);
    VXC_REQUIRE(*name, "%s is empty", what);
    VXC_ENSURE(strnlen(name, VXC_MODEL_MAX_NAME + 1) <= VXC_MODEL_MAX_NAME, VXC_ERR_RANGE,
               "%s, \"%.32s...\", is longer than %d bytes", what, name, VXC_MODEL_MAX_NAME);
    for (const char *c = name; *c; c += vxc_printable_size(c))
        VXC_REQUIRE(vxc_printable_size(c), "%s has a control character, or is not UTF-8", what);
    return VXC_OK;
}

static vxc_status initialise(vxc_model *model, const vxc_model_input *input) {
    model->nodes.positions = json_object();
    model->tensors.positions = json_object();
    model->outputs.positions = json_object();
    VXC_REQUIRE_HOST_MEMORY(model->nodes.positions && model->tensors.positions && model->outputs.positions);
    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    options.device = VXC_DEVICE_CPU;
    options.threads = 1;
    VXC_TRY(vxc_context_create(&options, &model->ctx));
    return vxc_model_set_input(model, input);
}

vxc_status vxc_model_new(const vxc_model_input *input, vxc_model **out) {
    VXC_REQUIRE_ARG(out);
    *out = NULL;
    VXC_REQUIRE_ARG(input);
    vxc_model *model = calloc(1, sizeof *model);
    VXC_REQUIRE_HOST_MEMORY(model);
    vxc_status status = initialise(model, input);
    if (status == VXC_OK)
        *out = model;
    else
        vxc_model_release(model);
    return status;
}

vxc_status vxc_model_create(const vxc_model_input *input, vxc_model **out) {
    return vxc_blame(__func__, vxc_model_new(input, out));
}

static void free_names(char **names) {
    for (char **name = names; name && *name; name++) free(*name);
    free((void *)names);
}

void vxc_model_release(vxc_model *model) {
    if (!model) return;
    free_list(&model->nodes);
    free_list(&model->tensors);
    free_list(&model->outputs);
    free_names(model->axes);
    free_names(model->features);
    free_names(model->classes);
    free(model->feature_scales);
    free(model->feature_ranges);
    free(model->class_codes);
    vxc_manager_release(model->manager);
    vxc_context_release(model->ctx); /* and with it the tensors' values */
    free(model);
}

vxc_status vxc_model_find_bad_value(vxc_model *model, const vxc_tensor *values, double floor,
                                    int64_t *index) {
    enum { BLOCK = 1024 };
    double numbers[BLOCK];
    const int64_t count = values->rows * values->channels;
    for (int64_t first = 0; first < count; first += BLOCK) {
        const int64_t size = vxc_min(BLOCK, count - first);
        char *bytes = (char *)values->data + (size_t)first * vxc_dtype_size(values->dtype);
        vxc_tensor block = vxc_tensor_view(bytes, 1, size, values->dtype),
                   wide = vxc_tensor_view(numbers, 1, size, VXC_F64);
        VXC_TRY(vxc_tensor_copy(model->ctx, &block, &wide));
        for (*index = first; *index < first + size; ++*index)
            if (!isfinite(numbers[*index - first]) || numbers[*index - first] <= floor) return VXC_OK;
    }
    *index = -1;
    return VXC_OK;
}

static vxc_status check_tensor(vxc_model *model, const char *name, const vxc_tensor *values) {
    VXC_REQUIRE(strcmp(name, "__metadata__") != 0, "the name is reserved");
    VXC_REQUIRE(!vxc_model_find(&model->tensors, name), "the model has a tensor of that name already");
    VXC_ENSURE(model->tensors.count < VXC_MODEL_MAX_TENSORS, VXC_ERR_RANGE, "a model has at most %d tensors",
               VXC_MODEL_MAX_TENSORS);
    VXC_REQUIRE_ARG(values);
    VXC_REQUIRE(vxc_is_floating(values->dtype), "its type is not a floating one");
    VXC_REQUIRE(values->rows > 0 && values->channels > 0,
                "it is [%" PRId64 ", %" PRId64 "], with no elements", values->rows, values->channels);
    VXC_ENSURE(values->rows <= VXC_MODEL_MAX_ELEMENTS / values->channels, VXC_ERR_RANGE,
               "it has more than %d elements", VXC_MODEL_MAX_ELEMENTS);
    return VXC_OK;
}

vxc_status vxc_model_allocate_tensor(vxc_model *model, vxc_model_tensor *tensor) {
    const vxc_tensor shape = tensor->values;
    return vxc_tensor_alloc(model->ctx, shape.rows, shape.channels, shape.dtype, &tensor->values);
}

vxc_status vxc_model_check_finite(vxc_model *model, const vxc_model_tensor *tensor) {
    int64_t bad = -1;
    VXC_TRY(vxc_model_find_bad_value(model, &tensor->values, -HUGE_VAL, &bad));
    VXC_REQUIRE(bad < 0, "element %" PRId64 " is not finite", bad);
    return VXC_OK;
}

static vxc_status copy_values(vxc_model *model, const vxc_tensor *values, vxc_model_tensor *tensor) {
    VXC_TRY(vxc_model_allocate_tensor(model, tensor));
    VXC_TRY(vxc_tensor_copy(model->ctx, values, &tensor->values));
    return vxc_model_check_finite(model, tensor);
}

static vxc_status store_tensor(vxc_model *model, const char *name, const vxc_tensor *values, int64_t volume,
                               bool with_data) {
    VXC_TRY(check_tensor(model, name, values));
    vxc_model_tensor *tensor = calloc(1, sizeof *tensor);
    VXC_REQUIRE_HOST_MEMORY(tensor);
    memcpy(tensor->name, name, strlen(name) + 1);
    tensor->volume = volume;
    tensor->values = vxc_tensor_view(NULL, values->rows, values->channels, values->dtype);
    vxc_status status = with_data ? copy_values(model, values, tensor) : VXC_OK;
    if (status == VXC_OK) status = vxc_model_append(&model->tensors, name, tensor);
    if (status != VXC_OK) {
        vxc_tensor_free(model->ctx, &tensor->values);
        free(tensor);
    }
    return status;
}

static vxc_status put_tensor(vxc_model *model, const char *name, const vxc_tensor *values, int64_t volume,
                             bool with_data) {
    VXC_REQUIRE_ARG(model);
    VXC_TRY(vxc_model_check_name("a tensor's name", name));
    return vxc_model_blame("tensor", name, store_tensor(model, name, values, volume, with_data));
}

vxc_status vxc_model_declare_tensor(vxc_model *model, const char *name, const vxc_tensor *values,
                                    int64_t volume) {
    model->only_declared = true;
    return put_tensor(model, name, values, volume, false);
}

vxc_status vxc_model_add_tensor(vxc_model *model, const char *name, const vxc_tensor *values) {
    return vxc_blame(__func__, put_tensor(model, name, values, 0, true));
}

vxc_status vxc_model_put_node(vxc_model *model, const vxc_node *node) {
    VXC_REQUIRE_ARG(model);
    VXC_REQUIRE_ARG(node);
    vxc_node given = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
    VXC_TRY(vxc_read_struct("node", node, &given));
    VXC_TRY(vxc_model_check_name("a node's name", given.name));
    vxc_model_node *ours = NULL;
    vxc_status status = vxc_model_check_node(model, &given, &ours);
    if (status == VXC_OK) status = vxc_model_append(&model->nodes, given.name, ours);
    if (status != VXC_OK) free(ours);
    return vxc_model_blame("node", given.name, status);
}

vxc_status vxc_model_add_node(vxc_model *model, const vxc_node *node) {
    return vxc_blame(__func__, vxc_model_put_node(model, node));
}

vxc_status vxc_model_get_input(const vxc_model *model, vxc_model_input *input) {
    VXC_REQUIRE(model, "%s: model is NULL", __func__);
    return vxc_blame(__func__, vxc_write_struct("input", &model->input, input));
}

int64_t vxc_model_node_count(const vxc_model *model) { return model ? model->nodes.count : 0; }

vxc_status vxc_model_get_node(const vxc_model *model, int64_t index, vxc_node *node) {
    VXC_REQUIRE(model, "%s: model is NULL", __func__);
    VXC_REQUIRE(index >= 0 && index < model->nodes.count,
                "%s: index is %" PRId64 ", but the model has %" PRId64 " nodes", __func__, index,
                model->nodes.count);
    const vxc_model_node *ours = model->nodes.items[index];
    return vxc_blame(__func__, vxc_write_struct("node", &ours->node, node));
}

vxc_status vxc_model_get_tensor(const vxc_model *model, const char *name, vxc_tensor *values) {
    VXC_REQUIRE(model && name && values, "%s: %s is NULL", __func__,
                !model  ? "model"
                : !name ? "name"
                        : "values");
    const vxc_model_tensor *tensor = vxc_model_find(&model->tensors, name);
    VXC_REQUIRE(tensor, "%s: the model has no tensor \"%s\"", __func__, name);
    *values = tensor->values;
    return VXC_OK;
}
