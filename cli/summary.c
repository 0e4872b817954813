/* What the tool says of a cloud that it has run. */
#include "boxes.h"
#include "job.h"
#include "progress.h"

static void record_dropped(const job *j) {
    const int64_t non_finite = j->counts.non_finite, cropped = j->counts.cropped,
                  uncovered = j->counts.uncovered;
    const int64_t dropped = non_finite + cropped + uncovered;
    put_count(j->report, "dropped", dropped);
    put_count(j->report, "non_finite", non_finite);
    put_count(j->report, "cropped", cropped);
    put_count(j->report, "uncovered", uncovered);
    if (j->source.las) put_count(j->report, "withheld", j->counts.withheld);
    if (j->counts.withheld)
        say("%s: left out %" PRId64 " points that are withheld or noise", j->path, j->counts.withheld);
    if (!dropped) return;
    say("%s: dropped %" PRId64 " of %" PRId64 " points: %" PRId64 " not finite, %" PRId64
        " outside the model's range, %" PRId64 " in no output voxel",
        j->path, dropped, j->source.count, non_finite, cropped, uncovered);
    if (cropped && dropped == j->source.count)
        say("%s: --origin can move the cloud into the model's range", j->path);
}

static void record_caps(const runner *r, const job *j) {
    const vxc_dropped *capped = &j->result.capped;
    json_t *object = json_object();
    put_count(object, "voxels", capped->voxels);
    put_count(object, "points_of_voxels", capped->points_of_voxels);
    put_count(object, "surplus_points", capped->surplus_points);
    put(j->report, "capped", object);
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

void job_record(const job *j) {
    const runner *r = j->runner;
    json_t *tally = json_array();
    for (int64_t label = 0; label < r->classes; label++)
        json_array_append_new(tally, json_integer(j->tally[label]));
    put_count(j->report, "points", j->source.count);
    put_count(j->report, "voxels", j->counts.voxels);
    if (r->output.rows == VXC_PER_VOXEL) put_count(j->report, "output_voxels", j->result.rows);
    put(j->report, "voxel_size", numbers_json(r->input.grid->size, r->input.dims));
    record_dropped(j);
    if (j->tiles) put_count(j->report, "tiles", j->tiles);
    if (!j->tiles && (r->input.max_voxels || r->input.max_points_per_voxel)) record_caps(r, j);
    put(j->report, "origin", numbers_json(j->place.origin, 3));
    put(j->report, "scale", numbers_json(j->place.scale, 3));
    put(j->report, "label_counts", tally);
    if (j->result.per_cloud) record_row(r, j);
    if (has_boxes(r)) put(j->report, "boxes", boxes_json(&j->result, &r->input));
    put(j->report, "seconds", json_real(j->seconds));
    put_text(j->report, "output", j->to->data);
    put_text(j->report, "picture", j->to->picture);
}

static void print_lines(const job *j, bool with_labels) {
    const runner *r = j->runner;
    const double *size = r->input.grid->size;
    bool cubic = true;
    for (int32_t axis = 1; axis < r->input.dims; axis++) cubic &= size[axis] == size[0];
    printf("%s: %" PRId64 " points in %" PRId64 " voxels of %g", j->path, j->source.count, j->counts.voxels,
           size[0]);
    for (int32_t axis = 1; !cubic && axis < r->input.dims; axis++) printf(" x %g", size[axis]);
    if (r->output.rows == VXC_PER_VOXEL) printf(", %" PRId64 " output voxels", j->result.rows);
    if (has_boxes(r)) printf(", %" PRId64 " box%s", j->result.rows, j->result.rows == 1 ? "" : "es");
    if (j->tiles > 1) printf(", %" PRId64 " tiles", j->tiles);
    printf(", %.3f s", j->seconds);
    if (j->to->data) printf(", wrote %s", j->to->data);
    if (j->to->picture) printf("%s %s", j->to->data ? " and" : ", wrote", j->to->picture);
    putchar('\n');
    if (vxc_cloud_assumption(j->source.fields))
        printf("  assumed that %s\n", vxc_cloud_assumption(j->source.fields));
    if (j->place.has_unit && !j->o->unit && (j->source.info.unit[0] != 1 || j->source.info.unit[2] != 1))
        printf("  by its coordinate system, x and y are in units of %.7g m, and z of %.7g m\n",
               j->source.info.unit[0], j->source.info.unit[2]);
    for (int32_t label = 0; (with_labels || j->result.per_cloud) && label < r->classes; label++) {
        const char *name = runner_class(r, label);
        if (!j->tally[label]) continue;
        if (has_boxes(r)) {
            printf("  %3d %-20s %10" PRId64 "\n", label, name ? name : "", j->tally[label]);
        } else if (!j->result.per_cloud) {
            printf("  %3d %-20s %10" PRId64 " %5.1f%%\n", label, name ? name : "", j->tally[label],
                   100.0 * (double)j->tally[label] /
                       (double)(j->tiles ? j->source.count : j->result.labelled));
        } else if (name) {
            printf("  class %d, %s\n", label, name);
        } else {
            printf("  row");
            for (int64_t c = 0; c < r->output.channels; c++) printf(" %.9g", j->result.values[c]);
            putchar('\n');
        }
    }
}

/* The lock of stderr keeps the progress bar and other threads out. */
void job_print(const job *j, bool with_labels) {
    flockfile(stderr);
    progress_hide();
    print_lines(j, with_labels);
    fflush(stdout);
    funlockfile(stderr);
}
