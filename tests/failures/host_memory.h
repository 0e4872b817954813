/* Watches the C library's allocation functions, which the linker routes through here. All of it concerns the
 * calling thread alone. */
#ifndef VOXCONV_TESTS_HOST_MEMORY_H
#define VOXCONV_TESTS_HOST_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Each request then asks `refuses` whether to fail, and its block is recorded. NULL ends that. */
void watch_host_memory(bool (*refuses)(void));

/* A request that is never refused. */
void *unfailing_malloc(size_t size);

/* Empties the record, and returns how many of its blocks were never freed. */
size_t forget_host_blocks(void);

/* The linker's --wrap sends calls of `name` to watched_name(), and those of real_name() to the original. */
#define WRAP(type, name, parameters)                                                                         \
    type real_##name parameters __asm__("__real_" #name);                                                    \
    type watched_##name parameters __asm__("__wrap_" #name);                                                 \
    type watched_##name parameters

#endif
