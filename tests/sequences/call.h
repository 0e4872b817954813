/* One fuzzed call: what its status must be, the ways to spoil it, and the checks that follow every call.
 *
 *   begin_call(context);
 *   ... draw the arguments; whatever makes them invalid says so with refuse() ...
 *   if (CALL(vxc_gather, ...)) expect(out, ...);
 */
#ifndef VOXCONV_SEQUENCES_CALL_H
#define VOXCONV_SEQUENCES_CALL_H

#include "sequences/contexts.h"
#include "sequences/report.h"
#include "support/matrix.h"

/* True one time in `n`. */
static inline bool one_in(int32_t n) { return random_int(1, n) == 1; }

#define ONE_OF(type, ...) ((type[]){__VA_ARGS__})[random_int(0, COUNT(((type[]){__VA_ARGS__})) - 1)]

/* Sets of statuses. */
#define STATUS(name) (1U << VXC_ERR_##name)
#define DATA_FAULTS (STATUS(RANGE) | STATUS(DUPLICATE) | STATUS(OVERFLOW))

/* `context` is where the call will work, or NULL. */
void begin_call(live_context *context);

/* Begins a call that has the tensors of the one before. */
void begin_call_again(void);

/* Checks that the latest call wrote nothing but what was expected. Beginning a call does this too. */
void end_call(void);

live_context *call_context(void);

/* The call must fail, with any of the statuses given so far. An empty set changes nothing. */
void refuse(unsigned statuses);
bool is_refused(void);

/* For what the API leaves open, such as which call reports a deferred fault. */
void may_refuse(unsigned statuses);

/* Says whether to spoil an argument, which is seldom and once in a call at most. The call must then give
 * VXC_ERR_INVALID, or `status`. */
bool spoil(const char *how);
bool spoil_as(unsigned status, const char *how);

/* If nothing else is wrong, the message must have these words. */
void blame(const char *words);

/* The call waits, and so reports the context's deferred faults. */
void reports_faults(void);

/* Each gives its argument, or a spoiled one. */
void *required(void *pointer);
void *sized(void *structure);          /* one that starts with its size */
void *required_sized(void *structure); /* both */
int enumerator(const char *name, int value);
vxc_context *context_argument(bool has_objects); /* another context is wrong only if there are objects */

/* The address of a handle that the call makes. The handle must be NULL after a failure. */
void *made(void *handle);
void *maybe_made(void *handle); /* which is optional */

/* True if the call succeeded. Tensors are staged before the arguments are evaluated, so none may be made
 * among them. */
#define CALL(function, ...) finish_call((start_call(#function), function(__VA_ARGS__)))

/* For functions that give no status. */
#define CALL_VOID(function, ...) (start_call(#function), function(__VA_ARGS__), finish_call(VXC_OK))
#define CALL_FOR(result, function, ...)                                                                      \
    (start_call(#function), (result) = function(__VA_ARGS__), finish_call(VXC_OK))

void start_call(const char *function);
bool finish_call(vxc_status status);
vxc_status call_status(void);

/* For the fuzzer's own calls, which are not counted. */
#define QUIETLY(call) ((call) == VXC_OK ? (void)0 : fail_sequence(#call " failed: %s", vxc_last_error()))

/* After a failure. */
void abandon_call(void);

#endif
