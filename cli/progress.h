/* A progress bar on stderr, if that is a terminal. Any thread may call these. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stdint.h>

typedef enum phase { PHASE_READ, PHASE_RUN, PHASE_WRITTEN, PHASES } phase;

/* Starts a bar for so many points. 0 ends it. */
void progress_start(int64_t points);
void progress_add(phase done, int64_t points);

/* Clears its line for other text, until it next moves. */
void progress_hide(void);

#endif
