#include "runner.h"

#include <stdlib.h>
#include <string.h>

#include "boxes.h"
#include "device.h"

typedef struct buffers {
    vxc_tensor points, features, out, voxels, rows;
} buffers;

vxc_status runner_load(runner *r, const char *path, vxc_dtype precision) {
    *r = (runner){.input = VXC_MODEL_INPUT_INIT,
                  .output.struct_size = sizeof r->output,
                  .info = VXC_OUTPUT_INFO_INIT,
                  .precision = precision,
                  .lock = PTHREAD_MUTEX_INITIALIZER};
    TRY(vxc_model_load(path, &r->model));
    TRY(vxc_model_get_input(r->model, &r->input));
    r->stage_limit = vxc_model_node_count(r->model) + 2;
    r->capacities = calloc((size_t)r->stage_limit, sizeof *r->capacities);
    REQUIRE_MEMORY(r->capacities);
    return VXC_OK;
}

static vxc_status choose_axes(runner *r, const char *names) {
    r->axis_text = strdup(names);
    REQUIRE_MEMORY(r->axis_text);
    char *rest = r->axis_text;
    for (int32_t a = 0; a < r->input.dims; a++) {
        r->axes[a] = strsep(&rest, ",");
        REQUIRE(r->axes[a] && *r->axes[a] && !rest == (a + 1 == r->input.dims),
                "--axes is '%s'; give a field for each of the model's %d axes", names, r->input.dims);
        for (int32_t b = 0; b < a; b++)
            REQUIRE(strcmp(r->axes[a], r->axes[b]) != 0, "--axes names '%s' twice", r->axes[a]);
    }
    r->input.axes = r->axes;
    return VXC_OK;
}

static vxc_status choose_codes(runner *r, const char *list) {
    const int32_t *own = r->input.class_count == r->classes ? r->input.class_codes : NULL;
    if (!list && !own) return VXC_OK;
    r->codes = calloc((size_t)r->classes + 1, sizeof *r->codes);
    double *given = calloc((size_t)r->classes + 1, sizeof *given);
    const bool allocated = r->codes && given;
    bool sound = allocated && (!list || parse_numbers(list, given, (int)r->classes));
    for (int64_t i = 0; sound && i < r->classes; i++) {
        sound = given[i] >= 0 && given[i] <= UINT8_MAX && given[i] == floor(given[i]);
        if (sound) r->codes[i] = list ? (int32_t)given[i] : own[i];
    }
    free(given);
    REQUIRE_MEMORY(allocated);
    REQUIRE(sound,
            "--class-codes is '%s'; give a code from 0 to 255 for each of the model's %" PRId64
            " classes, with commas between them",
            list, r->classes);
    return VXC_OK;
}

/* Looks through the steps that only carry rows to the points. */
static bool gives_probabilities(const runner *r) {
    const char *name = r->output.node;
    for (int64_t i = vxc_model_node_count(r->model); i-- > 0;) {
        vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
        if (vxc_model_get_node(r->model, i, &node) != VXC_OK || strcmp(node.name, name) != 0) continue;
        if (node.op != VXC_OP_SLICE && node.op != VXC_OP_INTERPOLATE)
            return (node.op == VXC_OP_ALONG_CHANNELS && node.function == VXC_FUNCTION_SOFTMAX) ||
                   (node.op == VXC_OP_ACTIVATION && node.activation == VXC_ACTIVATION_SIGMOID);
        name = node.input;
    }
    return false;
}

vxc_status runner_choose(runner *r, const options *o) {
    for (;; r->selected++) {
        REQUIRE(r->selected < vxc_model_output_count(r->model),
                "the model has no output '%s'; 'voxconv inspect MODEL' lists its outputs", o->selected);
        TRY(vxc_model_get_output(r->model, r->selected, &r->output));
        if (!o->selected || strcmp(o->selected, r->output.name) == 0) break;
    }
    if (r->selected) r->input.class_count = 0; /* The classes are the first output's. */
    REQUIRE(r->output.rows != VXC_DENSE,
            "the output '%s' is a dense array, which has no labels; --select another, or use voxconv.runtime",
            r->output.name);
    if (o->axes) TRY(choose_axes(r, o->axes));
    r->classes = r->output.channels;
    r->confidence = o->confidence;
    r->probabilities = gives_probabilities(r);
    if (r->output.rows != VXC_PER_BOX) return choose_codes(r, o->class_codes);
    TRY(count_box_classes(r->model, r->output.node, &r->classes));
    return check_box_settings(o, r->model, &r->input);
}

void runner_free(runner *r) {
    vxc_plan_release(r->plan);
    vxc_model_release(r->model);
    vxc_context_release(r->ctx);
    free(r->axis_text);
    free(r->codes);
    free(r->capacities);
}

const char *runner_class(const runner *r, int32_t label) {
    return label >= 0 && label < r->input.class_count ? r->input.classes[label] : NULL;
}

static void drop_plan(runner *r) {
    vxc_plan_release(r->plan);
    r->plan = NULL;
}

/* Makes stages [first, end) hold `rows`, with room for the somewhat larger clouds that follow. */
static void reserve(runner *r, int64_t first, int64_t end, int64_t rows) {
    int64_t roomy = rows + rows / 4 + 256;
    if (roomy > VXC_MAX_ROWS) roomy = VXC_MAX_ROWS;
    for (int64_t stage = first; stage < end; stage++)
        if (r->capacities[stage] < roomy) r->capacities[stage] = roomy;
}

static vxc_status create_plan(const runner *r, const int64_t *capacities, vxc_plan **plan) {
    vxc_plan_options wanted = VXC_PLAN_OPTIONS_INIT(capacities[0]);
    wanted.dtype = r->precision;
    wanted.capacity_count = r->stage_limit - 1;
    wanted.capacities = capacities + 1;
    vxc_status status = vxc_plan_create(r->ctx, r->model, &wanted, plan);
    /* A plan sees no coordinates yet, so what is out of range is a size. */
    return status == VXC_ERR_RANGE ? VXC_ERR_OVERFLOW : status;
}

static vxc_status make_plan(runner *r) {
    drop_plan(r);
    TRY(create_plan(r, r->capacities, &r->plan));
    r->plans_made++;
    TRY(vxc_plan_get_output(r->plan, r->selected, &r->info));
    return vxc_plan_bind(r->plan, NULL, 0);
}

vxc_status runner_measure(const runner *r, double *bytes) {
    enum { ROWS = 1 << 16 };
    int64_t *capacities = calloc((size_t)r->stage_limit, sizeof *capacities);
    REQUIRE_MEMORY(capacities);
    for (int64_t stage = 0; stage < r->stage_limit; stage++) capacities[stage] = ROWS + ROWS / 4;
    vxc_plan *plan = NULL;
    vxc_plan_info info = VXC_PLAN_INFO_INIT;
    vxc_status status = create_plan(r, capacities, &plan);
    if (status == VXC_OK) status = vxc_plan_get_info(plan, &info);
    *bytes = (double)info.workspace_bytes / ROWS;
    vxc_plan_release(plan);
    free(capacities);
    return status;
}

/* Every stage starts with room for the input's voxels, which a strided set never exceeds. Left open, each
 * reached set would get the kernel's volume times the capacity of the one before. */
static vxc_status fit_plan(runner *r, const vxc_tensor *points) {
    if (r->plan && points->rows <= r->capacities[0]) return VXC_OK;
    int64_t voxels = 0;
    TRY(count_voxels(r->ctx, points, r->input.grid, r->input.dims, &voxels));
    /* The system would grant the memory, and kill the process when it is used. */
    if (r->voxel_bytes * (double)voxels > r->memory)
        return FAIL(VXC_ERR_NO_MEMORY,
                    "its %" PRId64 " voxels need about %.0f GB at once, and there are %.0f", voxels,
                    r->voxel_bytes * (double)voxels / 1e9, r->memory / 1e9);
    reserve(r, 0, 1, points->rows);
    reserve(r, 1, r->stage_limit, voxels);
    return make_plan(r);
}

/* The later stages grow too, or each would overflow in turn and cost a plan of its own. The rows reported are
 * a lower bound, so growth is at least by half. */
static vxc_status grow_plan(runner *r, int64_t stage) {
    vxc_stage_info info = VXC_STAGE_INFO_INIT;
    TRY(vxc_plan_get_stage(r->plan, stage, &info));
    int64_t had = r->capacities[stage], least = had + had / 4;
    if (had == VXC_MAX_ROWS)
        return FAIL(VXC_ERR_OVERFLOW, "'%s' needs more than the limit of %d voxels", info.name, VXC_MAX_ROWS);
    reserve(r, stage, r->stage_limit, info.rows > least ? info.rows : least);
    return make_plan(r);
}

static vxc_status send(vxc_context *ctx, const void *host, int64_t rows, int64_t channels, vxc_dtype dtype,
                       vxc_tensor *out) {
    TRY(vxc_tensor_alloc(ctx, rows, channels, dtype, out));
    return vxc_tensor_upload(ctx, host, out);
}

static vxc_status send_coordinates(const runner *r, const sample *s, vxc_tensor *out) {
    const int32_t dims = r->input.dims;
    if (s->position_type == VXC_F64) return send(r->ctx, s->coordinates, s->count, dims, VXC_F64, out);
    float *narrow = calloc((size_t)s->count, (size_t)dims * sizeof *narrow);
    REQUIRE_MEMORY(narrow);
    for (int64_t i = 0; i < dims * s->count; i++) narrow[i] = (float)s->coordinates[i];
    vxc_status status = send(r->ctx, narrow, s->count, dims, VXC_F32, out);
    free(narrow);
    return status;
}

static void free_outputs(const runner *r, buffers *b) {
    vxc_tensor_free(r->ctx, &b->out);
    vxc_tensor_free(r->ctx, &b->voxels);
    vxc_tensor_free(r->ctx, &b->rows);
}

static vxc_status queue_frame(const runner *r, buffers *b) {
    const vxc_output_rows kind = r->info.rows;
    const int64_t points = b->points.rows;
    free_outputs(r, b);
    TRY(vxc_tensor_alloc(r->ctx, kind == VXC_PER_POINT ? points : r->info.capacity, r->info.channels, VXC_F32,
                         &b->out));
    if (kind == VXC_PER_VOXEL)
        TRY(vxc_tensor_alloc(r->ctx, r->info.capacity, 1 + r->input.dims, VXC_I32, &b->voxels));
    if (kind == VXC_PER_POINT) TRY(vxc_tensor_alloc(r->ctx, points, 1, VXC_I32, &b->rows));
    vxc_frame_output *outputs = calloc((size_t)r->selected + 1, sizeof *outputs);
    REQUIRE_MEMORY(outputs);
    outputs[r->selected] =
        (vxc_frame_output){&b->out, b->voxels.data ? &b->voxels : NULL, b->rows.data ? &b->rows : NULL};
    const vxc_frame frame = {.struct_size = sizeof frame,
                             .points = &b->points,
                             .features = &b->features,
                             .output_count = r->selected + 1,
                             .outputs = outputs};
    vxc_status status = vxc_plan_run(r->plan, &frame);
    free(outputs);
    return status;
}

static vxc_status rows_of_stage(const runner *r, int64_t stage, int64_t *rows) {
    vxc_stage_info info = VXC_STAGE_INFO_INIT;
    TRY(vxc_plan_get_stage(r->plan, stage, &info));
    *rows = info.rows;
    return VXC_OK;
}

static vxc_status fetch_voxels(const runner *r, const sample *s, vxc_tensor voxels, result *res) {
    voxels.rows = res->rows;
    int32_t *host = calloc((size_t)voxels.rows + 1, (size_t)voxels.channels * sizeof *host);
    REQUIRE_MEMORY(host);
    vxc_status status = vxc_tensor_download(r->ctx, &voxels, host);
    if (status == VXC_OK) status = result_place_voxels(res, &r->input, &r->output, s, host);
    free(host);
    return status;
}

static vxc_status fetch_result(const runner *r, const sample *s, const buffers *b, result *res) {
    vxc_tensor out = b->out;
    TRY(rows_of_stage(r, 1, &res->voxels));
    TRY(vxc_plan_get_dropped(r->plan, &res->capped));
    if (b->voxels.data || r->info.rows == VXC_PER_BOX) TRY(rows_of_stage(r, r->info.stage, &out.rows));
    TRY(result_reserve(res, out.rows, b->voxels.data ? out.rows : s->count));
    if (b->voxels.data) TRY(fetch_voxels(r, s, b->voxels, res));
    if (b->rows.data) TRY(vxc_tensor_download(r->ctx, &b->rows, res->row_labels));
    return vxc_tensor_download(r->ctx, &out, res->values);
}

static vxc_status compute(runner *r, const sample *s, buffers *b, result *res) {
    TRY(send_coordinates(r, s, &b->points));
    TRY(send(r->ctx, s->features, s->count, r->input.feature_count, VXC_F32, &b->features));
    TRY(fit_plan(r, &b->points));
    for (;;) {
        int64_t stage = -1;
        TRY(queue_frame(r, b));
        vxc_status status = vxc_plan_wait(r->plan, &stage);
        if (status == VXC_OK) return fetch_result(r, s, b, res);
        if (status != VXC_ERR_OVERFLOW || stage < 0) return status;
        TRY(grow_plan(r, stage));
    }
}

vxc_status runner_advise(const runner *r, vxc_status status) {
    bool gpu = vxc_context_device(r->ctx) != VXC_DEVICE_CPU;
    if (status == VXC_ERR_RANGE)
        return FAIL(
            status,
            "%s. If the cloud is far from 0, move it with --origin mean; if a stray point is, remove it",
            last_failure());
    if (status != VXC_ERR_NO_MEMORY) return status;
    if (r->why_whole[0])
        return FAIL(status, "%s. It cannot run in tiles, because %s. Try --precision fp16%s", last_failure(),
                    r->why_whole, gpu ? " or --device cpu" : "");
    return FAIL(status, "%s. Try smaller tiles with --tile-points, or --precision fp16%s", last_failure(),
                gpu ? " or --device cpu" : "");
}

vxc_status runner_run(runner *r, const sample *s, result *out) {
    *out = (result){.channels = r->output.channels,
                    .per_cloud = r->output.rows == VXC_PER_BATCH_ITEM,
                    .capped = VXC_DROPPED_INIT};
    if (!s->count) return VXC_OK;
    buffers b = {0};
    pthread_mutex_lock(&r->lock);
    const vxc_status status = runner_advise(r, compute(r, s, &b, out));
    vxc_tensor_free(r->ctx, &b.points);
    vxc_tensor_free(r->ctx, &b.features);
    free_outputs(r, &b);
    if (status != VXC_OK) { /* Capacities that could not be met must not be asked of the next cloud. */
        drop_plan(r);
        memset(r->capacities, 0, (size_t)r->stage_limit * sizeof *r->capacities);
    }
    pthread_mutex_unlock(&r->lock);
    TRY(status);
    if (r->output.rows == VXC_PER_BOX) return result_place_boxes(out, s, r->precision);
    TRY(result_label(out, s, r->precision));
    return r->confidence ? result_weigh(out, r->probabilities) : VXC_OK;
}
