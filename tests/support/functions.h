/* What a model's functions give, in double. It shares no code with the library. */
#ifndef VOXCONV_TESTS_FUNCTIONS_H
#define VOXCONV_TESTS_FUNCTIONS_H

#include <voxconv/runtime/model.h>

#include "support/matrix.h"

/* `second` has no columns for a unary function. Either may have one column for all, and `second` one row. */
matrix expected_elementwise(const vxc_node *node, matrix first, matrix second);

matrix expected_along_channels(const vxc_node *node, matrix in);

/* The mask of VXC_OP_PRUNE, for rows of these batch items. */
matrix expected_mask(int64_t k, matrix scores, matrix items);

#endif
