/* Runs sequences of consecutive seeds on several threads. Threads, unlike processes, share a GPU without
 * taking turns. */
#include <getopt.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/context.h"
#include "sequences/report.h"
#include "support/sanitizers.h"

static const char usage[] =
    "usage: voxconv_sequences [options]\n"
    "Makes random sequences of library calls, and checks each call's status and result.\n"
    "  --backend cpu|gpu  (default cpu) with no GPU the exit status is 77, or 1 with VOXCONV_REQUIRE_GPU=1\n"
    "  --seed N           of the first sequence (default 1); the next has N + 1\n"
    "  --calls N          start no sequence after so many calls (default 20000)\n"
    "  --sequences N      or after so many sequences\n"
    "  --seconds N        or after so long\n"
    "  --threads N        each with its own contexts and streams (default 1)\n"
    "  --complete         fail if a public function never succeeds, and is not listed with a reason\n"
    "  --trace            print every call\n";

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 77, STALL_SECONDS = 60 };

run_settings settings = {.seed = 1,
                         .calls = 20000,
                         .sequences = INT64_MAX,
                         .seconds = INT64_MAX,
                         .threads = 1,
                         .device = VXC_DEVICE_CPU,
                         .memory = VXC_ALLOCATOR_INIT};

static struct timespec start;
static atomic_int_least64_t started_sequences;
static atomic_int started_threads, finished_threads;

static double elapsed(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)(now.tv_sec - start.tv_sec) + (double)(now.tv_nsec - start.tv_nsec) * 1e-9;
}

/* A lost GPU fails every thread, and the one at fault need not be the first to notice. */
void give_up(const char *what, const char *why) {
    static pthread_mutex_t once = PTHREAD_MUTEX_INITIALIZER;
    (void)pthread_mutex_lock(&once);
    printf("FAILED: %s: %s\n", what, why);
    report_unfinished(true);
    report_totals(elapsed());
    (void)fflush(stdout);
    _exit(EXIT_FAILURE);
}

// NOLINTBEGIN(bugprone-signal-handler): the program ends whatever becomes of this
static void report_crash(void) {
    puts("FAILED: the program is dying");
    report_unfinished(false);
    (void)fflush(stdout);
}

static void report_signal(int number) {
    report_crash();
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}
// NOLINTEND(bugprone-signal-handler)

static void watch_for_crashes(void) {
#if UNDER_ASAN
    __sanitizer_set_death_callback(report_crash);
#else
    (void)signal(SIGSEGV, report_signal);
    (void)signal(SIGBUS, report_signal);
    (void)signal(SIGFPE, report_signal);
#endif
    (void)signal(SIGABRT, report_signal);
}

static void *run_thread(void *unused) {
    open_thread(atomic_fetch_add(&started_threads, 1));
    while (calls_so_far() < settings.calls && elapsed() < (double)settings.seconds) {
        int64_t index = atomic_fetch_add(&started_sequences, 1);
        if (index >= settings.sequences) break;
        run_sequence(settings.seed + index);
    }
    close_thread();
    atomic_fetch_add(&finished_threads, 1);
    return unused;
}

static void wait_for_threads(void) {
    int64_t calls = 0;
    double progress = elapsed();
    while (atomic_load(&finished_threads) < settings.threads) {
        (void)usleep(20000);
        if (calls != calls_so_far()) progress = elapsed();
        calls = calls_so_far();
        if (elapsed() > progress + STALL_SECONDS) give_up("a call hangs", "none has ended for a minute");
    }
}

static bool read_number(int64_t *number, int64_t least, int64_t most) {
    char *end = NULL;
    *number = strtoll(optarg, &end, 10);
    return end != optarg && !*end && *number >= least && *number <= most;
}

static bool parse_option(int option) {
    switch (option) {
    case 'b': return (settings.gpu = strcmp(optarg, "gpu") == 0) || strcmp(optarg, "cpu") == 0;
    case 's': return read_number(&settings.seed, 0, INT64_MAX / 2);
    case 'c': return read_number(&settings.calls, 1, INT64_MAX);
    case 'q': return read_number(&settings.sequences, 1, INT64_MAX);
    case 't': return read_number(&settings.seconds, 1, INT64_MAX);
    case 'j': return read_number(&settings.threads, 1, MOST_THREADS);
    case 'a': return settings.complete = true;
    case 'v': return settings.trace = true;
    default: return false;
    }
}

static void open_gpu(void) {
    /* With the default of 8, streams would queue behind each other. */
    (void)setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    vxc_device_info info = VXC_DEVICE_INFO_INIT;
    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    options.device = 0;
    vxc_context *ctx = NULL;
    if (vxc_device_get_info(0, &info) != VXC_OK || vxc_context_create(&options, &ctx) != VXC_OK) {
        const char *required = getenv("VOXCONV_REQUIRE_GPU");
        printf("no GPU (%s)\n", vxc_last_error());
        exit(required && strcmp(required, "1") == 0 ? EXIT_FAILURE : EXIT_SKIPPED);
    }
    printf("%s\n", info.name);
    settings.device = 0;
    settings.has_tf32 = ctx->gpu.code_arch >= 80;
    vxc_context_release(ctx);
    settings.emulates = info.architecture == 80 || info.architecture == 90 || info.architecture / 10 == 10;
    settings.wgmma = VXC_WGMMA && info.architecture == 90;
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"backend", required_argument, NULL, 'b'}, {"seed", required_argument, NULL, 's'},
        {"calls", required_argument, NULL, 'c'},   {"sequences", required_argument, NULL, 'q'},
        {"seconds", required_argument, NULL, 't'}, {"threads", required_argument, NULL, 'j'},
        {"complete", no_argument, NULL, 'a'},      {"trace", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},          {NULL, 0, NULL, 0}};
    int option = 0;
    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1 && parse_option(option)) continue;
    if (option != -1 || optind < argc) {
        (void)fputs(usage, option == 'h' ? stdout : stderr);
        return option == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
    }
    settings.program = argv[0];
    (void)clock_gettime(CLOCK_MONOTONIC, &start);
    if (settings.gpu) open_gpu();
    if (settings.gpu ? vxc_allocator_pool(0, &settings.memory) : vxc_allocator_host(&settings.memory))
        give_up("no allocator", vxc_last_error());
    watch_for_crashes();

    pthread_t threads[MOST_THREADS];
    const int count = (int)settings.threads;
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, run_thread, NULL)) give_up("cannot start", "too many threads");
    wait_for_threads();
    for (int i = 0; i < count; i++) (void)pthread_join(threads[i], NULL);
    vxc_allocator_release(&settings.memory);
    return report_totals(elapsed()) ? EXIT_SUCCESS : EXIT_FAILURE;
}
