/* Watches the C library's allocation functions, which the linker routes through here. All of it concerns the
 * calling thread alone. */
#ifndef VOXCONV_TESTS_HOST_MEMORY_H
#define VOXCONV_TESTS_HOST_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Each request then asks `refuses` whether to fail, and its block is recorded. NULL ends that. */
void watch_host_memory(bool (*refuses)(void));

/* Empties the record, and returns how many of its blocks were never freed. */
size_t forget_host_blocks(void);

#endif
