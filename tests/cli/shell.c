#include "cli/shell.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char root[PATH_MAX], tool_path[PATH_MAX];

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static void remove_tree(void *path) { (void)nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }
static void release_json(void *json) { json_decref(json); }
static void release_built_model(void *model) { vxc_model_release(model); }

void enter_folder(void) {
    if (!VXC_TOOLS) skip_test("the tool is not built");
    char self[PATH_MAX] = "";
    ck_assert_int_gt(readlink("/proc/self/exe", self, sizeof self - 1), 0);
    *strrchr(self, '/') = '\0';
    ck_assert_msg(realpath(text("%s/../voxconv", self), tool_path), "there is no %s/../voxconv", self);
    (void)snprintf(root, sizeof root, "%s/voxconv-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    ck_assert_ptr_nonnull(mkdtemp(root));
    defer(remove_tree, root);
    ck_assert_int_eq(mkdir(in_folder(""), 0700), 0);
}

const char *in_folder(const char *name) { return text("%s/work/%s", root, name); }

pid_t shell_start(const char *command) {
    const char *script =
        text("cd \"$1\" || exit 99; VOXCONV=$0; exec </dev/null >../out 2>../err; %s", command);
    const char *arguments[] = {"sh", "-c", script, tool_path, in_folder(""), NULL};
    /* A background job inherits an ignored SIGINT, unlike a command in a terminal. */
    sigset_t defaults;
    sigemptyset(&defaults);
    sigaddset(&defaults, SIGINT);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &defaults);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t child = 0;
    int error = posix_spawn(&child, "/bin/sh", NULL, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    ck_assert_int_eq(error, 0);
    note(NOTE_CASE, "%s", command);
    return child;
}

outcome shell_finish(pid_t child) {
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    outcome o = {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), get_file("../out", NULL),
                 get_file("../err", NULL), NULL};
    o.json = json_loads(o.out, 0, NULL);
    defer(release_json, o.json);
    return o;
}

outcome shell(int expected_code, const char *command) {
    outcome o = shell_finish(shell_start(command));
    ck_assert_msg(o.code == expected_code, "exit code %d, not %d: %.900s", o.code, expected_code, o.err);
    /* Their exit code is one of the tool's. */
    ck_assert_msg(!strstr(o.err, "Sanitizer") && !strstr(o.err, "runtime error"), "%.900s", o.err);
    return o;
}

outcome tool(int expected_code, const char *arguments) {
    return shell(expected_code, text("\"$VOXCONV\" %s", arguments));
}

outcome tool_run(int expected_code, const char *arguments) {
    outcome o = tool(expected_code, text("run --json --device %s %s", fx.gpu ? "cuda" : "cpu", arguments));
    ck_assert_msg(o.json, "stdout is not JSON: %.900s", o.out);
    return o;
}

void put_file(const char *name, const void *bytes, size_t size) {
    FILE *file = fopen(in_folder(name), "wb");
    ck_assert_ptr_nonnull(file);
    bool whole = fwrite(bytes, 1, size, file) == size;
    ck_assert(fclose(file) == 0 && whole);
}

const char *get_file(const char *name, size_t *size) {
    struct stat info;
    ck_assert_msg(stat(in_folder(name), &info) == 0, "there is no %s", name);
    char *bytes = scratch((size_t)info.st_size + 1);
    FILE *file = fopen(in_folder(name), "rb");
    ck_assert_ptr_nonnull(file);
    size_t got = fread(bytes, 1, (size_t)info.st_size, file);
    (void)fclose(file);
    if (size) *size = got;
    return bytes;
}

json_t *member(json_t *json, const char *path) {
    char *rest = (char *)text("%s", path);
    for (const char *key; (key = strsep(&rest, "."));)
        json =
            json_is_array(json) ? json_array_get(json, strtoul(key, NULL, 10)) : json_object_get(json, key);
    ck_assert_msg(json, "the JSON has no %s", path);
    return json;
}

/* The weights are the identity at one offset, and 0 at the others. */
static void add_identity(vxc_model *model, vxc_node node, int volume, int offset) {
    float *values = scratch(sizeof(float) * 9 * (size_t)volume);
    for (int c = 0; c < 3; c++) values[9 * offset + 4 * c] = 1;
    vxc_tensor weights = vxc_tensor_view(values, 3 * volume, 3, VXC_F32);
    node.weights = text("%s.weights", node.name);
    OK(vxc_model_add_tensor(model, node.weights, &weights));
    OK(vxc_model_add_node(model, &node));
}

void put_model(model_kind kind) {
    put_model_of_classes(kind, (const char *const[]){"high", "bright", "plain"});
}

void put_model_of_classes(model_kind kind, const char *const classes[3]) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    grid.upper[0] = 1e6;
    if (kind == SINGLE) grid.precision = VXC_PRECISION_F32;
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    input.grid = &grid;
    input.feature_count = input.class_count = 3;
    input.features = (const char *const[]){"z", "intensity", "one"};
    input.feature_scales = (const double[]){1, 2, 1};
    input.classes = classes;
    vxc_model *model = NULL;
    OK(vxc_model_create(&input, &model));
    defer(release_built_model, model);
    add_identity(model, (vxc_node)VXC_NODE_INIT(VXC_OP_LINEAR, "scores", "input"), 1, 0);
    if (kind == POOLED)
        OK(vxc_model_add_node(model, &(vxc_node)VXC_NODE_INIT(VXC_OP_GLOBAL_POOL, "mean", "scores")));

    vxc_kernel_shape cube = VXC_KERNEL_SHAPE_INIT(3, 1), shift = cube;
    shift.region = VXC_REGION_LIST;
    shift.offset_count = 1;
    shift.offsets = (const int32_t[]){1, 0, 0};
    vxc_node conv = VXC_NODE_INIT(VXC_OP_CONV, "scores", NULL);
    conv.output = VXC_OUTPUT_REACHED;
    conv.shape = kind == SHIFTED ? &shift : &cube;
    for (int i = 0; i < (kind == DILATED ? 7 : kind == SHIFTED); i++) {
        conv.input = conv.name;
        conv.name = text("conv%d", i);
        add_identity(model, conv, kind == SHIFTED ? 1 : 27, kind == SHIFTED ? 0 : 13);
    }
    OK(vxc_model_save(model, in_folder("model")));
}

void put_scan(const char *name, int points) {
    float(*rows)[4] = scratch(sizeof *rows * (size_t)points);
    for (int i = 0; i < points; i++) {
        rows[i][0] = (float)(i % 1000 * 30);
        rows[i][1] = floorf((float)i / 1000) * 30;
        rows[i][2] = i % 3 == 0 ? 5 : 0;
        rows[i][3] = i % 3 == 1 ? 0.75F : 0.25F;
    }
    put_file(name, rows, sizeof *rows * (size_t)points);
}
