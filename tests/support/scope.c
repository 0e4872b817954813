/* The clean-ups and the scratch memory of harness.h. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/harness.h"

enum { MOST_CLEANUPS = 1 << 16 };

/* On the heap while there are any, since every thread of the process would pay for a thread-local array. */
static _Thread_local struct {
    void (*cleanup)(void *);
    void *object;
} * deferred;
static _Thread_local size_t deferred_count;

void defer(void (*cleanup)(void *), void *object) {
    if (deferred_count == MOST_CLEANUPS) ck_abort_msg("too many clean-ups: unwind() inside the loop");
    if (!deferred) deferred = malloc(MOST_CLEANUPS * sizeof *deferred);
    if (!deferred) abort();
    deferred[deferred_count].cleanup = cleanup;
    deferred[deferred_count++].object = object;
}

static void clean_up(size_t i) {
    void (*cleanup)(void *) = deferred[i].cleanup;
    deferred[i].cleanup = NULL;
    if (cleanup) cleanup(deferred[i].object);
}

size_t scope_mark(void) { return deferred_count; }

void unwind(size_t mark) {
    while (deferred_count > mark) clean_up(--deferred_count);
    if (deferred_count) return;
    free(deferred);
    deferred = NULL;
}

void drop(const void *object) {
    for (size_t i = deferred_count; i-- > 0;) {
        if (deferred[i].object != object || !deferred[i].cleanup) continue;
        clean_up(i);
        return;
    }
    ck_abort_msg("drop() of an object that the test does not own");
}

void *scratch(size_t size) {
    void *memory = calloc(size ? size : 1, 1);
    if (!memory) ck_abort_msg("no host memory for %zu bytes", size);
    defer(free, memory);
    return memory;
}

const char *text(const char *format, ...) {
    enum { SIZE = 1024 };
    char *string = scratch(SIZE);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(string, SIZE, format, arguments);
    va_end(arguments);
    return string;
}
