#include <stdlib.h>

#include "alloc/builtin.h"

static void *host_allocate(void *user, size_t size, size_t alignment, void *stream) {
    (void)user, (void)stream;
    if (alignment < sizeof(void *)) alignment = sizeof(void *);
    if (size > INT64_MAX / 2) return NULL;
    return aligned_alloc(alignment, (size_t)vxc_round_up((int64_t)size, (int64_t)alignment));
}

static void host_free(void *user, void *pointer, size_t size, void *stream) {
    (void)user, (void)size, (void)stream;
    free(pointer);
}

vxc_status vxc_allocator_host(vxc_allocator *out) {
    static const vxc_builtin_kind kind = {host_allocate, host_free, NULL, sizeof(vxc_builtin)};
    return vxc_blame(__func__, vxc_builtin_create(&kind, VXC_DEVICE_CPU, out));
}
