#include "support/tally.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "support/harness.h"

enum { MAX_REASONS = 16 };

typedef struct counts {
    int passed, failed, skipped;
} counts;

/* Plain data, and smaller than a pipe's buffer, so that it can be handed to the next process. */
static struct {
    counts all, in_suite;
    char suite[64];
    double suite_start;
    struct {
        char text[200];
        int tests;
    } reasons[MAX_REASONS];
} state;

static const char resume_variable[] = "VOXCONV_TEST_RESUME_FD";
static char **command;
static bool print_all;
static const char *current_test;
static double test_start;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int total(counts tests) { return tests.passed + tests.failed + tests.skipped; }

void tally_restart(void) {
    int ends[2];
    char number[16];
    if (pipe(ends) == 0 && write(ends[1], &state, sizeof state) == (ssize_t)sizeof state) {
        close(ends[1]);
        (void)snprintf(number, sizeof number, "%d", ends[0]);
        setenv(resume_variable, number, 1);
        execvp(command[0], command);
    }
    perror("cannot restart for the remaining tests");
    (void)tally_close();
    _exit(EXIT_FAILURE);
}

/* Not async-signal-safe, but the process is lost anyway and this is its one chance to report. */
static void on_signal(int number) {
    tally_fail(number == SIGALRM ? "timed out" : strsignal(number));
    tally_restart();
}

static void catch_signals(void (*handler)(int)) {
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM};
    /* A blocked signal would stay blocked after the restart. */
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_NODEFER};
    for (int i = 0; i < COUNT(signals); i++) sigaction(signals[i], &action, NULL);
}

int tally_open(char **argv, bool verbose) {
    command = argv;
    print_all = verbose;
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    const char *resume = getenv(resume_variable);
    if (resume) {
        int pipe_end = (int)strtol(resume, NULL, 10);
        if (read(pipe_end, &state, sizeof state) != (ssize_t)sizeof state) abort();
        close(pipe_end);
        unsetenv(resume_variable);
    }
    return total(state.all);
}

static void close_suite(void) {
    if (total(state.in_suite) == 0) return;
    printf("%-22s %7.2f s  %4d passed %4d failed %4d skipped\n", state.suite, now() - state.suite_start,
           state.in_suite.passed, state.in_suite.failed, state.in_suite.skipped);
    state.in_suite = (counts){0};
}

void tally_begin(const char *suite, const char *test) {
    test_start = now();
    if (strcmp(suite, state.suite) != 0) {
        close_suite();
        (void)snprintf(state.suite, sizeof state.suite, "%s", suite);
        state.suite_start = test_start;
    }
    current_test = test;
    catch_signals(on_signal); /* Check puts these back for the cleaning up after a failure */
}

void tally_watch(unsigned timeout) {
    (void)signal(SIGINT, SIG_DFL);
    (void)signal(SIGTERM, SIG_DFL);
    catch_signals(on_signal);
    alarm(timeout);
}

static void end_test(const char *result, bool print) {
    alarm(0);
    catch_signals(SIG_DFL);
    if (print) printf("%s %s (%.2f s)\n", result, current_test, now() - test_start);
}

void tally_pass(void) {
    state.all.passed++;
    state.in_suite.passed++;
    end_test("pass", print_all);
}

void tally_skip(const char *reason) {
    state.all.skipped++;
    state.in_suite.skipped++;
    end_test("skip", print_all);
    for (int i = 0; i < MAX_REASONS; i++) {
        char *slot = state.reasons[i].text;
        if (!slot[0]) (void)snprintf(slot, sizeof state.reasons[i].text, "%s", reason);
        if (strncmp(slot, reason, sizeof state.reasons[i].text - 1) != 0) continue;
        state.reasons[i].tests++;
        return;
    }
    printf("skipped %s: %s\n", current_test, reason);
}

void tally_fail(const char *message) {
    state.all.failed++;
    state.in_suite.failed++;
    end_test("FAIL", true);
    for (note_level level = NOTE_CASE; level < NOTE_LEVELS; level++)
        if (note_text(level)[0]) printf("    %s\n", note_text(level));
    printf("    %s\n", message);
}

unsigned tally_failures(void) { return (unsigned)state.all.failed; }

int tally_close(void) {
    close_suite();
    for (int i = 0; i < MAX_REASONS && state.reasons[i].tests; i++)
        printf("skipped %d: %s\n", state.reasons[i].tests, state.reasons[i].text);
    if (total(state.all) == 0) printf("no test matches the selection\n");
    printf("%d passed, %d failed, %d skipped\n", state.all.passed, state.all.failed, state.all.skipped);
    return state.all.failed > 0 || total(state.all) == 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
