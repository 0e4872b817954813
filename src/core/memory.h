/* Memory from the context's allocator. All of it is taken and freed inside a scope. */
#ifndef VXC_CORE_MEMORY_H
#define VXC_CORE_MEMORY_H

#include "core/context.h"

VXC_BEGIN_C

enum { VXC_ALIGNMENT = 256, VXC_MAX_SLICES = 16 };

struct vxc_block {
    void *data;
    size_t size;
    uint64_t capture;
    vxc_block *next;
};

/* Arrays that will share one allocation, each aligned. Start from {0}. */
typedef struct vxc_layout {
    size_t size; /* SIZE_MAX once it has overflowed */
    int32_t count;
    struct {
        void *pointer_address;
        size_t offset;
    } slices[VXC_MAX_SLICES];
} vxc_layout;

/* Adds `count` elements. The pointer is set when the layout is allocated; with no bytes it is NULL at once.
 */
void vxc_layout_add(vxc_layout *layout, void *pointer_address, int64_t count, size_t element_size);
#define VXC_LAYOUT_ADD(layout, pointer, count) vxc_layout_add(layout, &(pointer), count, sizeof *(pointer))

/* Allocates the layout and puts its block at the head of `list`. An empty layout adds nothing. */
vxc_status vxc_allocate(vxc_context *ctx, const vxc_layout *layout, vxc_block **list);

/* Frees every block of `list`, in stream order, and empties it. */
void vxc_free_blocks(vxc_context *ctx, vxc_block **list);

/* Allocates the layout until the public call ends. */
static inline vxc_status vxc_scratch(vxc_context *ctx, const vxc_layout *layout) {
    return vxc_allocate(ctx, layout, &ctx->scratch);
}

/* Frees the scratch taken since ctx->scratch was `mark`. */
void vxc_scratch_rewind(vxc_context *ctx, const vxc_block *mark);

VXC_END_C

#endif
