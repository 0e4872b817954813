#include "support/child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 30, LIMIT_SECONDS = 1, RUNS = 3 };

pid_t fork_child(void) {
    pid_t child = fork();
    if (child != 0) return child;
    for (int number = 1; number < NSIG; number++) (void)signal(number, SIG_DFL);
    alarm(PATIENCE_SECONDS);
    return 0;
}

void assert_child_succeeds(pid_t child) {
    int result = -1;
    ck_assert_int_gt(child, 0);
    ck_assert_int_eq(waitpid(child, &result, 0), child);
    ck_assert_msg(!WIFSIGNALED(result), "the child ended with: %s", strsignal(WTERMSIG(result)));
    ck_assert_msg(WEXITSTATUS(result) == 0, "the child exited with %d", WEXITSTATUS(result));
}

void exit_unless_refused_for_the_fork(const char *call, vxc_status status) {
    if (status == VXC_ERR_NO_DEVICE && strstr(vxc_last_error(), "forked")) return;
    (void)dprintf(STDERR_FILENO, "in the child, %s gave %s: %s\n", call, vxc_status_name(status),
                  vxc_last_error());
    _exit(1);
}

double thread_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

typedef struct answer {
    vxc_status status;
    double seconds;
    char message[1024];
} answer;

static void ask(refused_call *call, void *argument, answer *got) {
    double start = thread_seconds();
    got->status = call(argument);
    got->seconds = thread_seconds() - start;
    (void)snprintf(got->message, sizeof got->message, "%s", vxc_last_error());
}

static void assert_answer(const answer *got, vxc_status status, const char *words) {
    REFUSED(status, words, vxc_fail(got->status, "%s", got->message));
    ck_assert_msg(got->seconds < LIMIT_SECONDS, "it took %.2f s to say: %s", got->seconds, got->message);
}

void assert_refused_in_time(refused_call *call, void *argument, vxc_status status, const char *words) {
    answer got;
    ask(call, argument, &got);
    assert_answer(&got, status, words);
}

/* Threads, BLAS and CUDA reserve gigabytes of addresses that they never use. */
static rlim_t mapped_bytes(void) {
    char line[128] = "";
    FILE *stream = fopen("/proc/self/statm", "r");
    if (!stream) skip_test("there is no /proc/self/statm");
    bool got_line = fgets(line, sizeof line, stream) != NULL;
    ck_assert(fclose(stream) == 0 && got_line);
    return strtoull(line, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE);
}

static void unmap(void *shared) { (void)munmap(shared, sizeof(answer)); }

void assert_refused_under_cap(refused_call *call, void *argument, vxc_status status, const char *words) {
    answer *got = mmap(NULL, sizeof *got, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(got != MAP_FAILED);
    defer(unmap, got);
    const rlim_t cap = mapped_bytes() + CAP_BYTES;
    for (int run = 0; run < RUNS; run++) {
        pid_t child = fork_child();
        if (child == 0) {
            if (setrlimit(RLIMIT_AS, &(struct rlimit){cap, cap}) != 0) _exit(2);
            ask(call, argument, got);
            _exit(0);
        }
        assert_child_succeeds(child);
        if (got->status != status || got->seconds < LIMIT_SECONDS) break;
    }
    assert_answer(got, status, words);
}
