/* Comparing on a GPU. Only in a build with CUDA. */
#ifndef VOXCONV_TESTS_COMPARE_H
#define VOXCONV_TESTS_COMPARE_H

#include <voxconv/status.h>

/* Lowers *first, on the device, to the first index at which the arrays differ. Returns a cudaError_t. */
VXC_LINKAGE int lower_to_first_difference(const uint32_t *a, const uint32_t *b, uint64_t count,
                                          uint64_t *first, void *stream);

#endif
