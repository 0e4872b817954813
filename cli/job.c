#include "job.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "progress.h"
#include "tiled.h"
#include "units.h"

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static vxc_status check_las_output(const job *j) {
    if (!j->to->data || !is_las(j->to->format)) return VXC_OK;
    REQUIRE(j->source.las,
            "a .las or .laz output is a copy of its cloud, and this one is no LAS or LAZ file");
    for (int64_t i = 0; j->source.info.point_format < 6 && i < j->runner->classes; i++)
        REQUIRE(j->runner->codes[i] < 32,
                "its point format %d holds classes up to 31, and not %d; give others with --class-codes",
                j->source.info.point_format, j->runner->codes[i]);
    /* So that a missing LASzip is found before the model has run. */
    vxc_las_writer *trial = NULL;
    const vxc_status status =
        vxc_las_writer_create(j->source.las, "/dev/null", las_flags(j->runner, j->to->format), &trial);
    vxc_las_writer_release(trial);
    return status;
}

exit_code job_open(job *j, const double *origin) {
    bounds all = {0};
    TRY_AS(CODE_INPUT, source_open(j->o, j->path, &j->source));
    if (!origin && j->o->mean_origin) TRY_AS(CODE_INPUT, source_bounds(&j->source, &all));
    if (!origin) origin = j->o->mean_origin ? all.mean : j->o->origin;
    TRY_AS(CODE_INPUT, place_source(j->o, &j->runner->input, &j->source, origin, &j->place));
    TRY_AS(CODE_INPUT, check_las_output(j));
    if (vxc_cloud_assumption(j->source.fields))
        put_text(j->report, "assumed", vxc_cloud_assumption(j->source.fields));
    j->result.capped = (vxc_dropped)VXC_DROPPED_INIT;
    j->tally = calloc((size_t)j->runner->classes, sizeof *j->tally);
    return j->tally ? CODE_OK : (vxc_fail(VXC_ERR_NO_MEMORY, "out of memory"), CODE_COMPUTE);
}

void job_free(job *j) {
    free(j->tally);
    result_free(&j->result);
    source_close(&j->source);
}

void job_tally(job *j, const result *part) {
    const int32_t *labels = has_boxes(j->runner) ? part->row_labels : part->labels;
    for (int64_t i = 0; i < (has_boxes(j->runner) ? part->rows : part->labelled); i++)
        if (labels[i] != DROPPED) j->tally[labels[i]]++;
}

exit_code job_draw(const job *j, const labelled_cloud *shown) {
    vxc_atomic_file file;
    if (!j->to->picture) return CODE_OK;
    TRY_AS(CODE_OUTPUT, whole_file_open(j->to->picture, NULL, &file));
    return whole_file_close(&file, write_picture(file.stream, shown)) == VXC_OK ? CODE_OK : CODE_OUTPUT;
}

typedef struct whole_cloud {
    batch all;
    point_rows rows;
    sample sample;
    double *positions;
} whole_cloud;

static exit_code compute_whole(job *j, whole_cloud *w) {
    runner *r = j->runner;
    TRY_AS(CODE_INPUT, source_read(&j->source, &w->all));
    TRY_AS(CODE_INPUT,
           rows_read(j->o, &r->input, &j->source, &j->place, &w->all, &w->rows, &j->counts.withheld));
    TRY_AS(CODE_INPUT, sample_make(j->o, &r->input, &j->place, &w->rows, &w->sample));
    free(w->rows.values);
    w->rows.values = NULL;
    TRY_AS(CODE_INPUT, sample_check_resolution(&r->input, &w->sample));
    TRY_AS(CODE_INPUT, check_positions(j->o, &r->input, &w->sample, j->path));
    TRY_AS(CODE_INPUT, check_features(j->o, &r->input, &w->sample));
    TRY_AS(CODE_COMPUTE, sample_check_range(&w->sample, r->precision, j->path));
    const double start = now();
    TRY_AS(CODE_COMPUTE, runner_run(r, &w->sample, &j->result));
    j->seconds = now() - start;
    j->counts = (counts){j->result.voxels, j->counts.withheld, w->sample.non_finite - j->counts.withheld,
                         w->sample.cropped, j->result.uncovered};
    job_tally(j, &j->result);
    return CODE_OK;
}

static exit_code write_whole(const job *j, whole_cloud *w) {
    const result *res = &j->result;
    if (!res->centres) TRY_AS(CODE_COMPUTE, source_positions(&j->source, &w->all, &w->positions));
    const vxc_tensor positions = res->centres ? vxc_tensor_view(res->centres, res->rows, 3, VXC_F64)
                                              : vxc_tensor_view(w->positions, w->all.count, 3, VXC_F64);
    const labelled_cloud content = {positions, j->runner, res, j->tally, j->o->features, w->all.records};
    output out;
    if (j->to->data) {
        TRY_AS(CODE_OUTPUT, output_open(j->to, j->temporary, &j->source, &content, positions.rows, &out));
        TRY_AS(CODE_OUTPUT, output_close(&out, output_add(&out, &content)));
    }
    return job_draw(j, &content);
}

/* The system would grant the memory, and kill the process when it is used. */
static vxc_status check_host_memory(const job *j) {
    const vxc_model_input *input = &j->runner->input;
    const double each = (double)(j->source.info.record_size + 8 * (row_width(input) + input->dims) +
                                 4 * input->feature_count);
    const double bytes = each * (double)j->source.count,
                 memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    if (bytes <= memory && j->source.count <= VXC_MAX_ROWS) return VXC_OK;
    return runner_advise(
        j->runner,
        FAIL(VXC_ERR_NO_MEMORY, "its %" PRId64 " points are too many to hold at once", j->source.count));
}

static exit_code run_whole(job *j) {
    TRY_AS(CODE_COMPUTE, check_host_memory(j));
    whole_cloud w = {.all.count = j->source.count};
    exit_code code = compute_whole(j, &w);
    if (code == CODE_OK) code = write_whole(j, &w);
    free(w.all.records);
    free(w.rows.values);
    free(w.positions);
    sample_free(&w.sample);
    return code;
}

exit_code job_run(job *j) {
    if (!j->o->tile_points && j->source.count <= SURELY_FITS) return run_whole(j);
    TRY_AS(CODE_COMPUTE, size_tiles(j->o, j->runner));
    if (j->source.count <= j->runner->tile_points || j->runner->why_whole[0]) return run_whole(j);
    const vxc_model_input *input = &j->runner->input;
    spot_check spots = {.points = j->source.count};
    TRY_AS(CODE_INPUT,
           spot_check_end(j->o, input, &spots, spot_check_add(j->o, input, &j->source, &j->place, &spots)));
    tiled t;
    progress_start(j->source.count);
    exit_code code = tiled_load(&t, j, NULL);
    if (code == CODE_OK) code = tiled_run(&t, &(neighbourhood){&(const store *){&t.rows}, 1, 0});
    progress_start(0);
    tiled_free(&t);
    return code;
}
