/* The one reduction over rows: behind global pooling, voxel features, statistics and most parameter
 * gradients. */
#ifndef VXC_KERNELS_REDUCE_REDUCE_H
#define VXC_KERNELS_REDUCE_REDUCE_H

#include "coords/rowmap/segments.h"
#include "kernels/common/vector.h"
#include "voxconv/rowmap.h"

/* One row for each entry e: row e >> item_shift of `values`, or with an index the row that it names there,
 * and 0 for a negative one. */
typedef struct vxc_factor {
    vxc_tensor values;
    const int32_t *index;
} vxc_factor;

VXC_GENERIC void vxc_load_factor(const vxc_factor *factor, int64_t item, int64_t channel, real *v) {
    int64_t row = factor->index ? factor->index[item] : item;
    VXC_EACH_ELEMENT(l) v[l] = 0;
    if (row >= 0) vxc_load(&factor->values, row, channel, v);
}

/* What is reduced: a * b * weights[e]. A tensor with no data, and NULL weights, are left out. */
typedef struct vxc_terms {
    vxc_factor a, b;
    const double *weights;
    int32_t item_shift;
    /* For moments only. `centre` has a row for each segment, which is subtracted from a. Where the gate is at
     * most 0, b counts as 0. */
    vxc_tensor centre, gate;
} vxc_terms;

enum { VXC_MEAN_OF_A, VXC_MEAN_OF_AA, VXC_SUM_OF_B, VXC_SUM_OF_AB, VXC_MOMENTS };

#ifndef __CUDACC__
/* Reduces each of the first `rows` segments into a row of `out`, in a fixed order; an empty one gives 0.
 * There is at least one row and one channel. The type of terms->a.values picks the precision; `out` may have
 * any. */
vxc_status vxc_reduce_segments(vxc_context *ctx, const vxc_segments *segments, vxc_reduction reduction,
                               const vxc_terms *terms, vxc_rows rows, const vxc_tensor *out);

/* The same for the first two moments, or with a b all four, in one pass over the rows. They lie side by side
 * in `out`, each vxc_padded_width() wide. The factors have no index, and there are no weights. */
vxc_status vxc_take_moments(vxc_context *ctx, const vxc_segments *segments, const vxc_terms *terms,
                            vxc_rows rows, const vxc_tensor *out);
#endif

#endif
