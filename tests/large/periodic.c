#include "large/periodic.h"

#include <stdlib.h>
#include <unistd.h>

#include "large/compare.h"

void need_gigabytes(void) {
    if (!fx.gpu && !getenv("VOXCONV_TEST_LARGE"))
        skip_test("it takes gigabytes and minutes on the CPU; set VOXCONV_TEST_LARGE=1");
    enum { CPU_TIMEOUT_FACTOR = 30 };
    if (!fx.gpu) alarm(CPU_TIMEOUT_FACTOR * alarm(0));
    /* What the largest test holds at once, so the pool grows only here. */
    size_t mark = scope_mark();
    if (fx.gpu) device_scratch((size_t)26 << 30);
    unwind(mark);
}

matrix random_block(int32_t most) {
    matrix block = zeros(PERIOD, WIDE);
    for (int i = 0; i < PERIOD * WIDE; i++) block.values[i] = random_int(0, most);
    return block;
}

static size_t bytes_of(const vxc_tensor *tensor, int64_t rows) {
    return (size_t)(rows * tensor->channels) * vxc_dtype_size(tensor->dtype);
}

vxc_tensor large_output(int64_t rows, int64_t channels, vxc_dtype dtype) {
    vxc_tensor tensor = vxc_tensor_view(NULL, rows, channels, dtype);
    tensor.data = device_scratch(bytes_of(&tensor, rows));
    device_fill(tensor.data, 0xFF, bytes_of(&tensor, rows));
    return tensor;
}

vxc_tensor periodic_input(matrix block, int64_t rows, vxc_dtype dtype) {
    vxc_tensor tensor = vxc_tensor_view(NULL, rows, block.cols, dtype);
    size_t done = bytes_of(&tensor, PERIOD), size = bytes_of(&tensor, rows);
    char *data = tensor.data = device_scratch(size);
    device_copy(data, input(block, dtype)->data, done);
    for (; done < size; done *= 2) device_copy(data + done, data, done < size - done ? done : size - done);
    return tensor;
}

static uint64_t first_difference(const uint32_t *a, const uint32_t *b, uint64_t count) {
    uint64_t first = 0;
#if VXC_CUDA
    if (fx.gpu) {
        uint64_t *on_device = device_scratch(sizeof first);
        device_copy(on_device, &count, sizeof count);
        assert_cuda(lower_to_first_difference(a, b, count, on_device, fx.stream), "the comparison");
        device_copy(&first, on_device, sizeof first);
        return first;
    }
#endif
    while (first < count && a[first] == b[first]) first++;
    return first;
}

matrix fetch_periodic(const vxc_tensor *tensor) {
    const char *data = tensor->data;
    int64_t last = (tensor->rows / PERIOD - 1) * PERIOD; /* the first row of the last whole period */
    uint64_t words = bytes_of(tensor, last - 2 * PERIOD) / sizeof(uint32_t);
    uint64_t first = first_difference((const void *)(data + bytes_of(tensor, PERIOD)),
                                      (const void *)(data + bytes_of(tensor, 2 * PERIOD)), words);
    uint64_t byte = bytes_of(tensor, 2 * PERIOD) + first * sizeof(uint32_t), row_bytes = bytes_of(tensor, 1);
    ck_assert_msg(first == words,
                  "row %" PRIu64 " of %" PRId64 " differs at its byte %" PRIu64 " from the row %d before",
                  byte / row_bytes, tensor->rows, byte % row_bytes, PERIOD);

    const vxc_tensor *ends = output(2 * PERIOD + tensor->rows - last, tensor->channels, tensor->dtype);
    device_copy(ends->data, data, bytes_of(tensor, 2 * PERIOD));
    device_copy((char *)ends->data + bytes_of(tensor, 2 * PERIOD), data + bytes_of(tensor, last),
                bytes_of(tensor, tensor->rows - last));
    return fetch(ends);
}
