#include "coords/rowmap/rowmap.h"
#include "kernels/common/copy_loops.h"
#include "kernels/rowwise/combine_loops.h"

enum { SIDES = 2 };

static const struct {
    const char *features, *map, *gradient;
} NAMES[SIDES] = {{"a.features", "a.map", "grad_a"}, {"b.features", "b.map", "grad_b"}};

typedef struct combining {
    vxc_context *ctx;
    vxc_combination combination;
    vxc_operand sides[SIDES];
    vxc_extent extent; /* of the output */
} combining;

static vxc_extent extent_of(const combining *job, int side) {
    const vxc_rowmap *map = job->sides[side].map;
    return map ? map->to : job->extent;
}

static vxc_factor factor_of(const combining *job, int side) {
    vxc_operand operand = job->sides[side];
    return (vxc_factor){.values = *operand.features, .index = operand.map ? operand.map->targets : NULL};
}

/* The columns of the output, or of its gradient, that an operand feeds. */
static vxc_tensor columns_of(const combining *job, int side, const vxc_tensor *out) {
    if (job->combination != VXC_COMBINE_CONCATENATE) return *out;
    return vxc_tensor_columns(*out, side ? job->sides[0].features->channels : 0,
                              job->sides[side].features->channels);
}

/* A gradient sums over all of a map's items, so none may lie past the count of the output's rows. */
static vxc_status check_items(const char *name, vxc_extent items, vxc_extent rows) {
    if (items.set && rows.set) {
        VXC_REQUIRE(items.set == rows.set,
                    "the items of %s are set %" PRIu64 ", but the output's rows are set %" PRIu64, name,
                    items.set->info.id, rows.set->info.id);
        return VXC_OK;
    }
    vxc_rows theirs = vxc_extent_rows(items);
    vxc_rows ours = vxc_extent_rows(rows);
    VXC_REQUIRE(
        !theirs.state && !ours.state,
        "%s cannot be checked against the output's rows until vxc_coords_count() has fetched the count",
        name);
    VXC_REQUIRE(theirs.bound == ours.bound, "%s has %" PRId64 " items, but the output has %" PRId64 " rows",
                name, theirs.bound, ours.bound);
    return VXC_OK;
}

/* Sets job->extent from the first of `set`, the maps and `rows` that there is. */
static vxc_status find_extent(combining *job, const vxc_coords *set, int64_t rows) {
    if (set) VXC_TRY(vxc_check_set(job->ctx, "set", set));
    job->extent = (vxc_extent){(vxc_coords *)set, rows};
    for (int side = 0; side < SIDES; side++) {
        const vxc_rowmap *map = job->sides[side].map;
        if (!map) continue;
        VXC_TRY(vxc_blame(NAMES[side].map, vxc_check_rowmap(job->ctx, map)));
        VXC_REQUIRE(!map->corner_bits, "%s is weighted", NAMES[side].map);
        if (set || (side && job->sides[0].map))
            VXC_TRY(check_items(NAMES[side].map, map->from, job->extent));
        else
            job->extent = map->from;
    }
    return VXC_OK;
}

/* `out` is the output or its gradient. */
static vxc_status check(combining *job, const vxc_coords *set, const char *out_name, const vxc_tensor *out) {
    const vxc_tensor *a = job->sides[0].features;
    const vxc_tensor *b = job->sides[1].features;
    bool joined = job->combination == VXC_COMBINE_CONCATENATE;
    VXC_REQUIRE((uint32_t)job->combination <= VXC_COMBINE_CONCATENATE,
                "combination is %d, no vxc_combination", (int)job->combination);
    VXC_TRY(vxc_check_tensor(job->ctx, NAMES[0].features, a, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_TRY(vxc_check_like(job->ctx, NAMES[1].features, b, NAMES[0].features, a, VXC_ANY,
                           joined ? VXC_ANY : a->channels));
    VXC_TRY(vxc_check_like(job->ctx, out_name, out, NAMES[0].features, a, VXC_ANY,
                           a->channels + (joined ? b->channels : 0)));
    VXC_TRY(find_extent(job, set, a->rows));
    for (int side = 0; side < SIDES; side++)
        VXC_TRY(vxc_check_extent_rows(NAMES[side].features, job->sides[side].features, extent_of(job, side)));
    return vxc_check_extent_rows(out_name, out, job->extent);
}

static vxc_status compute(vxc_context *ctx, vxc_combination combination, vxc_factor a, vxc_factor b,
                          vxc_rows rows, const vxc_tensor *out) {
    vxc_combine_rows_args args = {combination, a, b, rows, *out};
    return vxc_combine_rows(ctx, &args, vxc_item_count(rows.bound, out->channels), out->dtype);
}

static vxc_status forward(combining *job, const vxc_coords *set, const vxc_tensor *out) {
    bool joined = job->combination == VXC_COMBINE_CONCATENATE;
    VXC_TRY(check(job, set, "out", out));
    for (int side = 0; side < SIDES; side++)
        VXC_TRY(vxc_check_apart("out", out, NAMES[side].features, job->sides[side].features,
                                !joined && !job->sides[side].map));
    vxc_rows rows = vxc_extent_rows(job->extent);
    if (!rows.bound || !out->channels) return VXC_OK;
    if (!joined) return compute(job->ctx, job->combination, factor_of(job, 0), factor_of(job, 1), rows, out);
    for (int side = 0; side < SIDES; side++) {
        vxc_factor from = factor_of(job, side);
        vxc_tensor to = columns_of(job, side, out);
        if (to.channels) VXC_TRY(vxc_copy_rows(job->ctx, &from.values, from.index, rows, &to));
    }
    return VXC_OK;
}

vxc_status vxc_combine(vxc_context *ctx, const vxc_coords *set, vxc_combination combination, vxc_operand a,
                       vxc_operand b, const vxc_tensor *out) {
    combining job = {.ctx = ctx, .combination = combination, .sides = {a, b}};
    VXC_RETURN_CALL(ctx, ctx, forward(&job, set, out));
}

static vxc_status check_gradient(const combining *job, int side, const vxc_tensor *grad_out,
                                 const vxc_tensor *grad) {
    const char *name = NAMES[side].gradient;
    const vxc_tensor *features = job->sides[side].features;
    VXC_TRY(
        vxc_check_like(job->ctx, name, grad, NAMES[side].features, features, VXC_ANY, features->channels));
    VXC_TRY(vxc_check_extent_rows(name, grad, extent_of(job, side)));
    for (int other = 0; other < SIDES; other++)
        VXC_TRY(vxc_check_apart(name, grad, NAMES[other].features, job->sides[other].features, false));
    return vxc_check_apart(name, grad, "grad_out", grad_out, false);
}

static vxc_status differentiate(const combining *job, int side, const vxc_tensor *grad_out,
                                const vxc_tensor *grad) {
    vxc_context *ctx = job->ctx;
    vxc_rows rows = vxc_extent_rows(extent_of(job, side));
    if (!rows.bound || !grad->channels) return VXC_OK;
    bool product = job->combination == VXC_COMBINE_MULTIPLY;
    bool negated = job->combination == VXC_COMBINE_SUBTRACT && side;
    vxc_factor incoming = {.values = columns_of(job, side, grad_out)};
    vxc_rowmap *map = job->sides[side].map;
    if (map) {
        /* The other operand goes first: it may have no rows, and a second factor with no data counts as 1. */
        vxc_terms terms =
            product ? (vxc_terms){.a = factor_of(job, !side), .b = incoming} : (vxc_terms){.a = incoming};
        vxc_segments segments;
        VXC_TRY(vxc_rowmap_segments(ctx, map, &segments));
        VXC_TRY(vxc_reduce_segments(ctx, &segments, VXC_REDUCE_SUM, &terms, rows, grad));
        if (!negated) return VXC_OK;
        incoming.values = *grad;
    }
    if (!product && !negated) return vxc_copy_rows(ctx, &incoming.values, NULL, rows, grad);
    return compute(ctx, job->combination, product ? factor_of(job, !side) : (vxc_factor){0}, incoming, rows,
                   grad);
}

static vxc_status backward(combining *job, const vxc_coords *set, const vxc_tensor *grad_out,
                           const vxc_tensor *const grads[SIDES]) {
    VXC_TRY(check(job, set, "grad_out", grad_out));
    for (int side = 0; side < SIDES; side++)
        if (grads[side]) VXC_TRY(check_gradient(job, side, grad_out, grads[side]));
    VXC_TRY(vxc_check_apart("grad_b", grads[1], "grad_a", grads[0], false));
    for (int side = 0; side < SIDES; side++)
        if (grads[side]) VXC_TRY(differentiate(job, side, grad_out, grads[side]));
    return VXC_OK;
}

vxc_status vxc_combine_backward(vxc_context *ctx, const vxc_coords *set, vxc_combination combination,
                                vxc_operand a, vxc_operand b, const vxc_tensor *grad_out,
                                const vxc_tensor *grad_a, const vxc_tensor *grad_b) {
    combining job = {.ctx = ctx, .combination = combination, .sides = {a, b}};
    const vxc_tensor *grads[SIDES] = {grad_a, grad_b};
    VXC_RETURN_CALL(ctx, ctx, backward(&job, set, grad_out, grads));
}
