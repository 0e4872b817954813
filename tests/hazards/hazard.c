#include "hazards/hazard.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void assert_unharmed(void) {
    note(NOTE_CASE, "after the hazard");
    OK(vxc_context_synchronize(fx.ctx));
    ck_assert_int_eq(diagnostics().pending_error, 0);
    assert_line_still_sums();
}

matrix ones_over(twin_map map, matrix in) {
    return convolve(map, in, filled(vxc_kmap_volume(map.handle) * in.cols, 1, 1), NULL);
}

vxc_coords *make_long_line(int64_t count) {
    vxc_dense_grid grid = {sizeof grid, 1, {(int32_t)count, 1, 1}, {0}, VXC_EVERY_AXIS(1)};
    vxc_coords *line = NULL;
    int64_t rows = 0;
    MAKE(line, vxc_coords_from_dense(make_manager(3), &grid, NULL, 0, &line));
    OK(vxc_coords_count(line, &rows));
    ck_assert_int_eq(rows, count);
    return line;
}

pid_t fork_child(void) {
    pid_t child = fork();
    if (child != 0) return child;
    for (int number = 1; number < NSIG; number++) (void)signal(number, SIG_DFL);
    alarm(20);
    return 0;
}

void assert_child_succeeds(pid_t child) {
    int result = -1;
    ck_assert_int_gt(child, 0);
    ck_assert_int_eq(waitpid(child, &result, 0), child);
    ck_assert_msg(!WIFSIGNALED(result), "the child ended with: %s", strsignal(WTERMSIG(result)));
    ck_assert_msg(WEXITSTATUS(result) == 0, "the child exited with %d", WEXITSTATUS(result));
}

double thread_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}
