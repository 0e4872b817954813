/* Tensors on the fixture's device. They are filled and read without the library, and last until their scope
 * unwinds. One with no elements has a NULL pointer. */
#ifndef VOXCONV_TESTS_TENSORS_H
#define VOXCONV_TESTS_TENSORS_H

#include "support/fixture.h"
#include "support/matrix.h"

/* In elements. */
typedef struct layout {
    int padding; /* after each row */
    int shift;   /* from a 256-byte boundary */
} layout;

#define PACKED ((layout){0, 0})

/* Holds `m` in its first rows, and poison (NaN in a floating type) in the rest and between rows. Nothing
 * follows the last element, so that a memory checker sees any read past it. */
const vxc_tensor *input_with(matrix m, vxc_dtype dtype, int64_t rows, layout place);
const vxc_tensor *input(matrix m, vxc_dtype dtype);

/* All poison, with guard bytes on both sides. */
const vxc_tensor *output_with(int64_t rows, int64_t cols, vxc_dtype dtype, layout place);
const vxc_tensor *output(int64_t rows, int64_t cols, vxc_dtype dtype);

/* The rest take only the pointers that the functions above return. */

/* Replaces the first rows with `m`, and all else with poison. */
void store(const vxc_tensor *tensor, matrix m);

/* Reads every `step`th of the first `rows` rows, and asserts that all outside those `rows` is still poison.
 */
matrix fetch_rows(const vxc_tensor *tensor, int64_t rows, int64_t step);
matrix fetch(const vxc_tensor *tensor);

void assert_same_bits(const char *what, const vxc_tensor *a, const vxc_tensor *b);

#endif
