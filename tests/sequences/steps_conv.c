/* Convolutions, linear layers and filters, on every path and in every type. */
#include "sequences/steps.h"

/* Of the oracle's multiplications in a call: usually, and at times, so that wide layers have their turn. */
enum { USUAL_WORK = 300000, MOST_WORK = 6000000, MOST_WEIGHTS = 120000, MOST_FEATURES = 70000 };

typedef struct layer_weights {
    live base; /* of a filter */
    vxc_conv_options options;
    vxc_conv_path path; /* that the options lead to */
    vxc_dtype dtype;
    bool tf32;
    int64_t volume, cin;
    matrix values;
} layer_weights;

/* A layer's rows: those of a map, or for a linear layer none. */
typedef struct layer_route {
    const live_kmap *map;
    extent in, out;
    matrix sources;
    const live_rowmap *repeats[2]; /* of the input and of the output; each may be NULL */
} layer_route;

static bool path_takes(vxc_conv_path path, const layer_weights *w) {
    bool narrow = w->dtype == VXC_F16 || w->dtype == VXC_BF16;
    if (path == VXC_PATH_EXPLICIT) return true;
    if (!settings.gpu) return false;
    if (path == VXC_PATH_FUSED_FMA) return !narrow;
    return w->dtype != VXC_F64 && (path == VXC_PATH_FUSED_MMA || settings.wgmma);
}

static void draw_path(layer_weights *w) {
    w->dtype = ONE_OF(vxc_dtype, VXC_F32, VXC_F32, VXC_F32, VXC_F64, VXC_F16, VXC_F16, VXC_BF16, VXC_BF16);
    w->options.allow_tf32 = one_in(2);
    w->tf32 = settings.gpu && w->options.allow_tf32 && w->dtype == VXC_F32;
    vxc_conv_path path = ONE_OF(vxc_conv_path, VXC_PATH_AUTO, VXC_PATH_FUSED_WGMMA, VXC_PATH_FUSED_MMA,
                                VXC_PATH_FUSED_MMA, VXC_PATH_FUSED_FMA, VXC_PATH_EXPLICIT);
    if (path != VXC_PATH_AUTO && !path_takes(path, w)) {
        if (one_in(20))
            refuse(STATUS(UNSUPPORTED));
        else
            path = VXC_PATH_AUTO;
    }
    w->options.path = path;
    bool by_fma = path == VXC_PATH_AUTO && w->dtype == VXC_F32 &&
                  !(settings.has_tf32 && (w->tf32 || settings.emulates));
    for (w->path = by_fma ? VXC_PATH_FUSED_FMA : path;
         path == VXC_PATH_AUTO && (w->path == path || !path_takes(w->path, w));)
        w->path++;
    if (w->path == VXC_PATH_FUSED_FMA) w->tf32 = false;
}

static matrix draw_factors(const layer_weights *w, int64_t rows, int64_t cols) {
    matrix values = draw_values(rows, cols, w->dtype);
    return w->tf32 ? rounded_to_tf32(values) : values;
}

static int64_t pairs_of(matrix sources) {
    int64_t pairs = 1;
    for (int64_t i = 0; i < sources.rows * sources.cols; i++) pairs += sources.values[i] >= 0;
    return pairs;
}

static int64_t widest_for(const layer_route *route) {
    return MOST_FEATURES / (1 + (int64_t)fmax((double)room_of(route->in), (double)room_of(route->out)));
}

static layer_weights draw_weights(const layer_route *route) {
    layer_weights w = {.options = VXC_CONV_OPTIONS_INIT, .volume = route->sources.cols};
    draw_path(&w);
    int64_t work = (one_in(12) ? MOST_WORK : USUAL_WORK) / pairs_of(route->sources),
            widest = widest_for(route);
    if (work > MOST_WEIGHTS / w.volume) work = MOST_WEIGHTS / w.volume;
    int64_t groups = one_in(8) ? random_int(2, 3) : 1, sides[2];
    sides[0] = draw_width((widest < work ? widest : work) / groups);
    work /= sides[0] + 1;
    sides[1] = draw_width((widest < work ? widest : work) / groups);
    if (sides[0] && one_in(12)) {
        groups = sides[0];
        sides[0] = sides[1] = 1;
    }
    int first = random_int(0, 1);
    w.options.groups = groups;
    w.cin = groups * sides[first];
    w.values = draw_factors(&w, w.volume * sides[first], groups * sides[!first]);
    return w;
}

static vxc_conv_options *options_argument(const layer_weights *w) {
    vxc_conv_options *options = scratch(sizeof *options);
    *options = w->options;
    options->path = enumerator("path", options->path);
    if (spoil("bad groups")) options->groups = w->values.cols && one_in(2) ? w->values.cols + 1 : 0;
    say("allow_tf32=%d groups=%" PRId64, options->allow_tf32, options->groups);
    return options->path == VXC_PATH_AUTO && !options->allow_tf32 && options->groups == 1 ? NULL
                                                                                          : sized(options);
}

static const vxc_tensor *give_weights(const layer_weights *w, int freedom) {
    return given("weights", plain_rows(w->values.rows), w->values, w->dtype, freedom | ANY_FLOAT);
}

bool begin_call_by_rows(extent *rows) {
    const live_set *set = one_in(4) ? NULL : pick_usable(SET);
    live_context *context = set ? set->base.context : pick_context();
    if (!context) return false;
    begin_call(context);
    *rows = set ? rows_of(set) : plain_rows(draw_count(700));
    return true;
}

static bool begin_layer(bool linear, layer_route *route) {
    if (linear) {
        extent rows;
        if (!begin_call_by_rows(&rows)) return false;
        *route = (layer_route){NULL, rows, rows, counting_rows(rows.rows), {NULL, NULL}};
        return true;
    }
    const live_kmap *map = pick_usable(KMAP);
    if (!map) return false;
    begin_call(map->base.context);
    *route = (layer_route){map, rows_of(map->in), rows_of(map->out), map->sources, {NULL, NULL}};
    return true;
}

static const live_rowmap *pick_repeats(const live_set *set) {
    for (int tries = 0; tries < 8; tries++) {
        const live_rowmap *map = pick_usable(ROWMAP);
        if (!map || map->rows.set != set || map->items.set || map->weights.cols) continue;
        bool whole = true;
        for (int64_t i = 0; i < map->items.rows; i++) whole = whole && map->targets.values[i] >= 0;
        if (whole) return map;
    }
    return NULL;
}

/* Gives the route the rows of some maps that lead to its sets, if there are such. */
static void repeat_rows(layer_route *route) {
    const live_kmap *map = route->map;
    const live_rowmap *in = pick_repeats(map->in);
    const live_rowmap *out = map->in == map->out && !one_in(4) ? in : pick_repeats(map->out);
    route->repeats[0] = in;
    route->repeats[1] = out;
    if (in) route->in = in->items;
    if (out) route->out = out->items;
    route->sources = oracle_repeated(map->sources, in ? &in->targets : NULL, out ? &out->targets : NULL);
}

static const vxc_tensor *give_input(const layer_route *route, const layer_weights *w, matrix *values) {
    /* This path may wait for a count, and so come upon a deferred fault. */
    if (w->path == VXC_PATH_EXPLICIT && route->map)
        may_refuse(route->map->in->faults | route->map->out->faults);
    if (w->path == VXC_PATH_EXPLICIT && route->in.set) may_refuse(route->in.set->faults);
    *values = draw_factors(w, route->in.rows, w->cin);
    return given("in", route->in, *values, w->dtype, route->in.set || route->map ? 0 : ANY_ROWS);
}

typedef struct layer_output {
    const vxc_tensor *out;
    vxc_epilogue epilogue, *passed;
    matrix scale, bias, residual;
} layer_output;

static void draw_output(const layer_route *route, const layer_weights *w, layer_output *to) {
    vxc_epilogue *epilogue = &to->epilogue;
    int64_t cout = w->values.cols;
    bool in_place = false;
    *to = (layer_output){.epilogue = VXC_EPILOGUE_INIT};
    if (!one_in(4)) {
        epilogue->scale = one_in(2) ? maybe_vector("epilogue->scale", cout, &to->scale) : NULL;
        epilogue->bias = maybe_vector("epilogue->bias", cout, &to->bias);
        if (one_in(3)) {
            to->residual = draw_values(route->out.rows, cout, w->dtype);
            epilogue->residual = given("epilogue->residual", route->out, to->residual, w->dtype, OPTIONAL);
            in_place = one_in(2);
        }
        epilogue->relu = one_in(3);
        epilogue->negative_slope = spoil("a slope of NaN") ? NAN : ONE_OF(double, 0, 0, 0.1, -1);
        say("relu=%" PRId64 " slope=%g", epilogue->relu, epilogue->negative_slope);
        to->passed = sized(epilogue);
    }
    to->out = in_place ? overwritten(epilogue->residual) : wanted("out", route->out, cout, w->dtype, 0);
}

static void expect_output(const layer_route *route, const layer_weights *w, matrix in,
                          const layer_output *to) {
    estimate sum = convolve(route->sources, estimate_of(in), w->values, w->options.groups);
    sum = affine(sum, to->scale, to->bias);
    if (to->epilogue.residual) sum = combined(VXC_COMBINE_ADD, sum, estimate_of(to->residual));
    if (to->epilogue.relu)
        sum.value = activate(VXC_ACTIVATION_LEAKY_RELU, to->epilogue.negative_slope, sum).value;
    expect(to->out, sum, tolerance_of(w->dtype, w->tf32));
}

static void forward(void) {
    layer_route route;
    if (!begin_layer(one_in(5), &route)) return;
    layer_weights w = draw_weights(&route);
    matrix values;
    layer_output to;
    const vxc_tensor *weights = give_weights(&w, 0), *in = give_input(&route, &w, &values);
    draw_output(&route, &w, &to);
    vxc_context *ctx = context_argument(route.in.set);
    const vxc_conv_options *options = options_argument(&w);
    if (route.map
            ? CALL(vxc_conv_forward, ctx, kmap_argument(route.map), in, weights, options, to.passed, to.out)
            : CALL(vxc_linear_forward, ctx, optional_set_argument(route.in.set), in, weights, options,
                   to.passed, to.out))
        expect_output(&route, &w, values, &to);
}

static void forward_repeated(void) {
    layer_route route;
    if (!begin_layer(false, &route)) return;
    repeat_rows(&route);
    layer_weights w = draw_weights(&route);
    matrix values;
    layer_output to = {0};
    const vxc_tensor *weights = give_weights(&w, 0), *in = give_input(&route, &w, &values);
    const vxc_tensor *bias = maybe_vector("bias", w.values.cols, &to.bias);
    to.out = wanted("out", route.out, w.values.cols, w.dtype, 0);
    if (CALL(vxc_conv_forward_repeated, context_argument(true), kmap_argument(route.map),
             optional_rowmap_argument(route.repeats[0]), optional_rowmap_argument(route.repeats[1]), in,
             weights, options_argument(&w), bias, to.out))
        expect_output(&route, &w, values, &to);
}

static void backward(void) {
    layer_route route;
    if (!begin_layer(one_in(5), &route)) return;
    bool repeats = route.map && one_in(3);
    if (repeats) repeat_rows(&route);
    layer_weights w = draw_weights(&route);
    int64_t cout = w.values.cols;
    matrix values, grads = draw_factors(&w, route.out.rows, cout);
    const vxc_tensor *weights = give_weights(&w, 0), *in = give_input(&route, &w, &values);
    const vxc_tensor *grad_out = given("grad_out", route.out, grads, w.dtype, 0);
    vxc_conv_gradients to = VXC_CONV_GRADIENTS_INIT;
    vxc_dtype dtype = one_in(2) ? w.dtype : draw_float_type();
    if (!one_in(4)) to.in = wanted("gradients->in", route.in, w.cin, w.dtype, OPTIONAL);
    if (!one_in(4))
        to.weights =
            wanted("gradients->weights", plain_rows(w.values.rows), cout, dtype, OPTIONAL | ANY_FLOAT);
    if (one_in(2)) to.bias = wanted("gradients->bias", plain_rows(1), cout, dtype, OPTIONAL | ANY_FLOAT);
    vxc_context *ctx = context_argument(route.map || route.in.set);
    const vxc_conv_options *options = options_argument(&w);
    const vxc_conv_gradients *passed = required_sized(&to);
    if (repeats ? !CALL(vxc_conv_backward_repeated, ctx, kmap_argument(route.map),
                        optional_rowmap_argument(route.repeats[0]),
                        optional_rowmap_argument(route.repeats[1]), in, weights, options, grad_out, passed)
        : route.map
            ? !CALL(vxc_conv_backward, ctx, kmap_argument(route.map), in, weights, options, grad_out, passed)
            : !CALL(vxc_linear_backward, ctx, optional_set_argument(route.in.set), in, weights, options,
                    grad_out, passed))
        return;
    estimate gradients[3];
    const vxc_tensor *outputs[] = {to.in, to.weights, to.bias};
    convolve_backward(route.sources, values, w.values, w.options.groups, grads, gradients);
    for (int i = 0; i < COUNT(outputs); i++) expect(outputs[i], gradients[i], tolerance_of(w.dtype, w.tf32));
}

static void apply(const layer_route *route, const layer_weights *filter) {
    if (filter->volume != route->sources.cols || filter->base.context != call_context())
        refuse(STATUS(INVALID));
    matrix values;
    layer_output to;
    const vxc_tensor *in = give_input(route, filter, &values);
    draw_output(route, filter, &to);
    if (CALL(vxc_filter_apply, context_argument(true), kmap_argument(route->map), in, live_argument(filter),
             to.passed, to.out))
        expect_output(route, filter, values, &to);
}

static void make_filter(void) {
    layer_route route;
    if (!begin_layer(false, &route)) return;
    layer_weights *filter = scratch(sizeof *filter);
    *filter = draw_weights(&route);
    const vxc_tensor *weights = give_weights(filter, ANY_ROWS | ANY_COLUMNS);
    int64_t volume = spoil("a bad volume") ? ONE_OF(int64_t, 0, -1, VXC_MAX_VOLUME + 1) : filter->volume;
    vxc_filter *handle = NULL;
    if (!CALL(vxc_filter_create, context_argument(false), weights, volume, options_argument(filter),
              made(&handle)))
        return;
    add_live(filter, FILTER, handle);
    begin_call(filter->base.context);
    apply(&route, filter);
}

static void use_a_filter(void) {
    const layer_weights *filter = pick_live(FILTER);
    layer_route route;
    if (!filter) return;
    if (one_in(8)) {
        vxc_conv_path path = VXC_PATH_AUTO;
        begin_call(filter->base.context);
        CALL_FOR(path, vxc_filter_path, filter->base.handle);
        CHECK_EQUAL(path, filter->path);
        return;
    }
    for (int tries = 0; tries < 6 && begin_layer(false, &route); tries++) {
        int64_t cout = filter->values.cols, widest = widest_for(&route);
        if (filter->cin > widest || cout > widest || pairs_of(route.sources) * filter->cin * cout > MOST_WORK)
            continue;
        if (filter->volume != route.sources.cols && !one_in(40)) continue;
        apply(&route, filter);
        return;
    }
}

const step conv_steps[] = {{forward, 110},    {forward_repeated, 30}, {backward, 90},
                           {make_filter, 14}, {use_a_filter, 24},     {NULL, 0}};
