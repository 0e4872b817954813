/* Child processes, and calls that must be refused quickly and with little memory. */
#ifndef VOXCONV_TESTS_CHILD_H
#define VOXCONV_TESTS_CHILD_H

#include <sys/types.h>

#include "support/harness.h"

enum { CAP_BYTES = 1000 * 1000 * 1000 };

/* The child must end with _exit(), and must not assert: it would go on to run the remaining tests. One that
 * hangs is ended by SIGALRM. */
pid_t fork_child(void);
void assert_child_succeeds(pid_t child);

/* For a child that has inherited CUDA: ends it with a failure unless `status` is the refusal for that. */
void exit_unless_refused_for_the_fork(const char *call, vxc_status status);

/* The calling thread's processor time, which other programs do not add to. */
double thread_seconds(void);

typedef vxc_status refused_call(void *argument);

/* Asserts that the call gives `status`, with `words` in the message, in under a second of processor time. */
void assert_refused_in_time(refused_call *call, void *argument, vxc_status status, const char *words);

/* The same in a child that may map CAP_BYTES more than this process. The best of three runs counts. */
void assert_refused_under_cap(refused_call *call, void *argument, vxc_status status, const char *words);

#endif
