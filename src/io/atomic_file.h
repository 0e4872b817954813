/* Writes a file that appears whole or not at all. */
#ifndef VOXCONV_IO_ATOMIC_FILE_H
#define VOXCONV_IO_ATOMIC_FILE_H

#include <stdio.h>
#include <voxconv/status.h>

/* False, with errno set, if it could not write everything. */
typedef bool (*vxc_file_writer)(FILE *stream, const void *contents);

/* Fills a temporary file beside `path`, flushes it to the disk and renames it. After a failure `path` is as
 * it was and the temporary file is gone. */
vxc_status vxc_write_atomically(const char *path, vxc_file_writer writer, const void *contents);

#endif
