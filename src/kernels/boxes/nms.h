/* Suppression among candidates that are sorted already.
 *
 * The candidates lie in slots. Those that can suppress each other are a group: a run of slots, by falling
 * score. A slot may be vacant. */
#ifndef VXC_KERNELS_BOXES_NMS_H
#define VXC_KERNELS_BOXES_NMS_H

#include "coords/rowmap/segments.h"
#include "kernels/boxes/box.h"

VXC_BEGIN_C

/* An upright box around a candidate, which rules out most pairs. NaN meets nothing. */
typedef struct __attribute__((aligned(16))) vxc_reach {
    float left, bottom, right, top;
} vxc_reach;

typedef struct __attribute__((aligned(16))) vxc_candidate {
    int32_t row;   /* of the caller's, or -1 if the slot is vacant or its box has been suppressed */
    int32_t first; /* slot of its group */
    int32_t label; /* only equal ones suppress each other */
    int32_t head;  /* picks the threshold */
} vxc_candidate;

/* The slots of the result's segments. With a `width`, each has that many. */
typedef struct vxc_slot_layout {
    vxc_segments segments;
    int64_t width, slots;
} vxc_slot_layout;

VXC_INLINE int64_t vxc_first_slot(const vxc_slot_layout *layout, int64_t segment) {
    return layout->width ? segment * layout->width : vxc_segment_start(&layout->segments, segment);
}

typedef struct vxc_suppression {
    vxc_slot_layout layout;
    bool by_distance;
    double threshold[VXC_MAX_HEADS];
    int32_t max_kept; /* of a group */

    /* These have an entry for each slot. */
    vxc_candidate *candidates;
    vxc_reach *reaches;
    vxc_box *boxes;
    int32_t *kept; /* receives the survivors' slots in order; in soft NMS, each group's rows from its first */
    int32_t *ranks; /* has one more, and receives the number of survivors before each slot */

    uint32_t *masks; /* [VXC_NMS_MASK_WORDS], on a GPU */

    /* For soft NMS, whose groups are the segments. */
    double *scores; /* by slot; NULL for greedy NMS */
    vxc_decay decay;
    double sigma, min_score;
    vxc_tensor new_scores;
} vxc_suppression;

enum { VXC_NMS_CHUNK = 1024, VXC_NMS_MASK_WORDS = VXC_NMS_CHUNK * VXC_NMS_CHUNK / 32 };

/* Rounding keeps the order of numbers, so reaches that are compared inclusively miss no pair. */
VXC_INLINE vxc_reach vxc_reach_of(const vxc_box *box, bool by_distance, double threshold) {
    const double margin = 1 + 1e-9, c = fabs(box->cosine), s = fabs(box->sine);
    double x = c * box->half_length + s * box->half_width, y = s * box->half_length + c * box->half_width;
    if (box->size == 0) x = y = (double)NAN;
    if (by_distance) x = y = sqrt(threshold) / 2;
    const vxc_reach around = {(float)(box->x - x * margin), (float)(box->y - y * margin),
                              (float)(box->x + x * margin), (float)(box->y + y * margin)},
                    everywhere = {-INFINITY, -INFINITY, INFINITY, INFINITY};
    return threshold < 0 && !by_distance ? everywhere : around;
}

VXC_INLINE void vxc_fill_slot(const vxc_suppression *s, int64_t slot, vxc_candidate candidate, vxc_box box) {
    s->candidates[slot] = candidate;
    s->boxes[slot] = box;
    s->reaches[slot] = vxc_reach_of(&box, s->by_distance, s->threshold[candidate.head]);
}

VXC_INLINE void vxc_vacate_slot(const vxc_suppression *s, int64_t slot) {
    const vxc_candidate nobody = {-1, (int32_t)slot, 0, 0};
    const vxc_reach nowhere = {NAN, NAN, NAN, NAN};
    s->candidates[slot] = nobody;
    s->reaches[slot] = nowhere;
}

VXC_INLINE bool vxc_reaches_meet(vxc_reach a, vxc_reach b) {
    return (a.left <= b.right) & (b.left <= a.right) & (a.bottom <= b.top) & (b.bottom <= a.top);
}

/* For two slots whose reaches meet. */
VXC_INLINE bool vxc_suppresses(const vxc_suppression *s, int64_t earlier, int64_t later) {
    const vxc_candidate *own = &s->candidates[later], *rival = &s->candidates[earlier];
    if (own->first != rival->first || own->label != rival->label) return false;
    const vxc_box *a = &s->boxes[earlier], *b = &s->boxes[later];
    const double dx = b->x - a->x, dy = b->y - a->y, threshold = s->threshold[own->head];
    return s->by_distance ? dx * dx + dy * dy <= threshold
                          : vxc_overlap_of(a, b, VXC_OVERLAP_IOU) > threshold;
}

/* A contender for the next pick of soft NMS; none if `row` is negative. */
typedef struct vxc_contender {
    double score;
    int32_t row, slot;
} vxc_contender;

VXC_INLINE vxc_contender vxc_better(vxc_contender a, vxc_contender b) {
    if (a.row < 0 || b.row < 0) return a.row < 0 ? b : a;
    if (isnan(a.score) != isnan(b.score)) return isnan(a.score) ? a : b;
    return a.score > b.score || (!(a.score < b.score) && a.row < b.row) ? a : b;
}

/* Lowers a slot's score for the slot that was picked last, or -1, and gives what is left of it. */
VXC_INLINE vxc_contender vxc_decay_slot(const vxc_suppression *s, int32_t picked, int32_t slot) {
    vxc_contender own = {0, s->candidates[slot].row, slot};
    if (own.row < 0) return own;
    own.score = s->scores[slot];
    if (picked < 0 || s->candidates[picked].label != s->candidates[slot].label) return own;
    const double iou = vxc_reaches_meet(s->reaches[picked], s->reaches[slot])
                           ? vxc_overlap_of(&s->boxes[picked], &s->boxes[slot], VXC_OVERLAP_IOU)
                           : 0;
    if (s->decay == VXC_DECAY_GAUSSIAN && iou > 0) own.score *= vxc_exponential(-(iou * iou) / s->sigma);
    if (s->decay != VXC_DECAY_GAUSSIAN && iou >= s->threshold[0])
        own.score *= s->decay == VXC_DECAY_LINEAR ? 1 - iou : 0;
    s->scores[slot] = own.score;
    if (slot == picked || own.score < s->min_score) own.row = s->candidates[slot].row = -1;
    return own;
}

/* Makes `best` the pick of that place, which is a slot of its group. The ranks are flags until they are
 * scanned. */
VXC_INLINE void vxc_record_pick(const vxc_suppression *s, int64_t place, vxc_contender best) {
    s->kept[place] = best.row;
    s->ranks[place] = 1;
    vxc_store_number(&s->new_scores, best.row, 0, best.score);
}

/* Each fills `kept` and `ranks`. There is at least one slot. */
vxc_status vxc_suppress_cpu(vxc_context *ctx, const vxc_suppression *s);
vxc_status vxc_suppress_cuda(vxc_context *ctx, const vxc_suppression *s);

/* Each sets the flags in `ranks`, which are 0. */
vxc_status vxc_soften_cpu(vxc_context *ctx, const vxc_suppression *s);
vxc_status vxc_soften_cuda(vxc_context *ctx, const vxc_suppression *s);

VXC_END_C

#endif
