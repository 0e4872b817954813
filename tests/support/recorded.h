/* Real files, and cases recorded from other engines. */
#ifndef VOXCONV_TESTS_RECORDED_H
#define VOXCONV_TESTS_RECORDED_H

#include "io/safetensors/safetensors.h"
#include "support/twins.h"

/* The path of a file in the folder that VOXCONV_TEST_DATA names. Skips the test if that is not set. */
const char *test_data(const char *relative);

/* The path of a recording of tests/reference/, which the build copies next to the program. */
const char *reference_file(const char *relative);

/* For TEST_EACH: how many cases have this `op`, and the name of each. With none there is one item all the
 * same, which open_recorded() then fails. */
int recorded_count(const char *op);
const char *recorded_name(const char *op, int item);
vxc_safetensors *open_recorded(const char *op, int item);

/* The cases, other than those of `except_op`, that label no test through recorded_name(). A space precedes
 * each name. */
const char *unclaimed_cases(const char *except_op);

/* The last axis gives the columns, and the others the rows. */
matrix recorded_matrix(vxc_safetensors *file, const char *name);
const char *recorded_text(const vxc_safetensors *file, const char *key);

/* Parses a list with an entry for each axis. */
void recorded_axes(const vxc_safetensors *file, const char *key, int32_t *values);
oracle_set recorded_set(vxc_safetensors *file, const char *name, const char *stride_key);

/* Builds the layer's sets and its map from the kernel keys. */
twin_map recorded_map(vxc_safetensors *file, bool transposed);

/* Asserts that `set` has exactly the case's output coordinates, and returns the tensor `name` in its order.
 */
matrix recorded_output(vxc_safetensors *file, twin_set set, const char *name);

void close_safetensors(void *file);

#endif
