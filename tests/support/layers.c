#include "support/layers.h"

static matrix as_operand(matrix m, const layer_spec *spec) {
    return fx.variant.tf32 && !spec->unrounded ? rounded_to_tf32(m) : rounded(m, fx.variant.dtype);
}

static const vxc_tensor *make_vector(const layer_spec *spec, matrix *host) {
    vxc_dtype dtype = spec->vector_type ? *spec->vector_type : fx.variant.dtype;
    *host = rounded(random_matrix(1, spec->cout), dtype);
    return input_with(*host, dtype, 1, spec->vectors);
}

static void make_epilogue(layer *conv) {
    const layer_spec *spec = &conv->spec;
    conv->epilogue.relu = spec->parts & WITH_RELU;
    if (spec->parts & WITH_SCALE) conv->epilogue.scale = make_vector(spec, &conv->host.scale);
    if (spec->parts & WITH_BIAS) conv->epilogue.bias = make_vector(spec, &conv->host.bias);
    if (!(spec->parts & WITH_RESIDUAL)) return;
    matrix residual = rounded(random_matrix(conv->map.out.expected.rows.rows, spec->cout), fx.variant.dtype);
    conv->host.residual = residual;
    if (spec->in_place) store(conv->out, residual);
    conv->epilogue.residual =
        spec->in_place ? conv->out : input_with(residual, fx.variant.dtype, conv->out->rows, spec->residual);
}

static void note_layer(twin_map map, const layer_spec *spec) {
    note(NOTE_LAYER,
         "%s, %" PRId64 " -> %" PRId64 " channels, %" PRId64
         " output rows%s, epilogue%s%s%s%s%s; padding+shift: "
         "in %d+%d, weights %d+%d, out %d+%d, residual %d+%d, vectors +%d",
         fx.variant.name, spec->cin, spec->cout, map.out.expected.rows.rows,
         fx.at_capacity ? " at capacity" : "", spec->parts & WITH_SCALE ? " scale" : "",
         spec->parts & WITH_BIAS ? " bias" : "",
         spec->parts & WITH_RESIDUAL ? (spec->in_place ? " in-place" : " residual") : "",
         spec->parts & WITH_RELU ? " relu" : "", spec->parts ? "" : " none", spec->in.padding, spec->in.shift,
         spec->weights.padding, spec->weights.shift, spec->out.padding, spec->out.shift,
         spec->residual.padding, spec->residual.shift, spec->vectors.shift);
}

layer make_layer(twin_map map, layer_spec spec) {
    note_layer(map, &spec);
    if (spec.sample == 0) spec.sample = 1;
    vxc_dtype dtype = fx.variant.dtype;
    layer conv = {.map = map, .spec = spec, .options = variant_options(), .epilogue = VXC_EPILOGUE_INIT};
    conv.host.in = as_operand(
        spec.features ? *spec.features : random_matrix(map.in.expected.rows.rows, spec.cin), &spec);
    conv.host.weights = as_operand(random_matrix(vxc_kmap_volume(map.handle) * spec.cin, spec.cout), &spec);
    conv.in = input_with(conv.host.in, dtype, tensor_rows(map.in), spec.in);
    conv.weights = input_with(conv.host.weights, dtype, conv.host.weights.rows, spec.weights);
    conv.out = output_with(tensor_rows(map.out), spec.cout, dtype, spec.out);
    make_epilogue(&conv);
    return conv;
}

vxc_status run_layer(const layer *conv) {
    return vxc_conv_forward(fx.ctx, conv->map.handle, conv->in, conv->weights, &conv->options,
                            conv->spec.parts ? &conv->epilogue : NULL, conv->out);
}

matrix expected_output(const layer *conv) {
    const twin_map *map = &conv->map;
    int parts = conv->spec.parts;
    matrix rows = every_nth_row(map->out.expected.rows, conv->spec.sample);
    matrix out = oracle_conv(oracle_kmap(map->in.expected, rows, &map->shape, map->transposed), conv->host.in,
                             conv->host.weights);
    for (int64_t r = 0; r < out.rows; r++) {
        for (int64_t c = 0; c < out.cols; c++) {
            double *value = row_of(out, r) + c;
            if (parts & WITH_SCALE) *value *= conv->host.scale.values[c];
            if (parts & WITH_BIAS) *value += conv->host.bias.values[c];
            if (parts & WITH_RESIDUAL) *value += row_of(conv->host.residual, r * conv->spec.sample)[c];
            if ((parts & WITH_RELU) && *value < 0) *value = 0;
        }
    }
    return out;
}

matrix assert_layer(const layer *conv) {
    note_layer(conv->map, &conv->spec);
    matrix got = fetch_rows(conv->out, conv->map.out.expected.rows.rows, conv->spec.sample);
    assert_close(conv->spec.sample > 1 ? text("output (1 row in %" PRId64 ")", conv->spec.sample) : "output",
                 got, expected_output(conv), tolerance_of(fx.variant.dtype, fx.variant.tf32));
    return got;
}

void check_layer(twin_map map, layer_spec spec) {
    size_t mark = scope_mark();
    layer conv = make_layer(map, spec);
    OK(run_layer(&conv));
    assert_layer(&conv);
    unwind(mark);
}

matrix convolve(twin_map map, matrix in, matrix weights, const vxc_epilogue *epilogue) {
    note(NOTE_LAYER, "%s, %" PRId64 " -> %" PRId64 " channels", fx.variant.name, in.cols, weights.cols);
    vxc_dtype dtype = fx.variant.dtype;
    vxc_conv_options options = variant_options();
    const vxc_tensor *out = output(tensor_rows(map.out), weights.cols, dtype);
    OK(vxc_conv_forward(fx.ctx, map.handle, input_with(in, dtype, tensor_rows(map.in), PACKED),
                        input(weights, dtype), &options, epilogue, out));
    return fetch_rows(out, map.out.expected.rows.rows, 1);
}

void assert_line_still_sums(void) {
    size_t mark = scope_mark();
    assert_equal("line", convolve(make_cube_map(LINE), LINE_FEATURES, filled(27, 1, 1), NULL), LINE_SUMS);
    unwind(mark);
}
