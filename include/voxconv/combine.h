/* Arithmetic and concatenation of two tensors, on one set or across sets. */
#ifndef VOXCONV_COMBINE_H
#define VOXCONV_COMBINE_H

#include "rowmap.h"

typedef enum vxc_combination {
    VXC_COMBINE_ADD = 0,
    VXC_COMBINE_SUBTRACT = 1,
    VXC_COMBINE_MULTIPLY = 2,
    VXC_COMBINE_CONCATENATE = 3 /* the channels of a, then those of b */
} vxc_combination;

/* Output row i takes row i of `features`, or with a map the row that item i goes to, and 0 if there is none.
 * The map's items are the output's rows, and it is not weighted. */
typedef struct vxc_operand {
    const vxc_tensor *features;
    vxc_rowmap *map; /* may be NULL */
} vxc_operand;

/* out[i] = a[i] combined with b[i]. `set` is the output's, and says which rows count; with NULL the maps'
 * items do, and with no map all rows. All features have one floating type. Except in a concatenation, `out`
 * may be an operand that has no map.
 *
 *   on one set   no maps
 *   broadcast    b has vxc_rowmap_batch(set)
 *   across sets  `set` is their vxc_coords_union(), and each has vxc_rowmap_match(set, its own)
 *
 * A map whose items are not a set goes with a set only if the fetched count is its number of items. */
VXC_API vxc_status vxc_combine(vxc_context *ctx, const vxc_coords *set, vxc_combination combination,
                               vxc_operand a, vxc_operand b, const vxc_tensor *out);

/* `grad_a` and `grad_b` are like the operands' features, and each may be NULL. */
VXC_API vxc_status vxc_combine_backward(vxc_context *ctx, const vxc_coords *set, vxc_combination combination,
                                        vxc_operand a, vxc_operand b, const vxc_tensor *grad_out,
                                        const vxc_tensor *grad_a, const vxc_tensor *grad_b);

#endif
