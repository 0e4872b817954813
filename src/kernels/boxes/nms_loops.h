/* The loops before and after suppression. */
#ifndef VXC_KERNELS_BOXES_NMS_LOOPS_H
#define VXC_KERNELS_BOXES_NMS_LOOPS_H

#include "kernels/boxes/nms.h"

typedef struct vxc_candidate_args {
    vxc_suppression s;
    vxc_sort sort; /* of the rows: by score, and then by segment */
    vxc_box_kind kind;
    vxc_tensor boxes, scores, classes;
    int64_t max_candidates;
} vxc_candidate_args;

VXC_INLINE void vxc_key_segments_at(const vxc_candidate_args *a, int64_t i) {
    a->sort.values[i] = a->sort.sorted_values[i];
    a->sort.keys[i] = (uint32_t)vxc_segment_at(&a->s.layout.segments, a->sort.values[i]);
}
VXC_LOOP(vxc_key_segments, vxc_candidate_args)

/* `i` is both a slot and a row. */
VXC_INLINE void vxc_seat_candidates_at(const vxc_candidate_args *a, int64_t i) {
    const vxc_suppression *s = &a->s;
    const vxc_slot_layout *layout = &s->layout;
    const vxc_segments *segments = &layout->segments;
    if (s->scores && i < vxc_live(segments->entries)) vxc_store_number(&s->new_scores, i, 0, 0);
    if (s->scores && i <= layout->slots) s->ranks[i] = 0;
    if (i >= layout->slots) return;
    vxc_vacate_slot(s, i);
    const int64_t segment = layout->width ? vxc_div(i, layout->width) : vxc_segment_at(segments, i);
    if (segment == segments->count) return;
    const int64_t first = vxc_first_slot(layout, segment);
    if (i - first >= vxc_min(vxc_segment_size(segments, segment), a->max_candidates)) return;
    const int32_t row = a->sort.sorted_values[vxc_segment_start(segments, segment) + i - first];
    double score;
    vxc_load_one(&a->scores, row, 0, &score);
    if (score < s->min_score) return;
    if (s->scores) s->scores[i] = score;
    const vxc_candidate candidate = {row, (int32_t)first,
                                     a->classes.data ? *vxc_int_row(&a->classes, row) : 0, 0};
    vxc_fill_slot(s, i, candidate, vxc_load_box(a->kind, &a->boxes, row));
}
VXC_LOOP(vxc_seat_candidates, vxc_candidate_args)

/* Fills ragged rows and their map. With no slots `s` has no arrays. */
typedef struct vxc_survivor_args {
    vxc_suppression s;
    vxc_set_state *state;
    int32_t *starts, *targets;
} vxc_survivor_args;

/* `i` is both a slot and a segment. A source with a fault has no rows, and passes the fault on. */
VXC_INLINE void vxc_list_survivors_at(const vxc_survivor_args *a, int64_t i) {
    const vxc_suppression *s = &a->s;
    const vxc_slot_layout *layout = &s->layout;
    if (i == 0) {
        const vxc_set_state *source = layout->segments.entries.state;
        const vxc_set_state state = {source ? source->fault : 0, layout->slots ? s->ranks[layout->slots] : 0,
                                     0, 0, 0};
        *a->state = state;
    }
    if (i <= layout->segments.count) a->starts[i] = layout->slots ? s->ranks[vxc_first_slot(layout, i)] : 0;
    if (i < layout->slots && s->ranks[i] < s->ranks[i + 1])
        a->targets[s->ranks[i]] = s->scores ? s->kept[i] : s->candidates[i].row;
}
VXC_LOOP(vxc_list_survivors, vxc_survivor_args)

#endif
