#include "support/model_files.h"

#include <stdio.h>
#include <stdlib.h>

static void remove_path(void *path) { (void)remove(path); }

const char *model_path(void) {
    const char *parent = getenv("TMPDIR");
    char *folder = (char *)text("%s/voxconv-model-XXXXXX", parent ? parent : "/tmp");
    ck_assert_ptr_nonnull(mkdtemp(folder));
    defer(remove_path, folder);
    char *path = (char *)text("%s/model.safetensors", folder);
    defer(remove_path, path);
    return path;
}

const char *save_model(const vxc_model *model) {
    const char *path = model_path();
    OK(vxc_model_save(model, path));
    return path;
}

vxc_model *load_model(const char *path) {
    vxc_model *model = NULL;
    OK(vxc_model_load(path, &model));
    defer(release_model, model);
    return model;
}

void add_sample_tensor(vxc_model *model, const char *name, int64_t rows, int64_t cols, vxc_dtype dtype,
                       double middle) {
    size_t size = vxc_dtype_size(dtype);
    char *bytes = scratch((size_t)(rows * cols) * size);
    for (int64_t i = 0; i < rows * cols; i++)
        encode(middle + (double)(i * 7 % 13 - 6) / 8, dtype, bytes + (size_t)i * size);
    vxc_tensor values = vxc_tensor_view(bytes, rows, cols, dtype);
    OK(vxc_model_add_tensor(model, name, &values));
}

static vxc_model *sample_input(void) {
    static const vxc_voxel_grid grid = {
        sizeof grid,        {0.05, 0.05, 0.1}, {-1, 0, 4e6},      {-HUGE_VAL, -80, -HUGE_VAL},
        {80, 80, HUGE_VAL}, VXC_PRECISION_F64, VXC_SCALING_DIVIDE};
    static const char *const features[] = {"z", "intensity"}, *const classes[] = {"road", "fa\u00e7ade",
                                                                                  "\"other\""};
    static const double scales[] = {1, 1.0 / 255};
    const vxc_model_input description = {sizeof description, &grid,  3, VXC_REDUCE_MAX, 2,
                                         features,           scales, 3, classes,        .axes = NULL};
    vxc_model *model = NULL;
    OK(vxc_model_create(&description, &model));
    defer(release_model, model);
    return model;
}

vxc_model *sample_model(void) {
    vxc_model *model = sample_input();
    add_sample_tensor(model, "cross", 7, 2, VXC_BF16, 0);
    add_sample_tensor(model, "vector", 1, 2, VXC_F64, 1);
    add_sample_tensor(model, "cube", 8 * 2, 2, VXC_F32, 0);
    add_sample_tensor(model, "pair", 2 * 2, 2, VXC_F32, 0);
    add_sample_tensor(model, "head", 4, 3, VXC_F32, 0);
    add_sample_tensor(model, "head.bias", 1, 3, VXC_F16, 0);

    static const int32_t offsets[] = {0, 0, 0, 1, -2, 3};
    const vxc_kernel_shape cell = VXC_KERNEL_SHAPE_INIT(2, 2);
    vxc_kernel_shape cross = VXC_KERNEL_SHAPE_INIT(3, 1), list = VXC_KERNEL_SHAPE_INIT(1, 1), padded = cell;
    cross.region = VXC_REGION_CROSS;
    cross.dilation[2] = 2;
    list.region = VXC_REGION_LIST;
    list.offset_count = 2;
    list.offsets = offsets;
    padded.region = VXC_REGION_PADDED;
    padded.padding[0] = 1;
    padded.extent[1] = 100;
    const vxc_node nodes[] = {
        {NODE_OF(CONV, "depthwise", "input"), .shape = &cross, .groups = 2, .weights = "cross",
         .bias = "vector"},
        {NODE_OF(BATCH_NORM, "norm", "depthwise"), .mean = "vector", .variance = "vector", .epsilon = 1e-3},
        {NODE_OF(ACTIVATION, "leaky", "norm"), .activation = VXC_ACTIVATION_LEAKY_RELU, .alpha = 0.1},
        {NODE_OF(POOL, "down", "leaky"), .shape = &cell, .reduction = VXC_REDUCE_MEAN},
        {NODE_OF(CONV, "expand", "leaky"), .shape = &padded, .groups = 1, .weights = "cube",
         .output = VXC_OUTPUT_REACHED},
        {NODE_OF(COMBINE, "union", "down"), .other = "expand", .combination = VXC_COMBINE_SUBTRACT},
        {NODE_OF(CONV, "generate", "union"), .shape = &cell, .groups = 1, .weights = "cube", .transposed = 1,
         .output = VXC_OUTPUT_REACHED},
        {NODE_OF(CONV, "back", "generate"), .shape = &list, .groups = 1, .weights = "pair",
         .output = VXC_OUTPUT_TARGET, .other = "input"},
        {NODE_OF(INSTANCE_NORM, "instance", "back"), .weights = "vector", .bias = "vector", .epsilon = 1e-5},
        {NODE_OF(GLOBAL_POOL, "global", "instance"), .reduction = VXC_REDUCE_MAX},
        {NODE_OF(ACTIVATION, "gate", "global"), .activation = VXC_ACTIVATION_SIGMOID},
        {NODE_OF(COMBINE, "gated", "gate"), .other = "instance", .combination = VXC_COMBINE_MULTIPLY},
        {NODE_OF(POOL, "up", "down"), .shape = &cell, .reduction = VXC_REDUCE_SUM, .transposed = 1,
         .output = VXC_OUTPUT_TARGET, .other = "input"},
        {NODE_OF(COMBINE, "both", "gated"), .other = "up", .combination = VXC_COMBINE_CONCATENATE},
        {NODE_OF(LINEAR, "scores", "both"), .weights = "head", .bias = "head.bias"},
    };
    for (int i = 0; i < COUNT(nodes); i++) OK(vxc_model_add_node(model, &nodes[i]));
    return model;
}
