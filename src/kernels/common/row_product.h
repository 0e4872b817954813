/* The CPU's innermost product: rows that lie anywhere, times one matrix, added to rows that lie anywhere. */
#ifndef VXC_KERNELS_COMMON_ROW_PRODUCT_H
#define VXC_KERNELS_COMMON_ROW_PRODUCT_H

#include "core/processor.h"
#include "core/tensor.h"

enum { VXC_ROWS_AT_ONCE = 6 };

/* sums[r] += in[r] * matrix. A row's result does not depend on the other rows, or on its place among them. */
typedef struct vxc_row_product {
    const void *const *in; /* [rows], each of `depth` elements that lie `step` apart */
    void *const *sums;     /* [rows], all different, each as wide as the panels together */
    const void *matrix;    /* [panels][depth][the multiplier's panel_width] */
    int64_t rows, depth, panels, step;
} vxc_row_product;

typedef struct vxc_multiplier {
    void (*run)(const vxc_row_product *product);
    int64_t panel_width; /* in elements */
} vxc_multiplier;

/* `dtype` is VXC_F32 or VXC_F64. */
vxc_multiplier vxc_multiplier_for(vxc_isa isa, vxc_dtype dtype);

#endif
