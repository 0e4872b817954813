/* voxconv inspect */
#include <stdlib.h>
#include <sys/stat.h>

#include "commands.h"
#include "device.h"
#include "source.h"

/* A safetensors file starts with the length of the JSON object that follows. */
static bool is_model(const char *path) {
    if (has_extension(path, "safetensors")) return true;
    struct stat info;
    FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "rb") : NULL;
    if (!file) return false;
    unsigned char start[9] = {0};
    size_t read = fread(start, 1, sizeof start, file);
    fclose(file);
    uint64_t length = 0;
    for (int i = 7; i >= 0; i--) length = length << 8 | start[i];
    return read == sizeof start && start[8] == '{' && length >= 2 && length <= (uint64_t)info.st_size;
}

/* Cells are counted from the cloud's corner, so that survey coordinates fit int32 at any voxel size. */
static vxc_status count_cells(const source *s, const bounds *b, double size, int64_t *count) {
    for (int axis = 0; axis < 3; axis++)
        REQUIRE(b->max[axis] / size - b->min[axis] / size < INT32_MAX - 1,
                "the cloud is over 2^31 voxels of %g across; give a larger --voxel-size", size);
    batch all = {0, s->count, NULL};
    double *cells = NULL;
    vxc_status status = source_read(s, &all);
    if (status == VXC_OK) status = source_positions(s, &all, &cells);
    free(all.records);
    for (int64_t i = 0; status == VXC_OK && i < 3 * s->count; i++)
        cells[i] = floor(cells[i] / size) - floor(b->min[i % 3] / size);
    const vxc_tensor points = vxc_tensor_view(cells, s->count, 3, VXC_F64);
    if (status == VXC_OK)
        status = count_voxels_on_host(0, &points, &(vxc_voxel_grid)VXC_VOXEL_GRID_INIT(1), 3, count);
    free(cells);
    return status;
}

/* The metres in one unit of each axis are null where the file does not say, or voxconv cannot tell. */
static void describe_system(const vxc_las_info *info, json_t *report) {
    json_t *units = json_array();
    for (int axis = 0; axis < 3; axis++)
        json_array_append_new(units, info->unit[axis] > 0 ? json_real(info->unit[axis]) : json_null());
    put_count(report, "point_format", info->point_format);
    put_text(report, "system", info->system);
    put(report, "epsg", info->epsg ? json_integer(info->epsg) : json_null());
    put(report, "unit", units);
}

static exit_code describe_cloud(const options *o, source *s, json_t *report) {
    bounds b;
    int64_t voxels = 0;
    TRY_AS(CODE_INPUT, source_open(o, o->files[0], s));
    TRY_AS(CODE_INPUT, source_bounds(s, &b));
    if (o->voxel_size) TRY_AS(CODE_COMPUTE, count_cells(s, &b, o->voxel_size, &voxels));
    json_t *fields = json_array();
    for (int64_t i = 0; i < vxc_cloud_field_count(s->fields); i++)
        json_array_append_new(fields, text_json(vxc_cloud_field_name(s->fields, i)));
    put_count(report, "points", s->count);
    put_count(report, "finite", b.finite);
    put(report, "min", b.finite ? numbers_json(b.min, 3) : json_null());
    put(report, "max", b.finite ? numbers_json(b.max, 3) : json_null());
    put(report, "fields", fields);
    if (s->las) describe_system(&s->info, report);
    if (vxc_cloud_assumption(s->fields)) put_text(report, "assumed", vxc_cloud_assumption(s->fields));
    if (s->in_degrees) put(report, "degrees", json_true());
    if (o->voxel_size) put_count(report, "voxels", voxels);
    return CODE_OK;
}

static exit_code inspect_cloud(const options *o, json_t *report) {
    source s;
    const exit_code code = describe_cloud(o, &s, report);
    if (code != CODE_OK) report_failure(report, o->files[0], code);
    source_close(&s);
    return code;
}

static json_t *names_json(const char *const *names, int64_t count) {
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++) json_array_append_new(list, text_json(names[i]));
    return list;
}

/* JSON has no infinity, so an open side is null. */
static json_t *limits_json(const double *limits, int32_t dims) {
    json_t *list = json_array();
    for (int32_t axis = 0; axis < dims; axis++)
        json_array_append_new(list, isfinite(limits[axis]) ? json_real(limits[axis]) : json_null());
    return list;
}

static json_t *integers_json(const int32_t *values, int32_t count) {
    json_t *list = json_array();
    for (int32_t i = 0; i < count; i++) json_array_append_new(list, json_integer(values[i]));
    return list;
}

static json_t *describe_input(const vxc_model_input *input) {
    static const char *const reductions[] = {"first", "sum", "mean", "max"};
    static const char *const precisions[] = {"float64", "float32", "float64_then_float32", "points",
                                             "points_then_float32"};
    static const char *const scalings[] = {"divide", "multiply", "multiply_float32"};
    json_t *object = json_object(), *scales = json_array();
    for (int64_t i = 0; i < input->feature_count; i++)
        json_array_append_new(scales, json_real(input->feature_scales ? input->feature_scales[i] : 1));
    put(object, "axes", names_json(input->axes, input->dims));
    put(object, "unit", input->unit != 0 ? json_real(input->unit) : json_null());
    put(object, "voxel_size", numbers_json(input->grid->size, input->dims));
    put(object, "origin", numbers_json(input->grid->origin, input->dims));
    put(object, "lower", limits_json(input->grid->lower, input->dims));
    put(object, "upper", limits_json(input->grid->upper, input->dims));
    put_text(object, "precision", precisions[input->grid->precision]);
    put_text(object, "scaling", scalings[input->grid->scaling]);
    put(object, "features", names_json(input->features, input->feature_count));
    put(object, "feature_scales", scales);
    if (input->feature_ranges) {
        json_t *ranges = json_array();
        for (int64_t i = 0; i < input->feature_count; i++)
            json_array_append_new(ranges, numbers_json(input->feature_ranges + 2 * i, 2));
        put(object, "feature_ranges", ranges);
    }
    put(object, "tensor_stride", integers_json(input->tensor_stride, input->dims));
    put_text(object, "reduction", reductions[input->reduction]);
    if (input->max_points_per_voxel) put_count(object, "max_points_per_voxel", input->max_points_per_voxel);
    if (input->ground_cell != 0) put(object, "ground_cell", json_real(input->ground_cell));
    if (input->max_voxels) put_count(object, "max_voxels", input->max_voxels);
    return object;
}

static int64_t count_parameters(const vxc_model *model, const vxc_node *node) {
    const char *names[] = {node->weights, node->bias, node->constant};
    int64_t count = 0;
    for (int i = 0; i < COUNT(names); i++) {
        vxc_tensor values;
        if (names[i] && vxc_model_get_tensor(model, names[i], &values) == VXC_OK)
            count += values.rows * values.channels;
    }
    return count;
}

static json_t *describe_layer(const vxc_node *node, int32_t dims, int64_t parameters) {
    json_t *layer = json_object();
    put_text(layer, "name", node->name);
    put_text(layer, "op", vxc_op_name(node->op));
    put(layer, "inputs", names_json((const char *[]){node->input, node->other}, node->other ? 2 : 1));
    put_count(layer, "channels", node->channels);
    if (node->shape) {
        if (node->shape->region != VXC_REGION_LIST)
            put(layer, "kernel", integers_json(node->shape->size, dims));
        put(layer, "stride", integers_json(node->shape->stride, dims));
        if (node->transposed) put(layer, "transposed", json_true());
    }
    put_count(layer, "parameters", parameters);
    return layer;
}

static vxc_status describe_outputs(const vxc_model *model, int32_t dims, json_t *report) {
    static const char *const rows[] = {"points", "voxels", "batch_items", "dense", "boxes"};
    json_t *outputs = json_array();
    put(report, "outputs", outputs);
    for (int64_t i = 0; i < vxc_model_output_count(model); i++) {
        vxc_model_output output = {.struct_size = sizeof output};
        TRY(vxc_model_get_output(model, i, &output));
        json_t *object = json_object();
        json_array_append_new(outputs, object);
        put_text(object, "name", output.name);
        put_text(object, "node", output.node);
        put_text(object, "rows", rows[output.rows]);
        put_count(object, "channels", output.channels);
        put(object, output.global ? "global" : "reach",
            output.global ? text_json(output.global) : numbers_json(output.reach, dims));
    }
    return VXC_OK;
}

static vxc_status describe_model(const vxc_model *model, json_t *report) {
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    TRY(vxc_model_get_input(model, &input));
    json_t *layers = json_array();
    put(report, "input", describe_input(&input));
    put(report, "classes", names_json(input.classes, input.class_count));
    if (input.class_codes)
        put(report, "class_codes", integers_json(input.class_codes, (int32_t)input.class_count));
    put(report, "layers", layers);
    TRY(describe_outputs(model, input.dims, report));
    int64_t total = 0;
    for (int64_t i = 0; i < vxc_model_node_count(model); i++) {
        vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
        TRY(vxc_model_get_node(model, i, &node));
        int64_t parameters = count_parameters(model, &node);
        json_array_append_new(layers, describe_layer(&node, input.dims, parameters));
        total += parameters;
    }
    put_count(report, "parameters", total);
    return VXC_OK;
}

static exit_code inspect_model(const options *o, json_t *report) {
    if (o->voxel_size) {
        vxc_fail(VXC_ERR_INVALID, "--voxel-size is for a cloud, and this is a model");
        return report_failure(report, o->files[0], CODE_USAGE);
    }
    vxc_model *model = NULL;
    vxc_status status = vxc_model_load(o->files[0], &model);
    if (status == VXC_OK) status = describe_model(model, report);
    vxc_model_release(model);
    return status == VXC_OK ? CODE_OK : report_failure(report, NULL, CODE_INPUT);
}

exit_code command_inspect(const options *o, json_t *report) {
    bool model = o->reader.format == VXC_CLOUD_AUTO && is_model(o->files[0]);
    exit_code code = model ? inspect_model(o, report) : inspect_cloud(o, report);
    if (code == CODE_OK && !o->json) print_report(report);
    return code;
}
