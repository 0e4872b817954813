/* What an output of a survey was made from, in a file beside it. A run that finds the same goes on to the
 * next. */
#ifndef CLI_STAMP_H
#define CLI_STAMP_H

#include <limits.h>

#include "runner.h"

/* Names a file's contents by its size and times. NULL, with a message, if it cannot be found. */
json_t *describe_file(const char *path);

/* All that decides the outputs, but for the clouds. `model` is its description. */
json_t *describe_run(const options *o, const runner *r, json_t *model, const double *origin);

typedef struct stamp {
    int descriptor; /* locked, so that only one process works on the output; or -1 */
    const char *output;
    json_t *sources;
    char temporary[PATH_MAX]; /* a name for the output until it is whole */
} stamp;

/* Takes over `sources`. Waits for any other process that has the stamp. With `peek` it creates nothing and
 * does not wait. Close it after a failure too. */
vxc_status stamp_open(const char *output, json_t *sources, bool peek, stamp *out);
void stamp_close(stamp *s);

/* Whether the output is there, and is what these sources gave. */
bool stamp_holds(const stamp *s);

/* After the output is in its place. */
vxc_status stamp_write(const stamp *s);

#endif
