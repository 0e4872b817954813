#include "sequences/contexts.h"

#include "sequences/call.h"
#include "support/cuda_calls.h"

enum { ARENA_BYTES = 128 << 20 };

static _Thread_local struct {
    void *streams[2];
    void *arena_memory;
    live_context lasting[2], own;
    live_context *used[2]; /* the first is the usual one */
} mine;

void *thread_stream(int which) { return mine.streams[which]; }

static void wait_for_streams(void) {
    for (int i = 0; settings.gpu && i < 2; i++) {
        int error = cuda_api.wait(mine.streams[i]);
        if (error) give_up("the GPU is lost", cuda_api.error_name(error));
    }
}

void *take_device_memory(size_t size) {
    void *memory = settings.memory.allocate(settings.memory.user, size, 256, mine.streams[0]);
    if (!memory) give_up("no device memory", vxc_last_error());
    wait_for_streams();
    return memory;
}

void return_device_memory(void *memory, size_t size) {
    settings.memory.free(settings.memory.user, memory, size, mine.streams[0]);
}

static vxc_context_options options_for(const live_context *context, int32_t threads) {
    return (vxc_context_options){sizeof(vxc_context_options), settings.device, threads, context->stream,
                                 context->counting.allocate ? &context->counting : NULL};
}

static void open_lasting(void) {
    vxc_allocator arena = VXC_ALLOCATOR_INIT;
    vxc_status status = vxc_allocator_arena(settings.device, mine.arena_memory, ARENA_BYTES, &arena);
    for (int i = 0; i < 2 && status == VXC_OK; i++) {
        live_context *context = &mine.lasting[i];
        *context = (live_context){.name = i ? "arena" : "plain", .counting = VXC_ALLOCATOR_INIT};
        context->stream = mine.streams[0];
        status = vxc_allocator_counting(i ? &arena : &settings.memory, SIZE_MAX, &context->counting);
        vxc_context_options options = options_for(context, 1);
        if (status == VXC_OK) status = vxc_context_create(&options, &context->handle);
    }
    if (status != VXC_OK) give_up("cannot make a context", vxc_last_error());
    vxc_allocator_release(&arena);
}

static void close_context(live_context *context) {
    vxc_context_release(context->handle);
    vxc_allocator_release(&context->counting);
    context->handle = NULL;
}

void open_contexts(void) {
    for (int i = 0; settings.gpu && i < 2; i++) {
        int error = cuda_api.create_stream(&mine.streams[i]);
        if (error) give_up("cannot make a stream", cuda_api.error_name(error));
    }
    mine.arena_memory = take_device_memory(ARENA_BYTES);
    open_lasting();
}

void close_contexts(void) {
    for (int i = 0; i < 2; i++) close_context(&mine.lasting[i]);
    return_device_memory(mine.arena_memory, ARENA_BYTES);
    wait_for_streams();
    for (int i = 0; settings.gpu && i < 2; i++) cuda_api.destroy_stream(mine.streams[i]);
}

void replace_contexts(void) {
    wait_for_streams();
    if (settings.gpu) (void)cuda_api.take_error();
    close_context(&mine.own);
    for (int i = 0; i < 2; i++) close_context(&mine.lasting[i]);
    open_lasting();
}

static void spoil_options(vxc_context_options *options) {
    if (spoil("negative threads")) options->threads = -1;
    if (spoil("no such device")) options->device = -3;
    if (options->allocator && spoil("the allocator of another device")) options->device++;
    if (!settings.gpu && spoil("a stream on the CPU")) options->stream = options;
    if (!options->allocator && spoil_as(STATUS(NO_DEVICE), "an absent GPU")) options->device = 1000;
}

static void make_own(void) {
    live_context *own = &mine.own;
    *own = (live_context){.name = "own", .stream = mine.streams[0], .counting = VXC_ALLOCATOR_INIT};
    own->is_own = true;
    if (!one_in(8)) QUIETLY(vxc_allocator_counting(&settings.memory, SIZE_MAX, &own->counting));
    begin_call(NULL);
    vxc_context_options options = options_for(own, one_in(8) ? 2 : 1);
    spoil_options(&options);
    vxc_context *handle = NULL;
    if (!CALL(vxc_context_create, sized(&options), made(&handle))) return;
    own->handle = handle;
    mine.used[mine.used[0] != &mine.lasting[0]] = own;
}

void begin_contexts(int64_t seed) {
    int usual = one_in(3);
    mine.used[0] = &mine.lasting[usual];
    mine.used[1] = &mine.lasting[!usual];
    if (seed % (settings.gpu ? 32 : 3) == 1) make_own();
}

static void check_no_leak(const live_context *context) {
    vxc_allocator_usage usage = VXC_ALLOCATOR_USAGE_INIT;
    end_call();
    report_next_line();
    if (context->counting.allocate) QUIETLY(vxc_allocator_get_usage(&context->counting, &usage));
    if (usage.live_bytes) fail_sequence("context %s has leaked %zu bytes", context->name, usage.live_bytes);
}

void end_contexts(void) {
    for (int i = 0; i < 2; i++) {
        live_context *context = mine.used[i];
        if (context->is_own) continue;
        if (context->unseen.statuses || one_in(2)) {
            begin_call(context);
            reports_faults();
            CALL(vxc_context_synchronize, context->handle);
        }
        check_no_leak(context);
        QUIETLY(vxc_context_set_stream(context->handle, context->stream = mine.streams[0]));
    }
    if (mine.own.handle) {
        vxc_context *handle = mine.own.handle;
        mine.own.handle = NULL;
        begin_call(&mine.own);
        CALL_VOID(vxc_context_release, handle);
    }
    check_no_leak(&mine.own);
    close_context(&mine.own);
}

live_context *pick_context(void) {
    live_context *context = mine.used[one_in(8)];
    return context->handle ? context : NULL;
}

live_context *other_context(const live_context *context) { return mine.used[context == mine.used[0]]; }

void post_fault(live_context *context, unsigned statuses, uint64_t set_id, bool certain) {
    unseen_faults *unseen = &context->unseen;
    *unseen =
        (unseen_faults){unseen->statuses | statuses, unseen->certain || certain, unseen->count + 1, set_id};
}
