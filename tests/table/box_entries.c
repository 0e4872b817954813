#include "table/box_entries.h"

void overlap_boxes(trial *t) {
    const row_space rows = all_of(t->voxels.live);
    const vxc_tensor *a = constant(t, rows, 7), *b = constant(t, rows, 7);
    const vxc_tensor *all = result(t, rows, rows.live).value;
    FORWARD(vxc_box_overlap, fx.ctx, VXC_BOX_3D, VXC_OVERLAP_IOU, a, b, all);
    const vxc_tensor *pairs = result(t, rows, 1).value;
    FORWARD(vxc_box_overlap_paired, fx.ctx, VXC_BOX_GROUND, VXC_OVERLAP_IOF, a, b, pairs);
    const vxc_tensor *holders = side_result(t, "the holders", rows, 1, VXC_I32);
    FORWARD(vxc_points_in_boxes, fx.ctx, VXC_BOX_GROUND, a, b, holders);
}

void suppress_boxes(trial *t) {
    const vxc_nms_options options = VXC_NMS_OPTIONS_INIT(VXC_BOX_ROTATED, 0.1);
    const vxc_tensor *boxes = constant(t, t->voxels, 5), *scores = constant(t, t->voxels, 1);
    vxc_coords *kept = NULL;
    vxc_rowmap *map = NULL;
    if (t->mode) {
        const vxc_tensor *lowered = result(t, t->voxels, 1).value;
        BUILD(kept, vxc_soft_nms, fx.ctx, t->set, boxes, scores, NULL, &options, VXC_DECAY_LINEAR, 0, lowered,
              &kept, &map);
    } else {
        BUILD(kept, vxc_nms, fx.ctx, t->set, boxes, scores, NULL, &options, &kept, &map);
    }
    OWN(map);
    const vxc_tensor *survivors = result(t, rows_of(t, kept), 5).value;
    FORWARD(vxc_gather, fx.ctx, map, boxes, survivors);
}

void decode_boxes(trial *t) {
    const int32_t extent[] = {2, 3};
    const vxc_center_decoder decoder = VXC_CENTER_DECODER_INIT;
    const row_space cells = {6 * t->items.live, 6 * t->items.live, 6};
    const vxc_tensor *logits = constant(t, cells, 1), *values = constant(t, cells, 8);
    const vxc_tensor *boxes = output(t->items.live * decoder.max_kept, VXC_BOX_EXTRAS, VXC_F32);
    vxc_coords *kept = NULL;
    BUILD_FOR(FOR_ANYTHING, kept, vxc_decode_centers, fx.ctx, &decoder, extent, logits, values, t->set, boxes,
              &kept);
    /* The trial can check only a tensor whose rows it knew beforehand. */
    const vxc_tensor *copy = side_result(t, "the boxes", rows_of(t, kept), VXC_BOX_EXTRAS, VXC_F32);
    const vxc_tensor room = vxc_tensor_view(boxes->data, copy->rows, VXC_BOX_EXTRAS, VXC_F32);
    FORWARD(vxc_activation_forward, fx.ctx, kept, VXC_ACTIVATION_LEAKY_RELU, 1, &room, copy);
}
