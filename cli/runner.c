#include "runner.h"

#include <stdlib.h>
#include <string.h>

#include "device.h"

typedef struct buffers {
    vxc_tensor points, features, out, rows;
} buffers;

/* The output has a row for each cloud if all that it comes from passes through a global pooling. */
static vxc_status describe_output(runner *r) {
    json_t *pooled = json_object();
    vxc_status status = VXC_OK;
    for (int64_t i = 0; i < vxc_model_node_count(r->model); i++) {
        vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
        if ((status = vxc_model_get_node(r->model, i, &node)) != VXC_OK) break;
        r->channels = node.channels;
        r->per_cloud =
            node.op == VXC_OP_GLOBAL_POOL ||
            (json_object_get(pooled, node.input) && (!node.other || json_object_get(pooled, node.other)));
        if (r->per_cloud) put(pooled, node.name, json_true());
    }
    json_decref(pooled);
    return status;
}

vxc_status runner_load(runner *r, const char *path, vxc_dtype precision) {
    *r = (runner){.input = VXC_MODEL_INPUT_INIT, .info = VXC_PLAN_INFO_INIT, .precision = precision};
    TRY(vxc_model_load(path, &r->model));
    TRY(vxc_model_get_input(r->model, &r->input));
    REQUIRE(r->input.dims <= 3, "the model has %d spatial axes, and a cloud has 3", r->input.dims);
    r->stage_limit = vxc_model_node_count(r->model) + 2;
    r->capacities = calloc((size_t)r->stage_limit, sizeof *r->capacities);
    REQUIRE_MEMORY(r->capacities);
    return describe_output(r);
}

void runner_free(runner *r) {
    vxc_plan_release(r->plan);
    vxc_model_release(r->model);
    vxc_context_release(r->ctx);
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

static vxc_status make_plan(runner *r) {
    vxc_plan_options wanted = VXC_PLAN_OPTIONS_INIT(r->capacities[0]);
    wanted.dtype = r->precision;
    wanted.capacity_count = r->stage_limit - 1;
    wanted.capacities = r->capacities + 1;
    drop_plan(r);
    vxc_status status = vxc_plan_create(r->ctx, r->model, &wanted, &r->plan);
    /* A plan sees no coordinates yet, so what is out of range is a size. */
    if (status != VXC_OK) return status == VXC_ERR_RANGE ? VXC_ERR_OVERFLOW : status;
    r->plans_made++;
    TRY(vxc_plan_get_info(r->plan, &r->info));
    return vxc_plan_bind(r->plan, NULL, r->info.workspace_bytes);
}

/* Every stage starts with room for the input's voxels, which a strided set never exceeds. Left open, each
 * reached set would get the kernel's volume times the capacity of the one before. */
static vxc_status fit_plan(runner *r, const vxc_tensor *points) {
    if (r->plan && points->rows <= r->capacities[0]) return VXC_OK;
    int64_t voxels = 0;
    TRY(count_voxels(r->ctx, points, r->input.grid, r->input.dims, &voxels));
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

static vxc_status send_positions(vxc_context *ctx, const sample *s, vxc_tensor *out) {
    if (s->position_type == VXC_F64) return send(ctx, s->positions, s->count, 3, VXC_F64, out);
    float *narrow = calloc((size_t)s->count, 3 * sizeof *narrow);
    REQUIRE_MEMORY(narrow);
    for (int64_t i = 0; i < 3 * s->count; i++) narrow[i] = (float)s->positions[i];
    vxc_status status = send(ctx, narrow, s->count, 3, VXC_F32, out);
    free(narrow);
    return status;
}

static vxc_status compute(runner *r, const sample *s, buffers *b, result *res) {
    TRY(send_positions(r->ctx, s, &b->points));
    TRY(send(r->ctx, s->features, s->count, r->input.feature_count, VXC_F32, &b->features));
    TRY(vxc_tensor_alloc(r->ctx, res->rows, res->channels, VXC_F32, &b->out));
    TRY(fit_plan(r, &b->points));
    vxc_frame frame = VXC_FRAME_INIT;
    frame.points = &b->points;
    frame.features = &b->features;
    frame.out = &b->out;
    if (!r->per_cloud) {
        TRY(vxc_tensor_alloc(r->ctx, s->count, 1, VXC_I32, &b->rows));
        frame.rows = &b->rows;
    }
    for (;;) {
        int64_t stage = -1;
        TRY(vxc_plan_run(r->plan, &frame));
        vxc_status status = vxc_plan_wait(r->plan, &stage);
        if (status == VXC_OK) break;
        if (status != VXC_ERR_OVERFLOW || stage < 0) return status;
        TRY(grow_plan(r, stage));
    }
    vxc_stage_info input = VXC_STAGE_INFO_INIT;
    TRY(vxc_plan_get_stage(r->plan, 1, &input));
    res->voxels = input.rows;
    /* Until label_row() replaces them, the labels are the points' output voxels. */
    if (frame.rows) TRY(vxc_tensor_download(r->ctx, frame.rows, res->row_labels));
    return vxc_tensor_download(r->ctx, &b->out, res->values);
}

static vxc_status advise(const runner *r, vxc_status status) {
    bool gpu = vxc_context_device(r->ctx) != VXC_DEVICE_CPU;
    if (status == VXC_ERR_RANGE)
        return FAIL(
            status,
            "%s. If the cloud is far from 0, move it with --origin mean; if a stray point is, remove it",
            last_failure());
    if (status == VXC_ERR_NO_MEMORY)
        return FAIL(status, "%s. Split the cloud, or try --precision fp16%s", last_failure(),
                    gpu ? " or --device cpu" : "");
    return status;
}

static vxc_status label_row(const runner *r, const sample *s, bool kept, int64_t row, result *res) {
    float *values = res->values + row * res->channels;
    int32_t best = 0;

    for (int32_t c = 0; kept && c < res->channels; c++) {
        if (!isfinite(values[c])) return sample_fail_range(s, r->precision, "the results are not finite");
        if (values[c] > values[best]) best = c;
    }
    bool uncovered = kept && res->row_labels[row] < 0;
    res->uncovered += uncovered;
    res->row_labels[row] = kept && !uncovered ? best : DROPPED;
    for (int64_t c = 0; res->row_labels[row] == DROPPED && c < res->channels; c++) values[c] = NAN;
    return VXC_OK;
}

vxc_status runner_run(runner *r, const sample *s, result *out) {
    *out = (result){
        .rows = r->per_cloud ? s->count > 0 : s->count, .channels = r->channels, .per_cloud = r->per_cloud};
    if (!s->count) return VXC_OK;
    out->values = calloc((size_t)out->rows, (size_t)out->channels * sizeof(float));
    out->row_labels = calloc((size_t)out->rows, sizeof(int32_t));
    out->labels = calloc((size_t)s->count, sizeof(int32_t));
    REQUIRE_MEMORY(out->values && out->row_labels && out->labels);

    buffers b = {0};
    vxc_status status = advise(r, compute(r, s, &b, out));
    vxc_tensor_free(r->ctx, &b.points);
    vxc_tensor_free(r->ctx, &b.features);
    vxc_tensor_free(r->ctx, &b.out);
    vxc_tensor_free(r->ctx, &b.rows);
    if (status != VXC_OK) {
        /* Capacities that could not be met must not be asked of the next cloud. */
        drop_plan(r);
        memset(r->capacities, 0, (size_t)r->stage_limit * sizeof *r->capacities);
        return status;
    }

    bool any_kept = s->non_finite + s->cropped < s->count;
    for (int64_t row = 0; row < out->rows; row++)
        TRY(label_row(r, s, r->per_cloud ? any_kept : sample_keeps(s, row), row, out));
    for (int64_t i = 0; i < s->count; i++)
        out->labels[i] = sample_keeps(s, i) ? out->row_labels[r->per_cloud ? 0 : i] : DROPPED;
    return VXC_OK;
}

void result_free(result *res) {
    free(res->values);
    free(res->row_labels);
    free(res->labels);
}
