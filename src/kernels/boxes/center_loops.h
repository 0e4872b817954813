/* From the maps of centre heads to candidates. A group is one head of one batch item. */
#ifndef VXC_KERNELS_BOXES_CENTER_LOOPS_H
#define VXC_KERNELS_BOXES_CENTER_LOOPS_H

#include "coords/hash/table.h"
#include "kernels/boxes/nms.h"

/* A head's values in a cell. */
enum { VXC_CENTER_SIZES = 3, VXC_CENTER_ANGLE = 6, VXC_CENTER_EXTRAS = 8 };

typedef struct vxc_center_args {
    vxc_suppression s;
    vxc_center_decoder decoder;
    int32_t first_class[VXC_MAX_HEADS + 1];
    int64_t cells, columns; /* of one item's map, and of its last axis */
    int64_t group_slots;
    vxc_sort sort; /* of the elements of `logits`: by value, and then by group */
    vxc_tensor logits, values;
    vxc_tensor decoded; /* a box for each slot */

    vxc_points voxels;
    vxc_rows voxel_rows;
    int32_t *occupied; /* by batch item; NULL if all count as that */
} vxc_center_args;

VXC_INLINE void vxc_mark_occupied_at(const vxc_center_args *a, int64_t row) {
    if (row >= vxc_live(a->voxel_rows)) return;
    const int32_t item = vxc_get_point(a->voxels, row).v[0];
    if (row == 0 || vxc_get_point(a->voxels, row - 1).v[0] != item) a->occupied[item] = 1;
}
VXC_LOOP(vxc_mark_occupied, vxc_center_args)

VXC_INLINE void vxc_key_heads_at(const vxc_center_args *a, int64_t i) {
    const int32_t element = a->sort.values[i] = a->sort.sorted_values[i];
    const int64_t row = vxc_div(element, a->logits.channels), label = element - row * a->logits.channels;
    int32_t head = 0;
    while (a->first_class[head + 1] <= label) head++;
    a->sort.keys[i] = (uint32_t)(vxc_div(row, a->cells) * a->decoder.heads + head);
}
VXC_LOOP(vxc_key_heads, vxc_center_args)

/* Fills the seven numbers of a 3D box. */
VXC_INLINE void vxc_decode_box(const vxc_center_args *a, int64_t cell, const double *values, double *box) {
    const vxc_center_decoder *decoder = &a->decoder;
    const int64_t line = vxc_div(cell, a->columns), column = cell - line * a->columns;
    for (int axis = 0; axis < 2; axis++) {
        const double place = (double)(axis == (decoder->x_first != 0) ? column : line) + values[axis];
        box[axis] = place * decoder->cell_size[axis] + decoder->origin[axis];
    }
    box[2] = values[2];
    for (int n = VXC_CENTER_SIZES; n < VXC_CENTER_ANGLE; n++) box[n] = vxc_exponential(values[n]);
    const double first = values[VXC_CENTER_ANGLE], second = values[VXC_CENTER_ANGLE + 1];
    box[VXC_CENTER_ANGLE] = decoder->sine_first ? vxc_angle_of(first, second) : vxc_angle_of(second, first);
}

/* The tests and the suppression see a box as it is stored. */
VXC_INLINE void vxc_decode_candidates_at(const vxc_center_args *a, int64_t slot) {
    const vxc_center_decoder *decoder = &a->decoder;
    const int64_t group = vxc_div(slot, a->group_slots), rank = slot - group * a->group_slots;
    const int64_t item = vxc_div(group, decoder->heads), head = group - item * decoder->heads;
    vxc_vacate_slot(&a->s, slot);
    if (rank >= a->cells * decoder->classes[head] || (a->occupied && !a->occupied[item])) return;
    const int32_t element =
        a->sort.sorted_values[a->cells * (item * a->logits.channels + a->first_class[head]) + rank];
    const int64_t row = vxc_div(element, a->logits.channels), label = element - row * a->logits.channels;
    const int64_t extras = a->decoded.channels - VXC_BOX_EXTRAS, own = head * (VXC_CENTER_EXTRAS + extras);
    double logit, values[VXC_VECTOR_WIDTH], box[VXC_VECTOR_WIDTH];
    vxc_load_one(&a->logits, row, label, &logit);
    vxc_load(&a->values, row, own, values);
    vxc_decode_box(a, row - item * a->cells, values, box);
    box[VXC_BOX_SCORE] = 1 / (1 + vxc_exponential(-logit));
    vxc_store(&a->decoded, slot, 0, box);
    vxc_load(&a->decoded, slot, 0, box);
    if (box[VXC_BOX_SCORE] <= decoder->min_score) return;
    for (int axis = 0; axis < 3; axis++)
        if (box[axis] < decoder->lower[axis] || box[axis] > decoder->upper[axis]) return;

    vxc_store_number(&a->decoded, slot, VXC_BOX_CLASS, (double)label);
    for (int64_t n = 0; n < extras; n++) {
        vxc_load_one(&a->values, row, own + VXC_CENTER_EXTRAS + n, values);
        vxc_store_number(&a->decoded, slot, VXC_BOX_EXTRAS + n, values[0]);
    }
    const vxc_candidate candidate = {(int32_t)slot, (int32_t)(slot - rank),
                                     decoder->by_class ? (int32_t)label : 0, (int32_t)head};
    vxc_fill_slot(&a->s, slot, candidate, vxc_make_box(decoder->kind, box));
}
VXC_LOOP(vxc_decode_candidates, vxc_center_args)

#endif
