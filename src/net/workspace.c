#include "net/workspace.h"

#include <stdlib.h>

struct vxc_tenant {
    size_t size, offset;
    int64_t born, died; /* counted in allocations: it lives while born <= now < died */
    void *traced;
    vxc_tenant *above; /* the next one up, among those placed */
};

static void *trace_allocate(void *user, size_t size, size_t alignment, void *stream) {
    vxc_workspace *w = user;
    if (w->count == w->room) {
        vxc_tenant *grown = realloc(w->tenants, (size_t)(2 * w->room + 64) * sizeof *grown);
        if (!grown) {
            vxc_fail(VXC_ERR_NO_MEMORY, "out of host memory");
            return NULL;
        }
        w->tenants = grown;
        w->room = 2 * w->room + 64;
    }
    void *pointer = w->lender->allocate(w->lender->user, size, alignment, stream);
    if (!pointer) return NULL;
    w->tenants[w->count] = (vxc_tenant){.size = size, .born = w->count, .died = INT64_MAX, .traced = pointer};
    w->count++;
    return pointer;
}

static void trace_free(void *user, void *pointer, size_t size, void *stream) {
    vxc_workspace *w = user;
    vxc_tenant *tenant = w->tenants + w->count - 1;
    while (tenant->traced != pointer) tenant--;
    tenant->died = w->count;
    w->lender->free(w->lender->user, pointer, size, stream);
}

vxc_allocator vxc_workspace_tracer(vxc_workspace *workspace, int32_t device) {
    return (vxc_allocator){sizeof(vxc_allocator), device, workspace, trace_allocate, trace_free, NULL, NULL};
}

typedef struct turn {
    vxc_tenant *tenant;
} turn;

static int larger_first(const void *left, const void *right) {
    const vxc_tenant *a = ((const turn *)left)->tenant;
    const vxc_tenant *b = ((const turn *)right)->tenant;
    if (a->size != b->size) return a->size > b->size ? -1 : 1;
    return a->born < b->born ? -1 : 1;
}

/* Takes the lowest gap among the placed tenants that live at the same time. Sizes are aligned, so offsets
 * are. */
static void place(vxc_tenant *tenant, vxc_tenant **lowest) {
    for (const vxc_tenant *other = *lowest; other && other->offset < tenant->offset + tenant->size;
         other = other->above)
        if (other->born < tenant->died && tenant->born < other->died &&
            other->offset + other->size > tenant->offset)
            tenant->offset = other->offset + other->size;
    while (*lowest && (*lowest)->offset < tenant->offset) lowest = &(*lowest)->above;
    tenant->above = *lowest;
    *lowest = tenant;
}

vxc_status vxc_workspace_lay_out(vxc_workspace *w) {
    turn *turns = malloc((size_t)w->count * sizeof *turns);
    VXC_REQUIRE_HOST_MEMORY(turns);
    for (int64_t i = 0; i < w->count; i++) turns[i].tenant = &w->tenants[i];
    qsort(turns, (size_t)w->count, sizeof *turns, larger_first);
    vxc_tenant *lowest = NULL;
    for (int64_t i = 0; i < w->count; i++) {
        vxc_tenant *tenant = turns[i].tenant;
        place(tenant, &lowest);
        if (tenant->offset + tenant->size > w->bytes) w->bytes = tenant->offset + tenant->size;
    }
    free(turns);
    return VXC_OK;
}

static void *serve(void *user, size_t size, size_t alignment, void *stream) {
    (void)alignment, (void)stream;
    vxc_workspace *w = user;
    if (w->next < w->count && size <= w->tenants[w->next].size)
        return w->memory + w->tenants[w->next++].offset;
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

void vxc_workspace_free(vxc_workspace *workspace) { free(workspace->tenants); }
