#include "sequences/call.h"

#include <string.h>

#include "sequences/slab.h"

enum { SPOIL_ONE_IN = 60 };

static _Thread_local struct call_state {
    live_context *context;
    const char *function, *words;
    unsigned allowed;
    int reasons;
    bool spoiled, reports_faults, unchecked;
    void *handles[2];
    int handle_count;
    vxc_status status;
} call;

/* What a handle holds before the call. */
static void *const UNSET = &settings;

void end_call(void) {
    if (call.unchecked) check_slab_untouched();
    call.unchecked = false;
}

void abandon_call(void) { call.unchecked = false; }

static void begin_on(live_context *context) {
    end_call();
    call = (struct call_state){.context = context};
    report_next_line();
    if (context) say("context=%s", context->name);
}

void begin_call(live_context *context) {
    begin_on(context);
    clear_slab();
}

void begin_call_again(void) {
    begin_on(call.context);
    clear_outputs();
}

live_context *call_context(void) { return call.context; }
vxc_status call_status(void) { return call.status; }
bool is_refused(void) { return call.reasons; }
void may_refuse(unsigned statuses) { call.allowed |= statuses; }
void blame(const char *words) { call.words = words; }

void refuse(unsigned statuses) {
    call.allowed |= statuses;
    call.reasons += statuses != 0;
}

bool spoil_as(unsigned status, const char *how) {
    if (!one_in(SPOIL_ONE_IN) || call.spoiled) return false;
    say("<%s>", how);
    refuse(status);
    return call.spoiled = true;
}

bool spoil(const char *how) { return spoil_as(STATUS(INVALID), how); }

void reports_faults(void) {
    call.reports_faults = true;
    (call.context->unseen.certain ? refuse : may_refuse)(call.context->unseen.statuses);
}

void *required(void *pointer) {
    if (!spoil("a NULL pointer")) return pointer;
    blame("NULL");
    return NULL;
}

void *sized(void *structure) {
    size_t *size = structure;
    if (!size || !spoil("a wrong struct_size")) return structure;
    *size = ONE_OF(size_t, 0, *size - 1, *size + 8);
    blame("struct_size");
    return structure;
}

void *required_sized(void *structure) { return sized(required(structure)); }

int enumerator(const char *name, int value) {
    if (spoil("no enumerator")) value = ONE_OF(int, -1, 99);
    say("%s=%d", name, value);
    return value;
}

vxc_context *context_argument(bool has_objects) {
    vxc_context *other = other_context(call.context)->handle;
    if (!has_objects || !other || !spoil("the other context")) return required(call.context->handle);
    return other;
}

static void *watch(void *handle) {
    memcpy(handle, (const void *)&UNSET, sizeof UNSET);
    return call.handles[call.handle_count++] = handle;
}

void *made(void *handle) { return required(handle) ? watch(handle) : NULL; }
void *maybe_made(void *handle) { return one_in(4) ? NULL : watch(handle); }

static void *call_stream(void) { return call.context ? call.context->stream : thread_stream(0); }

void start_call(const char *function) {
    report_function(call.function = function);
    send_slab(call_stream());
    vxc_fail(VXC_OK, "no message");
}

static const char *names_of(unsigned statuses) {
    const char *names = "";
    for (int status = 0; statuses >> status; status++)
        if (statuses >> status & 1)
            names = text("%s%s%s", names, *names ? " or " : "", vxc_status_name(status));
    return names;
}

static void check_status(vxc_status status) {
    if (status == VXC_OK) {
        if (call.reasons) fail_sequence("it succeeded, but should give %s", names_of(call.allowed));
        return;
    }
    const char *message = vxc_last_error();
    if (!(call.allowed >> status & 1))
        fail_sequence("it gave %s, not %s: %s", vxc_status_name(status),
                      names_of(call.allowed | !call.reasons), message);
    size_t length = strlen(call.function);
    if (strncmp(message, call.function, length) != 0 || strlen(message) < length + 8 ||
        strstr(message, "no message"))
        fail_sequence("the message does not name the call and a cause: %s", message);
    if (call.words && call.reasons == 1 && call.allowed == STATUS(INVALID) && !strstr(message, call.words))
        fail_sequence("the message lacks \"%s\": %s", call.words, message);
}

static void check_handles(vxc_status status) {
    for (int i = 0; i < call.handle_count; i++) {
        void *handle = NULL;
        memcpy((void *)&handle, call.handles[i], sizeof handle);
        if (status == VXC_OK ? !handle || handle == UNSET : handle != NULL)
            fail_sequence("after %s, the object is %s", vxc_status_name(status), handle ? "not set" : "NULL");
    }
}

static void check_context(live_context *context, vxc_status status) {
    bool faulted = DATA_FAULTS >> status & 1;
    if (faulted) context->unseen.certain = false;
    if (call.reports_faults && (faulted || status == VXC_OK)) context->unseen = (unseen_faults){0};
    if (!context->handle) return;
    vxc_diagnostics counters = VXC_DIAGNOSTICS_INIT;
    QUIETLY(vxc_context_diagnostics(context->handle, &counters));
    CHECK_EQUAL(counters.zero_launches, 0);
    CHECK_EQUAL(counters.pending_error, 0);
}

bool finish_call(vxc_status status) {
    report_status(call.status = status);
    fetch_slab(call_stream());
    check_status(status);
    check_handles(status);
    if (call.context) check_context(call.context, status);
    /* A GPU call that comes upon a deferred fault may have written some of its outputs. */
    if (settings.gpu && DATA_FAULTS >> status & 1) excuse_outputs();
    call.unchecked = true;
    return status == VXC_OK;
}
