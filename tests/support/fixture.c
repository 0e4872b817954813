#include "support/fixture.h"

#include <stdlib.h>
#include <string.h>

#include "support/matrix.h"

fixture fx;

const conv_variant conv_variants[] = {
    {"auto-f32", false, false, VXC_PATH_AUTO, VXC_F32},
    {"auto-f32", true, false, VXC_PATH_AUTO, VXC_F32}, /* wgmma on sm_90, as ops/conv checks */
    {"auto-f64", false, false, VXC_PATH_AUTO, VXC_F64},
    {"auto-f16", false, false, VXC_PATH_AUTO, VXC_F16},
    {"auto-bf16", false, false, VXC_PATH_AUTO, VXC_BF16},
    {"fma-f32", true, false, VXC_PATH_FUSED_FMA, VXC_F32},
    {"fma-f64", true, false, VXC_PATH_FUSED_FMA, VXC_F64},
    {"mma-f16", true, false, VXC_PATH_FUSED_MMA, VXC_F16},
    {"mma-bf16", true, false, VXC_PATH_FUSED_MMA, VXC_BF16},
    {"mma-f32", true, false, VXC_PATH_FUSED_MMA, VXC_F32},
    {"mma-tf32", true, true, VXC_PATH_FUSED_MMA, VXC_F32},
    {"wgmma-f16", true, false, VXC_PATH_FUSED_WGMMA, VXC_F16},
    {"wgmma-bf16", true, false, VXC_PATH_FUSED_WGMMA, VXC_BF16},
    {"wgmma-tf32", true, true, VXC_PATH_FUSED_WGMMA, VXC_F32},
    {"explicit-f32", true, false, VXC_PATH_EXPLICIT, VXC_F32},
    {"explicit-f64", true, false, VXC_PATH_EXPLICIT, VXC_F64},
    {"explicit-f16", true, false, VXC_PATH_EXPLICIT, VXC_F16},
    {"explicit-bf16", true, false, VXC_PATH_EXPLICIT, VXC_BF16},
    {"explicit-tf32", true, true, VXC_PATH_EXPLICIT, VXC_F32},
    {NULL, false, false, VXC_PATH_AUTO, VXC_F32}};

const conv_variant *default_variant(bool gpu) { return &conv_variants[gpu]; }

const char *const allocator_names[ALLOCATOR_KINDS] = {"pool", "plain", "arena"};

/* The first rule of the allocator interface that the library broke. It is not asserted on the spot, which
 * would jump out of the library. */
static const char *broken_rule;

/* The clean-ups below this mark keep fx.ctx's allocator and stream alive. */
static size_t context_mark;

void assert_cuda(int error, const char *call) {
    if (error) ck_abort_msg("%s gave %s", call, cuda_api.error_name(error));
}

void device_copy(void *to, const void *from, size_t size) {
    if (size == 0) return;
    if (fx.gpu) {
        CUDA(copy(to, from, size, fx.stream));
        CUDA(wait(fx.stream));
    } else {
        memcpy(to, from, size);
    }
}

void device_fill(void *to, int byte, size_t size) {
    if (fx.gpu)
        CUDA(fill(to, byte, size, fx.stream));
    else
        memset(to, byte, size);
}

typedef struct block {
    void *data;
    size_t size;
} block;

static void free_block(void *object) {
    const block *memory = object;
    fx.memory.free(fx.memory.user, memory->data, memory->size, fx.stream);
}

void *device_scratch(size_t size) {
    block *memory = scratch(sizeof *memory);
    *memory = (block){fx.memory.allocate(fx.memory.user, size, 256, fx.stream), size};
    if (!memory->data && size > 1U << 30) skip_test("the device has too little memory for the largest cases");
    if (!memory->data) ck_abort_msg("no device memory for %zu bytes: %s", size, vxc_last_error());
    defer(free_block, memory);
    return memory->data;
}

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && strcmp(value, "1") == 0;
}

/* Filled blocks would hide reads of unwritten memory from initcheck. */
static bool under_gpu_sanitizer(void) { return fx.gpu && is_set("VOXCONV_GPU_SANITIZER"); }

static void *poisoning_allocate(void *user, size_t size, size_t alignment, void *stream) {
    const vxc_allocator *inner = user;
    if (size == 0) broken_rule = "a request for 0 bytes";
    if (alignment == 0 || alignment > 256 || (alignment & (alignment - 1))) broken_rule = "a bad alignment";
    if (stream != fx.stream) broken_rule = "a request on another stream";
    if ((fx.fail_in > 0 && --fx.fail_in == 0) || (fx.keep_failing && fx.refusals > 0)) {
        fx.refusals++;
        return NULL;
    }
    void *data = inner->allocate(inner->user, size, alignment, stream);
    if (under_gpu_sanitizer()) return data;
    if (data && !fx.gpu) memset(data, 0xFF, size);
    if (data && fx.gpu && cuda_api.fill(data, 0xFF, size, stream)) broken_rule = "a block that takes no fill";
    return data;
}

static void poisoning_free(void *user, void *data, size_t size, void *stream) {
    const vxc_allocator *inner = user;
    if (!data || size == 0) broken_rule = "a free of nothing";
    inner->free(inner->user, data, size, stream);
}

vxc_allocator *make_allocator(allocator_kind kind) {
    enum { ARENA_BYTES = 128 << 20 };
    void *buffer = kind == ARENA_ALLOCATOR ? device_scratch(ARENA_BYTES) : NULL;
    vxc_allocator *allocator = scratch(sizeof *allocator);
    *allocator = (vxc_allocator)VXC_ALLOCATOR_INIT;
    if (buffer)
        OK(vxc_allocator_arena(fx.device, buffer, ARENA_BYTES, allocator));
    else if (!fx.gpu)
        OK(vxc_allocator_host(allocator));
    else
        OK((kind == POOL_ALLOCATOR ? vxc_allocator_pool : vxc_allocator_cuda)(fx.device, allocator));
    OWN(allocator);
    return allocator;
}

vxc_diagnostics diagnostics(void) {
    vxc_diagnostics counters = VXC_DIAGNOSTICS_INIT;
    OK(vxc_context_diagnostics(fx.ctx, &counters));
    return counters;
}

vxc_allocator_usage usage_of(const vxc_allocator *counting) {
    vxc_allocator_usage usage = VXC_ALLOCATOR_USAGE_INIT;
    OK(vxc_allocator_get_usage(counting, &usage));
    return usage;
}

vxc_conv_options variant_options(void) {
    vxc_conv_options options = VXC_CONV_OPTIONS_INIT;
    options.path = fx.variant.path;
    options.allow_tf32 = fx.variant.tf32;
    return options;
}

bool has_path(vxc_conv_path path) {
    if (path == VXC_PATH_AUTO || path == VXC_PATH_EXPLICIT) return true;
    if (!fx.gpu) return false;
    int major = 0;
    CUDA(capability(&major));
    return path != VXC_PATH_FUSED_WGMMA || (VXC_WGMMA && major == 9);
}

static void close_context(void) {
    if (!fx.ctx) return;
    OK(vxc_context_synchronize(fx.ctx));
    ck_assert_int_eq(diagnostics().pending_error, 0);
    ck_assert_uint_eq(diagnostics().zero_launches, 0);
    vxc_context_release(fx.ctx);
    fx.ctx = NULL;
    if (fx.counting.allocate) ck_assert_uint_eq(usage_of(&fx.counting).live_bytes, 0);
    ck_assert_msg(!broken_rule, "the allocator got %s", broken_rule);
    vxc_allocator_release(&fx.counting);
}

void use_allocator(const vxc_allocator *inner) {
    close_context();
    context_mark = scope_mark();
    vxc_context_options options = {sizeof options, fx.device, 0, fx.stream, inner ? &fx.counting : NULL};
    if (inner) {
        vxc_allocator poisoning = {sizeof poisoning, fx.device, (void *)inner, poisoning_allocate,
                                   poisoning_free,   NULL,      NULL};
        fx.counting = (vxc_allocator)VXC_ALLOCATOR_INIT;
        OK(vxc_allocator_counting(&poisoning, SIZE_MAX, &fx.counting));
    }
    OK(vxc_context_create(&options, &fx.ctx));
}

static void need_gpu(void) {
    int32_t count = 0;
    if (vxc_device_count(&count) == VXC_OK) return;
    if (is_set("VOXCONV_REQUIRE_GPU"))
        ck_abort_msg("VOXCONV_REQUIRE_GPU is set, and there is no GPU: %s", vxc_last_error());
    skip_test(text("no GPU (%s)", vxc_last_error()));
}

void fixture_open(const conv_variant *variant) {
    /* One for each backend serves all tests, since filling a new pool is slow. */
    static vxc_allocator memory[2] = {VXC_ALLOCATOR_INIT, VXC_ALLOCATOR_INIT};
    fx = (fixture){.gpu = variant->gpu, .device = variant->gpu ? 0 : VXC_DEVICE_CPU, .variant = *variant};
    broken_rule = NULL;
    context_mark = 0;
    seed_random(1);
    if (fx.gpu) {
        need_gpu();
        CUDA(create_stream(&fx.stream));
        defer(cuda_api.destroy_stream, fx.stream);
    }
    if (!has_path(variant->path)) skip_test("this GPU or this build lacks the test's convolution path");
    if (!memory[fx.gpu].allocate)
        OK(fx.gpu ? vxc_allocator_pool(fx.device, &memory[1]) : vxc_allocator_host(&memory[0]));
    fx.memory = memory[fx.gpu];
    use_allocator(&fx.memory);
}

void fixture_close(void) {
    note(NOTE_CASE, "in the checks after the test");
    if (fx.ctx) OK(vxc_context_synchronize(fx.ctx));
    unwind(context_mark);
    close_context();
    unwind(0);
    if (fx.stream) CUDA(take_error());
}

bool fixture_abandon(void) {
    if (fx.stream) {
        void *graph = NULL;
        if (cuda_api.end_capture(fx.stream, &graph) == 0) cuda_api.destroy_graph(graph);
        (void)cuda_api.take_error();
        if (cuda_api.wait(fx.stream)) return false;
    }
    unwind(context_mark);
    vxc_context_release(fx.ctx);
    vxc_allocator_release(&fx.counting);
    unwind(0);
    if (fx.stream) (void)cuda_api.take_error();
    return true;
}
