/* Copies a file with new classes. LASzip would rewrite the header and drop the extended VLRs, so it writes
 * only the points, and all around them is copied here. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/input_file.h"
#include "io/las/laszip.h"

enum { COMPRESSED_FORMAT = 0x80, FLOAT_TYPE = 9, COPY_BYTES = 1 << 20 };

struct vxc_las_writer {
    vxc_las *source;
    char *path;
    bool compressed, adds_field, broken;
    size_t record_size, confidence_at; /* the latter is 0 for none */
    char *record;
    int64_t written;
    /* The header and the VLRs, but for LASzip's. That goes after `vlr_end`, before any bytes that follow
     * them. */
    char *head;
    size_t vlr_end, head_size;
    uint32_t vlr_count;
    vxc_laszip_writer laszip;
    FILE *file;
};

static void store(char *at, uint64_t value, size_t size) { memcpy(at, &value, size); }

static bool is_dropped(const vxc_las_writer *w, const vxc_vlr *vlr) {
    return vxc_vlr_is(vlr, "laszip encoded", 22204) || strcmp(vlr->user, "copc") == 0 ||
           (w->adds_field && vxc_vlr_is(vlr, "LASF_Spec", VXC_EXTRA_BYTES_ID));
}

static vxc_status place_confidence(vxc_las_writer *w) {
    const vxc_column *old = vxc_cloud_find_field(w->source->fields, "confidence");
    w->adds_field = !old;
    w->confidence_at = old ? old->source.offset : w->record_size;
    w->record_size += old ? 0 : sizeof(float);
    VXC_REQUIRE(!old || (old->source.type.kind == 'f' && old->source.type.size == 4 &&
                         old->source.scale == 1 && old->source.bias == 0),
                "the source has a field \"confidence\" already, which is no plain float32");
    VXC_ENSURE(w->record_size <= UINT16_MAX, VXC_ERR_RANGE,
               "the source's records have no room for one more field");
    return VXC_OK;
}

static char *extend_head(vxc_las_writer *w, const char *from, size_t size) {
    char *at = w->head + w->head_size;
    if (from) memcpy(at, from, size);
    w->head_size += size;
    return at;
}

/* Bytes that the source leaves undescribed get a description, so that readers find the field after them. */
static vxc_status describe_extras(vxc_las_writer *w) {
    char *header = extend_head(w, NULL, VXC_VLR_HEADER);
    extend_head(w, w->source->extras.data, w->source->extras.size);
    for (size_t at = w->source->described_size;; at += UINT8_MAX) {
        const bool last = at >= w->confidence_at;
        char *description = extend_head(w, NULL, VXC_EXTRA_SIZE);
        VXC_ENSURE(w->head + w->head_size - header <= VXC_VLR_HEADER + UINT16_MAX, VXC_ERR_RANGE,
                   "the source has too many extra fields for one more");
        description[VXC_EXTRA_TYPE_AT] = last ? FLOAT_TYPE : 0;
        store(description + VXC_EXTRA_OPTIONS_AT,
              last ? 0 : (uint64_t)vxc_min((int64_t)(w->confidence_at - at), UINT8_MAX), 1);
        const bool first = at == w->source->described_size; /* which keeps the name that laspy gives it */
        (void)snprintf(description + VXC_EXTRA_NAME_AT, 32,
                       last    ? "confidence"
                       : first ? "ExtraBytes"
                               : "ExtraBytes%zu",
                       at);
        if (last) break;
    }
    memcpy(header + VXC_VLR_USER_AT, "LASF_Spec", sizeof "LASF_Spec");
    store(header + VXC_VLR_ID_AT, VXC_EXTRA_BYTES_ID, 2);
    store(header + VXC_VLR_LENGTH_AT, (uint64_t)(w->head + w->head_size - header - VXC_VLR_HEADER), 2);
    w->vlr_count++;
    return VXC_OK;
}

static vxc_status make_head(vxc_las_writer *w) {
    const vxc_las *las = w->source;
    w->head = calloc(las->head.size + las->extras.size + 2 * (size_t)UINT16_MAX, 1);
    VXC_REQUIRE_HOST_MEMORY(w->head);
    extend_head(w, las->head.data, las->header_size);
    size_t rest = las->header_size;
    for (vxc_vlr vlr = {0}; vxc_las_next_vlr(las, false, &vlr); rest = vlr.end)
        if (!is_dropped(w, &vlr))
            extend_head(w, las->head.data + vlr.start, vlr.end - vlr.start), w->vlr_count++;
    if (w->adds_field) VXC_TRY(describe_extras(w));
    w->vlr_end = w->head_size;
    extend_head(w, las->head.data + rest, las->head.size - rest);
    if (w->compressed) w->head_size = vxc_laszip_fit_head(las, w->head_size);
    return VXC_OK;
}

#define CHECK_IO(condition) VXC_ENSURE(condition, VXC_ERR_IO, "%s", strerror(errno))

static vxc_status begin(vxc_las *source, const char *path, int32_t flags, vxc_las_writer *w) {
    VXC_REQUIRE_HOST_MEMORY(w);
    atomic_fetch_add(&source->users, 1);
    *w = (vxc_las_writer){source, strdup(path), flags & VXC_LAS_COMPRESSED,
                          .record_size = (size_t)source->info.record_size};
    if (flags & VXC_LAS_CONFIDENCE) VXC_TRY(place_confidence(w));
    w->record = calloc(w->record_size, 1);
    VXC_REQUIRE_HOST_MEMORY(w->path && w->record);
    VXC_TRY(make_head(w));
    if (w->compressed) return vxc_laszip_begin(source, w->record_size, w->head_size, path, &w->laszip);
    CHECK_IO((w->file = fopen(path, "wbe")) && fseeko(w->file, (off_t)w->head_size, SEEK_SET) == 0);
    return VXC_OK;
}

vxc_status vxc_las_writer_create(vxc_las *source, const char *path, int32_t flags, vxc_las_writer **out) {
    VXC_REQUIRE(out, "%s: out is NULL", __func__);
    *out = NULL;
    VXC_REQUIRE(source && path, "%s: %s is NULL", __func__, source ? "path" : "source");
    VXC_REQUIRE(!(flags & ~(VXC_LAS_COMPRESSED | VXC_LAS_CONFIDENCE)),
                "%s: flags is %d, which has an unknown bit", __func__, flags);
    VXC_REQUIRE(!vxc_is_same_file(source->descriptor, path), "%s: %s is the source itself", __func__, path);
    vxc_las_writer *w = calloc(1, sizeof *w);
    const vxc_status status = begin(source, path, flags, w);
    if (status == VXC_OK)
        *out = w;
    else
        vxc_las_writer_release(w);
    return vxc_blame(__func__, status);
}

static vxc_status write_points(vxc_las_writer *w, const char *records, int64_t count, const int32_t *classes,
                               const float *confidence) {
    const vxc_las_info *info = &w->source->info;
    const bool modern = vxc_las_groups(info->point_format) & VXC_LAS_MODERN;
    const int32_t most = modern ? UINT8_MAX : 31;
    uint8_t *own_class = (uint8_t *)w->record + (modern ? 16 : 15);
    VXC_REQUIRE(!w->broken, "the writer has failed or finished");
    VXC_REQUIRE(count >= 0 && count <= info->points - w->written,
                "count is %" PRId64 ", but the source has %" PRId64 " points left", count,
                info->points - w->written);
    VXC_REQUIRE(!count || (records && classes && (confidence || !w->confidence_at)), "%s is NULL",
                !records   ? "records"
                : !classes ? "classes"
                           : "confidence");
    for (int64_t i = 0; i < count; i++)
        VXC_ENSURE(classes[i] <= most, VXC_ERR_RANGE, "point format %d holds classes up to %d, and not %d",
                   info->point_format, most, classes[i]);
    w->broken = true;
    for (int64_t i = 0; i < count; i++, w->written++) {
        memcpy(w->record, records + i * info->record_size, (size_t)info->record_size);
        if (classes[i] >= 0) *own_class = (uint8_t)((*own_class & ~most) | classes[i]);
        if (w->confidence_at) memcpy(w->record + w->confidence_at, confidence + i, sizeof *confidence);
        if (w->compressed)
            VXC_TRY(vxc_laszip_write(&w->laszip, w->record));
        else
            CHECK_IO(fwrite(w->record, w->record_size, 1, w->file) == 1);
    }
    w->broken = false;
    return VXC_OK;
}

vxc_status vxc_las_write(vxc_las_writer *writer, const void *records, int64_t count, const int32_t *classes,
                         const float *confidence) {
    VXC_REQUIRE(writer, "%s: writer is NULL", __func__);
    return vxc_blame(__func__, write_points(writer, records, count, classes, confidence));
}

/* Moves LASzip's VLR from the end of the head to the end of the other VLRs. */
static vxc_status take_laszip_vlr(vxc_las_writer *w) {
    enum { MOST_SIZE = 256 };
    char vlr[MOST_SIZE];
    uint32_t points_start = 0;
    VXC_TRY(vxc_laszip_end(&w->laszip));
    CHECK_IO((w->file = fopen(w->path, "r+be")) && fseeko(w->file, VXC_LAS_POINTS_START_AT, SEEK_SET) == 0);
    const size_t size =
        fread(&points_start, sizeof points_start, 1, w->file) == 1 ? points_start - w->head_size : 0;
    VXC_ENSURE(size > VXC_VLR_HEADER && size <= MOST_SIZE &&
                   fseeko(w->file, (off_t)w->head_size, SEEK_SET) == 0 && fread(vlr, size, 1, w->file) == 1,
               VXC_ERR_IO, "LASzip left no record of its compression");
    memmove(w->head + w->vlr_end + size, w->head + w->vlr_end, w->head_size - w->vlr_end);
    memcpy(w->head + w->vlr_end, vlr, size);
    w->head_size += size;
    w->vlr_count++;
    CHECK_IO(fseeko(w->file, 0, SEEK_END) == 0);
    return VXC_OK;
}

/* Appends the source's bytes from `start` to `end`, and redirects the header's pointer to waveforms among
 * them. */
static vxc_status copy_bytes(vxc_las_writer *w, uint64_t start, uint64_t end, char *buffer) {
    const vxc_las *las = w->source;
    const bool has_pointer = las->minor >= 3 && las->header_size >= VXC_LAS_EVLR_START_AT;
    const uint64_t waveforms = has_pointer ? vxc_las_integer(las->head, VXC_LAS_WAVEFORM_START_AT, 8) : 0;
    if (waveforms >= start && waveforms < end)
        store(w->head + VXC_LAS_WAVEFORM_START_AT, (uint64_t)ftello(w->file) + waveforms - start, 8);
    for (size_t size; start < end; start += size) {
        size = end - start < COPY_BYTES ? end - start : COPY_BYTES;
        VXC_TRY(vxc_las_read_bytes(las, start, size, buffer));
        CHECK_IO(fwrite(buffer, size, 1, w->file) == 1);
    }
    return VXC_OK;
}

static vxc_status copy_tail(vxc_las_writer *w, char *buffer) {
    VXC_REQUIRE_HOST_MEMORY(buffer);
    const vxc_las *las = w->source;
    uint64_t from = las->evlr_count ? las->evlr_start : las->size, count = las->evlr_count;
    VXC_TRY(copy_bytes(w, las->tail, from, buffer));
    const uint64_t start = (uint64_t)ftello(w->file);
    for (vxc_vlr vlr = {0}; vxc_las_next_vlr(las, true, &vlr);) {
        if (!is_dropped(w, &vlr)) continue;
        VXC_TRY(copy_bytes(w, from, vlr.start, buffer));
        from = vlr.end, count--;
    }
    if (las->minor == 4) {
        store(w->head + VXC_LAS_EVLR_START_AT, count ? start : 0, 8);
        store(w->head + VXC_LAS_EVLR_COUNT_AT, count, 4);
    }
    return copy_bytes(w, from, las->size, buffer);
}

static vxc_status finish(vxc_las_writer *w) {
    const vxc_las_info *info = &w->source->info;
    VXC_REQUIRE(!w->broken, "the writer has failed or finished");
    VXC_REQUIRE(w->written == info->points, "%" PRId64 " of the source's %" PRId64 " points are written",
                w->written, info->points);
    w->broken = true;
    if (w->compressed) VXC_TRY(take_laszip_vlr(w));
    char *buffer = malloc(COPY_BYTES);
    const vxc_status status = copy_tail(w, buffer);
    free(buffer);
    VXC_TRY(status);
    store(w->head + VXC_LAS_POINTS_START_AT, w->head_size, 4);
    store(w->head + VXC_LAS_VLR_COUNT_AT, w->vlr_count, 4);
    store(w->head + VXC_LAS_FORMAT_AT, (uint64_t)info->point_format | (w->compressed ? COMPRESSED_FORMAT : 0),
          1);
    store(w->head + VXC_LAS_RECORD_SIZE_AT, w->record_size, 2);
    CHECK_IO(fseeko(w->file, 0, SEEK_SET) == 0 && fwrite(w->head, w->head_size, 1, w->file) == 1);
    FILE *file = w->file;
    w->file = NULL;
    CHECK_IO(fclose(file) == 0);
    return VXC_OK;
}

vxc_status vxc_las_writer_finish(vxc_las_writer *writer) {
    VXC_REQUIRE(writer, "%s: writer is NULL", __func__);
    return vxc_blame(__func__, finish(writer));
}

void vxc_las_writer_release(vxc_las_writer *writer) {
    if (!writer) return;
    vxc_laszip_release(&writer->laszip);
    if (writer->file) (void)fclose(writer->file);
    free(writer->head);
    free(writer->record);
    free(writer->path);
    vxc_las_release(writer->source);
    free(writer);
}
