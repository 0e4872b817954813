#include <stdlib.h>
#include <sys/mman.h>

#include "alloc/builtin.h"

/* A large block is often fresh from the system, and its first use then costs a fault for every page. */
static void ask_for_huge_pages(char *block, size_t size) {
#ifdef MADV_HUGEPAGE
    enum { HUGE_PAGE = 2 << 20 };
    size_t head = -(uintptr_t)block % HUGE_PAGE;
    if (size >= head + HUGE_PAGE)
        (void)madvise(block + head, (size - head) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#else
    (void)block, (void)size;
#endif
}

static void *host_allocate(void *user, size_t size, size_t alignment, void *stream) {
    (void)user, (void)stream;
    if (alignment < sizeof(void *)) alignment = sizeof(void *);
    if (size > INT64_MAX / 2) return NULL;
    char *block = aligned_alloc(alignment, (size_t)vxc_round_up((int64_t)size, (int64_t)alignment));
    if (block) ask_for_huge_pages(block, size);
    return block;
}

static void host_free(void *user, void *pointer, size_t size, void *stream) {
    (void)user, (void)size, (void)stream;
    free(pointer);
}

vxc_status vxc_allocator_host(vxc_allocator *out) {
    static const vxc_builtin_kind kind = {host_allocate, host_free, NULL, sizeof(vxc_builtin)};
    return vxc_blame(__func__, vxc_builtin_create(&kind, VXC_DEVICE_CPU, out));
}
