#include "bench/harness/values.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_ELEMENTS = 1 << 19 };

/* Up to `count` rows from `first`. */
static vxc_tensor some_rows(vxc_tensor tensor, int64_t first, int64_t count) {
    tensor.data = (char *)tensor.data + first * tensor.stride * (int64_t)vxc_dtype_size(tensor.dtype);
    tensor.rows = count < tensor.rows - first ? count : tensor.rows - first;
    return tensor;
}

/* A block of rows as wide as a tensor's, on the host and on the device. */
typedef struct staging {
    vxc_context *ctx;
    const vxc_tensor *tensor;
    void *host;
    vxc_tensor block;
} staging;

static vxc_status staging_open(vxc_context *ctx, const vxc_tensor *tensor, vxc_dtype dtype, staging *out) {
    int64_t rows = some_rows(*tensor, 0, BLOCK_ELEMENTS / tensor->channels + 1).rows;
    *out = (staging){.ctx = ctx,
                     .tensor = tensor,
                     .host = malloc((size_t)(rows * tensor->channels) * vxc_dtype_size(dtype))};
    if (!out->host) return no_host_memory("a block of values");
    return vxc_tensor_alloc(ctx, rows, tensor->channels, dtype, &out->block);
}

static void staging_close(staging *stage) {
    vxc_tensor_free(stage->ctx, &stage->block);
    free(stage->host);
}

static vxc_status fill_blocks(const staging *stage, value_source source) {
    double *host = stage->host;
    for (int64_t first = 0; first < stage->tensor->rows; first += stage->block.rows) {
        vxc_tensor part = some_rows(*stage->tensor, first, stage->block.rows);
        vxc_tensor block = some_rows(stage->block, 0, part.rows);
#pragma omp parallel for
        for (int64_t i = 0; i < part.rows * part.channels; i++)
            host[i] = value_at(source, first * part.channels + i);
        TRY(vxc_tensor_upload(stage->ctx, host, &block));
        TRY(vxc_tensor_copy(stage->ctx, &block, &part));
    }
    return VXC_OK;
}

/* With every bit set, each floating type holds a NaN. */
static vxc_status poison_blocks(const staging *stage) {
    memset(stage->host, 0xff,
           (size_t)(stage->block.rows * stage->block.channels) * vxc_dtype_size(stage->block.dtype));
    TRY(vxc_tensor_upload(stage->ctx, stage->host, &stage->block));
    for (int64_t first = 0; first < stage->tensor->rows; first += stage->block.rows) {
        vxc_tensor part = some_rows(*stage->tensor, first, stage->block.rows);
        vxc_tensor block = some_rows(stage->block, 0, part.rows);
        TRY(vxc_tensor_copy(stage->ctx, &block, &part));
    }
    return VXC_OK;
}

/* The index of the first element that is not finite, or `count`. The exponent is in an element's last two
 * bytes. */
static int64_t find_non_finite(const uint16_t *words, int64_t count, vxc_dtype dtype) {
    uint16_t exponent = dtype == VXC_F16 ? 0x7c00 : dtype == VXC_F64 ? 0x7ff0 : 0x7f80;
    int64_t step = (int64_t)vxc_dtype_size(dtype) / 2, found = count;
#pragma omp parallel for reduction(min : found)
    for (int64_t i = 0; i < count; i++)
        if ((words[(i + 1) * step - 1] & exponent) == exponent && i < found) found = i;
    return found;
}

static vxc_status check_blocks(const staging *stage) {
    for (int64_t first = 0; first < stage->tensor->rows; first += stage->block.rows) {
        vxc_tensor part = some_rows(*stage->tensor, first, stage->block.rows);
        TRY(vxc_tensor_download(stage->ctx, &part, stage->host));
        int64_t found = find_non_finite(stage->host, part.rows * part.channels, part.dtype);
        if (found < part.rows * part.channels)
            return WRONG_RESULT("row %" PRId64 ", channel %" PRId64 " is unwritten or not finite",
                                first + found / part.channels, found % part.channels);
    }
    return VXC_OK;
}

vxc_status values_fill(vxc_context *ctx, value_source source, const vxc_tensor *tensor) {
    staging stage;
    vxc_status status = staging_open(ctx, tensor, VXC_F64, &stage);
    if (status == VXC_OK) status = fill_blocks(&stage, source);
    staging_close(&stage);
    return status;
}

static vxc_status in_own_type(vxc_context *ctx, const vxc_tensor *tensor,
                              vxc_status (*work)(const staging *)) {
    staging stage;
    vxc_status status = staging_open(ctx, tensor, tensor->dtype, &stage);
    if (status == VXC_OK) status = work(&stage);
    staging_close(&stage);
    return status;
}

vxc_status values_poison(vxc_context *ctx, const vxc_tensor *tensor) {
    return in_own_type(ctx, tensor, poison_blocks);
}

vxc_status values_check_finite(vxc_context *ctx, const vxc_tensor *tensor) {
    return in_own_type(ctx, tensor, check_blocks);
}

vxc_status values_read_rows(vxc_context *ctx, const vxc_tensor *tensor, const int64_t *rows, int64_t count,
                            double *out) {
    vxc_tensor chosen;
    TRY(vxc_tensor_alloc(ctx, count, tensor->channels, VXC_F64, &chosen));
    vxc_status status = VXC_OK;
    for (int64_t i = 0; i < count && status == VXC_OK; i++) {
        vxc_tensor from = some_rows(*tensor, rows[i], 1), to = some_rows(chosen, i, 1);
        status = vxc_tensor_copy(ctx, &from, &to);
    }
    if (status == VXC_OK) status = vxc_tensor_download(ctx, &chosen, out);
    vxc_tensor_free(ctx, &chosen);
    return status;
}

vxc_status values_read_columns(vxc_context *ctx, const vxc_tensor *tensor, const int64_t *columns,
                               int64_t count, double *out) {
    vxc_tensor chosen;
    TRY(vxc_tensor_alloc(ctx, tensor->rows, count, VXC_F64, &chosen));
    vxc_status status = VXC_OK;
    for (int64_t i = 0; i < count && status == VXC_OK; i++) {
        vxc_tensor from = vxc_tensor_columns(*tensor, columns[i], 1), to = vxc_tensor_columns(chosen, i, 1);
        status = vxc_tensor_copy(ctx, &from, &to);
    }
    if (status == VXC_OK) status = vxc_tensor_download(ctx, &chosen, out);
    vxc_tensor_free(ctx, &chosen);
    return status;
}
