/* Forward convolutions and linear layers, from plain weights or from a filter. */
#include <stdlib.h>

#include "ops/layer.h"
#include "ops/plan_support.h"

struct vxc_filter {
    vxc_origin origin;
    vxc_packed_weights weights;
    vxc_block *memory;
};

static vxc_status read_channel_term(vxc_context *ctx, const char *name, const vxc_tensor *term,
                                    const vxc_tensor *out, vxc_tensor *ours) {
    if (!term) return VXC_OK;
    VXC_TRY(vxc_check_tensor(ctx, name, term, VXC_FLOAT_TYPES, 1, out->channels));
    *ours = *term;
    return vxc_check_apart("out", out, name, term, false);
}

static vxc_status read_epilogue(vxc_context *ctx, const vxc_epilogue *given, const vxc_route *route,
                                const vxc_tensor *out, vxc_conv_problem *problem) {
    vxc_epilogue_args *checked = &problem->epilogue;
    vxc_epilogue wanted = VXC_EPILOGUE_INIT;
    VXC_TRY(vxc_read_struct("epilogue", given, &wanted));
    *checked =
        (vxc_epilogue_args){.out = *out, .relu = wanted.relu != 0, .negative_slope = wanted.negative_slope};
    VXC_REQUIRE(isfinite(wanted.negative_slope), "epilogue->negative_slope is not finite");
    VXC_TRY(read_channel_term(ctx, "epilogue->scale", wanted.scale, out, &checked->scale));
    VXC_TRY(read_channel_term(ctx, "epilogue->bias", wanted.bias, out, &checked->bias));
    if (!wanted.residual) return VXC_OK;
    const char *name = "epilogue->residual";
    VXC_TRY(vxc_check_features(ctx, name, wanted.residual, route, VXC_OUTPUT_SIDE, &problem->weights));
    checked->residual = *wanted.residual;
    return vxc_check_apart("out", out, name, wanted.residual, true);
}

/* `problem` comes with its weights. */
static vxc_status convolve(vxc_context *ctx, vxc_route *route, const vxc_tensor *in,
                           const vxc_epilogue *epilogue, const vxc_tensor *out, vxc_conv_problem *problem) {
    VXC_TRY(vxc_check_features(ctx, "in", in, route, VXC_INPUT_SIDE, &problem->weights));
    VXC_TRY(vxc_check_features(ctx, "out", out, route, VXC_OUTPUT_SIDE, &problem->weights));
    VXC_TRY(vxc_check_apart("out", out, "in", in, false));
    VXC_TRY(vxc_check_apart("out", out, "weights", &problem->plain.values, false));
    VXC_TRY(read_epilogue(ctx, epilogue, route, out, problem));
    problem->in = *in;
    return vxc_run_layer(ctx, route, problem);
}

/* With no `by_map`, each row of `set` reads itself. */
static vxc_status forward(vxc_context *ctx, bool by_map, vxc_kmap *map, const vxc_coords *set,
                          const vxc_tensor *in, const vxc_tensor *weights, const vxc_conv_options *options,
                          const vxc_epilogue *epilogue, const vxc_tensor *out) {
    vxc_route route;
    vxc_conv_problem problem = {0};
    VXC_TRY(by_map ? vxc_route_by_map(ctx, map, &route) : vxc_route_by_row(ctx, set, in, &route));
    VXC_TRY(vxc_describe_weights(ctx, weights, vxc_route_volume(&route), options, &problem.weights));
    problem.plain.values = *weights;
    return convolve(ctx, &route, in, epilogue, out, &problem);
}

vxc_status vxc_conv_forward(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in, const vxc_tensor *weights,
                            const vxc_conv_options *options, const vxc_epilogue *epilogue,
                            const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, true, map, NULL, in, weights, options, epilogue, out));
}

vxc_status vxc_linear_forward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                              const vxc_tensor *weights, const vxc_conv_options *options,
                              const vxc_epilogue *epilogue, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, false, NULL, set, in, weights, options, epilogue, out));
}

static vxc_status fill_filter(vxc_context *ctx, const vxc_tensor *weights, int64_t volume,
                              const vxc_conv_options *options, vxc_filter *filter) {
    VXC_TRY(vxc_describe_weights(ctx, weights, volume, options, &filter->weights));
    if (vxc_is_empty(weights)) return VXC_OK;
    vxc_layout layout = {0};
    vxc_reserve_weights(ctx, &filter->weights, &layout);
    VXC_TRY(vxc_allocate(ctx, &layout, &filter->memory));
    return vxc_pack_weights(ctx, &(vxc_plain_weights){.values = *weights}, &filter->weights);
}

static vxc_status create_filter(vxc_context *ctx, const vxc_tensor *weights, int64_t volume,
                                const vxc_conv_options *options, vxc_filter **out) {
    VXC_REQUIRE_ARG(out);
    VXC_REQUIRE(volume >= 1 && volume <= VXC_MAX_VOLUME, "volume is %" PRId64 ", not 1 to %d", volume,
                VXC_MAX_VOLUME);
    vxc_filter *filter = calloc(1, sizeof *filter);
    VXC_REQUIRE_HOST_MEMORY(filter);
    filter->origin = vxc_origin_here(vxc_context_retain(ctx));
    vxc_status status = fill_filter(ctx, weights, volume, options, filter);
    if (status == VXC_OK)
        *out = filter;
    else
        vxc_filter_release(filter);
    return status;
}

vxc_status vxc_filter_create(vxc_context *ctx, const vxc_tensor *weights, int64_t volume,
                             const vxc_conv_options *options, vxc_filter **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(ctx, ctx, create_filter(ctx, weights, volume, options, out));
}

void vxc_filter_release(vxc_filter *filter) {
    if (!filter) return;
    vxc_context *ctx = filter->origin.ctx;
    vxc_enter_quietly(ctx);
    vxc_free_blocks(ctx, &filter->memory);
    free(filter);
    vxc_context_release(ctx);
    vxc_leave(ctx, __func__, VXC_OK);
}

vxc_conv_path vxc_filter_path(const vxc_filter *filter) {
    return filter ? filter->weights.path : VXC_PATH_EXPLICIT;
}

static vxc_status apply(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in, const vxc_filter *filter,
                        const vxc_epilogue *epilogue, const vxc_tensor *out) {
    vxc_route route;
    VXC_TRY(vxc_route_by_map(ctx, map, &route));
    VXC_REQUIRE_ARG(filter);
    VXC_TRY(vxc_check_origin(ctx, "filter", filter->origin));
    VXC_REQUIRE(filter->weights.volume == vxc_kmap_volume(map),
                "filter has %" PRId64 " offsets, but map has %" PRId64, filter->weights.volume,
                vxc_kmap_volume(map));
    vxc_conv_problem problem = {.weights = filter->weights};
    return convolve(ctx, &route, in, epilogue, out, &problem);
}

vxc_status vxc_filter_apply(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in, const vxc_filter *filter,
                            const vxc_epilogue *epilogue, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, apply(ctx, map, in, filter, epilogue, out));
}

static vxc_status apply_by_row(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                               const vxc_filter *filter, const vxc_epilogue *epilogue,
                               const vxc_tensor *out) {
    vxc_route route;
    vxc_conv_problem problem = {.weights = filter->weights};
    VXC_TRY(vxc_route_by_row(ctx, set, in, &route));
    return convolve(ctx, &route, in, epilogue, out, &problem);
}

vxc_status vxc_private_apply_by_row(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                    const vxc_filter *filter, const vxc_epilogue *epilogue,
                                    const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, apply_by_row(ctx, set, in, filter, epilogue, out));
}
