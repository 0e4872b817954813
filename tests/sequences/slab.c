#include "sequences/slab.h"

#include <stdlib.h>
#include <string.h>

#include "sequences/probe.h"
#include "support/cuda_calls.h"
#include "support/sanitizers.h"

enum { SLAB_BYTES = 8 << 20, MOST_PADDING = 20000, GUARD = 128, PATTERN = 0xFFF5, MOST_TENSORS = 16 };

typedef struct slab_tensor {
    vxc_tensor passed, sound; /* the first may be spoiled */
    const char *name;
    size_t offset;
    int64_t spare_columns;
    bool is_output, is_input, shares_rows;
} slab_tensor;

static _Thread_local struct {
    char *device, *staged, *fetched; /* on the CPU the last is the first */
    size_t used;
    uint64_t token;
    slab_tensor tensors[MOST_TENSORS];
    int count;
} slab;

static char *host_memory(void) {
    void *memory = settings.gpu ? NULL : malloc(SLAB_BYTES);
    if (settings.gpu ? probe_api.pin(&memory, SLAB_BYTES) != 0 : !memory)
        give_up("the slab", "no host memory");
    return memory;
}

void open_slab(void) {
    slab.device = take_device_memory(SLAB_BYTES);
    slab.staged = host_memory();
    slab.fetched = settings.gpu ? host_memory() : slab.device;
}

void close_slab(void) {
    (settings.gpu ? probe_api.unpin : free)(slab.staged);
    if (settings.gpu) probe_api.unpin(slab.fetched);
    return_device_memory(slab.device, SLAB_BYTES);
}

void clear_slab(void) {
    slab.used = 0;
    slab.count = 0;
}

static size_t row_bytes(const slab_tensor *t) {
    return (size_t)t->sound.channels * vxc_dtype_size(t->sound.dtype);
}

static size_t row_offset(const slab_tensor *t, int64_t row) {
    return t->offset + (size_t)(row * t->sound.stride) * vxc_dtype_size(t->sound.dtype);
}

static void fill_with_pattern(size_t offset, size_t bytes) {
    uint16_t *words = (uint16_t *)(slab.staged + offset);
    for (size_t i = 0; i < bytes / sizeof *words; i++) words[i] = PATTERN;
}

void clear_outputs(void) {
    for (const slab_tensor *t = slab.tensors; t < slab.tensors + slab.count; t++)
        for (int64_t r = 0; !t->is_input && r < t->sound.rows; r++)
            fill_with_pattern(row_offset(t, r), row_bytes(t));
}

/* Takes the columns that the tensor before left free. */
static bool share_rows(slab_tensor *t) {
    if (t == slab.tensors) return false;
    const slab_tensor *before = t - 1;
    if (before->sound.dtype != t->sound.dtype || before->sound.rows < t->sound.rows ||
        before->spare_columns < t->sound.channels)
        return false;
    t->sound.stride = before->sound.stride;
    t->offset = before->offset + row_bytes(before);
    return true;
}

/* Packed, aligned for 16-byte loads, or neither. */
static void take_rows(slab_tensor *t) {
    int64_t columns = t->sound.channels, size = (int64_t)vxc_dtype_size(t->sound.dtype);
    t->spare_columns = ONE_OF(int64_t, 0, 0, 0, 0, -columns & 7, 8, 1, 3, columns);
    if (t->spare_columns * t->sound.rows > MOST_PADDING) t->spare_columns = 0;
    t->sound.stride = columns + t->spare_columns;
    t->offset = slab.used + GUARD + (size_t)(ONE_OF(int64_t, 0, 0, 0, 0, 1, 2, 3, 4) * size);
    size_t end = (row_offset(t, t->sound.rows) + 2 * (size_t)GUARD) / GUARD * GUARD;
    if (end + GUARD > SLAB_BYTES) fail_sequence("the fuzzer's slab is too small for %s", t->name);
    fill_with_pattern(slab.used, end - slab.used);
    slab.used = end;
}

static void spoil_view(slab_tensor *t) {
    static _Thread_local double ordinary_memory[2];
    vxc_tensor *view = &t->passed;
    if (spoil("NULL data"))
        view->data = NULL;
    else if (vxc_dtype_size(view->dtype) > 1 && spoil("misaligned"))
        view->data = (char *)view->data + 1;
    else if (view->rows > 1 && spoil("a short stride"))
        view->stride = ONE_OF(int64_t, view->channels - 1, 0, -view->stride);
    else if (settings.gpu && spoil("host memory"))
        view->data = ordinary_memory;
    else if (spoil("a negative size"))
        *(one_in(2) ? &view->rows : &view->channels) = -1;
}

static void spoil_shape(slab_tensor *t, extent rows, int freedom) {
    vxc_tensor *view = &t->passed;
    bool floating = view->dtype <= VXC_BF16;
    if (!(freedom & ANY_ROWS) && spoil("too many rows")) view->rows = room_of(rows) + 1;
    if (!(freedom & ANY_COLUMNS) && spoil("too many columns")) view->stride = ++view->channels;
    if (!spoil("a wrong type")) return;
    if (freedom & ANY_TYPE || one_in(4))
        view->dtype = (vxc_dtype)ONE_OF(int, -1, 6);
    else if (floating && !(freedom & ANY_FLOAT))
        view->dtype = view->dtype == VXC_F16 ? VXC_BF16 : VXC_F16;
    else
        view->dtype = floating ? VXC_I32 : VXC_F32;
}

/* Starts an output at the second element of another tensor. */
static void spoil_place(slab_tensor *t) {
    if (t == slab.tensors) return;
    const vxc_tensor *other = &slab.tensors[random_int(0, (int32_t)(t - slab.tensors) - 1)].sound;
    if (other->rows && other->channels > 1 && spoil("overlapping"))
        t->passed.data = (char *)other->data + vxc_dtype_size(other->dtype);
}

static slab_tensor *add_tensor(const char *name, extent rows, int64_t columns, vxc_dtype dtype, int freedom) {
    if (slab.count == MOST_TENSORS) fail_sequence("the fuzzer has no room for %s", name);
    slab_tensor *t = &slab.tensors[slab.count++];
    *t = (slab_tensor){.sound = vxc_tensor_view(NULL, draw_tensor_rows(rows), columns, dtype), .name = name};
    bool empty = !t->sound.rows || !columns;
    t->shares_rows = share_rows(t);
    if (!t->shares_rows) take_rows(t);
    if (!empty || one_in(2)) t->sound.data = slab.device + t->offset;
    t->passed = t->sound;
    say("%s=%s[%" PRId64 "x%" PRId64 "/%" PRId64 "+%zu%s]", name, dtype_name(dtype), t->sound.rows, columns,
        t->sound.stride, t->offset % GUARD, t->shares_rows ? ",shared" : "");
    if (empty || !one_in(2)) return t;
    spoil_view(t);
    spoil_shape(t, rows, freedom);
    return t;
}

static const vxc_tensor *pass(slab_tensor *t, int freedom) {
    if (freedom & OPTIONAL || !one_in(2) || !spoil("a NULL tensor")) return &t->passed;
    blame("NULL");
    return NULL;
}

const vxc_tensor *given(const char *name, extent rows, matrix values, vxc_dtype dtype, int freedom) {
    slab_tensor *t = add_tensor(name, rows, values.cols, dtype, freedom);
    size_t size = vxc_dtype_size(dtype);
    t->is_input = true;
    CHECK(values.rows <= t->sound.rows);
    for (int64_t r = 0; r < values.rows; r++) {
        char *to = slab.staged + row_offset(t, r);
        for (int64_t c = 0; c < values.cols; c++) encode(row_of(values, r)[c], dtype, to + (size_t)c * size);
    }
    return pass(t, freedom);
}

const vxc_tensor *wanted(const char *name, extent rows, int64_t columns, vxc_dtype dtype, int freedom) {
    slab_tensor *t = add_tensor(name, rows, columns, dtype, freedom);
    t->is_output = true;
    if (t->sound.rows && columns && !(freedom & MAY_OVERLAP)) spoil_place(t);
    return pass(t, freedom);
}

const vxc_tensor *overwritten(const vxc_tensor *input) {
    say("(written in place)");
    if (input) ((slab_tensor *)input)->is_output = true;
    return input;
}

static void check_cuda(int error, const char *what) {
    if (error) fail_sequence("%s: %s", what, cuda_api.error_name(error));
}

/* Under ASan the first bytes of each guard trap a stray read too. */
static void arm_guards(void) {
    for (const slab_tensor *t = slab.tensors; t < slab.tensors + slab.count; t++)
        if (!t->shares_rows) ASAN_POISON_MEMORY_REGION(slab.device + row_offset(t, t->sound.rows), GUARD / 2);
}

void send_slab(void *stream) {
    if (!slab.used) return;
    if (settings.gpu) {
        check_cuda(cuda_api.copy(slab.device, slab.staged, slab.used, stream), "staging the tensors");
        return;
    }
    memcpy(slab.device, slab.staged, slab.used);
    arm_guards();
}

void fetch_slab(void *stream) {
    if (!settings.gpu) {
        ASAN_UNPOISON_MEMORY_REGION(slab.device, slab.used);
        return;
    }
    check_cuda(cuda_api.take_error(), "it left an error pending");
    uint64_t *receipt = (uint64_t *)(slab.fetched + slab.used);
    *receipt = slab.token++;
    check_cuda(probe_api.launch(slab.fetched, slab.device, slab.used, slab.token, stream),
               "the probe kernel");
    check_cuda(cuda_api.wait(stream), "waiting for the call and the probe kernel");
    CHECK(*receipt == slab.token);
}

static void accept_rows(const slab_tensor *t, int64_t rows) {
    for (int64_t r = 0; r < rows; r++)
        memcpy(slab.staged + row_offset(t, r), slab.fetched + row_offset(t, r), row_bytes(t));
}

void excuse_outputs(void) {
    for (const slab_tensor *t = slab.tensors; t < slab.tensors + slab.count; t++)
        if (t->is_output) accept_rows(t, t->sound.rows);
}

static matrix fetched_rows(const slab_tensor *t, int64_t rows) {
    matrix got = zeros(rows, t->sound.channels);
    size_t size = vxc_dtype_size(t->sound.dtype);
    for (int64_t r = 0; r < rows; r++)
        for (int64_t c = 0; c < got.cols; c++)
            row_of(got, r)[c] = decode(slab.fetched + row_offset(t, r) + (size_t)c * size, t->sound.dtype);
    return got;
}

void expect(const vxc_tensor *out, estimate result, double tolerance) {
    if (!out) return;
    const slab_tensor *t = (const slab_tensor *)out;
    CHECK(result.value.rows <= out->rows && result.value.cols == out->channels);
    if (result.scale.values) tolerance = fmax(tolerance, tolerance_of(out->dtype, false));
    /* Below the normal numbers an error is no longer relative. */
    compare_with(t->name, fetched_rows(t, result.value.rows), result, tolerance,
                 out->dtype == VXC_F16 ? 0x1p-24 : 0x1p-126);
    accept_rows(t, result.value.rows);
}

void expect_exactly(const vxc_tensor *out, matrix values) { expect(out, (estimate){.value = values}, 0); }

void check_slab_untouched(void) {
    if (memcmp(slab.staged, slab.fetched, slab.used) == 0) return;
    size_t first = 0, changed = 0;
    for (size_t i = slab.used; i-- > 0;)
        if (slab.staged[i] != slab.fetched[i]) first = i, changed++;
    const slab_tensor *t = slab.tensors + slab.count - 1;
    while (t > slab.tensors && t->offset > first + GUARD / 2) t--;
    int64_t element = ((int64_t)first - (int64_t)t->offset) / (int64_t)vxc_dtype_size(t->sound.dtype);
    int64_t stride = t->sound.stride ? t->sound.stride : 1;
    fail_sequence("it changed %zu bytes that it must not, from row %" PRId64 ", column %" PRId64 " of %s",
                  changed, element / stride, element % stride, t->name);
}
