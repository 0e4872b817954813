/* Finds a survey's files, and where each lies. */
#include "survey.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "stamp.h"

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
    REQUIRE(count, "%s: it is a directory with no .las or .laz file, and so no survey; name a file in it",
            folder);
    return VXC_OK;
}

/* What the files must share. */
typedef struct frame {
    const char *first; /* file with points */
    int32_t epsg;
    double unit;
    bounds all;
} frame;

static vxc_status join_frame(const survey *s, const source *from, frame *f) {
    const vxc_las_info *info = &from->info;
    const double unit = info->unit[0] > 0 ? info->unit[0] : 1;
    if (!f->first) f->first = from->path, f->unit = unit;
    if (!f->epsg && info->epsg) f->first = from->path, f->epsg = info->epsg;
    REQUIRE(!info->epsg || info->epsg == f->epsg,
            "it is in the system EPSG:%d, but %s in EPSG:%d; a survey has one", info->epsg, f->first,
            f->epsg);
    REQUIRE(s->o.unit || unit == f->unit,
            "it has another unit than %s, or only one of them states it; --unit gives all the same",
            f->first);
    return VXC_OK;
}

/* For now the bounds are in the file's own coordinates. */
static vxc_status look_at(const survey *s, member *m, const source *from, frame *f, double *scale) {
    REQUIRE(from->las, "it is no LAS or LAZ file");
    placement place;
    TRY(place_source(&s->o, &s->runner->input, from, s->origin, &place));
    m->points = from->count;
    m->border.claimed = NOWHERE;
    if (!from->count) return VXC_OK;
    TRY(join_frame(s, from, f));
    for (int axis = 0; axis < 2; axis++) {
        scale[axis] = place.scale[axis];
        m->border.claimed.low[axis] = from->info.min[axis] - from->info.step[axis];
        m->border.claimed.high[axis] = from->info.max[axis] + from->info.step[axis];
        REQUIRE(isfinite(from->info.min[axis]) && isfinite(from->info.max[axis]) &&
                    from->info.min[axis] <= from->info.max[axis],
                "its header has no bounds, by which a survey's files find their neighbours. Repair it, as "
                "with lasinfo -repair or pdal translate");
    }
    return VXC_OK;
}

static vxc_status map_member(const survey *s, member *m, frame *f, double *scale) {
    source from = {0};
    bounds own = {0};
    if (!(m->description = describe_file(m->path))) return VXC_ERR_IO;
    vxc_status status = source_open(&s->o, m->path, &from);
    if (status == VXC_OK && look_at(s, m, &from, f, scale) != VXC_OK)
        status = FAIL(VXC_ERR_INVALID, "%s: %s", m->path, last_failure());
    if (status == VXC_OK && s->o.mean_origin) status = source_bounds(&from, &own);
    bounds_add(&f->all, &own);
    source_close(&from);
    return status;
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
    frame f = {0};
    double scale[2] = {1, 1}, halo[2];
    for (int i = 0; i < s->count; i++) TRY(map_member(s, &s->members[i], &f, scale));
    memcpy(s->origin, s->o.mean_origin ? f.all.mean : s->o.origin, sizeof s->origin);
    find_halo(s->runner, halo);
    for (member *m = s->members; m < s->members + s->count; m++) {
        const area own = m->border.claimed;
        m->border.claimed = NOWHERE;
        for (int corner = 0; m->points && corner < 2; corner++) {
            const double *p = corner ? own.high : own.low;
            area_include(&m->border.claimed,
                         (double[]){(p[0] - s->origin[0]) * scale[0], (p[1] - s->origin[1]) * scale[1]});
        }
        m->reach = area_grown(m->border.claimed, halo);
    }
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
