#include "values.h"

#include <stdlib.h>

#include "scans/random.h"

enum { BLOCK_ELEMENTS = 1 << 19 };

double value_at(value_source source, int64_t index) {
    uint64_t bits = random_at(source.seed, (uint64_t)index) >> (64 - source.precision);
    return (double)bits / (double)((uint64_t)1 << (source.precision - 1)) - 1;
}

/* One block of doubles on the host, and one on the device for the library to convert. */
typedef struct staging {
    vxc_context *ctx;
    const vxc_tensor *tensor;
    double *host;
    vxc_tensor block;
} staging;

static vxc_status staging_open(vxc_context *ctx, const vxc_tensor *tensor, staging *out) {
    int64_t rows = BLOCK_ELEMENTS / tensor->channels + 1;
    *out = (staging){
        .ctx = ctx, .tensor = tensor, .host = malloc((size_t)(rows * tensor->channels) * sizeof(double))};
    if (!out->host) return no_host_memory("a block of values");
    return vxc_tensor_alloc(ctx, rows, tensor->channels, VXC_F64, &out->block);
}

static void staging_close(staging *stage) {
    vxc_tensor_free(stage->ctx, &stage->block);
    free(stage->host);
}

/* The tensor's rows from `first` that fit in a block, and as many rows of the block. */
typedef struct window {
    vxc_tensor part, block;
} window;

static window window_at(const staging *stage, int64_t first) {
    window w = {*stage->tensor, stage->block};
    w.part.data = (char *)w.part.data + first * w.part.stride * (int64_t)vxc_dtype_size(w.part.dtype);
    if (w.block.rows > w.part.rows - first) w.block.rows = w.part.rows - first;
    w.part.rows = w.block.rows;
    return w;
}

static vxc_status fill_blocks(const staging *stage, value_source source) {
    int64_t channels = stage->tensor->channels;
    for (int64_t first = 0; first < stage->tensor->rows; first += stage->block.rows) {
        window w = window_at(stage, first);
        for (int64_t i = 0; i < w.block.rows * channels; i++)
            stage->host[i] = value_at(source, first * channels + i);
        TRY(vxc_tensor_upload(stage->ctx, stage->host, &w.block));
        TRY(vxc_tensor_copy(stage->ctx, &w.block, &w.part));
    }
    return VXC_OK;
}

static vxc_status poison_blocks(const staging *stage) {
    for (int64_t i = 0; i < stage->block.rows * stage->block.channels; i++) stage->host[i] = NAN;
    TRY(vxc_tensor_upload(stage->ctx, stage->host, &stage->block));
    for (int64_t first = 0; first < stage->tensor->rows; first += stage->block.rows) {
        window w = window_at(stage, first);
        TRY(vxc_tensor_copy(stage->ctx, &w.block, &w.part));
    }
    return VXC_OK;
}

static vxc_status visit_blocks(const staging *stage, row_visitor visit, void *state) {
    for (int64_t first = 0; first < stage->tensor->rows; first += stage->block.rows) {
        window w = window_at(stage, first);
        TRY(vxc_tensor_copy(stage->ctx, &w.part, &w.block));
        TRY(vxc_tensor_download(stage->ctx, &w.block, stage->host));
        for (int64_t i = 0; i < w.block.rows; i++)
            TRY(visit(state, first + i, stage->host + i * w.block.channels));
    }
    return VXC_OK;
}

vxc_status values_fill(vxc_context *ctx, value_source source, const vxc_tensor *tensor) {
    staging stage;
    vxc_status status = staging_open(ctx, tensor, &stage);
    if (status == VXC_OK) status = fill_blocks(&stage, source);
    staging_close(&stage);
    return status;
}

vxc_status values_poison(vxc_context *ctx, const vxc_tensor *tensor) {
    staging stage;
    vxc_status status = staging_open(ctx, tensor, &stage);
    if (status == VXC_OK) status = poison_blocks(&stage);
    staging_close(&stage);
    return status;
}

vxc_status values_visit(vxc_context *ctx, const vxc_tensor *tensor, row_visitor visit, void *state) {
    staging stage;
    vxc_status status = staging_open(ctx, tensor, &stage);
    if (status == VXC_OK) status = visit_blocks(&stage, visit, state);
    staging_close(&stage);
    return status;
}
