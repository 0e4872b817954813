/* First fit over a caller's buffer. The books are kept on the host, so every byte of the buffer is usable. */
#include <pthread.h>
#include <stdlib.h>

#include "alloc/builtin.h"
#include "alloc/graph_lease.h"
#include "core/gate/gpu.h"

/* The spans cover the buffer in address order. */
typedef struct span {
    size_t start, end;
    bool taken;
    vxc_lease *lease; /* while it is live, only its graph may take the span again */
    struct span *next;
} span;

typedef struct arena_state {
    vxc_builtin base;
    pthread_mutex_t gpu_lock;
    char *buffer;
    size_t size;
    span *spans;
    vxc_lease *latest;
} arena_state;

/* A forked child may go on using a CPU arena, so a fork waits for this lock, which they all share. A GPU
 * arena has its own, since it calls CUDA while it holds it. */
static pthread_mutex_t host_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_host(void) { (void)pthread_mutex_lock(&host_lock); }
static void unlock_host(void) { (void)pthread_mutex_unlock(&host_lock); }

__attribute__((constructor)) static void watch_for_fork(void) {
    (void)pthread_atfork(lock_host, unlock_host, unlock_host);
}

/* NULL if the arena is a GPU's and has been inherited by a fork. */
static pthread_mutex_t *lock_of(arena_state *self) {
#if VXC_CUDA
    if (self->base.device != VXC_DEVICE_CPU) return vxc_cuda_is_inherited() ? NULL : &self->gpu_lock;
#endif
    (void)self;
    return &host_lock;
}

static void set_lease(vxc_lease **holder, vxc_lease *lease) {
    vxc_lease_retain(lease);
    vxc_lease_release(*holder);
    *holder = lease;
}

static void absorb_next(span *s) {
    span *next = s->next;
    s->end = next->end;
    s->next = next->next;
    vxc_lease_release(next->lease);
    free(next);
}

static bool split(span *s, size_t at) {
    span *rest = malloc(sizeof *rest);
    if (!rest) return false;
    *rest = (span){at, s->end, false, vxc_lease_retain(s->lease), s->next};
    s->end = at;
    s->next = rest;
    return true;
}

static bool is_open(const span *s, const vxc_lease *current) {
    return s && !s->taken && (s->lease == current || !vxc_lease_is_live(s->lease));
}

/* Takes [start, end) out of the open spans that begin with `s`, which holds `start`. */
static bool carve(span *s, size_t start, size_t end, vxc_lease *current) {
    if (start > s->start) {
        if (!split(s, start)) return false;
        s = s->next;
    }
    span *last = s;
    while (last->end < end && last->next) last = last->next;
    if (last->end > end && !split(last, end)) return false;
    while (s->end < end && s->next) absorb_next(s);
    s->taken = true;
    set_lease(&s->lease, current);
    return true;
}

static void *take(arena_state *self, size_t size, size_t alignment, vxc_lease *current) {
    size_t largest = 0;
    for (span *s = self->spans; s; s = s->next) {
        if (!is_open(s, current)) continue;
        span *last = s;
        while (is_open(last->next, current)) last = last->next;
        size_t start = s->start + (-(uintptr_t)(self->buffer + s->start) & (alignment - 1));
        size_t room = start < last->end ? last->end - start : 0;
        if (room >= size) {
            while (s->end <= start) s = s->next;
            if (carve(s, start, start + size, current)) return self->buffer + start;
            vxc_fail(VXC_ERR_NO_MEMORY, "out of host memory");
            return NULL;
        }
        if (room > largest) largest = room;
        s = last;
    }
    vxc_fail(VXC_ERR_NO_MEMORY, "the largest free part of the %zu-byte arena has %zu", self->size, largest);
    return NULL;
}

static void *arena_allocate(void *user, size_t size, size_t alignment, void *stream) {
    arena_state *self = user;
    void *pointer = NULL;
    vxc_lease *current = NULL;
    pthread_mutex_t *lock = lock_of(self);
    if (!lock) {
        (void)VXC_IF_CUDA(vxc_cuda_check_not_inherited());
        return NULL;
    }
    (void)pthread_mutex_lock(lock);
    if (size && vxc_lease_current(self->base.device, stream, self->latest, &current) == VXC_OK) {
        if (current) set_lease(&self->latest, current);
        pointer = take(self, size, alignment, current);
        vxc_lease_release(current);
    }
    (void)pthread_mutex_unlock(lock);
    return pointer;
}

static void arena_free(void *user, void *pointer, size_t size, void *stream) {
    (void)size, (void)stream;
    arena_state *self = user;
    pthread_mutex_t *lock = lock_of(self);
    if (!lock) return;
    (void)pthread_mutex_lock(lock);
    for (span *s = self->spans; s; s = s->next) {
        if (self->buffer + s->start == pointer) s->taken = false;
        if (!vxc_lease_is_live(s->lease)) set_lease(&s->lease, NULL);
    }
    for (span *s = self->spans; s; s = s->next)
        while (!s->taken && s->next && !s->next->taken && s->lease == s->next->lease) absorb_next(s);
    (void)pthread_mutex_unlock(lock);
}

static void arena_finish(vxc_builtin *base) {
    arena_state *self = (arena_state *)base;
    while (self->spans && self->spans->next) absorb_next(self->spans);
    if (self->spans) vxc_lease_release(self->spans->lease);
    free(self->spans);
    vxc_lease_release(self->latest);
    (void)pthread_mutex_destroy(&self->gpu_lock);
}

static vxc_status create(int32_t device, void *buffer, size_t size, vxc_allocator *out) {
    static const vxc_builtin_kind kind = {arena_allocate, arena_free, arena_finish, sizeof(arena_state)};
    VXC_REQUIRE(buffer || !size, "buffer is NULL, but size is %zu", size);
    VXC_REQUIRE(size <= INT64_MAX, "size is %zu, more than any buffer", size);
    if (device != VXC_DEVICE_CPU) {
        VXC_TRY(VXC_IF_CUDA(vxc_cuda_check_device(device)));
        if (size) VXC_TRY(VXC_IF_CUDA(vxc_cuda_check_memory(device, "buffer", buffer, size)));
    }
    VXC_TRY(vxc_builtin_create(&kind, device, out));
    arena_state *self = out->user;
    (void)pthread_mutex_init(&self->gpu_lock, NULL);
    self->buffer = buffer;
    self->size = size;
    if (!size) return VXC_OK;
    self->spans = malloc(sizeof *self->spans);
    if (!self->spans) {
        vxc_allocator_release(out);
        return VXC_FAIL(VXC_ERR_NO_MEMORY, "out of host memory");
    }
    *self->spans = (span){.end = size};
    return VXC_OK;
}

vxc_status vxc_allocator_arena(int32_t device, void *buffer, size_t size, vxc_allocator *out) {
    return vxc_blame(__func__, create(device, buffer, size, out));
}
