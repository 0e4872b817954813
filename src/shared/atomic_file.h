/* Writes a file that appears whole or not at all. */
#ifndef VOXCONV_SHARED_ATOMIC_FILE_H
#define VOXCONV_SHARED_ATOMIC_FILE_H

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <voxconv/status.h>

typedef struct vxc_atomic_file {
    FILE *stream;
    const char *path;
    char target[PATH_MAX]; /* `path`, or where its links lead, so that a link stays one */
    char temporary[PATH_MAX];
    volatile sig_atomic_t pending; /* tells a signal handler to remove `temporary` */
} vxc_atomic_file;

/* Opens a temporary file beside the target. It takes the permissions of a file that it will replace, and is
 * never open to more users than that one. A file that the caller may not write is refused.
 *
 * `temporary` may be NULL. A caller who has a name in that folder to itself gives it, to replace what a
 * killed run left.
 */
vxc_status vxc_atomic_open(const char *path, const char *temporary, vxc_atomic_file *file);

/* Closes the stream. If `status`, the caller's so far, is VXC_OK and no write failed, flushes the file to the
 * disk and renames it. After a failure the target is as it was and the temporary file is gone. */
vxc_status vxc_atomic_close(vxc_atomic_file *file, vxc_status status);

/* False, with errno set, if it could not write everything. */
typedef bool (*vxc_file_writer)(FILE *stream, const void *contents);

/* Opens, writes and closes. */
vxc_status vxc_write_atomically(const char *path, vxc_file_writer writer, const void *contents);

#endif
