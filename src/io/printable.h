/* Names and messages quote files, and must be safe to print on a terminal and to put in JSON. */
#ifndef VOXCONV_IO_PRINTABLE_H
#define VOXCONV_IO_PRINTABLE_H

#include <voxconv/status.h>

/* The bytes of the first character, or 0 if that is a control character or not UTF-8. */
int vxc_printable_size(const char *text);

/* Puts a ? for each byte that is no part of a printable character. */
void vxc_make_printable(char *text);

/* If `status` is a failure, makes the thread's message printable and puts "`path`: " before it. Returns
 * `status`. */
vxc_status vxc_blame_file(const char *path, vxc_status status);

#endif
