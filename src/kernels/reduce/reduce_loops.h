/* Segmented reduction in a fixed order, parallel within a long segment.
 *
 * Level l cuts the positions into aligned chunks of 16^l, and reduces each chunk that lies within one
 * segment. A segment is then covered by the largest chunks that fit. They form runs: one for each level on
 * the way up, one at the top, and one for each level on the way down. Each run is reduced, and then the runs.
 */
#ifndef VXC_KERNELS_REDUCE_REDUCE_LOOPS_H
#define VXC_KERNELS_REDUCE_REDUCE_LOOPS_H

#include "kernels/common/bundle.h"
#include "kernels/reduce/reduce.h"

enum { VXC_CHUNK_BITS = 4, VXC_CHUNK = 1 << VXC_CHUNK_BITS, VXC_REDUCE_LEVELS = 5, VXC_RUN_TEAM = 16 };

typedef struct vxc_reduce_args {
    vxc_segments segments;
    vxc_reduction reduction;
    vxc_terms terms;
    vxc_tensor out;
    vxc_rows rows;
    vxc_tensor partials[VXC_REDUCE_LEVELS]; /* of levels 1 and up */
    int32_t levels;                         /* that are ready */
    int64_t item_step; /* in vxc_reduce_chunks, from one piece of an item's work to its next */
} vxc_reduce_args;

/* The entries at `count` positions from `first`, and then -1. */
VXC_INLINE void vxc_list_entries(const int32_t *order, int64_t first, int64_t count, int64_t *entries) {
    VXC_EACH_OF_BUNDLE(n) entries[n] = n >= count ? -1 : order ? order[first + n] : first + n;
}

VXC_INLINE void vxc_list_rows(const vxc_factor *factor, const int64_t *entries, int32_t item_shift,
                              int64_t *rows) {
    VXC_EACH_OF_BUNDLE(n) {
        rows[n] = entries[n] >> item_shift;
        if (factor->index && rows[n] >= 0) rows[n] = factor->index[rows[n]];
    }
}

VXC_GENERIC void vxc_load_products(const vxc_terms *terms, const int64_t *entries, int64_t channel,
                                   real (*v)[VXC_VECTOR_WIDTH]) {
    int64_t rows[2][VXC_BUNDLE];
    vxc_list_rows(&terms->a, entries, terms->item_shift, rows[0]);
    vxc_list_rows(&terms->b, entries, terms->item_shift, rows[1]);
    vxc_load_bundle(&terms->a.values, rows[0], channel, v);
    if (terms->b.values.data) {
        real b[VXC_BUNDLE][VXC_VECTOR_WIDTH];
        vxc_load_bundle(&terms->b.values, rows[1], channel, b);
        VXC_EACH_OF_BUNDLE(n) VXC_EACH_ELEMENT(l) v[n][l] *= b[n][l];
    }
    if (!terms->weights) return;
    VXC_EACH_OF_BUNDLE(n) {
        real weight = entries[n] < 0 ? 0 : (real)terms->weights[entries[n]];
        VXC_EACH_ELEMENT(l) v[n][l] *= weight;
    }
}

/* The two factors of moments: a less its centre, and b where the gate is open. */
VXC_GENERIC void vxc_load_centred(const vxc_terms *terms, const int64_t *entries, int64_t channel,
                                  const real *centre, real (*v)[VXC_VECTOR_WIDTH]) {
    vxc_load_bundle(&terms->a.values, entries, channel, v);
    VXC_EACH_OF_BUNDLE(n) VXC_EACH_ELEMENT(l) v[n][l] -= centre[l];
}

VXC_GENERIC void vxc_load_gated(const vxc_terms *terms, const int64_t *entries, int64_t channel,
                                real (*v)[VXC_VECTOR_WIDTH]) {
    vxc_load_bundle(&terms->b.values, entries, channel, v);
    if (!terms->gate.data) return;
    real gate[VXC_BUNDLE][VXC_VECTOR_WIDTH];
    vxc_load_bundle(&terms->gate, entries, channel, gate);
    VXC_EACH_OF_BUNDLE(n) VXC_EACH_ELEMENT(l) if (gate[n][l] <= 0) v[n][l] = 0;
}

/* The terms of the one moment that `column` of the output belongs to. */
VXC_GENERIC void vxc_load_moment(const vxc_terms *terms, const int64_t *entries, int64_t segment,
                                 int64_t column, real (*v)[VXC_VECTOR_WIDTH]) {
    int64_t width = vxc_padded_width(terms->a.values.channels);
    int64_t moment = vxc_div(column, width), channel = column - moment * width;
    real centre[VXC_VECTOR_WIDTH], b[VXC_BUNDLE][VXC_VECTOR_WIDTH];
    vxc_load(&terms->centre, segment, channel, centre);
    if (moment >= VXC_SUM_OF_B) vxc_load_gated(terms, entries, channel, b);
    vxc_load_centred(terms, entries, channel, centre, v);
    VXC_EACH_OF_BUNDLE(n) VXC_EACH_ELEMENT(l) {
        if (moment == VXC_MEAN_OF_AA) v[n][l] *= v[n][l];
        if (moment == VXC_SUM_OF_B) v[n][l] = b[n][l];
        if (moment == VXC_SUM_OF_AB) v[n][l] *= b[n][l];
    }
}

/* Merges the first `count` of `v` into `total`, which with `starts` holds nothing yet. */
VXC_GENERIC void vxc_merge_bundle(vxc_reduction reduction, bool starts, int64_t count,
                                  real (*v)[VXC_VECTOR_WIDTH], real *total) {
    VXC_EACH_OF_BUNDLE(n) {
        if (n >= count) break;
        if (starts && !n) {
            VXC_EACH_ELEMENT(l) total[l] = v[n][l];
        } else if (reduction == VXC_REDUCE_MAX) {
            VXC_EACH_ELEMENT(l) total[l] = v[n][l] > total[l] || isnan(v[n][l]) ? v[n][l] : total[l];
        } else {
            VXC_EACH_ELEMENT(l) total[l] += v[n][l];
        }
    }
}

/* The chunks [first, end) of one level. Those of level 0 are the positions. */
typedef struct vxc_run {
    int32_t level;
    int64_t first, end;
} vxc_run;

VXC_INLINE vxc_run vxc_chunks_within(vxc_run span, int32_t level) {
    int32_t bits = level * VXC_CHUNK_BITS;
    vxc_run chunks = {level, (span.first + (1 << bits) - 1) >> bits, span.end >> bits};
    return chunks;
}

VXC_INLINE int32_t vxc_top_level(const vxc_reduce_args *a, vxc_run span) {
    int32_t top = 0;
    while (top < a->levels && vxc_chunks_within(span, top + 1).first < vxc_chunks_within(span, top + 1).end)
        top++;
    return top;
}

/* Run n of the 2 * top + 1 that cover `span`. It may be empty. */
VXC_INLINE vxc_run vxc_run_of(vxc_run span, int32_t top, int32_t n) {
    vxc_run run = vxc_chunks_within(span, n < top ? n : 2 * top - n);
    if (n < top) run.end = vxc_round_up(run.first, VXC_CHUNK);
    if (n > top) run.first = run.end & -VXC_CHUNK;
    return run;
}

/* It loads `most` terms at a time. That and `moments` are constants. */
VXC_GENERIC void vxc_reduce_run(const vxc_reduce_args *a, bool moments, int most, vxc_place at, vxc_run run,
                                real *total) {
    for (int64_t first = run.first; first < run.end; first += most) {
        int64_t count = most == 1 ? 1 : vxc_min(run.end - first, most);
        int64_t entries[VXC_BUNDLE];
        real v[VXC_BUNDLE][VXC_VECTOR_WIDTH];
        vxc_list_entries(run.level ? NULL : a->segments.order, first, count, entries);
        if (run.level)
            vxc_load_bundle(&a->partials[run.level - 1], entries, at.channel, v);
        else if (moments)
            vxc_load_moment(&a->terms, entries, at.row, at.channel, v);
        else
            vxc_load_products(&a->terms, entries, at.channel, v);
        vxc_merge_bundle(a->reduction, first == run.first, count, v, total);
    }
}

/* The segment that holds all of a chunk of the level after the ready ones, or -1. */
VXC_INLINE int64_t vxc_segment_of_chunk(const vxc_reduce_args *a, int64_t chunk) {
    int32_t bits = (a->levels + 1) * VXC_CHUNK_BITS;
    if (chunk << bits >= vxc_segment_start(&a->segments, a->segments.count)) return -1;
    int64_t segment = vxc_segment_at(&a->segments, chunk << bits);
    return vxc_segment_start(&a->segments, segment + 1) < (chunk + 1) << bits ? -1 : segment;
}

/* Fills the level after the ready ones. The entries may be far fewer than their bound, as a map's pairs are.
 * So the items go round until the entries end. */
VXC_GENERIC void vxc_reduce_chunks_at(const vxc_reduce_args *a, int64_t i) {
    int64_t chunks = vxc_segment_start(&a->segments, a->segments.count) >> (a->levels + 1) * VXC_CHUNK_BITS;
    for (; i < vxc_item_count(chunks, a->out.channels); i += a->item_step) {
        vxc_place at = vxc_place_of(i, a->out.channels);
        if (vxc_segment_of_chunk(a, at.row) < 0) continue;
        real total[VXC_VECTOR_WIDTH] = {0};
        vxc_run run = {a->levels, at.row * VXC_CHUNK, (at.row + 1) * VXC_CHUNK};
        vxc_reduce_run(a, false, VXC_BUNDLE, at, run, total);
        vxc_store(&a->partials[a->levels], at.row, at.channel, total);
    }
}
VXC_REAL_LOOP(vxc_reduce_chunks, vxc_reduce_args)

/* Fills level 1 with all the moments, from one pass over the rows. `moments` is a constant. */
VXC_GENERIC void vxc_take_chunk_moments(const vxc_reduce_args *a, int64_t i, int moments,
                                        real (*totals)[VXC_VECTOR_WIDTH]) {
    vxc_place at = vxc_place_of(i, a->terms.a.values.channels);
    int64_t segment = vxc_segment_of_chunk(a, at.row);
    if (segment < 0) return;
    real centre[VXC_VECTOR_WIDTH];
    vxc_load(&a->terms.centre, segment, at.channel, centre);
    for (int first = 0; first < VXC_CHUNK; first += VXC_BUNDLE) {
        int64_t entries[VXC_BUNDLE];
        real v[VXC_BUNDLE][VXC_VECTOR_WIDTH], b[VXC_BUNDLE][VXC_VECTOR_WIDTH];
        vxc_list_entries(a->segments.order, at.row * VXC_CHUNK + first, VXC_BUNDLE, entries);
        if (moments > VXC_SUM_OF_B) vxc_load_gated(&a->terms, entries, at.channel, b);
        vxc_load_centred(&a->terms, entries, at.channel, centre, v);
        VXC_EACH_OF_BUNDLE(n) VXC_EACH_ELEMENT(l) {
            totals[VXC_MEAN_OF_A][l] += v[n][l];
            totals[VXC_MEAN_OF_AA][l] += v[n][l] * v[n][l];
            if (moments > VXC_SUM_OF_B) totals[VXC_SUM_OF_B][l] += b[n][l];
            if (moments > VXC_SUM_OF_B) totals[VXC_SUM_OF_AB][l] += v[n][l] * b[n][l];
        }
    }
    VXC_UNROLL
    for (int m = 0; m < moments; m++)
        vxc_store_real(&a->partials[0], at.row, m * vxc_padded_width(a->terms.a.values.channels) + at.channel,
                       totals[m]);
}

VXC_GENERIC void vxc_two_chunk_moments_at(const vxc_reduce_args *a, int64_t i) {
    real totals[VXC_MOMENTS][VXC_VECTOR_WIDTH] = {{0}};
    vxc_take_chunk_moments(a, i, VXC_SUM_OF_B, totals);
}
VXC_REAL_LOOP(vxc_two_chunk_moments, vxc_reduce_args)

VXC_GENERIC void vxc_four_chunk_moments_at(const vxc_reduce_args *a, int64_t i) {
    real totals[VXC_MOMENTS][VXC_VECTOR_WIDTH] = {{0}};
    vxc_take_chunk_moments(a, i, VXC_MOMENTS, totals);
}
VXC_REAL_LOOP(vxc_four_chunk_moments, vxc_reduce_args)

/* With a `team`, which only a GPU has, that many adjacent items take a run each. The sums are the same. */
VXC_GENERIC void vxc_reduce_runs(const vxc_reduce_args *a, bool moments, int most, int team, int32_t member,
                                 vxc_place at, vxc_run span, real *total) {
    int32_t top = vxc_top_level(a, span);
    real own[VXC_VECTOR_WIDTH] = {0};
    if (team > 1 && member <= 2 * top)
        vxc_reduce_run(a, moments, most, at, vxc_run_of(span, top, member), own);
    bool starts = true;
    for (int32_t n = 0; n <= 2 * top; n++) {
        vxc_run run = vxc_run_of(span, top, n);
        if (run.first == run.end) continue;
        real v[1][VXC_VECTOR_WIDTH] = {{0}};
        if (team == 1) vxc_reduce_run(a, moments, most, at, run, v[0]);
#ifdef __CUDA_ARCH__
        if (team > 1) {
            VXC_EACH_ELEMENT(l)
            v[0][l] = __shfl_sync(0xFFFFU << (threadIdx.x & VXC_RUN_TEAM), own[l], n, VXC_RUN_TEAM);
        }
#endif
        vxc_merge_bundle(a->reduction, starts, 1, v, total);
        starts = false;
    }
}

VXC_GENERIC void vxc_reduce_row(const vxc_reduce_args *a, int64_t i, bool moments, int most, int team,
                                real *total) {
    vxc_place at = vxc_place_of(i / team, a->out.channels);
    if (at.row >= vxc_live(a->rows)) return;
    int64_t begin = vxc_segment_start(&a->segments, at.row);
    int64_t count = vxc_segment_size(&a->segments, at.row);
    vxc_run span = {0, begin, begin + (a->reduction == VXC_REDUCE_FIRST ? count > 0 : count)};
    if (team == 1 && count < VXC_CHUNK)
        vxc_reduce_run(a, moments, most, at, span, total);
    else
        vxc_reduce_runs(a, moments, most, team, (int32_t)(i % team), at, span, total);
    bool mean = moments ? at.channel < VXC_SUM_OF_B * vxc_padded_width(a->terms.a.values.channels)
                        : a->reduction == VXC_REDUCE_MEAN;
    if (mean && count > 1) vxc_divide(total, count);
    if (i % team == 0) vxc_store(&a->out, at.row, at.channel, total);
}

/* For short segments more threads do better than bundles, which take registers. */
#define VXC_ROW_LOOP(name, moments, most, team, resident)                                                    \
    VXC_GENERIC void name##_at(const vxc_reduce_args *a, int64_t i) {                                        \
        real total[VXC_VECTOR_WIDTH] = {0};                                                                  \
        vxc_reduce_row(a, i, moments, most, team, total);                                                    \
    }                                                                                                        \
    VXC_RESIDENT_LOOP(name, vxc_reduce_args, resident)

VXC_ROW_LOOP(vxc_reduce_rows, false, 1, 1, 4)
VXC_ROW_LOOP(vxc_moment_rows, true, 1, 1, 0)
VXC_ROW_LOOP(vxc_reduce_long_rows, false, VXC_BUNDLE, VXC_RUN_TEAM, 0)
VXC_ROW_LOOP(vxc_moment_long_rows, true, VXC_BUNDLE, VXC_RUN_TEAM, 0)

#endif
