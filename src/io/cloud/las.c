/* ASPRS LAS 1.0 to 1.4: a binary header, variable-length records (VLRs), the points, and extended VLRs. */
#include <math.h>

#include "io/cloud/records.h"

/* Places in the header. */
enum {
    VERSION_AT = 24,
    HEADER_SIZE_AT = 94,
    POINTS_START_AT = 96,
    VLR_COUNT_AT = 100,
    FORMAT_AT = 104,
    RECORD_SIZE_AT = 105,
    LEGACY_COUNT_AT = 107,
    SCALES_AT = 131,
    OFFSETS_AT = 155,
    BASE_HEADER_SIZE = 227,
    WAVEFORM_START_AT = 227,
    EVLR_START_AT = 235,
    EVLR_COUNT_AT = 243,
    COUNT_AT = 247,
    HEADER_SIZE_1_4 = 375
};

/* Places in the header of a VLR, and in the description of an extra field. */
enum { USER_AT = 2, RECORD_ID_AT = 18, LENGTH_AT = 20, DESCRIPTION_SIZE = 32, EXTRA_BYTES_ID = 4 };
enum { WKT_ID = 2112, GEO_KEYS_ID = 34735, GEO_KEY_SIZE = 8, MODEL_TYPE_KEY = 1024, GEOGRAPHIC_MODEL = 2 };
enum {
    EXTRA_TYPE_AT = 2,
    EXTRA_OPTIONS_AT = 3,
    EXTRA_NAME_AT = 4,
    EXTRA_SCALES_AT = 112,
    EXTRA_OFFSETS_AT = 136
};
enum { EXTRA_SIZE = 192, HAS_SCALE = 8, HAS_OFFSET = 16 };

/* A point format is a selection of these groups of fields, which follow x, y and z in this order. */
enum { ALL = 1, LEGACY = 2, MODERN = 4, TIME = 8, RGB = 16, NIR = 32, WAVE = 64 };

static const int formats[] = {LEGACY,
                              LEGACY | TIME,
                              LEGACY | RGB,
                              LEGACY | TIME | RGB,
                              LEGACY | TIME | WAVE,
                              LEGACY | TIME | RGB | WAVE,
                              MODERN | TIME,
                              MODERN | TIME | RGB,
                              MODERN | TIME | RGB | NIR,
                              MODERN | TIME | WAVE,
                              MODERN | TIME | RGB | NIR | WAVE};

static const struct {
    const char *name;
    int group;
    char kind;
    int bits;
    double scale;
} fields[] = {{"intensity", ALL, 'u', 16, 0},
              {"return_number", LEGACY, 'u', 3, 0},
              {"number_of_returns", LEGACY, 'u', 3, 0},
              {"scan_direction_flag", LEGACY, 'u', 1, 0},
              {"edge_of_flight_line", LEGACY, 'u', 1, 0},
              {"classification", LEGACY, 'u', 5, 0},
              {"return_number", MODERN, 'u', 4, 0},
              {"number_of_returns", MODERN, 'u', 4, 0},
              {"synthetic", ALL, 'u', 1, 0},
              {"key_point", ALL, 'u', 1, 0},
              {"withheld", ALL, 'u', 1, 0},
              {"overlap", MODERN, 'u', 1, 0},
              {"scanner_channel", MODERN, 'u', 2, 0},
              {"scan_direction_flag", MODERN, 'u', 1, 0},
              {"edge_of_flight_line", MODERN, 'u', 1, 0},
              {"classification", MODERN, 'u', 8, 0},
              {"scan_angle", LEGACY, 'i', 8, 0},
              {"user_data", ALL, 'u', 8, 0},
              {"scan_angle", MODERN, 'i', 16, 0.006},
              {"point_source_id", ALL, 'u', 16, 0},
              {"gps_time", TIME, 'f', 64, 0},
              {"red", RGB, 'u', 16, 0},
              {"green", RGB, 'u', 16, 0},
              {"blue", RGB, 'u', 16, 0},
              {"nir", NIR, 'u', 16, 0},
              {"wavepacket_index", WAVE, 'u', 8, 0},
              {"wavepacket_offset", WAVE, 'u', 64, 0},
              {"wavepacket_size", WAVE, 'u', 32, 0},
              {"return_point_wave_location", WAVE, 'f', 32, 0},
              {"x_t", WAVE, 'f', 32, 0},
              {"y_t", WAVE, 'f', 32, 0},
              {"z_t", WAVE, 'f', 32, 0}};

typedef struct header {
    int minor, format;
    size_t size, points_start, record_size;
    uint64_t points, vlr_count, evlr_count;
    vxc_span vlrs, records, evlrs;
} header;

static uint64_t integer_at(vxc_span bytes, size_t at, int size) {
    return vxc_load_unsigned(bytes.data + at, size, false);
}

static double double_at(vxc_span bytes, size_t at) {
    return vxc_decode((vxc_scalar){'f', 8, false}, bytes.data + at);
}

/* Takes the part of `records` from the file's byte `start` on, if that lies among them. */
static vxc_span cut_records(vxc_span bytes, uint64_t start, vxc_span *records) {
    size_t first = (size_t)(records->data - bytes.data);
    if (start < first || start > bytes.size) return (vxc_span){bytes.data, 0};
    if (start - first < records->size) records->size = start - first;
    return vxc_span_after(bytes, start);
}

static vxc_status read_extended_count(vxc_span bytes, header *head) {
    uint64_t count = integer_at(bytes, COUNT_AT, 8);
    VXC_WELL_FORMED(count == 0 || head->points == 0 || count == head->points,
                    "the header counts both %" PRIu64 " and %" PRIu64 " points", head->points, count);
    if (count) head->points = count;
    return VXC_OK;
}

static vxc_status read_header(const vxc_cloud_file *file, header *head) {
    const vxc_span bytes = file->bytes;
    if (bytes.size < HEADER_SIZE_1_4) VXC_TRY(vxc_check_unended_header(file));
    VXC_WELL_FORMED(bytes.size >= 4 && memcmp(bytes.data, "LASF", 4) == 0,
                    "not a LAS file: it does not start with LASF");
    VXC_TRY(vxc_check_room(bytes.size, BASE_HEADER_SIZE, 1, "bytes of its own"));
    int major = (int)integer_at(bytes, VERSION_AT, 1), minor = (int)integer_at(bytes, VERSION_AT + 1, 1);
    head->format = (int)integer_at(bytes, FORMAT_AT, 1);
    VXC_ENSURE(head->format < 64, VXC_ERR_UNSUPPORTED,
               "LAZ, compressed LAS, is not read; decompress it first, with laszip or pdal translate");
    VXC_ENSURE(major == 1 && minor <= 4, VXC_ERR_UNSUPPORTED, "LAS %d.%d is not read, only 1.0 to 1.4", major,
               minor);
    VXC_ENSURE(head->format <= 10, VXC_ERR_UNSUPPORTED, "point format %d is not read, only 0 to 10",
               head->format);

    size_t size = integer_at(bytes, HEADER_SIZE_AT, 2), start = integer_at(bytes, POINTS_START_AT, 4);
    VXC_WELL_FORMED(size >= (minor == 4 ? HEADER_SIZE_1_4 : BASE_HEADER_SIZE),
                    "a header of %zu bytes is too short for LAS 1.%d", size, minor);
    VXC_WELL_FORMED(start >= size, "the points start at byte %zu, inside the header", start);
    VXC_TRY(vxc_check_room(bytes.size + file->unread, start, 1, "bytes before the points"));
    head->minor = minor;
    head->size = size;
    head->points_start = start;
    head->record_size = integer_at(bytes, RECORD_SIZE_AT, 2);
    head->points = integer_at(bytes, LEGACY_COUNT_AT, 4);
    return minor == 4 ? read_extended_count(bytes, head) : VXC_OK;
}

/* Needs the whole file. */
static void find_parts(vxc_span bytes, header *head) {
    head->vlrs = (vxc_span){bytes.data + head->size, head->points_start - head->size};
    head->vlr_count = integer_at(bytes, VLR_COUNT_AT, 4);
    head->records = vxc_span_after(bytes, head->points_start);
    if (head->minor >= 3 && head->size >= EVLR_START_AT && formats[head->format] & WAVE)
        cut_records(bytes, integer_at(bytes, WAVEFORM_START_AT, 8), &head->records);
    if (head->minor == 4) head->evlr_count = integer_at(bytes, EVLR_COUNT_AT, 4);
    if (head->evlr_count)
        head->evlrs = cut_records(bytes, integer_at(bytes, EVLR_START_AT, 8), &head->records);
}

/* Sets `size` to the bytes that the format's own fields take. */
static vxc_status add_standard_fields(vxc_span bytes, int format, vxc_cloud *cloud, size_t *size) {
    size_t bit = 0;
    for (int axis = 0; axis < 3; axis++, bit += 32) {
        vxc_source source = {.type = {'i', 4, false},
                             .offset = bit / 8,
                             .scale = double_at(bytes, SCALES_AT + 8 * axis),
                             .bias = double_at(bytes, OFFSETS_AT + 8 * axis)};
        VXC_WELL_FORMED(isfinite(source.scale) && source.scale != 0 && isfinite(source.bias),
                        "%c has the scale %g and the offset %g", "xyz"[axis], source.scale, source.bias);
        VXC_TRY(vxc_add_stored(cloud, (vxc_span){&"xyz"[axis], 1}, 1, source));
    }
    for (size_t i = 0; i < sizeof fields / sizeof fields[0]; i++) {
        if (!(fields[i].group & (formats[format] | ALL))) continue;
        vxc_source source = {.type = {fields[i].kind, (fields[i].bits + 7) / 8, false},
                             .offset = bit / 8,
                             .shift = bit % 8,
                             .bits = fields[i].bits % 8,
                             .scale = fields[i].scale};
        VXC_TRY(vxc_add_stored(cloud, vxc_span_of(fields[i].name), 1, source));
        bit += fields[i].bits;
    }
    *size = bit / 8;
    return VXC_OK;
}

/* The two kinds of VLR differ in the size of their length. Empty if none has the user and the id. */
static vxc_span find_among(vxc_span rest, uint64_t count, int length_size, const char *user, uint64_t id) {
    size_t header_size = LENGTH_AT + length_size + DESCRIPTION_SIZE;
    for (; count > 0 && rest.size >= header_size; count--) {
        uint64_t length = integer_at(rest, LENGTH_AT, length_size);
        if (length > rest.size - header_size) break;
        if (memcmp(rest.data + USER_AT, user, strlen(user) + 1) == 0 &&
            integer_at(rest, RECORD_ID_AT, 2) == id)
            return (vxc_span){rest.data + header_size, length};
        rest = vxc_span_after(rest, header_size + length);
    }
    return (vxc_span){rest.data, 0};
}

static vxc_span find_record(const header *head, const char *user, uint64_t id) {
    const vxc_span found = find_among(head->vlrs, head->vlr_count, 2, user, id);
    return found.size ? found : find_among(head->evlrs, head->evlr_count, 8, user, id);
}

/* The coordinate system is WKT, whose outermost or first horizontal part counts, or else GeoTIFF's keys. */
static bool is_geographic(const header *head) {
    for (vxc_span wkt = find_record(head, "LASF_Projection", WKT_ID); wkt.size > 0;
         wkt = vxc_span_after(wkt, 1)) {
        if (vxc_span_starts(wkt, vxc_span_of("PROJC"))) return false;
        if (vxc_span_starts(wkt, vxc_span_of("GEOGC"))) return true;
    }
    const vxc_span keys = find_record(head, "LASF_Projection", GEO_KEYS_ID);
    for (size_t at = GEO_KEY_SIZE; at + GEO_KEY_SIZE <= keys.size; at += GEO_KEY_SIZE)
        if (integer_at(keys, at, 2) == MODEL_TYPE_KEY) return integer_at(keys, at + 6, 2) == GEOGRAPHIC_MODEL;
    return false;
}

/* Files of projected coordinates often claim a geographic system, so the first point must agree. */
static bool in_degrees(const header *head, const vxc_cloud *cloud) {
    return cloud->points > 0 && fabs(cloud->values[0]) <= 360 && fabs(cloud->values[1]) <= 360 &&
           is_geographic(head);
}

/* Types 1 to 10 are single numbers, 11 to 30 pairs and triples of them, and 0 is as many opaque bytes as
 * the options say. */
static vxc_status add_extra_field(vxc_span description, vxc_cloud *cloud, size_t *offset) {
    static const char kinds[] = "uiuiuiuiff";
    static const uint8_t sizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 4, 8};
    uint64_t code = integer_at(description, EXTRA_TYPE_AT, 1);
    uint64_t options = integer_at(description, EXTRA_OPTIONS_AT, 1);
    vxc_span name = {description.data + EXTRA_NAME_AT, strnlen(description.data + EXTRA_NAME_AT, 32)};
    if (code == 0) {
        *offset += options;
        return VXC_OK;
    }
    VXC_WELL_FORMED(code <= 30, "extra field \"%s\" has the unknown type %" PRIu64,
                    vxc_span_excerpt(name).text, code);
    uint64_t count = (code - 1) / 10 + 1;
    vxc_source first = {.type = {kinds[(code - 1) % 10], sizes[(code - 1) % 10], false}, .offset = *offset};
    VXC_TRY(vxc_add_stored(cloud, vxc_span_trim(name), count, first));
    for (uint64_t i = 0; i < count; i++) {
        vxc_source *source = &cloud->columns[cloud->column_count - count + i].source;
        source->scale = options & HAS_SCALE ? double_at(description, EXTRA_SCALES_AT + 8 * i) : 1;
        source->bias = options & HAS_OFFSET ? double_at(description, EXTRA_OFFSETS_AT + 8 * i) : 0;
    }
    *offset += count * first.type.size;
    return VXC_OK;
}

static vxc_status add_extra_fields(const header *head, size_t offset, vxc_cloud *cloud) {
    vxc_span rest = find_record(head, "LASF_Spec", EXTRA_BYTES_ID);
    for (; rest.size >= EXTRA_SIZE; rest = vxc_span_after(rest, EXTRA_SIZE))
        VXC_TRY(add_extra_field(rest, cloud, &offset));
    VXC_WELL_FORMED(offset <= head->record_size,
                    "the extra fields need records of %zu bytes, but they have %zu", offset,
                    head->record_size);
    return VXC_OK;
}

vxc_status vxc_read_las(const vxc_cloud_file *file, vxc_cloud *cloud) {
    header head = {0};
    size_t standard_size = 0;
    VXC_TRY(read_header(file, &head));
    VXC_TRY(add_standard_fields(file->bytes, head.format, cloud, &standard_size));
    VXC_WELL_FORMED(head.record_size >= standard_size,
                    "point format %d needs records of %zu bytes, but they have %zu", head.format,
                    standard_size, head.record_size);
    if (file->unread) {
        size_t room = file->bytes.size + file->unread - head.points_start;
        VXC_TRY(vxc_check_room(room, head.points, head.record_size, "points"));
        return vxc_cloud_check_limit(cloud, head.points);
    }
    find_parts(file->bytes, &head);
    VXC_WELL_FORMED(head.points > 0 || head.records.size < head.record_size,
                    "the header counts no points, but %zu bytes of them follow; its writer did not finish",
                    head.records.size);
    /* Tools that drop the extra bytes often leave their description behind. */
    if (head.record_size > standard_size) VXC_TRY(add_extra_fields(&head, standard_size, cloud));
    VXC_TRY(vxc_read_records(file, cloud, head.records, head.points, head.record_size));
    cloud->degrees = in_degrees(&head, cloud);
    return VXC_OK;
}
