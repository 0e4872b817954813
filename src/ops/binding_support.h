/* What the Python binding needs of the engine beyond its public API. It links the engine statically, so none
 * of this is exported. */
#ifndef VXC_OPS_BINDING_SUPPORT_H
#define VXC_OPS_BINDING_SUPPORT_H

#include "ops/layer_backward.h"
#include "voxconv/rowmap.h"

/* Promises that every tensor lies in the device's memory. Calls then do not ask CUDA, which takes the host as
 * long as a launch. */
void vxc_trust_addresses(vxc_context *ctx);

/* Fetches the counts of up to VXC_MOST_COUNTED sets with one wait. vxc_coords_count() then has each at once,
 * or its fault. */
enum { VXC_MOST_COUNTED = 16 };
vxc_status vxc_fetch_counts(vxc_context *ctx, vxc_coords *const *sets, int32_t count);

/* Lowers the batch size of a new set to what its rows need. The wait for that fetches its count too. */
vxc_status vxc_fit_batch_size(vxc_coords *set);

/* Moves a set that nothing uses yet, and whose count is known, to memory of the size that it needs. */
vxc_status vxc_shrink_set(vxc_coords *set);

/* A weighted map whose item i goes to the rows index[i * K + k], as in vxc_rowmap_create(), with
 * weights[i][k]. K, the number of columns of `weights`, is a power of 2 above 1. */
vxc_status vxc_weighted_rowmap(vxc_context *ctx, const vxc_tensor *index, const vxc_tensor *weights,
                               int64_t rows, vxc_rowmap **out);

/* For the `map` of vxc_nms(). Writes each survivor's row as an int64 to `indices`, VXC_I32 [capacity, 2], and
 * unless `out` is NULL its box and its score side by side to that. Does not wait. */
vxc_status vxc_take_survivors(const vxc_rowmap *map, const vxc_tensor *boxes, const vxc_tensor *scores,
                              const vxc_tensor *indices, const vxc_tensor *out);

/* Two runs of bytes. For speed, each should start on 16 bytes and have some tens of kilobytes. */
typedef struct vxc_span_pair {
    const uint8_t *first, *second;
    int64_t bytes;
} vxc_span_pair;

/* Sets *differs to 1 if the two runs of any pair differ, and else leaves it. The device must reach all. */
vxc_status vxc_compare_spans(vxc_context *ctx, const vxc_span_pair *pairs, int64_t count, int32_t *differs);

#endif
