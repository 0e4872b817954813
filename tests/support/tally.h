/* Counts results and prints them. The count survives a crash, a hang or a lost CUDA context: the program then
 * starts itself again and carries on with the next test. */
#ifndef VOXCONV_TESTS_TALLY_H
#define VOXCONV_TESTS_TALLY_H

#include <stdbool.h>

/* Returns how many of the selected tests have run already. `verbose` prints a line for every test. */
int tally_open(char **argv, bool verbose);

void tally_begin(const char *suite, const char *test);

/* Call it inside the test, to replace Check's signal handlers, which kill the whole process group without a
 * word. `timeout` is in seconds; 0 for none. */
void tally_watch(unsigned timeout);

void tally_pass(void);
void tally_skip(const char *reason);
void tally_fail(const char *message);
unsigned tally_failures(void);

/* Carries on in a fresh process. */
_Noreturn void tally_restart(void);

/* Prints the summary and returns the exit status. */
int tally_close(void);

#endif
