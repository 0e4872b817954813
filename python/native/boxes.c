/* voxconv/boxes.h */
#include "binding.h"

static PyObject *overlap_of(vxp_call call, bool paired) {
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_box_kind kind = (vxc_box_kind)vxp_int32(&call);
    const vxc_overlap overlap = (vxc_overlap)vxp_int32(&call);
    const vxc_tensor *a = vxp_input(&call);
    const vxc_tensor *b = vxp_input(&call);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(
        VXP_RUN(&call, (paired ? vxc_box_overlap_paired : vxc_box_overlap)(ctx, kind, overlap, a, b, out)));
}

VXP_FUNCTION(box_overlap) { return overlap_of(vxp_open(module, args, count), false); }

VXP_FUNCTION(box_overlap_paired) { return overlap_of(vxp_open(module, args, count), true); }

VXP_FUNCTION(points_in_boxes) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_box_kind kind = (vxc_box_kind)vxp_int32(&call);
    const vxc_tensor *points = vxp_input(&call);
    const vxc_tensor *boxes = vxp_input(&call);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_points_in_boxes(ctx, kind, points, boxes, out)));
}

typedef struct suppression {
    const vxc_tensor *boxes, *scores, *classes;
    vxc_nms_options options;
    const vxc_tensor *new_scores; /* NULL for greedy NMS */
    vxc_decay decay;
    double sigma;
    const vxc_tensor *indices, *shown, *out;
} suppression;

/* All is queued before the one wait, since for a thousand boxes the host's time is most of the whole. */
static vxc_status suppress(vxc_context *ctx, const suppression *s, int64_t *count) {
    vxc_coords *kept = NULL;
    vxc_rowmap *map = NULL;
    vxc_status status = s->new_scores
                            ? vxc_soft_nms(ctx, NULL, s->boxes, s->scores, s->classes, &s->options, s->decay,
                                           s->sigma, s->new_scores, &kept, &map)
                            : vxc_nms(ctx, NULL, s->boxes, s->scores, s->classes, &s->options, &kept, &map);
    if (status == VXC_OK)
        status =
            vxc_take_survivors(map, s->shown, s->new_scores ? s->new_scores : s->scores, s->indices, s->out);
    if (status == VXC_OK) status = vxc_coords_count(kept, count);
    vxc_rowmap_release(map);
    vxc_coords_release(kept);
    return status;
}

VXP_FUNCTION(nms) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    suppression s = {.options = VXC_NMS_OPTIONS_INIT(VXC_BOX_UPRIGHT, 0)};
    s.boxes = vxp_input(&call);
    s.scores = vxp_input(&call);
    s.classes = vxp_input(&call);
    s.options.kind = (vxc_box_kind)vxp_int32(&call);
    s.options.threshold = vxp_double(&call);
    s.options.min_score = vxp_double(&call);
    s.options.max_candidates = vxp_int64(&call);
    s.options.max_kept = vxp_int64(&call);
    s.decay = (vxc_decay)vxp_int32(&call);
    s.sigma = vxp_double(&call);
    s.new_scores = vxp_output(&call);
    s.indices = vxp_output(&call);
    s.shown = vxp_input(&call);
    s.out = vxp_output(&call);
    int64_t kept = 0;
    return VXP_RUN(&call, suppress(ctx, &s, &kept)) ? PyLong_FromLongLong(kept) : NULL;
}

VXP_FUNCTION(decode_centers) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_center_decoder decoder = vxp_decoder(&call);
    int32_t extent[VXC_MAX_DIMS] = {0};
    vxp_axes(&call, extent);
    const vxc_tensor *logits = vxp_input(&call);
    const vxc_tensor *values = vxp_input(&call);
    const vxc_tensor *boxes = vxp_output(&call);
    vxc_coords *kept = NULL;
    if (!VXP_RUN(&call, vxc_decode_centers(ctx, &decoder, extent, logits, values, NULL, boxes, &kept)))
        return NULL;
    return vxp_wrap(call.context, VXP_COORDS, kept);
}

PyMethodDef vxp_box_methods[] = {VXP_METHOD(box_overlap),     VXP_METHOD(box_overlap_paired),
                                 VXP_METHOD(points_in_boxes), VXP_METHOD(nms),
                                 VXP_METHOD(decode_centers),  {0}};
