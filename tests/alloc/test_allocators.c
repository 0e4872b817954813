#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "support/child.h"
#include "support/layers.h"

static char *take(const vxc_allocator *allocator, size_t size, size_t alignment) {
    return allocator->allocate(allocator->user, size, alignment, fx.stream);
}

static void give(const vxc_allocator *allocator, void *block, size_t size) {
    allocator->free(allocator->user, block, size, fx.stream);
}

static vxc_allocator *blank_allocator(void) {
    vxc_allocator *allocator = scratch(sizeof *allocator);
    *allocator = (vxc_allocator)VXC_ALLOCATOR_INIT;
    return allocator;
}

static vxc_allocator *make_counting(const vxc_allocator *inner, size_t limit) {
    vxc_allocator *counting = blank_allocator();
    MAKE(counting, vxc_allocator_counting(inner, limit, counting));
    return counting;
}

static vxc_allocator *make_arena(void *buffer, size_t size) {
    vxc_allocator *arena = blank_allocator();
    MAKE(arena, vxc_allocator_arena(fx.device, buffer, size, arena));
    return arena;
}

TEST_EACH(gives_aligned_separate_blocks, ON_BOTH, ALLOCATOR_KINDS, allocator_names[item]) {
    const vxc_allocator *allocator = make_allocator(item);
    ck_assert_int_eq(allocator->device, fx.device);
    enum { BLOCKS = 9, SIZE = 37 };
    char *blocks[BLOCKS], bytes[SIZE];
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = take(allocator, SIZE, (size_t)1 << i);
        ck_assert_ptr_nonnull(blocks[i]);
        ck_assert_uint_eq((uintptr_t)blocks[i] & ((1U << i) - 1), 0);
        device_fill(blocks[i], i, SIZE);
    }
    for (int i = 0; i < BLOCKS; i++) {
        device_copy(bytes, blocks[i], SIZE);
        ck_assert(bytes[0] == i && bytes[SIZE - 1] == i);
        give(allocator, blocks[i], SIZE);
    }
}

TEST_EACH(serves_a_convolution, ON_BOTH, ALLOCATOR_KINDS, allocator_names[item]) {
    use_allocator(make_allocator(item));
    twin_map map = make_map(make_set(NULL, random_set(3, 500, 2, STRIDE(1))), CUBE(3, 2), TO_STRIDED, NULL);
    check_layer(map, (layer_spec){.cin = 8, .cout = 8});
    fx.variant.path = VXC_PATH_EXPLICIT;
    check_layer(map, (layer_spec){.cin = 8, .cout = 8});
}

TEST(counts_and_limits, ON_BOTH) {
    const vxc_allocator *counting = make_counting(&fx.memory, 1000);
    char *first = take(counting, 600, 16), *second = take(counting, 400, 16);
    ck_assert(first && second);
    ck_assert_ptr_null(take(counting, 1, 16));
    ck_assert_ptr_null(take(counting, SIZE_MAX - 500, 16));
    give(counting, first, 600);
    vxc_allocator_usage usage = usage_of(counting);
    ck_assert(usage.live_bytes == 400 && usage.peak_bytes == 1000 && usage.allocations == 2);
    first = take(counting, 100, 16);
    ck_assert_ptr_nonnull(first);
    give(counting, first, 100);
    give(counting, second, 400);
    usage = usage_of(counting);
    ck_assert(usage.live_bytes == 0 && usage.peak_bytes == 1000 && usage.allocations == 3);
}

TEST(does_not_count_what_the_inner_one_refuses, ON_BOTH) {
    const vxc_allocator *counting = make_counting(make_arena(device_scratch(256), 256), SIZE_MAX);
    ck_assert_ptr_null(take(counting, 257, 1));
    vxc_allocator_usage usage = usage_of(counting);
    ck_assert(usage.live_bytes == 0 && usage.peak_bytes == 0 && usage.allocations == 0);
}

TEST(arena_fills_up_and_joins_free_parts, ON_BOTH) {
    enum { PART = 1024, PARTS = 4 };
    char *buffer = device_scratch(PARTS * PART), *parts[PARTS];
    const vxc_allocator *arena = make_arena(buffer, PARTS * PART);
    for (int i = 0; i < PARTS; i++) {
        parts[i] = take(arena, PART, 256);
        ck_assert_ptr_eq(parts[i], buffer + i * PART);
    }
    ck_assert_ptr_null(take(arena, 1, 1));
    give(arena, parts[0], PART);
    give(arena, parts[2], PART);
    ck_assert_ptr_null(take(arena, PART + 1, 1));
    give(arena, parts[1], PART);
    ck_assert_ptr_eq(take(arena, 3 * PART, 256), buffer);
    give(arena, buffer, 3 * PART);
    give(arena, parts[3], PART);
    ck_assert_ptr_null(take(arena, SIZE_MAX, 256));
    ck_assert_ptr_eq(take(arena, PARTS * PART, 256), buffer);
    give(arena, buffer, PARTS * PART);
}

TEST(arena_aligns_within_an_odd_buffer, ON_BOTH) {
    char *buffer = device_scratch(1024);
    const vxc_allocator *arena = make_arena(buffer + 3, 1021);
    ck_assert_ptr_null(take(arena, 769, 256));
    ck_assert_ptr_eq(take(arena, 768, 256), buffer + 256);
    give(arena, buffer + 256, 768);
    ck_assert_ptr_eq(take(arena, 1021, 1), buffer + 3);
    give(arena, buffer + 3, 1021);
}

typedef struct worker {
    pthread_t thread;
    const vxc_allocator *allocator;
    char mark;
    int clashes;
} worker;

enum { WORKERS = 4, ROUNDS = 20000 };

static void *churn(void *argument) {
    worker *self = argument;
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = 1 + (size_t)round % 200;
        volatile char *block = take(self->allocator, size, 8);
        self->clashes += !block;
        if (!block) continue;
        for (size_t i = 0; i < size; i++) block[i] = self->mark;
        for (size_t i = 0; i < size; i++) self->clashes += block[i] != self->mark;
        give(self->allocator, (void *)block, size);
    }
    return NULL;
}

TEST(is_thread_safe, ON_CPU) {
    const vxc_allocator *counting = make_counting(make_arena(device_scratch(4096), 4096), SIZE_MAX);
    worker workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = (worker){.allocator = counting, .mark = (char)i};
        ck_assert_int_eq(pthread_create(&workers[i].thread, NULL, churn, &workers[i]), 0);
    }
    for (int i = 0; i < WORKERS; i++) ck_assert_int_eq(pthread_join(workers[i].thread, NULL), 0);
    for (int i = 0; i < WORKERS; i++) ck_assert_int_eq(workers[i].clashes, 0);
    ck_assert_uint_eq(usage_of(counting).live_bytes, 0);
    ck_assert_uint_eq(usage_of(counting).allocations, WORKERS * ROUNDS);
}

typedef struct busy_thread {
    const vxc_allocator *arena;
    pthread_t thread;
    atomic_bool going, stop;
} busy_thread;

static void *keep_busy(void *object) {
    busy_thread *self = object;
    while (!self->stop) {
        give(self->arena, take(self->arena, 64, 64), 64);
        self->going = true;
    }
    return NULL;
}

static void stop_thread(void *object) {
    busy_thread *self = object;
    self->stop = true;
    (void)pthread_join(self->thread, NULL);
}

/* The other thread is nearly always inside the arena, and does not exist in the child. */
TEST(arena_serves_a_child_forked_while_it_is_busy, ON_CPU) {
    const vxc_allocator *arena = make_arena(device_scratch(4096), 4096);
    busy_thread *busy = scratch(sizeof *busy);
    *busy = (busy_thread){.arena = arena};
    ck_assert_int_eq(pthread_create(&busy->thread, NULL, keep_busy, busy), 0);
    defer(stop_thread, busy);
    while (!busy->going) (void)usleep(100);
    for (int round = 0; round < 20; round++) {
        pid_t child = fork_child();
        if (child == 0) _exit(!take(arena, 1024, 64));
        assert_child_succeeds(child);
    }
}

TEST_EACH(refuses_a_child_that_inherits_cuda, ON_GPU, ALLOCATOR_KINDS, allocator_names[item]) {
    const vxc_allocator *allocator = make_allocator(item);
    char *block = take(allocator, 256, 256);
    ck_assert_ptr_nonnull(block);
    pid_t child = fork_child();
    if (child == 0) {
        give(allocator, block, 256);
        _exit(take(allocator, 256, 256) || !strstr(vxc_last_error(), "forked"));
    }
    assert_child_succeeds(child);
    give(allocator, block, 256);
}

TEST(outlives_the_callers_reference, ON_BOTH) {
    vxc_allocator *inner = make_allocator(POOL_ALLOCATOR), *counting = make_counting(inner, 100000);
    vxc_context_options options = {sizeof options, fx.device, 0, fx.stream, counting};
    vxc_context *ctx = NULL;
    MAKE(ctx, vxc_context_create(&options, &ctx));
    vxc_allocator_release(inner);
    vxc_allocator_release(counting);
    ck_assert(!counting->allocate && !counting->user);
    vxc_tensor tensor;
    OK(vxc_tensor_alloc(ctx, 50000, 1, VXC_U8, &tensor));
    REFUSED(VXC_ERR_NO_MEMORY, "limit", vxc_tensor_alloc(ctx, 60000, 1, VXC_U8, &tensor));
}

TEST(refuses_bad_arguments, ON_BOTH) {
    vxc_allocator out = VXC_ALLOCATOR_INIT;
    vxc_allocator_usage usage = VXC_ALLOCATOR_USAGE_INIT;
    REFUSED(VXC_ERR_INVALID, "out", vxc_allocator_host(NULL));
    REFUSED(VXC_ERR_INVALID, "struct_size", vxc_allocator_host(&(vxc_allocator){0}));
    REFUSED(VXC_ERR_INVALID, "buffer", vxc_allocator_arena(fx.device, NULL, 16, &out));
    REFUSED(VXC_ERR_INVALID, "inner", vxc_allocator_counting(NULL, 0, &out));
    REFUSED(VXC_ERR_INVALID, "counting", vxc_allocator_get_usage(&fx.memory, &usage));
    REFUSED(VXC_ERR_NO_DEVICE, NULL, vxc_allocator_pool(1000, &out));
    REFUSED(VXC_ERR_NO_DEVICE, NULL, vxc_allocator_cuda(1000, &out));
    ck_assert(!out.allocate);
}

TEST(refuses_memory_of_the_wrong_device, ON_GPU) {
    vxc_allocator *host = blank_allocator();
    REFUSED(VXC_ERR_INVALID, "buffer", vxc_allocator_arena(0, scratch(4096), 4096, host));
    MAKE(host, vxc_allocator_host(host));
    vxc_context_options options = {sizeof options, 0, 0, NULL, host};
    vxc_context *ctx = NULL;
    REFUSED(VXC_ERR_INVALID, "allocator", vxc_context_create(&options, &ctx));
}
