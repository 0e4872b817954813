/* Temporary files with no names, to which threads append. */
#ifndef CLI_SPILL_H
#define CLI_SPILL_H

#include <limits.h>
#include <pthread.h>

#include "report.h"

/* A file system lets one thread at a time write to a file. So a thread that finds all files busy opens
 * another. */
enum { MOST_SPILL_FILES = 8 };

typedef struct spill_file {
    pthread_mutex_t lock;
    int descriptor; /* or -1 */
    uint64_t size;
} spill_file;

typedef struct spill {
    int most_files;
    spill_file files[MOST_SPILL_FILES];
    char folder[PATH_MAX];
} spill;

/* They go in TMPDIR, or else beside `output` unless that is NULL. /tmp is often memory. */
void spill_open(const char *output, int most_files, spill *out);
void spill_close(spill *s);

vxc_status spill_append(spill *s, const void *data, size_t bytes, uint64_t *at);
vxc_status spill_read(const spill *s, uint64_t at, size_t bytes, void *data);

#endif
