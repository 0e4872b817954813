#include "core/tensor.h"

#include <stdio.h>
#include <string.h>

#include "core/fault.h"
#include "core/gate/gpu.h"
#include "core/memory.h"

static const char *const DTYPE_NAMES[] = {"VXC_F32", "VXC_F64", "VXC_F16", "VXC_BF16", "VXC_I32", "VXC_U8"};

static bool is_dtype(vxc_dtype dtype) { return (uint32_t)dtype <= VXC_U8; }

size_t vxc_dtype_size(vxc_dtype dtype) { return is_dtype(dtype) ? (size_t)vxc_element_size(dtype) : 0; }

const char *vxc_dtype_name(vxc_dtype dtype) { return is_dtype(dtype) ? DTYPE_NAMES[dtype] : "unknown"; }

static vxc_status check_type(const char *name, vxc_dtype dtype, int32_t types) {
    VXC_REQUIRE(is_dtype(dtype), "%s has the unknown dtype %d", name, (int)dtype);
    if (types >> dtype & 1) return VXC_OK;
    char wanted[96] = "";
    for (int type = 0; type <= VXC_U8; type++) {
        size_t used = strlen(wanted);
        if (types >> type & 1)
            (void)snprintf(wanted + used, sizeof wanted - used, "%s%s", used ? " or " : "",
                           DTYPE_NAMES[type]);
    }
    return VXC_FAIL(VXC_ERR_INVALID, "%s has type %s, but must be %s", name, DTYPE_NAMES[dtype], wanted);
}

static vxc_status check_sizes(const char *name, int64_t rows, int64_t channels) {
    VXC_REQUIRE(rows >= 0 && channels >= 0, "%s has a negative size: %" PRId64 " rows, %" PRId64 " channels",
                name, rows, channels);
    VXC_ENSURE(rows <= INT64_MAX >> 16 && channels <= INT32_MAX, VXC_ERR_RANGE,
               "%s is too large: %" PRId64 " rows, %" PRId64 " channels", name, rows, channels);
    return VXC_OK;
}

/* From the first element to the end of the last. */
static int64_t span_bytes(const vxc_tensor *tensor) {
    return ((tensor->rows - 1) * tensor->stride + tensor->channels) * vxc_element_size(tensor->dtype);
}

static bool is_scratch(const vxc_context *ctx, const void *data) {
    for (const vxc_block *block = ctx->scratch; block; block = block->next)
        if ((uintptr_t)data - (uintptr_t)block->data < block->size) return true;
    return false;
}

static vxc_status check_data(const vxc_context *ctx, const char *name, const vxc_tensor *tensor) {
    VXC_REQUIRE(tensor->data, "%s has %" PRId64 " rows and %" PRId64 " channels, but its data is NULL", name,
                tensor->rows, tensor->channels);
    VXC_REQUIRE((uintptr_t)tensor->data % (uintptr_t)vxc_element_size(tensor->dtype) == 0,
                "%s has data that is not aligned to its type, %s", name, vxc_dtype_name(tensor->dtype));
    VXC_REQUIRE(tensor->rows == 1 || tensor->stride >= tensor->channels,
                "%s has a row stride of %" PRId64 ", less than its %" PRId64 " channels", name,
                tensor->stride, tensor->channels);
    VXC_ENSURE(tensor->rows == 1 || tensor->stride <= (INT64_MAX >> 8) / tensor->rows, VXC_ERR_RANGE,
               "%s is too large: %" PRId64 " rows with a stride of %" PRId64, name, tensor->rows,
               tensor->stride);
    /* During a capture, the scratch that one call hands to another has no memory yet. */
    if (ctx->capture && ctx->depth > 1 && is_scratch(ctx, tensor->data)) return VXC_OK;
    /* A low address is checked all the same: it may be an offset into memory that has been taken away. */
    if (!vxc_on_gpu(ctx) || (ctx->trusts_addresses && (uintptr_t)tensor->data >> 40)) return VXC_OK;
    return VXC_IF_CUDA(vxc_cuda_check_memory(ctx->device, name, tensor->data, (size_t)span_bytes(tensor)));
}

vxc_status vxc_check_tensor(const vxc_context *ctx, const char *name, const vxc_tensor *tensor, int32_t types,
                            int64_t rows, int64_t channels) {
    VXC_REQUIRE(tensor, "%s is NULL", name);
    VXC_TRY(check_type(name, tensor->dtype, types));
    VXC_TRY(check_sizes(name, tensor->rows, tensor->channels));
    VXC_REQUIRE(rows == VXC_ANY || tensor->rows == rows, "%s has %" PRId64 " rows, but needs %" PRId64, name,
                tensor->rows, rows);
    VXC_REQUIRE(channels == VXC_ANY || tensor->channels == channels,
                "%s has %" PRId64 " channels, but needs %" PRId64, name, tensor->channels, channels);
    return vxc_is_empty(tensor) ? VXC_OK : check_data(ctx, name, tensor);
}

vxc_status vxc_check_like(const vxc_context *ctx, const char *name, const vxc_tensor *tensor,
                          const char *model_name, const vxc_tensor *model, int64_t rows, int64_t channels) {
    VXC_TRY(vxc_check_tensor(ctx, name, tensor, VXC_ALL_TYPES, rows, channels));
    VXC_REQUIRE(tensor->dtype == model->dtype, "%s has type %s, but %s has type %s", name,
                vxc_dtype_name(tensor->dtype), model_name, vxc_dtype_name(model->dtype));
    return VXC_OK;
}

/* Exact for views with one pitch, such as columns of one buffer; otherwise by the spans. */
static bool overlap(const vxc_tensor *a, const vxc_tensor *b) {
    if ((uintptr_t)a->data > (uintptr_t)b->data) {
        const vxc_tensor *first = b;
        b = a;
        a = first;
    }
    int64_t gap = (int64_t)((uintptr_t)b->data - (uintptr_t)a->data);
    if (gap >= span_bytes(a)) return false;
    if (a->rows == 1) return true;
    int64_t pitch = a->stride * vxc_element_size(a->dtype);
    if (b->rows > 1 && pitch != b->stride * vxc_element_size(b->dtype)) return true;
    int64_t column = gap % pitch;
    return column < a->channels * vxc_element_size(a->dtype) ||
           column + b->channels * vxc_element_size(b->dtype) > pitch;
}

vxc_status vxc_check_apart(const char *out_name, const vxc_tensor *out, const char *other_name,
                           const vxc_tensor *other, bool in_place) {
    if (!out || !other || vxc_is_empty(out) || vxc_is_empty(other)) return VXC_OK;
    bool same = out->data == other->data && out->dtype == other->dtype &&
                (out->stride == other->stride || out->rows == 1);
    VXC_REQUIRE((in_place && same) || !overlap(out, other), "%s overlaps %s", out_name, other_name);
    return VXC_OK;
}

void vxc_layout_tensor(vxc_layout *layout, vxc_tensor *tensor, int64_t rows, int64_t channels,
                       vxc_dtype dtype) {
    *tensor = vxc_tensor_view(NULL, rows, channels, dtype);
    vxc_layout_add(layout, &tensor->data, rows, (size_t)channels * vxc_dtype_size(dtype));
}

static vxc_status allocate(vxc_context *ctx, int64_t rows, int64_t channels, vxc_dtype dtype,
                           vxc_tensor *out) {
    VXC_REQUIRE_ARG(out);
    VXC_TRY(check_type("the tensor", dtype, VXC_ALL_TYPES));
    VXC_TRY(check_sizes("the tensor", rows, channels));
    vxc_layout layout = {0};
    vxc_tensor tensor;
    vxc_layout_tensor(&layout, &tensor, rows, channels, dtype);
    VXC_TRY(vxc_allocate(ctx, &layout, &ctx->tensors));
    *out = tensor;
    return VXC_OK;
}

vxc_status vxc_tensor_alloc(vxc_context *ctx, int64_t rows, int64_t channels, vxc_dtype dtype,
                            vxc_tensor *out) {
    if (out) *out = (vxc_tensor){0};
    VXC_RETURN_CALL(ctx, ctx, allocate(ctx, rows, channels, dtype, out));
}

void vxc_tensor_free(vxc_context *ctx, vxc_tensor *tensor) {
    if (!ctx || !tensor) return;
    vxc_block **link = &ctx->tensors;
    while (*link && (*link)->data != tensor->data) link = &(*link)->next;
    vxc_block *block = *link;
    if (block || !tensor->data) *tensor = (vxc_tensor){0};
    if (!block) return;
    *link = block->next;
    block->next = NULL;
    vxc_enter_quietly(ctx);
    vxc_free_blocks(ctx, &block);
    vxc_leave(ctx, __func__, VXC_OK);
}

static vxc_status transfer(vxc_context *ctx, const vxc_tensor *tensor, void *host, bool to_host) {
    VXC_TRY(vxc_check_tensor(ctx, "tensor", tensor, VXC_ALL_TYPES, VXC_ANY, VXC_ANY));
    if (vxc_is_empty(tensor)) return to_host ? vxc_context_synchronize(ctx) : VXC_OK;
    VXC_REQUIRE_ARG(host);
    VXC_TRY(vxc_transfer(ctx, tensor, host, to_host));
    return to_host ? vxc_report_unseen_fault(ctx) : VXC_OK;
}

vxc_status vxc_tensor_upload(vxc_context *ctx, const void *host, const vxc_tensor *tensor) {
    VXC_RETURN_CALL(ctx, ctx, transfer(ctx, tensor, (void *)host, false));
}

vxc_status vxc_tensor_download(vxc_context *ctx, const vxc_tensor *tensor, void *host) {
    VXC_RETURN_CALL(ctx, ctx, transfer(ctx, tensor, host, true));
}
