#include "io/capped.h"

#include <unistd.h>

#include "support/child.h"
#include "support/sanitizers.h"

large_file begin_large(const char *name) {
    large_file file = {.path = scratch_path(name)};
    file.stream = fopen(file.path, "wb");
    ck_assert_ptr_nonnull(file.stream);
    return file;
}

void put_repeated(large_file file, const char *piece, int64_t count) {
    for (int64_t i = 0; i < count; i++) (void)fputs(piece, file.stream);
}

const char *end_large(large_file file, int64_t zeros) {
    bool written = fflush(file.stream) == 0 && !ferror(file.stream) &&
                   ftruncate(fileno(file.stream), ftello(file.stream) + zeros) == 0;
    ck_assert_msg(fclose(file.stream) == 0 && written, "cannot write %s", file.path);
    return file.path;
}

typedef struct reading {
    vxc_status (*call)(const char *path);
    const char *path;
} reading;

static vxc_status run_reading(void *argument) {
    const reading *job = argument;
    return job->call(job->path);
}

void assert_quickly_refused(vxc_status (*call)(const char *path), const char *path, vxc_status status,
                            const char *words) {
    if (UNDER_ASAN || UNDER_TSAN) skip_test("a sanitizer cannot run under a cap on memory");
    assert_refused_under_cap(run_reading, &(reading){call, path}, status, words);
}
