/* Threads that share numbered tasks, and stop at the first failure. */
#ifndef CLI_CREW_H
#define CLI_CREW_H

#include <pthread.h>

#include "report.h"

enum { MOST_THREADS = 32 };

/* A failure leaves its message in vxc_last_error(). */
typedef exit_code task(void *shared, int64_t index);

typedef struct crew {
    pthread_mutex_t lock;
    pthread_cond_t changed; /* signalled after each task */
    task *work;
    void *shared;
    int64_t next, count;
    exit_code code;
    char message[1024];
    int started;
    pthread_t threads[MOST_THREADS];
} crew;

/* Tasks are begun in order. */
void crew_start(crew *c, int threads, int64_t count, task *work, void *shared);

/* Waits for the tasks, or with `early` only for those that have begun. A failure's message becomes the
 * caller's. */
exit_code crew_finish(crew *c, bool early);

exit_code in_parallel(int threads, int64_t count, task *work, void *shared);

/* The cores that this process may use, up to MOST_THREADS. */
int core_count(void);

#endif
