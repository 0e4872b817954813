/* The boxes of centre heads. */
#include "coords/ragged/ragged.h"
#include "kernels/boxes/center_loops.h"
#include "kernels/common/copy_loops.h"
#include "kernels/rowwise/rank_loops.h"
#include "ops/boxes.h"

static vxc_status check_heads(const vxc_center_decoder *decoder) {
    enum { MOST_CLASSES = 1 << 16 };
    VXC_REQUIRE(decoder->heads >= 1 && decoder->heads <= VXC_MAX_HEADS, "decoder->heads is %d, not 1 to %d",
                decoder->heads, VXC_MAX_HEADS);
    for (int h = 0; h < decoder->heads; h++) {
        VXC_REQUIRE(decoder->classes[h] >= 1 && decoder->classes[h] <= MOST_CLASSES,
                    "decoder->classes[%d] is %d, not 1 to %d", h, decoder->classes[h], MOST_CLASSES);
        VXC_REQUIRE(isfinite(decoder->threshold[h]), "decoder->threshold[%d] is not finite", h);
    }
    VXC_REQUIRE(decoder->kind == VXC_BOX_GROUND || decoder->kind == VXC_BOX_3D ||
                    decoder->kind == VXC_BOX_CENTER,
                "decoder->kind is %d, not VXC_BOX_GROUND, VXC_BOX_3D or VXC_BOX_CENTER", (int)decoder->kind);
    VXC_REQUIRE(decoder->max_candidates >= 1 && decoder->max_candidates <= VXC_MAX_ROWS,
                "decoder->max_candidates is %" PRId64 ", not 1 to VXC_MAX_ROWS", decoder->max_candidates);
    VXC_REQUIRE(decoder->max_kept >= 1 && decoder->max_kept <= VXC_MAX_ROWS / decoder->heads,
                "decoder->max_kept is %" PRId64 ", not 1 to VXC_MAX_ROWS for all heads", decoder->max_kept);
    return VXC_OK;
}

static vxc_status read_decoder(const vxc_center_decoder *given, vxc_center_args *args) {
    const vxc_center_decoder *decoder = &args->decoder;
    VXC_REQUIRE(given, "decoder is NULL");
    VXC_TRY(vxc_read_struct("decoder", given, &args->decoder));
    VXC_TRY(check_heads(decoder));
    for (int a = 0; a < 2; a++) {
        VXC_REQUIRE(isfinite(decoder->cell_size[a]) && decoder->cell_size[a] > 0,
                    "decoder->cell_size[%d] is %g, not finite and positive", a, decoder->cell_size[a]);
        VXC_REQUIRE(isfinite(decoder->origin[a]), "decoder->origin[%d] is not finite", a);
    }
    for (int a = 0; a < 3; a++)
        VXC_REQUIRE(decoder->lower[a] < decoder->upper[a],
                    "decoder->lower[%d] is not below decoder->upper[%d]", a, a);
    VXC_REQUIRE(isfinite(decoder->min_score), "decoder->min_score is not finite");
    for (int h = 0; h < decoder->heads; h++)
        args->first_class[h + 1] = args->first_class[h] + decoder->classes[h];
    return VXC_OK;
}

static vxc_status read_maps(const vxc_context *ctx, const int32_t *extent, const vxc_tensor *logits,
                            const vxc_tensor *values, vxc_center_args *args) {
    const int32_t heads = args->decoder.heads;
    VXC_REQUIRE_ARG(extent);
    VXC_REQUIRE(extent[0] > 0 && extent[1] > 0, "extent is %d by %d, not positive", extent[0], extent[1]);
    args->cells = (int64_t)extent[0] * extent[1];
    args->columns = extent[1];
    VXC_TRY(vxc_check_tensor(ctx, "logits", logits, VXC_FLOAT_TYPES, VXC_ANY, args->first_class[heads]));
    VXC_REQUIRE(logits->rows % args->cells == 0,
                "logits has %" PRId64 " rows, not a multiple of %" PRId64 " cells", logits->rows,
                args->cells);
    VXC_ENSURE(logits->rows <= VXC_MAX_ROWS / logits->channels, VXC_ERR_RANGE,
               "logits has more than VXC_MAX_ROWS elements");
    VXC_TRY(vxc_check_tensor(ctx, "values", values, VXC_FLOAT_TYPES, logits->rows, VXC_ANY));
    VXC_REQUIRE(values->channels % heads == 0 && values->channels / heads >= VXC_CENTER_EXTRAS,
                "values has %" PRId64 " channels, not %d or more for each of %d heads", values->channels,
                VXC_CENTER_EXTRAS, heads);
    args->logits = *logits;
    args->values = *values;
    return VXC_OK;
}

static vxc_status lay_out_slots(vxc_center_args *args, int64_t items) {
    const vxc_center_decoder *decoder = &args->decoder;
    vxc_suppression *s = &args->s;
    for (int h = 0; h < decoder->heads; h++) {
        args->group_slots =
            vxc_max(args->group_slots, vxc_min(decoder->max_candidates, args->cells * decoder->classes[h]));
        s->threshold[h] = decoder->threshold[h];
    }
    const int64_t width = decoder->heads * args->group_slots;
    s->layout = (vxc_slot_layout){{.count = items}, width, items * width};
    s->by_distance = decoder->kind == VXC_BOX_CENTER;
    s->max_kept = (int32_t)decoder->max_kept;
    return vxc_check_capacity("the number of candidates", s->layout.slots);
}

static vxc_status choose(vxc_context *ctx, const vxc_coords *voxels, const vxc_tensor *boxes,
                         vxc_center_args *args) {
    const vxc_slot_layout *layout = &args->s.layout;
    const int64_t items = layout->segments.count, last_group = items * args->decoder.heads - 1;
    vxc_layout scratch = {0};
    vxc_reserve_suppression(ctx, &args->s, &scratch);
    vxc_layout_tensor(&scratch, &args->decoded, layout->slots, boxes->channels, boxes->dtype);
    VXC_LAYOUT_ADD(&scratch, args->occupied, voxels ? items : 0);
    VXC_TRY(vxc_sort_by_score(ctx, (vxc_factor){args->logits, NULL}, vxc_exactly(args->logits.rows),
                              last_group, &scratch, &args->sort));
    if (last_group) {
        VXC_TRY(vxc_key_heads(ctx, args, args->sort.count));
        VXC_TRY(vxc_sort_run(ctx, &args->sort));
    }
    if (voxels) {
        args->voxels = voxels->table.points;
        args->voxel_rows = args->s.layout.segments.entries = vxc_set_rows(voxels);
        VXC_TRY(vxc_zero(ctx, args->occupied, (size_t)items * sizeof *args->occupied));
        if (voxels->bound) VXC_TRY(vxc_mark_occupied(ctx, args, voxels->bound));
    }
    VXC_TRY(vxc_decode_candidates(ctx, args, layout->slots));
    return vxc_suppress(ctx, &args->s);
}

static vxc_status write_boxes(const vxc_coords *voxels, const vxc_tensor *boxes, vxc_center_args *args,
                              vxc_coords *survivors) {
    vxc_context *ctx = survivors->origin.ctx;
    vxc_rowmap *map = NULL;
    VXC_TRY(choose(ctx, voxels, boxes, args));
    vxc_status status =
        vxc_gather_survivors(&args->s, survivors, (vxc_extent){.rows = args->decoded.rows}, &map);
    if (status == VXC_OK && survivors->bound)
        status = vxc_copy_rows(ctx, &args->decoded, map->targets, vxc_set_rows(survivors), boxes);
    vxc_rowmap_release(map);
    return status;
}

static vxc_status decode(vxc_context *ctx, const vxc_center_decoder *decoder, const int32_t *extent,
                         const vxc_tensor *logits, const vxc_tensor *values, const vxc_coords *voxels,
                         const vxc_tensor *boxes, vxc_coords **out) {
    vxc_center_args args = {.decoder = VXC_CENTER_DECODER_INIT};
    VXC_REQUIRE_ARG(out);
    VXC_TRY(read_decoder(decoder, &args));
    VXC_TRY(read_maps(ctx, extent, logits, values, &args));
    const int64_t items = logits->rows / args.cells, heads = args.decoder.heads;
    if (voxels) VXC_TRY(vxc_check_coordinates(ctx, "voxels", voxels));
    VXC_REQUIRE(!voxels || voxels->info.batch_size == items,
                "voxels has a batch size of %d, but the maps have %" PRId64, voxels->info.batch_size, items);
    const int64_t capacity = items * heads * args.decoder.max_kept;
    VXC_TRY(vxc_check_capacity("the number of boxes to keep", capacity));
    VXC_TRY(vxc_check_tensor(ctx, "boxes", boxes, VXC_POINT_TYPES, capacity,
                             VXC_BOX_EXTRAS + values->channels / heads - VXC_CENTER_EXTRAS));
    VXC_TRY(vxc_check_apart("boxes", boxes, "logits", logits, false));
    VXC_TRY(vxc_check_apart("boxes", boxes, "values", values, false));
    VXC_TRY(lay_out_slots(&args, items));
    vxc_coords *survivors = NULL;
    VXC_TRY(vxc_ragged_new(ctx, items, capacity, &survivors));
    vxc_status status = items ? write_boxes(voxels, boxes, &args, survivors) : VXC_OK;
    if (status == VXC_OK)
        *out = survivors;
    else
        vxc_coords_release(survivors);
    return status;
}

vxc_status vxc_decode_centers(vxc_context *ctx, const vxc_center_decoder *decoder, const int32_t *extent,
                              const vxc_tensor *logits, const vxc_tensor *values, const vxc_coords *voxels,
                              const vxc_tensor *boxes, vxc_coords **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(ctx, ctx, decode(ctx, decoder, extent, logits, values, voxels, boxes, out));
}
