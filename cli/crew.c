// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for sched_getaffinity()
#define _GNU_SOURCE
#include "crew.h"

#include <sched.h>
#include <string.h>

static void *serve(void *argument) {
    crew *c = argument;
    pthread_mutex_lock(&c->lock);
    while (c->code == CODE_OK && c->next < c->count) {
        const int64_t index = c->next++;
        pthread_mutex_unlock(&c->lock);
        const exit_code code = c->work(c->shared, index);
        pthread_mutex_lock(&c->lock);
        if (code != CODE_OK && c->code == CODE_OK) {
            c->code = code;
            snprintf(c->message, sizeof c->message, "%s", vxc_last_error());
        }
        pthread_cond_broadcast(&c->changed);
    }
    pthread_mutex_unlock(&c->lock);
    return NULL;
}

void crew_start(crew *c, int threads, int64_t count, task *work, void *shared) {
    *c = (crew){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, work, shared, .count = count};
    int error = 0;
    while (c->started < threads && c->started < count &&
           !(error = pthread_create(&c->threads[c->started], NULL, serve, c)))
        c->started++;
    if (c->started || !error) return;
    c->code = CODE_COMPUTE;
    snprintf(c->message, sizeof c->message, "cannot start a thread: %s", strerror(error));
}

exit_code crew_finish(crew *c, bool early) {
    pthread_mutex_lock(&c->lock);
    if (early) c->count = c->next;
    pthread_mutex_unlock(&c->lock);
    while (c->started) pthread_join(c->threads[--c->started], NULL);
    if (c->code != CODE_OK) vxc_fail(VXC_ERR_INVALID, "%s", c->message);
    return c->code;
}

exit_code in_parallel(int threads, int64_t count, task *work, void *shared) {
    if (count == 1) return work(shared, 0);
    crew c;
    crew_start(&c, threads, count, work, shared);
    return crew_finish(&c, false);
}

int core_count(void) {
    cpu_set_t cores;
    const int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MOST_THREADS;
    return count < MOST_THREADS ? count : MOST_THREADS;
}
