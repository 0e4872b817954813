/* Convolutions of rows that repeat coordinates: the layer of their first copies, with each row's own centre.
 */
#include "coords/rowmap/rowmap.h"
#include "kernels/common/copy_loops.h"
#include "kernels/rowwise/spread_loops.h"
#include "ops/layer.h"
#include "ops/layer_backward.h"

typedef struct repeated_layer {
    vxc_kmap *map;
    vxc_rowmap *rows[2]; /* by vxc_side */
    const vxc_tensor *in, *weights;
    const vxc_conv_options *options;

    vxc_route route;
    vxc_packed_weights described;
    int64_t centre;                   /* the offset at which each row reads itself, or -1 */
    vxc_tensor firsts, outer_weights; /* for the layer on the sets; the centre's weights are 0 */
} repeated_layer;

static vxc_coords *set_on(const repeated_layer *layer, vxc_side side) {
    return side == VXC_INPUT_SIDE ? layer->map->in : layer->map->out;
}

static int64_t centre_of(const vxc_recipe *recipe) {
    for (int32_t j = 0; j < recipe->window.volume; j++) {
        vxc_point p = {{0}};
        bool is_zero = vxc_add_offset(&recipe->window, recipe->list, j, NULL, &p);
        for (int a = 1; a < VXC_POINT_WIDTH; a++) is_zero = is_zero && !p.v[a];
        if (is_zero) return j;
    }
    return -1;
}

static vxc_tensor centre_rows(const repeated_layer *layer, const vxc_tensor *weights) {
    int64_t rows = layer->described.in_channels;
    if (vxc_is_empty(weights))
        return (vxc_tensor){NULL, rows, weights->channels, weights->stride, weights->dtype};
    return vxc_row_range(*weights, layer->centre * rows, rows);
}

static vxc_status check_features(vxc_context *ctx, const repeated_layer *layer, vxc_side side,
                                 const char *name, const vxc_tensor *features) {
    const vxc_rowmap *rows = layer->rows[side];
    vxc_route plain = {.rows = rows ? rows->from.rows : 0};
    return vxc_check_features(ctx, name, features, rows ? &plain : &layer->route, side, &layer->described);
}

static vxc_status check_layer(vxc_context *ctx, repeated_layer *layer) {
    static const char *const names[] = {"in_rows", "out_rows"};
    VXC_TRY(vxc_route_by_map(ctx, layer->map, &layer->route));
    for (vxc_side side = VXC_INPUT_SIDE; side <= VXC_OUTPUT_SIDE; side++) {
        const vxc_rowmap *rows = layer->rows[side];
        if (!rows) continue;
        VXC_TRY(vxc_blame(names[side], vxc_check_rowmap(ctx, rows)));
        VXC_REQUIRE(rows->to.set == set_on(layer, side),
                    "%s leads to another set than the map has on its side", names[side]);
        VXC_REQUIRE(!rows->corner_bits && !rows->from.set,
                    "%s must be a map of plain rows, such as vxc_coords_unique() gives", names[side]);
    }
    VXC_TRY(vxc_describe_weights(ctx, layer->weights, vxc_kmap_volume(layer->map), layer->options,
                                 &layer->described));
    bool keeps_rows =
        layer->rows[VXC_INPUT_SIDE] && layer->rows[VXC_INPUT_SIDE] == layer->rows[VXC_OUTPUT_SIDE];
    layer->centre = keeps_rows ? centre_of(layer->map->recipe) : -1;
    return check_features(ctx, layer, VXC_INPUT_SIDE, "in", layer->in);
}

static vxc_status scratch_like(vxc_context *ctx, const vxc_tensor *like, int64_t rows, vxc_tensor *out) {
    vxc_layout layout = {0};
    vxc_layout_tensor(&layout, out, rows, like->channels, like->dtype);
    return vxc_is_empty(out) ? VXC_OK : vxc_scratch(ctx, &layout);
}

/* `features`, or if the side has repeated rows, room for them on its set. */
static vxc_status on_set(vxc_context *ctx, const repeated_layer *layer, vxc_side side,
                         const vxc_tensor *features, vxc_tensor *out) {
    const vxc_coords_info *info = &set_on(layer, side)->info;
    *out = *features;
    return layer->rows[side]
               ? scratch_like(ctx, features, info->count < 0 ? info->capacity : info->count, out)
               : VXC_OK;
}

static vxc_status prepare(vxc_context *ctx, repeated_layer *layer) {
    vxc_rowmap *in_rows = layer->rows[VXC_INPUT_SIDE];
    VXC_TRY(on_set(ctx, layer, VXC_INPUT_SIDE, layer->in, &layer->firsts));
    if (in_rows) VXC_TRY(vxc_reduce(ctx, in_rows, VXC_REDUCE_FIRST, layer->in, &layer->firsts));
    layer->outer_weights = *layer->weights;
    if (layer->centre < 0 || vxc_is_empty(layer->weights) || !layer->in->rows) return VXC_OK;
    VXC_TRY(scratch_like(ctx, layer->weights, layer->weights->rows, &layer->outer_weights));
    VXC_TRY(
        vxc_copy_rows(ctx, layer->weights, NULL, vxc_exactly(layer->weights->rows), &layer->outer_weights));
    vxc_epilogue_args zeros = {.out = centre_rows(layer, &layer->outer_weights)};
    return vxc_run_epilogue(ctx, &(vxc_tensor){0}, vxc_exactly(zeros.out.rows), &zeros);
}

static vxc_status forward(vxc_context *ctx, repeated_layer *layer, const vxc_tensor *bias,
                          const vxc_tensor *out) {
    VXC_TRY(check_layer(ctx, layer));
    VXC_TRY(check_features(ctx, layer, VXC_OUTPUT_SIDE, "out", out));
    if (bias) VXC_TRY(vxc_check_tensor(ctx, "bias", bias, VXC_FLOAT_TYPES, 1, out->channels));
    VXC_TRY(vxc_check_apart("out", out, "in", layer->in, false));
    VXC_TRY(vxc_check_apart("out", out, "weights", layer->weights, false));
    VXC_TRY(vxc_check_apart("out", out, "bias", bias, false));

    vxc_tensor sums;
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    epilogue.bias = layer->centre < 0 ? bias : NULL;
    VXC_TRY(prepare(ctx, layer));
    VXC_TRY(on_set(ctx, layer, VXC_OUTPUT_SIDE, out, &sums));
    VXC_TRY(vxc_conv_forward(ctx, layer->map, &layer->firsts, &layer->outer_weights, layer->options,
                             &epilogue, &sums));
    if (layer->rows[VXC_OUTPUT_SIDE]) VXC_TRY(vxc_gather(ctx, layer->rows[VXC_OUTPUT_SIDE], &sums, out));
    if (layer->centre < 0) return VXC_OK;
    vxc_tensor centre = centre_rows(layer, layer->weights);
    epilogue.bias = bias;
    epilogue.residual = out;
    return vxc_linear_forward(ctx, NULL, layer->in, &centre, layer->options, &epilogue, out);
}

vxc_status vxc_conv_forward_repeated(vxc_context *ctx, vxc_kmap *map, vxc_rowmap *in_rows,
                                     vxc_rowmap *out_rows, const vxc_tensor *in, const vxc_tensor *weights,
                                     const vxc_conv_options *options, const vxc_tensor *bias,
                                     const vxc_tensor *out) {
    repeated_layer layer = {
        .map = map, .rows = {in_rows, out_rows}, .in = in, .weights = weights, .options = options};
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, &layer, bias, out));
}

/* The first item of each row takes that row's value, and any other item keeps its own. */
static vxc_status replace_firsts(vxc_context *ctx, vxc_rowmap *rows, const vxc_tensor *of_rows,
                                 const vxc_tensor *of_items, const vxc_tensor *out) {
    if (vxc_is_empty(out)) return VXC_OK;
    if (!vxc_extent_rows(rows->to).bound)
        return vxc_copy_rows(ctx, of_items, NULL, vxc_exactly(out->rows), out);
    vxc_spread_args args = {.reduction = VXC_REDUCE_FIRST,
                            .targets = rows->targets,
                            .grad_out = *of_rows,
                            .grad_in = *out,
                            .otherwise = *of_items};
    VXC_TRY(vxc_rowmap_segments(ctx, rows, &args.segments));
    return vxc_spread(ctx, &args, vxc_item_count(out->rows, out->channels), out->dtype);
}

/* The gradients of the layer on the sets. That of its input goes to the first copies. `own` is NULL, or each
 * input row's gradient through the centre. It joins the sums before they are rounded, since the rounded sums
 * of `grad_out` have cost their terms one rounding already. */
static vxc_status outer_gradients(vxc_context *ctx, repeated_layer *layer, const vxc_tensor *grad_out,
                                  const vxc_tensor *own, vxc_conv_gradients wanted) {
    vxc_rowmap *in_rows = layer->rows[VXC_INPUT_SIDE], *out_rows = layer->rows[VXC_OUTPUT_SIDE];
    const vxc_tensor *grad_in = wanted.in;
    vxc_tensor of_sums, of_firsts, own_firsts;
    VXC_TRY(prepare(ctx, layer));
    VXC_TRY(on_set(ctx, layer, VXC_OUTPUT_SIDE, grad_out, &of_sums));
    if (out_rows) VXC_TRY(vxc_reduce(ctx, out_rows, VXC_REDUCE_SUM, grad_out, &of_sums));
    if (grad_in) {
        VXC_TRY(on_set(ctx, layer, VXC_INPUT_SIDE, grad_in, &of_firsts));
        wanted.in = &of_firsts;
    }
    if (own) {
        VXC_TRY(on_set(ctx, layer, VXC_INPUT_SIDE, own, &own_firsts));
        VXC_TRY(vxc_reduce(ctx, in_rows, VXC_REDUCE_FIRST, own, &own_firsts));
    }
    VXC_TRY(vxc_layer_backward(ctx, layer->map, &layer->firsts, &layer->outer_weights, layer->options,
                               &of_sums, &wanted, own ? &own_firsts : NULL));
    if (!grad_in || !in_rows) return VXC_OK;
    return own ? replace_firsts(ctx, in_rows, &of_firsts, own, grad_in)
               : vxc_reduce_backward(ctx, in_rows, VXC_REDUCE_FIRST, NULL, &of_firsts, grad_in);
}

static vxc_status backward(vxc_context *ctx, repeated_layer *layer, const vxc_tensor *grad_out,
                           const vxc_conv_gradients *gradients) {
    vxc_conv_gradients wanted = VXC_CONV_GRADIENTS_INIT;
    VXC_TRY(check_layer(ctx, layer));
    VXC_REQUIRE_ARG(gradients);
    VXC_TRY(vxc_read_struct("gradients", gradients, &wanted));
    VXC_TRY(check_features(ctx, layer, VXC_OUTPUT_SIDE, "grad_out", grad_out));
    if (wanted.in) VXC_TRY(check_features(ctx, layer, VXC_INPUT_SIDE, "gradients->in", wanted.in));
    VXC_TRY(vxc_check_gradients(ctx, &wanted, layer->in, layer->weights, grad_out));
    if (layer->centre < 0) return outer_gradients(ctx, layer, grad_out, NULL, wanted);

    vxc_tensor own, of_centre, centre = centre_rows(layer, layer->weights);
    if (wanted.in) {
        VXC_TRY(scratch_like(ctx, wanted.in, wanted.in->rows, &own));
        VXC_TRY(vxc_linear_backward(ctx, NULL, layer->in, &centre, layer->options, grad_out,
                                    &(vxc_conv_gradients){sizeof wanted, &own, NULL, NULL}));
    }
    VXC_TRY(outer_gradients(ctx, layer, grad_out, wanted.in ? &own : NULL,
                            (vxc_conv_gradients){sizeof wanted, wanted.in, wanted.weights, NULL}));
    wanted.in = NULL;
    if (wanted.weights) {
        of_centre = centre_rows(layer, wanted.weights);
        wanted.weights = &of_centre;
    }
    return vxc_linear_backward(ctx, NULL, layer->in, &centre, layer->options, grad_out, &wanted);
}

vxc_status vxc_conv_backward_repeated(vxc_context *ctx, vxc_kmap *map, vxc_rowmap *in_rows,
                                      vxc_rowmap *out_rows, const vxc_tensor *in, const vxc_tensor *weights,
                                      const vxc_conv_options *options, const vxc_tensor *grad_out,
                                      const vxc_conv_gradients *gradients) {
    repeated_layer layer = {
        .map = map, .rows = {in_rows, out_rows}, .in = in, .weights = weights, .options = options};
    VXC_RETURN_CALL(ctx, ctx, backward(ctx, &layer, grad_out, gradients));
}
