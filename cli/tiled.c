#include "tiled.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"
#include "progress.h"
#include "units.h"

/* These bound the memory, however many clouds are under way. */
static sem_t free_readers, free_tiles;

void tiled_share_machine(const runner *r) {
    enum { MOST_READERS = 16, MOST_BESIDE_A_CPU_MODEL = 8 };
    const int most = vxc_context_device(r->ctx) == VXC_DEVICE_CPU ? MOST_BESIDE_A_CPU_MODEL : MOST_READERS;
    sem_init(&free_readers, 0, (unsigned)(core_count() < most ? core_count() : most));
    sem_init(&free_tiles, 0, (unsigned)tiles_in_flight(r));
}

static void take_turn(sem_t *turns) {
    while (sem_wait(turns) != 0) continue;
}

typedef struct loading {
    job *job;
    tiled *tiled;   /* NULL to fill only the border */
    border *border; /* or NULL */
    bool fills_border;
} loading;

static vxc_status check_claim(const loading *l, const point_rows *r) {
    for (const double *row = r->values; l->border && row < r->values + r->count * r->width; row += r->width)
        REQUIRE(isnan(row[0]) || area_holds(&l->border->claimed, row), OUTSIDE_ITS_BOUNDS);
    return VXC_OK;
}

static exit_code store_batch(const loading *l, int64_t index, batch *b, point_rows *r) {
    const job *j = l->job;
    tiled *t = l->tiled;
    int64_t withheld = 0;
    TRY_AS(CODE_INPUT, source_read(&j->source, b));
    TRY_AS(CODE_INPUT, rows_read(j->o, &j->runner->input, &j->source, &j->place, b, r, &withheld));
    TRY_AS(CODE_INPUT, check_claim(l, r));
    if (l->fills_border)
        TRY_AS(CODE_OUTPUT,
               store_add(&l->border->rows, index, b, r, l->border->wanted, l->border->wanted_count));
    if (!t) return CODE_OK;
    TRY_AS(CODE_OUTPUT, store_add(&t->rows, index, b, r, &EVERYWHERE, 1));
    if (needs_records(j))
        TRY_AS(CODE_OUTPUT,
               spill_append(&t->rows.file, b->records, (size_t)(b->count * j->source.info.record_size),
                            &t->batches[index].records_at));
    t->withheld += withheld;
    progress_add(PHASE_READ, b->count);
    progress_add(PHASE_RUN, b->count - t->rows.batches[index].rows);
    return CODE_OK;
}

static exit_code load_batch(void *shared, int64_t index) {
    const loading *l = shared;
    batch b = source_batch(&l->job->source, index);
    point_rows r = {0};
    take_turn(&free_readers);
    const exit_code code = store_batch(l, index, &b, &r);
    free(b.records);
    free(r.values);
    sem_post(&free_readers);
    return code;
}

static vxc_status open_store(const job *j, int most_files, store *s) {
    return store_open(j->to->data, most_files, row_width(&j->runner->input), j->source.batches,
                      j->runner->tile_points, s);
}

static exit_code load(job *j, tiled *t, border *b) {
    loading l = {j, t, b, b && b->wanted_count && !b->rows.batches};
    exit_code code = !l.fills_border || open_store(j, 1, &b->rows) == VXC_OK ? CODE_OK : CODE_OUTPUT;
    if (code == CODE_OK) code = in_parallel(core_count(), j->source.batches, load_batch, &l);
    if (code != CODE_OK && l.fills_border) store_close(&b->rows);
    return code;
}

exit_code border_load(job *j, border *b) { return load(j, NULL, b); }

exit_code tiled_load(tiled *t, job *j, border *b) {
    *t = (tiled){j, .batches = calloc((size_t)j->source.batches + 1, sizeof *t->batches), .start = now()};
    if (!t->batches) return vxc_fail(VXC_ERR_NO_MEMORY, "out of memory"), CODE_COMPUTE;
    TRY_AS(CODE_OUTPUT, open_store(j, MOST_SPILL_FILES, &t->rows));
    const exit_code code = load(j, t, b);
    j->counts.withheld = t->withheld;
    j->counts.non_finite = j->source.count - t->withheld;
    for (int64_t i = 0; i < j->source.batches; i++) j->counts.non_finite -= t->rows.batches[i].rows;
    return code;
}

typedef struct tile_work {
    const tile *tile;
    point_rows rows;
    int64_t own_first, own_end; /* the rows that are from the cloud itself */
    sample sample;
    result result;
    char *results;
} tile_work;

static exit_code fetch_tile(const tiled *t, tile_work *w) {
    const job *j = t->job;
    int64_t room = 0;
    w->rows.width = t->rows.width;
    for (int64_t k = 0; k < t->around->count; k++) {
        if (k == t->around->own) w->own_first = w->rows.count;
        TRY_AS(CODE_OUTPUT, store_fetch(t->around->stores[k], &w->tile->with_halo, &w->rows, &room));
        if (k == t->around->own) w->own_end = w->rows.count;
    }
    TRY_AS(CODE_COMPUTE, sample_make(j->o, &j->runner->input, &j->place, &w->rows, &w->sample));
    return CODE_OK;
}

static void free_work(tile_work *w) {
    free(w->rows.values);
    free(w->results);
    sample_free(&w->sample);
    result_free(&w->result);
}

/* Packs the results of the points in the tile's core, and drops the others from the sample. `ends` gets, for
 * each batch, the number of results up to its last, or 0 if it has none. */
static void pack_results(const job *j, tile_work *w, int64_t *ends, counts *found) {
    const result *res = &w->result;
    const size_t size = result_size(j);
    for (int64_t i = 0, packed = 0; i < w->rows.count; i++) {
        const double *row = w->rows.values + i * w->rows.width;
        if (i < w->own_first || i >= w->own_end || !area_holds(&w->tile->core, row)) {
            w->sample.coordinates[i * j->runner->input.dims] = NAN;
            continue;
        }
        const int64_t number = (int64_t)row[NUMBER_COLUMN];
        const point_result own = {(int32_t)(number % j->source.batch_size), res->labels[i],
                                  res->confidence ? res->confidence[i] : 0};
        char *to = memcpy(w->results + (size_t)packed * size, &own, sizeof own);
        memcpy(to + sizeof own, res->values + i * res->channels, size - sizeof own);
        ends[number / j->source.batch_size] = ++packed;
        found->non_finite += w->sample.fates[i] == NOT_FINITE;
        found->cropped += w->sample.fates[i] == CROPPED;
        found->uncovered += w->sample.fates[i] == KEPT && own.label == DROPPED;
    }
}

static vxc_status hand_over(tiled *t, const int64_t *ends, uint64_t at, const counts *found) {
    counts *total = &t->job->counts;
    total->voxels += found->voxels, total->non_finite += found->non_finite;
    total->cropped += found->cropped, total->uncovered += found->uncovered;
    for (int64_t i = 0, start = 0; i < t->rows.batch_count; i++) {
        if (!ends[i]) continue;
        piece *made = malloc(sizeof *made);
        REQUIRE_MEMORY(made);
        *made = (piece){t->batches[i].pieces, at + (uint64_t)start * result_size(t->job), ends[i] - start};
        t->batches[i].pieces = made;
        t->batches[i].finished += made->count;
        start = ends[i];
    }
    return VXC_OK;
}

static exit_code finish_tile(tiled *t, tile_work *w, int64_t *ends) {
    const job *j = t->job;
    const vxc_model_input *input = &j->runner->input;
    TRY_AS(CODE_COMPUTE, sample_check_range(&w->sample, j->runner->precision, NULL));
    TRY_AS(CODE_COMPUTE, runner_run(j->runner, &w->sample, &w->result));
    w->results = malloc((size_t)(w->own_end - w->own_first) * result_size(j) + 1);
    if (!w->results || !ends) return vxc_fail(VXC_ERR_NO_MEMORY, "out of memory"), CODE_COMPUTE;
    counts found = {0};
    int64_t count = 0;
    uint64_t at = 0;
    pack_results(j, w, ends, &found);
    for (int64_t i = 0; i < t->rows.batch_count; i++) count = ends[i] ? ends[i] : count;
    const vxc_tensor core = vxc_tensor_view(w->sample.coordinates, w->sample.count, input->dims, VXC_F64);
    TRY_AS(CODE_COMPUTE, count_voxels_on_host(1, &core, input->grid, input->dims, &found.voxels));
    TRY_AS(CODE_OUTPUT, spill_append(&t->rows.file, w->results, (size_t)count * result_size(j), &at));
    pthread_mutex_lock(&t->crew.lock);
    const vxc_status status = hand_over(t, ends, at, &found);
    pthread_mutex_unlock(&t->crew.lock);
    progress_add(PHASE_RUN, count);
    return status == VXC_OK ? CODE_OK : CODE_COMPUTE;
}

static exit_code run_tile(void *shared, int64_t index) {
    tiled *t = shared;
    tile_work w = {.tile = &t->tiles[index]};
    int64_t *ends = calloc((size_t)t->rows.batch_count, sizeof *ends);
    take_turn(&free_tiles);
    exit_code code = fetch_tile(t, &w);
    if (code == CODE_OK) code = finish_tile(t, &w, ends);
    free_work(&w);
    free(ends);
    sem_post(&free_tiles);
    return code;
}

/* The fullest tile stands for the cloud. One at its edge may be too odd to judge by. */
static exit_code check_cloud(const tiled *t) {
    const job *j = t->job;
    tile_work w = {.tile = t->tiles};
    for (const tile *other = t->tiles; other < t->tiles + j->tiles; other++)
        if (other->points > w.tile->points) w.tile = other;
    if (w.tile->points > 2 * j->runner->tile_points) {
        double halo[2];
        find_halo(j->runner, halo);
        say("%s: the model needs a halo of %g, so a tile has up to %" PRId64 " points and not %" PRId64,
            j->path, fmax(halo[0], halo[1]), w.tile->points, j->runner->tile_points);
    }
    take_turn(&free_tiles);
    exit_code code = fetch_tile(t, &w);
    if (code == CODE_OK && sample_check_resolution(&j->runner->input, &w.sample) != VXC_OK) code = CODE_INPUT;
    if (code == CODE_OK && !j->in_survey &&
        check_positions(j->o, &j->runner->input, &w.sample, j->path) != VXC_OK)
        code = CODE_INPUT;
    if (code == CODE_OK && sample_check_range(&w.sample, j->runner->precision, j->path) != VXC_OK)
        code = CODE_COMPUTE;
    free_work(&w);
    sem_post(&free_tiles);
    return code;
}

exit_code tiled_run(tiled *t, const neighbourhood *around) {
    job *j = t->job;
    t->around = around;
    TRY_AS(CODE_COMPUTE, cut_tiles(j->runner, around, &t->tiles, &j->tiles));
    const exit_code checked = j->tiles ? check_cloud(t) : CODE_OK;
    if (checked != CODE_OK) return checked;
    crew_start(&t->crew, tiles_in_flight(j->runner), j->tiles, run_tile, t);
    const exit_code written = write_batches(t), ran = crew_finish(&t->crew, written != CODE_OK);
    j->seconds = now() - t->start;
    return ran != CODE_OK ? ran : written;
}

void tiled_free(tiled *t) {
    for (int64_t i = 0; t->batches && i < t->job->source.batches; i++)
        for (piece *p = t->batches[i].pieces, *next; p; p = next) {
            next = p->next;
            free(p);
        }
    free(t->batches);
    free(t->tiles);
    store_close(&t->rows);
}
