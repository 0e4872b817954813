/* Files that appear whole or not at all. */
#ifndef CLI_WHOLE_FILE_H
#define CLI_WHOLE_FILE_H

#include "report.h"

/* Need not check its writes: the stream's error flag is read afterwards. */
typedef vxc_status file_writer(FILE *file, const void *content);

/* Writes a temporary file beside `path`, then renames it. After a failure, or a signal that can be caught,
 * the temporary file is gone and what was at `path` is untouched. */
vxc_status write_whole_file(const char *path, file_writer *writer, const void *content);

#endif
