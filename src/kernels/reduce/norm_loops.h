/* Instance and group norm, and the CPU's batch norm: the loops over instances, and then those over rows. */
#ifndef VXC_KERNELS_REDUCE_NORM_LOOPS_H
#define VXC_KERNELS_REDUCE_NORM_LOOPS_H

#include "kernels/reduce/norm.h"

VXC_GENERIC void vxc_load_spread(const vxc_norm_args *a, vxc_place at, real *offset, real *variance) {
    vxc_load_real(&a->squares, at.row, at.channel, variance);
    vxc_load_real(&a->offset, at.row, at.channel, offset);
    VXC_EACH_ELEMENT(l) {
        variance[l] -= offset[l] * offset[l];
        if (variance[l] < 0) variance[l] = 0;
    }
}

/* Completes each instance's centre, offset and scale: from its moments, or as they are saved or given. */
VXC_GENERIC void vxc_norm_scales_at(const vxc_norm_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->in.channels);
    if (at.row >= vxc_live(a->instances)) return;
    real v[VXC_STATISTICS][VXC_VECTOR_WIDTH] = {{0}};
    if (a->statistics.data && a->grad_out.data) {
        VXC_UNROLL
        for (int s = 0; s < VXC_STATISTICS; s++) vxc_load(&a->statistics, s, at.channel, v[s]);
    } else {
        real variance[VXC_VECTOR_WIDTH];
        vxc_load(a->training ? &a->centre : &a->running_mean, at.row, at.channel, v[VXC_CENTRE]);
        if (a->training)
            vxc_load_spread(a, at, v[VXC_OFFSET], variance);
        else
            vxc_load(&a->running_variance, 0, at.channel, variance);
        /* With no epsilon an empty instance's scale would be infinite, and spoil the weight's gradient. */
        bool empty = !vxc_segment_size(&a->members, at.row);
        VXC_EACH_ELEMENT(l) v[VXC_SCALE][l] = empty ? 0 : 1 / sqrt(variance[l] + (real)a->epsilon);
        VXC_UNROLL
        for (int s = 0; s < VXC_STATISTICS; s++)
            if (a->statistics.data) vxc_store(&a->statistics, s, at.channel, v[s]);
    }
    vxc_store_real(&a->centre, at.row, at.channel, v[VXC_CENTRE]);
    vxc_store_real(&a->offset, at.row, at.channel, v[VXC_OFFSET]);
    vxc_store_real(&a->scale, at.row, at.channel, v[VXC_SCALE]);
}
VXC_REAL_LOOP(vxc_norm_scales, vxc_norm_args)

/* For a loop with an item for each group of each instance: the instance, and the group's first channel. */
VXC_INLINE vxc_place vxc_group_of(const vxc_norm_args *a, int64_t item) {
    int64_t groups = a->in.channels / a->group_width;
    vxc_place place = {item / groups, item % groups * a->group_width};
    return place;
}

/* Group norm's scales. A channel keeps its centre, and its offset then leads to the group's mean. Distances
 * are taken from the first centre, so that a large mean costs no digits. */
VXC_GENERIC void vxc_group_scales_at(const vxc_norm_args *a, int64_t i) {
    vxc_place at = vxc_group_of(a, i);
    if (at.row >= vxc_live(a->instances)) return;
    const real *centre = (const real *)vxc_address(&a->centre, at.row, at.channel);
    const real *squares = (const real *)vxc_address(&a->squares, at.row, at.channel);
    real *offset = (real *)vxc_address(&a->offset, at.row, at.channel);
    real *scale = (real *)vxc_address(&a->scale, at.row, at.channel);
    real mean = 0;
    real variance = 0;
    for (int64_t c = 0; c < a->group_width; c++) mean += centre[c] - centre[0] + offset[c];
    mean /= (real)a->group_width;
    for (int64_t c = 0; c < a->group_width; c++) {
        real within = squares[c] - offset[c] * offset[c];
        real to_mean = mean - (centre[c] - centre[0]);
        real between = offset[c] - to_mean;
        variance += (within < 0 ? 0 : within) + between * between;
        offset[c] = to_mean;
    }
    variance /= (real)a->group_width;
    real inverse = vxc_segment_size(&a->members, at.row) ? 1 / sqrt(variance + (real)a->epsilon) : 0;
    for (int64_t c = 0; c < a->group_width; c++) scale[c] = inverse;
}
VXC_REAL_LOOP(vxc_group_scales, vxc_norm_args)

/* Turns each instance's sum of grad_out * (in - centre) into its part of the weight's gradient. */
VXC_GENERIC void vxc_norm_weight_parts_at(const vxc_norm_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->in.channels);
    if (at.row >= vxc_live(a->instances)) return;
    real v[VXC_VECTOR_WIDTH], offset[VXC_VECTOR_WIDTH], sum[VXC_VECTOR_WIDTH], scale[VXC_VECTOR_WIDTH];
    vxc_load_real(&a->grad_weight, at.row, at.channel, v);
    vxc_load_real(&a->offset, at.row, at.channel, offset);
    vxc_load_real(&a->grad_bias, at.row, at.channel, sum);
    vxc_load_real(&a->scale, at.row, at.channel, scale);
    VXC_EACH_ELEMENT(l) v[l] = (a->training ? v[l] - offset[l] * sum[l] : v[l]) * scale[l];
    vxc_store_real(&a->grad_weight, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_norm_weight_parts, vxc_norm_args)

/* What flows back through a group's statistics comes from all its channels. So each channel's parts become
 * the group's mean of the parts times their weights. */
VXC_GENERIC void vxc_group_parts_at(const vxc_norm_args *a, int64_t i) {
    vxc_place at = vxc_group_of(a, i);
    if (at.row >= vxc_live(a->instances)) return;
    real *of_weight = (real *)vxc_address(&a->grad_weight, at.row, at.channel);
    real *of_bias = (real *)vxc_address(&a->grad_bias, at.row, at.channel);
    real sums[2] = {0, 0};
    for (int64_t c = 0; c < a->group_width; c++) {
        real weight = 1;
        if (a->weight.data) vxc_load_one(&a->weight, 0, at.channel + c, &weight);
        sums[0] += weight * of_weight[c];
        sums[1] += weight * of_bias[c];
    }
    for (int64_t c = 0; c < a->group_width; c++) {
        of_weight[c] = sums[0] / (real)a->group_width;
        of_bias[c] = sums[1] / (real)a->group_width;
    }
}
VXC_REAL_LOOP(vxc_group_parts, vxc_norm_args)

VXC_GENERIC void vxc_move_running(const vxc_tensor *running, int64_t channel, real momentum, const real *to) {
    if (!running->data) return;
    real v[VXC_VECTOR_WIDTH];
    vxc_load(running, 0, channel, v);
    VXC_EACH_ELEMENT(l) v[l] = (1 - momentum) * v[l] + momentum * to[l];
    vxc_store(running, 0, channel, v);
}

/* For batch norm's one instance, which is row 0. `v` is room to work in. */
VXC_GENERIC void vxc_update_running(const vxc_norm_args *a, vxc_place at, real *v) {
    int64_t count = vxc_segment_size(&a->members, at.row);
    if (count < 2) return;
    real variance[VXC_VECTOR_WIDTH];
    real offset[VXC_VECTOR_WIDTH];
    vxc_load_spread(a, at, offset, variance);
    vxc_load_real(&a->centre, at.row, at.channel, v);
    VXC_EACH_ELEMENT(l) v[l] += offset[l];
    VXC_EACH_ELEMENT(l) variance[l] *= (real)count / (real)(count - 1);
    vxc_move_running(&a->running_mean, at.channel, (real)a->momentum, v);
    vxc_move_running(&a->running_variance, at.channel, (real)a->momentum, variance);
}

/* -1 for a row that is in none. */
VXC_INLINE int64_t vxc_instance_of(const vxc_norm_args *a, int64_t row) {
    int64_t instance = a->instance_of ? a->instance_of[row] : 0;
    return instance < vxc_live(a->instances) ? instance : -1;
}

VXC_GENERIC void vxc_standardise(const vxc_norm_args *a, int64_t instance, int64_t channel, real *v,
                                 real *scale) {
    real centre[VXC_VECTOR_WIDTH], offset[VXC_VECTOR_WIDTH];
    vxc_load_real(&a->centre, instance, channel, centre);
    vxc_load_real(&a->offset, instance, channel, offset);
    vxc_load_real(&a->scale, instance, channel, scale);
    VXC_EACH_ELEMENT(l) v[l] = (v[l] - centre[l] - offset[l]) * scale[l];
}

/* The running statistics move here, in a call's last launch, so that a call which fails leaves them alone. */
VXC_GENERIC void vxc_normalise_at(const vxc_norm_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->in.channels);
    if (at.row >= vxc_live(a->rows)) return;
    int64_t instance = vxc_instance_of(a, at.row);
    real v[VXC_VECTOR_WIDTH], factor[VXC_VECTOR_WIDTH], term[VXC_VECTOR_WIDTH];
    vxc_load(&a->in, at.row, at.channel, v);
    if (instance < 0) {
        VXC_EACH_ELEMENT(l) v[l] = 0;
    } else {
        vxc_standardise(a, instance, at.channel, v, factor);
        vxc_load_or(&a->weight, 0, at.channel, (real)1, factor);
        vxc_load_or(&a->bias, 0, at.channel, (real)0, term);
        VXC_EACH_ELEMENT(l) v[l] = v[l] * factor[l] + term[l];
    }
    if (a->residual.data) {
        vxc_load(&a->residual, at.row, at.channel, term);
        VXC_EACH_ELEMENT(l) v[l] += term[l];
    }
    if (a->relu) vxc_rectify(v, (real)0);
    vxc_store(&a->out, at.row, at.channel, v);
    if (!at.row && a->training && (a->running_mean.data || a->running_variance.data))
        vxc_update_running(a, at, v);
}
VXC_REAL_LOOP(vxc_normalise, vxc_norm_args)

/* Turns `grad` into the input's gradient, which lacks what flows back through the statistics. */
VXC_GENERIC void vxc_pull_back_row(const vxc_norm_args *a, vxc_place at, int64_t instance, real *grad) {
    real v[VXC_VECTOR_WIDTH], scale[VXC_VECTOR_WIDTH], weight[VXC_VECTOR_WIDTH], sum[VXC_VECTOR_WIDTH];
    vxc_load(&a->in, at.row, at.channel, v);
    vxc_standardise(a, instance, at.channel, v, scale);
    vxc_load_or(&a->weight, 0, at.channel, (real)1, weight);
    /* A group's parts have their weights already. */
    VXC_EACH_ELEMENT(l) grad[l] *= a->group_width ? weight[l] : 1, scale[l] *= a->group_width ? 1 : weight[l];
    if (a->training) {
        real share = 1 / (real)vxc_segment_size(&a->members, instance);
        vxc_load_real(&a->grad_bias, instance, at.channel, sum);
        VXC_EACH_ELEMENT(l) grad[l] -= sum[l] * share;
        vxc_load_real(&a->grad_weight, instance, at.channel, sum);
        VXC_EACH_ELEMENT(l) grad[l] -= v[l] * (sum[l] * share);
    }
    VXC_EACH_ELEMENT(l) grad[l] *= scale[l];
}

/* Writes the gradients of the input and of the residual. */
VXC_GENERIC void vxc_norm_pull_back_at(const vxc_norm_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->in.channels);
    if (at.row >= vxc_live(a->rows)) return;
    int64_t instance = vxc_instance_of(a, at.row);
    real grad[VXC_VECTOR_WIDTH], gate[VXC_VECTOR_WIDTH];
    vxc_load(&a->grad_out, at.row, at.channel, grad);
    vxc_load_or(&a->rectified, at.row, at.channel, (real)1, gate);
    VXC_EACH_ELEMENT(l) if (gate[l] <= 0 || instance < 0) grad[l] = 0;
    if (a->residual.data) vxc_store(&a->residual, at.row, at.channel, grad);
    if (!a->out.data) return;
    if (instance >= 0) vxc_pull_back_row(a, at, instance, grad);
    vxc_store(&a->out, at.row, at.channel, grad);
}
VXC_REAL_LOOP(vxc_norm_pull_back, vxc_norm_args)

#endif
