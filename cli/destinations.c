#include "destinations.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "canvas.h"

bool is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The length of a path without its last extension. A leading dot starts none. */
static int stem_length(const char *path) {
    const char *name = base_name(path), *dot = strrchr(name, '.');
    return (int)(dot && dot != name ? (size_t)(dot - path) : strlen(path));
}

static bool is_named_copc(const char *path) {
    const int length = stem_length(path) - (int)strlen(".copc");
    return length > 0 && strncasecmp(path + length, ".copc", strlen(".copc")) == 0;
}

/* `path`, inside `folder` unless that is NULL, with another extension. LAZ that we write is no COPC. */
static char *renamed(const char *folder, const char *path, const char *extension) {
    const char *prefix = folder ? folder : "", *slash = folder && *base_name(folder) ? "/" : "";
    size_t size = strlen(prefix) + strlen(path) + strlen(extension) + 3;
    char *name = malloc(size);
    const int dropped = strcmp(extension, "laz") == 0 && is_named_copc(path) ? (int)strlen(".copc") : 0;
    if (name)
        snprintf(name, size, "%s%s%.*s.%s", prefix, slash, stem_length(path) - dropped, path, extension);
    return name;
}

/* The name alone tells a file from a folder, so a pattern that matches one cloud acts like one that matches
 * many. */
static vxc_status classify_output(const options *o, destinations *d) {
    REQUIRE(o->output || (o->format == OUTPUT_FORMATS && !o->features), "%s needs -o",
            o->features ? "--features" : "--output-format");
    if (!o->output) return VXC_OK;
    if (is_folder(o->output) || !o->output[stem_length(o->output)]) {
        d->folder = o->output;
        return VXC_OK;
    }
    int format = 0;
    while (format < OUTPUT_FORMATS && !has_extension(o->output, output_format_names[format])) format++;
    REQUIRE(format < OUTPUT_FORMATS,
            "-o %s is not a .ply, .npy, .label, .json, .las or .laz file; for a folder, end it with /",
            o->output);
    REQUIRE(format != OUTPUT_LAZ || !is_named_copc(o->output),
            "-o %s would be plain LAZ, since COPC is not written; leave .copc out of the name", o->output);
    REQUIRE(d->count == 1, "-o %s is one file, but there are %d clouds; give a folder", o->output, d->count);
    REQUIRE(o->format == OUTPUT_FORMATS || (int)o->format == format, "-o %s contradicts --output-format %s",
            o->output, output_format_names[o->format]);
    d->format = (output_format)format;
    return VXC_OK;
}

static vxc_status name_files(const options *o, const destinations *d, const char *cloud, destination *out) {
    out->format = d->format != OUTPUT_FORMATS   ? d->format
                  : has_extension(cloud, "laz") ? OUTPUT_LAZ
                                                : OUTPUT_LAS;
    if (o->output) {
        out->data = d->folder ? renamed(d->folder, base_name(cloud), output_format_names[out->format])
                              : strdup(o->output);
        REQUIRE_MEMORY(out->data);
    }
    if (o->png) {
        out->picture = o->png_path ? strdup(o->png_path)
                                   : renamed(NULL, out->data ? out->data : base_name(cloud), "png");
        REQUIRE_MEMORY(out->picture);
    }
    return VXC_OK;
}

enum { KEY_SIZE = 48 };

/* Names an existing file however it is reached, by links too. False if there is none. */
static bool identify(const char *path, char key[KEY_SIZE]) {
    struct stat info;
    return stat(path, &info) == 0 &&
           snprintf(key, KEY_SIZE, "%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino) > 0;
}

bool is_same_file(const char *one, const char *other) {
    char keys[2][KEY_SIZE];
    return identify(one, keys[0]) && identify(other, keys[1]) && strcmp(keys[0], keys[1]) == 0;
}

/* The JSON objects serve as hash tables: of the inputs by identity, and of the clouds by output name. */
static vxc_status claim(const char *path, const char *cloud, json_t *inputs, json_t *claimed) {
    if (!path) return VXC_OK;
    char key[KEY_SIZE];
    const char *input = identify(path, key) ? json_string_value(json_object_get(inputs, key)) : NULL;
    REQUIRE(!input, "writing %s would overwrite the input %s; choose another output", path, input);
    const char *rival = json_string_value(json_object_get(claimed, path));
    REQUIRE(!rival, "%s and %s would both be written to %s; run them separately, with different outputs",
            rival, cloud, path);
    REQUIRE_MEMORY(json_object_set_new_nocheck(claimed, path, json_string_nocheck(cloud)) == 0);
    return VXC_OK;
}

/* In the cloud's own folder, a file with the name that we made up may well be an original. */
static vxc_status spare_namesake(const destinations *d, const char *cloud, const destination *to) {
    if (!d->folder) return VXC_OK;
    char *namesake = renamed(NULL, cloud, output_format_names[to->format]);
    REQUIRE_MEMORY(namesake);
    const bool same = is_same_file(to->data, namesake);
    free(namesake);
    REQUIRE(!same, "%s exists beside %s; to replace it, give -o that file's name", to->data, cloud);
    return VXC_OK;
}

/* A camera's photograph often has the name of its scan. */
static vxc_status spare_photograph(const options *o, const char *path) {
    char key[KEY_SIZE];
    REQUIRE(!path || o->png_path || !identify(path, key) || canvas_wrote(path),
            "%s exists and is not a picture that voxconv drew; give --png another name, or that one to "
            "replace it",
            path);
    return VXC_OK;
}

static vxc_status name_all(const options *o, destinations *d, json_t *inputs, json_t *claimed) {
    char key[KEY_SIZE];
    for (int i = 0; i < o->file_count; i++)
        if (identify(o->files[i], key))
            REQUIRE_MEMORY(json_object_set_new(inputs, key, json_string_nocheck(o->files[i])) == 0);
    for (int i = 0; i < d->count; i++) {
        const char *cloud = o->files[i + 1];
        TRY(name_files(o, d, cloud, &d->of_cloud[i]));
        TRY(claim(d->of_cloud[i].data, cloud, inputs, claimed));
        TRY(claim(d->of_cloud[i].picture, cloud, inputs, claimed));
        TRY(spare_namesake(d, cloud, &d->of_cloud[i]));
        TRY(spare_photograph(o, d->of_cloud[i].picture));
    }
    return VXC_OK;
}

vxc_status destinations_choose(const options *o, output_format usual, destinations *out) {
    *out =
        (destinations){.format = o->format == OUTPUT_FORMATS ? usual : o->format, .count = o->file_count - 1};
    REQUIRE(!o->png || canvas_has_png,
            "the Python package draws no --png; the tool that `make install` gives does");
    TRY(classify_output(o, out));
    const bool to_las = o->output && (is_las(out->format) || out->format == OUTPUT_FORMATS);
    REQUIRE(!o->features || (out->format != OUTPUT_LABEL && !to_las),
            "a .%s file cannot hold --features; use .npy or .ply", to_las ? "las or .laz" : "label");
    REQUIRE(to_las || !(o->confidence || o->class_codes), "%s needs a .las or .laz output",
            o->confidence ? "--confidence" : "--class-codes");
    out->of_cloud = calloc((size_t)out->count, sizeof *out->of_cloud);
    REQUIRE_MEMORY(out->of_cloud);
    json_t *inputs = json_object(), *claimed = json_object();
    vxc_status status = name_all(o, out, inputs, claimed);
    json_decref(inputs);
    json_decref(claimed);
    return status;
}

vxc_status destinations_prepare(const destinations *d) {
    if (!d->folder) return VXC_OK;
    char *path = strdup(d->folder);
    REQUIRE_MEMORY(path);
    int error = 0;
    for (size_t end = 1, length = strlen(path); end <= length && !error; end++) {
        if (path[end] != '/' && path[end] != '\0') continue;
        path[end] = '\0';
        if (mkdir(path, 0777) != 0) error = errno == EEXIST ? ENOTDIR : errno;
        if (is_folder(path)) error = 0;
        path[end] = d->folder[end];
    }
    free(path);
    return error ? FAIL(VXC_ERR_IO, "cannot create the folder %s: %s", d->folder, strerror(error)) : VXC_OK;
}

void destinations_free(destinations *d) {
    for (int i = 0; d->of_cloud && i < d->count; i++) {
        free(d->of_cloud[i].data);
        free(d->of_cloud[i].picture);
    }
    free(d->of_cloud);
}
