/* Opens a file: its header, where its parts lie, and its records. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/input_file.h"
#include "io/las/laszip.h"

enum { MOST_HEAD_BYTES = 64 << 20, MOST_EVLRS = 1 << 16, COMPRESSED_FORMAT = 0xC0, POINTWISE = 1 };

vxc_status vxc_las_read_bytes(const vxc_las *las, uint64_t at, size_t size, void *to) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = pread(las->descriptor, (char *)to + done, size - done, (off_t)(at + done));
        if (count < 0 && errno == EINTR) continue;
        VXC_ENSURE(count >= 0, VXC_ERR_IO, "cannot read: %s", strerror(errno));
        VXC_ENSURE(count > 0, VXC_ERR_IO, "it shrank while it was read");
        done += (size_t)count;
    }
    return VXC_OK;
}

static vxc_status load(const vxc_las *las, uint64_t at, size_t size, vxc_span *out) {
    char *bytes = calloc(size + 1, 1);
    VXC_REQUIRE_HOST_MEMORY(bytes);
    *out = (vxc_span){bytes, size};
    return vxc_las_read_bytes(las, at, size, bytes);
}

bool vxc_las_next_vlr(const vxc_las *las, bool extended, vxc_vlr *vlr) {
    const uint64_t count = extended ? las->evlr_count : vxc_las_integer(las->head, VXC_LAS_VLR_COUNT_AT, 4);
    const uint64_t start = vlr->index ? vlr->end : extended ? las->evlr_start : las->header_size;
    const uint64_t limit = extended ? las->size : las->head.size,
                   size = extended ? VXC_EVLR_HEADER : VXC_VLR_HEADER;
    char bytes[VXC_EVLR_HEADER];
    if (vlr->index >= count || limit - start < size) return false;
    if (!extended) memcpy(bytes, las->head.data + start, size);
    if (extended && (vlr->index >= MOST_EVLRS || vxc_las_read_bytes(las, start, size, bytes) != VXC_OK))
        return false;
    const uint64_t length = vxc_load_unsigned(bytes + VXC_VLR_LENGTH_AT, extended ? 8 : 2, false);
    if (length > limit - start - size) return false;
    *vlr = (vxc_vlr){vlr->index + 1, start, start + size, start + size + length,
                     .id = (int)vxc_load_unsigned(bytes + VXC_VLR_ID_AT, 2, false)};
    memcpy(vlr->user, bytes + VXC_VLR_USER_AT, sizeof vlr->user - 1);
    return true;
}

vxc_status vxc_las_load_record(const vxc_las *las, const char *user, int id, vxc_span *out) {
    *out = (vxc_span){0};
    for (int extended = 0; extended < 2; extended++)
        for (vxc_vlr vlr = {0}; vxc_las_next_vlr(las, extended, &vlr);) {
            if (!vxc_vlr_is(&vlr, user, id) || vlr.end == vlr.payload) continue;
            VXC_WELL_FORMED(vlr.end - vlr.payload <= MOST_HEAD_BYTES, "its record %s %d is too long", user,
                            id);
            return load(las, vlr.payload, vlr.end - vlr.payload, out);
        }
    return VXC_OK;
}

static vxc_status read_count(vxc_las *las) {
    const uint64_t legacy = vxc_las_integer(las->head, VXC_LAS_LEGACY_COUNT_AT, 4);
    const uint64_t count = las->minor == 4 ? vxc_las_integer(las->head, VXC_LAS_COUNT_AT, 8) : 0;
    VXC_WELL_FORMED(count == 0 || legacy == 0 || count == legacy,
                    "the header counts both %" PRIu64 " and %" PRIu64 " points", legacy, count);
    las->info.points = (int64_t)(count ? count : legacy);
    return VXC_OK;
}

static vxc_status read_header(vxc_las *las) {
    char start[VXC_LAS_BASE_HEADER_SIZE] = {0};
    const vxc_span bytes = {start, las->size < sizeof start ? las->size : sizeof start};
    VXC_TRY(vxc_las_read_bytes(las, 0, bytes.size, start));
    VXC_WELL_FORMED(memcmp(start, "LASF", 4) == 0, "not a LAS file: it does not start with LASF");
    VXC_TRY(vxc_check_room(bytes.size, VXC_LAS_BASE_HEADER_SIZE, 1, "bytes of its own"));
    const int major = (int)vxc_las_integer(bytes, VXC_LAS_VERSION_AT, 1),
              format = (int)vxc_las_integer(bytes, VXC_LAS_FORMAT_AT, 1);
    las->minor = (int)vxc_las_integer(bytes, VXC_LAS_VERSION_AT + 1, 1);
    las->info.compressed = (format & COMPRESSED_FORMAT) != 0;
    las->info.point_format = format & ~COMPRESSED_FORMAT;
    VXC_ENSURE(major == 1 && las->minor <= 4, VXC_ERR_UNSUPPORTED, "LAS %d.%d is not read, only 1.0 to 1.4",
               major, las->minor);
    VXC_ENSURE(las->info.point_format <= 10, VXC_ERR_UNSUPPORTED, "point format %d is not read, only 0 to 10",
               las->info.point_format);

    const size_t size = vxc_las_integer(bytes, VXC_LAS_HEADER_SIZE_AT, 2),
                 points_start = vxc_las_integer(bytes, VXC_LAS_POINTS_START_AT, 4);
    VXC_WELL_FORMED(size >= (las->minor == 4 ? VXC_LAS_HEADER_SIZE_1_4 : VXC_LAS_BASE_HEADER_SIZE),
                    "a header of %zu bytes is too short for LAS 1.%d", size, las->minor);
    VXC_WELL_FORMED(points_start >= size, "the points start at byte %zu, inside the header", points_start);
    VXC_TRY(vxc_check_room(las->size, points_start, 1, "bytes before the points"));
    VXC_ENSURE(points_start <= MOST_HEAD_BYTES, VXC_ERR_UNSUPPORTED,
               "its header is longer than the limit of %d bytes", MOST_HEAD_BYTES);
    las->header_size = size;
    las->info.record_size = (int64_t)vxc_las_integer(bytes, VXC_LAS_RECORD_SIZE_AT, 2);
    for (size_t axis = 0; axis < 3; axis++) {
        las->info.max[axis] = vxc_las_double(bytes, VXC_LAS_BOUNDS_AT + 16 * axis);
        las->info.min[axis] = vxc_las_double(bytes, VXC_LAS_BOUNDS_AT + 16 * axis + 8);
        las->info.step[axis] = fabs(vxc_las_double(bytes, VXC_LAS_SCALES_AT + 8 * axis));
    }
    VXC_TRY(load(las, 0, points_start, &las->head));
    return read_count(las);
}

/* Whether the header points to a place after the start of the points, which then end there or before. */
static bool starts_the_tail(vxc_las *las, size_t pointer_at) {
    const uint64_t start = vxc_las_integer(las->head, pointer_at, 8);
    if (start < las->head.size || start > las->size) return false;
    if (start < las->tail) las->tail = start;
    return true;
}

static void find_tail(vxc_las *las) {
    las->tail = las->size;
    if (las->minor >= 3 && las->header_size >= VXC_LAS_EVLR_START_AT &&
        vxc_las_groups(las->info.point_format) & VXC_LAS_WAVE)
        (void)starts_the_tail(las, VXC_LAS_WAVEFORM_START_AT);
    const uint64_t count = las->minor == 4 ? vxc_las_integer(las->head, VXC_LAS_EVLR_COUNT_AT, 4) : 0;
    if (!count || !starts_the_tail(las, VXC_LAS_EVLR_START_AT)) return;
    las->evlr_count = count;
    las->evlr_start = vxc_las_integer(las->head, VXC_LAS_EVLR_START_AT, 8);
}

/* LASzip believes its record. Sets the points in a chunk: 0 with no chunks, or UINT32_MAX if that varies. */
static vxc_status check_settings(const vxc_las *las, vxc_span settings, uint64_t *chunk_size) {
    enum { CHUNK_SIZE_AT = 12, ITEM_COUNT_AT = 32, ITEMS_AT = 34, ITEM_SIZE = 6 };
    VXC_WELL_FORMED(settings.size >= ITEMS_AT,
                    "its header says that it is LAZ, but lacks the record of how it is compressed");
    const size_t end = ITEMS_AT + ITEM_SIZE * vxc_las_integer(settings, ITEM_COUNT_AT, 2);
    const bool chunked = vxc_las_integer(settings, 0, 2) != POINTWISE;
    uint64_t bytes = 0;
    for (size_t at = ITEMS_AT; end <= settings.size && at < end; at += ITEM_SIZE)
        bytes += vxc_las_integer(settings, at + 2, 2);
    *chunk_size = chunked ? vxc_las_integer(settings, CHUNK_SIZE_AT, 4) : 0;
    VXC_WELL_FORMED(bytes == (uint64_t)las->info.record_size && (*chunk_size || !chunked),
                    "the record of how it is compressed is damaged");
    return VXC_OK;
}

/* LAZ's points begin with the place of a table of their chunks. A writer that could not seek leaves -1 there,
 * and puts the place at the end. */
static vxc_status check_chunks(const vxc_las *las) {
    vxc_span settings;
    uint64_t chunk_size = 0;
    vxc_status status = vxc_las_load_record(las, "laszip encoded", 22204, &settings);
    if (status == VXC_OK) status = check_settings(las, settings, &chunk_size);
    free((void *)settings.data);
    if (status != VXC_OK || !chunk_size) return status;
    uint64_t table = 0;
    VXC_WELL_FORMED(!las->info.points || las->size - las->head.size >= 2 * sizeof table,
                    "truncated: it has no points");
    if (las->size - las->head.size < 2 * sizeof table) return VXC_OK;
    VXC_TRY(vxc_las_read_bytes(las, las->head.size, sizeof table, &table));
    if (table == UINT64_MAX) VXC_TRY(vxc_las_read_bytes(las, las->size - sizeof table, sizeof table, &table));
    VXC_WELL_FORMED(table > las->head.size && table <= las->size - sizeof table,
                    "truncated: the table after its compressed points is missing, so its writer or its "
                    "download did not finish");
    uint32_t version_and_count[2];
    VXC_TRY(vxc_las_read_bytes(las, table, sizeof version_and_count, version_and_count));
    const uint64_t chunks = version_and_count[1], bytes = table - las->head.size;
    VXC_WELL_FORMED(!version_and_count[0] && chunks <= bytes / las->standard_size + 1 &&
                        chunks * chunk_size >= (uint64_t)las->info.points,
                    "the table of its compressed points is damaged");
    VXC_WELL_FORMED(las->info.points || bytes < sizeof table + (uint64_t)las->info.record_size,
                    "the header counts no points, but %" PRIu64
                    " bytes of them follow; its writer did not finish",
                    bytes);
    return VXC_OK;
}

static vxc_status check_points(vxc_las *las) {
    const uint64_t points = (uint64_t)las->info.points, bytes = las->tail - las->head.size;
    if (las->info.compressed) {
        VXC_ENSURE(points <= UINT32_MAX, VXC_ERR_UNSUPPORTED,
                   "it has %" PRIu64 " points, and LASzip can seek among 2^32 at most; split it", points);
        VXC_TRY(check_chunks(las));
        return vxc_laszip_mend(las);
    }
    VXC_WELL_FORMED(points > 0 || bytes < (uint64_t)las->info.record_size,
                    "the header counts no points, but %" PRIu64
                    " bytes of them follow; its writer did not finish",
                    bytes);
    return vxc_check_room(bytes, points, (uint64_t)las->info.record_size, "points");
}

vxc_status vxc_las_new(const char *path, vxc_las **out) {
    vxc_las *las = *out = calloc(1, sizeof *las);
    VXC_REQUIRE_HOST_MEMORY(las);
    atomic_init(&las->users, 1);
    size_t size = 0;
    las->info = (vxc_las_info)VXC_LAS_INFO_INIT;
    VXC_TRY(vxc_open_regular(path, &las->descriptor, &size));
    las->size = size;
    las->path = strdup(path);
    VXC_REQUIRE_HOST_MEMORY(las->path);
    VXC_TRY(read_header(las));
    find_tail(las);
    VXC_TRY(vxc_las_declare_fields(las));
    VXC_TRY(check_points(las));
    return vxc_las_read_system(las, &las->system);
}

void vxc_las_release(vxc_las *las) {
    if (!las || atomic_fetch_sub(&las->users, 1) > 1) return;
    if (las->descriptor >= 0) (void)close(las->descriptor);
    if (las->mended) (void)fclose(las->mended);
    vxc_cloud_release(las->fields);
    free((void *)las->head.data);
    free((void *)las->extras.data);
    free(las->path);
    free(las);
}
