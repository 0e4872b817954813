/* Layer norm and its gradients. */
#ifndef VXC_KERNELS_REDUCE_LAYER_NORM_LOOPS_H
#define VXC_KERNELS_REDUCE_LAYER_NORM_LOOPS_H

#include "kernels/common/bundle.h"
#include "kernels/common/team.h"
#include "kernels/reduce/norm.h"

enum { VXC_LAYER_RUN = 32 };

/* The mean over a row, from each lane's sum. */
VXC_GENERIC real vxc_row_mean(const vxc_norm_args *a, real sum) {
    return vxc_team_join(a->team_bits, false, sum) / (real)a->in.channels;
}

/* Whether a lane has one vector. That is then loaded once, and stays in registers from pass to pass. */
VXC_INLINE bool vxc_is_resident(const vxc_norm_args *a) {
    return a->in.channels <= VXC_VECTOR_WIDTH << a->team_bits;
}

/* Leaves the lane's last vector of `in` in `v`. */
VXC_GENERIC void vxc_measure_row(const vxc_norm_args *a, int64_t item, real *v, real *statistics) {
    int64_t row = item >> a->team_bits;
    real sum = 0, squares = 0;
    VXC_EACH_OWN_VECTOR(c, a, item) {
        vxc_load(&a->in, row, c, v);
        VXC_EACH_ELEMENT(l) sum += v[l];
    }
    real centre = statistics[VXC_CENTRE] = vxc_row_mean(a, sum);
    sum = 0;
    VXC_EACH_OWN_VECTOR(c, a, item) {
        if (!vxc_is_resident(a)) vxc_load(&a->in, row, c, v);
        int32_t count = (int32_t)vxc_min(a->in.channels - c, VXC_VECTOR_WIDTH);
        VXC_EACH_ELEMENT(l) if (l < count) sum += v[l] - centre, squares += (v[l] - centre) * (v[l] - centre);
    }
    real offset = statistics[VXC_OFFSET] = vxc_row_mean(a, sum);
    real variance = vxc_row_mean(a, squares) - offset * offset;
    statistics[VXC_SCALE] = vxc_inverse_root((variance < 0 ? 0 : variance) + (real)a->epsilon);
}

VXC_GENERIC void vxc_standardise_by(const real *by, real *v) {
    VXC_EACH_ELEMENT(l) v[l] = (v[l] - by[VXC_CENTRE] - by[VXC_OFFSET]) * by[VXC_SCALE];
}

VXC_GENERIC void vxc_load_weighted_grad(const vxc_norm_args *a, int64_t row, int64_t c, real *grad) {
    real weight[VXC_VECTOR_WIDTH];
    vxc_load(&a->grad_out, row, c, grad);
    vxc_load_or(&a->weight, 0, c, (real)1, weight);
    VXC_EACH_ELEMENT(l) grad[l] *= weight[l];
}

/* Writes the output, or for a backward call the statistics. */
VXC_GENERIC void vxc_layer_rows_at(const vxc_norm_args *a, int64_t i) {
    int64_t row = i >> a->team_bits;
    if (row >= vxc_live(a->rows)) return;
    real by[VXC_VECTOR_WIDTH] = {0}, v[VXC_VECTOR_WIDTH] = {0};
    vxc_measure_row(a, i, v, by);
    if (a->grad_out.data) {
        if (i == row << a->team_bits) vxc_store(&a->statistics, row, 0, by);
        return;
    }
    VXC_EACH_OWN_VECTOR(c, a, i) {
        real weight[VXC_VECTOR_WIDTH], bias[VXC_VECTOR_WIDTH];
        if (!vxc_is_resident(a)) vxc_load(&a->in, row, c, v);
        vxc_standardise_by(by, v);
        vxc_load_or(&a->weight, 0, c, (real)1, weight);
        vxc_load_or(&a->bias, 0, c, (real)0, bias);
        VXC_EACH_ELEMENT(l) v[l] = v[l] * weight[l] + bias[l];
        vxc_store(&a->out, row, c, v);
    }
}
VXC_REAL_LOOP(vxc_layer_rows, vxc_norm_args)

/* The input's gradient, and the statistics if there is room for them. */
VXC_GENERIC void vxc_layer_pull_back_at(const vxc_norm_args *a, int64_t i) {
    int64_t row = i >> a->team_bits;
    if (row >= vxc_live(a->rows)) return;
    real by[VXC_VECTOR_WIDTH] = {0}, v[VXC_VECTOR_WIDTH] = {0}, grad[VXC_VECTOR_WIDTH] = {0}, sum = 0,
         products = 0;
    /* Asked for early, so that its wait is that of `in`. */
    vxc_prefetch(vxc_address(&a->grad_out, row, vxc_min(VXC_FIRST_OWN_CHANNEL(a, i), a->in.channels - 1)));
    vxc_measure_row(a, i, v, by);
    if (a->statistics.data && i == row << a->team_bits) {
        real *to = (real *)a->statistics.data + row * VXC_STATISTICS;
        to[VXC_CENTRE] = by[VXC_CENTRE], to[VXC_OFFSET] = by[VXC_OFFSET], to[VXC_SCALE] = by[VXC_SCALE];
    }
    VXC_EACH_OWN_VECTOR(c, a, i) {
        if (!vxc_is_resident(a)) vxc_load(&a->in, row, c, v);
        vxc_standardise_by(by, v);
        vxc_load_weighted_grad(a, row, c, grad);
        int32_t count = (int32_t)vxc_min(a->in.channels - c, VXC_VECTOR_WIDTH);
        VXC_EACH_ELEMENT(l) if (l < count) sum += grad[l], products += grad[l] * v[l];
    }
    real level = vxc_row_mean(a, sum), slope = vxc_row_mean(a, products);
    VXC_EACH_OWN_VECTOR(c, a, i) {
        if (!vxc_is_resident(a)) {
            vxc_load(&a->in, row, c, v);
            vxc_standardise_by(by, v);
            vxc_load_weighted_grad(a, row, c, grad);
        }
        VXC_EACH_ELEMENT(l) v[l] = (grad[l] - level - v[l] * slope) * by[VXC_SCALE];
        vxc_store(&a->out, row, c, v);
    }
}
VXC_REAL_LOOP(vxc_layer_pull_back, vxc_norm_args)

/* Each run's part of the gradients of the weight and the bias. Past the count of rows it is 0. */
VXC_GENERIC void vxc_layer_parts_at(const vxc_norm_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->in.channels);
    int64_t end = vxc_min((at.row + 1) * VXC_LAYER_RUN, vxc_live(a->rows));
    real sums[VXC_VECTOR_WIDTH] = {0}, products[VXC_VECTOR_WIDTH] = {0};
    for (int64_t first = at.row * VXC_LAYER_RUN; first < end; first += VXC_BUNDLE) {
        int64_t rows[VXC_BUNDLE];
        real v[VXC_BUNDLE][VXC_VECTOR_WIDTH], grad[VXC_BUNDLE][VXC_VECTOR_WIDTH];
        VXC_EACH_OF_BUNDLE(n) rows[n] = first + n < end ? first + n : -1;
        vxc_load_bundle(&a->in, rows, at.channel, v);
        VXC_EACH_OF_BUNDLE(n)
        vxc_standardise_by((const real *)a->statistics.data + vxc_min(first + n, end - 1) * VXC_STATISTICS,
                           v[n]);
        vxc_load_bundle(&a->grad_out, rows, at.channel, grad);
        VXC_EACH_OF_BUNDLE(n) {
            if (rows[n] < 0) break;
            VXC_EACH_ELEMENT(l) sums[l] += grad[n][l], products[l] += grad[n][l] * v[n][l];
        }
    }
    vxc_store(&a->grad_bias, at.row, at.channel, sums);
    vxc_store(&a->grad_weight, at.row, at.channel, products);
}
VXC_REAL_LOOP(vxc_layer_parts, vxc_norm_args)

#endif
