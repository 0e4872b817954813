/* Model files: round trips, files of other writers and earlier releases, and damaged ones. */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "net/graphs.h"
#include "support/model_files.h"
#include "support/recorded.h"

static const unsigned char version1[] = {
#include "version1_model.inc"
};
static const unsigned char version2[] = {
#include "version2_model.inc"
};
static const unsigned char version2_rows[] = {
#include "version2_rows_model.inc"
};
static const unsigned char version2_boxes[] = {
#include "version2_boxes_model.inc"
};

static void write_whole(const char *path, const void *bytes, size_t size) {
    (void)remove(path); /* some file systems flush a file that is overwritten */
    FILE *stream = fopen(path, "wb");
    ck_assert_ptr_nonnull(stream);
    size_t written = fwrite(bytes, 1, size, stream);
    ck_assert_msg(fclose(stream) == 0 && written == size, "cannot write %s", path);
}

static void assert_same_names(const char *const *a, const char *const *b, int64_t count) {
    for (int64_t i = 0; i < count; i++) ck_assert_pstr_eq(a[i], b[i]);
}

static void assert_same_input(const vxc_model *got, const vxc_model *expected) {
    vxc_model_input a = VXC_MODEL_INPUT_INIT, b = VXC_MODEL_INPUT_INIT;
    OK(vxc_model_get_input(got, &a));
    OK(vxc_model_get_input(expected, &b));
    ck_assert(a.dims == b.dims && a.reduction == b.reduction);
    ck_assert(a.feature_count == b.feature_count && a.class_count == b.class_count);
    ck_assert_mem_eq(a.grid, b.grid, sizeof *a.grid);
    ck_assert_mem_eq(a.feature_scales, b.feature_scales, (size_t)a.feature_count * sizeof(double));
    assert_same_names(a.features, b.features, a.feature_count);
    assert_same_names(a.classes, b.classes, a.class_count);
}

static void assert_same_tensor(const vxc_model *got, const vxc_model *expected, const char *name) {
    vxc_tensor a, b;
    OK(vxc_model_get_tensor(got, name, &a));
    OK(vxc_model_get_tensor(expected, name, &b));
    ck_assert(a.rows == b.rows && a.channels == b.channels && a.dtype == b.dtype);
    ck_assert_mem_eq(a.data, b.data, (size_t)(a.rows * a.channels) * vxc_dtype_size(a.dtype));
}

static void assert_same_shape(const vxc_kernel_shape *a, const vxc_kernel_shape *b) {
    ck_assert(a->region == b->region && a->offset_count == b->offset_count);
    for (int i = 0; i < VXC_MAX_DIMS; i++) {
        ck_assert(a->size[i] == b->size[i] && a->stride[i] == b->stride[i] &&
                  a->dilation[i] == b->dilation[i]);
        ck_assert(a->padding[i] == b->padding[i] && a->extent[i] == b->extent[i]);
    }
    for (int64_t i = 0; i < 3 * a->offset_count; i++) ck_assert_int_eq(a->offsets[i], b->offsets[i]);
}

static void assert_same_model(const vxc_model *got, const vxc_model *expected) {
    assert_same_input(got, expected);
    ck_assert_int_eq(vxc_model_node_count(got), vxc_model_node_count(expected));
    for (int64_t i = 0; i < vxc_model_node_count(got); i++) {
        vxc_node a = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL), b = a;
        OK(vxc_model_get_node(got, i, &a));
        OK(vxc_model_get_node(expected, i, &b));
        note(NOTE_LAYER, "node %s", b.name);
        const char *names[] = {a.name, a.input, a.other, a.weights, a.bias, a.mean, a.variance};
        assert_same_names(names,
                          (const char *[]){b.name, b.input, b.other, b.weights, b.bias, b.mean, b.variance},
                          COUNT(names));
        for (int t = 3; t < COUNT(names); t++)
            if (names[t]) assert_same_tensor(got, expected, names[t]);
        ck_assert(a.op == b.op && a.transposed == b.transposed && a.output == b.output &&
                  a.groups == b.groups);
        ck_assert(a.activation == b.activation && a.reduction == b.reduction &&
                  a.combination == b.combination);
        ck_assert(a.alpha == b.alpha && a.epsilon == b.epsilon && a.channels == b.channels &&
                  !a.shape == !b.shape);
        if (a.shape && b.shape) assert_same_shape(a.shape, b.shape);
    }
}

static vxc_safetensors *open_saved(const vxc_model *model) {
    vxc_safetensors *file = NULL;
    OK(vxc_safetensors_open(save_model(model), &file));
    defer(close_safetensors, file);
    return file;
}

TEST(round_trip, ON_CPU) {
    const vxc_model *model = sample_model();
    assert_same_model(load_model(save_model(model)), model);
    size_t count = 0;
    const vxc_stored_tensor *tensors = vxc_safetensors_list(open_saved(model), &count);
    ck_assert_uint_eq(count, 6);
    for (size_t i = 0; i < count; i++)
        ck_assert_int_eq(tensors[i].offset % (tensors[i].bytes / tensors[i].elements), 0);
}

TEST(version_1_always_loads, ON_CPU) {
    const char *path = model_path();
    write_whole(path, version1, sizeof version1);
    assert_same_model(load_model(path), sample_model());
}

/* The file gives each point the number of points in its voxel, by a sum of ones. Its grid has a size of 0.05,
 * and multiplies in the points' own type. So 0.35 is in the voxel of 0.37 as a float, whose product is
 * rounded up to 7. In double that float is in the voxel below, and the double 0.35 is not, although division
 * would put it there.
 *
 * The other four channels are a linear layer, a group norm and a layer norm of the count, as PyTorch gives
 * them. */
TEST(version_2_always_loads, ON_BOTH) {
    const char *path = model_path();
    write_whole(path, version2, sizeof version2);
    const vxc_model *model = load_model(path);
    assert_same_model(load_model(save_model(model)), model);

    const matrix by_count = MATRIX(4, 0.8156360, 0.7872610, -1.1082454, -0.2572243, /* 1, beside a 2 */
                                   1.5055139, -0.3554307, -0.5716338, 0.9345310,    /* 2, beside a 1 */
                                   1.4653794, -0.0896428, -0.7971626, 0.5762327);   /* 3, alone */
    const vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(3);
    vxc_plan *plan = make_plan(model, &options);
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_F64; dtype++) {
        const vxc_frame frame = {.struct_size = sizeof frame,
                                 .points = input(MATRIX(1, (double)0.35F, 0.35, 0.37), dtype),
                                 .features = input(filled(3, 1, 1), VXC_F32),
                                 .out = output(3, 5, VXC_F32)};
        OK(vxc_plan_run(plan, &frame));
        OK(vxc_plan_wait(plan, NULL));
        matrix out = fetch(frame.out), counts = columns(out, 0, 1), norms = columns(out, 1, 4);
        assert_equal("counts", counts, dtype == VXC_F32 ? MATRIX(1, 3, 3, 3) : MATRIX(1, 1, 2, 2));
        for (int64_t r = 0; r < out.rows; r++)
            assert_close("norms", (matrix){1, 4, row_of(norms, r)},
                         (matrix){1, 4, row_of(by_count, (int64_t)counts.values[r] - 1)},
                         tolerance_of(VXC_F32, false));
    }
}

/* The file has every function, pruning, the ops on points and each kind of output. Beside its weights it
 * holds what PyTorch gave for each output, as the tensor "expected." and the output's name. */
TEST(the_row_ops_of_version_2_always_load, ON_BOTH) {
    const char *path = model_path();
    write_whole(path, version2_rows, sizeof version2_rows);
    const vxc_model *model = load_model(save_model(load_model(path)));
    vxc_model_input given = VXC_MODEL_INPUT_INIT;
    OK(vxc_model_get_input(model, &given));
    ck_assert_str_eq(given.axes[0], "range");
    ck_assert(given.unit == 0.01 && given.tensor_stride[0] == 2 && given.feature_ranges[3] == 2);
    ck_assert_int_eq(vxc_model_output_count(model), 12);

    vxc_plan *plan = make_plan(model, &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(5));
    vxc_frame frame = frame_of(input(MATRIX(1, 0.5, 1.25, 2.5, 5, 4.5), VXC_F32), NULL);
    frame.features = input(MATRIX(2, 0.15, 0.9, 0.3, 0.5, 0.75, 0.25, 0.6, 0.2, 0.2, 0.7), VXC_F32);
    vxc_frame_output outputs[12] = {0};
    for (int64_t i = 0; i < COUNT(outputs); i++)
        outputs[i].out = output(output_info(plan, i).capacity, output_info(plan, i).channels, VXC_F32);
    frame.output_count = COUNT(outputs);
    frame.outputs = outputs;
    OK(vxc_plan_run(plan, &frame));
    OK(vxc_plan_wait(plan, NULL));
    for (int64_t i = 0; i < frame.output_count; i++) {
        const vxc_output_info info = output_info(plan, i);
        vxc_tensor expected;
        OK(vxc_model_get_tensor(model, text("expected.%s", info.name), &expected));
        matrix out = fetch(frame.outputs[i].out);
        if (info.rows == VXC_PER_VOXEL) out.rows = stage_info(plan, info.stage).rows;
        assert_close(info.name, out, (matrix){expected.rows, expected.channels, expected.data},
                     tolerance_of(VXC_F32, false));
    }
}

/* The file has both caps, dense layers and a decoder. It holds a cloud as the tensor "points", and what
 * PyTorch gave for that. */
TEST(the_detector_of_version_2_always_loads, ON_BOTH) {
    const char *path = model_path();
    write_whole(path, version2_boxes, sizeof version2_boxes);
    const vxc_model *model = load_model(save_model(load_model(path)));
    vxc_tensor points, expected;
    OK(vxc_model_get_tensor(model, "points", &points));
    OK(vxc_model_get_tensor(model, "expected.boxes", &expected));
    vxc_plan *plan = make_plan(model, &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(points.rows));
    const vxc_output_info info = output_info(plan, 0);
    const matrix cloud = {points.rows, points.channels, points.data}; /* The axes are z, y and x. */
    vxc_frame frame = frame_of(
        input(side_by_side(side_by_side(columns(cloud, 2, 1), columns(cloud, 1, 1)), columns(cloud, 0, 1)),
              VXC_F32),
        output(info.capacity, info.channels, VXC_F32));
    frame.features = input(cloud, VXC_F32);
    OK(vxc_plan_run(plan, &frame));
    OK(vxc_plan_wait(plan, NULL));
    matrix out = fetch(frame.out);
    out.rows = stage_info(plan, info.stage).rows;
    assert_close("the boxes", out, (matrix){expected.rows, expected.channels, expected.data},
                 tolerance_of(VXC_F32, false));
}

TEST(a_loaded_model_runs_as_its_steps_do, ON_BOTH) {
    const vxc_model *model = sample_model();
    matrix points = random_matrix(3000, 3), features = random_matrix(points.rows, 2);
    for (int64_t r = 0; r < points.rows; r++) row_of(points, r)[2] += 4e6;
    stepwise run = run_stepwise(model, points, features, zeros(0, 0), 1, VXC_F32);

    const vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(points.rows);
    vxc_plan *plan = make_plan(load_model(save_model(model)), &options);
    const vxc_frame frame = {.struct_size = sizeof frame,
                             .points = run.points,
                             .features = input(features, VXC_F32),
                             .out = output(points.rows, 3, VXC_F32)};
    OK(vxc_plan_run(plan, &frame));
    OK(vxc_plan_wait(plan, NULL));
    assert_near_largest("scores", fetch(frame.out), stepwise_output(&run), 1e-5);
}

/* In JSON below, a ' stands for a ". */
#define INPUT "'input':{'grid':{'size':0.05},'features':['one']}"
#define RELU "{'name':'n','op':'activation','input':'input','activation':'relu'}"
#define WITH_NODE(keys) "{'version':1," INPUT ",'nodes':[{'name':'n','input':'input'," keys "}]}"
#define WITH_KERNEL(keys) WITH_NODE("'op':'conv','weights':'w','kernel':{" keys "}")
#define WITH_INPUT(keys) "{'version':1,'input':{" keys "},'nodes':[" RELU "]}"

static const char *with_quotes(const char *json, const char *quote) {
    char *result = scratch(2 * strlen(json) + 1), *end = result;
    for (; *json; json++) end = *json == '\'' ? stpcpy(end, quote) : stpncpy(end, json, 1);
    return result;
}

/* As Python would save it: 16 zeros "w" in `shape`, a bias "b" of one axis, and a counter. */
static const char *foreign_file(const char *graph, const char *shape) {
    enum { DATA_BYTES = 80 };
    const char *header =
        with_quotes(text("{'__metadata__':{'format':'pt','%s':'%s'},"
                         "'steps':{'dtype':'I64','shape':[],'data_offsets':[0,8]},"
                         "'b':{'dtype':'F32','shape':[2],'data_offsets':[8,16]},"
                         "'w':{'dtype':'F32','shape':[%s],'data_offsets':[16,80]}}",
                         graph ? "voxconv.model" : "other", with_quotes(graph ? graph : "", "\\\""), shape),
                    "\"");
    uint64_t length = strlen(header);
    char *bytes = scratch(sizeof length + length + DATA_BYTES);
    memcpy(bytes, &length, sizeof length);
    memcpy(bytes + sizeof length, header, length + 1);
    const char *path = model_path();
    write_whole(path, bytes, sizeof length + length + DATA_BYTES);
    return path;
}

TEST(leaves_defaults_out, ON_CPU) {
    const char *graph = "{'version':1," INPUT ",'nodes':[" RELU "]}";
    ck_assert_str_eq(recorded_text(open_saved(load_model(foreign_file(graph, "16"))), "voxconv.model"),
                     with_quotes(graph, "\""));
}

static void assert_load_refused(const char *path, vxc_status status, const char *words) {
    vxc_model *model = scratch(1);
    REFUSED(status, words, vxc_model_load(path, &model));
    ck_assert_ptr_null(model);
    ck_assert_ptr_nonnull(strstr(vxc_last_error(), path));
}

TEST(takes_tensors_in_their_natural_ranks, ON_CPU) {
    const char *graph = WITH_NODE("'op':'conv','weights':'w','bias':'b','kernel':{'size':[2,2,2]}");
    const vxc_model *model = load_model(foreign_file(graph, "8,1,2"));
    assert_same_model(model, load_model(foreign_file(graph, "8,2")));
    assert_load_refused(foreign_file(graph, "1,8,2"), VXC_ERR_FORMAT, "weights \"w\" has 1 offsets");
    assert_load_refused(foreign_file(graph, "2,2,2,1,2"), VXC_ERR_FORMAT, "tensor \"w\" has 5 axes");
}

static const struct {
    const char *words, *graph;
} bad_graphs[] = {
    {"not a voxconv model", NULL},
    {"not JSON", "{'version':1,"},
    {"duplicate", "{'version':1,'version':1}"},
    {"no 'version'", "[]"},
    {"no 'version'", "{'version':'1'}"},
    {"unknown key 'layers'", "{'version':1," INPUT ",'layers':[]}"},
    {"'input' is missing", "{'version':1,'nodes':[]}"},
    {"'nodes' must be a list", "{'version':1," INPUT ",'nodes':{}}"},
    {"no nodes", "{'version':1," INPUT ",'nodes':[]}"},
    {"nodes[1]: it must be a JSON object", "{'version':1," INPUT ",'nodes':[" RELU ",7]}"},
    {"2 classes, but its output, node 'n', has 1",
     "{'version':1," INPUT ",'classes':['a','b'],'nodes':[" RELU "]}"},
    {"'grid' is missing", WITH_INPUT("'features':['x']")},
    {"'dims' is 8", WITH_INPUT("'dims':8,'grid':{'size':1},'features':['x']")},
    {"grid: 'size' has 3 values for 2 axes", WITH_INPUT("'dims':2,'grid':{'size':[1,1,1]},'features':['x']")},
    {"'origin' must be a number", WITH_INPUT("'grid':{'size':1,'origin':null},'features':['x']")},
    {"not positive", WITH_INPUT("'grid':{'size':0},'features':['x']")},
    {"'precision' does not apply", WITH_INPUT("'grid':{'size':1,'precision':'points'},'features':['x']")},
    {"'features' must be a list", WITH_INPUT("'grid':{'size':1},'features':'x'")},
    {"'features' must be a string", WITH_INPUT("'grid':{'size':1},'features':[1]")},
    {"0 values for 1 features", WITH_INPUT("'grid':{'size':1},'features':['x'],'feature_scales':[]")},
    {"node 'n': unknown op 'attention'", WITH_NODE("'op':'attention','heads':4")},
    {"node 'n': 'op' is missing", WITH_NODE("'weights':'w'")},
    {"node 'n': unknown key 'weight'", WITH_NODE("'op':'linear','weight':'w'")},
    {"'groups' does not apply", WITH_NODE("'op':'linear','weights':'b','groups':1")},
    {"'alpha' is missing", WITH_NODE("'op':'activation','activation':'elu'")},
    {"unknown reduction 'avg'", WITH_NODE("'op':'global_pool','reduction':'avg'")},
    {"'transposed' must be true or false", WITH_NODE("'op':'conv','transposed':1")},
    {"'kernel' is missing", WITH_NODE("'op':'conv','weights':'w'")},
    {"'steps', which is no floating-point tensor", WITH_NODE("'op':'linear','weights':'steps'")},
    {"node 'n': kernel: 'size' is missing", WITH_KERNEL("")},
    {"'size' must be a whole number", WITH_KERNEL("'size':2.5")},
    {"'stride' must be a whole number", WITH_KERNEL("'size':2,'stride':4294967298")},
    {"'padding' does not apply", WITH_KERNEL("'size':2,'padding':1")},
    {"VXC_MAX_VOLUME", WITH_KERNEL("'size':33")},
    {"each of 'offsets' must be a list", WITH_KERNEL("'region':'list','offsets':[0,0,0]")},
    {"'offsets' has 2 values for 3 axes", WITH_KERNEL("'region':'list','offsets':[[0,0]]")},
    {"unknown key '?[2J'", WITH_NODE("'\\\\u001b[2J':1")},
    {"control character", WITH_INPUT("'grid':{'size':1},'features':['\\\\u0085']")},
    {"plus epsilon, is not positive",
     "{'version':1,'input':{'grid':{'size':1},'features':['x','y']},'nodes':[{'name':'n','input':'input',"
     "'op':'batch_norm','mean':'b','variance':'b','epsilon':0}]}"},
    {"offset_count", WITH_KERNEL("'region':'list','offsets':[]")},
};

TEST_EACH(refuses_graph, ON_CPU, COUNT(bad_graphs), text("%d", item)) {
    assert_load_refused(foreign_file(bad_graphs[item].graph, "8,2"), VXC_ERR_FORMAT,
                        with_quotes(bad_graphs[item].words, "\""));
}

TEST(refuses_a_newer_version_and_a_missing_file, ON_CPU) {
    assert_load_refused(foreign_file("{'version':3,'subgraphs':[]}", "16"), VXC_ERR_UNSUPPORTED,
                        "format version 3");
    assert_load_refused(model_path(), VXC_ERR_IO, "cannot open");
}

TEST(refuses_a_weight_that_is_not_finite_wherever_it_is, ON_CPU) {
    vxc_model *model = sample_model();
    add_sample_tensor(model, "long", 3, 1001, VXC_F16, 0);
    const char *path = save_model(model);
    FILE *stream = fopen(path, "r+b");
    ck_assert(stream && fseek(stream, -2, SEEK_END) == 0 && fputs("\xFF\x7F", stream) >= 0 &&
              fclose(stream) == 0);
    assert_load_refused(path, VXC_ERR_FORMAT, "tensor \"long\": element 3002 is not finite");
}

TEST(refuses_every_truncation, ON_CPU) {
    const char *path = model_path();
    for (size_t size = 0; size < sizeof version1; size++) {
        write_whole(path, version1, size);
        assert_load_refused(path, VXC_ERR_FORMAT, NULL);
    }
}

/* A changed weight or name can be as valid as the original. A sample of those that load
 * is saved and loaded again, since each save waits for the disk. */
TEST(survives_corruption_of_any_byte, ON_CPU) {
    const char *path = model_path();
    size_t refused = 0;
    for (size_t at = 0; at < sizeof version1; at++) {
        size_t mark = scope_mark();
        unsigned char *bytes = memcpy(scratch(sizeof version1), version1, sizeof version1);
        bytes[at] ^= 1U << random_int(0, 7);
        note(NOTE_CASE, "byte %zu is %d", at, bytes[at]);
        write_whole(path, bytes, sizeof version1);
        vxc_model *model = NULL;
        vxc_status status = vxc_model_load(path, &model);
        defer(release_model, model);
        ck_assert(model ? status == VXC_OK : status == VXC_ERR_FORMAT || status == VXC_ERR_UNSUPPORTED);
        if (model && at % 16 == 0) assert_same_model(load_model(save_model(model)), model);
        refused += status != VXC_OK;
        unwind(mark);
    }
    ck_assert_uint_gt(refused, sizeof version1 / 2);
}

static const char *folder_of(const char *path) {
    return text("%.*s", (int)(strrchr(path, '/') - path), path);
}

static int files_beside(const char *path) {
    DIR *folder = opendir(folder_of(path));
    ck_assert_ptr_nonnull(folder);
    int count = -2; /* . and .. */
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

/* The limit stands in for a full disk. */
static vxc_status save_within(const vxc_model *model, const char *path, rlim_t bytes) {
    struct rlimit old;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &old), 0);
    void (*handler)(int) = signal(SIGXFSZ, SIG_IGN);
    (void)setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, old.rlim_max});
    vxc_status status = vxc_model_save(model, path);
    (void)setrlimit(RLIMIT_FSIZE, &old);
    (void)signal(SIGXFSZ, handler);
    return status;
}

TEST(a_failed_save_leaves_the_old_file, ON_CPU) {
    vxc_model *model = sample_model(), *empty = NULL;
    const char *path = save_model(model);
    REFUSED(VXC_ERR_IO, "cannot write", save_within(model, path, 1000));
    REFUSED(VXC_ERR_IO, "cannot create", vxc_model_save(model, text("%s/absent/model", folder_of(path))));
    REFUSED(VXC_ERR_IO, "not a regular file", vxc_model_save(model, folder_of(path)));

    vxc_model_input description = VXC_MODEL_INPUT_INIT;
    OK(vxc_model_get_input(model, &description));
    OK(vxc_model_create(&description, &empty));
    defer(release_model, empty);
    REFUSED(VXC_ERR_INVALID, "no nodes", vxc_model_save(empty, path));
    OK(vxc_model_add_node(empty, &(vxc_node)VXC_NODE_INIT(VXC_OP_ACTIVATION, "n", "input")));
    REFUSED(VXC_ERR_INVALID, "3 classes", vxc_model_save(empty, path));

    ck_assert_int_eq(files_beside(path), 1);
    assert_same_model(load_model(path), model);
}
