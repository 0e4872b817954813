/* Scans and compositing. A team goes along one ray, with a sample for each of its lanes at a time. */
#ifndef VXC_FIELDS_RAYS_RENDER_LOOPS_H
#define VXC_FIELDS_RAYS_RENDER_LOOPS_H

#include "coords/rowmap/segments.h"
#include "fields/common/team.h"

typedef struct vxc_ray_scan_args {
    vxc_segments samples;
    int64_t channels;
    bool product, exclusive;
    vxc_view in, out, grad_out; /* going backward, `out` is the gradient of `in` */
    vxc_view earlier;           /* scratch for the gradient of a product: its exclusive scan */
} vxc_ray_scan_args;

/* A lane's place in its team, and the team's ray and channel. */
typedef struct vxc_ray_task {
    int lane;
    int64_t ray, channel;
    int64_t first, end; /* the ray's samples */
} vxc_ray_task;

VXC_INLINE vxc_ray_task vxc_ray_task_of(const vxc_segments *samples, int64_t i, int64_t channels) {
    const int64_t team = i / VXC_TEAM, ray = vxc_div(team, channels);
    const vxc_ray_task task = {(int)(i - team * VXC_TEAM), ray, team - ray * channels,
                               vxc_segment_start(samples, ray), vxc_segment_start(samples, ray + 1)};
    return task;
}

VXC_GENERIC void vxc_scan_along(const vxc_ray_scan_args *a, vxc_ray_task t, bool exclusive,
                                const vxc_view *out) {
    real total = a->product;
    for (int64_t s = t.first + t.lane; s - t.lane < t.end; s += VXC_TEAM) {
        const real x = s < t.end ? VXC_GET(&a->in, s, t.channel) : a->product;
        const real before =
            a->product ? vxc_team_multiply(&total, t.lane, x) : vxc_team_add(&total, t.lane, x);
        if (s < t.end) VXC_SET(out, s, t.channel, exclusive ? before : a->product ? before * x : before + x);
    }
}

VXC_GENERIC void vxc_scan_rays_at(const vxc_ray_scan_args *a, int64_t i) {
    VXC_OF_REAL(vxc_scan_along)(a, vxc_ray_task_of(&a->samples, i, a->channels), a->exclusive, &a->out);
}
VXC_REAL_LOOP(vxc_scan_rays, vxc_ray_scan_args)

/* `later` is the gradient by the running total after the sample. */
VXC_GENERIC void vxc_scan_rays_backward_at(const vxc_ray_scan_args *a, int64_t i) {
    const vxc_ray_task t = vxc_ray_task_of(&a->samples, i, a->channels);
    if (a->product) VXC_OF_REAL(vxc_scan_along)(a, t, true, &a->earlier);
    VXC_AWAIT_TEAM();
    real carry = 0;
    for (int64_t s = t.end - 1 - t.lane; s + t.lane >= t.first; s -= VXC_TEAM) {
        const bool here = s >= t.first;
        const real grad = here ? VXC_GET(&a->grad_out, s, t.channel) : 0;
        const real x = here && a->product ? VXC_GET(&a->in, s, t.channel) : 1;
        const real later =
            vxc_team_recur(&carry, t.lane, x, a->exclusive ? grad : grad * x) + (a->exclusive ? 0 : grad);
        if (here)
            VXC_SET(&a->out, s, t.channel, a->product ? later * VXC_GET(&a->earlier, s, t.channel) : later);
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

enum { VXC_COLORS_PER_TEAM = 4 };

typedef struct vxc_composite_args {
    vxc_segments samples;
    int64_t channels, teams_per_ray;
    vxc_sample_views in, grad_in;
    vxc_rendering_views out; /* or their gradients */
    vxc_view reached;        /* scratch for going backward: the transmittance */
} vxc_composite_args;

/* `kept` is 1 - alpha, without the rounding of that difference. */
enum { VXC_MIDDLE, VXC_LENGTH, VXC_ALPHA, VXC_KEPT, VXC_SAMPLE };

/* A lane with no sample gets one that changes nothing. */
VXC_GENERIC void vxc_read_sample(const vxc_sample_views *in, int64_t s, bool here, real *sample) {
    const real start = here ? VXC_GET(&in->t_starts, s, 0) : 0, stop = here ? VXC_GET(&in->t_ends, s, 0) : 0;
    const real given = here ? VXC_GET(in->densities.data ? &in->densities : &in->alphas, s, 0) : 0;
    sample[VXC_MIDDLE] = (start + stop) / 2;
    sample[VXC_LENGTH] = stop - start;
    sample[VXC_ALPHA] = in->densities.data ? -expm1(-given * (stop - start)) : given;
    sample[VXC_KEPT] = in->densities.data ? exp(-given * (stop - start)) : 1 - given;
}

/* What the distortion carries along a ray. `spread` is the sum over the earlier samples of weight times
 * distance. It grows by positive terms, so the distortion of a far ray does not cancel away. */
enum { VXC_WEIGHTS, VXC_SPREAD, VXC_LAST_MIDDLE, VXC_SO_FAR };

/* Gives the spread at this lane's sample. */
VXC_GENERIC real vxc_spread_out(real *so_far, int lane, bool here, real middle, real weight) {
    const real before = vxc_team_add(&so_far[VXC_WEIGHTS], lane, weight);
    const real gap = middle - vxc_team_previous(&so_far[VXC_LAST_MIDDLE], lane, middle);
    const real more = here ? before * gap : 0;
    return vxc_team_add(&so_far[VXC_SPREAD], lane, more) + more;
}

/* A ray's first team also writes all that is not a colour. */
VXC_GENERIC void vxc_composite_at(const vxc_composite_args *a, int64_t i) {
    enum { OPACITY = VXC_COLORS_PER_TEAM, DEPTH, DISTORTION, SUMS };
    const vxc_ray_task t = vxc_ray_task_of(&a->samples, i, a->teams_per_ray);
    const int64_t channel = t.channel * VXC_COLORS_PER_TEAM;
    real sums[SUMS] = {0}, so_far[VXC_SO_FAR] = {0}, sample[VXC_SAMPLE], carry = 1;
    for (int64_t s = t.first + t.lane; s - t.lane < t.end; s += VXC_TEAM) {
        const bool here = s < t.end;
        vxc_read_sample(&a->in, s, here, sample);
        const real reached = vxc_team_multiply(&carry, t.lane, sample[VXC_KEPT]);
        const real weight = here ? reached * sample[VXC_ALPHA] : 0;
        const real spread =
            a->out.distortion.data ? vxc_spread_out(so_far, t.lane, here, sample[VXC_MIDDLE], weight) : 0;
        if (!here) continue;
        VXC_UNROLL
        for (int c = 0; c < VXC_COLORS_PER_TEAM; c++)
            if (channel + c < a->channels) sums[c] += weight * VXC_GET(&a->in.colors, s, channel + c);
        if (channel) continue;
        VXC_SET(&a->out.alphas, s, 0, sample[VXC_ALPHA]);
        VXC_SET(&a->out.transmittance, s, 0, reached);
        VXC_SET(&a->out.weights, s, 0, weight);
        sums[OPACITY] += weight;
        sums[DEPTH] += weight * sample[VXC_MIDDLE];
        sums[DISTORTION] += weight * (2 * spread + weight * sample[VXC_LENGTH] / 3);
    }
    VXC_UNROLL
    for (int k = 0; k < SUMS; k++) sums[k] = vxc_team_total(t.lane, sums[k]);
    if (t.lane) return;
    VXC_UNROLL
    for (int c = 0; c < VXC_COLORS_PER_TEAM; c++)
        if (channel + c < a->channels) VXC_SET(&a->out.colors, t.ray, channel + c, sums[c]);
    if (channel) return;
    VXC_SET(&a->out.opacity, t.ray, 0, sums[OPACITY]);
    VXC_SET(&a->out.depth, t.ray, 0, sums[DEPTH]);
    VXC_SET(&a->out.distortion, t.ray, 0, sums[DISTORTION]);
}
VXC_REAL_LOOP(vxc_composite, vxc_composite_args)

/* Stores the transmittance, and if there is a distortion gives its state at the ray's last sample. */
VXC_GENERIC void vxc_go_out(const vxc_composite_args *a, vxc_ray_task t, real *so_far) {
    real sample[VXC_SAMPLE], carry = 1;
    for (int64_t s = t.first + t.lane; s - t.lane < t.end; s += VXC_TEAM) {
        const bool here = s < t.end;
        vxc_read_sample(&a->in, s, here, sample);
        const real reached = vxc_team_multiply(&carry, t.lane, sample[VXC_KEPT]);
        if (here) VXC_SET(&a->reached, s, 0, reached);
        if (a->out.distortion.data)
            (void)vxc_spread_out(so_far, t.lane, here, sample[VXC_MIDDLE],
                                 here ? reached * sample[VXC_ALPHA] : 0);
    }
    if (!a->out.distortion.data || t.first == t.end) return;
    vxc_read_sample(&a->in, t.end - 1, true, sample);
    so_far[VXC_LAST_MIDDLE] = sample[VXC_MIDDLE];
}

/* Goes out along the ray, and comes back with `later`, the gradient by the transmittance after the sample.
 * The distortion needs the weights before and after a sample, and their sum times distance. */
VXC_GENERIC void vxc_composite_gradient_at(const vxc_composite_args *a, int64_t i) {
    const vxc_ray_task t = vxc_ray_task_of(&a->samples, i, 1);
    real so_far[VXC_SO_FAR] = {0}, sample[VXC_SAMPLE], carry = 0, passed = 0;
    vxc_go_out(a, t, so_far);
    VXC_AWAIT_TEAM();
    const real by_opacity = VXC_GET(&a->out.opacity, t.ray, 0), by_depth = VXC_GET(&a->out.depth, t.ray, 0);
    const real by_distortion = VXC_GET(&a->out.distortion, t.ray, 0);
    for (int64_t s = t.end - 1 - t.lane; s + t.lane >= t.first; s -= VXC_TEAM) {
        const bool here = s >= t.first;
        vxc_read_sample(&a->in, s, here, sample);
        const real middle = sample[VXC_MIDDLE], length = sample[VXC_LENGTH], kept = sample[VXC_KEPT];
        const real reached = here ? VXC_GET(&a->reached, s, 0) : 0, weight = reached * sample[VXC_ALPHA];
        real by_weight = by_opacity, by_middle = by_depth * weight, by_length = 0;
        if (a->out.depth.data) by_weight += by_depth * middle;
        if (a->out.distortion.data) {
            const real after = vxc_team_add(&passed, t.lane, weight), rest = so_far[VXC_WEIGHTS] - after;
            const real more =
                (after - rest) * (vxc_team_previous(&so_far[VXC_LAST_MIDDLE], t.lane, middle) - middle);
            const real spread = vxc_team_add(&so_far[VXC_SPREAD], t.lane, more) + more;
            by_weight += by_distortion * 2 * (spread + weight * length / 3);
            by_middle += by_distortion * 2 * weight * (rest - weight - after);
            by_length = by_distortion * weight * weight / 3;
        }
        if (here) by_weight += VXC_GET(&a->out.weights, s, 0);
        for (int64_t c = 0; here && c < a->channels; c++) {
            const real by_color = VXC_GET(&a->out.colors, t.ray, c);
            if (a->out.colors.data) by_weight += by_color * VXC_GET(&a->in.colors, s, c);
            VXC_SET(&a->grad_in.colors, s, c, by_color * weight);
        }
        const real by_reached =
            here ? VXC_GET(&a->out.transmittance, s, 0) + by_weight * sample[VXC_ALPHA] : 0;
        const real later = vxc_team_recur(&carry, t.lane, kept, by_reached);
        if (!here) continue;
        const real by_alpha = VXC_GET(&a->out.alphas, s, 0) + reached * (by_weight - later);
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
