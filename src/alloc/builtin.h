/* What the built-in allocators share: a reference count, and the filling of the public struct. */
#ifndef VXC_ALLOC_BUILTIN_H
#define VXC_ALLOC_BUILTIN_H

#include <stdatomic.h>

#include "core/status.h"
#include "voxconv/allocator.h"

typedef struct vxc_builtin vxc_builtin;

typedef struct vxc_builtin_kind {
    void *(*allocate)(void *user, size_t size, size_t alignment, void *stream);
    void (*free)(void *user, void *pointer, size_t size, void *stream);
    void (*finish)(vxc_builtin *self); /* frees what the state holds; may be NULL */
    size_t state_size;
} vxc_builtin_kind;

/* The first member of each allocator's state. */
struct vxc_builtin {
    atomic_long references;
    const vxc_builtin_kind *kind;
    int32_t device;
};

/* Fills *out with a new allocator. Its state, at out->user, is zero past the first member. */
vxc_status vxc_builtin_create(const vxc_builtin_kind *kind, int32_t device, vxc_allocator *out);

#endif
