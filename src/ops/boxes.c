/* The overlap of boxes, and the points in them. */
#include "ops/boxes.h"

#include "kernels/boxes/overlap_loops.h"

vxc_status vxc_check_box_kind(const char *field, vxc_box_kind kind, bool may_be_center) {
    VXC_REQUIRE((uint32_t)kind <= VXC_BOX_CENTER, "%s is %d, no vxc_box_kind", field, (int)kind);
    VXC_REQUIRE(kind != VXC_BOX_CENTER || may_be_center, "%s is VXC_BOX_CENTER, which has no area", field);
    return VXC_OK;
}

vxc_status vxc_check_boxes(const vxc_context *ctx, const char *name, const vxc_tensor *boxes,
                           vxc_box_kind kind, int64_t rows) {
    VXC_REQUIRE(boxes, "%s is NULL", name);
    const int64_t columns = boxes->rows ? vxc_box_columns(kind) : VXC_ANY;
    VXC_TRY(vxc_check_tensor(ctx, name, boxes, VXC_FLOAT_TYPES, rows, columns));
    VXC_ENSURE(boxes->rows <= VXC_MAX_ROWS, VXC_ERR_RANGE, "%s has %" PRId64 " rows, more than VXC_MAX_ROWS",
               name, boxes->rows);
    return VXC_OK;
}

static vxc_status load_boxes(vxc_context *ctx, vxc_overlap_args *args, int64_t count) {
    vxc_layout scratch = {0};
    VXC_LAYOUT_ADD(&scratch, args->boxes, count);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    return count ? vxc_load_boxes(ctx, args, count) : VXC_OK;
}

static vxc_status measure(vxc_context *ctx, vxc_box_kind kind, vxc_overlap overlap, const vxc_tensor *a,
                          const vxc_tensor *b, bool paired, const vxc_tensor *out) {
    VXC_TRY(vxc_check_box_kind("kind", kind, false));
    VXC_REQUIRE((uint32_t)overlap <= VXC_OVERLAP_INTERSECTION, "overlap is %d, no vxc_overlap", (int)overlap);
    VXC_TRY(vxc_check_boxes(ctx, "a", a, kind, VXC_ANY));
    VXC_TRY(vxc_check_boxes(ctx, "b", b, kind, paired ? a->rows : VXC_ANY));
    VXC_TRY(vxc_check_tensor(ctx, "out", out, VXC_FLOAT_TYPES, a->rows, paired ? 1 : b->rows));
    VXC_TRY(vxc_check_apart("out", out, "a", a, false));
    VXC_TRY(vxc_check_apart("out", out, "b", b, false));
    if (vxc_is_empty(out)) return VXC_OK;
    vxc_overlap_args args = {kind, overlap, *a, *b, NULL, paired, *out};
    VXC_TRY(load_boxes(ctx, &args, a->rows + b->rows));
    return vxc_overlap_pairs(ctx, &args, out->rows * out->channels);
}

vxc_status vxc_box_overlap(vxc_context *ctx, vxc_box_kind kind, vxc_overlap overlap, const vxc_tensor *a,
                           const vxc_tensor *b, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, measure(ctx, kind, overlap, a, b, false, out));
}

vxc_status vxc_box_overlap_paired(vxc_context *ctx, vxc_box_kind kind, vxc_overlap overlap,
                                  const vxc_tensor *a, const vxc_tensor *b, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, measure(ctx, kind, overlap, a, b, true, out));
}

static vxc_status find_holders(vxc_context *ctx, vxc_box_kind kind, const vxc_tensor *points,
                               const vxc_tensor *boxes, const vxc_tensor *out) {
    const int64_t axes = kind == VXC_BOX_3D ? 3 : 2;
    VXC_TRY(vxc_check_box_kind("kind", kind, false));
    VXC_TRY(vxc_check_tensor(ctx, "points", points, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_REQUIRE(!points->rows || points->channels >= axes,
                "points has %" PRId64 " channels, fewer than the boxes' %" PRId64 " axes", points->channels,
                axes);
    VXC_TRY(vxc_check_boxes(ctx, "boxes", boxes, kind, VXC_ANY));
    VXC_TRY(vxc_check_tensor(ctx, "out", out, VXC_INDEX_TYPE | 1 << VXC_U8, points->rows,
                             out && out->dtype == VXC_U8 ? boxes->rows : 1));
    VXC_TRY(vxc_check_apart("out", out, "points", points, false));
    VXC_TRY(vxc_check_apart("out", out, "boxes", boxes, false));
    if (vxc_is_empty(out)) return VXC_OK;
    vxc_overlap_args args = {
        .kind = kind, .a = vxc_tensor_columns(*points, 0, axes), .b = *boxes, .out = *out};
    VXC_TRY(load_boxes(ctx, &args, boxes->rows));
    return vxc_find_holders(ctx, &args, out->rows * out->channels);
}

vxc_status vxc_points_in_boxes(vxc_context *ctx, vxc_box_kind kind, const vxc_tensor *points,
                               const vxc_tensor *boxes, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, find_holders(ctx, kind, points, boxes, out));
}
