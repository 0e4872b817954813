#include "alloc/builtin.h"

#include <stdlib.h>

static void retain(void *user) { atomic_fetch_add(&((vxc_builtin *)user)->references, 1); }

static void release(void *user) {
    vxc_builtin *self = user;
    if (atomic_fetch_sub(&self->references, 1) != 1) return;
    if (self->kind->finish) self->kind->finish(self);
    free(self);
}

vxc_status vxc_builtin_create(const vxc_builtin_kind *kind, int32_t device, vxc_allocator *out) {
    VXC_REQUIRE_ARG(out);
    VXC_REQUIRE(out->struct_size == sizeof *out, "out->struct_size is %zu; start from VXC_ALLOCATOR_INIT",
                out->struct_size);
    vxc_builtin *self = calloc(1, kind->state_size);
    VXC_REQUIRE_HOST_MEMORY(self);
    atomic_init(&self->references, 1);
    self->kind = kind;
    self->device = device;
    *out = (vxc_allocator){sizeof *out, device, self, kind->allocate, kind->free, retain, release};
    return VXC_OK;
}

void vxc_allocator_release(vxc_allocator *allocator) {
    if (!allocator) return;
    if (allocator->release) allocator->release(allocator->user);
    *allocator = (vxc_allocator)VXC_ALLOCATOR_INIT;
}
