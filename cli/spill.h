/* A temporary file with no name, to which threads append. */
#ifndef CLI_SPILL_H
#define CLI_SPILL_H

#include <limits.h>
#include <stdatomic.h>

#include "report.h"

typedef struct spill {
    int descriptor; /* or -1 */
    _Atomic uint64_t size;
    char folder[PATH_MAX];
} spill;

/* It goes in TMPDIR, or else beside `output` unless that is NULL. /tmp is often memory. Close it after a
 * failure too. */
vxc_status spill_open(const char *output, spill *out);
void spill_close(spill *s);

vxc_status spill_append(spill *s, const void *data, size_t bytes, uint64_t *at);
vxc_status spill_read(const spill *s, uint64_t at, size_t bytes, void *data);

#endif
