/* Finds a survey's files, and where each lies. */
#include "survey.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "stamp.h"
#include "units.h"

static int is_cloud(const struct dirent *entry) {
    return entry->d_name[0] != '.' &&
           (has_extension(entry->d_name, "las") || has_extension(entry->d_name, "laz"));
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static vxc_status add_member(survey *s, const char *folder, const char *name) {
    const size_t size = strlen(folder) + strlen(name) + 2;
    char *path = malloc(size);
    REQUIRE_MEMORY(path);
    snprintf(path, size, "%s%s%s", folder, *base_name(folder) ? "/" : "", name);
    if (is_folder(path)) return free(path), VXC_OK;
    s->o.files[s->o.file_count++] = path;
    s->order[s->count] = s->count;
    s->members[s->count++] = (member){path, .lock = PTHREAD_MUTEX_INITIALIZER};
    return VXC_OK;
}

vxc_status survey_list(const options *o, survey *out) {
    const char *folder = o->files[1];
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_cloud, by_name);
    if (count < 0) return FAIL(VXC_ERR_IO, "%s: cannot open: %s", folder, strerror(errno));
    out->o = *o;
    out->o.files = (const char **)calloc((size_t)count + 2, sizeof *out->o.files);
    out->o.file_count = 1;
    out->members = calloc((size_t)count + 1, sizeof *out->members);
    out->order = calloc((size_t)count + 1, sizeof *out->order);
    vxc_status status =
        out->o.files && out->members && out->order ? VXC_OK : FAIL(VXC_ERR_NO_MEMORY, "out of memory");
    if (status == VXC_OK) out->o.files[0] = o->files[0];
    for (int i = 0; i < count; i++) {
        if (status == VXC_OK) status = add_member(out, folder, entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    TRY(status);
    REQUIRE(out->count,
            "%s: it is a directory with no .las or .laz file, and so no survey; name a file in it", folder);
    return VXC_OK;
}

/* What the files share. */
typedef struct frame {
    const char *first; /* file with points */
    char system[160];  /* the first name with no code */
    int32_t epsg;
    double unit[3];
    placement place;
    bounds all;
    double least_spacing; /* of the points of any large file, in the files' unit */
    int64_t points;
} frame;

static vxc_status join_frame(const survey *s, const source *from, frame *f) {
    const vxc_las_info *info = &from->info;
    bool same_unit = true;
    for (int axis = 0; axis < 3; axis++) {
        const double unit = info->unit[axis] > 0 ? info->unit[axis] : 1;
        if (!f->first) f->unit[axis] = unit;
        same_unit &= unit == f->unit[axis];
    }
    if (!f->first) f->first = from->path;
    if (!f->epsg) f->epsg = info->epsg;
    const char *name = info->epsg ? NULL : info->system;
    if (name && !f->system[0]) snprintf(f->system, sizeof f->system, "%s", name);
    REQUIRE(!info->epsg || info->epsg == f->epsg,
            "it is in the system EPSG:%d, but an earlier file in EPSG:%d; a survey has one", info->epsg,
            f->epsg);
    REQUIRE(s->o.unit || same_unit,
            "it has other units than %s, or only one of them states them; --unit gives all the same",
            f->first);
    REQUIRE(s->o.unit || !name || strcmp(name, f->system) == 0,
            "it is in the system %s, but an earlier file in %s; a survey has one. If they are the same, give "
            "--unit",
            name, f->system);
    return VXC_OK;
}

/* Some writers leave the bounds at 0, which the first point shows before anything is written. */
static vxc_status check_first_point(const source *from, const area *claimed) {
    batch b = {0, 1, NULL};
    double *position = NULL;
    vxc_status status = source_read(from, &b);
    if (status == VXC_OK) status = source_positions(from, &b, &position);
    const bool sound = isfinite(claimed->low[0] + claimed->low[1] + claimed->high[0] + claimed->high[1]);
    if (status == VXC_OK && !(sound && area_holds(claimed, position)))
        status = FAIL(VXC_ERR_FORMAT, OUTSIDE_ITS_BOUNDS);
    free(position);
    free(b.records);
    return status;
}

/* For now the bounds are in the file's own coordinates. */
static vxc_status look_at(const survey *s, member *m, source *from, frame *f) {
    area *claimed = &m->border.claimed;
    *claimed = NOWHERE;
    if (!(m->description = describe_file(m->path))) return VXC_ERR_IO;
    TRY(source_open(&s->o, m->path, from));
    REQUIRE(from->las, "it is no LAS or LAZ file");
    if (!from->count) return VXC_OK;
    TRY(place_source(&s->o, &s->runner->input, from, s->origin, &f->place));
    TRY(join_frame(s, from, f));
    f->points += m->points = from->count;
    for (int axis = 0; axis < 2; axis++) {
        claimed->low[axis] = from->info.min[axis] - from->info.step[axis];
        claimed->high[axis] = from->info.max[axis] + from->info.step[axis];
    }
    TRY(check_first_point(from, claimed));
    const double spacing =
        sqrt((claimed->high[0] - claimed->low[0]) * (claimed->high[1] - claimed->low[1]) / (double)m->points);
    if (m->points >= LEAST_POINTS) f->least_spacing = fmin(f->least_spacing, spacing);
    bounds own = {0};
    if (s->o.mean_origin) TRY(source_bounds(from, &own));
    bounds_add(&f->all, &own);
    return VXC_OK;
}

/* Where an unreadable file lies is unknown, so no other can be trusted to have its whole halo. */
static vxc_status look_at_all(const survey *s, frame *f) {
    char first[1024] = "";
    int bad = 0;
    for (member *m = s->members; m < s->members + s->count; m++) {
        source from = {0};
        if (look_at(s, m, &from, f) != VXC_OK) {
            if (bad++)
                say("%s: %s", m->path, without_file(last_failure(), m->path));
            else
                snprintf(first, sizeof first, "%s: %s", m->path, without_file(last_failure(), m->path));
        }
        source_close(&from);
    }
    REQUIRE(bad < 2, "%s. In all, %d files are unfit for the survey", first, bad);
    REQUIRE(!bad, "%s", first);
    return VXC_OK;
}

/* One file may be all water, so the survey is judged as a whole. */
static vxc_status judge(const survey *s, const frame *f, const area *all) {
    const vxc_model_input *input = &s->runner->input;
    const double voxel = input->grid->size[model_axis(s->runner, 0)],
                 spacing = f->least_spacing * fabs(f->place.scale[0]);
    const bool is_small = fmax(all->high[0] - all->low[0], all->high[1] - all->low[1]) < 2 * voxel;
    const char *problem = !isfinite(spacing)           ? NULL
                          : spacing > 2 * NEAR * voxel ? TOO_SPARSE
                          : is_small                   ? TOO_SMALL
                                                       : NULL;
    TRY(report_misfit(&s->o, input, f->place.has_unit, problem, "the survey"));
    spot_check spots = {.points = f->points};
    vxc_status status = VXC_OK;
    for (const member *m = s->members; input->feature_ranges && status == VXC_OK && m < s->members + s->count;
         m++) {
        source from = {0};
        placement place;
        status = source_open(&s->o, m->path, &from);
        if (status == VXC_OK) status = place_source(&s->o, input, &from, s->origin, &place);
        if (status == VXC_OK) status = spot_check_add(&s->o, input, &from, &place, &spots);
        source_close(&from);
    }
    return spot_check_end(&s->o, input, &spots, status);
}

typedef struct placed {
    double at;
    int index;
} placed;

static int by_place(const void *a, const void *b) {
    const placed *p = a, *q = b;
    return p->at != q->at ? (p->at > q->at) - (p->at < q->at) : p->index - q->index;
}

/* Halves the files across their longer side, again and again. So a run of them is compact, and few borders
 * are kept at a time. */
static void put_in_order(const member *members, int *order, int count,
                         placed *room) { // NOLINT(misc-no-recursion)
    if (count < 2) return;
    area all = NOWHERE;
    for (int i = 0; i < count; i++)
        if (members[order[i]].points) area_include(&all, members[order[i]].reach.low);
    const int axis = all.high[1] - all.low[1] > all.high[0] - all.low[0];
    for (int i = 0; i < count; i++) room[i] = (placed){members[order[i]].reach.low[axis], order[i]};
    qsort(room, (size_t)count, sizeof *room, by_place);
    for (int i = 0; i < count; i++) order[i] = room[i].index;
    put_in_order(members, order, count / 2, room);
    put_in_order(members, order + count / 2, count - count / 2, room);
}

vxc_status survey_map(survey *s) {
    frame f = {.least_spacing = INFINITY};
    area all = NOWHERE;
    double halo[2];
    TRY(look_at_all(s, &f));
    memcpy(s->origin, s->o.mean_origin ? f.all.mean : s->o.origin, sizeof s->origin);
    find_halo(s->runner, halo);
    for (member *m = s->members; m < s->members + s->count; m++) {
        const area own = m->border.claimed;
        m->border.claimed = NOWHERE;
        for (int corner = 0; m->points && corner < 2; corner++) {
            const double *p = corner ? own.high : own.low;
            const double at[2] = {(p[0] - s->origin[0]) * f.place.scale[0],
                                  (p[1] - s->origin[1]) * f.place.scale[1]};
            area_include(&m->border.claimed, at);
            area_include(&all, at);
        }
        m->reach = area_grown(m->border.claimed, halo);
    }
    TRY(judge(s, &f, &all));
    placed *room = calloc((size_t)s->count + 1, sizeof *room);
    REQUIRE_MEMORY(room);
    put_in_order(s->members, s->order, s->count, room);
    free(room);
    s->first = s->o.parts ? (int)((s->o.part - 1) * s->count / s->o.parts) : 0;
    s->end = s->o.parts ? (int)(s->o.part * s->count / s->o.parts) : s->count;
    return VXC_OK;
}

void survey_free(survey *s) {
    for (member *m = s->members; m && m < s->members + s->count; m++) {
        free((void *)m->path);
        free(m->border.wanted);
        store_close(&m->border.rows);
        json_decref(m->description);
        json_decref(m->report);
    }
    free(s->members);
    free(s->order);
    free((void *)s->o.files);
}
