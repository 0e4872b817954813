/* The JSON of files: parsed in bounded time and memory, and written whole. */
#ifndef VOXCONV_IO_JSON_H
#define VOXCONV_IO_JSON_H

#include <jansson.h>
#include <voxconv/status.h>

/* The parser takes up to 350 bytes for a value that 3 can spell, and reads about 50 MB a second. */
enum { VXC_JSON_MAX_BYTES = 8 << 20, VXC_JSON_MAX_VALUES = 300000 };

/* These fail with VXC_ERR_RANGE past a limit. `what` starts the message. */
vxc_status vxc_json_check_size(const char *what, uint64_t bytes);
vxc_status vxc_json_check_limits(const char *what, const char *text, size_t size);

/* The most memory that parsing takes. */
size_t vxc_json_room(const char *text, size_t size);

/* Checks the limits first. Bad syntax and a repeated key give VXC_ERR_FORMAT. */
vxc_status vxc_json_parse(const char *what, const char *text, size_t size, json_t **out);

/* Compact text that the caller frees, with reals of so many digits. NULL without memory. */
char *vxc_json_dump(const json_t *json, int digits);

#endif
