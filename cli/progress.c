#include "progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

/* The lock of stderr guards these. */
static int64_t total, finished[PHASES];
static bool shown;

void progress_hide(void) {
    flockfile(stderr);
    if (shown) fputs("\r\033[K", stderr);
    shown = false;
    funlockfile(stderr);
}

void progress_start(int64_t points) {
    flockfile(stderr);
    progress_hide();
    total = isatty(STDERR_FILENO) ? points : 0;
    for (int p = 0; p < PHASES; p++) finished[p] = 0;
    funlockfile(stderr);
}

static int share(phase done, int of) { return (int)((double)finished[done] / (double)total * of); }

void progress_add(phase done, int64_t points) {
    enum { WIDTH = 24 };
    char bar[WIDTH + 1] = "";
    flockfile(stderr);
    finished[done] += points;
    for (int i = 0; total && i < WIDTH; i++)
        bar[i] = "#=- "[(i >= share(PHASE_WRITTEN, WIDTH)) + (i >= share(PHASE_RUN, WIDTH)) +
                        (i >= share(PHASE_READ, WIDTH))];
    if (total)
        fprintf(stderr, "\r[%s] read %d%%, run %d%%, written %d%%\033[K", bar, share(PHASE_READ, 100),
                share(PHASE_RUN, 100), share(PHASE_WRITTEN, 100));
    shown = total != 0;
    funlockfile(stderr);
}
