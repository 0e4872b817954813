/* From the maps of a detector's heads to its boxes. */
#include "net/nodes/op.h"

/* Lists the sizes of the axes that are not folded, and returns their number. */
static int32_t map_extent(const int32_t *extent, int32_t sizes[VXC_MAX_DIMS]) {
    int32_t count = 0;
    for (int a = 0; a < VXC_MAX_DIMS; a++)
        if (extent[a]) sizes[count++] = extent[a];
    return count;
}

/* Decodes no batch item, so that the engine itself judges the decoder. */
static vxc_status check_center_boxes(vxc_op_check *c) {
    enum { VALUES_OF_A_BOX = 8 };
    const vxc_center_decoder *decoder = c->node->decoder;
    int32_t sizes[VXC_MAX_DIMS];
    const int32_t axes = map_extent(c->in->extent, sizes);
    VXC_REQUIRE(axes == 2, "\"%s\" has %d axes that are not folded, but a map has 2", c->node->input, axes);
    VXC_REQUIRE(c->other->rows == VXC_DENSE, "\"%s\" has %s, and is no map", c->node->other,
                vxc_describe_rows(c->other->rows));
    VXC_TRY(vxc_op_check_operand(c));
    const int64_t channels =
        VXC_BOX_EXTRAS + c->other->channels / vxc_max(decoder->heads, 1) - VALUES_OF_A_BOX;
    const vxc_tensor logits = vxc_tensor_view(NULL, 0, c->in->channels, VXC_F32),
                     values = vxc_tensor_view(NULL, 0, c->other->channels, VXC_F32),
                     boxes = vxc_tensor_view(NULL, 0, channels, VXC_F32);
    vxc_coords *none = NULL;
    VXC_TRY(vxc_decode_centers(c->model->ctx, decoder, sizes, &logits, &values, NULL, &boxes, &none));
    vxc_coords_release(none);
    c->out = (vxc_model_value){channels, VXC_PER_BOX, VXC_EVERY_AXIS(1), .classes = c->in->channels};
    return VXC_OK;
}

static vxc_status route_center_boxes(vxc_op_route *r) {
    const vxc_resource boxes = {.kind = VXC_SET_OF_BOXES,
                                .from = VXC_VOXELS,
                                .to = VXC_NONE,
                                .shape = r->program->resources[r->in].shape,
                                .item_rows = r->node->decoder->heads * r->node->decoder->max_kept};
    return vxc_intern_resource(r->program, boxes, r->node->name, &r->out);
}

static vxc_status load_center_boxes(const vxc_op_load *l) {
    l->step->decoder = *l->step->node.decoder;
    return VXC_OK;
}

static vxc_status make_center_boxes(const vxc_op_make_set *m, vxc_coords **out) {
    const vxc_op_run *r = m->run;
    int32_t sizes[VXC_MAX_DIMS];
    map_extent(m->set->shape.extent, sizes);
    return vxc_decode_centers(r->ctx, &r->step->decoder, sizes, &r->in, &r->other, m->from, &r->out, out);
}

const vxc_op_def vxc_boxes_ops[] = {
    {
        .op = VXC_OP_CENTER_BOXES,
        .name = "center_boxes",
        .since = 2,
        .keys = VXC_TAKES_OTHER | VXC_TAKES_DECODER,
        .needs = VXC_NEEDS_GRID,
        .is_binary = true,
        .check = check_center_boxes,
        .route = route_center_boxes,
        .load = load_center_boxes,
        .make_set = make_center_boxes,
    },
    {0},
};
