/* The loops that take values from a row map's rows to its items, where that is more than a copy. */
#ifndef VXC_KERNELS_ROWWISE_SPREAD_LOOPS_H
#define VXC_KERNELS_ROWWISE_SPREAD_LOOPS_H

#include "kernels/reduce/reduce.h"

typedef struct vxc_blend_args {
    vxc_tensor in, out;
    const int32_t *targets;
    const double *weights;
    int32_t corner_bits;
} vxc_blend_args;

/* out[i] = the weighted sum of the rows at the corners of item i. */
VXC_GENERIC void vxc_blend_at(const vxc_blend_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->out.channels);
    real total[VXC_VECTOR_WIDTH] = {0};
    for (int64_t entry = at.row << a->corner_bits; entry >> a->corner_bits == at.row; entry++) {
        if (a->targets[entry] < 0) continue;
        real weight = (real)a->weights[entry];
        real v[VXC_VECTOR_WIDTH];
        vxc_load(&a->in, a->targets[entry], at.channel, v);
        VXC_EACH_ELEMENT(l) total[l] += weight * v[l];
    }
    vxc_store(&a->out, at.row, at.channel, total);
}
VXC_REAL_LOOP(vxc_blend, vxc_blend_args)

typedef struct vxc_spread_args {
    vxc_reduction reduction;
    const int32_t *targets;
    vxc_segments segments;
    vxc_tensor grad_out, grad_in;
    vxc_tensor otherwise;  /* for the items without a share, which take 0 if it has no data */
    vxc_tensor in, maxima; /* these and `winners` are for a maximum only */
    uint32_t *winners; /* the complement of the first item that has each, from 0; rows are whole vectors */
} vxc_spread_args;

VXC_INLINE uint32_t *vxc_winners_at(const vxc_spread_args *a, int64_t row, int64_t channel) {
    return (uint32_t *)__builtin_assume_aligned(a->winners + row * vxc_padded_width(a->in.channels) + channel,
                                                16);
}

/* An integer maximum gives the same winner in any order of threads. */
VXC_GENERIC void vxc_elect_maxima_at(const vxc_spread_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->in.channels);
    if (at.row >= vxc_live(a->segments.entries) || a->targets[at.row] < 0) return;
    int64_t row = a->targets[at.row];
    uint32_t *winners = vxc_winners_at(a, row, at.channel);
    real v[VXC_VECTOR_WIDTH];
    real maximum[VXC_VECTOR_WIDTH];
    vxc_load(&a->in, at.row, at.channel, v);
    vxc_load(&a->maxima, row, at.channel, maximum);
    VXC_EACH_ELEMENT(l) {
        if (at.channel + l < a->in.channels && (v[l] == maximum[l] || isnan(v[l])))
            vxc_atomic_max32(winners + l, ~(uint32_t)at.row);
    }
}
VXC_REAL_LOOP(vxc_elect_maxima, vxc_spread_args)

/* Gives each item its share of its row's gradient. */
VXC_GENERIC void vxc_spread_at(const vxc_spread_args *a, int64_t i) {
    int64_t channels = a->grad_in.channels;
    vxc_place at = vxc_place_of(i, channels);
    if (at.row >= vxc_live(a->segments.entries)) return;
    int64_t row = a->targets[at.row];
    bool shares = row >= 0;
    if (shares && a->reduction == VXC_REDUCE_FIRST)
        shares = vxc_entry_at(&a->segments, vxc_segment_start(&a->segments, row)) == at.row;
    real v[VXC_VECTOR_WIDTH] = {0};
    if (shares)
        vxc_load(&a->grad_out, row, at.channel, v);
    else if (a->otherwise.data)
        vxc_load(&a->otherwise, at.row, at.channel, v);
    if (shares && a->reduction == VXC_REDUCE_MEAN) {
        vxc_divide(v, vxc_segment_size(&a->segments, row));
    } else if (shares && a->reduction == VXC_REDUCE_MAX) {
        const uint32_t *winners = vxc_winners_at(a, row, at.channel);
        VXC_EACH_ELEMENT(l) v[l] = winners[l] == ~(uint32_t)at.row ? v[l] : 0;
    }
    vxc_store(&a->grad_in, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_spread, vxc_spread_args)

#endif
