/* Opens a file to read. */
#ifndef VOXCONV_IO_INPUT_FILE_H
#define VOXCONV_IO_INPUT_FILE_H

#include <voxconv/status.h>

/* Refuses all but a regular file, and never waits. The message lacks the path. The caller closes
 * *descriptor, which is -1 after a failure. */
vxc_status vxc_open_regular(const char *path, int *descriptor, size_t *size);

/* False also if `path` does not exist. */
bool vxc_is_same_file(int descriptor, const char *path);

#endif
