/* Normalisation over groups of rows: one group in batch norm, and one for each instance in instance norm.
 *
 * A mean is held as centre + offset. The centre is the mean as first summed, and the offset is the mean of
 * what is left. One fp32 number would be off by 1e-7 of the mean, which can be much of a small deviation. */
#ifndef VXC_KERNELS_NORM_LOOPS_H
#define VXC_KERNELS_NORM_LOOPS_H

#include "coords/segments.h"
#include "kernels/lanes.h"

/* A tensor with no data is absent. */
typedef struct vxc_norm_args {
    vxc_tensor in, grad_out, out; /* `out` is the input's gradient in the backward direction */
    vxc_tensor weight, bias;
    vxc_tensor running_mean, running_variance; /* to update */
    double epsilon, momentum;

    vxc_rows rows, groups;
    const int32_t *group_of; /* each row's group or -1; NULL for group 0 */
    vxc_segments members;

    /* These have a row for each group. With no offset the statistics are given, and no function of `in`. */
    vxc_tensor centre, offset;
    vxc_tensor squares; /* the mean of (in - centre)^2 */
    vxc_tensor scale;   /* 1 / sqrt(variance + epsilon) */
    vxc_tensor grad_weight, grad_bias;
} vxc_norm_args;

VXC_GENERIC void vxc_load_or(const vxc_tensor *from, int64_t row, int64_t channel, real absent, real *v) {
    VXC_EACH_LANE(l) v[l] = absent;
    if (from->data) vxc_load(from, row, channel, v);
}

VXC_GENERIC real vxc_inverse_root(real x) {
#ifdef __CUDA_ARCH__
    return rsqrt(x);
#else
    return 1 / sqrt(x);
#endif
}

VXC_GENERIC void vxc_move_running(const vxc_tensor *running, int64_t channel, real momentum, const real *to) {
    if (!running->data) return;
    real v[VXC_LANES];
    vxc_load(running, 0, channel, v);
    VXC_EACH_LANE(l) v[l] = (1 - momentum) * v[l] + momentum * to[l];
    vxc_store(running, 0, channel, v);
}

VXC_GENERIC void vxc_load_spread(const vxc_norm_args *a, vxc_place at, real *offset, real *variance) {
    vxc_load(&a->squares, at.row, at.channel, variance);
    vxc_load_or(&a->offset, at.row, at.channel, (real)0, offset);
    VXC_EACH_LANE(l) {
        variance[l] -= offset[l] * offset[l];
        if (variance[l] < 0 && a->offset.data) variance[l] = 0;
    }
}

/* For batch norm's one group, which is row 0. `v` is room to work in. */
VXC_GENERIC void vxc_update_running(const vxc_norm_args *a, vxc_place at, real *v) {
    int64_t count = vxc_segment_size(&a->members, at.row);
    if (count < 2) return;
    real variance[VXC_LANES];
    real offset[VXC_LANES];
    vxc_load_spread(a, at, offset, variance);
    vxc_load(&a->centre, at.row, at.channel, v);
    VXC_EACH_LANE(l) v[l] += offset[l];
    VXC_EACH_LANE(l) variance[l] *= (real)count / (real)(count - 1);
    vxc_move_running(&a->running_mean, at.channel, (real)a->momentum, v);
    vxc_move_running(&a->running_variance, at.channel, (real)a->momentum, variance);
}

/* Finds each group's scale. */
VXC_GENERIC void vxc_norm_scales_at(const vxc_norm_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->in.channels);
    if (at.row >= vxc_live(a->groups)) return;
    int64_t count = vxc_segment_size(&a->members, at.row);
    real offset[VXC_LANES];
    real v[VXC_LANES];
    vxc_load_spread(a, at, offset, v);
    /* With no epsilon an empty group's scale would be infinite, and spoil the weight's gradient. */
    VXC_EACH_LANE(l) v[l] = count ? 1 / sqrt(v[l] + (real)a->epsilon) : 0;
    vxc_store(&a->scale, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_norm_scales, vxc_norm_args)

/* Turns each group's sum of grad_out * (in - centre) into its part of the weight's gradient. */
VXC_GENERIC void vxc_norm_weight_parts_at(const vxc_norm_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->in.channels);
    if (at.row >= vxc_live(a->groups)) return;
    real v[VXC_LANES];
    real other[VXC_LANES];
    vxc_load(&a->grad_weight, at.row, at.channel, v);
    if (a->offset.data) {
        real offset[VXC_LANES];
        vxc_load(&a->offset, at.row, at.channel, offset);
        vxc_load(&a->grad_bias, at.row, at.channel, other);
        VXC_EACH_LANE(l) v[l] -= offset[l] * other[l];
    }
    vxc_load(&a->scale, at.row, at.channel, other);
    VXC_EACH_LANE(l) v[l] *= other[l];
    vxc_store(&a->grad_weight, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_norm_weight_parts, vxc_norm_args)

/* Turns a row's normalised values into the gradient for them, less what flows back through the statistics. */
VXC_GENERIC void vxc_norm_pull_back(const vxc_norm_args *a, vxc_place at, int64_t group, real *v) {
    real grad[VXC_LANES];
    vxc_load(&a->grad_out, at.row, at.channel, grad);
    if (a->offset.data) {
        real share = 1 / (real)vxc_segment_size(&a->members, group);
        real sum[VXC_LANES];
        vxc_load(&a->grad_bias, group, at.channel, sum);
        VXC_EACH_LANE(l) grad[l] -= sum[l] * share;
        vxc_load(&a->grad_weight, group, at.channel, sum);
        VXC_EACH_LANE(l) grad[l] -= v[l] * (sum[l] * share);
    }
    VXC_EACH_LANE(l) v[l] = grad[l];
}

/* Writes the output, or with a grad_out the input's gradient. The running statistics move here, in a call's
 * last launch, so that a call which fails leaves them alone. */
VXC_GENERIC void vxc_normalise_at(const vxc_norm_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->in.channels);
    if (at.row >= vxc_live(a->rows)) return;
    int64_t group = a->group_of ? a->group_of[at.row] : 0;
    real v[VXC_LANES] = {0};
    if (group >= 0 && group < vxc_live(a->groups)) {
        real term[VXC_LANES];
        real factor[VXC_LANES];
        vxc_load(&a->in, at.row, at.channel, v);
        vxc_load(&a->centre, group, at.channel, term);
        VXC_EACH_LANE(l) v[l] -= term[l];
        vxc_load_or(&a->offset, group, at.channel, (real)0, term);
        vxc_load(&a->scale, group, at.channel, factor);
        VXC_EACH_LANE(l) v[l] = (v[l] - term[l]) * factor[l];
        if (a->grad_out.data) {
            vxc_norm_pull_back(a, at, group, v);
            VXC_EACH_LANE(l) v[l] *= factor[l];
        }
        vxc_load_or(&a->weight, 0, at.channel, (real)1, factor);
        vxc_load_or(&a->bias, 0, at.channel, (real)0, term);
        VXC_EACH_LANE(l) v[l] = v[l] * factor[l] + term[l];
    }
    vxc_store(&a->out, at.row, at.channel, v);
    if (!at.row && (a->running_mean.data || a->running_variance.data)) vxc_update_running(a, at, v);
}
VXC_REAL_LOOP(vxc_normalise, vxc_norm_args)

enum { VXC_NORM_RUN = 8 };

/* Where it can, a GPU has the loads of all the rows in flight at once. */
typedef struct vxc_row_run {
    bool loaded;
    vxc_half_lanes rows[VXC_NORM_RUN];
} vxc_row_run;

VXC_INLINE vxc_row_run vxc_start_run(const vxc_tensor *from, int64_t row, int64_t channel, int64_t count) {
    const char *at = vxc_address(from, row, channel);
    vxc_row_run run = {vxc_element_size(from->dtype) == 2 && count >= VXC_NORM_RUN &&
                           from->stride % VXC_LANES == 0 && vxc_is_whole_word(at, from->channels - channel),
                       {{{0}}}};
    VXC_UNROLL
    for (int r = 0; r < VXC_NORM_RUN; r++)
        if (run.loaded) run.rows[r] = *(const vxc_half_lanes *)(at + r * from->stride * 2);
    return run;
}

/* The output under given statistics, `centre` and `squares`, with no scratch. An item is some channels of
 * VXC_NORM_RUN rows. */
VXC_GENERIC void vxc_normalise_as_given_at(const vxc_norm_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->in.channels);
    int64_t first = at.row * VXC_NORM_RUN;
    int64_t count = vxc_live(a->rows) - first;
    vxc_row_run run = vxc_start_run(&a->in, first, at.channel, count);
    real centre[VXC_LANES];
    real factor[VXC_LANES];
    real term[VXC_LANES];
    vxc_load(&a->centre, 0, at.channel, centre);
    vxc_load(&a->squares, 0, at.channel, term);
    vxc_load_or(&a->weight, 0, at.channel, (real)1, factor);
    VXC_EACH_LANE(l) factor[l] *= vxc_inverse_root(term[l] + (real)a->epsilon);
    vxc_load_or(&a->bias, 0, at.channel, (real)0, term);
    VXC_UNROLL
    for (int r = 0; r < VXC_NORM_RUN; r++) {
        if (r >= count) break;
        real v[VXC_LANES];
        if (run.loaded)
            vxc_widen_lanes(run.rows[r], a->in.dtype == VXC_BF16, v);
        else
            vxc_load(&a->in, first + r, at.channel, v);
        VXC_EACH_LANE(l) v[l] = (v[l] - centre[l]) * factor[l] + term[l];
        vxc_store(&a->out, first + r, at.channel, v);
    }
}
VXC_REAL_LOOP(vxc_normalise_as_given, vxc_norm_args)

#endif
