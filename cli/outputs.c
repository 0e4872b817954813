#include "outputs.h"

#include <stdlib.h>
#include <string.h>

#include "boxes.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are written as they are in memory");

enum { DROPPED_IN_LABEL_FILE = 0xFFFF };

colour label_colour(int32_t label) {
    static const uint32_t first[] = {0x8FA3BF, 0xF2A541, 0xF0506E, 0xFFF05A, 0x4CC766, 0x3D9BFF, 0xB57BFF,
                                     0x35DCD0, 0xFF9ED2, 0xB0764A, 0xC4F08C, 0xFFFFFF, 0xD63AD6, 0x1F8F7F,
                                     0xFF6A1F, 0x9ADCFF, 0x9C9C2E, 0x5F5FE8, 0xFFD9B0, 0xB02F3C};
    uint32_t rgb = 0x505050;
    if (label >= 0)
        rgb = label < COUNT(first) ? first[label] : (((uint32_t)label * 0x9E3779B1U) >> 8) | 0x404040;
    return (colour){{(uint8_t)(rgb >> 16), (uint8_t)(rgb >> 8), (uint8_t)rgb}};
}

/* A header is ASCII, so the name is escaped as in a JSON string, which can be undone. */
static vxc_status write_class(FILE *file, int32_t label, const char *name) {
    json_t *text = text_json(name);
    char *quoted = json_dumps(text, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(text);
    REQUIRE_MEMORY(quoted);
    fprintf(file, "comment label %d %.*s\n", label, (int)strlen(quoted) - 2, quoted + 1);
    free(quoted);
    return VXC_OK;
}

static vxc_status write_ply_header(FILE *file, const labelled_cloud *c, int64_t points) {
    fputs("ply\nformat binary_little_endian 1.0\ncomment made by voxconv; label -1 is a dropped point\n",
          file);
    for (int32_t label = 0; label < c->runner->input.class_count; label++)
        TRY(write_class(file, label, runner_class(c->runner, label)));
    fprintf(file, "element vertex %" PRId64 "\n", points);
    fputs("property double x\nproperty double y\nproperty double z\n"
          "property uchar red\nproperty uchar green\nproperty uchar blue\nproperty int label\n",
          file);
    for (int64_t i = 0; c->features && i < c->result->channels; i++)
        fprintf(file, "property float feature_%" PRId64 "\n", i);
    fputs("end_header\n", file);
    return VXC_OK;
}

static void write_ply(FILE *file, const labelled_cloud *c) {
    const result *res = c->result;
    vxc_tensor positions = c->positions;
    for (int64_t i = 0; i < positions.rows && !ferror(file); i++) {
        fwrite((const double *)positions.data + 3 * i, sizeof(double), 3, file);
        colour shade = label_colour(res->labels[i]);
        fwrite(shade.rgb, 1, 3, file);
        fwrite(&res->labels[i], sizeof(int32_t), 1, file);
        if (c->features)
            fwrite(res->values + (res->per_cloud ? 0 : i) * res->channels, sizeof(float),
                   (size_t)res->channels, file);
    }
}

static void write_npy_header(FILE *file, const labelled_cloud *c, int64_t rows) {
    enum { PREFIX = 10, DICTIONARY = 128 - PREFIX }; /* the data must start at a multiple of 64 */
    const result *res = c->result;
    char channels[24] = "", dictionary[DICTIONARY];
    if (c->features) snprintf(channels, sizeof channels, " %" PRId64, res->channels);
    snprintf(dictionary, sizeof dictionary,
             "{'descr': '<%c4', 'fortran_order': False, 'shape': (%" PRId64 ",%s), }",
             c->features ? 'f' : 'i', rows, channels);
    fprintf(file, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, DICTIONARY, 0, DICTIONARY - 1, dictionary);
}

static void write_npy(FILE *file, const labelled_cloud *c) {
    const result *res = c->result;
    if (!res->rows) return;
    if (c->features)
        fwrite(res->values, sizeof(float), (size_t)(res->rows * res->channels), file);
    else
        fwrite(res->row_labels, sizeof(int32_t), (size_t)res->rows, file);
}

/* SemanticKITTI's: the class in the low 16 bits of a word, and in the high 16 the instance, here 0. */
static vxc_status write_label(FILE *file, const labelled_cloud *c) {
    REQUIRE(c->result->channels <= DROPPED_IN_LABEL_FILE, "a .label file cannot hold %" PRId64 " classes",
            c->result->channels);
    for (int64_t i = 0, points = c->positions.rows; i < points; i++) {
        uint32_t word =
            c->result->labels[i] == DROPPED ? DROPPED_IN_LABEL_FILE : (uint32_t)c->result->labels[i];
        fwrite(&word, sizeof word, 1, file);
    }
    return VXC_OK;
}

/* A box to a line. */
static vxc_status write_json(FILE *file, const labelled_cloud *c) {
    json_t *boxes = boxes_json(c->result, &c->runner->input);
    const bool whole = (int64_t)json_array_size(boxes) == c->result->rows;
    fputs("{\"boxes\": [", file);
    for (size_t i = 0; i < json_array_size(boxes); i++) {
        fputs(i ? ",\n  " : "\n  ", file);
        json_dumpf(json_array_get(boxes, i), file, JSON_REAL_PRECISION(12));
    }
    fputs("\n]}\n", file);
    json_decref(boxes);
    REQUIRE_MEMORY(whole);
    return VXC_OK;
}

static vxc_status write_las(const output *out, const labelled_cloud *c) {
    const result *res = c->result;
    int32_t *classes = calloc((size_t)res->labelled + 1, sizeof *classes);
    REQUIRE_MEMORY(classes);
    for (int64_t i = 0; i < res->labelled; i++)
        classes[i] = res->labels[i] == DROPPED ? -1 : c->runner->codes[res->labels[i]];
    const vxc_status status = vxc_las_write(out->las, c->records, res->labelled, classes, res->confidence);
    free(classes);
    return status;
}

static vxc_status blame_file(const output *out, vxc_status status) {
    return status == VXC_OK ? status : FAIL(status, "cannot write %s: %s", out->file.path, last_failure());
}

vxc_status output_open(const destination *to, const char *temporary, const source *from,
                       const labelled_cloud *first, int64_t rows, output *out) {
    out->format = to->format;
    out->las = NULL;
    TRY(whole_file_open(to->data, temporary, &out->file));
    const int32_t flags = las_flags(first->runner, to->format);
    vxc_status status = VXC_OK;
    if (to->format == OUTPUT_PLY) status = write_ply_header(out->file.stream, first, rows);
    if (to->format == OUTPUT_NPY)
        write_npy_header(out->file.stream, first, first->result->per_cloud ? first->result->rows : rows);
    if (is_las(to->format))
        status = blame_file(out, vxc_las_writer_create(from->las, out->file.temporary, flags, &out->las));
    return status == VXC_OK ? status : output_close(out, status);
}

vxc_status output_add(output *out, const labelled_cloud *part) {
    FILE *file = out->file.stream;
    switch (out->format) {
    case OUTPUT_PLY: write_ply(file, part); break;
    case OUTPUT_NPY: write_npy(file, part); break;
    case OUTPUT_LABEL: TRY(write_label(file, part)); break;
    case OUTPUT_JSON: TRY(write_json(file, part)); break;
    default: return blame_file(out, write_las(out, part));
    }
    return ferror(file) ? VXC_ERR_IO : VXC_OK; /* Closing it names the cause. */
}

vxc_status output_close(output *out, vxc_status status) {
    if (out->las && status == VXC_OK) status = blame_file(out, vxc_las_writer_finish(out->las));
    vxc_las_writer_release(out->las);
    return whole_file_close(&out->file, status);
}
