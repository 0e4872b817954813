/* Segmented reduction in a fixed order, parallel within a long segment.
 *
 * Level l cuts the positions into aligned chunks of 16^l, and reduces each chunk that lies within one
 * segment. A segment is then walked in the largest chunks that fit: at most 30 steps a level. */
#ifndef VXC_KERNELS_REDUCE_LOOPS_H
#define VXC_KERNELS_REDUCE_LOOPS_H

#include "kernels/reduce.h"

enum { VXC_CHUNK_BITS = 4, VXC_REDUCE_LEVELS = 5 };

typedef struct vxc_reduce_args {
    vxc_segments segments;
    vxc_reduction reduction;
    vxc_terms terms;
    vxc_tensor out;
    vxc_rows rows;
    vxc_tensor partials[VXC_REDUCE_LEVELS]; /* of levels 1 and up */
    int32_t levels;                         /* that are ready */
} vxc_reduce_args;

VXC_GENERIC void vxc_load_term(const vxc_reduce_args *a, int64_t position, int64_t segment, int64_t channel,
                               real *v) {
    const vxc_terms *terms = &a->terms;
    int64_t entry = a->segments.order ? a->segments.order[position] : position;
    vxc_load_factor(&terms->a, entry >> terms->item_shift, segment, channel, v);
    if (terms->b.values.data) {
        real b[VXC_LANES];
        vxc_load_factor(&terms->b, entry >> terms->item_shift, segment, channel, b);
        VXC_EACH_LANE(l) v[l] *= b[l];
    }
    if (terms->weights) {
        real weight = (real)terms->weights[entry];
        VXC_EACH_LANE(l) v[l] *= weight;
    }
}

/* Reduces positions [begin, end) of `segment`, of which there is at least one. */
VXC_GENERIC void vxc_reduce_span(const vxc_reduce_args *a, int64_t segment, int64_t begin, int64_t end,
                                 int64_t channel, real *total) {
    for (int64_t at = begin; at < end;) {
        int32_t level = a->levels;
        int64_t chunk = INT64_C(1) << level * VXC_CHUNK_BITS;
        while (at & (chunk - 1) || at + chunk > end) level--, chunk >>= VXC_CHUNK_BITS;
        real v[VXC_LANES];
        if (level)
            vxc_load(&a->partials[level - 1], at >> level * VXC_CHUNK_BITS, channel, v);
        else
            vxc_load_term(a, at, segment, channel, v);
        if (at == begin) {
            VXC_EACH_LANE(l) total[l] = v[l];
        } else if (a->reduction == VXC_REDUCE_MAX) {
            VXC_EACH_LANE(l) total[l] = v[l] > total[l] || isnan(v[l]) ? v[l] : total[l];
        } else {
            VXC_EACH_LANE(l) total[l] += v[l];
        }
        at += chunk;
    }
}

/* Fills the level after the ready ones. */
VXC_GENERIC void vxc_reduce_chunks_at(const vxc_reduce_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->out.channels);
    int64_t chunk = INT64_C(1) << (a->levels + 1) * VXC_CHUNK_BITS;
    int64_t begin = at.row * chunk;
    int64_t segment = vxc_segment_at(&a->segments, begin);
    if (segment == a->segments.count || vxc_segment_start(&a->segments, segment + 1) < begin + chunk) return;
    real total[VXC_LANES] = {0};
    vxc_reduce_span(a, segment, begin, begin + chunk, at.channel, total);
    vxc_store(&a->partials[a->levels], at.row, at.channel, total);
}
VXC_REAL_LOOP(vxc_reduce_chunks, vxc_reduce_args)

VXC_GENERIC void vxc_reduce_rows_at(const vxc_reduce_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->out.channels);
    if (at.row >= vxc_live(a->rows)) return;
    int64_t begin = vxc_segment_start(&a->segments, at.row);
    int64_t count = vxc_segment_size(&a->segments, at.row);
    real total[VXC_LANES] = {0};
    if (count)
        vxc_reduce_span(a, at.row, begin, begin + (a->reduction == VXC_REDUCE_FIRST ? 1 : count), at.channel,
                        total);
    if (count && a->reduction == VXC_REDUCE_MEAN) {
        VXC_EACH_LANE(l) total[l] /= (real)count;
    }
    vxc_store(&a->out, at.row, at.channel, total);
}
VXC_REAL_LOOP(vxc_reduce_rows, vxc_reduce_args)

#endif
