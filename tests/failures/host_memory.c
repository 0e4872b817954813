#include "failures/host_memory.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 2039, BUCKET_SIZE = 16 };

static _Thread_local bool (*watcher)(void);
static _Thread_local size_t recorded;

/* Only the thread that has recorded something looks here. The addresses are inverted, since a leak checker
 * would take them for references. */
static uintptr_t blocks[BUCKETS][BUCKET_SIZE];

void watch_host_memory(bool (*refuses)(void)) { watcher = refuses; }

size_t forget_host_blocks(void) {
    size_t left = recorded;
    if (left) memset(blocks, 0, sizeof blocks);
    recorded = 0;
    return left;
}

static bool swap_entry(const void *block, uintptr_t old, uintptr_t with) {
    uintptr_t *bucket = blocks[(uintptr_t)block % BUCKETS];
    for (int i = 0; i < BUCKET_SIZE; i++) {
        if (bucket[i] != old) continue;
        bucket[i] = with;
        return true;
    }
    return false;
}

static void *record(void *block) {
    if (!watcher || !block) return block;
    if (!swap_entry(block, 0, ~(uintptr_t)block)) abort();
    recorded++;
    return block;
}

static void strike(const void *block) {
    if (recorded && swap_entry(block, ~(uintptr_t)block, 0)) recorded--;
}

static bool is_refused(void) {
    if (!watcher || !watcher()) return false;
    errno = ENOMEM;
    return true;
}

WRAP(void *, malloc, (size_t size)) { return is_refused() ? NULL : record(real_malloc(size)); }

void *unfailing_malloc(size_t size) { return record(real_malloc(size)); }

WRAP(void *, calloc, (size_t count, size_t size)) {
    return is_refused() ? NULL : record(real_calloc(count, size));
}

WRAP(void *, aligned_alloc, (size_t alignment, size_t size)) {
    return is_refused() ? NULL : record(real_aligned_alloc(alignment, size));
}

WRAP(char *, strdup, (const char *text)) { return is_refused() ? NULL : record(real_strdup(text)); }

WRAP(char *, strndup, (const char *text, size_t size)) {
    return is_refused() ? NULL : record(real_strndup(text, size));
}

WRAP(void *, realloc, (void *block, size_t size)) {
    if (is_refused()) return NULL;
    strike(block);
    return record(real_realloc(block, size));
}

WRAP(void, free, (void *block)) {
    strike(block);
    real_free(block);
}
