/* PLY: a text header that lists elements and their properties, then each element's rows, as text or binary.
 * Every element is walked, since a file that ends among its faces is truncated too. */
#include <math.h>
#include <stdlib.h>

#include "io/cloud/records.h"

typedef struct property {
    vxc_span name;
    vxc_scalar type;
    vxc_scalar length_type; /* of size 0 unless this is a list */
} property;

typedef struct element {
    vxc_span name;
    uint64_t rows;
    int count;
    property properties[VXC_MAX_COLUMNS];
} element;

typedef struct reader {
    const vxc_cloud_file *file;
    vxc_span header; /* the lines not yet used */
    vxc_span body;   /* the bytes not yet used */
    bool ascii, big_endian;
    element current;
} reader;

static vxc_status parse_type(const reader *in, vxc_span word, vxc_scalar *type) {
    static const struct {
        const char *name, *sized_name;
        char kind;
        uint8_t size;
    } types[] = {{"char", "int8", 'i', 1},     {"uchar", "uint8", 'u', 1},    {"short", "int16", 'i', 2},
                 {"ushort", "uint16", 'u', 2}, {"int", "int32", 'i', 4},      {"uint", "uint32", 'u', 4},
                 {"int64", "int64", 'i', 8},   {"uint64", "uint64", 'u', 8},  {"half", "float16", 'f', 2},
                 {"float", "float32", 'f', 4}, {"double", "float64", 'f', 8}, {"bool", "bool", 'u', 1}};
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++) {
        if (!vxc_span_is(word, types[i].name) && !vxc_span_is(word, types[i].sized_name)) continue;
        *type = (vxc_scalar){types[i].kind, types[i].size, in->big_endian};
        return VXC_OK;
    }
    return VXC_FAIL(VXC_ERR_FORMAT, "unknown property type \"%s\"", vxc_span_excerpt(word).text);
}

static vxc_status parse_format(reader *in, vxc_span line) {
    vxc_span word = vxc_take_word(&line);
    in->ascii = vxc_span_is(word, "ascii");
    in->big_endian = vxc_span_is(word, "binary_big_endian");
    VXC_WELL_FORMED(in->ascii || in->big_endian || vxc_span_is(word, "binary_little_endian"),
                    "unknown PLY format \"%s\"", vxc_span_excerpt(word).text);
    double version = 0;
    word = vxc_take_word(&line);
    VXC_ENSURE(vxc_parse_number(word, &version) && version == 1, VXC_ERR_UNSUPPORTED,
               "PLY version \"%s\" is not read, only 1.0", vxc_span_excerpt(word).text);
    return VXC_OK;
}

static vxc_status split_file(reader *in, vxc_span rest) {
    vxc_span line, format = {0};
    vxc_next_line(&rest, &line);
    VXC_WELL_FORMED(vxc_span_is(vxc_span_trim(line), "ply"), "not a PLY file: its first line is not \"ply\"");
    in->header = rest;
    for (;;) {
        const char *start = rest.data;
        bool found = vxc_next_line(&rest, &line);
        if (rest.size == 0) VXC_TRY(vxc_check_unended_header(in->file));
        VXC_WELL_FORMED(found, "truncated: the header has no end_header line");
        vxc_span keyword = vxc_take_word(&line);
        if (vxc_span_is(keyword, "format")) format = line;
        if (!vxc_span_is(keyword, "end_header")) continue;
        in->header.size = (size_t)(start - in->header.data);
        /* Where lines end with a lone CR, an LF after the last one is data. */
        bool takes_data = start[-1] == '\r' && rest.data == line.data + line.size + 2;
        in->body = (vxc_span){rest.data - takes_data, rest.size + takes_data};
        VXC_WELL_FORMED(format.data, "the header has no format line");
        return parse_format(in, format);
    }
}

static vxc_status parse_property(reader *in, vxc_span line) {
    VXC_ENSURE(in->current.count < VXC_MAX_COLUMNS, VXC_ERR_UNSUPPORTED,
               "an element has more than %d properties", VXC_MAX_COLUMNS);
    property parsed = {0};
    vxc_span word = vxc_take_word(&line);
    if (vxc_span_is(word, "list")) {
        VXC_TRY(parse_type(in, vxc_take_word(&line), &parsed.length_type));
        word = vxc_take_word(&line);
    }
    VXC_TRY(parse_type(in, word, &parsed.type));
    parsed.name = vxc_span_trim(line);
    VXC_WELL_FORMED(parsed.name.size > 0, "a property has no name");
    in->current.properties[in->current.count++] = parsed;
    return VXC_OK;
}

/* Leaves the name empty when the header has no more elements. */
static vxc_status next_element(reader *in) {
    element *next = &in->current;
    next->name.size = 0;
    next->count = 0;
    vxc_span line;
    for (vxc_span rest = in->header; vxc_next_line(&rest, &line); in->header = rest) {
        vxc_span keyword = vxc_take_word(&line);
        if (vxc_span_is(keyword, "element")) {
            if (next->name.size > 0) break;
            next->name = vxc_take_word(&line);
            VXC_WELL_FORMED(vxc_parse_count(vxc_span_trim(line), &next->rows),
                            "element \"%s\" has no valid count", vxc_span_excerpt(next->name).text);
        } else if (vxc_span_is(keyword, "property")) {
            VXC_WELL_FORMED(next->name.size > 0, "a property comes before any element");
            VXC_TRY(parse_property(in, line));
        } else {
            /* Writers put all sorts of remarks before the elements; among them it may be a damaged line. */
            VXC_WELL_FORMED(next->name.size == 0 || keyword.size == 0 || vxc_span_is(keyword, "comment") ||
                                vxc_span_is(keyword, "obj_info"),
                            "unknown header keyword \"%s\"", vxc_span_excerpt(keyword).text);
        }
    }
    return VXC_OK;
}

static vxc_status take_value(reader *in, vxc_scalar type, double *value) {
    if (!in->ascii) {
        VXC_WELL_FORMED(in->body.size >= type.size, "truncated: the file ends here");
        *value = vxc_decode(type, in->body.data);
        in->body = vxc_span_after(in->body, type.size);
        return VXC_OK;
    }
    vxc_span word;
    VXC_WELL_FORMED(vxc_next_word(&in->body, &word), "truncated: the file ends here");
    VXC_WELL_FORMED(vxc_parse_number(word, value), "\"%s\" is not a number", vxc_span_excerpt(word).text);
    *value = vxc_as_declared(type, *value);
    return VXC_OK;
}

static vxc_status skip_list(reader *in, const property *list) {
    double length = 0, item = 0;
    VXC_TRY(take_value(in, list->length_type, &length));
    VXC_WELL_FORMED(length >= 0 && length == floor(length), "a list has the length %g", length);
    VXC_WELL_FORMED(length <= (double)in->body.size, "truncated: the file ends in a list of %g items",
                    length);
    for (size_t i = 0; i < (size_t)length; i++) VXC_TRY(take_value(in, list->type, &item));
    return VXC_OK;
}

/* `cloud` is NULL for an element that is passed over. */
static vxc_status walk_row(reader *in, vxc_cloud *cloud, uint64_t row) {
    for (int i = 0, column = 0; i < in->current.count; i++) {
        const property *next = &in->current.properties[i];
        double value = 0;
        VXC_TRY(next->length_type.size ? skip_list(in, next) : take_value(in, next->type, &value));
        if (cloud && !next->length_type.size) vxc_cloud_store(cloud, (int64_t)row, column++, value);
    }
    return VXC_OK;
}

static vxc_status read_element(reader *in, vxc_cloud *cloud) {
    const element *current = &in->current;
    size_t least_size = 0;
    bool fixed = !in->ascii;
    for (int i = 0; i < current->count; i++) {
        const property *next = &current->properties[i];
        VXC_ENSURE(!cloud || !vxc_span_is(next->name, "packed_position"), VXC_ERR_UNSUPPORTED,
                   "SuperSplat's compressed Gaussian splats are not read; convert them: python -c \"import "
                   "gsply; gsply.plywrite('out.ply', gsply.plyread('in.ply'))\"");
        if (next->length_type.size)
            fixed = false;
        else if (cloud)
            VXC_TRY(
                vxc_add_stored(cloud, next->name, 1, (vxc_source){.type = next->type, .offset = least_size}));
        least_size += in->ascii ? 2 : next->length_type.size ? next->length_type.size : next->type.size;
    }
    VXC_WELL_FORMED(!cloud || current->count > 0 || current->rows == 0, "the vertices have no properties");
    /* Text needs a digit and a separator for each value but the last. */
    VXC_TRY(vxc_blame(
        vxc_span_excerpt(current->name).text,
        vxc_check_room(in->body.size + in->file->unread + in->ascii, current->rows, least_size, "rows")));
    if (in->file->unread) return cloud ? vxc_cloud_check_limit(cloud, current->rows) : VXC_OK;
    if (cloud && current->count == 0 && current->rows == 0) VXC_TRY(vxc_cloud_add_columns(cloud, NULL, 3));
    if (cloud)
        VXC_TRY(fixed ? vxc_read_records(in->file, cloud, in->body, current->rows, least_size)
                      : vxc_cloud_allocate(cloud, current->rows));
    if (fixed || current->count == 0) {
        in->body = vxc_span_after(in->body, current->rows * least_size);
        return VXC_OK;
    }
    for (uint64_t row = 0; row < current->rows; row++)
        VXC_WELL_FORMED(walk_row(in, cloud, row) == VXC_OK, "%s %" PRIu64 " of %" PRIu64 ": %s",
                        vxc_span_excerpt(current->name).text, row + 1, current->rows, vxc_last_error());
    return VXC_OK;
}

static vxc_status read_elements(reader *in, vxc_cloud *cloud) {
    bool found = false;
    for (;;) {
        VXC_TRY(next_element(in));
        vxc_span name = in->current.name;
        if (name.size == 0) break;
        bool points =
            vxc_span_is(name, "vertex") || vxc_span_is(name, "vertices") || vxc_span_is(name, "point");
        VXC_TRY(read_element(in, points && !found ? cloud : NULL));
        found |= points;
    }
    VXC_WELL_FORMED(found, "the header has no vertex element");
    double value = 0;
    VXC_WELL_FORMED(!in->ascii || in->file->unread || !vxc_parse_number(vxc_take_word(&in->body), &value),
                    "it has more values than the header declares");
    return VXC_OK;
}

vxc_status vxc_read_ply(const vxc_cloud_file *file, vxc_cloud *cloud) {
    reader *in = calloc(1, sizeof *in);
    VXC_REQUIRE_HOST_MEMORY(in);
    in->file = file;
    vxc_status status = split_file(in, file->bytes);
    if (status == VXC_OK) status = read_elements(in, cloud);
    free(in);
    return status;
}
