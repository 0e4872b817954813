/* A model's outputs. */
#include <stdlib.h>

#include "net/model/schema.h"

static vxc_status check_dense(const vxc_model *model, const vxc_model_output *output) {
    int64_t cells = 1;
    for (int a = 0; a < model->input.dims; a++) {
        VXC_REQUIRE(output->extent[a] > 0, "extent[%d] is %d, not positive", a, output->extent[a]);
        cells *= output->extent[a];
        VXC_ENSURE(cells <= INT32_MAX, VXC_ERR_RANGE, "the extent gives more than INT32_MAX cells");
    }
    return VXC_OK;
}

static vxc_status check_own_extent(const vxc_model_value *value, const vxc_model_output *output) {
    static const int32_t none[VXC_MAX_DIMS];
    VXC_REQUIRE(!memcmp(output->extent, none, sizeof none) ||
                    !memcmp(output->extent, value->extent, sizeof none),
                "its extent is not that of node \"%s\"", output->node);
    VXC_REQUIRE(!memcmp(output->origin, none, sizeof none),
                "it has an origin, but node \"%s\" is dense already", output->node);
    return VXC_OK;
}

static void describe(const vxc_model_value *value, vxc_model_output *output) {
    if (value->rows == VXC_DENSE) memcpy(output->extent, value->extent, sizeof output->extent);
    output->channels = value->channels;
    output->global = value->field.global;
    for (int a = 0; a < VXC_MAX_DIMS; a++) {
        /* A point lies anywhere in the voxel whose row it gets. */
        const bool sliced = output->rows == VXC_PER_POINT && value->rows == VXC_PER_VOXEL;
        output->reach[a] =
            fmax(value->field.behind[a] + (sliced ? value->tensor_stride[a] - 1 : 0), value->field.ahead[a]);
    }
    memcpy(output->tensor_stride, value->tensor_stride, sizeof output->tensor_stride);
}

/* Makes *output the model's own copy of `given`, except for its name. */
static vxc_status check_output(const vxc_model *model, const vxc_model_output *given,
                               vxc_model_output *output) {
    VXC_REQUIRE(!vxc_model_find(&model->outputs, given->name),
                "the model has an output of that name already");
    VXC_ENSURE(model->outputs.count < VXC_MODEL_MAX_OUTPUTS, VXC_ERR_RANGE, "a model has at most %d outputs",
               VXC_MODEL_MAX_OUTPUTS);
    *output = (vxc_model_output)VXC_MODEL_OUTPUT_INIT(NULL, NULL, VXC_PER_POINT);
    VXC_TRY(vxc_keys_copy(vxc_output_schema(given, model->input.dims), given, output));
    const vxc_model_value *value = NULL;
    VXC_TRY(vxc_model_find_value(model, "node", &output->node, &value));
    const bool of_voxels = output->rows == VXC_PER_POINT || output->rows == VXC_DENSE;
    VXC_REQUIRE(output->rows == value->rows || (of_voxels && value->rows == VXC_PER_VOXEL),
                "its rows do not fit node \"%s\", which has %s", output->node,
                vxc_describe_rows(value->rows));
    if (output->rows == VXC_DENSE)
        VXC_TRY(value->rows == VXC_DENSE ? check_own_extent(value, output) : check_dense(model, output));
    describe(value, output);
    return VXC_OK;
}

vxc_status vxc_model_put_output(vxc_model *model, const vxc_model_output *output) {
    VXC_REQUIRE_ARG(model);
    VXC_REQUIRE_ARG(output);
    vxc_model_output given = VXC_MODEL_OUTPUT_INIT(NULL, NULL, VXC_PER_POINT);
    VXC_TRY(vxc_read_struct("output", output, &given));
    VXC_TRY(vxc_model_check_name("an output's name", given.name));
    vxc_named_output *ours = calloc(1, sizeof *ours);
    VXC_REQUIRE_HOST_MEMORY(ours);
    vxc_status status = check_output(model, &given, &ours->output);
    ours->output.name = memcpy(ours->name, given.name, strlen(given.name) + 1);
    if (status == VXC_OK) status = vxc_model_append(&model->outputs, given.name, ours);
    if (status != VXC_OK) free(ours);
    return vxc_model_blame("output", given.name, status);
}

vxc_status vxc_model_add_output(vxc_model *model, const vxc_model_output *output) {
    return vxc_blame(__func__, vxc_model_put_output(model, output));
}

int64_t vxc_model_output_count(const vxc_model *model) {
    if (!model) return 0;
    return model->outputs.count ? model->outputs.count : model->nodes.count > 0;
}

static vxc_model_output output_at(const vxc_model *model, int64_t index) {
    if (model->outputs.count) return ((const vxc_named_output *)model->outputs.items[index])->output;
    const vxc_model_node *last = model->nodes.items[model->nodes.count - 1];
    vxc_model_output output = VXC_MODEL_OUTPUT_INIT("output", last->name, VXC_PER_POINT);
    if (last->value.rows != VXC_PER_VOXEL) output.rows = last->value.rows;
    describe(&last->value, &output);
    return output;
}

vxc_status vxc_model_get_output(const vxc_model *model, int64_t index, vxc_model_output *output) {
    VXC_REQUIRE(model, "%s: model is NULL", __func__);
    VXC_REQUIRE(index >= 0 && index < vxc_model_output_count(model),
                "%s: index is %" PRId64 ", but the model has %" PRId64 " outputs", __func__, index,
                vxc_model_output_count(model));
    const vxc_model_output ours = output_at(model, index);
    return vxc_blame(__func__, vxc_write_struct("output", &ours, output));
}
