/* Tensors of gigabytes that repeat a block of rows, so that the device can fill and check them. */
#ifndef VOXCONV_TESTS_PERIODIC_H
#define VOXCONV_TESTS_PERIODIC_H

#include "hazards/hazard.h"

/* The period is a prime, so an offset that wraps at any power of two lands on other values. */
enum { PERIOD = 509, WIDE = 256 };

/* Skips the test if the GPU lacks the memory, and on the CPU unless VOXCONV_TEST_LARGE is set. */
void need_gigabytes(void);

/* [PERIOD, WIDE], of whole numbers from 0 to `most`. */
matrix random_block(int32_t most);

/* Row r is the block's row r % PERIOD. */
vxc_tensor periodic_input(matrix block, int64_t rows, vxc_dtype dtype);

/* Packed, and all NaN. */
vxc_tensor large_output(int64_t rows, int64_t channels, vxc_dtype dtype);

/* Asserts that all whole periods but the first and the last have the same bits, and returns the tensor with
 * only one of those. It has at least three periods. */
matrix fetch_periodic(const vxc_tensor *tensor);

#endif
