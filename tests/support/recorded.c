#include "support/recorded.h"

#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *test_data(const char *relative) {
    const char *folder = getenv("VOXCONV_TEST_DATA");
    if (!folder || !folder[0]) skip_test("VOXCONV_TEST_DATA does not name a folder of real files");
    return text("%s/%s", folder, relative);
}

const char *reference_file(const char *relative) {
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) abort();
    return text("%s/reference/%s", dirname(program), relative);
}

/* Read once, and kept until the program ends. */
static struct {
    bool loaded;
    glob_t files;
    char **ops;  /* NULL for a file that does not tell */
    bool *named; /* recorded_name() has given the file's name */
} catalogue;

static void load_catalogue(void) {
    catalogue.loaded = true;
    if (glob(reference_file("minkowski/*.safetensors"), 0, NULL, &catalogue.files)) return;
    catalogue.ops = calloc(catalogue.files.gl_pathc, sizeof *catalogue.ops);
    catalogue.named = calloc(catalogue.files.gl_pathc, sizeof *catalogue.named);
    if (!catalogue.ops || !catalogue.named) abort();
    for (size_t i = 0; i < catalogue.files.gl_pathc; i++) {
        vxc_safetensors *file = NULL;
        if (vxc_safetensors_open(catalogue.files.gl_pathv[i], &file) != VXC_OK) continue;
        const char *op = vxc_safetensors_metadata(file, "op");
        if (op) catalogue.ops[i] = strdup(op);
        vxc_safetensors_close(file);
    }
}

/* A damaged file belongs to every op, so that it fails a test instead of going missing. */
static const char *path_of(const char *op, int item) {
    if (!catalogue.loaded) load_catalogue();
    for (size_t i = 0; i < catalogue.files.gl_pathc; i++)
        if ((!catalogue.ops[i] || strcmp(catalogue.ops[i], op) == 0) && item-- == 0)
            return catalogue.files.gl_pathv[i];
    return NULL;
}

int recorded_count(const char *op) {
    int count = 1;
    while (path_of(op, count)) count++;
    return count;
}

static const char *name_of(const char *path) {
    const char *name = strrchr(path, '/') + 1;
    return text("%.*s", (int)(strrchr(name, '.') - name), name);
}

const char *recorded_name(const char *op, int item) {
    const char *path = path_of(op, item);
    for (size_t i = 0; i < catalogue.files.gl_pathc; i++)
        catalogue.named[i] |= catalogue.files.gl_pathv[i] == path;
    return path ? name_of(path) : NULL;
}

const char *unclaimed_cases(const char *except_op) {
    const char *folder = reference_file("minkowski"), *list = "";
    label_every_test();
    ck_assert_msg(catalogue.files.gl_pathc > 0, "%s has no cases", folder);
    for (size_t i = 0; i < catalogue.files.gl_pathc; i++) {
        if (catalogue.named[i] || (catalogue.ops[i] && strcmp(catalogue.ops[i], except_op) == 0)) continue;
        list = text("%s %s", list, name_of(catalogue.files.gl_pathv[i]));
    }
    return list;
}

void close_safetensors(void *file) { vxc_safetensors_close(file); }

vxc_safetensors *open_recorded(const char *op, int item) {
    const char *folder = reference_file("minkowski"), *path = path_of(op, item);
    ck_assert_msg(path, "%s has no case of %s", folder, op);
    vxc_safetensors *file = NULL;
    OK(vxc_safetensors_open(path, &file));
    defer(close_safetensors, file);
    ck_assert_str_eq(recorded_text(file, "op"), op);
    return file;
}

matrix recorded_matrix(vxc_safetensors *file, const char *name) {
    const vxc_stored_tensor *tensor = vxc_safetensors_find(file, name);
    ck_assert_msg(tensor, "the case has no tensor %s", name);
    vxc_dtype dtype = VXC_F32;
    while (dtype < VXC_U8 && strcasecmp(dtype_name(dtype), tensor->dtype) != 0) dtype++;
    ck_assert_msg(strcasecmp(dtype_name(dtype), tensor->dtype) == 0, "%s is %s", name, tensor->dtype);
    char *bytes = scratch((size_t)tensor->bytes);
    OK(vxc_safetensors_read(file, tensor, bytes));

    int64_t rows = 1;
    for (size_t axis = 0; axis + 1 < tensor->rank; axis++) rows *= tensor->shape[axis];
    matrix m = zeros(rows, tensor->rank ? tensor->shape[tensor->rank - 1] : 1);
    for (int64_t i = 0; i < tensor->elements; i++)
        m.values[i] = decode(bytes + (size_t)i * vxc_dtype_size(dtype), dtype);
    return m;
}

const char *recorded_text(const vxc_safetensors *file, const char *key) {
    const char *value = vxc_safetensors_metadata(file, key);
    ck_assert_msg(value, "the case has no metadata %s", key);
    return value;
}

static int32_t recorded_number(const vxc_safetensors *file, const char *key) {
    return (int32_t)strtol(recorded_text(file, key), NULL, 10);
}

void recorded_axes(const vxc_safetensors *file, const char *key, int32_t *values) {
    const char *at = recorded_text(file, key);
    int dims = recorded_number(file, "D");
    ck_assert_int_le(dims, VXC_MAX_DIMS);
    for (int axis = 0; axis < dims; axis++) {
        char *end = NULL;
        values[axis] = (int32_t)strtol(at, &end, 10);
        ck_assert_msg(end != at && *end == (axis + 1 < dims ? ',' : '\0'), "%s is not %d numbers", key, dims);
        at = end + 1;
    }
}

oracle_set recorded_set(vxc_safetensors *file, const char *name, const char *stride_key) {
    oracle_set set = {recorded_matrix(file, name), recorded_number(file, "batch_size"), VXC_EVERY_AXIS(1)};
    recorded_axes(file, stride_key, set.stride);
    return set;
}

static bool says(const vxc_safetensors *file, const char *key, const char *value) {
    return strcmp(recorded_text(file, key), value) == 0;
}

twin_map recorded_map(vxc_safetensors *file, bool transposed) {
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    shape.region = says(file, "region", "cross") ? VXC_REGION_CROSS : VXC_REGION_CUBE;
    recorded_axes(file, "kernel_size", shape.size);
    recorded_axes(file, "stride", shape.stride);
    recorded_axes(file, "dilation", shape.dilation);

    twin_set in = make_set(NULL, recorded_set(file, "in_coords", "tensor_stride"));
    if (says(file, "output", "given") || says(file, "output", "cached")) {
        twin_set target = make_set(in.manager, recorded_set(file, "target_coords", "out_tensor_stride"));
        return make_map(in, &shape, transposed ? TRANSPOSED_TO_GIVEN : TO_GIVEN, &target);
    }
    if (transposed) return make_map(in, &shape, TO_GENERATED, NULL);
    return make_map(in, &shape, says(file, "output", "expand") ? TO_EXPANDED : TO_STRIDED, NULL);
}

static matrix pick_rows(matrix m, matrix indices) {
    matrix picked = zeros(indices.rows, m.cols);
    for (int64_t r = 0; r < indices.rows; r++) {
        if (indices.values[r] < 0) ck_abort_msg("output row %" PRId64 " is not in the recorded case", r);
        memcpy(row_of(picked, r), row_of(m, (int64_t)indices.values[r]), (size_t)m.cols * sizeof(double));
    }
    return picked;
}

matrix recorded_output(vxc_safetensors *file, twin_set set, const char *name) {
    oracle_set recorded = recorded_set(file, "out_coords", "out_tensor_stride");
    matrix rows = read_set(set);
    ck_assert_int_eq(rows.rows, recorded.rows.rows);
    ck_assert_int_eq(oracle_unique(rows, NULL).rows, rows.rows);
    for (int axis = 0; axis < dims_of(recorded); axis++)
        ck_assert_int_eq(info_of(set.handle).tensor_stride[axis], recorded.stride[axis]);
    return pick_rows(recorded_matrix(file, name), oracle_find(recorded.rows, rows));
}
