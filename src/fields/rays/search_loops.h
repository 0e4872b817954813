/* Searches along rays: for a value among sorted ones, and for samples in a CDF. An item is one result. */
#ifndef VXC_FIELDS_RAYS_SEARCH_LOOPS_H
#define VXC_FIELDS_RAYS_SEARCH_LOOPS_H

#include "coords/rowmap/segments.h"
#include "fields/common/view.h"

/* Values along rays: ragged rows of one channel, or else a row of `width` values for each ray. */
typedef struct vxc_ray_layout {
    vxc_segments segments; /* whose count is the number of rays in both cases */
    bool ragged;
    int64_t width;
} vxc_ray_layout;

/* One ray's values. */
typedef struct vxc_run {
    int64_t row, count;
    bool ragged;
} vxc_run;

VXC_INLINE vxc_run vxc_run_of(const vxc_ray_layout *layout, int64_t ray) {
    vxc_run run = {ray, layout->width, layout->ragged};
    if (run.ragged)
        run.row = vxc_segment_start(&layout->segments, ray),
        run.count = vxc_segment_size(&layout->segments, ray);
    return run;
}

/* False for an item past the last value. */
VXC_INLINE bool vxc_find_in_rays(const vxc_ray_layout *layout, int64_t i, int64_t *ray, int64_t *k) {
    *ray = layout->ragged ? vxc_segment_at(&layout->segments, i) : vxc_div(i, layout->width);
    if (*ray >= layout->segments.count) return false;
    *k = i - (layout->ragged ? vxc_segment_start(&layout->segments, *ray) : *ray * layout->width);
    return true;
}

VXC_INLINE vxc_place vxc_place_in(vxc_run run, int64_t k) {
    vxc_place place = {run.ragged ? run.row + k : run.row, run.ragged ? 0 : k};
    return place;
}

VXC_GENERIC real vxc_get_along(const vxc_view *view, vxc_run run, int64_t k) {
    const vxc_place place = vxc_place_in(run, k);
    return VXC_GET(view, place.row, place.channel);
}
#define VXC_ALONG(view, run, k) VXC_OF_REAL(vxc_get_along)(view, run, k)

VXC_GENERIC int64_t vxc_count_not_above(const vxc_view *values, vxc_run run, real limit) {
    int64_t low = 0, high = run.count;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (VXC_ALONG(values, run, middle) > limit)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

typedef struct vxc_search_args {
    vxc_ray_layout from, to;
    vxc_view keys, queries; /* for sampling, the CDF and nothing */
    vxc_tensor counts;
    vxc_view edges, jitter, centers, t_starts, t_ends;
} vxc_search_args;

VXC_GENERIC void vxc_search_rays_at(const vxc_search_args *a, int64_t i) {
    int64_t ray, k;
    if (!vxc_find_in_rays(&a->to, i, &ray, &k)) return;
    const vxc_run run = vxc_run_of(&a->to, ray);
    const real query = VXC_ALONG(&a->queries, run, k);
    const vxc_place place = vxc_place_in(run, k);
    vxc_int_row(&a->counts, place.row)[place.channel] =
        (int32_t)vxc_count_not_above(&a->keys, vxc_run_of(&a->from, ray), query);
}
VXC_REAL_LOOP(vxc_search_rays, vxc_search_args)

/* The t at this fraction of the CDF's range. Where the CDF is flat, it is the middle of the interval. */
VXC_GENERIC real vxc_invert_cdf(const vxc_search_args *a, vxc_run run, real fraction) {
    const real least = VXC_ALONG(&a->keys, run, 0);
    const real u = least + fraction * (VXC_ALONG(&a->keys, run, run.count - 1) - least);
    const int64_t high = vxc_min(vxc_count_not_above(&a->keys, run, u), run.count - 1),
                  low = vxc_max(high - 1, 0);
    const real u_low = VXC_ALONG(&a->keys, run, low);
    const real rise = VXC_ALONG(&a->keys, run, high) - u_low;
    const real t_low = VXC_ALONG(&a->edges, run, low);
    const real t_high = VXC_ALONG(&a->edges, run, high);
    return t_low + (rise < (real)1e-10 ? (real)0.5 : (u - u_low) / rise) * (t_high - t_low);
}

/* The three centres come from one loop that is not unrolled, so that neighbours agree on their common edge.
 */
VXC_GENERIC void vxc_sample_cdf_at(const vxc_search_args *a, int64_t i) {
    int64_t ray, k;
    if (!vxc_find_in_rays(&a->to, i, &ray, &k)) return;
    const vxc_run run = vxc_run_of(&a->to, ray), edges = vxc_run_of(&a->from, ray);
    real before = NAN, center = NAN, after = NAN, start = NAN, end = NAN;
    if (edges.count) {
        const real jitter = a->jitter.data ? VXC_GET(&a->jitter, ray, 0) : (real)0.5;
        VXC_NO_UNROLL
        for (int64_t j = k - 1; j <= k + 1; j++) {
            before = center, center = after;
            after = vxc_invert_cdf(a, edges,
                                   ((real)vxc_min(vxc_max(j, 0), run.count - 1) + jitter) / (real)run.count);
        }
        const real first = VXC_ALONG(&a->edges, edges, 0);
        const real last = VXC_ALONG(&a->edges, edges, edges.count - 1);
        start = k > 0 ? (before + center) / 2 : fmax(center - (after - center) / 2, first);
        end = k < run.count - 1 ? (center + after) / 2 : fmin(center + (center - before) / 2, last);
        if (run.count == 1) start = first, end = last;
    }
    const vxc_place place = vxc_place_in(run, k);
    VXC_SET(&a->centers, place.row, place.channel, center);
    VXC_SET(&a->t_starts, place.row, place.channel, start);
    VXC_SET(&a->t_ends, place.row, place.channel, end);
}
VXC_REAL_LOOP(vxc_sample_cdf, vxc_search_args)

#endif
