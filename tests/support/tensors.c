#include "support/tensors.h"

#include <string.h>

enum { GUARD_BYTES = 1024 };

typedef struct buffer {
    vxc_tensor view; /* first, so that its address is the buffer's */
    unsigned char *block;
    size_t size, start; /* of the block, and of the view in it */
} buffer;

/* -1 is a valid entry of a map, so integers get another pattern. */
static int poison_of(vxc_dtype dtype) { return dtype == VXC_I32 || dtype == VXC_U8 ? 0xA5 : 0xFF; }

static size_t offset_of(const buffer *b, int64_t row, int64_t col) {
    return b->start + (size_t)(row * b->view.stride + col) * vxc_dtype_size(b->view.dtype);
}

static buffer *allocate(int64_t rows, int64_t cols, vxc_dtype dtype, layout place, size_t guard) {
    buffer *b = scratch(sizeof *b);
    b->view = (vxc_tensor){NULL, rows, cols, cols + place.padding, dtype};
    if (rows == 0 || cols == 0) return b;
    b->start = guard + (size_t)place.shift * vxc_dtype_size(dtype);
    b->size = offset_of(b, rows - 1, cols) + guard;
    b->block = device_scratch(b->size);
    b->view.data = b->block + b->start;
    return b;
}

void store(const vxc_tensor *tensor, matrix m) {
    const buffer *b = (const buffer *)tensor;
    if (m.rows > tensor->rows || m.cols != tensor->channels)
        ck_abort_msg("the matrix does not fit the tensor");
    if (!b->block) return;
    unsigned char *bytes = memset(scratch(b->size), poison_of(tensor->dtype), b->size);
    size_t element = vxc_dtype_size(tensor->dtype);
    for (int64_t r = 0; r < m.rows; r++) {
        unsigned char *to = bytes + offset_of(b, r, 0);
        for (int64_t c = 0; c < m.cols; c++, to += element) encode(row_of(m, r)[c], tensor->dtype, to);
    }
    device_copy(b->block, bytes, b->size);
    drop(bytes);
}

const vxc_tensor *input_with(matrix m, vxc_dtype dtype, int64_t rows, layout place) {
    const buffer *b = allocate(rows, m.cols, dtype, place, 0);
    store(&b->view, m);
    return &b->view;
}

const vxc_tensor *input(matrix m, vxc_dtype dtype) { return input_with(m, dtype, m.rows, PACKED); }

const vxc_tensor *output_with(int64_t rows, int64_t cols, vxc_dtype dtype, layout place) {
    const buffer *b = allocate(rows, cols, dtype, place, GUARD_BYTES);
    if (b->block) device_fill(b->block, poison_of(dtype), b->size);
    return &b->view;
}

const vxc_tensor *output(int64_t rows, int64_t cols, vxc_dtype dtype) {
    return output_with(rows, cols, dtype, PACKED);
}

static unsigned char *copy_to_host(const buffer *b) {
    unsigned char *bytes = scratch(b->size);
    device_copy(bytes, b->block, b->size);
    return bytes;
}

static void assert_poison(const buffer *b, const unsigned char *bytes, size_t from, size_t to, int64_t rows) {
    int poison = poison_of(b->view.dtype);
    while (from < to && bytes[from] == poison) from++;
    if (from == to) return;
    int64_t element = ((int64_t)from - (int64_t)b->start) / (int64_t)vxc_dtype_size(b->view.dtype);
    ck_abort_msg("a stray write at row %" PRId64 ", column %" PRId64 " of a %s tensor with %" PRId64
                 " live rows of %" PRId64 ", %" PRId64 " channels and stride %" PRId64,
                 element / b->view.stride, element % b->view.stride, dtype_name(b->view.dtype), rows,
                 b->view.rows, b->view.channels, b->view.stride);
}

matrix fetch_rows(const vxc_tensor *tensor, int64_t rows, int64_t step) {
    const buffer *b = (const buffer *)tensor;
    if (rows > tensor->rows)
        ck_abort_msg("%" PRId64 " rows are expected, and there is room for %" PRId64, rows, tensor->rows);
    matrix m = zeros((rows + step - 1) / step, tensor->channels);
    if (!b->block) return m;
    unsigned char *bytes = copy_to_host(b);
    size_t checked = 0, element = vxc_dtype_size(tensor->dtype);
    for (int64_t r = 0; r < rows; r++) {
        size_t start = offset_of(b, r, 0);
        assert_poison(b, bytes, checked, start, rows);
        checked = offset_of(b, r, m.cols);
        if (r % step != 0) continue;
        double *to = row_of(m, r / step);
        for (int64_t c = 0; c < m.cols; c++)
            to[c] = decode(bytes + start + (size_t)c * element, tensor->dtype);
    }
    assert_poison(b, bytes, checked, b->size, rows);
    drop(bytes);
    return m;
}

matrix fetch(const vxc_tensor *tensor) { return fetch_rows(tensor, tensor->rows, 1); }

void assert_same_bits(const char *what, const vxc_tensor *a, const vxc_tensor *b) {
    const buffer *first = (const buffer *)a, *second = (const buffer *)b;
    ck_assert_uint_eq(first->size, second->size);
    size_t mark = scope_mark();
    if (memcmp(copy_to_host(first), copy_to_host(second), first->size) != 0) {
        assert_equal(what, fetch(a), fetch(b));
        ck_abort_msg("%s: equal values, but a zero or a NaN has other bits", what);
    }
    unwind(mark);
}
