/* The words for each call, the totals, and the report of a failure. */
#ifndef VOXCONV_SEQUENCES_REPORT_H
#define VOXCONV_SEQUENCES_REPORT_H

#include <setjmp.h>

#include "sequences/run.h"

void report_open_thread(int index);

/* A failure jumps to the buffer that this returns. */
jmp_buf *report_sequence(int64_t seed);
void report_idle(void);

/* A call's line is its function and whatever is said between report_next_line() and report_status(). */
void report_next_line(void);
void say(const char *format, ...) VXC_PRINTF(1);
void say_axes(const char *name, const int32_t *values, int dims);
void report_function(const char *name);
void report_status(vxc_status status);
void report_compared(int64_t values);

/* A copy of the line, in scratch memory. */
const char *report_line(void);

/* Adds an earlier line, such as the one that made an argument, to the report if this call fails. */
void report_background(const char *line);

/* Reports a failure and ends the sequence. Failures of one function and format are one kind. */
_Noreturn void fail_sequence(const char *format, ...) VXC_PRINTF(1);

#define CHECK(condition) ((condition) ? (void)0 : fail_sequence("not true: %s", #condition))
#define CHECK_EQUAL(got, expected)                                                                           \
    ((int64_t)(got) == (int64_t)(expected)                                                                   \
         ? (void)0                                                                                           \
         : fail_sequence(#got " is %" PRId64 ", not %" PRId64, (int64_t)(got), (int64_t)(expected)))

int64_t calls_so_far(void);

/* For a program that is about to die: the call that this thread is in, or those of all threads. */
void report_unfinished(bool all_threads);

/* Prints the totals, and says whether the run passed. */
bool report_totals(double seconds);

#endif
