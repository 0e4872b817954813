#include "sequences/report.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* The build lists every VXC_API function of the three libraries. */
static const char *const functions[] = {
#include "all_functions.inc"
};

static const struct {
    const char *prefix, *reason;
} left_out[] = {{"vxc_cloud_", "a cloud depends on its file alone, and the readers have their own fuzzers"},
                {"vxc_las_", "it works on files, with no context; io/las tests it"},
                {"vxc_heights_", "it has no context and no state; io/las tests it"}};

/* On the CPU it is enough that these are called. */
static const char *const need_a_gpu[] = {"vxc_allocator_cuda", "vxc_allocator_pool", "vxc_device_count",
                                         "vxc_device_get_info"};

enum { FUNCTIONS = COUNT(functions), STATUSES = VXC_ERR_FORMAT + 1, LINE = 1024, SHOWN_OF_A_KIND = 3 };

typedef struct thread_record {
    int64_t seed, call; /* the seed is -1 between sequences */
    int function;
    char arguments[LINE];
    size_t length;
    const char *background[16];
    int background_count;
    jmp_buf escape;
    int64_t sequences, calls[FUNCTIONS][STATUSES], compared[FUNCTIONS];
} thread_record;

static thread_record records[MOST_THREADS];
static _Thread_local thread_record *mine;
static atomic_int_least64_t all_calls;

static struct {
    pthread_mutex_t lock;
    struct failure_kind {
        int function;
        const char *format;
        int64_t count;
        char first[100];
    } kinds[100];
    int kind_count;
    int64_t count;
} failures = {.lock = PTHREAD_MUTEX_INITIALIZER};

void report_open_thread(int index) {
    mine = &records[index];
    report_idle();
}

jmp_buf *report_sequence(int64_t seed) {
    mine->seed = seed;
    mine->call = 0;
    mine->sequences++;
    report_next_line();
    return &mine->escape;
}

void report_idle(void) { mine->seed = -1; }

void report_next_line(void) {
    mine->function = -1;
    mine->arguments[mine->length = 0] = '\0';
    mine->background_count = 0;
}

void say(const char *format, ...) {
    if (mine->length >= LINE - 2) return;
    if (mine->length) mine->arguments[mine->length++] = ' ';
    va_list arguments;
    va_start(arguments, format);
    mine->length += (size_t)vsnprintf(mine->arguments + mine->length, LINE - mine->length, format, arguments);
    va_end(arguments);
}

void say_axes(const char *name, const int32_t *values, int dims) {
    char list[12 * VXC_MAX_DIMS + 1] = "";
    for (int axis = 0, at = 0; axis < dims; axis++)
        at += snprintf(list + at, sizeof list - (size_t)at, ",%d", values[axis]);
    say("%s=%s", name, list + 1);
}

static const char *function_name(int function) {
    return function < 0 ? "between calls" : functions[function];
}

void report_function(const char *name) {
    int function = 0;
    while (strcmp(functions[function], name) != 0)
        if (++function == FUNCTIONS) give_up(name, "it is not a public function");
    mine->function = function;
    mine->call++;
}

void report_status(vxc_status status) {
    CHECK((uint32_t)status < STATUSES);
    mine->calls[mine->function][status]++;
    atomic_fetch_add_explicit(&all_calls, 1, memory_order_relaxed);
    if (settings.trace)
        printf("%4" PRId64 " %s(%s): %s\n", mine->call, functions[mine->function], mine->arguments,
               vxc_status_name(status));
}

void report_compared(int64_t values) { mine->compared[mine->function] += values; }

const char *report_line(void) {
    return text("%" PRId64 " %s(%s)", mine->call, function_name(mine->function), mine->arguments);
}

void report_background(const char *line) {
    for (int i = 0; i < mine->background_count; i++)
        if (mine->background[i] == line) return;
    if (mine->background_count < COUNT(mine->background)) mine->background[mine->background_count++] = line;
}

int64_t calls_so_far(void) { return atomic_load(&all_calls); }

static void print_call(const thread_record *record, bool background) {
    printf("  in    %" PRId64 " %s(%s)\n", record->call, function_name(record->function), record->arguments);
    for (int i = 0; background && i < record->background_count; i++)
        printf("  after %s\n", record->background[i]);
    printf("  replay: %s --backend %s --seed %" PRId64 " --sequences 1 --trace\n", settings.program,
           settings.gpu ? "gpu" : "cpu", record->seed);
    (void)fflush(stdout);
}

/* Counts the failure, and says whether to print it. */
static bool is_news(const char *format, const char *message) {
    struct failure_kind *kind = failures.kinds, *end = kind + failures.kind_count;
    failures.count++;
    while (kind < end && (kind->function != mine->function || strcmp(kind->format, format) != 0)) kind++;
    if (kind == failures.kinds + COUNT(failures.kinds)) return false;
    if (kind == end) {
        failures.kinds[failures.kind_count++] = (struct failure_kind){mine->function, format, 0, ""};
        (void)snprintf(kind->first, sizeof kind->first, "%.*s", (int)sizeof kind->first - 1, message);
    }
    return ++kind->count <= SHOWN_OF_A_KIND;
}

void fail_sequence(const char *format, ...) {
    char message[LINE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)pthread_mutex_lock(&failures.lock);
    if (is_news(format, message)) {
        printf("FAILED %s: %s\n", function_name(mine->function), message);
        print_call(mine, true);
    }
    (void)pthread_mutex_unlock(&failures.lock);
    longjmp(mine->escape, 1);
}

void report_unfinished(bool all_threads) {
    for (const thread_record *record = records; record < records + settings.threads; record++)
        if (record->sequences && record->seed >= 0 && (all_threads || record == mine))
            print_call(record, record == mine);
}

static const char *reason_to_leave_out(const char *function) {
    for (int i = 0; i < COUNT(left_out); i++)
        if (strncmp(function, left_out[i].prefix, strlen(left_out[i].prefix)) == 0) return left_out[i].reason;
    return NULL;
}

static bool can_succeed(const char *function) {
    for (int i = 0; i < COUNT(need_a_gpu); i++)
        if (strcmp(function, need_a_gpu[i]) == 0) return settings.gpu;
    return true;
}

static int64_t sum_of(const int64_t *counts) {
    int64_t sum = 0;
    for (int status = 0; status < STATUSES; status++) sum += counts[status];
    return sum;
}

/* Adds the function's calls to `by_status`, and says whether it is fuzzed or needs not be. */
static bool print_function(int function, int64_t *by_status) {
    int64_t calls[STATUSES] = {0}, compared = 0;
    for (const thread_record *record = records; record < records + settings.threads; record++) {
        compared += record->compared[function];
        for (int status = 0; status < STATUSES; status++) calls[status] += record->calls[function][status];
    }
    for (int status = 0; status < STATUSES; status++) by_status[status] += calls[status];
    int64_t all = sum_of(calls);
    const char *name = functions[function], *reason = reason_to_leave_out(name);
    if (all && !settings.trace)
        printf("%-28s %9" PRId64 " %9" PRId64 " %12" PRId64 "\n", name, all, all - calls[VXC_OK], compared);
    if (calls[VXC_OK] || (all && !can_succeed(name))) return true;
    if (settings.complete && reason) printf("%-28s left out: %s\n", name, reason);
    if (settings.complete && !reason)
        printf("%-28s FAILED: %s\n", name, all ? "always refused" : "never called");
    return reason != NULL;
}

bool report_totals(double seconds) {
    int64_t by_status[STATUSES] = {0}, sequences = 0;
    bool complete = true;
    if (!settings.trace) printf("%-28s %9s %9s %12s\n", "function", "calls", "refused", "values");
    for (int function = 0; function < FUNCTIONS; function++) complete &= print_function(function, by_status);
    for (int status = 0; status < STATUSES; status++)
        if (by_status[status]) printf("%-28s %9" PRId64 "\n", vxc_status_name(status), by_status[status]);
    for (const struct failure_kind *kind = failures.kinds; kind < failures.kinds + failures.kind_count;
         kind++)
        printf("%" PRId64 " like %s: %s\n", kind->count, function_name(kind->function), kind->first);
    for (int thread = 0; thread < settings.threads; thread++) sequences += records[thread].sequences;
    printf("%" PRId64 " calls in %" PRId64 " sequences from seed %" PRId64 ", on the %s, %" PRId64
           " threads, %.1f s: %" PRId64 " failed\n",
           sum_of(by_status), sequences, settings.seed, settings.gpu ? "GPU" : "CPU", settings.threads,
           seconds, failures.count);
    return !failures.count && (complete || !settings.complete);
}
