/* A network piece by piece, on the levels and maps that it has on a scene. */
#include <math.h>

#include "bench/measure/measure.h"
#include "bench/workloads/trial.h"

/* The sets and maps among an outline's first pieces. */
typedef struct geometry {
    vxc_coords *sets[MAX_LEVELS];
    vxc_kmap *maps[MAX_PIECES];
} geometry;

typedef struct layers_job {
    const device_scene *scene;
    int repeats;
    network_outline outline;
    bench_scene levels[MAX_LEVELS]; /* the first is borrowed from `scene` */
    geometry built;
    piece_result results[MAX_PIECES];
    int current; /* the piece being timed */
    const layer_trial *trial;
} layers_job;

static vxc_status build_piece(const layers_job *job, int index, geometry *out) {
    const piece *p = &job->outline.pieces[index];
    if (p->kind == PIECE_LAYER) return VXC_OK;
    if (p->kind == PIECE_SET && p->to == 0) return fresh_set(job->scene, &out->sets[0]);
    const vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(p->kernel, p->from == p->to ? 1 : LEVEL_FACTOR);
    if (p->kind == PIECE_SET)
        return vxc_coords_stride(out->sets[p->from], shape.stride, job->levels[p->to].count,
                                 &out->sets[p->to]);
    return (p->to < p->from ? vxc_kmap_create_transposed : vxc_kmap_create)(
        out->sets[p->from], out->sets[p->to], &shape, &out->maps[index]);
}

static vxc_status build_geometry(const layers_job *job, int pieces, geometry *out) {
    for (int i = 0; i < pieces; i++) TRY(build_piece(job, i, out));
    return VXC_OK;
}

static void release_geometry(const geometry *built) {
    for (int i = 0; i < MAX_PIECES; i++) vxc_kmap_release(built->maps[i]);
    for (int i = 0; i < MAX_LEVELS; i++) vxc_coords_release(built->sets[i]);
}

static vxc_status run_geometry(void *state) {
    const layers_job *job = state;
    geometry built = {0};
    vxc_status status = build_geometry(job, job->current + 1, &built);
    release_geometry(&built);
    return status;
}

/* Sets and maps are cached and may share work, so each gets the time that it adds to those before it. */
static vxc_status time_geometry(layers_job *job) {
    double before = 0;
    for (job->current = 0; job->current < job->outline.count; job->current++) {
        if (job->outline.pieces[job->current].kind == PIECE_LAYER) continue;
        timing *time = &job->results[job->current].time;
        TRY(time_device(job->scene->device, (workload){run_geometry, job}, false, job->repeats / 4 + 1,
                        time));
        /* Noise can put a longer run below a shorter one. */
        time->microseconds = fmax(time->microseconds - before, 0);
        before += time->microseconds;
    }
    return VXC_OK;
}

static vxc_status prepare(layers_job *job, const vxc_model *model) {
    TRY(outline_create(model, &job->outline));
    job->levels[0] = job->scene->host;
    for (int i = 1; i < job->outline.levels; i++)
        TRY(scene_coarsen(&job->levels[i - 1], LEVEL_FACTOR, &job->levels[i]));
    TRY(build_geometry(job, job->outline.count, &job->built));
    for (int i = 0; i < job->outline.count; i++) {
        const piece *p = &job->outline.pieces[i];
        piece_result *result = &job->results[i];
        *result =
            (piece_result){.piece = p, .window = {&job->levels[p->from], &job->levels[p->to], p->kernel}};
        if (p->kind == PIECE_MAP) TRY(vxc_kmap_count(job->built.maps[i], &result->pairs));
        if (p->kind == PIECE_LAYER)
            result->pairs = p->map < 0 ? result->window.out->count : job->results[p->map].pairs;
    }
    return time_geometry(job);
}

static vxc_status run_layer(void *state) {
    const layers_job *job = state;
    const piece *p = &job->outline.pieces[job->current];
    const layer_trial *t = job->trial;
    if (p->map >= 0) return trial_apply(t, job->built.maps[p->map]);
    return vxc_linear_forward(t->device->ctx, job->built.sets[p->to], &t->operands[LAYER_FEATURES],
                              &t->operands[LAYER_WEIGHTS], &t->options, &t->epilogue,
                              &t->results[LAYER_OUTPUT]);
}

static vxc_status time_layer(layers_job *job, const number_format *format, vxc_conv_path path) {
    piece_result *result = &job->results[job->current];
    const piece *p = result->piece;
    const bench_layer layer = {result->window, p->in_channels, p->out_channels, p->epilogue,
                               format->precision};
    layer_trial trial = {.device = job->scene->device, .format = format, .repeats = job->repeats};
    job->trial = &trial;
    vxc_status status = trial_open(&layer, false, &trial);
    if (status == VXC_OK) status = trial_pack(&trial, path);
    if (status == VXC_OK)
        status = trial_time(&trial, TRIAL_FORWARD, (workload){run_layer, job}, &result->time);
    if (status == VXC_OK) result->path = vxc_filter_path(trial.filter);
    result->error = trial.error;
    job->trial = NULL;
    trial_close(&trial);
    return status;
}

/* A layer that fails is left out of the table. */
static void measure_table(layers_job *job, const number_format *format, vxc_conv_path path,
                          bench_report *report) {
    piece_result table[MAX_PIECES];
    int count = 0;
    for (job->current = 0; job->current < job->outline.count; job->current++) {
        const piece *p = &job->outline.pieces[job->current];
        if (p->kind != PIECE_LAYER || time_layer(job, format, path) == VXC_OK)
            table[count++] = job->results[job->current];
        else
            report_failure(report, "%s, %s, %lld to %lld channels", format->name, piece_name(p).text,
                           (long long)p->in_channels, (long long)p->out_channels);
    }
    report_layers(report, &job->scene->host, format, table, count);
}

void measure_layers(const vxc_model *model, const device_scene *scene, bench_report *report) {
    const bench_options *options = report->options;
    layers_job job = {.scene = scene, .repeats = options->repeats};
    if (prepare(&job, model) == VXC_OK) {
        for (int f = 0; f < options->format_count; f++) {
            if (options->path_count == 0) measure_table(&job, options->formats[f], VXC_PATH_AUTO, report);
            for (int i = 0; i < options->path_count; i++)
                measure_table(&job, options->formats[f], options->paths[i], report);
        }
    } else {
        report_failure(report, "the network's sets and maps on %s", spec_name(scene->host.spec));
    }
    release_geometry(&job.built);
    for (int i = 1; i < MAX_LEVELS; i++) scene_free(&job.levels[i]);
}
