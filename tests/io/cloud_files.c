#include "io/cloud_files.h"

#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

draft *new_draft(const char *name) {
    draft *file = scratch(sizeof *file);
    file->name = name;
    return file;
}

void put_bytes(draft *file, const void *bytes, size_t size) {
    if (size > sizeof file->bytes - file->size) ck_abort_msg("the draft is full");
    memcpy(file->bytes + file->size, bytes, size);
    file->size += size;
}

void put_text(draft *file, const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    put_bytes(file, line, strlen(line));
}

void put(draft *file, const char *type, double value) {
    int size = type[1] - '0';
    uint64_t bits = 0;
    if (type[0] != 'f')
        bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    else
        memcpy(&bits, size == 4 ? (void *)&(float){(float)value} : (void *)&value, (size_t)size);
    for (int i = 0; i < size; i++)
        put_bytes(file, &(unsigned char){bits >> 8 * (file->big_endian ? size - 1 - i : i)}, 1);
}

void put_at(draft *file, size_t at, const char *type, double value) {
    size_t size = file->size;
    file->size = at;
    put(file, type, value);
    file->size = size;
}

void replace(draft *file, const char *old, const char *with) {
    char *at = memmem(file->bytes, file->size, old, strlen(old));
    ck_assert_msg(at, "the draft lacks \"%s\"", old);
    size_t start = (size_t)(at - file->bytes), tail = file->size - start - strlen(old);
    memmove(at + strlen(with), at + strlen(old), tail);
    file->size = start;
    put_bytes(file, with, strlen(with));
    file->size += tail;
}

static void remove_path(void *path) { (void)remove(path); }

const char *scratch_path(const char *name) {
    const char *parent = getenv("TMPDIR");
    char *folder = mkdtemp((char *)text("%s/voxconv-XXXXXX", parent ? parent : "/tmp"));
    ck_assert_ptr_nonnull(folder);
    defer(remove_path, folder);
    const char *path = text("%s/%s", folder, name);
    defer(remove_path, (void *)path);
    return path;
}

const char *save(const draft *file) {
    const char *path = scratch_path(file->name);
    FILE *stream = fopen(path, "wb");
    ck_assert_ptr_nonnull(stream);
    size_t written = fwrite(file->bytes, 1, file->size, stream);
    ck_assert(fclose(stream) == 0 && written == file->size);
    return path;
}

static void release(void *cloud) { vxc_cloud_release(cloud); }

vxc_cloud *read_path(const char *path, const vxc_cloud_options *options) {
    vxc_cloud *cloud = NULL;
    OK(vxc_cloud_read(path, options, &cloud));
    defer(release, cloud);
    return cloud;
}

vxc_cloud *read_draft(const draft *file) { return read_path(save(file), NULL); }

void assert_unreadable(const char *path, const vxc_cloud_options *options, vxc_status status,
                       const char *words) {
    vxc_cloud *cloud = scratch(1);
    REFUSED(status, words, vxc_cloud_read(path, options, &cloud));
    ck_assert_msg(!cloud && strstr(vxc_last_error(), path), "a cloud, or no path in: %s", vxc_last_error());
}

void assert_fields(const vxc_cloud *cloud, const char *names) {
    const char *found = vxc_cloud_field_name(cloud, 0);
    for (int64_t i = 1; i < vxc_cloud_field_count(cloud); i++)
        found = text("%s %s", found, vxc_cloud_field_name(cloud, i));
    ck_assert_str_eq(found, names);
}

double value_of(const vxc_cloud *cloud, const char *field, int64_t point) {
    vxc_tensor view;
    OK(vxc_cloud_field(cloud, field, &view));
    ck_assert(point < view.rows && view.channels == 1 && view.dtype == VXC_F64);
    return ((const double *)view.data)[point * view.stride];
}

void assert_field_values(const vxc_cloud *cloud, const char *field, const double *values, int count) {
    ck_assert_int_eq(vxc_cloud_positions(cloud).rows, count);
    for (int i = 0; i < count; i++) {
        double value = value_of(cloud, field, i);
        ck_assert_msg(value == values[i] || (isnan(value) && isnan(values[i])),
                      "%s of point %d is %.17g, not %.17g", field, i, value, values[i]);
    }
}

void assert_damage_refused(draft *file, const damage *change) {
    replace(file, change->old, change->with);
    assert_unreadable(save(file), NULL, change->status, change->name);
}

static void assert_survives(const char *path, size_t size, size_t at) {
    vxc_cloud *cloud = NULL;
    vxc_status status = vxc_cloud_read(path, NULL, &cloud);
    int64_t points = vxc_cloud_positions(cloud).rows;
    vxc_cloud_release(cloud);
    if (status == VXC_OK ? points > (int64_t)size : status != VXC_ERR_FORMAT && status != VXC_ERR_UNSUPPORTED)
        ck_abort_msg("a change of byte %zu gives %s: %s", at, vxc_status_name(status), vxc_last_error());
}

void assert_robust(const draft *file, size_t needed) {
    const char *path = save(file);
    int descriptor = open(path, O_WRONLY);
    ck_assert_int_ge(descriptor, 0);
    for (size_t at = 0; at < file->size; at++) {
        const char changes[] = {0, (char)0xFF, '9', '\n', (char)(file->bytes[at] ^ 1), file->bytes[at]};
        for (int i = 0; i < COUNT(changes); i++) {
            if (pwrite(descriptor, &changes[i], 1, (off_t)at) != 1) ck_abort_msg("cannot write %s", path);
            assert_survives(path, file->size, at);
        }
    }
    close(descriptor);
    for (size_t size = needed; size-- > 0;) {
        size_t mark = scope_mark();
        note(NOTE_CASE, "cut to %zu of %zu bytes", size, file->size);
        ck_assert_int_eq(truncate(path, (off_t)size), 0);
        assert_unreadable(path, NULL, VXC_ERR_FORMAT, NULL);
        unwind(mark);
    }
}
