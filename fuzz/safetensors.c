/* The safetensors reader. The tensors of a file that opens must be found, and must be its data exactly. */
#include "io/safetensors/safetensors.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"

static void expect_described(const vxc_safetensors *file, const vxc_stored_tensor *tensor) {
    EXPECT(vxc_safetensors_find(file, tensor->name) == tensor && *tensor->dtype);
    int64_t elements = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        EXPECT(tensor->shape[axis] >= 0);
        elements *= tensor->shape[axis];
    }
    EXPECT(elements == tensor->elements && tensor->bytes >= elements / 2 && tensor->bytes <= elements * 8);
}

void try_file(const char *path, size_t size, uint64_t choice) {
    vxc_safetensors *file = (vxc_safetensors *)&choice;
    vxc_status status = vxc_safetensors_open(path, &file);
    EXPECT((status == VXC_OK) == (file != NULL));
    if (!file) {
        expect_refusal(status, path);
        return;
    }
    char *bytes = malloc(size);
    FILE *stream = fopen(path, "rb");
    EXPECT(bytes && stream && fread(bytes, 1, size, stream) == size && fclose(stream) == 0);
    uint64_t header_size = 0;
    memcpy(&header_size, bytes, sizeof header_size);

    size_t count = 0, at = sizeof header_size + header_size;
    const vxc_stored_tensor *tensors = vxc_safetensors_list(file, &count);
    for (size_t i = 0; i < count; i++) {
        expect_described(file, &tensors[i]);
        size_t length = (size_t)tensors[i].bytes;
        EXPECT(at <= size && length <= size - at);
        char *data = malloc(length + !length);
        EXPECT(data && vxc_safetensors_read(file, &tensors[i], data) == VXC_OK);
        EXPECT(memcmp(data, bytes + at, length) == 0);
        free(data);
        at += length;
    }
    EXPECT(at == size);
    const char *graph = vxc_safetensors_metadata(file, "voxconv.model");
    EXPECT(!graph || strlen(graph) < header_size);
    free(bytes);
    vxc_safetensors_close(file);
}
