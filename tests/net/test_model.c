/* Building a model: what it keeps, and what it refuses. */
#include <string.h>

#include "support/model_files.h"

static vxc_node node_at(const vxc_model *model, int64_t index) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
    OK(vxc_model_get_node(model, index, &node));
    return node;
}

static vxc_node added(vxc_model *model, vxc_node node) {
    OK(vxc_model_add_node(model, &node));
    return node_at(model, vxc_model_node_count(model) - 1);
}

TEST(infers_channels, ON_CPU) {
    const vxc_model *model = sample_model();
    ck_assert_int_eq(vxc_model_node_count(model), 15);
    for (int i = 0; i < 15; i++) ck_assert_int_eq(node_at(model, i).channels, i == 14 ? 3 : i == 13 ? 4 : 2);
    ck_assert_str_eq(vxc_op_name(node_at(model, 1).op), "batch_norm");
    ck_assert_str_eq(vxc_op_name((vxc_op)255), "unknown op");
}

TEST(drops_the_fields_that_an_op_ignores, ON_CPU) {
    const vxc_kernel_shape bad = VXC_KERNEL_SHAPE_INIT(0, 0);
    vxc_node node = added(
        sample_model(), (vxc_node){NODE_OF(ACTIVATION, "n", "input"), .other = "?", .weights = "?",
                                   .bias = "?", .mean = "?", .variance = "?", .shape = &bad,
                                   .output = VXC_OUTPUT_TARGET, .groups = -1, .alpha = NAN, .epsilon = NAN});
    ck_assert(!node.other && !node.weights && !node.bias && !node.mean && !node.variance && !node.shape);
    ck_assert(node.groups == 1 && node.alpha == 0 && node.output == VXC_OUTPUT_STRIDED);
}

TEST(copies_what_it_is_given, ON_CPU) {
    vxc_model *model = sample_model();
    float values[] = {1, 2, NAN, 3, 4};
    char name[] = "w";
    int32_t offset[] = {1, 2, 3};
    OK(vxc_model_add_tensor(model, name, &(vxc_tensor){values, 2, 2, 3, VXC_F32}));
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(0, 1);
    shape.struct_size = offsetof(vxc_kernel_shape, padding);
    shape.padding[0] = -1; /* beyond the size */
    shape.region = VXC_REGION_LIST;
    shape.offset_count = 1;
    shape.offsets = offset;
    vxc_node node =
        added(model, (vxc_node){NODE_OF(CONV, name, "input"), .shape = &shape, .groups = 1, .weights = name});
    values[3] = 0;
    offset[2] = 0;
    name[0] = 'x';
    for (int i = 0; i < 100; i++) added(model, (vxc_node){NODE_OF(ACTIVATION, text("%d", i), "w")});

    ck_assert_str_eq(node.name, "w");
    ck_assert_uint_eq(node.shape->struct_size, sizeof shape);
    ck_assert_int_eq(node.shape->offsets[2], 3);
    vxc_tensor kept;
    OK(vxc_model_get_tensor(model, node.weights, &kept));
    ck_assert_int_eq(kept.stride, 2);
    ck_assert_mem_eq(kept.data, ((float[]){1, 2, 3, 4}), 4 * sizeof(float));
}

static const vxc_kernel_shape cell = VXC_KERNEL_SHAPE_INIT(2, 2), cube = VXC_KERNEL_SHAPE_INIT(3, 1),
                              flat = VXC_KERNEL_SHAPE_INIT(0, 1), unsized = {0};

#define CONV(from, kernel) NODE_OF(CONV, "n", from), .shape = (kernel), .groups = 1, .weights = "cube"
#define NORM NODE_OF(BATCH_NORM, "n", "input"), .mean = "vector"

/* Each is added to sample_model(), and its name is words of the message. */
static const struct {
    const char *name;
    vxc_node node;
} bad_nodes[] = {
    {"node->struct_size", {0}},
    {"name is NULL", {NODE_OF(ACTIVATION, NULL, "input")}},
    {"name is empty", {NODE_OF(ACTIVATION, "", "input")}},
    {"control character", {NODE_OF(ACTIVATION, "a\nb", "input")}},
    {"not UTF-8", {NODE_OF(ACTIVATION, "\xff", "input")}},
    {"node \"input\": the name is reserved", {NODE_OF(ACTIVATION, "input", "input")}},
    {"node \"norm\": the model has a node", {NODE_OF(ACTIVATION, "norm", "input")}},
    {"node \"n\": input is missing", {NODE_OF(ACTIVATION, "n", NULL)}},
    {"input is \"n\", which is no earlier node", {NODE_OF(ACTIVATION, "n", "n")}},
    {"no vxc_op", {.struct_size = sizeof(vxc_node), .name = "n", .op = (vxc_op)255}},
    {"no vxc_activation", {NODE_OF(ACTIVATION, "n", "input"), .activation = (vxc_activation)255}},
    {"no vxc_reduction", {NODE_OF(GLOBAL_POOL, "n", "input"), .reduction = (vxc_reduction)4}},
    {"no vxc_combination", {NODE_OF(COMBINE, "n", "input"), .combination = (vxc_combination)4}},
    {"no vxc_output_rule", {CONV("input", &cell), .output = (vxc_output_rule)4}},
    {"alpha is inf",
     {NODE_OF(ACTIVATION, "n", "input"), .activation = VXC_ACTIVATION_ELU, .alpha = INFINITY}},
    {"kernel shape is missing", {CONV("input", NULL)}},
    {"shape->struct_size", {CONV("input", &unsized)}},
    {"shape->size[0]", {CONV("input", &flat)}},
    {"weights \"cube\" has 16 rows, not 27 offsets", {CONV("input", &cube)}},
    {"bias \"head.bias\" is [1, 3], not [1, 2]", {CONV("input", &cell), .bias = "head.bias"}},
    {"not the strided one", {CONV("down", &cell), .transposed = 1}},
    {"not a multiple", {CONV("input", &cell), .transposed = 1, .output = VXC_OUTPUT_REACHED}},
    {"other is missing", {CONV("input", &cell), .output = VXC_OUTPUT_TARGET}},
    {"is 2 here, but 1 in \"norm\"", {CONV("input", &cell), .output = VXC_OUTPUT_TARGET, .other = "norm"}},
    {"target \"gate\" has a row for each batch item",
     {CONV("input", &cell), .output = VXC_OUTPUT_TARGET, .other = "gate"}},
    {"conv needs a set", {CONV("gate", &cell)}},
    {"groups is 0", {NODE_OF(CONV, "n", "input"), .shape = &cell}},
    {"2 groups do not divide", {NODE_OF(CONV, "n", "input"), .shape = &cell, .groups = 2, .weights = "head"}},
    {"4 groups do not divide", {NODE_OF(CONV, "n", "input"), .shape = &cell, .groups = 4, .weights = "cube"}},
    {"weights is missing", {NODE_OF(LINEAR, "n", "input")}},
    {"weights is \"absent\"", {NODE_OF(LINEAR, "n", "input"), .weights = "absent"}},
    {"weights \"head\" has 4 rows", {NODE_OF(LINEAR, "n", "input"), .weights = "head"}},
    {"variance is missing", {NORM}},
    {"epsilon is -1", {NORM, .variance = "vector", .epsilon = -1}},
    {"weights \"cross\" is [7, 2]", {NORM, .variance = "vector", .weights = "cross"}},
    {"element 0 of variance \"negative\"", {NORM, .variance = "negative", .epsilon = 0.75}},
    {"epsilon is 0", {NODE_OF(INSTANCE_NORM, "n", "input")}},
    {"epsilon is 0", {NODE_OF(LAYER_NORM, "n", "input")}},
    {"bias \"cross\" is [7, 2]", {NODE_OF(LAYER_NORM, "n", "input"), .bias = "cross", .epsilon = 1}},
    {"instance_norm needs a set", {NODE_OF(INSTANCE_NORM, "n", "gate"), .epsilon = 1}},
    {"pool needs a set", {NODE_OF(POOL, "n", "gate"), .shape = &cell}},
    {"global_pool needs a set", {NODE_OF(GLOBAL_POOL, "n", "gate")}},
    {"is 1 here, but 2 in \"down\"", {NODE_OF(COMBINE, "n", "input"), .other = "down"}},
    {"2 channels, but \"scores\" has 3", {NODE_OF(COMBINE, "n", "input"), .other = "scores"}},
};

TEST_EACH(refuses_node, ON_CPU, COUNT(bad_nodes), text("%d", item)) {
    vxc_model *model = sample_model();
    add_sample_tensor(model, "negative", 1, 2, VXC_F32, 0);
    REFUSED(VXC_ERR_INVALID, bad_nodes[item].name, vxc_model_add_node(model, &bad_nodes[item].node));
    ck_assert_int_eq(vxc_model_node_count(model), 15);
    added(model, (vxc_node){NODE_OF(ACTIVATION, "n", "input")});
}

TEST(refuses_tensors, ON_CPU) {
    vxc_model *model = sample_model();
    double values[] = {1, 2};
    vxc_tensor good = vxc_tensor_view(values, 1, 2, VXC_F64), found;
    REFUSED(VXC_ERR_INVALID, "tensor \"cube\"", vxc_model_add_tensor(model, "cube", &good));
    REFUSED(VXC_ERR_INVALID, "reserved", vxc_model_add_tensor(model, "__metadata__", &good));
    REFUSED(VXC_ERR_INVALID, "empty", vxc_model_add_tensor(model, "", &good));
    REFUSED(VXC_ERR_INVALID, "values is NULL", vxc_model_add_tensor(model, "t", NULL));
    REFUSED(VXC_ERR_INVALID, "floating",
            vxc_model_add_tensor(model, "t", &(vxc_tensor){values, 1, 2, 2, VXC_I32}));
    REFUSED(VXC_ERR_INVALID, "no elements",
            vxc_model_add_tensor(model, "t", &(vxc_tensor){values, 1, 0, 0, VXC_F32}));
    REFUSED(VXC_ERR_INVALID, "data is NULL",
            vxc_model_add_tensor(model, "t", &(vxc_tensor){NULL, 1, 2, 2, VXC_F32}));
    REFUSED(VXC_ERR_RANGE, "elements",
            vxc_model_add_tensor(model, "t", &(vxc_tensor){values, INT64_MAX, 2, 2, VXC_F32}));
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_BF16; dtype++) {
        memset(values, 0, sizeof values);
        encode(dtype % 2 ? NAN : -INFINITY, dtype, (char *)values + vxc_dtype_size(dtype));
        good.dtype = dtype;
        REFUSED(VXC_ERR_INVALID, "tensor \"t\": element 1 is not finite",
                vxc_model_add_tensor(model, "t", &good));
    }
    REFUSED(VXC_ERR_INVALID, "no tensor \"t\"", vxc_model_get_tensor(model, "t", &found));
}

static void assert_input_refused(const vxc_model_input *description, vxc_status status, const char *words) {
    vxc_model *model = scratch(1);
    REFUSED(status, words, vxc_model_create(description, &model));
    ck_assert_ptr_null(model);
}

#define REFUSED_INPUT(status, words, change)                                                                 \
    do {                                                                                                     \
        vxc_voxel_grid grid = *good.grid;                                                                    \
        vxc_model_input bad = good;                                                                          \
        bad.grid = &grid;                                                                                    \
        (change);                                                                                            \
        assert_input_refused(&bad, status, words);                                                           \
    } while (0)

TEST(refuses_inputs, ON_CPU) {
    vxc_model_input good = VXC_MODEL_INPUT_INIT;
    OK(vxc_model_get_input(sample_model(), &good));
    assert_input_refused(NULL, VXC_ERR_INVALID, "input is NULL");
    REFUSED_INPUT(VXC_ERR_INVALID, "dims", bad.dims = 8);
    REFUSED_INPUT(VXC_ERR_INVALID, "grid is NULL", bad.grid = NULL);
    REFUSED_INPUT(VXC_ERR_INVALID, "size[1]", grid.size[1] = 0);
    REFUSED_INPUT(VXC_ERR_INVALID, "origin[2]", grid.origin[2] = NAN);
    REFUSED_INPUT(VXC_ERR_INVALID, "keep no point", grid.lower[2] = HUGE_VAL);
    REFUSED_INPUT(VXC_ERR_INVALID, "no vxc_reduction", bad.reduction = (vxc_reduction)4);
    REFUSED_INPUT(VXC_ERR_INVALID, "at least one", bad.feature_count = 0);
    REFUSED_INPUT(VXC_ERR_RANGE, "65536", bad.feature_count = 65537);
    REFUSED_INPUT(VXC_ERR_INVALID, "features is NULL", bad.features = NULL);
    REFUSED_INPUT(VXC_ERR_INVALID, "features[1] is empty", bad.features = ((const char *[]){"x", ""}));
    REFUSED_INPUT(VXC_ERR_INVALID, "feature_scales[1]", bad.feature_scales = ((double[]){1, INFINITY}));
    REFUSED_INPUT(VXC_ERR_INVALID, "class_count", bad.class_count = -1);
    REFUSED_INPUT(VXC_ERR_INVALID, "classes is NULL", bad.classes = NULL);
}

TEST(keeps_its_limits, ON_CPU) {
    vxc_model *model = sample_model();
    vxc_node node = added(model, (vxc_node){NODE_OF(ACTIVATION, text("%255d", 0), "input")});
    node.name = text("%256d", 0);
    REFUSED(VXC_ERR_RANGE, "longer than 255 bytes", vxc_model_add_node(model, &node));

    node = (vxc_node){NODE_OF(COMBINE, "input", "input"), .combination = VXC_COMBINE_CONCATENATE};
    for (int channels = 4; channels <= 2 * 65536; channels *= 2) {
        node.input = node.other = node.name;
        node.name = text("%d channels", channels);
        REFUSED(channels <= 65536 ? VXC_OK : VXC_ERR_RANGE, "limit of 65536",
                vxc_model_add_node(model, &node));
    }
    node = (vxc_node){NODE_OF(ACTIVATION, NULL, "input")};
    for (int64_t count = vxc_model_node_count(model); count <= 4096; count++) {
        node.name = text("%" PRId64, count);
        REFUSED(count < 4096 ? VXC_OK : VXC_ERR_RANGE, "at most 4096 nodes",
                vxc_model_add_node(model, &node));
    }
    vxc_tensor one = vxc_tensor_view((float[]){1}, 1, 1, VXC_F32);
    for (int count = 6; count <= 16384; count++)
        REFUSED(count < 16384 ? VXC_OK : VXC_ERR_RANGE, "at most 16384 tensors",
                vxc_model_add_tensor(model, text("%d", count), &one));
}

TEST(refuses_null_arguments_and_bad_indices, ON_CPU) {
    vxc_model *model = sample_model();
    vxc_node node = node_at(model, 0);
    vxc_model_input description = VXC_MODEL_INPUT_INIT;
    REFUSED(VXC_ERR_INVALID, "out is NULL", vxc_model_create(&description, NULL));
    REFUSED(VXC_ERR_INVALID, "model is NULL", vxc_model_add_node(NULL, &node));
    REFUSED(VXC_ERR_INVALID, "node is NULL", vxc_model_add_node(model, NULL));
    REFUSED(VXC_ERR_INVALID, "model is NULL", vxc_model_add_tensor(NULL, "t", NULL));
    REFUSED(VXC_ERR_INVALID, "model is NULL", vxc_model_get_input(NULL, &description));
    REFUSED(VXC_ERR_INVALID, "input is NULL", vxc_model_get_input(model, NULL));
    REFUSED(VXC_ERR_INVALID, "model is NULL", vxc_model_get_node(NULL, 0, &node));
    REFUSED(VXC_ERR_INVALID, "index is -1", vxc_model_get_node(model, -1, &node));
    REFUSED(VXC_ERR_INVALID, "index is 15", vxc_model_get_node(model, 15, &node));
    REFUSED(VXC_ERR_INVALID, "values is NULL", vxc_model_get_tensor(model, "cube", NULL));
    REFUSED(VXC_ERR_INVALID, "model is NULL", vxc_model_save(NULL, ""));
    REFUSED(VXC_ERR_INVALID, "path is NULL", vxc_model_save(model, NULL));
    REFUSED(VXC_ERR_INVALID, "out is NULL", vxc_model_load("", NULL));
    REFUSED(VXC_ERR_INVALID, "path is NULL", vxc_model_load(NULL, &model));
    ck_assert_int_eq(vxc_model_node_count(NULL), 0);
}
