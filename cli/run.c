/* voxconv run */
#include <stdlib.h>
#include <time.h>

#include "boxes.h"
#include "commands.h"
#include "destinations.h"
#include "device.h"
#include "outputs.h"
#include "units.h"

/* One cloud on its way through. */
typedef struct job {
    const char *path;
    const destination *to;
    json_t *report;
    vxc_cloud *cloud;
    sample sample;
    result result;
    int64_t *tally;
    double seconds;
} job;

static bool has_boxes(const runner *r) { return r->output.rows == VXC_PER_BOX; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static vxc_status open_device(const options *o, runner *r, json_t *report) {
    bool gpu = o->device != DEVICE_CPU && device_open(0, &r->ctx) == VXC_OK;
    if (!gpu && o->device == DEVICE_CUDA) return FAIL(VXC_ERR_NO_DEVICE, "--device cuda: %s", last_failure());
    json_t *reason = text_json(gpu                       ? NULL
                               : o->device == DEVICE_CPU ? "--device cpu was given"
                                                         : last_failure());
    put_text(report, "device", gpu ? "cuda" : "cpu");
    put(report, "no_gpu_reason", reason);
    if (!gpu) TRY(device_open(VXC_DEVICE_CPU, &r->ctx));
    const char *name = vxc_context_device_name(r->ctx), *precision = precision_name(o->precision);
    put_text(report, "device_name", name);
    put_text(report, "precision", precision);
    if (gpu)
        say("using %s in %s", name, precision);
    else
        say("using %s in %s (%s)", name, precision, json_string_value(reason));
    return VXC_OK;
}

static vxc_status compute(runner *r, job *j) {
    TRY(sample_check_range(&j->sample, r->precision, j->path));
    double start = now();
    TRY(runner_run(r, &j->sample, &j->result));
    j->seconds = now() - start;
    j->tally = calloc((size_t)r->classes, sizeof *j->tally);
    REQUIRE_MEMORY(j->tally);
    const int32_t *labels = has_boxes(r) ? j->result.row_labels : j->result.labels;
    for (int64_t i = 0; i < (has_boxes(r) ? j->result.rows : j->result.labelled); i++)
        if (labels[i] != DROPPED) j->tally[labels[i]]++;
    return VXC_OK;
}

static void record_dropped(const job *j) {
    int64_t non_finite = j->sample.non_finite, cropped = j->sample.cropped, uncovered = j->result.uncovered;
    int64_t dropped = non_finite + cropped + uncovered;
    put_count(j->report, "dropped", dropped);
    put_count(j->report, "non_finite", non_finite);
    put_count(j->report, "cropped", cropped);
    put_count(j->report, "uncovered", uncovered);
    if (!dropped) return;
    say("%s: dropped %" PRId64 " of %" PRId64 " points: %" PRId64 " not finite, %" PRId64
        " outside the model's range, %" PRId64 " in no output voxel",
        j->path, dropped, j->sample.count, non_finite, cropped, uncovered);
    if (cropped && dropped == j->sample.count)
        say("%s: --origin can move the cloud into the model's range", j->path);
}

static void record_caps(const runner *r, const job *j) {
    const vxc_dropped *capped = &j->result.capped;
    json_t *counts = json_object();
    put_count(counts, "voxels", capped->voxels);
    put_count(counts, "points_of_voxels", capped->points_of_voxels);
    put_count(counts, "surplus_points", capped->surplus_points);
    put(j->report, "capped", counts);
    if (capped->voxels)
        say("%s: the model takes %" PRId64 " voxels, so the last %" PRId64 " were left out, with %" PRId64
            " points",
            j->path, r->input.max_voxels, capped->voxels, capped->points_of_voxels);
}

/* For a model with one row for a cloud. A cloud with no point left has none. */
static void record_row(const runner *r, const job *j) {
    bool has_row = j->result.rows && j->result.row_labels[0] != DROPPED;
    json_t *row = has_row ? json_array() : json_null();
    for (int64_t c = 0; has_row && c < r->output.channels; c++)
        json_array_append_new(row, json_real(j->result.values[c]));
    put(j->report, "label", has_row ? json_integer(j->result.row_labels[0]) : json_null());
    put_text(j->report, "class", has_row ? runner_class(r, j->result.row_labels[0]) : NULL);
    put(j->report, "row", row);
}

static void record(const runner *r, const job *j) {
    json_t *counts = json_array();
    for (int64_t label = 0; label < r->classes; label++)
        json_array_append_new(counts, json_integer(j->tally[label]));
    put_count(j->report, "points", j->sample.count);
    put_count(j->report, "voxels", j->result.voxels);
    if (r->output.rows == VXC_PER_VOXEL) put_count(j->report, "output_voxels", j->result.rows);
    put(j->report, "voxel_size", numbers_json(r->input.grid->size, r->input.dims));
    record_dropped(j);
    if (r->input.max_voxels || r->input.max_points_per_voxel) record_caps(r, j);
    put(j->report, "origin", numbers_json(j->sample.origin, 3));
    put(j->report, "label_counts", counts);
    if (j->result.per_cloud) record_row(r, j);
    if (has_boxes(r)) put(j->report, "boxes", boxes_json(&j->result, &r->input));
    put(j->report, "seconds", json_real(j->seconds));
}

static void print_summary(const runner *r, const job *j, bool with_labels) {
    const double *size = r->input.grid->size;
    bool cubic = true;
    for (int32_t axis = 1; axis < r->input.dims; axis++) cubic &= size[axis] == size[0];
    printf("%s: %" PRId64 " points in %" PRId64 " voxels of %g", j->path, j->sample.count, j->result.voxels,
           size[0]);
    for (int32_t axis = 1; !cubic && axis < r->input.dims; axis++) printf(" x %g", size[axis]);
    if (r->output.rows == VXC_PER_VOXEL) printf(", %" PRId64 " output voxels", j->result.rows);
    if (has_boxes(r)) printf(", %" PRId64 " box%s", j->result.rows, j->result.rows == 1 ? "" : "es");
    printf(", %.3f s", j->seconds);
    if (j->to->data) printf(", wrote %s", j->to->data);
    if (j->to->picture) printf("%s %s", j->to->data ? " and" : ", wrote", j->to->picture);
    putchar('\n');
    if (vxc_cloud_assumption(j->cloud)) printf("  assumed that %s\n", vxc_cloud_assumption(j->cloud));
    for (int32_t label = 0; (with_labels || j->result.per_cloud) && label < r->classes; label++) {
        const char *name = runner_class(r, label);
        if (!j->tally[label]) continue;
        if (has_boxes(r)) {
            printf("  %3d %-20s %10" PRId64 "\n", label, name ? name : "", j->tally[label]);
        } else if (!j->result.per_cloud) {
            printf("  %3d %-20s %10" PRId64 " %5.1f%%\n", label, name ? name : "", j->tally[label],
                   100.0 * (double)j->tally[label] / (double)j->result.labelled);
        } else if (name) {
            printf("  class %d, %s\n", label, name);
        } else {
            printf("  row");
            for (int64_t c = 0; c < r->output.channels; c++) printf(" %.9g", j->result.values[c]);
            putchar('\n');
        }
    }
}

static vxc_status write_output(const job *j, const char *key, const char *path, file_writer *writer,
                               const labelled_cloud *content) {
    if (path) TRY(write_whole_file(path, writer, content));
    put_text(j->report, key, path);
    return VXC_OK;
}

static exit_code process(const options *o, output_format format, runner *r, job *j) {
    if (vxc_cloud_read(j->path, &o->reader, &j->cloud) != VXC_OK ||
        sample_make(o, &r->input, j->cloud, &j->sample) != VXC_OK ||
        check_units(o, &r->input, &j->sample, j->path) != VXC_OK)
        return CODE_INPUT;
    const char *assumption = vxc_cloud_assumption(j->cloud);
    if (assumption) put_text(j->report, "assumed", assumption);
    if (compute(r, j) != VXC_OK) return CODE_COMPUTE;
    record(r, j);
    const vxc_tensor positions = j->result.centres
                                     ? vxc_tensor_view(j->result.centres, j->result.rows, 3, VXC_F64)
                                     : vxc_cloud_positions(j->cloud);
    labelled_cloud content = {positions, r, &j->result, j->tally, o->features};
    if (write_output(j, "output", j->to->data, format_writers[format], &content) != VXC_OK ||
        write_output(j, "picture", j->to->picture, write_picture, &content) != VXC_OK)
        return CODE_OUTPUT;
    if (!o->json) print_summary(r, j, o->file_count == 2 || !o->output);
    return CODE_OK;
}

static exit_code process_all(const options *o, const destinations *d, runner *r, json_t *report) {
    json_t *files = json_array();
    put(report, "files", files);
    exit_code first = CODE_OK;
    int failed = 0;
    for (int i = 0; i < d->count; i++) {
        job j = {.path = o->files[i + 1], .to = &d->of_cloud[i], .report = json_object()};
        if (d->count > 1) say("[%d/%d] %s", i + 1, d->count, j.path);
        put_text(j.report, "input", j.path);
        exit_code code = process(o, d->format, r, &j);
        if (code != CODE_OK) report_failure(j.report, j.cloud ? j.path : NULL, code);
        if (code != CODE_OK && !failed++) {
            first = code;
            put_text(report, "error", last_failure());
            put_count(report, "exit_code", code);
        }
        json_array_append_new(files, j.report);
        free(j.tally);
        result_free(&j.result);
        sample_free(&j.sample);
        vxc_cloud_release(j.cloud);
    }
    put_count(report, "failed", failed);
    put_count(report, "plans", r->plans_made);
    if (failed && d->count > 1) say("%d of %d clouds failed", failed, d->count);
    if (!failed && !o->output && !o->png && !o->json) say("no file was written; -o names one");
    return first;
}

static vxc_status check_format(const options *o, const destinations *d, const runner *r) {
    REQUIRE(
        !o->output || has_boxes(r) == (d->format == OUTPUT_JSON), "the output '%s' has %s", r->output.name,
        has_boxes(r) ? "boxes, which only a .json file can hold" : "no boxes, and a .json file is for those");
    REQUIRE(!o->features || !has_boxes(r), "the output '%s' has boxes, and no --features", r->output.name);
    REQUIRE(!o->output || d->format == OUTPUT_PLY || r->output.rows != VXC_PER_VOXEL,
            "the output '%s' has voxels of its own, whose positions only a PLY can hold", r->output.name);
    return VXC_OK;
}

static exit_code prepare(const options *o, destinations *d, runner *r, json_t *report) {
    if (runner_load(r, o->files[0], o->precision) != VXC_OK) return CODE_INPUT;
    if (runner_choose(r, o) != VXC_OK || check_settings(o, &r->input) != VXC_OK ||
        destinations_choose(o, has_boxes(r) ? OUTPUT_JSON : OUTPUT_PLY, d) != VXC_OK ||
        check_format(o, d, r) != VXC_OK)
        return CODE_USAGE;
    if (open_device(o, r, report) != VXC_OK) return CODE_DEVICE;
    return destinations_prepare(d) == VXC_OK ? CODE_OK : CODE_OUTPUT;
}

exit_code command_run(const options *o, json_t *report) {
    destinations d = {0};
    runner r = {0};
    exit_code code = prepare(o, &d, &r, report);
    if (code == CODE_OK)
        code = process_all(o, &d, &r, report);
    else
        report_failure(report, code == CODE_INPUT && r.model ? o->files[0] : NULL, code);
    runner_free(&r);
    destinations_free(&d);
    return code;
}
