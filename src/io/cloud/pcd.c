/* PCD, of the Point Cloud Library: a text header, then rows of text, binary records, or one LZF block that
 * holds each field for all points in turn. */
#include <ctype.h>
#include <lzf.h>
#include <math.h>
#include <stdlib.h>

#include "io/cloud/records.h"
#include "kernels/common/half.h"

enum { FIELDS, SIZE, TYPE, COUNT, WIDTH, HEIGHT, POINTS, DATA, VERSION, VIEWPOINT, KEYWORDS };
enum { LZF_MAX_RATIO = 88 }; /* the longest match takes 3 bytes and gives 264 */

static const char *const keywords[KEYWORDS] = {"FIELDS", "SIZE",   "TYPE", "COUNT",   "WIDTH",
                                               "HEIGHT", "POINTS", "DATA", "VERSION", "VIEWPOINT"};

typedef struct field {
    vxc_span name;
    vxc_scalar type;
    uint64_t count;
    int channels; /* 3 or 4 for a packed colour, and else 0 */
    bool padding;
} field;

typedef struct header {
    const vxc_cloud_file *file;
    vxc_span lines[KEYWORDS]; /* what follows each keyword; without data if it is absent */
    vxc_span body;
    uint64_t points;
    size_t values, record_size, padding_size; /* of one point */
    int field_count;
    field *fields;
} header;

static vxc_status split_header(vxc_span rest, header *head) {
    while (!head->lines[DATA].data) {
        vxc_span line, word;
        bool found = vxc_next_line(&rest, &line);
        if (rest.size == 0) VXC_TRY(vxc_check_unended_header(head->file));
        VXC_WELL_FORMED(found, "truncated: the header has no DATA line");
        if (!vxc_next_word(&line, &word) || word.data[0] == '#') continue;
        int key = 0;
        while (key < KEYWORDS && !vxc_span_is(word, keywords[key])) key++;
        if (vxc_span_is(word, "COLUMNS")) key = FIELDS; /* its name in the first versions */
        VXC_WELL_FORMED(key < KEYWORDS, "\"%s\" is not a keyword of a PCD header",
                        vxc_span_excerpt(word).text);
        head->lines[key] = vxc_span_trim(line);
    }
    head->body = rest;
    VXC_WELL_FORMED(head->lines[FIELDS].data, "the header has no FIELDS line");
    return VXC_OK;
}

/* Keeps `value` if the header lacks the line. */
static vxc_status take_count(header *head, int key, uint64_t *value) {
    if (!head->lines[key].data) return VXC_OK;
    vxc_span word;
    VXC_WELL_FORMED(vxc_next_word(&head->lines[key], &word), "%s has too few entries", keywords[key]);
    VXC_WELL_FORMED(vxc_parse_count(word, value), "%s has \"%s\", which is not a count", keywords[key],
                    vxc_span_excerpt(word).text);
    return VXC_OK;
}

static vxc_status count_points(header *head) {
    VXC_WELL_FORMED(head->lines[WIDTH].data || head->lines[POINTS].data, "the header has no POINTS or WIDTH");
    uint64_t width = 0, height = 1, area = 0;
    VXC_TRY(take_count(head, WIDTH, &width));
    VXC_TRY(take_count(head, HEIGHT, &height));
    VXC_WELL_FORMED(!__builtin_mul_overflow(width, height, &area), "WIDTH times HEIGHT overflows");
    head->points = area;
    VXC_TRY(take_count(head, POINTS, &head->points));
    VXC_WELL_FORMED(area == 0 || area == head->points,
                    "POINTS is %" PRIu64 ", but WIDTH times HEIGHT is %" PRIu64, head->points, area);
    return VXC_OK;
}

/* Early versions leave out SIZE, TYPE and COUNT, and mean one float. */
static vxc_status parse_field(header *head, vxc_span name, field *out) {
    uint64_t size = 4, count = 1;
    VXC_TRY(take_count(head, SIZE, &size));
    VXC_TRY(take_count(head, COUNT, &count));
    vxc_span type = head->lines[TYPE].data ? vxc_take_word(&head->lines[TYPE]) : vxc_span_of("F");
    VXC_WELL_FORMED(type.size > 0, "TYPE has too few entries");
    char kind = (char)tolower((unsigned char)type.data[0]);
    VXC_WELL_FORMED(type.size == 1 && size <= 8 && vxc_scalar_exists(kind, size),
                    "field \"%s\" has TYPE %s and SIZE %" PRIu64 ", which is no number",
                    vxc_span_excerpt(name).text, vxc_span_excerpt(type).text, size);
    VXC_WELL_FORMED(count <= INT32_MAX, "field \"%s\" has COUNT %" PRIu64, vxc_span_excerpt(name).text,
                    count);
    *out = (field){name, {kind, size, false}, count, 0, vxc_span_is(name, "_")};
    if (size == 4 && count == 1)
        out->channels = vxc_span_is(name, "rgb") ? 3 : vxc_span_is(name, "rgba") ? 4 : 0;
    head->values += count;
    head->record_size += size * count;
    if (out->padding) head->padding_size += size * count;
    return VXC_OK;
}

static vxc_status parse_fields(header *head) {
    size_t count = 0;
    vxc_span name;
    for (vxc_span rest = head->lines[FIELDS]; vxc_next_word(&rest, &name);) count++;
    VXC_ENSURE(count <= VXC_MAX_COLUMNS, VXC_ERR_UNSUPPORTED, "a point has more than %d fields",
               VXC_MAX_COLUMNS);
    VXC_REQUIRE_HOST_MEMORY(head->fields = calloc(count + 1, sizeof *head->fields));
    while (vxc_next_word(&head->lines[FIELDS], &name))
        VXC_TRY(parse_field(head, name, &head->fields[head->field_count++]));
    for (int key = SIZE; key <= COUNT; key++)
        VXC_WELL_FORMED(head->lines[key].size == 0, "%s has more entries than FIELDS", keywords[key]);
    VXC_WELL_FORMED(head->values > 0, "FIELDS and COUNT give a point no values");
    return VXC_OK;
}

/* A packed colour is 0xAARRGGBB, whatever type the header gives it. */
static vxc_status add_colour(vxc_cloud *cloud, int channels, vxc_source packed) {
    static const char *const names[] = {"red", "green", "blue", "alpha"};
    packed.type.kind = 'u';
    packed.bits = 8;
    for (int i = 0; i < channels; i++) {
        packed.shift = i == 3 ? 24 : 16 - 8 * i;
        VXC_TRY(vxc_add_stored(cloud, vxc_span_of(names[i]), 1, packed));
    }
    return VXC_OK;
}

static vxc_status add_columns(const header *head, bool planar, bool padded, vxc_cloud *cloud) {
    size_t offset = 0;
    for (const field *next = head->fields; next < head->fields + head->field_count; next++) {
        size_t size = next->type.size * next->count;
        vxc_source source = {.type = next->type, .offset = offset, .stride = planar ? size : 0};
        if (next->channels)
            VXC_TRY(add_colour(cloud, next->channels, source));
        else if (!next->padding)
            VXC_TRY(vxc_add_stored(cloud, next->name, next->count, source));
        if (padded || !next->padding) offset += planar ? size * head->points : size;
    }
    return VXC_OK;
}

/* TYPE F is the float with the colour's bits, and a NaN has lost them. Some writers put the integer there all
 * the same. That shows only if it has an alpha of 255, since a float so large would have an exponent. */
static double unpack_channel(vxc_scalar type, vxc_span word, double written, int shift) {
    if (isnan(written)) return NAN;
    uint64_t digits = 0;
    const bool integer = type.kind == 'f'
                             ? vxc_parse_count(word, &digits) && digits >> 24 == 0xFF
                             : written >= INT32_MIN && written <= UINT32_MAX && written == floor(written);
    return (integer ? (uint32_t)(int64_t)written : vxc_float_bits((float)written)) >> shift & 0xFF;
}

static vxc_status read_row(const header *head, vxc_span line, int64_t point, vxc_cloud *cloud) {
    int column = 0;
    vxc_span word;
    for (const field *next = head->fields; next < head->fields + head->field_count; next++) {
        for (uint64_t i = 0; i < next->count; i++) {
            VXC_WELL_FORMED(vxc_next_word(&line, &word), "truncated: it has fewer than %zu values",
                            head->values);
            if (next->padding) continue;
            double value = 0;
            VXC_WELL_FORMED(vxc_parse_number(word, &value), "\"%s\" is not a number",
                            vxc_span_excerpt(word).text);
            if (!next->channels) vxc_cloud_store(cloud, point, column++, vxc_as_declared(next->type, value));
            for (int channel = 0; channel < next->channels; channel++, column++)
                vxc_cloud_store(cloud, point, column,
                                unpack_channel(next->type, word, value, cloud->columns[column].source.shift));
        }
    }
    VXC_WELL_FORMED(!vxc_next_word(&line, &word), "it has more than %zu values", head->values);
    return VXC_OK;
}

static vxc_status read_ascii(const header *head, vxc_cloud *cloud) {
    VXC_TRY(add_columns(head, false, true, cloud));
    /* Each value but the last needs a digit and a separator. */
    VXC_TRY(
        vxc_check_room(head->body.size + head->file->unread + 1, head->points, 2 * head->values, "points"));
    if (head->file->unread) return vxc_cloud_check_limit(cloud, head->points);
    VXC_TRY(vxc_cloud_allocate(cloud, head->points));
    int64_t point = 0;
    for (vxc_span rest = head->body, line; vxc_next_line(&rest, &line);) {
        line = vxc_span_trim(line);
        if (line.size == 0 || line.data[0] == '#' || line.data[0] == '\0') continue;
        VXC_WELL_FORMED(point < cloud->points, "it has more than the header's %" PRId64 " points", point);
        VXC_WELL_FORMED(read_row(head, line, point, cloud) == VXC_OK, "point %" PRId64 " of %" PRId64 ": %s",
                        point + 1, cloud->points, vxc_last_error());
        point++;
    }
    VXC_WELL_FORMED(point == cloud->points,
                    "truncated: it has %" PRId64 " of the header's %" PRId64 " points", point, cloud->points);
    return VXC_OK;
}

static vxc_status read_compressed(const header *head, vxc_cloud *cloud) {
    if (head->body.size < 8) VXC_TRY(vxc_check_unended_header(head->file));
    VXC_WELL_FORMED(head->body.size >= 8, "truncated: the sizes of the compressed block are missing");
    size_t packed = vxc_load_unsigned(head->body.data, 4, false);
    size_t size = vxc_load_unsigned(head->body.data + 4, 4, false), record_size = size / head->points;
    VXC_TRY(vxc_check_room(head->body.size - 8 + head->file->unread, packed, 1, "compressed bytes"));
    /* PCL leaves padding out of the block, and other writers keep it. */
    bool padded = record_size == head->record_size;
    VXC_WELL_FORMED(size > 0 && size % head->points == 0 &&
                        (padded || record_size == head->record_size - head->padding_size),
                    "the compressed block claims %zu bytes, which is not %" PRIu64 " points of %zu", size,
                    head->points, head->record_size);
    VXC_WELL_FORMED(size <= packed * LZF_MAX_RATIO,
                    "the compressed block claims %zu bytes, more than LZF can "
                    "give from %zu",
                    size, packed);
    VXC_TRY(add_columns(head, true, padded, cloud));
    if (head->file->unread) return vxc_cloud_check_limit(cloud, head->points);

    /* Both allocations come first, so that a block which is too large for the memory costs no time. */
    VXC_TRY(vxc_cloud_allocate(cloud, head->points));
    char *planes = malloc(size);
    VXC_ENSURE(planes, VXC_ERR_NO_MEMORY, "no memory to decompress %zu bytes", size);
    bool intact = lzf_decompress(head->body.data + 8, packed, planes, size) == size;
    if (intact) vxc_decode_records(cloud, planes, record_size, 0, cloud->points);
    free(planes);
    VXC_WELL_FORMED(intact, "the compressed block is corrupt");
    return VXC_OK;
}

static vxc_status read_points(header *head, vxc_cloud *cloud) {
    VXC_TRY(split_header(head->file->bytes, head));
    VXC_TRY(parse_fields(head));
    VXC_TRY(count_points(head));
    vxc_span encoding = head->lines[DATA];
    if (vxc_span_is(encoding, "ascii")) return read_ascii(head, cloud);
    bool compressed = vxc_span_is(encoding, "binary_compressed");
    VXC_WELL_FORMED(compressed || vxc_span_is(encoding, "binary"),
                    "DATA is \"%s\", not ascii, binary or binary_compressed",
                    vxc_span_excerpt(encoding).text);
    if (compressed && head->points > 0) return read_compressed(head, cloud);
    VXC_TRY(add_columns(head, false, true, cloud));
    return vxc_read_records(head->file, cloud, head->body, head->points, head->record_size);
}

vxc_status vxc_read_pcd(const vxc_cloud_file *file, vxc_cloud *cloud) {
    header head = {.file = file};
    vxc_status status = read_points(&head, cloud);
    free(head.fields);
    return status;
}
