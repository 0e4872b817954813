/* Contexts, allocators, and the calls that describe the library. */
#include <string.h>
#include <voxconv/runtime.h>

#include "sequences/steps.h"

static void synchronize(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    reports_faults();
    if (CALL(vxc_context_synchronize, context_argument(false)) || call_status() == VXC_ERR_INVALID) return;
    vxc_fault_info info = VXC_FAULT_INFO_INIT;
    begin_call(context);
    if (CALL(vxc_context_last_fault, context_argument(false), required_sized(&info))) CHECK(info.set_id > 0);
}

static void move_to_a_stream(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    void *stream = thread_stream(random_int(0, 1));
    if (one_in(3)) {
        CALL(vxc_context_detach_stream, context_argument(false));
        begin_call(context);
        CALL(vxc_context_set_stream, context->handle, context->stream);
        return;
    }
    if (!settings.gpu && spoil("a stream on the CPU")) stream = &stream;
    if (CALL(vxc_context_set_stream, context_argument(false), stream)) context->stream = stream;
}

static void release_context_early(void) {
    live_context *context = pick_context();
    if (!context || !context->is_own) return;
    begin_call(context);
    vxc_context *handle = context->handle;
    context->handle = NULL;
    CALL_VOID(vxc_context_release, handle);
}

static void describe_context(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    vxc_diagnostics counters = VXC_DIAGNOSTICS_INIT;
    vxc_fault_info fault = VXC_FAULT_INFO_INIT;
    int32_t device = 0;
    const char *name = NULL;
    vxc_stream_info stream = VXC_STREAM_INFO_INIT;
    switch (random_int(0, 4)) {
    case 0:
        CALL_FOR(device, vxc_context_device, context->handle);
        CHECK_EQUAL(device, settings.device);
        break;
    case 1:
        CALL_FOR(name, vxc_context_device_name, context->handle);
        CHECK(strstr(name, settings.gpu ? "cuda:0" : "cpu") == name);
        break;
    case 2: CALL(vxc_context_last_fault, context_argument(false), required_sized(&fault)); break;
    case 3:
        if (CALL(vxc_context_query_stream, context_argument(false), required_sized(&stream)))
            CHECK(!stream.capture && (settings.gpu || stream.idle));
        break;
    default:
        if (CALL(vxc_context_diagnostics, context_argument(false), required_sized(&counters)))
            CHECK(settings.gpu || counters.waits == 0);
    }
}

static bool make_allocator(int kind, void *buffer, size_t size, vxc_allocator *out) {
    int32_t device = settings.device;
    if (kind == 0) return CALL(vxc_allocator_host, required_sized(out));
    if (kind == 1) {
        if (spoil("no buffer")) buffer = NULL;
        return CALL(vxc_allocator_arena, device, buffer, size, required_sized(out));
    }
    /* A run on the CPU starts no GPU, and making a pool is slow. */
    if (!settings.gpu || !one_in(4)) {
        device = VXC_DEVICE_CPU;
        refuse(VXC_CUDA ? STATUS(INVALID) : STATUS(NO_DEVICE));
    }
    return kind == 2 ? CALL(vxc_allocator_cuda, device, required_sized(out))
                     : CALL(vxc_allocator_pool, device, required_sized(out));
}

static void release_allocator_by_call(vxc_allocator *allocator) {
    begin_call(NULL);
    CALL_VOID(vxc_allocator_release, allocator);
    CHECK(!allocator->allocate);
}

/* The wrapper must keep the inner allocator alive, and hold to its limit. */
static void count_allocations(vxc_allocator *inner, bool may_allocate) {
    enum { LIMIT = 1000 };
    vxc_allocator counting = VXC_ALLOCATOR_INIT;
    begin_call(NULL);
    bool wrapped = CALL(vxc_allocator_counting, required(inner), LIMIT, required_sized(&counting));
    release_allocator_by_call(inner);
    if (!wrapped) return;
    size_t size = (size_t)random_int(1, 2 * LIMIT);
    void *block = may_allocate ? counting.allocate(counting.user, size, 64, thread_stream(0)) : NULL;
    CHECK((block != NULL) == (may_allocate && size <= LIMIT));
    vxc_allocator_usage usage = VXC_ALLOCATOR_USAGE_INIT;
    begin_call(NULL);
    if (CALL(vxc_allocator_get_usage, required(&counting), required_sized(&usage)))
        CHECK_EQUAL(usage.live_bytes, block ? size : 0);
    if (block) counting.free(counting.user, block, size, thread_stream(0));
    release_allocator_by_call(&counting);
}

static void try_an_allocator(void) {
    enum { BYTES = 4096 };
    int kind = random_int(0, 3);
    void *buffer = take_device_memory(BYTES);
    vxc_allocator inner = VXC_ALLOCATOR_INIT;
    begin_call(NULL);
    /* The GPU's two hand out no block here: cudaFree() would wait for every thread's work. */
    if (make_allocator(kind, buffer, BYTES, &inner)) count_allocations(&inner, kind < 2);
    return_device_memory(buffer, BYTES);
}

static void describe_machine(void) {
    vxc_cuda_info cuda = VXC_CUDA_INFO_INIT;
    vxc_device_info info = VXC_DEVICE_INFO_INIT;
    int32_t count = -1, device = ONE_OF(int32_t, -1, 0, 1000);
    begin_call(NULL);
    if (one_in(3)) {
        if (CALL(vxc_cuda_get_info, required_sized(&cuda))) CHECK_EQUAL(cuda.runtime_version > 0, VXC_CUDA);
        return;
    }
    if (!settings.gpu) may_refuse(STATUS(NO_DEVICE));
    if (one_in(2)) {
        if (CALL(vxc_device_count, required(&count))) CHECK(count > 0);
        return;
    }
    if (device) refuse(device < 0 ? STATUS(INVALID) : STATUS(NO_DEVICE));
    if (CALL(vxc_device_get_info, device, required_sized(&info))) CHECK(info.multiprocessors > 0);
}

static void name_things(void) {
    static const size_t sizes[] = {4, 8, 2, 2, 4, 1, 0, 0, 0};
    int number = random_int(0, COUNT(sizes) - 1);
    const char *name = NULL;
    size_t size = 0;
    vxc_status status = VXC_OK;
    begin_call(NULL);
    switch (random_int(0, 5)) {
    case 0: CALL_FOR(name, vxc_version, ); break;
    case 1: CALL_FOR(name, vxc_status_name, (vxc_status)(2 * number - 1)); break;
    case 2: CALL_FOR(name, vxc_op_name, (vxc_op)number); break;
    case 3: CALL_FOR(name, vxc_last_error, ); break;
    case 4:
        CALL_FOR(size, vxc_dtype_size, (vxc_dtype)number);
        CHECK_EQUAL(size, sizes[number]);
        return;
    default:
        CALL_FOR(status, vxc_fail, VXC_ERR_IO, "%d", number);
        CHECK(status == VXC_ERR_IO && vxc_last_error()[0] == '0' + number);
        return;
    }
    CHECK(name && *name);
}

const step context_steps[] = {{synchronize, 10},     {move_to_a_stream, 3}, {release_context_early, 2},
                              {describe_context, 3}, {try_an_allocator, 3}, {describe_machine, 2},
                              {name_things, 3},      {release_any, 20},     {NULL, 0}};
