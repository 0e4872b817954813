/* Files too large to write out, and reading them in a child process with little memory. */
#ifndef VOXCONV_TESTS_CAPPED_H
#define VOXCONV_TESTS_CAPPED_H

#include <stdio.h>

#include "io/cloud_files.h"

/* A file that is written from its start, and goes when the scope unwinds. */
typedef struct large_file {
    const char *path;
    FILE *stream;
} large_file;

large_file begin_large(const char *name);
void put_repeated(large_file file, const char *piece, int64_t count);

/* Adds zeros that take no room on the disk, closes the file and returns its path. */
const char *end_large(large_file file, int64_t zeros);

/* Asserts that a child process which may map 1 GB more than this one gets `status`, with `words` in the
 * message, in under a second of processor time. Skips the test under ASan. */
void assert_quickly_refused(vxc_status (*call)(const char *path), const char *path, vxc_status status,
                            const char *words);

#endif
