#include "io/safetensors/safetensors.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/input_file.h"
#include "io/json.h"
#include "io/printable.h"

enum { LENGTH_BYTES = 8 };

static const char metadata_key[] = "__metadata__";

_Static_assert(sizeof(long) == sizeof(int64_t), "fseek() must reach past 2 GiB");

struct vxc_safetensors {
    FILE *stream;
    json_t *header; /* owns every string that the caller sees */
    int64_t data_start;
    int64_t data_bytes;
    size_t count;
    vxc_stored_tensor *tensors;
    char path[];
};

/* `tensor` is NULL for a fault of the file as a whole. */
VXC_PRINTF(4)
static vxc_status refuse(vxc_status status, const vxc_safetensors *file, const char *tensor,
                         const char *format, ...) {
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (tensor)
        vxc_fail(status, "tensor \"%.100s\": %s", tensor, cause);
    else
        vxc_fail(status, "%s", cause);
    return vxc_blame_file(file->path, status);
}

/* Passes on the result of a call whose message lacks the path. Its limits are those of the format. */
static vxc_status relay(const vxc_safetensors *file, vxc_status status) {
    return vxc_blame_file(file->path, status == VXC_ERR_RANGE ? VXC_ERR_FORMAT : status);
}

static vxc_status read_at(vxc_safetensors *file, const char *tensor, int64_t position, size_t size,
                          void *out) {
    clearerr(file->stream);
    if (fseek(file->stream, position, SEEK_SET) == 0 && fread(out, 1, size, file->stream) == size)
        return VXC_OK;
    if (!feof(file->stream)) return refuse(VXC_ERR_IO, file, tensor, "cannot read: %s", strerror(errno));
    return refuse(VXC_ERR_FORMAT, file, tensor, "truncated: the file ends before byte %" PRId64,
                  position + (int64_t)size);
}

/* Splits the file into header and data. */
static vxc_status read_length(vxc_safetensors *file, int64_t size) {
    unsigned char bytes[LENGTH_BYTES] = {0};
    vxc_status status = read_at(file, NULL, 0, sizeof bytes, bytes);
    if (status != VXC_OK) return status;
    if (size < LENGTH_BYTES) return refuse(VXC_ERR_IO, file, NULL, "cannot find the size of the file");

    uint64_t length = 0;
    for (int i = LENGTH_BYTES - 1; i >= 0; i--) length = length << 8 | bytes[i];
    if (length > (uint64_t)size - LENGTH_BYTES)
        return refuse(VXC_ERR_FORMAT, file, NULL,
                      "cut short, or not a safetensors file: a header of %" PRIu64
                      " bytes does not fit a file of %" PRId64,
                      length, size);
    file->data_start = LENGTH_BYTES + (int64_t)length;
    file->data_bytes = size - file->data_start;
    return relay(file, vxc_json_check_size("the header", length));
}

static vxc_status open_stream(vxc_safetensors *file) {
    int descriptor = -1;
    size_t size = 0;
    vxc_status status = vxc_open_regular(file->path, &descriptor, &size);
    if (status != VXC_OK) return relay(file, status);
    file->stream = fdopen(descriptor, "rb");
    if (file->stream) return read_length(file, (int64_t)size);
    (void)close(descriptor);
    return refuse(VXC_ERR_NO_MEMORY, file, NULL, "no memory to open it");
}

static vxc_status parse_json(vxc_safetensors *file, const char *text, size_t length) {
    if (length == 0 || text[0] != '{')
        return refuse(VXC_ERR_FORMAT, file, NULL, "the header does not start with '{'");
    return relay(file, vxc_json_parse("the header", text, length, &file->header));
}

static vxc_status read_header(vxc_safetensors *file) {
    size_t length = (size_t)(file->data_start - LENGTH_BYTES);
    char *text = calloc(length + 1, 1);
    if (!text) return refuse(VXC_ERR_NO_MEMORY, file, NULL, "no memory for a header of %zu bytes", length);
    vxc_status status = read_at(file, NULL, LENGTH_BYTES, length, text);
    if (status == VXC_OK) status = parse_json(file, text, length);
    free(text);
    return status;
}

static vxc_status check_metadata(const vxc_safetensors *file, json_t *metadata) {
    if (!json_is_object(metadata) && !json_is_null(metadata))
        return refuse(VXC_ERR_FORMAT, file, NULL, "%s is not an object", metadata_key);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(metadata, key, value) {
        if (!json_is_string(value))
            return refuse(VXC_ERR_FORMAT, file, NULL, "metadata \"%.100s\" is not a string", key);
    }
    return VXC_OK;
}

/* 0 for an unknown type. */
static int64_t bits_of(const char *dtype) {
    static const struct {
        const char *name;
        int64_t bits;
    } types[] = {{"F4", 4},          {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"BOOL", 8},    {"U8", 8},
                 {"I8", 8},          {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"F8_E5M2FNUZ", 8},
                 {"F8_E4M3FNUZ", 8}, {"I16", 16},    {"U16", 16},    {"F16", 16},    {"BF16", 16},
                 {"I32", 32},        {"U32", 32},    {"F32", 32},    {"I64", 64},    {"U64", 64},
                 {"F64", 64},        {"C64", 64}};
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++)
        if (strcmp(dtype, types[i].name) == 0) return types[i].bits;
    return 0;
}

/* Negative unless the element is there and is a size. */
static int64_t size_at(const json_t *array, size_t i) {
    const json_t *value = json_array_get(array, i);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static vxc_status parse_shape(const vxc_safetensors *file, const json_t *shape, int64_t bits,
                              vxc_stored_tensor *tensor) {
    if (!json_is_array(shape)) return refuse(VXC_ERR_FORMAT, file, tensor->name, "shape is not a list");
    tensor->rank = json_array_size(shape);
    tensor->shape = calloc(tensor->rank + 1, sizeof *tensor->shape);
    if (!tensor->shape) return refuse(VXC_ERR_NO_MEMORY, file, tensor->name, "no memory for the shape");

    /* Axes of 0 are left out of the bound, so that callers can multiply any of the axes safely. */
    int64_t room = INT64_MAX / bits;
    tensor->elements = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        int64_t size = size_at(shape, axis);
        if (size < 0)
            return refuse(VXC_ERR_FORMAT, file, tensor->name, "shape[%zu] is not a whole number", axis);
        if (size > room) return refuse(VXC_ERR_FORMAT, file, tensor->name, "the shape's size overflows");
        if (size > 0) room /= size;
        tensor->shape[axis] = size;
        tensor->elements *= size;
    }
    if (tensor->elements * bits % 8 != 0)
        return refuse(VXC_ERR_FORMAT, file, tensor->name, "the elements do not fill whole bytes");
    tensor->bytes = tensor->elements * bits / 8;
    return VXC_OK;
}

static vxc_status parse_offsets(const vxc_safetensors *file, const json_t *offsets,
                                vxc_stored_tensor *tensor) {
    int64_t begin = size_at(offsets, 0), end = size_at(offsets, 1);
    if (json_array_size(offsets) != 2 || begin < 0 || end < begin)
        return refuse(VXC_ERR_FORMAT, file, tensor->name, "data_offsets is not a range [begin, end]");
    if (end - begin != tensor->bytes)
        return refuse(VXC_ERR_FORMAT, file, tensor->name,
                      "data_offsets spans %" PRId64 " bytes, but shape and dtype need %" PRId64, end - begin,
                      tensor->bytes);
    if (end > file->data_bytes)
        return refuse(VXC_ERR_FORMAT, file, tensor->name,
                      "truncated: it ends at byte %" PRId64 " of the data, which has %" PRId64, end,
                      file->data_bytes);
    tensor->offset = begin;
    return VXC_OK;
}

static vxc_status parse_tensor(const vxc_safetensors *file, const char *name, const json_t *entry,
                               vxc_stored_tensor *tensor) {
    tensor->name = name;
    if (!json_is_object(entry)) return refuse(VXC_ERR_FORMAT, file, name, "its entry is not an object");
    tensor->dtype = json_string_value(json_object_get(entry, "dtype"));
    if (!tensor->dtype) return refuse(VXC_ERR_FORMAT, file, name, "dtype is not a string");
    int64_t bits = bits_of(tensor->dtype);
    if (bits == 0) return refuse(VXC_ERR_FORMAT, file, name, "unknown dtype \"%.32s\"", tensor->dtype);
    vxc_status status = parse_shape(file, json_object_get(entry, "shape"), bits, tensor);
    return status != VXC_OK ? status : parse_offsets(file, json_object_get(entry, "data_offsets"), tensor);
}

static vxc_status parse_entries(vxc_safetensors *file) {
    file->tensors = calloc(json_object_size(file->header) + 1, sizeof *file->tensors);
    if (!file->tensors) return refuse(VXC_ERR_NO_MEMORY, file, NULL, "no memory for the list of tensors");
    const char *key = NULL;
    json_t *entry = NULL;
    json_object_foreach(file->header, key, entry) {
        vxc_status status = strcmp(key, metadata_key) == 0
                                ? check_metadata(file, entry)
                                : parse_tensor(file, key, entry, &file->tensors[file->count++]);
        if (status != VXC_OK) return status;
    }
    return VXC_OK;
}

/* An empty tensor goes before a full one that starts at the same place. */
static int compare_positions(const void *left, const void *right) {
    const vxc_stored_tensor *a = left, *b = right;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Every byte of the data must belong to exactly one tensor. */
static vxc_status check_coverage(vxc_safetensors *file) {
    qsort(file->tensors, file->count, sizeof *file->tensors, compare_positions);
    int64_t end = 0;
    for (size_t i = 0; i < file->count; i++) {
        const vxc_stored_tensor *tensor = &file->tensors[i];
        if (tensor->offset < end)
            return refuse(VXC_ERR_FORMAT, file, tensor->name, "it overlaps \"%.100s\"", tensor[-1].name);
        if (tensor->offset > end)
            return refuse(VXC_ERR_FORMAT, file, tensor->name, "a hole of %" PRId64 " bytes lies before it",
                          tensor->offset - end);
        end += tensor->bytes;
    }
    if (end == file->data_bytes) return VXC_OK;
    return refuse(VXC_ERR_FORMAT, file, NULL, "%" PRId64 " bytes follow the last tensor",
                  file->data_bytes - end);
}

vxc_status vxc_safetensors_open(const char *path, vxc_safetensors **out) {
    *out = NULL;
    size_t path_size = strlen(path) + 1;
    vxc_safetensors *file = calloc(1, sizeof *file + path_size);
    if (!file) return vxc_fail(VXC_ERR_NO_MEMORY, "%s: no memory to open it", path);
    memcpy(file->path, path, path_size);

    vxc_status status = open_stream(file);
    if (status == VXC_OK) status = read_header(file);
    if (status == VXC_OK) status = parse_entries(file);
    if (status == VXC_OK) status = check_coverage(file);
    if (status == VXC_OK)
        *out = file;
    else
        vxc_safetensors_close(file);
    return status;
}

void vxc_safetensors_close(vxc_safetensors *file) {
    if (!file) return;
    for (size_t i = 0; i < file->count; i++) free(file->tensors[i].shape);
    free(file->tensors);
    json_decref(file->header);
    if (file->stream) (void)fclose(file->stream);
    free(file);
}

const vxc_stored_tensor *vxc_safetensors_list(const vxc_safetensors *file, size_t *count) {
    *count = file->count;
    return file->tensors;
}

const vxc_stored_tensor *vxc_safetensors_find(const vxc_safetensors *file, const char *name) {
    for (size_t i = 0; i < file->count; i++)
        if (strcmp(file->tensors[i].name, name) == 0) return &file->tensors[i];
    return NULL;
}

const char *vxc_safetensors_metadata(const vxc_safetensors *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, metadata_key), key));
}

vxc_status vxc_safetensors_read(vxc_safetensors *file, const vxc_stored_tensor *tensor, void *out) {
    if (tensor->bytes == 0) return VXC_OK;
    return read_at(file, tensor->name, file->data_start + tensor->offset, (size_t)tensor->bytes, out);
}
