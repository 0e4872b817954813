/* Writes the seed corpus into the current folder, which has a folder for each target. It runs the tests of
 * the cloud readers, and keeps the files that they read; the linker sends those calls here. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <voxconv/runtime.h>

#include "io/safetensors/safetensors_write.h"
#include "support/harness.h"

enum { MAX_SEED = 4096 };

static const test_definition *tests[256], *current;
static int test_count;

void register_test(const test_definition *test) {
    if (test_count == COUNT(tests)) abort();
    tests[test_count++] = test;
}

void skip_test(const char *reason) { ck_abort_msg("a test that writes seeds was skipped: %s", reason); }

/* The suite io/cloud is mostly about raw files. */
static void keep(const char *path) {
    static int kept;
    static char previous[512];
    /* One file is read again for each byte that a test damages in it. A descriptor's path says nothing. */
    if (strcmp(path, previous) == 0 && strncmp(path, "/proc/", 6) != 0) return;
    (void)snprintf(previous, sizeof previous, "%s", path);
    const char *suite = strrchr(current->file, '_') + 1;
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode)) return;
    FILE *from = fopen(path, "rb"),
         *to = fopen(strcmp(suite, "cloud.c") == 0 ? text("raw/%d", kept)
                                                   : text("%.*s/%d", (int)strcspn(suite, "."), suite, kept),
                     "wb");
    kept++;
    ck_assert(from && to);
    char bytes[MAX_SEED];
    size_t size = fread(bytes, 1, sizeof bytes, from);
    ck_assert(fwrite(bytes, 1, size, to) == size && fclose(to) == 0 && fclose(from) == 0);
}

vxc_status __real_vxc_cloud_read(const char *path, const vxc_cloud_options *options, vxc_cloud **out);
vxc_status __wrap_vxc_cloud_read(const char *path, const vxc_cloud_options *options, vxc_cloud **out);
vxc_status __wrap_vxc_cloud_read(const char *path, const vxc_cloud_options *options, vxc_cloud **out) {
    if (path) keep(path);
    return __real_vxc_cloud_read(path, options, out);
}

START_TEST(clouds) {
    current = tests[_i];
    for (int item = 0; item < current->count(); item++) {
        current->body(item);
        unwind(0);
    }
}
END_TEST

/* Small ones, whose every key gets its turn. The files in tests/net/ are the large seeds. */
START_TEST(models) {
    static const char *const nodes[] = {
        "\"op\":\"conv\",\"weights\":\"w\",\"kernel\":{\"size\":1}",
        "\"op\":\"pool\",\"reduction\":\"max\",\"kernel\":{\"size\":2,\"stride\":2,\"dilation\":1}",
        "\"op\":\"conv\",\"weights\":\"w\",\"kernel\":{\"size\":1}},"
        "{\"name\":\"b\",\"input\":\"a\",\"op\":\"batch_norm\",\"mean\":\"w\",\"variance\":\"w\"},"
        "{\"name\":\"c\",\"input\":\"b\",\"op\":\"combine\",\"other\":\"input\",\"combination\":\"add\"},"
        "{\"name\":\"d\",\"input\":\"c\",\"op\":\"activation\",\"activation\":\"relu\"",
        "\"op\":\"prune\",\"other\":\"input\",\"k\":2},"
        "{\"name\":\"b\",\"input\":\"a\",\"op\":\"slice\"},"
        "{\"name\":\"c\",\"input\":\"b\",\"op\":\"elementwise\",\"function\":\"power\",\"constant\":\"w\"},"
        "{\"name\":\"d\",\"input\":\"c\",\"op\":\"splat\"}],\"outputs\":["
        "{\"name\":\"o\",\"node\":\"d\",\"rows\":\"dense\",\"extent\":9,\"origin\":-4},"
        "{\"name\":\"p\",\"node\":\"a\",\"rows\":\"voxels\""};
    const vxc_named_tensor weights = {"w", vxc_tensor_view((float[]){0.5F}, 1, 1, VXC_F32)};
    for (int i = 0; i < COUNT(nodes); i++) {
        const char *path = text("model/%d", i),
                   *graph = text(
                       "{\"version\":%d,\"input\":{\"dims\":3,\"grid\":{\"size\":1.0},\"features\":[\"z\"]},"
                       "\"nodes\":[{\"name\":\"a\",\"input\":\"input\",%s}]}",
                       i < 3 ? 1 : 2, nodes[i]);
        OK(vxc_safetensors_write(path, &weights, 1, "voxconv.model", graph));
        vxc_model *model = NULL;
        OK(vxc_model_load(path, &model));
        vxc_model_release(model);
    }
    const vxc_named_tensor pair[] = {weights, {"bytes", vxc_tensor_view((uint8_t[]){1, 2, 3}, 3, 1, VXC_U8)}};
    OK(vxc_safetensors_write("safetensors/0", pair, COUNT(pair), "format", "pt"));
    unwind(0);
}
END_TEST

int main(void) {
    TCase *group = tcase_create("seeds");
    tcase_add_loop_test(group, clouds, 0, test_count);
    tcase_add_test(group, models);
    Suite *suite = suite_create("seeds");
    suite_add_tcase(suite, group);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK);
    srunner_run_all(runner, CK_NORMAL);
    int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
