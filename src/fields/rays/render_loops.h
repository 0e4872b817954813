/* Scans and compositing. An item goes along one ray, so the order of every sum is the samples' own. */
#ifndef VXC_FIELDS_RAYS_RENDER_LOOPS_H
#define VXC_FIELDS_RAYS_RENDER_LOOPS_H

#include "coords/rowmap/segments.h"
#include "fields/common/view.h"

typedef struct vxc_ray_scan_args {
    vxc_segments samples;
    int64_t channels;
    bool product, exclusive;
    vxc_view in, out, grad_out; /* going backward, `out` is the gradient of `in` */
    vxc_view earlier;           /* scratch for the gradient of a product: its exclusive scan */
} vxc_ray_scan_args;

VXC_GENERIC void vxc_scan_along(const vxc_ray_scan_args *a, int64_t ray, int64_t c, bool exclusive,
                                const vxc_view *out) {
    real total = a->product;
    const int64_t end = vxc_segment_start(&a->samples, ray + 1);
    for (int64_t s = vxc_segment_start(&a->samples, ray); s < end; s++) {
        const real x = VXC_GET(&a->in, s, c), next = a->product ? total * x : total + x;
        VXC_SET(out, s, c, exclusive ? total : next);
        total = next;
    }
}

VXC_GENERIC void vxc_scan_rays_at(const vxc_ray_scan_args *a, int64_t i) {
    const int64_t ray = vxc_div(i, a->channels);
    VXC_OF_REAL(vxc_scan_along)(a, ray, i - ray * a->channels, a->exclusive, &a->out);
}
VXC_REAL_LOOP(vxc_scan_rays, vxc_ray_scan_args)

/* `later` is the gradient by the running total after the sample. */
VXC_GENERIC void vxc_scan_rays_backward_at(const vxc_ray_scan_args *a, int64_t i) {
    const int64_t ray = vxc_div(i, a->channels), c = i - ray * a->channels;
    const int64_t first = vxc_segment_start(&a->samples, ray);
    if (a->product) VXC_OF_REAL(vxc_scan_along)(a, ray, c, true, &a->earlier);
    real later = 0;
    for (int64_t s = vxc_segment_start(&a->samples, ray + 1) - 1; s >= first; s--) {
        const real grad = VXC_GET(&a->grad_out, s, c);
        if (!a->exclusive) later += grad;
        VXC_SET(&a->out, s, c, a->product ? later * VXC_GET(&a->earlier, s, c) : later);
        if (a->product) later *= VXC_GET(&a->in, s, c);
        if (a->exclusive) later += grad;
    }
}
VXC_REAL_LOOP(vxc_scan_rays_backward, vxc_ray_scan_args)

/* vxc_sample_values and vxc_rendering as views. */
typedef struct vxc_sample_views {
    vxc_view t_starts, t_ends, densities, alphas, colors;
} vxc_sample_views;

typedef struct vxc_rendering_views {
    vxc_view alphas, transmittance, weights, colors, opacity, depth, distortion;
} vxc_rendering_views;

enum { VXC_COLORS_PER_ITEM = 4 };

typedef struct vxc_composite_args {
    vxc_segments samples;
    int64_t channels, items_per_ray;
    vxc_sample_views in, grad_in;
    vxc_rendering_views out; /* or their gradients */
    vxc_view reached;        /* scratch for going backward: the transmittance */
} vxc_composite_args;

/* `kept` is 1 - alpha, without the rounding of that difference. */
VXC_GENERIC real vxc_alpha_of(const vxc_sample_views *in, int64_t s, real length, real *kept) {
    if (!in->densities.data) {
        const real alpha = VXC_GET(&in->alphas, s, 0);
        *kept = 1 - alpha;
        return alpha;
    }
    const real thickness = VXC_GET(&in->densities, s, 0) * length;
    *kept = exp(-thickness);
    return -expm1(-thickness);
}

/* A ray's first item also writes all that is not a colour. `spread` is the sum over the earlier samples of
 * weight times distance. It grows by positive terms, so the distortion of a far ray does not cancel away. */
VXC_GENERIC void vxc_composite_at(const vxc_composite_args *a, int64_t i) {
    const int64_t ray = vxc_div(i, a->items_per_ray),
                  channel = (i - ray * a->items_per_ray) * VXC_COLORS_PER_ITEM;
    const int64_t end = vxc_segment_start(&a->samples, ray + 1);
    real colors[VXC_COLORS_PER_ITEM] = {0};
    real reached = 1, opacity = 0, depth = 0, distortion = 0, spread = 0, previous = 0;
    for (int64_t s = vxc_segment_start(&a->samples, ray); s < end; s++) {
        const real start = VXC_GET(&a->in.t_starts, s, 0), stop = VXC_GET(&a->in.t_ends, s, 0);
        const real middle = (start + stop) / 2;
        real kept;
        const real alpha = vxc_alpha_of(&a->in, s, stop - start, &kept), weight = reached * alpha;
        VXC_UNROLL
        for (int c = 0; c < VXC_COLORS_PER_ITEM; c++)
            if (channel + c < a->channels) colors[c] += weight * VXC_GET(&a->in.colors, s, channel + c);
        if (!channel) {
            VXC_SET(&a->out.alphas, s, 0, alpha);
            VXC_SET(&a->out.transmittance, s, 0, reached);
            VXC_SET(&a->out.weights, s, 0, weight);
        }
        spread += opacity * (middle - previous);
        distortion += weight * (2 * spread + weight * (stop - start) / 3);
        opacity += weight, depth += weight * middle, reached *= kept, previous = middle;
    }
    VXC_UNROLL
    for (int c = 0; c < VXC_COLORS_PER_ITEM; c++)
        if (channel + c < a->channels) VXC_SET(&a->out.colors, ray, channel + c, colors[c]);
    if (channel) return;
    VXC_SET(&a->out.opacity, ray, 0, opacity);
    VXC_SET(&a->out.depth, ray, 0, depth);
    VXC_SET(&a->out.distortion, ray, 0, distortion);
}
VXC_REAL_LOOP(vxc_composite, vxc_composite_args)

/* Goes out along the ray for the transmittance, and comes back with `later`, the gradient by the
 * transmittance after the sample. The distortion needs the weights before and after a sample, and their sum
 * times distance. */
VXC_GENERIC void vxc_composite_gradient_at(const vxc_composite_args *a, int64_t ray) {
    const int64_t first = vxc_segment_start(&a->samples, ray), end = vxc_segment_start(&a->samples, ray + 1);
    real reached = 1, before = 0, after = 0, spread = 0, previous = 0, later = 0, kept;
    for (int64_t s = first; s < end; s++) {
        const real start = VXC_GET(&a->in.t_starts, s, 0), stop = VXC_GET(&a->in.t_ends, s, 0);
        VXC_SET(&a->reached, s, 0, reached);
        spread += before * ((start + stop) / 2 - previous), previous = (start + stop) / 2;
        before += reached * vxc_alpha_of(&a->in, s, stop - start, &kept);
        reached *= kept;
    }
    const real by_opacity = VXC_GET(&a->out.opacity, ray, 0), by_depth = VXC_GET(&a->out.depth, ray, 0);
    const real by_distortion = VXC_GET(&a->out.distortion, ray, 0);
    for (int64_t s = end - 1; s >= first; s--) {
        const real start = VXC_GET(&a->in.t_starts, s, 0), stop = VXC_GET(&a->in.t_ends, s, 0);
        const real middle = (start + stop) / 2, length = stop - start;
        reached = VXC_GET(&a->reached, s, 0);
        const real alpha = vxc_alpha_of(&a->in, s, length, &kept), weight = reached * alpha;
        real by_weight = VXC_GET(&a->out.weights, s, 0) + by_opacity, by_middle = by_depth * weight,
             by_length = 0;
        if (a->out.depth.data) by_weight += by_depth * middle;
        if (a->out.distortion.data) {
            spread += (after - before) * (previous - middle), previous = middle, before -= weight;
            by_weight += by_distortion * 2 * (spread + weight * length / 3);
            by_middle += by_distortion * 2 * weight * (before - after);
            by_length = by_distortion * weight * weight / 3;
            after += weight;
        }
        for (int64_t c = 0; c < a->channels; c++) {
            const real by_color = VXC_GET(&a->out.colors, ray, c);
            if (a->out.colors.data) by_weight += by_color * VXC_GET(&a->in.colors, s, c);
            VXC_SET(&a->grad_in.colors, s, c, by_color * weight);
        }
        const real by_alpha = VXC_GET(&a->out.alphas, s, 0) + reached * (by_weight - later);
        later = VXC_GET(&a->out.transmittance, s, 0) + by_weight * alpha + later * kept;
        VXC_SET(&a->grad_in.alphas, s, 0, by_alpha);
        /* Where nothing is kept, the density or the length may be infinite. */
        VXC_SET(&a->grad_in.densities, s, 0, kept == 0 ? 0 : by_alpha * kept * length);
        if (a->in.densities.data && kept != 0) by_length += by_alpha * kept * VXC_GET(&a->in.densities, s, 0);
        VXC_SET(&a->grad_in.t_starts, s, 0, by_middle / 2 - by_length);
        VXC_SET(&a->grad_in.t_ends, s, 0, by_middle / 2 + by_length);
    }
}
VXC_REAL_LOOP(vxc_composite_gradient, vxc_composite_args)

#endif
