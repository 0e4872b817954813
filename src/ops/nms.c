/* Non-maximum suppression, greedy and soft. */
#include "coords/ragged/ragged.h"
#include "kernels/boxes/nms_loops.h"
#include "kernels/rowwise/rank_loops.h"
#include "ops/boxes.h"
#include "ops/same_rows.h"

void vxc_reserve_suppression(const vxc_context *ctx, vxc_suppression *s, vxc_layout *scratch) {
    const int64_t slots = s->layout.slots;
    VXC_LAYOUT_ADD(scratch, s->candidates, slots);
    VXC_LAYOUT_ADD(scratch, s->reaches, slots);
    VXC_LAYOUT_ADD(scratch, s->boxes, slots);
    VXC_LAYOUT_ADD(scratch, s->kept, slots);
    VXC_LAYOUT_ADD(scratch, s->ranks, slots + 1);
    VXC_LAYOUT_ADD(scratch, s->masks, vxc_on_gpu(ctx) ? VXC_NMS_MASK_WORDS : 0);
}

vxc_status vxc_suppress(vxc_context *ctx, const vxc_suppression *s) {
    return vxc_on_gpu(ctx) ? VXC_IF_CUDA(vxc_suppress_cuda(ctx, s)) : vxc_suppress_cpu(ctx, s);
}

vxc_status vxc_gather_survivors(const vxc_suppression *s, vxc_coords *survivors, vxc_extent to,
                                vxc_rowmap **map) {
    vxc_context *ctx = survivors->origin.ctx;
    /* A source with no room has no rows, but until its count is fetched it may have a fault to pass on. */
    const bool has_work = s->layout.slots || s->layout.segments.entries.state;
    if (has_work) VXC_TRY(vxc_ragged_allocate(survivors, vxc_min(s->layout.slots, survivors->info.capacity)));
    VXC_TRY(vxc_rowmap_new(ctx, (vxc_extent){.set = survivors}, 0, map));
    (*map)->to = (vxc_extent){vxc_coords_retain(to.set), to.rows};
    if (!has_work) return VXC_OK;
    vxc_survivor_args args = {*s, survivors->state, survivors->starts, (*map)->targets};
    VXC_TRY(vxc_list_survivors(ctx, &args, vxc_max(s->layout.slots, s->layout.segments.count + 1)));
    return vxc_set_finish(survivors);
}

/* The arguments of either call. */
typedef struct nms_call {
    vxc_coords *set;
    const vxc_tensor *boxes, *scores, *classes;
    const vxc_nms_options *options;
    bool is_soft;
    vxc_decay decay;
    double sigma;
    const vxc_tensor *new_scores;
} nms_call;

static vxc_status read_options(const nms_call *call, vxc_nms_options *options) {
    *options = (vxc_nms_options)VXC_NMS_OPTIONS_INIT(VXC_BOX_UPRIGHT, 0.5);
    VXC_REQUIRE(call->options, "options is NULL");
    VXC_TRY(vxc_read_struct("options", call->options, options));
    VXC_TRY(vxc_check_box_kind("options->kind", options->kind, !call->is_soft));
    VXC_REQUIRE(!isnan(options->threshold), "options->threshold is NaN");
    VXC_REQUIRE(!isnan(options->min_score), "options->min_score is NaN");
    VXC_REQUIRE(options->max_candidates >= 0, "options->max_candidates is negative");
    VXC_REQUIRE(options->max_kept >= 0, "options->max_kept is negative");
    int64_t *const limits[] = {&options->max_candidates, &options->max_kept};
    for (int i = 0; i < 2; i++)
        if (!*limits[i] || *limits[i] > VXC_MAX_ROWS) *limits[i] = VXC_MAX_ROWS;
    return VXC_OK;
}

/* One value for each box. */
static vxc_status check_column(const vxc_context *ctx, const nms_call *call, const char *name,
                               const vxc_tensor *column, int32_t types) {
    VXC_TRY(vxc_check_tensor(ctx, name, column, types, call->set ? VXC_ANY : call->boxes->rows, 1));
    return call->set ? vxc_check_set_rows(name, column, call->set) : VXC_OK;
}

static vxc_status check_decay(const vxc_context *ctx, const nms_call *call) {
    VXC_REQUIRE((uint32_t)call->decay <= VXC_DECAY_GAUSSIAN, "decay is %d, no vxc_decay", (int)call->decay);
    VXC_REQUIRE(call->decay != VXC_DECAY_GAUSSIAN || call->sigma > 0, "sigma is %g, not positive",
                call->sigma);
    VXC_TRY(vxc_check_same_rows(ctx, call->set, "new_scores", call->new_scores, call->scores));
    VXC_TRY(vxc_check_apart("new_scores", call->new_scores, "boxes", call->boxes, false));
    VXC_TRY(vxc_check_apart("new_scores", call->new_scores, "classes", call->classes, false));
    return vxc_check_apart("new_scores", call->new_scores, "scores", call->scores, false);
}

static vxc_status read_call(vxc_context *ctx, const nms_call *call, vxc_candidate_args *args) {
    vxc_nms_options options;
    vxc_rows rows;
    VXC_TRY(read_options(call, &options));
    VXC_TRY(vxc_check_boxes(ctx, "boxes", call->boxes, options.kind, VXC_ANY));
    VXC_TRY(vxc_rows_that_count(ctx, call->set, "boxes", call->boxes, &rows));
    VXC_REQUIRE(!call->set || vxc_is_ragged(call->set), "set has coordinates, and is not ragged rows");
    VXC_TRY(check_column(ctx, call, "scores", call->scores, VXC_FLOAT_TYPES));
    if (call->classes) VXC_TRY(check_column(ctx, call, "classes", call->classes, VXC_INDEX_TYPE));
    if (call->is_soft) VXC_TRY(check_decay(ctx, call));

    const vxc_segments segments = call->set ? vxc_ragged_segments(call->set) : vxc_one_segment(rows);
    const int64_t best = segments.count * options.max_candidates;
    *args = (vxc_candidate_args){
        .s = {.layout = {segments, best < rows.bound ? options.max_candidates : 0, vxc_min(best, rows.bound)},
              .by_distance = options.kind == VXC_BOX_CENTER,
              .threshold = {options.threshold},
              .max_kept = (int32_t)options.max_kept,
              .decay = call->decay,
              .sigma = call->sigma,
              .min_score = options.min_score},
        .kind = options.kind,
        .boxes = *call->boxes,
        .scores = *call->scores,
        .max_candidates = options.max_candidates};
    if (call->classes) args->classes = *call->classes;
    if (call->is_soft) args->s.new_scores = *call->new_scores;
    return VXC_OK;
}

static vxc_status choose(vxc_context *ctx, bool is_soft, vxc_candidate_args *args) {
    vxc_suppression *s = &args->s;
    const vxc_segments *segments = &s->layout.segments;
    const int64_t last_group = segments->count > 1 ? segments->count : 0;
    vxc_scan scan = {.count = s->layout.slots + 1};
    vxc_layout scratch = {0};
    vxc_reserve_suppression(ctx, s, &scratch);
    if (is_soft) {
        VXC_TRY(vxc_scan_prepare(ctx, &scan));
        VXC_LAYOUT_ADD(&scratch, scan.temp, (int64_t)scan.temp_bytes);
        VXC_LAYOUT_ADD(&scratch, s->scores, s->layout.slots);
    }
    VXC_TRY(vxc_sort_by_score(ctx, (vxc_factor){args->scores, NULL}, segments->entries, last_group, &scratch,
                              &args->sort));
    if (last_group) {
        VXC_TRY(vxc_key_segments(ctx, args, args->sort.count));
        VXC_TRY(vxc_sort_run(ctx, &args->sort));
    }
    VXC_TRY(vxc_seat_candidates(ctx, args, args->sort.count + 1));
    if (!is_soft) return vxc_suppress(ctx, s);
    VXC_TRY(vxc_on_gpu(ctx) ? VXC_IF_CUDA(vxc_soften_cuda(ctx, s)) : vxc_soften_cpu(ctx, s));
    scan.values = s->ranks;
    return vxc_scan_run(ctx, &scan);
}

static vxc_status run(vxc_context *ctx, nms_call call, vxc_coords **out, vxc_rowmap **out_map) {
    vxc_candidate_args args;
    VXC_REQUIRE_ARG(out);
    VXC_REQUIRE(out_map, "map is NULL");
    VXC_TRY(read_call(ctx, &call, &args));
    const int64_t segments = args.s.layout.segments.count, rows = args.boxes.rows;
    vxc_coords *survivors = NULL;
    vxc_rowmap *map = NULL;
    VXC_TRY(vxc_ragged_new(ctx, segments, vxc_min(rows, segments * args.s.max_kept), &survivors));
    if (call.set) survivors->info.parent = call.set->info.id;
    vxc_status status = args.s.layout.slots ? choose(ctx, call.is_soft, &args) : VXC_OK;
    if (status == VXC_OK)
        status = vxc_gather_survivors(&args.s, survivors, (vxc_extent){call.set, rows}, &map);
    if (status != VXC_OK) {
        vxc_rowmap_release(map);
        vxc_coords_release(survivors);
        return status;
    }
    *out = survivors;
    *out_map = map;
    return VXC_OK;
}

vxc_status vxc_nms(vxc_context *ctx, vxc_coords *set, const vxc_tensor *boxes, const vxc_tensor *scores,
                   const vxc_tensor *classes, const vxc_nms_options *options, vxc_coords **out,
                   vxc_rowmap **map) {
    if (out) *out = NULL;
    if (map) *map = NULL;
    const nms_call call = {set, boxes, scores, classes, options, .is_soft = false};
    VXC_RETURN_CALL(ctx, ctx, run(ctx, call, out, map));
}

vxc_status vxc_soft_nms(vxc_context *ctx, vxc_coords *set, const vxc_tensor *boxes, const vxc_tensor *scores,
                        const vxc_tensor *classes, const vxc_nms_options *options, vxc_decay decay,
                        double sigma, const vxc_tensor *new_scores, vxc_coords **out, vxc_rowmap **map) {
    if (out) *out = NULL;
    if (map) *map = NULL;
    const nms_call call = {set, boxes, scores, classes, options, true, decay, sigma, new_scores};
    VXC_RETURN_CALL(ctx, ctx, run(ctx, call, out, map));
}
