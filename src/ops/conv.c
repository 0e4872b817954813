/* Forward convolution, from plain weights or from a filter. */
#include "kernels/conv.h"

#include <stdlib.h>

#include "coords/kmap.h"

struct vxc_filter {
    vxc_origin origin;
    vxc_packed_weights weights;
    vxc_block *memory;
};

/* Fills all of *out but the packed data. */
static vxc_status describe_weights(vxc_context *ctx, const vxc_tensor *weights, int64_t volume,
                                   const vxc_conv_options *given, vxc_packed_weights *out) {
    vxc_conv_options options = VXC_CONV_OPTIONS_INIT;
    VXC_TRY(vxc_read_struct("options", given, &options));
    VXC_TRY(vxc_check_tensor(ctx, "weights", weights, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_REQUIRE(weights->rows % volume == 0,
                "weights has %" PRId64 " rows, not a multiple of the %" PRId64 " offsets", weights->rows,
                volume);
    VXC_ENSURE(weights->rows <= VXC_MAX_ROWS && weights->channels <= VXC_MAX_ROWS, VXC_ERR_RANGE,
               "weights has more than VXC_MAX_ROWS rows or channels");
    *out = (vxc_packed_weights){.dtype = weights->dtype,
                                .volume = volume,
                                .in_channels = weights->rows / volume,
                                .out_channels = weights->channels};
    return vxc_choose_path(ctx, &options, out);
}

static vxc_status read_channel_term(vxc_context *ctx, const char *name, const vxc_tensor *term,
                                    const vxc_tensor *out, vxc_tensor *ours) {
    if (!term) return VXC_OK;
    VXC_TRY(vxc_check_tensor(ctx, name, term, VXC_FLOAT_TYPES, 1, out->channels));
    *ours = *term;
    return vxc_check_apart("out", out, name, term, false);
}

static vxc_status read_epilogue(vxc_context *ctx, const vxc_epilogue *given, const vxc_coords *out_set,
                                const vxc_tensor *out, vxc_finish *finish) {
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    VXC_TRY(vxc_read_struct("epilogue", given, &epilogue));
    *finish = (vxc_finish){.out = *out, .relu = epilogue.relu != 0};
    VXC_TRY(read_channel_term(ctx, "epilogue->scale", epilogue.scale, out, &finish->scale));
    VXC_TRY(read_channel_term(ctx, "epilogue->bias", epilogue.bias, out, &finish->bias));
    if (!epilogue.residual) return VXC_OK;
    const char *name = "epilogue->residual";
    VXC_TRY(vxc_check_like(ctx, name, epilogue.residual, "out", out, VXC_ANY, out->channels));
    VXC_TRY(vxc_check_set_rows(name, epilogue.residual, out_set));
    finish->residual = *epilogue.residual;
    return vxc_check_apart("out", out, name, epilogue.residual, true);
}

static vxc_status check_features(vxc_context *ctx, const vxc_kmap *map, const vxc_packed_weights *weights,
                                 const vxc_tensor *in, const vxc_tensor *out) {
    VXC_TRY(vxc_check_tensor(ctx, "in", in, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_REQUIRE(in->dtype == weights->dtype, "in has type %s, but the weights have type %s",
                vxc_dtype_name(in->dtype), vxc_dtype_name(weights->dtype));
    VXC_REQUIRE(in->channels == weights->in_channels,
                "in has %" PRId64 " channels, but the weights have %" PRId64 " for each of the map's %" PRId64
                " offsets",
                in->channels, weights->in_channels, weights->volume);
    VXC_TRY(vxc_check_like(ctx, "out", out, "in", in, VXC_ANY, weights->out_channels));
    VXC_TRY(vxc_check_set_rows("in", in, map->in));
    VXC_TRY(vxc_check_set_rows("out", out, map->out));
    return vxc_check_apart("out", out, "in", in, false);
}

/* `product` comes with its weights. */
static vxc_status convolve(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in,
                           const vxc_epilogue *epilogue, const vxc_tensor *out, vxc_product *product) {
    VXC_TRY(check_features(ctx, map, &product->weights, in, out));
    VXC_TRY(vxc_check_apart("out", out, "weights", product->plain_weights, false));
    VXC_TRY(read_epilogue(ctx, epilogue, map->out, out, &product->finish));
    if (!map->out->bound || !out->channels) return VXC_OK;
    if (!map->in->bound || !in->channels)
        return vxc_finish_rows(ctx, &(vxc_tensor){0}, vxc_set_rows(map->out), &product->finish);

    if (vxc_on_gpu(ctx) && product->weights.path == VXC_PATH_EXPLICIT) {
        VXC_TRY(vxc_kmap_fetch_starts(ctx, map));
        if (!map->out->bound) return VXC_OK;
        product->pairs = map->pairs;
        product->host_starts = map->host_starts;
    }
    product->schedule = map->schedule;
    product->schedule.out = vxc_set_rows(map->out);
    product->in = *in;
    product->in_rows = vxc_set_rows(map->in);
    return vxc_run_product(ctx, product);
}

static vxc_status forward(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in, const vxc_tensor *weights,
                          const vxc_conv_options *options, const vxc_epilogue *epilogue,
                          const vxc_tensor *out) {
    vxc_product product = {.plain_weights = weights};
    VXC_TRY(vxc_check_kmap(ctx, map));
    VXC_TRY(describe_weights(ctx, weights, vxc_kmap_volume(map), options, &product.weights));
    return convolve(ctx, map, in, epilogue, out, &product);
}

vxc_status vxc_conv_forward(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in, const vxc_tensor *weights,
                            const vxc_conv_options *options, const vxc_epilogue *epilogue,
                            const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, map, in, weights, options, epilogue, out));
}

static vxc_status fill_filter(vxc_context *ctx, const vxc_tensor *weights, int64_t volume,
                              const vxc_conv_options *options, vxc_filter *filter) {
    VXC_TRY(describe_weights(ctx, weights, volume, options, &filter->weights));
    if (vxc_is_empty(weights)) return VXC_OK;
    vxc_layout layout = {0};
    vxc_reserve_weights(ctx, &filter->weights, &layout);
    VXC_TRY(vxc_allocate(ctx, &layout, &filter->memory));
    return vxc_pack_weights(ctx, weights, &filter->weights);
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
    VXC_TRY(vxc_check_kmap(ctx, map));
    VXC_REQUIRE_ARG(filter);
    VXC_TRY(vxc_check_origin(ctx, "filter", filter->origin));
    VXC_REQUIRE(filter->weights.volume == vxc_kmap_volume(map),
                "filter has %" PRId64 " offsets, but map has %" PRId64, filter->weights.volume,
                vxc_kmap_volume(map));
    vxc_product product = {.weights = filter->weights};
    return convolve(ctx, map, in, epilogue, out, &product);
}

vxc_status vxc_filter_apply(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in, const vxc_filter *filter,
                            const vxc_epilogue *epilogue, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, apply(ctx, map, in, filter, epilogue, out));
}
