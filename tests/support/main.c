/* Selects the tests and runs each under Check. Check does not fork here: CUDA fails in the child of a process
 * that has used it, and the library keeps to one thread in a child. */
#include <getopt.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/fixture.h"
#include "support/tally.h"

static const char usage[] =
    "usage: voxconv_tests [options] [TEXT...]\n"
    "Runs the tests whose name, such as kernels/tiles.row_edges[gpu,mma-f16], contains any TEXT.\n"
    "  --backend cpu|gpu  only this backend\n"
    "  --exclude TEXT     not the tests whose name contains TEXT; may be repeated\n"
    "  --timeout SECONDS  for each test (default 60; 0 for none)\n"
    "  --stop-after N     failures\n"
    "  --list             print the names and run nothing\n"
    "  --verbose          print each test's result and time\n"
    "Environment:\n"
    "  VOXCONV_TEST_DATA=DIR  holds real files, in data/scenes/, data/formats/ and data/failing/\n"
    "  VOXCONV_TEST_LARGE=1   runs large/ on the CPU too, which takes over 20 GB\n"
    "  VOXCONV_REQUIRE_GPU=1  with no GPU, its tests fail instead of being skipped\n";

static struct {
    int backends;
    unsigned timeout, stop_after;
    bool list, verbose;
    char **wanted;
    const char *excluded[32];
    int wanted_count, excluded_count;
} settings = {.backends = ON_BOTH, .timeout = 60};

static const test_definition *tests[1024];
static int test_count;

static struct {
    const test_definition *test;
    int item;
    const conv_variant *variant;
    char suite[64], name[256], skip_reason[256];
    jmp_buf skip;
} current;

/* Sorts by file, so that the order does not depend on the linker. */
void register_test(const test_definition *test) {
    if (test_count == COUNT(tests)) abort();
    int at = test_count++;
    for (; at > 0 && strcmp(tests[at - 1]->file, test->file) > 0; at--) tests[at] = tests[at - 1];
    tests[at] = test;
}

void skip_test(const char *reason) {
    (void)snprintf(current.skip_reason, sizeof current.skip_reason, "%s", reason);
    longjmp(current.skip, 1);
}

START_TEST(current_in_fixture) {
    tally_watch(settings.timeout);
    if (setjmp(current.skip) == 0) {
        fixture_open(current.variant);
        current.test->body(current.item);
    }
    fixture_close();
}
END_TEST

static void run_current(void) {
    current.skip_reason[0] = '\0';
    note(NOTE_CASE, "%s", "");
    tally_begin(current.suite, current.name);

    TCase *group = tcase_create(current.name);
    tcase_add_test(group, current_in_fixture);
    Suite *suite = suite_create(current.suite);
    suite_add_tcase(suite, group);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK);
    srunner_run(runner, current.suite, current.name, CK_SILENT);

    TestResult **results = srunner_results(runner);
    if (srunner_ntests_run(runner) != 1) {
        tally_fail("Check did not run it: is a CK_ variable set?");
    } else if (tr_rtype(results[0]) != CK_PASS) {
        char message[2048];
        const char *file = tr_lfile(results[0]) ? tr_lfile(results[0]) : "?";
        (void)snprintf(message, sizeof message, "%s:%d: %s",
                       strrchr(file, '/') ? strrchr(file, '/') + 1 : file, tr_lno(results[0]),
                       tr_msg(results[0]));
        bool recovered = fixture_abandon();
        tally_fail(message);
        if (!recovered) tally_restart();
    } else if (current.skip_reason[0]) {
        tally_skip(current.skip_reason);
    } else {
        tally_pass();
    }
    free(results);
    srunner_free(runner);
}

/* ".../coords/test_sets.c" is the suite "coords/sets". */
static void name_current(void) {
    const char *file = current.test->file, *base = strrchr(file, '/') + 1, *folder = base - 1;
    while (folder > file && folder[-1] != '/') folder--;
    const char *stem = base + strlen("test_");
    (void)snprintf(current.suite, sizeof current.suite, "%.*s%.*s", (int)(base - folder), folder,
                   (int)strcspn(stem, "."), stem);
    const char *label = current.test->label(current.item);
    bool each_variant = current.test->where & EACH_VARIANT;
    (void)snprintf(current.name, sizeof current.name, "%s.%s[%s%s%s%s%s]", current.suite, current.test->name,
                   current.variant->gpu ? "gpu" : "cpu", each_variant ? "," : "",
                   each_variant ? current.variant->name : "", label ? "," : "", label ? label : "");
    unwind(0);
}

static bool current_is_selected(void) {
    for (int i = 0; i < settings.excluded_count; i++)
        if (strstr(current.name, settings.excluded[i])) return false;
    for (int i = 0; i < settings.wanted_count; i++)
        if (strstr(current.name, settings.wanted[i])) return true;
    return settings.wanted_count == 0;
}

/* `done` counts down the selected tests that an earlier process has run. */
static void run_definition(const test_definition *test, int *done) {
    current.test = test;
    for (current.variant = conv_variants; current.variant->name; current.variant++) {
        bool gpu = current.variant->gpu;
        if (!(test->where & settings.backends & (gpu ? ON_GPU : ON_CPU))) continue;
        if (!(test->where & EACH_VARIANT) && current.variant != default_variant(gpu)) continue;
        for (current.item = 0; current.item < test->count(); current.item++) {
            name_current();
            if (!current_is_selected() || (*done)-- > 0) continue;
            if (settings.stop_after && tally_failures() >= settings.stop_after) return;
            if (settings.list)
                puts(current.name);
            else
                run_current();
        }
    }
}

static bool parse_option(int option) {
    char *end = NULL;
    switch (option) {
    case 'b':
        settings.backends = strcmp(optarg, "gpu") == 0 ? ON_GPU : ON_CPU;
        return strcmp(optarg, "gpu") == 0 || strcmp(optarg, "cpu") == 0;
    case 'x':
        if (settings.excluded_count == COUNT(settings.excluded)) return false;
        settings.excluded[settings.excluded_count++] = optarg;
        return true;
    case 't': settings.timeout = (unsigned)strtoul(optarg, &end, 10); return end != optarg && !*end;
    case 's': settings.stop_after = (unsigned)strtoul(optarg, &end, 10); return end != optarg && !*end;
    case 'l': settings.list = true; return true;
    case 'v': settings.verbose = true; return true;
    default: return false;
    }
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"backend", required_argument, NULL, 'b'}, {"exclude", required_argument, NULL, 'x'},
        {"timeout", required_argument, NULL, 't'}, {"stop-after", required_argument, NULL, 's'},
        {"list", no_argument, NULL, 'l'},          {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},          {NULL, 0, NULL, 0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (parse_option(option)) continue;
        (void)fputs(usage, option == 'h' ? stdout : stderr);
        return option == 'h' ? EXIT_SUCCESS : 2;
    }
    settings.wanted = argv + optind;
    settings.wanted_count = argc - optind;

    int done = tally_open(argv, settings.verbose);
    for (int i = 0; i < test_count; i++) run_definition(tests[i], &done);
    return settings.list ? EXIT_SUCCESS : tally_close();
}
