/* Pooling, gathers, reductions, combinations and activations. */
#include "sequences/steps.h"

/* The tensors of an operator along links, forward or backward. */
typedef struct linked_call {
    links along;
    vxc_reduction reduction;
    bool backward;
    matrix values, grads;
    const vxc_tensor *in, *grad_out, *out; /* `out` is grad_in in the backward direction */
} linked_call;

static linked_call draw_linked(links along, extent from, extent to, vxc_reduction reduction, bool backward) {
    linked_call call = {.along = along, .reduction = reduction, .backward = backward};
    vxc_dtype dtype = draw_float_type();
    int64_t channels = draw_channels(room_of(from) + room_of(to) + along.from.rows / 4);
    call.values = draw_values(from.rows, channels, dtype);
    if (backward) {
        call.grads = draw_values(to.rows, channels, dtype);
        call.grad_out = given("grad_out", to, call.grads, dtype, 0);
    }
    if (!backward || reduction == VXC_REDUCE_MAX) call.in = given("in", from, call.values, dtype, 0);
    call.out = wanted(backward ? "grad_in" : "out", backward ? from : to, channels, dtype, 0);
    return call;
}

static void expect_linked(const linked_call *call) {
    if (call->backward)
        expect(call->out, reduce_links_backward(call->along, call->reduction, call->values, call->grads), 0);
    else if (call->reduction == VXC_REDUCE_FIRST || call->reduction == VXC_REDUCE_MAX)
        expect_exactly(call->out,
                       reduce_links(call->along, call->reduction, estimate_of(call->values)).value);
    else
        expect(call->out, reduce_links(call->along, call->reduction, estimate_of(call->values)), 0);
}

static void pool(void) {
    const live_kmap *map = pick_usable(KMAP);
    if (!map) return;
    begin_call(map->base.context);
    extent from = rows_of(map->in);
    linked_call call = draw_linked(links_of(map->sources, (matrix){0}, from.rows), from, rows_of(map->out),
                                   random_int(0, VXC_REDUCE_MAX), one_in(2));
    vxc_context *ctx = context_argument(true);
    vxc_reduction reduction = enumerator("reduction", call.reduction);
    if (call.backward
            ? CALL(vxc_pool_backward, ctx, kmap_argument(map), reduction, call.in, call.grad_out, call.out)
            : CALL(vxc_pool_forward, ctx, kmap_argument(map), reduction, call.in, call.out))
        expect_linked(&call);
}

static links gather_links(const live_rowmap *map) {
    return links_of(map->targets, map->weights, map->rows.rows);
}

static void gather(void) {
    const live_rowmap *map = pick_usable(ROWMAP);
    if (!map) return;
    begin_call(map->base.context);
    linked_call call = draw_linked(gather_links(map), map->rows, map->items,
                                   map->weights.cols ? VXC_REDUCE_SUM : VXC_REDUCE_FIRST, false);
    if (CALL(vxc_gather, context_argument(true), rowmap_argument(map), call.in, call.out))
        expect_linked(&call);
}

static void reduce(void) {
    const live_rowmap *map = pick_usable(ROWMAP);
    if (!map) return;
    begin_call(map->base.context);
    vxc_reduction reduction =
        map->weights.cols && !one_in(10) ? VXC_REDUCE_SUM : random_int(0, VXC_REDUCE_MAX);
    if (map->weights.cols && reduction != VXC_REDUCE_SUM) refuse(STATUS(INVALID));
    linked_call call = draw_linked(reversed(gather_links(map)), map->items, map->rows, reduction, one_in(2));
    vxc_context *ctx = context_argument(true);
    reduction = enumerator("reduction", reduction);
    if (call.backward ? CALL(vxc_reduce_backward, ctx, rowmap_argument(map), reduction, call.in,
                             call.grad_out, call.out)
                      : CALL(vxc_reduce, ctx, rowmap_argument(map), reduction, call.in, call.out))
        expect_linked(&call);
}

typedef struct operand {
    const live_rowmap *map; /* may be NULL */
    extent rows;
    matrix index; /* its row for each of the output's */
    estimate values;
    vxc_operand passed;
} operand;

static bool same_items(extent a, extent b) {
    if (a.set && b.set) return a.set->base.handle == b.set->base.handle;
    const live_set *set = a.set ? a.set : b.set;
    return a.rows == b.rows && (!set || is_count_known(set));
}

/* Picks the maps, the output's rows and the set to pass. False if the pool has nothing that fits. */
static bool begin_combination(operand sides[2], extent *rows, const live_set **set) {
    const live_rowmap *map = one_in(3) ? NULL : pick_usable(ROWMAP);
    if (!map) {
        if (!begin_call_by_rows(rows)) return false;
        *set = rows->set;
        return true;
    }
    if (map->weights.cols && !one_in(10)) return false;
    begin_call(map->base.context);
    *rows = map->items;
    *set = one_in(2) ? rows->set : NULL;
    int first = random_int(0, 1);
    const live_rowmap *second = one_in(2) ? pick_live(ROWMAP) : NULL;
    bool fits = second && second->base.context == map->base.context && !second->weights.cols &&
                (second->items.set && map->items.set
                     ? same_items(second->items, *rows)
                     : !second->items.set && !map->items.set && second->items.rows == rows->rows);
    bool mismatched = second && !same_items(second->items, *rows) && one_in(20);
    sides[first].map = map;
    sides[!first].map = fits || mismatched ? second : NULL;
    if (map->weights.cols || mismatched) refuse(STATUS(INVALID));
    return true;
}

static estimate operand_gradient(const operand sides[2], int side, vxc_combination combination,
                                 matrix grad_out) {
    const operand *own = &sides[side], *other = &sides[!side];
    int64_t channels = own->values.value.cols;
    bool second_part = side && combination == VXC_COMBINE_CONCATENATE;
    estimate flow = estimate_of(columns(grad_out, second_part ? other->values.value.cols : 0, channels));
    if (combination == VXC_COMBINE_MULTIPLY)
        flow = combined(combination, flow, take_rows_of(other->values, other->index));
    if (combination == VXC_COMBINE_SUBTRACT && side) affine(flow, filled(1, channels, -1), (matrix){0});
    return reduce_links(reversed(links_of(own->index, (matrix){0}, own->rows.rows)), VXC_REDUCE_SUM, flow);
}

static void combine(void) {
    operand sides[2] = {{0}};
    extent rows;
    const live_set *set = NULL;
    if (!begin_combination(sides, &rows, &set)) return;
    vxc_combination combination = random_int(0, VXC_COMBINE_CONCATENATE);
    bool joins = combination == VXC_COMBINE_CONCATENATE, has_objects = set || sides[0].map || sides[1].map;
    vxc_dtype dtype = draw_float_type();
    int64_t room = room_of(rows), channels = 0, total = 0;
    for (int side = 0; side < 2; side++) room += sides[side].map ? room_of(sides[side].map->rows) : 0;
    for (int side = 0; side < 2; side++) {
        operand *o = &sides[side];
        if (joins || !side) total += channels = draw_channels(room);
        o->rows = o->map ? o->map->rows : rows;
        o->index = o->map ? o->map->targets : counting_rows(rows.rows);
        o->values = estimate_of(draw_values(o->rows.rows, channels, dtype));
        o->passed.features = given(side ? "b.features" : "a.features", o->rows, o->values.value, dtype, 0);
        o->passed.map = optional_rowmap_argument(o->map);
    }
    vxc_context *ctx = context_argument(has_objects);
    const vxc_coords *handle = optional_set_argument(set);
    vxc_combination passed = enumerator("combination", combination);
    if (one_in(2)) {
        const operand *reused = &sides[random_int(0, 1)];
        const vxc_tensor *out = !joins && !reused->map && one_in(3) ? overwritten(reused->passed.features)
                                                                    : wanted("out", rows, total, dtype, 0);
        if (CALL(vxc_combine, ctx, handle, passed, sides[0].passed, sides[1].passed, out))
            expect(out,
                   combined(combination, take_rows_of(sides[0].values, sides[0].index),
                            take_rows_of(sides[1].values, sides[1].index)),
                   0);
        return;
    }
    matrix grads = draw_values(rows.rows, total, dtype);
    const vxc_tensor *grad_out = given("grad_out", rows, grads, dtype, 0), *to[2] = {NULL, NULL};
    for (int side = 0; side < 2; side++)
        if (!one_in(4))
            to[side] = wanted(side ? "grad_b" : "grad_a", sides[side].rows, sides[side].values.value.cols,
                              dtype, OPTIONAL);
    if (!CALL(vxc_combine_backward, ctx, handle, passed, sides[0].passed, sides[1].passed, grad_out, to[0],
              to[1]))
        return;
    for (int side = 0; side < 2; side++)
        expect(to[side], operand_gradient(sides, side, combination, grads), 0);
}

static void activation(void) {
    extent rows;
    if (!begin_call_by_rows(&rows)) return;
    vxc_activation kind = random_int(0, VXC_ACTIVATION_SIGMOID);
    double alpha = ONE_OF(double, 0, 0.01, 0.5, 1, -1), stretch = ONE_OF(double, 1, 4, 64);
    if ((kind == VXC_ACTIVATION_LEAKY_RELU || kind == VXC_ACTIVATION_ELU) && spoil("an alpha of NaN"))
        alpha = NAN;
    vxc_dtype dtype = draw_float_type();
    int64_t channels = draw_channels(room_of(rows));
    estimate x = affine(estimate_of(draw_values(rows.rows, channels, dtype)), filled(1, channels, stretch),
                        (matrix){0});
    bool backward = one_in(2), in_place = one_in(3);
    const vxc_tensor *in = given("in", rows, x.value, dtype, LEADING | ANY_ROWS), *read = in;
    matrix grads = draw_values(backward ? rows.rows : 0, channels, dtype);
    if (backward) read = given("grad_out", rows, grads, dtype, 0);
    const vxc_tensor *out =
        in_place ? overwritten(read) : wanted(backward ? "grad_in" : "out", rows, channels, dtype, 0);
    vxc_context *ctx = context_argument(rows.set);
    const vxc_coords *set = optional_set_argument(rows.set);
    vxc_activation passed = enumerator("activation", kind);
    say("alpha=%g", alpha);
    if (backward ? CALL(vxc_activation_backward, ctx, set, passed, alpha, in, read, out)
                 : CALL(vxc_activation_forward, ctx, set, passed, alpha, in, out))
        expect(out, backward ? activate_backward(kind, alpha, x.value, grads) : activate(kind, alpha, x), 0);
}

const step feature_steps[] = {{pool, 50},    {gather, 22},     {reduce, 46},
                              {combine, 44}, {activation, 26}, {NULL, 0}};
