#include "source.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "crash.h"
#include "crew.h"

enum { BATCH_POINTS = 250000 /* five of LAZ's usual chunks */, MOST_BATCH_BYTES = 32 << 20 };

static bool starts_like_las(const char *path) {
    char start[4];
    const int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return false;
    const bool las =
        pread(file, start, sizeof start, 0) == sizeof start && memcmp(start, "LASF", sizeof start) == 0;
    close(file);
    return las;
}

vxc_status source_open(const options *o, const char *path, source *out) {
    *out = (source){path, .info = VXC_LAS_INFO_INIT, .batch_size = BATCH_POINTS, .position_type = VXC_F64};
    if ((o->reader.format == VXC_CLOUD_AUTO || o->reader.format == VXC_CLOUD_LAS) && starts_like_las(path)) {
        TRY(vxc_las_open(path, &out->las));
        TRY(vxc_las_get_info(out->las, &out->info));
        out->fields = out->info.fields;
        out->count = out->info.points;
        out->in_degrees = out->info.in_degrees;
        if (out->info.record_size * BATCH_POINTS > MOST_BATCH_BYTES)
            out->batch_size = MOST_BATCH_BYTES / out->info.record_size;
    } else {
        TRY(vxc_cloud_read(path, &o->reader, &out->cloud));
        out->fields = out->cloud;
        out->count = vxc_cloud_positions(out->cloud).rows;
        out->in_degrees = vxc_cloud_in_degrees(out->cloud);
        out->position_type = vxc_cloud_position_type(out->cloud);
    }
    out->batches = (out->count + out->batch_size - 1) / out->batch_size;
    return VXC_OK;
}

void source_close(source *s) {
    vxc_las_release(s->las);
    vxc_cloud_release(s->cloud);
    *s = (source){0};
}

batch source_batch(const source *s, int64_t index) {
    const int64_t first = index * s->batch_size, left = s->count - first;
    return (batch){first, left < s->batch_size ? left : s->batch_size, NULL};
}

vxc_status source_read(const source *s, batch *b) {
    if (!s->las) return VXC_OK;
    b->records = malloc((size_t)(b->count * s->info.record_size) + 1);
    REQUIRE_MEMORY(b->records);
    if (s->info.compressed) blame_crash_on(s->path);
    const vxc_status status = vxc_las_read(s->las, b->first, b->count, b->records);
    if (s->info.compressed) blame_crash_on(NULL);
    return status;
}

vxc_status source_field(const source *s, const batch *b, const char *name, double *to, int64_t stride) {
    if (s->las)
        return vxc_las_get_field(s->las, b->records, name, &(vxc_tensor){to, b->count, 1, stride, VXC_F64});
    vxc_tensor field;
    TRY(vxc_cloud_field(s->cloud, name, &field));
    for (int64_t i = 0; i < b->count; i++)
        to[i * stride] = ((const double *)field.data)[(b->first + i) * field.stride];
    return VXC_OK;
}

vxc_status source_positions(const source *s, const batch *b, double **out) {
    *out = calloc((size_t)b->count + 1, 3 * sizeof **out);
    REQUIRE_MEMORY(*out);
    for (int axis = 0; axis < 3; axis++)
        TRY(source_field(s, b, vxc_cloud_field_name(s->fields, axis), *out + axis, 3));
    return VXC_OK;
}

void bounds_add(bounds *to, const bounds *more) {
    if (!more->finite) return;
    const double share = (double)more->finite / (double)(to->finite + more->finite);
    for (int axis = 0; axis < 3; axis++) {
        if (!to->finite || more->min[axis] < to->min[axis]) to->min[axis] = more->min[axis];
        if (!to->finite || more->max[axis] > to->max[axis]) to->max[axis] = more->max[axis];
        to->mean[axis] += more->mean[axis] * share - to->mean[axis] * share;
    }
    to->finite += more->finite;
}

typedef struct measuring {
    const source *source;
    bounds *of_batch;
} measuring;

static exit_code measure_batch(void *shared, int64_t index) {
    const measuring *m = shared;
    batch b = source_batch(m->source, index);
    double *positions = NULL;
    const bool read =
        source_read(m->source, &b) == VXC_OK && source_positions(m->source, &b, &positions) == VXC_OK;
    bounds found = {0};
    for (const double *p = positions; read && p < positions + 3 * b.count; p += 3)
        bounds_add(&found,
                   &(bounds){is_finite_point(p), {p[0], p[1], p[2]}, {p[0], p[1], p[2]}, {p[0], p[1], p[2]}});
    m->of_batch[index] = found;
    free(positions);
    free(b.records);
    return read ? CODE_OK : CODE_INPUT;
}

vxc_status source_bounds(const source *s, bounds *out) {
    measuring m = {s, calloc((size_t)s->batches + 1, sizeof *m.of_batch)};
    REQUIRE_MEMORY(m.of_batch);
    const exit_code code = in_parallel(core_count(), s->batches, measure_batch, &m);
    *out = (bounds){0};
    for (int64_t i = 0; i < s->batches; i++) bounds_add(out, &m.of_batch[i]);
    free(m.of_batch);
    return code == CODE_OK ? VXC_OK : VXC_ERR_FORMAT;
}
