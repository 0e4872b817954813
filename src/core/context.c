#include "core/context.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/fault.h"
#include "core/gate/gate.h"
#include "core/gate/gpu.h"
#include "core/memory.h"

static vxc_status count_devices(int32_t *count) {
    VXC_REQUIRE_ARG(count);
    *count = 0;
    return VXC_IF_CUDA(vxc_cuda_count(count));
}

vxc_status vxc_device_count(int32_t *count) { return vxc_blame(__func__, count_devices(count)); }

vxc_status vxc_read_allocator(const char *name, const vxc_allocator *theirs, vxc_allocator *ours) {
    *ours = (vxc_allocator)VXC_ALLOCATOR_INIT;
    VXC_REQUIRE(theirs, "%s is NULL", name);
    VXC_TRY(vxc_read_struct(name, theirs, ours));
    VXC_REQUIRE(ours->allocate && ours->free, "%s has no allocate or no free function", name);
    VXC_REQUIRE(!ours->retain == !ours->release, "%s must have both retain and release, or neither", name);
    VXC_REQUIRE(ours->device >= VXC_DEVICE_CPU, "%s->device is %d, neither a GPU nor VXC_DEVICE_CPU", name,
                ours->device);
    return VXC_OK;
}

static void destroy(vxc_context *ctx) {
    vxc_allocator_release(&ctx->allocator);
#if VXC_CUDA
    if (vxc_on_gpu(ctx)) vxc_cuda_close(ctx);
#endif
    if (!vxc_on_gpu(ctx)) free(ctx->mailbox);
    free(ctx);
}

static vxc_status open_device(vxc_context *ctx) {
    if (ctx->device != VXC_DEVICE_CPU) return VXC_IF_CUDA(vxc_cuda_open(ctx));
    VXC_REQUIRE(!ctx->stream, "options->stream is set, but the device is the CPU");
    (void)snprintf(ctx->name, sizeof ctx->name, "cpu");
    ctx->mailbox = calloc(1, sizeof *ctx->mailbox);
    VXC_REQUIRE_HOST_MEMORY(ctx->mailbox);
    return VXC_OK;
}

static vxc_status adopt_allocator(vxc_context *ctx, const vxc_allocator *given) {
    if (!given && !vxc_on_gpu(ctx)) return vxc_allocator_host(&ctx->allocator);
    if (!given)
        return (ctx->gpu.has_pools ? vxc_allocator_pool : vxc_allocator_cuda)(ctx->device, &ctx->allocator);
    ctx->allocator = *given;
    if (given->retain) given->retain(given->user);
    return VXC_OK;
}

static vxc_status create_on(int32_t device, const vxc_context_options *options, vxc_context **out) {
    vxc_context *ctx = calloc(1, sizeof *ctx);
    VXC_REQUIRE_HOST_MEMORY(ctx);
    *ctx = (vxc_context){.references = 1,
                         .device = device,
                         .threads = options->threads,
                         .stream = options->stream,
                         .allocator = VXC_ALLOCATOR_INIT,
                         .profiler = vxc_find_profiler(),
                         .counters = VXC_DIAGNOSTICS_INIT};
    vxc_status status = open_device(ctx);
    if (status == VXC_OK) status = adopt_allocator(ctx, options->allocator);
    if (status == VXC_OK)
        *out = ctx;
    else
        destroy(ctx);
    return status;
}

static vxc_status create(const vxc_context_options *given, vxc_context **out) {
    VXC_REQUIRE_ARG(out);
    *out = NULL;
    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    VXC_TRY(vxc_read_struct("options", given, &options));
    VXC_REQUIRE(options.device >= VXC_DEVICE_AUTO, "options->device is %d", options.device);
    VXC_REQUIRE(options.threads >= 0 && options.threads <= VXC_MAX_THREADS,
                "options->threads is %d, not 0 to %d", options.threads, VXC_MAX_THREADS);

    vxc_allocator allocator;
    if (options.allocator) {
        VXC_TRY(vxc_read_allocator("options->allocator", options.allocator, &allocator));
        options.allocator = &allocator;
        if (options.device == VXC_DEVICE_AUTO) options.device = allocator.device;
        VXC_REQUIRE(allocator.device == options.device,
                    "options->allocator gives memory of device %d, but options->device is %d (the CPU is -1)",
                    allocator.device, options.device);
    }
    if (options.device != VXC_DEVICE_AUTO) return create_on(options.device, &options, out);
    vxc_status status = create_on(0, &options, out);
    return status == VXC_ERR_NO_DEVICE && !options.stream ? create_on(VXC_DEVICE_CPU, &options, out) : status;
}

vxc_status vxc_context_create(const vxc_context_options *options, vxc_context **out) {
    return vxc_blame(__func__, create(options, out));
}

void vxc_context_release(vxc_context *ctx) {
    if (!ctx) return;
    vxc_enter_quietly(ctx);
    ctx->references--;
    vxc_leave(ctx, __func__, VXC_OK);
}

void vxc_enter_quietly(vxc_context *ctx) {
    if (ctx->depth++) return;
    ctx->references++;
#if VXC_CUDA
    if (vxc_on_gpu(ctx)) vxc_cuda_enter_quietly(ctx);
#endif
}

vxc_status vxc_enter(vxc_context *ctx) {
    if (ctx->depth++) return VXC_OK;
    ctx->references++;
    return vxc_on_gpu(ctx) ? VXC_IF_CUDA(vxc_cuda_enter(ctx)) : VXC_OK;
}

vxc_status vxc_leave(vxc_context *ctx, const char *call, vxc_status status) {
    if (--ctx->depth) return status;
    bool last = --ctx->references == 0;
    vxc_free_blocks(ctx, &ctx->scratch);
    if (last) {
        ctx->capture = 0; /* nothing can be deferred any longer */
        vxc_free_blocks(ctx, &ctx->tensors);
    }
    if (!ctx->capture) vxc_free_blocks(ctx, &ctx->deferred);
#if VXC_CUDA
    if (vxc_on_gpu(ctx)) vxc_cuda_pop(ctx->caller);
#endif
    if (last) destroy(ctx);
    return vxc_blame(call, status);
}

vxc_status vxc_check_origin(const vxc_context *ctx, const char *name, vxc_origin origin) {
    VXC_REQUIRE(origin.ctx == ctx, "%s belongs to another context", name);
    VXC_ENSURE(vxc_is_visible(origin), VXC_ERR_CAPTURE,
               "%s was made during a graph capture, and can be used in that capture only", name);
    return VXC_OK;
}

int32_t vxc_context_device(const vxc_context *ctx) { return ctx ? ctx->device : VXC_DEVICE_CPU; }

const char *vxc_context_device_name(const vxc_context *ctx) { return ctx ? ctx->name : ""; }

vxc_status vxc_context_set_stream(vxc_context *ctx, void *stream) {
    VXC_REQUIRE(ctx, "%s: ctx is NULL", __func__);
    if (vxc_on_gpu(ctx)) return vxc_blame(__func__, VXC_IF_CUDA(vxc_cuda_set_stream(ctx, stream)));
    VXC_REQUIRE(!stream, "%s: stream is not NULL, but the device is the CPU", __func__);
    return VXC_OK;
}

vxc_status vxc_context_detach_stream(vxc_context *ctx) {
    VXC_REQUIRE(ctx, "%s: ctx is NULL", __func__);
    return vxc_on_gpu(ctx) ? vxc_blame(__func__, VXC_IF_CUDA(vxc_cuda_detach_stream(ctx))) : VXC_OK;
}

static vxc_status query_stream(const vxc_context *ctx, vxc_stream_info *info) {
    vxc_stream_info now = VXC_STREAM_INFO_INIT;
    now.idle = !vxc_on_gpu(ctx);
    if (!now.idle) VXC_TRY(VXC_IF_CUDA(vxc_cuda_query_stream(ctx, &now)));
    return vxc_write_struct("info", &now, info);
}

vxc_status vxc_context_query_stream(vxc_context *ctx, vxc_stream_info *info) {
    VXC_RETURN_CALL(ctx, ctx, query_stream(ctx, info));
}

static vxc_status synchronize(vxc_context *ctx) {
    VXC_TRY(vxc_wait(ctx));
    return vxc_report_unseen_fault(ctx);
}

vxc_status vxc_context_synchronize(vxc_context *ctx) { VXC_RETURN_CALL(ctx, ctx, synchronize(ctx)); }

vxc_status vxc_context_diagnostics(const vxc_context *ctx, vxc_diagnostics *diagnostics) {
    VXC_REQUIRE(ctx, "%s: ctx is NULL", __func__);
    vxc_diagnostics now = ctx->counters;
#if VXC_CUDA
    if (vxc_on_gpu(ctx)) now.pending_error = vxc_cuda_pending();
#endif
    return vxc_blame(__func__, vxc_write_struct("diagnostics", &now, diagnostics));
}
