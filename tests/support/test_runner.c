/* The program that runs the tests. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/child.h"

static const char hang_variable[] = "VOXCONV_TEST_HANG";

static void close_stream(void *stream) { (void)fclose(stream); }

/* It starts the program again on this test alone, which then hangs. */
TEST(reports_a_test_that_hangs, ON_CPU) {
    while (getenv(hang_variable)) pause();
    FILE *log = tmpfile();
    ck_assert_ptr_nonnull(log);
    defer(close_stream, log);
    const pid_t child = fork_child();
    if (child == 0) {
        setenv(hang_variable, "1", 1);
        if (setpgid(0, 0) == 0 && dup2(fileno(log), STDOUT_FILENO) >= 0)
            execl("/proc/self/exe", "/proc/self/exe", "--timeout=1", "a_test_that_hangs", NULL);
        _exit(2);
    }
    int result = 0;
    ck_assert_int_eq(waitpid(child, &result, 0), child);
    char said[1024] = "";
    ck_assert_int_gt(pread(fileno(log), said, sizeof said - 1, 0), 0);
    ck_assert_msg(strstr(said, "timed out") && strstr(said, "0 passed, 1 failed"), "it said: %s", said);
    ck_assert(WIFEXITED(result) && WEXITSTATUS(result) == EXIT_FAILURE);
}
