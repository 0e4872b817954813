/* Writes a tiled cloud's batches, in order. */
#include <stdlib.h>
#include <string.h>

#include "progress.h"
#include "tiled.h"

enum { MOST_DRAWN = 2000000 };

typedef struct part {
    batch batch;
    result result;
    double *positions;
    char *packed;
} part;

/* Every `step`-th point, for the picture. */
typedef struct drawn {
    int64_t step;
    result result;
    double *positions;
} drawn;

/* False if a tile has failed. */
static bool await_batch(tiled *t, int64_t index) {
    crew *c = &t->crew;
    pthread_mutex_lock(&c->lock);
    while (c->code == CODE_OK && t->batches[index].finished < t->rows.batches[index].rows)
        pthread_cond_wait(&c->changed, &c->lock);
    const bool ready = c->code == CODE_OK;
    pthread_mutex_unlock(&c->lock);
    return ready;
}

static vxc_status unpack_results(const tiled *t, int64_t index, part *p) {
    const size_t size = result_size(t->job), count = (size_t)p->batch.count,
                 channels = (size - sizeof(point_result)) / sizeof(float);
    result *res = &p->result;
    res->channels = t->job->runner->output.channels;
    res->rows = res->labelled = p->batch.count;
    res->values = malloc(count * channels * sizeof *res->values + 1);
    res->labels = calloc(count + 1, sizeof *res->labels);
    res->confidence = calloc(count + 1, sizeof *res->confidence);
    p->packed = malloc(count * size + 1);
    REQUIRE_MEMORY(res->values && res->labels && res->confidence && p->packed);
    for (size_t i = 0; i < count; i++) res->labels[i] = DROPPED;
    for (size_t i = 0; i < count * channels; i++) res->values[i] = NAN;
    for (const piece *from = t->batches[index].pieces; from; from = from->next) {
        TRY(spill_read(&t->rows.file, from->at, (size_t)from->count * size, p->packed));
        for (const char *at = p->packed; at < p->packed + (size_t)from->count * size; at += size) {
            point_result point;
            memcpy(&point, at, sizeof point);
            res->labels[point.place] = point.label;
            res->confidence[point.place] = point.confidence;
            memcpy(res->values + (size_t)point.place * channels, at + sizeof point, size - sizeof point);
        }
    }
    return VXC_OK;
}

static vxc_status read_part(const tiled *t, int64_t index, part *p) {
    const job *j = t->job;
    TRY(unpack_results(t, index, p));
    if (needs_records(j)) {
        const size_t bytes = (size_t)(p->batch.count * j->source.info.record_size);
        p->batch.records = malloc(bytes + 1);
        REQUIRE_MEMORY(p->batch.records);
        TRY(spill_read(&t->rows.file, t->batches[index].records_at, bytes, p->batch.records));
    }
    return needs_positions(j) ? source_positions(&j->source, &p->batch, &p->positions) : VXC_OK;
}

static void keep_for_picture(const part *p, drawn *d) {
    for (int64_t i = (d->step - p->batch.first % d->step) % d->step; i < p->batch.count; i += d->step) {
        memcpy(d->positions + 3 * d->result.labelled, p->positions + 3 * i, 3 * sizeof(double));
        d->result.labels[d->result.labelled++] = p->result.labels[i];
    }
}

static vxc_status write_part(tiled *t, int64_t index, output *out, drawn *d) {
    job *j = t->job;
    part p = {.batch = source_batch(&j->source, index)};
    vxc_status status = read_part(t, index, &p);
    if (status == VXC_OK) {
        result view = p.result;
        view.row_labels = view.labels;
        const labelled_cloud content = {vxc_tensor_view(p.positions, p.batch.count, 3, VXC_F64),
                                        j->runner,
                                        &view,
                                        j->tally,
                                        j->o->features,
                                        p.batch.records};
        job_tally(j, &view);
        if (d->positions) keep_for_picture(&p, d);
        if (out) status = output_add(out, &content);
        progress_add(PHASE_WRITTEN, p.batch.count);
    }
    free(p.batch.records);
    free(p.positions);
    free(p.packed);
    result_free(&p.result);
    return status;
}

static vxc_status write_parts(tiled *t, drawn *d, bool *complete) {
    const job *j = t->job;
    const labelled_cloud form = {.runner = j->runner,
                                 .result = &(result){.channels = j->runner->output.channels},
                                 .features = j->o->features};
    output out;
    if (j->to->picture) {
        d->positions = calloc(MOST_DRAWN, 3 * sizeof *d->positions);
        d->result.labels = calloc(MOST_DRAWN, sizeof *d->result.labels);
        REQUIRE_MEMORY(d->positions && d->result.labels);
    }
    if (j->to->data) TRY(output_open(j->to, j->temporary, &j->source, &form, j->source.count, &out));
    vxc_status status = VXC_OK;
    for (int64_t i = 0; status == VXC_OK && i < j->source.batches; i++)
        status = (*complete = await_batch(t, i)) ? write_part(t, i, j->to->data ? &out : NULL, d)
                                                 : VXC_ERR_INVALID;
    return j->to->data ? output_close(&out, status) : status;
}

exit_code write_batches(tiled *t) {
    const job *j = t->job;
    drawn d = {.step = j->source.count / MOST_DRAWN + 1};
    bool complete = true;
    exit_code code = write_parts(t, &d, &complete) == VXC_OK || !complete ? CODE_OK : CODE_OUTPUT;
    const labelled_cloud shown = {vxc_tensor_view(d.positions, d.result.labelled, 3, VXC_F64), j->runner,
                                  &d.result, .tally = j->tally};
    if (code == CODE_OK && complete) code = job_draw(j, &shown);
    free(d.positions);
    result_free(&d.result);
    return code;
}
