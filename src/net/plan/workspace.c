#include "net/plan/workspace.h"

#include <stdlib.h>

enum { UNTIL_JOIN = -1 };

struct vxc_workspace_block {
    size_t size, offset;
    int64_t born, died; /* counted in allocations: it lives while born <= now < died */
    void *recorded;
    vxc_workspace_block *above; /* the next one up, among those placed */
};

static void *record_allocate(void *user, size_t size, size_t alignment, void *stream) {
    vxc_workspace *w = user;
    if (w->count == w->room) {
        vxc_workspace_block *grown = realloc(w->blocks, (size_t)(2 * w->room + 64) * sizeof *grown);
        if (!grown) {
            vxc_fail(VXC_ERR_NO_MEMORY, "out of host memory");
            return NULL;
        }
        w->blocks = grown;
        w->room = 2 * w->room + 64;
    }
    void *pointer = w->lender->allocate(w->lender->user, size, alignment, stream);
    if (!pointer) return NULL;
    w->blocks[w->count] =
        (vxc_workspace_block){.size = size, .born = w->count, .died = INT64_MAX, .recorded = pointer};
    w->count++;
    return pointer;
}

static void record_free(void *user, void *pointer, size_t size, void *stream) {
    vxc_workspace *w = user;
    vxc_workspace_block *block = w->blocks + w->count - 1;
    while (block->recorded != pointer) block--;
    block->died = w->on_branch ? UNTIL_JOIN : w->count;
    w->lender->free(w->lender->user, pointer, size, stream);
}

vxc_allocator vxc_workspace_recorder(vxc_workspace *workspace, int32_t device) {
    return (vxc_allocator){sizeof(vxc_allocator), device, workspace, record_allocate,
                           record_free,           NULL,   NULL};
}

void vxc_workspace_join(vxc_workspace *w) {
    for (int64_t i = 0; !w->bytes && i < w->count; i++)
        if (w->blocks[i].died == UNTIL_JOIN) w->blocks[i].died = w->count;
}

typedef struct block_ref {
    vxc_workspace_block *block;
} block_ref;

static int larger_first(const void *left, const void *right) {
    const vxc_workspace_block *a = ((const block_ref *)left)->block;
    const vxc_workspace_block *b = ((const block_ref *)right)->block;
    if (a->size != b->size) return a->size > b->size ? -1 : 1;
    return a->born < b->born ? -1 : 1;
}

/* Takes the lowest gap among the placed blocks that live at the same time. Sizes are aligned, so offsets
 * are. */
static void place(vxc_workspace_block *block, vxc_workspace_block **lowest) {
    for (const vxc_workspace_block *other = *lowest; other && other->offset < block->offset + block->size;
         other = other->above)
        if (other->born < block->died && block->born < other->died &&
            other->offset + other->size > block->offset)
            block->offset = other->offset + other->size;
    while (*lowest && (*lowest)->offset < block->offset) lowest = &(*lowest)->above;
    block->above = *lowest;
    *lowest = block;
}

vxc_status vxc_workspace_lay_out(vxc_workspace *w) {
    block_ref *order = malloc((size_t)w->count * sizeof *order);
    VXC_REQUIRE_HOST_MEMORY(order);
    for (int64_t i = 0; i < w->count; i++) order[i].block = &w->blocks[i];
    qsort(order, (size_t)w->count, sizeof *order, larger_first);
    vxc_workspace_block *lowest = NULL;
    for (int64_t i = 0; i < w->count; i++) {
        vxc_workspace_block *block = order[i].block;
        place(block, &lowest);
        if (block->offset + block->size > w->bytes) w->bytes = block->offset + block->size;
    }
    free(order);
    return VXC_OK;
}

static void *serve(void *user, size_t size, size_t alignment, void *stream) {
    (void)alignment, (void)stream;
    vxc_workspace *w = user;
    if (w->next < w->count && size <= w->blocks[w->next].size) return w->memory + w->blocks[w->next++].offset;
    vxc_fail(VXC_ERR_NO_MEMORY, "the frame needs more than was planned");
    return NULL;
}

static void keep(void *user, void *pointer, size_t size, void *stream) {
    (void)user, (void)pointer, (void)size, (void)stream;
}

vxc_allocator vxc_workspace_server(vxc_workspace *workspace, int32_t device) {
    workspace->next = 0;
    return (vxc_allocator){sizeof(vxc_allocator), device, workspace, serve, keep, NULL, NULL};
}

void vxc_workspace_free(vxc_workspace *workspace) { free(workspace->blocks); }
