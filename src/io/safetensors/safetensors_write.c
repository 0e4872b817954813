#include "io/safetensors/safetensors_write.h"

#include <stdlib.h>

#include "core/status.h"
#include "io/json.h"
#include "shared/atomic_file.h"

enum { ALIGNMENT = 8 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "lengths and values are written as they lie in memory");

typedef struct file_contents {
    const vxc_named_tensor **tensors; /* in the order of their data */
    size_t count;
    char *header;
} file_contents;

const char *vxc_safetensors_dtype(vxc_dtype dtype) {
    static const char *const names[] = {[VXC_F32] = "F32",   [VXC_F64] = "F64", [VXC_F16] = "F16",
                                        [VXC_BF16] = "BF16", [VXC_I32] = "I32", [VXC_U8] = "U8"};
    return names[dtype];
}

static size_t bytes_of(const vxc_tensor *values) {
    return (size_t)(values->rows * values->channels) * vxc_dtype_size(values->dtype);
}

/* NULL without memory. */
static char *make_header(const file_contents *file, const char *key, const char *value) {
    json_t *header = json_pack("{s{ss}}", "__metadata__", key, value);
    bool whole = header != NULL;
    json_int_t begin = 0;
    for (size_t i = 0; whole && i < file->count; i++) {
        const vxc_tensor *values = &file->tensors[i]->values;
        json_int_t end = begin + (json_int_t)bytes_of(values);
        json_t *entry =
            json_pack("{sss[II]s[II]}", "dtype", vxc_safetensors_dtype(values->dtype), "shape",
                      (json_int_t)values->rows, (json_int_t)values->channels, "data_offsets", begin, end);
        whole = json_object_set_new(header, file->tensors[i]->name, entry) == 0;
        begin = end;
    }
    char *text = whole ? vxc_json_dump(header, 0) : NULL;
    json_decref(header);
    return text;
}

static bool write_contents(FILE *stream, const void *contents) {
    const file_contents *file = contents;
    uint64_t length = (strlen(file->header) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (fwrite(&length, sizeof length, 1, stream) != 1) return false;
    if (fprintf(stream, "%-*s", (int)length, file->header) < 0) return false;
    for (size_t i = 0; i < file->count; i++) {
        const vxc_tensor *values = &file->tensors[i]->values;
        if (bytes_of(values) && fwrite(values->data, bytes_of(values), 1, stream) != 1) return false;
    }
    return true;
}

static vxc_status write_file(const char *path, const file_contents *file) {
    VXC_REQUIRE_HOST_MEMORY(file->header);
    VXC_TRY(vxc_blame(path, vxc_json_check_limits("the header", file->header, strlen(file->header))));
    return vxc_write_atomically(path, write_contents, file);
}

vxc_status vxc_safetensors_write(const char *path, const vxc_named_tensor *tensors, size_t count,
                                 const char *key, const char *value) {
    file_contents file = {.tensors = (const vxc_named_tensor **)calloc(count + 1, sizeof *file.tensors)};
    VXC_REQUIRE_HOST_MEMORY(file.tensors);
    /* The format allows no padding between tensors, so the widest elements go first. */
    for (size_t size = ALIGNMENT; size > 0; size /= 2)
        for (size_t i = 0; i < count; i++)
            if (vxc_dtype_size(tensors[i].values.dtype) == size) file.tensors[file.count++] = &tensors[i];
    file.header = make_header(&file, key, value);
    vxc_status status = write_file(path, &file);
    free(file.header);
    free((void *)file.tensors);
    return status;
}
