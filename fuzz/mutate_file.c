/* libFuzzer's mutator for safetensors files. It changes the header, the graph inside it or the data, and then
 * usually mends the length and the offsets. */
#include <stdlib.h>
#include <string.h>

#include "mutate.h"
#include "target.h"

enum { LENGTH_BYTES = 8, MAX_DATA = 1 << 12 };

static bool mutate_graph(json_t *header, unsigned *seed) {
    json_t *metadata = json_object_get(header, "__metadata__"),
           *text = json_object_get(metadata, "voxconv.model");
    if (!json_is_string(text)) return false;
    json_t *graph = draw(seed, 8) ? json_loads(json_string_value(text), 0, NULL) : NULL;
    if (!graph) return json_object_set_new(metadata, "voxconv.model", mutate_string(text)) == 0;
    do mutate_json(graph, seed);
    while (draw(seed, 4) == 0);
    char *changed = json_dumps(graph, JSON_COMPACT);
    json_object_set_new(metadata, "voxconv.model", json_string(changed));
    free(changed);
    json_decref(graph);
    return true;
}

/* The bits of a type are the first number in its name. */
static uint64_t bytes_of(const json_t *entry) {
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    uint64_t bits = dtype ? strtoul(dtype + strcspn(dtype, "123456789"), NULL, 10) : 0;
    const json_t *shape = json_object_get(entry, "shape");
    for (size_t i = 0; i < json_array_size(shape); i++)
        bits *= (uint64_t)json_integer_value(json_array_get(shape, i));
    return bits / 8 % MAX_DATA;
}

/* Returns the size of the data. */
static size_t mend_offsets(json_t *header) {
    json_int_t end = 0;
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach(header, name, entry) {
        if (!json_object_get(entry, "dtype")) continue;
        json_int_t begin = end;
        end += (json_int_t)bytes_of(entry);
        json_object_set_new(entry, "data_offsets", json_pack("[II]", begin, end));
    }
    return (size_t)end;
}

/* Puts `header` in place of the one of `old_length` bytes, and pads or cuts the data. 0 if it does not fit.
 */
static size_t assemble(uint8_t *file, size_t size, size_t max_size, uint64_t old_length, const char *header,
                       uint64_t length, size_t data_size) {
    size_t old_data_size = size - LENGTH_BYTES - old_length;
    if (LENGTH_BYTES + length + data_size > max_size) return 0;
    uint8_t *data = file + LENGTH_BYTES + length;
    memmove(data, file + LENGTH_BYTES + old_length, data_size < old_data_size ? data_size : old_data_size);
    if (data_size > old_data_size) memset(data + old_data_size, 0x3C, data_size - old_data_size); /* finite */
    memcpy(file, &length, LENGTH_BYTES);
    memcpy(file + LENGTH_BYTES, header, length);
    return LENGTH_BYTES + length + data_size;
}

static size_t mutate_header(uint8_t *file, size_t size, size_t max_size, uint64_t length, unsigned *seed) {
    size_t data_size = size - LENGTH_BYTES - length, text_size = 0;
    json_t *header = draw(seed, 10) ? json_loadb((char *)file + LENGTH_BYTES, length, 0, NULL) : NULL;
    char *text = NULL;
    if (header) {
        if (draw(seed, 4) == 0 || !mutate_graph(header, seed)) {
            mutate_json(header, seed);
            if (draw(seed, 4)) data_size = mend_offsets(header);
        }
        EXPECT(text = json_dumps(header, JSON_COMPACT));
        text_size = strlen(text);
    } else {
        EXPECT(text = malloc(max_size));
        text_size = LLVMFuzzerMutate(memcpy(text, file + LENGTH_BYTES, length), length, max_size);
    }
    size = assemble(file, size, max_size, length, text, text_size, data_size);
    free(text);
    json_decref(header);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *file, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerCustomMutator(uint8_t *file, size_t size, size_t max_size, unsigned seed) {
    uint64_t length = 0;
    if (size >= LENGTH_BYTES) memcpy(&length, file, LENGTH_BYTES);
    const size_t way = draw(&seed, 16);
    if (way == 0 || size < LENGTH_BYTES || size > max_size || length > size - LENGTH_BYTES)
        return LLVMFuzzerMutate(file, size, max_size);
    const size_t data_size = size - LENGTH_BYTES - length;
    if (way == 1 && data_size > 0) {
        LLVMFuzzerMutate(file + size - data_size, data_size, data_size);
        return size;
    }
    const size_t mutated = mutate_header(file, size, max_size, length, &seed);
    return mutated ? mutated : LLVMFuzzerMutate(file, size, max_size);
}
