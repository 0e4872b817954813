/* Whole networks as recorded from MinkowskiEngine, step by step and as plans. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "net/graphs.h"
#include "networks/networks.h"
#include "support/model_files.h"
#include "support/recorded.h"

static const struct {
    vxc_dtype dtype;
    double tolerance; /* of the largest value */
} precisions[] = {{VXC_F32, 1e-4}, {VXC_F16, 2e-2}};

static vxc_status fill_recorded(void *file, const weight_request *request, float *values) {
    matrix m = recorded_matrix(file, text("state_dict.%s", request->key));
    ck_assert_int_eq(m.rows, request->rows);
    ck_assert_int_eq(m.cols, request->channels);
    for (int64_t i = 0; i < m.rows * m.cols; i++) values[i] = (float)m.values[i];
    return VXC_OK;
}

static int64_t list_entry(const vxc_safetensors *file, const char *key, int index) {
    const char *at = recorded_text(file, key);
    for (; at && index > 0; index--) at = strchr(at + 1, ',');
    return at ? strtol(at + (*at == ','), NULL, 10) : 0;
}

static vxc_model_input three_channels(void) {
    static const vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    static const char *const features[] = {"red", "green", "blue"};
    vxc_model_input description = VXC_MODEL_INPUT_INIT;
    description.grid = &grid;
    description.features = features;
    description.feature_count = COUNT(features);
    return description;
}

typedef struct network_case {
    vxc_safetensors *file;
    vxc_model *model;
    matrix rows, points, features, batch;
    int32_t batch_size;
    bool per_point;
} network_case;

static network_case open_case(int item) {
    network_case c = {.file = open_recorded("network", item)};
    network_shape shape = {.init_dim = list_entry(c.file, "init_dim", 0),
                           .out_channels = list_entry(c.file, "out_channels", 0)};
    for (int i = 0; i < MINKUNET_STAGES; i++) {
        shape.layers[i] = (int)list_entry(c.file, "layers", i);
        shape.planes[i] = list_entry(c.file, "planes", i);
    }
    c.per_point = strcmp(recorded_text(c.file, "family"), "minkunet") == 0;
    vxc_model_input description = three_channels();
    weight_source source = {fill_recorded, c.file};
    OK((c.per_point ? build_minkunet : build_resnet)(&description, &shape, source, &c.model));
    defer(release_model, c.model);

    c.rows = recorded_matrix(c.file, "in_coords");
    c.features = recorded_matrix(c.file, "in_feats");
    c.batch = columns(c.rows, 0, 1);
    c.batch_size = (int32_t)list_entry(c.file, "batch_size", 0);
    c.points = columns(c.rows, 1, 3);
    for (int64_t i = 0; i < c.points.rows * c.points.cols; i++) c.points.values[i] += 0.5;
    return c;
}

/* The recorded features, in the order of `rows`, which must be the recorded coordinates. */
static matrix recorded_at(vxc_safetensors *file, const char *prefix, matrix rows) {
    matrix features = recorded_matrix(file, text("%sfeats", prefix));
    matrix found = oracle_find(recorded_matrix(file, text("%scoords", prefix)), rows);
    ck_assert_int_eq(rows.rows, features.rows);
    matrix ordered = zeros(features.rows, features.cols);
    for (int64_t r = 0; r < rows.rows; r++) {
        if (found.values[r] < 0) ck_abort_msg("%scoords lacks row %" PRId64, prefix, r);
        memcpy(row_of(ordered, r), row_of(features, (int64_t)found.values[r]),
               (size_t)features.cols * sizeof(double));
    }
    return ordered;
}

static matrix recorded_scores(const network_case *c) {
    return c->per_point ? recorded_at(c->file, "out_", c->rows) : recorded_matrix(c->file, "out_feats");
}

static void assert_taps(const network_case *c, const stepwise *run, double tolerance) {
    int taps = 0;
    for (int64_t i = 0; i < run->count; i++) {
        step_value value = run->values[i];
        const char *prefix = text("tap.%s.", value.name);
        if (!vxc_safetensors_find(c->file, text("%sfeats", prefix))) continue;
        assert_near_largest(value.name, fetch(value.features),
                            recorded_at(c->file, prefix, stepwise_voxels(run, value)), tolerance);
        taps += 2;
    }
    size_t count = 0;
    const vxc_stored_tensor *tensors = vxc_safetensors_list(c->file, &count);
    for (size_t i = 0; i < count; i++) taps -= strncmp(tensors[i].name, "tap.", 4) == 0;
    ck_assert_msg(taps == 0, "a recorded tap has no node");
}

TEST_EACH(step_by_step, ON_BOTH, recorded_count("network"), recorded_name("network", item)) {
    network_case c = open_case(item);
    for (int i = 0; i < COUNT(precisions); i++) {
        note(NOTE_CASE, "%s", dtype_name(precisions[i].dtype));
        stepwise run =
            run_stepwise(c.model, c.points, c.features, c.batch, c.batch_size, precisions[i].dtype);
        assert_taps(&c, &run, precisions[i].tolerance);
        assert_near_largest("output", stepwise_output(&run), recorded_scores(&c), precisions[i].tolerance);
    }
}

TEST_EACH(as_a_plan, ON_BOTH, recorded_count("network"), recorded_name("network", item)) {
    network_case c = open_case(item);
    const vxc_model *loaded = load_model(save_model(c.model));
    matrix expected = recorded_scores(&c);
    for (int i = 0; i < COUNT(precisions); i++) {
        note(NOTE_CASE, "%s", dtype_name(precisions[i].dtype));
        vxc_frame frame = VXC_FRAME_INIT;
        frame.points = input(c.points, VXC_F32);
        frame.features = input(c.features, VXC_F32);
        frame.batch = input(c.batch, VXC_I32);
        frame.out = output(expected.rows, expected.cols, VXC_F32);
        vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(c.points.rows);
        options.batch_size = c.batch_size;
        options.dtype = precisions[i].dtype;
        vxc_plan *plan = make_plan(loaded, &options);
        OK(vxc_plan_run(plan, &frame));
        OK(vxc_plan_wait(plan, NULL));
        assert_near_largest("output", fetch(frame.out), expected, precisions[i].tolerance);
    }
}

static void release_json(void *json) { json_decref(json); }

/* Takes the entry out of the list of keys and shapes. */
static vxc_status tick_off(void *entries, const weight_request *request, float *values) {
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i), *shape = json_object_get(entry, "shape");
        if (strcmp(json_string_value(json_object_get(entry, "key")), request->key) != 0) continue;
        int64_t elements = 1, last = 1;
        for (size_t a = 0; a < json_array_size(shape); a++) {
            last = json_integer_value(json_array_get(shape, a));
            elements *= last;
        }
        ck_assert_int_eq(request->channels, last);
        ck_assert_int_eq(request->rows * request->channels, elements);
        memset(values, 0, (size_t)elements * sizeof *values);
        json_array_remove(entries, i);
        return VXC_OK;
    }
    return vxc_fail(VXC_ERR_INVALID, "the state dict has no %s", request->key);
}

TEST(minkunet34c_has_the_recorded_shapes, ON_CPU) {
    json_t *listing = json_load_file(reference_file("minkowski/minkunet34c_state_dict.json"), 0, NULL);
    defer(release_json, listing);
    json_t *entries = json_object_get(listing, "state_dict");
    vxc_model_input description = three_channels();
    const network_shape shape = MINKUNET34C(20);
    vxc_model *model = NULL;
    OK(build_minkunet(&description, &shape, (weight_source){tick_off, entries}, &model));
    vxc_model_release(model);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *key = json_string_value(json_object_get(json_array_get(entries, i), "key"));
        ck_assert_msg(strstr(key, "num_batches_tracked"), "nothing reads %s", key);
    }
    REFUSED(VXC_ERR_INVALID, "conv0p1s1.kernel",
            build_minkunet(&description, &shape, (weight_source){tick_off, entries}, &model));
    ck_assert_ptr_null(model);
}
