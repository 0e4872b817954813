/* Samples along rays, and what volume rendering does with them.
 *
 * Samples are ragged rows (ragged.h) with a segment for each ray, in order from near to far. A tensor
 * [samples, C] has the rows of that set. Each floating tensor may have any floating type. Every sum has a
 * fixed order, and no call waits. */
#ifndef VOXCONV_FIELDS_RAYS_H
#define VOXCONV_FIELDS_RAYS_H

#include "../coords.h"

/* Where each ray enters and leaves each box. `origins` and `directions` are [rays, 3]. `boxes` is [boxes, 6]:
 * the lower corner and then the upper. `t_enter` and `t_exit` are [rays, boxes]. A box that holds the origin
 * is entered at a negative t. Both are NaN if the ray misses the box, or leaves it at t <= 0. */
VXC_API vxc_status vxc_ray_intersect_boxes(vxc_context *ctx, const vxc_tensor *origins,
                                           const vxc_tensor *directions, const vxc_tensor *boxes,
                                           const vxc_tensor *t_enter, const vxc_tensor *t_exit);

/* Rays, and the occupied space that they march through.
 *
 * Steps start at a ray's near end and add up in fp32, with dt = max(t * cone_angle, step). [t, t + dt] is a
 * sample if its midpoint lies in an occupied cell, before the far end. While empty space is skipped, dt stays
 * as it was at the start of the empty cell or brick. A `step` of 0 gives one sample for each occupied cell.
 *
 * A ray that is not finite, or has the direction 0, has no samples. */
typedef struct vxc_march {
    size_t struct_size;
    const vxc_tensor *origins, *directions; /* [rays, 3] */
    double near_plane, far_plane;
    const vxc_tensor *t_min, *t_max; /* [rays, 1] or NULL; they narrow each ray further */
    double step, cone_angle;
    int64_t max_samples; /* of one ray; 0 for no limit */

    /* Either grids of one resolution, of which the first that holds a point decides: */
    const vxc_tensor *occupancy; /* VXC_U8 [levels, X * Y * Z], with z fastest */
    const vxc_tensor *boxes;     /* [levels, 6] */
    int64_t resolution[3];

    /* or the voxels of a set with three axes, each as large as its tensor stride: */
    const vxc_coords *set;
    const vxc_voxel_grid *grid; /* only its size and origin count */
    const vxc_tensor *batch;    /* VXC_I32 [rays, 1], or NULL for batch item 0 */
} vxc_march;

#define VXC_MARCH_INIT(step)                                                                                 \
    {                                                                                                        \
        sizeof(vxc_march), NULL, NULL, 0, HUGE_VAL, NULL, NULL, (double)(step), 0, 0, NULL, NULL, {0, 0, 0}, \
            NULL, NULL, NULL                                                                                 \
    }

/* Counts the samples. `capacity` and the faults are as in vxc_ragged_create(). `t_stop`, [rays, 1] or NULL,
 * gets the t at which each ray stopped. A ray that reached max_samples can go on from there. */
VXC_API vxc_status vxc_march_count(vxc_context *ctx, const vxc_march *march, int64_t capacity,
                                   const vxc_tensor *t_stop, vxc_coords **samples);

/* Marches again, and writes the samples that vxc_march_count() counted. `t_starts` and `t_ends` are [samples,
 * 1]. `cells`, VXC_I32 [samples, 1] or NULL, gets each sample's element of `occupancy` or its row of `set`.
 * If the rays or the space have changed, samples that are no longer found are NaN and -1. */
VXC_API vxc_status vxc_march_fill(vxc_context *ctx, const vxc_march *march, const vxc_coords *samples,
                                  const vxc_tensor *t_starts, const vxc_tensor *t_ends,
                                  const vxc_tensor *cells);

typedef enum vxc_ray_scan {
    VXC_SCAN_INCLUSIVE_SUM = 0,
    VXC_SCAN_EXCLUSIVE_SUM = 1,
    VXC_SCAN_INCLUSIVE_PRODUCT = 2,
    VXC_SCAN_EXCLUSIVE_PRODUCT = 3
} vxc_ray_scan;

/* Running sums or products along each ray. All tensors are [samples, C]. The gradient of a product divides by
 * nothing, so it is right where a factor is 0. */
VXC_API vxc_status vxc_ray_scan_forward(vxc_context *ctx, const vxc_coords *samples, vxc_ray_scan scan,
                                        const vxc_tensor *in, const vxc_tensor *out);
VXC_API vxc_status vxc_ray_scan_backward(vxc_context *ctx, const vxc_coords *samples, vxc_ray_scan scan,
                                         const vxc_tensor *in, const vxc_tensor *grad_out,
                                         const vxc_tensor *grad_in);

/* What is known of each sample. Give `densities` or `alphas`. The two ends are needed for densities, depth
 * and distortion. As gradients, each member may be NULL. */
typedef struct vxc_sample_values {
    size_t struct_size;
    const vxc_tensor *t_starts, *t_ends; /* [samples, 1] */
    const vxc_tensor *densities;         /* [samples, 1]; alpha = 1 - exp(-density * (end - start)) */
    const vxc_tensor *alphas;            /* [samples, 1] */
    const vxc_tensor *colors;            /* [samples, C] or NULL */
} vxc_sample_values;

#define VXC_SAMPLE_VALUES_INIT                                                                               \
    { sizeof(vxc_sample_values), NULL, NULL, NULL, NULL, NULL }

/* The results of compositing, or their gradients. Each may be NULL. A ray with no samples gets zeros. */
typedef struct vxc_rendering {
    size_t struct_size;
    const vxc_tensor *alphas;        /* [samples, 1] */
    const vxc_tensor *transmittance; /* [samples, 1]: the product of 1 - alpha over the earlier samples */
    const vxc_tensor *weights;       /* [samples, 1]: transmittance * alpha */
    const vxc_tensor *colors;        /* [rays, C]: the sum of weight * color */
    const vxc_tensor *opacity;       /* [rays, 1]: the sum of the weights */
    const vxc_tensor *depth;         /* [rays, 1]: the sum of weight * midpoint, not divided by the opacity */
    const vxc_tensor *distortion;    /* [rays, 1]: the loss of Mip-NeRF 360 */
} vxc_rendering;

#define VXC_RENDERING_INIT                                                                                   \
    { sizeof(vxc_rendering), NULL, NULL, NULL, NULL, NULL, NULL, NULL }

/* The gradients divide by nothing, so they are right at alpha = 1. */
VXC_API vxc_status vxc_composite_forward(vxc_context *ctx, const vxc_coords *samples,
                                         const vxc_sample_values *in, const vxc_rendering *out);
VXC_API vxc_status vxc_composite_backward(vxc_context *ctx, const vxc_coords *samples,
                                          const vxc_sample_values *in, const vxc_rendering *grad_out,
                                          const vxc_sample_values *grad_in);

/* In the last two calls either set may be NULL. Its tensors are then [rays, N], with N values for each ray.
 * Otherwise they are [rows of the set, 1]. */

/* Places samples by the inverse of a CDF that is linear between `edges`. Both ascend along each ray. Sample i
 * of n lies at (i + jitter) / n of the CDF's range, and `jitter` is [rays, 1], or NULL for 0.5. Two samples
 * meet midway between their `centers`. The outer ends are mirrored, and clamped to the edges. A ray that has
 * samples and no edges gets NaN. */
VXC_API vxc_status vxc_importance_sample(vxc_context *ctx, const vxc_coords *edge_set,
                                         const vxc_tensor *edges, const vxc_tensor *cdf,
                                         const vxc_tensor *jitter, const vxc_coords *samples,
                                         const vxc_tensor *centers, const vxc_tensor *t_starts,
                                         const vxc_tensor *t_ends);

/* For each query, the number of its ray's keys that are not above it. Keys ascend along each ray. `out` is
 * VXC_I32, in the shape of `queries`. */
VXC_API vxc_status vxc_ray_search(vxc_context *ctx, const vxc_coords *key_set, const vxc_tensor *keys,
                                  const vxc_coords *query_set, const vxc_tensor *queries,
                                  const vxc_tensor *out);

#endif
