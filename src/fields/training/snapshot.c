/* Snapshots. docs/fields.md describes the format. */
#include <stdio.h>
#include <stdlib.h>

#include "fields/training/trainer.h"
#include "io/printable.h"
#include "io/safetensors/safetensors.h"
#include "io/safetensors/safetensors_write.h"

#define METADATA_KEY "voxconv_field"
enum { VERSION = 1, MOST_TENSORS = 1 + VXC_MAX_OPTIMIZER_NODES * VXC_MAX_STATES };

/* Every tensor of a trainer that has elements, with its name in the file. */
typedef struct contents {
    size_t count;
    vxc_named_tensor tensors[MOST_TENSORS];
    char names[MOST_TENSORS][48];
} contents;

static void list_contents(const vxc_optimizer *o, contents *list) {
    list->tensors[0] = (vxc_named_tensor){"parameters", o->weights};
    list->count = 1;
    for (int32_t n = 0; n < o->count; n++)
        for (const vxc_state *s = o->nodes[n].states; s < o->nodes[n].states + VXC_MAX_STATES; s++) {
            if (vxc_is_empty(&s->tensor)) continue;
            char *name = list->names[list->count];
            (void)snprintf(name, sizeof *list->names, "optimizer.%d.%s", n, s->name);
            list->tensors[list->count++] = (vxc_named_tensor){name, s->tensor};
        }
}

static size_t bytes_of(const vxc_tensor *t) {
    return (size_t)(t->rows * t->channels) * vxc_dtype_size(t->dtype);
}

static vxc_status write_from(vxc_trainer *trainer, contents *list, char *host, const char *metadata,
                             const char *path) {
    VXC_REQUIRE_HOST_MEMORY(host && metadata);
    for (vxc_named_tensor *t = list->tensors; t < list->tensors + list->count;
         host += bytes_of(&t++->values)) {
        VXC_TRY(vxc_tensor_download(trainer->ctx, &t->values, host));
        t->values.data = host;
    }
    return vxc_safetensors_write(path, list->tensors, list->count, METADATA_KEY, metadata);
}

static vxc_status save(vxc_trainer *trainer, const char *path) {
    VXC_REQUIRE_ARG(path);
    VXC_TRY(vxc_trainer_check_whole(trainer));
    const vxc_field *field = trainer->field;
    contents list;
    list_contents(&trainer->optimizer, &list);
    size_t bytes = bytes_of(&list.tensors[0].values);
    for (size_t i = 1; i < list.count; i++) bytes += bytes_of(&list.tensors[i].values);
    json_t *description =
        json_pack("{si sI sI ss sI sO}", "version", VERSION, "inputs", (json_int_t)field->info.inputs,
                  "outputs", (json_int_t)field->info.outputs, "dtype", vxc_safetensors_dtype(field->dtype),
                  "steps", (json_int_t)trainer->steps, "config", trainer->config);
    char *metadata = description ? vxc_json_dump(description, 17) : NULL, *host = malloc(bytes);
    vxc_status status = write_from(trainer, &list, host, metadata, path);
    json_decref(description);
    free(metadata);
    free(host);
    return status;
}

vxc_status vxc_trainer_save(vxc_trainer *trainer, const char *path) {
    VXC_RETURN_CALL(trainer, trainer->ctx, save(trainer, path));
}

static vxc_status read_description(vxc_context *ctx, json_t *description, vxc_trainer **trainer) {
    const json_t *version = json_object_get(description, "version");
    VXC_ENSURE(json_integer_value(version) <= VERSION, VXC_ERR_UNSUPPORTED,
               "it is a snapshot of version %lld, and voxconv %s reads up to version %d; upgrade voxconv",
               (long long)json_integer_value(version), vxc_version(), VERSION);
    const json_int_t inputs = json_integer_value(json_object_get(description, "inputs"));
    const json_int_t outputs = json_integer_value(json_object_get(description, "outputs"));
    const json_t *count = json_object_get(description, "steps");
    const json_int_t steps = json_is_integer(count) ? json_integer_value(count) : -1;
    const char *dtype_name = json_string_value(json_object_get(description, "dtype"));
    json_t *config = json_object_get(description, "config");
    VXC_ENSURE(json_integer_value(version) == VERSION && steps >= 0 && steps < INT64_MAX / 2 && dtype_name &&
                   json_is_object(config),
               VXC_ERR_FORMAT, "its metadata lacks a valid version, steps, dtype or config");
    int dtype = VXC_F32;
    while (dtype < VXC_U8 && strcmp(dtype_name, vxc_safetensors_dtype((vxc_dtype)dtype)) != 0) dtype++;
    vxc_status status = vxc_trainer_new(ctx, inputs, outputs, json_incref(config), (vxc_dtype)dtype, trainer);
    if (status == VXC_OK) (*trainer)->steps = steps;
    return status == VXC_OK || status == VXC_ERR_NO_MEMORY ? status
                                                           : vxc_fail(VXC_ERR_FORMAT, "%s", vxc_last_error());
}

/* This comes before any memory is taken, so a small file cannot ask for much. */
static vxc_status check_tensors(const vxc_safetensors *file, const contents *list) {
    for (const vxc_named_tensor *t = list->tensors; t < list->tensors + list->count; t++) {
        const vxc_stored_tensor *stored = vxc_safetensors_find(file, t->name);
        const char *dtype = vxc_safetensors_dtype(t->values.dtype);
        VXC_ENSURE(stored, VXC_ERR_FORMAT, "it lacks the tensor \"%s\"", t->name);
        VXC_ENSURE(strcmp(stored->dtype, dtype) == 0 && (size_t)stored->bytes == bytes_of(&t->values),
                   VXC_ERR_FORMAT,
                   "\"%s\" has %" PRId64 " values of %s, but its config needs %" PRId64 " of %s", t->name,
                   stored->elements, stored->dtype, t->values.rows * t->values.channels, dtype);
    }
    return VXC_OK;
}

static vxc_status read_tensor(vxc_context *ctx, vxc_safetensors *file, const vxc_named_tensor *t) {
    void *host = malloc(bytes_of(&t->values));
    VXC_REQUIRE_HOST_MEMORY(host);
    vxc_status status = vxc_safetensors_read(file, vxc_safetensors_find(file, t->name), host);
    if (status == VXC_OK) status = vxc_tensor_upload(ctx, host, &t->values);
    free(host);
    return status;
}

static vxc_status read_file(vxc_context *ctx, vxc_safetensors *file, vxc_trainer **trainer) {
    const char *metadata = vxc_safetensors_metadata(file, METADATA_KEY);
    VXC_ENSURE(metadata, VXC_ERR_FORMAT,
               "it is no snapshot of a trainer: its metadata lacks \"" METADATA_KEY "\"");
    json_t *description = NULL;
    VXC_TRY(vxc_json_parse("its metadata", metadata, strlen(metadata), &description));
    vxc_status status = read_description(ctx, description, trainer);
    json_decref(description);
    VXC_TRY(status);
    contents list;
    list_contents(&(*trainer)->optimizer, &list);
    VXC_TRY(check_tensors(file, &list));
    VXC_TRY(vxc_trainer_allocate(*trainer));
    list_contents(&(*trainer)->optimizer, &list);
    for (size_t i = 0; i < list.count; i++) VXC_TRY(read_tensor(ctx, file, &list.tensors[i]));
    return vxc_optimizer_round_weights(&(*trainer)->optimizer);
}

static vxc_status load(vxc_context *ctx, const char *path, vxc_trainer **out) {
    VXC_REQUIRE_ARG(path);
    VXC_REQUIRE_ARG(out);
    vxc_safetensors *file = NULL;
    vxc_trainer *trainer = NULL;
    VXC_TRY(vxc_safetensors_open(path, &file));
    vxc_status status = vxc_blame_file(path, read_file(ctx, file, &trainer));
    vxc_safetensors_close(file);
    if (status == VXC_OK)
        *out = trainer;
    else
        vxc_trainer_release(trainer);
    return status;
}

vxc_status vxc_trainer_load(vxc_context *ctx, const char *path, vxc_trainer **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(ctx, ctx, load(ctx, path, out));
}
