/* The one reduction over rows: behind global pooling, voxel features, statistics and most parameter
 * gradients. */
#ifndef VXC_KERNELS_REDUCE_H
#define VXC_KERNELS_REDUCE_H

#include "coords/segments.h"
#include "kernels/lanes.h"
#include "voxconv/rowmap.h"

/* One row for each entry e: row e >> item_shift of `values`, or with an index the row that it names there,
 * and 0 for a negative one. Any `centre` has a row for each segment, which is subtracted. */
typedef struct vxc_factor {
    vxc_tensor values;
    const int32_t *index;
    vxc_tensor centre;
} vxc_factor;

VXC_GENERIC void vxc_load_factor(const vxc_factor *factor, int64_t item, int64_t segment, int64_t channel,
                                 real *v) {
    int64_t row = factor->index ? factor->index[item] : item;
    VXC_EACH_LANE(l) v[l] = 0;
    if (row >= 0) vxc_load(&factor->values, row, channel, v);
    if (!factor->centre.data) return;
    real centre[VXC_LANES];
    vxc_load(&factor->centre, segment, channel, centre);
    VXC_EACH_LANE(l) v[l] -= centre[l];
}

/* What is reduced: a * b * weights[e]. A tensor with no data, and NULL weights, are left out. */
typedef struct vxc_terms {
    vxc_factor a, b;
    const double *weights;
    int32_t item_shift;
} vxc_terms;

#ifndef __CUDACC__
/* Reduces each of the first `rows` segments into a row of `out`, in a fixed order; an empty one gives 0.
 * There is at least one row and one channel. The type of terms->a.values picks the precision; `out` may have
 * any. */
vxc_status vxc_reduce_segments(vxc_context *ctx, const vxc_segments *segments, vxc_reduction reduction,
                               const vxc_terms *terms, vxc_rows rows, const vxc_tensor *out);
#endif

#endif
