#include "io/capped.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* GCC defines a macro, and Clang a feature. */
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || __has_feature(address_sanitizer) ||     \
    __has_feature(thread_sanitizer)
static const bool sanitized = true;
#else
static const bool sanitized = false;
#endif

enum { CAP_BYTES = 1000000000, PATIENCE_SECONDS = 30 };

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

typedef struct outcome {
    vxc_status status;
    double seconds;
    char message[1024];
} outcome;

static void unmap(void *shared) { (void)munmap(shared, sizeof(outcome)); }

/* Threads, BLAS and CUDA reserve gigabytes of addresses that they never use. */
static rlim_t mapped_bytes(void) {
    char line[128] = "";
    FILE *stream = fopen("/proc/self/statm", "r");
    ck_assert(stream && fgets(line, sizeof line, stream) && fclose(stream) == 0);
    return strtoull(line, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE);
}

/* The child must not assert: it would go on to run the remaining tests. */
_Noreturn static void call_capped(vxc_status (*call)(const char *path), const char *path, rlim_t cap,
                                  outcome *out) {
    for (int number = 1; number < NSIG; number++) (void)signal(number, SIG_DFL);
    alarm(PATIENCE_SECONDS);
    if (setrlimit(RLIMIT_AS, &(struct rlimit){cap, cap}) != 0) _exit(1);
    clock_t start = clock();
    out->status = call(path);
    out->seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    (void)snprintf(out->message, sizeof out->message, "%s", vxc_last_error());
    _exit(0);
}

void assert_quickly_refused(vxc_status (*call)(const char *path), const char *path, vxc_status status,
                            const char *words) {
    if (sanitized) skip_test("a sanitizer cannot run under a cap on memory");
    outcome *got = mmap(NULL, sizeof *got, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(got != MAP_FAILED);
    defer(unmap, got);
    const rlim_t cap = mapped_bytes() + CAP_BYTES;
    pid_t child = fork();
    if (child == 0) call_capped(call, path, cap, got);
    int result = -1;
    ck_assert(child > 0 && waitpid(child, &result, 0) == child);
    ck_assert_msg(result == 0, "the child ended with signal %d or exit code %d", WTERMSIG(result),
                  WEXITSTATUS(result));
    REFUSED(status, words, vxc_fail(got->status, "%s", got->message));
    ck_assert_msg(got->seconds < 1, "it took %.2f s to say: %s", got->seconds, got->message);
}
