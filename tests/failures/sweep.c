#include "failures/sweep.h"

#include <string.h>

#include "core/context.h"
#include "failures/host_memory.h"

static const struct {
    const char *name;
    vxc_status status;
    const char *words;
} kinds[] = {[ALLOCATIONS] = {"allocation", VXC_ERR_NO_MEMORY, "the allocator could not supply"},
             [LAUNCHES] = {"launch", VXC_ERR_CUDA, "refused by the sweep"},
             [HOST_ALLOCATIONS] = {"host allocation", VXC_ERR_NO_MEMORY, "memory"}};

static struct {
    bool running;
    request_kind kind;
    int64_t fail_in, refusals; /* these and the next are as in the fixture */
    bool keep_failing;
    int64_t earlier_refusals; /* before the current attempt */
    int failed_calls;
} outage;

static bool refuses(void) {
    bool refused = --outage.fail_in == 0 || (outage.keep_failing && outage.refusals > 0);
    outage.refusals += refused;
    return refused;
}

static vxc_status veto(const char *name) {
    return refuses() ? vxc_fail(VXC_ERR_CUDA, "%s failed: %s", name, kinds[LAUNCHES].words) : VXC_OK;
}

void begin_attempt(void) {
    outage.earlier_refusals = outage.refusals;
    if (!outage.running) return;
    vxc_fail(VXC_OK, "%s", ""); /* so that no older message passes for the call's */
    if (outage.kind == LAUNCHES) fx.ctx->veto = veto;
    if (outage.kind == HOST_ALLOCATIONS) watch_host_memory(refuses);
    if (outage.kind != ALLOCATIONS) return;
    fx.fail_in = outage.fail_in;
    fx.keep_failing = outage.keep_failing;
    fx.refusals = outage.refusals;
}

static void stop_refusing(void) {
    fx.ctx->veto = NULL;
    watch_host_memory(NULL);
    if (outage.kind != ALLOCATIONS) return;
    outage.fail_in = fx.fail_in;
    outage.refusals = fx.refusals;
    fx.fail_in = 0;
    fx.keep_failing = false;
}

static void assert_at_rest(const char *name) {
    const vxc_context *ctx = fx.ctx;
    const char *fault = NULL;
    if (ctx->depth || ctx->scratch) fault = "its scope open";
    if (ctx->in_frame || ctx->allocator.user != fx.counting.user) fault = "a frame's allocator in place";
    if (ctx->stream != fx.stream) fault = "another stream in place";
    if (diagnostics().pending_error) fault = "a CUDA error pending";
    if (fault) ck_abort_msg("%s failed, and left %s", name, fault);
}

bool end_attempt(const char *name, vxc_status status) {
    if (outage.running) stop_refusing();
    if (outage.refusals == outage.earlier_refusals) {
        assert_status(status, VXC_OK, NULL, name, __LINE__);
        return true;
    }
    /* The built-in host allocator does not say why it has no block. */
    bool by_allocator = outage.kind == HOST_ALLOCATIONS && strstr(vxc_last_error(), kinds[ALLOCATIONS].words);
    assert_status(status, kinds[outage.kind].status, by_allocator ? NULL : kinds[outage.kind].words, name,
                  __LINE__);
    if (strncmp(vxc_last_error(), name, strlen(name)) != 0)
        ck_abort_msg("the message does not start with %s: %s", name, vxc_last_error());
    assert_at_rest(name);
    if (++outage.failed_calls == 2) outage.keep_failing = false;
    return false;
}

static void end_run(void *unused) {
    (void)unused;
    outage.running = false;
}

/* False if the scenario makes fewer requests. */
static bool run_failing(int64_t nth, bool lasting, void (*scenario)(const void *), const void *argument) {
    note(NOTE_CASE, "%s %" PRId64 " fails%s", kinds[outage.kind].name, nth, lasting ? ", and all later" : "");
    size_t mark = scope_mark(), live = usage_of(&fx.counting).live_bytes;
    forget_host_blocks();
    outage.running = true;
    outage.fail_in = nth;
    outage.keep_failing = lasting;
    outage.refusals = outage.failed_calls = 0;
    defer(end_run, &outage);
    scenario(argument);
    unwind(mark);
    size_t leaked = forget_host_blocks(), now = usage_of(&fx.counting).live_bytes;
    if (leaked) ck_abort_msg("%zu blocks of host memory leaked", leaked);
    if (now != live) ck_abort_msg("the allocator has %zu bytes out, and had %zu", now, live);
    return outage.refusals > 0;
}

int64_t sweep(request_kind kind, void (*scenario)(const void *), const void *argument) {
    outage.kind = kind;
    int64_t requests = 0;
    while (run_failing(requests + 1, false, scenario, argument)) {
        if (!run_failing(++requests, true, scenario, argument)) ck_abort_msg("the scenario does not repeat");
    }
    if (!requests) ck_abort_msg("the scenario makes no such request");
    return requests;
}
