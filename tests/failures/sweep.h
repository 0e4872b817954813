/* Failure sweeps: a scenario runs with its first request refused, then with its second, and so on. */
#ifndef VOXCONV_TESTS_SWEEP_H
#define VOXCONV_TESTS_SWEEP_H

#include "support/fixture.h"

typedef enum request_kind {
    ALLOCATIONS,     /* from the allocator of fx.ctx */
    LAUNCHES,        /* all that passes the gate of fx.ctx */
    HOST_ALLOCATIONS /* malloc() and its like */
} request_kind;

/* Runs `scenario` twice for each request that its attempts make: with that one refused, and with all from it
 * on refused until the call has failed twice. The scenario asserts its own results. After each run its scope
 * unwinds, and all memory must be back. Returns the number of requests. */
int64_t sweep(request_kind kind, void (*scenario)(const void *), const void *argument);

/* These two go around one call of the library. Outside a sweep nothing is refused. */
void begin_attempt(void);

/* True if the call succeeded. Otherwise a request must have been refused, the status and the message must say
 * so, the message must start with `name`, and the context must be at rest; the call is then to be repeated.
 */
bool end_attempt(const char *name, vxc_status status);

/* Makes a call until it succeeds. `after_failure` is a statement. */
#define ATTEMPT_OR(after_failure, function, ...)                                                             \
    for (begin_attempt(); !end_attempt(#function, function(__VA_ARGS__)); begin_attempt()) after_failure
#define ATTEMPT(...) ATTEMPT_OR(continue, __VA_ARGS__)

/* For a call that takes `&object`, which must be NULL after a failure. */
#define ATTEMPT_MAKING(object, ...) ATTEMPT_OR(ck_assert_ptr_null(object), __VA_ARGS__)

/* Like TEST_EACH, for each `kind`. Host allocations fail on the CPU only, since the CUDA runtime's own would
 * be among them. */
#define TEST_SWEEPS(name, where, count, label)                                                               \
    static void sweep_##name(request_kind kind, int item);                                                   \
    TEST_EACH(name##_allocations, where, count, label) { sweep_##name(ALLOCATIONS, item); }                  \
    TEST_EACH(name##_launches, where, count, label) { sweep_##name(LAUNCHES, item); }                        \
    TEST_EACH(name##_host_allocations, (where) & ~ON_GPU, count, label) {                                    \
        sweep_##name(HOST_ALLOCATIONS, item);                                                                \
    }                                                                                                        \
    static void sweep_##name(request_kind kind, __attribute__((unused)) int item)

#endif
