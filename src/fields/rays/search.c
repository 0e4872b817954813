/* Importance sampling and searches along rays. */
#include "coords/ragged/ragged.h"
#include "fields/common/arguments.h"
#include "fields/rays/search_loops.h"
#include "voxconv/fields/rays.h"

/* `tensor` is yet to be checked. */
static vxc_status read_layout(vxc_context *ctx, const char *name, const vxc_coords *set,
                              const vxc_tensor *tensor, vxc_ray_layout *layout) {
    if (set) VXC_TRY(vxc_check_ragged(ctx, name, set));
    *layout = set ? (vxc_ray_layout){vxc_ragged_segments(set), true, 1}
                  : (vxc_ray_layout){{.count = vxc_rows_of(tensor)}, false, vxc_channels_of(tensor)};
    return VXC_OK;
}

/* A tensor in that layout. */
static vxc_argument along(const char *name, const vxc_tensor *tensor, int32_t role, const vxc_coords *set,
                          const vxc_ray_layout *layout) {
    return (vxc_argument){name, tensor, role, set, layout->segments.count, layout->width, 0};
}

static vxc_status check_same_rays(const vxc_search_args *args, const char *from, const char *to) {
    VXC_REQUIRE(args->from.segments.count == args->to.segments.count,
                "the %s are of %" PRId64 " rays, but the %s of %" PRId64, from, args->from.segments.count, to,
                args->to.segments.count);
    return VXC_OK;
}

static int64_t values_in(const vxc_ray_layout *layout) {
    return layout->ragged ? layout->segments.entries.bound : layout->segments.count * layout->width;
}

static vxc_status sample(vxc_context *ctx, const vxc_coords *edge_set, const vxc_tensor *edges,
                         const vxc_tensor *cdf, const vxc_tensor *jitter, const vxc_coords *samples,
                         const vxc_tensor *centers, const vxc_tensor *t_starts, const vxc_tensor *t_ends) {
    vxc_search_args args = {.keys = vxc_view_of(cdf),
                            .edges = vxc_view_of(edges),
                            .jitter = vxc_view_of(jitter),
                            .centers = vxc_view_of(centers),
                            .t_starts = vxc_view_of(t_starts),
                            .t_ends = vxc_view_of(t_ends)};
    VXC_TRY(read_layout(ctx, "edge_set", edge_set, edges, &args.from));
    VXC_TRY(read_layout(ctx, "samples", samples, centers, &args.to));
    VXC_CHECK_ARGUMENTS(ctx, along("edges", edges, VXC_INPUT, edge_set, &args.from),
                        along("cdf", cdf, VXC_INPUT, edge_set, &args.from),
                        {"jitter", jitter, VXC_OPTIONAL, .rows = args.from.segments.count, 1},
                        along("centers", centers, VXC_OUTPUT, samples, &args.to),
                        along("t_starts", t_starts, VXC_OUTPUT, samples, &args.to),
                        along("t_ends", t_ends, VXC_OUTPUT, samples, &args.to));
    VXC_TRY(check_same_rays(&args, "edges", "samples"));
    return values_in(&args.to) ? vxc_sample_cdf(ctx, &args, values_in(&args.to), edges->dtype) : VXC_OK;
}

vxc_status vxc_importance_sample(vxc_context *ctx, const vxc_coords *edge_set, const vxc_tensor *edges,
                                 const vxc_tensor *cdf, const vxc_tensor *jitter, const vxc_coords *samples,
                                 const vxc_tensor *centers, const vxc_tensor *t_starts,
                                 const vxc_tensor *t_ends) {
    VXC_RETURN_CALL(ctx, ctx, sample(ctx, edge_set, edges, cdf, jitter, samples, centers, t_starts, t_ends));
}

static vxc_status search(vxc_context *ctx, const vxc_coords *key_set, const vxc_tensor *keys,
                         const vxc_coords *query_set, const vxc_tensor *queries, const vxc_tensor *out) {
    vxc_search_args args = {.keys = vxc_view_of(keys), .queries = vxc_view_of(queries)};
    VXC_TRY(read_layout(ctx, "key_set", key_set, keys, &args.from));
    VXC_TRY(read_layout(ctx, "query_set", query_set, queries, &args.to));
    VXC_CHECK_ARGUMENTS(
        ctx, along("keys", keys, VXC_INPUT, key_set, &args.from),
        along("queries", queries, VXC_INPUT, query_set, &args.to),
        {"out", out, VXC_OUTPUT, query_set, args.to.segments.count, args.to.width, VXC_INDEX_TYPE});
    VXC_TRY(check_same_rays(&args, "keys", "queries"));
    args.counts = *out;
    const vxc_dtype widest = keys->dtype == VXC_F64 ? VXC_F64 : queries->dtype;
    return values_in(&args.to) ? vxc_search_rays(ctx, &args, values_in(&args.to), widest) : VXC_OK;
}

vxc_status vxc_ray_search(vxc_context *ctx, const vxc_coords *key_set, const vxc_tensor *keys,
                          const vxc_coords *query_set, const vxc_tensor *queries, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, search(ctx, key_set, keys, query_set, queries, out));
}
