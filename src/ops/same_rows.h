/* For operators that give a row for each row of their input. */
#ifndef VXC_OPS_SAME_ROWS_H
#define VXC_OPS_SAME_ROWS_H

#include "coords/sets/set.h"

/* Checks that `tensor` has the type and channels of `in`, and the rows of `set` or, with NULL, of `in`. */
static inline vxc_status vxc_check_same_rows(const vxc_context *ctx, const vxc_coords *set, const char *name,
                                             const vxc_tensor *tensor, const vxc_tensor *in) {
    VXC_TRY(vxc_check_like(ctx, name, tensor, "in", in, set ? VXC_ANY : in->rows, in->channels));
    return set ? vxc_check_set_rows(name, tensor, set) : VXC_OK;
}

#endif
