/* voxconv run */
#include <stdlib.h>

#include "commands.h"
#include "device.h"
#include "stamp.h"
#include "survey.h"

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

/* The outcome of all clouds so far. */
typedef struct outcome {
    json_t *report, *files;
    exit_code first;
    int count, failed;
} outcome;

static outcome start_outcome(json_t *report) {
    const outcome made = {report, json_array(), CODE_OK, 0, 0};
    put(report, "files", made.files);
    return made;
}

static void add_outcome(outcome *all, json_t *of_cloud, exit_code code) {
    json_array_append(all->files, of_cloud);
    all->count++;
    if (code == CODE_OK || all->failed++) return;
    all->first = code;
    json_object_set(all->report, "error", json_object_get(of_cloud, "error"));
    put_count(all->report, "exit_code", code);
}

static exit_code end_outcome(const options *o, const runner *r, const outcome *all) {
    put_count(all->report, "failed", all->failed);
    put_count(all->report, "plans", r->plans_made);
    if (all->failed && all->count > 1) say("%d of %d clouds failed", all->failed, all->count);
    if (!all->failed && !o->output && !o->png && !o->json && !o->dry_run)
        say("no file was written; -o names one");
    return all->first;
}

static exit_code run_clouds(const options *o, const destinations *d, runner *r, json_t *report) {
    outcome all = start_outcome(report);
    for (int i = 0; i < d->count; i++) {
        job j = {o, r, o->files[i + 1], &d->of_cloud[i], .report = json_object()};
        if (d->count > 1) say("[%d/%d] %s", i + 1, d->count, j.path);
        put_text(j.report, "input", j.path);
        exit_code code = job_open(&j, NULL);
        if (code == CODE_OK) code = job_run(&j);
        if (code == CODE_OK) job_record(&j);
        if (code == CODE_OK && !o->json) job_print(&j, o->file_count == 2 || !o->output);
        if (code != CODE_OK) report_failure(j.report, j.path, code);
        add_outcome(&all, j.report, code);
        json_decref(j.report);
        job_free(&j);
    }
    return end_outcome(o, r, &all);
}

static vxc_status check_format(const options *o, const destinations *d, const runner *r) {
    REQUIRE(
        !o->output || has_boxes(r) == (d->format == OUTPUT_JSON), "the output '%s' has %s", r->output.name,
        has_boxes(r) ? "boxes, which only a .json file can hold" : "no boxes, and a .json file is for those");
    REQUIRE(!o->features || !has_boxes(r), "the output '%s' has boxes, and no --features", r->output.name);
    REQUIRE(!o->output || d->format == OUTPUT_PLY || r->output.rows != VXC_PER_VOXEL,
            "the output '%s' has voxels of its own, whose positions only a PLY can hold", r->output.name);
    REQUIRE(!o->output || !(is_las(d->format) || d->format == OUTPUT_FORMATS) || r->codes,
            "the model does not say which LAS code each of its %" PRId64
            " classes has. Give them with --class-codes, as in --class-codes 2,1 "
            "for ground and other; 'voxconv inspect MODEL' lists its classes",
            r->classes);
    return VXC_OK;
}

static vxc_status check_tiling(const options *o, runner *r) {
    find_obstacle(r);
    REQUIRE(is_survey(o) || !(o->parts || o->dry_run), "%s is for a survey, which is a folder",
            o->parts ? "--part" : "--dry-run");
    REQUIRE(!r->why_whole[0] || !(o->tile_points || is_survey(o)),
            "the model cannot run in tiles, because %s%s", r->why_whole,
            is_survey(o) ? ". To run each file by itself, name the files and not their folder" : "");
    if (!is_survey(o)) return VXC_OK;
    REQUIRE(!o->png, "a survey gets no --png; name the files, to draw each by itself");
    REQUIRE(!o->output || !is_same_file(o->output, o->files[1]),
            "-o is the survey's own folder; give another");
    return VXC_OK;
}

/* `files` are the options, with a survey's files in place of its folder. */
static exit_code prepare(const options *o, const options *files, runner *r, destinations *d, json_t *report) {
    TRY_AS(CODE_USAGE, runner_choose(r, o));
    TRY_AS(CODE_USAGE, check_settings(o, &r->input));
    TRY_AS(CODE_USAGE, check_tiling(o, r));
    TRY_AS(CODE_USAGE, destinations_choose(files,
                                           is_survey(o)   ? OUTPUT_FORMATS
                                           : has_boxes(r) ? OUTPUT_JSON
                                                          : OUTPUT_PLY,
                                           d));
    if (is_survey(o) && o->output && !d->folder)
        return vxc_fail(VXC_ERR_INVALID, "-o %s is one file, but a survey needs a folder", o->output),
               CODE_USAGE;
    TRY_AS(CODE_USAGE, check_format(o, d, r));
    if (o->dry_run) return CODE_OK;
    TRY_AS(CODE_DEVICE, open_device(o, r, report));
    tiled_share_machine(r);
    return destinations_prepare(d) == VXC_OK ? CODE_OK : CODE_OUTPUT;
}

static exit_code run_survey(const options *o, survey *s, destinations *d, json_t *report) {
    exit_code code = survey_list(o, s) == VXC_OK ? prepare(o, &s->o, s->runner, d, report) : CODE_INPUT;
    if (code == CODE_OK && survey_map(s) != VXC_OK) code = CODE_INPUT;
    if (code == CODE_OK) code = survey_run(s, d, report);
    if (code != CODE_OK) return report_failure(report, NULL, code);
    outcome all = start_outcome(report);
    for (const member *m = s->members; m < s->members + s->count; m++)
        if (m->report) add_outcome(&all, m->report, m->code);
    return end_outcome(o, s->runner, &all);
}

exit_code command_run(const options *o, json_t *report) {
    destinations d = {0};
    runner r = {0};
    survey s = {.runner = &r,
                .model = describe_file(o->files[0])}; /* before it is read, in case it changes */
    exit_code code = runner_load(&r, o->files[0], o->precision) == VXC_OK ? CODE_OK : CODE_INPUT;
    if (code == CODE_OK && !is_survey(o)) code = prepare(o, o, &r, &d, report);
    if (code != CODE_OK)
        report_failure(report, code == CODE_INPUT && r.model ? o->files[0] : NULL, code);
    else
        code = is_survey(o) ? run_survey(o, &s, &d, report) : run_clouds(o, &d, &r, report);
    json_decref(s.model);
    survey_free(&s);
    runner_free(&r);
    destinations_free(&d);
    return code;
}
