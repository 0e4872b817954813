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

/* As assert_refused_under_cap(), for a call that reads a file. Skips the test under ASan and TSan. */
void assert_quickly_refused(vxc_status (*call)(const char *path), const char *path, vxc_status status,
                            const char *words);

#endif
