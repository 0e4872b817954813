/* Runs a survey's files, several at a time, each with the borders of its neighbours. */
#include <stdlib.h>
#include <sys/resource.h>

#include "progress.h"
#include "stamp.h"
#include "survey.h"

typedef struct survey_work {
    survey *survey;
    const destinations *destinations;
    json_t *run; /* its description */
} survey_work;

static job job_for(const survey_work *w, const member *m, json_t *report) {
    const survey *s = w->survey;
    return (job){
        &s->o,           s->runner, m->path, &w->destinations->of_cloud[m - s->members], .in_survey = true,
        .report = report};
}

static vxc_status open_stamp(const survey_work *w, const member *m, bool peek, stamp *out) {
    const survey *s = w->survey;
    json_t *clouds = json_array();
    for (const member *other = s->members; other < s->members + s->count; other++)
        if (other == m || needs(m, other)) json_array_append(clouds, other->description);
    return stamp_open(w->destinations->of_cloud[m - s->members].data,
                      json_pack("{sO so}", "run", w->run, "clouds", clouds), peek, out);
}

static exit_code borrow_border(const survey_work *w, member *from) {
    job j = job_for(w, from, NULL);
    pthread_mutex_lock(&from->lock);
    exit_code code = from->border.rows.batches ? CODE_OK : job_open(&j, w->survey->origin);
    if (code == CODE_OK && !from->border.rows.batches) code = border_load(&j, &from->border);
    pthread_mutex_unlock(&from->lock);
    job_free(&j);
    if (code == CODE_INPUT)
        vxc_fail(VXC_ERR_INVALID, "it needs its neighbour %s: %s", from->path,
                 without_file(last_failure(), from->path));
    return code;
}

static void return_borders(const survey *s, const member *m) {
    for (member *other = s->members; other < s->members + s->count; other++) {
        if (!needs(m, other)) continue;
        pthread_mutex_lock(&other->lock);
        if (!--other->readers) store_close(&other->border.rows), other->border.wanted_count = 0;
        pthread_mutex_unlock(&other->lock);
    }
}

static exit_code run_with_borders(const survey_work *w, member *m, job *j, neighbourhood *around) {
    const survey *s = w->survey;
    tiled t;
    pthread_mutex_lock(&m->lock);
    exit_code code = tiled_load(&t, j, &m->border);
    pthread_mutex_unlock(&m->lock);
    for (member *other = s->members; code == CODE_OK && other < s->members + s->count; other++) {
        if (other == m) around->own = around->count, around->stores[around->count++] = &t.rows;
        if (!needs(m, other)) continue;
        code = borrow_border(w, other);
        around->stores[around->count++] = &other->border.rows;
    }
    if (code == CODE_OK) code = tiled_run(&t, around);
    tiled_free(&t);
    return code;
}

static void note_finished(const job *j) {
    put_text(j->report, "output", j->to->data);
    put(j->report, "finished_before", json_true());
}

static exit_code make_output(survey_work *w, member *m, job *j, stamp *mark) {
    if (j->to->data) {
        TRY_AS(CODE_OUTPUT, open_stamp(w, m, false, mark));
        if (stamp_holds(mark)) return note_finished(j), CODE_OK; /* by another process, meanwhile */
        j->temporary = mark->temporary;
    }
    neighbourhood around = {.stores = (const store **)calloc((size_t)w->survey->count, sizeof(store *))};
    exit_code code = around.stores ? job_open(j, w->survey->origin)
                                   : (vxc_fail(VXC_ERR_NO_MEMORY, "out of memory"), CODE_COMPUTE);
    if (code == CODE_OK) code = run_with_borders(w, m, j, &around);
    free((void *)around.stores);
    if (code != CODE_OK) return code;
    if (j->to->data) TRY_AS(CODE_OUTPUT, stamp_write(mark));
    job_record(j);
    if (!j->o->json) job_print(j, w->survey->count == 1 || !j->o->output);
    return CODE_OK;
}

/* A file that fails does not stop the others. */
static exit_code run_member(void *shared, int64_t index) {
    survey_work *w = shared;
    member *m = &w->survey->members[w->survey->order[w->survey->first + index]];
    if (!m->pending) return CODE_OK;
    job j = job_for(w, m, m->report);
    stamp mark = {.descriptor = -1};
    m->code = make_output(w, m, &j, &mark);
    if (m->code != CODE_OK) report_failure(m->report, m->path, m->code);
    stamp_close(&mark);
    job_free(&j);
    return_borders(w->survey, m);
    return CODE_OK;
}

static vxc_status find_pending(const survey_work *w, member *m) {
    m->report = json_pack("{so}", "input", text_json(m->path));
    const job j = job_for(w, m, m->report);
    stamp mark = {.descriptor = -1};
    const vxc_status status = j.to->data ? open_stamp(w, m, true, &mark) : VXC_OK;
    m->pending = status != VXC_OK || !j.to->data || !stamp_holds(&mark);
    if (!m->pending) note_finished(&j);
    stamp_close(&mark);
    return status;
}

/* Each border that is kept is an open file. */
static vxc_status plan_borders(const survey *s) {
    enum { MANY = 100 };
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (int i = s->first; i < s->end; i++) {
        const member *m = &s->members[s->order[i]];
        int neighbours = 0;
        for (member *other = s->members; m->pending && other < s->members + s->count; other++) {
            if (!needs(m, other)) continue;
            area *more = realloc(other->border.wanted, (size_t)(other->readers + 1) * sizeof *more);
            REQUIRE_MEMORY(more);
            other->border.wanted = more;
            more[other->readers] = m->reach;
            other->border.wanted_count = ++other->readers;
            neighbours++;
        }
        if (neighbours > MANY)
            say("%s: warning: its bounds meet %d other files, whose points must all wait on the disk. It may "
                "have a stray point",
                m->path, neighbours);
    }
    return VXC_OK;
}

/* LAZ is compressed by one thread for each file, so a GPU needs several files to keep it busy. */
static int files_at_once(const runner *r) {
    return vxc_context_device(r->ctx) == VXC_DEVICE_CPU || core_count() < 4 ? 2 : core_count() * 3 / 4;
}

static exit_code run_pending(survey_work *w, json_t *report) {
    survey *s = w->survey;
    int64_t points = 0;
    int pending = 0;
    for (int i = s->first; i < s->end; i++) {
        member *m = &s->members[s->order[i]];
        TRY_AS(CODE_OUTPUT, find_pending(w, m));
        if (m->pending) pending++, points += m->points;
    }
    put_count(report, "pending", pending);
    put(report, "origin", numbers_json(s->origin, 3));
    say("%d of %d files to run, with %" PRId64 " points%s", pending, s->end - s->first, points,
        pending < s->end - s->first ? "; the others are finished" : "");
    if (s->o.dry_run || !pending) return CODE_OK;
    TRY_AS(CODE_COMPUTE, plan_borders(s));
    TRY_AS(CODE_COMPUTE, size_tiles(&s->o, s->runner));
    progress_start(points);
    const exit_code code = in_parallel(files_at_once(s->runner), s->end - s->first, run_member, w);
    progress_start(0);
    return code;
}

exit_code survey_run(survey *s, const destinations *d, json_t *report) {
    survey_work w = {s, d, describe_run(&s->o, s->runner, s->model, s->origin)};
    const exit_code code = run_pending(&w, report);
    json_decref(w.run);
    return code;
}
