/* Checking and copying the description of a model's input. */
#include <stdio.h>
#include <stdlib.h>

#include "net/model/schema.h"

static vxc_status set_grid(vxc_model *model, const vxc_voxel_grid *given, int32_t dims) {
    VXC_REQUIRE(given, "input->grid is NULL");
    vxc_voxel_grid grid = model->grid = (vxc_voxel_grid)VXC_VOXEL_GRID_INIT(1);
    VXC_TRY(vxc_read_struct("input->grid", given, &grid));
    vxc_tensor no_points = vxc_tensor_view(NULL, 0, dims, VXC_F64);
    vxc_coords *set = NULL;
    VXC_TRY(vxc_voxelize(model->manager, &no_points, NULL, &grid, NULL, &set, NULL));
    vxc_coords_release(set);
    model->grid.precision = grid.precision;
    model->grid.scaling = grid.scaling;
    for (int a = 0; a < dims; a++) {
        VXC_REQUIRE(grid.lower[a] < grid.upper[a], "the grid's bounds on axis %d keep no point", a);
        model->grid.size[a] = grid.size[a];
        model->grid.origin[a] = grid.origin[a];
        model->grid.lower[a] = grid.lower[a];
        model->grid.upper[a] = grid.upper[a];
    }
    return VXC_OK;
}

/* The copy ends with NULL. */
static vxc_status copy_names(const char *list, const char *const *names, int64_t count, char ***out) {
    VXC_ENSURE(count <= VXC_MODEL_MAX_CHANNELS, VXC_ERR_RANGE, "%" PRId64 " %s are more than the limit of %d",
               count, list, VXC_MODEL_MAX_CHANNELS);
    if (count == 0) return VXC_OK;
    VXC_REQUIRE(names, "input->%s is NULL", list);
    *out = (char **)calloc((size_t)count + 1, sizeof **out);
    VXC_REQUIRE_HOST_MEMORY(*out);
    for (int64_t i = 0; i < count; i++) {
        char what[48];
        (void)snprintf(what, sizeof what, "%s[%" PRId64 "]", list, i);
        VXC_TRY(vxc_model_check_name(what, names[i]));
        (*out)[i] = strdup(names[i]);
        VXC_REQUIRE_HOST_MEMORY((*out)[i]);
    }
    return VXC_OK;
}

static vxc_status set_features(vxc_model *model, const vxc_model_input *input) {
    VXC_REQUIRE(input->feature_count > 0, "the input has %" PRId64 " features, and needs at least one",
                input->feature_count);
    VXC_TRY(copy_names("features", input->features, input->feature_count, &model->features));
    model->feature_scales = calloc((size_t)input->feature_count, sizeof *model->feature_scales);
    VXC_REQUIRE_HOST_MEMORY(model->feature_scales);
    for (int64_t i = 0; i < input->feature_count; i++) {
        model->feature_scales[i] = input->feature_scales ? input->feature_scales[i] : 1;
        VXC_REQUIRE(isfinite(model->feature_scales[i]), "feature_scales[%" PRId64 "] is not finite", i);
    }
    return VXC_OK;
}

static vxc_status set_ranges(vxc_model *model, const vxc_model_input *input) {
    if (!input->feature_ranges) return VXC_OK;
    model->feature_ranges = calloc((size_t)input->feature_count, 2 * sizeof *model->feature_ranges);
    VXC_REQUIRE_HOST_MEMORY(model->feature_ranges);
    for (int64_t i = 0; i < input->feature_count; i++) {
        const double *range =
            memcpy(model->feature_ranges + 2 * i, input->feature_ranges + 2 * i, 2 * sizeof *range);
        VXC_REQUIRE(isfinite(range[0]) && isfinite(range[1]) && range[0] <= range[1],
                    "feature_ranges[%" PRId64 "] is %g to %g, not finite and in order", i, range[0],
                    range[1]);
    }
    return VXC_OK;
}

static vxc_status set_axes(vxc_model *model, const vxc_model_input *input) {
    static const char *const usual[VXC_MAX_DIMS] = {"x",       "y",       "z",      "column3",
                                                    "column4", "column5", "column6"};
    VXC_TRY(copy_names("axes", input->axes ? input->axes : usual, input->dims, &model->axes));
    model->input_value =
        (vxc_model_value){input->feature_count, VXC_PER_VOXEL, .tensor_stride = VXC_EVERY_AXIS(1)};
    for (int a = 0; a < input->dims; a++) {
        model->has_own_axes |= strcmp(model->axes[a], usual[a]) != 0;
        for (int earlier = 0; earlier < a; earlier++)
            VXC_REQUIRE(strcmp(model->axes[a], model->axes[earlier]) != 0, "two axes are named \"%s\"",
                        model->axes[a]);
        if (!input->tensor_stride) continue;
        VXC_REQUIRE(input->tensor_stride[a] > 0, "tensor_stride[%d] is %d, not positive", a,
                    input->tensor_stride[a]);
        model->input_value.tensor_stride[a] = input->tensor_stride[a];
        model->input_value.field.ahead[a] = input->tensor_stride[a] - 1;
    }
    VXC_REQUIRE(isfinite(input->unit) && input->unit >= 0, "unit is %g, not finite and at least 0",
                input->unit);
    return VXC_OK;
}

static vxc_status set_class_codes(vxc_model *model, const vxc_model_input *input) {
    if (!input->class_codes) return VXC_OK;
    VXC_REQUIRE(input->class_count, "it has class_codes, but no classes");
    model->class_codes = calloc((size_t)input->class_count, sizeof *model->class_codes);
    VXC_REQUIRE_HOST_MEMORY(model->class_codes);
    for (int64_t i = 0; i < input->class_count; i++) {
        const int32_t code = model->class_codes[i] = input->class_codes[i];
        VXC_REQUIRE(code >= 0 && code <= UINT8_MAX, "class_codes[%" PRId64 "] is %d, not 0 to 255", i, code);
    }
    return VXC_OK;
}

static vxc_status check_cap(const char *name, int64_t cap) {
    VXC_REQUIRE(cap >= 0 && cap <= VXC_MAX_ROWS, "%s is %" PRId64 ", not 0 to VXC_MAX_ROWS", name, cap);
    return VXC_OK;
}

vxc_status vxc_model_set_input(vxc_model *model, const vxc_model_input *input) {
    vxc_model_input ours = VXC_MODEL_INPUT_INIT;
    VXC_TRY(vxc_read_struct("input", input, &ours));
    VXC_TRY(vxc_manager_create(model->ctx, ours.dims, &model->manager));
    VXC_TRY(set_grid(model, ours.grid, ours.dims));
    VXC_REQUIRE(vxc_is_reduction(ours.reduction), "input->reduction is %d, no vxc_reduction",
                (int)ours.reduction);
    VXC_TRY(set_features(model, &ours));
    VXC_TRY(set_ranges(model, &ours));
    VXC_TRY(set_axes(model, &ours));
    VXC_TRY(check_cap("max_points_per_voxel", ours.max_points_per_voxel));
    VXC_TRY(check_cap("max_voxels", ours.max_voxels));
    VXC_REQUIRE(ours.class_count >= 0, "input->class_count is negative: %" PRId64, ours.class_count);
    VXC_TRY(copy_names("classes", ours.classes, ours.class_count, &model->classes));
    VXC_TRY(set_class_codes(model, &ours));
    VXC_REQUIRE(isfinite(ours.ground_cell) && ours.ground_cell >= 0,
                "ground_cell is %g, not finite and at least 0", ours.ground_cell);
    if (ours.max_voxels) model->input_value.field.global = VXC_MODEL_INPUT_NAME;

    ours.class_codes = model->class_codes;
    ours.grid = &model->grid;
    ours.features = (const char *const *)model->features;
    ours.feature_scales = model->feature_scales;
    ours.classes = (const char *const *)model->classes;
    ours.axes = (const char *const *)model->axes;
    ours.feature_ranges = model->feature_ranges;
    ours.tensor_stride = model->input_value.tensor_stride;
    model->input = ours;
    return VXC_OK;
}
