#include "support/harness.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const test_definition *declared[1024];
static int declared_count;

void declare_test(const test_definition *test) {
    if (declared_count == COUNT(declared)) abort();
    declared[declared_count++] = test;
    register_test(test);
}

void label_every_test(void) {
    size_t mark = scope_mark();
    for (int i = 0; i < declared_count; i++)
        for (int item = declared[i]->count() - 1; item >= 0; item--) declared[i]->label(item);
    unwind(mark);
}

static char notes[NOTE_LEVELS][512];

void note(note_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(notes[level], sizeof notes[level], format, arguments);
    va_end(arguments);
    for (int later = (int)level + 1; later < NOTE_LEVELS; later++) notes[later][0] = '\0';
}

const char *note_text(note_level level) { return notes[level]; }

static bool has_words(const char *message, const char *words) {
    for (const char *at = strstr(message, words); at; at = strstr(at + 1, words)) {
        bool starts = at == message || !isalnum((unsigned char)at[-1]);
        if (starts && !isalnum((unsigned char)at[strlen(words)])) return true;
    }
    return false;
}

void assert_status(vxc_status status, vxc_status expected, const char *words, const char *call, int line) {
    if (status == VXC_OK && expected == VXC_OK) return;
    const char *message = text("%s", status == VXC_OK ? "" : vxc_last_error());
    if (status != expected)
        ck_abort_msg("line %d: %s gave %s, not %s: %s", line, call, vxc_status_name(status),
                     vxc_status_name(expected), message);
    if (words && !has_words(message, words))
        ck_abort_msg("line %d: the message of %s lacks \"%s\": %s", line, call, words, message);
}

void release_context(void *object) { vxc_context_release(object); }
void release_manager(void *object) { vxc_manager_release(object); }
void release_coords(void *object) { vxc_coords_release(object); }
void release_kmap(void *object) { vxc_kmap_release(object); }
void release_rowmap(void *object) { vxc_rowmap_release(object); }
void release_filter(void *object) { vxc_filter_release(object); }
void release_allocator(void *object) { vxc_allocator_release(object); }
