/* The gate's choice of backend, and its CPU side. */
#include "core/gate/gate.h"

#include <string.h>

#include "core/gate/gpu.h"

static void zero_bytes(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    (void)thread;
    memset(*(char *const *)shared + begin, 0, (size_t)(end - begin));
}

vxc_status vxc_zero(vxc_context *ctx, void *data, size_t bytes) {
    /* On the CPU too, so that tests with no GPU find a caller that would poison one. */
    VXC_REQUIRE((uintptr_t)data % 16 == 0, "memory to be zeroed does not start on 16 bytes");
    if (vxc_on_gpu(ctx)) return VXC_IF_CUDA(vxc_cuda_zero(ctx, data, bytes));
    enum { BYTES_AT_ONCE = 256 << 10 };
    char *start = data;
    return vxc_parallel(ctx, zero_bytes, &start, (int64_t)bytes, BYTES_AT_ONCE);
}

vxc_status vxc_put(vxc_context *ctx, int32_t *device, const int32_t *host, int64_t count) {
    if (vxc_on_gpu(ctx) && count > 0) return VXC_IF_CUDA(vxc_cuda_put(ctx, device, host, count));
    VXC_PASS_GATE(ctx, "put", count);
    memcpy(device, host, (size_t)count * sizeof *host);
    return VXC_OK;
}

vxc_status vxc_wait(vxc_context *ctx) { return vxc_on_gpu(ctx) ? VXC_IF_CUDA(vxc_cuda_wait(ctx)) : VXC_OK; }

vxc_status vxc_fetch(vxc_context *ctx, void *host, const void *device, size_t bytes) {
    if (vxc_on_gpu(ctx)) {
        /* A copy into pinned memory is the quicker one. */
        void *landing = bytes <= VXC_FETCH_BYTES ? ctx->mailbox->fetched : host;
        VXC_TRY(VXC_IF_CUDA(vxc_cuda_copy(ctx, landing, bytes, device, bytes, bytes, 1)));
        device = landing;
    } else {
        VXC_TRY(vxc_gate_ask(ctx, "copying"));
    }
    if (device != host) memcpy(host, device, bytes);
    return VXC_OK;
}

vxc_status vxc_transfer(vxc_context *ctx, const vxc_tensor *tensor, void *host, bool to_host) {
    size_t row_bytes = (size_t)tensor->channels * vxc_dtype_size(tensor->dtype);
    size_t pitch = (size_t)tensor->stride * vxc_dtype_size(tensor->dtype);
    size_t rows = (size_t)tensor->rows;
    char *to = to_host ? host : tensor->data;
    const char *from = to_host ? tensor->data : host;
    size_t to_pitch = to_host ? row_bytes : pitch;
    size_t from_pitch = to_host ? pitch : row_bytes;
    if (vxc_on_gpu(ctx))
        return VXC_IF_CUDA(vxc_cuda_copy(ctx, to, to_pitch, from, from_pitch, row_bytes, rows));
    VXC_PASS_GATE(ctx, "copying", (int64_t)(rows * row_bytes));
    for (size_t r = 0; r < rows; r++) memmove(to + r * to_pitch, from + r * from_pitch, row_bytes);
    return VXC_OK;
}

vxc_status vxc_sort_prepare(vxc_context *ctx, vxc_sort *sort) {
    sort->temp_bytes = 0;
    return vxc_on_gpu(ctx) ? VXC_IF_CUDA(vxc_cuda_sort(ctx, sort, NULL, &sort->temp_bytes)) : VXC_OK;
}

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

static void sort_by_digit(const vxc_sort *pass, int32_t shift) {
    int32_t next[DIGITS + 1] = {0};
    for (int64_t i = 0; i < pass->count; i++) next[(pass->keys[i] >> shift) % DIGITS + 1]++;
    for (int32_t digit = 1; digit < DIGITS; digit++) next[digit] += next[digit - 1];
    for (int64_t i = 0; i < pass->count; i++) {
        int32_t to = next[(pass->keys[i] >> shift) % DIGITS]++;
        pass->sorted_keys[to] = pass->keys[i];
        pass->sorted_values[to] = pass->values[i];
    }
}

vxc_status vxc_sort_run(vxc_context *ctx, const vxc_sort *sort) {
    VXC_PASS_GATE(ctx, "sorting", sort->count);
    if (vxc_on_gpu(ctx))
        return VXC_IF_CUDA(vxc_cuda_sort(ctx, sort, sort->temp, &(size_t){sort->temp_bytes}));
    /* An odd number of passes, so that the last one ends in the outputs. */
    sort_by_digit(sort, 0);
    if (sort->bits <= DIGIT_BITS) return VXC_OK;
    vxc_sort back = {.count = sort->count,
                     .keys = sort->sorted_keys,
                     .sorted_keys = sort->keys,
                     .values = sort->sorted_values,
                     .sorted_values = sort->values};
    sort_by_digit(&back, DIGIT_BITS);
    sort_by_digit(sort, 2 * DIGIT_BITS);
    return VXC_OK;
}

vxc_status vxc_scan_prepare(vxc_context *ctx, vxc_scan *scan) {
    scan->temp_bytes = 0;
    return vxc_on_gpu(ctx) ? VXC_IF_CUDA(vxc_cuda_scan(ctx, scan, NULL, &scan->temp_bytes)) : VXC_OK;
}

vxc_status vxc_scan_run(vxc_context *ctx, const vxc_scan *scan) {
    VXC_PASS_GATE(ctx, "scanning", scan->count);
    if (vxc_on_gpu(ctx))
        return VXC_IF_CUDA(vxc_cuda_scan(ctx, scan, scan->temp, &(size_t){scan->temp_bytes}));
    uint32_t total = 0; /* wraps, as on a GPU */
    for (int64_t i = 0; i < scan->count; i++) {
        uint32_t value = (uint32_t)scan->values[i];
        scan->values[i] = (int32_t)total;
        total += value;
    }
    return VXC_OK;
}
