#include "support/backprop.h"

const char *const layer_tensor_names[LAYER_TENSORS] = {
    "in", "weights", "bias", "grad_out", "out", "gradient of in", "gradient of weights", "gradient of bias"};

static void note_backprop(const backprop *net) {
    const char *places = "";
    for (int i = 0; i < LAYER_TENSORS; i++) {
        layout place = net->spec.places[i];
        if (place.padding || place.shift)
            places = text("%s; %s padded %d, shifted %d", places, layer_tensor_names[i], place.padding,
                          place.shift);
    }
    note(NOTE_LAYER,
         "%s in %s, %" PRId64 " -> %" PRId64 " channels, %" PRId64 " groups, %" PRId64 " -> %" PRId64
         " rows%s, wanted 0x%x, parameter gradients in %s%s",
         net->map.handle ? "convolution" : "linear", fx.variant.name, net->spec.cin, net->spec.cout,
         net->options.groups, net->map.in.expected.rows.rows, net->map.out.expected.rows.rows,
         fx.at_capacity ? " at capacity" : "", (unsigned)net->spec.wanted,
         dtype_name(net->spec.parameter_type ? *net->spec.parameter_type : fx.variant.dtype), places);
}

void set_values(backprop *net, int which, matrix values) {
    net->host[which] = fx.variant.tf32 ? rounded_to_tf32(values) : rounded(values, fx.variant.dtype);
    store(net->tensors[which], values);
}

static int64_t room_for(twin_set set) { return set.handle ? tensor_rows(set) : set.expected.rows.rows; }

/* The input that has the shape of each tensor. */
static const int shaped_like[LAYER_TENSORS] = {IN, WEIGHTS, BIAS, GRAD_OUT, GRAD_OUT, IN, WEIGHTS, BIAS};

backprop make_backprop(twin_map map, backprop_spec spec) {
    backprop net = {.map = map, .spec = spec, .options = variant_options()};
    if (spec.groups) net.options.groups = spec.groups;
    note_backprop(&net);
    int64_t weight_rows = (map.handle ? vxc_kmap_volume(map.handle) : 1) * spec.cin / net.options.groups;
    const int64_t live[OUT] = {map.in.expected.rows.rows, weight_rows, 1, map.out.expected.rows.rows};
    const int64_t room[OUT] = {room_for(map.in), weight_rows, 1, room_for(map.out)};
    for (int i = 0; i < LAYER_TENSORS; i++) {
        int like = shaped_like[i];
        int64_t channels = like == IN ? spec.cin : spec.cout;
        vxc_dtype dtype = i >= GRAD_WEIGHTS && spec.parameter_type ? *spec.parameter_type : fx.variant.dtype;
        if (i >= OUT) {
            if (!spec.wanted || (spec.wanted & 1 << i))
                net.tensors[i] = output_with(room[like], channels, dtype, spec.places[i]);
            continue;
        }
        matrix values = random_matrix(live[i], channels);
        for (int64_t k = 0; i == IN && spec.sparse && k < values.rows * channels; k++)
            if (random_int(0, 23)) values.values[k] = 0;
        net.tensors[i] = input_with(zeros(0, channels), dtype, room[i], spec.places[i]);
        set_values(&net, i, values);
    }
    return net;
}

vxc_status run_forward(const backprop *net) {
    const vxc_tensor *const *t = net->tensors;
    vxc_epilogue epilogue = {sizeof epilogue, NULL, t[BIAS], NULL, 0, 0};
    if (net->map.handle)
        return vxc_conv_forward(fx.ctx, net->map.handle, t[IN], t[WEIGHTS], &net->options, &epilogue, t[OUT]);
    return vxc_linear_forward(fx.ctx, net->map.in.handle, t[IN], t[WEIGHTS], &net->options, &epilogue,
                              t[OUT]);
}

vxc_status run_backward(const backprop *net) {
    const vxc_tensor *const *t = net->tensors;
    vxc_conv_gradients to = {sizeof to, t[GRAD_IN], t[GRAD_WEIGHTS], t[GRAD_BIAS]};
    if (net->map.handle)
        return vxc_conv_backward(fx.ctx, net->map.handle, t[IN], t[WEIGHTS], &net->options, t[GRAD_OUT], &to);
    return vxc_linear_backward(fx.ctx, net->map.in.handle, t[IN], t[WEIGHTS], &net->options, t[GRAD_OUT],
                               &to);
}

static void add_scaled(double *restrict to, double factor, const double *restrict from, int64_t count) {
    for (int64_t i = 0; factor != 0 && i < count; i++) to[i] += factor * from[i];
}

/* Adds all that follows from output row u reading input row v at offset j. */
static void add_pair(const backprop *net, const matrix *sums, int64_t u, int64_t v, int64_t j) {
    int64_t group_in = net->spec.cin / net->options.groups, group_out = net->spec.cout / net->options.groups;
    for (int64_t c = 0, first = 0, within = 0; c < net->spec.cin; c++) {
        int64_t row = j * group_in + within;
        const double *w = row_of(net->host[WEIGHTS], row) + first,
                     *g = row_of(net->host[GRAD_OUT], u) + first;
        double x = row_of(net->host[IN], v)[c], back = 0;
        if (net->tensors[OUT]) add_scaled(row_of(sums[OUT], u) + first, x, w, group_out);
        add_scaled(row_of(sums[GRAD_WEIGHTS], row) + first, x, g, group_out);
        for (int64_t k = 0; net->tensors[GRAD_IN] && k < group_out; k++) back += w[k] * g[k];
        row_of(sums[GRAD_IN], v)[c] += back;
        if (++within < group_in) continue;
        within = 0;
        first += group_out;
    }
}

/* A gradient in a wider type than the features' must be as good as the sums, which are fp32 or fp64. */
static double tolerance_for(const vxc_tensor *tensor) {
    vxc_dtype summed_in = fx.variant.dtype == VXC_F64 ? VXC_F64 : VXC_F32;
    return fmax(tolerance_of(tensor->dtype, false), tolerance_of(summed_in, fx.variant.tf32));
}

void assert_backprop(const backprop *net) {
    note_backprop(net);
    const twin_map *map = &net->map;
    matrix sums[LAYER_TENSORS], sources = {0, 1, NULL};
    for (int i = OUT; i < LAYER_TENSORS; i++)
        sums[i] = zeros(net->host[shaped_like[i]].rows, net->host[shaped_like[i]].cols);
    if (map->handle)
        sources = oracle_kmap(map->in.expected, map->out.expected.rows, &map->shape, map->transposed);
    for (int64_t u = 0; u < sums[OUT].rows; u++) {
        add_scaled(row_of(sums[OUT], u), 1, net->host[BIAS].values, net->spec.cout);
        add_scaled(sums[GRAD_BIAS].values, 1, row_of(net->host[GRAD_OUT], u), net->spec.cout);
        for (int64_t j = 0; j < sources.cols; j++) {
            int64_t v = map->handle ? (int64_t)row_of(sources, u)[j] : u;
            if (v >= 0) add_pair(net, sums, u, v, j);
        }
    }
    for (int i = OUT; i < LAYER_TENSORS; i++)
        if (net->tensors[i])
            assert_close(layer_tensor_names[i], fetch_rows(net->tensors[i], sums[i].rows, 1), sums[i],
                         tolerance_for(net->tensors[i]));
}

void check_backprop(twin_map map, backprop_spec spec) {
    size_t mark = scope_mark();
    backprop net = make_backprop(map, spec);
    if (net.tensors[OUT]) OK(run_forward(&net));
    OK(run_backward(&net));
    assert_backprop(&net);
    unwind(mark);
}

void sum_over_pairs(matrix sources, const matrix *host, const matrix *sums) {
    const int64_t cin = host[IN].cols, cout = host[GRAD_OUT].cols;
    for (int64_t i = 0; i < sources.rows * sources.cols; i++) {
        int64_t u = i / sources.cols, j = i % sources.cols, v = (int64_t)sources.values[i];
        for (int64_t c = 0; v >= 0 && c < cin; c++)
            for (int64_t k = 0; k < cout; k++) {
                double x = row_of(host[IN], v)[c], w = row_of(host[WEIGHTS], j * cin + c)[k],
                       g = row_of(host[GRAD_OUT], u)[k];
                row_of(sums[OUT], u)[k] += x * w;
                row_of(sums[GRAD_IN], v)[c] += g * w;
                row_of(sums[GRAD_WEIGHTS], j * cin + c)[k] += x * g;
            }
    }
}
