#include "coords/rowmap/rowmap.h"
#include "ops/binding_loops.h"

void vxc_trust_addresses(vxc_context *ctx) { ctx->trusts_addresses = true; }

static vxc_status fetch_counts(vxc_context *ctx, vxc_coords *const *sets, int32_t count) {
    VXC_REQUIRE(count <= VXC_MOST_COUNTED, "count is %d, more than %d", count, VXC_MOST_COUNTED);
    vxc_coords *unknown[VXC_MOST_COUNTED];
    vxc_list_states_args args = {0};
    int32_t wanted = 0;
    for (int32_t i = 0; i < count; i++) {
        VXC_TRY(vxc_check_origin(ctx, "a set", sets[i]->origin));
        if (sets[i]->info.count >= 0) continue;
        args.states[wanted] = sets[i]->state;
        unknown[wanted++] = sets[i];
    }
    if (!wanted) return VXC_OK;
    vxc_layout scratch = {0};
    VXC_LAYOUT_ADD(&scratch, args.list, wanted);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    VXC_TRY(vxc_list_states(ctx, &args, wanted));
    vxc_set_state states[VXC_MOST_COUNTED];
    VXC_TRY(vxc_fetch(ctx, states, args.list, (size_t)wanted * sizeof *states));
    for (int32_t i = 0; i < wanted; i++) vxc_set_learn(unknown[i], states[i]);
    return VXC_OK;
}

vxc_status vxc_fetch_counts(vxc_context *ctx, vxc_coords *const *sets, int32_t count) {
    VXC_RETURN_CALL(ctx, ctx, fetch_counts(ctx, sets, count));
}

static vxc_status fit_batch_size(vxc_coords *set) {
    vxc_context *ctx = set->origin.ctx;
    VXC_TRY(vxc_check_coordinates(ctx, "set", set));
    vxc_set_state state = {0};
    if (set->bound) {
        vxc_count_items_args args = {set->table.points, set->state};
        VXC_TRY(vxc_count_items(ctx, &args, set->bound));
        VXC_TRY(vxc_fetch(ctx, &state, set->state, sizeof state));
        vxc_set_learn(set, state);
    }
    set->info.batch_size = (int32_t)state.items;
    return VXC_OK;
}

vxc_status vxc_fit_batch_size(vxc_coords *set) { VXC_RETURN_CALL(set, set->origin.ctx, fit_batch_size(set)); }

static vxc_status shrink_set(vxc_coords *set) {
    enum { LEAST_SPARE_SLOTS = 1 << 16 };
    VXC_TRY(vxc_check_coordinates(set->origin.ctx, "set", set));
    if (set->info.count <= 0 || set->table.slots < 4 * set->info.count + LEAST_SPARE_SLOTS) return VXC_OK;
    vxc_coords *snug = NULL;
    VXC_TRY(vxc_coords_union(&set, 1, 0, &snug));
    vxc_block *roomy = set->memory;
    set->memory = snug->memory;
    set->state = snug->state;
    set->table = snug->table;
    snug->memory = roomy;
    vxc_coords_release(snug);
    return VXC_OK;
}

vxc_status vxc_shrink_set(vxc_coords *set) { VXC_RETURN_CALL(set, set->origin.ctx, shrink_set(set)); }

static vxc_status add_weights(vxc_context *ctx, vxc_rowmap *map, const vxc_tensor *weights) {
    vxc_layout layout = {0};
    VXC_LAYOUT_ADD(&layout, map->weights, map->from.rows);
    if (map->from.rows) VXC_TRY(vxc_allocate(ctx, &layout, &map->memory));
    map->from.rows = weights->rows;
    map->corner_bits = vxc_lowest_bit((uint64_t)weights->channels);
    vxc_tensor kept = vxc_tensor_view(map->weights, weights->rows, weights->channels, VXC_F64);
    return vxc_tensor_copy(ctx, weights, &kept);
}

static vxc_status weighted_rowmap(vxc_context *ctx, const vxc_tensor *index, const vxc_tensor *weights,
                                  int64_t rows, vxc_rowmap **out) {
    VXC_TRY(vxc_check_tensor(ctx, "weights", weights, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_REQUIRE(weights->channels > 1 && !(weights->channels & (weights->channels - 1)),
                "weights has %" PRId64 " columns, not a power of 2 above 1", weights->channels);
    VXC_TRY(vxc_check_index_table(ctx, "index", index, weights->rows * weights->channels, 1));
    vxc_rowmap *map = NULL;
    VXC_TRY(vxc_rowmap_create(ctx, index, rows, &map));
    vxc_status status = add_weights(ctx, map, weights);
    if (status == VXC_OK)
        *out = map;
    else
        vxc_rowmap_release(map);
    return status;
}

vxc_status vxc_weighted_rowmap(vxc_context *ctx, const vxc_tensor *index, const vxc_tensor *weights,
                               int64_t rows, vxc_rowmap **out) {
    VXC_RETURN_CALL(ctx, ctx, weighted_rowmap(ctx, index, weights, rows, out));
}

static vxc_status take_survivors(const vxc_rowmap *map, const vxc_tensor *boxes, const vxc_tensor *scores,
                                 const vxc_tensor *indices, const vxc_tensor *out) {
    vxc_context *ctx = map->origin.ctx;
    vxc_copy_survivors_args args = {.targets = map->targets, .rows = vxc_extent_rows(map->from)};
    if (!args.rows.bound) return VXC_OK;
    const int64_t capacity = map->from.set->info.capacity;
    VXC_TRY(vxc_check_index_table(ctx, "indices", indices, capacity, 2));
    args.indices = *indices;
    if (out) {
        VXC_TRY(vxc_check_tensor(ctx, "boxes", boxes, VXC_FLOAT_TYPES, map->to.rows, VXC_ANY));
        VXC_REQUIRE(boxes->channels < VXC_VECTOR_WIDTH, "boxes has %" PRId64 " columns", boxes->channels);
        VXC_TRY(vxc_check_tensor(ctx, "out", out, VXC_FLOAT_TYPES, capacity, boxes->channels + 1));
        args.boxes = *boxes, args.scores = *scores, args.out = *out;
    }
    return vxc_copy_survivors(ctx, &args, args.rows.bound);
}

vxc_status vxc_take_survivors(const vxc_rowmap *map, const vxc_tensor *boxes, const vxc_tensor *scores,
                              const vxc_tensor *indices, const vxc_tensor *out) {
    VXC_RETURN_CALL(map, map->origin.ctx, take_survivors(map, boxes, scores, indices, out));
}

vxc_status vxc_compare_spans(vxc_context *ctx, const vxc_span_pair *pairs, int64_t count, int32_t *differs) {
    vxc_find_difference_args args = {pairs, differs};
    VXC_RETURN_CALL(ctx, ctx, count ? vxc_find_difference(ctx, &args, count * VXC_SPAN_LANES) : VXC_OK);
}
