/* The CPU's threads.
 *
 * libgomp keeps a pool of threads between loops. They do not survive a fork, and a child that asks for them
 * hangs, whichever library in the parent started them. */
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/gate/gate.h"

/* Whether the process was forked after the library was loaded, and whether before. */
static bool forked, loaded_after_fork;

static void note_fork(void) { forked = true; }

/* Linux keeps this as PF_FORKNOEXEC, in the seventh field after the program's name. See proc_pid_stat(5). */
static bool is_forked_without_exec(void) {
    enum { FLAGS_FIELD = 7, FORKED_WITHOUT_EXEC = 0x40 };
    char line[256] = "";
    FILE *stream = fopen("/proc/self/stat", "re");
    if (!stream) return false;
    (void)!fread(line, 1, sizeof line - 1, stream);
    (void)fclose(stream);
    const char *field = strrchr(line, ')');
    for (int i = 0; field && i < FLAGS_FIELD; i++) field = strchr(field + 1, ' ');
    return field && strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
}

__attribute__((constructor)) static void watch_for_fork(void) {
    loaded_after_fork = is_forked_without_exec();
    (void)pthread_atfork(NULL, NULL, note_fork);
}

int32_t vxc_thread_count(const vxc_context *ctx) {
    if (forked) return 1;
    return (int32_t)vxc_min(ctx->threads ? ctx->threads : omp_get_max_threads(), VXC_MAX_THREADS);
}

static void share_out(vxc_range_fn *work, const void *args, int64_t count, int64_t grain, int32_t threads) {
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (int64_t first = 0; first < count; first += grain)
        work(args, first, vxc_min(count, first + grain), omp_get_thread_num());
}

vxc_status vxc_parallel(vxc_context *ctx, vxc_range_fn *work, const void *args, int64_t count,
                        int64_t grain) {
    VXC_PASS_GATE(ctx, "a parallel loop", count);
    int32_t threads = vxc_thread_count(ctx);
    if (threads == 1 || count <= grain) {
        work(args, 0, count, 0);
    } else if (loaded_after_fork) {
        /* This may be a server's worker, which needs its threads. A nested loop starts its own, and leaves
         * the pool alone. */
#pragma omp parallel num_threads(1)
        share_out(work, args, count, grain, threads);
    } else {
        share_out(work, args, count, grain, threads);
    }
    return VXC_OK;
}
