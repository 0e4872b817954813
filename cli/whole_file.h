/* Files that appear whole or not at all. */
#ifndef CLI_WHOLE_FILE_H
#define CLI_WHOLE_FILE_H

#include "report.h"
#include "shared/atomic_file.h"

/* vxc_atomic_open(). Writes need no check: the stream's error flag is read at the end. One file at a time may
 * have NULL for `temporary`, and a signal that can be caught then removes it. */
vxc_status whole_file_open(const char *path, const char *temporary, vxc_atomic_file *file);

/* Renames it if `status` and the writes were all right. Otherwise it is gone, and `path` is untouched. */
vxc_status whole_file_close(vxc_atomic_file *file, vxc_status status);

#endif
