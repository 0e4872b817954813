/* Reads an encoding from its JSON, and pads it as tiny-cuda-nn does. */
#include <stdlib.h>

#include "fields/encoding/encoding.h"

// NOLINTBEGIN(misc-no-recursion): Composites nest, to a depth that read_encoding() limits

enum { MOST_DEPTH = 8, MOST_PARTS = 256 };

/* The first six are vxc_encoding_kind's. */
static const char *const NAMES[] = {
    "Identity",  "Frequency", "TriangleWave", "OneBlob", "SphericalHarmonics", "Empty", "Grid", "HashGrid",
    "DenseGrid", "TiledGrid", "Composite",    "NRC",     "OneBlobFrequency",   NULL};
enum { HASH_GRID = VXC_ENCODING_GRID + 1, DENSE_GRID, TILED_GRID, COMPOSITE, NRC };

static vxc_status read_encoding(const json_t *config, int32_t inputs, int32_t depth, vxc_encoding *encoding);

void vxc_encoding_clear(vxc_encoding *encoding) {
    for (int32_t i = 0; i < encoding->part_count; i++) vxc_encoding_clear(&encoding->parts[i]);
    free(encoding->parts);
    free(encoding->grid.levels);
}

void vxc_encoding_pad(vxc_encoding *encoding, int32_t width) {
    const int32_t more = width - encoding->width;
    const int32_t first = encoding->kind == VXC_ENCODING_CONCATENATION ? encoding->part_count - 1 : 0;
    encoding->width = width;
    if (!encoding->part_count) encoding->padding += more;
    for (int32_t i = first; i < encoding->part_count; i++)
        vxc_encoding_pad(&encoding->parts[i], encoding->parts[i].width + more);
}

static void align(vxc_encoding *encoding, int32_t before, int32_t alignment) {
    vxc_encoding_pad(encoding, (int32_t)vxc_round_up(before + encoding->width, alignment) - before);
}

static vxc_status read_fixed(const json_t *config, int32_t terms, vxc_encoding *e) {
    e->terms = terms;
    if (e->kind == VXC_ENCODING_IDENTITY) {
        e->scale = 1;
        VXC_TRY(vxc_config_real(config, "scale", -1e38, 1e38, &e->scale));
        VXC_TRY(vxc_config_real(config, "offset", -1e38, 1e38, &e->offset));
    } else if (e->kind == VXC_ENCODING_HARMONICS) {
        VXC_REQUIRE(e->inputs == 3, "SphericalHarmonics takes 3 inputs, and not %d", e->inputs);
        VXC_TRY(vxc_config_count(config, "degree", 1, 8, &e->terms));
    } else if (e->kind == VXC_ENCODING_ONE_BLOB) {
        VXC_TRY(vxc_config_count(config, "n_bins", 1, VXC_MAX_FIELD_WIDTH, &e->terms));
    } else if (e->kind != VXC_ENCODING_EMPTY) {
        VXC_TRY(vxc_config_count(config, "n_frequencies", 0, 60, &e->terms));
    }
    if (e->kind == VXC_ENCODING_FREQUENCY) e->terms *= 2;
    e->width = e->terms * (e->kind == VXC_ENCODING_HARMONICS ? e->terms : e->inputs);
    return VXC_OK;
}

/* The inputs that are left for the one part that does not say how many it takes, or -1 if none may. */
static vxc_status count_spare_inputs(const json_t *list, int32_t inputs, int32_t *spare) {
    bool placed = false;
    *spare = inputs;
    for (size_t i = 0; i < json_array_size(list); i++) {
        int32_t taken = 0;
        VXC_TRY(vxc_config_count(json_array_get(list, i), "n_dims_to_encode", 0, inputs, &taken));
        placed |= json_object_get(json_array_get(list, i), "dims_to_encode_begin") != NULL;
        *spare -= taken;
    }
    VXC_REQUIRE(placed || *spare >= 0, "the parts of a Composite take %d inputs, but it has %d",
                inputs - *spare, inputs);
    if (placed) *spare = -1;
    return VXC_OK;
}

static vxc_status read_parts(const json_t *config, int32_t depth, vxc_encoding *e) {
    const json_t *list = NULL;
    int32_t spare = 0, first = 0;
    VXC_TRY(vxc_config_nested_list(config, &list));
    VXC_REQUIRE(json_array_size(list) <= MOST_PARTS, "a Composite has at most %d parts", MOST_PARTS);
    VXC_TRY(count_spare_inputs(list, e->inputs, &spare));
    e->part_count = 0;
    e->parts = calloc(json_array_size(list), sizeof *e->parts);
    VXC_REQUIRE_HOST_MEMORY(e->parts);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        int32_t inputs = -1;
        VXC_TRY(vxc_config_count(entry, "n_dims_to_encode", 0, e->inputs, &inputs));
        VXC_TRY(vxc_config_count(entry, "dims_to_encode_begin", 0, e->inputs, &first));
        if (inputs < 0) inputs = spare, spare = -1;
        VXC_REQUIRE(inputs >= 0, "part %zu of a Composite needs \"n_dims_to_encode\"", i);
        VXC_REQUIRE(first + inputs <= e->inputs, "part %zu of a Composite reads past its %d inputs", i,
                    e->inputs);
        if (!inputs) continue;
        vxc_encoding *part = &e->parts[e->part_count++];
        VXC_TRY(read_encoding(entry, inputs, depth + 1, part));
        part->first_input = first;
        first += inputs;
    }
    VXC_REQUIRE(e->part_count, "no part of a Composite has inputs");
    return VXC_OK;
}

/* The parts of tiny-cuda-nn's encoding for neural radiance caching. */
static vxc_status read_nrc_parts(const json_t *config, vxc_encoding *e) {
    static const vxc_encoding_kind KINDS[] = {VXC_ENCODING_TRIANGLE_WAVE, VXC_ENCODING_ONE_BLOB,
                                              VXC_ENCODING_IDENTITY};
    const int32_t firsts[] = {0, 3, 8, e->inputs}, terms[] = {12, 4, 1};
    VXC_REQUIRE(e->inputs >= 8, "NRC takes 8 inputs or more, and not %d", e->inputs);
    e->parts = calloc(3, sizeof *e->parts);
    VXC_REQUIRE_HOST_MEMORY(e->parts);
    for (int32_t i = 0; i < 3 && firsts[i] < e->inputs; i++) {
        vxc_encoding *part = &e->parts[e->part_count++];
        *part = (vxc_encoding){.kind = KINDS[i], firsts[i], firsts[i + 1] - firsts[i], .alignment = 1};
        VXC_TRY(read_fixed(i < 2 ? config : NULL, terms[i], part));
    }
    return VXC_OK;
}

static vxc_status join_parts(vxc_encoding *e) {
    for (int32_t i = 0; i < e->part_count; i++) {
        align(&e->parts[i], 0, e->parts[i].alignment);
        e->alignment = (int32_t)vxc_max(e->alignment, e->parts[i].alignment); /* all are powers of two */
        e->parameters += e->parts[i].parameters;
    }
    for (int32_t i = 0; i < e->part_count; i++) {
        vxc_encoding *part = &e->parts[i];
        if (e->kind == VXC_ENCODING_CONCATENATION) {
            if (i + 1 < e->part_count) align(part, e->width, part[1].alignment);
            e->width += part->width;
        } else {
            align(part, 0, e->alignment);
            VXC_REQUIRE(!i || part->width == e->width,
                        "the parts of a Sum or a Product must be equally wide, but have %d and %d channels",
                        e->width, part->width);
            e->width = part->width;
        }
    }
    return VXC_OK;
}

static vxc_status read_composite(const json_t *config, bool is_nrc, int32_t depth, vxc_encoding *e) {
    int32_t reduction = 0;
    VXC_REQUIRE(depth < MOST_DEPTH, "Composites may nest %d deep at most", MOST_DEPTH);
    if (!is_nrc)
        VXC_TRY(vxc_config_choice(
            config, "reduction", (const char *const[]){"Concatenation", "Sum", "Product", NULL}, &reduction));
    e->kind = (vxc_encoding_kind)(VXC_ENCODING_CONCATENATION + reduction);
    VXC_TRY(is_nrc ? read_nrc_parts(config, e) : read_parts(config, depth, e));
    return join_parts(e);
}

static vxc_status read_encoding(const json_t *config, int32_t inputs, int32_t depth, vxc_encoding *encoding) {
    static const int32_t DEFAULT_TERMS[] = {1, 12, 12, 16, 4, 0};
    int32_t name = VXC_ENCODING_ONE_BLOB;
    VXC_TRY(vxc_config_choice(config, "otype", NAMES, &name));
    encoding->kind = (vxc_encoding_kind)vxc_min(name, VXC_ENCODING_GRID);
    encoding->inputs = inputs;
    encoding->alignment = 1;
    if (name >= COMPOSITE)
        VXC_TRY(read_composite(config, name >= NRC, depth, encoding));
    else if (name >= VXC_ENCODING_GRID)
        VXC_TRY(vxc_grid_read(config, (vxc_grid_type)vxc_max(name - HASH_GRID, VXC_GRID_HASH), encoding));
    else
        VXC_TRY(read_fixed(config, DEFAULT_TERMS[name], encoding));
    VXC_ENSURE(encoding->width <= VXC_MAX_FIELD_WIDTH, VXC_ERR_RANGE,
               "it gives %d channels, and the most is %d", encoding->width, VXC_MAX_FIELD_WIDTH);
    return VXC_OK;
}

// NOLINTEND(misc-no-recursion)

vxc_status vxc_encoding_read(const json_t *config, int32_t inputs, vxc_encoding *encoding) {
    return read_encoding(config, inputs, 0, encoding);
}
