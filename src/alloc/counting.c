/* A wrapper that counts another allocator's bytes and can limit them. */
#include "alloc/builtin.h"
#include "core/context.h"

typedef struct counting_state {
    vxc_builtin base;
    vxc_allocator inner;
    size_t limit;
    atomic_size_t live, peak;
    atomic_uint_least64_t allocations;
} counting_state;

static void *counting_allocate(void *user, size_t size, size_t alignment, void *stream) {
    counting_state *self = user;
    size_t live = atomic_load(&self->live);
    do {
        if (size > self->limit - live) {
            vxc_fail(VXC_ERR_NO_MEMORY, "%zu bytes are live and the limit is %zu", live, self->limit);
            return NULL;
        }
    } while (!atomic_compare_exchange_weak(&self->live, &live, live + size));

    void *pointer = self->inner.allocate(self->inner.user, size, alignment, stream);
    if (!pointer) {
        atomic_fetch_sub(&self->live, size);
        return NULL;
    }
    size_t peak = atomic_load(&self->peak);
    while (peak < live + size && !atomic_compare_exchange_weak(&self->peak, &peak, live + size)) {
    }
    atomic_fetch_add(&self->allocations, 1);
    return pointer;
}

static void counting_free(void *user, void *pointer, size_t size, void *stream) {
    counting_state *self = user;
    self->inner.free(self->inner.user, pointer, size, stream);
    atomic_fetch_sub(&self->live, size);
}

static void counting_finish(vxc_builtin *base) { vxc_allocator_release(&((counting_state *)base)->inner); }

static vxc_status create(const vxc_allocator *given, size_t limit, vxc_allocator *out) {
    static const vxc_builtin_kind kind = {counting_allocate, counting_free, counting_finish,
                                          sizeof(counting_state)};
    vxc_allocator inner;
    VXC_TRY(vxc_read_allocator("inner", given, &inner));
    VXC_REQUIRE(out != given, "out is inner, whose reference would be lost");
    VXC_TRY(vxc_builtin_create(&kind, inner.device, out));
    counting_state *self = out->user;
    self->inner = inner;
    self->limit = limit;
    if (inner.retain) inner.retain(inner.user);
    return VXC_OK;
}

vxc_status vxc_allocator_counting(const vxc_allocator *inner, size_t limit, vxc_allocator *out) {
    return vxc_blame(__func__, create(inner, limit, out));
}

static vxc_status get_usage(const vxc_allocator *counting, vxc_allocator_usage *usage) {
    VXC_REQUIRE_ARG(counting);
    VXC_REQUIRE(counting->allocate == counting_allocate, "counting was not made by vxc_allocator_counting()");
    counting_state *self = counting->user;
    vxc_allocator_usage now = {sizeof now, atomic_load(&self->live), atomic_load(&self->peak),
                               atomic_load(&self->allocations)};
    return vxc_write_struct("usage", &now, usage);
}

vxc_status vxc_allocator_get_usage(const vxc_allocator *counting, vxc_allocator_usage *usage) {
    return vxc_blame(__func__, get_usage(counting, usage));
}
