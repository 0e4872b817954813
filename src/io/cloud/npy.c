/* NumPy's .npy: a magic string, a version, a Python dictionary that describes the array, and its items. */
#include <ctype.h>
#include <stdlib.h>

#include "io/cloud/records.h"

enum { MAGIC_SIZE = 6, MAX_RANK = 32, MAX_NESTING = 8, MAX_ITEM_SIZE = 1 << 30 };

typedef struct shape {
    int rank;
    uint64_t sizes[MAX_RANK];
    uint64_t items;
} shape;

typedef struct array {
    vxc_span type_name; /* without data for a structured array */
    vxc_scalar type;    /* of size 0 unless the items are real numbers */
    size_t item_size;
    bool fortran_order;
    shape shape;
} array;

static bool accept(vxc_span *rest, const char *token) {
    *rest = vxc_span_trim(*rest);
    size_t size = strlen(token);
    if (rest->size < size || memcmp(rest->data, token, size) != 0) return false;
    *rest = vxc_span_after(*rest, size);
    return true;
}

static vxc_status expect(vxc_span *rest, const char *token) {
    VXC_WELL_FORMED(accept(rest, token), "the header has \"%s\" where %s should be",
                    vxc_span_excerpt(*rest).text, token);
    return VXC_OK;
}

static vxc_span take_digits(vxc_span *rest) {
    vxc_span digits = {rest->data, 0};
    while (digits.size < rest->size && isdigit((unsigned char)digits.data[digits.size])) digits.size++;
    *rest = vxc_span_after(*rest, digits.size);
    return digits;
}

static vxc_status parse_string(vxc_span *rest, vxc_span *text) {
    accept(rest, "u"); /* Python 2 marks Unicode, and long integers with an L */
    const char *quote = accept(rest, "\"") ? "\"" : "'";
    if (*quote == '\'') VXC_TRY(expect(rest, quote));
    *text = (vxc_span){rest->data, 0};
    for (bool escaped = false; text->size < rest->size; text->size++) {
        if (!escaped && text->data[text->size] == *quote) break;
        escaped = !escaped && text->data[text->size] == '\\';
    }
    *rest = vxc_span_after(*rest, text->size);
    return expect(rest, quote);
}

static vxc_status parse_shape(vxc_span *rest, shape *out) {
    *out = (shape){.items = 1};
    uint64_t room = INT64_MAX; /* leaves out axes of 0, so that any of the axes can be multiplied safely */
    VXC_TRY(expect(rest, "("));
    while (!accept(rest, ")")) {
        uint64_t size = 0;
        VXC_WELL_FORMED(out->rank < MAX_RANK && vxc_parse_count(take_digits(rest), &size),
                        "the shape is not a tuple of up to %d sizes", MAX_RANK);
        VXC_WELL_FORMED(size <= room, "the shape's size overflows");
        if (size > 0) room /= size;
        out->sizes[out->rank++] = size;
        out->items *= size;
        accept(rest, "L");
        if (!accept(rest, ",")) return expect(rest, ")");
    }
    return VXC_OK;
}

/* Reads a name such as "<f4", "|S10" or "<M8[ns]". */
static vxc_status parse_type(vxc_span name, vxc_scalar *type, size_t *size) {
    vxc_span rest = name;
    bool big_endian = accept(&rest, ">");
    if (!big_endian && !accept(&rest, "<") && !accept(&rest, "|")) accept(&rest, "=");
    VXC_ENSURE(!accept(&rest, "O"), VXC_ERR_UNSUPPORTED,
               "it holds pickled Python objects, which are not read; save an array of numbers");
    char kind = rest.size > 0 ? rest.data[0] : '?';
    rest = vxc_span_after(rest, rest.size > 0);
    uint64_t count = 0;
    bool sized = vxc_parse_count(take_digits(&rest), &count) && count <= MAX_ITEM_SIZE;
    bool time = kind == 'M' || kind == 'm';
    if (time || kind == 'b') kind = time ? 'i' : 'u';
    bool number = vxc_scalar_exists(kind, count);
    VXC_WELL_FORMED(sized && (time || rest.size == 0) && (number || (kind && strchr("cSUV", kind))),
                    "unknown dtype \"%s\"", vxc_span_excerpt(name).text);
    *type = (vxc_scalar){kind, number ? count : 0, big_endian};
    *size = kind == 'U' ? 4 * count : count;
    return VXC_OK;
}

/* A field of three numbers may be the position or the colour. */
static vxc_status add_field(vxc_cloud *cloud, vxc_span name, uint64_t count, vxc_source source) {
    static const char *const parts[2][3] = {{"x", "y", "z"}, {"red", "green", "blue"}};
    static const char *const wholes[2][5] = {{"xyz", "pos", "position", "point", "points"},
                                             {"rgb", "color", "colors", "colour", "colours"}};
    for (int i = 0; i < 10 && count == 3; i++) {
        if (!vxc_span_is(name, wholes[i / 5][i % 5])) continue;
        for (int part = 0; part < 3; part++, source.offset += source.type.size)
            VXC_TRY(vxc_add_stored(cloud, vxc_span_of(parts[i / 5][part]), 1, source));
        return VXC_OK;
    }
    return vxc_add_stored(cloud, name, count, source);
}

static vxc_status parse_fields(vxc_span *rest, int depth, vxc_cloud *cloud, size_t *offset);

/* Reads (name, type) or (name, type, shape). The name may be (title, name), and the type a list of fields. */
static vxc_status parse_field(vxc_span *rest, int depth, vxc_cloud *cloud, size_t *offset) {
    vxc_span name, type_name;
    VXC_TRY(expect(rest, "("));
    bool titled = accept(rest, "(");
    VXC_TRY(parse_string(rest, &name));
    if (titled) {
        VXC_TRY(expect(rest, ","));
        VXC_TRY(parse_string(rest, &name));
        VXC_TRY(expect(rest, ")"));
    }
    VXC_TRY(expect(rest, ","));

    vxc_source source = {.offset = *offset};
    size_t size = 0;
    bool nested = accept(rest, "[");
    if (nested) {
        VXC_TRY(parse_fields(rest, depth + 1, cloud, offset));
        size = *offset - source.offset;
    } else {
        VXC_TRY(parse_string(rest, &type_name));
        VXC_TRY(parse_type(type_name, &source.type, &size));
    }
    shape repeats = {.items = 1};
    if (accept(rest, ",")) VXC_TRY(parse_shape(rest, &repeats));
    VXC_ENSURE(!nested || repeats.items == 1, VXC_ERR_UNSUPPORTED,
               "field \"%s\" is an array of structures, which is not read", vxc_span_excerpt(name).text);
    VXC_WELL_FORMED(size == 0 || repeats.items <= (MAX_ITEM_SIZE - source.offset) / size,
                    "an item has more than %d bytes", MAX_ITEM_SIZE);
    *offset = source.offset + repeats.items * size;
    if (source.type.size) VXC_TRY(add_field(cloud, name, repeats.items, source));
    return expect(rest, ")");
}

/* Starts after the opening bracket. */
static vxc_status parse_fields(vxc_span *rest, int depth, vxc_cloud *cloud, size_t *offset) {
    VXC_WELL_FORMED(depth < MAX_NESTING, "the dtype nests deeper than %d", MAX_NESTING);
    while (!accept(rest, "]")) {
        VXC_TRY(parse_field(rest, depth, cloud, offset));
        if (!accept(rest, ",")) return expect(rest, "]");
    }
    return VXC_OK;
}

static vxc_status parse_dictionary(vxc_span rest, vxc_cloud *cloud, array *out) {
    static const char *const keys[] = {"descr", "fortran_order", "shape"};
    bool seen[3] = {false};
    VXC_TRY(expect(&rest, "{"));
    for (int entry = 0; entry < 3; entry++) {
        vxc_span name;
        VXC_TRY(parse_string(&rest, &name));
        VXC_TRY(expect(&rest, ":"));
        int key = 0;
        while (key < 3 && !vxc_span_is(name, keys[key])) key++;
        VXC_WELL_FORMED(key < 3 && !seen[key], "the header has the stray key \"%s\"",
                        vxc_span_excerpt(name).text);
        seen[key] = true;
        if (key == 2) {
            VXC_TRY(parse_shape(&rest, &out->shape));
        } else if (key == 1) {
            out->fortran_order = accept(&rest, "True");
            if (!out->fortran_order) VXC_TRY(expect(&rest, "False"));
        } else if (accept(&rest, "[")) {
            VXC_TRY(parse_fields(&rest, 0, cloud, &out->item_size));
        } else {
            VXC_TRY(parse_string(&rest, &out->type_name));
            VXC_TRY(parse_type(out->type_name, &out->type, &out->item_size));
        }
        accept(&rest, ",");
    }
    return expect(&rest, "}");
}

static vxc_status split_file(const vxc_cloud_file *file, vxc_span *header, vxc_span *data) {
    const vxc_span bytes = file->bytes;
    VXC_WELL_FORMED(bytes.size >= MAGIC_SIZE && memcmp(bytes.data, "\x93NUMPY", MAGIC_SIZE) == 0,
                    "not an .npy file: it does not start with NumPy's magic string");
    VXC_WELL_FORMED(bytes.size >= MAGIC_SIZE + 6, "truncated: the file ends before its header");
    int version = (unsigned char)bytes.data[MAGIC_SIZE], length_size = version == 1 ? 2 : 4;
    VXC_ENSURE(version >= 1 && version <= 3, VXC_ERR_UNSUPPORTED, ".npy version %d is not read, only 1 to 3",
               version);
    vxc_span rest = vxc_span_after(bytes, MAGIC_SIZE + 2 + length_size);
    *header = (vxc_span){rest.data, vxc_load_unsigned(rest.data - length_size, length_size, false)};
    VXC_TRY(vxc_check_room(rest.size + file->unread, header->size, 1, "bytes of its own"));
    if (header->size > rest.size) VXC_TRY(vxc_check_unended_header(file));
    *data = vxc_span_after(rest, header->size);
    return VXC_OK;
}

/* The last axis of a plain array gives the columns, and the others the points. */
static vxc_status add_plain_columns(const array *in, const char *names, vxc_cloud *cloud) {
    VXC_ENSURE(in->type.size, VXC_ERR_UNSUPPORTED, "its dtype \"%s\" is not one of real numbers",
               vxc_span_excerpt(in->type_name).text);
    const shape *axes = &in->shape;
    if (axes->rank == 1 && axes->items == 0)
        return vxc_add_matrix(cloud, names, names ? vxc_count_names(names) : 3, in->type);
    VXC_WELL_FORMED(axes->rank >= 2, "the array has %d axes; reshape it to [points, columns]", axes->rank);
    const uint64_t columns = axes->sizes[axes->rank - 1];
    for (int axis = 0; !names && columns > 12 && axis < axes->rank - 1; axis++)
        VXC_WELL_FORMED(
            axes->sizes[axis] < 3 || axes->sizes[axis] > 16 || axes->sizes[axis] >= columns,
            "its axis of %" PRIu64 " and last of %" PRIu64
            " look like [columns, points]; transpose it, or else state the columns with --columns",
            axes->sizes[axis], columns);
    return vxc_add_matrix(cloud, names, (int64_t)columns, in->type);
}

/* Copies the items of an array in Fortran order into C order. */
static void reorder(const array *in, const char *from, char *to) {
    const shape *axes = &in->shape;
    for (uint64_t item = 0; item < axes->items; item++) {
        uint64_t rest = item, place = 0;
        for (int axis = 0; axis < axes->rank; rest /= axes->sizes[axis++])
            place = place * axes->sizes[axis] + rest % axes->sizes[axis];
        memcpy(to + place * in->item_size, from + item * in->item_size, in->item_size);
    }
}

vxc_status vxc_read_npy(const vxc_cloud_file *file, vxc_cloud *cloud) {
    vxc_span header, data;
    array in = {0};
    VXC_TRY(split_file(file, &header, &data));
    VXC_TRY(parse_dictionary(header, cloud, &in));
    if (in.type_name.data) VXC_TRY(add_plain_columns(&in, file->options.columns, cloud));
    size_t size = data.size + file->unread;
    VXC_TRY(vxc_check_room(size, in.shape.items, in.item_size, "items"));
    VXC_WELL_FORMED(size == in.shape.items * in.item_size, "%" PRIu64 " bytes follow the array",
                    size - in.shape.items * in.item_size);

    size_t point_items = in.type_name.data ? (size_t)cloud->column_count : 1;
    char *reordered = NULL;
    if (in.fortran_order && size > 0 && !file->unread) {
        VXC_REQUIRE_HOST_MEMORY(reordered = malloc(data.size));
        reorder(&in, data.data, reordered);
        data.data = reordered;
    }
    vxc_status status =
        vxc_read_records(file, cloud, data, in.shape.items / point_items, point_items * in.item_size);
    free(reordered);
    return status;
}
