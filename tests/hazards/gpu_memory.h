/* What the driver knows of a memory pool. Only in a build with CUDA. */
#ifndef VOXCONV_TESTS_GPU_MEMORY_H
#define VOXCONV_TESTS_GPU_MEMORY_H

#include <voxconv/status.h>

/* The bytes that the pool which holds `block` has taken from the driver. Returns NULL, or what failed. */
VXC_LINKAGE const char *pool_reserved_bytes(void *block, uint64_t *bytes);

#endif
