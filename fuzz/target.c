/* libFuzzer's entry point. LeakSanitizer looks after memory, and this after file descriptors. */
#include "target.h"

#include <fcntl.h>
#include <ftw.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

static char folder[512];

void report_finding(const char *condition, const char *file, int line) {
    (void)fprintf(stderr, "%s:%d: expected %s\nThe latest message: %s\n", file, line, condition,
                  vxc_last_error());
    abort();
}

uint64_t choose(uint64_t *choice, uint64_t count) {
    uint64_t chosen = *choice % count;
    *choice /= count;
    return chosen;
}

/* By the C library's decoder, which shares nothing with the readers. */
void expect_printable(const char *text) {
    static locale_t utf8;
    if (!utf8) utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    EXPECT(utf8);
    locale_t usual = uselocale(utf8);
    mbstate_t state = {0};
    for (size_t left = strlen(text), size = 0; left > 0; left -= size, text += size) {
        wchar_t code = 0;
        size = mbrtowc(&code, text, left, &state);
        EXPECT(size <= left && code >= ' ' && (code < 0x7F || code >= 0xA0) && code <= 0x10FFFF);
    }
    uselocale(usual);
}

void expect_refusal(vxc_status status, const char *path) {
    EXPECT(status == VXC_ERR_FORMAT || status == VXC_ERR_UNSUPPORTED);
    const char *named = strstr(vxc_last_error(), path);
    EXPECT(named && strlen(named) > strlen(path) + strlen(": "));
    expect_printable(named + strlen(path));
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) { (void)nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS); }

const char *path_beside(const char *name) {
    static char path[sizeof folder + 64];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static int lowest_free_descriptor(void) {
    int descriptor = dup(STDERR_FILENO);
    (void)close(descriptor);
    return descriptor;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static char *path;
    static int file;
    if (!path) {
        const char *parent = getenv("TMPDIR");
        (void)snprintf(folder, sizeof folder, "%s/voxconv-fuzz-XXXXXX", parent ? parent : "/tmp");
        EXPECT(mkdtemp(folder) && atexit(remove_folder) == 0 && (path = strdup(path_beside("input"))));
        file = open(path, O_WRONLY | O_CREAT, 0600);
    }
    EXPECT(pwrite(file, data, size, 0) == (ssize_t)size && ftruncate(file, (off_t)size) == 0);
    uint64_t hash = 0xCBF29CE484222325; /* FNV-1a */
    for (size_t i = 0; i < size; i++) hash = (hash ^ data[i]) * 0x100000001B3;

    vxc_fail(VXC_ERR_INVALID, "%s", ""); /* an earlier message must not pass for this file's */
    int lowest = lowest_free_descriptor();
    try_file(path, size, hash ^ hash >> 32);
    EXPECT(lowest_free_descriptor() == lowest);
    return 0;
}
