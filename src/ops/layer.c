#include "ops/layer.h"

vxc_status vxc_route_by_map(vxc_context *ctx, vxc_kmap *map, vxc_route *route) {
    *route = (vxc_route){.map = map};
    return vxc_check_kmap(ctx, map);
}

vxc_status vxc_route_by_row(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in, vxc_route *route) {
    VXC_REQUIRE_ARG(in);
    VXC_ENSURE(in->rows <= VXC_MAX_ROWS, VXC_ERR_RANGE, "in has more than VXC_MAX_ROWS rows");
    /* The explicit path may fetch the set's count, which changes only what the host knows of it. */
    *route = (vxc_route){.set = (vxc_coords *)set, .rows = in->rows};
    return set ? vxc_check_set(ctx, "set", set) : VXC_OK;
}

static const vxc_coords *set_of(const vxc_route *route, vxc_side side) {
    if (!route->map) return route->set;
    return side == VXC_INPUT_SIDE ? route->map->in : route->map->out;
}

vxc_rows vxc_route_rows(const vxc_route *route, vxc_side side) {
    const vxc_coords *set = set_of(route, side);
    return set ? vxc_set_rows(set) : vxc_exactly(route->rows);
}

vxc_status vxc_describe_weights(vxc_context *ctx, const vxc_tensor *weights, int64_t volume,
                                const vxc_conv_options *options, vxc_packed_weights *out) {
    vxc_conv_options ours = VXC_CONV_OPTIONS_INIT;
    VXC_TRY(vxc_read_struct("options", options, &ours));
    VXC_TRY(vxc_check_tensor(ctx, "weights", weights, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_REQUIRE(weights->rows % volume == 0,
                "weights has %" PRId64 " rows, not a multiple of the %" PRId64 " offsets", weights->rows,
                volume);
    VXC_ENSURE(weights->rows <= VXC_MAX_ROWS && weights->channels <= VXC_MAX_ROWS, VXC_ERR_RANGE,
               "weights has more than VXC_MAX_ROWS rows or channels");
    VXC_REQUIRE(ours.groups > 0 && ours.groups <= VXC_MAX_ROWS && weights->channels % ours.groups == 0,
                "options->groups is %" PRId64 ", which does not divide the %" PRId64 " channels of weights",
                ours.groups, weights->channels);
    *out = (vxc_packed_weights){.dtype = weights->dtype,
                                .groups = ours.groups,
                                .volume = volume,
                                .in_channels = weights->rows / volume,
                                .out_channels = weights->channels / ours.groups};
    /* Kernels keep the bytes of a row in 32 bits. */
    enum { MAX_CHANNELS = 1 << 27 };
    VXC_ENSURE(out->in_channels <= MAX_CHANNELS && out->out_channels <= MAX_CHANNELS, VXC_ERR_RANGE,
               "weights has %" PRId64 " input and %" PRId64
               " output channels in a group, and the limit is %d",
               out->in_channels, out->out_channels, MAX_CHANNELS);
    return vxc_choose_path(ctx, &ours, out);
}

vxc_status vxc_check_features(vxc_context *ctx, const char *name, const vxc_tensor *features,
                              const vxc_route *route, vxc_side side, const vxc_packed_weights *weights) {
    const vxc_coords *set = set_of(route, side);
    int64_t channels =
        weights->groups * (side == VXC_INPUT_SIDE ? weights->in_channels : weights->out_channels);
    VXC_TRY(vxc_check_tensor(ctx, name, features, VXC_FLOAT_TYPES, set ? VXC_ANY : route->rows, VXC_ANY));
    VXC_REQUIRE(features->dtype == weights->dtype, "%s has type %s, but the weights have type %s", name,
                vxc_dtype_name(features->dtype), vxc_dtype_name(weights->dtype));
    VXC_REQUIRE(features->channels == channels,
                "%s has %" PRId64 " channels, but the weights, over %" PRId64 " offsets, are for %" PRId64,
                name, features->channels, weights->volume, channels);
    return set ? vxc_check_set_rows(name, features, set) : VXC_OK;
}

vxc_status vxc_fetch_pair_counts(vxc_context *ctx, vxc_route *route, const vxc_packed_weights *weights,
                                 const int32_t **host_starts) {
    if (!vxc_on_gpu(ctx) || weights->path != VXC_PATH_EXPLICIT || vxc_is_channelwise(weights)) return VXC_OK;
    if (route->map) {
        VXC_TRY(vxc_kmap_fetch_starts(ctx, route->map));
        *host_starts = route->map->host_starts;
        return VXC_OK;
    }
    if (route->set) VXC_TRY(vxc_set_resolve(route->set));
    route->host_starts[1] = (int32_t)vxc_route_rows(route, VXC_OUTPUT_SIDE).bound;
    *host_starts = route->host_starts;
    return VXC_OK;
}

vxc_status vxc_route_pairs(vxc_context *ctx, const vxc_route *route, vxc_pairs *pairs) {
    if (route->map) return vxc_kmap_pairs(ctx, route->map, pairs);
    *pairs = vxc_identity_pairs(vxc_route_rows(route, VXC_OUTPUT_SIDE));
    return VXC_OK;
}

vxc_status vxc_run_layer(vxc_context *ctx, vxc_route *route, vxc_conv_problem *problem) {
    vxc_rows rows = vxc_route_rows(route, VXC_OUTPUT_SIDE);
    if (!rows.bound || !problem->epilogue.out.channels) return VXC_OK;
    if (!vxc_route_rows(route, VXC_INPUT_SIDE).bound || !problem->in.channels)
        return vxc_run_epilogue(ctx, &(vxc_tensor){0}, rows, &problem->epilogue);

    VXC_TRY(vxc_fetch_pair_counts(ctx, route, &problem->weights, &problem->host_starts));
    rows = vxc_route_rows(route, VXC_OUTPUT_SIDE);
    if (!rows.bound) return VXC_OK;
    if (problem->host_starts) VXC_TRY(vxc_route_pairs(ctx, route, &problem->pairs));
    problem->schedule = route->map ? route->map->schedule : vxc_identity_schedule(rows);
    problem->schedule.out = rows;
    problem->in_rows = vxc_route_rows(route, VXC_INPUT_SIDE);
    return vxc_run_conv(ctx, problem);
}
