// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for dladdr()
#define _GNU_SOURCE
#include "io/las/laszip.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define SONAME "liblaszip.so.8"

/* The start of LASzip's header, which all its releases share. */
typedef struct header {
    uint8_t identifiers[20], major, minor, makers[68];
    uint16_t size;
    uint32_t points_start, vlr_count;
    uint8_t point_format;
    uint16_t record_size;
} header;

/* Its point starts with a record of format 0. */
typedef struct vxc_laszip_point {
    uint8_t legacy[20], scan_angle[2];
    uint8_t flags; /* from the lowest bit: 1 in 2 bits, the channel in 2, and the class's flags in 4 */
    uint8_t classification, returns, unused[7];
    double time;
    uint8_t colour[8], wave[29];
    int32_t extra_size;
    uint8_t *extra;
} point;

#define FUNCTIONS(X)                                                                                         \
    X(create, void **)                                                                                       \
    X(destroy, void *)                                                                                       \
    X(get_error, void *, char **)                                                                            \
    X(get_header_pointer, void *, header **)                                                                 \
    X(get_point_pointer, void *, point **)                                                                   \
    X(open_reader, void *, const char *, int *)                                                              \
    X(seek_point, void *, int64_t)                                                                           \
    X(read_point, void *)                                                                                    \
    X(close_reader, void *)                                                                                  \
    X(add_vlr, void *, const char *, uint16_t, uint16_t, const char *, const uint8_t *)                      \
    X(open_writer, void *, const char *, int) X(write_point, void *) X(close_writer, void *)

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declarator
#define DECLARE(name, ...) int32_t (*name)(__VA_ARGS__);
static struct {
    FUNCTIONS(DECLARE)
    bool loaded;
} laszip;

/* A package's own copy lies beside this library, or in a folder there. Then come the system's and the
 * build's. */
static void *open_library(void) {
    Dl_info own;
    char path[PATH_MAX];
    void *library = NULL;
    const char *slash = dladdr(&laszip, &own) && own.dli_fname && own.dli_fname[0] == '/'
                            ? strrchr(own.dli_fname, '/')
                            : NULL;
    for (int i = 0; slash && !library && i < 2; i++) {
        (void)snprintf(path, sizeof path, "%.*s/%s" SONAME, (int)(slash - own.dli_fname), own.dli_fname,
                       i ? "" : "voxconv/");
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    if (!library) library = dlopen(SONAME, RTLD_NOW | RTLD_LOCAL);
#ifdef VXC_LASZIP_LIBRARY
    if (!library) library = dlopen(VXC_LASZIP_LIBRARY, RTLD_NOW | RTLD_LOCAL);
#endif
    return library;
}

static bool bind(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

static void load(void) {
    void *library = open_library();
#define BIND(name, ...) &&bind(library, "laszip_" #name, (void *)&laszip.name)
    laszip.loaded = library FUNCTIONS(BIND);
}

static vxc_status create(void **handle) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, load);
    VXC_ENSURE(laszip.loaded, VXC_ERR_UNSUPPORTED,
               "LAZ needs LASzip 3 (" SONAME
               "), which is not installed. On Ubuntu and on Debian 13: apt-get install liblaszip8. "
               "Elsewhere: conda install -c conda-forge laszip, and put its lib folder in LD_LIBRARY_PATH");
    VXC_REQUIRE_HOST_MEMORY(!laszip.create(handle));
    return VXC_OK;
}

static vxc_status complain(void *handle, vxc_status status, const char *what) {
    char *cause = NULL;
    (void)laszip.get_error(handle, &cause);
    return vxc_fail(status, "%s: LASzip says: %s", what, cause ? cause : "nothing");
}

/* Copies what follows the fields that every format has, in either direction. */
static void copy_groups(point *p, char *rest, int groups, size_t extra_size, bool to_record) {
    const struct {
        void *member;
        size_t size;
    } parts[] = {{&p->time, groups & VXC_LAS_TIME ? 8 : 0},
                 {p->colour, groups & VXC_LAS_NIR   ? 8
                             : groups & VXC_LAS_RGB ? 6
                                                    : 0},
                 {p->wave, groups & VXC_LAS_WAVE ? sizeof p->wave : 0},
                 {p->extra, extra_size}};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; rest += parts[i++].size)
        if (parts[i].size)
            memcpy(to_record ? rest : parts[i].member, to_record ? parts[i].member : rest, parts[i].size);
}

/* In formats 6 to 10, bytes 14 to 21 are: returns, flags, class, user data, scan angle and source. */
static void to_record(point *p, int groups, size_t extra_size, uint8_t *record) {
    const bool modern = groups & VXC_LAS_MODERN;
    memcpy(record, p->legacy, sizeof p->legacy);
    if (modern) {
        record[14] = p->returns;
        record[15] = (uint8_t)(p->flags >> 4 | (p->flags & 0x0C) << 2 | (p->legacy[14] & 0xC0));
        record[16] = p->classification;
        memcpy(record + 18, p->scan_angle, 2);
        memcpy(record + 20, p->legacy + 18, 2);
    }
    copy_groups(p, (char *)record + (modern ? 22 : 20), groups, extra_size, true);
}

static void from_record(point *p, int groups, size_t extra_size, const uint8_t *record) {
    const bool modern = groups & VXC_LAS_MODERN;
    memcpy(p->legacy, record, sizeof p->legacy);
    if (modern) {
        p->returns = record[14];
        p->flags = (uint8_t)(1 | (record[15] & 0x30) >> 2 | record[15] << 4);
        p->classification = record[16];
        memcpy(p->scan_angle, record + 18, 2);
        p->legacy[14] = record[15] & 0xC0;
        p->legacy[15] = (uint8_t)(record[15] << 5 | (record[16] < 32 ? record[16] : 0));
        p->legacy[16] = 0;
        memcpy(p->legacy + 18, record + 20, 2);
    }
    copy_groups(p, (char *)record + (modern ? 22 : 20), groups, extra_size, false);
}

/* LASzip checks a chunk only when it goes on to the next, so one more point is read. */
static vxc_status read_open(void *handle, const vxc_las *las, int64_t first, int64_t count, char *records) {
    const size_t size = (size_t)las->info.record_size, extra_size = size - las->standard_size;
    const int groups = vxc_las_groups(las->info.point_format);
    point *p = NULL;
    if (laszip.get_point_pointer(handle, &p) || (first && laszip.seek_point(handle, first)))
        return complain(handle, VXC_ERR_FORMAT, "its points are damaged");
    VXC_WELL_FORMED(!extra_size || (p->extra && (size_t)p->extra_size == extra_size),
                    "its compressed points do not have the fields that its header names");
    for (int64_t i = 0; i < count + (first + count < las->info.points); i++) {
        if (laszip.read_point(handle)) return complain(handle, VXC_ERR_FORMAT, "its points are damaged");
        if (i < count) to_record(p, groups, extra_size, (uint8_t *)records + (size_t)i * size);
    }
    return VXC_OK;
}

/* The place in the file of the wave packets' version, if that is 2, and else 0. */
static size_t find_wrong_version(const vxc_las *las) {
    enum { ITEMS_AT = 34, ITEM_SIZE = 6, WAVE_PACKETS = 9 };
    for (vxc_vlr vlr = {0}; vxc_las_next_vlr(las, false, &vlr);)
        for (size_t at = vlr.payload + ITEMS_AT;
             vxc_vlr_is(&vlr, "laszip encoded", 22204) && at + ITEM_SIZE <= vlr.end; at += ITEM_SIZE)
            if (vxc_las_integer(las->head, at, 2) == WAVE_PACKETS &&
                vxc_las_integer(las->head, at + 4, 2) == 2)
                return at + 4;
    return 0;
}

vxc_status vxc_laszip_mend(vxc_las *las) {
    const size_t version_at = find_wrong_version(las);
    if (!version_at) return VXC_OK;
    bool copied = (las->mended = tmpfile()) != NULL;
    for (off_t done = 0; copied && (uint64_t)done < las->size;)
        copied = sendfile(fileno(las->mended), las->descriptor, &done, las->size - (uint64_t)done) > 0;
    VXC_ENSURE(copied && pwrite(fileno(las->mended), "\1", 1, (off_t)version_at) == 1, VXC_ERR_IO,
               "cannot make the temporary copy that its wave packets need: %s", strerror(errno));
    return VXC_OK;
}

vxc_status vxc_laszip_read(const vxc_las *las, int64_t first, int64_t count, char *records) {
    void *handle = NULL;
    int compressed = 0;
    char mended[32];
    if (las->mended) (void)snprintf(mended, sizeof mended, "/proc/self/fd/%d", fileno(las->mended));
    VXC_TRY(create(&handle));
    const vxc_status status = laszip.open_reader(handle, las->mended ? mended : las->path, &compressed)
                                  ? complain(handle, VXC_ERR_FORMAT, "it cannot be decompressed")
                                  : read_open(handle, las, first, count, records);
    (void)laszip.close_reader(handle);
    (void)laszip.destroy(handle);
    return status;
}

static size_t own_header_size(const vxc_las *like) {
    return like->minor == 4                                                 ? VXC_LAS_HEADER_SIZE_1_4
           : like->minor == 3 && like->header_size >= VXC_LAS_EVLR_START_AT ? VXC_LAS_EVLR_START_AT
                                                                            : VXC_LAS_BASE_HEADER_SIZE;
}

/* The room after LASzip's header is held by empty VLRs. */
size_t vxc_laszip_fit_head(const vxc_las *like, size_t head_size) {
    const size_t own = own_header_size(like);
    return head_size > own && head_size < own + VXC_VLR_HEADER ? own + VXC_VLR_HEADER : head_size;
}

static vxc_status hold_room(void *handle, size_t bytes) {
    enum { PIECE = 60000 };
    uint8_t *zeros = calloc(UINT16_MAX, 1);
    bool held = zeros != NULL;
    for (uint16_t id = 0; held && bytes; id++) {
        const size_t size = bytes <= UINT16_MAX ? bytes : PIECE;
        held = !laszip.add_vlr(handle, "voxconv", id, (uint16_t)(size - VXC_VLR_HEADER), "", zeros);
        bytes -= size;
    }
    free(zeros);
    VXC_REQUIRE_HOST_MEMORY(held);
    return VXC_OK;
}

/* LASzip does not look at what most of its writes return, but a failed one leaves its cause in errno. */
static vxc_status check_writing(void *handle, int32_t failed) {
    const int error = errno;
    VXC_ENSURE(error != ENOSPC && error != EDQUOT && error != EFBIG && error != EIO && error != ESTALE &&
                   !(failed && error),
               VXC_ERR_IO, "%s", strerror(error));
    return failed ? complain(handle, VXC_ERR_IO, "the points cannot be compressed") : VXC_OK;
}

vxc_status vxc_laszip_begin(const vxc_las *like, size_t record_size, size_t head_size, const char *path,
                            vxc_laszip_writer *out) {
    *out = (vxc_laszip_writer){NULL, NULL, vxc_las_groups(like->info.point_format), like->standard_size,
                               record_size};
    header *h = NULL;
    VXC_TRY(create(&out->handle));
    if (laszip.get_header_pointer(out->handle, &h) || laszip.get_point_pointer(out->handle, &out->point))
        return complain(out->handle, VXC_ERR_IO, "the points cannot be compressed");
    h->points_start = h->size = (uint16_t)own_header_size(like);
    h->minor = h->size == VXC_LAS_BASE_HEADER_SIZE ? 2 : (uint8_t)like->minor;
    h->point_format = (uint8_t)like->info.point_format;
    h->record_size = (uint16_t)record_size;
    VXC_TRY(hold_room(out->handle, head_size - h->size));
    errno = 0;
    return check_writing(out->handle, laszip.open_writer(out->handle, path, 1));
}

vxc_status vxc_laszip_write(const vxc_laszip_writer *w, const char *record) {
    from_record(w->point, w->groups, w->record_size - w->standard_size, (const uint8_t *)record);
    errno = 0;
    return check_writing(w->handle, laszip.write_point(w->handle));
}

vxc_status vxc_laszip_end(const vxc_laszip_writer *writer) {
    errno = 0;
    return check_writing(writer->handle, laszip.close_writer(writer->handle));
}

void vxc_laszip_release(const vxc_laszip_writer *writer) {
    if (!writer->handle) return;
    (void)laszip.close_writer(writer->handle);
    (void)laszip.destroy(writer->handle);
}
