#include "core/memory.h"

#include <stdlib.h>
#include <string.h>

void vxc_layout_add(vxc_layout *layout, void *pointer_address, int64_t count, size_t element_size) {
    void *none = NULL;
    memcpy(pointer_address, &none, sizeof none);
    if (!count || !element_size) return;
    size_t bytes = 0;
    size_t end = 0;
    if (layout->count == VXC_MAX_SLICES || __builtin_mul_overflow(count, element_size, &bytes) ||
        __builtin_add_overflow(layout->size, bytes, &end) || end > INT64_MAX / 2) {
        layout->size = SIZE_MAX;
        return;
    }
    layout->slices[layout->count].pointer_address = pointer_address;
    layout->slices[layout->count++].offset = layout->size;
    layout->size = (size_t)vxc_round_up((int64_t)end, VXC_ALIGNMENT);
}

static vxc_status take(vxc_context *ctx, size_t size, void **data) {
    const vxc_allocator *allocator = &ctx->allocator;
    uint64_t failures = vxc_failure_count();
    *data = allocator->allocate(allocator->user, size, VXC_ALIGNMENT, ctx->stream);
    if (!*data) {
        bool explained = vxc_failure_count() != failures && vxc_last_status() != VXC_OK;
        VXC_ENSURE(explained, VXC_ERR_NO_MEMORY, "the allocator could not supply %zu bytes", size);
        return vxc_fail(vxc_last_status(), "the allocator could not supply %zu bytes: %s", size,
                        vxc_last_error());
    }
    if ((uintptr_t)*data % VXC_ALIGNMENT == 0) return VXC_OK;
    allocator->free(allocator->user, *data, size, ctx->stream);
    return VXC_FAIL(VXC_ERR_INVALID, "the allocator ignored the alignment of %d bytes", VXC_ALIGNMENT);
}

vxc_status vxc_allocate(vxc_context *ctx, const vxc_layout *layout, vxc_block **list) {
    if (!layout->size) return VXC_OK;
    VXC_ENSURE(layout->size != SIZE_MAX, VXC_ERR_NO_MEMORY, "the memory needed exceeds the address space");
    vxc_block *block = malloc(sizeof *block);
    VXC_REQUIRE_HOST_MEMORY(block);
    *block = (vxc_block){.size = layout->size, .capture = ctx->capture, .next = *list};
    vxc_status status = take(ctx, block->size, &block->data);
    if (status != VXC_OK) {
        free(block);
        return status;
    }
    for (int32_t i = 0; i < layout->count; i++) {
        void *slice = (char *)block->data + layout->slices[i].offset;
        memcpy(layout->slices[i].pointer_address, &slice, sizeof slice);
    }
    *list = block;
    return VXC_OK;
}

static void free_head(vxc_context *ctx, vxc_block **list) {
    vxc_block *block = *list;
    *list = block->next;
    if (ctx->capture && block->capture != ctx->capture && !ctx->in_frame) {
        /* A graph cannot free memory that it did not take. A frame frees only its own, and must do so while
         * its allocator is in place, even if CUDA has given the capture up. */
        block->next = ctx->deferred;
        ctx->deferred = block;
        return;
    }
    ctx->allocator.free(ctx->allocator.user, block->data, block->size, ctx->stream);
    free(block);
}

void vxc_free_blocks(vxc_context *ctx, vxc_block **list) {
    while (*list) free_head(ctx, list);
}

void vxc_scratch_rewind(vxc_context *ctx, const vxc_block *mark) {
    while (ctx->scratch != mark) free_head(ctx, &ctx->scratch);
}
