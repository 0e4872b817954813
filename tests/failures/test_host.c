/* The calls that take host memory only, with each allocation refused in turn. */
#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "failures/fsync.h"
#include "failures/host_memory.h"
#include "failures/sweep.h"
#include "io/cloud_files.h"
#include "io/json.h"
#include "support/model_files.h"

static void make_contexts(const void *unused) {
    (void)unused;
    enum { ARENA_BYTES = 4096 };
    char *buffer = scratch(ARENA_BYTES + 1);
    vxc_allocator *allocators = scratch(3 * sizeof *allocators);
    for (int i = 0; i < 3; i++) {
        allocators[i] = (vxc_allocator)VXC_ALLOCATOR_INIT;
        OWN(&allocators[i]);
    }
    ATTEMPT_MAKING(allocators[0].user, vxc_allocator_host, &allocators[0]);
    ATTEMPT_MAKING(allocators[1].user, vxc_allocator_arena, VXC_DEVICE_CPU, buffer + 1, ARENA_BYTES,
                   &allocators[1]);
    ATTEMPT_MAKING(allocators[2].user, vxc_allocator_counting, &allocators[1], SIZE_MAX, &allocators[2]);
    for (int own = 0; own < 2; own++) {
        vxc_context_options options = {sizeof options, VXC_DEVICE_CPU, 1, NULL, own ? &allocators[2] : NULL};
        vxc_context *ctx = NULL;
        vxc_tensor tensor;
        ATTEMPT_MAKING(ctx, vxc_context_create, &options, &ctx);
        OWN(ctx);
        /* Three of these fill the arena, so a failure may lose none of it. */
        for (int i = 0; i < 3; i++)
            ATTEMPT_MAKING(tensor.data, vxc_tensor_alloc, ctx, 1280, 1, VXC_U8, &tensor);
    }
    ck_assert_uint_eq(usage_of(&allocators[2]).live_bytes, 3 * 1280);
}

TEST(contexts_and_allocators, ON_CPU) { ck_assert_int_gt(sweep(HOST_ALLOCATIONS, make_contexts, NULL), 15); }

/* Models. */

typedef struct saved_model {
    const vxc_model *model;
    const char *path, *spare_path;
} saved_model;

static const char *contents_of(const char *path, size_t *size) {
    enum { MOST_BYTES = 1 << 14 };
    char *bytes = scratch(MOST_BYTES);
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "cannot open %s", path);
    *size = fread(bytes, 1, MOST_BYTES, file);
    (void)fclose(file);
    ck_assert_uint_lt(*size, MOST_BYTES);
    return bytes;
}

static void assert_spare_is_the_same(const saved_model *saved) {
    size_t size = 0, expected_size = 0;
    const char *bytes = contents_of(saved->spare_path, &size);
    const char *expected = contents_of(saved->path, &expected_size);
    ck_assert_msg(size == expected_size && memcmp(bytes, expected, size) == 0, "the file differs");
    ck_assert_int_eq(remove(saved->spare_path), 0);
}

static void assert_is_the_model(const saved_model *saved, const vxc_model *model) {
    OK(vxc_model_save(model, saved->spare_path));
    assert_spare_is_the_same(saved);
}

static void build_model(const void *argument) {
    static const char *const tensors[] = {"cross", "vector", "cube", "pair", "head", "head.bias"};
    const saved_model *saved = argument;
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    OK(vxc_model_get_input(saved->model, &input));
    vxc_model *model = NULL;
    ATTEMPT_MAKING(model, vxc_model_create, &input, &model);
    defer(release_model, model);
    for (int i = 0; i < COUNT(tensors); i++) {
        vxc_tensor values;
        OK(vxc_model_get_tensor(saved->model, tensors[i], &values));
        ATTEMPT(vxc_model_add_tensor, model, tensors[i], &values);
    }
    for (int64_t i = 0; i < vxc_model_node_count(saved->model); i++) {
        vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
        OK(vxc_model_get_node(saved->model, i, &node));
        ATTEMPT(vxc_model_add_node, model, &node);
    }
    assert_is_the_model(saved, model);
}

static void assert_nothing_beside(const char *path) {
    DIR *folder = opendir(text("%.*s", (int)(strrchr(path, '/') - path), path));
    ck_assert_ptr_nonnull(folder);
    int entries = 0;
    while (readdir(folder)) entries++;
    (void)closedir(folder);
    ck_assert_msg(entries == 2, "a file is left"); /* . and .. */
}

static void save_again(const void *argument) {
    const saved_model *saved = argument;
    ATTEMPT_OR(assert_nothing_beside(saved->spare_path), vxc_model_save, saved->model, saved->spare_path);
    assert_spare_is_the_same(saved);
}

static void load_again(const void *argument) {
    const saved_model *saved = argument;
    vxc_model *model = NULL;
    ATTEMPT_MAKING(model, vxc_model_load, saved->path, &model);
    defer(release_model, model);
    assert_is_the_model(saved, model);
}

/* In this file `malloc` names the one that fails, so it cannot stand for Jansson's default. */
static json_malloc_t earlier_malloc;
static json_free_t earlier_free;

static void restore_jansson(void *unused) {
    (void)unused;
    json_set_alloc_funcs(earlier_malloc, earlier_free);
}

static void give_jansson(json_malloc_t allocate, json_free_t release) {
    json_get_alloc_funcs(&earlier_malloc, &earlier_free);
    json_set_alloc_funcs(allocate, release);
    defer(restore_jansson, NULL);
}

/* Jansson's requests fail too, but not in a load: its parser cannot survive that, and is given room first. */
static const struct {
    const char *name;
    void (*scenario)(const void *);
    json_malloc_t jansson_malloc;
} model_calls[] = {
    {"build", build_model, malloc}, {"save", save_again, malloc}, {"load", load_again, unfailing_malloc}};

TEST_TABLE(models, ON_CPU, model_calls) {
    give_jansson(model_calls[item].jansson_malloc, free);
    skip_fsync();
    saved_model saved = {sample_model(), NULL, model_path()};
    saved.path = save_model(saved.model);
    ck_assert_int_gt(sweep(HOST_ALLOCATIONS, model_calls[item].scenario, &saved), 50);
}

static size_t json_bytes, most_json_bytes;

enum { BLOCK_HEADER = 16 }; /* a generous share of the C library's books */

static void *measured_malloc(size_t size) {
    void *block = malloc(size);
    json_bytes += malloc_usable_size(block) + BLOCK_HEADER;
    if (json_bytes > most_json_bytes) most_json_bytes = json_bytes;
    return block;
}

static void measured_free(void *block) {
    json_bytes -= malloc_usable_size(block) + BLOCK_HEADER;
    free(block);
}

static const struct {
    const char *name, *start, *repeated, *end;
} greedy_texts[] = {{"objects", "[", "{},", "0]"},      {"nested_objects", "[", "{\"\":{\"\":0}},", "0]"},
                    {"lists", "[", "[[0]],", "0]"},     {"strings", "[", "\"\",", "0]"},
                    {"long_string", "[\"", "a", "\"]"}, {"long_key", "{\"", "a", "\":0}"}};

TEST_TABLE(the_parser_keeps_to_its_room, ON_CPU, greedy_texts) {
    enum { REPEATS = 4097 }; /* buffers have just doubled */
    draft *json = new_draft("");
    put_text(json, "%s", greedy_texts[item].start);
    for (int i = 0; i < REPEATS; i++) put_text(json, "%s", greedy_texts[item].repeated);
    put_text(json, "%s", greedy_texts[item].end);
    give_jansson(measured_malloc, measured_free);
    json_bytes = most_json_bytes = 0;
    json_t *parsed = NULL;
    OK(vxc_json_parse("the text", json->bytes, json->size, &parsed));
    json_decref(parsed);
    ck_assert_uint_gt(most_json_bytes, json->size);
    ck_assert_uint_le(most_json_bytes, vxc_json_room(json->bytes, json->size));
}

/* Clouds. Each has the points (1, 2, 3) and (4, 5, 6). */

static void put_floats(draft *file, bool by_axis) {
    for (int i = 0; i < 6; i++) put(file, "f4", 1 + (by_axis ? i % 2 * 3 + i / 2 : i));
}

static void write_raw(draft *file) {
    for (int i = 0; i < 8; i++) put(file, "f4", i % 4 == 3 ? 0.5 : 1 + i - (i > 3));
}

static void write_text(draft *file) { put_text(file, "x,y,z,label\n1,2,3,7\n4,5,6,8\n"); }

static void write_utf16(draft *file) {
    put(file, "u2", 0xFEFF);
    for (const char *c = "1 2 3\n4 5 6\n"; *c; c++) put(file, "u2", *c);
}

static void write_ply(draft *file) {
    put_text(file, "ply\nformat binary_little_endian 1.0\nelement vertex 2\nproperty float x\n"
                   "property float y\nproperty float z\nend_header\n");
    put_floats(file, false);
}

static void write_compressed_pcd(draft *file) {
    put_text(file, "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 2\nHEIGHT 1\n"
                   "POINTS 2\nDATA binary_compressed\n");
    put(file, "u4", 25);
    put(file, "u4", 24);
    put(file, "u1", 23); /* one literal run */
    put_floats(file, true);
}

static void write_fortran_npy(draft *file) {
    const char *header = "{'descr': '<f4', 'fortran_order': True, 'shape': (1, 2, 3), }\n";
    put_text(file, "\x93NUMPY");
    put(file, "u2", 1);
    put(file, "u2", (double)strlen(header));
    put_text(file, "%s", header);
    put_floats(file, true);
}

static void write_las(draft *file) {
    enum { HEADER_BYTES = 227, RECORD_BYTES = 20 };
    put_text(file, "LASF");
    file->size = HEADER_BYTES + 2 * RECORD_BYTES;
    put_at(file, 24, "u2", 1 | 2 << 8); /* the version */
    put_at(file, 94, "u2", HEADER_BYTES);
    put_at(file, 96, "u4", HEADER_BYTES);
    put_at(file, 105, "u2", RECORD_BYTES);
    put_at(file, 107, "u4", 2);
    for (size_t axis = 0; axis < 3; axis++) put_at(file, 131 + 8 * axis, "f8", 1); /* the scales */
    for (size_t i = 0; i < 6; i++)
        put_at(file, HEADER_BYTES + i / 3 * RECORD_BYTES + i % 3 * 4, "i4", 1 + (double)i);
}

static const struct {
    const char *name;
    void (*write)(draft *file);
} clouds[] = {{"cloud.bin", write_raw}, {"cloud.csv", write_text},           {"utf16.xyz", write_utf16},
              {"cloud.ply", write_ply}, {"cloud.pcd", write_compressed_pcd}, {"cloud.npy", write_fortran_npy},
              {"cloud.las", write_las}};

static void release_cloud_read(void *cloud) { vxc_cloud_release(cloud); }

/* The message names the file in place of the call. */
static void read_again(const void *path) {
    vxc_cloud *cloud = NULL;
    for (begin_attempt(); !end_attempt(path, vxc_cloud_read(path, NULL, &cloud)); begin_attempt())
        ck_assert_ptr_null(cloud);
    defer(release_cloud_read, cloud);
    ASSERT_FIELD(cloud, "x", 1, 4);
    ASSERT_FIELD(cloud, "y", 2, 5);
    ASSERT_FIELD(cloud, "z", 3, 6);
}

TEST_TABLE(clouds, ON_CPU, clouds) {
    draft *file = new_draft(clouds[item].name);
    clouds[item].write(file);
    ck_assert_int_gt(sweep(HOST_ALLOCATIONS, read_again, save(file)), 8);
}
